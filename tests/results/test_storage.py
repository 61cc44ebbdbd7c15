import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from cases import CATEGORICAL, CONTINUOUS, EM, QUICK, fitted, naive_log_joint, point_of, survey
from scipy import special

import bayesmix as bm

VERSION_1 = Path(__file__).parent / "version1"
MODELS = {
    "nuts": bm.Mixed(2, CATEGORICAL, CONTINUOUS, "full-varying", covariates="center(age)"),
    "gibbs": bm.LCA(2, CATEGORICAL, select_items=True),
    "advi": bm.LPA(1, CONTINUOUS, priors=bm.Priors(mean_sd=4), keep=[99]),
    "em": bm.LPA(2, CONTINUOUS, "diagonal-varying"),
}


@pytest.mark.parametrize("method", MODELS)
def test_a_loaded_fit_is_whole(method, tmp_path):
    fit = MODELS[method].fit(survey(), method, **QUICK)
    fit = fit.named(["größer", "=1+1"][: fit.model.n_classes])
    fit.save(tmp_path / "fit.nc")
    loaded = bm.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.membership(survey()), fit.membership(survey()), check_exact=True)
    assert (loaded.model, loaded.settings, repr(loaded)) == (fit.model, fit.settings, repr(fit))
    assert loaded.criteria.equals(fit.criteria) and loaded.idata.identical(fit.idata)
    loaded.save(tmp_path / "fit.nc")
    assert [path.name for path in tmp_path.iterdir()] == ["fit.nc"]


def test_a_loaded_comparison_is_whole(tmp_path):
    models = [*bm.LPA.grid(2, CONTINUOUS, covariance="diagonal-equal"), bm.LPA(2, ["misspelt"])]
    result = bm.compare(models, survey(), tests=["vlmr"], **QUICK)
    result.save(tmp_path / "all.nc")
    loaded = bm.load(tmp_path / "all.nc")
    pd.testing.assert_frame_equal(loaded.table, result.table, check_exact=True)
    assert [fit is None for fit in loaded.fits] == [False, False, True, False]
    for part in ("best", "check", "classification", "picks"):
        assert repr(getattr(loaded, part)) == repr(getattr(result, part))


@pytest.mark.parametrize("kind", ["lca", "lpa", "mixed", "comparison"])
def test_version_1_files_still_open_and_score(kind):
    loaded = bm.load(VERSION_1 / f"{kind}.nc")
    fit = loaded.best if kind == "comparison" else loaded
    people = pd.read_csv(VERSION_1 / "people.csv")
    np.testing.assert_allclose(fit.predict_proba(people).iloc[:, 0], people[kind], rtol=1e-10)
    if kind == "comparison":
        point = point_of(fit.idata["maximum_likelihood"].to_dataset())
        naive = special.softmax(naive_log_joint(point, people, [], CONTINUOUS), axis=1)
        np.testing.assert_allclose(naive[:, 0], people[kind], rtol=1e-8)


def test_a_file_holds_no_respondent(tmp_path):
    data = survey().assign(read=np.random.default_rng(0).normal(size=120))
    bm.compare(bm.LPA.grid(2, CONTINUOUS), data, **EM).save(tmp_path / "all.nc")
    content = (tmp_path / "all.nc").read_bytes()
    assert not any(
        value.tobytes() in content or repr(float(value)).encode() in content for value in data["read"].to_numpy()
    )
    sizes = {size for node in xr.load_datatree(tmp_path / "all.nc").subtree for size in node.sizes.values()}
    assert max(sizes) < 20


def test_damaged_foreign_and_newer_files_are_refused(tmp_path):
    path = tmp_path / "fit.nc"
    fitted("lca").save(path)
    content, tree = path.read_bytes(), xr.load_datatree(path)
    middle = len(content) // 2
    for damaged in (
        content[:middle],
        b"",
        b"a,b\n1,2\n",
        content[:middle] + bytes(64) + content[middle + 64 :],
    ):
        path.write_bytes(damaged)
        with pytest.raises(bm.DataError, match="cut short, damaged or not a file"):
            bm.load(path)
    fitted("lca").idata["posterior"].to_dataset().to_netcdf(path)
    with pytest.raises(bm.DataError, match="not a fit or comparison"):
        bm.load(path)
    tree.attrs["format_version"] = 2
    tree.to_netcdf(path)
    with pytest.raises(bm.DataError, match="format version 2.*Upgrade"):
        bm.load(path)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def half_write(self, path, **_):
        Path(path).write_bytes(b"half")
        raise OSError("disk full")

    (tmp_path / "fit.nc").write_bytes(b"old")
    monkeypatch.setattr(xr.DataTree, "to_netcdf", half_write)
    with pytest.raises(OSError, match="disk full"):
        fitted("lca").save(tmp_path / "fit.nc")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_loading_and_scoring_need_neither_pymc_nor_matplotlib():
    script = (
        "import sys, bayesmix as bm\n"
        "bm.load(sys.argv[1] + '/mixed.nc').membership(bm.read(sys.argv[1] + '/people.csv'));"
        "print({'pymc', 'pytensor', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, VERSION_1], text=True).strip() == "set()"
