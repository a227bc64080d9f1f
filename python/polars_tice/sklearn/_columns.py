"""A frame or an array of any types as plain columns, in new rows as in the fitted ones."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from polars_tice._frames import collected
from polars_tice._frames.pandas import as_codes
from polars_tice.sklearn._inputs import is_frame, typed


class Columns:
    """`origins` has the column of `X` that each plain column came from."""

    def __init__(self, X: Any) -> None:
        self._text: set[int] = set()
        parts = list(self._parts(X))
        self.origins = np.array([at for at, _ in parts])
        self.schema = {f"{n}:{part.name}": part.dtype for n, (_, part) in enumerate(parts)}
        self._text = {at for at, part in parts if is_text(part.dtype)}

    def read(self, X: Any) -> pl.DataFrame:
        """Text stays text, whichever container and types the rows come in."""
        columns = {}
        for (name, dtype), (_, part) in zip(self.schema.items(), self._parts(X), strict=True):
            if is_text(dtype):
                part = as_codes(part)
            elif part.count() == 0:
                part = pl.repeat(None, len(part), dtype=dtype, eager=True)
            columns[name] = part
        return pl.DataFrame(columns)

    def _parts(self, X: Any) -> Iterator[tuple[int, pl.Series]]:
        if is_frame(X):
            columns = collected(X).get_columns()
        else:
            X = X.toarray() if sparse.issparse(X) else X
            columns = [typed(values, at in self._text) for at, values in enumerate(X.T)]
        return ((at, part) for at, column in enumerate(columns) for part in _unfolded(column))


def holds_numbers(X: Any) -> bool:
    """Whether `X` can be read as one matrix, which is far quicker than column by column."""
    if isinstance(X, pl.DataFrame):
        return all(dtype.is_numeric() or dtype == pl.Boolean for dtype in X.dtypes)
    return all(dtype.kind in "biuf" for dtype in (X.dtypes if is_frame(X) else [X.dtype]))


def as_numbers(X: Any) -> Any:
    """`X` as a matrix, with flags as 0 and 1."""
    X = X if holds_numbers(X) else Columns(X).read(X)
    if isinstance(X, pl.DataFrame):
        return X.cast(pl.Float64).to_numpy()
    if is_frame(X):
        return X.to_numpy(np.float64, na_value=np.nan)
    return X.astype(np.uint8) if X.dtype == bool else X


def is_text(dtype: object) -> bool:
    return isinstance(dtype, (pl.String, pl.Categorical, pl.Enum))


def _unfolded(column: pl.Series) -> Iterator[pl.Series]:
    # Polars panics on a NUL in a name that it hands a plugin, and takes "^...$" for a pattern.
    column = column.alias(repr(column.name)).ext.storage()
    # pandas has no other way to hold an embedding than as lists.
    if column.dtype == pl.List and len(sizes := column.list.len().drop_nulls().unique()) == 1:
        column = column.list.to_array(sizes[0])
    column = column.arr.to_struct() if column.dtype == pl.Array else column
    if column.dtype == pl.Struct:
        yield from (part for field in column.struct.unnest() for part in _unfolded(field))
    elif column.dtype.is_float():
        yield column.fill_nan(None)
    else:
        yield column.cast(pl.UInt8) if column.dtype == pl.Boolean else column
