"""Models with and without classes, ranked by one criterion, and the verdict that follows."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from operator import attrgetter

import pandas as pd

from bayesmix.errors import counted
from bayesmix.models import Model
from bayesmix.results.criteria import Attained, abic, aic, bic
from bayesmix.selection.choosing.policy import POLICY
from bayesmix.selection.choosing.pool import Contender


def charged_hq(fit: Contender) -> float:
    """A trait inside the classes can stand in for one of them, so it costs more than its loadings."""
    return fit.hq + (POLICY.unasked_charge if fit.n_classes > 1 and fit.model.traits else 0.0)


@dataclass(frozen=True, eq=False)
class Standings:
    """`fits` are of the same answers. A rival is any with one class."""

    fits: list[Contender]
    score: Callable[[Contender], float] = charged_hq
    criterion: str = "HQ"

    def best(self, fits: Iterable[Contender | None]) -> Contender | None:
        return min(filter(None, fits), key=self.score, default=None)

    @property
    def classes(self) -> Contender | None:
        return self.best(fit for fit in self.fits if fit.n_classes > 1)

    @property
    def rival(self) -> Contender | None:
        return self.best(fit for fit in self.fits if fit.n_classes == 1)

    @property
    def without_traits(self) -> "Standings":
        return Standings([fit for fit in self.fits if not fit.model.traits], self.score, self.criterion)

    @property
    def lead(self) -> float:
        """Of the classes over the rival; NaN if either is lacking."""
        return self.score(self.rival) - self.score(self.classes) if self.rival and self.classes else math.nan

    @property
    def aic_favours_classes(self) -> bool:
        """Whether the best classes would predict better than the rival, and so lose only by the heavier penalty.

        So must the best plain ones. Beside a trait, a spurious class often earns AIC's penalty by chance.
        """
        rival, best = self.rival, (self.classes, self.without_traits.classes)
        return all(classes and rival and classes.aic < rival.aic for classes in best)

    @property
    def uncharged_lead(self) -> float:
        """The charge guards the number of classes, and is no evidence against there being any."""
        return Standings(self.fits, attrgetter(self.criterion.lower())).lead

    @property
    def verdict(self) -> str:
        if self.lead >= POLICY.classes_margin:
            return "classes"
        if self.rival and self.rival.model.traits:
            is_far_ahead = -self.uncharged_lead >= POLICY.rival_margin
            return "continuum" if is_far_ahead and not self.aic_favours_classes else "unclear"
        return "one population" if -self.lead >= POLICY.classes_margin else "unclear"

    @property
    def by_size(self) -> dict[int, Contender]:
        """The best model with each number of classes, the best first."""
        best: dict[int, Contender] = {}
        for fit in sorted(self.fits, key=self.score):
            best.setdefault(fit.n_classes, fit)
        return best

    def table(self, name: Callable[[Model], str]) -> pd.DataFrame:
        """A row a model. The differences are from the best model with classes."""
        fits = sorted(self.fits, key=lambda fit: (fit.n_classes, fit.n_params))
        table = pd.DataFrame([{"model": name(fit.model), **self._row(fit)} for fit in fits])
        ours = self._row(self.classes) if self.classes else {}
        return table.assign(**{f"{key}_diff": table[key] - ours.get(key, math.nan) for key in ("aic", "abic", "score")})

    def _row(self, fit: Contender) -> dict[str, float]:
        effective = Attained(-fit.deviance / 2, fit.n_params, fit.n_effective)
        sizes = {"n_classes": fit.n_classes, "n": fit.sample.n, "n_params": fit.n_params, "loglik": fit.loglik}
        criteria = {criterion.__name__: criterion(effective) for criterion in (aic, abic, bic)}
        return sizes | criteria | {"score": self.score(fit)}


def in_plain_words(model: Model) -> str:
    """The name of a model of the plain answers."""
    n_traits = model.within_classes.count
    if model.n_classes > 1:
        name = f"{model.n_classes} classes"
        if model.located:
            name += " on one scale"
        elif n_traits:
            name += " with a trait inside"
    elif n_traits:
        name = "one continuous trait" if n_traits == 1 else counted(n_traits, "continuous trait")
    else:
        return "independent items"
    features = {
        "skewed": model.skewed_trait,
        "with a response style": model.response_style,
        "ordered answers": "ordinal" in model.roles,
    }
    found = [feature for feature, is_there in features.items() if is_there]
    return f"{name} ({', '.join(found)})" if found else name
