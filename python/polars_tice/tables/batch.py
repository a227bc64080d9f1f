"""Estimates for a batch of whole groups that fits in memory."""

from __future__ import annotations

import polars as pl

from polars_tice.tables.layout import TOTALS, Layout, own_name

# A group with this many labels learns a ranking at least as good as the shared one.
SELF_SUFFICIENT_LABELS = 5_000


def estimate_batch(layout: Layout, rows: pl.DataFrame) -> pl.DataFrame:
    """The layout's keys and the fields of `estimate`. Sampled groups carry their `TOTALS`."""
    inputs = layout.inputs + [name for name in TOTALS.values() if name in rows.columns]
    if layout.pools and _gains_from_pooling(layout, rows):
        # Identical rows in different groups would otherwise get each other's scores by row order.
        rows = rows.sort(layout.keys)
        rows = rows.with_columns(_pooled_score(layout).alias("score:"))
        inputs.append("score:")
    estimate = layout.query.per_group("estimate", [pl.col(inputs)])
    lazy = rows.lazy()
    found = lazy.group_by(layout.keys).agg(estimate) if layout.keys else lazy.select(estimate)
    return found.unnest("estimate").collect(engine="in-memory")


def _gains_from_pooling(layout: Layout, rows: pl.DataFrame) -> bool:
    if not layout.keys:
        return False
    labels = (
        rows.select(pl.col(layout.keys), layout.is_labeled)
        .group_by(layout.keys)
        .sum()[layout.label]
    )
    return len(labels) > 1 and (labels < SELF_SUFFICIENT_LABELS).any()


def _pooled_score(layout: Layout) -> pl.Expr:
    columns = [pl.col(layout.label), pl.col(layout.features)]
    if layout.unit is not None:
        # One id in two groups may be two patients or one, so they are scored apart
        # but held out together.
        family = pl.col(layout.unit).alias(f"family:{own_name(layout.unit)}")
        columns += [layout.key(pl.col(layout.unit)).alias("unit:"), family]
    return layout.query.per_row("score", columns)
