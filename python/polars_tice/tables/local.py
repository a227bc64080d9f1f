"""Moves a table's rows on one machine, in bounded memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import polars as pl
import polars.selectors as cs

from polars_tice._frames import Source, used_columns, widened
from polars_tice._native import Examiner, Placer, Plan, Repeats
from polars_tice.tables.fitting import Counted, interruptibly
from polars_tice.tables.layout import CELL, Layout, hashes, packed
from polars_tice.tables.progress import Progress
from polars_tice.tables.spill import Spill
from polars_tice.tables.useless import UselessFeatures

T = TypeVar("T")
# A table of up to this size stays in memory after its first full pass.
CACHE_BYTES = 300_000_000
# One of up to this size is regrouped in memory too.
REGROUPED_BYTES = 200_000_000
# Identical rows are sought among this many priorities at once, and in smaller parts beyond it.
PRIORITIES_AT_ONCE = 10_000_000


class LocalMover(ExitStack):
    """The `Mover` of a table that Polars can scan. Leaving it closes its temporary files."""

    def __init__(
        self, layout: Layout, source: Source, useless: UselessFeatures, progress: Progress
    ) -> None:
        super().__init__()
        self._layout, self._useless = layout, useless
        self._progress = self.enter_context(closing(progress))
        table = source.scan(layout.projection).select(layout.projection)
        self._table = table.select(layout.keys + layout.inputs)
        self._is_stream = source.is_stream
        self._n_rows, self._row_bytes = 0, math.inf
        self._stored: Callable[[], Iterable[pl.DataFrame]] | None = None

    def count(self) -> Counted:
        self._progress.draw("counting", 0)
        self._store()
        needed = self._table.select(self._layout.counted)
        chunks = self._stored() if self._stored else _scan(self._layout, needed)
        counted = Counted(self._layout, chunks)
        # A source that can be read only once has fewer rows left than its first ones.
        if counted.n_rows < self._n_rows:
            raise changed(f"at least {self._n_rows:,}", counted.n_rows)
        self._n_rows = counted.n_rows
        return counted

    def sample(self, plan: Plan) -> tuple[pl.DataFrame, bool]:
        repeats = Repeats()
        (rows,) = self._sample(plan, repeats, 1, lambda rows: (rows, None))
        return rows, bool(repeats)

    def place(self, placer: Placer) -> Iterator[pl.Series]:
        return (placer.place(packed(rows)) for rows in self._chunks("ranking"))

    def examine(self, cells: pl.DataFrame, plan: Plan, examiner: Examiner) -> Iterator[bytes]:
        def in_batches(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
            # A join would index the cells anew for each chunk.
            found = cells[CELL].search_sorted(hashes(rows, self._layout.keys))
            return rows, cells["batch"][found.clip(0, len(cells) - 1)]

        batches = self._sample(plan, Repeats(), cells["batch"][-1] + 1, in_batches)
        for rows in self._progress.track("estimating", batches, int(cells["rows"].sum())):
            self._useless.see(rows)
            yield interruptibly(partial(examiner.examine, packed(rows)))

    def _store(self) -> None:
        """Keeps a table that is small, can be read only once, or whose units must come whole."""
        batch_rows, unit = self._layout.batch_rows, self._layout.unit
        if self._is_stream:
            spill = self.enter_context(Spill(1))
            spill.add((rows, None) for rows in _scan(self._layout, self._table))
            self._stored, n_rows = spill.chunks, spill.n_rows
        elif len(head := self._table.head(batch_rows + 1).collect()) <= batch_rows:
            self._stored = lambda: [head]
            return
        else:
            self._n_rows, self._row_bytes = len(head), head.estimated_size() / len(head)
        if unit is not None:
            counting = self._table.select(pl.col(unit).count())
            n_rows = n_rows if self._is_stream else counting.collect().item()
            n_parts = n_rows // batch_rows + 1
            by_unit = self.enter_context(self._spill(n_parts, n_rows))
            chunks = self._stored() if self._stored else _scan(self._layout, self._table)
            chunks = self._progress.track("units", chunks, n_rows)
            by_unit.add((rows, hashes(rows, [unit]) % n_parts) for rows in chunks)
            self._stored = by_unit.parts

    def _spill(self, n_parts: int, n_rows: int) -> Spill:
        return Spill(n_parts, fit=n_rows * self._row_bytes <= REGROUPED_BYTES)

    def _chunks(self, stage: str) -> Iterator[pl.DataFrame]:
        chunks = self._stored() if self._stored else _scan(self._layout, self._table)
        cache: list[pl.DataFrame] = []
        n_rows, may_cache = 0, self._stored is None
        for rows in self._progress.track(stage, chunks, self._n_rows):
            n_rows += len(rows)
            may_cache &= rows.estimated_size() * self._n_rows <= CACHE_BYTES * len(rows)
            cache = [*cache, rows] if may_cache else []
            yield rows
        if n_rows != self._n_rows:
            raise changed(f"{self._n_rows:,}", n_rows)
        if may_cache:
            self._stored = lambda: cache

    def _sample(
        self,
        plan: Plan,
        repeats: Repeats,
        n_parts: int,
        in_parts: Callable[[pl.DataFrame], tuple[pl.DataFrame, pl.Series | None]],
    ) -> Iterator[pl.DataFrame]:
        """The rows that the plan keeps, in parts. Rows that repeat take a second pass."""
        n_seen_parts = self._n_rows // PRIORITIES_AT_ONCE * 4 or 1

        def kept(seen: Spill | None) -> Iterator[pl.DataFrame]:
            for rows in self._chunks("sampling"):
                if plan.keeps_all:
                    yield rows
                    continue
                is_kept, priority = plan.sample(packed(rows), repeats)
                if seen is not None:
                    drawn = priority.filter(priority.is_between(0, float("inf"), "left"))
                    part = drawn.hash() % n_seen_parts if n_seen_parts > 1 else None
                    seen.add([(drawn.to_frame(), part)])
                yield rows.filter(is_kept)

        with self._spill(n_parts, self._n_rows) as sample, Spill(n_seen_parts) as seen:
            sample.add(map(in_parts, kept(seen)))
            for priorities in seen.parts():
                repeats.find(priorities.to_series())
            if not repeats:
                yield from sample.parts()
                return
        with self._spill(n_parts, self._n_rows) as sample:
            sample.add(map(in_parts, kept(None)))
            yield from sample.parts()


class LocalTable(ExitStack):
    """The `Table` of many labels. A source that can be read only once goes to a temporary file."""

    def __init__(self, source: Source, projection: list[pl.Expr]) -> None:
        super().__init__()
        self._rows = source.scan(projection)
        if source.is_stream:
            path = Path(self.enter_context(TemporaryDirectory()), "rows.parquet")
            used = used_columns(source.schema, projection)
            self._rows.select(cs.by_name(used)).sink_parquet(path)
            self._rows = widened(pl.scan_parquet(path, glob=False), source.schema, used)

    def map(
        self, layout: Layout, wanted: list[str], job: Callable[[pl.DataFrame], T]
    ) -> Iterable[T]:
        return map(job, _scan(layout, self._rows.select(layout.projection).select(wanted)))

    def mover(self, layout: Layout, useless: UselessFeatures) -> LocalMover:
        return LocalMover(layout, Source(self._rows), useless, Progress(show=False))


def _scan(layout: Layout, table: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    # Polars holds several chunks ready, so they are smaller than a batch.
    size = layout.batch_rows // 2
    return iter(table.collect_batches(chunk_size=size, maintain_order=False, engine="streaming"))


def changed(before: str, after: int) -> ValueError:
    return ValueError(
        f"the table had {before} rows, and {after:,} when it was read again. "
        "Collect it, or save it with sink_parquet, first"
    )
