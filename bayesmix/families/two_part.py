"""Amounts, such as money or minutes: a lump at zero, and otherwise lognormal."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesmix.core.block import Tensor, Tensors
from bayesmix.core.params import Params
from bayesmix.core.priors import Priors
from bayesmix.core.shifts import Shifts
from bayesmix.data.coding.items import ContinuousItem
from bayesmix.data.frames import Name
from bayesmix.data.people.rows import Rows
from bayesmix.data.people.sample import Sample
from bayesmix.data.people.weights import RowWeights
from bayesmix.errors import DataError
from bayesmix.families.elementwise import Elementwise, Parameter
from bayesmix.families.elementwise_steps import LINEAR, LOGIT

_LOG_MEAN, _LOG_SD, _ZEROS = "two_part_log_mean", "two_part_log_sd", "two_part_zeros"


def _require_amounts(name: Name, values: np.ndarray) -> None:
    if (values < 0).any():
        raise DataError(
            f"Column {name!r} must hold amounts of zero or more, but {np.nanmin(values):g} is negative. If that means "
            "no answer, make it missing; otherwise treat the column as continuous."
        )


class TwoPart(Elementwise):
    """amount | class ~ 0 with probability zeros, or else LogNormal(log_mean, log_sd)"""

    name, noun = "two_part", "two-part item"
    least_class_size = 5

    def _state_parameters(self) -> None:
        self.location = Parameter(_LOG_MEAN, LINEAR, (0.0, self.settings.mean_sd), np.log(self.centers))
        # The mean amount, weighted by size, is the same however many zeros there are.
        usual = self.centers + self.scales**2 / self.centers
        self.spread = self._spread(_LOG_SD, np.array([item.resolution for item in self.items]) / usual, 1.0)
        self.lump = Parameter(_ZEROS, LOGIT)

    @classmethod
    def learn(cls, frame: pd.DataFrame, name: Name, weights: RowWeights, keep: Sequence[float]) -> ContinuousItem:
        item = super().learn(frame, name, weights, keep)
        values = item.encode(frame[weights.total > 0])
        _require_amounts(name, values)
        if len(amounts := np.unique(values[values > 0])) < 2:
            raise DataError(f"Column {name!r} has only one amount above zero. Treat it as categorical.")
        # The gap above zero says nothing of how finely amounts are recorded.
        return dataclasses.replace(item, resolution=float(np.median(np.diff(amounts))))

    def require_valid(self, rows: Rows) -> None:
        for name, values in zip(self.names, self.numbers(rows).T):
            _require_amounts(name, values)

    @classmethod
    def describe(cls, priors: Priors) -> list[str]:
        return [
            *super().describe(priors),
            f"log_mean ~ Normal(log of the item's mean, {priors.mean_sd:g})",
            f"log_sd, above its floor ~ Gamma(shape {priors.sd_shape:g}, mean {priors.sd_mean:g})",
            "zeros ~ Beta(1, 1)",
        ]

    def atoms(self, j: int) -> tuple[float, ...]:
        return (0.0,)

    def _define_density(self, params: Tensors, answers: Tensor, shift: Any) -> Tensor:
        import pymc as pm

        amounts = pm.LogNormal.dist(params[_LOG_MEAN] + shift, params[_LOG_SD])
        return pm.logp(amounts, pm.math.where(pm.math.eq(answers, 0), 1.0, answers))

    def _draw(self, location: np.ndarray, params: dict[str, np.ndarray], rng: np.random.Generator) -> np.ndarray:
        return rng.lognormal(location, params[_LOG_SD])

    def _moments(self, location: np.ndarray, params: Params) -> tuple[np.ndarray, np.ndarray]:
        means = np.exp(location + params[_LOG_SD] ** 2 / 2)
        return means, means**2 * np.expm1(params[_LOG_SD] ** 2)

    def average(self, params: Params, into: Params, shifts: Shifts, weights: np.ndarray) -> None:
        """With the whole class's mean amount, and the variance of its logs."""
        amounts = shifts.amounts[..., self.slots]
        means, squares, factors = (
            np.tensordot(weights, each, (0, 1)) for each in (amounts, amounts**2, np.exp(amounts))
        )
        into[_LOG_MEAN][:] += np.log(factors) - (squares - means**2) / 2
        into[_LOG_SD][:] = np.sqrt(params[_LOG_SD] ** 2 + squares - means**2)

    def _read(self, answers: np.ndarray, j: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logs = np.log(np.where(answers > 0, answers, 1))
        return logs - self.location.offset[j], -logs

    def _columns(self, params: Params) -> dict[str, np.ndarray]:
        return {"zeros": params[_ZEROS], "median_amount": np.exp(params[_LOG_MEAN]), "log_sd": params[_LOG_SD]}

    def _start(
        self, starts: Params, seeded: np.ndarray, lean: np.ndarray, sample: Sample, rng: np.random.Generator
    ) -> None:
        logs = np.ma.log(self.numbers(sample.rows))
        means, sds = logs.mean(axis=0).filled(0), logs.std(axis=0).filled(0)
        leanings = (np.ma.log(seeded) - means).filled(0) + sds * rng.normal(0, 0.2, seeded.shape)
        starts[_LOG_MEAN][:] = means + lean * leanings
        starts[_LOG_SD][:] = (1 - lean / 2) * sds + 2 * self.parameters[1].offset
