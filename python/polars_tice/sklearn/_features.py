"""`X` as the columns that the forest reads, in the same way when fitting and when predicting."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import MaxAbsScaler

from polars_tice.sklearn._inputs import as_polars, is_numeric, is_text
from polars_tice.tables.layout import width

# A sparse matrix is not made dense beyond this many values.
MOST_DENSE_VALUES = 50_000_000
LINEAR_FOLDS = 5


class Features:
    """Makes a table of `X` and perhaps `score`. The first call of `table` fixes the types.

    Of a sparse matrix that is too large to be dense, the trees get the fullest columns, and a
    linear model's `score` speaks for all of them.
    """

    def __init__(self, X: Any, labeled: pl.Series, seed: int, *, takes_score: bool) -> None:
        self._n_columns, self._kept = X.shape[1], np.arange(X.shape[1])
        self._dtype: pl.DataType | None = None
        self._linear: _LinearScore | None = None
        if sparse.issparse(X) and X.shape[1] > (n_dense := max(MOST_DENSE_VALUES // X.shape[0], 1)):
            fullness = np.bincount(X.indices, minlength=X.shape[1])
            self._kept = np.sort(np.argsort(-fullness, kind="stable")[:n_dense])
            self._linear = _LinearScore(X, labeled.to_numpy(), seed) if takes_score else None

    def table(self, X: Any) -> pl.DataFrame:
        score = {} if self._linear is None else {"score": self._linear.of(X)}
        if len(self._kept) < self._n_columns:
            X = sparse.csr_matrix(X)[:, self._kept]
        X = X.toarray() if sparse.issparse(X) else X
        if self._dtype is not None:
            return pl.DataFrame({"X": _like(self._dtype, X), **score})
        features = pl.Series(X) if is_numeric(X) else as_polars(X).to_struct()
        self._dtype = features.dtype
        return pl.DataFrame({"X": features, **score})

    def tables(self, X: Any) -> Iterator[pl.DataFrame]:
        """`table` in pieces, so that a sparse matrix is never dense all at once."""
        if not sparse.issparse(X):
            return iter([self.table(X)])
        size = max(MOST_DENSE_VALUES // len(self._kept), 1)
        return (self.table(X[start : start + size]) for start in range(0, X.shape[0], size))

    def by_column(self, shares: list[float]) -> Any:
        """A share for each of the forest's features, added up for each column of `X`."""
        fields = self._dtype.fields if isinstance(self._dtype, pl.Struct) else []
        widths = [width(field.dtype) for field in fields] or 1
        return np.bincount(np.repeat(self._kept, widths), shares, self._n_columns)


def _like(dtype: Any, X: Any) -> pl.Series:
    """New rows in the form of the fitted ones, whatever container they come in."""
    if isinstance(dtype, pl.Array):
        numbers = X if is_numeric(X) else as_polars(X).to_numpy()
        has_flags = dtype.inner == pl.Boolean or numbers.dtype == bool
        return pl.Series(numbers).cast(dtype) if has_flags else pl.Series(numbers)
    fields = dtype.fields
    frame = as_polars(X, {at for at, field in enumerate(fields) if is_text(field.dtype)})
    columns = {}
    for column, field in zip(frame, fields, strict=True):
        if (column.fill_nan(None) if column.dtype.is_float() else column).count() == 0:
            column = pl.Series(dtype=field.dtype).extend_constant(None, len(column))
        elif pl.Boolean in (column.dtype, field.dtype):
            column = column.cast(field.dtype)
        columns[field.name] = column
    return pl.DataFrame(columns).to_struct()


class _LinearScore:
    """Scores each row by a logistic regression that saw neither it nor a copy of it."""

    def __init__(self, X: Any, labeled: Any, seed: int) -> None:
        self._scaler = MaxAbsScaler().set_output(transform="default").fit(X.astype(np.float64))
        self._direction = np.random.default_rng(seed).random(X.shape[1])
        X, folds = self._prepared(X)
        self._models = []
        if all(len(np.unique(folds[side])) > 1 for side in (labeled, ~labeled)):
            self._models = [
                LogisticRegression(C=0.3, max_iter=200).fit(
                    X[folds != fold], labeled[folds != fold]
                )
                for fold in range(LINEAR_FOLDS)
            ]

    def of(self, X: Any) -> Any:
        X, folds = self._prepared(X)
        scores = np.zeros(len(folds))
        for fold, model in enumerate(self._models):
            if (is_held_out := folds == fold).any():
                scores[is_held_out] = model.decision_function(X[is_held_out])
        return scores

    def _prepared(self, X: Any) -> tuple[Any, Any]:
        """`X` scaled, and each row's fold: the far digits of a random projection."""
        X = self._scaler.transform(sparse.csr_matrix(X, dtype=np.float64))
        X.data = np.nan_to_num(X.data)
        return X, np.floor(X @ self._direction * 1e9) % LINEAR_FOLDS
