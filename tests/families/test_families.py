"""Every row of `FAMILIES`, from simulation to a saved fit."""

import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from cases import EM, FAMILIES, FAMILY_TEXT, QUICK, SHARES, THREE, fitted, point_of, simulated, z_scores
from numba.core import event
from scipy import special

import bayesmix as bm

each_family = pytest.mark.parametrize("family", FAMILIES)


def naive_log_joint(family, point, data):
    answers = data.dropna(how="all").to_numpy(float)
    return np.log(point["share"]) + [[FAMILIES[family].naive(point, k, row) for k in range(2)] for row in answers]


@each_family
@pytest.mark.parametrize("method", ["nuts", "advi", "fullrank_advi"])
def test_recovers_simulated_truth(family, method):
    fit = fitted(family, method)
    for name, truth in ({"share": SHARES} | FAMILIES[family].truth).items():
        draws = fit.idata["posterior"][name]
        assert (abs(draws.mean(("chain", "draw")) - truth) <= 4 * draws.std(("chain", "draw")) + 1e-12).all()
    assert fit.shares["sd"].max() < 0.03
    if method != "nuts":
        exact = fitted(family)
        assert fit.diagnostics.converged
        assert np.abs(z_scores(exact.profiles, fit.profiles["estimate"])).max() < 0.5
        assert fit.criteria["loo"] == pytest.approx(exact.criteria["loo"], abs=5)
        np.testing.assert_allclose(fit.profiles["sd"], exact.profiles["sd"], rtol=0.3)


@each_family
def test_em_maximises_the_naive_likelihood(family):
    fit, data = fitted(family, "em"), simulated(family)[1]
    point = point_of(fit.idata["maximum_likelihood"].to_dataset())
    joint = naive_log_joint(family, point, data)
    assert fit.criteria["loglik"] == pytest.approx(special.logsumexp(joint, axis=1).sum(), rel=1e-10)
    np.testing.assert_allclose(fit.predict_proba(data).dropna(), special.softmax(joint, axis=1), atol=1e-9)
    for step in (-0.003, 0.003):
        between = {name: point[name] + step * (own - point[name]) for name, own in FAMILIES[family].truth.items()}
        assert special.logsumexp(naive_log_joint(family, point | between, data), axis=1).sum() < fit.criteria["loglik"]


@each_family
def test_compare_finds_two_classes_and_saves_them(family, tmp_path):
    model, data, _ = simulated(family)
    models = [type(model)(**vars(model) | {"n_classes": k}) for k in (1, 2, 3)]
    result = bm.compare(models, data, starts=10, **EM)
    assert result.best.model.n_classes == 2
    assert result.check.pairs["p_adjusted"].min() > 0.01
    result.save(tmp_path / "all.nc")
    loaded = bm.load(tmp_path / "all.nc")
    assert repr(loaded) == repr(result) and loaded.best.model == result.best.model
    pd.testing.assert_frame_equal(loaded.best.membership(data), result.best.membership(data), check_exact=True)


@each_family
def test_later_analyses_work(family, tmp_path):
    matplotlib.use("Agg")
    fit, (_, data, truth) = fitted(family), simulated(family)
    table = data.assign(exam=np.random.default_rng(0).normal(truth, 1))
    outcome = bm.outcomes(fit, table, "exam", draws=20, progress=False)
    assert np.abs(z_scores(outcome.table, [1, 2])).max() < 4
    assert bm.classification(fit, data).separation["estimate"].between(0, 1).all()
    again = bm.simulate.from_fit(fit, 4000, seed=1)[list(data)]
    np.testing.assert_allclose((again.mean() - data.mean()) / data.std(), 0, atol=0.2)
    assert "<img" in bm.report(fit, tmp_path / "page.html").read_text(encoding="utf-8")


@each_family
def test_other_sizes_and_data_compile_nothing(family):
    model, data, _ = simulated(family)
    fitted(family)
    other = data.iloc[::5, :2].dropna().set_axis(["a", "b"], axis=1)
    further = {"further": {family: ["a", "b"]}} if isinstance(model, bm.Mixed) else {}
    further |= {"censored": {"a": (9.5, None)}} if model.censored else {}
    with event.install_recorder("numba:run_pass") as compilations:
        for k in (1, 5):
            type(model)(**vars(model) | further | {"n_classes": k}).fit(other, **QUICK | {"draws": 30, "tune": 30})
    assert compilations.buffer == []


def test_saved_fits_of_the_packages_families_score_without_pymc(tmp_path):
    own = [family for family in FAMILIES if family not in ("binomial", "logistic")]
    for family in own:
        fitted(family, "em").save(tmp_path / f"{family}.nc")
        simulated(family)[1].to_csv(tmp_path / f"{family}.csv", index=False)
    script = (
        "import sys, bayesmix as bm\n"
        "print(sum(len(bm.load(name + '.nc').predict(bm.read(name + '.csv'))) for name in sys.argv[1:]))\n"
        "print({'pymc', 'pytensor', 'matplotlib'} & set(sys.modules))"
    )
    found = subprocess.check_output([sys.executable, "-c", script, *own], text=True, cwd=tmp_path).split()
    assert int(found[0]) > 790 * len(own) and found[1] == "set()"


def test_default_runs_of_the_packages_families_import_no_pymc(tmp_path):
    problems = [simulated(family)[:2] for family in FAMILIES if family not in ("binomial", "logistic")]
    # The Gaussian structures are one family to the imports.
    problems = [(model, data.head(120)) for model, data in problems if model.covariance in (None, "diagonal-equal")]
    pd.to_pickle(problems, tmp_path / "problems.pickle")
    script = (
        "import sys, pandas as pd\n"
        "for model, data in pd.read_pickle(sys.argv[1]):\n"
        "    print(len(model.fit(data, chains=1, tune=30, draws=30, starts=2, progress=False).profiles) > 0)\n"
        "print({'pymc', 'pytensor'} & set(sys.modules))"
    )
    found = subprocess.check_output([sys.executable, "-c", script, tmp_path / "problems.pickle"], text=True)
    assert found.split() == ["True"] * len(problems) + ["set()"]


def test_the_manuals_family_is_short_and_scores_without_pymc(tmp_path):
    assert len(FAMILY_TEXT.splitlines()) < 80
    fit, data = fitted("binomial"), simulated("binomial")[1]
    fit.save(tmp_path / "fit.nc")
    score = (
        "import sys, bayesmix as bm, pandas as pd\n"
        f"scores = bm.load(sys.argv[1]).predict_proba(pd.DataFrame([[4, 5, 0]], columns={THREE}))\n"
        "print(scores.iat[0, 0], {'pymc', 'pytensor'} & set(sys.modules))"
    )
    with_family, without = (
        subprocess.run([sys.executable, "-c", text, tmp_path / "fit.nc"], capture_output=True, text=True)
        for text in (FAMILY_TEXT + score, score)
    )
    expected = fit.predict_proba(pd.DataFrame([[4, 5, 0]], columns=data.columns)).iat[0, 0]
    assert with_family.stdout.split() == [str(expected), "set()"]
    assert "family 'binomial'. Import the code that defines it" in without.stderr


def test_families_mix_with_each_other_covariates_and_weights():
    parts = {name: simulated(name)[1].add_prefix(name[0]) for name in ("binomial", "logistic", "diagonal-equal")}
    truth = simulated("binomial")[2]
    rng = np.random.default_rng(0)
    data = pd.concat(parts.values(), axis=1).assign(x=rng.normal(truth, 1), w=rng.uniform(0.5, 2, len(truth)))
    model = bm.Mixed(2, ["bitem_1"], ["ditem_1"], binomial=["bitem_2", "bitem_3"], logistic=["litem_1"], covariates="x")
    fit = model.fit(data, "fullrank_advi", weights="w", **QUICK)
    assert abs(z_scores(fit.coefficients.tail(1), 1)) < 4
    assert (fit.predict(data) == truth).mean() > 0.95


def test_a_faulty_family_is_named():
    class Undimmed(bm.TableFamily):
        name = "undimmed"

        def priors(self):
            import pymc as pm

            pm.Beta("p", 1, 1, shape=self.n_classes)

        def table(self, params, items, answers):
            return params["p"].log()[:, None] + 0 * answers

    class Unnormalised(Undimmed):
        name = "unnormalised"

        def priors(self):
            import pymc as pm

            pm.Beta("p", 1, 1, dims="latent_class")

    data = simulated("lca")[1]
    with pytest.raises(TypeError, match="'p' labelled dims="):
        bm.Mixed(2, undimmed=THREE).fit(data, **EM)
    with pytest.raises(ValueError, match="'unnormalised' does not sum to 1"):
        bm.Mixed(2, unnormalised=THREE).fit(data, **EM)
    with pytest.raises(TypeError, match="no setting or family 'binomal'. Did you mean 'binomial'"):
        bm.Mixed(2, binomal=THREE)
    with pytest.raises(ValueError, match="select_items=True needs .* not binomial"):
        bm.Mixed(2, binomial=THREE, select_items=True)
    with pytest.raises(bm.DataError, match="'item_1' must count successes, but holds -1"):
        bm.Mixed(2, binomial=THREE).fit(data - 1, **EM)
