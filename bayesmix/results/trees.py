"""A fit's draws as the labelled xarray trees that ArviZ and PyMC read."""

from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from bayesmix.core.params import CLASS, NEXT_CLASS, Params, Variables, evenly_spaced
from bayesmix.data.limits import require_memory
from bayesmix.data.people.rows import Rows
from bayesmix.data.people.sample import Sample
from bayesmix.engines.kernel import Kernel
from bayesmix.inference.draws import SAMPLED
from bayesmix.inference.unselected import UNSELECTED, described
from bayesmix.results.psis import scalable
from bayesmix.tasks import Stream, derive_seed, stop_if_abandoned

if TYPE_CHECKING:
    from bayesmix.results.fit import Fit

# Replicated answers are thinned to about this many cells, but never to fewer draws a chain than a plot needs.
_REPLICATED_CELLS, _LEAST_REPLICATES, _PRIOR_DRAWS = 20_000_000, 50, 500
_ANSWERS = ("person", "column")


def _dataset(fit: "Fit", variables: Variables, batch: tuple[int, ...]) -> xr.Dataset:
    leading = dict(zip(SAMPLED, map(np.arange, batch)))
    labels = fit.mixture.layout.coords | (fit.extension.coords | fit.extension.private_coords if fit.extension else {})
    labels |= dict.fromkeys((CLASS, NEXT_CLASS), fit.classes.to_list())
    coords = {dim: labels[dim] for dims, _ in variables.values() for dim in dims if dim in labels}
    arrays = {name: ((*leading, *dims), np.array(values)) for name, (dims, values) in variables.items()}
    return xr.Dataset(arrays, coords=leading | coords)


def _variables(fit: "Fit", params: Params) -> Variables:
    return fit.mixture.reported(params) | fit.mixture.free(params)


def as_tree(fit: "Fit") -> xr.DataTree:
    groups = {}
    if draws := fit.draws:
        # A user's model has its own free variables, which need not be those of `build`.
        variables = fit.mixture.reported(draws.params) | (draws.model_variables or fit.mixture.free(draws.params))
        groups["posterior"] = _dataset(fit, variables, draws.params.batch)
        stats = {name: stat for name, stat in draws.labelled_stats.items() if name != UNSELECTED}
        groups["sample_stats"] = _dataset(fit, stats, draws.params.batch)
        if freed := described(draws):
            groups["profiles"] = _dataset(fit, fit.mixture.reported(freed), freed.batch)
    if fit.maximum is not None:
        groups["maximum_likelihood"] = _dataset(fit, fit.mixture.reported(fit.maximum), ())
    return xr.DataTree.from_dict(groups)


def with_people(fit: "Fit", people: Rows, positions: np.ndarray, log_likelihoods: np.ndarray | None) -> xr.DataTree:
    """`idata` with the groups that need the data. `positions` are the people's rows in the user's table.

    `log_likelihoods`, draws x units, are those of a user's own `log_joint`, from which nothing can be simulated.
    """
    from bayesmix.definition import draw_prior, log_priors

    assert fit.draws is not None
    mixture, params, tree = fit.mixture, fit.draws.params, fit.idata.copy()
    n_chains, n_draws = params.batch
    cells = len(people) * len(mixture.codebook.names) * people.n_visits
    n_replicates = max(_REPLICATED_CELLS // (cells * n_chains), _LEAST_REPLICATES)
    n_bytes = 24 * params.count * len(people) + 16 * n_chains * min(n_replicates, n_draws) * cells
    require_memory(n_bytes, "One log-likelihood a person and draw", "fit.criteria already has LOO and WAIC.")
    by_person = {"person": np.arange(len(positions)), "row": ("person", positions)}
    by_cell = by_person | {"column": mixture.codebook.answer_names(people)}
    rng = np.random.default_rng(derive_seed(fit.settings.seed, Stream.ARVIZ_REPLICATES))

    def replicated(points: Params, most: int) -> xr.Dataset:
        kept = evenly_spaced(points.batch[1], most)
        answers = np.empty((points.batch[0], len(kept), len(positions), cells // len(positions)), np.float32)
        for chain, draw in np.ndindex(answers.shape[:2]):
            stop_if_abandoned()
            answers[chain, draw] = _answers(fit, mixture.generate(points.at((chain, kept[draw])), people, rng)[0])
        sampled = {"chain": np.arange(len(answers)), "draw": kept}
        return xr.Dataset({"answers": ((*SAMPLED, *_ANSWERS), answers)}, sampled | by_cell)

    tree["observed_data"] = xr.Dataset({"answers": (_ANSWERS, _answers(fit, people))}, by_cell)
    # Those who have the outermost variable are independent of each other.
    unit = mixture.structure.latents[0].per.value
    if log_likelihoods is None:
        log_likelihoods = Kernel(mixture, people).log_likelihoods(params)
        tree["posterior_predictive"] = replicated(params, n_replicates)
    by_unit: Variables = {"answers": ((unit,), log_likelihoods.reshape(*params.batch, -1))}
    tree["log_likelihood"] = _dataset(fit, by_unit, params.batch).assign_coords({} if people.are_nested else by_person)
    if fit.is_changed:
        tree["log_prior"] = _dataset(fit, _scalable({"all": ((), fit.draws.stats["log_prior"])}, rng), params.batch)
        return tree
    by_variable = log_priors(mixture, people[: people.n_waves], params)
    tree["log_prior"] = _dataset(fit, _scalable(by_variable, rng), params.batch)
    seed = int(rng.integers(2**31))
    prior = draw_prior(mixture, Sample.collapse(people), _PRIOR_DRAWS, seed).reshaped(1, _PRIOR_DRAWS)
    tree["prior"] = _dataset(fit, _variables(fit, prior), prior.batch)
    tree["prior_predictive"] = replicated(prior, n_chains * n_replicates)
    return tree


def _scalable(log_priors: Variables, rng: np.random.Generator) -> Variables:
    return {name: (dims, scalable(values, rng)) for name, (dims, values) in log_priors.items()}


def _answers(fit: "Fit", people: Rows) -> np.ndarray:
    """Categories by their position, numbers in their own units, and NaN where missing."""
    scores = (
        item.decode(column) for item, column in zip(fit.mixture.codebook.continuous * people.n_visits, people.scores.T)
    )
    return people.by_person(np.column_stack([np.where(people.codes < 0, np.nan, people.codes), *scores]))
