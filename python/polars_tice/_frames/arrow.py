"""Arrow tables and streams, and DuckDB relations."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import polars as pl

# Polars can't be asked whether it reads a type: it panics on those that it doesn't.
_ARROW_READ = (
    *("null", "boolean", "integer", "floating", "date", "time", "timestamp", "duration", "decimal"),
    *("string", "large_string", "string_view", "binary", "large_binary", "binary_view"),
    *("fixed_size_binary", "list", "large_list", "fixed_size_list", "struct", "map", "dictionary"),
)
_DUCKDB_ONLY = ("interval", "union", "variant", "geometry", "bignum", "varint", "type")
_INSTANT = "timestamp with time zone"


class ArrowReader:
    def __init__(self, data: Any, is_stream: bool) -> None:
        import pyarrow as pa

        self._batches, self._is_stream = pa.RecordBatchReader.from_stream(data), is_stream
        self.columns = [(field.name, arrow_dtype(field.type)) for field in self._batches.schema]

    def read(self, positions: list[int]) -> pl.LazyFrame:
        import pyarrow as pa

        fields = map(self._batches.schema.field, positions)
        schema = pa.schema(field.with_type(nearest_type(field.type)) for field in fields)
        batches = (batch.select(positions).cast(schema) for batch in self._batches)
        narrow = pa.RecordBatchReader.from_batches(schema, batches)
        if self._is_stream:
            return pl.scan_arrow_c_stream(narrow)
        return pl.DataFrame(pl.from_arrow(narrow.read_all(), rechunk=False)).lazy()


class DuckDBReader:
    """DuckDB does the choosing, so it never computes the other columns. It needs no pyarrow."""

    def __init__(self, relation: Any) -> None:
        # In a join, a position counts the columns of both sides, and not those of the result.
        self._relation = relation.project("*")
        # The types that come as microseconds. A month has 30 days, as in DuckDB's comparisons.
        counted: dict[str, pl.DataType] = {"interval": pl.Duration("us")}
        setting = "count(*), (select value from duckdb_settings() where name = 'TimeZone')"
        if not _is_known_zone(self._relation.limit(0).aggregate(setting).fetchall()[0][1]):
            counted[_INSTANT] = pl.Datetime("us", "UTC")
        types, unread = dict(enumerate(relation.types)), {*_DUCKDB_ONLY, *counted}
        self._counted = {at: counted[kind.id] for at, kind in types.items() if kind.id in counted}
        readable = [at for at, kind in types.items() if unread.isdisjoint(_duckdb_ids(kind))]
        found = pl.DataFrame(self._only(readable).limit(0)).dtypes if readable else []
        dtypes = dict(zip(readable, found, strict=True)) | self._counted
        self.columns = [(name, dtypes.get(at)) for at, name in enumerate(relation.columns)]

    def read(self, positions: list[int]) -> pl.LazyFrame:
        rows = pl.scan_arrow_c_stream(self._only(positions))
        return rows.cast({f"c{at}": self._counted[at] for at in positions if at in self._counted})

    def _only(self, positions: list[int]) -> Any:
        """By position, since names would need quoting and ignore case."""
        columns = (
            f"epoch_us(#{at + 1}) as c{at}" if at in self._counted else f"#{at + 1} as c{at}"
            for at in positions
        )
        return self._relation.project(", ".join(columns))


def arrow_dtype(dtype: Any) -> pl.DataType | None:
    """A pyarrow type in Polars, if it has one."""
    import pyarrow as pa

    dtype = nearest_type(dtype)
    return pl.Schema(pa.schema({"": dtype}))[""] if _polars_reads(dtype) else None


def nearest_type(dtype: Any) -> Any:
    """The pyarrow type that a column is cast to on its way to Polars."""
    import pyarrow as pa

    if pa.types.is_timestamp(dtype) and not _is_known_zone(dtype.tz):
        return pa.timestamp(dtype.unit, "UTC")
    if pa.types.is_decimal(dtype):
        fits = dtype.bit_width <= 128 and 0 <= dtype.scale <= dtype.precision
        return dtype if fits else pa.float64()
    return dtype


def _is_known_zone(zone: str | None) -> bool:
    try:
        pl.Series([0]).cast(pl.Datetime("us", zone))
    except pl.exceptions.ComputeError:
        return False
    return True


def _polars_reads(dtype: Any) -> bool:
    import pyarrow as pa

    if isinstance(dtype, pa.BaseExtensionType):
        return _polars_reads(dtype.storage_type)
    fields = [dtype.field(index) for index in range(dtype.num_fields)]
    inner = [dtype.value_type] if pa.types.is_dictionary(dtype) else [one.type for one in fields]
    return (
        any(getattr(pa.types, f"is_{name}")(dtype) for name in _ARROW_READ)
        and nearest_type(dtype) == dtype
        and len({field.name for field in fields}) == len(fields)
        and all(map(_polars_reads, inner))
    )


def _duckdb_ids(dtype: Any) -> Iterator[str]:
    """The names of a type and of those within it."""
    yield dtype.id
    for _, part in dtype.children if dtype.id in ("list", "array", "struct", "map") else []:
        # An array's size is listed among its children.
        yield from _duckdb_ids(part) if hasattr(part, "id") else []
