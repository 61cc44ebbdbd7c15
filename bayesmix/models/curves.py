"""Regression and Growth: one outcome, whose slopes differ by class."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import pandas as pd

from bayesmix.core.latents import describe_latents
from bayesmix.core.statements import Statements
from bayesmix.core.traits import SHAPE_SD, Traits
from bayesmix.curves.normal import WAVE_SD
from bayesmix.data.coding.roles import refuse_repeats
from bayesmix.data.coding.visits import Visits
from bayesmix.data.formulas.design import formula_columns
from bayesmix.data.frames import Name
from bayesmix.errors import DataError, listing, require_choice
from bayesmix.families.family import Family, families
from bayesmix.models.base import Model
from bayesmix.models.conflicts import refuse_structure_conflicts
from bayesmix.models.wording import structure_parts
from bayesmix.options.checks import as_names
from bayesmix.options.of_models import FOR_SEVERAL_ITEMS, OUTCOME_FAMILIES, CurveOptions, GrowthOptions

RANDOM = (None, "intercept", "slope")
_SCORES = ("gaussian", "censored", "skewed")
_DISPERSED = {"poisson": "negative_binomial", "zero_inflated_poisson": "zero_inflated_negative_binomial"}
_WIDE_OR_LONG = (
    'Growth takes long data as one outcome with person= and time= naming columns, or wide data as ["y1", "y2", "y3"] '
    "with times=[0, 1, 2]."
)


@dataclass(frozen=True, repr=False)
class Curved(Model, CurveOptions):
    """What `Regression` and `Growth` share."""

    family: str = field(default="gaussian", kw_only=True)
    covariance: ClassVar[None] = None
    categorical: ClassVar[tuple[()]] = ()
    continuous: ClassVar[tuple[()]] = ()
    _item_fields: ClassVar[tuple[str, ...]] = ()
    _usual_residual: ClassVar[str]

    def __post_init__(self) -> None:
        if isinstance(self.censored, list | tuple):
            object.__setattr__(self, "censored", {self.items[0]: self.censored})
        super().__post_init__()

    def _refuse_conflicts(self) -> None:
        kind = type(self).__name__
        require_choice("family", self.family, OUTCOME_FAMILIES)
        if self.bounded:
            raise ValueError(f"{kind} needs its outcome's limits stated, as in censored=(0, 100), not bounded=True.")
        if unused := [name for name in FOR_SEVERAL_ITEMS if getattr(self, name)]:
            raise ValueError(f"{kind} has one outcome, so {unused[0]}= does not apply to it. Leave it out.")
        if self.priors.answers:
            raise ValueError(f"In a {kind} the predictors give the probabilities, so Priors(answers=) does not apply.")
        if self.family == "censored" and not self.censored:
            raise ValueError('family="censored" needs the limits, as in censored=(0, 100) or censored=(0, None).')
        if (self.censored or self.residual) and self.family not in _SCORES:
            name = "censored" if self.censored else "residual"
            raise ValueError(f"{name}= is for a Gaussian outcome, not for family={self.family!r}. Leave it out.")
        if self.residual == "wave" and not (self.visits and self.is_normal):
            raise ValueError('residual="wave" needs a Growth model of a Gaussian outcome that is not censored.')
        refuse_structure_conflicts(self)

    @property
    def is_normal(self) -> bool:
        # Whether the outcome is normal around its curve, if only after a transformation.
        return self.family in _SCORES and not self.censored

    @property
    def residual_by(self) -> str | None:
        # What the residual SD goes by, for an outcome that has one.
        return (self.residual or self._usual_residual) if self.family in _SCORES else None

    @property
    def curve_assumptions(self) -> dict[str, bool]:
        return {"has_class_slopes": True, "sd_by_wave": self.residual == "wave"}

    @property
    def members(self) -> list[tuple[type[Family], Any]]:
        if self.family not in _SCORES:
            return [(families()[self.family], self.items)]
        if self.family == "skewed":
            shape = "skewed"
        elif self.censored:
            shape = "censored"
        else:
            shape = "plain"
        variances = "varying" if self.residual_by == "class" else "equal"
        return [(families()[f"{shape} diagonal-{variances}"], self.items)]

    def _effects(self, *names: str) -> Traits:
        named = tuple((name, tuple(self.items)) for name in names)
        return Traits(len(named), named, self.skewed_trait, is_normal_outcome=self.is_normal) if named else Traits()

    def _label_parts(self) -> Iterator[str]:
        if self.family not in ("gaussian", "censored"):
            yield self.family.replace("_", " ")
        if self.censored:
            yield "censored"
        if self.residual not in (None, self._usual_residual):
            yield "common residual" if self.residual == "common" else f"residual by {self.residual}"
        yield from structure_parts(self)

    @property
    def label(self) -> str:
        return f"{type(self).__name__}({', '.join([str(self.n_classes), *self._label_parts()])})"

    def _curve_lines(self) -> list[str]:
        raise NotImplementedError

    def describe(self) -> list[str]:
        lines = describe_latents(self.latents(), self.priors)
        if self.known is not None:
            lines.append(f"class is known where {self.known} gives it")
        lines += [line.replace(", items independent", "") for line in self.members[0][0].describe(self.priors)]
        lines += [f"the outcome is censored outside ({low:g}, {high:g})" for low, high in self.censored.values()]
        if self.residual == "wave":
            lines.append(f"log(a wave's sd / sd) ~ ZeroSumNormal({WAVE_SD:g})")
        lines += self._curve_lines()
        if self.skewed_trait:
            lines.append(f"the first normal z is skewed to (exp(skew z) - 1) / skew, skew ~ Normal(0, {SHAPE_SD:g})")
        return lines

    def _alone(self) -> Self:
        """In one class. What is stated by class has no meaning there."""
        priors = dataclasses.replace(self.priors, means={})
        if priors.has_shares_by_class:
            priors = dataclasses.replace(priors, shares=None)
        return self.changed(n_classes=1, priors=priors, residual="wave" if self.residual == "wave" else None)

    def _other_shapes(self) -> list[Self]:
        """The same with an outcome that may be skewed, or with counts that may be overdispersed."""
        family = "skewed" if self.is_normal else _DISPERSED.get(self.family, self.family)
        return [] if family == self.family else [self.changed(family=family)]


@dataclass(frozen=True, repr=False)
class Regression(Curved):
    r"""A mixture of regressions: the coefficients of one outcome, and its residual SD, differ by class.

    The density of a person's outcome is :math:`\sum_k \pi_k f(y \mid x' \beta_k)`. `Fit.slopes` has the coefficients.
    It has the methods of :class:`~bayesmix.models.Model`, and its keywords on the classes, such as `covariates` and
    `groups`.

    Args:
        n_classes: the number of classes, K.
        formula: the outcome's column and its predictors, as in "wage ~ education + experience".
        family: "gaussian", "binary", "ordinal", "poisson", "negative_binomial", either of those two after
            `zero_inflated_`, "two_part", or "skewed" for a score that is normal after a transformation.
        residual: "class" (the default) or "common", for a Gaussian outcome's residual SD.
        censored: a Gaussian outcome's floor and ceiling, as in `(0, None)`.
        skewed_trait: let a Gaussian outcome's residual have a skewed part, common to the classes.

    Example:
        >>> data = bm.simulate.trajectories(100, [0.7, 0.3], [[10, 0], [14, 2]], times=range(5), seed=1)
        >>> fit = bm.Regression(2, "score ~ time").fit(data, "em", seed=1)
        >>> fit.slopes["estimate"].round().astype(int).tolist()
        [10, 0, 14, 2]
    """

    formula: str = ""
    _usual_residual: ClassVar[str] = "class"

    def __post_init__(self) -> None:
        if not isinstance(self.formula, str) or not all(part.strip() for part in self.formula.partition("~")):
            raise ValueError(f'Regression needs a formula such as "wage ~ education + age", not {self.formula!r}.')
        super().__post_init__()
        if self.skewed_trait and not self.is_normal:
            raise ValueError("In a Regression, skewed_trait=True needs a Gaussian outcome that is not censored.")

    @property
    def items(self) -> tuple[Name, ...]:
        return (self.formula.partition("~")[0].strip().strip("`"),)

    @property
    def predictors(self) -> str:
        return self.formula.partition("~")[2].strip()

    @property
    def formulas_by_item(self) -> Mapping[Name, str]:
        return Statements({self.items[0]: self.predictors})

    @property
    def within_classes(self) -> Traits:
        return self._effects("residual") if self.skewed_trait else Traits()

    def other_columns(self, frame: pd.DataFrame) -> list[Name]:
        return [*super().other_columns(frame), *formula_columns(self.predictors, frame)]

    def _label_parts(self) -> Iterator[str]:
        yield self.formula.strip()
        if self.skewed_trait:
            yield "skewed residual"
        yield from super()._label_parts()

    def _curve_lines(self) -> list[str]:
        normal = f"Normal(0, {self.priors.effect_scale:g})"
        lines = [
            f"the location shifts by slope . standardised [{self.predictors}], with slope ~ {normal} in each class"
        ]
        return [*lines, f"and by {normal} x a person's own normal"] if self.skewed_trait else lines

    def rivals(self) -> list[Self]:
        """The one-class models that could explain these classes away, by a skewed or overdispersed outcome.

        Example:
            >>> [model.label for model in bm.Regression(2, "y ~ x", family="poisson").rivals()]
            ['Regression(1, y ~ x, poisson)', 'Regression(1, y ~ x, negative binomial)']
        """
        alone = self._alone().changed(skewed_trait=False)
        return [alone, *([alone.changed(skewed_trait=True)] if self.is_normal else []), *alone._other_shapes()]

    def elaborations(self) -> list[Self]:
        """The same classes with more inside each: their own residual SDs, or overdispersed counts.

        Example:
            >>> [model.label for model in bm.Regression(2, "y ~ x", residual="common").elaborations()]
            ['Regression(2, y ~ x)']
        """
        if self.residual == "common" and self.n_classes > 1:
            return [self.changed(residual=None)]
        return self._other_shapes() if self.family in _DISPERSED else []

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"formula": self.formula}


@dataclass(frozen=True, repr=False)
class Growth(Curved, GrowthOptions):
    r"""A growth mixture: each person is in one class, and each class has its own curve over time.

    At time t a person's outcome has the location :math:`\beta_{k0} + \beta_{k1} t + \cdots + u_0 + u_1 t`, where the
    random effects u are normal, with a covariance common to the classes. `Fit.slopes` has the coefficients, and
    `Fit.curves` the curves. It has the methods of :class:`~bayesmix.models.Model`, and its keywords on the classes,
    such as `covariates` and `groups`. Whoever has an answer at any visit counts, once.

    Args:
        n_classes: the number of classes, K.
        outcome: its column in long data, or each wave's column in wide data.
        person, time: for long data, the columns of who was seen and when. People may come at their own times.
        times: for wide data, the time of each column.
        degree: that of the curves: 1 for straight lines, 2 for quadratics.
        random: None, "intercept", or "slope" for a correlated intercept and slope, which needs a Gaussian outcome.
        family: as in `Regression`.
        residual: "common" (the default), "class" or "wave", for a Gaussian outcome's residual SD.
        censored: a Gaussian outcome's floor and ceiling, as in `(0, 100)`.
        skewed_trait: let the random intercept be skewed.

    Example:
        >>> data = bm.simulate.trajectories(300, [0.7, 0.3], [[10, 0], [14, 2]], times=range(5), seed=1)
        >>> fit = bm.Growth(2, "score", person="person", time="time").fit(data, "em", seed=1)
        >>> fit.slopes.query("term == 'time'")["estimate"].round().tolist()
        [0.0, 2.0]
    """

    outcome: Name | Sequence[Name] = ()
    _usual_residual: ClassVar[str] = "common"

    def __post_init__(self) -> None:
        columns = as_names([self.outcome] if isinstance(self.outcome, int) else self.outcome)
        object.__setattr__(self, "outcome", columns)
        refuse_repeats(columns)
        is_long = self.person is not None and self.time is not None and self.times is None and len(columns) == 1
        is_wide = self.person is None and self.time is None and self.times is not None and len(columns) > 1
        if not (is_long or is_wide):
            raise ValueError(_WIDE_OR_LONG)
        if isinstance(self.censored, Mapping):
            # Any wave's column stands for the outcome.
            texts = set(map(str, columns))
            limits = {columns[0] if str(name) in texts else name: pair for name, pair in self.censored.items()}
            if len({str(pair) for pair in self.censored.values()}) > 1:
                raise ValueError("censored= must give the outcome the same limits at every wave.")
            object.__setattr__(self, "censored", limits)
        super().__post_init__()
        if is_long and len({self.person, self.time, columns[0]}) < 3:
            raise ValueError("The outcome, person= and time= must be three different columns.")
        if self.times is not None:
            self._check_times(self.times, columns)
        if self.random == "slope" and not self.is_normal:
            raise ValueError('random="slope" needs a Gaussian outcome that is not censored. Use random="intercept".')
        if self.skewed_trait and self.random is None:
            raise ValueError("skewed_trait=True skews the random intercept, so it cannot go with random=None.")

    def _check_times(self, times: Sequence[float], columns: Sequence[Name]) -> None:
        if len(times) != len(columns):
            raise DataError(f"times= has {len(times)} times for the {len(columns)} columns {listing(columns)}.")
        if len(times) <= self.degree:
            raise DataError(
                f"A curve of degree {self.degree} needs {self.degree + 1} different times, but times= has only "
                f"{len(times)}. Use degree={len(times) - 1}."
            )

    @classmethod
    def grid(cls, max_classes: int, *arguments: Any, **settings: Any) -> list[Self]:
        """The models with 1 to `max_classes` classes, each with every kind of random effects that it can have.

        `random=` may name one kind, or several in a list.

        Example:
            >>> models = bm.Growth.grid(2, ["y1", "y2", "y3"], times=[0, 1, 3], random=[None, "slope"])
            >>> [model.label for model in models]
            ['Growth(1, no random effects)', 'Growth(2, no random effects)', 'Growth(1, random slope)', 'Growth(2, random slope)']
        """  # noqa: E501
        kinds = settings.pop("random") if "random" in settings else cls(max_classes, *arguments, **settings)._kinds
        grid = super().grid
        kinds = kinds if isinstance(kinds, list | tuple) else [kinds]
        return [model for kind in kinds for model in grid(max_classes, *arguments, random=kind, **settings)]

    @property
    def _kinds(self) -> tuple[str | None, ...]:
        """The random effects that it can have. Two waves cannot tell a random slope from the residual."""
        has_slopes = self.is_normal and (self.times is None or len(self.times) > 2)
        kinds = RANDOM if has_slopes else (None, "intercept")
        return tuple(filter(None, kinds)) if self.skewed_trait else kinds

    @property
    def items(self) -> tuple[Name, ...]:
        return as_names(self.outcome)[:1]  # type: ignore[arg-type]

    @property
    def visits(self) -> Visits:
        if self.times is None:
            return Visits((), self.person, self.time)
        return Visits(as_names(self.outcome), waves=tuple(self.times))  # type: ignore[arg-type]

    @property
    def formulas_by_item(self) -> Mapping[Name, str]:
        return Statements({self.items[0]: self.visits.time_name})

    @property
    def within_classes(self) -> Traits:
        return self._effects(*("intercept", "slope")[: RANDOM.index(self.random)])

    def _label_parts(self) -> Iterator[str]:
        if self.degree > 1:
            yield {2: "quadratic", 3: "cubic"}.get(self.degree, f"degree {self.degree}")
        if self.random is None:
            yield "no random effects"
        elif self.skewed_trait:
            yield f"skewed random {self.random}"
        else:
            yield f"random {self.random}"
        yield from super()._label_parts()

    def _curve_lines(self) -> list[str]:
        normal, time = f"Normal(0, {self.priors.effect_scale:g})", self.visits.time_name
        lines = [
            f"at a visit, the location shifts by slope . orthonormal polynomials of {time} up to degree {self.degree}",
            f"slope ~ {normal} in each class",
        ]
        if self.random:
            effects = "level" if self.random == "intercept" else f"level and slope on {time}"
            lines.append(f"a person's own {effects} = root @ independent normals, alike in all classes")
            lines.append(f"root ~ {normal}")
        return lines

    def rivals(self) -> list[Self]:
        """The one-class models that could explain these classes away: with random effects, which may be skewed.

        Example:
            >>> model = bm.Growth(2, "score", person="id", time="age", family="binary")
            >>> [rival.label for rival in model.rivals()][-1]
            'Growth(1, skewed random intercept, binary)'
        """
        alone = self._alone().changed(skewed_trait=False)
        normal = [alone.changed(random=kind) for kind in alone._kinds]
        skewed = [model.changed(skewed_trait=True) for model in normal[1:]]
        return [*normal, *skewed, *(other for model in normal[1:] for other in model._other_shapes())]

    def elaborations(self) -> list[Self]:
        """The same classes with richer random effects.

        Example:
            >>> [model.label for model in bm.Growth(2, "score", person="id", time="age").elaborations()]
            ['Growth(2, random slope)']
        """
        return [self.changed(random=kind) for kind in self._kinds if RANDOM.index(kind) > RANDOM.index(self.random)]

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"all_items": self.outcome}
