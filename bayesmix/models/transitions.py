"""LTA: the same items at several waves, with a class at each."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bayesmix.core.statements import Statements
from bayesmix.data.frames import Name
from bayesmix.data.limits import MAX_LEVELS, require_at_most
from bayesmix.data.roles import refuse_repeats
from bayesmix.data.waves import Waves
from bayesmix.errors import DataError, listing, suggestion
from bayesmix.models.arguments import as_name, as_names, further_families, split_families
from bayesmix.models.base import Model, Names
from bayesmix.structures.markov import Markov
from bayesmix.structures.markov_regression import MarkovRegression

_WIDE_OR_LONG = (
    'LTA takes wide data as waves=[["a1", "b1"], ["a2", "b2"]], or long data as items=["a", "b"] with person= and '
    "time= naming columns."
)


@dataclass(frozen=True, repr=False, init=False)
class LTA(Model):
    """Latent transition analysis: a class at each wave, which depends on the class at the wave before.

    Items are categorical, unless a family's keyword (`ordinal=`, `continuous=`, `poisson=`, `negative_binomial=` or
    your own) lists them, or is True for all. They measure the classes alike at every wave, except those in `free`.
    `covariates` act on the first class and on every transition. Other keywords are those of `Mixed`.

    Args:
        n_classes: the number of classes at each wave.
        waves: for wide data, each wave's columns in the same order of items. The first wave's name the items.
        items, person, time: for long data, the items' columns, and those that say who answered and when.
        stationary: whether the transitions are the same at every step.

    Example:
        >>> data = bm.simulate.wellbeing(seed=1)
        >>> waves = [["q1", "q3", "q5", "q7"], ["q1_t2", "q3_t2", "q5_t2", "q7_t2"]]
        >>> fit = bm.LTA(3, waves=waves).fit(data, "em", seed=1)
        >>> fit.transitions.query("`from` == to")["estimate"].round(2).tolist()
        [0.78, 0.75, 0.49]
    """

    items: Names = None
    waves: Sequence[Sequence[Name]] | None = None
    person: Name | None = None
    time: Name | None = None
    stationary: bool = False
    covariance: str | None = "diagonal-equal"
    family: str | None = "gaussian"
    further: Mapping[str, Sequence[Name] | bool] = Statements()

    def __init__(
        self,
        n_classes: int,
        items: Names = None,
        *,
        waves: Sequence[Sequence[Name]] | None = None,
        person: Name | None = None,
        time: Name | None = None,
        stationary: bool = False,
        covariance: str | None = "diagonal-equal",
        family: str | None = "gaussian",
        **settings: Any,
    ) -> None:
        if waves is None and isinstance(items, list | tuple) and items and isinstance(items[0], list | tuple):
            waves, items = items, None
        if (waves is None) != (person is not None) or (person is None) != (time is None):
            raise ValueError(_WIDE_OR_LONG)
        if waves is not None:
            waves = _as_waves(waves)
            if items is not None and as_names(items) != waves[0]:
                raise ValueError(_WIDE_OR_LONG)
        own: dict[str, Any] = {"items": waves[0] if waves else items, "waves": waves, "stationary": bool(stationary)}
        own |= {"person": as_name("person", person), "time": as_name("time", time)}
        for name, value in own.items():
            object.__setattr__(self, name, value)
        shared = [setting.name for setting in dataclasses.fields(Model)]
        further = split_families("LTA", settings, shared, ["continuous", *further_families()])
        further = {role: own if isinstance(own, bool) else self._as_items(own) for role, own in further.items()}
        object.__setattr__(self, "further", Statements({role: own for role, own in further.items() if own}))
        has_scores = "continuous" in self.further
        object.__setattr__(self, "covariance", covariance if has_scores else None)
        object.__setattr__(self, "family", family if has_scores else None)
        if "free" in settings and not isinstance(settings["free"], bool) and settings["free"] != "all":
            settings["free"] = self._as_items(settings["free"] or ())
        super().__init__(n_classes, **settings)

    def _as_items(self, names: Any) -> tuple[Name, ...]:
        """Any wave's column stands for its item."""
        item_of = {name: item for wave in self.waves or () for name, item in zip(wave, self.items or ())}
        return tuple(dict.fromkeys(item_of.get(name, name) for name in as_names(names)))

    def __post_init__(self) -> None:
        for setting in ("groups", "nested_in", "known"):
            if getattr(self, setting) is not None:
                remedy = "Give a group to covariates=, and schools to psu=." * (setting != "known")
                raise ValueError(f"LTA does not take {setting}=. {remedy}".strip())
        if self.person is not None and self.person == self.time:
            raise ValueError("person= and time= must name two different columns.")
        if sum(own is True for own in self.further.values()) > 1:
            raise ValueError("Only one family can be True, which stands for all the other items. List the others'.")
        super().__post_init__()
        listed = [name for own in self.further.values() if not isinstance(own, bool) for name in own]
        refuse_repeats(listed)
        for name in (name for name in listed if self.items is not None and name not in self.items):
            raise DataError(f"A family lists {name!r}, which is no item. {suggestion(name, self.items or ())}")

    @property
    def roles(self) -> dict[str, Names]:
        listed = {role: own for role, own in self.further.items() if not isinstance(own, bool)}
        rest = self.items and tuple(name for name in self.items if not any(name in own for own in listed.values()))
        usual = next((role for role in self.further if role not in listed), "categorical")
        return {"categorical": (), "continuous": (), **listed, usual: rest}

    @property
    def categorical(self) -> Names:
        return self.roles["categorical"]

    @property
    def continuous(self) -> Names:
        return self.roles["continuous"]

    @property
    def arrangement(self) -> Waves:
        return Waves(tuple(map(tuple, self.waves or ())), self.person, self.time)

    @property
    def structure_label(self) -> list[str]:
        return ["stationary" * self.stationary, *super().structure_label]

    def describe_structure(self) -> list[str]:
        if self.covariates is None:
            return Markov.describe(self.priors, self.stationary)
        return MarkovRegression.describe(self.priors, self.stationary, self.covariates)

    def to_dict(self) -> dict[str, Any]:
        waves = {"columns": self.waves or (), "person": self.person, "time": self.time, "stationary": self.stationary}
        return super().to_dict() | {"waves": waves | {"items": self.items}}


def _as_waves(waves: Any) -> tuple[tuple[Name, ...], ...]:
    if isinstance(waves, str | int) or not hasattr(waves, "__len__") or len(waves) < 2:
        raise ValueError(f"waves= needs two or more waves. {_WIDE_OR_LONG}")
    require_at_most(len(waves), MAX_LEVELS, "waves", "Use fewer.")
    if any(isinstance(wave, str | int) for wave in waves):
        raise ValueError('waves= takes a list of columns for each wave, even of one item: [["a1"], ["a2"]].')
    lists = tuple(map(as_names, waves))
    for at, wave in enumerate(lists, 1):
        if len(wave) != len(lists[0]) or not wave:
            raise DataError(
                f"The waves have different items: wave 1 has {len(lists[0])} ({listing(lists[0])}), and wave {at} has "
                f"{len(wave)} ({listing(wave)}). List the same items in the same order. For one that a wave did not "
                "ask, add an empty column."
            )
    refuse_repeats(name for wave in lists for name in wave)
    return lists
