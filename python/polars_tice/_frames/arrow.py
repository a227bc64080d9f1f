"""Arrow tables and streams, and DuckDB relations."""

from __future__ import annotations

import re
from typing import Any

import polars as pl

# Polars can't be asked whether it reads a type: it panics on these.
_ARROW_ONLY = (
    *("month_interval", "day_time_interval", "month_day_nano_interval", "decimal256"),
    *("sparse_union", "dense_union", "run_end_encoded", "list_view", "large_list_view"),
)
_DUCKDB_ONLY = ("interval", "union", "variant", "geometry", "bignum", "varint")
# It also knows no offset from UTC that has minutes, such as India's.
_UNKNOWN_ZONE = re.compile(r"timestamp.*tz=[+-]\d\d:?(?!00)\d\d")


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
        self._relation = relation
        readable = [at for at, dtype in enumerate(relation.types) if _polars_reads_duckdb(dtype)]
        self._intervals = [at for at, dtype in enumerate(relation.types) if dtype.id == "interval"]
        dtypes = dict(
            zip(readable, pl.DataFrame(self._only(readable).limit(0)).dtypes, strict=True)
        ) | dict.fromkeys(self._intervals, pl.Duration("us"))
        self.columns = [(name, dtypes.get(at)) for at, name in enumerate(relation.columns)]

    def read(self, positions: list[int]) -> pl.LazyFrame:
        durations = [f"c{at}" for at in positions if at in self._intervals]
        rows = pl.scan_arrow_c_stream(self._only(positions))
        return rows.cast(dict.fromkeys(durations, pl.Duration("us")))

    def _only(self, positions: list[int]) -> Any:
        """By position, since names would need quoting and ignore case."""
        columns = (
            # A month counts as 30 days, as in DuckDB's own comparisons.
            f"epoch_us(#{at + 1}) as c{at}" if at in self._intervals else f"#{at + 1} as c{at}"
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

    if _UNKNOWN_ZONE.match(str(dtype)):
        return pa.timestamp(dtype.unit, "UTC")
    return pa.float64() if pa.types.is_decimal256(dtype) else dtype


def _polars_reads(dtype: Any) -> bool:
    inner = [dtype.field(index).type for index in range(dtype.num_fields)]
    inner += [
        getattr(dtype, part) for part in ("storage_type", "value_type") if hasattr(dtype, part)
    ]
    is_known = not (str(dtype).startswith(_ARROW_ONLY) or _UNKNOWN_ZONE.match(str(dtype)))
    return is_known and all(map(_polars_reads, inner))


def _polars_reads_duckdb(dtype: Any) -> bool:
    if dtype.id in ("list", "array", "struct", "map"):
        # An array's size is listed among its children.
        return all(_polars_reads_duckdb(part) for _, part in dtype.children if hasattr(part, "id"))
    return dtype.id not in _DUCKDB_ONLY
