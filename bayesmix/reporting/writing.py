"""The report of a comparison or a fit, as a web page or for Word."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bayesmix.auxiliary.covariates import Covariates
from bayesmix.auxiliary.outcome_result import Outcomes
from bayesmix.baselines.agreement import Agreement, baseline_agreement
from bayesmix.baselines.holdout import Holdout
from bayesmix.data.frames import Table
from bayesmix.errors import DataError
from bayesmix.reporting.belonging import agreement_of_fit
from bayesmix.reporting.chapters import contents
from bayesmix.reporting.material import Material, Several, gather, require_result
from bayesmix.reporting.page import write_page
from bayesmix.reporting.paper import write_paper
from bayesmix.results.fit import Fit
from bayesmix.selection.checks.check import check
from bayesmix.selection.comparing.comparison import Comparison
from bayesmix.selection.invariance.models import Invariance
from bayesmix.storage.output import PathLike, replacing

_OTHER_FORMATS = (".doc", ".odt", ".rtf", ".pdf", ".tex", ".md")


def report(
    result: Comparison | Fit,
    path: PathLike,
    *,
    data: Table | None = None,
    agreement: Agreement | None = None,
    covariates: Several[Covariates] = (),
    outcomes: Several[Outcomes] = (),
    invariance: Several[Invariance] = (),
    holdout: Holdout | None = None,
    title: str | None = None,
    labels: Mapping[Any, str] | None = None,
) -> Path:
    """Write the whole analysis, with its tables, figures and methods, and return the file's path.

    The report holds no respondent's row, so it can be shared. It refuses an analysis that was made from another fit
    than the reported one, and shows every analysis under the reported fit's class names.

    Args:
        result: a comparison or a single fit, fresh or loaded.
        path: a .docx file for Word, or else an HTML page that needs no other file. It is replaced only once complete.
        data: the fitted table. With it, the report gains what `result` lacks: classification quality and predictive
            checks. The page also gains, under a fold, the agreement with k-means and k-medians.
        agreement: a result of `agreement`, to report in full and in the methods.
        covariates: one or several results of `covariates`.
        outcomes: one or several results of `outcomes`.
        invariance: one or several results of `invariance`.
        holdout: a result of `holdout`, to set the solution beside that of a hold-out sample.
        title: the heading.
        labels: a text for any column, to show in place of its name or of its question in the file.

    Example:
        >>> data = bm.datasets.load("carcinoma")
        >>> result = bm.compare(bm.LCA.grid(3), data, "em", seed=1)
        >>> bm.report(result, "paper.docx", title="Carcinoma ratings").name
        'paper.docx'
    """
    if (kind := Path(path).suffix.lower()) in _OTHER_FORMATS:
        raise ValueError(
            f"A report is written as .html or .docx, not {kind}. bayesmix.tables gives LaTeX and Markdown."
        )
    require_result("agreement", Agreement, agreement)
    material = gather(result, data, covariates, outcomes, invariance, labels, holdout)
    changes: dict[str, Any] = {"agreement": agreement and agreement_of_fit(agreement, material.fit)}
    if (fit := material.fit) and fit.has_built_likelihood and data is not None:
        changes["check"] = material.check or check(fit, data)
        if agreement is None and kind != ".docx" and fit.has_baselines:
            try:
                changes["baselines"] = baseline_agreement(fit, data)
            except DataError as error:
                changes["baselines"] = f"k-means and k-medians could not be run. {error}"
    return write_report(dataclasses.replace(material, **changes), title, path)


def write_report(material: Material, title: str | None, path: PathLike) -> Path:
    write = write_paper if Path(path).suffix.lower() == ".docx" else write_page
    with replacing(path) as scratch:
        write(title or f"Latent {material.kind} analysis", contents(material), scratch)
    return Path(path).expanduser()
