"""The models among which a comparison chooses: those that were asked for, and any that it tries by itself."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesmix.core.params import Params
from bayesmix.data.people.sample import Sample
from bayesmix.fitting.problem import Problem
from bayesmix.inference.draws import total_log_likelihoods
from bayesmix.inference.em import maximise
from bayesmix.inference.identification import unidentified
from bayesmix.inference.quadrature import count_nodes
from bayesmix.inference.settings import Settings
from bayesmix.mixture import Mixture
from bayesmix.models import Model
from bayesmix.results.criteria import Attained, design_bic
from bayesmix.results.outliers import outlying
from bayesmix.selection.choosing.policy import POLICY
from bayesmix.selection.comparing.candidates import Candidate, eligible
from bayesmix.tasks import Stream, derive_seed

# What a comparison tries unasked gets a lighter search than what it was asked for, on a bounded sample.
TRIAL_STARTS, MOST_PATTERNS = 10, 20_000


@dataclass(frozen=True, eq=False)
class Contender:
    """A model at its maximum. Its criteria are those of the effective sample, under weights or another `inflation`."""

    problem: Problem
    point: Params
    loglik: float
    inflation: float = 1.0

    @property
    def model(self) -> Model:
        assert isinstance(self.problem.model, Model)
        return self.problem.model

    @property
    def mixture(self) -> Mixture:
        return self.problem.mixture

    @property
    def sample(self) -> Sample:
        return self.problem.sample

    @property
    def n_classes(self) -> int:
        return self.mixture.n_classes

    @property
    def n_params(self) -> int:
        return self.mixture.n_params

    @property
    def n_effective(self) -> float:
        return self.sample.n / self.sample.design_effect / self.inflation

    @property
    def deviance(self) -> float:
        return -2 * self.loglik / self.sample.design_effect / self.inflation

    @property
    def aic(self) -> float:
        return self.deviance + 2 * self.n_params

    @property
    def hq(self) -> float:
        return round(self.deviance + POLICY.penalty(self.n_effective) * self.n_params, 6)

    @property
    def bic(self) -> float:
        # Rounding lets the first of two forms of one model win, such as all structures at K = 1.
        return round(design_bic(Attained(self.loglik, self.n_params, self.sample.n, 0, self.sample.design_effect)), 6)

    @property
    def is_degenerate(self) -> bool:
        return not math.isfinite(self.loglik) or self.mixture.is_degenerate(self.point, self.sample.n)

    @property
    def has_collapsed(self) -> bool:
        return self.n_classes > 1 and bool(self.mixture.on_bound(self.point))


def lowest_bic(*contenders: Contender | None) -> Contender | None:
    return min(filter(None, contenders), key=lambda contender: contender.bic, default=None)


class ModelPool:
    """`asked` are the comparison's own eligible fits, and `sizes` the numbers of classes that the user named."""

    def __init__(
        self,
        candidates: list[Candidate],
        prepare: Callable[[Model], Problem],
        settings: Settings,
        n_jobs: int | None,
        *,
        weighted: bool = True,
    ) -> None:
        self.settings, self.n_jobs, self._prepare, self.weighted = settings, n_jobs, prepare, weighted
        self.candidates = candidates
        self.sizes = sorted({candidate.model.n_classes for candidate in candidates if not candidate.added})
        # None stands for a model that cannot be recommended.
        self._known: dict[Model, Contender | None] = dict.fromkeys(candidate.model for candidate in candidates)
        for position, fit in eligible(candidates).items():
            model, problem = candidates[position].model, candidates[position].problem
            assert problem
            fitted = dataclasses.replace(problem, mixture=fit.mixture), fit.point, float(fit.criteria["loglik"])
            self._known[model] = Contender(*fitted) if weighted else self._try(problem, fit.point, settings.starts)
        # A form that an earlier round of choosing added was not asked for.
        stated = {each.model for each in candidates if not each.added or each.model.n_classes == 1}
        self.asked = [fit for model, fit in self._known.items() if fit and model in stated]

    @property
    def tried(self) -> list[Contender]:
        """Those asked for, and all fitted since."""
        return list(filter(None, self._known.values()))

    @cached_property
    def fewest_with_outliers(self) -> float:
        """The fewest classes of a fit that leaves outliers. With more, a wide class of their own may hide them."""
        by_size = sorted(self.asked, key=lambda fit: fit.n_classes)
        sizes = (fit.n_classes for fit in by_size if outlying(fit.mixture, fit.point, self.subsample(fit.sample)).any())
        return next(sizes, math.inf)

    def get(self, model: Model, most_nodes: float = math.inf) -> Contender | None:
        """The model at its maximum, unless it is impossible, of other rows, unidentified or degenerate.

        There is none, either, if a trait needs more than `most_nodes`.
        """
        if model not in self._known:
            problem = self.prepared(model)
            is_fit = problem is not None and not unidentified(problem.mixture, problem.sample.rows)
            self._known[model] = self._try(problem, None, TRIAL_STARTS, most_nodes) if problem and is_fit else None
        return self._known[model]

    def allows(self, model: Model) -> bool:
        """Whether it could be recommended, as far as is known without fitting it."""
        return self._known[model] is not None if model in self._known else self.prepared(model) is not None

    def prepared(self, model: Model) -> Problem | None:
        try:
            problem = self._prepare(model)
            problem.require_feasible(Settings(self.settings.seed, "em"))
        except ValueError:
            # The data or the user's other settings exclude this form, which nobody asked for.
            return None
        first = next(each for each in self.candidates if each.fit)
        return problem if Candidate(model, problem).evidence == first.evidence else None

    def subsample(self, sample: Sample, most: int = MOST_PATTERNS) -> Sample:
        return sample.subsample(most, np.random.default_rng(derive_seed(self.settings.seed, Stream.JUDGED_PEOPLE)))

    def _try(
        self, problem: Problem, guess: Params | None, starts: int, most_nodes: float = math.inf
    ) -> Contender | None:
        """On large data the estimate is a sample's."""
        if not self.weighted:
            problem = dataclasses.replace(problem, sample=problem.sample.reweighted(problem.sample.counts))
        options: dict[str, Any] = {"seed": self.settings.seed, "guess": guess, "n_jobs": self.n_jobs}
        options |= {"starts": min(starts, self.settings.starts), "select_items": problem.model.select_items}
        best = maximise(problem.mixture, self.subsample(problem.sample), most_nodes=most_nodes, **options)
        if count_nodes(best.mixture) > most_nodes:
            return None
        loglik = total_log_likelihoods(best.mixture, problem.sample, best.point)[0]
        found = Contender(dataclasses.replace(problem, mixture=best.mixture), best.point, float(loglik))
        return None if found.is_degenerate else found
