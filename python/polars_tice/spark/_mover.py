"""Moves a table's rows on Spark. The driver holds the cells and one sample."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import polars as pl
import polars.selectors as cs
from pyspark import StorageLevel
from pyspark.sql import functions as F

from polars_tice._native import Examiner, Placer, Plan
from polars_tice.spark._columns import Table
from polars_tice.spark._rows import T, as_rows
from polars_tice.spark._sampling import sampled
from polars_tice.tables.fitting import Counted
from polars_tice.tables.layout import Layout, hashes, packed
from polars_tice.tables.useless import UselessFeatures

# Placed rows that agree in these fields may be added up.
_SLOT = ("cell", "code", "cluster", "check")
_HASHES = cs.by_name("cell", "cluster", require_all=False).as_expr()


class SparkMover(ExitStack):
    """The `Mover` of a Spark DataFrame. Leaving it frees what it stored on the executors."""

    def __init__(self, layout: Layout, table: Table, useless: UselessFeatures) -> None:
        super().__init__()
        self._layout, self._useless = layout, useless
        self._rows = table.rows(layout, layout.keys + layout.inputs)
        if layout.unit is None:
            self._to_count = table.rows(layout, layout.counted)
        else:
            by_unit = self._rows.grouped_by([layout.unit])
            stored = by_unit.frame.persist(StorageLevel.DISK_ONLY)
            self.callback(stored.unpersist)
            self._rows = self._to_count = replace(by_unit, frame=stored)

    def count(self) -> Counted:
        layout = self._layout
        counted = Counted(layout, [])
        for part in self._to_count.stream(lambda chunks: [Counted(layout, chunks)]):
            counted.merge(part)
            # Every partition may hold every cell.
            cells = pl.concat(counted.cells)
            counted.cells = [cells.filter(hashes(cells, layout.keys).is_first_distinct())]
        return counted

    def sample(self, plan: Plan) -> tuple[pl.DataFrame, bool]:
        kept, has_identical_rows = sampled(self._rows, plan, draws_rows=self._layout.unit is None)
        return pl.concat(kept.stream(iter)), has_identical_rows

    def place(self, placer: Placer) -> Iterator[pl.Series]:
        layout = self._layout
        like = _placed(placer, pl.DataFrame(schema=layout.schema)[layout.keys + layout.inputs])
        schema = ", ".join(
            f"`{c.name}` {'long' if c.dtype.is_integer() else 'binary'}" for c in like
        )
        placed = self._rows.map(partial(_placed, placer), schema)
        sums = (F.sum(name).alias(name) for name in like.columns if name not in _SLOT)
        added = placed.groupBy(*(name for name in like.columns if name in _SLOT)).agg(*sums)
        unsigned = _HASHES.reinterpret(signed=False), pl.col("code").cast(pl.UInt16)
        for rows in as_rows(added, layout.batch_rows).stream(iter):
            yield rows.with_columns(unsigned).to_struct()

    def examine(self, cells: pl.DataFrame, plan: Plan, examiner: Examiner) -> Iterator[bytes]:
        layout, useless = self._layout, self._useless

        def examined(batches: Iterator[pl.DataFrame]) -> Iterator[tuple[bytes, UselessFeatures]]:
            for rows in batches:
                useless.see(rows)
                yield examiner.examine(packed(rows)), useless

        kept, _ = sampled(self._rows, plan, draws_rows=layout.unit is None and plan.thins)
        for found, seen in kept.grouped_by(layout.keys).stream(examined):
            useless.merge(seen)
            yield found


class SparkTable:
    """The `Table` of many labels."""

    def __init__(self, table: Table) -> None:
        self._table = table

    def map(
        self, layout: Layout, wanted: list[str], job: Callable[[pl.DataFrame], T]
    ) -> Iterator[T]:
        return self._table.rows(layout, wanted).stream(partial(map, job))

    def mover(self, layout: Layout, useless: UselessFeatures) -> SparkMover:
        return SparkMover(layout, self._table, useless)


def _placed(placer: Placer, rows: pl.DataFrame) -> pl.DataFrame:
    """A chunk's placed rows, added up, in types that Spark has."""
    placed = placer.place(packed(rows)).struct.unnest()
    slot = [name for name in placed.columns if name in _SLOT]
    added = placed.group_by(slot).agg(pl.all().sum(), count=pl.len().cast(pl.Int64))
    return added.with_columns(_HASHES.reinterpret(signed=True), pl.col("code").cast(pl.Int64))
