"""A mixture as an ordinary PyMC model. This is the definition; the compiled kernel is tested equal to it."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.util import treelist
from pytensor.graph import Constant, graph_replace, rewrite_graph

from bayesmix.core import graphs
from bayesmix.core.block import Tensor, Tensors
from bayesmix.core.params import Layout, Params, Variables
from bayesmix.data.people.rows import Rows
from bayesmix.data.people.sample import Sample
from bayesmix.mixture import Mixture

PERSON, LOG_JOINT = "person", "log_joint"


class _Deterministics(treelist):
    """A model's Deterministics, and one more that is found among them but never listed, and so never stored.

    PyMC would draw any other named variable as a Potential, as if the answers were counted twice.
    """

    def __init__(self, listed: Any = (), unlisted: Tensor | None = None) -> None:
        super().__init__(listed)
        self.unlisted = unlisted

    def __contains__(self, variable: object) -> bool:
        return variable is self.unlisted or super().__contains__(variable)


def _add_coords(model: pm.Model, coords: dict[str, Any]) -> None:
    # Lengths that could change would make PyMC redraw from the prior once a fit's classes have names.
    for dim, labels in coords.items():
        model.add_coord(dim, labels, length=pt.constant(np.int64(len(labels))))


def _define_priors(mixture: Mixture, rows: Rows) -> Tensor:
    """Add every block's priors to the current model, and return the packed parameters."""
    _add_coords(pm.modelcontext(None), mixture.layout.coords)
    params = {name: tensor for block in mixture.blocks for name, tensor in block.define(rows).items()}
    return pt.concatenate([params[name].ravel() for name in mixture.layout.dims]).astype(float)


def _unpack(layout: Layout, packed: Tensor) -> Tensors:
    return {name: packed.ravel()[place].reshape(layout.shapes[name]) for name, place in layout.places.items()}


def _densities_in(log_joint: Tensor, mixture: Mixture, params: Tensors, rows: Rows) -> Tensor:
    """Rows x classes of the answers' log densities: what is left of `log_joint` without the class's own term."""
    return log_joint.reshape((len(rows), mixture.n_classes)) - mixture.structure.define_log_shares(params, rows)


def _log_densities(
    mixture: Mixture, params: Tensors, codes: Tensor, scores: Tensor, rows: Rows
) -> tuple[Tensor, Tensor]:
    """Rows x classes, with any traits integrated out; and what each of the structure's states adds to its class's."""
    at_nodes, grid = mixture.items.define_densities(params, codes, scores, rows), mixture.traits and mixture.traits.grid
    by_class = pt.logsumexp(at_nodes + np.log(grid.weights)[:, None, None], axis=0) if grid else at_nodes[0]
    of_states = (at_nodes - by_class).transpose(1, 0, 2) if mixture.structure.n_states > mixture.n_classes else 0.0
    known = mixture.known.log_densities(rows) if mixture.known else 0.0
    return by_class + known + mixture.log_unit(rows)[:, None], of_states


def _log_likelihoods(mixture: Mixture, params: Tensors, by_class: Tensor, of_states: Tensor, rows: Rows) -> Tensor:
    by_state = (by_class[:, None] + of_states).reshape((len(rows), mixture.structure.n_states))
    return mixture.structure.define_log_likelihoods(params, by_state, rows)


def define(mixture: Mixture, rows: Rows, weights: np.ndarray | None = None) -> pm.Model:
    """The model of these rows, with the class summed out and one log-likelihood a person, times their weight."""
    codebook, layout = mixture.codebook, mixture.layout
    n_coded = rows.codes.shape[1]
    origins = np.array([item.center if item.standardized else 0.0 for item in codebook.continuous])
    units = np.array([item.unit for item in codebook.continuous])

    def as_answers(encoded: Rows) -> np.ndarray:
        # PyMC would impute a NaN; the log density ignores these stand-ins instead.
        return rows.by_person(np.hstack([encoded.codes, origins + units * np.nan_to_num(encoded.scores)]))

    def log_densities(answers: Tensor, params: Tensors) -> tuple[Tensor, Tensor]:
        answers = answers.reshape((len(rows), -1)) if rows.n_waves > 1 else answers
        return _log_densities(mixture, params, answers[:, :n_coded], (answers[:, n_coded:] - origins) / units, rows)

    def logp(answers: Tensor, packed: Tensor, _: Tensor, log_joint: Tensor) -> Tensor:
        params = _unpack(layout, packed)
        by_class, of_states = log_densities(answers, params)
        # log_joint, which a user may have replaced, is that of the observed answers and says nothing of others.
        if isinstance(answers, Constant) and np.array_equal(answers.data, observed):
            by_class = _densities_in(log_joint, mixture, params, rows)
        log_likelihoods = _log_likelihoods(mixture, params, by_class, of_states, rows)
        return log_likelihoods if weights is None else weights[:: rows.n_waves] * log_likelihoods

    def random(packed: np.ndarray, *_: np.ndarray, rng: np.random.Generator, size: Any) -> np.ndarray:
        drawn = mixture.generate(Params(layout, packed.ravel()), rows, rng)[0]
        return np.where(rows.by_visit.observed.reshape(observed.shape), as_answers(drawn), np.nan)

    with graphs.building(), pm.Model() as model:
        _add_coords(model, {PERSON: range(len(rows) // rows.n_waves), "column": codebook.answer_names(rows)})
        packed, observed = _define_priors(mixture, rows), as_answers(rows)
        params = _unpack(layout, packed)
        log_joint = log_densities(pt.as_tensor(observed), params)[0] + mixture.structure.define_log_shares(params, rows)
        across = mixture.structure.class_dims
        log_joint = log_joint.reshape((len(observed), *(mixture.structure.sizes[dim] for dim in across)))
        # Named but no Deterministic, which every sampler would store for each draw.
        log_joint = log_joint.copy(model.name_for(LOG_JOINT))
        model.add_named_variable(log_joint, dims=(PERSON, *across))
        model.deterministics = _Deterministics(model.deterministics, log_joint)
        pm.CustomDist(
            "answers",
            packed,
            np.zeros_like(observed),
            log_joint.reshape((len(observed), rows.n_waves * mixture.n_classes)),
            logp=logp,
            random=random,
            signature="(p),(j),(k)->(j)",
            observed=observed,
            dims=(PERSON, "column"),
        )
    return model


def following_from(mixture: Mixture, rows: Rows, params: Params, log_joints: np.ndarray) -> list[np.ndarray]:
    """For each draw of the parameters and `log_joint`: log-likelihoods by person, and memberships by row and class."""
    with graphs.building():
        packed, log_joint = pt.vector(), pt.matrix()
        named = _unpack(mixture.layout, packed)
        densities = _densities_in(log_joint, mixture, named, rows)
        codes, scores = pt.as_tensor(rows.codes), pt.as_tensor(np.nan_to_num(rows.scores))
        of_states = _log_densities(mixture, named, codes, scores, rows)[1]
        log_likelihoods: Tensor = _log_likelihoods(mixture, named, densities, of_states, rows)
        log_likelihoods = rewrite_graph(log_likelihoods, include=("canonicalize", "stabilize"))
        # However rows are linked, a class's probability is the slope of the log-likelihood in that class's density.
        memberships = pt.grad(log_likelihoods.sum(), log_joint)
        evaluate = graphs.for_each([packed, log_joint], [log_likelihoods, memberships])
    return list(evaluate(params.flat.packed, log_joints.reshape(params.count, len(rows), mixture.n_classes)))


def log_joint_of(answers: Tensor) -> Tensor:
    """What the observed variable's likelihood comes from, whether or not it has been replaced."""
    return answers.owner.op.dist_params(answers.owner)[2]


def packed_parameters(answers: Tensor) -> Tensor:
    """What the observed variable depends on, however its priors have been changed."""
    return answers.owner.op.dist_params(answers.owner)[0].ravel()


def draw_prior(mixture: Mixture, sample: Sample, count: int, seed: int) -> Params:
    """Independent draws from the prior."""
    with graphs.building(), pm.Model(model=None):
        draw = graphs.interpreted([], [_define_priors(mixture, sample.rows)], random_seed=seed)
    params = Params(mixture.layout, np.array([draw()[0] for _ in range(count)]))
    mixture.structure.complete(params, sample)
    return params


def log_priors(mixture: Mixture, rows: Rows, params: Params) -> Variables:
    """Each free variable's log prior density, on its own scale."""
    with graphs.building(), pm.Model(model=None) as model:
        _define_priors(mixture, rows)
        free = model.free_RVs
        values = [variable.type() for variable in free]
        densities = [pm.logp(variable, value, warn_rvs=False).sum() for variable, value in zip(free, values)]
        evaluate = graphs.for_each(values, graph_replace(densities, dict(zip(free, values)), strict=False))
    known = mixture.reported(params.flat) | mixture.free(params.flat)
    found = evaluate(*(known[variable.name][1] for variable in free))
    return {variable.name: ((), density.reshape(params.batch)) for variable, density in zip(free, found)}
