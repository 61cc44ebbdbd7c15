"""LCA, LPA and Mixed: the ways to say which items belong to which family."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from bayesmix.core.statements import Statements
from bayesmix.data.frames import Name
from bayesmix.errors import DataError, listing, suggestion
from bayesmix.models.base import Model
from bayesmix.models.curves import Growth, Regression
from bayesmix.models.further import further_families, split_families
from bayesmix.models.stated import Names
from bayesmix.models.transitions import LTA
from bayesmix.options.checks import as_names
from bayesmix.options.kinds import declared
from bayesmix.storage.container import UnknownPart


@dataclass(frozen=True, repr=False)
class LCA(Model):
    r"""Latent class analysis: categorical items, independent within each class.

    The probability of a person's answers is :math:`\sum_k \pi_k \prod_j \theta_{kj}(y_j)`, where :math:`\pi_k` is the
    share of class k and :math:`\theta_{kj}` its probabilities for item j. It has the keywords and methods of
    :class:`~bayesmix.models.Model`: `fit`, `grid` and `build`.

    Args:
        n_classes: the number of classes, K.
        items: the columns to use; if None, every one that is not a count, weight, covariate or repeated ID.
        ordinal: True, or a list of items, takes their answers as ordered: a cumulative logit with common thresholds
            and a location for each class.

    Example:
        >>> data = bm.datasets.load("carcinoma")
        >>> bm.LCA(3).fit(data, "em", seed=1).shares["estimate"].round(2).tolist()
        [0.44, 0.37, 0.18]
    """

    items: Names = None
    ordinal: bool | Sequence[Name] = field(default=False, kw_only=True)
    covariance: ClassVar[None] = None
    family: ClassVar[None] = None
    continuous: ClassVar[tuple[()]] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.ordinal, bool):
            object.__setattr__(self, "ordinal", as_names(self.ordinal) or False)
        super().__post_init__()
        for name in self.roles.get("ordinal") or ():
            if self.items is not None and name not in self.items:
                raise DataError(f"ordinal= names {name!r}, which is no item. {suggestion(name, self.items)}")

    @property
    def categorical(self) -> Names:
        if isinstance(self.ordinal, bool):
            return () if self.ordinal else self.items
        if self.items is None:
            return None
        return tuple(name for name in self.items if name not in self.ordinal)

    @property
    def roles(self) -> dict[str, Names]:
        ordinal = self.items if isinstance(self.ordinal, bool) else self.ordinal
        return super().roles | ({"ordinal": ordinal} if self.ordinal else {})

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"items": {"categorical": self.items}, "ordinal": self.ordinal}


@dataclass(frozen=True, repr=False)
class LPA(Model):
    r"""Latent profile analysis: continuous items, Gaussian within each class.

    The density of a person's scores is :math:`\sum_k \pi_k N(y; \mu_k, \Sigma_k)`, where :math:`\pi_k` is the share of
    class k. It has the keywords and methods of :class:`~bayesmix.models.Model`: `fit`, `grid` and `build`.

    Args:
        n_classes: the number of classes, K.
        items: the columns to use; if None, every one that is not a count, weight, covariate or repeated ID.
        covariance: "diagonal-equal", "diagonal-varying", "full-equal" or "full-varying". Items correlate within a
            class only if it is full, and classes differ in their spread only if it is varying.
        family: "gaussian"; "student" for a multivariate t with one estimated df for all classes; or "skewed" for scores
            that are Gaussian after a fitted transformation of each item.

    Example:
        >>> data = bm.datasets.load("iris").drop(columns="species")
        >>> fit = bm.LPA(3, covariance="full-equal").fit(data, "em", seed=1)
        >>> fit.shares["estimate"].round(2).tolist()
        [0.34, 0.33, 0.33]
    """

    items: Names = None
    covariance: str = "diagonal-equal"
    family: str = field(default="gaussian", kw_only=True)
    categorical: ClassVar[tuple[()]] = ()

    @property
    def continuous(self) -> Names:
        return self.items


@dataclass(frozen=True, repr=False, init=False)
class Mixed(Model):
    """Items of several families in one model; the groups are independent within each class.

    It has the keywords and methods of :class:`~bayesmix.models.Model`: `fit`, `grid` and `build`.

    Args:
        n_classes: the number of classes, K.
        categorical, continuous: the columns of each kind.
        covariance, family: those of the continuous items, as in `LPA`.
        **settings: further items under their family's name: `ordinal=`, `poisson=`, `negative_binomial=`,
            `zero_inflated_poisson=`, `zero_inflated_negative_binomial=`, `two_part=`, or that of a family of your own.

    Example:
        >>> data = bm.simulate.wellbeing(seed=1)
        >>> model = bm.Mixed(3, categorical=["q1", "q3", "q5", "q7"], continuous=["exam"])
        >>> model.fit(data, "em", seed=1).label
        'Mixed(3, diagonal-equal)'
    """

    categorical: Sequence[Name] = ()
    continuous: Sequence[Name] = ()
    covariance: str = "diagonal-equal"
    family: str = "gaussian"
    further: Mapping[str, Sequence[Name]] = Statements()
    _item_fields: ClassVar[tuple[str, ...]] = ("categorical", "continuous")

    def __init__(
        self,
        n_classes: int,
        categorical: Sequence[Name] = (),
        continuous: Sequence[Name] = (),
        covariance: str = "diagonal-equal",
        *,
        family: str = "gaussian",
        **settings: Any,
    ) -> None:
        further = split_families("Mixed", settings, list(declared(Model)), further_families())
        further = {name: items for name, stated in further.items() if (items := as_names(stated))}
        for role, names in {"categorical": categorical, "continuous": continuous}.items():
            object.__setattr__(self, role, () if names is None else names)
        for name, value in {"covariance": covariance, "family": family, "further": Statements(further)}.items():
            object.__setattr__(self, name, value)
        super().__init__(n_classes, **settings)
        if not self.items:
            raise ValueError("Mixed needs its items named: categorical=[...], continuous=[...].")

    @property
    def roles(self) -> dict[str, Names]:
        return super().roles | dict(self.further)

    @property
    def items(self) -> tuple[Name, ...]:
        return tuple(name for names in self.roles.values() for name in names or ())


def model_from_dict(saved: dict[str, Any]) -> Model:
    kind = {kind.__name__: kind for kind in (LCA, LPA, Mixed, LTA, Regression, Growth)}[saved["kind"]]
    items = saved["items"]
    if unknown := items.keys() - {"categorical", "continuous", *further_families()}:
        raise UnknownPart(
            f"This fit has items of the family {listing(unknown)}. Import the code that defines it, then load."
        )
    # An option that a file lacks came after it was saved, and has its default.
    settings = {name: option.kind.load(saved[name]) for name, option in declared(kind).items() if name in saved}
    if kind in (Regression, Growth):
        outcome = saved["formula" if kind is Regression else "all_items"]
        return kind(saved["n_classes"], outcome, family=saved["family"], **settings)
    settings |= {name: saved[name] for name in (("ordinal",) if kind is LCA else ("covariance", "family"))}
    if kind is LTA:
        settings |= {role: names for role, names in items.items() if role != "categorical"}
        return LTA(saved["n_classes"], saved["all_items"], **settings)
    if kind is Mixed:
        return Mixed(saved["n_classes"], **items, **settings)
    (names,) = items.values()
    return kind(saved["n_classes"], names, **settings)
