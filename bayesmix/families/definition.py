"""A mixture as an ordinary PyMC model. This is the definition; the compiled kernel is tested equal to it."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesmix.data.sample import Rows
from bayesmix.families.block import Tensor
from bayesmix.families.mixture import Mixture


def define(mixture: Mixture, rows: Rows) -> pm.Model:
    """The model of these rows, with the class summed out and one log-likelihood a person."""
    codebook = mixture.codebook
    n_categorical = len(codebook.categorical)
    centers = np.array([item.center for item in codebook.continuous])
    scales = np.array([item.scale for item in codebook.continuous])

    def as_answers(encoded: Rows) -> np.ndarray:
        # PyMC would impute a NaN; the log density ignores these stand-ins instead.
        return np.hstack([encoded.codes, centers + scales * np.nan_to_num(encoded.scores)])

    def log_joint(answers: Tensor, values: Tensor) -> Tensor:
        codes, scores = answers[:, :n_categorical], (answers[:, n_categorical:] - centers) / scales
        values = values.reshape((mixture.n_classes, mixture.width))
        terms = (block.define_log_density(own, codes, scores, rows) for block, own in mixture.split(values))
        return sum(terms, pt.as_tensor(mixture.log_unit(rows)[:, None]))

    def logp(answers: Tensor, values: Tensor, _: Tensor) -> Tensor:
        return pt.logsumexp(log_joint(answers, values), axis=1)

    def random(values: np.ndarray, _: np.ndarray, rng: np.random.Generator, size: Any) -> np.ndarray:
        return as_answers(mixture.generate(values.reshape(mixture.n_classes, -1), rows, rng)[0])

    coords = {
        "latent_class": range(1, mixture.n_classes + 1),
        "person": range(len(rows)),
        "column": [str(name) for name in codebook.names],
    }
    with pm.Model(coords=coords | mixture.coords()) as model:
        values = pt.concatenate([block.define_priors(rows) for block in mixture.blocks], axis=1)
        observed = as_answers(rows)
        pm.CustomDist(
            "answers",
            values,
            np.zeros_like(observed),
            logp=logp,
            random=random,
            signature="(k,w),(j)->(j)",
            observed=observed,
            dims=("person", "column"),
        )
    return model
