"""The columns that an analysis needs, for people who may have a row at each of several waves."""

import pandas as pd

from bayesmix.auxiliary.outcome_column import has_value
from bayesmix.data.codebook import Codebook
from bayesmix.data.formulas.design import formula_columns
from bayesmix.data.frames import Name, column
from bayesmix.errors import DataError
from bayesmix.results.fit import Fit
from bayesmix.results.rows import columns_by_row


def codebook_of(source: object) -> Codebook:
    """Hard labels have one with no items, and a person in each row."""
    return source.mixture.codebook if isinstance(source, Fit) else Codebook((), ())


def carried_notes(codebook: Codebook, frame: pd.DataFrame, formula: str) -> list[str]:
    """On any of an LTA's predictors that were carried between waves."""
    assert codebook.waves is not None
    stack, names = codebook.waves.stack(codebook.without_missing(frame)), formula_columns(formula, frame)
    return [note for note in stack.notes(list(map(str, names))) if note not in stack.notes(())]


def outcome_by_person(
    codebook: Codebook, frame: pd.DataFrame, name: Name, formula: str | None, wave: int | None
) -> pd.DataFrame:
    """The covariates are those at `wave` (from 0), or else at the first. An outcome that changes is read at `wave`."""
    by_wave = columns_by_row(codebook, frame, [name, *(formula_columns(formula, frame) if formula else ())])
    table = by_wave.iloc[wave or 0 :: codebook.n_waves].reset_index(drop=True)
    values, n_waves = column(by_wave, name).where(has_value(by_wave, name)).array, codebook.n_waves
    if all(values[::n_waves].equals(values[later::n_waves]) for later in range(1, n_waves)):
        return table
    if wave is None:
        raise DataError(
            f"Outcome {name!r} differs between a person's waves. Give each person one value, or choose a wave= at "
            "which both the class and the outcome are taken."
        )
    assert codebook.waves is not None
    stack = codebook.waves.stack(codebook.without_missing(frame))
    rows = stack.rows[:, wave]
    table[name] = table[name].where((rows >= 0) & has_value(stack.source, name)[rows])
    return table
