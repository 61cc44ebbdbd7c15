"""Nothing that is meant for sharing shows an estimate that rests on fewer than five people."""

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import bayesmix as bm
from bayesmix.cli import analysis
from bayesmix.cli.plan import Plan

matplotlib.use("Agg")
EM = {"method": "em", "seed": 1, "starts": 10, "n_jobs": 1, "progress": False}
ITEMS = ["a", "b", "c"]


def people(*sizes):
    """Classes of these sizes, so far apart that nobody's class is in doubt. The third answers about 77."""
    rng, truth = np.random.default_rng(0), np.repeat(range(len(sizes)), sizes)
    data = pd.DataFrame(np.array([10, 30, 77])[truth, None] + rng.normal(size=(len(truth), 3)), columns=ITEMS)
    return data.assign(truth=truth, age=rng.normal(size=len(truth)))


def drawn(plot, *arguments):
    """Every coordinate of a plot's lines and marks."""
    figure = Figure()
    plot(*arguments, ax=figure)
    parts = [line.get_xydata().ravel() for ax in figure.axes for line in ax.lines]
    parts += [path.vertices.ravel() for ax in figure.axes for mark in ax.collections for path in mark.get_paths()]
    return np.concatenate(parts)


def shows(values, value):
    return bool(np.isclose(values, value, rtol=1e-6).any())


@pytest.mark.parametrize(("size", "is_shown"), [(4, False), (5, True)])
def test_a_class_of_under_five_is_not_described(size, is_shown, tmp_path):
    people(60, 40, size)[ITEMS].round().to_csv(tmp_path / "data.csv", index=False)
    model = {"kind": "mixed", "n_classes": 3, "poisson": ITEMS}
    plan = Plan({"file": tmp_path / "data.csv"}, model, EM | {"rule": "bic"}, choose={"model": 3})
    findings = analysis.run(plan, data := analysis.read_source(plan.data), tmp_path / "out")
    fit, mean = findings.best, data["a"].tail(size).mean()
    assert not findings.attempt.failures
    assert (tmp_path / "out/fit.nc").exists() == is_shown != ("The fit is not saved" in repr(findings))
    assert shows(fit.profiles["estimate"], mean)
    assert shows(pd.read_csv(tmp_path / "out/profiles.csv")["estimate"], mean) == is_shown
    for name in ("tables.md", "report.html"):
        text = (tmp_path / "out" / name).read_text(encoding="utf-8")
        assert (f"{mean:.2f}" in text) == is_shown and ("are withheld" in text) != is_shown
    assert shows(drawn(bm.plot.profiles, fit), mean) == is_shown
    assert shows(drawn(bm.plot.profiles, bm.KMeans(3, standardize=False, random_state=1).fit(data)), mean) == is_shown


def test_weights_do_not_make_a_class_of_few_people_larger():
    data = people(60, 40, 3).round().assign(weight=[1] * 100 + [4] * 3)
    fit = bm.Mixed(3, poisson=ITEMS).fit(data, weights="weight", **EM)
    assert fit.shares.at[3, "estimate"] * len(data) > 10
    assert [cell == "–" for cell in bm.tables(fit)["profiles"].rows[0][-3:]] == [False, False, True]


@pytest.fixture(scope="module")
def fitted():
    data = people(60, 40, 30)
    return bm.LPA(3, ITEMS).fit(data, **EM), data


@pytest.mark.parametrize("correction", ["bch", "none"])
@pytest.mark.parametrize(("size", "is_shown"), [(4, False), (5, True)])
def test_an_outcome_that_few_of_a_class_have(fitted, correction, size, is_shown):
    fit, data = fitted
    data = data.assign(income=(data["age"] + 10 * data["truth"]).where(data.index < 100 + size))
    result = bm.outcomes(fit, data, "income", correction=correction, draws=20, n_jobs=1, progress=False)
    tables = bm.tables(fit, outcomes=result)
    means, contrasts = tables["outcome_income"], tables["contrasts_income"]
    assert [row[1] != "–" for row in means.rows] == [True, True, is_shown]
    assert [any(map(str.isdigit, "".join(row[2:]))) for row in contrasts.rows] == [True, is_shown, is_shown]
    assert any("Test of no difference" in note for note in means.notes) == is_shown
    assert shows(drawn(bm.plot.outcomes, result), result.table.at[3, "estimate"]) == is_shown


@pytest.mark.parametrize(
    ("rare", "size", "hidden"), [("z", 4, [False, False, True]), ("a", 4, [False, True, True]), ("z", 5, [False] * 3)]
)
def test_a_level_that_few_have(fitted, rare, size, hidden):
    """The rare level is the last, or else the reference."""
    fit, data = fitted
    data = data.assign(faith=np.where(data.index % 2, "m", "n"))
    data.loc[[1, 2, 70, 110, 111][:size], "faith"] = rare
    result = bm.covariates(fit, data, "age + faith", draws=20, n_jobs=1, progress=False)
    joint = bm.LPA(3, ITEMS, covariates="age + faith").fit(data, **EM)
    three_step = bm.tables(fit, covariates=result)["odds_ratios"]
    for table, source, figures in (
        (three_step, result, result.table),
        (bm.tables(joint)["coefficients"], joint, joint.coefficients),
    ):
        assert [not any(map(str.isdigit, "".join(row[2:]))) for row in table.rows] == hidden * 2
        slopes, marks = figures["estimate"].to_numpy().reshape(2, -1)[0, 1:], drawn(bm.plot.effects, source)
        assert [not shows(marks, slope) for slope in slopes] == hidden
    assert ("faith, Wald" in " ".join(three_step.notes)) != any(hidden)
    chances = result.probabilities("faith").set_index("faith")["estimate"]
    marks = drawn(bm.plot.probabilities, result, "faith")
    assert shows(marks, chances["m"].iloc[0]) and shows(marks, chances[rare].iloc[0]) != any(hidden)


@pytest.mark.parametrize(("size", "weight", "is_shown"), [(3, 5.0, False), (8, 0.1, True)])
def test_a_level_is_counted_without_its_weights(fitted, size, weight, is_shown, tmp_path):
    data = fitted[1].assign(rare=0, weight=1.0)
    data.loc[[1, 70, 110, 2, 71, 111, 3, 72][:size], ["rare", "weight"]] = 1, weight
    data.to_csv(tmp_path / "data.csv", index=False)
    model = {"kind": "lpa", "n_classes": 3, "items": ITEMS, "covariance": "diagonal-equal"}
    model |= {"covariates": "age + rare", "direct": {"a": "rare"}}
    plan = Plan({"file": tmp_path / "data.csv"}, model, EM | {"rule": "bic", "weights": "weight"})
    findings = analysis.run(plan, data, tmp_path / "out")
    assert not findings.attempt.failures
    written = pd.read_csv(tmp_path / "out/coefficients.csv")
    expected = findings.best.coefficients["estimate"].where(is_shown | (written["term"] != "rare"))
    np.testing.assert_allclose(written["estimate"], expected)
    assert len(pd.read_csv(tmp_path / "out/covariate_tests.csv")) == (2 if is_shown else 0)
    (effect,) = bm.tables(bm.load(tmp_path / "out/fit.nc"))["direct_effects"].rows
    assert any(map(str.isdigit, "".join(effect))) == is_shown


def test_a_level_that_few_have_at_the_first_wave_or_in_one_group():
    data = pd.concat([people(60, 40).assign(id=range(100), t=t) for t in (1, 2)], ignore_index=True)
    data = data.assign(sex=data["id"] % 2, wed=np.where(data["t"] == 1, data["id"] % 33 == 1, data["id"] % 3 == 0))
    fit = bm.LTA(2, ITEMS, continuous=True, person="id", time="t", covariates="wed").fit(data, **EM)
    assert [subject for subject, _ in fit.diagnostics.scarce_terms] == ["latent_class"]
    data = data[:100].assign(wed=lambda rows: np.where(rows["sex"], rows["id"] % 40 == 1, rows["id"] % 4 == 0))
    for slopes_by, n_scarce in (((), 0), ("group", 1)):
        fit = bm.LPA(2, ITEMS, groups="sex", covariates="wed", slopes_by=slopes_by).fit(data, **EM)
        assert len(fit.diagnostics.scarce_terms) == n_scarce


@pytest.mark.parametrize(("size", "is_shown"), [(4, False), (6, True)])
def test_an_upper_class_of_one_small_school(size, is_shown):
    data = people(200, 6 + size)[ITEMS].assign(school=[*np.arange(206) % 6, *[6] * size])
    fit = bm.LPA(2, ITEMS, nested_in="school", upper_classes=2).fit(data, **EM)
    assert fit.upper_shares.at[2, "estimate"] * len(data) > 20
    assert ["–" not in row for row in bm.tables(fit)["composition"].rows] == [True, is_shown]


def test_a_combination_of_levels_that_few_have(fitted):
    fit, data = fitted
    data = data.assign(sex=data.index % 2, town=data.index % 4 // 2)
    data = data[(data["sex"] == 0) | (data["town"] == 0) | data.index.isin([3, 71, 111])]
    table = bm.covariates(fit, data, "sex * town", correction="none").shareable.table
    assert table.loc[table["estimate"].isna(), "term"].unique().tolist() == ["sex:town"]


def test_moves_out_of_a_class_that_few_were_in():
    first, second = people(60, 3), people(30, 33)
    data = pd.concat([first[ITEMS], second[ITEMS].add_suffix("2")], axis=1)
    fit = bm.LTA(2, waves=[ITEMS, [f"{name}2" for name in ITEMS]], continuous=True).fit(data, **EM)
    tables = bm.tables(fit, data=data)
    assert [row[-1] == "–" for row in tables["transitions"].rows] == [False, True]
    assert "–" not in tables["profiles"].rows[0]


def test_a_school_of_few_people(tmp_path):
    data = people(60, 40)[ITEMS].assign(school=[*np.arange(97) % 8, 8, 8, 8])
    data.to_csv(tmp_path / "data.csv", index=False)
    model = {"kind": "lpa", "n_classes": 2, "covariance": "diagonal-equal", "nested_in": "school", "upper_classes": 2}
    plan = Plan({"file": tmp_path / "data.csv"}, model, EM | {"rule": "bic"})
    fit = analysis.run(plan, data, tmp_path / "out").best
    written = pd.read_csv(tmp_path / "out/upper_membership.csv")
    assert written["probability"].isna().tolist() == [False] * 8 + [True] and written["n"].iloc[-1] == 3
    assert len(bm.plot.schools(fit, data, ax=Figure())[1].patches) == 8 * 2
