"""Whether a fit's estimation can be trusted, in sentences that a user can act on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from bayesmix.data.coding.groups import are_few
from bayesmix.data.frames import Name
from bayesmix.data.people.sample import Sample
from bayesmix.display import Displayed, Section, bullets
from bayesmix.errors import class_warning, listing, some_classes
from bayesmix.inference.advi import INTERVAL_MASS, WALKER
from bayesmix.inference.convergence import LEAST_ESS, MOST_R_HAT, mixing
from bayesmix.inference.correction import N_WALKERS
from bayesmix.inference.draws import Draws, mean_memberships
from bayesmix.inference.em import Maximum
from bayesmix.inference.identification import Gap
from bayesmix.inference.quadrature import quadrature_error
from bayesmix.results.lumps import fewest_behind, lump_flags, small_class_flags, too_small
from bayesmix.results.non_answers import non_answer_flags
from bayesmix.results.scarcity import scarce_terms, upper_sizes
from bayesmix.results.specification import Extension
from bayesmix.results.structure_flags import structure_flags
from bayesmix.results.trait_flags import trait_flags

MOST_DIVERGENT = 0.0025
# The flags of a posterior that does not bear out all the classes of the maximum.
DISSOLVED = ("empty class", "far from ML")
# Low enough that LOO smooths its longest tail, a fifth of the draws.
_ESS_OF_A_SHORT_RUN = 0.2
_SHARE_GAP, _MEMBERSHIP_GAP, _OTHER_CLASSES = 0.05, 0.1, 0.25
_LEAST_MASS = 0.9
_LEAST_CORRECTED_ESS = 100
# Half a chain must be long enough to show an autocorrelation.
_FEWEST_TURNS = 10
_SOUND = (
    "The estimation passed its checks of convergence, identification and degenerate classes. Whether the model fits "
    "the data is another question, which the predictive checks answer."
)
_NOT_CONVERGED = ("optimiser", "modes", "r-hat", "ess", "divergences")


@dataclass(frozen=True, repr=False)
class Diagnostics(Displayed):
    """The checks of one fit's estimation, made after relabelling. `check` tests whether the model fits the data.

    Attributes:
        flags: each problem's short name and its sentence.
        n_starts, n_at_best: EM starts tried, and how many were run to the best log-likelihood.
        r_hat, ess_bulk, ess_tail: the worst over all parameters; NaN without Markov chains. ADVI has no R-hat.
        divergences: NUTS transitions that diverged.
        relative_ess: the mean bulk ESS a draw, which LOO uses.
        thin_cells: where answers are missing, each class (from 0) and item that under five people's answers inform.
        fewest_behind: the fewest people over whom any class's estimates are averaged; NaN if that is not known.
        scarce_terms: the regressions' terms that under five people determine, each after what it predicts.
        upper_sizes: with several upper classes, the people of each group in each.
        quadrature_error: how far a finer grid for the traits moves the maximised log-likelihood; 0 without a grid.
    """

    n_starts: int
    n_at_best: int
    flags: dict[str, str] = field(default_factory=dict)
    r_hat: float = math.nan
    ess_bulk: float = math.nan
    ess_tail: float = math.nan
    divergences: int = 0
    relative_ess: float = 1.0
    thin_cells: Sequence[tuple[int, Name]] = ()
    fewest_behind: float = math.nan
    scarce_terms: Sequence[tuple[str, str]] = ()
    upper_sizes: Sequence[Sequence[float]] = ()
    quadrature_error: float = 0.0

    @property
    def problems(self) -> list[str]:
        return list(self.flags.values())

    @property
    def converged(self) -> bool:
        return self.flags.keys().isdisjoint(_NOT_CONVERGED)

    @property
    def identified(self) -> bool:
        return "unidentified" not in self.flags

    @property
    def degenerate(self) -> bool:
        return "degenerate" in self.flags

    def sections(self) -> list[Section]:
        figures: dict[str, float] = {
            "converged": self.converged,
            "starts": self.n_starts,
            "starts at best": self.n_at_best,
        }
        if not math.isnan(self.r_hat):
            figures["R-hat"] = self.r_hat
        if not math.isnan(self.ess_bulk):
            figures |= {"bulk ESS": round(self.ess_bulk), "tail ESS": round(self.ess_tail)}
        if not math.isnan(self.r_hat):
            figures["divergences"] = self.divergences
        if self.quadrature_error:
            figures["quadrature error"] = self.quadrature_error
        return [pd.DataFrame([figures]), bullets(self.problems) or _SOUND]


def diagnose(
    maximum: Maximum,
    sample: Sample,
    draws: Draws | None,
    optimised: bool,
    gap: Gap | None,
    doubtful: tuple[int, ...] = (),
    extension: Extension | None = None,
    uses_priors: bool = True,
) -> Diagnostics:
    """`gap` is from `unidentified`. `doubtful` are the classes whose numbers the posterior barely decides."""
    is_changed = bool(extension and extension.changes)
    flags = _identification_flags(gap, uses_priors, bool(extension and extension.informs))
    answering = _answering(maximum, sample)
    thin_cells = [(int(k), maximum.mixture.codebook.names[j]) for k, j in np.argwhere(are_few(answering))]
    # The maximum of the model as built says nothing of a changed one.
    if not is_changed:
        flags |= _solution_flags(maximum, sample, answering)
    flags = small_class_flags(maximum, sample, draws) | flags
    behind = math.nan if is_changed else fewest_behind(maximum, sample, draws if "degenerate" in flags else None)
    params = maximum.point if draws is None else draws.params
    found = Diagnostics(
        maximum.n_starts,
        maximum.n_at_best,
        thin_cells=thin_cells,
        fewest_behind=behind,
        scarce_terms=scarce_terms(maximum.mixture, sample),
        upper_sizes=upper_sizes(maximum.mixture, sample, params),
        quadrature_error=quadrature_error(maximum.mixture, sample, maximum.point),
    )
    flags |= lump_flags(maximum.mixture, sample, params)
    flags |= trait_flags(maximum, sample, draws, found.quadrature_error)
    flags |= structure_flags(maximum, sample, draws)
    flags |= non_answer_flags(maximum.mixture, params)
    if doubtful:
        flags["labels"] = class_warning(
            "The priors and constraints barely tell ",
            some_classes(doubtful),
            " apart: they fit nearly as well in each other's places. The results are for the likelier numbering. "
            "Check the profiles, or say more about these classes.",
        )
    if not (maximum.settled if draws is None else optimised):
        flags["optimiser"] = (
            "The optimiser was still moving when it stopped, so the data barely determine some parameter. "
            'Try fewer classes, or method="nuts".'
        )
    if draws is None:
        return replace(found, flags=flags)
    if not is_changed and "identified by priors" not in flags:
        flags = _gap_flags(maximum, sample, draws) | flags
    flags = _posterior_flags(maximum, sample, draws) | flags
    if INTERVAL_MASS in draws.stats:
        return replace(found, flags=flags | _approximation_flags(draws))
    sampled = draws.params.packed
    if extension and extension.free:
        free = [draws.model_variables[name][1].reshape(*draws.params.batch, -1) for name in extension.free]
        sampled = np.concatenate([sampled, *free], axis=-1)
    if WALKER in draws.stats:
        return _with_correction_checked(replace(found, flags=flags), sampled[0])
    mixed = mixing(sampled)
    r_hat, bulk, tail = float(mixed.r_hat.max()), float(mixed.ess_bulk.min()), float(mixed.ess_tail.min())
    divergences = int(draws.stats.get("diverging", np.zeros(1)).sum())
    flags |= _chain_flags(draws, r_hat, min(bulk, tail), divergences)
    relative_ess = float(mixed.ess_bulk.mean() / draws.params.count)
    return replace(
        found,
        flags=flags,
        r_hat=r_hat,
        ess_bulk=bulk,
        ess_tail=tail,
        divergences=divergences,
        relative_ess=relative_ess,
    )


def with_short_run(of_maximum: Diagnostics, maximum: Maximum, sample: Sample, draws: Draws) -> Diagnostics:
    """So few draws say something of the classes' sizes, but nothing of convergence."""
    flags = _posterior_flags(maximum, sample, draws)
    if "identified by priors" not in of_maximum.flags:
        flags |= _gap_flags(maximum, sample, draws)
    behind = of_maximum.fewest_behind
    if of_maximum.degenerate or small_class_flags(maximum, sample, draws):
        behind = fewest_behind(maximum, sample, draws)
    dissolved = {name: warning for name, warning in flags.items() if name in DISSOLVED}
    return replace(
        of_maximum, flags=dissolved | of_maximum.flags, fewest_behind=behind, relative_ess=_ESS_OF_A_SHORT_RUN
    )


def _identification_flags(gap: Gap | None, uses_priors: bool, is_informed: bool) -> dict[str, str]:
    if gap is None:
        return {}
    closed = uses_priors and gap.closed_by_priors
    if closed or is_informed:
        source = "your priors" if closed else "your changes in PyMC, if those are enough, which is not checked"
        return {
            "identified by priors": f"The answers alone do not identify this model, however many people answer: "
            f"{gap.reason}. The rest comes only from {source}. Report them with the estimates."
        }
    remedy = (
        'Its priors would identify it: use method="nuts".'
        if gap.closed_by_priors
        else "Use fewer classes or a simpler model."
    )
    return {"unidentified": f"The model is not identified: {gap.reason}. {remedy}"}


def _solution_flags(maximum: Maximum, sample: Sample, answering: np.ndarray) -> dict[str, str]:
    mixture, values, flags = maximum.mixture, maximum.point, {}
    n_rows = sample.counts.sum()
    sizes = mixture.class_sizes(values, n_rows)
    if tied := mixture.on_bound(values):
        flags["ties"] = (
            f"A class has collapsed onto tied values of {listing(tied)}: its spread is on the lower bound that "
            "the item's resolution sets. It may be a tight class, or only a ceiling, a floor or a popular answer."
        )
        if mixture.n_classes == 1:
            flags["ties"] = (
                f"The spread of {listing(tied)} is held at the lower bound that its resolution sets: it is too "
                "coarse to be continuous. Treat it as categorical, with LCA or Mixed."
            )
    is_unasked = (answering < 2) & (values["share"][:, None] * n_rows >= 10)
    if unasked := [name for name, lacks in zip(mixture.codebook.names, is_unasked.any(axis=0)) if lacks]:
        flags["unasked"] = (
            f"In some class hardly anyone answered {listing(unasked)}, so that class's estimates for it rest on "
            "no data. Ignore them."
        )
    if mixture.is_degenerate(values, n_rows):
        level, k = np.unravel_index(sizes.argmin(), sizes.shape)
        where = f"in {mixture.codebook.describe_level(int(level))}, " if len(sizes) > 1 else ""
        flags["degenerate"] = (
            too_small(mixture, int(k), sizes.min(), where)
            if sizes.min() < mixture.least_class_size
            else "The fit is degenerate: a class describes tied values, not a group. Use fewer classes or an equal "
            "covariance."
        )
    if values["share"].min() * n_rows < 0.5:
        flags["empty class"] = "A class is empty. Use fewer classes."
    if maximum.passed_over:
        flags["spurious maximum"] = (
            f"A solution whose log-likelihood is {maximum.passed_over:.1f} higher was passed over as spurious: its "
            "posterior density is far lower, so its classes fit chance patterns. Other programs may report it. The "
            f"model has {mixture.n_params} parameters for {sample.n} people: compare it with a simpler covariance "
            "or fewer classes."
        )
    elif maximum.n_at_best == 1 and mixture.n_classes > 1:
        flags["one start"] = (
            f"Only one of {maximum.n_starts} EM starts reached the best log-likelihood, so a better one may "
            "exist. Raise starts=, or use fewer classes."
        )
    if problems := mixture.structure.problems(values):
        flags["separation"] = " ".join(problems)
    return flags


def _answering(maximum: Maximum, sample: Sample) -> np.ndarray:
    """Classes x items: the people whose answers each estimate rests on. Infinite if that is always the whole class."""
    mixture, observed, n_waves = maximum.mixture, sample.rows.observed, sample.rows.n_waves
    if observed.all():
        return np.full((mixture.n_classes, observed.shape[1]), np.inf)
    people = mean_memberships(mixture, sample.rows, maximum.point).T * sample.counts
    # Someone who answers at several waves counts once.
    by_wave = observed.reshape(-1, n_waves, observed.shape[1])
    return np.array([(of_class.reshape(-1, n_waves, 1) * by_wave).max(axis=1).sum(axis=0) for of_class in people])


def _posterior_flags(maximum: Maximum, sample: Sample, draws: Draws) -> dict[str, str]:
    mixture, shares = maximum.mixture, draws.params.flat["share"]
    flags: dict[str, str] = {}
    if empty := np.flatnonzero(np.quantile(shares, 0.05, axis=0) * sample.n < 1).tolist():
        flags["empty class"] = class_warning(
            some_classes(empty, "Class"), " may hold nobody at all. Use fewer classes."
        )
    if tied := mixture.on_bound(draws.params.mean(), slack=0.1):
        flags["ties"] = f"In the posterior, a class has collapsed onto tied values of {listing(tied)}."
    return flags


def _gap_flags(maximum: Maximum, sample: Sample, draws: Draws) -> dict[str, str]:
    mixture, flags = maximum.mixture, {}
    part = sample.thinned(2000, np.random.default_rng(0))
    at_maximum = mean_memberships(mixture, part.rows, maximum.point)
    moved = np.abs(mean_memberships(mixture, part.rows, draws.params.spread_out(200)) - at_maximum).sum(axis=1) / 2
    posterior, best = draws.params.mean()["share"], maximum.point["share"]
    part_moved = np.average(moved, weights=part.weights)
    if part_moved > _OTHER_CLASSES:
        flags["other classes"] = (
            f"The posterior has other classes than the maximum-likelihood solution: {part_moved:.0%} of the people "
            "change class. BIC and entropy describe that solution, and not these profiles."
        )
    if np.abs(posterior - best).max() > _SHARE_GAP or part_moved > _MEMBERSHIP_GAP:
        flags["far from ML"] = (
            f"The posterior is far from the maximum-likelihood solution: shares {_shares(posterior)} against "
            f"{_shares(best)}. The data identify these classes weakly, so programs that give point estimates "
            "will disagree with it. Report the intervals, and check the priors with bayesmix.sensitivity."
        )
    return flags


def _shares(shares: np.ndarray) -> str:
    return ", ".join(f"{share:.2f}" for share in shares)


def _approximation_flags(draws: Draws) -> dict[str, str]:
    if (mass := draws.stats[INTERVAL_MASS].min()) >= _LEAST_MASS:
        return {}
    return {
        "narrow intervals": f"Raw ADVI's intervals are too narrow: some that claim 95% hold about {mass:.0%} of the "
        'posterior, by short Markov chains run from its draws. Use method="advi" or "nuts" to report intervals.'
    }


def _with_correction_checked(found: Diagnostics, sampled: np.ndarray) -> Diagnostics:
    """`sampled` is draws x parameters, from ADVI's short chains in turn. They are too short for R-hat's usual limit."""
    n_turns = len(sampled) // N_WALKERS
    if n_turns < _FEWEST_TURNS:
        return found
    mixed = mixing(sampled[: n_turns * N_WALKERS].reshape(n_turns, N_WALKERS, -1).swapaxes(0, 1))
    bulk, tail, flags = float(mixed.ess_bulk.min()), float(mixed.ess_tail.min()), dict(found.flags)
    if bulk < _LEAST_CORRECTED_ESS:
        flags["ess"] = (
            f"The chains that correct ADVI's draws have an effective sample size of {bulk:.0f}, below "
            f'{_LEAST_CORRECTED_ESS}, so its intervals may be too narrow. Raise draws=, or use method="nuts".'
        )
    relative_ess = float(mixed.ess_bulk.mean() / (n_turns * N_WALKERS))
    return replace(found, flags=flags, ess_bulk=bulk, ess_tail=tail, relative_ess=relative_ess)


def _chain_flags(draws: Draws, r_hat: float, ess: float, divergences: int) -> dict[str, str]:
    flags = {}
    # Log densities do not depend on the labels, so a gap between chains is no mere label switch.
    density = draws.stats["lp" if "lp" in draws.stats else "loglik"]
    gap = np.ptp(density.mean(axis=1))
    if len(density) > 1 and (gap > 1.5 * density.std(axis=1).mean() or r_hat > 1.5):
        flags["modes"] = (
            f"The chains sit in different modes (mean log densities up to {gap:.1f} apart), and the summaries "
            "pool them. The data support several solutions: use fewer classes, or study each chain in idata."
        )
    if r_hat > MOST_R_HAT:
        flags["r-hat"] = f"R-hat is {r_hat:.3f}, above {MOST_R_HAT}. Raise draws=, or use fewer classes."
    if ess < LEAST_ESS:
        flags["ess"] = f"The smallest effective sample size is {ess:.0f}, below {LEAST_ESS}. Raise draws=."
    if divergences > MOST_DIVERGENT * draws.params.count:
        flags["divergences"] = f"{divergences} transitions diverged. Raise target_accept=, or use fewer classes."
    return flags
