"""The model specifications: immutable, printable, and ready to `build` in PyMC or to `fit`."""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from bayesmix.data.codebook import Codebook
from bayesmix.data.formula import formula_columns
from bayesmix.data.frames import Name, Table, as_frame
from bayesmix.data.limits import MAX_CLASSES
from bayesmix.data.roles import choose_items, refuse_repeats
from bayesmix.data.sample import Sample
from bayesmix.data.summary import DataSummary
from bayesmix.data.weights import WeightSource, row_weights, source_column
from bayesmix.errors import DataError, listing, require_choice, require_count
from bayesmix.families.mixture import COVARIANCES, Mixture, describe
from bayesmix.families.priors import Priors
from bayesmix.inference.em import DEFAULT_STARTS
from bayesmix.inference.settings import Settings
from bayesmix.results.estimate import Problem, estimate
from bayesmix.results.fit import Fit
from bayesmix.tasks import resolve_seed

if TYPE_CHECKING:
    import pymc as pm

type Names = Sequence[Name] | None
type Encodings = dict[Any, tuple[Codebook, Sample, DataSummary]]


@dataclass(frozen=True, repr=False)
class Model:
    """What LCA, LPA and Mixed share.

    Attributes:
        n_classes: the number of classes, K.
        priors: the priors' settings.
        covariates: a formula such as "age + sex", for a one-step regression of class on predictors.
        select_items: find the items that do not separate the classes, and fit them as common to all.
        keep: values such as 99 that are real answers, although they look like missing codes.
    """

    n_classes: int
    _: KW_ONLY
    priors: Priors = field(default_factory=Priors)
    covariates: str | None = None
    select_items: bool = False
    keep: Sequence[float] = ()

    # The fields that name items; where one is None, it stands for every column that has no other role.
    _item_fields: ClassVar[tuple[str, ...]] = ("items",)

    if TYPE_CHECKING:

        @property
        def items(self) -> Any: ...
        @property
        def covariance(self) -> str | None: ...
        @property
        def categorical(self) -> Names: ...
        @property
        def continuous(self) -> Names: ...

    def __post_init__(self) -> None:
        require_count("n_classes", self.n_classes, most=MAX_CLASSES)
        if not isinstance(self.priors, Priors):
            raise TypeError(f"priors must be a bayesmix.Priors, not {self.priors!r}.")
        object.__setattr__(self, "n_classes", int(self.n_classes))
        object.__setattr__(self, "keep", tuple(np.atleast_1d(self.keep).astype(float).tolist()))
        for name in self._item_fields:
            if (names := getattr(self, name)) is not None:
                object.__setattr__(self, name, _as_names(names))
        refuse_repeats(self.items or ())
        if self.continuous != ():
            require_choice("covariance", self.covariance, COVARIANCES)
            if self.select_items and self.correlated:
                raise ValueError("select_items=True needs a diagonal covariance.")

    @classmethod
    def grid(cls, max_classes: int, *arguments: Any, **settings: Any) -> list[Self]:
        """The models with 1 to `max_classes` classes.

        With continuous items, each comes in all four covariance structures (the diagonal ones with
        `select_items=True`), unless `covariance=` names one or several.
        """
        require_count("max_classes", max_classes, most=MAX_CLASSES)
        variants: list[dict[str, Any]] = [{}]
        if any(setting.name == "covariance" for setting in dataclasses.fields(cls)):
            selecting = settings.get("select_items")
            usable = [name for name, (family, _) in COVARIANCES.items() if not (selecting and family.correlated)]
            variants = [{"covariance": str(name)} for name in _as_names(settings.pop("covariance", None) or usable)]
        return [cls(k, *arguments, **settings, **variant) for variant in variants for k in range(1, max_classes + 1)]

    @property
    def label(self) -> str:
        """A short name, such as "LPA(3, full-equal)"."""
        parts = [str(self.n_classes), self.covariance, "selected items" * self.select_items]
        parts.append(self.covariates and f"~ {self.covariates.lstrip('~ ')}")
        return f"{type(self).__name__}({', '.join(filter(None, parts))})"

    @property
    def correlated(self) -> bool:
        """Whether continuous items may correlate within a class."""
        return self.covariance is not None and COVARIANCES[self.covariance][0].correlated

    def as_one_gaussian(self) -> Self:
        """The same items in one class with a full covariance: the model that has no profiles."""
        changes: dict[str, Any] = {"n_classes": 1, "covariance": "full-equal", "select_items": False}
        return dataclasses.replace(self, **changes)

    def describe(self) -> list[str]:
        """The likelihood and the priors, a line each."""
        return describe(
            self.priors,
            self.covariates,
            self.categorical != (),
            self.covariance if self.continuous != () else None,
        )

    def __repr__(self) -> str:
        items = "every column" if self.items is None else listing(self.items, 12)
        return "\n  ".join([f"{self.label} of {items}", *self.describe()])

    def to_dict(self) -> dict[str, Any]:
        return {"kind": type(self).__name__, **dataclasses.asdict(self)}

    def mixture(self, codebook: Codebook, common: Iterable[Name] = ()) -> Mixture:
        return Mixture(self.n_classes, codebook, self.priors, self.covariance, frozenset(common))

    def prepare(
        self,
        data: Table,
        counts: WeightSource = None,
        weights: WeightSource = None,
        shared: Encodings | None = None,
    ) -> Problem:
        """Check and encode the data. Models of the same items reuse one encoding through `shared`."""
        frame, shared = as_frame(data), {} if shared is None else shared
        model = self._with_items(frame, [source_column(frame, source) for source in (counts, weights)])
        key = (model.categorical or (), model.continuous or (), model.covariates, model.keep)
        if key not in shared:
            per_row = row_weights(frame, counts, weights)
            codebook = Codebook.learn(frame, per_row, *key)
            rows = codebook.encode(frame, per_row.total == 0)
            sample = Sample.collapse(rows, per_row)
            sources = {"counts": counts, "weights": weights}
            shared[key] = (
                codebook,
                sample,
                DataSummary.describe(frame, codebook, rows, sample, per_row, sources),
            )
        codebook, sample, summary = shared[key]
        return Problem(model, model.mixture(codebook), sample, summary)

    def _with_items(self, frame: pd.DataFrame, weight_columns: list[Name | None]) -> Self:
        predictors = [] if self.covariates is None else formula_columns(self.covariates, frame)
        changes: dict[str, Any] = {"items": choose_items(frame, self.items, [*weight_columns, *predictors])}
        return dataclasses.replace(self, **changes) if self.items is None else self

    def build(self, data: Table, *, counts: WeightSource = None, seed: int = 0) -> "pm.Model":
        """This model of the data as an ordinary `pm.Model`, to sample, draw or extend.

        Its `person` dimension has the rows that hold an answer, in order, repeated by their counts. With
        `select_items=True`, EM chooses the items first, from `seed`.
        """
        from bayesmix.families.definition import define

        frame = as_frame(data)
        problem = self.prepare(frame, counts)
        problem.require_feasible(Settings(seed, "em"))
        mixture = estimate(problem, Settings(seed, "em"))[0].mixture if self.select_items else problem.mixture
        per_row = row_weights(frame, counts)
        rows = mixture.codebook.encode(frame, per_row.total == 0)
        repeats = per_row.among(rows.usable).counts.astype(int)
        return define(mixture, rows[np.repeat(np.arange(len(rows)), repeats)])

    def fit(
        self,
        data: Table,
        method: str = "nuts",
        *,
        seed: int | None = None,
        chains: int = 4,
        draws: int | None = None,
        tune: int | None = None,
        starts: int = DEFAULT_STARTS,
        target_accept: float | None = None,
        batch_size: int | None = None,
        counts: WeightSource = None,
        weights: WeightSource = None,
        progress: bool = True,
        n_jobs: int | None = None,
    ) -> Fit:
        """Fit the model and return a new `Fit`.

        Args:
            data: a DataFrame or array with one row a person; it is never changed.
            method: "nuts", "gibbs" (categorical items), "advi" (mean-field), "fullrank_advi" or "em".
            seed: the same seed gives the same result on any number of cores. Drawn and recorded if None.
            chains: Markov chains.
            draws: kept draws a chain. If None, 1,000, and a run that has not converged is made longer.
            tune: warm-up iterations a chain; 400 if None.
            starts: random EM starts; the search adds further ones around the best.
            target_accept: NUTS's acceptance rate; 0.8 if None.
            batch_size: rows a minibatch for ADVI; if None, minibatches are used above 20,000 patterns.
            counts: a column (or numbers) that says how many people each row stands for.
            weights: a column (or numbers) of sampling weights.
            progress: show progress on standard error.
            n_jobs: cores to use; all if None.
        """
        settings = Settings(resolve_seed(seed), method, chains, draws, tune, starts, target_accept, batch_size)
        return estimate(self.prepare(data, counts, weights), settings, n_jobs=n_jobs, progress=progress)[0]


def _as_names(names: Iterable[Any] | str) -> tuple[Name, ...]:
    plain = tuple(
        name.item() if isinstance(name, np.generic) else name for name in ([names] if isinstance(names, str) else names)
    )
    if odd := [name for name in plain if not isinstance(name, str | int | float)]:
        raise DataError(f"Column names must be text or numbers, not {listing(odd)}. Rename the columns.")
    return plain


@dataclass(frozen=True, repr=False)
class LCA(Model):
    """Latent class analysis: categorical items, independent within each class.

    `items` defaults to every column that is not a count, weight or covariate.
    """

    items: Names = None
    covariance: ClassVar[None] = None
    continuous: ClassVar[tuple[()]] = ()

    @property
    def categorical(self) -> Names:
        return self.items


@dataclass(frozen=True, repr=False)
class LPA(Model):
    """Latent profile analysis: continuous items, Gaussian within each class.

    `covariance` is "diagonal-equal", "diagonal-varying", "full-equal" or "full-varying".
    """

    items: Names = None
    covariance: str = "diagonal-equal"
    categorical: ClassVar[tuple[()]] = ()

    @property
    def continuous(self) -> Names:
        return self.items


@dataclass(frozen=True, repr=False)
class Mixed(Model):
    """Categorical and continuous items in one model; the two groups are independent within each class."""

    categorical: Sequence[Name] = ()
    continuous: Sequence[Name] = ()
    covariance: str = "diagonal-equal"
    _item_fields: ClassVar[tuple[str, ...]] = ("categorical", "continuous")

    @property
    def items(self) -> tuple[Name, ...]:
        return (*self.categorical, *self.continuous)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.items:
            raise ValueError("Mixed needs its items named: categorical=[...], continuous=[...].")


def model_from_dict(saved: dict[str, Any]) -> Model:
    fields: dict[str, Any] = saved | {"priors": Priors(**saved["priors"])}
    return {kind.__name__: kind for kind in (LCA, LPA, Mixed)}[fields.pop("kind")](**fields)
