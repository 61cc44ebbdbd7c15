"""A simulation study's tables and figures, written to a folder."""

from pathlib import Path

import numpy as np
from matplotlib import pyplot

from bayesmix import plot
from bayesmix.simulate.power_result import Power
from bayesmix.simulate.study_result import Study
from bayesmix.storage.output import replacing
from bayesmix.storage.spreadsheets import write

STUDY_FILES = ("rows.csv", "summary.csv", "anova.csv", "tukey.csv", "recovery.png", "choices.png")
POWER_FILES = ("rows.csv", "power.csv", "power.png")


def write_study(study: Study, folder: Path) -> None:
    write(study.rows, folder / "rows.csv")
    write(study.summary, folder / "summary.csv", index=True)
    write(study.anova(), folder / "anova.csv", index=True)
    write(study.tukey(), folder / "tukey.csv")
    _save(plot.study_recovery(study.rows), folder / "recovery.png")
    _save(plot.study_choices(study.rows), folder / "choices.png")


def write_power(result: Power, folder: Path) -> None:
    write(result.rows, folder / "rows.csv")
    write(result.table, folder / "power.csv")
    _save(plot.power(result), folder / "power.png")


def _save(axes: np.ndarray, path: Path) -> None:
    figure = axes.flat[0].figure
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=110)
    pyplot.close(figure)
