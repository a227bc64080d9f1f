"""Makes text, dates, embeddings and nulls fit for a classifier that takes only numbers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse
from sklearn import config_context
from sklearn.impute import SimpleImputer

from polars_tice._frames.pandas import is_pandas
from polars_tice._query import spelled
from polars_tice.sklearn._inputs import as_polars, is_frame, is_numeric, is_text

# Rarer levels share a column with those that are first seen at prediction.
MOST_LEVELS = 100


class Encoder:
    """Learns from `X` how to write it as numbers. What is fit already is passed on as it is.

    `origins` has the column of `X` that each column of the output came from.
    """

    def __init__(self, X: Any, allow_nan: bool) -> None:
        self._allow_nan = allow_nan
        self._imputer: SimpleImputer | None = None
        self._columns: list[_Levels | _Numbers] = []
        if sparse.issparse(X):
            self.origins = np.arange(X.shape[1])
            if not allow_nan:
                self._imputer = SimpleImputer(add_indicator=True, keep_empty_features=True).fit(X)
                self.origins = np.r_[self.origins, self._imputer.indicator_.features_]
            return
        frame = as_polars(X)
        self._text = {at for at, dtype in enumerate(frame.dtypes) if is_text(dtype)}
        parts = [(at, part) for at, column in enumerate(frame) for part in _unfolded(column)]
        self._columns = [
            (_Levels if is_text(part.dtype) else _Numbers)(part, allow_nan) for _, part in parts
        ]
        self.origins = np.repeat([at for at, _ in parts], [c.width for c in self._columns])
        self._is_plain = len(self.origins) == frame.width and all(map(_is_number, frame.dtypes))

    def transform(self, X: Any) -> Any:
        if not self._columns:
            with config_context(transform_output="default"):
                return X if self._imputer is None else self._imputer.transform(X)
        if self._is_plain and _holds_plain_numbers(X) and _is_clean(X, self._allow_nan):
            return X
        frame = as_polars(X.toarray() if sparse.issparse(X) else X, self._text)
        parts = (part for column in frame for part in _unfolded(column))
        blocks = [column.encode(part) for column, part in zip(self._columns, parts, strict=True)]
        numbers = np.column_stack(blocks)
        # The classifier may have recorded the columns' names.
        if self._is_plain and is_pandas(X):
            return type(X)(numbers, columns=X.columns)
        if self._is_plain and is_frame(X):
            return pl.DataFrame(numbers, schema=X.columns, orient="row")
        return numbers


class _Levels:
    """Text is one-hot encoded. If it mostly spells numbers, as from a CSV file, those follow."""

    def __init__(self, column: pl.Series, allow_nan: bool) -> None:
        counts = _as_text(column).alias("level").value_counts()
        levels = counts.sort("count", "level", descending=True)["level"]
        self._levels = levels.head(MOST_LEVELS).to_list()
        self.width = self._n_flags = min(len(counts), MOST_LEVELS + 1)
        self._spelled: _Numbers | None = None
        if column.dtype == pl.String and spelled(levels).count() > max(len(levels) / 2, 2):
            self._spelled = _Numbers(column, allow_nan)
            self.width += self._spelled.width

    def encode(self, column: pl.Series) -> Any:
        other = len(self._levels)
        codes = _as_text(column).replace_strict(self._levels, range(other), default=other)
        flags = codes.to_numpy()[:, None] == np.arange(self._n_flags)
        return flags if self._spelled is None else np.c_[flags, self._spelled.encode(column)]


class _Numbers:
    """Nulls get the median, and a flag if there were any to learn from. Infinities get the ends."""

    def __init__(self, column: pl.Series, allow_nan: bool) -> None:
        self._read = spelled if is_text(column.dtype) else _as_numbers
        values = self._read(column)
        finite = values.filter(values.is_finite())
        fill = np.nan if allow_nan else finite.median() or 0.0
        self._stand_ins: Any = {
            "nan": fill,
            "neginf": finite.min() or 0,
            "posinf": finite.max() or 0,
        }
        self.width = 1 + (values.has_nulls() and not allow_nan)
        # The user can't scale these, and codes or counts since 1970 would dwarf other features.
        is_scaled = column.dtype.is_temporal() or is_text(column.dtype)
        self._centre, self._scale = (finite.mean() or 0, finite.std() or 1) if is_scaled else (0, 1)

    def encode(self, column: pl.Series) -> Any:
        values: Any = self._read(column).to_numpy()
        scaled = (np.nan_to_num(values, **self._stand_ins) - self._centre) / self._scale
        return scaled if self.width == 1 else np.c_[scaled, np.isnan(values)]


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
    elif is_text(column.dtype):
        column = column.cast(pl.String)
    return column.cast(pl.Float64).fill_nan(None)


def _as_text(column: pl.Series) -> pl.Series:
    """A code is the same level whether or not a null has made it a float."""
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return column.cast(pl.String)


def _is_number(dtype: pl.DataType) -> bool:
    """Whether NumPy has the type."""
    is_wide = dtype in (pl.Int128, pl.UInt128)
    return (dtype.is_integer() and not is_wide) or dtype.is_float() or dtype == pl.Boolean


def _holds_plain_numbers(X: Any) -> bool:
    if is_pandas(X):
        return all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in X.dtypes)
    return all(map(_is_number, X.dtypes)) if is_frame(X) else is_numeric(X)


def _is_clean(X: Any, allow_nan: bool) -> bool:
    values = np.asarray(X, np.float64) if is_frame(X) else X.data if sparse.issparse(X) else X
    return bool(not np.isinf(values).any() if allow_nan else np.isfinite(values).all())
