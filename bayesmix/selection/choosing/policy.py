"""Every number by which a comparison chooses. benchmarks/study_choice.py measures them."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Policy:
    """Margins are differences in a criterion on the deviance scale.

    Attributes:
        classes_margin: by how much classes must lead every model without, for the verdict "classes".
        rival_margin: by how much a trait must lead every model with classes, for a verdict against them.
        unasked_charge: added for a trait inside the classes, and for whatever else the user did not ask for.
        plausible: how far behind a number of classes may be, and still be allowed.
        most_traits: in any model that is tried.
        most_nodes: along a trait that was not asked for, times the root of the number of answers that measure it.
            One that needs more is in effect one of the items.
        bins: into how many a number is cut.
        fewest_people: in a class of a model that may win.
        gap: two classes are apart if the middle between them has under this part of the people around either.
        fewest_apart: the people that each such class needs around its centre.
        heap: an item shows no gap if more than this part of the people share one value.
    """

    classes_margin: float = 2.0
    rival_margin: float = 12.0
    unasked_charge: float = 10.0
    plausible: float = 10.0
    most_traits: int = 4
    most_nodes: int = 24
    bins: int = 6
    fewest_people: float = 5.0
    gap: float = 0.3
    fewest_apart: int = 10
    heap: float = 0.25

    def node_limit(self, n_items: int, n_waves: int) -> float:
        return self.most_nodes * math.sqrt(n_items * n_waves)

    @staticmethod
    def penalty(n: float) -> float:
        """For each parameter: Hannan and Quinn's (1979)."""
        return 2 * math.log(math.log(max(n, 100)))


POLICY = Policy()
