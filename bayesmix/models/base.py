"""What all model specifications share. They are immutable, printable, and ready to `build` in PyMC or to `fit`."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from bayesmix.core.assumptions import Assumptions
from bayesmix.core.priors import Priors
from bayesmix.core.statements import Statements, as_rows
from bayesmix.data.codebook import Codebook
from bayesmix.data.formula import formula_columns
from bayesmix.data.frames import Name, Table, as_frame
from bayesmix.data.limits import MAX_CLASSES
from bayesmix.data.missing import as_labels, by_column, declared_in
from bayesmix.data.roles import choose_items, refuse_repeats
from bayesmix.data.sample import Sample
from bayesmix.data.summary import DataSummary
from bayesmix.data.weights import WeightSource, row_weights, source_column
from bayesmix.errors import DataError, listing, require_choice, require_count
from bayesmix.families.family import Family, Outline, families
from bayesmix.fitting import extended
from bayesmix.fitting.pipeline import estimate
from bayesmix.fitting.problem import Problem
from bayesmix.inference.em import DEFAULT_STARTS
from bayesmix.inference.settings import Settings, resolve_engine
from bayesmix.mixture import Mixture
from bayesmix.models.arguments import as_fixed, as_formulas, as_missing, as_names, as_pairs
from bayesmix.native import compilation_notice
from bayesmix.results.fit import Fit
from bayesmix.storage import schema
from bayesmix.structures.flat import Flat
from bayesmix.structures.regression import Regression
from bayesmix.tasks import resolve_seed

if TYPE_CHECKING:
    import pymc as pm

type Names = Sequence[Name] | None
type Encodings = dict[Any, tuple[Codebook, Sample, DataSummary]]

COVARIANCES = ("diagonal-equal", "diagonal-varying", "full-equal", "full-varying")
# The settings that are saved just as they are.
PLAIN_SETTINGS = ("covariates", "select_items", "keep", "known", "dependent")


@dataclass(frozen=True, repr=False)
class Model:
    """What LCA, LPA and Mixed share.

    Attributes:
        n_classes: the number of classes, K.
        priors: the priors' settings.
        covariates: a formula such as "age + sex", for a one-step regression of class on predictors.
        select_items: find the items that do not separate the classes, and fit them as common to all.
        missing: codes or words that mean no answer in the items, such as `[8, 9]`, or by column, as in
            `{"*": [9], "age": [999]}`. The fit remembers them for new data.
        keep: values such as 99 or "N/A" that are real answers, although they look like missing ones.
        fixed: item -> class -> answer -> a probability that is no parameter, as in `{"A": {1: {"pos": 1.0}}}`.
        known: a column with some people's class, as a number from 1 or a name, and blank for the rest.
        dependent: pairs of categorical or ordinal items that are associated within a class, as in `[("q2", "q5")]`.
        direct: item -> the covariates that affect it within a class, as in `{"q1": "sex + age"}`.
    """

    n_classes: int
    _: KW_ONLY
    priors: Priors = field(default_factory=Priors)
    covariates: str | None = None
    select_items: bool = False
    missing: Sequence[Any] | Mapping[Name, Any] = ()
    keep: Sequence[Any] = ()
    fixed: Mapping[Any, Any] = Statements()
    known: Name | None = None
    dependent: Sequence[tuple[Name, Name]] = ()
    direct: Mapping[Name, Any] = Statements()

    # The fields that name items; where one is None, it stands for every column that has no other role.
    _item_fields: ClassVar[tuple[str, ...]] = ("items",)

    if TYPE_CHECKING:

        @property
        def items(self) -> Any: ...
        @property
        def covariance(self) -> str | None: ...
        @property
        def family(self) -> str | None: ...
        @property
        def categorical(self) -> Names: ...
        @property
        def continuous(self) -> Names: ...

    def __post_init__(self) -> None:
        require_count("n_classes", self.n_classes, most=MAX_CLASSES)
        if not isinstance(self.priors, Priors):
            raise TypeError(f"priors must be a bayesmix.Priors, not {self.priors!r}.")
        object.__setattr__(self, "n_classes", int(self.n_classes))
        object.__setattr__(self, "keep", as_labels(self.keep))
        object.__setattr__(self, "missing", as_missing(self.missing))
        for name in self._item_fields:
            if (names := getattr(self, name)) is not None:
                object.__setattr__(self, name, as_names(names))
        refuse_repeats(self.items or ())
        object.__setattr__(self, "fixed", as_fixed(self.fixed))
        object.__setattr__(self, "dependent", as_pairs(self.dependent))
        object.__setattr__(self, "direct", as_formulas(self.direct))
        object.__setattr__(self, "select_items", bool(self.select_items))
        if self.known is not None:
            if not isinstance(self.known, str | int):
                raise TypeError("known= must name a column. Put the classes in one, with blanks for the unknown.")
            object.__setattr__(self, "known", as_names([self.known])[0])
        if self.continuous != ():
            require_choice("covariance", self.covariance, COVARIANCES)
            require_choice("family", self.family, ("gaussian", "student"))
        if self.select_items and (self.dependent or self.direct):
            raise ValueError("select_items=True needs independent items, so it cannot go with dependent= or direct=.")
        for family, _ in self.members:
            if self.select_items and not family.selects_items:
                raise ValueError(
                    f"select_items=True needs a diagonal covariance or categorical items, not {family.name}."
                )

    @property
    def roles(self) -> dict[str, Names]:
        """The items under the keyword that names them."""
        return {"categorical": self.categorical, "continuous": self.continuous}

    @property
    def members(self) -> list[tuple[type[Family], Any]]:
        """Each family with its items."""
        named = {"continuous": f"{'student ' * (self.family == 'student')}{self.covariance}"}
        return [(families()[named.get(role, role)], names) for role, names in self.roles.items() if names != ()]

    @classmethod
    def grid(cls, max_classes: int, *arguments: Any, **settings: Any) -> list[Self]:
        """The models with 1 to `max_classes` classes.

        With continuous items, each comes in all four covariance structures (the diagonal ones with
        `select_items=True`), unless `covariance=` names one or several.
        """
        require_count("max_classes", max_classes, most=MAX_CLASSES)
        variants: list[dict[str, Any]] = [{}]
        if any(setting.name == "covariance" for setting in dataclasses.fields(cls)):
            selecting, stated = settings.get("select_items"), settings.pop("covariance", None)
            usable = [name for name in COVARIANCES if families()[name].selects_items or not selecting]
            usable = usable if cls(1, *arguments, **settings).continuous != () else usable[:1]
            variants = [{"covariance": str(name)} for name in as_names(stated or usable)]
        return [cls(k, *arguments, **settings, **variant) for variant in variants for k in range(1, max_classes + 1)]

    @property
    def label(self) -> str:
        """A short name, such as "LPA(3, full-equal)"."""
        others = (role for role in self.roles if role not in ("categorical", "continuous"))
        parts = [str(self.n_classes), self.covariance if self.continuous != () else None, *others]
        parts += ["student" * (self.family == "student" and self.continuous != ())]
        parts += ["selected items" * self.select_items, "fixed" * bool(self.fixed)]
        by_class = self.priors.answers or self.priors.means or self.priors.has_shares_by_class
        parts += ["known" * (self.known is not None), "priors by class" * bool(by_class)]
        parts += [f"{a} with {b}" for a, b in self.dependent]
        parts += [f"{item} on {formula.lstrip('~ ')}" for item, formula in self.direct.items()]
        parts.append(self.covariates and f"~ {self.covariates.lstrip('~ ')}")
        return f"{type(self).__name__}({', '.join(filter(None, parts))})"

    @property
    def correlated(self) -> bool:
        """Whether continuous items may correlate within a class."""
        return any(family.correlated for family, _ in self.members)

    def changed(self, **settings: Any) -> Self:
        """A copy with these settings."""
        return dataclasses.replace(self, **settings)

    def as_one_gaussian(self) -> Self:
        """The same items in one class with a full covariance: the model that has no profiles."""
        # What is stated by class has no meaning without the classes.
        priors = dataclasses.replace(self.priors, shares=None, answers={}, means={})
        return self.changed(n_classes=1, covariance="full-equal", select_items=False, fixed={}, priors=priors)

    def describe(self) -> list[str]:
        """The likelihood and the priors, a line each."""
        lines = (
            Flat.describe(self.priors) if self.covariates is None else Regression.describe(self.priors, self.covariates)
        )
        lines += [f"class is known where {self.known} gives it"] * (self.known is not None)
        lines += [line for family, _ in self.members for line in family.describe(self.priors)]
        normal = f"Normal(0, {self.priors.effect_sd:g}), common to the classes"
        lines += [f"log odds ratio of {a} with {b} ~ {normal}" for a, b in self.dependent]
        lines += [f"effect of standardised [{own}] on {item} ~ {normal}" for item, own in self.direct.items()]
        return lines + [
            f"P({item} = {answer} | class {k}) is fixed at {p:g}" for item, k, answer, p in as_rows(self.fixed)
        ]

    def __repr__(self) -> str:
        items = "every column" if self.items is None else listing(self.items, 12)
        return "\n  ".join([f"{self.label} of {items}", *self.describe()])

    def to_dict(self) -> dict[str, Any]:
        """The saved form."""
        by_item = {"answers": as_rows(self.priors.answers), "means": as_rows(self.priors.means)}
        return {
            **{name: getattr(self, name) for name in ("n_classes", "covariance", "family", *PLAIN_SETTINGS)},
            "kind": type(self).__name__,
            "items": {role: names for role, names in self.roles.items() if names != ()},
            "ordinal": False,
            "missing": list(by_column(self.missing).items()),
            "fixed": as_rows(self.fixed),
            "direct": as_rows(self.direct),
            "priors": schema.pick(self.priors, schema.PRIORS) | by_item,
        }

    def mixture(
        self, codebook: Codebook, common: Iterable[Name] = (), outlines: Mapping[str, Outline] | None = None
    ) -> Mixture:
        labels = codebook.known.labels if codebook.known else ()
        links = tuple(self.dependent), tuple(self.direct)
        assumptions = Assumptions(self.n_classes, self.priors, self.fixed, labels, frozenset(common), *links)
        return Mixture(codebook, tuple(self.members), assumptions, outlines or {})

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
        learners = tuple((name, family.learn) for family, names in model.members for name in names)
        missing = declared_in(frame, model.missing, model.items)
        own = {*model.items, *model.other_columns(frame)} if missing else set()
        if foreign := [name for name, _ in missing if name not in own]:
            raise DataError(
                f"missing= names {listing(foreign)}, which this model does not use. For other columns, such as "
                "three-step covariates and outcomes, give missing= to bayesmix.read."
            )
        key = (learners, model.covariates, model.keep, model.known, tuple(model.direct.items()), missing)
        if key not in shared:
            per_row = row_weights(frame, counts, weights)
            codebook = Codebook.learn(frame, per_row, *key)
            rows = codebook.encode(frame, per_row.total == 0)
            sample = Sample.collapse(rows, per_row)
            sources = {"counts": counts, "weights": weights}
            shared[key] = (
                codebook,
                sample,
                DataSummary.describe(frame, codebook, rows, sample, per_row, sources, missing),
            )
        codebook, sample, summary = shared[key]
        return Problem(model, model.mixture(codebook), sample, summary)

    def other_columns(self, frame: pd.DataFrame) -> list[Name]:
        """The columns that the model reads besides its items: covariates and known classes."""
        formulas = filter(None, [self.covariates, *self.direct.values()])
        predictors = [name for formula in formulas for name in formula_columns(formula, frame)]
        return predictors if self.known is None else [*predictors, self.known]

    def _with_items(self, frame: pd.DataFrame, weight_columns: list[Name | None]) -> Self:
        items = choose_items(frame, self.items, [*weight_columns, *self.other_columns(frame)])
        # An item that is no text, such as an array's column, has to be written as text in TOML.
        name_of = {str(name): name for name in items}
        changes: dict[str, Any] = {"items": items} if self.items is None else {}
        changes["dependent"] = [[name_of.get(str(name), name) for name in pair] for pair in self.dependent]
        changes["direct"] = {name_of.get(str(name), name): formula for name, formula in self.direct.items()}
        return dataclasses.replace(self, **changes)

    def build(self, data: Table, *, counts: WeightSource = None, seed: int = 0) -> "pm.Model":
        """This model of the data as an ordinary `pm.Model`, to sample, draw, or extend for `from_pymc`.

        Its `person` dimension has the rows that hold an answer, in order, repeated by their counts. With
        `select_items=True`, EM chooses the items first, from `seed`. To use a fit's draws with other data, see
        `Fit.build`.
        """
        frame = as_frame(data)
        problem, per_row = self.prepare(frame, counts), row_weights(frame, counts)
        rows = problem.mixture.codebook.encode(frame, per_row.total == 0)
        repeats = per_row.among(rows.usable).counts.astype(int)
        return extended.build(problem, rows[np.repeat(np.arange(len(rows)), repeats)], seed)

    def fit(
        self,
        data: Table,
        method: str = "nuts",
        *,
        engine: str = "auto",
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
            engine: "kernel" is compiled and quick; "pymc" samples the model of `build` itself, by NUTS or ADVI.
                "auto" takes the kernel, which can fit every model that is specified here.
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
        options = chains, draws, tune, starts, target_accept, batch_size, resolve_engine(engine)
        settings = Settings(resolve_seed(seed), method, *options)
        with compilation_notice(progress):
            return estimate(self.prepare(data, counts, weights), settings, n_jobs=n_jobs, progress=progress)[0]
