"""The command line: a thin layer that imports nothing heavy until a command runs."""

import argparse
import atexit
import contextlib
import functools
import gc
import io
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any

import bayesmix
from bayesmix.cli.parser import FAMILY_OPTIONS, POWER_FLAGS, STUDY_FACTORS, make_parser
from bayesmix.options import of_runs
from bayesmix.options.flags import as_outcome, with_negative_lists
from bayesmix.options.kinds import declared
from bayesmix.options.of_models import CurveOptions, GrowthOptions, SharedOptions, WaveOptions

if TYPE_CHECKING:
    from bayesmix.cli.plan import Plan

_OF_ITEMS = ("items", "covariance", "family", *FAMILY_OPTIONS)
_OF_CURVES = ("outcome", "formula", *declared(CurveOptions), *declared(GrowthOptions))
_MODELLING = ("max_classes", "n_classes", *_OF_ITEMS, *declared(SharedOptions), *declared(WaveOptions), *_OF_CURVES)
_FITTING = ("seed", *of_runs.FITTING, *of_runs.WEIGHTING)


def _given(arguments: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    """An option given bare, such as --ordinal or --ticks, stands for all columns."""
    given = {name: value for name in names if (value := getattr(arguments, name, None)) is not None}
    return {name: True if value == [] else value for name, value in given.items()}


def _source(arguments: argparse.Namespace) -> dict[str, Any]:
    from bayesmix import datasets
    from bayesmix.data.coding.answers import MISSING_MARKERS

    is_example = arguments.file in datasets.names() and not Path(arguments.file).is_file()
    source = {"example" if is_example else "file": arguments.file} | _given(arguments, of_runs.READING)
    # A text such as NA would be gone before the model saw it.
    markers = [text for text in arguments.keep or () if text in MISSING_MARKERS]
    return source | {"keep": markers} if markers else source


def _outcomes(arguments: argparse.Namespace) -> list[dict[str, Any]]:
    outcomes: list[dict[str, Any]] = list(map(as_outcome, arguments.outcomes or ()))
    if arguments.adjust or arguments.by_class:
        if not (outcomes and arguments.adjust):
            raise ValueError("--adjust goes with --outcomes, and --by-class with both.")
        outcomes = [outcome | {"covariates": arguments.adjust, "by_class": arguments.by_class} for outcome in outcomes]
    if not getattr(arguments, "wave", None):
        return outcomes
    if not outcomes:
        raise ValueError("--wave goes with --outcomes. The columns of the waves go in --waves.")
    return [outcome | {"wave": wave} for outcome in outcomes for wave in arguments.wave]


def _plan_of_flags(arguments: argparse.Namespace) -> "Plan":
    from bayesmix.cli.plan import Plan

    model = {"kind": arguments.command, **_given(arguments, _MODELLING)}
    if len(model.get("upper_classes", ())) == 1:
        (model["upper_classes"],) = model["upper_classes"]
    covariates = {"formula": arguments.predictors} if arguments.predictors else {}
    if covariates and arguments.command == "lta" and "slopes_by" in model:
        covariates["slopes_by"] = model["slopes_by"] if "covariates" in model else model.pop("slopes_by")
    invariance: dict[str, Any] | None = {} if getattr(arguments, "invariance", False) else None
    # With no item free, --free-by says only what the test compares.
    if invariance is not None and "groups" in model and "free" not in model and model.get("free_by") == ["group"]:
        invariance["groups"] = model["groups"]
        del model["free_by"]
    return Plan(
        data=_source(arguments),
        model=model,
        covariates=covariates,
        outcomes=_outcomes(arguments),
        invariance=invariance,
    )


def _overridden(plan: "Plan", arguments: argparse.Namespace) -> "Plan":
    """With the flags for fitting and writing up, which `run` has too."""
    # The file's reason was given for the file's choice.
    choice = plan.choose if arguments.choose is None else {"model": arguments.choose}
    if arguments.reason is not None and not choice:
        raise ValueError("--reason goes with --choose, which names the model to report.")
    fit = plan.fit | _given(arguments, _FITTING)
    if arguments.quiet:
        fit["progress"] = False
    if arguments.jobs is not None:
        fit["n_jobs"] = arguments.jobs
    return replace(
        plan,
        fit=fit,
        choose=choice | _given(arguments, ["reason"]),
        labels=plan.labels | (arguments.labels or {}),
        baselines=plan.baselines or arguments.baselines,
        holdout=arguments.holdout or plan.holdout,
    )


def _analyse(arguments: argparse.Namespace) -> int:
    if sys.stderr.isatty() and not arguments.quiet:
        # Loading the libraries and a large file takes a moment. In a log, an error stays the only line.
        print("Reading the data ...", file=sys.stderr, flush=True)
    from bayesmix.cli import analysis
    from bayesmix.cli.plan import Plan
    from bayesmix.progress import showing_progress

    plan = Plan.from_toml(arguments.plan) if arguments.command == "run" else _plan_of_flags(arguments)
    plan = _overridden(plan, arguments)
    frame = analysis.read_source(plan.data, missing=plan.model.get("missing"))
    with showing_progress(plan.fit.get("progress", True)):
        findings = analysis.run(plan, frame, arguments.out)
    print(findings)
    if findings.written:
        print(f"\nWrote {', '.join(findings.written)} to {arguments.out}.")
    if findings.attempt.failures:
        raise ValueError(" ".join(findings.attempt.failures))
    return 0


def _predict(arguments: argparse.Namespace) -> int:
    from bayesmix.cli import analysis
    from bayesmix.data.coding.missing import by_column, codes_of, declared_in, without_declared
    from bayesmix.storage.folder import ResultsFolder, recorded
    from bayesmix.storage.spreadsheets import csv_text, write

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
        boxes = [item for item in codebook.names if fnmatchcase(str(item), f"{name} - *")]
        stated[name] = (*stated.get(name, ()), *codes_of(codebook.missing, boxes))
    frame = analysis.read_source(reading, missing=stated)
    notes = list(frame.attrs.get("notes", ()))
    as_written = analysis.read_source(reading, as_written=True)
    if out and out.suffix.lower() == ".xlsx":
        as_written = analysis.with_numbers(as_written, frame)
    declared = declared_in(frame, arguments.missing, codebook.answer_columns)
    table = analysis.with_membership(
        fit.at_level(arguments.level),
        without_declared(frame, declared, notes),
        as_written,
        arguments.draws,
        arguments.seed,
    )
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
    from bayesmix.reporting.study import STUDY_FILES, write_study
    from bayesmix.simulate import study

    options = _given(arguments, [*STUDY_FACTORS, "methods", "replications", "seed", "out"])
    return _simulate(arguments, functools.partial(study, **options), "a study", STUDY_FILES, write_study)


def _power(arguments: argparse.Namespace) -> int:
    from bayesmix.reporting.study import POWER_FILES, write_power

    options = _given(arguments, [*POWER_FLAGS, "seed"]) | {"checkpoints": arguments.out}
    if arguments.fit:
        saved = bayesmix.load(arguments.fit)
        options["fit"] = saved.best if isinstance(saved, bayesmix.Comparison) else saved
    if arguments.like:
        options["like"] = bayesmix.read(arguments.like)
    return _simulate(arguments, functools.partial(bayesmix.power, **options), "power", POWER_FILES, write_power)


def _simulate(
    arguments: argparse.Namespace, run: Callable[..., Any], kind: str, files: Sequence[str], write: Callable[..., None]
) -> int:
    from bayesmix.storage.folder import ResultsFolder

    folder = arguments.out and ResultsFolder(arguments.out, kind, files)
    with folder.claimed() if folder else contextlib.nullcontext():
        result = run(n_jobs=arguments.jobs, progress=not arguments.quiet)
        try:
            if folder:
                with folder.replacing() as staged:
                    write(result, staged)
        finally:
            print(result)
    return 0


def _reconfigure(stream: Any, **settings: str) -> None:
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(**settings)  # type: ignore[arg-type]


@contextlib.contextmanager
def _tidying_when_stopped() -> Iterator[None]:
    """Unwind on `kill` or a closed terminal as on Ctrl-C, so that no half-written file of people's rows stays."""

    def stop(number: int, frame: object) -> None:
        raise SystemExit(128 + number)

    with contextlib.ExitStack() as restoring:
        for number in signal.Signals:
            # Under nohup, SIGHUP is ignored and must stay so.
            is_fatal = number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) == signal.SIG_DFL
            if is_fatal and threading.current_thread() is threading.main_thread():
                restoring.callback(signal.signal, number, signal.signal(number, stop))
        yield


def main(argv: Sequence[str] | None = None) -> int:
    arguments = make_parser().parse_args(with_negative_lists(sys.argv[1:] if argv is None else argv))
    if argv is None:
        # The process is ours. Searching the libraries' objects for cycles would take a fifth of a small analysis.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
    # A letter that the terminal lacks must not cost the results.
    _reconfigure(sys.stdout, errors="backslashreplace")
    try:
        from bayesmix.tasks import on_cluster

        with _tidying_when_stopped(), warnings.catch_warnings(), on_cluster(getattr(arguments, "scheduler", None)):
            # The data summary prints what the reader would warn about.
            warnings.filterwarnings("ignore", ".*preview", UserWarning)
            return {"predict": _predict, "study": _study, "power": _power}.get(arguments.command, _analyse)(arguments)
    except BrokenPipeError:
        return 141
    except (ValueError, TypeError, OSError, ImportError, MemoryError, FloatingPointError) as error:
        print(f"bayesmix: error: {' '.join(str(error).split()) or type(error).__name__}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("bayesmix: stopped.", file=sys.stderr)
        return 130
