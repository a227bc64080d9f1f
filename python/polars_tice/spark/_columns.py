"""Spark's columns as Polars columns, and back."""

from __future__ import annotations

import inspect
from typing import Any

import polars as pl
import polars.selectors as cs
import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_type
from pyspark.sql.types import StructField

from polars_tice._frames import positions_of, schema_of, used_columns, widened
from polars_tice._frames.arrow import arrow_dtype
from polars_tice.model.row_wise import is_row_wise
from polars_tice.spark._rows import Rows
from polars_tice.tables.layout import Layout

# PySpark 4.0 assumes this zone, and later versions ask for one.
_IN_UTC: dict[str, Any] = (
    {"timezone": "UTC"} if "timezone" in inspect.signature(to_arrow_type).parameters else {}
)


class Table:
    """A Spark DataFrame, with its Polars `schema` known and its columns not yet converted."""

    def __init__(self, data: DataFrame) -> None:
        # Spark ignores a name's case, and reads dots and backticks in it as syntax.
        self._data = data.toDF(*_plain_names(len(data.columns)))
        self._fields = self._data.schema.fields
        self._types = [self._arrow_type(field) for field in self._fields]
        self._columns = [
            (name, None if dtype is None else arrow_dtype(dtype))
            for name, dtype in zip(data.columns, self._types, strict=True)
        ]
        self.schema = schema_of(self._columns)

    def rows(self, layout: Layout, wanted: list[str]) -> Rows:
        """Some of the layout's columns. Only those that they are made from are read."""
        schema, empty = self.schema, pl.LazyFrame(schema=self.schema)
        projection = [
            expr
            for expr in layout.projection
            if not set(wanted).isdisjoint(empty.select(expr).collect_schema())
        ]
        for tagged in projection:
            (expr,) = tagged.meta.pop()
            if not is_row_wise(expr, schema):
                raise ValueError(
                    f"{expr} depends on other rows, and on Spark it would see only some of them. "
                    "Compute it in Spark first"
                )
        used = used_columns(schema, projection)
        positions = positions_of(used, self._columns)
        types = pa.schema((self._fields[at].name, self._types[at]) for at in positions)

        def project(chunk: pa.Table) -> pl.DataFrame:
            # Spark sends timestamps in the session's zone, and vectors as lists.
            read = pl.DataFrame(pl.from_arrow(chunk.select(types.names).cast(types)))
            whole = widened(read.lazy(), schema, used)
            return whole.select(projection).select(wanted).collect(engine="in-memory")

        frame = self._data.select(*(_readable(self._fields[at]) for at in positions))
        return Rows(frame, from_arrow_schema(types, True), project, layout.batch_rows)

    def _arrow_type(self, field: StructField) -> pa.DataType | None:
        if isinstance(field.dataType, VectorUDT):
            size = field.metadata.get("ml_attr", {}).get("num_attrs")
            if size is None:
                first = self._data.select(_readable(field)).dropna().head()
                size = 1 if first is None else len(first[0])
            return pa.list_(pa.float64(), size)
        try:
            return to_arrow_type(
                field.dataType, error_on_duplicated_field_names_in_struct=True, **_IN_UTC
            )
        except PySparkException:
            return None


def to_spark(found: pl.DataFrame, session: SparkSession) -> DataFrame:
    """Spark has no unsigned or categorical types."""
    too_large = [key.name for key in found.select(cs.by_dtype(pl.UInt64)) if (key >= 2**63).any()]
    found = found.cast(dict.fromkeys(too_large, pl.Decimal(20, 0)))
    found = found.cast({cs.unsigned_integer(): pl.Int64, cs.categorical() | cs.enum(): pl.String})
    table = found.to_arrow().rename_columns(_plain_names(found.width))
    schema = from_arrow_schema(table.schema, True)
    # Spark Connect can't read an Arrow table without rows.
    return session.createDataFrame(table if len(table) else [], schema).toDF(*found.columns)


def _readable(field: StructField) -> Any:
    column = F.col(field.name)
    if isinstance(field.dataType, VectorUDT):
        return F.when(column.isNotNull(), vector_to_array(column)).alias(field.name)
    return column


def _plain_names(n_columns: int) -> list[str]:
    return [f"c{position}" for position in range(n_columns)]
