"""The result of fitting one model, by any method."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmix.core.params import Params
from bayesmix.data.frames import Table, as_frame
from bayesmix.data.output import PathLike
from bayesmix.data.rows import Rows
from bayesmix.data.sample import Sample
from bayesmix.data.summary import DataSummary
from bayesmix.data.weights import RowWeights, row_weights
from bayesmix.display import Displayed, Section
from bayesmix.errors import listing
from bayesmix.inference.advi import INTERVAL_MASS
from bayesmix.inference.draws import Draws
from bayesmix.inference.settings import Settings
from bayesmix.inference.unselected import UNSELECTED, described
from bayesmix.mixture import Mixture
from bayesmix.results import rows, saved, scoring, tables
from bayesmix.results.diagnostics import Diagnostics
from bayesmix.results.names import Portrait
from bayesmix.results.outliers import outlying
from bayesmix.results.relevance import relevance_table
from bayesmix.results.specification import Extension, Specification
from bayesmix.results.structured import Structured
from bayesmix.storage import container

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr

UNCHECKED = "This ADVI fit was saved without a check of its intervals, which may be too narrow."


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Structured, Displayed):
    """A fitted model. It holds no respondent's row, so whatever needs rows takes `data`.

    Attributes:
        model: the specification, with its items named.
        settings: the method, engine, seed and run length that were used.
        criteria: log-likelihood, information criteria and entropy, named as in a comparison's table.
        diagnostics: `.converged`, `.problems`, R-hat and ESS.
        data_summary: how many people were used, and what was read as missing.
        versions: the software that made the fit.
    """

    model: Specification
    mixture: Mixture
    settings: Settings
    maximum: Params | None
    draws: Draws | None
    criteria: pd.Series
    diagnostics: Diagnostics
    data_summary: DataSummary
    versions: dict[str, str]
    margins: np.ndarray | None = None
    class_names: tuple[str, ...] | None = None
    extension: Extension | None = None

    @property
    def method(self) -> str:
        return self.settings.method

    @property
    def engine(self) -> str:
        """What evaluated the model: "kernel", or "pymc" for the PyMC model itself."""
        return self.settings.engine

    @property
    def is_changed(self) -> bool:
        return bool(self.extension and self.extension.changes)

    @property
    def label(self) -> str:
        return self.model.label + " with changes in PyMC" * self.is_changed

    @property
    def classes(self) -> pd.Index:
        """The classes' labels: 1..K, or their names. Those that nothing tells apart come largest first."""
        return pd.Index(self.class_names or list(range(1, self.model.n_classes + 1)), name="class")

    @property
    def params(self) -> Params:
        """All draws; for EM, the maximum as the only one."""
        return (self.point if self.draws is None else self.draws.params).flat

    @property
    def described(self) -> Params:
        """`params`, but with each class's own values for unselected items where the fit has them. Not for scoring."""
        return ((self.draws and described(self.draws)) or self.params).flat

    @property
    def _lacks_unselected(self) -> bool:
        return bool(self.mixture.assumptions.common and self.draws and UNSELECTED not in self.draws.stats)

    @property
    def point(self) -> Params:
        """The maximum-likelihood estimate, or the posterior mean of a model that has none."""
        return self.params.mean() if self.maximum is None else self.maximum

    @property
    def shares(self) -> pd.DataFrame:
        """Each class's share of the population, over all groups or waves: estimate, sd, lower, upper."""
        return pd.DataFrame(tables.summarise(self.params["share"]), index=self.classes)

    @property
    def profiles(self) -> pd.DataFrame:
        """A long table: class, item, parameter (a category, "mean", "sd" and so on), estimate, sd, lower, upper.

        With `free=` it begins with the group or wave, and has every item for each.
        """
        table, codebook = self.profiles_by_copy, self.mixture.codebook
        if not codebook.copies:
            return table
        items, levels = zip(*(codebook.copies.get(name, (name, -1)) for name in table["item"].tolist()))
        parts = [table.assign(item=items)[np.isin(levels, (-1, at))] for at in range(len(codebook.levels))]
        return pd.concat(parts, keys=self._levels).reset_index(0).reset_index(drop=True)

    @property
    def profiles_by_copy(self) -> pd.DataFrame:
        # Each parameter once, with a free item's group or wave in its name.
        (labels, values), codebook = self.mixture.profile(self.described), self.mixture.codebook
        place = {codebook.names[j]: at for at, j in enumerate(codebook.columns.T.ravel())}
        order = sorted(range(len(labels)), key=lambda at: place[labels[at][0]])
        items, parameters = map(list, zip(*(labels[at] for at in order)))
        table = tables.by_class_and_label(values[..., order], self.classes, {"item": items, "parameter": parameters})
        if self._lacks_unselected:
            # The interval of a value held equal in all classes says nothing of any one class.
            table.loc[table["item"].isin(self.mixture.assumptions.common), ["sd", "lower", "upper"]] = np.nan
        return table

    @property
    def coefficients(self) -> pd.DataFrame:
        """For `covariates=`: log odds of each class (at the first wave) against the first, with odds ratios."""
        design = self.mixture.codebook.design
        if design is None:
            raise AttributeError("This model has no covariates of the class. Use covariates= or bayesmix.covariates.")
        draws = self.mixture.reported(self.params)["coefficient"][1]
        return tables.log_odds_table(draws, self.classes, list(design.terms), reference=0)

    @property
    def listings(self) -> dict[str, pd.DataFrame]:
        """Those of `thresholds`, `tails`, `associations` and `direct_effects` that the model has."""
        return {name: tables.listed(own) for name, own in self.mixture.listings(self.params).items()}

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
    def associations(self) -> pd.DataFrame:
        """For `dependent=`: log odds ratios within a class, of an answer against the first or of one step up."""
        return tables.with_odds_ratios(self._listing("associations", "dependent="))

    @property
    def direct_effects(self) -> pd.DataFrame:
        """For `direct=`: the change for one unit of a term, in log odds or in a continuous item's own units."""
        return self._listing("direct_effects", "direct=")

    @property
    def relevance(self) -> pd.DataFrame:
        """For `select_items=True`: is each item `selected`, and how strong is the evidence?

        `bic_gain` is how far BIC falls when the item differs between classes, holding memberships fixed; it
        decides the selection. `probability` is that of any difference, small ones included, at even prior odds.
        `evidence` grades those odds in favour of the decision, and is "none" where they are against it.
        """
        if not self.model.select_items:
            raise AttributeError("Relevance needs a model with select_items=True.")
        return relevance_table(self.mixture, self.point, self.margins, self.criteria, self.data_summary.n_missing)

    @cached_property
    def idata(self) -> "xr.DataTree":
        """The relabelled draws for ArviZ and PyMC, and the maximum-likelihood estimates."""
        from bayesmix.results.trees import as_tree

        return as_tree(self)

    @property
    def marks(self) -> pd.Series:
        """For each class, the answers in which it differs most from the others."""
        marks = self._portrait.marks() if self.model.n_classes > 1 else [""]
        return pd.Series(marks, index=self.classes, name="marked by")

    @property
    def _portrait(self) -> Portrait:
        return Portrait(self.mixture, self.described)

    def named(self, names: "Sequence[str] | Mapping[Any, Any] | Fit") -> "Fit":
        """A copy whose classes carry these names everywhere.

        Args:
            names: a list in the classes' order, or `{class: name}` for some. That order follows size, which can
                differ between fits; the other two forms follow what a class is like. `{name: {item: answer}}` gives
                each name to the class most like its description, where an answer may also be "high" or "low".
                Another fit gives its names to the nearest classes.
        """
        if isinstance(names, Fit):
            if names.class_names is None:
                raise ValueError("The other fit's classes have no names.")
            found = self._portrait.matched(names._portrait, names.class_names)
            names = [found.get(k, str(k + 1)) for k in range(self.model.n_classes)]
        elif isinstance(names, Mapping) and any(isinstance(own, Mapping) for own in names.values()):
            found = self._portrait.described(names)
            names = [found.get(k, str(k + 1)) for k in range(self.model.n_classes)]
        elif isinstance(names, Mapping):
            if unknown := [key for key in names if key not in self.classes]:
                raise ValueError(f"There is no class {listing(unknown)}; the classes are {listing(self.classes)}.")
            names = [names.get(label, label) for label in self.classes]
        texts = (names,) if isinstance(names, str) else tuple(map(str, names))
        if len(texts) != len(self.classes) or len(set(texts)) < len(texts):
            raise ValueError(f"Give {len(self.classes)} different names, not {listing(texts)}.")
        return dataclasses.replace(self, class_names=texts)

    def predict_proba(self, data: Table, *, n_jobs: int | None = None, progress: bool = True) -> pd.DataFrame:
        """Each row's class probabilities, averaged over the posterior. NaN for a row with no answer.

        Here and in `predict` and `membership`, an `LTA` has a row for each person at each wave, missed ones too.
        """
        frame = as_frame(data)
        scored = self._score(frame, False, n_jobs, progress)
        return pd.DataFrame(scored[:, 0], index=self.mixture.codebook.index(frame), columns=self.classes)

    def predict(self, data: Table, *, n_jobs: int | None = None, progress: bool = True) -> pd.Series:
        """Each row's most probable class. Missing for a row with no answer."""
        probabilities = self.predict_proba(data, n_jobs=n_jobs, progress=progress)
        return scoring.modal_classes(probabilities.to_numpy(), self.classes, probabilities.index)

    def membership(self, data: Table, *, n_jobs: int | None = None, progress: bool = True) -> pd.DataFrame:
        """Each row's `class` with its `probability`, `lower` and `upper`, then those three for every class."""
        frame = as_frame(data)
        scored = self._score(frame, True, n_jobs, progress)
        return scoring.membership_table(scored, self.classes, self.mixture.codebook.index(frame))

    def outliers(self, data: Table) -> pd.Series:
        """Whether each row's continuous answers are farther from every class than chance allows among so many."""
        frame = as_frame(data)
        encoded = rows.to_score(self.mixture, self.data_summary, frame)
        flagged = np.zeros(len(encoded), bool)
        if encoded.usable.any():
            sample = Sample.collapse(encoded)
            flagged = outlying(self.mixture, self.params.mean(), sample)[sample.pattern_of] & encoded.usable
        return pd.Series(flagged, index=self.mixture.codebook.index(frame), name="outlier")

    def _score(self, frame: pd.DataFrame, intervals: bool, n_jobs: int | None, progress: bool) -> np.ndarray:
        encoded = rows.to_score(self.mixture, self.data_summary, frame)
        return scoring.score(self.mixture, self.params, encoded, intervals, n_jobs, "Scoring" if progress else None)

    def encode(self, data: Table) -> tuple[Rows, RowWeights]:
        """The rows under this fit's codebook, with the counts and weights of the columns that the fit used."""
        return rows.as_fitted(self.mixture, self.data_summary, as_frame(data))

    def patterns(self, data: Table) -> Sample:
        """The data's response patterns, counted and weighted as in the fit."""
        return Sample.collapse(*self.encode(data))

    def to_arviz(self, data: Table) -> "xr.DataTree":
        """`idata` with what `az.loo`, `az.psense_summary` and the prior and predictive plots need.

        It adds the observed data, one log-likelihood a person, the log prior, draws from the prior, and replicated
        answers, which are thinned if they are very many. A model changed in PyMC gets no draws from the prior.
        """
        from bayesmix.results.trees import with_people

        if self.draws is None:
            raise ValueError('An EM fit has no draws. Refit with method="nuts".')
        return with_people(self, *rows.as_people(*self.encode(data)))

    def build(self, data: Table) -> "pm.Model":
        """The PyMC model of any rows, read with this fit's categories, scaling and selected items.

        Use it to give `idata` to PyMC with other data than the fitted, for which `Model.build` would scale anew.
        """
        from bayesmix.definition import define

        if self.is_changed:
            raise ValueError("This fit's model was changed in PyMC, so it cannot be built again. Use your own.")
        frame = as_frame(data)
        counts = self.data_summary.sources.get("counts")
        encoded = rows.to_score(self.mixture, self.data_summary, frame)
        weights = self.mixture.codebook.weights(frame, row_weights(frame, counts if counts in frame else None))
        return define(self.mixture, rows.as_people(encoded, weights.among(encoded.usable))[0])

    def save(self, path: PathLike) -> None:
        """Write one netCDF file, which `bayesmix.load` reads back."""
        container.write(path, "fit", saved.to_groups(self, "fit"))

    @property
    def has_unchecked_intervals(self) -> bool:
        """Whether this is an ADVI fit that version 0.1 saved."""
        return self.settings.is_variational and bool(self.draws and INTERVAL_MASS not in self.draws.stats)

    @property
    def caveats(self) -> list[str]:
        """What to keep in mind when reading the intervals."""
        conditions = {
            "An EM fit has point estimates only.": self.draws is None,
            UNCHECKED: self.has_unchecked_intervals,
            "Intervals are conditional on the selection of items.": self.model.select_items and bool(self.draws),
            "Scoring treats unselected items as common to all classes; their profiles come from a second run with "
            "every item free.": bool(self.draws and UNSELECTED in self.draws.stats),
            "Unselected items show their overall values, with no intervals: the classes may still differ a little "
            "on them.": self._lacks_unselected,
            "Every item is free, so classes are matched only by likeness, and need not mean the same throughout.": (
                self.model.n_classes > 1 and len(self.mixture.codebook.copies) == len(self.mixture.codebook.names)
            ),
            "Profiles are those of a person with average covariates.": bool(self.mixture.codebook.direct),
            "Class probabilities come from a person's answers, not from what was added about them in PyMC.": bool(
                self.extension and self.extension.involves_people
            ),
        }
        return [caveat for caveat, applies in conditions.items() if applies]

    def sections(self) -> list[Section]:
        head = f"{self.label}, fitted by {self.method.upper()} ({self.engine} engine, seed {self.settings.seed})."
        sections: list[Section] = [" ".join([head, *self.caveats]), *self.data_summary.sections()]
        sections += [
            "Class shares" + ", averaged over the waves" * bool(self.mixture.codebook.waves),
            self.shares.dropna(axis=1),
            *self.structure_sections(),
            *tables.marked(self.marks),
            "Profiles",
            tables.wide(self.profiles_by_copy, "class"),
        ]
        if self.mixture.codebook.design is not None:
            sections += ["Log odds against the first class", self.coefficients.dropna(axis=1)]
        sections += tables.titled(self.listings)
        if self.model.select_items:
            sections += ["Item relevance", self.relevance]
        return [*sections, *self.diagnostics.sections()]
