"""Every structure with every family, and through every later step."""

import functools

import matplotlib.figure
import numpy as np
import pandas as pd
import pytest
from cases import EM, FAMILIES, QUICK, simulated
from structured import ITEMS, WAVES, as_long, in_groups, in_schools, in_waves

import bayesmix as bm
from bayesmix.cli import main
from bayesmix.data.people.sample import Sample
from bayesmix.engines.kernel import Kernel, unit_scores

CASES = {
    "groups": (bm.LCA(3, ITEMS, groups="sex", free=["d"]), in_groups, "group_shares"),
    "schools": (bm.LCA(3, ITEMS, nested_in="school"), in_schools, "composition"),
    "wide": (bm.LTA(3, waves=WAVES, covariates="age", stationary=True), in_waves, "transitions"),
    "long": (bm.LTA(3, ITEMS, person="id", time="wave", free=["a"]), lambda: as_long(in_waves()), "transitions"),
}


@functools.cache
def fitted(case):
    return CASES[case][0].fit(CASES[case][1](), **QUICK)


def as_lta(model, **settings):
    roles = {role: True for role, names in model.roles.items() if names != ()} if model.items is None else {}
    roles = roles or {role: list(names) for role, names in model.roles.items() if names != ()}
    roles.pop("categorical", None)
    shape = {"covariance": model.covariance, "family": model.family, "censored": model.censored}
    return bm.LTA(2, person="id", time="wave", **roles, **shape, **settings)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_in_every_structure(family):
    model, data, _ = simulated(family)
    half, options = np.arange(len(data)) % 2, EM | {"starts": 4}
    data, items = data[data.notna().any(axis=1).groupby(data.index // 2).transform("all")], list(data)
    half, pooled = half[data.index], model.fit(data, **options)
    grouped = model.changed(groups="g", free="all").fit(data.assign(g=half), **options)
    # A t's df is common to the groups, as it is to the classes.
    # A transformation is straightened at a point that the pooled z-scores set.
    if "student" not in family and family != "skewed":
        apart = [model.fit(data[half == g], **options).criteria for g in (0, 1)]
        assert grouped.criteria["loglik"] == pytest.approx(sum(own["loglik"] for own in apart), abs=0.02)
        assert grouped.criteria["n_params"] == sum(own["n_params"] for own in apart)
    partly = model.changed(groups="g", free=items[1:2]).fit(data.assign(g=half), **options)
    nested = model.changed(nested_in="s").fit(data.assign(s=data.index // 20), **options)
    chain = as_lta(model, free=items[:1]).fit(data.assign(id=data.index // 2, wave=half), **options)
    assert pooled.criteria["loglik"] < partly.criteria["loglik"] < grouped.criteria["loglik"]
    # The data have no structure, so each model gains only by chance.
    for fit in (grouped, partly, nested, chain):
        gain, cost = (fit.criteria[name] - pooled.criteria[name] for name in ("loglik", "n_params"))
        assert -0.01 < gain < cost + 6 and fit.diagnostics.identified


@pytest.mark.parametrize("family", ["full-varying", "student full-equal", "logistic", "negative_binomial"])
def test_linked_gradients_where_a_family_keeps_scratch_or_a_graph(family):
    model, data, _ = simulated(family)
    problem = as_lta(model, free=[data.columns[0]]).prepare(data.assign(id=data.index // 2, wave=data.index % 2))
    kernel, rng = Kernel(problem.mixture, problem.sample.rows, problem.sample.weights), np.random.default_rng(0)
    theta = rng.normal(0, 0.1, kernel.n_params)
    theta += problem.mixture.unconstrain(
        problem.model.fit(data.assign(id=data.index // 2, wave=data.index % 2), **EM, starts=1).point, 0.01
    )
    direction, (_, gradient) = 1e-6 * rng.normal(size=len(theta)), kernel.evaluate(theta)
    slope = (kernel.evaluate(theta + direction)[0] - kernel.evaluate(theta - direction)[0]) / 2
    assert kernel.n_tiles > 1 and gradient @ direction == pytest.approx(slope, rel=1e-4)
    scores = unit_scores(problem.mixture, problem.sample.rows, theta)
    np.testing.assert_allclose(
        problem.sample.units.weights @ scores, kernel.log_likelihood(theta[None])[1][0], rtol=1e-6, atol=1e-6
    )


@pytest.mark.parametrize("case", CASES)
def test_advi_agrees_with_nuts(case):
    model, data, table = CASES[case]
    exact, rough = (getattr(own, table) for own in (fitted(case), model.fit(data(), "fullrank_advi", **QUICK)))
    assert ((exact["estimate"] - rough["estimate"]).abs() < 0.5 * exact["sd"]).all()
    np.testing.assert_allclose(rough["sd"], exact["sd"], rtol=0.35)


@pytest.mark.parametrize("case", CASES)
def test_a_saved_fit_is_whole_and_holds_no_id(case, tmp_path):
    fit, data = fitted(case).named(["low", "mid", "high"]), CASES[case][1]()
    fit.save(tmp_path / "fit.nc")
    loaded = bm.load(tmp_path / "fit.nc")
    assert (
        loaded.model == fit.model and repr(loaded) == repr(fit) and "mid" in getattr(loaded, CASES[case][2]).to_numpy()
    )
    pd.testing.assert_frame_equal(loaded.membership(data), fit.membership(data))
    assert b"school-0" not in (tmp_path / "fit.nc").read_bytes()
    assert not {len(data), fit.criteria["n"], 60} & {n for node in loaded.idata.subtree for n in node.sizes.values()}


@pytest.mark.parametrize("case", CASES)
def test_simulated_people_give_back_the_fit(case):
    model, data, table = CASES[case]
    fit = model.fit(data(), **EM, starts=10)
    like = bm.simulate.from_fit(fit, like=data(), seed=1)
    assert (
        len(like) == len(data())
        and like[like.attrs["items"]].isna().sum().sum() == data()[like.attrs["items"]].isna().sum().sum()
    )
    many = pd.concat([data()] * 25, ignore_index=True) if model.covariates else None
    again = model.fit(bm.simulate.from_fit(fit, 30_000, like=many, seed=1), **EM, starts=5)
    np.testing.assert_allclose(getattr(again, table)["estimate"], getattr(fit, table)["estimate"], atol=0.04)


@pytest.mark.parametrize("case", CASES)
def test_thinning_keeps_units_whole_and_the_likelihood_on_its_scale(case):
    fit = fitted(case)
    sample, rng = fit.patterns(CASES[case][1]()), np.random.default_rng(0)

    def loglik(own: Sample):
        return Kernel(fit.mixture, own.rows).log_likelihoods(fit.point) @ own.units.weights

    parts = [sample.thinned(len(sample) // 3, rng) for _ in range(30)]
    assert max(map(len, parts)) < len(sample) / 2 and np.mean(list(map(loglik, parts))) == pytest.approx(
        loglik(sample), rel=0.03
    )


@pytest.mark.parametrize(
    ("case", "heading"), [("groups", "Groups"), ("schools", "Upper classes"), ("wide", "Transitions")]
)
def test_the_report_has_a_chapter_and_plots_draw(case, heading, tmp_path):
    fit, data = fitted(case), CASES[case][1]()
    page = bm.report(fit, tmp_path / "report.html", data=data).read_text(encoding="utf-8")
    assert f"<h2>{heading}</h2>" in page and ">Between<" in page and "school-0" not in page
    row = (5, 2) if case == "wide" else 5
    own = {
        "groups": [bm.plot.groups],
        "schools": [lambda fit, ax: bm.plot.schools(fit, data, ax=ax)],
        "wide": [bm.plot.flows, bm.plot.groups],
    }
    drawings = [functools.partial(draw, data=data) for draw in (bm.plot.membership, bm.plot.simplex)]
    for draw in [*own[case], *drawings, functools.partial(bm.plot.person, data=data, row=row)]:
        draw(fit, ax=(figure := matplotlib.figure.Figure()))
        assert all(ax.has_data() for ax in figure.axes)
    assert len(bm.sensitivity(fit, data).table) >= 3 + 3 * 12


COMMANDS = {
    "groups": ("lca --groups sex --free d --invariance", ["group_shares", "share_differences", "invariance"]),
    "schools": ("lca --items [a-f] --nested-in school --upper-classes 2", ["composition", "upper_membership"]),
    "wide": ("lta --waves ?1 ?2 ?3 --stationary --one-step age", ["transitions", "wave_shares"]),
    "long": ("lta --items [a-f] --person id --time wave --free a", ["transitions"]),
}


@pytest.mark.parametrize("case", CASES)
def test_the_command_line_fits_writes_and_predicts(case, tmp_path):
    (model, data, _), (command, tables), out = CASES[case], COMMANDS[case], tmp_path / "out"
    data().drop(columns="upper", errors="ignore").to_csv(file := tmp_path / "data.csv", index=False)
    kind, *options = f"{command} --n-classes 3 --method em --starts 10 --quiet".split()
    assert not main([kind, str(file), *options, "--out", str(out)])
    assert bm.load(out / "fit.nc").model == model and all(len(pd.read_csv(out / f"{name}.csv")) for name in tables)
    assert not main(["predict", str(out / "fit.nc"), str(file), "--out", str(tmp_path / "again.csv")])
    written, predicted = pd.read_csv(out / "membership.csv"), bm.load(out / "fit.nc").predict(data())
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "again.csv"), written)
    if case == "wide":
        assert written["wave2_class"].tolist() == predicted.xs(2, level="wave").tolist()
    else:
        assert (
            written["class"].tolist()
            == (predicted[list(zip(written["id"], written["wave"]))] if case == "long" else predicted).tolist()
        )


def test_toml_takes_a_design_and_a_test_of_invariance(tmp_path, capsys):
    in_schools().assign(sex=lambda own: own.index % 2).to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "plan.toml").write_text(
        'data.file = "data.csv"\nmodel = {kind = "lca", n_classes = 3}\ninvariance.groups = "sex"\n'
        'fit = {method = "em", starts = 5, strata = "upper", psu = "school", progress = false}\n'
    )
    assert not main(["run", str(tmp_path / "plan.toml")])
    printed = " ".join(capsys.readouterr().out.split())
    assert "60 PSUs in 2 strata" in printed and "No item is found to differ" in printed
