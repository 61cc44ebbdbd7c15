"""A model's continuous traits, and the grid of nodes on which they are integrated out."""

import functools
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayesmix.core.priors import LEARNED_VARIANCE, Priors
from bayesmix.data.frames import Name
from bayesmix.errors import listing

MOST_ON_A_GRID, MOST_NODES = 4, 4000
# Of the normal priors on a trait's skew and on a response style.
SHAPE_SD = 0.5
# The nodes along one axis, coarsest first. A whole grid must fill the compiled steps' lanes, four nodes each.
_OF_ONE_AXIS = (12, 16, 20, 24, 32, 48, 64, 96, 128, 192, 256, 384)
_OF_SEVERAL_AXES = (8, 10, 12, 14, 16, 20, 24, 32, 48, 64, 96)


class Grid(NamedTuple):
    """Values of independent standard normal variables, nodes x axes, and their weights, which sum to 1."""

    nodes: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class Traits:
    """`count` traits that vary within a class. Those that are `named` have their own items, and correlate.

    Classes that are located differ only in their place on one scale, which is the trait's if there is one. The
    random effects of a curve are traits too, and for a normal outcome only a skewed one needs a grid.

    The last two fields come from the data. Each of the `anchors` is an item that fixes what would otherwise be
    arbitrary: it has no loading on the traits after its own or, for located classes alone, a loading of 1.
    """

    count: int = 0
    named: tuple[tuple[str, tuple[Name, ...]], ...] = ()
    is_skewed: bool = False
    has_style: bool = False
    is_located: bool = False
    is_normal_outcome: bool = False
    anchors: tuple[Name, ...] = ()
    fineness: int = 0

    @property
    def n_scales(self) -> int:
        """The columns of the loadings."""
        return max(self.count, int(self.is_located))

    @property
    def n_axes(self) -> int:
        """The normal variables that each person has: their traits, then any response style."""
        return self.count + self.has_style

    @property
    def n_on_grid(self) -> int:
        return int(self.is_skewed) if self.is_normal_outcome else self.n_axes

    @property
    def labels(self) -> list[str] | list[int]:
        return [name for name, _ in self.named] or list(range(1, self.n_scales + 1))

    @property
    def n_anchors(self) -> int:
        if self.named:
            return 0
        return self.count - 1 if self.count else self.n_scales

    def loading_sd(self, priors: Priors) -> float | None:
        """None if it is learned. Without a trait, loadings are ratios to an anchor's, which leaves none to learn."""
        return priors.effect_sd if self.count else priors.effect_scale

    def loads(self, item: Name) -> bool:
        if self.named:
            return any(item in items for _, items in self.named)
        return self.n_scales > 0

    @property
    def grid(self) -> Grid:
        return _grid(self.n_on_grid, self.n_along)

    @property
    def n_along(self) -> int:
        """The grid's nodes along each axis."""
        return self._ladder[self.fineness]

    @property
    def _ladder(self) -> tuple[int, ...]:
        return _OF_SEVERAL_AXES if self.n_on_grid > 1 else _OF_ONE_AXIS

    @property
    def finer(self) -> "Traits":
        """With the next grid, which any model that is within the limits has."""
        return replace(self, fineness=self.fineness + 1)

    @property
    def coarser(self) -> "Traits":
        return replace(self, fineness=self.fineness - 1)

    @property
    def is_within_limits(self) -> bool:
        if self.fineness >= len(self._ladder) - 1:
            return False
        return self.fineness == 0 or len(self.grid.weights) <= MOST_NODES


def describe_traits(traits: Traits, priors: Priors, has_waves: bool) -> list[str]:
    """Their distribution and priors, a line each."""
    lines = [f"{name} is measured by {listing(items, 12)}" for name, items in traits.named]
    if traits.count:
        kept = ", the same at all of a person's waves" if has_waves else ""
        lines.append(f"{'each trait' if traits.count > 1 else 'trait'} ~ Normal(0, 1) within a class{kept}")
    if len(traits.named) > 1:
        lines.append(f"correlation of the traits ~ LKJ({priors.lkj:g})")
    if traits.is_skewed:
        lines.append(f"the first trait z is skewed to (exp(skew z) - 1) / skew, with skew ~ Normal(0, {SHAPE_SD:g})")
    if traits.is_located:
        lines.append(f"classes differ only in their place on the scale ~ ZeroSumNormal({priors.effect_scale:g})")
    if traits.n_scales:
        lines.append(f"an item shifts by loading x {'trait' if traits.count else 'place'}, alike in all classes")
        units = "in log odds, log counts or standardised scores"
        if sd := traits.loading_sd(priors):
            lines.append(f"loading ~ Normal(0, {sd:g}), {units}")
        else:
            lines.append(f"loading ~ Normal(0, sd), {units}, with one sd^2 ~ {LEARNED_VARIANCE} for all")
    if traits.has_style:
        lines.append(
            f"a person's cumulative logits are times exp(style x Normal(0, 1)), with style ~ HalfNormal({SHAPE_SD:g})"
        )
    return lines


@functools.cache
def _grid(n_axes: int, n_along: int) -> Grid:
    """The trapezoid rule, in a ball. Its error falls faster than any power once the nodes are closer together than
    the SD of a person's trait, wherever that person is; Gauss-Hermite nodes would mostly go to the empty tails.
    """
    if n_axes == 0:
        return Grid(np.empty((4, 0)), np.full(4, 1 / 4))
    line, spacing = np.linspace(-1, 1, n_along, retstep=True)
    nodes = np.stack(np.meshgrid(*[line] * n_axes, indexing="ij"), axis=-1).reshape(-1, n_axes)
    is_in_ball = np.linalg.norm(nodes, axis=1) <= 1 + spacing / 2
    # In SDs. A finer grid also reaches further into the tails.
    radius = 0.65 + 1.3 * math.log(n_along)
    nodes = nodes[is_in_ball] * radius
    weights = np.exp(-(nodes**2).sum(axis=1) / 2)
    weights /= weights.sum()
    # Cutting off the tails has cost a little variance.
    return Grid(nodes / np.sqrt(weights @ nodes[:, 0] ** 2), weights)
