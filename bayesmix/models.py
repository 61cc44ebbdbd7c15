"""The model specifications: immutable, printable, and ready to `build` in PyMC or to `fit`."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from bayesmix.core.assumptions import Assumptions
from bayesmix.core.priors import Priors
from bayesmix.core.statements import Statements, as_rows, from_rows, is_number, statements
from bayesmix.data.codebook import Codebook
from bayesmix.data.formula import formula_columns
from bayesmix.data.frames import Name, Table, as_frame
from bayesmix.data.limits import MAX_CLASSES
from bayesmix.data.roles import choose_items, refuse_repeats
from bayesmix.data.sample import Sample
from bayesmix.data.summary import DataSummary
from bayesmix.data.weights import WeightSource, row_weights, source_column
from bayesmix.errors import DataError, listing, require_choice, require_count, suggestion
from bayesmix.families.family import Family, Outline, families
from bayesmix.fitting import extended
from bayesmix.fitting.pipeline import estimate
from bayesmix.fitting.problem import Problem
from bayesmix.inference.em import DEFAULT_STARTS
from bayesmix.inference.settings import Settings, resolve_engine
from bayesmix.mixture import Mixture
from bayesmix.native import compilation_notice
from bayesmix.results.fit import Fit
from bayesmix.storage import schema
from bayesmix.storage.container import UnknownPart
from bayesmix.structures.flat import Flat
from bayesmix.structures.regression import Regression
from bayesmix.tasks import resolve_seed

if TYPE_CHECKING:
    import pymc as pm

type Names = Sequence[Name] | None
type Encodings = dict[Any, tuple[Codebook, Sample, DataSummary]]

COVARIANCES = ("diagonal-equal", "diagonal-varying", "full-equal", "full-varying")


@dataclass(frozen=True, repr=False)
class Model:
    """What LCA, LPA and Mixed share.

    Attributes:
        n_classes: the number of classes, K.
        priors: the priors' settings.
        covariates: a formula such as "age + sex", for a one-step regression of class on predictors.
        select_items: find the items that do not separate the classes, and fit them as common to all.
        keep: values such as 99 that are real answers, although they look like missing codes.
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
    keep: Sequence[float] = ()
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
        object.__setattr__(self, "keep", tuple(np.atleast_1d(self.keep).astype(float).tolist()))
        for name in self._item_fields:
            if (names := getattr(self, name)) is not None:
                object.__setattr__(self, name, _as_names(names))
        refuse_repeats(self.items or ())
        fixed = statements("fixed", self.fixed, ("item", "class", "answer"), "a probability", _is_probability)
        object.__setattr__(self, "fixed", fixed)
        object.__setattr__(self, "select_items", bool(self.select_items))
        if self.known is not None:
            if not isinstance(self.known, str | int):
                raise TypeError("known= must name a column. Put the classes in one, with blanks for the unknown.")
            object.__setattr__(self, "known", _as_names([self.known])[0])
        if self.continuous != ():
            require_choice("covariance", self.covariance, COVARIANCES)
            require_choice("family", self.family, ("gaussian", "student"))
        object.__setattr__(self, "dependent", _as_pairs(self.dependent))
        direct = statements("direct", self.direct, ("item",), 'a formula such as "age + sex"', _is_formula)
        formulas = {name: own if isinstance(own, str) else " + ".join(own) for name, own in direct.items()}
        object.__setattr__(self, "direct", Statements(formulas))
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
            variants = [{"covariance": str(name)} for name in _as_names(stated or usable)]
        return [cls(k, *arguments, **settings, **variant) for variant in variants for k in range(1, max_classes + 1)]

    @property
    def label(self) -> str:
        """A short name, such as "LPA(3, full-equal)"."""
        others = (role for role in self.roles if role not in ("categorical", "continuous"))
        parts = [str(self.n_classes), self.covariance if self.continuous != () else None, *others]
        parts += ["student" * (self.family == "student" and self.continuous != ())]
        parts += ["selected items" * self.select_items, "fixed" * bool(self.fixed)]
        by_class = self.priors.answers or self.priors.means or np.ndim(self.priors.shares)
        parts += ["known" * (self.known is not None), "priors by class" * bool(by_class)]
        parts += [f"{a} with {b}" for a, b in self.dependent]
        parts += [f"{item} on {formula.lstrip('~ ')}" for item, formula in self.direct.items()]
        parts.append(self.covariates and f"~ {self.covariates.lstrip('~ ')}")
        return f"{type(self).__name__}({', '.join(filter(None, parts))})"

    @property
    def correlated(self) -> bool:
        """Whether continuous items may correlate within a class."""
        return any(family.correlated for family, _ in self.members)

    def as_one_gaussian(self) -> Self:
        """The same items in one class with a full covariance: the model that has no profiles."""
        changes: dict[str, Any] = {"n_classes": 1, "covariance": "full-equal", "select_items": False}
        # What is stated by class has no meaning without the classes.
        changes |= {"fixed": {}, "priors": dataclasses.replace(self.priors, shares=1.0, answers={}, means={})}
        return dataclasses.replace(self, **changes)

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
            **{name: getattr(self, name) for name in ("n_classes", "covariance", "family", *_PLAIN_SETTINGS)},
            "kind": type(self).__name__,
            "items": {role: names for role, names in self.roles.items() if names != ()},
            "ordinal": False,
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
        key = (learners, model.covariates, model.keep, model.known, tuple(model.direct.items()))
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
        formulas = filter(None, [self.covariates, *self.direct.values()])
        predictors = [name for formula in formulas for name in formula_columns(formula, frame)]
        items = choose_items(frame, self.items, [*weight_columns, *predictors, self.known])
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


_PLAIN_SETTINGS = ("covariates", "select_items", "keep", "known", "dependent")


def _as_pairs(pairs: Any) -> tuple[tuple[Name, ...], ...]:
    found: dict[frozenset[Name], tuple[Name, ...]] = {}
    for pair in [pairs] if isinstance(pairs, str) else pairs or ():
        if not isinstance(pair, list | tuple | np.ndarray) or len(pair) != 2 or pair[0] == pair[1]:
            raise ValueError(f'dependent= takes pairs of two different items, as in [("a", "b")], not {pair!r}.')
        if frozenset(pair) in found:
            raise ValueError(f"dependent= names the pair {listing(pair)} twice.")
        found[frozenset(pair)] = _as_names(pair)
    return tuple(found.values())


def _is_formula(value: Any) -> bool:
    parts = value if isinstance(value, tuple) else (value,)
    return bool(parts) and all(isinstance(part, str) and part.strip() for part in parts)


def _is_probability(value: Any) -> bool:
    return is_number(value) and 0 <= value <= 1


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

    `items` defaults to every column that is not a count, weight or covariate. `ordinal=True`, or a list of items,
    takes their answers as ordered: a cumulative logit with common thresholds and a location for each class.
    """

    items: Names = None
    ordinal: bool | Sequence[Name] = field(default=False, kw_only=True)
    covariance: ClassVar[None] = None
    family: ClassVar[None] = None
    continuous: ClassVar[tuple[()]] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.ordinal, bool):
            object.__setattr__(self, "ordinal", _as_names(self.ordinal) or False)
        super().__post_init__()
        for name in self.roles.get("ordinal") or ():
            if self.items is not None and name not in self.items:
                raise DataError(f"ordinal= names {name!r}, which is no item. {suggestion(name, self.items)}")

    @property
    def categorical(self) -> Names:
        if isinstance(self.ordinal, bool):
            return () if self.ordinal else self.items
        return self.items and tuple(name for name in self.items if name not in self.ordinal)

    @property
    def roles(self) -> dict[str, Names]:
        ordinal = self.items if isinstance(self.ordinal, bool) else self.ordinal
        return super().roles | ({"ordinal": ordinal} if self.ordinal else {})

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"items": {"categorical": self.items}, "ordinal": self.ordinal}


@dataclass(frozen=True, repr=False)
class LPA(Model):
    """Latent profile analysis: continuous items, Gaussian within each class.

    `covariance` is "diagonal-equal", "diagonal-varying", "full-equal" or "full-varying". With `family="student"`,
    each class is a multivariate t, with one estimated df for all.
    """

    items: Names = None
    covariance: str = "diagonal-equal"
    family: str = field(default="gaussian", kw_only=True)
    categorical: ClassVar[tuple[()]] = ()

    @property
    def continuous(self) -> Names:
        return self.items


@dataclass(frozen=True, repr=False, init=False)
class Mixed(Model):
    """Items of several families in one model; the groups are independent within each class.

    Further items go under their family's name: `ordinal=`, `poisson=`, `negative_binomial=`, or that of a family of
    your own. `covariance` and `family` are those of the continuous items, as in `LPA`. Other keywords are `Model`'s.
    """

    categorical: Sequence[Name] = ()
    continuous: Sequence[Name] = ()
    covariance: str = "diagonal-equal"
    family: str = "gaussian"
    further: Mapping[str, Sequence[Name]] = Statements()
    _item_fields: ClassVar[tuple[str, ...]] = ("categorical", "continuous")

    def __init__(
        self,
        n_classes: int,
        categorical: Sequence[Name] = (),
        continuous: Sequence[Name] = (),
        covariance: str = "diagonal-equal",
        *,
        family: str = "gaussian",
        **settings: Any,
    ) -> None:
        shared = [setting.name for setting in dataclasses.fields(Model)]
        further = dict(settings.pop("further", {}))
        for name in [name for name in settings if name not in shared]:
            if name not in further_families():
                raise TypeError(
                    f"Mixed has no setting or family {name!r}. {suggestion(name, [*shared, *further_families()])}"
                )
            further[name] = settings.pop(name)
        further = {name: items for name in sorted(further) if (items := _as_names(further[name]))}
        own = {"categorical": categorical, "continuous": continuous, "covariance": covariance, "family": family}
        for name, value in (own | {"further": Statements(further)}).items():
            object.__setattr__(self, name, value)
        super().__init__(n_classes, **settings)
        if not self.items:
            raise ValueError("Mixed needs its items named: categorical=[...], continuous=[...].")

    @property
    def roles(self) -> dict[str, Names]:
        return super().roles | dict(self.further)

    @property
    def items(self) -> tuple[Name, ...]:
        return tuple(name for names in self.roles.values() for name in names or ())


def further_families() -> list[str]:
    """The families that `Mixed` takes by their own name."""
    return [name for name, family in families().items() if family.has_keyword]


def model_from_dict(saved: dict[str, Any]) -> Model:
    kind, items = {kind.__name__: kind for kind in (LCA, LPA, Mixed)}[saved["kind"]], saved["items"]
    for name in items.keys() - {"categorical", "continuous", *further_families()}:
        raise UnknownPart(f"This fit has items of the family {name!r}. Import the code that defines it, then load.")
    by_item = {name: from_rows(saved["priors"][name]) for name in ("answers", "means")}
    settings = {name: saved[name] for name in _PLAIN_SETTINGS}
    settings |= {"priors": Priors(**saved["priors"] | by_item), "fixed": from_rows(saved["fixed"])}
    settings |= {name: saved[name] for name in (("ordinal",) if kind is LCA else ("covariance", "family"))}
    settings["direct"] = from_rows(saved["direct"])
    (only,) = [items] if kind is Mixed else ({"items": names} for names in items.values())
    return kind(saved["n_classes"], **only, **settings)
