"""The default analysis, through to the Word file, of every real data set in the shared reference folder.

    python benchmarks/real_data.py [--only 'nyts18*' gss82] [--out build/real_data] [--jobs 2]

The cases are in real_data.toml. Each gets a folder with the usual results and `paper.txt`, the Word file's text. A case
that has passed is not run again until its folder is deleted. The exit status is 1 if any has a NaN or an error.
"""

import argparse
import json
import re
import shutil
import sys
import time
import tomllib
import traceback
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import docx
import numpy as np
from docx.table import Table
from studies import allow_publishing, publish

from bayesmix.cli import analysis
from bayesmix.cli.plan import Plan

DATA = Path(__file__).resolve().parents[2] / "shared" / "reference" / "data"
CASES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
SYNTHETIC = {"relabel_draws"}
FIGURES = ["estimate", "difference", "lower", "upper"]


def data_set(case: str) -> str:
    return case.partition("-")[0]


def word_text(path: Path) -> str:
    lines = []
    for part in docx.Document(str(path)).iter_inner_content():
        if isinstance(part, Table):
            lines += [" | ".join(cell.text for cell in row.cells) for row in part.rows]
        else:
            lines.append(part.text)
    return "\n".join(filter(None, lines)) + "\n"


def not_finite(findings: analysis.Findings) -> list[str]:
    """The results of the reported fit that hold a NaN or an infinity."""
    fit = findings.best
    if fit is None:
        return []
    tables = {"shares": fit.shares, "profiles": fit.profiles}
    if findings.covariates:
        tables["covariates"] = findings.covariates.table
    for outcome in findings.outcomes:
        tables |= {f"outcome {outcome.column}": outcome.table, f"contrasts {outcome.column}": outcome.contrasts}
    # An EM estimate that is marked as on a boundary has no interval.
    tables = {name: table[~table["boundary"]] if "boundary" in table else table for name, table in tables.items()}
    figures = {name: table.filter(FIGURES).to_numpy(float) for name, table in tables.items()}
    figures["draws"] = fit.params.packed
    figures["criteria"] = fit.criteria[["loglik", "bic"]].to_numpy()
    figures["memberships"] = fit.predict_proba(findings.data, progress=False)[fit.encode(findings.data)[0].usable]
    return [f"NaN in {name}" for name, values in figures.items() if not np.isfinite(np.asarray(values)).all()]


def analyse(case: str, data: Path, out: Path, jobs: int | None) -> dict[str, Any]:
    tables = dict(CASES[case])
    person = tables.pop("number_visits_of", None)
    tables["data"] = {"file": data / f"{data_set(case)}.csv", **tables.get("data", {})}
    tables["fit"] = {"progress": False, "n_jobs": jobs, **tables.get("fit", {})}
    plan = Plan(**tables)
    frame = analysis.read_source(plan.data, missing=plan.model.get("missing"))
    if person:
        frame["visit"] = frame.groupby(person).cumcount() + 1
    findings = analysis.run(plan, frame, out)
    failed = findings.comparison.table.query("flags == 'failed'")
    faults = [*findings.attempt.failures, *(failed["model"] + ": " + failed["problems"]), *not_finite(findings)]
    if "paper.docx" in findings.written:
        text = word_text(out / "paper.docx")
        (out / "paper.txt").write_text(text, encoding="utf-8")
        if re.search(r"\b(nan|inf)\b|<NA>", text, re.IGNORECASE):
            faults.append("NaN in the paper")
        if re.search(r"\w [.,;](\s|$)|\(\)|\bNone\b", text):
            faults.append("a gap in a sentence of the paper")
    else:
        faults.append("no paper")
    recommended = findings.best.label if findings.best else "none"
    return {"recommended": recommended, "verdict": findings.comparison.verdict, "faults": faults}


def result_of(case: str, data: Path, out: Path, jobs: int | None) -> dict[str, Any]:
    record = out / f"{case}.json"
    if record.exists() and (out / case).exists():
        result = json.loads(record.read_text(encoding="utf-8"))
        if not result["faults"]:
            return result
        # Its checkpoints may hold the very fit that was at fault.
        shutil.rmtree(out / case)
    record.unlink(missing_ok=True)
    start = time.perf_counter()
    try:
        result = analyse(case, data, out / case, jobs)
    except Exception as error:
        traceback.print_exc()
        result = {"recommended": "none", "verdict": None, "faults": [f"{type(error).__name__}: {error}"]}
    result["seconds"] = time.perf_counter() - start
    record.write_text(json.dumps(result), encoding="utf-8")
    return result


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", default=["*"], metavar="CASE", help="names of cases, with * for any text")
    parser.add_argument("--data", type=Path, default=DATA, help="the data sets (default: shared/reference/data)")
    parser.add_argument("--out", type=Path, default=Path("build/real_data"), help="where the results go")
    parser.add_argument("--jobs", type=int, help="cores to use (default: all)")
    allow_publishing(parser)
    settings = parser.parse_args()
    present = {path.stem for path in settings.data.glob("*.csv")}
    if not present:
        parser.error(f"{settings.data} has no data sets")
    if uncovered := present - SYNTHETIC - set(map(data_set, CASES)):
        parser.error(f"real_data.toml has no case for {', '.join(sorted(uncovered))}")
    if unmatched := [pattern for pattern in settings.only if not any(fnmatchcase(case, pattern) for case in CASES)]:
        parser.error(f"no case is called {', '.join(unmatched)}")
    chosen = [case for case in CASES if any(fnmatchcase(case, pattern) for pattern in settings.only)]
    settings.out.mkdir(parents=True, exist_ok=True)
    rows = []
    for case in chosen:
        result = result_of(case, settings.data, settings.out, settings.jobs)
        faults = "; ".join(result["faults"])
        print(f"{case:34} {result['seconds']:5.0f} s  {result['recommended']:40} {faults or 'ok'}", flush=True)
        found = {"Verdict": result["verdict"], "Recommended": f"`{result['recommended']}`", "Faults": faults or "None"}
        rows.append({"Case": f"`{case}`", **found})
    publish("real-data", rows, settings)
    return int(any(row["Faults"] != "None" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
