"""All that a block needs to know of a model beside its items."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from bayesmix.core.latents import ONE_CLASS_A_PERSON, Latent
from bayesmix.core.priors import Priors
from bayesmix.core.statements import Statements, match
from bayesmix.core.traits import Traits
from bayesmix.data.coding.answers import Label
from bayesmix.data.frames import Name


@dataclass(frozen=True)
class Assumptions:
    """`common` names the items that have one distribution in all classes; `class_labels` name the first classes.

    `copies` has the item and the level that each copy of a free item stands for. The copies of an item in `only_means`
    share their spread. With `has_class_slopes`, there is one item, and its `direct` effects differ by class.
    """

    n_classes: int
    priors: Priors = Priors()
    fixed: Mapping[Any, Any] = Statements()
    class_labels: tuple[Label, ...] = ()
    common: frozenset[Name] = frozenset()
    dependent: tuple[tuple[Name, Name], ...] = ()
    direct: tuple[Name, ...] = ()
    upper_classes: int = 1
    latents: tuple[Latent, ...] = ONE_CLASS_A_PERSON
    censored: Mapping[Name, tuple[float, float]] = Statements()
    is_bounded: bool = False
    only_means: frozenset[Name] = frozenset()
    copies: Mapping[Name, tuple[Name, int]] = field(default_factory=dict)
    traits: Traits = Traits()
    has_class_slopes: bool = False
    sd_by_wave: bool = False

    def with_copies(self, copies: Mapping[Name, tuple[Name, int]]) -> "Assumptions":
        """A pair or a direct effect that involves a free item is one at each level."""
        name_of = {origin: name for name, origin in copies.items()}
        levels = sorted({at for _, at in copies.values()}) or [0]
        pairs = ((name_of.get((a, at), a), name_of.get((b, at), b)) for a, b in self.dependent for at in levels)
        direct = (name_of.get((name, at), name) for name in self.direct for at in levels)
        return replace(self, dependent=tuple(dict.fromkeys(pairs)), direct=tuple(dict.fromkeys(direct)), copies=copies)

    @cached_property
    def entangled(self) -> frozenset[Name]:
        """The items in a pair or with a direct effect."""
        return frozenset([*self.direct, *(name for pair in self.dependent for name in pair)])

    def origin(self, item: Name) -> Name:
        """The user's item, of which this may be a copy."""
        return self.copies[item][0] if item in self.copies else item

    @property
    def by_item(self) -> dict[str, Mapping[Any, Any]]:
        """The settings that go by item and class, under the names that a user knows."""
        return {"answers": self.priors.answers, "means": self.priors.means, "fixed": self.fixed}

    def stated(self, setting: str, item: Name) -> dict[int, Any]:
        """What one of those settings says of an item, by the position of the class."""
        item = self.origin(item)
        for name, by_class in self.by_item[setting].items():
            # TOML's keys are always text.
            if str(name) == str(item):
                classes: dict[Any, int] = {k + 1: k for k in range(self.n_classes)}
                classes |= {label: k for k, label in enumerate(self.class_labels) if isinstance(label, str)}
                return match(by_class, classes, f"For {item!r}, {setting}=", "class", "the model")
        return {}

    def mentions(self, item: Name) -> bool:
        return any(self.stated(setting, item) for setting in self.by_item)
