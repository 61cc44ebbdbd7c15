"""What a fit of `Regression` or `Growth` has: each class's slopes and curve, and the variation around them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesmix.curves.blocks import CurveBlocks
from bayesmix.curves.normal import LOG_RATIO
from bayesmix.data.frames import Table, as_frame, is_other_table
from bayesmix.data.repeated import Repeated
from bayesmix.errors import DataError
from bayesmix.families.censored import Scores
from bayesmix.results import tables
from bayesmix.results.regressions import Regressions
from bayesmix.results.uncertainty import ANY, CORRELATION, POSITIVE, Range, Uncertainty

_TIMES, _DRAWS = 25, 1000


class Curves(Regressions):
    """The part of `Fit` on an outcome whose slopes differ by class."""

    @property
    def _curves(self) -> CurveBlocks:
        if self.mixture.curves is None:
            raise AttributeError("This model has no slopes or curves by class. They come with Regression and Growth.")
        return self.mixture.curves

    @property
    def slopes(self) -> pd.DataFrame:
        """For `Regression` and `Growth`: each class's intercept and slopes, in the user's units.

        A long table: class, term, estimate, sd, lower, upper, and the sign's probability or p. They are in log odds for
        a binary or ordinal outcome, and in logs for counts and amounts. A curve's intercept is that at time zero.
        """
        spread, terms = self._uncertainty, pd.Index(self._curves.slopes.terms, name="term")
        values = self._curves.coefficients(spread.params)
        return tables.crossed(spread.summary(values) | spread.signs(values), self.classes, terms)

    @property
    def random_effects(self) -> pd.DataFrame:
        """For `Growth`: the SDs of people's intercepts at time zero and of their slopes, and their correlation."""
        if (effects := self._curves.traits) is None:
            raise AttributeError("This model has no random effects. They come with random= in Growth.")
        spread = self._uncertainty
        listed = effects.described(spread.params)
        ranges = [{"correlation": CORRELATION, "skew": ANY}.get(name, POSITIVE) for (name,) in listed.labels]
        summary = spread.summary(listed.values, tuple(np.array(ranges).T))
        return pd.DataFrame(listed.labels, columns=list(listed.columns)).assign(**summary)

    @property
    def residual_sds(self) -> pd.DataFrame:
        """For a Gaussian outcome: the SD around a person's own curve, for each class and any wave that it goes by."""
        if not isinstance(family := self._curves.family, Scores):
            raise AttributeError("Only a Gaussian outcome has a residual SD.")
        spread, axes = self._uncertainty, [self.classes]
        sds = spread.params[family.spread_name]
        if self.mixture.assumptions.sd_by_wave:
            sds, axes = sds * np.exp(spread.params[LOG_RATIO])[:, None], [*axes, self.axis("wave")]
        return tables.crossed(spread.summary(sds, POSITIVE), *axes)

    def curves(
        self, at: Iterable[float] | Mapping[str, Any] | Table | None = None, *, level: float | None = None
    ) -> pd.DataFrame:
        """For `Growth` and `Regression`: each class's mean outcome, or its probability of a binary one's last answer.

        It is the mean over the class's people, whatever their random effects.

        Args:
            at: the times, which by default span those fitted; or for a `Regression`, a table of its predictors.
            level: that of the intervals; the fit's if None.

        Returns:
            A long table: class, the time or the predictors, estimate, sd, lower, upper.

        Example:
            >>> data = bm.simulate.trajectories(300, [0.7, 0.3], [[10, 0], [14, 2]], times=range(5), seed=1)
            >>> fit = bm.Growth(2, "score", person="person", time="time").fit(data, "em", seed=1)
            >>> fit.curves([0, 4])["estimate"].round().tolist()
            [10.0, 10.0, 14.0, 22.0]
        """
        blocks, codebook, spread = self._curves, self.mixture.codebook, self.at_level(level)._uncertainty
        design = codebook.direct[0][1]
        if isinstance(codebook, Repeated):
            times = np.linspace(*codebook.visits.span, _TIMES) if at is None else np.array(at, float).ravel()
            table = pd.DataFrame({codebook.visits.time_name: times})
        elif isinstance(at, Mapping | pd.DataFrame) or is_other_table(at):
            table = pd.DataFrame(at) if isinstance(at, Mapping) else as_frame(at)
        else:
            raise ValueError(f"Give the predictors' values as a table, such as {{{design.variables[0]!r}: [1, 2]}}.")
        if table.empty or np.isnan(predictors := design.matrix(table)[:, 1:]).any():
            raise DataError("Give at least one value to predict at, and none that is missing.")
        if self.draws:
            spread = Uncertainty(self.params.spread_out(_DRAWS), spread.level)
        summary = spread.summary(blocks.expected(spread.params, predictors), self._outcome_range)
        shown = table.rename(columns=str)[list(design.variables)]
        rows = pd.concat([shown] * len(self.classes), ignore_index=True)
        rows = rows.rename(columns={name: f"{name}_value" for name in ("class", *summary)})
        return pd.concat([pd.DataFrame({"class": self.classes.repeat(len(shown))}), rows.assign(**summary)], axis=1)

    @property
    def _outcome_range(self) -> Range:
        family = self._curves.family
        if self._curves.tables:
            return self._curves.answer_values.min(), self._curves.answer_values.max()
        return ANY if isinstance(family, Scores) else POSITIVE

    @property
    def slope_units(self) -> str:
        # What the slopes are in, in words.
        family = self._curves.family
        if self._curves.tables:
            answer = "a higher answer" if family.is_ordered else repr(family.items[0].categories[-1])
            return f"log odds of {answer}"
        if isinstance(family, Scores):
            return "the transformed outcome's units" if family.is_skewed else "the outcome's units"
        return "log counts" if family.is_discrete else "log amounts"

    @property
    def profiles_title(self) -> str:
        if self.mixture.curves is None:
            return "Profiles"
        return f"The outcome in each class, at the average {'visit' if self.mixture.codebook.visits else 'predictors'}"

    def curve_tables(self) -> dict[str, tables.Titled]:
        # Those of the tables above that this model has, for reading, under their names.
        if (curves := self.mixture.curves) is None:
            return {}
        subject = "curve" if self.mixture.codebook.visits else "regression"
        found = {"slopes": tables.Titled(f"Each class's {subject}, in {self.slope_units}", self.slopes, "class")}
        if curves.traits:
            title = "Random effects" if self.mixture.codebook.visits else "The skewed part of the residual"
            found["random_effects"] = tables.Titled(f"{title}, common to the classes", self.random_effects)
        if isinstance(curves.family, Scores):
            sds, title = self.residual_sds, "Residual SD"
            if not curves.family.varying:
                sds = sds[sds["class"] == self.classes[0]].drop(columns="class")
                title += ", common to the classes"
            sds = sds if len(sds) > 1 else sds.assign(parameter="sd")[["parameter", *sds]]
            found["residual_sds"] = tables.Titled(title, sds)
        return found
