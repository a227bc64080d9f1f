"""Makes text, dates, embeddings and nulls fit for a classifier that takes only numbers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.impute import SimpleImputer

from polars_tice._frames.pandas import is_pandas
from polars_tice.sklearn._inputs import as_polars, is_frame, is_numeric

# Rarer levels share a column with those that are first seen at prediction.
MOST_LEVELS = 100


class Encoder:
    """Learns from `X` how to write it as numbers. What is fit already is passed on as it is.

    `origins` has the column of `X` that each column of the output came from.
    """

    def __init__(self, X: Any, allow_nan: bool) -> None:
        self._allow_nan = allow_nan
        self._imputer: SimpleImputer | None = None
        self._columns: list[_Column] = []
        if sparse.issparse(X):
            self.origins = np.arange(X.shape[1])
            if not allow_nan:
                self._imputer = SimpleImputer(add_indicator=True, keep_empty_features=True).fit(X)
                self.origins = np.r_[self.origins, self._imputer.indicator_.features_]
            return
        frame = as_polars(X)
        self._text = {at for at, dtype in enumerate(frame.dtypes) if _is_text(dtype)}
        parts = [(at, part) for at, column in enumerate(frame) for part in _unfolded(column)]
        self._columns = [_Column(part, allow_nan) for _, part in parts]
        self.origins = np.repeat([at for at, _ in parts], [c.width for c in self._columns])
        self._is_plain = len(self.origins) == frame.width and all(map(_is_number, frame.dtypes))

    def transform(self, X: Any) -> Any:
        if not self._columns:
            return X if self._imputer is None else self._imputer.transform(X)
        if self._is_plain and _holds_plain_numbers(X) and (self._allow_nan or not _has_nan(X)):
            return X
        frame = as_polars(X.toarray() if sparse.issparse(X) else X, self._text)
        parts = (part for column in frame for part in _unfolded(column))
        blocks = [column.encode(part) for column, part in zip(self._columns, parts, strict=True)]
        numbers = np.column_stack(blocks)
        # The classifier may have recorded the columns' names.
        if self._is_plain and is_pandas(X):
            return type(X)(numbers, columns=X.columns)
        if self._is_plain and is_frame(X):
            return pl.DataFrame(numbers, schema=frame.columns, orient="row")
        return numbers


class _Column:
    """Text is one-hot encoded. Nulls get the median, and a flag if there were any to learn from."""

    def __init__(self, column: pl.Series, allow_nan: bool) -> None:
        self._levels: list[str] | None = None
        if _is_text(column.dtype):
            counts = _as_text(column).alias("level").value_counts()
            common = counts.sort("count", "level", descending=True).head(MOST_LEVELS)
            self._levels = common["level"].to_list()
            self.width = len(common) + (len(counts) > len(common))
            return
        values = _as_numbers(column)
        self._fill = None if allow_nan else values.median() or 0.0
        self.width = 1 + (values.has_nulls() and not allow_nan)
        # Counts since 1970 would dwarf every other feature.
        is_time = column.dtype.is_temporal()
        self._centre, self._scale = (values.mean() or 0, values.std() or 1) if is_time else (0, 1)

    def encode(self, column: pl.Series) -> Any:
        if self._levels is not None:
            other = len(self._levels)
            codes = _as_text(column).replace_strict(self._levels, range(other), default=other)
            return codes.to_numpy()[:, None] == np.arange(self.width)
        values = _as_numbers(column)
        filled = values if self._fill is None else values.fill_null(self._fill)
        scaled = (filled.to_numpy() - self._centre) / self._scale
        return scaled if self.width == 1 else np.c_[scaled, values.is_null().to_numpy()]


def _unfolded(column: pl.Series) -> Iterator[pl.Series]:
    if column.dtype == pl.Array:
        column = column.arr.to_struct()
    if column.dtype != pl.Struct:
        yield column
        return
    for field in column.struct.unnest():
        yield from _unfolded(field)


def _as_numbers(column: pl.Series) -> pl.Series:
    if column.dtype in (pl.Date, pl.Datetime):
        column = column.dt.epoch("us")
    elif column.dtype == pl.Duration:
        column = column.dt.total_microseconds()
    elif _is_text(column.dtype):
        column = column.cast(pl.String)
    return column.cast(pl.Float64).fill_nan(None)


def _as_text(column: pl.Series) -> pl.Series:
    """A code is the same level whether or not a null has made it a float."""
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return column.cast(pl.String)


def _is_text(dtype: pl.DataType) -> bool:
    return dtype in (pl.String, pl.Categorical, pl.Enum)


def _is_number(dtype: pl.DataType) -> bool:
    return dtype.is_integer() or dtype.is_float() or dtype == pl.Boolean


def _holds_plain_numbers(X: Any) -> bool:
    if is_pandas(X):
        return all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in X.dtypes)
    return all(map(_is_number, X.dtypes)) if is_frame(X) else is_numeric(X)


def _has_nan(X: Any) -> bool:
    return bool(np.isnan(X.data if sparse.issparse(X) else np.asarray(X, np.float64)).any())
