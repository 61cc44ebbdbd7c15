"""How much the priors matter, by power-scaling (Kallioinen et al. 2024)."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayesmix.core.priors import Priors
from bayesmix.core.statements import as_rows, from_rows
from bayesmix.data.frames import Table
from bayesmix.display import Displayed, Section
from bayesmix.engines.kernel import Kernel
from bayesmix.errors import DataError
from bayesmix.inference.draws import total_log_likelihoods
from bayesmix.results.fit import Fit
from bayesmix.results.psis import scalable
from bayesmix.results.source import require_fit

SENSITIVE = 0.05
# In posterior SDs. A normal prior moves an estimate this far only if it is at least two SDs from what the data say.
_CONFLICT = 1.0


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Displayed):
    """`table` has each share's and profile parameter's sensitivity to the `prior` and to the `likelihood`.

    The `diagnosis` of one that is sensitive to the prior is "prior and data disagree" if an informative prior has
    moved it by a posterior SD; else "the prior dominates" if the likelihood hardly matters, or "the prior matters".
    """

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

    Example:
        >>> data = bm.datasets.load("carcinoma")
        >>> fit = bm.LCA(2).fit(data, draws=200, seed=1)
        >>> list(bm.sensitivity(fit, data).table)[-3:]
        ['prior', 'likelihood', 'diagnosis']
    """
    import arviz_stats
    import xarray as xr

    require_fit("sensitivity", fit)
    sample = fit.patterns(data)
    if fit.draws is None or fit.is_approximate:
        raise ValueError('Power-scaling needs exact posterior draws. Refit with method="nuts" or "gibbs".')
    if sample.is_complex:
        raise DataError(
            "Power-scaling does not hold under sampling weights or a survey design. Check a fit made without them."
        )
    mixture, values = fit.mixture, fit.params
    if fit.is_changed:
        log_prior = scalable(fit.draws.stats["log_prior"].ravel(), np.random.default_rng(0))
        # What was added in PyMC has no weak form to be held against.
        informative = np.zeros_like(log_prior)
    else:
        thetas = np.array([mixture.unconstrain(draw) for draw in values.each()])
        weak = replace(mixture, assumptions=replace(mixture.assumptions, priors=_weakened(mixture.assumptions.priors)))
        log_prior, log_weak = (
            Kernel(version, sample.rows[: sample.rows.n_waves]).log_prior(thetas)[0] for version in (mixture, weak)
        )
        informative = log_prior - log_weak
    labels, profile = mixture.profile(values)
    if curves := mixture.curves:
        labels += [(mixture.codebook.names[0], term) for term in curves.slopes.terms]
        profile = np.concatenate([profile, curves.coefficients(values)], axis=-1)
    quantities = np.hstack([values["share"], profile.reshape(values.count, -1)])
    varies = np.ptp(quantities, axis=0) > 1e-12 * np.abs(quantities).max(axis=0)
    groups = {
        "posterior": (("chain", "draw", "quantity"), quantities[None][..., varies]),
        "log_prior": (("chain", "draw"), log_prior[None]),
        "log_likelihood": (("chain", "draw"), total_log_likelihoods(mixture, sample, values)[None]),
    }
    tree = xr.DataTree.from_dict({name: xr.Dataset({"value": variable}) for name, variable in groups.items()})
    shares = pd.DataFrame({"class": fit.classes, "item": "", "parameter": "share"})
    profiles = pd.DataFrame([(k, *label) for k in fit.classes for label in labels], columns=list(shares))
    table = pd.concat([shares, profiles], ignore_index=True)[varies].reset_index(drop=True)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "DataTree.ds is deprecated")  # raised inside ArviZ 1.3
        for group in ("prior", "likelihood"):
            table[group] = arviz_stats.psense(tree, group=group)["value"].to_numpy()
    diagnoses = {
        "": table["prior"] < SENSITIVE,
        "prior and data disagree": _pull(quantities[:, varies], informative) >= _CONFLICT,
        "the prior dominates": table["likelihood"] < SENSITIVE,
    }
    return Sensitivity(
        table.assign(diagnosis=np.select(list(diagnoses.values()), list(diagnoses), "the prior matters"))
    )


def _weakened(priors: Priors) -> Priors:
    """These priors where they are flat or no stronger than the defaults, and else those."""
    default = Priors()
    scales = ("mean_sd", "coefficient_sd", "dispersion_sd")
    return replace(
        default,
        shares=np.minimum(priors.shares, default.shares).tolist(),  # type: ignore[arg-type]
        probabilities=priors.probabilities and min(priors.probabilities, 1),
        effect_sd=priors.effect_sd and max(priors.effect_sd, default.effect_scale),
        answers=from_rows([*keys, min(value, 1)] for *keys, value in as_rows(priors.answers)),
        **{name: min(getattr(priors, name), getattr(default, name)) for name in ("sd_shape", "lkj", "transitions")},
        **{name: max(getattr(priors, name), getattr(default, name)) for name in scales},
    )


def _pull(quantities: np.ndarray, log_factor: np.ndarray) -> np.ndarray:
    """How many posterior SDs a factor of the prior moves each estimate, less three Monte Carlo errors.

    The slope of a posterior mean in the factor's power is its covariance with the factor's log.
    """
    terms = (quantities - quantities.mean(axis=0)) / quantities.std(axis=0) * (log_factor - log_factor.mean())[:, None]
    return np.abs(terms.mean(axis=0)) - 3 * terms.std(axis=0) / np.sqrt(len(terms))
