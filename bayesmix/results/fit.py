"""The result of fitting one model, by any method."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pandas as pd

from bayesmix.data.codebook import Codebook
from bayesmix.data.frames import Name, Table, as_frame
from bayesmix.data.output import PathLike
from bayesmix.data.sample import Rows, Sample
from bayesmix.data.summary import DataSummary
from bayesmix.data.weights import RowWeights, row_weights
from bayesmix.display import Displayed, Section
from bayesmix.errors import DataError, listing
from bayesmix.families.mixture import Mixture
from bayesmix.inference.draws import Draws, spread_out
from bayesmix.inference.settings import Settings
from bayesmix.results import scoring, storage, tables
from bayesmix.results.diagnostics import Diagnostics

if TYPE_CHECKING:
    import xarray as xr


class Specification(Protocol):
    """What results need to know of a model."""

    @property
    def n_classes(self) -> int: ...
    @property
    def items(self) -> tuple[Name, ...] | None: ...
    @property
    def covariance(self) -> str | None: ...
    @property
    def select_items(self) -> bool: ...
    @property
    def label(self) -> str: ...
    def describe(self) -> list[str]: ...
    def to_dict(self) -> dict[str, Any]: ...
    def mixture(self, codebook: Codebook, common: Iterable[Name] = ()) -> Mixture: ...


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Displayed):
    """A fitted model. It holds no respondent's row, so whatever needs rows takes `data`.

    Attributes:
        model: the specification, with its items named.
        settings: the method, seed and run length that were used.
        criteria: log-likelihood, information criteria and entropy, named as in a comparison's table.
        diagnostics: `.converged`, `.problems`, R-hat and ESS.
        data_summary: how many people were used, and what was read as missing.
        versions: the software that made the fit.
    """

    model: Specification
    mixture: Mixture
    settings: Settings
    maximum: np.ndarray
    draws: Draws | None
    criteria: pd.Series
    diagnostics: Diagnostics
    data_summary: DataSummary
    versions: dict[str, str]
    margins: np.ndarray | None = None
    class_names: tuple[str, ...] | None = None

    @property
    def method(self) -> str:
        return self.settings.method

    @property
    def classes(self) -> pd.Index:
        """The classes' labels, largest class first: 1..K, or the names given to `named`."""
        return pd.Index(self.class_names or list(range(1, self.model.n_classes + 1)), name="class")

    @property
    def values(self) -> np.ndarray:
        """All draws x classes x width; the maximum as the only one for EM."""
        return self.maximum[None] if self.draws is None else self.draws.flat

    @property
    def shares(self) -> pd.DataFrame:
        """Each class's share of the population: estimate, sd, lower, upper."""
        return pd.DataFrame(tables.summarise(self.values[..., 0]), index=self.classes)

    @property
    def profiles(self) -> pd.DataFrame:
        """A long table: class, item, parameter (a category, "mean" or "sd"), estimate, sd, lower, upper."""
        labels, values = self.mixture.profile(self.values)
        items, parameters = map(list, zip(*labels))
        return tables.by_class_and_label(values, self.classes, {"item": items, "parameter": parameters})

    @property
    def coefficients(self) -> pd.DataFrame:
        """For a model with `covariates=`: log odds of each class against the first, with odds ratios."""
        design = self.mixture.codebook.design
        if design is None:
            raise AttributeError("This model has no covariates. Use covariates= or bayesmix.covariates.")
        draws = self.mixture.variables(self.values)["coefficient"][1]
        return tables.log_odds_table(draws, self.classes, list(design.terms), reference=0)

    @property
    def relevance(self) -> pd.DataFrame:
        """For `select_items=True`: is each item `selected`, and how strong is the evidence?

        `bic_gain` is how far BIC falls when the item differs between classes, holding memberships fixed;
        `probability` is that as a posterior probability at even prior odds.
        """
        if not self.model.select_items:
            raise AttributeError("Relevance needs a model with select_items=True.")
        names = pd.Index(self.mixture.codebook.names, name="item")
        gain = np.full(len(names), np.nan) if self.margins is None else 2 * self.margins
        grades = ["weak", "positive", "strong", "very strong"]
        return pd.DataFrame(
            {
                "selected": gain > 0,
                "bic_gain": gain,
                "probability": 0.5 + 0.5 * np.tanh(gain / 4),
                "evidence": pd.cut(np.abs(gain), [0, 2, 6, 10, np.inf], labels=grades, include_lowest=True),
            },
            index=names,
        )

    @cached_property
    def idata(self) -> "xr.DataTree":
        """The relabelled draws for ArviZ, and the maximum-likelihood estimates, on the user's scale."""
        from bayesmix.results.trees import as_tree

        return as_tree(self.mixture, self.maximum, self.draws, self.classes)

    def named(self, names: Sequence[str] | Mapping[Any, str]) -> "Fit":
        """A copy whose classes carry these names everywhere: all in order, or some as {class: name}."""
        if isinstance(names, Mapping):
            if unknown := [key for key in names if key not in self.classes]:
                raise ValueError(f"There is no class {listing(unknown)}; the classes are {listing(self.classes)}.")
            names = [names.get(label, label) for label in self.classes]
        texts = (names,) if isinstance(names, str) else tuple(map(str, names))
        if len(texts) != len(self.classes) or len(set(texts)) < len(texts):
            raise ValueError(f"Give {len(self.classes)} different names, not {listing(texts)}.")
        return dataclasses.replace(self, class_names=texts)

    def predict_proba(self, data: Table, *, n_jobs: int | None = None, progress: bool = True) -> pd.DataFrame:
        """Each row's class probabilities, averaged over the posterior. NaN for a row with no answer."""
        frame = as_frame(data)
        scored = scoring.score(
            self.mixture,
            self.values,
            self._rows_to_score(frame),
            False,
            n_jobs,
            "Scoring" if progress else None,
        )
        return pd.DataFrame(scored[:, 0], index=frame.index, columns=self.classes)

    def predict(self, data: Table, *, n_jobs: int | None = None, progress: bool = True) -> pd.Series:
        """Each row's most probable class. Missing for a row with no answer."""
        probabilities = self.predict_proba(data, n_jobs=n_jobs, progress=progress)
        return scoring.modal_classes(probabilities.to_numpy(), self.classes, probabilities.index)

    def membership(self, data: Table, *, n_jobs: int | None = None, progress: bool = True) -> pd.DataFrame:
        """Each row's `class` with its `probability`, `lower` and `upper`, then those three for every class."""
        frame = as_frame(data)
        scored = scoring.score(
            self.mixture,
            self.values,
            self._rows_to_score(frame),
            True,
            n_jobs,
            "Scoring" if progress else None,
        )
        return scoring.membership_table(scored, self.classes, frame.index)

    def encode(self, data: Table) -> tuple[Rows, RowWeights]:
        """The rows under this fit's codebook, with the counts and weights of the columns that the fit used."""
        frame, sources = as_frame(data), self.data_summary.sources
        for role, name in sources.items():
            if name is None:
                raise DataError(
                    f"This fit's {role} were bare numbers, so they cannot be found in the data again. "
                    f"Put them in a column and refit with {role}= its name."
                )
        weights = row_weights(frame, sources.get("counts"), sources.get("weights"))
        rows = self.mixture.codebook.encode(frame, weights.total == 0)
        return rows, weights.among(rows.usable)

    def _rows_to_score(self, frame: pd.DataFrame) -> Rows:
        """New data need no counts or weights, but where they have them, a zero still excuses an unseen answer."""
        sources = [name for name in self.data_summary.sources.values() if name in frame.columns]
        return self.mixture.codebook.encode(frame, frame[sources].isin([0]).any(axis=1).to_numpy())

    def sample(self, data: Table) -> Sample:
        """The data's response patterns, counted and weighted as in the fit."""
        return Sample.collapse(*self.encode(data))

    def plausible_values(self, sample: Sample, count: int, seed: int, n_jobs: int | None = None) -> np.ndarray:
        """At most `count` draws x classes x width; for an EM fit, bootstrap refits to `sample`."""
        if self.draws is not None:
            return spread_out(self.draws.flat, count)
        from bayesmix.inference.bootstrap import bootstrap_refits

        return bootstrap_refits(self.mixture, sample, self.maximum, count, seed, n_jobs)

    def to_arviz(self, data: Table) -> "xr.DataTree":
        """`idata` with the observed data and one log-likelihood a person, so that `az.loo` works on it."""
        from bayesmix.results.trees import with_people

        if self.draws is None:
            raise ValueError('An EM fit has no draws. Refit with method="nuts".')
        rows, weights = self.encode(data)
        if np.ptp(weights.sampling[weights.counts > 0]) > 0:
            raise DataError("ArviZ would ignore the sampling weights. fit.criteria has the weighted LOO and WAIC.")
        positions = np.repeat(np.arange(len(rows)), weights.counts.astype(int))
        return with_people(self.idata, self.mixture, self.draws, rows[positions], positions)

    def save(self, path: PathLike) -> None:
        """Write one netCDF file, which `bayesmix.load` reads back."""
        storage.write(path, "fit", {"/fit": self.to_dataset()})

    def to_dataset(self) -> "xr.Dataset":
        """The saved form. Values are stored as the kernel uses them, so scores come back to the last bit."""
        variables: dict[str, Any] = {"maximum": (("latent_class", "column"), self.maximum)}
        if self.draws is not None:
            variables["draws"] = (("chain", "draw", "latent_class", "column"), self.draws.values)
            variables |= {f"stat_{name}": stat for name, stat in self.draws.labelled_stats.items()}
        if self.margins is not None:
            variables["margins"] = (("item",), self.margins)
        codebook = self.mixture.codebook
        description = {
            "model": self.model.to_dict(),
            "codebook": codebook.to_dict(),
            "common": [name for name in codebook.names if name in self.mixture.common],
            "settings": dataclasses.asdict(self.settings),
            "criteria": self.criteria.to_dict(),
            "diagnostics": dataclasses.asdict(self.diagnostics),
            "data_summary": dataclasses.asdict(self.data_summary),
            "versions": self.versions,
            "class_names": self.class_names,
        }
        return storage.described(variables, description)

    @classmethod
    def from_dataset(cls, saved: Any, rebuild_model: Callable[[dict[str, Any]], Specification]) -> "Fit":
        description = storage.description(saved)
        model = rebuild_model(description["model"])
        mixture = model.mixture(Codebook.from_dict(description["codebook"]), description["common"])
        arrays = {name: np.ascontiguousarray(variable.values) for name, variable in saved.data_vars.items()}
        # Compiled code trusts these shapes.
        if any(
            arrays[name].shape[-2:] != (model.n_classes, mixture.width) for name in arrays.keys() & {"maximum", "draws"}
        ):
            raise ValueError("The saved values do not match the saved model.")
        stats = {name.removeprefix("stat_"): stat for name, stat in arrays.items() if name.startswith("stat_")}
        return cls(
            model=model,
            mixture=mixture,
            settings=Settings(**description["settings"]),
            maximum=arrays["maximum"],
            draws=Draws(arrays["draws"], stats) if "draws" in arrays else None,
            criteria=pd.Series(description["criteria"], dtype=float),
            diagnostics=Diagnostics(**description["diagnostics"]),
            data_summary=DataSummary(**description["data_summary"]),
            versions=description["versions"],
            margins=arrays.get("margins"),
            class_names=description["class_names"] and tuple(description["class_names"]),
        )

    @property
    def caveats(self) -> list[str]:
        """What to keep in mind when reading the intervals."""
        conditions = {
            "An EM fit has point estimates only.": self.draws is None,
            "Mean-field ADVI's intervals are too narrow; use NUTS to report them.": self.method == "advi",
            "Intervals are conditional on the selection of items.": self.model.select_items and bool(self.draws),
        }
        return [caveat for caveat, applies in conditions.items() if applies]

    def sections(self) -> list[Section]:
        head = f"{self.model.label}, fitted by {self.method.upper()} (seed {self.settings.seed})."
        sections: list[Section] = [" ".join([head, *self.caveats]), *self.data_summary.sections()]
        sections += [
            "Class shares",
            self.shares.dropna(axis=1),
            "Profiles",
            tables.wide_profiles(self.profiles),
        ]
        if self.mixture.codebook.design is not None:
            sections += ["Log odds against the first class", self.coefficients.dropna(axis=1)]
        if self.model.select_items:
            sections += ["Item relevance", self.relevance]
        return [*sections, *self.diagnostics.sections()]
