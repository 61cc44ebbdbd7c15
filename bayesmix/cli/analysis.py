"""Carrying out a plan, and writing what it found."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmix import datasets
from bayesmix.auxiliary.covariates import Covariates, covariates
from bayesmix.auxiliary.outcome_result import Outcomes
from bayesmix.auxiliary.outcomes import outcomes
from bayesmix.baselines.holdout import Holdout, holdout
from bayesmix.cli.plan import Plan
from bayesmix.core.params import GROUP, MOBILITY, NEXT_CLASS, UPPER_CLASS
from bayesmix.data.coding.missing import MissingCodes, by_column, without_declared
from bayesmix.data.coding.waves import Stack
from bayesmix.data.frames import units
from bayesmix.data.reading.files import read
from bayesmix.display import Displayed, Section
from bayesmix.errors import Attempts, listing, suggestion
from bayesmix.loading import load
from bayesmix.models import Model
from bayesmix.models.preparing import answer_columns
from bayesmix.results import withheld
from bayesmix.results.fit import Fit
from bayesmix.results.regressions import TABLE_NAMES
from bayesmix.results.saved import TINY_CLASS, has_tiny_class
from bayesmix.selection.comparing.compare import compare
from bayesmix.selection.comparing.comparison import Comparison
from bayesmix.selection.comparing.lookup import matches
from bayesmix.selection.invariance.models import Invariance, invariance
from bayesmix.storage.folder import ResultsFolder, recorded
from bayesmix.storage.spreadsheets import write

if TYPE_CHECKING:
    from bayesmix.baselines.agreement import Agreement

_REPORTS, _JOURNAL_TABLES = ("report.html", "paper.docx"), ("tables.docx", "tables.tex", "tables.md")
USUAL_OUTPUTS = ("comparison.csv", "profiles.csv", "membership.csv", "fit.nc", *_REPORTS, *_JOURNAL_TABLES)
# The tables of a fit that are written too, by the latent dimension that brings them.
_TABLES = {
    GROUP: ("group_shares", "share_differences"),
    UPPER_CLASS: ("upper_shares", "composition", "upper_membership"),
    NEXT_CLASS: ("wave_shares", "transitions", "common_patterns"),
    MOBILITY: ("stayer_shares",),
}
_OF_CURVES = ("slopes", "random_effects", "residual_sds", "curves")
_ALL_TABLES = (*itertools.chain(*_TABLES.values()), *TABLE_NAMES.values(), "covariate_tests", "loadings", *_OF_CURVES)
OUTPUTS = (*USUAL_OUTPUTS, *(f"{name}.csv" for name in _ALL_TABLES), "invariance.csv")
DEFAULT_SEED = 1


@dataclass(frozen=True, eq=False, repr=False)
class Findings(Displayed):
    """All that a plan found. `attempt` has the steps that could not be made, and `written` the files' names."""

    plan: Plan
    data: pd.DataFrame
    comparison: Comparison
    attempt: Attempts
    agreement: "Agreement | None" = None
    covariates: Covariates | None = None
    outcomes: Sequence[Outcomes] = ()
    invariance: Invariance | None = None
    holdout: Holdout | None = None
    written: Sequence[str] = ()

    @property
    def best(self) -> Fit | None:
        return self.comparison.reported

    def sections(self) -> list[Section]:
        headings = [text for text in (self.plan.title, self.data.attrs.get("description")) if text]
        sections = self.comparison.sections()
        # A verdict is read first.
        at = 1 if self.comparison.finding else 0
        sections = [*sections[:at], *headings, *sections[at:]]
        for result in filter(None, (self.best, self.agreement, self.covariates, *self.outcomes, self.holdout)):
            sections += self.attempt("Printing a result", result.sections) or []
        if self.invariance:
            sections += self.invariance.test_sections()
        if self.written and self.best and has_tiny_class(self.best):
            sections.append(self.best.noun(f"The fit is not saved as fit.nc, because {TINY_CLASS}."))
        return sections + (self.attempt("The search for outliers", self._outlier_note) or [])

    def _outlier_note(self) -> list[Section]:
        """For the terminal alone, since the report is meant to be shared."""
        if self.best is None or not (rows := np.flatnonzero(self.best.outliers(self.data))).size:
            return []
        waves, visits = self.best.mixture.codebook.waves, self.best.mixture.codebook.visits
        if visits and visits.person is not None:
            people = listing(self.best.mixture.codebook.index(self.data)[rows].tolist(), 20)
            return [f"Outliers, far from every class, have {people} in {visits.person!r}. membership.csv marks them."]
        rows = np.unique(1 + (waves.stack(self.data).rows.take(rows) if waves else rows)).tolist()
        where = f"{'row' if len(rows) == 1 else 'rows'} {listing(rows, 20)}, counting from 1 below the header"
        return [f"Outliers, far from every class, are in {where}. In --out, membership.csv marks them."]

    def write(self, folder: ResultsFolder, as_written: pd.DataFrame) -> list[str]:
        """A file that cannot be made is left out. If the disk is at fault, the folder stays as it was."""
        from bayesmix.reporting.journal import all_tables
        from bayesmix.reporting.material import gather
        from bayesmix.reporting.writing import write_report

        material = gather(self.comparison, None, self.covariates, self.outcomes, self.invariance, holdout=self.holdout)
        compared: dict[str, Any] = {"agreement" if self.plan.baselines else "baselines": self.agreement}
        material = dataclasses.replace(material, **compared, data=self.data)
        tables = functools.cache(lambda: all_tables(material))
        writers: dict[str, Callable[[Path], object]] = {
            "comparison.csv": self.comparison.to_csv,
            **dict.fromkeys(_REPORTS, functools.partial(write_report, material, self.plan.title)),
            **dict.fromkeys(_JOURNAL_TABLES, lambda path: tables().save(path)),
        }
        if best := self.best:
            writers["profiles.csv"] = lambda path: write(withheld.describing(best, best.profiles), path)
            writers["membership.csv"] = lambda path: write(
                with_membership(best, self.data, as_written, **self.plan.running), path
            )
            if not has_tiny_class(best):
                writers["fit.nc"] = best.save
            writers |= {
                f"{name}.csv": functools.partial(self._write_table, best, name) for name in _tables_of(best.model)
            }
        if tested := self.invariance:
            writers["invariance.csv"] = lambda path: write(tested.items.reset_index(), path)
        with folder.replacing() as staged:
            for name, writer in writers.items():
                self.attempt(f"Writing {name}", writer, staged / name, unless=OSError)
            return [name for name in OUTPUTS if (staged / name).exists()]

    def _write_table(self, fit: Fit, name: str, path: Path) -> None:
        if name == "upper_membership":
            table = fit.upper_membership(self.data)
            table.loc[withheld.are_few(table["n"]), table.columns.drop("n")] = np.nan
        elif name == "covariate_tests":
            table = withheld.covariate_tests(fit)
        elif name == "loadings":
            table = withheld.describing(fit, fit.loadings)
        elif name in _OF_CURVES:
            table = withheld.of_curves(fit, fit.curves() if name == "curves" else getattr(fit, name))
        elif name == "common_patterns":
            table = withheld.of_belonging(fit, fit.common_patterns(self.data))
        else:
            table = withheld.of_belonging(fit, getattr(fit, name))
        write(table.reset_index(drop=table.index.name is None), path)


def _tables_of(model: Any) -> list[str]:
    """The names of the tables that a fit of this model will have, besides the usual ones."""
    dims = {dim for latent in model.latents() for dim in (latent.dim, *latent.given)}
    tables = [name for dim, names in _TABLES.items() if dim in dims for name in names]
    if model.n_classes > 1 and (regressions := [TABLE_NAMES[each.dim] for each in model.latents() if each.formula]):
        tables += [*regressions, "covariate_tests"]
    if model.within_classes.n_scales:
        tables.append("random_effects" if model.curve_assumptions else "loadings")
    if model.curve_assumptions:
        tables.append("slopes")
        if model.residual_by:
            tables.append("residual_sds")
        if model.visits:
            tables.append("curves")
    return tables


def read_source(source: dict[str, Any], as_written: bool = False, missing: MissingCodes = ()) -> pd.DataFrame:
    """The table that a plan's `data` describes. The model's `missing` keeps `split` from making boxes of its words."""
    options, stated = dict(source), by_column(missing)
    split = options.get("split") or ()
    for name in [split] if isinstance(split, str) else split:
        of_reading = by_column(options.get("missing"))
        reaching = {name: ()} | {key: stated[key] for key in stated if key == name or fnmatchcase(str(key), name)}
        options["missing"] = of_reading | {
            key: (*of_reading.get(key, ()), *stated.get("*", ()), *codes) for key, codes in reaching.items()
        }
    if "file" in options:
        return read(options.pop("file"), **options, as_written=as_written)
    if len(options) > 1:
        raise ValueError("Options for reading a file do not apply to a bundled example.")
    return datasets.load(options["example"])


def with_membership(
    fit: Fit,
    frame: pd.DataFrame,
    as_written: pd.DataFrame | None = None,
    draws: int | None = None,
    seed: int | None = None,
    **running: Any,
) -> pd.DataFrame:
    """Every row with the user's own columns, then the membership columns, prefixed if their names are taken."""
    membership = fit.membership(frame, **running)
    if draws is not None:
        drawn = fit.draw_classes(frame, draws, seed=seed, **running)
        if not drawn.index.equals(membership.index):
            raise ValueError("--draws needs a row for each person, but these rows have counts. Drop that column.")
        membership = pd.concat([membership, drawn.rename(columns=lambda at: f"draw_{at + 1}")], axis=1)
    if (outliers := fit.outliers(frame)).any():
        membership["outlier"] = outliers.to_numpy()
    if count := fit.mixture.assumptions.traits.count:
        for trait, scores in fit.trait_scores(frame, n_jobs=running.get("n_jobs")).groupby("trait", sort=False):
            name = f"random_{trait}" if fit.mixture.curves else f"trait_{trait}" if count > 1 else "trait"
            by_row = scores[["estimate", "lower", "upper"]].to_numpy().repeat(fit.mixture.codebook.n_waves, axis=0)
            membership[[name, f"{name}_lower", f"{name}_upper"]] = by_row
    if waves := fit.mixture.codebook.waves:
        membership = _by_table_row(membership.reset_index(drop=True), waves.stack(frame))
    if (visits := fit.mixture.codebook.visits) and visits.person is not None:
        people = units(fit.mixture.codebook.without_missing(frame), visits.person)[0]
        membership = membership.reset_index(drop=True).reindex(people)
    table = frame if as_written is None else as_written
    while table.columns.isin(membership.columns).any():
        membership = membership.add_prefix("latent_")
    return pd.concat([table.reset_index(drop=True), membership.reset_index(drop=True)], axis=1)


def _by_table_row(membership: pd.DataFrame, stack: Stack) -> pd.DataFrame:
    """A wide table's rows get every wave's columns, and a long one's those of their own wave."""
    if stack.waves.columns:
        by_wave = (membership.iloc[at :: len(stack.waves.labels)] for at in range(len(stack.waves.labels)))
        return pd.concat(
            [part.add_prefix(f"wave{at}_").reset_index(drop=True) for at, part in enumerate(by_wave, 1)], axis=1
        )
    rows = stack.rows.ravel()
    return membership[rows >= 0].set_axis(rows[rows >= 0]).reindex(range(len(stack.source)))


def with_numbers(as_written: pd.DataFrame, frame: pd.DataFrame) -> pd.DataFrame:
    """The user's own cells, as numbers where `frame` read them so. Excel would show the others' digits as text."""
    result, single = as_written.copy(), frame.loc[:, ~frame.columns.duplicated(keep=False)]
    for at, (name, cells) in enumerate(as_written.items()):
        if cells.dtype.kind == "O" and name in single and single[name].dtype.kind in "iuf":
            numbers = single[name].set_axis(cells.index)
            result.isetitem(at, numbers.astype(object).where(numbers.notna(), cells.astype(object)))
    return result


def refuse_overwriting(source: Path, targets: Iterable[Path]) -> None:
    if any(target.exists() and source.exists() and target.samefile(source) for target in targets):
        raise ValueError(f"The output would overwrite {source}. Choose another --out.")


def run(plan: Plan, frame: pd.DataFrame, out: Path | None = None) -> Findings:
    """Carry out a plan. With `out`, its files go there, and so do finished fits, so that a killed run resumes."""
    models = plan.models(frame)
    names = _class_names(plan, models[0].items)
    _require_choosable(plan, models)
    if unknown := [name for name in plan.labels if name not in map(str, frame.columns)]:
        raise ValueError(f"There is no column {unknown[0]!r} to label. {suggestion(unknown[0], frame.columns)}")
    held_out = _held_out(plan, models[0], frame)
    frame = without_declared(frame, plan.missing_elsewhere(frame, models[0]))
    frame = frame.copy(deep=False)
    frame.attrs["questions"] = frame.attrs.get("questions", {}) | plan.labels
    settings: dict[str, Any] = {"seed": DEFAULT_SEED} | plan.fit
    if out is None:
        return _follow_up(plan, frame, compare(models, frame, **settings), names, held_out)
    # The last run's tables go, even those that this model does not have.
    replaced = {*USUAL_OUTPUTS, *(f"{name}.csv" for name in _tables_of(models[-1])), *recorded(out)[1]}
    files = [name for name in OUTPUTS if name in replaced or (name == "invariance.csv" and plan.invariance is not None)]
    for data_file in filter(None, (plan.data.get("file"), plan.holdout)):
        refuse_overwriting(Path(data_file), (out / name for name in files))
    folder, as_written = ResultsFolder(out, "an analysis", files), read_source(plan.data, as_written=True)
    with folder.claimed():
        comparison = compare(models, frame, checkpoints=out / "checkpoints", **settings)
        findings = _follow_up(plan, frame, comparison, names, held_out)
        source = plan.class_names
        best = findings.best
        saves_names = best is not None and best.class_names is not None and not has_tiny_class(best)
        if isinstance(source, Path) and source.resolve() == (out / "fit.nc").resolve() and not saves_names:
            findings.attempt.failures.append(f"{out} is left as it was, since its fit.nc holds the classes' names.")
            return findings
        if best is not None:
            # The winner may be a model that the comparison added, with tables that the plan's models lack.
            needed = {*files, *(f"{name}.csv" for name in _tables_of(best.model))}
            folder = dataclasses.replace(folder, names=[name for name in OUTPUTS if name in needed])
        written = findings.attempt(f"Writing to {out}", findings.write, folder, as_written)
    return dataclasses.replace(findings, written=written or ())


def _held_out(plan: Plan, model: Model, frame: pd.DataFrame) -> pd.DataFrame | None:
    """Read and looked over now, so that a slip does not cost a whole run."""
    if plan.holdout is None:
        return None
    reading = {name: value for name, value in plan.data.items() if name != "example"}
    held_out = read_source(reading | {"file": plan.holdout}, missing=plan.model.get("missing"))
    if lacking := [name for name in (*answer_columns(model), *model.other_columns(frame)) if name not in held_out]:
        raise ValueError(f"The hold-out sample in {plan.holdout} has no column {listing(lacking)}.")
    return held_out


def _require_choosable(plan: Plan, models: list[Model]) -> None:
    """A number of classes is checked before the run. A label may be that of a model which the comparison adds."""
    if str(key := plan.choose.get("model", "")).strip().isdecimal() and int(key) > 1:
        matches(key, [], [model.n_classes for model in models])


def _class_names(plan: Plan, items: Sequence[object]) -> Any:
    """What `Fit.named` takes, checked now so that a slip does not cost a whole run."""
    names, known = plan.class_names, list(map(str, items))
    if isinstance(names, Path):
        fit = saved.best if isinstance(saved := load(names), Comparison) else saved
        if fit.class_names is None:
            raise ValueError(f"The classes in {names} have no names. Give class_names as a list or as descriptions.")
        return fit
    descriptions = [value for value in names.values() if isinstance(value, dict)] if isinstance(names, dict) else []
    if unknown := [name for description in descriptions for name in description if str(name) not in known]:
        raise ValueError(f"A class is described by {unknown[0]!r}, which is no item. {suggestion(unknown[0], known)}")
    return names


def _follow_up(
    plan: Plan, frame: pd.DataFrame, comparison: Comparison, names: Any, held_out: pd.DataFrame | None
) -> Findings:
    # Importing scikit-learn would hold up the first table.
    from bayesmix.baselines.agreement import baseline_agreement

    attempt = Attempts()
    if plan.choose:
        comparison = attempt("The choice", comparison.choose, **plan.choose) or comparison
    attempt.failures += comparison.failures
    if attempt("The recommendation", lambda: comparison.best) is None:
        return Findings(plan, frame, comparison, attempt)
    if names:
        comparison = attempt("Naming the classes", comparison.named, names) or comparison
    best, running = comparison.best, plan.running
    baselines = attempt("The baselines", baseline_agreement, best, frame) if best.has_baselines else None
    predictors, tested = None, None
    if plan.covariates:
        predictors = attempt("The covariates", covariates, best, frame, **running | plan.covariates)
    distal = [
        attempt(f"The outcome {one['column']!r}", outcomes, best, frame, **running | one) for one in plan.outcomes
    ]
    if plan.invariance is not None:
        tested = attempt("The test of invariance", invariance, best, frame, **running | plan.invariance)
    again = None if held_out is None else attempt("The hold-out sample", holdout, best, held_out, **running)
    return Findings(plan, frame, comparison, attempt, baselines, predictors, list(filter(None, distal)), tested, again)
