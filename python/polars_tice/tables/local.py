"""`estimate_groups`: count, sample, regroup into batches, estimate."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, nullcontext
from functools import partial
from typing import TYPE_CHECKING

import polars as pl

from polars_tice._frames import Source, saved
from polars_tice.options import Options, flag
from polars_tice.tables.batch import estimate_batch
from polars_tice.tables.layout import Layout, own_name
from polars_tice.tables.progress import Progress
from polars_tice.tables.sampling import GROUP, Sampler, count_groups
from polars_tice.tables.spill import PART, Spill
from polars_tice.tables.strata import add_strata
from polars_tice.tables.useless import UselessFeatures

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from polars_tice._query import Column, Features


def estimate_groups(
    data: object,
    labeled: Column,
    features: Features = (),
    *,
    by: Features | None = None,
    strata: Features | None = None,
    pool: bool = True,
    progress: bool | None = None,
    **options: Unpack[Options],
) -> pl.DataFrame:
    """Estimate every group of a table of any size, letting small groups learn from the others.

    The result has the `by` columns, sorted, and then the fields of `estimate`. Memory grows with
    the number of groups and not with the number of rows.

    Parameters
    ----------
    data
        A DataFrame, a LazyFrame, or anything that exports Arrow (pyarrow, pandas, DuckDB).
        A LazyFrame is read more than once, and must give the same rows each time.
    labeled, features, **options
        As in `estimate`. Expressions are evaluated on the whole table, as in `select`.
    by
        The columns that make the groups. Without them the result has one row.
    strata
        Columns that labelling depends on. Each stratum gets its own label frequency, and the
        positives are added up.
    pool
        Share a ranking between groups. Each still has its own label frequency and prior.
        `Paper` has no ranking to share, and a given `score` is shared already.
    progress
        Show a bar. By default it appears on long runs in a terminal or notebook.

    Examples
    --------
    >>> patients = tice.simulate_patients()
    >>> found = tice.estimate_groups(patients, "diagnosed", ["age", "marker"], by="site")
    >>> found["class_prior"].round(2).to_list()
    [0.14, 0.3, 0.45]
    """
    bar = Progress(None if progress is None else flag("progress", progress))
    source = Source(data, verbatim=[labeled, by, strata, *options.values()])
    layout = Layout(source.schema, labeled, features, by, strata, pool, options)
    table = source.scan(layout.projection).select(layout.projection)
    table = table.select(layout.keys + layout.inputs)
    useless, found = UselessFeatures(layout), []
    with saved(table) if source.is_stream else nullcontext(table) as table, closing(bar):
        for rows in _batches(layout, table, bar):
            useless.see(rows)
            found.append(_interruptibly(partial(estimate_batch, layout, rows)))
    for message in useless.messages():
        warnings.warn(message, stacklevel=2)
    return finish(layout, pl.concat(found))


def finish(layout: Layout, found: pl.DataFrame) -> pl.DataFrame:
    """The user's result, from the estimates of all strata of some groups."""
    if layout.strata:
        found = add_strata(layout, found)
    if layout.by:
        found = found.sort(layout.by)
    return found.rename({name: own_name(name) for name in layout.by})


def _interruptibly(job: Callable[[], pl.DataFrame]) -> pl.DataFrame:
    """Ctrl-C can't stop a plugin call, but it can stop the wait for one.

    An executor would not do: it keeps Python from exiting until its job is done.
    """
    result: Future[pl.DataFrame] = Future()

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


def _batches(layout: Layout, table: pl.LazyFrame, bar: Progress) -> Iterator[pl.DataFrame]:
    """Whole groups or their samples, a bounded number of rows at a time."""
    small = min(layout.batch_rows, layout.max_rows or layout.batch_rows)
    if table.select(layout.label).head(small + 1).select(pl.len()).collect().item() <= small:
        yield from bar.track("estimating", [table.collect()], 1)
        return
    bar.draw("counting", 0)
    counts = count_groups(layout, table)
    sizes = counts["n_rows"].clip(0, layout.max_rows)
    # Batches are ranges of the groups' hashes. They are equally full, so that none is left with
    # too few rows to learn from.
    n_rows = int(sizes.sum())
    n_batches = -(-n_rows // layout.batch_rows)
    batch = (sizes.cum_sum() - sizes // 2 - 1) * n_batches // n_rows
    starts = counts[GROUP].filter(batch.is_first_distinct())

    sampler = Sampler(layout, table, counts, bar)
    with closing(Spill(n_batches)) as spill:
        spill.add(
            rows.with_columns(starts.search_sorted(rows[GROUP], "right").alias(PART)).drop(GROUP)
            for rows in sampler.sample()
        )
        for rows in bar.track("estimating", spill.parts(), n_rows):
            yield sampler.with_totals(rows)
