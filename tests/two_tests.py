"""Two imperfect tests for Strongyloides in 162 refugees, and their exact posterior.

The counts and priors are those of Joseph, Gyorkos and Coupal (1995), American Journal of Epidemiology 141.
Class 1 is the infected.
"""

import functools

import numpy as np
import pandas as pd
from scipy import special

import bayesmix as bm

COUNTS = {("pos", "pos"): 38, ("pos", "neg"): 2, ("neg", "pos"): 87, ("neg", "neg"): 35}
DATA = pd.DataFrame([cell for cell, count in COUNTS.items() for _ in range(count)], columns=["stool", "serology"])
ANSWERS = {
    "stool": {1: {"pos": 4.44, "neg": 13.31}, 2: {"pos": 3.75, "neg": 71.25}},
    "serology": {1: {"pos": 21.96, "neg": 5.49}, 2: {"pos": 1.76, "neg": 4.1}},
}
PRIORS = bm.Priors(answers=ANSWERS)


@functools.cache
def exact_moments():
    """Means and SDs of the prevalence, then of P(pos) by test and class: a sum over every split of the four cells."""
    infected = dict(zip(COUNTS, np.meshgrid(*(np.arange(count + 1) for count in COUNTS.values()))))
    members = {1: infected, 2: {cell: COUNTS[cell] - infected[cell] for cell in COUNTS}}
    betas = [[1 + sum(members[k].values()) for k in (1, 2)]]
    for place, test in enumerate(ANSWERS):
        for k in (1, 2):
            answers = ("pos", "neg")
            betas.append(
                [ANSWERS[test][k][a] + sum(n for c, n in members[k].items() if c[place] == a) for a in answers]
            )
    log_weights = sum(np.log(special.comb(COUNTS[cell], infected[cell])) for cell in COUNTS)
    weights = special.softmax(log_weights + sum(special.betaln(a, b) for a, b in betas))
    means = np.array([(weights * a / (a + b)).sum() for a, b in betas])
    squares = np.array([(weights * a * (a + 1) / (a + b) / (a + b + 1)).sum() for a, b in betas])
    return means, np.sqrt(squares - means**2)


def five_quantities(fit):
    posterior = fit.idata["posterior"]
    positive = posterior["probability"].sel(answer=["stool=pos", "serology=pos"]).to_numpy().swapaxes(-1, -2)
    return np.column_stack([posterior["share"].to_numpy()[..., 0].ravel(), positive.reshape(-1, 4)])
