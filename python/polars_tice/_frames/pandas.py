"""pandas columns, converted one at a time."""

from __future__ import annotations

from collections.abc import Collection
from importlib.util import find_spec
from typing import Any
from uuid import UUID

import polars as pl

from polars_tice._frames.arrow import arrow_dtype, nearest_type

# The type of numbers that name categories. It tells a model to read new rows' numbers as text.
CODES = pl.Categorical(pl.Categories("codes", "polars_tice"))


def as_codes(values: pl.Series) -> pl.Series:
    """As text. A code is the same level whether or not a null has made it a float."""
    if not values.dtype.is_float():
        return values.cast(pl.String)
    whole = values.cast(pl.Int128, strict=False)
    return whole.cast(pl.String).zip_with(
        (whole == values).fill_null(False), values.fill_nan(None).cast(pl.String)
    )


def as_read(values: pl.Series, *, is_category: bool) -> pl.Series:
    """The periods or intervals that `pl.from_pandas` gave, as `as_series` gives them."""
    dtype = values.dtype
    if not (isinstance(dtype, pl.BaseExtension) and dtype.ext_name().startswith("pandas.")):
        return values
    # A null would make whole ends floats.
    column = values.drop_nulls().to_pandas()
    read = as_series(column.astype("category") if is_category else column, verbatim=False)
    places = values.is_not_null().cum_sum().cast(pl.Int64) - 1
    return read.gather(places.set(values.is_null(), None)).alias(values.name)


def is_pandas(data: object) -> bool:
    return hasattr(type(data), "iloc") and hasattr(type(data), "columns")


class PandasReader:
    def __init__(self, frame: Any, verbatim: Collection[str]) -> None:
        # As in pandas' own `groupby`, a key may be a level of the index.
        levels = [name for name in frame.index.names if name in verbatim and name not in frame]
        frame = frame.reset_index(levels) if levels else frame
        self._all = [(column, str(name) in verbatim) for name, column in frame.items()]
        names = map(str, frame.columns)
        self.columns = [(name, _dtype(*args)) for name, args in zip(names, self._all, strict=True)]

    def read(self, positions: list[int]) -> pl.LazyFrame:
        return pl.LazyFrame({str(at): as_series(*self._all[at]) for at in positions})


def as_series(column: Any, verbatim: bool) -> pl.Series:
    """A pandas Series or Index. NaN is how pandas writes null."""
    import numpy as np
    import pandas as pd

    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        codes = pl.Series(column.array.codes).replace(-1, None)
        return _levels(dtype, verbatim).gather(codes)
    if isinstance(dtype, pd.SparseDtype):
        return as_series(pd.Series(column.to_numpy()), verbatim)
    if isinstance(dtype, pd.PeriodDtype):
        return as_series(pd.Series(column.array.to_timestamp()), verbatim)
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        return pl.Series(column.to_numpy(), nan_to_null=True)
    if dtype == np.object_ and isinstance(next(iter(column.dropna()), None), UUID):
        column = column.map(str, na_action="ignore")
    if find_spec("pyarrow"):
        import pyarrow as pa

        array = pa.array(column, from_pandas=True)
        if arrow_dtype(array.type) is None:
            raise TypeError(f"Polars can't read {array.type}")
        return pl.Series(array.cast(nearest_type(array.type)))
    # scikit-learn's users often have pandas without pyarrow.
    values = column.astype(object).where(column.notna(), None).tolist()
    kind = pl.String if isinstance(dtype, pd.StringDtype) else None
    has_floats = pd.api.types.infer_dtype(column) in ("floating", "mixed-integer-float")
    return pl.Series(values, dtype=kind, strict=dtype.kind == "O" and not has_floats)


def _levels(dtype: Any, verbatim: bool) -> pl.Series:
    """Numbers that name categories are not amounts, unless the categories are ordered."""
    names = dtype.categories
    if names.dtype.kind in "bMm" or (names.dtype.kind in "iuf" and (verbatim or dtype.ordered)):
        return as_series(names, verbatim)
    if names.dtype.kind in "iuf":
        return as_codes(as_series(names, verbatim)).cast(CODES)
    text = pl.Series([str(name) for name in names], dtype=pl.String)
    return text.cast(pl.Enum(text.unique(maintain_order=True)) if dtype.ordered else pl.Categorical)


def _dtype(column: Any, verbatim: bool) -> pl.DataType | None:
    from pandas.api.types import infer_dtype

    is_object = column.dtype == object
    if is_object and infer_dtype(column) == "string":
        return pl.String()
    try:
        # Only its values tell the type of a column of Python objects.
        needs_values = is_object or not find_spec("pyarrow")
        dtype = as_series(column if needs_values else column.iloc[:0], verbatim).dtype
    except (TypeError, ValueError, OverflowError, NotImplementedError, pl.exceptions.PolarsError):
        return None
    return None if dtype == pl.Object else dtype
