"""The options that all models have, and those of waves and curves. The models inherit and document them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from bayesmix.options import flags, kinds
from bayesmix.options.kinds import COLUMN, FORMULA, SWITCH, option

if TYPE_CHECKING:
    from bayesmix.core.priors import Priors

type Name = str | int

OUTCOME_FAMILIES = (
    *("gaussian", "censored", "skewed", "binary", "ordinal", "poisson", "negative_binomial"),
    *("zero_inflated_poisson", "zero_inflated_negative_binomial", "two_part"),
)
# The shared options that have no meaning for the one outcome of a `Regression` or a `Growth`.
FOR_SEVERAL_ITEMS = (
    *("select_items", "fixed", "dependent", "direct", "traits", "response_style", "located", "free", "free_by"),
    "bounded",
)


@dataclass(frozen=True, repr=False, kw_only=True)
class SharedOptions:
    priors: "Priors" = option(None, kinds.PRIORS, "settings of bayesmix.Priors")
    covariates: str | None = option(None, FORMULA, "predictors of class, fitted in the model", flag="--one-step")
    slopes_by: Sequence[str] | str = option(
        (),
        kinds.some_of("group", "upper_class", "step", "origin"),
        "what the one-step slopes differ by: group, upper_class, step, origin",
    )
    select_items: bool = option(False, SWITCH, "find the items that separate classes")
    missing: Sequence[Any] | Mapping[Name, Any] = option(
        (), kinds.CODES, "what means no answer in the items, as -9,-8, or in a column, as age=999"
    )
    keep: Sequence[Any] = option((), kinds.ANSWERS, "values such as 99 or N/A that are real answers")
    fixed: Mapping[Any, Any] = option(None, kinds.PROBABILITIES, "fixed probabilities by item, class and answer")
    known: Name | None = option(None, COLUMN, "some people's class, blank for the rest")
    dependent: Sequence[tuple[Name, Name]] = option((), kinds.PAIRS, "items associated within a class")
    direct: Mapping[Name, Any] = option(None, kinds.FORMULAS, "a covariate's effect on an item")
    traits: int | Mapping[str, Sequence[Name]] = option(
        0, kinds.TRAITS, "continuous traits within a class: how many, or each one's items, as verbal=a,b,c"
    )
    skewed_trait: bool = option(False, SWITCH, "let the first trait be skewed")
    response_style: bool = option(False, SWITCH, "let people differ in their leaning to the ends of ordinal scales")
    located: bool = option(False, SWITCH, "let the classes differ only in their place on one scale")
    censored: Mapping[Name, Any] = option(None, kinds.LIMITS, "continuous items' floors and ceilings")
    bounded: bool = option(False, SWITCH, "take a lowest or highest score that several people share as a limit")
    groups: Name | None = option(None, COLUMN, "known groups, each with its own class shares")
    free: Sequence[Name] | Mapping[Name, str] | str = option(
        (),
        kinds.FREE_ITEMS,
        "items with their own parameters in each group or wave (default, if given: all); score:means frees only those",
    )
    free_by: Sequence[str] | str = option(
        (), kinds.some_of("group", "wave"), "what free items differ by, if not both: group, wave"
    )
    nested_in: Name | None = option(None, COLUMN, "units such as schools, which fall into upper classes")
    upper_classes: int | None = option(
        None, kinds.COUNT, "1 to this many (default: 3); with --n-classes or in a list, just these"
    )
    upper_covariates: str | None = option(None, FORMULA, "the units' own predictors of their upper class")
    rows: Sequence[str] | None = option(None, kinds.NOUN, "what results call the rows, if not people, as slide,slides")


@dataclass(frozen=True, repr=False, kw_only=True)
class WaveOptions:
    waves: Sequence[Sequence[Name]] | None = option(None, kinds.WAVES, "wide data: columns, as a1,b1 a2,b2")
    person: Name | None = option(None, COLUMN, "long data: who answered")
    time: Name | None = option(None, COLUMN, "long data: the wave")
    stationary: bool = option(False, SWITCH, "the same transitions at every step")
    stayers: bool = option(False, SWITCH, "let some people be stayers, who never change class")
    forbidden: Sequence[tuple[int, int]] = option((), kinds.MOVES, "moves that cannot happen")


@dataclass(frozen=True, repr=False, kw_only=True)
class CurveOptions:
    residual: str | None = option(
        None, kinds.one_of("common", "class", "wave"), "what a Gaussian's residual SD goes by: common, class or wave"
    )


@dataclass(frozen=True, repr=False, kw_only=True)
class GrowthOptions:
    person: Name | None = option(None, COLUMN, "long data: who was seen")
    time: Name | None = option(None, COLUMN, "long data: when, as a number")
    times: Sequence[float] | None = option(None, kinds.TIMES, "wide data: the time of each column")
    degree: int = option(1, kinds.DEGREE, "of the curves (default: 1, straight lines)")
    # A command fits a grid, so its flag takes several.
    random: str | None = option(
        "intercept", kinds.one_of("intercept", "slope", flag=flags.values()), "none, intercept, slope (default: all)"
    )
