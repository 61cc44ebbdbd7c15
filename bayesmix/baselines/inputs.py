"""The `X` of a scikit-learn estimator as a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from bayesmix.data.frames import Name, as_frame, is_other_table
from bayesmix.errors import DataError


def is_named(X: Any) -> bool:
    return isinstance(X, pd.DataFrame) or is_other_table(X)


def as_table(X: Any, dtype: type | None = np.float64) -> pd.DataFrame:
    """An array's columns are numbered from 0."""
    if is_named(X):
        return as_frame(X)
    return pd.DataFrame(check_array(X, dtype=dtype, ensure_all_finite="allow-nan"), copy=False)


def record_columns(estimator: Any, items: Sequence[Name], array_width: int | None) -> None:
    """`array_width` is the number of fitted columns, if they had no names."""
    estimator._items, estimator._by_position = list(items), bool(array_width)
    estimator.n_features_in_ = array_width or len(items)
    vars(estimator).pop("feature_names_in_", None)
    if all(isinstance(name, str) for name in items):
        estimator.feature_names_in_ = np.array(items, dtype=object)


def as_fitted(estimator: Any, X: Any, dtype: type | None = np.float64) -> pd.DataFrame:
    """With the fitted columns' names, which go by position unless both tables have names."""
    frame = as_table(X, dtype)
    if is_named(X) and not estimator._by_position:
        return frame
    if frame.shape[1] != estimator.n_features_in_:
        raise DataError(
            f"X has {frame.shape[1]} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input."
        )
    return frame.set_axis(range(frame.shape[1]) if estimator._by_position else estimator._items, axis=1)
