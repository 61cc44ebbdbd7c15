"""The parameters of the traits' own distribution: their correlations, and where located classes stand."""

import math
from functools import cached_property

import numpy as np

from bayesmix.core.block import SHARED_FIELDS, Binding, Block, Listing, Steps, Tensors, Workspace, nothing, nothing_at
from bayesmix.core.params import CLASS, TRAIT, Layout, Params, Variables
from bayesmix.data.people.rows import Rows
from bayesmix.data.people.sample import Sample
from bayesmix.families.correlated import define_correlation_root, lkj_normaliser
from bayesmix.families.effects import Normals
from bayesmix.native import Fields, layout, matrix, step, vector

ROOT, PLACE = "trait_root", "class_place"
_BY_PAIR = (TRAIT, "other_trait")
_RECORD = layout(f"{SHARED_FIELDS} root root_slopes", "power")


@step(_RECORD)
def _constrain(block: Fields) -> float:
    """Row a of the root is the unit vector along (its entries in theta, 1)."""
    root, theta = matrix(block.root), vector(block.theta)
    for a in range(len(root)):
        entries, length = theta[a * (a - 1) // 2 :], 1.0
        for b in range(a):
            length += entries[b] ** 2
        root[a, a] = 1 / math.sqrt(length)
        for b in range(a):
            root[a, b] = entries[b] * root[a, a]
    return 0.0


@step(_RECORD)
def _differentiate(block: Fields) -> float:
    root, slopes = matrix(block.root), matrix(block.root_slopes)
    power, log_prior = vector(block.prior_weight)[0] * block.power, 0.0
    for a in range(len(root)):
        along = power
        for b in range(a + 1):
            along += slopes[a, b] * root[a, b]
        for b in range(a):
            vector(block.gradient)[a * (a - 1) // 2 + b] = (slopes[a, b] - along * root[a, b]) * root[a, a]
        log_prior += power * math.log(root[a, a])
    return log_prior


class Correlations(Block):
    """Those of named traits, under an LKJ prior. The parameter is their Cholesky factor."""

    steps, has_m_step = Steps(_constrain, nothing, nothing_at, nothing_at, _differentiate, nothing), False

    def __init__(self, names: list[str], lkj: float) -> None:
        self._names, self._lkj = names, lkj
        self.log_prior_constant = lkj_normaliser(lkj, len(names), range(len(names)))

    @cached_property
    def layout(self) -> Layout:
        return Layout({ROOT: _BY_PAIR}, dict.fromkeys(_BY_PAIR, self._names))

    @property
    def n_params(self) -> int:
        return math.comb(len(self._names), 2)

    def define(self, rows: Rows) -> Tensors:
        import pymc as pm

        root = define_correlation_root(ROOT, self._lkj, self.layout.shapes[ROOT], _BY_PAIR)
        pm.Deterministic("trait_correlation", root @ root.T, dims=_BY_PAIR)
        return {ROOT: root}

    def bind(self, rows: Rows, space: Workspace) -> Binding:
        power = 2 * self._lkj + len(self._names) - 1
        return Binding(space.record(_RECORD, root=space.params[ROOT], root_slopes=space.cotangents[ROOT], power=power))

    def unconstrain(self, point: Params, margin: float) -> np.ndarray:
        entries = point[ROOT] / np.maximum(np.diagonal(point[ROOT]), math.sqrt(margin))[:, None]
        return entries[np.tril_indices(len(entries), -1)]

    def start(
        self, starts: Params, seeds: Rows, sharpness: np.ndarray, sample: Sample, rng: np.random.Generator
    ) -> None:
        starts[ROOT][:] = np.eye(len(self._names))

    def reported(self, params: Params) -> Variables:
        correlations = params[ROOT] @ params[ROOT].mT
        correlations[..., *np.diag_indices(len(self._names))] = 1.0
        return {"trait_correlation": (_BY_PAIR, correlations)}

    def free(self, params: Params) -> Variables:
        return {ROOT: (_BY_PAIR, params[ROOT])}

    def listings(self, params: Params) -> dict[str, Listing]:
        first, second = np.triu_indices(len(self._names), 1)
        labels = [(self._names[a], self._names[b]) for a, b in zip(first, second)]
        values = self.reported(params)["trait_correlation"][1][..., first, second]
        return {"trait_correlations": Listing(_BY_PAIR, labels, values)}

    def is_valid(self, params: Params) -> bool:
        return np.allclose(np.linalg.norm(np.tril(params[ROOT]), axis=-1), 1)


class Places(Normals):
    """Each located class's place on the scale. They sum to zero, so that no class is a reference."""

    def __init__(self, n_classes: int, prior_sd: float) -> None:
        from scipy.linalg import helmert

        super().__init__(helmert(n_classes).T, prior_sd)

    @cached_property
    def layout(self) -> Layout:
        return Layout({PLACE: (CLASS,)}, {CLASS: list(range(1, len(self.basis) + 1))})

    def define(self, rows: Rows) -> Tensors:
        import pymc as pm

        return {PLACE: pm.ZeroSumNormal(PLACE, self.prior_sd, dims=CLASS)}

    def start(
        self, starts: Params, seeds: Rows, sharpness: np.ndarray, sample: Sample, rng: np.random.Generator
    ) -> None:
        starts[PLACE][:] = rng.normal(size=(starts.count, self.n_params)) @ self.basis.T * (0.5 + sharpness[:, None])

    def listings(self, params: Params) -> dict[str, Listing]:
        return {"places": Listing(("class",), [(k,) for k in self.layout.coords[CLASS]], params[PLACE])}
