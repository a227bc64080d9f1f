"""scikit-learn's `X` and `y` as Polars columns."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.preprocessing import maxabs_scale
from sklearn.utils.validation import check_consistent_length, column_or_1d, validate_data

from polars_tice._query import is_labeled

# A sparse matrix is not made dense beyond this many values.
MOST_DENSE_VALUES = 50_000_000


class Inputs(NamedTuple):
    """A table with the columns `labeled` and `X`, and perhaps one that `score` names."""

    table: pl.DataFrame
    score: str | None


def is_frame(X: object) -> bool:
    return isinstance(X, pl.DataFrame) or (hasattr(X, "iloc") and hasattr(X, "columns"))


def checked(estimator: BaseEstimator, X: Any, *, reset: bool) -> Any:
    """`X` as a frame, an array or a CSR matrix, with its columns recorded or compared."""
    if is_frame(X):
        return validate_data(estimator, X, reset=reset, skip_check_array=True)
    return validate_data(estimator, X, reset=reset, accept_sparse="csr", ensure_all_finite=False)


def as_polars(X: Any) -> pl.DataFrame:
    """A frame's columns. pandas' are converted one by one, which needs no pyarrow."""
    if isinstance(X, pl.DataFrame):
        return X
    return pl.DataFrame([_as_series(str(name), column) for name, column in X.items()])


def labels(y: Any) -> pl.Series:
    """Whether each row is a known positive."""
    if y is None:
        raise ValueError("this estimator requires y to be passed, but the target y is None")
    column = (
        y if isinstance(y, pl.Series) or getattr(y, "ndim", 0) == 1 else column_or_1d(y, warn=True)
    )
    try:
        return _as_series("y", column).to_frame().select(is_labeled(pl.col("y"))).to_series()
    except pl.exceptions.ComputeError as error:
        cause = str(error).split("\n")[0].removeprefix("the plugin failed with message: ")
        # scikit-learn's tools know a bad target by these words.
        raise ValueError(
            f"Unknown label type: y. Only binary classification is supported. The {cause}"
        ) from None


def inputs(X: Any, labeled: pl.Series, seed: int) -> Inputs:
    check_consistent_length(X, labeled)
    table = labeled.to_frame("labeled")
    if is_frame(X):
        return Inputs(table.with_columns(X=as_polars(X).to_struct()), None)
    if not sparse.issparse(X):
        return Inputs(table.with_columns(X=pl.Series(X)), None)
    n_dense = max(MOST_DENSE_VALUES // X.shape[0], 1)
    if X.shape[1] <= n_dense:
        return Inputs(table.with_columns(X=pl.Series(X.toarray())), None)
    # The trees get the fullest columns, and a linear model speaks for all of them.
    fullest = np.sort(
        np.argsort(-np.bincount(X.indices, minlength=X.shape[1]), kind="stable")[:n_dense]
    )
    score = pl.Series(_linear_score(X, labeled.to_numpy(), seed))
    return Inputs(table.with_columns(X=pl.Series(X[:, fullest].toarray()), score=score), "score")


def _linear_score(X: Any, labeled: Any, seed: int) -> Any:
    X = maxabs_scale(X.astype(np.float64))
    X.data = np.nan_to_num(X.data)
    # Identical rows stay in one fold, or the model would recite their labels.
    _, copies = np.unique(X @ np.random.default_rng(seed).random(X.shape[1]), return_inverse=True)
    if min(copies.max() + 1, len(np.unique(copies[labeled])), len(np.unique(copies[~labeled]))) < 5:
        return np.zeros(len(labeled))
    model = LogisticRegression(C=0.3, max_iter=200)
    folds = GroupKFold(5).split(X, labeled, copies)
    return cross_val_predict(model, X, labeled, cv=folds, method="decision_function")


def _as_series(name: str, column: Any) -> pl.Series:
    if isinstance(column, pl.Series):
        return column.alias(name)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
        return pl.Series(name, np.asarray(column))
    values = (
        column.astype(object).where(column.notna(), None) if hasattr(column, "notna") else column
    )
    return pl.Series(name, values.tolist(), strict=False)
