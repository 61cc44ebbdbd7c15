"""The command line: a thin layer that imports nothing heavy until a command runs."""

import argparse
import atexit
import contextlib
import gc
import io
import sys
import warnings
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, NoReturn

import bayesmix
from bayesmix.options import (
    Formulas,
    Labels,
    Pairs,
    Waves,
    add_by_column,
    add_columns,
    add_list,
    add_settings,
    as_outcome,
    with_negative_lists,
)

_READING = ("encoding", "sheet", "separator", "decimal", "header_row", "names", "order", "ticks", "split")
_FAMILIES = ("categorical", "continuous", "ordinal", "poisson", "negative_binomial")
_MODELLING = (
    *("items", "max_classes", "n_classes", "covariance", "family", "select_items", "missing", "keep"),
    *("known", "fixed", "priors", "dependent", "direct", *_FAMILIES),
    *("groups", "free", "nested_in", "upper_classes", "waves", "person", "time", "stationary"),
)
_FITTING = (
    "method",
    "engine",
    "seed",
    "chains",
    "draws",
    "tune",
    "starts",
    "counts",
    "weights",
    "strata",
    "psu",
    "tests",
    "wbic",
    "rule",
)
_DESIGN = {
    "n": int,
    "n_classes": int,
    "true_items": int,
    "masking_items": int,
    "error": float,
    "density": str,
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"bayesmix: error: {message} (see {self.prog} --help)\n")


def _add_reading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="a CSV, TSV, Excel, SPSS, Stata, SAS or Parquet file, or a bundled example's name")
    group = parser.add_argument_group("reading the file")
    add_by_column(group, "--missing", "what means no answer in the items, as -9,-8, or in a column, as age=999")
    group.add_argument("--encoding", help="the text's encoding (default: UTF-8)")
    group.add_argument("--sheet", help="the Excel sheet")
    group.add_argument("--separator", help="the character between cells (default: found in the file)")
    group.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, . or ,")
    group.add_argument("--header-row", type=int, metavar="N", help="the row with the column names, from 1")
    add_list(group, "--names", "the column names of a file that has none")
    add_by_column(group, "--order", "answers from lowest to highest, as Low,Mid,High or 'Q1_*=Low,Mid,High'")
    add_columns(group, "--ticks", "columns where blank means not ticked (default, if given: all that look so)", "*")
    add_columns(group, "--split", "columns whose cells list ticked boxes, such as Cat;Dog")


def _add_running(parser: argparse.ArgumentParser, out: str) -> None:
    parser.add_argument("--out", type=Path, metavar="DIR", help=out)
    parser.add_argument("--seed", type=int, help="the random seed (default: 1)")
    parser.add_argument("--jobs", type=int, metavar="N", help="cores to use (default: all)")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="spread the work over this Dask cluster")
    parser.add_argument("--quiet", action="store_true", help="show no progress")


def _add_fitting(parser: argparse.ArgumentParser) -> None:
    _add_running(parser, "write the tables, fit.nc, report.html and paper.docx here; a killed run resumes from it")
    parser.add_argument("--method", help="nuts (default), gibbs, advi, fullrank_advi or em")
    parser.add_argument("--engine", help="auto (default), kernel or pymc")
    counts = {
        "chains": "Markov chains",
        "draws": "kept draws a chain",
        "tune": "warm-up draws",
        "starts": "EM starts",
    }
    for name, description in counts.items():
        parser.add_argument(f"--{name}", type=int, metavar="N", help=description)
    parser.add_argument("--rule", help="how the model is chosen: step-up (default) or bic")
    add_list(parser, "--tests", "likelihood-ratio tests: vlmr, blrt")
    parser.add_argument("--wbic", action="store_true", default=None, help="add WBIC")
    group = parser.add_argument_group("writing it up")
    group.add_argument("--choose", metavar="K", help="report this number of classes, or model, whatever is recommended")
    group.add_argument("--reason", metavar="TEXT", help="why, for the methods")
    group.add_argument("--labels", nargs="+", action=Labels, metavar="X", help="texts for columns, as 'q1=Sleeps well'")
    group.add_argument("--baselines", action="store_true", help="put k-means and k-medians into the paper")


def _add_groups(parser: argparse.ArgumentParser) -> None:
    add_list(parser, "--outcomes", "columns to compare between the classes, as exam or rating:continuous")
    parser.add_argument("--known", metavar="COLUMN", help="some people's class, blank for the rest")
    parser.add_argument("--groups", metavar="COLUMN", help="known groups, each with its own class shares")
    parser.add_argument("--nested-in", metavar="COLUMN", help="units such as schools, which fall into upper classes")
    add_list(parser, "--upper-classes", "1 to this many (default: 3); with --n-classes or in a list, just these", int)


def _add_waves(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--waves", nargs="+", action=Waves, metavar="X", help="wide data: columns, as a1,b1 a2,b2")
    parser.add_argument("--person", metavar="COLUMN", help="long data: who answered")
    parser.add_argument("--time", metavar="COLUMN", help="long data: the wave")
    parser.add_argument("--stationary", action="store_true", default=None, help="the same transitions at every step")


def _add_model_command(commands: Any, name: str, description: str) -> None:
    parser = commands.add_parser(name, help=description, description=description)
    _add_reading(parser)
    if name == "mixed":
        for family in _FAMILIES:
            add_columns(parser, f"--{family.replace('_', '-')}", "such columns, or patterns like 'Q1_*'")
    else:
        add_columns(parser, "--items", "columns, or patterns like 'Q1_*' (default: all)")
    if name == "lta":
        for family in _FAMILIES[1:]:
            add_columns(parser, f"--{family.replace('_', '-')}", "such items (default, if given: all)", "*")
    if name == "lca":
        add_columns(parser, "--ordinal", "the items whose answers are ordered (default, if given: all)", "*")
    else:
        add_list(parser, "--covariance", "diagonal-equal, diagonal-varying, full-equal, full-varying (default: all)")
        parser.add_argument("--family", help="of the continuous items: gaussian (default) or student")
    if name != "lpa":
        parser.add_argument(
            "--dependent", nargs="+", action=Pairs, metavar="A:B", help="items associated within a class"
        )
    parser.add_argument(
        "--direct", nargs="+", action=Formulas, metavar="ITEM=X", help="a covariate's effect on an item"
    )
    parser.add_argument("--max-classes", type=int, metavar="K", help="fit 1 to K classes (default: 5)")
    add_list(parser, "--n-classes", "fit only these numbers of classes", int)
    parser.add_argument(
        "--select-items", action="store_true", default=None, help="find the items that separate classes"
    )
    add_list(parser, "--keep", "values such as 99 or N/A that are real answers")
    add_settings(parser, "--fixed", "fixed probabilities by item, class and answer", "A.1.pos=1")
    add_settings(parser, "--priors", "settings of bayesmix.Priors", "answers.A.1={neg=4,pos=36}")
    parser.add_argument("--counts", metavar="COLUMN", help="how many people each row stands for")
    parser.add_argument("--weights", metavar="COLUMN", help="sampling weights")
    parser.add_argument("--strata", metavar="COLUMN", help="a survey's strata")
    parser.add_argument("--psu", metavar="COLUMN", help="its primary sampling units, such as schools")
    parser.add_argument("--covariates", metavar="FORMULA", help="predictors of class, such as 'age + sex'")
    (_add_waves if name == "lta" else _add_groups)(parser)
    add_columns(parser, "--free", "items with their own parameters in each group or wave (default, if given: all)", "*")
    parser.add_argument("--invariance", action="store_true", help="test which items differ between groups or waves")
    _add_fitting(parser)
    parser.set_defaults(run=_analyse)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="bayesmix", description=bayesmix.__doc__)
    parser.add_argument("--version", action="version", version=f"bayesmix {bayesmix.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    _add_model_command(commands, "lca", "latent class analysis of categorical items")
    _add_model_command(commands, "lpa", "latent profile analysis of continuous items")
    _add_model_command(commands, "mixed", "categorical, ordinal, count and continuous items together")
    _add_model_command(commands, "lta", "latent transition analysis of the same items at several waves")

    run = commands.add_parser("run", help="carry out the analysis in a TOML file")
    run.add_argument("plan", type=Path, help="the TOML file; options given here override it")
    _add_fitting(run)
    run.set_defaults(run=_analyse)

    predict = commands.add_parser("predict", help="classify the rows of a file with a saved fit")
    predict.add_argument("fit", type=Path, help="a saved fit or comparison")
    _add_reading(predict)
    predict.add_argument("--out", type=Path, help="a .csv, .tsv or .xlsx file, or a folder (default: print CSV)")
    predict.set_defaults(run=_predict)

    study = commands.add_parser("study", help="the masking-items simulation study, or part of it")
    for name, kind in _DESIGN.items():
        add_list(study, f"--{name.replace('_', '-')}", "these levels only (default: all three)", kind)
    add_list(study, "--methods", "these methods only (default: all but lca_loo and lca_waic), or all")
    study.add_argument("--replications", type=int, default=50, metavar="N", help="data sets a condition (default: 50)")
    _add_running(study, "keep the rows, tables and figures here; a killed run resumes from it")
    study.set_defaults(run=_study)
    return parser


def _given(arguments: argparse.Namespace, names: Sequence[str]) -> dict[str, Any]:
    """An option given bare, such as --ordinal or --ticks, stands for all columns."""
    given = {name: value for name in names if (value := getattr(arguments, name, None)) is not None}
    return {name: True if value == [] else value for name, value in given.items()}


def _source(arguments: argparse.Namespace) -> dict[str, Any]:
    from bayesmix import datasets

    is_example = arguments.file in datasets.names() and not Path(arguments.file).is_file()
    return {"example" if is_example else "file": arguments.file} | _given(arguments, _READING)


def _analyse(arguments: argparse.Namespace) -> int:
    if sys.stderr.isatty() and not arguments.quiet:
        # Loading the libraries and a large file takes a moment. In a log, an error stays the only line.
        print("Reading the data ...", file=sys.stderr, flush=True)
    from dataclasses import replace

    from bayesmix import analysis
    from bayesmix.plan import Plan

    if arguments.command == "run":
        plan = Plan.from_toml(arguments.plan)
    else:
        model = {"kind": arguments.command, **_given(arguments, _MODELLING)}
        if len(model.get("upper_classes", ())) == 1:
            (model["upper_classes"],) = model["upper_classes"]
        # An LTA's covariates are part of the model. Any other's are regressed on afterwards.
        formula, is_lta = arguments.covariates, arguments.command == "lta"
        plan = Plan(
            data=_source(arguments),
            model=model | ({"covariates": formula} if formula and is_lta else {}),
            covariates={"formula": formula} if formula and not is_lta else {},
            outcomes=list(map(as_outcome, getattr(arguments, "outcomes", None) or ())),
            invariance={} if arguments.invariance else None,
        )
    # The file's reason was given for the file's choice.
    choice = plan.choose if arguments.choose is None else {"model": arguments.choose}
    if arguments.reason is not None and not choice:
        raise ValueError("--reason goes with --choose, which names the model to report.")
    labels, baselines = plan.labels | (arguments.labels or {}), plan.baselines or arguments.baselines
    plan = replace(plan, choose=choice | _given(arguments, ["reason"]), labels=labels, baselines=baselines)
    frame = analysis.read_source(plan.data, missing=plan.model.get("missing"))
    running = {"progress": False} if arguments.quiet else {}
    running |= {"n_jobs": arguments.jobs} if arguments.jobs is not None else {}
    findings = analysis.run(replace(plan, fit=plan.fit | _given(arguments, _FITTING) | running), frame, arguments.out)
    print(findings)
    if findings.written:
        print(f"\nWrote {', '.join(findings.written)} to {arguments.out}.")
    if findings.attempt.failures:
        raise ValueError(" ".join(findings.attempt.failures))
    return 0


def _predict(arguments: argparse.Namespace) -> int:
    from bayesmix import analysis
    from bayesmix.data.folder import ResultsFolder, recorded
    from bayesmix.data.missing import by_column, codes_of, declared_in, without_declared
    from bayesmix.data.spreadsheets import csv_text, write

    saved, out = bayesmix.load(arguments.fit), arguments.out
    # A file of that name is guarded as it is when its folder is named.
    out = out.parent if out and out.name == "membership.csv" else out
    folder = ResultsFolder(out, "predict", ["membership.csv"]) if out and (out.is_dir() or not out.suffix) else None
    if out:
        for source in (Path(arguments.file), arguments.fit):
            analysis.refuse_overwriting(source, [out / "membership.csv" if folder else out])
        command, files = recorded(out.resolve().parent)
        if command != "predict" and out.resolve().name in files:
            raise ValueError(f"{out} is one of the results of {command}. Choose another --out.")
        if out.name in analysis.OUTPUTS and out.exists() and out.with_name("fit.nc").exists():
            raise ValueError(f"{out} seems to be one of the results of an analysis. Choose another --out.")
    fit = saved.best if isinstance(saved, bayesmix.Comparison) else saved
    reading = _source(arguments)
    codebook = fit.mixture.codebook.whole
    stated = by_column(arguments.missing)
    # A list of boxes has the codes that the fit remembers for any of them.
    for name in reading.get("split", ()):
        boxes = [item for item in codebook.names if fnmatch(str(item), f"{name} - *")]
        stated[name] = (*stated.get(name, ()), *codes_of(codebook.missing, boxes))
    frame = analysis.read_source(reading, missing=stated)
    notes = list(frame.attrs.get("notes", ()))
    own = analysis.read_source(reading, as_written=True)
    own = analysis.with_numbers(own, frame) if out and out.suffix.lower() == ".xlsx" else own
    declared = declared_in(frame, arguments.missing, codebook.answer_columns)
    table = analysis.with_membership(fit, without_declared(frame, declared, notes), own)
    for note in notes:
        print(note, file=sys.stderr)
    if folder:
        with folder.claimed(), folder.replacing() as staged:
            write(table, staged / "membership.csv")
    elif out:
        write(table, out)
    else:
        # These are data, so no letter may be replaced.
        _reconfigure(sys.stdout, encoding="utf-8")
        print(csv_text(table), end="")
    return 0


def _study(arguments: argparse.Namespace) -> int:
    from bayesmix.data.folder import ResultsFolder
    from bayesmix.reporting.study import STUDY_FILES, write_study
    from bayesmix.simulate import study

    options = _given(arguments, [*_DESIGN, "methods", "replications", "seed", "out"])
    folder = arguments.out and ResultsFolder(arguments.out, "a study", STUDY_FILES)
    with folder.claimed() if folder else contextlib.nullcontext():
        result = study(**options, n_jobs=arguments.jobs, progress=not arguments.quiet)
        try:
            if folder:
                with folder.replacing() as staged:
                    write_study(result, staged)
        finally:
            print(result)
    return 0


def _reconfigure(stream: Any, **settings: str) -> None:
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(**settings)  # type: ignore[arg-type]


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(with_negative_lists(sys.argv[1:] if argv is None else argv))
    if argv is None:
        # The process is ours. Searching the libraries' objects for cycles would take a fifth of a small analysis.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
    # A letter that the terminal lacks must not cost the results.
    _reconfigure(sys.stdout, errors="backslashreplace")
    try:
        from bayesmix.tasks import on_cluster

        with warnings.catch_warnings(), on_cluster(getattr(arguments, "scheduler", None)):
            # The data summary prints what the reader would warn about.
            warnings.filterwarnings("ignore", ".*preview", UserWarning)
            return arguments.run(arguments)
    except BrokenPipeError:
        return 141
    except (ValueError, TypeError, OSError, ImportError, MemoryError, FloatingPointError) as error:
        print(f"bayesmix: error: {' '.join(str(error).split()) or type(error).__name__}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("bayesmix: stopped.", file=sys.stderr)
        return 130
