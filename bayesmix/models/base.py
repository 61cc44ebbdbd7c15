"""What all model specifications share. They are immutable, printable, and ready to `build` in PyMC or to `fit`."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self

import pandas as pd

from bayesmix.core.assumptions import Assumptions
from bayesmix.core.priors import Priors
from bayesmix.core.statements import Statements, as_rows
from bayesmix.data.codebook import Codebook
from bayesmix.data.formula import formula_columns
from bayesmix.data.frames import Name, Table, as_frame
from bayesmix.data.limits import MAX_CLASSES
from bayesmix.data.missing import as_labels, by_column
from bayesmix.data.roles import refuse_repeats
from bayesmix.data.waves import Waves
from bayesmix.data.weights import WeightSource, row_weights
from bayesmix.errors import DataError, listing, require_choice, require_count, suggestion
from bayesmix.families.family import Family, Outline, families
from bayesmix.fitting import extended
from bayesmix.fitting.pipeline import estimate
from bayesmix.fitting.problem import Problem
from bayesmix.inference.em import DEFAULT_STARTS
from bayesmix.inference.settings import Settings, resolve_engine
from bayesmix.mixture import Mixture
from bayesmix.models.arguments import as_fixed, as_formulas, as_missing, as_name, as_names, as_numbers, as_pairs
from bayesmix.models.preparing import Encodings, prepare
from bayesmix.models.wording import label_of, lines_of
from bayesmix.native import compilation_notice
from bayesmix.results.fit import Fit
from bayesmix.results.rows import as_people
from bayesmix.storage import schema
from bayesmix.structures.flat import Flat
from bayesmix.structures.grouped import Grouped
from bayesmix.structures.nested import Nested
from bayesmix.structures.regression import Regression
from bayesmix.tasks import resolve_seed

if TYPE_CHECKING:
    import pymc as pm

type Names = Sequence[Name] | None

COVARIANCES = ("diagonal-equal", "diagonal-varying", "full-equal", "full-varying")
# The settings that are saved just as they are.
PLAIN_SETTINGS = (
    "covariates",
    "select_items",
    "keep",
    "known",
    "dependent",
    "groups",
    "free",
    "nested_in",
    "upper_classes",
)
_USUAL_UPPER, _MOST_UPPER_IN_A_GRID = 2, 3


@dataclass(frozen=True, repr=False)
class Model:
    """What LCA, LPA, Mixed and LTA share.

    Args:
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
        groups: a column of known groups, each of which gets its own class shares.
        free: the items, or "all", that have their own parameters in each group or at each wave.
        nested_in: a column of units such as schools, which fall into upper classes with their own class shares.
        upper_classes: the number of those; 2 if None, and 1 where there is only one class.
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
    groups: Name | None = None
    free: Sequence[Name] | str = ()
    nested_in: Name | None = None
    upper_classes: int | None = None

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
        self._check_structure()
        if self.continuous != ():
            require_choice("covariance", self.covariance, COVARIANCES)
            require_choice("family", self.family, ("gaussian", "student"))
        if self.select_items and (self.dependent or self.direct):
            raise ValueError("select_items=True needs independent items, so it cannot go with dependent= or direct=.")
        for family, _ in self.members:
            if self.select_items and not family.selects_items:
                raise ValueError(f"select_items=True needs categorical or diagonal Gaussian items, not {family.name}.")

    def _check_structure(self) -> None:
        for name in ("groups", "nested_in"):
            object.__setattr__(self, name, as_name(name, getattr(self, name)))
        is_all = self.free is True or (isinstance(self.free, str) and self.free == "all")
        object.__setattr__(
            self, "free", "all" if is_all else as_names(() if self.free is None or self.free is False else self.free)
        )
        stated = [name for name in ("groups", "nested_in", "covariates") if getattr(self, name) is not None]
        if len(stated) > 1:
            remedy = "Use bayesmix.covariates on the fit." if "covariates" in stated else "Give the schools to psu=."
            raise ValueError(f"{stated[0]}= and {stated[1]}= cannot go in one model. {remedy}")
        if self.free and self.groups is None and self.arrangement is None:
            raise ValueError("free= lets items differ between groups or waves, so it needs groups= or an LTA.")
        if self.free and self.select_items:
            raise ValueError("select_items=True cannot go with free=. Select the items first, then name them.")
        if self.nested_in is None and self.upper_classes is not None:
            raise ValueError("upper_classes= needs nested_in=, the column of the units that have those classes.")
        if self.nested_in is not None:
            count = _USUAL_UPPER if self.upper_classes is None else self.upper_classes
            require_count("upper_classes", count, most=MAX_CLASSES)
            object.__setattr__(self, "upper_classes", int(count) if self.n_classes > 1 else 1)

    @property
    def arrangement(self) -> Waves | None:
        # How a table holds the waves, for a model that has any.
        return None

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
        `select_items=True`), unless `covariance=` names one or several. With `nested_in=`, each comes with 1 to
        `upper_classes` upper classes (3 by default), or with just the numbers in a list.

        Args:
            max_classes: the largest number of classes.
            *arguments: the model's items, and what follows them.
            **settings: the model's settings.

        Example:
            >>> [model.label for model in bm.LCA.grid(3)]
            ['LCA(1)', 'LCA(2)', 'LCA(3)']
        """
        require_count("max_classes", max_classes, most=MAX_CLASSES)
        variants: list[dict[str, Any]] = [{}]
        uppers = [settings.pop("upper_classes", None)]
        if settings.get("nested_in") is not None:
            uppers = as_numbers("upper_classes", _MOST_UPPER_IN_A_GRID if uppers[0] is None else uppers[0], MAX_CLASSES)
        if any(setting.name == "covariance" for setting in dataclasses.fields(cls)):
            selecting, stated = settings.get("select_items"), settings.pop("covariance", None)
            usable = [name for name in COVARIANCES if families()[name].selects_items or not selecting]
            usable = usable if cls(1, *arguments, **settings).continuous != () else usable[:1]
            variants = [{"covariance": str(name)} for name in as_names(stated or usable)]
        every = itertools.product(variants, uppers, range(1, max_classes + 1))
        return list(dict.fromkeys(cls(k, *arguments, **settings, **own, upper_classes=w) for own, w, k in every))

    @property
    def label(self) -> str:
        """A short name, such as "LPA(3, full-equal)"."""
        return label_of(self)

    @property
    def structure_label(self) -> list[str]:
        upper = f"{self.upper_classes} upper class{'es' * (self.upper_classes != 1)}" * (self.nested_in is not None)
        free = "all" if self.free == "all" else " + ".join(map(str, self.free))
        return [f"by {self.groups}" * (self.groups is not None), upper, f"{free} free" * bool(self.free)]

    @property
    def correlated(self) -> bool:
        """Whether continuous items may correlate within a class."""
        return any(family.correlated for family, _ in self.members)

    def changed(self, **settings: Any) -> Self:
        """A copy with these settings.

        Example:
            >>> bm.LCA(3).changed(groups="sex").label
            'LCA(3, by sex)'
        """
        return dataclasses.replace(self, **settings)

    def as_one_gaussian(self) -> Self:
        """The same items in one class with a full covariance: the model that has no profiles."""
        # What is stated by class has no meaning without the classes.
        priors = dataclasses.replace(self.priors, shares=None, answers={}, means={})
        return self.changed(n_classes=1, covariance="full-equal", select_items=False, fixed={}, priors=priors)

    def describe_structure(self) -> list[str]:
        if self.groups is not None:
            return Grouped.describe(self.priors, self.groups)
        if self.nested_in is not None:
            return Nested.describe(self.priors, self.nested_in)
        return (
            Flat.describe(self.priors) if self.covariates is None else Regression.describe(self.priors, self.covariates)
        )

    def describe(self) -> list[str]:
        """The likelihood and the priors, a line each.

        Example:
            >>> bm.LCA(3).describe()[:2]
            ['class ~ Categorical(share)', 'share ~ Dirichlet(2)']
        """
        return lines_of(self)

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
            "waves": None,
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
        chain = self.upper_classes or 1, getattr(self, "stationary", False)
        assumptions = Assumptions(self.n_classes, self.priors, self.fixed, labels, frozenset(common), *links, *chain)
        free = codebook.whole.names if self.free == "all" else self.free
        for name in (name for name in free if name not in codebook.whole.names):
            raise DataError(f"free= names {name!r}, which is no item. {suggestion(name, codebook.whole.names)}")
        mixture = Mixture(codebook, tuple(self.members), assumptions).with_free(free)
        return dataclasses.replace(mixture, outlines=outlines or {})

    def prepare(
        self,
        data: Table,
        counts: WeightSource = None,
        weights: WeightSource = None,
        shared: Encodings | None = None,
        **design: Name | None,
    ) -> Problem:
        """Check and encode the data. Models of the same items reuse one encoding through `shared`."""
        sources = {"counts": counts, "weights": weights, **design}
        return prepare(self, as_frame(data), sources, {} if shared is None else shared)

    def other_columns(self, frame: pd.DataFrame) -> list[Name]:
        """The columns that the model reads besides its items."""
        formulas, waves = filter(None, [self.covariates, *self.direct.values()]), self.arrangement
        named = [self.known, self.groups, self.nested_in, *((waves.person, waves.time) if waves else ())]
        predictors = [name for formula in formulas for name in formula_columns(formula, frame)]
        return predictors + [name for name in named if name is not None]

    def build(self, data: Table, *, counts: WeightSource = None, seed: int = 0) -> "pm.Model":
        """This model of the data as an ordinary `pm.Model`, to sample, draw, or extend for `from_pymc`.

        Its `person` dimension has the rows that hold an answer, in order, repeated by their counts. With
        `select_items=True`, EM chooses the items first, from `seed`. To use a fit's draws with other data, see
        `Fit.build`.

        Example:
            >>> model = bm.LCA(2).build(bm.datasets.load("carcinoma"))
            >>> [variable.name for variable in model.free_RVs]
            ['share', 'probability_2']
        """
        frame = as_frame(data)
        problem = self.prepare(frame, counts)
        rows, per_row = problem.mixture.codebook.read(frame, row_weights(frame, counts))
        return extended.build(problem, as_people(rows, per_row.among(rows.usable))[0], seed)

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
        strata: Name | None = None,
        psu: Name | None = None,
        progress: bool = True,
        n_jobs: int | None = None,
    ) -> Fit:
        """Fit the model and return a new `Fit`.

        Args:
            data: a DataFrame or array with one row a person; it is never changed.
            method: "nuts", "gibbs" (categorical items), "advi" (mean-field), "fullrank_advi" or "em".
            engine: "auto" and "kernel" run bayesmix's own compiled code, not PyMC. "pymc" samples the model of `build`
                itself, by NUTS or ADVI, and gives the same posterior more slowly.
            seed: the same seed gives the same result on any number of cores. Drawn and recorded if None.
            chains: Markov chains.
            draws: kept draws a chain. If None, 1,000, and a run that has not converged is made longer.
            tune: warm-up iterations a chain; 400 if None.
            starts: random EM starts; the search adds further ones around the best.
            target_accept: NUTS's acceptance rate; 0.8 if None.
            batch_size: rows a minibatch for ADVI; if None, minibatches are used above 20,000 patterns.
            counts: a column (or numbers) that says how many people each row stands for.
            weights: a column (or numbers) of sampling weights.
            strata, psu: the columns of a survey's strata and of its primary sampling units, such as schools.
            progress: show progress on standard error.
            n_jobs: cores to use; all if None.

        Example:
            >>> data = bm.datasets.load("carcinoma")
            >>> fit = bm.LCA(3).fit(data, seed=1)
            >>> fit.diagnostics.converged
            True
        """
        options = chains, draws, tune, starts, target_accept, batch_size, resolve_engine(engine)
        settings = Settings(resolve_seed(seed), method, *options)
        with compilation_notice(progress):
            problem = self.prepare(data, counts, weights, strata=strata, psu=psu)
            return estimate(problem, settings, n_jobs=n_jobs, progress=progress)[0]
