"""A fingerprint of the people and answers that a model is fitted to."""

import dataclasses
import hashlib
from collections.abc import Iterator

import numpy as np
import pandas as pd
from pandas.util import hash_array

from bayesmix.data.codebook import Codebook
from bayesmix.data.coding.answers import Label, answer_key
from bayesmix.data.people.rows import Rows
from bayesmix.data.people.survey import Survey
from bayesmix.data.people.weights import RowWeights
from bayesmix.data.repeated import Repeated


def digest_of(frame: pd.DataFrame, codebook: Codebook, rows: Rows, weights: RowWeights) -> str:
    """One SHA-256 of how many people, of what sampling weight, gave each set of answers, in which PSUs.

    It depends neither on the order of rows or items nor on how a model reads the answers. `rows` are the table's under
    `codebook`, and `weights` are zero where a row is not used.
    """
    by_row = np.zeros(len(rows), np.uint64)
    if isinstance(codebook, Repeated):
        schedule, outcome = codebook.schedule(frame), Codebook(codebook.categorical, codebook.continuous)
        ((_, answers),) = _answers(schedule.answers, outcome, rows.by_visit)
        by_visit = hash_array(answers ^ hash_array(schedule.times.ravel() + 0.0)) * rows.by_visit.observed[:, 0]
        by_row += by_visit.reshape(schedule.times.shape).sum(axis=1)
    else:
        for name, answers in _answers(frame, codebook, rows):
            by_row += hash_array(answers ^ _bits(name))
    # Single precision drops what the order of a sum does to a weight.
    relative = (weights.sampling / weights.sampling[weights.counts > 0].max()).astype(np.float32)
    by_person, counts = hash_array(relative[:: rows.n_waves]), weights.counts[:: rows.n_waves]
    for at_wave in by_row.reshape(-1, rows.n_waves).T:
        by_person = hash_array(by_person ^ at_wave)
    patterns, which = np.unique(by_person[counts > 0], return_inverse=True)
    people = np.bincount(which, counts[counts > 0])
    hashed = hashlib.sha256(patterns.astype("<u8").tobytes() + people.astype("<f8").tobytes())
    if weights.survey:
        used = np.flatnonzero(counts > 0)
        totals = by_person[used] * counts[used].astype(np.uint64)
        hashed.update(_of_strata(totals, weights.survey.take(used * rows.n_waves)).astype("<u8").tobytes())
    return hashed.hexdigest()


def _of_strata(by_person: np.ndarray, survey: Survey) -> np.ndarray:
    """64 bits for each stratum, from its people's, whatever the strata and PSUs are called."""
    members, strata = by_person, survey.strata
    if survey.psus is not None:
        _, firsts, psus = np.unique(survey.psus, return_index=True, return_inverse=True)
        members, strata = _combined(by_person, psus, len(firsts)), strata[firsts]
    return np.sort(_combined(members, strata, len(survey.sizes)) + survey.sizes.astype(np.uint64))


def _combined(bits: np.ndarray, units: np.ndarray, n_units: int) -> np.ndarray:
    totals = np.zeros(n_units, np.uint64)
    np.add.at(totals, units, bits)
    return hash_array(totals)


def _answers(frame: pd.DataFrame, codebook: Codebook, rows: Rows) -> Iterator[tuple[str, np.ndarray]]:
    """Each item's name, and 64 bits for each row's answer."""
    for item, codes in zip(codebook.categorical, rows.codes.T):
        # A missing answer's code is -1, which takes the last place.
        yield f"item {item.name}", np.array([*map(_bits, item.categories), _bits(None)])[codes]
    if not codebook.continuous:
        return
    # z-scores do not give the values back to the last bit, so these are read again in the user's units.
    unscaled = tuple(dataclasses.replace(item, standardized=False) for item in codebook.continuous)
    scores = Codebook((), unscaled, missing=codebook.missing, waves=codebook.waves).encode(frame).scores
    for measured, values in zip(unscaled, scores.T):
        answers = np.where(np.isnan(values), _bits(None), (values + 0.0).view(np.uint64))
        for label, score in zip(measured.labels, measured.scores):
            answers[values == score] = _bits(label)
        yield f"item {measured.name}", answers


def _bits(answer: Label | None) -> np.uint64:
    key = answer_key(answer)
    if isinstance(key, float):
        return np.float64(key + 0.0).view(np.uint64)
    return np.uint64(int.from_bytes(hashlib.sha256(repr(key).encode()).digest()[:8]))
