"""Notes on what was read one way, and could have been meant another."""

import numpy as np
import pandas as pd

from bayesmix.data.codebook import Codebook
from bayesmix.data.coding.answers import markers_in
from bayesmix.data.coding.battery import codes_within
from bayesmix.data.coding.waves import lacking_answers
from bayesmix.data.people.sample import Sample
from bayesmix.errors import counted, listing


def doubts(frame: pd.DataFrame, codebook: Codebook, sample: Sample) -> list[str]:
    """For the table as the user gave it."""
    notes, declared, blanked = [], dict(codebook.missing), codebook.without_missing(frame)
    if holed := [name for name in codebook.answer_columns if codes_within(blanked, name, declared.get(name, ()))]:
        notes.append(f"A code in the middle of the scale was made missing in {listing(holed, 3)}.")
    for name in (name for name in frame.columns if name in codebook.placing_columns or name in codebook.variables):
        n_rows = frame.attrs.get("read_na", {}).get(name, 0)
        if frame[name].dtype.kind == "O" and "NA" in markers_in(frame[name]):
            n_rows += int(frame[name].isin(["NA"]).sum())
        if n_rows:
            notes.append(
                f"Column {name!r} reads NA in {counted(n_rows, 'row')}, which is taken as missing. If it is a name, "
                "as for Namibia, pass keep=['NA'] to bayesmix.read (--keep=NA)."
            )
    return notes + _wave_notes(codebook, sample) if codebook.waves else notes


def _wave_notes(codebook: Codebook, sample: Sample) -> list[str]:
    rows, waves, notes = sample.rows, codebook.axes["wave"], []
    answered, people = rows.observed.any(axis=1).reshape(-1, len(waves)), sample.persons.counts
    n_seen, sizes = answered.sum(axis=1), people @ answered
    most, linked = n_seen.max(), (people * (n_seen > 1)) @ answered
    for at in np.flatnonzero(10 * linked < np.minimum(sizes, people.sum() - sizes + linked))[:3]:
        notes.append(
            f"Only {linked[at]:,.0f} of the {sizes[at]:,.0f} people at wave {waves[at]} are seen at another. Check "
            "that their IDs match."
        )
    if 2 * most <= len(waves):
        notes.append(f"Nobody has more than {most} of the {len(waves)} waves, and each wave is one step of the model.")
    for item, codes in zip(codebook.categorical, rows.codes.T):
        tally = np.zeros((len(waves), len(item.categories) + 1))
        np.add.at(tally, (rows.wave[:, 0], codes), sample.counts)
        if (lacking := np.argwhere(lacking_answers(tally[:, :-1]))).size:
            wave, answer = lacking[0]
            notes.append(
                f"Nobody answered {item.categories[answer]!r} to {item.name!r} at wave {waves[wave]}. It is taken to "
                "have been a choice then too; if the choices changed, code the waves alike."
            )
    return notes
