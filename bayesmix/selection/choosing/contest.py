"""The search for the best models of the plain answers, with classes and without.

The space is small enough to list: classes, plain, with a trait inside or on one scale; and one class with up to four
traits, skewed or with a response style. A model is left out only where its simpler form is out of reach of the leader.
"""

import dataclasses
import itertools
import math
from collections.abc import Sequence

from bayesmix.models import Mixed
from bayesmix.selection.choosing.overlap import Pair
from bayesmix.selection.choosing.policy import POLICY
from bayesmix.selection.choosing.pool import Contender
from bayesmix.selection.choosing.space import Space
from bayesmix.selection.choosing.standings import Standings, charged_hq

_BEYOND_THE_GRID, _MOST_REFINED_TRAITS, _LOCATED = 3, 2, (3, 4)
# A refinement makes up at most this part of what the leader gains over independent items.
_REACH = 0.35
# A pair is tried if the root of its G-squared stands this far above those of its items' other pairs.
_STANDING_OUT, _MOST_PAIRS = 2.0, 6
_CHANCE_SDS = 3
# Fewer items cannot tell a class from a pair that overlaps or, unless they are ordered, from a trait inside.
_FEWEST_FOR_DEPENDENCE = 5


def hold_contest(space: Space, most_classes: int, stated: Sequence[Pair]) -> Standings:
    """Every model has the `stated` pairs of associated items, and any others that earn their place."""
    pairs = _with_overlap(space, most_classes, list(stated))
    standings = _Contest(space, most_classes, pairs).standings()
    leader = standings.best(standings.fits)
    if leader and leader.model.traits and len(pairs) > len(stated):
        # The pairs were tried without a trait, which may be all that they stood for.
        without = space.get(space.answers.with_pairs(leader.model, stated))
        if _score(without) < _score(leader) + _search_charge(space) * (len(pairs) - len(stated)):
            return _Contest(space, most_classes, stated).standings()
    return standings


def _score(fit: Contender | None) -> float:
    return charged_hq(fit) if fit else math.inf


def _search_charge(space: Space) -> float:
    return 2 * math.log(math.comb(len(space.answers.names), 2))


def _ladder(space: Space, form: Mixed, most_classes: int) -> list[Contender]:
    """More classes, until two in turn have not helped. Beyond the grid, one that does not help ends it."""
    fits: list[Contender] = []
    best, best_size = math.inf, 1
    for size in range(1, most_classes + _BEYOND_THE_GRID + 1):
        if size > best_size + (2 if size <= max(most_classes, 2) else 1):
            break
        if fit := space.get(form.changed(n_classes=size)):
            fits.append(fit)
        if _score(fit) < best:
            best, best_size = _score(fit), size
    return fits


def _with_overlap(space: Space, most_classes: int, pairs: list[Pair]) -> list[Pair]:
    if len(space.answers.names) < _FEWEST_FOR_DEPENDENCE:
        return pairs
    answers, tables = space.answers, space.pair_tables
    suspects = [dummies.pairs for dummies in tables.dummies()]
    suspects += [[pair] for pair in tables.standing_out(_STANDING_OUT)[:_MOST_PAIRS]]
    leader = min(_ladder(space, answers.model(answers.ordered, pairs), most_classes), key=_score, default=None)
    for suspect in suspects:
        new = [pair for pair in suspect if pair not in pairs and pair[::-1] not in pairs]
        if leader is None or not new:
            continue
        form, found = answers.model(answers.ordered, pairs + new), None
        # An overlap adds classes, so fewer are tried for as long as that helps.
        for size in range(leader.n_classes, 0, -1):
            fit = space.get(form.changed(n_classes=size))
            if found and _score(fit) >= _score(found):
                break
            found = fit
        if _score(found) + _search_charge(space) < _score(leader):
            pairs, leader = pairs + new, found
    return pairs


def _dispersion(ordered: Contender | None, free: Contender | None) -> float:
    """By how much a misfit of the ordinal form inflates every gain, as in a quasi-likelihood.

    In a large sample, a further class would otherwise be found for mending the shape of the items.
    """
    if ordered is None or free is None or (df := free.n_params - ordered.n_params) <= 0:
        return 1.0
    return max(1.0, (ordered.deviance - free.deviance - _CHANCE_SDS * math.sqrt(2 * df)) / df)


class _Contest:
    def __init__(self, space: Space, most_classes: int, pairs: Sequence[Pair]) -> None:
        self._space, self._most_classes, self._pairs = space, most_classes, pairs
        self._fits: dict[Mixed, Contender] = {}
        self._dispersion = 1.0

    def standings(self) -> Standings:
        forms = self._plain_classes()
        n_classes = min(self._fits.values(), key=_score).n_classes if self._fits else 1
        for form in forms:
            self._trait_inside(form, n_classes)
        for form in forms:
            self._rivals(form)
        fits = self._fits.values()
        return Standings([dataclasses.replace(fit, inflation=fit.inflation * self._dispersion) for fit in fits])

    def _try(self, form: Mixed, **changes: object) -> float:
        model = form.changed(**changes)
        if fit := self._space.get(model):
            self._fits[model] = fit
        return _score(fit)

    @property
    def _leading(self) -> float:
        return min(map(_score, self._fits.values()), default=math.inf)

    @property
    def _independent(self) -> float:
        """The score without classes or traits, from which every gain is measured."""
        first = next((fit for fit in self._fits.values() if fit.n_classes == 1 and not fit.model.traits), None)
        return _score(first or self._space.get(self._space.answers.model(())))

    def _is_in_reach(self, score: float) -> bool:
        return score <= self._leading + _REACH * (self._independent - self._leading) + POLICY.rival_margin

    def _climb(self, form: Mixed) -> None:
        for fit in _ladder(self._space, form, self._most_classes):
            # Without classes or a trait, the order of the answers changes nothing.
            if fit.n_classes > 1 or not self._fits:
                self._try(form, n_classes=fit.n_classes)

    def _plain_classes(self) -> list[Mixed]:
        """The forms worth going on with: which items are best taken as ordered, and all that can be."""
        answers = self._space.answers
        readings, free = (answers.ordered, answers.orderable, ()), answers.model((), self._pairs)
        forms = list(dict.fromkeys(answers.model(ordered, self._pairs) for ordered in readings))
        self._climb(forms[0])
        classes = Standings(list(self._fits.values())).classes
        size = classes.n_classes if classes else 2
        scores = {form: self._try(form, n_classes=size) for form in forms}
        best, ordered = min(forms, key=scores.__getitem__), answers.model(answers.orderable, self._pairs)
        self._climb(best)
        self._dispersion = _dispersion(*(self._space.get(form.changed(n_classes=size)) for form in (best, free)))
        return [ordered, best] if ordered != best and self._is_in_reach(scores[ordered]) else [best]

    def _trait_inside(self, form: Mixed, most: int) -> None:
        if len(form.items) < _FEWEST_FOR_DEPENDENCE and "ordinal" not in form.roles:
            return
        former = math.inf
        for size in range(2, max(most, 2) + 1):
            if (score := self._try(form, n_classes=size, traits=1)) >= former:
                break
            former = score

    def _rivals(self, form: Mixed) -> None:
        scores = [self._independent]
        for count in range(1, POLICY.most_traits + 1):
            scores.append(self._try(form, traits=count))
            # Each further trait gains less than the one before.
            gain = scores[-2] - scores[-1]
            if gain <= 0 or scores[-1] - (POLICY.most_traits - count) * gain > self._leading + POLICY.rival_margin:
                break
        has_ends = any(self._space.answers.sizes[name] > 3 for name in form.roles.get("ordinal") or ())
        for count, score in itertools.islice(enumerate(scores), 1, _MOST_REFINED_TRAITS + 1):
            if self._is_in_reach(score) and score < scores[count - 1]:
                is_skewed = self._try(form, traits=count, skewed_trait=True) < score
                if has_ends:
                    self._try(form, traits=count, skewed_trait=is_skewed, response_style=True)
        if self._is_in_reach(scores[1]):
            for size in _LOCATED:
                self._try(form, n_classes=size, located=True)
