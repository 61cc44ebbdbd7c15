"""From BIC's number of classes, which is often too few, upwards for as long as the evidence holds."""

import functools
import itertools
import math
from typing import Any

from bayesmix.models import Model
from bayesmix.selection.field import TRIAL_STARTS, Contender, Field
from bayesmix.selection.likelihood_ratio import null_statistic
from bayesmix.tasks import count_workers, derive_seed, run_tasks

REPLICATES = 19
# A spurious class gains about 2 for each of its parameters. A gain beyond the sure one needs no test, and nor does one
# that aBIC accepts among very many people.
_LEAST_EACH, _SURE_EACH, _SURE_BEYOND, _MOST_TESTED = 2.6, 4.0, 10.0, 5000
# Below this difference, BIC's evidence against a model is not strong (Raftery 1995).
_STRONG = 6.0


def step_up(field: Field, start: Contender) -> Contender:
    """Add a class while aBIC prefers that and a bootstrap test rejects the smaller model."""
    while larger := field.next_larger(start):
        # Independent items are so strong a claim that the test alone may end it.
        penalty = 2 if start.n_classes == 1 and not start.model.continuous else _abic_penalty(start)
        # A further class may only make up for too plain a covariance, so it must also beat a richer one.
        alike = (own for own in field.asked if _differs_in_covariance(own, start) and not own.has_collapsed)
        richest = min([start, *alike], key=lambda own: round(own.deviance + penalty * own.n_params, 6))
        if not all(_gains_beyond_chance(field, own, larger, penalty) for own in dict.fromkeys([richest, start])):
            break
        start = larger
    return start


def _differs_in_covariance(other: Contender, own: Contender) -> bool:
    def settings(model: Model) -> dict[str, Any]:
        return model.to_dict() | {"covariance": None, "family": None}

    return settings(other.model) == settings(own.model)


def _abic_penalty(contender: Contender) -> float:
    return max(_LEAST_EACH, math.log((contender.n_effective + 2) / 24))


def _gains_beyond_chance(field: Field, smaller: Contender, larger: Contender, penalty: float) -> bool:
    """Whether the larger model gains `penalty` for each parameter, and more than any bootstrap replicate does."""
    gain, cost = smaller.deviance - larger.deviance, larger.n_params - smaller.n_params
    # Selected items differ from one K to the next, so those models are not nested.
    if gain <= cost * penalty or larger.model.select_items:
        return False
    if gain > _SURE_EACH * max(cost, larger.n_params / larger.n_classes) + _SURE_BEYOND:
        return True
    if smaller.sample.n > _MOST_TESTED:
        return gain > cost * _abic_penalty(smaller)
    starts, observed = min(TRIAL_STARTS, field.settings.starts), 2 * (larger.loglik - smaller.loglik)
    # Replicates have the people's weights, but no clusters.
    observed /= smaller.sample.cluster_effect
    simulate = functools.partial(null_statistic, smaller.mixture, smaller.point, larger.mixture, smaller.sample, starts)
    seeds = (derive_seed(field.settings.seed, 10, larger.n_classes, replicate) for replicate in range(REPLICATES))
    # One replicate as large settles it, so the rest are never run.
    batches = itertools.batched(seeds, count_workers(field.n_jobs))
    return all(max(run_tasks(simulate, batch, n_jobs=field.n_jobs)) < observed for batch in batches)


def plausible(field: Field, chosen: Contender) -> range:
    """From the fewest classes that BIC does not speak strongly against, to the last that lowers AIC."""
    smaller = [field.resized(chosen, size) for size in field.sizes if size < chosen.n_classes]
    rivals = [chosen, *filter(None, smaller), *(own for own in field.asked if not own.has_collapsed)]
    lowest = min(own.bic for own in rivals)
    fewest, most = min(own.n_classes for own in rivals if own is chosen or own.bic < lowest + _STRONG), chosen
    while (larger := field.next_larger(most)) and larger.aic < most.aic:
        most = larger
    return range(fewest, most.n_classes + 1)
