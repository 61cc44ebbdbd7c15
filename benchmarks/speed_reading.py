"""CPU time of `bayesmix.read` against `pandas.read_csv` on the same CSV files."""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from studies import allow_publishing, publish

import bayesmix as bm

WORDS = np.array(["Strongly disagree", "Disagree", "Neutral", "Agree", "Yes, strongly"])
BLOCK = 50_000


def tables(rng: np.random.Generator) -> dict[str, pd.DataFrame]:
    codes, blank = pd.DataFrame(rng.integers(1, 6, (BLOCK, 10))), rng.random((BLOCK, 10)) < 0.05
    scores = pd.DataFrame(rng.normal(50, 10, (BLOCK, 10)).round(4))
    return {
        "codes": codes,
        "codes with blanks": codes.astype("Int64").mask(blank),
        "words with blanks": pd.DataFrame(WORDS[codes - 1]).mask(blank),
        "measurements with blanks": scores.mask(blank),
        "decimal commas": scores,
        "codes and a numbered ID": codes,
        "codes and a text ID": codes,
    }


def cpu_seconds(call: Callable[[], object]) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    allow_publishing(parser)
    settings, rows = parser.parse_args(), []
    n_blocks = max(1, settings.rows // BLOCK)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "data.csv"
        for name, table in tables(np.random.default_rng(0)).items():
            style = {"sep": ";", "decimal": ","} if "commas" in name else {}
            header, *lines = table.add_prefix("q").to_csv(index=False, **style).splitlines()
            lines *= n_blocks
            if "ID" in name:
                prefix = "R_" if "text" in name else ""
                header, lines = f"id,{header}", [f"{prefix}{at},{line}" for at, line in enumerate(lines, 1)]
            file.write_text("\n".join([header, *lines, ""]))
            calls = partial(pd.read_csv, file, **style), partial(bm.read, file)
            theirs, ours = np.min([[cpu_seconds(call) for call in calls] for _ in range(3)], axis=0)
            times = {"pandas": f"{theirs:.2f} s", "bayesmix": f"{ours:.2f} s", "Ratio": f"{ours / theirs:.1f}"}
            rows.append({"Ten columns of": name, **times})
    publish("speed-reading", rows, settings)


if __name__ == "__main__":
    main()
