"""Latent class and profile analysis as scikit-learn estimators."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from bayesmix.baselines.inputs import as_fitted, as_table, is_named, record_columns
from bayesmix.core.priors import Priors
from bayesmix.data.coding.items import UNSEEN
from bayesmix.data.frames import Name, with_columns
from bayesmix.errors import DataError
from bayesmix.inference.draws import over_row_blocks
from bayesmix.models import LCA, LPA, Model
from bayesmix.results.psis import log_sum_exp
from bayesmix.results.scoring import modal_codes

_STARTS = 20


class MixtureEstimator(DensityMixin, BaseEstimator):
    """Classes are numbered from 0, largest first."""

    # What an array's cells are turned into; None keeps words as they are.
    _dtype: type | None = np.float64

    def __init__(
        self,
        n_classes: int = 2,
        *,
        items: Sequence[Name] | None = None,
        priors: Priors | None = None,
        missing: Sequence[Any] | Mapping[Any, Sequence[Any]] = (),
        keep: Sequence[Any] = (),
        method: str = "advi",
        draws: int | None = None,
        n_init: int = _STARTS,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = 1,
    ) -> None:
        self.n_classes = n_classes
        self.items = items
        self.priors = priors
        self.missing = missing
        self.keep = keep
        self.method = method
        self.draws = draws
        self.n_init = n_init
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _model(self, **settings: Any) -> Model:
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the classes to the rows of `X`, which may have missing answers.

        Example:
            >>> data = bm.datasets.load("carcinoma")
            >>> bm.LatentClasses(2, random_state=1).fit(data).weights_.round(1).tolist()
            [0.5, 0.5]
        """
        frame = as_table(X, self._dtype)
        if len(frame) == 1:
            raise DataError("X has 1 sample, which is too few to find classes in.")
        # Every column of an array is meant, even one that looks like an ID.
        items = list(frame) if self.items is None and not is_named(X) else self.items
        model = self._model(items=items, priors=self.priors or Priors(), missing=self.missing, keep=self.keep)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        running: dict[str, Any] = {"starts": self.n_init, "draws": self.draws, "n_jobs": self.n_jobs, "progress": False}
        self.result_ = model.fit(frame, self.method, seed=seed, **running)
        record_columns(self, self.result_.model.items or (), None if is_named(X) else frame.shape[1])
        self.weights_ = self.result_.shares["estimate"].to_numpy()
        return self

    def _known_answers(self, X: Any) -> pd.DataFrame:
        """A fold may lack a rare answer. Where it then turns up it counts as missing, whatever the model."""
        check_is_fitted(self)
        codebook = self.result_.mixture.codebook
        frame = codebook.without_missing(as_fitted(self, X, self._dtype))
        unseen = {item.name: item.encode(frame) == UNSEEN for item in codebook.categorical}
        return with_columns(frame, {name: frame[name].mask(rows) for name, rows in unseen.items() if rows.any()})

    def predict_proba(self, X: Any) -> np.ndarray:
        """Rows x classes of probabilities. A wholly blank row has the classes' shares.

        Example:
            >>> data = bm.datasets.load("carcinoma")
            >>> bm.LatentClasses(2, random_state=1).fit(data).predict_proba(data).shape
            (118, 2)
        """
        frame = self._known_answers(X)
        chances = self.result_.predict_proba(frame, n_jobs=self.n_jobs, progress=False).to_numpy()
        return np.where(np.isnan(chances), self.weights_, chances)

    def predict(self, X: Any) -> np.ndarray:
        """Each row's most probable class, or -1 for a wholly blank row.

        Example:
            >>> data = bm.datasets.load("iris").drop(columns="species")
            >>> len(set(bm.LatentProfiles(3, random_state=1).fit(data).predict(data)))
            3
        """
        frame = self._known_answers(X)
        return modal_codes(self.result_.predict_proba(frame, n_jobs=self.n_jobs, progress=False).to_numpy())

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and give each row's class.

        Example:
            >>> bm.LatentClasses(2, random_state=1).fit_predict(bm.datasets.load("carcinoma")).shape
            (118,)
        """
        return self.fit(X).predict(X)

    def score_samples(self, X: Any) -> np.ndarray:
        """The log of each row's likelihood, averaged over the posterior; 0 for a wholly blank row.

        Example:
            >>> data = bm.datasets.load("carcinoma")
            >>> round(float(bm.LatentClasses(2, method="em", random_state=1).fit(data).score_samples(data).sum()), 1)
            -317.3
        """
        frame = self._known_answers(X)
        mixture, params = self.result_.mixture, self.result_.params
        rows, scores = mixture.codebook.encode(frame), np.zeros(len(frame))
        if rows.usable.any():
            patterns, pattern_of = rows.distinct(rows.usable)
            logs = over_row_blocks(
                lambda kernel: log_sum_exp(kernel.log_likelihoods(params).T),
                mixture,
                patterns,
                params.count,
                self.n_jobs,
            )
            scores[rows.usable] = logs[pattern_of[rows.usable]] - np.log(params.count)
        return scores

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`: on held-out rows, the log-likelihood by which to choose a model.

        Example:
            >>> from sklearn.model_selection import GridSearchCV, KFold
            >>> folds = KFold(2, shuffle=True, random_state=1)
            >>> search = GridSearchCV(bm.LatentClasses(random_state=1), {"n_classes": [1, 2]}, cv=folds)
            >>> search.fit(bm.datasets.load("carcinoma")).best_params_
            {'n_classes': 2}
        """
        return float(self.score_samples(X).mean())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class LatentClasses(MixtureEstimator):
    """`LCA` as a scikit-learn estimator, for `Pipeline`, `GridSearchCV` and `cross_val_score`.

    An answer that the fitted rows lack counts as missing.

    Args:
        n_classes: the number of classes.
        items, priors, missing, keep: as in `LCA`.
        method, draws: as in `Model.fit`. Under "em", an estimate of 0 makes a held-out score very low.
        n_init: random EM starts.
        random_state: the same seed gives the same classes.
        n_jobs: cores for one fit; all if None.

    Attributes:
        result_: after `fit`, the `Fit`, with its profiles and diagnostics. Its class 1 is class 0 here.
        weights_: the classes' shares.

    Example:
        >>> data = bm.datasets.load("carcinoma")
        >>> bm.LatentClasses(n_classes=3, random_state=1).fit(data).result_.label
        'LCA(3)'
    """

    _dtype = None

    def _model(self, **settings: Any) -> Model:
        return LCA(self.n_classes, **settings)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = True
        return tags


class LatentProfiles(MixtureEstimator):
    """`LPA` as a scikit-learn estimator. `covariance` and `family` are its own, and the rest is as in `LatentClasses`.

    Example:
        >>> data = bm.datasets.load("iris").drop(columns="species")
        >>> bm.LatentProfiles(3, covariance="full-equal", random_state=1).fit(data).weights_.round(1).tolist()
        [0.3, 0.3, 0.3]
    """

    def __init__(
        self,
        n_classes: int = 2,
        covariance: str = "diagonal-equal",
        *,
        family: str = "gaussian",
        items: Sequence[Name] | None = None,
        priors: Priors | None = None,
        missing: Sequence[Any] | Mapping[Any, Sequence[Any]] = (),
        keep: Sequence[Any] = (),
        method: str = "advi",
        draws: int | None = None,
        n_init: int = _STARTS,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = 1,
    ) -> None:
        super().__init__(
            n_classes,
            items=items,
            priors=priors,
            missing=missing,
            keep=keep,
            method=method,
            draws=draws,
            n_init=n_init,
            random_state=random_state,
            n_jobs=n_jobs,
        )
        self.covariance = covariance
        self.family = family

    def _model(self, **settings: Any) -> Model:
        return LPA(self.n_classes, covariance=self.covariance, family=self.family, **settings)
