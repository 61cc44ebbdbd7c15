"""One model in a comparison: fitted, failed, or read back from a checkpoint."""

import dataclasses
import enum
import hashlib
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from bayesmix.data.frames import Name
from bayesmix.errors import DataError
from bayesmix.families.family import Measure
from bayesmix.fitting.pipeline import estimate, find_maximum, versions
from bayesmix.fitting.problem import Problem
from bayesmix.inference.em import Maximum
from bayesmix.inference.quadrature import count_nodes
from bayesmix.inference.settings import Settings
from bayesmix.models import Model, model_from_dict
from bayesmix.results import saved
from bayesmix.results.fit import Fit
from bayesmix.results.predictive import Predictive, predictive
from bayesmix.results.trait_flags import step_items
from bayesmix.selection.choosing.policy import POLICY
from bayesmix.selection.comparing.failures import log_failure
from bayesmix.storage import container
from bayesmix.tasks import single_threaded_blas

# Below this, chains have mixed too poorly to choose anything by.
USABLE_ESS = 100


class Stage(enum.Enum):
    """How far a model has been fitted. The values say in the table how its LOO was had."""

    MAXIMUM = ""
    SHORT = "short run"
    FULL = "full run"


@dataclass(frozen=True, eq=False)
class Candidate:
    """`added` marks a model that the comparison brought in by itself. One that `is_finished` came as a fit."""

    model: Model
    problem: Problem | None = None
    fit: Fit | None = None
    pointwise: Predictive | None = None
    error: Exception | None = None
    added: bool = False
    stage: Stage = Stage.MAXIMUM
    maximum: Maximum | None = None
    is_finished: bool = False

    @cached_property
    def measures(self) -> dict[Name, Measure]:
        assert self.problem is not None
        mixture, sample = self.problem.mixture, self.problem.sample
        families, rows = mixture.with_free(()).families, mixture.codebook.fold(sample.rows)
        return {name: family.measure(j, rows.by_visit) for family in families for j, name in enumerate(family.names)}

    def measured_otherwise(self, other: "Candidate") -> list[Name]:
        """The items of which some answers have a probability in one model and a density in the other."""
        return [name for name, measure in self.measures.items() if other.measures.get(name, measure) != measure]

    @cached_property
    def evidence(self) -> tuple[object, ...]:
        """Who and what was modelled. Likelihoods can be compared only where this is the same."""
        assert self.problem is not None and self.problem.sample.pattern_of is not None
        # Different people may happen to give the same answers, which is all that a digest sees.
        people = (self.problem.sample.pattern_of >= 0).tobytes()
        return (
            self.problem.summary.digest,
            people,
            self.measures,
            self.model.known,
            self.model.nested_in,
            self.model.arrangement,
        )

    @property
    def has_item_for_trait(self) -> bool:
        """Whether a trait that nobody asked for only parts people by one answer, as further classes would."""
        if not (self.added and self.fit and self.fit.maximum is not None):
            return False
        mixture = self.fit.mixture
        # Large counts need a fine grid too, and in a small sample a step at the maximum alone is common.
        is_sharp = count_nodes(mixture) > POLICY.node_limit(len(self.model.items), mixture.codebook.n_waves)
        return is_sharp and bool(step_items(mixture, self.fit.maximum))

    @property
    def fault_of_form(self) -> str | None:
        """Why classes that nobody asked for cannot be recommended after all, to follow "because"."""
        if not (self.added and self.fit and self.model.n_classes > 1):
            return None
        if self.has_item_for_trait:
            return "its trait is in effect one of the items"
        if not self.fit.settings.was_free_to_lengthen:
            return None
        if self.fit.diagnostics.ess_bulk < USABLE_ESS:
            return "its chains disagree"
        if self.model.traits and "other classes" in self.fit.diagnostics.flags:
            return "in its posterior the trait takes the place of the classes"
        return None

    @cached_property
    def lineage(self) -> Model:
        """The same for models that differ only in their number of classes."""
        # One class would lose the number of upper classes.
        return dataclasses.replace(self.model, n_classes=2)


def eligible(candidates: list[Candidate]) -> dict[int, Fit]:
    """The fits that may be recommended: identified, not degenerate, usable, and of the same data as the first."""
    fitted = [candidate for candidate in candidates if candidate.fit]
    return {
        position: fit
        for position, candidate in enumerate(candidates)
        if (fit := candidate.fit) and candidate.evidence == fitted[0].evidence
        if fit.diagnostics.identified and not fit.diagnostics.degenerate and not candidate.fault_of_form
    }


@dataclass(frozen=True)
class Request:
    """What is to be done for the candidate at `position`."""

    position: int
    stage: Stage
    settings: Settings
    lengthen: bool = False


def fit_candidate(task: tuple[Request, Candidate], n_jobs: int | None, progress: bool) -> tuple[Request, Candidate]:
    """One failure must leave the other models standing, so it is returned rather than raised."""
    request, candidate = task
    assert candidate.problem is not None
    running: dict[str, Any] = {"lengthen": request.lengthen, "n_jobs": n_jobs, "progress": progress}
    if request.stage is Stage.SHORT and candidate.fit:
        running["short_run_after"] = candidate.fit.diagnostics
    try:
        label = f"{candidate.model.label}, EM" if progress else None
        best = candidate.maximum or find_maximum(candidate.problem, request.settings, n_jobs, label)
        is_first = request.stage is Stage.MAXIMUM
        fit, pointwise = estimate(candidate.problem, request.settings, best=best, stop_at_maximum=is_first, **running)
    except Exception as error:
        log_failure(f"Fitting {candidate.model.label}", error)
        return request, dataclasses.replace(candidate, fit=None, pointwise=None, error=error, stage=Stage.MAXIMUM)
    return request, dataclasses.replace(candidate, fit=fit, pointwise=pointwise, stage=request.stage, maximum=best)


@dataclass(frozen=True)
class Checkpoints:
    """Finished fits in a folder, each named by a digest of its data, model, settings and software."""

    folder: Path

    def _path(self, problem: Problem, request: Request) -> Path:
        parts = (
            problem.model.to_dict(),
            saved.describe_codebook(problem.mixture.codebook),
            dataclasses.asdict(request.settings),
            [request.stage.name, request.lengthen],
        )
        digest = hashlib.sha256(container.to_json([*parts, dataclasses.asdict(problem.summary), versions()]).encode())
        sample, rows = problem.sample, problem.sample.rows
        for array in (*rows.arrays, sample.counts, sample.weights, sample.squared_weights):
            digest.update(array.tobytes())
        for design in (sample.units.spread.added, sample.units.spread.removed):
            if design is not None:
                digest.update(design.data.tobytes() + design.indices.tobytes() + design.indptr.tobytes())
        return self.folder / f"{digest.hexdigest()[:32]}.nc"

    def keep(self, candidate: Candidate, request: Request) -> None:
        """A full disk costs only the chance to resume. So does a fit that may not be saved: it is fitted again."""
        if candidate.problem and candidate.fit and not saved.has_tiny_class(candidate.fit):
            try:
                self.folder.mkdir(parents=True, exist_ok=True)
                candidate.fit.save(self._path(candidate.problem, request))
            except OSError as error:
                warnings.warn(f"Checkpoints cannot be kept in {self.folder}: {error.strerror or error}.", stacklevel=1)

    def recall(self, candidate: Candidate, request: Request) -> Candidate | None:
        assert candidate.problem is not None
        path = self._path(candidate.problem, request)
        try:
            fit = container.read(path, lambda tree: Fit(**saved.from_group(tree["fit"], model_from_dict)))
        except (FileNotFoundError, DataError):
            return None
        with single_threaded_blas():
            sample, ess = candidate.problem.sample, fit.diagnostics.relative_ess
            pointwise = predictive(fit.mixture, sample, fit.draws, ess, request.settings.seed) if fit.draws else None
        return dataclasses.replace(candidate, fit=fit, pointwise=pointwise, stage=request.stage)
