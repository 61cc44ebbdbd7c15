"""Short Hamiltonian chains that carry an approximation's draws to the posterior.

A Gaussian guides them. They follow its orbits exactly, and are pushed only by the rest of the gradient (split
Hamiltonian Monte Carlo). So in a large sample, whose posterior is nearly that Gaussian, one gradient gives a fresh
draw, while a skewed or curved posterior gets as many small steps as it needs.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from bayesmix.core.params import Params
from bayesmix.tasks import stop_if_abandoned

# From points x parameters to their log densities and gradients.
type Density = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

N_WALKERS = 20
_MOST_STAGES, _TURNS_A_STAGE = 5, 8
_ACCEPTANCE, _MOST_STEPS = 0.9, 32
# A quarter of an orbit makes a Gaussian's draw independent of the last.
_QUARTER_ORBIT = np.pi / 2


def times(root: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`root @ row` for each row, where a vector stands for a diagonal matrix."""
    return rows * root if root.ndim == 1 else rows @ root.T


@dataclass(eq=False)
class Walkers:
    """Chains side by side. Each is at `center + root @ place`, so the guide is a standard normal in `places`."""

    density: Density
    center: np.ndarray
    root: np.ndarray
    places: np.ndarray
    rng: np.random.Generator
    step: float = _QUARTER_ORBIT
    duration: float = _QUARTER_ORBIT

    def __post_init__(self) -> None:
        self.heights, self.slopes = self._evaluate(self.places)

    @property
    def n_steps(self) -> int:
        return min(math.ceil(self.duration / self.step - 0.1), _MOST_STEPS)

    def _evaluate(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # A chain that has diverged is rejected by its momentum. No engine need cope with its position.
        heights, slopes = self.density(self.center + times(self.root, np.where(np.isfinite(places), places, 0)))
        return heights, times(self.root.T, slopes)

    def _turn(self) -> np.ndarray:
        """Move every chain once. Returns their chances of acceptance."""
        stop_if_abandoned()
        # Steps of many sizes reach the narrow parts too, and no chain returns to where it began.
        angles = self.step * self.rng.uniform(0.6, 1.4, (len(self.places), 1))
        places, slopes, momenta = self.places, self.slopes, self.rng.standard_normal(self.places.shape)
        energy, cos, sin = (momenta**2).sum(axis=1) / 2 - self.heights, np.cos(angles), np.sin(angles)
        with np.errstate(all="ignore"):
            for _ in range(self.n_steps):
                momenta = momenta + angles / 2 * (slopes + places)
                places, momenta = cos * places + sin * momenta, cos * momenta - sin * places
                heights, slopes = self._evaluate(places)
                momenta = momenta + angles / 2 * (slopes + places)
            chances = np.nan_to_num(np.exp(np.minimum(energy + heights - (momenta**2).sum(axis=1) / 2, 0)))
        accepted = self.rng.random(len(places)) < chances
        self.places = np.where(accepted[:, None], places, self.places)
        self.slopes = np.where(accepted[:, None], slopes, self.slopes)
        self.heights = np.where(accepted, heights, self.heights)
        return chances

    def warm_up(self) -> None:
        """Tune the step and fit the guide to the chains, in stages, unless it already fits."""
        for stage in range(_MOST_STAGES):
            places, slopes = [], []
            for _ in range(_TURNS_A_STAGE):
                gain = 2 / (1 + stage / 2)
                self.step = min(self.step * np.exp(gain * (self._turn().mean() - _ACCEPTANCE)), _QUARTER_ORBIT)
                places.append(self.places)
                slopes.append(self.slopes)
            if self.n_steps == 1 or stage == _MOST_STAGES - 1:
                return
            self._refit(np.concatenate(places), np.concatenate(slopes))

    def _refit(self, places: np.ndarray, slopes: np.ndarray) -> None:
        """A Gaussian's spread is the inverse of its gradient's, so between them they give its scale without noise."""
        spreads, pulls = places.std(axis=0), slopes.std(axis=0)
        scales = np.sqrt(spreads / pulls)
        shift = places.mean(axis=0) + scales**2 * slopes.mean(axis=0)
        self.center, self.root = self.center + times(self.root, shift), self.root * scales
        self.places, self.slopes = (self.places - shift) / scales, self.slopes * scales
        # Where the posterior is curved, it reaches farther than the guide, and takes longer to cross.
        self.duration = _QUARTER_ORBIT * max(1.0, (spreads / scales).max())

    def walk(self, n_turns: int, thinning: int = 1) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The chains' points and log densities, `n_turns` times."""
        # Going past a quarter orbit would swing the chains from side to side, and slow the mixing of their spread.
        self.step = min(self.step, self.duration / self.n_steps)
        for _ in range(n_turns):
            for _ in range(thinning):
                self._turn()
            yield self.center + times(self.root, self.places), self.heights


def least_mass(approximate: Params, exact: Params) -> float:
    """The share of `exact` draws inside the intervals, for the variable and class where it is least.

    A class's share counts alone and its profile as a whole, so that one item's noise does not decide.
    """
    lower, upper = np.quantile(approximate.packed, [0.025, 0.975], axis=0)
    inside = ((lower <= exact.packed) & (exact.packed <= upper)).mean(axis=0)
    varies, owners = upper > lower, approximate.layout.class_of
    masses = [
        inside[place][varies[place] & (owners[place] == k)].mean()
        for place in approximate.layout.places.values()
        for k in np.unique(owners[place][varies[place]])
    ]
    return float(min(masses, default=1.0))
