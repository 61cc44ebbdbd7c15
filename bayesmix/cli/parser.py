"""The commands' options and their help."""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

import bayesmix
from bayesmix.options import flags, of_runs
from bayesmix.options.kinds import Option, declared
from bayesmix.options.of_models import (
    FOR_SEVERAL_ITEMS,
    OUTCOME_FAMILIES,
    CurveOptions,
    GrowthOptions,
    SharedOptions,
    WaveOptions,
)

FAMILY_OPTIONS = (
    "categorical",
    "continuous",
    "ordinal",
    "poisson",
    "negative_binomial",
    "zero_inflated_poisson",
    "zero_inflated_negative_binomial",
    "two_part",
)
STUDY_FACTORS = {
    "n": int,
    "n_classes": int,
    "true_items": int,
    "masking_items": int,
    "error": float,
    "density": str,
}


def _numbers(text: str) -> list[float]:
    try:
        return [float(number) for number in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"takes numbers with commas between them, not {text!r}") from None


_BY_CLASS = {"type": _numbers, "nargs": "+", "metavar": "X,X"}
POWER_FLAGS: of_runs.Flags = {
    "sizes": (flags.values(int), "numbers of people (default: 200 500 1000)"),
    "datasets": ({"type": int, "metavar": "N"}, "data sets for each size (default: 100)"),
    "shares": (flags.values(float), "in place of a fit, the classes' shares"),
    "probabilities": (_BY_CLASS, "each class's chances of a yes, as .9,.8,.9 .1,.2,.1"),
    "means": (_BY_CLASS, "or each class's means, as 0,0,0 1.5,2,1"),
    "sds": (_BY_CLASS, "their SDs, for all classes or for each (default: 1)"),
    "correlations": (_BY_CLASS, "the rows of their correlation matrix within a class"),
    "like": ({"type": Path, "metavar": "FILE"}, "people to resample for their covariates and missing answers"),
    "max_classes": ({"type": int, "metavar": "K"}, "compare 1 to K classes (default: one more than the truth)"),
    "rule": of_runs.FITTING["rule"],
    "level": of_runs.FITTING["level"],
    "method": ({}, "how the true model is fitted (default: advi)"),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"bayesmix: error: {message} (see {self.prog} --help)\n")


def _add(parser: Any, name: str, keywords: Mapping[str, Any], description: str, flag: str | None = None) -> None:
    parser.add_argument(flag or f"--{name.replace('_', '-')}", dest=name, help=description, **keywords)


def _add_flags(parser: Any, table: of_runs.Flags) -> None:
    for name, (keywords, description) in table.items():
        _add(parser, name, keywords, description)


def _add_options(parser: Any, options: Mapping[str, Option]) -> None:
    for name, option in options.items():
        _add(parser, name, option.kind.flag, option.help, option.flag)


def _add_reading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="a CSV, TSV, Excel, SPSS, Stata, SAS, R or Parquet file, or a bundled example")
    _add_flags(parser.add_argument_group("reading the file"), of_runs.READING)


def _add_running(parser: argparse.ArgumentParser, out: str) -> None:
    parser.add_argument("--out", type=Path, metavar="DIR", help=out)
    parser.add_argument("--seed", type=int, help="the random seed (default: 1)")
    parser.add_argument("--jobs", type=int, metavar="N", help="cores to use (default: all)")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="spread the work over this Dask cluster")
    parser.add_argument("--quiet", action="store_true", help="show no progress")


def _add_fitting(parser: argparse.ArgumentParser) -> None:
    _add_running(parser, "write the tables, fit.nc, report.html and paper.docx here; a killed run resumes from it")
    _add_flags(parser.add_argument_group("fitting"), of_runs.FITTING)
    group = parser.add_argument_group("writing it up")
    group.add_argument("--choose", metavar="K", help="report this number of classes, or model, whatever is recommended")
    group.add_argument("--reason", metavar="TEXT", help="why, for the methods")
    group.add_argument(
        "--labels", nargs="+", action=flags.Labels, metavar="X", help='texts for columns, as "q1=Sleeps well"'
    )
    group.add_argument("--holdout", type=Path, metavar="FILE", help="fit the solution to this sample too, and compare")
    group.add_argument("--baselines", action="store_true", help="put k-means and k-medians into the paper")


def _add_items(parser: argparse.ArgumentParser, command: str) -> None:
    """How the items are named, and which families they can have, is what the commands differ in."""
    if command == "mixed":
        for family in FAMILY_OPTIONS:
            _add(parser, family, flags.columns(), 'such columns, or patterns like "Q1_*"')
    else:
        _add(parser, "items", flags.columns(), 'columns, or patterns like "Q1_*" (default: all)')
    for family in {"lta": FAMILY_OPTIONS[1:], "lca": ("ordinal",)}.get(command, ()):
        _add(parser, family, flags.columns("*"), "such items (default, if given: all)")
    if command != "lca":
        structures = "diagonal-equal, diagonal-varying, full-equal, full-varying (default: all)"
        _add(parser, "covariance", flags.values(), structures)
        _add(parser, "family", {}, "of the continuous items: gaussian (default), student or skewed")


def _add_outcome(parser: argparse.ArgumentParser, command: str) -> None:
    if command == "growth":
        _add(parser, "outcome", {**flags.columns(), "required": True}, 'its column, or each wave\'s, as in "y_*"')
        _add_options(parser.add_argument_group("the visits"), declared(GrowthOptions))
    else:
        _add(parser, "formula", {"metavar": "FORMULA", "required": True}, 'such as "wage ~ education + age"')
    _add(parser, "family", {}, f"of the outcome: {', '.join(OUTCOME_FAMILIES)} (default: gaussian)")
    _add_options(parser, declared(CurveOptions))


def _add_model_command(commands: Any, name: str, description: str) -> None:
    parser = commands.add_parser(name, help=description, description=description)
    options = declared(SharedOptions)
    if name in ("growth", "regression"):
        _add_outcome(parser, name)
        options = {key: option for key, option in options.items() if key not in FOR_SEVERAL_ITEMS}
    else:
        _add_items(parser, name)
    parser.add_argument("--max-classes", type=int, metavar="K", help="fit 1 to K classes (default: 5)")
    _add(parser, "n_classes", flags.values(int), "fit only these numbers of classes")
    _add_reading(parser)
    if name == "lta":
        _add_options(parser.add_argument_group("the waves"), declared(WaveOptions))
    _add_options(parser.add_argument_group("the model"), options)
    _add_flags(parser.add_argument_group("the sample"), of_runs.WEIGHTING)
    group = parser.add_argument_group("after the classes are found")
    subject = "the first class and of the moves" if name == "lta" else "class"
    _add(group, "predictors", {"metavar": "FORMULA"}, f'predictors of {subject}, such as "age + sex"', "--covariates")
    _add(group, "outcomes", flags.values(), "columns to compare between the classes, as exam or rating:continuous")
    if name == "lta":
        _add(group, "wave", flags.values(int), "compare the classes at these waves, from 1 (default: the patterns)")
    _add(group, "adjust", {"metavar": "FORMULA"}, "covariates of those outcomes")
    group.add_argument("--by-class", action="store_true", help="let their slopes differ by class (moderation)")
    if "free" in options:
        group.add_argument("--invariance", action="store_true", help="test which items differ between groups or waves")
    _add_fitting(parser)


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="bayesmix", description=bayesmix.__doc__)
    parser.add_argument("--version", action="version", version=f"bayesmix {bayesmix.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    _add_model_command(commands, "lca", "latent class analysis of categorical items")
    _add_model_command(commands, "lpa", "latent profile analysis of continuous items")
    _add_model_command(commands, "mixed", "categorical, ordinal, count and continuous items together")
    _add_model_command(commands, "lta", "latent transition analysis of the same items at several waves")
    _add_model_command(commands, "growth", "classes with their own curves of an outcome over time")
    _add_model_command(commands, "regression", "classes with their own regressions of an outcome")

    run = commands.add_parser("run", help="carry out the analysis in a TOML file")
    run.add_argument("plan", type=Path, help="the TOML file; options given here override it")
    _add_fitting(run)

    predict = commands.add_parser("predict", help="classify the rows of a file with a saved fit")
    predict.add_argument("fit", type=Path, help="a saved fit or comparison")
    _add_reading(predict)
    _add_options(predict, {name: declared(SharedOptions)[name] for name in ("missing", "keep")})
    _add_flags(predict, {"level": of_runs.FITTING["level"]})
    predict.add_argument("--draws", type=int, metavar="N", help="add N plausible values of each row's class")
    predict.add_argument("--seed", type=int, help="their random seed (default: follows from the fit's)")
    predict.add_argument("--out", type=Path, help="a .csv, .tsv or .xlsx file, or a folder (default: print CSV)")

    study = commands.add_parser("study", help="the masking-items simulation study, or part of it")
    for name, kind in STUDY_FACTORS.items():
        _add(study, name, flags.values(kind), "these levels only (default: all three)")
    _add(study, "methods", flags.values(), "these methods only (default: all but lca_loo and lca_waic), or all")
    study.add_argument("--replications", type=int, default=50, metavar="N", help="data sets a condition (default: 50)")
    _add_running(study, "keep the rows, tables and figures here; a killed run resumes from it")

    power = commands.add_parser("power", help="simulate how large a sample must be to find the classes")
    power.add_argument("fit", type=Path, nargs="?", help="a saved fit or comparison, as the truth")
    _add_flags(power, POWER_FLAGS)
    _add_running(power, "keep the rows, the table and the figure here; a killed run resumes from it")
    return parser
