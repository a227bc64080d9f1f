"""Runs jobs on the chunks of a Spark DataFrame.

Rows travel in the user's own columns, which Spark is sure to have types for, and each job sees
them projected. Jobs are pickled, so they must not hold a plugin's expression: that has the
driver's path in it.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

import polars as pl
import pyarrow as pa
from pyspark import cloudpickle
from pyspark.sql import DataFrame
from pyspark.sql.types import LongType, StructField, StructType

from polars_tice._pickling import sealed
from polars_tice.tables.layout import hashes

T = TypeVar("T")
# A row's position in its chunk.
ROW = "row"
# The tag by which rows are regrouped.
KEY = "key"


@dataclass(frozen=True)
class Rows:
    """`frame` has the columns of `source`, and after them any tags, which are whole numbers."""

    frame: DataFrame
    source: StructType
    project: Callable[[pa.Table], pl.DataFrame]
    chunk_rows: int
    has_whole_keys: bool = False

    def map(self, job: Callable[[pl.DataFrame], pl.DataFrame], schema: str) -> DataFrame:
        """What `job` makes of each chunk, as rows for Spark."""
        project = self.project

        def run(chunks: Iterator[pa.Table]) -> Iterator[pa.Table]:
            return (_to_arrow(job(project(chunk))) for chunk in chunks)

        return self._run(run, schema)

    def pick(
        self, job: Callable[[pl.DataFrame, pl.DataFrame], Iterable[pl.DataFrame]], *tags: str
    ) -> Rows:
        """`job` gets a chunk's rows and tags, and gives the `ROW`s to keep with their new tags."""
        project, names = self.project, self.source.names

        def run(chunks: Iterator[pa.Table]) -> Iterator[pa.Table]:
            for chunk in chunks:
                for picked in job(project(chunk), _to_polars(chunk.drop_columns(names))):
                    kept = chunk.select(names).take(picked[ROW].to_arrow())
                    for tag in tags:
                        kept = kept.append_column(tag, picked[tag].cast(pl.Int64).to_arrow())
                    yield kept

        schema = StructType([*self.source, *(StructField(tag, LongType()) for tag in tags)])
        return replace(self, frame=self._run(run, schema), has_whole_keys=False)

    def regrouped(self) -> Rows:
        """Shuffles the rows, so that those with one `KEY` lie side by side in one chunk."""
        frame = self.frame.repartition(KEY).sortWithinPartitions(KEY)
        return replace(self, frame=frame, has_whole_keys=True)

    def grouped_by(self, columns: list[str]) -> Rows:
        def keyed(rows: pl.DataFrame, _: pl.DataFrame) -> Iterator[pl.DataFrame]:
            key = hashes(rows, columns).reinterpret(signed=True)
            yield key.to_frame(KEY).with_row_index(ROW)

        return self.pick(keyed, KEY).regrouped()

    def stream(self, job: Callable[[Iterator[pl.DataFrame]], Iterable[T]]) -> Iterator[T]:
        """The values that `job` makes of each partition's chunks, one by one on the driver."""
        project = self.project

        def run(chunks: Iterator[pa.Table]) -> Iterator[pa.Table]:
            for value in job(map(project, chunks)):
                yield pa.table({"value": [pickle.dumps(value)]})

        # The driver asks for one partition at a time. A shuffle first lets them all run at once.
        values = self._run(run, "value binary").hint("rebalance").toLocalIterator()
        return (pickle.loads(row.value) for row in values)

    def _run(
        self, job: Callable[[Iterator[pa.Table]], Iterable[pa.Table]], schema: StructType | str
    ) -> DataFrame:
        size, has_whole_keys = self.chunk_rows, self.has_whole_keys
        sent = sealed(cloudpickle.dumps(job))  # type: ignore[no-untyped-call]

        def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            opened = sent.open("Install the driver's version of Polars on the executors")
            for table in opened(_chunks(batches, size, has_whole_keys)):
                yield from table.to_batches()

        return self.frame.mapInArrow(run, schema)


def as_rows(frame: DataFrame, chunk_rows: int) -> Rows:
    """Rows that need no projection, such as those that `Rows.map` made."""
    return Rows(frame, frame.schema, _to_polars, chunk_rows)


def _chunks(
    batches: Iterable[pa.RecordBatch], size: int, has_whole_keys: bool
) -> Iterator[pa.Table]:
    """Spark's batches, put together until they have `size` rows and, if need be, a key ends."""
    held: list[pa.RecordBatch] = []
    n_held = 0
    for batch in filter(len, batches):
        if n_held >= size:
            last = held[-1][KEY][-1].as_py() if has_whole_keys else None
            end = int((pl.Series(batch[KEY]) == last).sum()) if has_whole_keys else 0
            if end < len(batch):
                yield pa.Table.from_batches([*held, batch[:end]])
                held, n_held, batch = [], 0, batch[end:]
        held.append(batch)
        n_held += len(batch)
    if held:
        yield pa.Table.from_batches(held)


def _to_polars(table: pa.Table) -> pl.DataFrame:
    return pl.DataFrame(pl.from_arrow(table))


def _to_arrow(rows: pl.DataFrame) -> pa.Table:
    """Spark doesn't take Polars' large binary type."""
    table = rows.to_arrow()
    types = (pa.binary() if dtype == pa.large_binary() else dtype for dtype in table.schema.types)
    return table.cast(pa.schema(zip(table.column_names, types, strict=True)))
