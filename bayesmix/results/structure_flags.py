"""What can go wrong with upper classes, and with classes that are matched between groups or waves."""

import numpy as np

from bayesmix.data.people.sample import Sample
from bayesmix.errors import class_warning, some_classes
from bayesmix.inference.draws import Draws
from bayesmix.inference.em import Maximum
from bayesmix.inference.levels import Part, loosely_tied_parts, part_profiles, separate_parts

_FEWEST_SCHOOLS, _FEWEST_DF, _SAME_MIX = 1.5, 10, 0.01


def structure_flags(maximum: Maximum, sample: Sample, draws: Draws | None) -> dict[str, str]:
    mixture, point, flags = maximum.mixture, maximum.point, {}
    if mixture.structure.n_upper > 1:
        mixes = point["composition"].reshape(mixture.structure.n_upper, -1)
        gaps = np.abs(mixes[:, None] - mixes).max(axis=-1)[np.triu_indices(len(mixes), 1)]
        if point["upper_share"].min() * len(sample.units) < _FEWEST_SCHOOLS or gaps.min() < _SAME_MIX:
            flags["spare upper class"] = (
                f"An upper class holds at most one unit of {mixture.codebook.nested_in!r}, or has the same mix of "
                "classes as another. Use fewer upper classes."
            )
    parts = loosely_tied_parts(mixture) or separate_parts(mixture)
    if mixture.n_classes > 1 and parts and (unlike := _unlike(maximum, draws, parts)):
        flags["unlike classes"] = class_warning(
            some_classes(unlike, "Class"),
            f" {'is' if len(unlike) == 1 else 'are'} matched across the {mixture.codebook.levels_name} for want of a "
            "better: in one, the profile is more like another class of the others. Read the profiles before comparing "
            "shares, or free fewer items.",
        )
    if (df := sample.units.spread.df) < _FEWEST_DF:
        flags["few PSUs"] = (
            f"The design has only {df} degrees of freedom, so the widths of the intervals are themselves uncertain."
        )
    return flags


def _unlike(maximum: Maximum, draws: Draws | None, parts: list[Part]) -> list[int]:
    params = maximum.point if draws is None else draws.params.spread_out(200)
    profiles = part_profiles(maximum.mixture, params, parts)
    # A whole level may answer higher or lower.
    profiles -= profiles.mean(axis=1, keepdims=True)
    others = (profiles.sum(axis=0) - profiles) / (len(profiles) - 1)
    nearest = ((profiles[:, :, None] - others[:, None]) ** 2).sum(axis=-1).argmin(axis=-1)
    return np.flatnonzero((nearest != np.arange(nearest.shape[1])).any(axis=0)).tolist()
