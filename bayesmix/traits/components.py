"""The answers' principal components, from which the traits get their anchors and their starting loadings."""

import numpy as np

from bayesmix.core.traits import Traits
from bayesmix.data.frames import Name
from bayesmix.data.people.rows import Rows
from bayesmix.data.people.sample import Sample
from bayesmix.families.family import Family
from bayesmix.traits.loadings import Loadings

_MOST_PEOPLE = 2000


class Components:
    """Of one feature for each slot, with a free item's copies as one: its number, or whether its answer was given.

    With `memberships` (rows x classes) they are of what the classes leave.
    """

    def __init__(
        self, families: list[Family], loadings: Loadings, sample: Sample, memberships: np.ndarray | None = None
    ) -> None:
        self._loadings, step = loadings, -(-len(sample) // _MOST_PEOPLE)
        rows, weights = sample.rows[::step], sample.weights[::step, None] / sample.weights[::step].sum()
        features = np.full((loadings.origins.max() + 1, len(rows)), np.nan)
        np.fmax.at(features, loadings.origins, np.hstack([_features(family, rows) for family in families]).T)
        seen, features = ~np.isnan(features.T), np.nan_to_num(features.T)
        answered = (weights * seen).sum(axis=0) + 1e-12
        features = seen * (features - (weights * features).sum(axis=0) / answered)
        # Clipping keeps an outlier from being the first component.
        features = np.clip(features / np.sqrt((weights * features**2).sum(axis=0) / answered + 1e-12), -4, 4)
        if memberships is not None:
            chances = memberships[::step] + 1e-9
            features -= seen * (chances @ ((weights * chances).T @ features / ((weights * chances).T @ seen + 1e-12)))
        self._correlations = (weights * features).T @ features

    def leading(self, count: int, among: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Slots x components: their correlations, for the components of the features of some slots."""
        chosen, found = np.unique(self._loadings.origins[among]), np.zeros((len(self._correlations), count))
        variances, directions = np.linalg.eigh(self._correlations[np.ix_(chosen, chosen)])
        leading = (directions * np.sqrt(variances.clip(0)))[:, ::-1][:, :count]
        found[chosen, : leading.shape[1]] = leading * np.where(leading.sum(axis=0) < 0, -1, 1)
        return found[self._loadings.origins]

    def anchors(self, traits: Traits, among: list[Name]) -> tuple[Name, ...]:
        """The items, of these, that the components tell apart best."""
        from scipy.linalg import qr

        last_slots = [max(at for at, item in enumerate(self._loadings.items) if item == name) for name in among]
        order = qr(self.leading(traits.n_scales)[last_slots].T, mode="r", pivoting=True)[1]
        return tuple(among[at] for at in order[: traits.n_anchors])

    def start(self, traits: Traits, n_others: int, rng: np.random.Generator) -> np.ndarray:
        """Loadings along the leading components or, since classes may account for some, a mix with `n_others` more."""

        def mixed(count: int, among: np.ndarray | slice) -> np.ndarray:
            turn = np.linalg.qr(rng.normal(size=(count + n_others, count)))[0] if n_others else np.eye(count)
            return self.leading(count + n_others, among) @ turn

        if traits.named:
            return 0.8 * np.hstack([mixed(1, is_free) for is_free in self._loadings.is_free.T])
        found = 0.8 * mixed(traits.n_scales, slice(None))
        anchored = found[[slots[0] for slots in self._loadings.anchor_slots]]
        if not traits.count:
            return found / np.copysign(np.maximum(np.abs(anchored), 0.1), anchored)
        return found @ np.linalg.qr(anchored.T, mode="complete")[0] if len(anchored) else found


def _features(family: Family, rows: Rows) -> np.ndarray:
    """Rows x the family's slots, NaN where missing."""
    columns = []
    for j, answers in enumerate(family.numbers(rows).T):
        contrasts = list(family.contrast_labels(j))
        if contrasts == [0]:
            columns.append(answers)
        else:
            is_first = np.where(np.isnan(answers), np.nan, answers == 0)
            columns += [(answers == answer) - is_first for answer in contrasts]
    return np.reshape(columns, (len(columns), len(rows))).T
