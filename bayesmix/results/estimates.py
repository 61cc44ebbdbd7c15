"""A fit's estimates as tables: what its classes are like."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmix.core.params import CLASS, NEXT_CLASS, Params
from bayesmix.data.coding.answers import Label
from bayesmix.data.coding.items import CategoricalItem
from bayesmix.data.frames import Name
from bayesmix.families.counts import Counts
from bayesmix.families.student import LEAST_DF, MOST_DF
from bayesmix.families.two_part import TwoPart
from bayesmix.inference.draws import Draws
from bayesmix.inference.standard_errors import Probes
from bayesmix.inference.unselected import UNSELECTED, described
from bayesmix.mixture import Mixture
from bayesmix.results import ratings, tables
from bayesmix.results.uncertainty import ANY, CORRELATION, POSITIVE, PROBABILITY, Range, Uncertainty

_RANGES = {
    **dict.fromkeys(("sd", "scale", "dispersion", "count_mean", "median_amount", "log_sd", "uncensored_sd"), POSITIVE),
    **dict.fromkeys(("zeros", "extra_zeros"), PROBABILITY),
    "tails": (LEAST_DF, MOST_DF),
    "trait_correlations": CORRELATION,
}


class Estimates:
    """The part of `Fit` that summarises its parameters."""

    mixture: Mixture
    maximum: Params | None
    draws: Draws | None
    probes: Probes | None
    class_names: tuple[str, ...] | None
    level: float

    def at_level(self, level: float | None) -> Self:
        """A copy whose tables, figures and reports have intervals of this level. None keeps the fit's own.

        Example:
            >>> data = bm.datasets.load("carcinoma")
            >>> fit = bm.LCA(2).fit(data, "em", seed=1)
            >>> fit.at_level(0.5).shares["lower"].round(2).tolist()
            [0.47, 0.47]
        """
        if level is None or level == self.level:
            return self
        tables.require_level(level)
        return dataclasses.replace(self, level=float(level))  # type: ignore[type-var]

    @property
    def classes(self) -> pd.Index:
        """The classes' labels: 1..K, or their names. Those that nothing tells apart come largest first."""
        return pd.Index(self.class_names or list(range(1, self.mixture.n_classes + 1)), name="class")

    @property
    def params(self) -> Params:
        # All draws; for EM, the maximum as the only one.
        return (self.point if self.draws is None else self.draws.params).flat

    @property
    def described(self) -> Params:
        # `params`, but with each class's own values for unselected items where the fit has them. Not for scoring.
        return ((self.draws and described(self.draws)) or self.params).flat

    @property
    def point(self) -> Params:
        # The maximum-likelihood estimate, or the posterior mean of a model that has none.
        return self.params.mean() if self.maximum is None else self.maximum

    @property
    def _uncertainty(self) -> Uncertainty:
        if self.probes:
            return Uncertainty.of_maximum(self.point, self.probes, self.level)
        return Uncertainty(self.params, self.level)

    @property
    def has_intervals(self) -> bool:
        return bool(self.draws or self.probes)

    @property
    def lacks_unselected(self) -> bool:
        # Whether unselected items have only their overall values, for want of a second run with every item free.
        has_second_run = self.draws and UNSELECTED in self.draws.stats
        return bool(self.mixture.assumptions.common and self.has_intervals and not has_second_run)

    def axis(self, dim: str) -> pd.Index:
        # The labels of one of the parameters' dimensions, under its column's name.
        if dim in (CLASS, NEXT_CLASS):
            return self.classes.rename("to") if dim == NEXT_CLASS else self.classes
        return pd.Index(self.mixture.codebook.axes.get(dim) or self.mixture.layout.coords[dim], name=dim)

    def levels_of(self, table: pd.DataFrame) -> np.ndarray:
        # Each row's level, in a table that goes by group or wave as `profiles` does.
        axes = list(self.mixture.codebook.level_axes)
        return self._levels.get_indexer(pd.MultiIndex.from_frame(table[axes]))

    @property
    def _levels(self) -> pd.MultiIndex:
        return pd.MultiIndex.from_product(list(map(self.axis, self.mixture.codebook.level_axes)))

    @property
    def shares(self) -> pd.DataFrame:
        """Each class's share of the population, over all groups or waves: estimate, sd, lower, upper."""
        spread = self._uncertainty
        return pd.DataFrame(spread.summary(spread.params["share"], PROBABILITY), self.classes)[tables.SUMMARY_COLUMNS]

    @property
    def profiles(self) -> pd.DataFrame:
        """A long table: class, item, parameter (a category, "mean", "sd" and so on), estimate, sd, lower, upper.

        With `free=` it begins with the group or wave, and has every item for each. An EM fit has a last column,
        `boundary`, for the estimates that lie on one or that the data do not determine, and so have no `sd`.
        """
        return self._by_level(self.profiles_by_copy)

    @property
    def profiles_by_copy(self) -> pd.DataFrame:
        # Each parameter once, with a free item's group or wave in its name.
        spread, labels, values = self._profile()
        means = {item.name: ratings.span(item) for item in self.mixture.codebook.categorical if item.scores}
        means |= {
            name: POSITIVE
            for family in self.mixture.families
            if isinstance(family, Counts | TwoPart)
            for name in family.names
        }
        ranges = [
            PROBABILITY if is_answer else means.get(item, ANY) if name == "mean" else _RANGES.get(name, ANY)
            for (item, name), is_answer in zip(labels, self.are_answers(labels))
        ]
        return self._by_item(spread, values, tuple(np.array(ranges).T), labels, "parameter")

    @property
    def complements(self) -> set[tuple[Name, Label]]:
        # Each binary item with its first answer, which says nothing that the second does not.
        codebook = self.mixture.codebook
        items = (*codebook.categorical, *codebook.whole.categorical)
        return {(item.name, item.categories[0]) for item in items if len(item.categories) == 2}

    def without_complements(self, profiles: pd.DataFrame) -> pd.DataFrame:
        # With one row for a binary item.
        complements = self.complements
        is_shown = [label not in complements for label in zip(profiles["item"], profiles["parameter"])]
        return profiles[is_shown].reset_index(drop=True)

    def are_answers(self, labels: Iterable[tuple[Name, Any]] | pd.DataFrame) -> np.ndarray:
        # Whether each item's parameter, or each row of a table of profiles, is the probability of an answer.
        labels = zip(labels["item"], labels["parameter"]) if isinstance(labels, pd.DataFrame) else labels
        answers = {item.name: item.categories for item in self.mixture.codebook.categorical}
        return np.array([parameter in answers.get(item, ()) for item, parameter in labels], bool)

    def _profile(self) -> tuple[Uncertainty, list[tuple[Name, Any]], np.ndarray]:
        spread = self._uncertainty if self.probes else Uncertainty(self.described, self.level)
        codebook = self.mixture.codebook
        labels, values = self.mixture.profile(spread.params)
        place = {codebook.names[j]: at for at, j in enumerate(codebook.columns.T.ravel())}
        order = sorted(range(len(labels)), key=lambda at: place[labels[at][0]])
        return spread, [labels[at] for at in order], values[..., order]

    def _by_item(
        self, spread: Uncertainty, values: np.ndarray, within: Range, labels: Sequence[tuple], *columns: str
    ) -> pd.DataFrame:
        named = dict(zip(("item", *columns), map(list, zip(*labels))))
        table = tables.by_class_and_label(spread.summary(values, within), self.classes, named)
        if self.lacks_unselected:
            # The interval of a value held equal in all classes says nothing of any one class.
            table.loc[table["item"].isin(self.mixture.assumptions.common), ["sd", "lower", "upper"]] = np.nan
        return table

    def _by_level(self, table: pd.DataFrame, *columns: str) -> pd.DataFrame:
        """With every item for each group or wave, in place of the copies of the free ones."""
        copies, origins = self.mixture.codebook.copies, {}
        if not copies:
            return table
        levels = np.full(len(table), -1)
        for column in ("item", *columns):
            origins[column], of_column = zip(*(copies.get(name, (name, -1)) for name in table[column].tolist()))
            levels = np.maximum(levels, of_column)
        places = self._levels
        parts = [table.assign(**origins)[np.isin(levels, (-1, at))] for at in range(len(places))]
        return pd.concat(parts, keys=places, names=places.names).reset_index(places.names).reset_index(drop=True)

    def _answers(self) -> tuple[Uncertainty, list[tuple[CategoricalItem, np.ndarray]]]:
        """Each categorical item with its probabilities: points x classes x answers."""
        spread, labels, values = self._profile()
        items = {item.name: item for item in self.mixture.codebook.categorical}
        firsts = {name: at for at, (name, _) in reversed(list(enumerate(labels))) if name in items}
        starts = [(items[name], at) for name, at in sorted(firsts.items(), key=lambda pair: pair[1])]
        return spread, [(item, values[..., at : at + len(item.categories)]) for item, at in starts]

    @property
    def expected_scores(self) -> pd.DataFrame:
        """Each class's mean answer to the items whose answers are numbers or lie on a scale, such as Likert items.

        A long table: class, item, estimate, sd, lower, upper. It is the mean among those who give an answer on the
        scale, so "Don't know" does not count.
        """
        spread, answers = self._answers()
        means = {
            item.name: ratings.mean(chances, scores) for item, chances in answers if (scores := ratings.scores_of(item))
        }
        if not means:
            raise AttributeError("No categorical item has answers that are numbers or lie on a known scale.")
        values, labels = np.stack(list(means.values()), axis=-1), [(name,) for name in means]
        spans = np.array([ratings.span(item) for item, _ in answers if item.name in means])
        return self._by_level(self._by_item(spread, values, tuple(spans.T), labels))

    def collapsed(
        self, answers: Sequence[Label] | Mapping[str, Sequence[Label]], *, level: float | None = None
    ) -> pd.DataFrame:
        """Each class's probability of giving any of several answers, for every item that has some of them.

        Args:
            answers: a list such as `[4, 5]`, or several under names, as in `{"Disagree": [1, 2], "Agree": [4, 5]}`.
            level: that of the intervals; the fit's if None.

        Returns:
            A long table like `profiles`, with the names as `parameter`.

        Example:
            >>> data = bm.simulate.wellbeing(seed=1)
            >>> fit = bm.LCA(3, data.attrs["items"]).fit(data, "em", seed=1)
            >>> fit.collapsed([4, 5]).query("item == 'q1'")["estimate"].round(2).tolist()
            [0.1, 0.69, 0.21]
        """
        spread, probabilities = self.at_level(level)._answers()
        labels, columns = ratings.collapse(probabilities, answers)
        return self._by_level(self._by_item(spread, np.stack(columns, axis=-1), PROBABILITY, labels, "parameter"))

    @property
    def correlations(self) -> pd.DataFrame:
        """For a full covariance: each pair's correlation within a class.

        A long table: class, item, other_item, estimate, sd, lower, upper. Under `full-equal` the classes have the same.
        """
        if not self.has_correlations:
            raise AttributeError('Items correlate within a class only under covariance="full-equal" or "full-varying".')
        spread, family = self._uncertainty, next(family for family in self.mixture.families if family.correlated)
        first, second = np.triu_indices(len(family.names), 1)
        levels = family.levels[first], family.levels[second]
        first, second = (side[(levels[0] == levels[1]) | (np.minimum(*levels) < 0)] for side in (first, second))
        values = self.mixture.reported(spread.params)["correlation"][1][..., first, second]
        labels = [(family.names[a], family.names[b]) for a, b in zip(first, second)]
        return self._by_level(self._by_item(spread, values, CORRELATION, labels, "other_item"), "other_item")

    @property
    def has_correlations(self) -> bool:
        members = self.mixture.members
        return any(family.correlated and len(names) > 1 for family, names in members)

    @property
    def listings(self) -> dict[str, pd.DataFrame]:
        # The parameters beside the profiles that the model has, such as `thresholds` and `loadings`.
        spread = self._uncertainty
        found = {
            name: pd.DataFrame(listing.labels, columns=list(listing.columns)).assign(
                **spread.summary(listing.values, _RANGES.get(name, ANY))
            )
            for name, listing in self.mixture.listings(spread.params).items()
        }
        if "places" in found:
            found["places"]["class"] = self.classes
        return found

    def _listing(self, name: str, option: str) -> pd.DataFrame:
        if name not in (listings := self.listings):
            raise AttributeError(f"This model has no {name.replace('_', ' ')}. They come with {option}.")
        return listings[name]

    @property
    def thresholds(self) -> pd.DataFrame:
        """For ordinal items: the cumulative logits of a class at location zero."""
        return self._listing("thresholds", "ordinal=")

    @property
    def tails(self) -> pd.DataFrame:
        """For `family="student"`: the degrees of freedom. The fewer, the heavier the tails."""
        return self._listing("tails", 'family="student"')

    @property
    def loadings(self) -> pd.DataFrame:
        """For `traits=`: how far an item shifts for one SD of a trait, in its own units, log odds or log counts.

        An unordered item has a row for each `answer` against its first. For `located=True` without a trait, the unit is
        that of the classes' places, in which one item's loading is 1.
        """
        return self._listing("loadings", "traits= or located=True")

    @property
    def trait_correlations(self) -> pd.DataFrame:
        """For two or more named traits: each pair's correlation within a class."""
        return self._listing("trait_correlations", 'named traits, as in traits={"a": [...], "b": [...]}')

    @property
    def trait_shape(self) -> pd.DataFrame:
        """For `skewed_trait=True` and `response_style=True`: the skew, and the SD of the log of people's leaning."""
        return self._listing("trait_shape", "skewed_trait=True or response_style=True")

    @property
    def places(self) -> pd.DataFrame:
        """For `located=True`: each class's place on the scale."""
        return self._listing("places", "located=True")

    @property
    def skews(self) -> pd.DataFrame:
        """For `family="skewed"`: each item's transformation. Zero is none, and a long right tail is above zero."""
        return self._listing("skews", 'family="skewed"')

    @property
    def associations(self) -> pd.DataFrame:
        """For `dependent=`: log odds ratios within a class, of an answer against the first or of one step up."""
        return tables.with_odds_ratios(self._listing("associations", "dependent="))

    @property
    def direct_effects(self) -> pd.DataFrame:
        """For `direct=`: the change for one unit of a term, in log odds, log counts or amounts, or an item's units."""
        return self._listing("direct_effects", "direct=")
