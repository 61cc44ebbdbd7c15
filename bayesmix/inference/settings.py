"""How a model is to be fitted, checked before any work starts."""

import dataclasses
from dataclasses import dataclass

from bayesmix.engines.engine import ENGINES
from bayesmix.errors import require_choice, require_count
from bayesmix.inference.em import DEFAULT_STARTS

METHODS = ("nuts", "advi", "fullrank_advi", "gibbs", "em", "raw_advi", "raw_fullrank_advi")
DEFAULT_DRAWS, DEFAULT_TUNE, DEFAULT_TARGET_ACCEPT = 1000, 400, 0.8
# R-hat's limit of 1.01 takes about this many draws a chain even where they are independent.
_BRIEF_TUNE, _BRIEF_LENGTHS = 150, (500, 650, 800)
_FURTHER_LENGTHS = (1400, 2000, 2800, 4000)
# Pareto smoothing and split R-hat need this many draws to be defined at all.
_LEAST_DRAWS = 25
_TARGETS_WHEN_LONGER = (0.9, 0.97)


def resolve_engine(engine: str) -> str:
    """The kernel fits every family, and unlike PyMC it compiles nothing for another K or data set."""
    require_choice("engine", engine, ("auto", *ENGINES))
    return "kernel" if engine == "auto" else engine


@dataclass(frozen=True)
class Settings:
    """None stands for a default.

    A default run that `is_brief` may stop before the usual length, and one that `is_open_ended` may go on past it.
    `effort` counts how often it has been started afresh, longer and with more care.
    """

    seed: int
    method: str = "nuts"
    chains: int = 4
    draws: int | None = None
    tune: int | None = None
    starts: int = DEFAULT_STARTS
    target_accept: float | None = None
    batch_size: int | None = None
    engine: str = "kernel"
    effort: int = 0
    max_depth: int = 10
    is_brief: bool = False
    is_open_ended: bool = False

    def __post_init__(self) -> None:
        require_choice("method", self.method, METHODS)
        require_choice("engine", self.engine, ENGINES)
        if self.engine == "pymc" and (self.method in ("em", "gibbs") or self.batch_size is not None):
            raise ValueError('PyMC models are fitted by method="nuts", "advi" or "fullrank_advi", without minibatches.')
        for name in ("chains", "starts", "draws", "tune", "batch_size"):
            if (value := getattr(self, name)) is not None:
                require_count(name, value, _LEAST_DRAWS if name == "draws" else 1)
                object.__setattr__(self, name, int(value))
        if self.target_accept is not None and not 0 < self.target_accept < 1:
            raise ValueError(f"target_accept must lie between 0 and 1, not {self.target_accept!r}.")
        if self.batch_size is not None and not self.is_variational:
            raise ValueError('batch_size applies to method="advi" and "fullrank_advi" only.')

    @property
    def is_default_nuts(self) -> bool:
        """Whether it is a first run of NUTS, whose length the user left open."""
        return self.method == "nuts" and self.draws is None and not self.effort

    @property
    def is_variational(self) -> bool:
        return self.method.endswith("advi")

    @property
    def is_full_rank(self) -> bool:
        return self.method.endswith("fullrank_advi")

    @property
    def is_raw(self) -> bool:
        """Whether ADVI's draws are left as the approximation gives them."""
        return self.method.startswith("raw")

    @property
    def n_chains(self) -> int:
        if self.method == "em":
            return 0
        return 1 if self.is_variational else self.chains

    @property
    def n_draws(self) -> int:
        """Kept draws a chain, at the most."""
        return self.lengths[-1]

    @property
    def lengths(self) -> tuple[int, ...]:
        """The numbers of draws at which the chains may stop."""
        usual = self.draws or DEFAULT_DRAWS * (2**self.effort if self.method == "nuts" else 1)
        shorter = _BRIEF_LENGTHS if self.is_brief else ()
        further = _FURTHER_LENGTHS if self.is_open_ended else ()
        return (*shorter, usual, *further)

    @property
    def was_free_to_lengthen(self) -> bool:
        """Whether it has had its chance of more than the usual length."""
        return self.is_open_ended or self.effort > 0

    @property
    def n_tune(self) -> int:
        return self.tune or (_BRIEF_TUNE if self.is_brief else DEFAULT_TUNE * 2**self.effort)

    @property
    def thinning(self) -> int:
        """Gibbs sweeps and ADVI's corrections are cheap and correlated, so a longer run thins them."""
        if self.method == "gibbs":
            return 10**self.effort
        return 3**self.effort if self.is_variational else 1

    @property
    def acceptance(self) -> float:
        return self.target_accept or (DEFAULT_TARGET_ACCEPT, *_TARGETS_WHEN_LONGER)[self.effort]

    def fixed_at(self, n_draws: int) -> "Settings":
        """The same run, to exactly this length."""
        return dataclasses.replace(self, draws=n_draws, tune=self.n_tune, is_brief=False, is_open_ended=False)

    def longer(self) -> "Settings | None":
        """The next longer run, unless the user chose the length or the bound is reached."""
        if self.method == "em" or self.is_raw or self.draws or self.effort == len(_TARGETS_WHEN_LONGER):
            return None
        return dataclasses.replace(self, effort=self.effort + 1, is_brief=False, is_open_ended=False)
