"""Makes text, dates, embeddings and nulls fit for a classifier that takes only numbers."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl
from scipy import sparse
from sklearn import config_context
from sklearn.impute import SimpleImputer

from polars_tice._query import spelled
from polars_tice.sklearn._columns import Columns, as_numbers, holds_numbers
from polars_tice.sklearn._inputs import is_frame

# Rarer levels share a column with those that are first seen at prediction.
MOST_LEVELS = 100


class Encoder:
    """Learns from `X` how to write it as numbers.

    Infinities get the ends of their column. Unless the classifier takes nulls, they get the mean,
    and a flag if there were any to learn from. `origins` has the column of `X` that each column of
    the output came from.
    """

    def __init__(self, X: Any, allow_nan: bool) -> None:
        self._columns = None if holds_numbers(X) else Columns(X)
        self.origins = np.arange(X.shape[1])
        if self._columns is not None:
            both = zip(self._columns.read(X), self._columns.schema.values(), strict=True)
            self._codings = [_Coding(column, dtype) for column, dtype in both]
            self.origins = np.repeat(self._columns.origins, [one.width for one in self._codings])
        numbers = self._numbers(X)
        self._ends = None if sparse.issparse(numbers) else _ends(numbers)
        self._imputer = None
        if not allow_nan:
            imputer = SimpleImputer(add_indicator=True, keep_empty_features=True)
            with config_context(transform_output="default"):
                self._imputer = imputer.fit(self._finite(numbers))
            self.origins = np.r_[self.origins, self.origins[imputer.indicator_.features_]]
        self._keeps_names = is_frame(X) and len(self.origins) == X.shape[1]

    def transform(self, X: Any) -> Any:
        numbers = self._finite(self._numbers(X))
        with config_context(transform_output="default"):
            numbers = numbers if self._imputer is None else self._imputer.transform(numbers)
        # The classifier's options may name columns.
        if self._keeps_names and isinstance(X, pl.DataFrame):
            return pl.DataFrame(numbers, X.columns, orient="row")
        return type(X)(numbers, columns=X.columns) if self._keeps_names and is_frame(X) else numbers

    def _numbers(self, X: Any) -> Any:
        if self._columns is None:
            return as_numbers(X)
        both = zip(self._codings, self._columns.read(X), strict=True)
        return np.hstack([coding.encode(column) for coding, column in both])

    def _finite(self, numbers: Any) -> Any:
        if self._ends is None or sparse.issparse(numbers) or not np.isinf(numbers).any():
            return numbers
        return np.where(np.isinf(numbers), np.clip(numbers, *self._ends), numbers)


class _Coding:
    """Text is one-hot encoded. If it mostly spells numbers, as from a CSV file, those follow."""

    def __init__(self, column: pl.Series, given: pl.DataType) -> None:
        self._is_text, self._n_flags, self._has_numbers = column.dtype == pl.String, 0, True
        if self._is_text:
            counts = column.alias("level").value_counts()
            levels = counts.sort("count", "level", descending=True)["level"]
            self._levels = levels.head(MOST_LEVELS).to_list()
            self._n_flags = min(len(levels), MOST_LEVELS + 1)
            n_spelled = spelled(levels).count() if given == pl.String else 0
            self._has_numbers = n_spelled > max(len(levels) / 2, 2)
        self.width = self._n_flags + self._has_numbers
        self._centre, self._scale = 0, 1
        # The user can't scale these, and codes or counts since 1970 would dwarf other features.
        if self._has_numbers and (self._is_text or column.dtype.is_temporal()):
            values = self._numbers(column)
            finite: Any = values.filter(values.is_finite())
            self._centre, self._scale = finite.mean() or 0, finite.std() or 1

    def encode(self, column: pl.Series) -> Any:
        blocks = []
        if self._is_text:
            other = len(self._levels)
            codes = column.replace_strict(self._levels, range(other), default=other)
            blocks.append(codes.to_numpy()[:, None] == np.arange(self._n_flags))
        if self._has_numbers:
            blocks.append((self._numbers(column).to_numpy() - self._centre) / self._scale)
        return np.column_stack(blocks).astype(np.float64, copy=False)

    def _numbers(self, column: pl.Series) -> pl.Series:
        if self._is_text:
            return spelled(column)
        if column.dtype in (pl.Date, pl.Datetime):
            column = column.dt.epoch("us")
        elif column.dtype == pl.Duration:
            column = column.dt.total_microseconds()
        return column.cast(pl.Float64)


def _ends(numbers: Any) -> tuple[Any, Any]:
    """Each column's least and greatest finite value, or 0."""
    finite = np.ma.masked_invalid(numbers, copy=False)
    return finite.min(axis=0).filled(0), finite.max(axis=0).filled(0)
