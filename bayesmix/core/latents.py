"""The latent part of a model, as a list of variables in the order in which they are drawn."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

from bayesmix.core.params import CLASS, GROUP, MOBILITY, NEXT_CLASS, STEP, UPPER_CLASS, Dims
from bayesmix.core.priors import Priors

# What `slopes_by=` may name, and the parent that each word stands for.
SLOPE_PARENTS = {"group": GROUP, "upper_class": UPPER_CLASS, "step": STEP, "origin": CLASS}
MOBILITIES = ("mover", "stayer")
# The Dirichlet concentration of the upper classes' shares, and of the movers' and the stayers'.
_OUTER_CONCENTRATION = 2.0

_SHARE_NAMES = {(): "share", (GROUP,): "group_share", (UPPER_CLASS,): "composition"}
_COEFFICIENT_NAMES = {UPPER_CLASS: "upper_coefficient", CLASS: "coefficient", NEXT_CLASS: "transition_coefficient"}
_WORDS = {UPPER_CLASS: "upper class", NEXT_CLASS: "next class", CLASS: "class"}


class Per(Enum):
    """Who has one value of a latent variable."""

    SCHOOL = "school"
    PERSON = "person"
    STEP = "step"


@dataclass(frozen=True)
class Latent:
    """One variable, with states along `dim` and a table of their probabilities for each state of its parents, `given`.

    Without a `formula` the table is a parameter. With one it follows from a multinomial logit, which has an intercept
    for each state of the parents, and slopes for each state of those in `slopes_by`.
    """

    table: str
    dim: str
    per: Per
    given: Dims = ()
    formula: str | None = None
    slopes_by: Dims = ()
    # Pairs of the previous class and the next, from 0.
    forbidden: tuple[tuple[int, int], ...] = ()
    # What follows "class" in a sentence, to tell the first of a chain from the later ones.
    when: str = ""

    @property
    def coefficient(self) -> str:
        return _COEFFICIENT_NAMES[self.dim]

    @property
    def waves(self) -> slice:
        """Those at which it is drawn, and whose covariates it takes."""
        return slice(1, None) if self.per is Per.STEP else slice(1)

    def without_formula(self) -> "Latent":
        return replace(self, formula=None, slopes_by=())

    def concentration(self, priors: Priors) -> float | tuple[float, ...]:
        stated = {CLASS: priors.shares, NEXT_CLASS: priors.transitions}
        return stated.get(self.dim, _OUTER_CONCENTRATION)  # type: ignore[return-value]

    def dirichlet(self, priors: Priors) -> str:
        """The prior of its table, as it is printed."""
        concentration = self.concentration(priors)
        each = concentration if isinstance(concentration, tuple) else (concentration,)
        return f"Dirichlet({', '.join(f'{one:g}' for one in each)})"


ONE_CLASS_A_PERSON = (Latent("share", CLASS, Per.PERSON),)


class Chain(NamedTuple):
    """The options of a model with waves. `forbidden` has classes from 0."""

    stationary: bool
    stayers: bool
    forbidden: tuple[tuple[int, int], ...]


def list_latents(
    has_groups: bool,
    has_schools: bool,
    covariates: str | None,
    slopes_by: Collection[str],
    upper_covariates: str | None,
    chain: Chain | None = None,
) -> tuple[Latent, ...]:
    """The variables that a model's options call for."""
    latents: list[Latent] = []
    outer: Dims = (GROUP,) if has_groups else ()
    if has_schools:
        latents.append(Latent("upper_share", UPPER_CLASS, Per.SCHOOL, formula=upper_covariates))
        outer += (UPPER_CLASS,)
    if chain and chain.stayers:
        latents.append(Latent("mobility_table" if outer else "mobility_share", MOBILITY, Per.PERSON, outer))

    def of_class(table: str, dim: str, per: Per, given: Dims) -> Latent:
        # Slopes go by step wherever the transitions do.
        wanted = {STEP, *(SLOPE_PARENTS[word] for word in slopes_by)}
        return Latent(table, dim, per, given, covariates, tuple(parent for parent in given if parent in wanted))

    if chain is None:
        return (*latents, of_class(_SHARE_NAMES.get(outer, "group_composition"), CLASS, Per.PERSON, outer))
    first = of_class("first_share", CLASS, Per.PERSON, (*outer, MOBILITY) if chain.stayers else outer)
    later = of_class("transition", NEXT_CLASS, Per.STEP, (*outer, CLASS) if chain.stationary else (*outer, STEP, CLASS))
    return (*latents, replace(first, when=" at the first wave"), replace(later, forbidden=chain.forbidden))


def describe_latents(latents: tuple[Latent, ...], priors: Priors) -> list[str]:
    """Each variable's distribution and its prior, a line each."""
    lines = []
    for latent in latents:
        subject = _in_words((latent.dim,)) + latent.when
        if latent.given:
            subject += f" | {_in_words(latent.given)}"
        if latent.formula is None:
            lines.append(f"{subject} ~ Categorical({latent.table})")
            lines.append(f"{latent.table} ~ {latent.dirichlet(priors)}")
        else:
            lines.append(f"{subject} ~ Categorical(softmax({latent.coefficient} . [{latent.formula}]))")
            if latent.given:
                lines[-1] += (
                    f", with slopes by {_in_words(latent.slopes_by)}" if latent.slopes_by else ", common slopes"
                )
            lines.append(
                f"{latent.coefficient} ~ ZeroSumNormal({priors.coefficient_sd:g}) over classes, for standardised terms"
            )
        lines += [f"nobody moves from class {a + 1} to class {b + 1}" for a, b in latent.forbidden]
    if any(latent.dim == MOBILITY for latent in latents):
        lines.append("a stayer keeps their first class")
    return lines


def _in_words(dims: Dims) -> str:
    return ", ".join(_WORDS.get(dim, dim) for dim in dims)
