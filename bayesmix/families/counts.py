"""Counts: answer[j] | class k ~ Poisson(rate[k, j]), or negative binomial with variance rate + dispersion x rate ** 2.

Either may have a lump of extra zeros.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import special

from bayesmix.core.block import Tensor, Tensors
from bayesmix.core.params import CLASS, Layout, Outline, Params, Variables
from bayesmix.core.priors import Priors
from bayesmix.core.shifts import Shifts
from bayesmix.core.statements import as_rows
from bayesmix.data.coding.items import ContinuousItem
from bayesmix.data.frames import Name, numbers
from bayesmix.data.people.rows import Rows
from bayesmix.data.people.sample import Sample
from bayesmix.data.people.weights import RowWeights
from bayesmix.errors import DataError
from bayesmix.families.distributions import LEAST_DISPERSION
from bayesmix.families.elementwise import Elementwise, Parameter
from bayesmix.families.elementwise_steps import LOG, LOGIT

MAX_COUNT = 10**9
# The dispersion that the prior is centred on: a count's SD is then about half its mean, or more.
USUAL_DISPERSION = 0.25


def _require_counts(name: Name, values: np.ndarray) -> None:
    wrong = values[(values < 0) | (values % 1 > 0) | (values > MAX_COUNT)]
    if len(wrong):
        value = wrong[0]
        if value < 0:
            kind = "negative"
        elif value % 1:
            kind = "a fraction"
        else:
            kind = f"above the limit of {MAX_COUNT:,}"
        raise DataError(
            f"Column {name!r} must hold counts, but {value:g} is {kind}. If that means no answer, make it missing; "
            "if the column is a measurement, treat it as continuous."
        )


class Counts(Elementwise):
    is_discrete, takes = True, ("means", *Elementwise.takes)
    is_dispersed: ClassVar[bool] = False
    is_inflated: ClassVar[bool] = False

    def _state_parameters(self) -> None:
        means, sds = self._stacked([np.log(self.centers), self.settings.mean_sd])
        for j, name in enumerate(self.names):
            for k, (mean, sd) in self.assumptions.stated("means", name).items():
                if mean <= 0:
                    raise DataError(f"For the counts {name!r}, means= must be above zero, not {mean:g}.")
                variance = math.log1p((sd / mean) ** 2)
                means[k, j], sds[k, j] = math.log(mean) - variance / 2, math.sqrt(variance)
        self.location = Parameter(f"{self.name}_mean", LOG, (means, sds))
        if self.is_dispersed:
            name = "zero_inflated_dispersion" if self.is_inflated else "dispersion"
            prior = math.log(USUAL_DISPERSION), self.settings.dispersion_sd
            self.spread = Parameter(name, LOG, prior, LEAST_DISPERSION)
        if self.is_inflated:
            self.lump = Parameter(f"{self.name}_extra_zeros", LOGIT)

    @property
    def _trait_dispersions(self) -> list[str]:
        """Traits disperse a whole class's Poisson counts. That is no parameter, and zero except from `average`."""
        return [f"{self.name}_trait_dispersion"] if self.is_loaded.any() and not self.spread else []

    @property
    def _dispersion(self) -> str | None:
        return self.spread.name if self.spread else next(iter(self._trait_dispersions), None)

    @cached_property
    def outline(self) -> Outline:
        outline = super().outline
        dims = outline.layout.dims | dict.fromkeys(self._trait_dispersions, (CLASS, self.item_dim))
        return Outline(Layout(dims, outline.layout.coords), outline.n_params)

    def define(self, rows: Rows | None) -> Tensors:
        params = super().define(rows)
        return params | dict.fromkeys(self._trait_dispersions, params[self.location.name].zeros_like())

    def reported(self, params: Params) -> Variables:
        variables = super().reported(params)
        return {name: variable for name, variable in variables.items() if name not in self._trait_dispersions}

    @classmethod
    def learn(cls, frame: pd.DataFrame, name: Name, weights: RowWeights, keep: Sequence[float]) -> ContinuousItem:
        _require_counts(name, numbers(frame, name)[weights.total > 0])
        return super().learn(frame, name, weights, keep)

    def require_valid(self, rows: Rows) -> None:
        for name, values in zip(self.names, self.numbers(rows).T):
            _require_counts(name, values)

    @classmethod
    def describe(cls, priors: Priors) -> list[str]:
        mean = "count_mean" if cls.is_inflated else "mean"
        lines = [*super().describe(priors), f"log {mean} ~ Normal(log of the item's mean, {priors.mean_sd:g})"]
        for item, k, (m, sd) in as_rows(priors.means):
            lines.append(f"{mean} of {item} in class {k} has mean {m:g} and SD {sd:g}")
        if cls.is_dispersed:
            lines.append(f"log dispersion ~ Normal(log {USUAL_DISPERSION}, {priors.dispersion_sd:g})")
        return [*lines, "extra_zeros ~ Beta(1, 1)"] if cls.is_inflated else lines

    def _define_density(self, params: Tensors, answers: Tensor, shift: Any) -> Tensor:
        import pymc as pm

        rates = self._shifted(params[self.location.name], shift)
        each = pm.NegativeBinomial.dist(rates, 1 / params[self.spread.name]) if self.spread else pm.Poisson.dist(rates)
        return pm.logp(each, answers.astype("int64"))

    def _draw(self, location: np.ndarray, params: dict[str, np.ndarray], rng: np.random.Generator) -> np.ndarray:
        if self.spread:
            location = rng.gamma(1 / params[self.spread.name], location * params[self.spread.name])
        return rng.poisson(np.minimum(location, MAX_COUNT / 2))

    def _moments(self, location: np.ndarray, params: Params) -> tuple[np.ndarray, np.ndarray]:
        return location, location + (params[self._dispersion] * location**2 if self._dispersion else 0)

    def average(self, params: Params, into: Params, shifts: Shifts, weights: np.ndarray) -> None:
        """With the mean and the variance of the whole class."""
        factors = np.exp(shifts.amounts[..., self.slots])
        first, second = (np.tensordot(weights, power, (0, 1)) for power in (factors, factors**2))
        into[self.location.name][:] *= first
        if self._dispersion:
            into[self._dispersion][:] += (1 + params[self._dispersion]) * np.maximum(second / first**2 - 1, 0)

    def _read(self, answers: np.ndarray, j: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return answers, -special.gammaln(answers + 1)

    def _columns(self, params: Params) -> dict[str, np.ndarray]:
        shown = {
            "count_mean" if self.lump else "mean": self.location,
            "dispersion": self.spread,
            "extra_zeros": self.lump,
        }
        return {label: params[parameter.name] for label, parameter in shown.items() if parameter}

    def _start(
        self, starts: Params, seeded: np.ndarray, lean: np.ndarray, sample: Sample, rng: np.random.Generator
    ) -> None:
        # A zero may belong to the lump, and then says nothing of the mean.
        answers = np.where(np.isnan(seeded) | (self.is_inflated & (seeded == 0)), self.centers, seeded)
        means = lean * answers + (1 - lean) * self.centers
        starts[self.location.name][:] = means * rng.lognormal(0, 0.1, answers.shape)
        if self.spread:
            overall = np.maximum(self.scales**2 / self.centers - 1, 0.1) / self.centers
            starts[self.spread.name][:] = LEAST_DISPERSION + overall * rng.lognormal(-1, 1, answers.shape)


def _overdispersed(keyword: str) -> dict[str, str]:
    return dict.fromkeys(("overdispersion", "heavy tails"), f"Try them under {keyword}=.")


class Poisson(Counts):
    """count | class ~ Poisson(mean)"""

    name, noun = "poisson", "Poisson item"
    shape_remedies: ClassVar[Mapping[str, str]] = _overdispersed("negative_binomial") | {
        "zeros": "Try them under zero_inflated_poisson= or negative_binomial=."
    }


class NegativeBinomial(Counts):
    """count | class ~ NegativeBinomial(mean, variance mean + dispersion x mean^2)"""

    name, is_dispersed = "negative_binomial", True
    shape_remedies: ClassVar[Mapping[str, str]] = {"zeros": "Try them under zero_inflated_negative_binomial=."}


class ZeroInflatedPoisson(Counts):
    """count | class ~ 0 with probability extra_zeros, or else Poisson(count_mean)"""

    name, noun, is_inflated = "zero_inflated_poisson", "zero-inflated Poisson item", True
    shape_remedies: ClassVar[Mapping[str, str]] = _overdispersed("zero_inflated_negative_binomial")


class ZeroInflatedNegativeBinomial(Counts):
    """count | class ~ 0 with probability extra_zeros, or else NegativeBinomial(count_mean, dispersion)"""

    name, noun = "zero_inflated_negative_binomial", "zero-inflated negative binomial item"
    is_dispersed = is_inflated = True
