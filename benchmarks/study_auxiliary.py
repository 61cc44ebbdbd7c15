"""Bias and coverage of `covariates` and `outcomes` on simulated data, beside the uncorrected analysis and
StepMix's BCH. Prints Markdown tables.

    python benchmarks/study_auxiliary.py --datasets 200 --jobs 1
"""

import argparse
import time
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax

import bayesmix as bm
from bayesmix.tasks import derive_seed, run_tasks

N, SEED = 500, 2025
ITEMS = [f"item_{j + 1}" for j in range(6)]
PATTERNS = np.array([[1, 1, 1, 1, 1, 1], [0, 0, 0, 0, 0, 0], [1, 1, 1, 0, 0, 0]])
# By class: the covariate's log odds, and each outcome's mean.
TRUTH = {
    "covariate": np.array([0.0, 1.0, -1.0]),
    "normal": np.array([0.0, 1.0, 0.5]),
    "skewed": np.array([1.0, 2.5, 1.75]),
}
OUTCOMES = ["normal", "skewed"]
ANALYSES = ["default", "uncorrected", "StepMix BCH"]


@dataclass(frozen=True)
class Design:
    """`separation` is the chance of a class's typical answer in LCA, and the gap in SDs an item in LPA."""

    family: str
    n_classes: int
    separation: float


DESIGNS = [
    *(Design("LCA", 3, 0.78), Design("LCA", 3, 0.86)),
    *(Design("LPA", 2, 0.93), Design("LPA", 2, 1.32), Design("LPA", 3, 1.2)),
]


@dataclass(frozen=True)
class Task:
    design: Design
    seed: int
    method: str
    informative: bool


def simulate(design: Design, informative: bool, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    n = 20 * N if informative else N
    covariate = rng.standard_normal(n)
    chances = softmax(np.outer(covariate, TRUTH["covariate"][: design.n_classes]), axis=1)
    classes = (rng.random((n, 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    typical = PATTERNS[classes]
    if design.family == "LCA":
        answers = np.where(rng.random(typical.shape) < design.separation, typical, 1 - typical)
    else:
        answers = rng.normal(design.separation * typical)
    data = pd.DataFrame(answers, columns=ITEMS).assign(
        covariate=covariate,
        normal=rng.normal(TRUTH["normal"][classes]),
        skewed=TRUTH["skewed"][classes] * rng.lognormal(-0.5, 1, n),
        true_class=classes,
    )
    if not informative:
        return data
    inclusion = np.prod([1 + (data[name] > 0.5) for name in ("normal", "covariate", ITEMS[0])], axis=0)
    return data.assign(weight=1 / inclusion).iloc[rng.choice(n, N, p=inclusion / inclusion.sum())]


def match(memberships: np.ndarray, true_classes: pd.Series) -> np.ndarray:
    """The position of the fitted class that stands for each true one."""
    agreement = np.eye(memberships.shape[1])[true_classes].T @ memberships
    return linear_sum_assignment(agreement, maximize=True)[1]


def ours(fit: bm.Fit, data: pd.DataFrame, corrected: bool) -> dict[str, np.ndarray]:
    """For each effect, every other class against the first: estimate, lower and upper."""
    first, *others = fit.classes[match(fit.predict_proba(data, n_jobs=1).to_numpy(), data["true_class"])]
    options = {"n_jobs": 1, "progress": False} | ({} if corrected else {"correction": "none"})
    slopes = bm.covariates(fit, data, "covariate", reference=first, **options).table.set_index(["term", "class"])
    found = {"covariate": slopes.loc["covariate"].loc[others, ["estimate", "lower", "upper"]].to_numpy()}
    for name in OUTCOMES:
        pairs = bm.outcomes(fit, data, name, **options).contrasts.set_index(["class", "against"])
        forward, backward = pairs[["difference", "lower", "upper"]], -pairs[["difference", "upper", "lower"]]
        found[name] = np.array([forward.loc[k, first] if k < first else backward.loc[first, k] for k in others])
    return found


def stepmix_bch(design: Design, data: pd.DataFrame, seed: int) -> dict[str, np.ndarray]:
    """Point estimates only: StepMix has no interval short of bootstrapping the whole analysis."""
    from stepmix.stepmix import StepMix

    model = StepMix(
        n_components=design.n_classes,
        measurement="binary" if design.family == "LCA" else "gaussian_unit",
        structural={
            "covariate": {"model": "covariate", "n_columns": 1, "max_iter": 50},
            "outcomes": {"model": "gaussian_unit", "n_columns": len(OUTCOMES)},
        },
        n_steps=3,
        correction="BCH",
        assignment="soft",
        n_init=2,
        abs_tol=1e-7,
        random_state=seed,
        progress_bar=0,
    )
    answers = data[ITEMS].to_numpy(dtype=float)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model.fit(answers, data[["covariate", *OUTCOMES]].to_numpy())
    first, *others = match(model.predict_proba_class(answers), data["true_class"])
    fitted = model.get_parameters()["structural"]
    by_class = dict(zip(TRUTH, [fitted["covariate"]["beta"][:, 1], *fitted["outcomes"]["means"].T]))
    return {name: np.outer(own[others] - own[first], [1, np.nan, np.nan]) for name, own in by_class.items()}


def run(task: Task) -> pd.DataFrame:
    """One data set's errors, as fractions of the true effect."""
    design, data = task.design, simulate(task.design, task.informative, task.seed)
    fit = getattr(bm, design.family)(design.n_classes, items=ITEMS).fit(
        data,
        task.method,
        seed=task.seed,
        chains=2,
        draws=300,
        tune=200,
        starts=20,
        weights="weight" if task.informative else None,
        n_jobs=1,
        progress=False,
    )
    results = [ours(fit, data, corrected=True), ours(fit, data, corrected=False)]
    if not task.informative:
        results.append(stepmix_bch(design, data, task.seed))
    records = []
    for analysis, found in zip(ANALYSES, results):
        for effect, (estimate, lower, upper) in ((name, values.T) for name, values in found.items()):
            truth = TRUTH[effect][1 : design.n_classes] - TRUTH[effect][0]
            covered = np.where(np.isnan(lower), np.nan, (lower <= truth) & (truth <= upper))
            labels = {"analysis": analysis, "effect": effect, "class": range(2, design.n_classes + 1)}
            records.append(pd.DataFrame(labels | {"error": estimate / truth - 1, "covered": covered}))
    return pd.concat(records).assign(design=DESIGNS.index(design), dataset=task.seed, entropy=fit.criteria["entropy"])


def percent(records: pd.DataFrame, name: str, sign: str = "") -> str:
    """A mean with its Monte Carlo error."""
    values = records[name].astype(float)
    return f"{100 * values.mean():{sign}.1f} ({100 * values.sem():.1f})"


def table(records: pd.DataFrame) -> str:
    groups = {
        f"{DESIGNS[index].family}({DESIGNS[index].n_classes}), entropy {own['entropy'].mean():.2f}": own
        for index, own in records.groupby("design")
    }
    rows = []
    for label, group in groups.items():
        for (effect, k), own in group.groupby(["effect", "class"], sort=False):
            row = {"Design": label, "Effect": effect, "Class": str(k)}
            for analysis, errors in own.groupby("analysis", sort=False):
                row[f"Bias, {analysis}"] = percent(errors, "error", "+")
                row[f"RMSE, {analysis}"] = f"{100 * (errors['error'] ** 2).mean() ** 0.5:.0f}"
                if errors["covered"].notna().any():
                    row[f"Coverage, {analysis}"] = percent(errors, "covered")
            rows.append(row)
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(list(row.values()) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=int, default=200, help="data sets for each design")
    parser.add_argument("--jobs", type=int, default=None, help="cores; all by default")
    parser.add_argument("--method", default="nuts", help="how the classes are fitted")
    parser.add_argument("--informative", action="store_true", help="sample unequally, and analyse with weights")
    options = parser.parse_args()
    tasks = [
        Task(design, derive_seed(SEED, index, replicate), options.method, options.informative)
        for index, design in enumerate(DESIGNS)
        for replicate in range(options.datasets)
    ]
    started = time.perf_counter()
    done = run_tasks(run, tasks, n_jobs=options.jobs, label="Data sets", where="processes")
    records = pd.concat(done, ignore_index=True)
    print(table(records))
    print("\nBias and RMSE in % of the true effect, coverage in %; Monte Carlo errors in brackets.")
    print(f"{len(tasks)} data sets of N = {N} in {time.perf_counter() - started:.0f} s.")


if __name__ == "__main__":
    main()
