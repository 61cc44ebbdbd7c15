"""The result of fitting one model, by any method."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmix.core.params import Params
from bayesmix.data.coding.questions import as_texts
from bayesmix.data.frames import Name, Table, as_frame
from bayesmix.data.people.noun import Noun
from bayesmix.data.people.rows import Rows
from bayesmix.data.people.sample import Sample
from bayesmix.data.people.summary import DataSummary
from bayesmix.data.people.weights import RowWeights
from bayesmix.display import Displayed, Section
from bayesmix.errors import class_warning, listing, suggestion
from bayesmix.inference.advi import WALKER
from bayesmix.inference.draws import Draws
from bayesmix.inference.settings import Settings
from bayesmix.inference.standard_errors import Probes
from bayesmix.mixture import Mixture
from bayesmix.results import membership, printout, rows, saved, scoring, tables
from bayesmix.results.diagnostics import Diagnostics
from bayesmix.results.fitted_people import FittedPeople
from bayesmix.results.names import Portrait
from bayesmix.results.outliers import outlying
from bayesmix.results.relevance import relevance_table
from bayesmix.results.shares_by import shares_by
from bayesmix.results.specification import Extension, Specification
from bayesmix.results.structured import Structured
from bayesmix.results.trait_scores import trait_scores
from bayesmix.storage import container
from bayesmix.storage.output import PathLike

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr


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
        level: that of its intervals; see `at_level`.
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
    probes: Probes | None = None
    level: float = tables.LEVEL

    @property
    def method(self) -> str:
        """How it was fitted: "nuts", "em" and so on."""
        return self.settings.method

    @property
    def engine(self) -> str:
        """What evaluated the model: "kernel", or "pymc" for the PyMC model itself."""
        return self.settings.engine

    @property
    def is_approximate(self) -> bool:
        # Whether the draws are ADVI's with no correction, as all were that versions before 0.3 saved.
        return self.settings.is_variational and self.draws is not None and WALKER not in self.draws.stats

    @property
    def is_changed(self) -> bool:
        return bool(self.extension and self.extension.changes)

    def fitted_people(self, people: Rows) -> FittedPeople:
        # What the user's own log_joint says of these people.
        if self.extension is None or self.extension.people is None:
            raise ValueError(
                "This fit does not know anyone's likelihood or class probabilities, which your changes in PyMC may "
                "alter. To have them, put all that concerns people into log_joint with pm.do, rather than into a "
                "Potential or an observed variable. They come with the fit that from_pymc returns, and are not saved."
            )
        self.extension.people.require_same(people)
        return self.extension.people

    @property
    def label(self) -> str:
        """A short name, such as "LCA(3)"."""
        return f"{self.model.label} with changes in PyMC" if self.is_changed else self.model.label

    @cached_property
    def noun(self) -> Noun:
        # Puts the user's word for the rows into a sentence about people.
        summary, changes = self.data_summary, self.extension and self.extension.changes
        return Noun(summary.rows).sparing(self.model, self.mixture.codebook, summary, self.class_names, changes)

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

        Example:
            >>> data = bm.datasets.load("carcinoma")
            >>> fit = bm.LCA(2).fit(data, "em", seed=1)
            >>> fit.named({"Carcinoma": {"A": 2}, "Clear": {"A": 1}}).classes.tolist()
            ['Carcinoma', 'Clear']
        """
        texts = tuple(map(str, self._names_in_order(names)))
        if len(texts) != len(self.classes) or len(set(texts)) < len(texts):
            raise ValueError(f"Give {len(self.classes)} different names, not {listing(texts)}.")
        flags: dict[str, str] = {
            flag: class_warning(sentence, classes=texts) for flag, sentence in self.diagnostics.flags.items()
        }
        diagnostics = dataclasses.replace(self.diagnostics, flags=flags)
        return dataclasses.replace(self, class_names=texts, diagnostics=diagnostics)

    def _names_in_order(self, names: "Sequence[str] | Mapping[Any, Any] | Fit") -> Sequence[Any]:
        if isinstance(names, Fit):
            if names.class_names is None:
                raise ValueError("The other fit's classes have no names.")
            by_position = self._portrait.matched(names._portrait, names.class_names)
        elif not isinstance(names, Mapping):
            return [names] if isinstance(names, str) else names
        elif any(isinstance(value, Mapping) for value in names.values()):
            by_position = self._portrait.described(names)
        elif unknown := [key for key in names if key not in self.classes]:
            raise ValueError(f"There is no class {listing(unknown)}; the classes are {listing(self.classes)}.")
        else:
            return [names.get(label, label) for label in self.classes]
        return [by_position.get(k, k + 1) for k in range(self.model.n_classes)]

    def labelled(self, labels: Mapping[Any, str]) -> "Fit":
        """A copy whose journal tables, reports and figures show these texts in place of the columns' names.

        Args:
            labels: a text for any columns: items, covariates, outcomes or groups.

        Example:
            >>> data = bm.datasets.load("carcinoma")
            >>> fit = bm.LCA(2).fit(data, "em", seed=1)
            >>> fit.labelled({"A": "First pathologist"}).labels
            {'A': 'First pathologist'}
        """
        texts, known = as_texts(labels), list(map(str, self.mixture.codebook.columns_read))
        if texts and texts.keys().isdisjoint([*known, *self.labels]):
            raise ValueError(f"The model has no column {listing(texts)}. {suggestion(next(iter(texts)), known)}")
        summary = dataclasses.replace(self.data_summary, labels=self.labels | texts)
        return dataclasses.replace(self, data_summary=summary)

    def predict_proba(self, data: Table, *, n_jobs: int | None = None, progress: bool = True) -> pd.DataFrame:
        """Each row's class probabilities, averaged over the posterior. NaN for a row with no answer.

        Here and in `predict` and `membership`, an `LTA` has a row for each person at each wave, missed ones too.

        Example:
            >>> data = bm.datasets.load("carcinoma")
            >>> fit = bm.LCA(2).fit(data, "em", seed=1)
            >>> fit.predict_proba(data).iloc[0].round(2).tolist()
            [0.0, 1.0]
        """
        frame = as_frame(data)
        scored = self._score(frame, None, n_jobs, progress)
        return pd.DataFrame(scored[:, 0], index=self.mixture.codebook.index(frame), columns=self.classes)

    def predict(self, data: Table, *, n_jobs: int | None = None, progress: bool = True) -> pd.Series:
        """Each row's most probable class. Missing for a row with no answer.

        Example:
            >>> data = bm.datasets.load("carcinoma")
            >>> fit = bm.LCA(2).fit(data, "em", seed=1)
            >>> fit.predict(data).value_counts().sort_index().tolist()
            [59, 59]
        """
        probabilities = self.predict_proba(data, n_jobs=n_jobs, progress=progress)
        return scoring.modal_classes(probabilities.to_numpy(), self.classes, probabilities.index)

    def membership(
        self, data: Table, *, level: float | None = None, n_jobs: int | None = None, progress: bool = True
    ) -> pd.DataFrame:
        """Each row's `class` with its `probability`, `lower` and `upper`, then those three for every class.

        Example:
            >>> data = bm.datasets.load("carcinoma")
            >>> fit = bm.LCA(2).fit(data, "em", seed=1)
            >>> list(fit.membership(data))[:4]
            ['class', 'probability', 'lower', 'upper']
        """
        frame = as_frame(data)
        scored = self._score(frame, self.at_level(level).level, n_jobs, progress)
        return scoring.membership_table(scored, self.classes, self.mixture.codebook.index(frame))

    def membership_draws(
        self, data: Table, draws: int = 200, *, n_jobs: int | None = None, progress: bool = True
    ) -> "xr.DataArray":
        """Each row's class probabilities under each of `draws` draws from the posterior, or under all if it has fewer.

        Its dimensions are draw, person and class; an `LTA` has wave before class. NaN for a row with no answer.
        Here and in `draw_classes`, `coclustering` and `shares_by`, bootstrap refits stand in for an EM fit's draws.

        Example:
            >>> data = bm.datasets.load("carcinoma")
            >>> fit = bm.LCA(3).fit(data, "gibbs", seed=1)
            >>> dict(fit.membership_draws(data, draws=100).sizes)
            {'draw': 100, 'person': 118, 'class': 3}
        """
        return membership.membership_draws(membership.Scorer(self, as_frame(data), draws, None, n_jobs, progress))

    def draw_classes(
        self, data: Table, draws: int = 20, *, seed: int | None = None, n_jobs: int | None = None, progress: bool = True
    ) -> pd.DataFrame:
        """Plausible values: people x draws of class labels, each column under another draw of the parameters.

        A column is one joint draw for everyone, so a person's waves, and a school's pupils, go together as the model
        says. The rows are those of `predict`, except that a row with `counts=` is repeated for each of its people.
        The `seed` follows from the fit's if None.

        Example:
            >>> data = bm.datasets.load("carcinoma")
            >>> fit = bm.LCA(3).fit(data, "gibbs", seed=1)
            >>> sizes = (fit.draw_classes(data, draws=1000, seed=1) == 3).sum()
            >>> print(f"{sizes.mean():.0f} slides, give or take {sizes.std():.0f}")
            19 slides, give or take 3
        """
        return membership.draw_classes(membership.Scorer(self, as_frame(data), draws, seed, n_jobs, progress))

    def coclustering(
        self, data: Table, draws: int = 1000, *, n_jobs: int | None = None, progress: bool = True
    ) -> pd.DataFrame:
        """Rows x rows: the probability that two are in the same class, which does not depend on the classes' labels.

        The rows are those of `predict`.

        Example:
            >>> data = bm.datasets.load("carcinoma")
            >>> fit = bm.LCA(3).fit(data, "gibbs", seed=1)
            >>> fit.coclustering(data).iloc[0, [1, -1]].round(1).tolist()
            [1.0, 0.0]
        """
        return membership.coclustering(membership.Scorer(self, as_frame(data), draws, None, n_jobs, progress))

    def shares_by(
        self,
        data: Table,
        column: Name,
        *,
        level: float | None = None,
        correction: str = "two-step",
        draws: int = 400,
        seed: int | None = None,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> pd.DataFrame:
        """Each class's share of the population with each value of a column, under the fit's weights and design.

        Args:
            data: the table with the items and the column.
            column: any column of a few values. Rows that lack it are left out.
            level: that of the intervals; the fit's if None.
            correction: "two-step" estimates each value's shares from its people's answers, so that differences do not
                shrink. "none" counts drawn classes, which is right for a column made from the items, such as a band of
                their sum. A column that is in the model needs no correction, and gets none.
            draws: draws of the parameters to pool over.
            seed: follows from the fit's seed if None.

        Returns:
            A long table: the column, an LTA's wave, class, estimate, sd, lower, upper, and the people `n`.

        Example:
            >>> data = bm.datasets.load("cheating")
            >>> fit = bm.LCA(2, data.attrs["items"]).fit(data, "gibbs", seed=1)
            >>> fit.shares_by(data, "GPA").query("`class` == 2")["estimate"].round(1).tolist()
            [0.3, 0.2, 0.1, 0.1, 0.1]
        """
        scorer = membership.Scorer(self.at_level(level), as_frame(data), draws, seed, n_jobs, progress)
        return shares_by(scorer, column, correction)

    def trait_scores(self, data: Table, *, level: float | None = None, n_jobs: int | None = None) -> pd.DataFrame:
        """For `traits=`: a row for each person and `trait`, with its estimate, sd, lower and upper.

        A trait is a person's place within their class, in SDs. The interval allows for doubt about the class and,
        unless the fit is by EM, about the parameters.

        Example:
            >>> data = bm.datasets.load("iris").drop(columns="species")
            >>> fit = bm.LPA(3, traits=1).fit(data, "em", seed=1)
            >>> list(fit.trait_scores(data))
            ['trait', 'estimate', 'sd', 'lower', 'upper']
        """
        if self.mixture.traits is None:
            raise ValueError("This fit has no traits. They come with traits=.")
        self.require_built_likelihood("Trait scores")
        frame = as_frame(data)
        encoded, index = rows.to_score(self.mixture, self.data_summary, frame), self.mixture.codebook.index(frame)
        return trait_scores(self.mixture, self.params, encoded, index, tables.ends(self.at_level(level).level), n_jobs)

    def outliers(self, data: Table) -> pd.Series:
        """Whether each row's continuous answers are farther from every class than chance allows among so many.

        Example:
            >>> data = bm.datasets.load("iris").drop(columns="species")
            >>> fit = bm.LPA(3, covariance="full-equal").fit(data, "em", seed=1)
            >>> int(fit.outliers(data).sum())
            0
        """
        self.require_built_likelihood("Outliers")
        frame = as_frame(data)
        encoded = rows.to_score(self.mixture, self.data_summary, frame)
        flagged = np.zeros(len(encoded), bool)
        if encoded.usable.any():
            sample = Sample.collapse(encoded)
            flagged = outlying(self.mixture, self.params.mean(), sample)[sample.pattern_of] & encoded.usable
        return pd.Series(flagged, index=self.mixture.codebook.index(frame), name="outlier")

    def _score(self, frame: pd.DataFrame, level: float | None, n_jobs: int | None, progress: bool) -> np.ndarray:
        encoded = rows.to_score(self.mixture, self.data_summary, frame)
        if not self.has_built_likelihood:
            people, positions = rows.as_people(*self.encode(frame))
            return scoring.placed(self.fitted_people(people).scores(level), positions, encoded)
        return scoring.score(self.mixture, self.params, encoded, level, n_jobs, "Scoring" if progress else None)

    def encode(self, data: Table) -> tuple[Rows, RowWeights]:
        # The rows under this fit's codebook, with the counts and weights of the columns that the fit used.
        return rows.as_fitted(self.mixture, self.data_summary, as_frame(data))

    def patterns(self, data: Table) -> Sample:
        # The data's response patterns, counted and weighted as in the fit.
        self.require_built_likelihood("Predictive checks, classification tables and the sensitivity to priors")
        return Sample.collapse(*self.encode(data))

    def to_arviz(self, data: Table) -> "xr.DataTree":
        """`idata` with what `az.loo`, `az.psense_summary` and the prior and predictive plots need.

        It adds the observed data, one log-likelihood a person, the log prior, draws from the prior, and replicated
        answers, which are thinned if they are very many. A model changed in PyMC gets no draws from the prior, and
        one with your own `log_joint` no replicated answers.

        Example:
            >>> data = bm.datasets.load("carcinoma")
            >>> fit = bm.LCA(2).fit(data, draws=200, seed=1)
            >>> "log_likelihood" in fit.to_arviz(data)
            True
        """
        from bayesmix.results.trees import with_people

        if self.draws is None:
            raise ValueError('An EM fit has no draws. Refit with method="nuts".')
        people, positions = rows.as_people(*self.encode(data))
        log_likelihoods = None if self.has_built_likelihood else self.fitted_people(people).log_likelihoods
        return with_people(self, people, positions, log_likelihoods)

    def build(self, data: Table) -> "pm.Model":
        """The PyMC model of any rows, read with this fit's categories, scaling and selected items.

        Use it to give `idata` to PyMC with other data than the fitted, for which `Model.build` would scale anew.

        Example:
            >>> data = bm.datasets.load("carcinoma")
            >>> fit = bm.LCA(2).fit(data, "em", seed=1)
            >>> len(fit.build(data.head(10)).coords["person"])
            10
        """
        from bayesmix.definition import define

        if self.is_changed:
            raise ValueError("This fit's model was changed in PyMC, so it cannot be built again. Use your own.")
        frame = as_frame(data)
        encoded = rows.to_score(self.mixture, self.data_summary, frame)
        weights = self.mixture.codebook.weights(frame, rows.any_counts(self.data_summary, frame))
        return define(self.mixture, rows.as_people(encoded, weights.among(encoded.usable))[0])

    def save(self, path: PathLike) -> None:
        """Write one netCDF file, which `bayesmix.load` reads back.

        Example:
            >>> data = bm.datasets.load("carcinoma")
            >>> fit = bm.LCA(2).fit(data, "em", seed=1)
            >>> fit.save("fit.nc")
        """
        container.write(path, "fit", saved.to_groups(self, "fit"))

    @property
    def caveats(self) -> list[str]:
        """What to keep in mind when reading the intervals."""
        return list(map(self.noun, printout.caveats(self)))

    def sections(self) -> list[Section]:
        return printout.sections(self)
