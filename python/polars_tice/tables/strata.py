"""Adds up the estimates of a group's strata."""

from __future__ import annotations

import polars as pl

from polars_tice._native import FEWEST_LABELS
from polars_tice.options import Paper
from polars_tice.tables.layout import Layout

# Strata without an estimate are passed over if together they hold less than this share of rows.
NEGLIGIBLE = 0.01
# Strata share features and often a ranking, so their errors don't cancel as independent ones would.
CORRELATION = 0.25


def add_strata(layout: Layout, strata: pl.DataFrame) -> pl.DataFrame:
    """One row for each group, from one for each of its strata."""
    is_single = layout.settings.design == "single"
    rows, labels = pl.col("n_rows"), pl.col("n_labeled")
    # The rows that the prior describes.
    size = rows if is_single else rows - labels
    prior, lower, upper = pl.col("class_prior"), pl.col("lower"), pl.col("upper")
    has_estimate, is_ok = prior.is_not_null(), pl.col("status") == "ok"

    def total(values: pl.Expr, where: pl.Expr) -> pl.Expr:
        return pl.when(where).then(values * size).otherwise(0.0).sum()

    def margin(reach: pl.Expr, where: pl.Expr) -> pl.Expr:
        squares = total(reach**2 * size, where)
        return (1 - CORRELATION) * squares + CORRELATION * total(reach, where) ** 2

    sums = {
        "n_rows": rows.sum(),
        "n_labeled": labels.sum(),
        "size": size.sum(),
        "known": total(pl.lit(1.0), has_estimate),
        "positives": total(prior, has_estimate),
        "squares": total(prior**2, has_estimate),
        "unknown_labels": pl.when(~has_estimate).then(labels if is_single else 0).sum(),
        # Only an `ok` stratum's lower limit is a matter of chance. The others' are bounds.
        "floor": total(prior, is_ok) + total(lower, ~is_ok),
        "down": margin(prior - lower, is_ok),
        "up": margin(upper - prior, has_estimate),
        "overlaps": pl.col("status").is_in(["upper_bound", "no_plateau"]).any(),
        "n_independent": pl.col("n_independent").sum(),
    }
    # Sums of floats must run in one order.
    ordered = strata.sort(layout.keys).lazy()
    summed = ordered.group_by(layout.by).agg(**sums) if layout.by else ordered.select(**sums)
    found = summed.select(*layout.by, *_fields(layout, is_single))
    return found.cast(layout.fields).collect(engine="in-memory")


def _fields(layout: Layout, is_single: bool) -> list[pl.Expr]:
    rows, labels, size, known = map(pl.col, ["n_rows", "n_labeled", "size", "known"])
    unknown, typical = size - known, pl.col("positives") / known
    status = (
        pl.when(labels == 0)
        .then(pl.lit("no_labels"))
        .when(labels == rows)
        .then(pl.lit("all_labeled"))
        .when(labels < FEWEST_LABELS)
        .then(pl.lit("too_few_labels"))
        .when(unknown >= NEGLIGIBLE * size)
        .then(pl.lit("incomplete_strata"))
        .when("overlaps")
        .then(pl.lit("upper_bound" if isinstance(layout.settings.method, Paper) else "no_plateau"))
        .otherwise(pl.lit("ok"))
    )
    has_estimate = (unknown < NEGLIGIBLE * size) & ((labels >= FEWEST_LABELS) | (labels == rows))
    guess = pl.max_horizontal(unknown * typical, "unknown_labels")
    positives = pl.when(has_estimate).then(pl.col("positives") + guess)
    least = labels / rows if is_single else pl.lit(0.0)
    prior = (positives / size).clip(least, 1)
    hidden = (positives - labels if is_single else positives).clip(0, rows - labels)

    # Another sample would also hold another mix of the strata.
    mix = layout.settings.z**2 * (pl.col("squares") - known * typical**2).fill_nan(0).clip(0)
    lower = ((pl.col("floor") - (pl.col("down") + mix).sqrt()) / size).fill_nan(0).clip(0, 1)
    upper = ((pl.col("positives") + unknown + (pl.col("up") + mix).sqrt()) / size).fill_nan(1)
    has_limits = pl.lit(not isinstance(layout.settings.method, Paper))
    return [
        prior.alias("class_prior"),
        pl.when(has_limits).then(pl.min_horizontal(lower, prior)).alias("lower"),
        pl.when(has_limits).then(pl.max_horizontal(upper, prior).clip(0, 1)).alias("upper"),
        pl.when(is_single).then((labels / positives).clip(0, 1)).alias("label_frequency"),
        pl.when(rows > labels).then(hidden / (rows - labels)).alias("unlabeled_prior"),
        hidden.alias("hidden_positives"),
        rows,
        labels,
        pl.col("n_independent"),
        status.alias("status"),
    ]
