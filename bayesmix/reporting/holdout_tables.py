"""A solution's shares and profiles, each beside those of a hold-out sample."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from bayesmix.baselines.holdout import Holdout
from bayesmix.reporting.cells import by_class
from bayesmix.reporting.fit_tables import Named, interval_note, parameter_words, slope_words
from bayesmix.results import withheld
from bayesmix.results.ratings import are_ratings
from bayesmix.typesetting.table import Table


def holdout_tables(result: Holdout, remarks: Sequence[str] = ()) -> Named:
    """`remarks` go under the table of shares."""
    fit = result.fit
    names = {
        "main": f"Main sample (N = {fit.data_summary.n:,})",
        "hold-out": f"Hold-out sample (N = {result.refit.data_summary.n:,})",
    }

    def by_sample(subject: str, table: pd.DataFrame, *notes: str, **options: Any) -> Table:
        title, table = f"{subject} in the main and the hold-out sample", table.replace({"sample": names})
        return by_class(title, table, fit.label_of, [interval_note(fit), *notes], across="sample", **options)

    found = {"holdout_shares": by_sample("Class shares", result.shares, *remarks)}
    if fit.mixture.curves:
        slopes = result.side_by_side(lambda each: withheld.of_curves(each, each.slopes))
        units = f"They are in {fit.slope_units}."
        return found | {"holdout_slopes": by_sample("Slopes", slope_words(fit, slopes), units, is_probability=False)}
    codebook = fit.mixture.codebook.whole
    # A row for every answer in every class would fill pages.
    if are_ratings(codebook.categorical) and not codebook.continuous:
        scores = result.side_by_side(lambda each: withheld.describing(each, each.expected_scores))
        return found | {"holdout_profiles": by_sample("Expected scores", scores, is_probability=False)}
    profiles, options = parameter_words(
        fit, result.side_by_side(lambda each: withheld.describing(each, each.profiles_by_copy))
    )
    return found | {"holdout_profiles": by_sample("Profiles", profiles, **options)}
