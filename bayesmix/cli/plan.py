"""The plan of a whole analysis, as the command line or a TOML file describes it."""

import dataclasses
import inspect
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from bayesmix.auxiliary.covariates import covariates
from bayesmix.auxiliary.outcomes import outcomes
from bayesmix.core.priors import Priors
from bayesmix.data.coding.battery import refuse_codes_within_scales
from bayesmix.data.coding.missing import Declared, declared_in, without_declared
from bayesmix.data.coding.questions import as_texts
from bayesmix.data.coding.roles import choose_items
from bayesmix.data.coding.waves import stems_of
from bayesmix.data.formulas.design import formula_columns
from bayesmix.data.frames import column, match_columns
from bayesmix.data.limits import MAX_CLASSES
from bayesmix.data.people.weights import source_column
from bayesmix.data.reading.files import read
from bayesmix.errors import require_choice, require_count, suggestion
from bayesmix.models import LCA, LPA, LTA, Growth, Mixed, Model, Regression, further_families
from bayesmix.models.preparing import answer_columns
from bayesmix.options.checks import switch
from bayesmix.options.kinds import declared
from bayesmix.selection.comparing.compare import compare
from bayesmix.selection.comparing.comparison import Comparison
from bayesmix.selection.invariance.models import invariance

KINDS: dict[str, type[Model]] = {
    "lca": LCA,
    "lpa": LPA,
    "mixed": Mixed,
    "lta": LTA,
    "growth": Growth,
    "regression": Regression,
}
DEFAULT_MAX_CLASSES = 5
# In TOML, a setting that follows a table belongs to that table.
_PLAIN_SETTINGS = ("title", "class_names", "baselines", "holdout")


def _keywords(function: Any, *but: str) -> list[str]:
    return [name for name in inspect.signature(function).parameters if name not in but]


def _require_known(table: Any, where: str, known: Iterable[str], required: str | None = None) -> None:
    if not isinstance(table, dict):
        raise ValueError(f"{where} must be a table of settings.")
    known = list(known)
    for key in table:
        if key not in known:
            fix = "Put it above the file's first [table]." if key in _PLAIN_SETTINGS else suggestion(key, known)
            raise ValueError(f"{where} has no setting {key!r}. {fix}")
    if required is not None and required not in table:
        raise ValueError(f"{where} needs the setting {required!r}.")


def _matched_waves(stated: list[Any], columns: pd.Index) -> list[list[Any]]:
    """A pattern states no order, so its columns take the first wave's if they are named like them."""
    waves = [match_columns(wave, columns) for wave in stated]
    for at, wave in enumerate(waves):
        first, stems = stems_of(waves[0]), stems_of(wave)
        if any(symbol in str(stated[at]) + str(stated[0]) for symbol in "*?") and sorted(stems) == sorted(first):
            waves[at] = [wave[stems.index(stem)] for stem in first]
    return waves


def _matched_free(stated: Any, columns: pd.Index) -> Any:
    """Columns or patterns, each of which may end in ":means"; or a table of them, as in Python."""
    if stated in ("all", ["all"]) and "all" not in columns:
        return "all"
    if not isinstance(stated, dict):
        listed = stated if isinstance(stated, list) else [stated]
        stated = {str(name).removesuffix(":means"): "means" if ":means" in str(name) else "all" for name in listed}
    return {name: part for wanted, part in stated.items() for name in match_columns([wanted], columns)}


@dataclass(frozen=True)
class Plan:
    """Each table holds the keywords of one call: `read`, a model's `grid`, `compare`, `covariates` and so on.

    `class_names` is what `Fit.named` takes, or the path of a saved fit. `baselines` puts k-means and k-medians into
    the paper and its methods. `holdout` is the file of a hold-out sample, which is read as the data are.
    """

    data: dict[str, Any]
    model: dict[str, Any]
    fit: dict[str, Any] = field(default_factory=dict)
    covariates: dict[str, Any] = field(default_factory=dict)
    outcomes: list[dict[str, Any]] = field(default_factory=list)
    class_names: list[str] | dict[str, Any] | str | Path | None = None
    title: str | None = None
    invariance: dict[str, Any] | None = None
    choose: dict[str, Any] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    baselines: bool = False
    holdout: Path | None = None

    def __post_init__(self) -> None:
        _require_known(self.data, "[data]", ["file", "example", *_keywords(read, "path", "as_written")])
        if ("file" in self.data) == ("example" in self.data):
            raise ValueError("[data] needs either a file or an example.")
        kind = self.model.get("kind") if isinstance(self.model, dict) else None
        kind = kind.lower() if isinstance(kind, str) else kind
        require_choice("[model] kind", kind, KINDS)
        settings = [setting.name for setting in dataclasses.fields(KINDS[str(kind)])]
        if "further" in settings:
            settings = [*(name for name in settings if name != "further"), "continuous", *further_families()]
        _require_known(self.model, "[model]", ["kind", "max_classes", *settings])
        _require_known(self.model.get("priors", {}), "[model.priors]", _keywords(Priors))
        _require_known(self.fit, "[fit]", _keywords(compare, "models", "data", "checkpoints"))
        if self.covariates:
            _require_known(self.covariates, "[covariates]", _keywords(covariates, "fit", "data"), "formula")
        for outcome in self.outcomes:
            _require_known(outcome, "[[outcomes]]", _keywords(outcomes, "fit", "data"), "column")
            if isinstance(outcome["column"], list):
                raise ValueError("[[outcomes]] takes one column. Repeat the table for each outcome.")
        if self.choose:
            _require_known(self.choose, "[choose]", _keywords(Comparison.choose, "self", "data"), "model")
        as_texts(self.labels)
        if not isinstance(self.title, str | None):
            raise ValueError(f'title must be text in quotes, as in title = "{self.title}".')
        switch("baselines", self.baselines)
        if not isinstance(self.holdout, Path | None):
            raise ValueError('holdout must name a file, as in holdout = "second_half.csv".')
        if self.invariance is not None:
            _require_known(self.invariance, "[invariance]", _keywords(invariance, "fit", "data"))
            if kind != "lta" and "groups" not in self.invariance | self.model:
                raise ValueError("A test of invariance needs groups: give --groups, or groups = in the TOML file.")

    @classmethod
    def from_toml(cls, path: Path) -> "Plan":
        """The paths of data files and a saved fit are taken from the TOML file's own folder."""
        if not path.is_file():
            raise FileNotFoundError(f"There is no file {path}.")
        try:
            tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except UnicodeDecodeError as error:
            raise ValueError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
        except tomllib.TOMLDecodeError as error:
            is_backslash = "\\" in str(error) or "hex" in str(error)
            hint = " Write paths with / or in 'single quotes'." if is_backslash else ""
            raise ValueError(f"{path} is not valid TOML: {error}.{hint}") from error
        _require_known(tables, path.name, _keywords(cls), "data")
        _require_known(tables, path.name, _keywords(cls), "model")
        if not isinstance(tables.get("outcomes", []), list):
            tables["outcomes"] = [tables["outcomes"]]
        if isinstance(tables.get("choose"), int | str):
            tables["choose"] = {"model": tables["choose"]}
        for name in ("class_names", "holdout"):
            if isinstance(tables.get(name), str):
                tables[name] = path.parent / Path(tables[name]).expanduser()
        plan = cls(**tables)
        if "file" not in plan.data:
            return plan
        return dataclasses.replace(plan, data=plan.data | {"file": path.parent / Path(plan.data["file"]).expanduser()})

    @property
    def running(self) -> dict[str, Any]:
        """The settings of the fit that every later step follows too."""
        return {name: self.fit[name] for name in ("n_jobs", "progress") if name in self.fit}

    def models(self, frame: pd.DataFrame) -> list[Model]:
        """Each has the missing codes of its own columns."""
        models = self._grid(frame)
        if not (others := dict(self.missing_elsewhere(frame, models[0]))):
            return models
        codes = declared_in(frame, self.model["missing"], answer_columns(models[0]))
        # Codes that come to stand under each item's name would no longer be questioned.
        refuse_codes_within_scales(without_declared(frame, codes), self.model["missing"], answer_columns(models[0]))
        return [model.changed(missing={name: each for name, each in codes if name not in others}) for model in models]

    def missing_elsewhere(self, frame: pd.DataFrame, model: Model) -> Declared:
        """The missing codes that are given for columns the model does not read, such as outcomes."""
        codes = declared_in(frame, self.model.get("missing"), answer_columns(model))
        in_model = {*answer_columns(model), *model.other_columns(frame)}
        return tuple((name, each) for name, each in codes if name not in in_model)

    def _grid(self, frame: pd.DataFrame) -> list[Model]:
        settings = dict(self.model)
        kind = KINDS[settings.pop("kind").lower()]
        for role in settings.keys() & {"items", "outcome", "categorical", "continuous", *further_families()}:
            if not isinstance(settings[role], bool):
                settings[role] = match_columns(settings[role], frame.columns)
        if not isinstance(settings.get("free", True), bool):
            settings["free"] = _matched_free(settings["free"], frame.columns)
        if isinstance(settings.get("traits"), dict):
            settings["traits"] = {
                name: match_columns(items, frame.columns) for name, items in settings["traits"].items()
            }
        if isinstance(settings.get("waves"), list):
            settings["waves"] = _matched_waves(settings["waves"], frame.columns)
        settings["priors"] = Priors(**settings.get("priors", {}))
        followed_up = self._followed_up(frame)
        if kind in (LCA, LPA, LTA) and not settings.keys() & {"items", "waves"}:
            roles = [source_column(frame, self.fit.get(role)) for role in ("counts", "weights", "strata", "psu")]
            for name, option in declared(kind).items():
                if name in settings:
                    roles += option.kind.columns(option.kind.check(name, settings[name]), frame)
            # A bundled example lists its items, and its other columns are there to follow up.
            unlisted = set(frame.columns) - set(frame.attrs.get("items", frame.columns))
            settings["items"] = choose_items(frame, None, roles, skip=[*followed_up, *unlisted])
        if "n_classes" not in settings:
            return kind.grid(settings.pop("max_classes", DEFAULT_MAX_CLASSES), **settings)
        if "max_classes" in settings:
            raise ValueError("Give n_classes or max_classes, not both.")
        sizes = settings.pop("n_classes")
        sizes = sizes if isinstance(sizes, list) and sizes else [sizes]
        if "nested_in" in settings and isinstance(settings.get("upper_classes"), int):
            settings["upper_classes"] = [settings["upper_classes"]]
        for size in sizes:
            require_count("n_classes", size, most=MAX_CLASSES)
        return [model for model in kind.grid(max(sizes), **settings) if model.n_classes in sizes]

    def _followed_up(self, frame: pd.DataFrame) -> list[Any]:
        """The covariates' and outcomes' columns, looked up now so that a misspelling does not cost a whole run."""
        formulas = [self.covariates.get("formula"), *(outcome.get("covariates") for outcome in self.outcomes)]
        predictors = [name for formula in formulas if formula for name in formula_columns(formula, frame)]
        named = [outcome["column"] for outcome in self.outcomes] + [(self.invariance or {}).get("groups")]
        return predictors + [column(frame, name).name for name in named if name is not None]
