"""The package's errors, and the wording that messages and warnings share."""

import difflib
from collections.abc import Callable, Iterable
from typing import Any


class DataError(ValueError):
    """The data cannot be used as given. The message names the cause and the fix.

    Example:
        >>> try:
        ...     bm.LCA(2, ["A", "Z"]).fit(bm.datasets.load("values"))
        ... except bm.DataError as error:
        ...     print(str(error).split(".")[0])
        The data has no column 'Z'
    """


class PersonalDataError(DataError):
    """One whose message names a person. `shareable` says the same without, for whatever is saved or reported."""

    def __init__(self, message: str, shareable: str = "") -> None:
        super().__init__(message)
        self.shareable = shareable


def listing(values: Iterable[object], most: int = 8) -> str:
    """Quote values for a message, cutting a long list short."""
    shown = [repr(value) for value in values]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


class ClassWarning(str):
    """A warning's text, with the `parts` that it was made of: words, and the positions of the classes that it names."""

    parts: tuple[str | list[int], ...]
    labels: list[object] | None

    def reworded(self, reword: Callable[[str], str]) -> "ClassWarning":
        parts = (reword(part) if isinstance(part, str) else part for part in self.parts)
        return class_warning(*parts, classes=self.labels)


def class_warning(*parts: str | Iterable[int], classes: Iterable[object] | None = None) -> ClassWarning:
    """Words, positions from 0 and other warnings, joined. Classes are called by these labels, or else numbered."""
    kept: list[str | list[int]] = []
    for part in parts:
        if isinstance(part, str):
            kept += parts_of(part)
        else:
            kept.append(list(map(int, part)))
    labels = None if classes is None else list(classes)

    def names(positions: list[int]) -> str:
        return listing(k + 1 if labels is None else labels[k] for k in positions)

    warning = ClassWarning("".join(part if isinstance(part, str) else names(part) for part in kept))
    warning.parts, warning.labels = tuple(kept), labels
    return warning


def some_classes(positions: Iterable[int], word: str = "class") -> ClassWarning:
    """A part of a warning, as in "class 2" or "classes 2, 4 and 5"."""
    *others, last = positions
    return class_warning(f"{word}es ", others, " and ", [last]) if others else class_warning(f"{word} ", [last])


def parts_of(warning: str) -> tuple[str | list[int], ...]:
    return warning.parts if isinstance(warning, ClassWarning) else (warning,)


def unseen(column: object, value: str, plural: str, known: Iterable[object], remedy: str) -> DataError:
    """The error for new data with a value that a fit has no place for."""
    return DataError(
        f"Column {column!r} holds {value}, which the fitted data did not; its {plural} are {listing(known)}. {remedy}"
    )


def in_words(values: Iterable[object], link: str = "and") -> str:
    """Values for a sentence, unquoted."""
    *others, last = [*map(str, values)] or [""]
    return f"{', '.join(others)} {link} {last}" if others else last


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def as_sentence(text: str) -> str:
    return text if text.endswith((".", "!", "?")) else f"{text}."


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    known = list(known)
    by_text = {str(candidate).casefold(): candidate for candidate in known}
    nearest = difflib.get_close_matches(str(name).casefold(), by_text, n=1)
    return f"Did you mean {by_text[nearest[0]]!r}?" if nearest else f"The choices are {listing(known)}."


def require_choice(setting: str, value: object, choices: Iterable[object]) -> None:
    """Refuse a setting that is not one of its choices."""
    choices = list(choices)
    if value not in choices:
        raise ValueError(f"{setting} must be one of {listing(choices, 20)}, not {value!r}.")


def require_count(setting: str, value: object, least: int = 1, most: int | None = None) -> None:
    """Refuse a setting that is not a whole number within its limits."""
    number = value.__index__() if hasattr(value, "__index__") and not isinstance(value, bool) else None
    if number is None or number < least or (most is not None and number > most):
        span = f"of at least {least}" if most is None else f"from {least} to {most:,}"
        raise ValueError(f"{setting} must be a whole number {span}, not {value!r}.")


class Attempts:
    """Steps that must not cost what is already finished. `failures` says which could not be done, and why."""

    def __init__(self) -> None:
        self.failures: list[str] = []

    def __call__[T](
        self, title: str, step: Callable[..., T], *arguments: Any, unless: Any = (), **keywords: Any
    ) -> T | None:
        """The step's result, or None if it fails. Errors of the types in `unless` are raised."""
        try:
            return step(*arguments, **keywords)
        except unless:
            raise
        except Exception as error:
            cause = str(getattr(error, "shareable", error))
            self.failures.append(f"{title} could not be done: {cause.rstrip('.') or type(error).__name__}.")
            return None
