"""Other libraries' tables as Polars LazyFrames."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl


def as_lazy(data: object) -> pl.LazyFrame:
    if isinstance(data, (pl.DataFrame, pl.LazyFrame)):
        return data.lazy()
    if is_stream(data):
        return pl.scan_arrow_c_stream(data)
    if hasattr(data, "__arrow_c_stream__"):
        return pl.DataFrame(data).lazy()
    raise TypeError(
        "data must be a DataFrame, a LazyFrame or a table that exports Arrow, not "
        f"{type(data).__name__}. For files, pass pl.scan_parquet(path)"
    )


def is_stream(data: object) -> bool:
    """Whether rows are made as they are read, as by DuckDB, so that they can be read only once."""
    is_in_memory = any(hasattr(type(data), name) for name in ("num_rows", "iloc", "lazy"))
    return hasattr(data, "__arrow_c_stream__") and not is_in_memory


@contextmanager
def saved(table: pl.LazyFrame) -> Iterator[pl.LazyFrame]:
    """A stream's rows in a private temporary file, which can be read again."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.parquet")
        table.sink_parquet(path, compression="lz4", statistics=False)
        yield pl.scan_parquet(path, glob=False)
