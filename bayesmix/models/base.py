"""What all model specifications share. They are immutable, printable, and ready to `build` in PyMC or to `fit`."""

import dataclasses
import inspect
import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

from bayesmix.core.assumptions import Assumptions
from bayesmix.core.params import Outline
from bayesmix.data.codebook import Codebook
from bayesmix.data.coding.roles import refuse_repeats
from bayesmix.data.frames import Name, Table, as_frame
from bayesmix.data.limits import MAX_CLASSES
from bayesmix.data.people.weights import WeightSource, row_weights
from bayesmix.errors import DataError, listing, require_count, suggestion
from bayesmix.fitting import extended
from bayesmix.fitting.pipeline import estimate
from bayesmix.fitting.problem import Problem
from bayesmix.inference.em import DEFAULT_STARTS
from bayesmix.inference.settings import Settings, resolve_engine
from bayesmix.mixture import Mixture
from bayesmix.models.conflicts import COVARIANCES, refuse_conflicts
from bayesmix.models.preparing import Encodings, prepare
from bayesmix.models.stated import WITHOUT_TRAITS, Stated
from bayesmix.models.wording import label_of, lines_of
from bayesmix.options.checks import Words, as_names
from bayesmix.options.kinds import declared
from bayesmix.progress import showing_progress
from bayesmix.results.fit import Fit
from bayesmix.results.rows import as_people
from bayesmix.results.tables import LEVEL, require_level
from bayesmix.tasks import resolve_seed

if TYPE_CHECKING:
    import pymc as pm

_USUAL_UPPER, _MOST_UPPER_IN_A_GRID = 2, 3


@dataclass(frozen=True, repr=False)
class Model(Stated):
    """What all models share.

    Args:
        n_classes: the number of classes, K.
        priors: the priors' settings.
        covariates: a formula such as "age + sex", for a one-step regression of class on predictors.
        slopes_by: what those slopes differ by: "group", "upper_class", "step", "origin", or several. Intercepts differ
            by all. An LTA's default is "origin"; its slopes go by step as well unless it is stationary.
        select_items: find the items that do not separate the classes, and fit them as common to all.
        missing: codes or words that mean no answer in the items, such as `[8, 9]`, or by column, as in
            `{"*": [9], "age": [999]}`. The fit remembers them for new data.
        keep: values such as 99 or "N/A" that are real answers, although they look like missing ones.
        fixed: item -> class -> answer -> a probability that is no parameter, as in `{"A": {1: {"pos": 1.0}}}`.
        known: a column with some people's class, as a number from 1 or a name, and blank for the rest.
        dependent: pairs of categorical or ordinal items that are associated within a class, as in `[("q2", "q5")]`.
        direct: item -> the covariates that affect it within a class, as in `{"q1": "sex + age"}`.
        traits: continuous traits on which the people of a class still differ: a number of independent ones that all
            items measure, or correlated ones with their own items, as in `{"verbal": ["a", "b", "c"], ...}`.
            Loadings are common to the classes. One class gives a factor or item-response model.
        skewed_trait: let the first trait be skewed.
        response_style: with traits, let people also differ in their leaning to the ends of ordinal scales.
        located: let the classes differ only in their place on one scale, which is that of a trait if there is one.
        censored: continuous item -> (floor, ceiling) at which its scores pile up, as in `{"spent": (0, None)}`.
        bounded: find those limits in the data: a lowest or highest score that five people or more share. Unlike
            with `censored=`, the likelihood can be compared with that of a model without limits.
        groups: a column of known groups, each of which gets its own class shares.
        free: the items, or "all", that have their own parameters in each group or at each wave. For a continuous
            item's means without its variances, write `{"score": "means", "q1": "all"}`.
        free_by: "group" or "wave", where a model has both and the free items differ by only one.
        nested_in: a column of units such as schools, which fall into upper classes with their own class shares.
        upper_classes: the number of those; 2 if None, and 1 where there is only one class.
        upper_covariates: a formula of the units' own columns, for a regression of their upper class.
        rows: what results call those who are classified, if not people: a singular and a plural, as in
            `("slide", "slides")`. The default is the table's `attrs["rows"]`, which the bundled examples have.
    """

    # The fields that name items; where one is None, it stands for every column that has no other role.
    _item_fields: ClassVar[tuple[str, ...]] = ("items",)

    def __post_init__(self) -> None:
        require_count("n_classes", self.n_classes, most=MAX_CLASSES)
        object.__setattr__(self, "n_classes", int(self.n_classes))
        is_newly_stated = not isinstance(self.free_by, Words)
        for name, option in declared(self).items():
            object.__setattr__(self, name, option.kind.check(name, getattr(self, name)))
        for name in self._item_fields:
            if (names := getattr(self, name)) is not None:
                object.__setattr__(self, name, as_names(names))
        refuse_repeats(self.items or ())
        if self.nested_in is not None:
            count = self.upper_classes or _USUAL_UPPER
            require_count("upper_classes", count, most=MAX_CLASSES)
            object.__setattr__(self, "upper_classes", count if self.n_classes > 1 else 1)
        self._refuse_conflicts()
        if is_newly_stated and self.free_by and not self.free:
            raise ValueError('free_by= says what the items in free= differ by. Name some, or pass free="all" (--free).')

    def _refuse_conflicts(self) -> None:
        refuse_conflicts(self)

    @classmethod
    def grid(cls, max_classes: int, *arguments: Any, **settings: Any) -> list[Self]:
        """The models with 1 to `max_classes` classes.

        With continuous items, each comes in all four covariance structures (the diagonal ones with one item, traits,
        `select_items=True`, limits or `family="skewed"`), unless `covariance=` names one or several. With
        `nested_in=`, each comes with 1 to `upper_classes` upper classes (3 by default), or with just those in a list.

        Args:
            max_classes: the largest number of classes.
            *arguments: the model's items, and what follows them.
            **settings: the model's settings.

        Example:
            >>> [model.label for model in bm.LCA.grid(3)]
            ['LCA(1)', 'LCA(2)', 'LCA(3)']
        """
        require_count("max_classes", max_classes, most=MAX_CLASSES)
        uppers, covariances = settings.pop("upper_classes", None), settings.pop("covariance", None)
        largest = cls(max_classes, *arguments, **settings)
        covariances = inspect.signature(cls).bind(max_classes, *arguments).arguments.get("covariance", covariances)
        variants: list[dict[str, Any]] = [{}]
        if covariances is None and largest.continuous != ():
            covariances = largest._possible_covariances
        if covariances is not None:
            variants = [{"covariance": str(name)} for name in as_names(covariances)]
        if largest.nested_in is None:
            counts = [uppers]
        elif isinstance(uppers, Iterable):
            counts = list(uppers)
        else:
            require_count("upper_classes", _MOST_UPPER_IN_A_GRID if uppers is None else uppers, most=MAX_CLASSES)
            counts = list(range(1, (uppers or _MOST_UPPER_IN_A_GRID) + 1))
        every = itertools.product(variants, counts, range(1, max_classes + 1))
        return list(dict.fromkeys(largest.changed(n_classes=k, upper_classes=w, **shape) for shape, w, k in every))

    @property
    def _possible_covariances(self) -> tuple[str, ...]:
        has_one_score = len(self.continuous or ()) == 1
        if self.can_correlate and not (self.select_items or self.shifts_scores or has_one_score):
            return COVARIANCES
        return ("diagonal-equal",) if self.located else ("diagonal-equal", "diagonal-varying")

    @property
    def label(self) -> str:
        """A short name, such as "LPA(3, full-equal)"."""
        return label_of(self)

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
        # A copy may have `free_by` and no free item: `invariance` tests its items along that axis.
        if "free_by" in settings:
            settings["free_by"] = declared(self)["free_by"].kind.check("free_by", settings["free_by"])
        return dataclasses.replace(self, **settings)

    def as_one_gaussian(self) -> Self:
        """The same items in one class with a full covariance: the model that has no profiles."""
        priors = self.priors.without_classes
        return self.changed(
            n_classes=1, covariance="full-equal", select_items=False, fixed={}, priors=priors, **WITHOUT_TRAITS
        )

    def rivals(self) -> list[Self]:
        # The models without classes that `compare` sets against this one, where the usual ones will not do.
        if not self.traits:
            return []
        single = self.changed(n_classes=1, located=False, fixed={}, priors=self.priors.without_classes)
        further = [single.changed(traits=self.traits + 1)] if isinstance(self.traits, int) and self.traits < 3 else []
        return [single, single.changed(skewed_trait=True), *further]

    def elaborations(self) -> list[Self]:
        # The models with as many classes and more variation inside them, which `compare` then tries too.
        return []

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
        return {
            **{name: getattr(self, name) for name in ("n_classes", "covariance", "family")},
            "kind": type(self).__name__,
            "items": {role: names for role, names in self.roles.items() if names != ()},
            "ordinal": False,
            **{name: option.kind.save(getattr(self, name)) for name, option in declared(self).items()},
        }

    def mixture(
        self, codebook: Codebook, common: Iterable[Name] = (), outlines: Mapping[str, Outline] | None = None
    ) -> Mixture:
        parts = self.free if isinstance(self.free, Mapping) else {}
        assumptions = Assumptions(
            self.n_classes,
            self.priors,
            self.fixed,
            class_labels=codebook.known.labels if codebook.known else (),
            common=frozenset(common),
            dependent=tuple(self.dependent),
            direct=tuple(self.formulas_by_item),
            censored=self.censored,
            is_bounded=self.bounded,
            upper_classes=self.upper_classes or 1,
            latents=self.latents(codebook.n_waves),
            only_means=frozenset(name for name, part in parts.items() if part == "means"),
            traits=self.within_classes,
            **self.curve_assumptions,  # type: ignore[arg-type]
        )
        codebook = codebook.whole.changed(free_by=self.free_by)
        free = codebook.names if self.free == "all" else self.free
        if unknown := [name for name in free if name not in codebook.names]:
            raise DataError(f"free= names {unknown[0]!r}, which is no item. {suggestion(unknown[0], codebook.names)}")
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

    def build(self, data: Table, *, counts: WeightSource = None, seed: int = 0) -> "pm.Model":
        """This model of the data as an ordinary `pm.Model`, to sample, draw, or extend for `from_pymc`.

        Its `person` dimension has the rows that hold an answer, in order, repeated by their counts. With
        `select_items=True`, EM chooses the items first, from `seed`, and likewise the grid of any traits. To use a
        fit's draws with other data, see `Fit.build`.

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
        level: float = LEVEL,
        progress: bool = True,
        n_jobs: int | None = None,
    ) -> Fit:
        """Fit the model and return a new `Fit`.

        Args:
            data: a DataFrame or array with one row a person; it is never changed.
            method: "nuts", "gibbs" (categorical items), "advi" (mean-field), "fullrank_advi" or "em". ADVI's draws are
                corrected by short Markov chains; "raw_advi" and "raw_fullrank_advi" leave them too narrow.
            engine: "auto" and "kernel" run bayesmix's own compiled code, not PyMC. "pymc" samples the model of `build`
                itself, by NUTS or ADVI, and gives the same posterior more slowly.
            seed: the same seed gives the same result on any number of cores. Drawn and recorded if None.
            chains: Markov chains.
            draws: kept draws a chain. If None, 1,000; fewer on large data once that is precise, and more if it is not.
            tune: warm-up iterations a chain. If None, 400, or 150 on large data.
            starts: random EM starts; the search adds further ones around the best.
            target_accept: NUTS's acceptance rate; 0.8 if None.
            batch_size: rows a minibatch for ADVI; if None, minibatches are used above 20,000 patterns.
            counts: a column (or numbers) that says how many people each row stands for.
            weights: a column (or numbers) of sampling weights.
            strata, psu: the columns of a survey's strata and of its primary sampling units, such as schools.
            level: that of the intervals; `Fit.at_level` changes it afterwards.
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
        require_level(level)
        with showing_progress(progress):
            problem = self.prepare(data, counts, weights, strata=strata, psu=psu)
            return estimate(problem, settings, n_jobs=n_jobs, progress=progress)[0].at_level(level)
