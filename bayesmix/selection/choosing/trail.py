"""The record of a recommendation, from which its reason and the methods are both written."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from bayesmix.errors import listing

DETOURS = ("weights", "outliers", "overlap", "ties", "correlation")


@dataclass(frozen=True)
class Move:
    """What one rule of a recommendation did.

    Attributes:
        rule: its name, such as "lowest BIC" or "step up".
        model: the label of the model that the choice moved to; None if it stayed where it was.
        facts: what the rule tried and found, as plain numbers and text.
    """

    rule: str
    model: str | None = None
    facts: dict[str, Any] = field(default_factory=dict)


type Trail = tuple[Move, ...]


def detours(trail: Trail) -> tuple[str, ...]:
    """Setting the weights aside comes before any model, so that move has none."""
    return tuple(move.rule for move in trail if move.rule in DETOURS and (move.model or move.rule == "weights"))


def reasons(trail: Trail) -> list[str]:
    """Why the choice moved, in order, and where it ended."""
    sentences = list(filter(None, map(_reason, trail)))
    reached = [move.model for move in trail if move.model]
    if len(set(reached)) > 1:
        sentences.append(f"So {reached[-1]} is recommended.")
    return [*sentences, *(_advice_on_dummies(move.facts["items"]) for move in trail if move.rule == "dummies")]


def _reason(move: Move) -> str | None:
    model, facts = move.model, move.facts
    match move.rule:
        case "ruled out":
            return f"{facts['first_choice']} was the first choice, but its full fit ruled it out."
        case "weights":
            return (
                "The weights are unrelated to people's answers within a class, so the number of classes was chosen "
                "without them, which is more precise. The estimates use them."
            )
        case "lowest BIC":
            return f"{model} has the lowest {facts['criterion']} of the fits that are identified and not degenerate."
        case "ties":
            return f"It has collapsed onto tied values, where BIC rewards spurious classes. {_despite_ties(move)}"
        case "outliers" if model:
            return (
                "Some people are outliers, which distort Gaussian classes, so Student-t models were tried too, and "
                f"{model} is lower still."
            )
        case "step up" if model:
            test = f", by a bootstrap test of {facts['replicates']} replicates" if facts["replicates"] else ""
            return (
                f"BIC misses small and overlapping classes: {facts['criterion']} prefers {model} to "
                f"{facts['smaller']}, and its gain is beyond chance{test}."
            )
        case "overlap" if model:
            pairs = ", ".join(f"{a!r} with {b!r}" for a, b in facts["pairs"])
            return f"But the further classes of {facts['replaced']} only stand for the overlap of {pairs}."
        case "upper classes":
            units = f"the {facts['n_units']:,} units of {facts['column']!r}"
            end = ", the most upper classes tried: extend the grid" if facts["is_most_tried"] else ""
            return f"With N taken as {units}, BIC prefers {model}{end}."
        case "correlation":
            return f"But the classes of {facts['replaced']} only stand for correlation."
        case "one population":
            return f"Since the data show one population, {model}, the best model with one class, takes its place."
        case "criterion":
            return f"The rule asked for was {facts['criterion']}: {model} has {facts['how']}."
        case "asked":
            return f"{facts['replaced']} was not asked for, and {model} is the best of those that were."
    return None


def _despite_ties(move: Move) -> str:
    if move.model is None:
        return "Every fit has, so treat the classes with doubt."
    if n_classes := move.facts["n_classes"]:
        return (
            f"An LCA, which reads the items with few values as categories, chose the number of classes: {n_classes}. "
            f"{move.model} is the best profile model with that many."
        )
    return (
        f"The items are too few for an LCA to choose instead; {move.model} is the best fit that has not. Try again "
        f"without {listing(move.facts['tied'])}, or with them as categories."
    )


def _advice_on_dummies(items: Iterable[object]) -> str:
    return (
        f"{listing(items)} never occur together, like dummies of one question. If they are, replace them by that "
        "question as one item."
    )
