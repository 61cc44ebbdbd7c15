import base64
import dataclasses
import re
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

import bayesmix as bm
from bayesmix.reporting import chapters
from bayesmix.reporting.belonging import agreement_of_fit, analysis_of_fit
from bayesmix.reporting.material import gather
from bayesmix.reporting.methods import methods
from bayesmix.typesetting.table import Table

pytestmark = pytest.mark.filterwarnings("error")
QUICK = {"seed": 11, "n_jobs": 1, "progress": False}
ITEMS = ["<script>a</script>", "{{ 6 * 7 }}", "$b$", "年齢", "e & f"]
NAMES = ["<b>x</b>", "$a$"]


class Page(HTMLParser):
    """A report as a browser would parse it, with the text inside its pictures."""

    def __init__(self, path):
        super().__init__()
        self.source, self.tags, self.addresses, self.texts = path.read_text(encoding="utf-8"), [], [], {}
        self.feed(self.source)
        self.text = " ".join(text for own in self.texts.values() for text in own)
        drawings = [base64.b64decode(own.split(",")[1]) for own in self.addresses if own.startswith("data:")]
        self.pictures = [" ".join(ElementTree.fromstring(drawing).itertext()) for drawing in drawings]

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        if text.strip():
            self.texts.setdefault(self.tags[-1], []).append(text)


@pytest.fixture(scope="module")
def survey():
    data = bm.simulate.latent_classes(200, [0.6, 0.4], [[0.9] * 5, [0.15] * 5], items=ITEMS, seed=1)
    rng = np.random.default_rng(1)
    ids = [f"respondent-{number}" for number in range(len(data))]
    extra = {"age": rng.normal(40, 9, 200), "<i>exam</i>": rng.normal(data["true_class"]), "id": ids}
    return data.assign(**extra, weight=rng.uniform(0.5, 2, 200)).set_axis(ids)


@pytest.fixture(scope="module")
def result(survey):
    models = bm.LCA.grid(2, items=ITEMS)
    return bm.compare(models, survey, chains=2, draws=100, tune=80, starts=7, **QUICK).named(NAMES)


@pytest.fixture(scope="module")
def page(result, survey, tmp_path_factory):
    path = bm.report(
        result,
        tmp_path_factory.mktemp("private-folder") / "report.html",
        data=survey,
        covariates=bm.covariates(result.best, survey, "age", **QUICK),
        outcomes=bm.outcomes(result.best, survey, "<i>exam</i>", correction="none"),
        title="<u>Wave 1</u>",
    )
    return Page(path)


def test_every_part_is_there(page, result):
    assert page.texts["h2"] == [
        *("Summary", "Model comparison", "Profiles", "Classification quality", "Covariates", "Outcome: <i>exam</i>"),
        *("Checks", "Baselines", "Data", "Methods", "References"),
    ]
    assert all(part in page.text for part in (result.finding, result.grounds, *result.cautions))
    assert page.texts["p"][0] == result.finding and page.tags.index("img") < page.tags.index("table")
    (loser,) = result.table.query("not recommended").itertuples()
    assert (
        f"{loser.model}: " not in re.sub("(?s)<details>.*?</details>", "", page.source) and loser.problems in page.text
    )
    assert f"{result.best.criteria['bic']:.1f}" in page.texts["strong"]
    assert "[{lower:.3f}, {upper:.3f}]".format(**result.best.shares.iloc[0]) in page.texts["span"]


def test_users_text_stays_text(page):
    assert not {"script", "b", "i", "u"} & set(page.tags)
    assert page.texts["h1"] == ["<u>Wave 1</u>"]
    for name in (*ITEMS, *NAMES):
        assert name in page.texts["td"]
        assert any(name in picture for picture in page.pictures)


def test_page_needs_no_other_file_and_names_nobody(page):
    assert all(address.startswith(("#", "data:image/svg+xml")) for address in page.addresses)
    assert not re.search(r"https?:|url\(|@import", page.source)
    assert not re.search("respondent-|private-folder", page.source + " ".join(page.pictures))


def test_ids_among_the_methods_are_not_listed(result, survey):
    blocks = chapters.baselines(bm.agreement({"lca": result.best, "id": "id"}, survey))
    assert [type(block) for block in blocks] == [Table] * 2
    assert not any("respondent-" in repr(block) for block in blocks)


def methods_of(result):
    return " ".join(methods(gather(result)))


def test_methods_say_what_was_run(page, result):
    text = page.text[page.text.index("We fitted") : page.text.index("random seed 11") + 14]
    for fact in (
        *(f"{name} {result.best.versions[name]}" for name in ("bayesmix", "Python", "nutpie")),
        *("5 categorical items from 200 people", "2 models", "7 random starts", "NUTS", "2 chains"),
        *(
            "Dirichlet(2) for the class shares",
            "100 draws after 80 warm-up",
            "on age by the two-step",
            "class as known",
        ),
    ):
        assert fact in text
    assert not re.search("Gibbs|ADVI|bootstrap likelihood|weights|missing|k-means|PyMC| ~ ", text)
    assert "with 19 replicates" in methods_of(dataclasses.replace(result, replicates=19))


@pytest.mark.parametrize(
    ("method", "said", "unsaid"),
    [
        ("em", "observed information", "posterior"),
        ("gibbs", "Gibbs", "divergence"),
        ("advi", "mean-field ADVI", "R-hat"),
    ],
)
def test_methods_follow_the_method(survey, method, said, unsaid):
    text = methods_of(bm.LCA(2, items=ITEMS).fit(survey, method, draws=50, starts=3, **QUICK))
    assert said in text and unsaid not in text and "NUTS" not in text


def test_loaded_result_needs_no_data_or_pyplot_and_gives_the_same_page(result, tmp_path):
    result.save(tmp_path / "result.nc")
    script = (
        "import sys, bayesmix as bm; bm.report(bm.load('result.nc'), 'loaded.html');"
        "assert not {'matplotlib.pyplot', 'pymc'} & set(sys.modules)"
    )
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (run.returncode, run.stdout, run.stderr) == (0, "", "")
    fresh = bm.report(result, tmp_path / "fresh.html")
    assert fresh.read_bytes() == (tmp_path / "loaded.html").read_bytes()


def test_single_fit_is_checked_given_the_data(result, survey, tmp_path):
    path = tmp_path / "report.html"
    assert "They need the data" in Page(bm.report(result.best, path)).text
    single = Page(bm.report(result.fits[0], path, data=survey))
    assert "Worst pairs" in single.text and "Baselines" not in single.texts["h2"]
    model = bm.LCA(2, items=ITEMS, select_items=True)
    weighted = Page(bm.report(model.fit(survey, "em", weights="weight", starts=3, **QUICK), path, data=survey))
    assert "Worst pairs" in weighted.text
    assert "sampling weights in the variable weight" in weighted.text and "Item relevance" in weighted.text
    assert "Classification quality" in weighted.texts["h2"]


def test_nothing_to_recommend_still_shows_the_table(survey, tmp_path):
    result = bm.compare([bm.LCA(3, items=ITEMS[:2])], survey, "em", starts=3, **QUICK)
    page = Page(bm.report(result, tmp_path / "report.html", data=survey))
    assert page.texts["h2"] == ["Summary", "Model comparison", "Data", "Methods", "References"]
    assert result.reason in page.text and "LCA(3)" in page.texts["td"]
    assert "reported model" not in page.text


def test_failure_leaves_the_old_page(result, survey, tmp_path):
    path = tmp_path / "report.html"
    path.write_text("old")
    with pytest.raises(bm.DataError):
        bm.report(result.best, path, data=survey[["age"]])
    with pytest.raises(TypeError, match="bayesmix.outcomes"):
        bm.report(result, path, outcomes=["age"])
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


def analyses(fit, survey):
    return {
        "agreement": bm.agreement({"lca": fit, "truth": "true_class"}, survey),
        "covariates": bm.covariates(fit, survey, "age", draws=20, **QUICK),
        # So few people that a sentence names the small classes.
        "outcomes": bm.outcomes(fit, survey.head(15), "age", correction="none"),
    }


@pytest.mark.parametrize("difference", ["method", "data", "items"])
def test_an_analysis_of_another_fit_is_refused(survey, tmp_path, difference):
    def fit(method="em", data=survey, items=ITEMS):
        return bm.LCA(2, items=items).fit(data, method, draws=50, starts=3, **QUICK)

    reported = fit()
    other = fit(**{difference: {"method": "gibbs", "data": survey.iloc[1:], "items": ITEMS[1:]}[difference]})
    both = rf"LCA\(2\) by {other.method.upper()} \(N = {other.data_summary.n}.* report is of LCA\(2\) by EM \(N = 200"
    for keyword, analysis in analyses(other, survey).items():
        with pytest.raises(ValueError, match=f"{keyword}= was made from {both}") as refusal:
            bm.report(reported, tmp_path / "report.html", **{keyword: analysis})
        assert len(set(re.findall(r"estimates (\w+)", str(refusal.value)))) == 2
    assert not list(tmp_path.iterdir())


def test_labels_are_no_fit_but_an_agreement_may_hold_other_methods(result, survey, tmp_path):
    path = tmp_path / "report.html"
    with pytest.raises(ValueError, match="made from the labels in column 'true_class'"):
        bm.report(result, path, covariates=bm.covariates("true_class", survey, "age", correction="none"))
    beside = bm.agreement({"one class": result.fits[0], "two classes": result.best}, survey)
    without = bm.agreement({"truth": "true_class", "first item": ITEMS[0]}, survey)
    assert (
        agreement_of_fit(beside, result.best).ari.equals(beside.ari)
        and agreement_of_fit(without, result.best) is without
    )
    with pytest.raises(ValueError, match="recommends no fit"):
        agreement_of_fit(beside, None)


def test_analyses_outlast_saving_and_take_the_reported_names(result, survey, tmp_path):
    made = analyses(result.best.named(["former one", "former two"]), survey)
    assert "'former two' has fewer" in made["outcomes"].problems[-1]
    result.save(tmp_path / "result.nc")
    page = Page(bm.report(bm.load(tmp_path / "result.nc"), tmp_path / "report.html", **made))
    assert "former" not in page.text + " ".join(page.pictures)
    fresh = bm.report(result, tmp_path / "fresh.html", **analyses(result.best, survey))
    assert page.source == fresh.read_text(encoding="utf-8")
    for problem in result.best.diagnostics.problems:
        assert sum(text.endswith(problem) for text in page.texts["p"]) == 2  # in the summary and the checks
    assert page.text.count("hold for these results too") == 2
    assert result.best.diagnostics.problems


def test_swapped_names_follow_their_classes(result, survey):
    first, second = (bm.outcomes(result.best.named(own), survey, "age", draws=20) for own in (NAMES, NAMES[::-1]))
    assert repr(analysis_of_fit("outcomes", second, result.best)) == repr(first) != repr(second)


def test_sound_estimation_is_not_taken_for_good_fit(survey, tmp_path):
    data = survey.assign(copy=survey[ITEMS[0]])
    fit = bm.LCA(2, items=[*ITEMS, "copy"]).fit(data, "em", starts=10, **QUICK)
    misfit = bm.check(fit, data).problems
    assert misfit and not fit.diagnostics.problems
    outcome = bm.outcomes(fit, data, "age", correction="none")
    page = Page(bm.report(fit, tmp_path / "report.html", data=data, outcomes=outcome))
    for text in (" ".join(repr(fit).split()), page.text):
        assert "No problems" not in text and "Whether the model fits the data is another question" in text
    assert page.texts["p"][1 : 1 + len(misfit)] == misfit
    assert "the predictive checks found misfit" in page.text
