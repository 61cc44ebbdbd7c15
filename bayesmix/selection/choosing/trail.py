"""The record of a recommendation, from which its reason and the methods are both written."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from bayesmix.errors import in_words, listing

_FEATURES = {
    "order": "the answers taken as ordered",
    "trait": "a trait inside the classes",
    "outliers": "t distributions for the outliers",
    "skew": "a transformation for the skew",
    "limits": "scores censored where they pile up at a floor or ceiling",
    "variances": "common variances",
}
LEFT_TO_BIC = {
    "own trait": "a model with a trait and no classes was asked for",
    "false trait": "a trait inside fewer classes only stood for further ones",
    "selection": "the models select their items",
    "identification": "one person's answers at one time cannot identify that many",
}
# Only saved comparisons have "correlation".
DETOURS = ("weights", "overlap", "ties", "correlation", *_FEATURES)


@dataclass(frozen=True)
class Move:
    """What one rule of a recommendation did.

    Attributes:
        rule: its name, such as "verdict" or "form".
        model: the label of the model that the choice moved to; None if it stayed where it was.
        facts: what the rule tried and found, as plain numbers and text.
    """

    rule: str
    model: str | None = None
    facts: dict[str, Any] = field(default_factory=dict)


type Trail = tuple[Move, ...]


def detours(trail: Trail) -> tuple[str, ...]:
    named = (move.facts["features"] if move.rule == "form" else [move.rule] for move in trail)
    return tuple(name for names in named for name in names if name in DETOURS)


def reasons(trail: Trail) -> list[str]:
    """Why the choice moved, in order, and where it ended."""
    is_judged = any(move.rule == "classes" for move in trail)
    sentences = [_reason(move) for move in trail if is_judged or move.rule != "verdict"]
    reached = [move.model for move in trail if move.model]
    if reached and (is_judged or len(set(reached)) > 1):
        sentences.append(f"So {reached[-1]} is recommended.")
    return list(filter(None, [*sentences, *map(_advice, trail)]))


def classes(count: int) -> str:
    return "1 class" if count == 1 else f"{count} classes"


def features(facts: dict[str, Any], label: Callable[[Any], str] = repr) -> str:
    """What a form adds, to follow "with"."""
    pairs = in_words(f"{label(a)} with {label(b)}" for a, b in facts["pairs"]) if facts["pairs"] else ""
    words = _FEATURES | {"overlap": f"the association of {pairs}"}
    return in_words([words[name] for name in facts["features"]] or ["more variation within each class"])


def _reason(move: Move) -> str | None:
    model, facts = move.model, move.facts
    match move.rule:
        case "ruled out":
            return f"{facts['first_choice']} was the first choice, but its full fit failed or ruled it out."
        case "weights":
            return (
                "The weights are unrelated to people's answers within a class, so the number of classes was chosen "
                "without them, which is more precise. The estimates use them."
            )
        case "verdict":
            return _how_many(facts)
        case "lowest BIC":
            which = "were asked for and are" if facts["is_restricted"] else "are"
            return (
                f"{model} has the lowest {facts['criterion']} of the fits that {which} identified and not degenerate."
            )
        case "classes":
            return _which(model, facts)
        case "upper classes":
            units = f"the {facts['n_units']:,} units of {facts['column']!r}"
            end = ", the most upper classes tried: extend the grid" if facts["is_most_tried"] else ""
            return f"With N taken as {units}, BIC prefers {model}{end}."
        case "form" if facts["replaced"] is None:
            return f"Only with {features(facts)} can that many classes be fitted soundly."
        case "form":
            by = f"{facts['lead']:,.1f} in {facts['criterion']}"
            return f"With {features(facts)}, it fits better than {facts['replaced']}, by {by}."
        case "criterion":
            return f"The rule asked for was {facts['criterion']}: {model} has {facts['how']}."
    return None


def _how_many(facts: dict[str, Any]) -> str | None:
    found = classes(facts["n_classes"])
    if "by_bic" in facts:
        return f"BIC chose {found}, since {LEFT_TO_BIC[facts['by_bic']]}."
    if "in_bins" in facts and facts["basis"] == "plain":
        return f"In bins the scores suggest {classes(facts['in_bins'])}, but as numbers only {found}."
    if "pooled" in facts:
        return f"The pooled waves slightly favour {classes(facts['pooled'])}, but people's histories favour {found}."
    if facts["basis"] == "gaps" and facts["n_classes"] > facts["n_apart"]:
        return f"The criteria prefer {found}, some of which overlap."
    if "runner_up" in facts:
        second = f"{classes(facts['runner_up'])} are {facts['runner_up_behind']:,.1f} behind"
        which = "with classes and no trait" if facts["is_without_traits"] else "with classes"
        return f"Of the models {which}, {facts['criterion']} prefers {found}; {second}."
    return None


def _which(model: str | None, facts: dict[str, Any]) -> str | None:
    found, wanted = classes(facts["n_classes"]), classes(facts["wanted"])
    sentences = []
    if found != wanted:
        cause = "could be recommended" if facts["was_asked"] else "was asked for"
        sentences.append(f"No model with {wanted} {cause}, and the next best number is {facts['n_classes']}.")
    if facts["n_models"] > 1:
        sentences.append(f"Of the models asked for with {found}, {model} has the lowest {facts['criterion']}.")
    return " ".join(sentences)


def _advice(move: Move) -> str | None:
    if move.rule == "dummies":
        return (
            f"{listing(move.facts['items'])} never occur together, like dummies of one question. If they are, replace "
            "them by that question as one item."
        )
    if move.rule == "overlapping numbers":
        pairs = in_words(f"{a!r} with {b!r}" for a, b in move.facts["pairs"])
        otherwise = ", or use a full covariance" if move.facts["can_correlate"] else ""
        return f"The association of {pairs} goes beyond the classes. Leave one of them out{otherwise}."
    if move.rule == "ties":
        which = "and so has this one" if move.facts["has_collapsed"] else "and was passed over"
        return (
            f"The fit with the lowest BIC has collapsed onto tied values of {listing(move.facts['tied'])}, {which}. "
            "Such items fit better with bounded=True, as two_part= or as ordinal=."
        )
    return None
