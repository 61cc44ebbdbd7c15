"""The enumeration table: each fit's criteria, and the columns that set fits against each other."""

from typing import Any

import numpy as np
import pandas as pd

from bayesmix.core.ascent import ascend
from bayesmix.data.people.sample import common_patterns
from bayesmix.errors import listing
from bayesmix.inference.em import SAME_OPTIMUM
from bayesmix.results.criteria import CRITERIA, deciding_bic, design_bic
from bayesmix.results.fit import Fit
from bayesmix.results.predictive import RELIABLE_K, deviance_error
from bayesmix.selection.comparing.candidates import USABLE_ESS, Candidate, Stage, eligible
from bayesmix.tasks import single_threaded_blas

_OF_THE_MAXIMUM = [criterion.__name__ for criterion in (*CRITERIA, design_bic)]
LOWER_IS_BETTER = (*_OF_THE_MAXIMUM, "unit_bic", "loo", "waic", "wbic")
HIGHER_IS_BETTER = ("cmp_all", "stacking")
_ORDER = [
    *("model", "n_classes", "upper_classes", "covariance", "n", "n_units", "n_params", "loglik", *_OF_THE_MAXIMUM),
    *("unit_bic", "bf", "cmp", "cmp_all"),
    *("loo", "loo_method", "loo_se", "p_loo", "loo_diff", "loo_diff_se", "loo_subsample_se", "pareto_k", "stacking"),
    *("waic", "waic_se", "p_waic", "waic_diff", "waic_diff_se", "wbic", "vlmr_p", "lmr_p", "blrt_p"),
    "blrt_replicates",
    *("entropy", "upper_entropy", "smallest_class", "posterior_smallest_class", "r_hat", "ess", "converged"),
    *("eligible", "recommended", "flags", "problems"),
]
_SIGNIFICANT, _MOST_WAIC_GAP = 0.05, 10
_STACKING_STEPS = 1000
OF_THE_DRAWS = ("loo", "waic", "wbic", "stacking")


def bayes_factor(bic: float | np.ndarray, bic_of_next: float | np.ndarray) -> np.ndarray:
    """The approximate Bayes factor for K classes against K + 1."""
    with np.errstate(over="ignore"):
        return np.exp((np.asarray(bic_of_next) - bic) / 2)


def model_probabilities(bics: pd.Series) -> pd.Series:
    """cmP: exp(-BIC / 2), normalised."""
    weights = np.exp((bics.min() - bics) / 2)
    return weights / weights.sum()


def stacking_weights(pointwise: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The mixture of models (rows of `pointwise`) with the best LOO score (Yao et al. 2018)."""
    densities, weights = np.exp(pointwise - pointwise.max(axis=0)), weights / weights.sum()

    def score(roots: np.ndarray) -> tuple[float, np.ndarray]:
        # Shares are squares, which can reach zero. Less their sum, the score peaks where that is 1.
        mixed = roots**2 @ densities + 1e-300
        return weights @ np.log(mixed) - roots @ roots, 2 * roots * (densities @ (weights / mixed) - 1)

    # On so small a problem, BLAS's threads would only wait for each other.
    with single_threaded_blas():
        shares = ascend(score, np.full(len(pointwise), len(pointwise) ** -0.5), _STACKING_STEPS, 0.0).theta ** 2
    return np.where(shares > 1e-9, shares, 0) / shares.sum()


def predecessors(candidates: list[Candidate]) -> dict[int, int]:
    """For each fitted model, the position of the same model with one class fewer, where that is fitted too."""
    fitted = {position: candidate for position, candidate in enumerate(candidates) if candidate.fit}
    place = {(candidate.lineage, candidate.model.n_classes): position for position, candidate in fitted.items()}
    wanted = {position: (candidate.lineage, candidate.model.n_classes - 1) for position, candidate in fitted.items()}
    # With one class, every number of upper classes is the same model.
    for lineage, n_classes in wanted.values():
        if n_classes == 1:
            single = lineage.changed(n_classes=1)
            for position, candidate in fitted.items():
                if candidate.model == single:
                    place[lineage, 1] = position
    return {position: place[key] for position, key in wanted.items() if key in place}


def build_table(candidates: list[Candidate], best: int | None, extras: dict[str, dict[int, float]]) -> pd.DataFrame:
    """A row a model. `extras` holds further columns, each by position."""
    first = next(candidate for candidate in candidates if candidate.fit)
    table = pd.DataFrame([_row(candidate, first) for candidate in candidates])
    # Changes in PyMC have no name, so the second model with the same label is numbered.
    changed = table["model"][[bool(candidate.fit and candidate.fit.is_changed) for candidate in candidates]]
    for at, repeat in changed.groupby(changed).cumcount().items():
        if repeat:
            table.at[at, "model"] = f"{changed[at]}, no. {repeat + 1}"
    usable = list(eligible(candidates))
    table["eligible"], table["recommended"] = table.index.isin(usable), table.index == best
    bics = table[deciding_bic(table)]
    factors = {fewer: float(bayes_factor(bics[fewer], bics[more])) for more, fewer in predecessors(candidates).items()}
    kinds = [candidate.lineage for candidate in candidates]
    structures = [kinds.index(kinds[position]) for position in usable]
    columns = {
        "bf": factors,
        "cmp": bics[usable].groupby(np.array(structures)).transform(model_probabilities),
        "cmp_all": model_probabilities(bics[usable]),
        **_predictive_columns(candidates, usable),
        **extras,
    }
    table = table.assign(**{name: pd.Series(values, dtype=float) for name, values in columns.items()})
    if not table["loo_subsample_se"].gt(0).any():
        table = table.drop(columns="loo_subsample_se")
    counts = [
        name
        for name in ("n_classes", "upper_classes", "n", "n_units", "n_params")
        if name in table and table[name].notna().all()
    ]
    return table[[name for name in _ORDER if name in table]].astype(dict.fromkeys(counts, int))


def with_run_of(table: pd.DataFrame, at: int, fit: Fit) -> pd.DataFrame:
    """The table after one of its models has been sampled further. The errors of its differences and stacking stay."""
    table, row = table.copy(), _of_the_fit(fit, fit.diagnostics.flags, Stage.FULL)
    for name in ("loo", "waic"):
        row[f"{name}_diff"] = table.at[at, f"{name}_diff"] + (row[name] - table.at[at, name])
    for name in row.keys() & set(table):
        table.at[at, name] = row[name]
    return table


def _of_the_fit(fit: Fit, flags: dict[str, str], stage: Stage) -> dict[str, Any]:
    row = fit.criteria.to_dict() | {"r_hat": fit.diagnostics.r_hat, "converged": fit.diagnostics.converged}
    if fit.draws is not None:
        row["posterior_smallest_class"] = fit.params.flat["share"].mean(axis=0).min()
        row |= {"loo_method": stage.value, "ess": fit.diagnostics.ess_bulk}
    return row | {"flags": ", ".join(flags), "problems": " ".join(flags.values())}


def _row(candidate: Candidate, first: Candidate) -> dict[str, object]:
    model, fit = candidate.model, candidate.fit
    row: dict[str, object] = {
        "model": fit.label if fit and fit.is_changed else model.label,
        "n_classes": model.n_classes,
        "covariance": model.covariance,
    }
    if fit is None:
        cause = getattr(candidate.error, "shareable", candidate.error)
        return row | {"converged": False, "flags": "failed", "problems": f"Failed: {cause}"}
    flags = dict(fit.diagnostics.flags)
    if otherwise := candidate.measured_otherwise(first):
        flags["other measure"] = (
            f"Some answers to {listing(otherwise)} have a probability in it and a density in {first.model.label}, or "
            "the reverse, so their likelihoods cannot be compared. bayesmix.check can judge each."
        )
    elif candidate.evidence != first.evidence:
        flags["other data"] = (
            f"It has other people, answers or nesting than {first.model.label}, so they cannot be compared."
        )
    return _of_the_fit(fit, flags, candidate.stage) | row


def _predictive_columns(candidates: list[Candidate], usable: list[int]) -> dict[str, dict[int, float]]:
    columns: dict[str, dict[int, float]] = {
        name: {} for name in ("loo_diff", "loo_diff_se", "waic_diff", "waic_diff_se", "stacking")
    }
    scored = {
        position: (candidate.pointwise, candidate.problem.sample.units)
        for position in usable
        if (candidate := candidates[position]).pointwise and candidate.problem
    }
    if not scored:
        return columns
    # Differences are taken person by person, whatever patterns each model's encoding has.
    sample, places = common_patterns([units for _, units in scored.values()])
    for name in ("waic", "loo"):
        densities = {at: getattr(pointwise, name)[place] for (at, (pointwise, _)), place in zip(scored.items(), places)}
        totals = {at: pointwise.totals[name] for at, (pointwise, _) in scored.items()}
        best = min(totals, key=lambda at: (candidates[at].stage is not Stage.FULL, totals[at]))
        columns[f"{name}_diff"] = {at: total - totals[best] for at, total in totals.items()}
        columns[f"{name}_diff_se"] = {
            at: deviance_error(density - densities[best], sample) for at, density in densities.items()
        }
    columns["stacking"] = dict(zip(scored, stacking_weights(np.array([*densities.values()]), sample.weights)))
    return columns


def lineages(table: pd.DataFrame) -> pd.Series:
    """Each row's label with K in place of its number of classes."""
    return table["model"].str.replace(r"\(\d+", "(K", n=1, regex=True)


def unmixed(table: pd.DataFrame) -> pd.Series:
    """The rows whose chains mixed too poorly for LOO, WAIC or WBIC to be trusted."""
    return table["flags"].str.contains("modes") | (table.get("ess", np.nan) < USABLE_ESS)


def had_short_run(table: pd.DataFrame) -> pd.Series:
    return table.get("loo_method", pd.Series("", table.index)) == Stage.SHORT.value


def waic_has_failed(table: pd.DataFrame) -> pd.Series:
    """WAIC approximates LOO. It falls far below if a nearly empty class fits single people in a few draws."""
    return table["waic"] < table["loo"] - _MOST_WAIC_GAP


def is_rough(table: pd.DataFrame, name: str) -> pd.Series:
    """The rows in which this column is too rough to choose by. WBIC has a run of its own."""
    rough = unmixed(table) & (name in OF_THE_DRAWS)
    rough |= had_short_run(table) & (name in OF_THE_DRAWS and name != "wbic")
    return rough | waic_has_failed(table) if name == "waic" else rough


def best_rows(table: pd.DataFrame) -> dict[str, int]:
    """The row that each criterion chooses among the eligible fits."""
    usable = table[table["eligible"]]
    rows = {}
    for name in (*LOWER_IS_BETTER, *HIGHER_IS_BETTER):
        if name not in table:
            continue
        doubted = is_rough(usable, name) | usable[name].isna()
        values = usable.loc[~doubted, name]
        # Without the recommended model's own figure, any other would win by default.
        if len(values) and not (doubted & usable["recommended"]).any():
            rows[name] = int(values.round(6).idxmin() if name in LOWER_IS_BETTER else values.idxmax())
    # A test adds classes until one is not significant, among the models like the recommended one.
    kinds = lineages(table)
    ladder = usable[kinds[usable.index].isin(kinds[table["recommended"]])].sort_values("n_classes", kind="stable")
    ladder = ladder.drop_duplicates("n_classes")
    for name in ("vlmr_p", "lmr_p", "blrt_p"):
        if name not in ladder or ladder[name].isna().all():
            continue
        passed = int((ladder[name].iloc[1:] <= _SIGNIFICANT).cumprod().sum())
        # A test that could not be made is no evidence against the next class.
        if not ladder[name].iloc[passed + 1 : passed + 2].isna().any():
            rows[name] = int(ladder.index[passed])
    return rows


def _is_tie(table: pd.DataFrame, name: str, row: int, other: int) -> bool:
    """Whether two rows are forms of one model, or differ in this criterion by under two Monte Carlo errors."""
    if row == other:
        return True
    pair = table.loc[[row, other]]
    if pair["n_classes"].nunique() == pair["n_params"].nunique() == 1 and np.ptp(pair["loglik"]) < SAME_OPTIMUM:
        return True
    if name not in ("loo", "waic", "wbic") or "ess" not in pair:
        return False
    # Each is about a constant plus a multiple of the draws' mean of a chi-square, whose df are the parameters.
    multiple = np.log(pair["n"]) if name == "wbic" else 2
    variances = multiple**2 * 2 * pair["n_params"] / pair["ess"]
    return bool(np.ptp(pair[name]) < 2 * np.sqrt(variances.sum()))


def disagreements(table: pd.DataFrame) -> list[str]:
    """Sentences on where the criteria part from the recommendation."""
    if not table["recommended"].any():
        return []
    best = table["recommended"].idxmax()
    rows = {name: row for name, row in best_rows(table).items() if not _is_tie(table, name, row, best)}
    others: dict[int, list[str]] = {}
    for name, row in rows.items():
        if name not in HIGHER_IS_BETTER:
            others.setdefault(row, []).append(TITLES.get(name, name))
    sentences = []
    if others:
        choices = [f"{table.at[row, 'model']} by {', '.join(names)}" for row, names in others.items()]
        sentences.append(f"Other criteria choose differently: {'; '.join(choices)}.")
    elif table["eligible"].sum() > 1:
        sentences.append("The criteria agree.")
    gap, error = table.at[best, "loo_diff"], table.at[best, "loo_diff_se"]
    if "loo" in rows and table.at[rows["loo"], "loo_diff"] == 0 and 0 < gap < max(2 * error, 4):
        sentences.append(
            f"LOO's preference is slight: a difference of {gap:.1f}, with a standard error of {error:.1f}."
        )
    if table.at[best, "pareto_k"] > RELIABLE_K:
        sentences.append(f"Its LOO and WAIC are unreliable (Pareto k = {table.at[best, 'pareto_k']:.2f}).")
    return sentences


TITLES = {
    "model": "Model",
    "n_params": "Parameters",
    "loglik": "LL",
    "aic": "AIC",
    "bic": "BIC",
    "design_bic": "design BIC",
    "unit_bic": "BIC (units)",
    "abic": "aBIC",
    "caic": "CAIC",
    "awe": "AWE",
    "icl": "ICL",
    "bf": "BF",
    "cmp": "cmP",
    "loo": "LOO",
    "loo_diff_se": "SE of diff.",
    "waic": "WAIC",
    "wbic": "WBIC",
    "vlmr_p": "VLMR p",
    "lmr_p": "LMR p",
    "blrt_p": "BLRT p",
    "entropy": "Entropy (ML)",
    "smallest_class": "Smallest (ML)",
    "posterior_smallest_class": "Smallest (posterior)",
    "flags": "Problems",
}
