"""`estimate_groups` and `fit` for Spark, with the same bits as on one machine."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from polars_tice._extras import needs_extra
from polars_tice._query import as_labels
from polars_tice.options import Options, flag, spelled_out
from polars_tice.tables.fitting import fit_table
from polars_tice.tables.labels import Labels, are_many, estimate_labels, refuse_many
from polars_tice.tables.layout import Layout
from polars_tice.tables.progress import Progress
from polars_tice.tables.useless import UselessFeatures

with needs_extra("spark"):
    from pyspark.sql import DataFrame

    from polars_tice.spark._columns import Table, to_spark
    from polars_tice.spark._mover import SparkMover, SparkTable

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from polars_tice._query import Column, Features, Labeled
    from polars_tice.model import Model

__all__ = ["estimate_groups", "fit"]


@spelled_out
def estimate_groups(
    data: DataFrame,
    labeled: Labeled,
    features: Features = (),
    *,
    by: Features | None = None,
    strata: Features | None = None,
    pool: bool = True,
    progress: bool | None = None,
    **options: Unpack[Options],
) -> DataFrame:
    """Estimate every group of a Spark DataFrame, as `tice.estimate_groups` does locally.

    Columns are names, Polars selectors or Polars expressions that work row by row. An ML vector
    is an array, and timestamps are in UTC. The call reads `data` several times, and it must give
    the same rows each time. `progress` is left to Spark's own bar.

    Returns
    -------
    DataFrame
        A Spark DataFrame of the `by` columns and the fields of `estimate`.
    """
    table, label = _table(data, progress), as_labels(labeled)
    if are_many(table.schema, label):
        labels = Labels(table.schema, label, features, by, strata, pool, options)
        found = estimate_labels(labels, SparkTable(table), Progress(show=False))
    else:
        found = _fit(table, label, features, by, strata, pool, options, False).groups
    return to_spark(found, data.sparkSession)


@spelled_out
def fit(
    data: DataFrame,
    labeled: Column,
    features: Features = (),
    *,
    by: Features | None = None,
    strata: Features | None = None,
    pool: bool = True,
    progress: bool | None = None,
    **options: Unpack[Options],
) -> Model:
    """Fit the `Model` that `tice.fit` would. The arguments are those of `estimate_groups`.

    Returns
    -------
    Model
        An ordinary model, on the driver.
    """
    table, label = _table(data, progress), as_labels(labeled)
    refuse_many(table.schema, label)
    return _fit(table, label, features, by, strata, pool, options, True)


def _table(data: DataFrame, progress: bool | None) -> Table:
    if not isinstance(data, DataFrame):
        raise TypeError(f"data must be a Spark DataFrame, not {type(data).__name__}")
    if progress is not None:
        flag("progress", progress)
    return Table(data)


def _fit(
    table: Table,
    labeled: Column,
    features: Features,
    by: Features | None,
    strata: Features | None,
    pool: bool,
    options: Mapping[str, Any],
    scores_rows: bool,
) -> Model:
    layout = Layout(table.schema, labeled, features, by, strata, pool, options)
    useless = UselessFeatures(layout)
    with SparkMover(layout, table, useless) as mover:
        return fit_table(layout, mover, useless, scores_rows=scores_rows)
