"""Watanabe's (2013) WBIC: the mean deviance under the posterior tempered by 1 / ln N."""

import dataclasses
import math

from bayesmix.data.sample import Sample
from bayesmix.inference.draws import total_log_likelihoods
from bayesmix.inference.posterior import run_chains
from bayesmix.results.fit import Fit


def wbic(task: tuple[Fit, Sample]) -> float:
    fit, sample = task
    # A tempered posterior is wide and far from Gaussian, so it always gets NUTS, with careful steps.
    settings = dataclasses.replace(fit.settings, method="nuts", batch_size=None, effort=0, target_accept=0.9)
    tempered = sample.reweighted(sample.weights / math.log(sample.n))
    draws = run_chains(fit.mixture, tempered, [fit.maximum], settings, n_jobs=1, label=None)
    return float(-2 * total_log_likelihoods(fit.mixture, sample, draws.flat).mean())
