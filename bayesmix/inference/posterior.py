"""From the EM solutions to relabelled draws, by any method."""

import dataclasses
import itertools

import numpy as np

from bayesmix.data.limits import require_memory
from bayesmix.data.sample import Sample
from bayesmix.families.mixture import Mixture
from bayesmix.inference import advi, gibbs, nuts
from bayesmix.inference.draws import Draws
from bayesmix.inference.em import Maximum
from bayesmix.inference.settings import Settings
from bayesmix.inference.survey import widen
from bayesmix.tasks import derive_seed, progress_bar, run_tasks


def require_feasible(mixture: Mixture, sample: Sample, settings: Settings) -> None:
    """Refuse at once what would fail, or run out of memory, later."""
    if settings.method == "gibbs" and not mixture.is_conjugate:
        raise ValueError('method="gibbs" needs categorical items and no covariates. Use method="nuts".')
    if settings.method == "gibbs" and sample.is_weighted:
        raise ValueError('method="gibbs" cannot use sampling weights. Use method="nuts".')
    advi.require_size(mixture, settings)
    kept = max(3 * settings.n_chains * (settings.n_draws + settings.n_tune), 5 * settings.starts)
    n_bytes = 8 * (kept * mixture.n_classes * mixture.width + 6 * sample.is_weighted * mixture.n_params**2)
    require_memory(n_bytes, "This fit", 'Use fewer draws, chains, starts, classes or items, or method="em".')


def run_chains(
    mixture: Mixture,
    sample: Sample,
    starts: list[np.ndarray],
    settings: Settings,
    n_jobs: int | None,
    label: str | None,
) -> Draws:
    """Markov chains from these values in turn, not yet relabelled."""
    run_chain = gibbs.run_chain if settings.method == "gibbs" else nuts.run_chain
    with progress_bar(label, settings.chains * (settings.n_tune + settings.n_draws)) as bar:

        def run(chain: int) -> Draws:
            seed = derive_seed(settings.seed, 1, chain)
            return run_chain(mixture, sample, starts[chain % len(starts)], settings, seed, bar.update)

        return Draws.join(list(run_tasks(run, range(settings.chains), n_jobs=n_jobs, where="here")))


def draw_posterior(
    maximum: Maximum, sample: Sample, settings: Settings, n_jobs: int | None, label: str | None
) -> tuple[Draws, Maximum, bool]:
    """Relabelled draws, largest class first; the maximum labelled like them; whether any optimiser converged."""
    from bayesmix.inference.relabel import relabel  # SciPy's optimisers are slow to import, and EM needs none

    mixture, optimised = maximum.mixture, True
    if settings.is_variational:
        draws, optimised = advi.approximate(mixture, sample, maximum.values, settings, label)
    else:
        # Labels are arbitrary, so each chain gets its own: R-hat then tests the relabelling too.
        modes = itertools.cycle([maximum.values, *maximum.rivals])
        starts = [np.roll(mode, chain, axis=0) for chain, mode in zip(range(settings.chains), modes)]
        draws = run_chains(mixture, sample, starts, settings, n_jobs, label)
    mixture.complete(draws.values, sample)
    draws, pivot = relabel(mixture, sample, draws, maximum.values)
    values = draws.values
    if sample.is_weighted:
        values = widen(mixture, sample, values, np.random.default_rng(derive_seed(settings.seed, 3)))
        mixture.complete(values, sample)
    order = np.argsort(-values[..., 0].mean(axis=(0, 1)), kind="stable")
    stats = draws.stats | {"sampled_label": draws.stats["sampled_label"][..., order]}
    return (
        Draws(values.take(order, axis=2), stats),
        dataclasses.replace(maximum, values=pivot[order]),
        optimised,
    )
