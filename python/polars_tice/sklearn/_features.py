"""`X` as the columns that the forest reads, in the same way when fitting and when predicting."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import MaxAbsScaler

from polars_tice.sklearn._columns import Columns, as_numbers, holds_numbers

# A sparse matrix is not made dense beyond this many values.
MOST_DENSE_VALUES = 50_000_000
LINEAR_FOLDS = 5
# The inverse of the ridge penalty. Features times its root have the same effect.
LINEAR_C = 0.3


class Features:
    """Makes a table of `X` and perhaps `score`.

    Of a sparse matrix that is too large to be dense, the trees get the fullest columns, and a
    linear model's `score` speaks for all of them.
    """

    def __init__(self, X: Any, labeled: pl.Series, seed: int, *, takes_score: bool) -> None:
        self._n_columns, self._kept = X.shape[1], np.arange(X.shape[1])
        self._columns = None if holds_numbers(X) else Columns(X)
        self._linear: _LinearScore | None = None
        if sparse.issparse(X) and X.shape[1] > (n_dense := max(MOST_DENSE_VALUES // X.shape[0], 1)):
            fullness = np.bincount(X.indices, minlength=X.shape[1])
            self._kept = np.sort(np.argsort(-fullness, kind="stable")[:n_dense])
            self._linear = _LinearScore(X, labeled.to_numpy(), seed) if takes_score else None

    def table(self, X: Any, *, is_fitted: bool = False) -> pl.DataFrame:
        score = {} if self._linear is None else {"score": self._linear.of(X, held_out=is_fitted)}
        if len(self._kept) < self._n_columns:
            X = sparse.csr_matrix(X)[:, self._kept]
        if self._columns is not None:
            return pl.DataFrame({"X": self._columns.read(X).to_struct(), **score})
        X = as_numbers(X)
        return pl.DataFrame({"X": X.toarray() if sparse.issparse(X) else X, **score})

    def tables(self, X: Any) -> Iterator[pl.DataFrame]:
        """`table` in pieces, so that a sparse matrix is never dense all at once."""
        if not sparse.issparse(X):
            return iter([self.table(X)])
        size = max(MOST_DENSE_VALUES // len(self._kept), 1)
        return (self.table(X[start : start + size]) for start in range(0, X.shape[0], size))

    def by_column(self, shares: list[float]) -> Any:
        """A share for each of the forest's features, added up for each column of `X`."""
        origins = self._kept if self._columns is None else self._columns.origins
        return np.bincount(origins, shares, self._n_columns)


class _LinearScore:
    """Cross-fitted logistic regressions. A new row gets the mean of their scores."""

    def __init__(self, X: Any, labeled: Any, seed: int) -> None:
        self._scaler = MaxAbsScaler().set_output(transform="default").fit(X.astype(np.float64))
        self._direction = np.random.default_rng(seed).random(X.shape[1])
        X = self._scaled(X)
        folds = self._folds(X)
        self._models = [
            LogisticRegression(max_iter=200).fit(X[folds != fold], labeled[folds != fold])
            for fold in range(LINEAR_FOLDS)
            if len(np.unique(labeled[folds != fold])) == 2
        ]

    def of(self, X: Any, *, held_out: bool) -> Any:
        X = self._scaled(X)
        if len(self._models) < LINEAR_FOLDS:
            return np.zeros(X.shape[0])
        scores = [model.decision_function(X) for model in self._models]
        return np.choose(self._folds(X), scores) if held_out else sum(scores) / LINEAR_FOLDS

    def _scaled(self, X: Any) -> Any:
        X = self._scaler.transform(sparse.csr_matrix(X, dtype=np.float64))
        X.data = np.nan_to_num(X.data) * LINEAR_C**0.5
        return X

    def _folds(self, X: Any) -> Any:
        """The far digits of a random projection, so that a row's copies share its fold."""
        return (np.floor(X @ self._direction * 1e9) % LINEAR_FOLDS).astype(int)
