"""How much the priors matter, by power-scaling (Kallioinen et al. 2024)."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesmix.data.frames import Table
from bayesmix.display import Displayed, Section
from bayesmix.engines.kernel import Kernel
from bayesmix.errors import DataError
from bayesmix.inference.draws import total_log_likelihoods
from bayesmix.results.fit import Fit
from bayesmix.results.psis import scalable

SENSITIVE = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Displayed):
    """`table` has each share's and profile parameter's sensitivity to the `prior` and to the `likelihood`."""

    table: pd.DataFrame

    @property
    def problems(self) -> list[str]:
        count = int((self.table["diagnosis"] != "").sum())
        advice = "Refit with other bayesmix.Priors, and report whether the conclusions change."
        return [f"{count} of {len(self.table)} estimates are sensitive to the prior. {advice}"] if count else []

    def sections(self) -> list[Section]:
        worst = self.table.nlargest(10, "prior").reset_index(drop=True)
        return [
            "Most sensitive to the prior",
            worst,
            *(self.problems or ["No estimate is sensitive to the prior."]),
        ]


def sensitivity(fit: Fit, data: Table) -> Sensitivity:
    """How far each estimate moves when the prior, or the likelihood, is raised to a power near 1.

    The prior is scaled on the sampler's scale (log odds, log spreads), which for a Dirichlet scales its
    concentration. On the probability scale a flat prior could not be scaled at all. For a model changed in
    PyMC, the prior is everything but the answers, on each variable's own scale.
    """
    import arviz_stats
    import xarray as xr

    sample = fit.patterns(data)
    if fit.draws is None or fit.settings.is_variational:
        raise ValueError('Power-scaling needs exact posterior draws. Refit with method="nuts" or "gibbs".')
    if sample.is_weighted:
        raise DataError("Power-scaling does not hold under sampling weights. Check a fit made without them.")
    mixture, values = fit.mixture, fit.params
    if fit.is_changed:
        log_prior = scalable(fit.draws.stats["log_prior"].ravel(), np.random.default_rng(0))
    else:
        thetas = np.array([mixture.unconstrain(draw) for draw in values.each()])
        log_prior = Kernel(mixture, sample.rows[:1]).log_prior(thetas)[0]
    quantities = np.hstack([values["share"], mixture.profile(values)[1].reshape(values.count, -1)])
    varies = np.ptp(quantities, axis=0) > 1e-12 * np.abs(quantities).max(axis=0)
    groups = {
        "posterior": (("chain", "draw", "quantity"), quantities[None][..., varies]),
        "log_prior": (("chain", "draw"), log_prior[None]),
        "log_likelihood": (("chain", "draw"), total_log_likelihoods(mixture, sample, values)[None]),
    }
    tree = xr.DataTree.from_dict({name: xr.Dataset({"value": variable}) for name, variable in groups.items()})
    shares = pd.DataFrame({"class": fit.classes, "item": "", "parameter": "share"})
    table = pd.concat([shares, fit.profiles[list(shares)]], ignore_index=True)[varies].reset_index(drop=True)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "DataTree.ds is deprecated")  # raised inside ArviZ 1.3
        for group in ("prior", "likelihood"):
            table[group] = arviz_stats.psense(tree, group=group)["value"].to_numpy()
    kinds = np.where(table["likelihood"] >= SENSITIVE, "prior and data disagree", "the prior dominates")
    return Sensitivity(table.assign(diagnosis=np.where(table["prior"] >= SENSITIVE, kinds, "")))
