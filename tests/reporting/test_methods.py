"""The methods say what ran, by what the comparison's own table shows."""

import re
from pathlib import Path

import numpy as np
import pytest
from cases import EM, QUICK

import bayesmix as bm
from bayesmix.reporting.material import gather
from bayesmix.reporting.methods import methods
from bayesmix.reporting.prior_prose import priors
from bayesmix.results import predictive

SEARCH = EM | {"starts": 10}
CODE = re.compile(r"\w=|--\w|\(data\)|bayesmix\.")


def methods_of(result, **analyses):
    return " ".join(methods(gather(result, **analyses)))


def test_the_methods_give_the_criterion_its_source_and_the_margins_of_the_table():
    result = bm.compare(bm.LCA.grid(4), bm.datasets.load("carcinoma"), **SEARCH)
    said, scores = methods_of(result), result.considered.groupby("n_classes")["score"].min()
    assert [move.rule for move in result.trail] == ["verdict", "classes"] and "Hannan & Quinn, 1979" in said
    assert f"was {abs(scores[1] - scores[3]):.1f} " in said
    assert (
        f"It gave 3 classes, with {scores.drop([1, 3]).idxmin()} next, {scores.drop([1, 3]).min() - scores[3]:.1f}"
        in said
    )


def test_priors_assignment_and_variants_are_named_and_no_code():
    data = bm.datasets.load("cheating")
    result = bm.compare(bm.LCA.grid(2, list(data)[:4]), data, tests=["vlmr"], **SEARCH)
    quickly = {"draws": 20, "progress": False}
    covariates, outcomes = (analyse(result.best, data, "GPA", **quickly) for analyse in (bm.covariates, bm.outcomes))
    said = methods_of(result, covariates=covariates, outcomes=outcomes)
    for words in ("mode under a zero-sum normal prior of SD 2.5", "proportional assignment", "variant that Mplus"):
        assert words in said
    assert result.check.problems and not CODE.search(" ".join([said, result.finding, result.grounds]))


@pytest.mark.parametrize("is_subsampled", [False, True])
def test_a_subsample_for_loo_is_mentioned(is_subsampled, monkeypatch):
    if is_subsampled:
        monkeypatch.setattr(predictive, "EXACT_UP_TO", 100)
        monkeypatch.setattr(predictive, "SUBSAMPLE", 100)
    data = bm.simulate.latent_classes(400, [0.5, 0.5], np.array([[0.8] * 12, [0.2] * 12]), seed=1)
    said = methods_of(bm.compare(bm.LCA.grid(2), data, "gibbs", **QUICK))
    assert ("random subsample" in said) == is_subsampled


def test_a_comparison_saved_without_a_trail_claims_no_steps():
    said = methods_of(bm.load(Path(__file__).parents[1] / "results/version2/comparison.nc"))
    assert "no record of the single steps" in said and 'The verdict is "classes"' in said


def test_a_single_item_is_named_and_spoken_of_in_the_singular():
    data = bm.simulate.trajectories(60, [0.6, 0.4], [[10, 0], [20, 2]], times=range(3), seed=1)
    running = {"seed": 1, "starts": 3, "n_jobs": 1, "progress": False}
    growth, single = (
        model.fit(data, "em", **running)
        for model in (bm.Growth(2, "score", person="person", time="time"), bm.LPA(2, ["score"]))
    )
    assert methods(gather(growth))[0].startswith(
        "We fitted a growth mixture model with 2 classes to the data of 60 people, with score as the outcome."
    )
    assert "its residual SD" in next(priors(growth)) and "SD of the random intercept" in next(priors(growth))
    said = " ".join([methods(gather(single))[0], *priors(single)])
    assert "one continuous item, score," in said and "item was normal, with a variance" in said and "items" not in said
