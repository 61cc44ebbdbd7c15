"""What a user has stated of a model, and what follows from that without any data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayesmix.core.latents import Latent, list_latents
from bayesmix.core.traits import Traits
from bayesmix.data.coding.visits import Visits
from bayesmix.data.coding.waves import Waves
from bayesmix.data.frames import Name
from bayesmix.families.family import Family, families
from bayesmix.options.kinds import declared
from bayesmix.options.of_models import SharedOptions

type Names = Sequence[Name] | None
WITHOUT_TRAITS = {"traits": 0, "skewed_trait": False, "response_style": False, "located": False}


@dataclass(frozen=True, repr=False)
class Stated(SharedOptions):
    n_classes: int

    if TYPE_CHECKING:

        @property
        def items(self) -> Any: ...
        @property
        def covariance(self) -> str | None: ...
        @property
        def family(self) -> str | None: ...
        @property
        def categorical(self) -> Names: ...
        @property
        def continuous(self) -> Names: ...

    @property
    def arrangement(self) -> Waves | None:
        # How a table holds the waves, for a model that has any.
        return None

    @property
    def visits(self) -> Visits | None:
        # How a table holds the visits of a growth model.
        return None

    @property
    def formulas_by_item(self) -> Mapping[Name, str]:
        # The predictors that shift each item.
        return self.direct

    @property
    def curve_assumptions(self) -> dict[str, bool]:
        return {}

    def latents(self, n_waves: int | None = None) -> tuple[Latent, ...]:
        # The variables by which people come by their class.
        return list_latents(self.groups is not None, self.nested_in is not None, **self._formulas)

    @property
    def within_classes(self) -> Traits:
        # The traits, before the data have given them anchors or a grid.
        named = tuple(self.traits.items()) if isinstance(self.traits, Mapping) else ()
        count = self.traits if isinstance(self.traits, int) else len(named)
        is_located = self.located and self.n_classes > 1
        return Traits(count, named, self.skewed_trait, self.response_style, is_located)  # type: ignore[arg-type]

    @property
    def shifts_scores(self) -> bool:
        # Whether a trait or a scale bears on any continuous item.
        if isinstance(self.traits, Mapping) and self.continuous is not None:
            return any(set(map(str, items)) & set(map(str, self.continuous)) for items in self.traits.values())
        return self.continuous != () and bool(self.traits or self.located)

    @property
    def _formulas(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("covariates", "slopes_by", "upper_covariates")}

    @property
    def roles(self) -> dict[str, Names]:
        """The items under the keyword that names them."""
        return {"categorical": self.categorical, "continuous": self.continuous}

    @property
    def limit_option(self) -> str | None:
        # The option that gives its scores floors or ceilings, if any does.
        if self.censored:
            return "censored="
        return "bounded=True" if self.bounded else None

    @property
    def can_correlate(self) -> bool:
        # Whether its continuous items could have a full covariance.
        return not self.limit_option and self.family != "skewed"

    @property
    def _family_of_scores(self) -> str:
        """The name under which the family of its continuous items is registered."""
        if self.family != "gaussian":
            return f"{self.family} {self.covariance}"
        return f"censored {self.covariance}" if self.limit_option else str(self.covariance)

    @property
    def members(self) -> list[tuple[type[Family], Any]]:
        """Each family with its items."""
        named = {"continuous": self._family_of_scores}
        return [(families()[named.get(role, role)], names) for role, names in self.roles.items() if names != ()]

    def other_columns(self, frame: pd.DataFrame) -> list[Name]:
        """The columns that the model reads besides its items."""
        options = declared(self).items()
        return [column for name, option in options for column in option.kind.columns(getattr(self, name), frame)]
