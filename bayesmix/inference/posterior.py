"""From starting points to relabelled draws, by any method and engine."""

import contextlib
import itertools
from collections.abc import Generator
from typing import Any

import numpy as np

from bayesmix.core.symmetry import largest_first, rolled
from bayesmix.data.limits import require_memory
from bayesmix.data.people.sample import Sample
from bayesmix.engines.engine import LOG_PRIOR, Engine
from bayesmix.engines.kernel import Kernel, pass_cost
from bayesmix.inference import advi, gibbs, nuts
from bayesmix.inference.convergence import is_precise
from bayesmix.inference.draws import Chains, Draws
from bayesmix.inference.guide import Guide, find_guide
from bayesmix.inference.relabel import Labelling
from bayesmix.inference.settings import DEFAULT_DRAWS, Settings
from bayesmix.inference.soundness import require_finite
from bayesmix.inference.survey import widen
from bayesmix.mixture import Mixture
from bayesmix.progress import progress_bar
from bayesmix.tasks import Stream, current_task, derive_seed, run_tasks, with_progress

# The `pass_cost` from which a run of the usual length takes over a second.
_COSTLY = 50_000


def require_feasible(mixture: Mixture, sample: Sample, settings: Settings) -> None:
    """Refuse at once what would fail, or run out of memory, later."""
    if settings.method == "gibbs" and not mixture.is_conjugate:
        raise ValueError(
            'method="gibbs" needs categorical items and no covariates, schools, waves, dependent= or direct=. '
            'Use method="nuts".'
        )
    if settings.method == "gibbs" and sample.is_weighted:
        raise ValueError('method="gibbs" cannot use sampling weights. Use method="nuts".')
    if settings.batch_size and mixture.structure.links_rows:
        raise ValueError("batch_size needs independent rows, so it cannot go with schools or waves. Leave it out.")
    advi.require_size(mixture.n_params, settings)
    kept = max(3 * settings.n_chains * (settings.n_draws + settings.n_tune), 5 * settings.starts)
    n_bytes = 8 * kept * mixture.layout.size
    if sample.is_complex:
        n_bytes += 8 * 6 * mixture.n_params**2
    require_memory(n_bytes, "This fit", 'Use fewer draws, chains, starts, classes or items, or method="em".')


def start_margin(sample: Sample, settings: Settings) -> float:
    """How far inside any boundary the posterior's mass begins."""
    return min(0.01, (3 if settings.is_variational else 1) / sample.weights.sum())


def is_costly(engine: Engine) -> bool:
    """Whether a user would notice the wait for a NUTS run of the usual length."""
    return isinstance(engine, Kernel) and pass_cost(engine.mixture, engine.rows) > _COSTLY


def run_chains(
    engine: Engine,
    starts: list[np.ndarray] | list[Guide],
    n: float,
    settings: Settings,
    n_jobs: int | None,
    label: str | None,
) -> Generator[Chains]:
    """Markov chains from these starts in turn, for `n` people, at each of their lengths. They pause in between."""
    run_chain: Any = gibbs.run_chain if settings.method == "gibbs" else nuts.run_chain
    # Few runs that may go past the usual length do so.
    expected = DEFAULT_DRAWS if settings.is_open_ended else settings.n_draws
    total = settings.chains * (settings.n_tune + expected)
    with progress_bar(label, total) as bar:
        # The sampler reports from a thread of its own, which knows nothing of the task.
        task = current_task()

        def advance(iterations: int) -> None:
            bar.update(min(iterations, bar.total - bar.n))
            task.advance(iterations / total)

        def run(chain: int) -> Generator[Chains]:
            seed = derive_seed(settings.seed, Stream.CHAINS, chain)
            yield from run_chain(engine.fork(), starts[chain % len(starts)], n, settings, seed, advance)

        running = [run(chain) for chain in range(settings.chains)]
        try:
            for length in settings.lengths:
                bar.total = max(total, settings.chains * (settings.n_tune + length))
                yield Chains.join(list(run_tasks(next, running, n_jobs=n_jobs, where="here")))
        except GeneratorExit:
            # The caller has draws enough.
            bar.update(bar.total - bar.n)
        finally:
            for paused in running:
                # After Ctrl-C one may still be running, and then stops by itself.
                with contextlib.suppress(ValueError):
                    paused.close()


def _markov_chains(
    engine: Engine,
    mixture: Mixture,
    sample: Sample,
    origins: list[np.ndarray],
    settings: Settings,
    n_jobs: int | None,
    label: str | None,
) -> Generator[Chains]:
    """At each length from the usual one on, and at any before it at which they are precise."""
    guide = None
    # A run that had to be started afresh has shown that its posterior is no Gaussian.
    if settings.method == "nuts" and not settings.effort and is_costly(engine):
        guide = with_progress(f"{label}, preparing" if label else None, find_guide, engine, sample, origins)
    # Each chain gets its own labels where those are arbitrary: R-hat then tests the relabelling too.
    orders = np.array([rolled(engine.kinds, 0 if guide else chain) for chain in range(settings.chains)])
    starts = [guide] if guide else [engine.permute(*each) for each in zip(itertools.cycle(origins), orders)]

    def looks_precise(chains: Chains) -> bool:
        """A quick look without relabelling. Labels that switch make the chains look worse."""
        in_order = np.broadcast_to(orders.argsort()[:, None], (*chains.thetas.shape[:2], len(engine.kinds)))
        params = engine.constrain(chains.thetas)
        mixture.structure.complete(params, sample)
        return is_precise(params.permuted(in_order).packed)

    with contextlib.closing(run_chains(engine, starts, sample.weights.sum(), settings, n_jobs, label)) as stops:
        for chains in stops:
            is_early = settings.is_brief and chains.thetas.shape[1] < DEFAULT_DRAWS
            if not is_early or looks_precise(chains):
                yield chains


def draw_posterior(
    engine: Engine,
    mixture: Mixture,
    sample: Sample,
    origins: list[np.ndarray],
    settings: Settings,
    n_jobs: int | None,
    label: str | None,
) -> Generator[tuple[Draws, Labelling, bool]]:
    """Relabelled draws, their labels, and whether any optimiser converged, each time that the run might stop."""
    if settings.is_variational:
        chains, optimised = advi.approximate(engine, origins[0], settings, label)
        yield *_relabelled(engine, mixture, sample, origins[0], chains), optimised
        return
    with contextlib.closing(_markov_chains(engine, mixture, sample, origins, settings, n_jobs, label)) as stops:
        for chains in stops:
            yield *_relabelled(engine, mixture, sample, origins[0], chains), True


def _relabelled(
    engine: Engine, mixture: Mixture, sample: Sample, origin: np.ndarray, chains: Chains
) -> tuple[Draws, Labelling]:
    """With the largest class of each kind first."""
    kinds = engine.kinds
    require_finite(chains.thetas)
    params = engine.constrain(chains.thetas)
    mixture.structure.complete(params, sample)
    labelling = Labelling(mixture, sample, engine.constrain(origin))
    orders = labelling.relabel(params, kinds)
    params = params.permuted(orders)
    if engine.is_as_defined:
        params = labelling.refine(params, kinds)
    if sample.is_complex:
        params = widen(mixture, sample, params)
        mixture.structure.complete(params, sample)
    require_finite(params.packed)
    by_size = largest_first(params.mean()["share"], kinds)
    orders = orders[..., by_size]
    labelling.renumber(by_size)
    stats, variables = chains.stats | {"sampled_label": orders + 1}, engine.model_variables(chains.thetas, orders)
    if LOG_PRIOR in variables:
        stats["log_prior"] = variables.pop(LOG_PRIOR)[1]
    return Draws(params.permuted(by_size), stats, variables), labelling
