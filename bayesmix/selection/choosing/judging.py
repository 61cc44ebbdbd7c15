"""Whether there are classes, and how many."""

import dataclasses
import functools
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayesmix.models import Model
from bayesmix.selection.choosing.apart import count_apart
from bayesmix.selection.choosing.contest import hold_contest
from bayesmix.selection.choosing.forms import (
    best_density,
    best_like_any,
    best_of_any_covariance,
    can_all_correlate,
    changed,
    hq_with_further_traits,
)
from bayesmix.selection.choosing.plain import PlainAnswers
from bayesmix.selection.choosing.policy import POLICY
from bayesmix.selection.choosing.pool import MOST_PATTERNS, Contender, ModelPool, lowest_bic
from bayesmix.selection.choosing.space import Space
from bayesmix.selection.choosing.standings import Standings, charged_hq
from bayesmix.tasks import Stream, derive_seed

# Fewer items cannot tell classes from the shape of one distribution.
_FEWEST_ITEMS = 3
_MOST_CELLS, _LEAST_PATTERNS = 400_000, 4000


@dataclass(frozen=True, eq=False)
class Judgement:
    """A verdict, with its grounds.

    Attributes:
        standings: those that gave the verdict.
        sizes: the best model with each number of classes that could be recommended, the best first.
        basis: what was judged: the "plain" answers, the "scores" themselves, their "gaps", the user's "own" models,
            "too few" items, or "known" classes.
        space: the models of the plain answers, if those were judged at all.
        over_waves: the user's model, or a form of it, that a person's waves favour among the close ones.
    """

    verdict: str
    n_classes: int
    standings: Standings
    sizes: dict[int, Contender]
    basis: str
    space: Space | None = None
    facts: dict[str, Any] = field(default_factory=dict)
    over_waves: Contender | None = None

    @property
    def winner(self) -> Model | None:
        """The best model of the plain answers with that many classes."""
        return self.form_with(self.n_classes)

    @property
    def ranks_sizes(self) -> bool:
        """Whether `standings` are those from which `sizes` came. The scores and their gaps have their own."""
        return self.basis not in ("scores", "gaps")

    def form_with(self, n_classes: int) -> Model | None:
        return self.sizes[n_classes].model if self.space and n_classes in self.sizes else None


def judge(pool: ModelPool) -> Judgement:
    fit = lowest_bic(*(fit for fit in pool.asked if fit.n_classes > 1)) or pool.asked[0]
    if fit.mixture.codebook.known:
        judgement = _by_own_models(pool, fit.model)
        if judgement.n_classes == 1:
            return judgement
        return dataclasses.replace(judgement, verdict="classes", basis="known")
    if fit.model.rivals():
        return _by_own_models(pool, fit.model)
    answers = PlainAnswers(dataclasses.replace(fit.problem, sample=pool.subsample(fit.sample, _most_patterns(fit))))
    if len(answers.names) < _FEWEST_ITEMS:
        judgement = _by_own_models(pool, fit.model)
        if judgement.verdict == "classes" or not answers.binned:
            judgement = dataclasses.replace(judgement, verdict="unclear", basis="too few")
    else:
        judgement = _by_plain_answers(pool, fit, answers)
    if answers.binned:
        return _with_gaps(pool, _within_densities(pool, judgement))
    return _over_the_waves(pool, judgement) if fit.sample.rows.n_waves > 1 else judgement


def _most_patterns(fit: Contender) -> int:
    return min(MOST_PATTERNS, max(_LEAST_PATTERNS, _MOST_CELLS // len(fit.model.items)))


def _by_own_models(pool: ModelPool, model: Model) -> Judgement:
    """For models that the plain answers cannot stand for. A density can mislead, so the criterion is BIC."""
    fits = [*pool.asked, *map(pool.get, filter(None, [changed(model, n_classes=1), *model.rivals()]))]
    best = lowest_bic(*(fit for fit in pool.asked if fit.n_classes > 1))
    most_classes = best.n_classes if best else 1
    for fit in pool.asked:
        if 1 < fit.n_classes <= most_classes:
            fits += map(pool.get, fit.model.elaborations())
    if model.continuous and not model.rivals():
        fits += [best_density(pool, size, None) for size in range(1, most_classes + 1)]
    sound = [fit for fit in dict.fromkeys(fits) if fit and not fit.has_collapsed]
    standings = Standings(sound or pool.asked, lambda fit: fit.bic, "BIC")
    sizes = standings.by_size
    return Judgement(standings.verdict, next(iter(sizes)), standings, sizes, "own")


def _by_plain_answers(pool: ModelPool, fit: Contender, answers: PlainAnswers) -> Judgement:
    space = Space(answers, pool.settings.seed)
    space.learn(pool.asked)
    stated = [pair for pair in fit.model.dependent if set(pair) <= set(answers.names)]
    standings = hold_contest(space, pool.sizes[-1], stated)
    # One Gaussian has any correlations, and so can stand for a trait. Other items in one class are independent.
    has_one_gaussian = can_all_correlate(fit.model)
    verdict = "one population" if standings.verdict == "continuum" and has_one_gaussian else standings.verdict
    sizes = _recommendable(standings, has_one_gaussian).by_size
    facts = {"n": answers.sample.n, "where": answers.where, "n_binned": len(answers.binned)}
    facts["inflation"] = standings.fits[0].inflation if standings.fits else 1.0
    facts["is_subsampled"] = len(fit.sample) > _most_patterns(fit)
    judgement = Judgement(verdict, next(iter(sizes), 1), standings, sizes, "plain", space, facts)
    return _with_the_users_models(pool, judgement, space)


def _recommendable(standings: Standings, has_one_gaussian: bool) -> Standings:
    """A trait alone is recommended only as one Gaussian, and only if no plain classes come close."""
    if has_one_gaussian:
        plain = [fit for fit in standings.without_traits.fits if fit.n_classes > 1 and not fit.model.located]
        if not Standings([*plain, *filter(None, [standings.rival])]).lead > -POLICY.rival_margin:
            return standings
    if standings.verdict == "continuum":
        return standings.without_traits
    return Standings([fit for fit in standings.fits if fit.n_classes > 1 or not fit.model.traits])


def _with_the_users_models(pool: ModelPool, judgement: Judgement, space: Space) -> Judgement:
    """BIC's number stands where the user's models, or their full fits, show what the plain answers do not."""
    lowest, verdict, winner = lowest_bic(*pool.asked), judgement.verdict, judgement.winner
    if lowest is None or lowest.n_classes == judgement.n_classes:
        return judgement
    codebook, has_more = lowest.mixture.codebook, lowest.n_classes > judgement.n_classes
    one_more = space.answers.model((), winner.dependent if winner else ()).changed(n_classes=judgement.n_classes + 1)
    if lowest.n_classes == 1 and lowest.model.traits and verdict != "classes":
        cause = "own trait"
    elif has_more and any(each.has_item_for_trait for each in pool.candidates):
        cause = "false trait"
    elif has_more and lowest.model.select_items and verdict == "classes" and not space.answers.binned:
        cause = "selection"
    elif has_more and (codebook.is_structured or codebook.variables) and not space.can_fit(one_more):
        # Waves, groups and covariates can identify more classes than one person's answers at one time do.
        cause, verdict = "identification", "classes" if verdict == "classes" else "unclear"
    else:
        return judgement
    facts = judgement.facts | {"by_bic": cause}
    return dataclasses.replace(judgement, verdict=verdict, n_classes=lowest.n_classes, facts=facts)


def _over_the_waves(pool: ModelPool, judgement: Judgement) -> Judgement:
    """Pooling hides that a trait stays while classes change, so the waves decide among the models that are close."""
    standings = judgement.standings
    if judgement.basis != "plain" or judgement.verdict not in ("classes", "unclear") or "by_bic" in judgement.facts:
        return judgement
    if standings.classes is None or judgement.n_classes == 1 or judgement.n_classes not in pool.sizes:
        return judgement
    reach = standings.score(standings.classes) + POLICY.plausible
    close = [fit.model for fit in standings.fits if fit.n_classes > 1 and standings.score(fit) < reach]
    if (best := best_like_any(pool, close)) is None:
        return judgement
    facts = judgement.facts | ({} if best.n_classes == judgement.n_classes else {"pooled": judgement.n_classes})
    return dataclasses.replace(judgement, n_classes=best.n_classes, facts=facts, over_waves=best)


def _within_densities(pool: ModelPool, judgement: Judgement) -> Judgement:
    """A class must show in the numbers too, whose models can have correlations that one trait does not give."""
    lowest = lowest_bic(*pool.asked)
    classes, has_classes = judgement.standings.classes, judgement.verdict in ("classes", "unclear")
    if judgement.basis != "plain" or not has_classes or classes is None or lowest is None or lowest.has_collapsed:
        return judgement

    @functools.cache
    def best(size: int) -> Contender | None:
        return best_of_any_covariance(pool, size, judgement.form_with(size))

    @functools.cache
    def score(size: int) -> float:
        fit, form = best(size), judgement.form_with(size)
        if fit is None:
            return math.inf
        if form and form.traits:
            return min(charged_hq(fit), hq_with_further_traits(pool, size))
        return charged_hq(fit)

    n_classes = start = min(judgement.n_classes if judgement.n_classes > 1 else classes.n_classes, pool.sizes[-1])
    if start == 1 or best(start) is None:
        return judgement
    while n_classes > 2 and score(n_classes - 1) < score(n_classes):
        n_classes -= 1
    standings = Standings(list(filter(None, map(best, (1, *range(n_classes, start + 1))))), lambda fit: fit.hq)
    if standings.lead < POLICY.classes_margin:
        # Where the bins favour classes, the scores must speak clearly against them.
        margin = POLICY.rival_margin if judgement.standings.lead > 0 else POLICY.classes_margin
        verdict = "one population" if standings.lead <= -margin else "unclear"
        size = min(next(iter(standings.by_size)), judgement.n_classes)
        if verdict == "one population" and judgement.standings.lead <= -POLICY.rival_margin:
            # The bins agree, and their rival is a trait on which people can be scored.
            return dataclasses.replace(judgement, verdict=verdict, n_classes=size)
        return dataclasses.replace(judgement, verdict=verdict, n_classes=size, standings=standings, basis="scores")
    if n_classes == start or judgement.n_classes == 1:
        return judgement
    return dataclasses.replace(judgement, n_classes=n_classes, facts=judgement.facts | {"in_bins": start})


def _with_gaps(pool: ModelPool, judgement: Judgement) -> Judgement:
    fit = lowest_bic(*(fit for fit in pool.tried if not fit.has_collapsed))
    if fit is None or fit.n_classes == 1 or (judgement.verdict == "classes" and judgement.n_classes >= fit.n_classes):
        return judgement
    n_apart = count_apart(fit, np.random.default_rng(derive_seed(pool.settings.seed, Stream.CONTEST)))
    # Steps on a scale are no count of classes.
    n_classes = 1 if judgement.verdict == "continuum" else judgement.n_classes
    if n_apart < 2 or (judgement.verdict == "classes" and n_apart <= n_classes):
        return judgement
    n_classes = max(n_apart, n_classes)
    fits = [best_density(pool, size, judgement.form_with(size)) for size in (1, n_classes)]
    standings = Standings(list(filter(None, fits)), lambda fit: fit.hq)
    facts = judgement.facts | {"n_apart": n_apart}
    return dataclasses.replace(
        judgement, verdict="classes", n_classes=n_classes, standings=standings, basis="gaps", facts=facts
    )
