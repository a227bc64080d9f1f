"""Other libraries' tables as Polars LazyFrames. Only the columns that a call uses are converted."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.util import find_spec
from typing import Any, Protocol

import polars as pl
from polars.io.plugins import register_io_source

from polars_tice._frames.arrow import ArrowReader, DuckDBReader
from polars_tice._frames.pandas import PandasReader, is_pandas
from polars_tice._query import flatten

# Stands for a type that Polars lacks. Selectors of numbers or text pass over it.
UNREADABLE = pl.Binary()


class Reader(Protocol):
    """One library's route to Polars."""

    # A column that can't be converted has no type.
    columns: list[tuple[str, pl.DataType | None]]

    def read(self, positions: list[int]) -> pl.LazyFrame:
        """These columns in this order, under any names."""


class Source:
    """A table of any library, with its `schema` known and its columns not yet converted.

    A pandas category of numbers is read as text unless `verbatim` names it, since keys and labels
    must keep their values. `verbatim` may hold a call's arguments as they were given.
    """

    def __init__(self, data: Any, verbatim: Iterable[object] = ()) -> None:
        # A stream's rows are made as they are read, as by DuckDB, so they can be read only once.
        self.is_stream = not any(hasattr(type(data), n) for n in ("num_rows", "iloc", "lazy"))
        self._table = _opened(data, self.is_stream, verbatim)
        if isinstance(self._table, pl.LazyFrame):
            self.schema = self._table.collect_schema()
        else:
            self.schema = schema_of(self._table.columns)

    def scan(self, expressions: Iterable[pl.Expr]) -> pl.LazyFrame:
        """The table as `expressions` see it. Columns that they don't read may be null."""
        if isinstance(self._table, pl.LazyFrame):
            return self._table
        used = used_columns(self.schema, expressions)
        return widened(self._table.read(positions_of(used, self._table.columns)), self.schema, used)


def collected(data: Any) -> pl.DataFrame:
    """Every column of a table of any library."""
    return data if isinstance(data, pl.DataFrame) else Source(data).scan([pl.all()]).collect()


def schema_of(columns: list[tuple[str, pl.DataType | None]]) -> pl.Schema:
    counts = Counter(name for name, _ in columns)
    return pl.Schema(
        {name: UNREADABLE if kind is None or counts[name] > 1 else kind for name, kind in columns}
    )


def positions_of(used: list[str], columns: list[tuple[str, pl.DataType | None]]) -> list[int]:
    """Where the used columns are, or an error that names one that can't be read."""
    positions = dict.fromkeys(used, -1)
    for position, (name, dtype) in enumerate(columns):
        if name not in positions:
            continue
        if positions[name] >= 0:
            raise ValueError(f"the table has two columns {name!r}. Rename or drop one")
        if dtype is None:
            raise TypeError(
                f"column {name!r} has mixed values or a type that Polars can't read. "
                "Convert it to numbers or text first, or leave it out"
            )
        positions[name] = position
    return list(positions.values())


def used_columns(schema: pl.Schema, expressions: Iterable[pl.Expr]) -> list[str]:
    """The columns that `expressions` read, in the table's order.

    They are what Polars asks of a source, since `root_names` doesn't see through selectors.
    """
    asked: set[str] = set()

    def source(columns: list[str] | None, *_: object) -> Iterator[pl.DataFrame]:
        asked.update(schema if columns is None else columns)
        raise pl.exceptions.NoDataError

    query = register_io_source(source, schema=schema).select(expressions)
    query.collect_schema()
    with suppress(pl.exceptions.PolarsError):
        query.collect(engine="in-memory")
    return [name for name in schema if name in asked]


def widened(rows: pl.LazyFrame, schema: pl.Schema, used: list[str]) -> pl.LazyFrame:
    """The used columns among nulls for the others, so that selectors match as on `schema`."""
    read = {name: pl.nth(position) for position, name in enumerate(used)}
    return rows.select(
        (read[name] if name in read else pl.lit(None, dtype)).alias(name)
        for name, dtype in schema.items()
    )


def _opened(data: Any, is_stream: bool, verbatim: Iterable[object]) -> pl.LazyFrame | Reader:
    if isinstance(data, (pl.DataFrame, pl.LazyFrame)):
        return data.lazy()
    if is_pandas(data):
        return PandasReader(data, _names(verbatim, [*data.columns, *data.index.names]))
    if type(data).__name__ == "DuckDBPyRelation":
        return DuckDBReader(data)
    if not hasattr(data, "__arrow_c_stream__"):
        raise TypeError(
            "data must be a DataFrame, a LazyFrame or a table that exports Arrow, not "
            f"{type(data).__name__}. For files, pass pl.scan_parquet(path)"
        )
    if find_spec("pyarrow"):
        return ArrowReader(data, is_stream)
    return pl.scan_arrow_c_stream(data) if is_stream else pl.DataFrame(data).lazy()


def _names(arguments: Iterable[object], columns: list[object]) -> set[str]:
    """The columns that `arguments` ask for by name, and not by type."""

    def picked(selector: pl.Expr, dtype: pl.DataType) -> set[str]:
        schema = {str(name): dtype for name in columns if name is not None}
        return set(pl.LazyFrame(schema=schema).select(selector).collect_schema())

    names = set()
    # An iterator would be used up before the call reads it.
    for given in flatten(one for one in arguments if not isinstance(one, Iterator)):
        if isinstance(given, str):
            names.add(given)
        elif isinstance(given, pl.Expr):
            names.update(given.meta.root_names())
            if given.meta.is_column_selection():
                names |= picked(given, pl.Int64()) & picked(given, pl.Categorical())
    return names
