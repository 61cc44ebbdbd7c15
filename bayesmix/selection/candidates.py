"""One model in a comparison: fitted, failed, or read back from a checkpoint."""

import dataclasses
import hashlib
import warnings
from dataclasses import dataclass
from pathlib import Path

from bayesmix.errors import DataError
from bayesmix.fitting.pipeline import estimate, versions
from bayesmix.fitting.problem import Problem
from bayesmix.inference.settings import Settings
from bayesmix.models import Model, model_from_dict
from bayesmix.results import saved
from bayesmix.results.fit import Fit
from bayesmix.results.predictive import Predictive, predictive
from bayesmix.storage import container
from bayesmix.tasks import single_threaded_blas


@dataclass(frozen=True, eq=False)
class Candidate:
    """`added` marks a model that the comparison brought in by itself."""

    model: Model
    problem: Problem | None = None
    fit: Fit | None = None
    pointwise: Predictive | None = None
    error: Exception | None = None
    added: bool = False

    @property
    def evidence(self) -> tuple[object, ...]:
        """What was modelled. Likelihoods can be compared only where this is the same."""
        n = self.problem and self.problem.sample.n
        items = frozenset((name, family.is_discrete) for family, names in self.model.members for name in names or ())
        return items, self.model.known, n, self.model.nested_in, self.model.arrangement

    @property
    def lineage(self) -> Model:
        """The same for models that differ only in their number of classes."""
        # One class would lose the number of upper classes.
        return dataclasses.replace(self.model, n_classes=2)


def eligible(candidates: list[Candidate]) -> dict[int, Fit]:
    """The fits that may be recommended: identified, not degenerate, and of the same data as the first."""
    fitted = [candidate for candidate in candidates if candidate.fit]
    return {
        position: fit
        for position, candidate in enumerate(candidates)
        if (fit := candidate.fit) and candidate.evidence == fitted[0].evidence
        if fit.diagnostics.identified and not fit.diagnostics.degenerate
    }


def fit_candidate(
    task: tuple[int, Candidate], settings: Settings, lengthen: bool, n_jobs: int | None, progress: bool
) -> tuple[int, Candidate]:
    """One failure must leave the other models standing, so it is returned rather than raised."""
    position, candidate = task
    assert candidate.problem is not None
    try:
        fit, pointwise = estimate(candidate.problem, settings, lengthen=lengthen, n_jobs=n_jobs, progress=progress)
    except Exception as error:
        return position, dataclasses.replace(candidate, error=error)
    return position, dataclasses.replace(candidate, fit=fit, pointwise=pointwise)


@dataclass(frozen=True)
class Checkpoints:
    """Finished fits in a folder, each named by a digest of its data, model, settings and software."""

    folder: Path

    def _path(self, problem: Problem, settings: Settings) -> Path:
        parts = (
            problem.model.to_dict(),
            saved.describe_codebook(problem.mixture.codebook),
            dataclasses.asdict(settings),
        )
        digest = hashlib.sha256(container.to_json([*parts, dataclasses.asdict(problem.summary), versions()]).encode())
        sample, rows = problem.sample, problem.sample.rows
        for array in (*rows.arrays, sample.counts, sample.weights, sample.squared_weights):
            digest.update(array.tobytes())
        for design in (sample.units.spread.added, sample.units.spread.removed):
            if design is not None:
                digest.update(design.data.tobytes() + design.indices.tobytes() + design.indptr.tobytes())
        return self.folder / f"{digest.hexdigest()[:32]}.nc"

    def keep(self, candidate: Candidate, settings: Settings) -> None:
        """A full disk costs only the chance to resume, not the fits in memory."""
        if candidate.problem and candidate.fit:
            try:
                self.folder.mkdir(parents=True, exist_ok=True)
                candidate.fit.save(self._path(candidate.problem, settings))
            except OSError as error:
                warnings.warn(f"Checkpoints cannot be kept in {self.folder}: {error.strerror or error}.", stacklevel=1)

    def recall(self, candidate: Candidate, settings: Settings) -> Candidate:
        if candidate.problem is None:
            return candidate
        path = self._path(candidate.problem, settings)
        try:
            fit = container.read(path, lambda tree: Fit(**saved.from_group(tree["fit"], model_from_dict)))
        except (FileNotFoundError, DataError):
            return candidate
        with single_threaded_blas():
            sample, ess = candidate.problem.sample, fit.diagnostics.relative_ess
            pointwise = predictive(fit.mixture, sample, fit.draws, ess, settings.seed) if fit.draws else None
        return dataclasses.replace(candidate, fit=fit, pointwise=pointwise)
