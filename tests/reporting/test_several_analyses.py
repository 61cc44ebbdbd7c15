"""An LTA's covariates and outcomes, and several analyses of one kind, in tables, reports and commands."""

import numpy as np
import pandas as pd
import pytest
from combined import case
from matplotlib.figure import Figure

import bayesmix as bm
from bayesmix.cli import main

QUIET = {"seed": 1, "n_jobs": 1, "progress": False}
FEW = {"draws": 20, **QUIET}


@pytest.fixture(scope="module")
def panel():
    model, data, _ = case("waves", 12, 30, 3)
    exam = data.groupby("id")["a"].mean() + np.random.default_rng(0).normal(size=360)
    data = data.assign(exam=data["id"].map(exam), band=data["id"].map(pd.cut(exam, 3, labels=list("xyz"))))
    return data, model.fit(data, "em", starts=5, **QUIET)


@pytest.fixture(scope="module")
def analyses(panel):
    data, fit = panel
    return {
        "covariates": [
            bm.covariates(fit, data, "age", **FEW),
            bm.covariates(fit, data, "sex", slopes_by="step", **FEW),
        ],
        "outcomes": [
            bm.outcomes(fit, data, name, wave=wave, **FEW)
            for name, wave in (("exam", 2), ("exam", None), ("band", None))
        ],
        "invariance": [bm.invariance(fit, data, groups, n_jobs=1, progress=False) for groups in (None, "sex")],
    }


def test_every_analysis_has_its_tables_under_the_reported_names(panel, analyses):
    tables = bm.tables(panel[1].named(["Up", "Down"]), **analyses)
    names = ["odds_ratios", "move_odds_ratios", "invariance", "invariance_items"]
    assert {*names, *(f"{name}_2" for name in names), "outcome_exam_wave2", "outcome_exam"} <= set(tables)
    moves, slope = tables["move_odds_ratios"], analyses["covariates"][0].transition_effects["estimate"][1]
    assert moves.rows[0][:4] == ["1 to 2", "Up", "Down", "age"] and len(moves.rows) == 4
    assert float(moves.rows[0][4].split()[0].replace("−", "-")) == pytest.approx(slope, abs=0.005)
    assert "(model 2)" in tables["odds_ratios_2"].title and "groups defined by sex" in tables["invariance_2"].notes[0]
    patterns = [row[0] for row in tables["outcome_exam"].rows]
    assert {"Up → Up → Up", "Down → Down → Down"} <= set(patterns)
    assert [row[0] for row in tables["outcome_band"].rows] == patterns
    assert len(tables["contrasts_exam"].rows) == len(patterns) - 1


def test_the_methods_mention_each(panel, analyses, tmp_path):
    page = bm.report(panel[1], tmp_path / "report.html", **analyses).read_text(encoding="utf-8")
    for words in (
        "with slopes for each step and class of origin, were regressed on age (model 1)",
        "with slopes for each step, were regressed on sex (model 2)",
        "The classes at wave 2 were compared on exam",
        "patterns of classes over the waves were compared on exam and band",
        "tested between the waves and between the groups defined by sex",
        "Log odds of each move for each term (model 2)",
    ):
        assert words in page


def test_the_plot_of_moves_has_their_slopes(analyses):
    result = analyses["covariates"][0]
    ax = bm.plot.effects(result, moves=True, ax=Figure())
    drawn = {
        ax.get_yticklabels()[round(y)].get_text(): x for line in ax.lines[1:] for x, y in line.get_xydata() if x == x
    }
    slopes = result.transition_effects.query("term == 'age'").to_dict("records")
    assert drawn == {f"age, step {row['step']}, from class {row['from']}": row["estimate"] for row in slopes}


def test_counts_make_a_latent_class_analysis(tmp_path):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.poisson(rng.choice([2, 9], (200, 1)), (200, 3)), columns=list("abc"))
    fit = bm.Mixed(2, poisson=list("abc")).fit(data, "em", starts=3, **QUIET)
    page = bm.report(fit, tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Latent class analysis" in page and "latent profile" not in page.lower()


def test_the_command_line_and_toml(panel, tmp_path, capsys):
    panel[0].to_csv(tmp_path / "long.csv", index=False)
    model = ["--items", *"abcde", "--person", "id", "--time", "wave", "--n-classes", "2"]
    running = ["--method", "em", "--starts", "5", "--jobs", "1", "--quiet"]
    afterwards = ["--covariates", "age", "--slopes-by", "step", "--outcomes", "exam", "--wave", "2"]
    assert main(["lta", str(tmp_path / "long.csv"), *model, *afterwards, *running]) == 0
    printed = capsys.readouterr().out
    assert "Log odds of each move against staying" in printed and "Means by class at wave 2" in printed
    (tmp_path / "plan.toml").write_text(
        """
        data = {file = "long.csv"}
        model = {kind = "lta", items = ["a", "b", "c", "d", "e"], person = "id", time = "wave", n_classes = 2}
        covariates = {formula = "age", slopes_by = "step"}
        outcomes = [{column = "exam", wave = 2}]
        """
    )
    assert main(["run", str(tmp_path / "plan.toml"), *running]) == 0
    assert capsys.readouterr().out == printed


def test_tables_say_what_is_fixed_and_what_the_groups_are(panel):
    model = panel[1].model.changed(groups="sex", covariates="age", forbidden=[(2, 1)])
    tables = bm.tables(model.fit(panel[0], "em", starts=3, **QUIET))
    assert tables["transitions"].headings[:3] == ["Group (sex)", "Waves", "From class"]
    assert tables["transitions"].rows[1][-2:] == ["0 (fixed)", "1 (fixed)"]
    assert tables["coefficients"].headings[:2] == ["Class", "Predictor"]
    assert "Tests of no effect: age" in " ".join(tables["coefficients"].notes)
