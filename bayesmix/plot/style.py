"""Colours and markers that stay apart under colour blindness."""

from typing import Any

# Okabe and Ito's colours without their pale yellow, then Paul Tol's.
_CLASS_COLORS = [
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#222222"),
    *("#999933", "#882255", "#332288", "#44aa99", "#aa4499"),
]
# Tol's muted scheme, so that a criterion or a method is not taken for a class.
_SERIES_COLORS = ["#332288", "#cc6677", "#117733", "#88ccee", "#882255", "#ddaa33", "#44aa99", "#aa4499"]
# Eleven shares no factor with either count of colours, so up to 132 classes all differ.
_MARKERS = "os^DvPX<>p*"

INK, MUTED, FAINT, ALERT = "#333333", "#8c8c8c", "#e6e6e6", "#882255"
# The ring around a value that a rule picks.
CHOSEN: dict[str, Any] = {
    "marker": "o",
    "markersize": 14,
    "fillstyle": "none",
    "color": INK,
    "linestyle": "none",
}


def class_style(position: int) -> dict[str, Any]:
    """The `color` and `marker` of the class at this position (from 0), for use in your own plots.

    Example:
        >>> bm.plot.class_style(0)
        {'color': '#0072b2', 'marker': 'o'}
    """
    return {"color": _CLASS_COLORS[position % len(_CLASS_COLORS)], "marker": _marker(position)}


def class_color(position: int) -> str:
    return class_style(position)["color"]


def series_style(position: int) -> dict[str, Any]:
    """The `color` and `marker` of a series that is not a class."""
    return {"color": _SERIES_COLORS[position % len(_SERIES_COLORS)], "marker": _marker(position)}


def _marker(position: int) -> str:
    return _MARKERS[position % len(_MARKERS)]
