"""The passes over a table, in order. What moves the rows differs between one machine and Spark."""

from __future__ import annotations

import pickle
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Protocol, TypeVar

import polars as pl

from polars_tice._native import Census, Examiner, Fit, Placer, Plan
from polars_tice._query import is_labeled
from polars_tice.model import Model
from polars_tice.model.inputs import Inputs
from polars_tice.options import Forest
from polars_tice.tables.layout import CELL, NUMBER, Layout, hashes, own_name, packed
from polars_tice.tables.useless import UselessFeatures

T = TypeVar("T")


class Counted:
    """What the first pass finds. It can be pickled, and merged with that of other rows."""

    def __init__(self, layout: Layout, chunks: Iterable[pl.DataFrame]) -> None:
        self.census, self.n_rows = Census(), 0
        empty = pl.DataFrame(schema=layout.schema)
        # A row of each cell, and each value that the labels take.
        self.cells, self.codes = [empty[[*layout.keys, layout.label]]], [empty[layout.label]]
        for rows in chunks:
            if len(new := self.census.add(packed(rows))):
                self.cells.append(rows[[*layout.keys, layout.label]][new])
            if rows[layout.label].dtype != pl.Boolean:
                self.codes.append(rows[layout.label].unique())
            self.n_rows += len(rows)

    def merge(self, other: Counted) -> None:
        self.census.merge(other.census)
        self.n_rows += other.n_rows
        self.cells += other.cells
        self.codes += other.codes


class Mover(Protocol):
    """Puts chunks of the layout's keys and inputs through the core. No unit spans two chunks."""

    def count(self) -> Counted: ...

    def sample(self, plan: Plan) -> tuple[pl.DataFrame, bool]:
        """The rows that the plan keeps, and whether it had to thin identical ones."""

    def place(self, placer: Placer) -> Iterable[pl.Series]:
        """What the placer makes of all rows."""

    def examine(self, cells: pl.DataFrame, plan: Plan, examiner: Examiner) -> Iterable[bytes]:
        """What the examiner makes of the plan's rows. `cells` hold their `rows` and `batch`."""


def fit_table(
    layout: Layout, mover: Mover, useless: UselessFeatures, *, scores_rows: bool
) -> Model:
    counted = mover.count()
    # Each chunk's labels were checked, but 0 and -1 may lie far apart.
    pl.select(is_labeled(pl.lit(pl.concat(counted.codes)), own_name(layout.label)))
    cells = sorted_cells(layout, pl.concat(counted.cells))

    inputs = Inputs.of(layout) if scores_rows else Inputs([])
    scores_rows &= isinstance(layout.settings.method, Forest)
    options = pickle.dumps(layout.settings.values | {"pool": layout.pools})
    fit = Fit(options, scores_rows, counted.census, cells[CELL])
    del counted
    while wanted := interruptibly(fit.next_pass):
        if isinstance(wanted, Plan):
            sample, has_identical_rows = mover.sample(wanted)
            useless.see(sample)
            interruptibly(partial(fit.add_sample, packed(sample), has_identical_rows))
            del sample
        elif isinstance(wanted, Placer):
            _overlapping(fit.add_placed, mover.place(wanted))
        else:
            plan, examiner, alone = wanted
            for found in mover.examine(_batches(layout, alone.struct.unnest()), plan, examiner):
                fit.add_alone(found)
    useless.warn(stacklevel=4)
    return Model(interruptibly(fit.finish), numbered(cells), inputs)


def sorted_cells(layout: Layout, rows: pl.DataFrame) -> pl.DataFrame:
    """The keys and the hash of each cell that the rows are in."""
    cells = rows.with_columns(hashes(rows, layout.keys))[[*layout.keys, CELL]].unique(CELL)
    return cells.sort(layout.keys) if layout.keys else cells


def numbered(cells: pl.DataFrame) -> pl.DataFrame:
    return cells.with_columns(pl.int_range(len(cells), dtype=pl.UInt32).alias(NUMBER)).drop(CELL)


def _batches(layout: Layout, cells: pl.DataFrame) -> pl.DataFrame:
    """The cells in the order of their hashes, each with the number of its batch."""
    kept = pl.col("rows")
    batch = ((kept.cum_sum() - kept) // layout.batch_rows).rank("dense") - 1
    return cells.sort(CELL).with_columns(batch=batch)


def _overlapping(job: Callable[[T], object], items: Iterable[T]) -> None:
    """Runs a short `job` on each item while the next is made, since it uses only one core."""
    with ThreadPoolExecutor(1) as worker:
        running: Future[object] = worker.submit(lambda: None)
        for item in items:
            running.result()
            running = worker.submit(job, item)
        running.result()


def interruptibly(job: Callable[[], T]) -> T:
    """Ctrl-C can't stop a call into Rust, but it can stop the wait for one.

    An executor would not do: it keeps Python from exiting until its job is done.
    """
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(job())
        except BaseException as error:
            result.set_exception(error)

    worker = threading.Thread(target=run, daemon=True)
    worker.start()
    while worker.is_alive():
        worker.join(0.1)
    return result.result()
