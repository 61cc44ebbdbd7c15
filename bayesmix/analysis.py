"""A whole analysis from its plan, as the command line runs it and a TOML file describes it."""

import dataclasses
import inspect
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesmix import datasets
from bayesmix.auxiliary.covariates import Covariates, covariates
from bayesmix.auxiliary.outcomes import Outcomes, outcomes
from bayesmix.baselines.agreement import Agreement, baseline_agreement
from bayesmix.core.priors import Priors
from bayesmix.data.files import read
from bayesmix.data.formula import formula_columns
from bayesmix.data.frames import column, match_columns
from bayesmix.data.missing import Declared, declared_in, without_declared
from bayesmix.data.roles import choose_items
from bayesmix.data.spreadsheets import write
from bayesmix.data.weights import source_column
from bayesmix.display import Displayed, Section
from bayesmix.errors import listing, require_choice, suggestion
from bayesmix.models import LCA, LPA, Mixed, Model, further_families
from bayesmix.results.fit import Fit
from bayesmix.selection.compare import compare
from bayesmix.selection.comparison import Comparison

KINDS: dict[str, type[Model]] = {"lca": LCA, "lpa": LPA, "mixed": Mixed}
OUTPUTS = ("comparison.csv", "profiles.csv", "membership.csv", "fit.nc", "report.html")
_READERS = ("covariates", "direct", "known")
DEFAULT_MAX_CLASSES, DEFAULT_SEED = 5, 1


def _keywords(function: Any, *but: str) -> list[str]:
    return [name for name in inspect.signature(function).parameters if name not in but]


def _require_known(table: Any, where: str, known: Iterable[str], required: str | None = None) -> None:
    if not isinstance(table, dict):
        raise ValueError(f"{where} must be a table of settings.")
    known = list(known)
    for key in table:
        if key not in known:
            raise ValueError(f"{where} has no setting {key!r}. {suggestion(key, known)}")
    if required is not None and required not in table:
        raise ValueError(f"{where} needs the setting {required!r}.")


@dataclass(frozen=True)
class Plan:
    """Each table holds the keywords of one call: `read`, a model's `grid`, `compare`, `covariates`, `outcomes`."""

    data: dict[str, Any]
    model: dict[str, Any]
    fit: dict[str, Any] = field(default_factory=dict)
    covariates: dict[str, Any] = field(default_factory=dict)
    outcomes: list[dict[str, Any]] = field(default_factory=list)
    class_names: list[str] | None = None
    title: str | None = None

    def __post_init__(self) -> None:
        _require_known(self.data, "[data]", ["file", "example", *_keywords(read, "path", "as_written")])
        if ("file" in self.data) == ("example" in self.data):
            raise ValueError("[data] needs either a file or an example.")
        kind = self.model.get("kind") if isinstance(self.model, dict) else None
        kind = kind.lower() if isinstance(kind, str) else kind
        require_choice("[model] kind", kind, KINDS)
        settings = [own.name for own in dataclasses.fields(KINDS[str(kind)]) if own.name != "further"]
        _require_known(
            self.model, "[model]", ["kind", "max_classes", *settings, *further_families() * (kind == "mixed")]
        )
        _require_known(self.model.get("priors", {}), "[model.priors]", _keywords(Priors))
        _require_known(self.fit, "[fit]", _keywords(compare, "models", "data", "checkpoints"))
        if self.covariates:
            _require_known(self.covariates, "[covariates]", _keywords(covariates, "fit", "data"), "formula")
        for outcome in self.outcomes:
            _require_known(outcome, "[[outcomes]]", _keywords(outcomes, "fit", "data"), "column")

    @classmethod
    def from_toml(cls, path: Path) -> "Plan":
        """A data file's path is taken from the TOML file's own folder."""
        try:
            tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except UnicodeDecodeError as error:
            raise ValueError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
        except tomllib.TOMLDecodeError as error:
            hint = " Write paths with / or in 'single quotes'." * ("\\" in str(error) or "hex" in str(error))
            raise ValueError(f"{path} is not valid TOML: {error}.{hint}") from error
        _require_known(tables, path.name, _keywords(cls), "data")
        _require_known(tables, path.name, _keywords(cls), "model")
        if isinstance(tables.get("outcomes"), dict):
            tables["outcomes"] = [tables["outcomes"]]
        plan = cls(**tables)
        if "file" not in plan.data:
            return plan
        return dataclasses.replace(plan, data=plan.data | {"file": path.parent / Path(plan.data["file"]).expanduser()})

    def models(self, frame: pd.DataFrame) -> list[Model]:
        """Each has the missing codes of its own columns."""
        models = self._grid(frame)
        if not (others := dict(self.missing_elsewhere(frame, models[0]))):
            return models
        declared = declared_in(frame, self.model["missing"], models[0].items)
        return [model.changed(missing={name: own for name, own in declared if name not in others}) for model in models]

    def missing_elsewhere(self, frame: pd.DataFrame, model: Model) -> Declared:
        """The missing codes that are given for columns the model does not read, such as outcomes."""
        declared = declared_in(frame, self.model.get("missing"), model.items)
        own = {*model.items, *model.other_columns(frame)}
        return tuple((name, codes) for name, codes in declared if name not in own)

    def _grid(self, frame: pd.DataFrame) -> list[Model]:
        settings = dict(self.model)
        kind = KINDS[settings.pop("kind").lower()]
        for role in settings.keys() & {"items", "categorical", "continuous", *further_families()}:
            if not isinstance(settings[role], bool):
                settings[role] = match_columns(settings[role], frame.columns)
        settings["priors"] = Priors(**settings.get("priors", {}))
        followed_up = self._followed_up(frame)
        if kind is not Mixed and "items" not in settings:
            roles = [source_column(frame, self.fit.get(role)) for role in ("counts", "weights")]
            roles += kind(1, **{name: settings[name] for name in _READERS if name in settings}).other_columns(frame)
            # A bundled example lists its items, and its other columns are there to follow up.
            unlisted = set(frame.columns) - set(frame.attrs.get("items", frame.columns))
            settings["items"] = choose_items(frame, None, roles, skip=[*followed_up, *unlisted])
        if "n_classes" not in settings:
            return kind.grid(settings.pop("max_classes", DEFAULT_MAX_CLASSES), **settings)
        if "max_classes" in settings:
            raise ValueError("Give n_classes or max_classes, not both.")
        sizes = settings.pop("n_classes")
        sizes = sizes if isinstance(sizes, list) else [sizes]
        return [dataclasses.replace(model, n_classes=size) for model in kind.grid(1, **settings) for size in sizes]

    def _followed_up(self, frame: pd.DataFrame) -> list[Any]:
        """The covariates' and outcomes' columns, looked up now so that a misspelling does not cost a whole run."""
        formulas = [self.covariates.get("formula"), *(outcome.get("covariates") for outcome in self.outcomes)]
        predictors = [name for formula in formulas if formula for name in formula_columns(formula, frame)]
        return predictors + [column(frame, outcome["column"]).name for outcome in self.outcomes]


@dataclass(frozen=True, eq=False, repr=False)
class Findings(Displayed):
    """All that a plan found. `skipped` says which steps could not be made, and why."""

    plan: Plan
    data: pd.DataFrame
    as_written: pd.DataFrame | None
    comparison: Comparison
    agreement: Agreement | None
    covariates: Covariates | None
    outcomes: list[Outcomes]
    skipped: list[str]

    def sections(self) -> list[Section]:
        headings = [text for text in (self.plan.title, self.data.attrs.get("description")) if text]
        results = (self.comparison.best, self.agreement, self.covariates, *self.outcomes)
        verdict, *table = self.comparison.sections()
        details = (section for result in results if result for section in result.sections())
        return [verdict, *headings, *table, *self._outlier_note(), *details]

    def _outlier_note(self) -> list[str]:
        """For the terminal alone, since the report is meant to be shared."""
        rows = (np.flatnonzero(self.comparison.best.outliers(self.data)) + 1).tolist()
        where = "counting the first person as 1; membership.csv marks them"
        return [
            f"Outliers, far from every class, are in row{'s' * (len(rows) > 1)} {listing(rows, 20)}, {where}."
        ] * bool(rows)

    def write(self, folder: Path) -> None:
        from bayesmix.reporting.page import report

        table, profiles, membership, fit, page = (folder / name for name in OUTPUTS)
        best = self.comparison.best
        self.comparison.to_csv(table)
        write(best.profiles, profiles)
        write(with_membership(best, self.data, self.as_written), membership)
        best.save(fit)
        results: dict[str, Any] = {
            "agreement": self.agreement,
            "covariates": self.covariates,
            "outcomes": self.outcomes,
        }
        report(self.comparison, page, title=self.plan.title, **results)


def read_source(source: dict[str, Any], as_written: bool = False) -> pd.DataFrame:
    """The table that a plan's `data` describes."""
    options = dict(source)
    if "file" in options:
        return read(options.pop("file"), **options, as_written=as_written)
    if len(options) > 1:
        raise ValueError("Options for reading a file do not apply to a bundled example.")
    return datasets.load(options["example"])


def with_membership(fit: Fit, frame: pd.DataFrame, as_written: pd.DataFrame | None = None) -> pd.DataFrame:
    """Every row with the user's own columns, then the membership columns, prefixed if their names are taken."""
    membership = fit.membership(frame)
    if (outliers := fit.outliers(frame)).any():
        membership["outlier"] = outliers.to_numpy()
    own = frame if as_written is None else as_written
    while own.columns.isin(membership.columns).any():
        membership = membership.add_prefix("latent_")
    return pd.concat([own.reset_index(drop=True), membership.reset_index(drop=True)], axis=1)


def refuse_overwriting(source: Path, targets: Iterable[Path]) -> None:
    if any(target.exists() and source.exists() and target.samefile(source) for target in targets):
        raise ValueError(f"The output would overwrite {source}. Choose another --out.")


def run(plan: Plan, frame: pd.DataFrame, out: Path | None = None) -> Findings:
    """Carry out a plan. With `out`, finished fits are kept there, so that a killed run resumes."""
    models = plan.models(frame)
    as_written = None if out is None else read_source(plan.data, as_written=True)
    frame = without_declared(frame, plan.missing_elsewhere(frame, models[0]))
    if out is not None:
        if "file" in plan.data:
            refuse_overwriting(Path(plan.data["file"]), (out / name for name in OUTPUTS))
        out.mkdir(parents=True, exist_ok=True)
    settings: dict[str, Any] = {"seed": DEFAULT_SEED} | plan.fit
    comparison = compare(models, frame, checkpoints=out and out / "checkpoints", **settings)
    skipped = []

    def attempt(title: str, step: Any, *arguments: Any, **keywords: Any) -> Any:
        # A later step that cannot be made must not cost the comparison.
        try:
            return step(*arguments, **keywords)
        except ValueError as error:
            skipped.append(f"{title} could not be done: {error}")
            return None

    if plan.class_names:
        comparison = attempt("Naming the classes", comparison.named, plan.class_names) or comparison
    best = comparison.best
    baselines = attempt("The baselines", baseline_agreement, best, frame) if best.model.n_classes > 1 else None
    predictors = attempt("The covariates", covariates, best, frame, **plan.covariates) if plan.covariates else None
    distal = [attempt(f"The outcome {one['column']!r}", outcomes, best, frame, **one) for one in plan.outcomes]
    return Findings(plan, frame, as_written, comparison, baselines, predictors, [one for one in distal if one], skipped)
