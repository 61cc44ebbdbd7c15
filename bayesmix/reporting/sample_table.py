"""The table that describes the sample and its answers to the items."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from bayesmix.core.params import GROUP, UPPER_CLASS, WAVE
from bayesmix.data.people.description import ItemFigures, too_few_to_show
from bayesmix.display import fixed
from bayesmix.reporting.cells import NO_FIGURE, assembled
from bayesmix.reporting.fit_tables import Named
from bayesmix.results import withheld
from bayesmix.results.fit import Fit

_HEADINGS = {"Variable": True, "Wave": True, "Answer": True, "N": False, "n (%) or mean (SD)": False}


def sample_table(fit: Fit) -> Named:
    """There is none for a fit that was saved in format version 1 or 2."""
    summary, codebook = fit.data_summary, fit.mixture.codebook.whole
    if not summary.items:
        return {}
    rows = [*_group_rows(fit), *_item_rows(fit)]
    # An item's N stands once, beside its first answer.
    for above, row in itertools.pairwise(rows):
        if row[:2] == above[:2]:
            row[3] = ""
    columns = [(heading, cells, is_worded) for (heading, is_worded), cells in zip(_HEADINGS.items(), zip(*rows))]
    size = f"The sample is {summary.n:,} people"
    if codebook.nested_in is not None:
        size += f" in {fit.criteria['n_units']:,.0f} units defined by {fit.placing_labels[UPPER_CLASS]}"
    notes = [f"{size}.", "N counts the answers at all visits." if codebook.visits else "N counts those with an answer."]
    if "weights" in summary.sources:
        notes.append("The items' percentages, means and SDs are weighted. All other figures are not.")
    return {"sample": assembled("The sample and the items", [column for column in columns if any(column[1])], notes)}


def _wave(fit: Fit, at: int) -> str:
    return str(fit.axis(WAVE)[at]) if fit.mixture.codebook.waves else ""


def _share(count: int, share: float) -> str:
    return f"{count:,} ({100 * share:.1f})"


def _group_rows(fit: Fit) -> Iterator[list[str]]:
    if (groups := fit.mixture.codebook.groups) is None:
        return
    for wave, sizes in enumerate(np.transpose(fit.data_summary.n_answering or [])):
        for label, size, is_withheld in zip(groups.labels, sizes, too_few_to_show(sizes)):
            cell = NO_FIGURE if is_withheld else _share(size, size / max(sizes.sum(), 1))
            yield [fit.placing_labels[GROUP], _wave(fit, wave), str(label), f"{sizes.sum():,}", cell]


def _item_rows(fit: Fit) -> Iterator[list[str]]:
    # Less those of the other classes, the sample's figures would be those of a class that is withheld.
    is_hidden, complements = len(withheld.small_classes(fit)) > 0, fit.complements
    for figures in fit.data_summary.items:
        if figures.n and (figures.item, figures.answer) not in complements:
            answer, cell = "" if figures.answer is None else str(figures.answer), _cell(figures, is_hidden)
            yield [fit.label_of(figures.item), _wave(fit, figures.wave), answer, f"{figures.n:,}", cell]


def _cell(figures: ItemFigures, is_hidden: bool) -> str:
    if figures.mean is None or is_hidden:
        return NO_FIGURE
    if figures.n_given is not None:
        return _share(figures.n_given, figures.mean)
    assert figures.sd is not None
    decimals = max(2, 1 - math.floor(math.log10(figures.sd or 1)))
    return f"{fixed(figures.mean, decimals)} ({fixed(figures.sd, decimals)})"
