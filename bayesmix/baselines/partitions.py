"""Any method's grouping of the rows in one form."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import has_fit_parameter

from bayesmix.data.coding.answers import factorize_answers
from bayesmix.data.frames import column
from bayesmix.data.people.weights import RowWeights
from bayesmix.errors import DataError
from bayesmix.results.fit import Fit
from bayesmix.results.scoring import modal_codes


@dataclass(frozen=True, eq=False)
class Partition:
    """Each row's position among `labels`, -1 for none, and its membership probabilities if there are any."""

    codes: np.ndarray
    labels: pd.Index
    probabilities: np.ndarray | None = None


def partition(name: str, method: Any, frame: pd.DataFrame, weights: RowWeights) -> Partition:
    if isinstance(method, Fit) or isinstance(getattr(method, "membership", None), pd.DataFrame):
        if isinstance(method, Fit):
            table = method.predict_proba(frame, progress=False)
        else:
            table = _aligned(name, method.membership, frame)
        probabilities = table.to_numpy(dtype=float)
        return Partition(modal_codes(probabilities), table.columns, probabilities)
    if isinstance(method, BaseEstimator):
        labels = pd.Series(_estimator_labels(method, frame, weights))
        method = labels.mask(labels < 0).to_numpy()
    elif isinstance(method, str):
        method = column(frame, method).array
    if np.shape(method) != (len(frame),):
        raise DataError(f"{name!r} must be a fit, an estimator, a column's name or {len(frame)} labels, one a row.")
    codes, names = factorize_answers(
        _aligned(name, method, frame) if isinstance(method, pd.Series) else pd.Series(method)
    )
    return Partition(codes, pd.Index(names))


def _estimator_labels(estimator: Any, frame: pd.DataFrame, weights: RowWeights) -> np.ndarray:
    if not hasattr(estimator, "n_features_in_"):
        weighted = {"sample_weight": weights.total} if np.ptp(weights.total) > 0 else {}
        if weighted and not has_fit_parameter(estimator, "sample_weight"):
            raise DataError(f"{type(estimator).__name__} takes no counts or weights. Fit it first, or pass its labels.")
        return clone(estimator).fit_predict(frame, **weighted)
    if not hasattr(estimator, "predict"):
        return estimator.labels_
    return estimator.predict(
        frame[list(estimator.feature_names_in_)] if hasattr(estimator, "feature_names_in_") else frame
    )


def _aligned(name: str, values: Any, frame: pd.DataFrame) -> Any:
    if values.index.equals(frame.index):
        return values
    if values.index.is_unique and frame.index.isin(values.index).all():
        return values.reindex(frame.index)
    raise DataError(f"{name!r} has another index than the data. To match by position, pass its .to_numpy().")
