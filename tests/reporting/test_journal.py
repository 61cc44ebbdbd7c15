import base64
import re

import docx
import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from report_text import report_text

import bayesmix as bm
from bayesmix.data.formulas.design import Design
from bayesmix.data.formulas.words import term_words
from bayesmix.typesetting.table import Table

pytestmark = pytest.mark.filterwarnings("error")
QUICK = {"seed": 1, "progress": False}
ITEMS = [f"q{j}" for j in range(1, 9)]
NASTY = r"[a]|b *c* \input{d} <i>e</i> 5% $f_g$ &amp; ~^#"


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    return bm.read(bm.simulate.wellbeing_file(tmp_path_factory.mktemp("own") / "survey.sav"), missing=["No answer"])


@pytest.fixture(scope="module")
def analyses(survey):
    result = bm.compare(bm.LCA.grid(3, ITEMS), survey, "gibbs", rule="bic", draws=200, starts=10, **QUICK)
    return result, {
        "covariates": bm.covariates(result.best, survey, "C(sex) * age", draws=20, **QUICK),
        "outcomes": [bm.outcomes(result.best, survey, name, covariates="age", draws=20) for name in ("exam", "truant")],
        "invariance": bm.invariance(result.best, survey, "sex", method="em", progress=False),
        "labels": {"q2": NASTY + "\x07"},
    }


def cells(table):
    return [[cell.text.replace("\xa0", " ") for cell in row.cells] for row in table.rows]


def test_tables_have_the_results_in_words(analyses):
    result, others = analyses
    tables = bm.tables(result, **others)
    assert {"enumeration", "shares", "profiles", "scores", "classification", "odds_ratios", "invariance"} <= set(tables)
    own = result.best.profiles.query("item == 'q1' and parameter == 'Never'").iloc[0]
    assert tables["profiles"].rows[0][:3] == [
        "I worry about tests",
        "Never",
        "{estimate:.3f} [{lower:.3f}, {upper:.3f}]".format(**own),
    ]
    ratios, own = tables["odds_ratios"], others["covariates"].table.iloc[2]
    assert [row[1] for row in ratios.rows[:3]] == [
        "Sex: Girl (vs Boy)",
        "Age in years",
        "Sex: Girl (vs Boy) × Age in years",
    ]
    assert ratios.rows[1][3] == "{odds_ratio:.2f} [{odds_ratio_lower:.2f}, {odds_ratio_upper:.2f}]".format(**own)
    assert "Odds ratio [95% interval]" in tables["contrasts_truant"].headings
    for table in tables.values():
        assert not re.search(r"_|avepp|\[T\.|C\(", " ".join([table.title, *table.headings, *table.notes]))
        assert not re.search(r"\de-\d|\bnan\b|(?<!\d)-0\.00(?!\d)", " ".join(map(" ".join, table.rows)))


def test_every_format_has_the_same_cells_and_text_stays_text(analyses, tmp_path):
    table = bm.tables(analyses[0], **analyses[1])["scores"]
    expected = [list(table.headings), *table.rows]
    assert table.rows[1][0] == NASTY + " "
    assert cells(docx.Document(table.save(tmp_path / "t.docx")).tables[0]) == expected
    tokens = MarkdownIt().enable("table").parse(table.save(tmp_path / "t.md").read_text())
    texts = [own.children for before, own in zip(tokens, tokens[1:]) if before.type in ("th_open", "td_open")]
    assert [[(own.type, own.content) for own in cell] for cell in texts] == [
        [("text", own.strip())] for row in expected for own in row
    ]
    latex = table.to_latex()
    assert r"{}[a]\textbar{}b *c* \textbackslash{}input\{d\} $<$i$>$e$<$/i$>$ 5\% \$f\_g\$ \&amp;" in latex
    assert table.rows[0][1] in latex.replace("~", " ")
    with pytest.raises(ValueError, match=".docx"):
        table.save(tmp_path / "t.pdf")


def test_a_wide_table_is_continued_and_loses_nothing(tmp_path):
    rows = [[f"item {r}", *(f"0.{r}{c:02} [0.100, 0.900]" for c in range(20))] for r in range(3)]
    table = Table("Wide", ["Item", *map(str, range(20))], rows)
    parts = docx.Document(table.save(tmp_path / "t.docx")).tables
    assert len(parts) > 1 and all(sum(own.width.inches for own in part.columns) < 6.3 for part in parts)
    assert [cell for part in parts for cell in cells(part)[1][1:]] == rows[0][1:]
    assert all(cells(part)[2][0] == "item 1" for part in parts)


def test_the_paper_has_tables_figures_methods_and_only_cited_references(analyses, tmp_path):
    result, others = analyses
    paper = docx.Document(bm.report(result, tmp_path / "paper.docx", **others))
    assert len(paper.tables) == len(bm.tables(result, **others)) - 1 and len(paper.inline_shapes) >= 5
    text = " ".join(own.text for own in paper.paragraphs if own.style.name == "Normal")
    works = [own.text for own in paper.paragraphs if own.style.name == "Reference"]
    cited = set(re.findall(r"([A-Z][\w-]+)(?: & \w+| et al\.)?, (\d{4})", text))
    assert cited == {re.match(r"([\w-]+),.*?\((\d{4})\)", work).groups() for work in works} and len(cited) > 10
    assert "Gibbs" in text and not re.search("NUTS|k-means|Rand index|PyMC| ~ ", text)
    with pytest.raises(ValueError, match="bayesmix.tables"):
        bm.report(result, tmp_path / "paper.pdf")


def test_correlations_within_classes_are_each_class_s_own():
    correlations = [[[1, r, 0], [r, 1, 0], [0, 0, 1]] for r in (0.7, -0.5)]
    data = bm.simulate.latent_profiles(600, [0.6, 0.4], [[0] * 3, [9] * 3], 1, correlations, seed=1)
    fit = bm.LPA(2, covariance="full-varying").fit(data, "em", starts=5, **QUICK)
    expected = [own.iloc[:, :3].corr().to_numpy()[np.triu_indices(3, 1)] for _, own in data.groupby("true_class")]
    np.testing.assert_allclose(fit.correlations["estimate"], np.ravel(expected), atol=1e-4)
    assert bm.tables(fit)["correlations"].rows[0][3].startswith(f"{expected[1][0]:.2f} [")
    assert "Correlations within a class" in repr(fit)


def test_transitions_are_a_matrix(survey):
    fit = bm.LTA(3, waves=[ITEMS, [f"{name}_t2" for name in ITEMS]], covariates="sex").fit(
        survey, "em", starts=5, **QUICK
    )
    tables = bm.tables(fit)
    assert tables["transitions"].headings == ["Waves", "From class", "To class 1", "To class 2", "To class 3"]
    assert tables["transitions"].rows[1][2].startswith(f"{fit.transitions['estimate'].iloc[3]:.3f} [")
    assert tables["transition_effects"].rows[0][3] == "Sex: Girl (vs Boy)"


def test_ratings_beside_one_score_and_a_count_are_reported(tmp_path):
    data = bm.simulate.wellbeing(10, seed=1).assign(days=np.random.default_rng(1).poisson(1, 200))
    fit = bm.Mixed(2, ITEMS[:3], ["exam"], "full-equal", poisson=["days"]).fit(data, "em", starts=3, **QUICK)
    assert "correlations" not in bm.tables(fit)
    assert "Each class&#39;s answers" in bm.report(fit, tmp_path / "report.html").read_text()


def test_an_item_that_cannot_be_tested_has_blank_cells(survey):
    data = survey.assign(q8=survey["q8"].mask(survey["sex"] == "Boy"))
    fit = bm.LCA(3, ITEMS).fit(data, "em", starts=5, **QUICK)
    row = bm.tables(fit, invariance=bm.invariance(fit, data, "sex", progress=False))["invariance_items"].rows[-1]
    assert row[0] == "I would rather stay at home" and set(row[1:]) == {"", "No"}


def test_terms_are_named_whatever_their_columns_and_levels_hold():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"a:b": rng.choice(["x]", "y:z"], 50), "G": rng.integers(1, 3, 50), "pay": rng.random(50)})
    design = Design.learn("`a:b`:pay + C(G, Treatment(2)) + np.log(pay)", data)
    expected = {"Intercept", "Gender: 1 (vs 2)", "log(Pay)", "a:b: x] × Pay", "a:b: y:z × Pay"}
    assert set(term_words(design, {"G": "Gender", "pay": "Pay"}).values()) == expected


def test_rating_summaries_equal_those_of_the_answers():
    rng, scale = np.random.default_rng(1), ["Never", "Rarely", "Sometimes", "Often", "Don't know"]
    data = pd.DataFrame(rng.choice(scale, (300, 3)), columns=list("abc"))
    data.attrs["questions"] = {name: f"How often? - Thing {name}" for name in "abc"}
    fit, scores = bm.LCA(1).fit(data, "em", **QUICK), data.map(dict(zip(scale[:4], range(1, 5))).get).astype(float)
    np.testing.assert_allclose(fit.expected_scores["estimate"], scores.mean())
    np.testing.assert_allclose(fit.expected_scores["sd"], scores.std(ddof=0) / scores.count() ** 0.5, rtol=1e-3)
    np.testing.assert_allclose(fit.collapsed(["often", "Sometimes"])["estimate"], (scores > 2).mean())
    assert fit.labels["a"] == "Thing a"
    with pytest.raises(bm.DataError, match="'Always'"):
        fit.collapsed(["Always"])


def test_every_figure_of_items_shows_their_questions(analyses, tmp_path):
    bm.report(analyses[0], tmp_path / "report.html")
    drawings = re.findall(r'base64,([^"]+)', (tmp_path / "report.html").read_text(encoding="utf-8"))
    figures = [base64.b64decode(drawing).decode() for drawing in drawings]
    assert sum("I worry about tests" in figure for figure in figures) >= 3
    assert not any(re.search(r">q\d\b", figure) for figure in figures)


def test_rating_figures(analyses):
    from matplotlib.figure import Figure

    fit = analyses[0].best

    def dots(ax):
        return np.concatenate([own.get_xdata() for own in ax.lines if own.get_linestyle() == "None"])

    ax = bm.plot.profiles(fit, ax=Figure())
    np.testing.assert_allclose(dots(ax), fit.expected_scores["estimate"])
    assert ax.get_xlabel() == "Expected score (1 = Never, 5 = Always)"
    ax = bm.plot.profiles(fit, collapse=["Often", "Always"], ax=Figure())
    np.testing.assert_allclose(dots(ax), fit.collapsed(["Often", "Always"])["estimate"])
    bars = [[own.get_width() for own in part] for part in bm.plot.profiles(fit, kind="bars", ax=Figure())[1].containers]
    np.testing.assert_allclose(np.transpose(bars).ravel(), fit.profiles.query("`class` == 2")["estimate"])
    assert len(bm.plot.profiles(fit, kind="probabilities", ax=Figure())) == 5


def test_a_page_of_word_ends_only_between_labels(tmp_path):
    rows = [[f"item {j}" if answer == 0 else "", str(answer), "0.5"] for j in range(10) for answer in range(3)]
    table = Table("Long", ["Item", "Answer", "Share [95% interval]"], rows, worded=frozenset({0, 1}))
    heading, *body = docx.Document(table.save(tmp_path / "t.docx")).tables[0].rows
    assert [bool(row.cells[0].paragraphs[0].paragraph_format.keep_with_next) for row in body] == [
        True,
        True,
        False,
    ] * 10
    assert heading.cells[2].text == "Share [95%\xa0interval]"


def test_a_hold_out_sample_of_ratings_is_compared_by_expected_scores(survey):
    fit = bm.LCA(3, ITEMS).fit(survey.iloc[:400], "em", starts=5, **QUICK)
    table = bm.tables(fit, holdout=bm.holdout(fit, survey.iloc[400:], progress=False))["holdout_profiles"]
    main, other = (np.array([float(row[column].split()[0]) for row in table.rows]) for column in (-2, -1))
    np.testing.assert_allclose(main, fit.expected_scores["estimate"], atol=0.005)
    assert 0 < np.abs(main - other).mean() < 0.3


def test_the_report_explains_hq_and_gives_r_hat_the_digits_of_its_limit(analyses):
    result, _ = analyses
    text = report_text(result)
    assert "HQ is the Hannan-Quinn criterion" in text and f"| {result.best.diagnostics.r_hat:.3f} |" in text
