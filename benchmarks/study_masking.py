"""The masking paper's design: how well each method recovers the classes, and which factors matter."""

import argparse
import shutil
import tempfile
from pathlib import Path

from studies import VALIDATION, options, publish

import bayesmix as bm
from bayesmix.reporting.study import write_study
from bayesmix.simulate.study_result import Study

METHODS = {
    "oracle": "Oracle",
    "lca_select": "LCA with item selection, BIC",
    **{f"lca_{name.lower()}": f"LCA, {name}" for name in ("BIC", "aBIC", "AIC", "LOO", "WAIC")},
    "kmeans_silhouette": "k-means, silhouette",
    "kmedians_silhouette": "k-medians, silhouette",
    "kmeans_mrpc": "k-means, MRPC",
    "kmeans_ch": "k-means, Calinski-Harabasz",
    "kmedians_ch": "k-medians, Calinski-Harabasz",
    "kmeans_gap": "k-means, gap",
}
# Each factor's title, and its partial eta squared in the paper.
FACTORS = {
    "method": ("Method", "0.31"),
    "error": ("Error", "0.18"),
    "true_items": ("True items", "0.11"),
    "density": ("Density", "0.03"),
    "n_classes": ("Classes", "0.35"),
    "masking_items": ("Masking items", "0.04"),
    "n": ("N", "Not significant"),
}


def recovery(study: Study) -> list[dict[str, str]]:
    return [
        {
            "Method": METHODS[str(method)],
            "Mean ARI": f"{found['ari']:.3f} ({found['ari_se']:.4f})",
            "K too small": f"{found['too_few']:.1%}",
            "K right": f"{found['right_k']:.1%}",
            "K too large": f"{found['too_many']:.1%}",
        }
        for method, found in study.summary.iterrows()
    ]


def effects(study: Study) -> list[dict[str, str]]:
    found = study.anova()["partial_eta_squared"]
    return [
        {"Factor": title, "Here": f"{found[name]:.2f}", "The paper": in_paper}
        for name, (title, in_paper) in FACTORS.items()
    ]


def publish_figures(study: Study) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_study(study, Path(folder))
        for name in ("recovery.png", "choices.png"):
            shutil.copy(Path(folder) / name, VALIDATION.with_name(f"study-{name}"))


def whole_design(settings: argparse.Namespace) -> None:
    study = bm.simulate.study(replications=settings.datasets, n_jobs=settings.jobs)
    publish("masking-methods", recovery(study), settings)
    publish("masking-factors", effects(study), settings)
    print(study)
    if settings.publish:
        publish_figures(study)


def predictive_criteria(settings: argparse.Namespace) -> None:
    methods = ["lca_bic", "lca_aic", "lca_loo", "lca_waic", "oracle"]
    design = {"n": [250], "true_items": [10], "density": ["equal"]}
    study = bm.simulate.study(methods=methods, replications=settings.datasets, n_jobs=settings.jobs, **design)
    publish("masking-criteria", recovery(study), settings)


if __name__ == "__main__":
    parts = {"methods": whole_design, "criteria": predictive_criteria}
    settings = options(__doc__, 3, tuple(parts))
    for part in settings.only:
        parts[part](settings)
