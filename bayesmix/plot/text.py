"""Users' names as matplotlib text: shown as typed, and short enough to fit."""

import textwrap
from collections.abc import Iterable

import matplotlib

from bayesmix.display import class_name, one_line

_MOST_LINES = 3
# For 10-point type, in inches.
_LETTER_WIDTH, _LINE_HEIGHT = 0.078, 0.17


def plain(label: object, width: int = 40) -> str:
    """A label wrapped at `width`, with no character that matplotlib would read as mathematics."""
    text = one_line(label)
    lines = textwrap.wrap(text, width)
    if len(lines) > _MOST_LINES:
        # Survey questions often differ only in how they end.
        lines = [*lines[: _MOST_LINES - 1], "…" + text.rstrip()[1 - width :]]
    wrapped = "\n".join(lines)
    return wrapped.replace("$", r"\$") if matplotlib.rcParams["text.parse_math"] else wrapped


def class_labels(
    classes: Iterable[object], shares: Iterable[float] = (), word: str = "Class", width: int = 26
) -> list[str]:
    """Each class's name, or `word` and its number, followed by its share if given."""
    names = [class_name(label, word) for label in classes]
    notes = [f" ({share:.0%})" if share >= 0.005 else " (<1%)" for share in shares] or [""] * len(names)
    return [plain(name + note, width) for name, note in zip(names, notes)]


def width_of(labels: Iterable[str]) -> float:
    """About how many inches the widest of these labels takes."""
    return _LETTER_WIDTH * max((len(line) for label in labels for line in label.split("\n")), default=0)


def height_of(labels: Iterable[str]) -> float:
    """About how many inches the tallest of these labels takes."""
    return _LINE_HEIGHT * max((label.count("\n") + 1 for label in labels), default=1)
