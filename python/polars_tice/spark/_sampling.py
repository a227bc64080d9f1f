"""Applies a plan where the rows lie.

A plan must know how many identical rows came before each one. That matters only for rows that
are common, so the priorities are counted first, and only those rows are brought together.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import polars as pl
from pyspark.sql import functions as F

from polars_tice._native import Plan
from polars_tice.spark._rows import KEY, ROW, Rows
from polars_tice.tables.layout import packed

# The executors are told up to this many common priorities. If there are more, any may be common.
MOST_COMMON = 1_000_000
# How many identical rows of its chunk a row stands for.
COPIES = "copies"

_PRIORITY = pl.col("priority")
# Other rows are kept or dropped whatever came before them.
_IS_DRAWN = _PRIORITY.is_between(0, float("inf"), "left")


def sampled(rows: Rows, plan: Plan, *, draws_rows: bool) -> tuple[Rows, bool]:
    """As `Mover.sample`. `draws_rows` is false if the plan keeps only whole units or cells."""
    if plan.keeps_all:
        return rows, False
    common = _common(rows, plan) if draws_rows else pl.Series(dtype=pl.Float64)
    if common is not None and common.is_empty():
        return rows.pick(lambda chunk, _: [_drawn(plan, chunk).filter("kept")]), False
    candidates = rows.pick(partial(_candidates, plan, common), KEY, COPIES)
    return candidates.regrouped().pick(partial(_thinned, plan, rows.chunk_rows)), True


def _drawn(plan: Plan, rows: pl.DataFrame) -> pl.DataFrame:
    """Each `ROW`'s `priority`, and whether it is `kept` if it is the first of its kind."""
    first = pl.zeros(len(rows), pl.UInt64, eager=True)
    return pl.DataFrame(list(plan.sample(packed(rows), first))).with_row_index(ROW)


def _common(rows: Rows, plan: Plan) -> pl.Series | None:
    """The priorities of which a later copy may be kept, unless they are too many."""
    drawn = rows.map(
        lambda chunk: _drawn(plan, chunk).select(_PRIORITY.filter(_IS_DRAWN)), "priority double"
    )
    counts = drawn.groupBy("priority").count()
    common = counts.where(F.col("count") > F.greatest("priority", F.lit(1.0)))
    found = pl.Series(common.limit(MOST_COMMON + 1).toArrow()["priority"])
    return found if len(found) <= MOST_COMMON else None


def _candidates(
    plan: Plan, common: pl.Series | None, rows: pl.DataFrame, _: pl.DataFrame
) -> Iterator[pl.DataFrame]:
    """One row for each kind that may be kept, so that no task gets all copies of a common row."""
    is_common = _IS_DRAWN if common is None else _PRIORITY.is_in(common.implode())
    found = _drawn(plan, rows).filter(pl.col("kept") | is_common)
    bits = pl.Series(found["priority"].to_numpy().view("int64"))
    # Rows that are always kept share a priority without being identical.
    key = pl.when(_IS_DRAWN).then(bits).otherwise(-1 - pl.col(ROW).cast(pl.Int64))
    yield found.group_by(key.alias(KEY)).agg(pl.col(ROW).first(), pl.len().alias(COPIES))


def _thinned(
    plan: Plan, size: int, rows: pl.DataFrame, tags: pl.DataFrame
) -> Iterator[pl.DataFrame]:
    """Puts each candidate's copies through the plan, `size` at a time."""
    ends = tags[COPIES].cum_sum()
    starts = tags.select((ends - pl.col(COPIES)).alias("start"), KEY)
    first = starts.select(pl.col("start").min().over(KEY)).to_series()
    for start in range(0, ends[-1], size):
        copy = pl.int_range(start, min(start + size, ends[-1]), eager=True)
        row = ends.search_sorted(copy, "right")
        is_kept, _ = plan.sample(packed(rows[row]), (copy - first[row]).cast(pl.UInt64))
        yield row.filter(is_kept).to_frame(ROW)
