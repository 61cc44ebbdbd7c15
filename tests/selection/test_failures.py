"""A step that fails is never taken for a finding, and no test passes over it unawares."""

import pytest
from cases import EM

import bayesmix as bm
from bayesmix.reporting.material import gather
from bayesmix.reporting.methods import methods
from bayesmix.selection.choosing import pool, recommendation, space

CARCINOMA = bm.datasets.load("carcinoma")


def raising(error):
    def step(*arguments, **keywords):
        raise error

    return step


@pytest.mark.swallows("NameError")
def test_a_crash_in_the_verdict_is_no_verdict(monkeypatch, tmp_path):
    monkeypatch.setattr(recommendation, "judge", raising(NameError("a slip")))
    bm.compare(bm.LCA.grid(3), CARCINOMA, starts=10, **EM).save(tmp_path / "saved.nc")
    result = bm.load(tmp_path / "saved.nc")
    assert result.verdict is None and result.best.label == "LCA(3)"
    assert result.finding.startswith("There is no verdict") and "a slip" in result.reason
    assert result.failures == ("Fitting the models without classes could not be done: a slip.",)
    assert result.choose(2).failures == result.failures
    said = " ".join(methods(gather(result)))
    assert "was not tested" in said and "unclear" not in said + repr(result)


@pytest.mark.swallows("FloatingPointError")
def test_classes_do_not_win_because_a_rival_failed(monkeypatch):
    monkeypatch.setattr(space, "guess_with_traits", raising(FloatingPointError("not finite")))
    data = bm.simulate.latent_profiles(200, [0.6, 0.4], [[0] * 3, [3] * 3], seed=1)
    assert bm.compare(bm.LPA.grid(2, covariance="diagonal-equal"), data, starts=5, **EM).verdict is None


@pytest.mark.swallows("ValueError")
def test_a_crash_in_a_trial_is_not_taken_for_a_worse_model(monkeypatch):
    monkeypatch.setattr(pool.ModelPool, "_try", raising(ValueError("operands could not be broadcast")))
    data = bm.simulate.latent_profiles(200, [0.6, 0.4], [[0] * 3, [3] * 3], seed=1)
    data.iloc[0, :3] += 12
    result = bm.compare(bm.LPA.grid(2, covariance="diagonal-equal"), data, starts=5, **EM)
    assert result.verdict is None and "could not be broadcast" in result.reason


@pytest.mark.xfail(raises=AssertionError, strict=True, reason="the guard in conftest.py must fail this test")
@pytest.mark.parametrize(
    "step", ["choosing.recommendation.judge", "comparing.candidates.estimate", "comparing.conclusion.check_quickly"]
)
def test_a_swallowed_error_fails_a_test_that_does_not_expect_it(step, monkeypatch):
    monkeypatch.setattr(f"bayesmix.selection.{step}", raising(NameError("a slip")))
    try:
        bm.compare(bm.LCA.grid(2), CARCINOMA, starts=2, **EM)
    except NameError:
        return
