"""`estimate_groups` and `fit` for Spark, with the same bits as on one machine."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from polars_tice._extras import needs_extra
from polars_tice.options import Options, flag, spelled_out
from polars_tice.tables.fitting import fit_table
from polars_tice.tables.layout import Layout
from polars_tice.tables.useless import UselessFeatures

with needs_extra("spark"):
    from pyspark.sql import DataFrame

    from polars_tice.spark._columns import Table, to_spark
    from polars_tice.spark._mover import SparkMover

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from polars_tice._query import Column, Features
    from polars_tice.model import Model

__all__ = ["estimate_groups", "fit"]


@spelled_out
def estimate_groups(
    data: DataFrame,
    labeled: Column,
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
    model = _fit(data, labeled, features, by, strata, pool, progress, options, False)
    return to_spark(model.groups, data.sparkSession)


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
    return _fit(data, labeled, features, by, strata, pool, progress, options, True)


def _fit(
    data: DataFrame,
    labeled: Column,
    features: Features,
    by: Features | None,
    strata: Features | None,
    pool: bool,
    progress: bool | None,
    options: Mapping[str, Any],
    scores_rows: bool,
) -> Model:
    if not isinstance(data, DataFrame):
        raise TypeError(f"data must be a Spark DataFrame, not {type(data).__name__}")
    if progress is not None:
        flag("progress", progress)
    table = Table(data)
    layout = Layout(table.schema, labeled, features, by, strata, pool, options)
    useless = UselessFeatures(layout)
    with SparkMover(layout, table, useless) as mover:
        return fit_table(layout, mover, useless, scores_rows=scores_rows)
