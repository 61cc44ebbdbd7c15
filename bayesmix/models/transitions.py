"""LTA: the same items at several waves, with a class at each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from bayesmix.core.latents import Chain, Latent, list_latents
from bayesmix.core.statements import Statements
from bayesmix.data.coding.roles import refuse_repeats
from bayesmix.data.coding.waves import Waves
from bayesmix.data.frames import Name
from bayesmix.errors import DataError, suggestion
from bayesmix.models.base import Model
from bayesmix.models.further import further_families, split_families
from bayesmix.models.stated import Names
from bayesmix.options import checks
from bayesmix.options.checks import as_names
from bayesmix.options.kinds import declared
from bayesmix.options.of_models import WaveOptions

_WIDE_OR_LONG = (
    'LTA takes wide data as waves=[["a1", "b1"], ["a2", "b2"]], or long data as items=["a", "b"] with person= and '
    "time= naming columns."
)


@dataclass(frozen=True, repr=False, init=False)
class LTA(Model, WaveOptions):
    """Latent transition analysis: a class at each wave, which depends on the class at the wave before.

    Items are categorical, unless a family's keyword (`ordinal=`, `continuous=`, `poisson=` or any other of
    `Mixed`) lists them, or is True for all. They measure the classes alike at every wave, except those in `free`.
    `covariates` act on the first class and on every transition, and so do `groups` and `nested_in`. In wide data,
    `known` is the class at the first wave. Other keywords are those of `Mixed`.

    Args:
        n_classes: the number of classes at each wave.
        waves: for wide data, each wave's columns in the same order of items. The first wave's name the items.
        items, person, time: for long data, the items' columns, and those that say who answered and when.
        stationary: whether the transitions are the same at every step.
        stayers: whether some people are stayers, who never change class. They have first shares of their own.
        forbidden: moves that cannot happen, as in `[(2, 1), (3, 1)]`. Classes that this tells apart keep their numbers.

    Example:
        >>> data = bm.simulate.wellbeing(seed=1)
        >>> waves = [["q1", "q3", "q5", "q7"], ["q1_t2", "q3_t2", "q5_t2", "q7_t2"]]
        >>> fit = bm.LTA(3, waves=waves).fit(data, "em", seed=1)
        >>> fit.transitions.query("`from` == to")["estimate"].round(2).tolist()
        [0.78, 0.75, 0.49]
    """

    items: Names = None
    covariance: str | None = "diagonal-equal"
    family: str | None = "gaussian"
    further: Mapping[str, Sequence[Name] | bool] = Statements()

    def __init__(
        self,
        n_classes: int,
        items: Names = None,
        *,
        covariance: str | None = "diagonal-equal",
        family: str | None = "gaussian",
        **settings: Any,
    ) -> None:
        further = split_families("LTA", settings, list(declared(LTA)), ["continuous", *further_families()])
        for name in declared(WaveOptions):
            object.__setattr__(self, name, settings.pop(name, getattr(WaveOptions, name)))
        waves: Any = self.waves
        if waves is None and isinstance(items, list | tuple) and items and isinstance(items[0], list | tuple):
            waves, items = items, None
        if (waves is None) != (self.person is not None) or (self.person is None) != (self.time is None):
            raise ValueError(_WIDE_OR_LONG)
        waves = checks.waves("waves", waves)
        if waves and items is not None and as_names(items) != waves[0]:
            raise ValueError(_WIDE_OR_LONG)
        for name, value in {"items": waves[0] if waves else items, "waves": waves}.items():
            object.__setattr__(self, name, value)
        further = {role: names if isinstance(names, bool) else self._as_items(names) for role, names in further.items()}
        further = {role: names for role, names in further.items() if names}
        for name, value in {"further": Statements(further), "covariance": covariance, "family": family}.items():
            object.__setattr__(self, name, value)
        free = checks.free_items("free", settings.get("free"))
        if isinstance(free, Mapping):
            settings["free"] = {self._as_items([name])[0]: part for name, part in free.items()}
        elif free != "all":
            settings["free"] = self._as_items(free)
        limits = checks.limits("censored", settings.get("censored"))
        settings["censored"] = {self._as_items([name])[0]: pair for name, pair in limits.items()}
        super().__init__(n_classes, **settings)

    def changed(self, **settings: Any) -> Self:
        # In wide data the first wave names the items.
        if settings.get("waves") is not None:
            settings.setdefault("items", None)
        return super().changed(**settings)

    def _as_items(self, names: Any) -> tuple[Name, ...]:
        """Any wave's column stands for its item."""
        item_of = {name: item for wave in self.waves or () for name, item in zip(wave, self.items or ())}
        return tuple(dict.fromkeys(item_of.get(name, name) for name in as_names(names)))

    def __post_init__(self) -> None:
        if sum(names is True for names in self.further.values()) > 1:
            raise ValueError("Only one family can be True, which stands for all the other items. List the others'.")
        is_newly_stated = not isinstance(self.forbidden, checks.Moves)
        super().__post_init__()
        if self.person is not None and self.person == self.time:
            raise ValueError("person= and time= must name two different columns.")
        if is_newly_stated and (beyond := [move for move in self.forbidden if max(move) > self.n_classes]):
            raise ValueError(f"forbidden= has the move {beyond[0]}, but the model has {self.n_classes} classes.")
        if self.continuous == ():
            object.__setattr__(self, "covariance", None)
            object.__setattr__(self, "family", None)
        listed = [name for names in self.further.values() if not isinstance(names, bool) for name in names]
        refuse_repeats(listed)
        if unknown := [name for name in listed if self.items is not None and name not in self.items]:
            raise DataError(
                f"A family lists {unknown[0]!r}, which is no item. {suggestion(unknown[0], self.items or ())}"
            )

    @property
    def roles(self) -> dict[str, Names]:
        listed = {role: names for role, names in self.further.items() if not isinstance(names, bool)}
        placed = {name for names in listed.values() for name in names}
        rest = None if self.items is None else tuple(name for name in self.items if name not in placed)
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

    def latents(self, n_waves: int | None = None) -> tuple[Latent, ...]:
        forbidden = tuple((a - 1, b - 1) for a, b in self.forbidden if max(a, b) <= self.n_classes)
        chain = Chain(self.stationary and n_waves != 2, self.stayers and self.n_classes > 1, forbidden)
        formulas: dict[str, Any] = self._formulas | {"slopes_by": self.slopes_by or ("origin",)}
        return list_latents(self.groups is not None, self.nested_in is not None, **formulas, chain=chain)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"all_items": self.items}
