"""`estimate_groups` for Spark. Spark counts, samples and regroups, and Polars estimates."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

import polars as pl
import polars.selectors as cs

from polars_tice._extras import needs_extra
from polars_tice._native import ROWS_PER_UNIT
from polars_tice._query import Column, Features
from polars_tice.options import Options, flag
from polars_tice.tables.batch import estimate_batch
from polars_tice.tables.layout import TOTALS, Layout, own_name
from polars_tice.tables.local import finish
from polars_tice.tables.sampling import LABELED, RATE, class_rates, most_units

with needs_extra("spark"):
    import pyarrow as pa
    from pyspark.sql import DataFrame
    from pyspark.sql import functions as F
    from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
    from pyspark.sql.types import StructType

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["estimate_groups"]
Job = Callable[[pl.DataFrame], pl.DataFrame]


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

    Columns are names, Polars selectors or Polars expressions that work row by row. The call runs
    a job that counts the groups, and returns a lazy result. `progress` is left to Spark's own bar.
    """
    if not isinstance(data, DataFrame):
        raise TypeError(f"data must be a Spark DataFrame, not {type(data).__name__}")
    if progress is not None:
        flag("progress", progress)
    schema = _to_polars(to_arrow_schema(data.schema).empty_table()).schema
    layout = Layout(schema, labeled, features, by, strata, pool, options)
    rows = _project(data, layout, schema)

    counts = rows.groupBy(*map(_column, layout.keys)).agg(*_counts()).cache()
    most_rows = layout.max_rows or 2**62
    n_rows = counts.agg(F.sum(F.least("n_rows", F.lit(most_rows)))).collect()[0][0]
    oversized = counts.where(F.col("n_rows") > most_rows).toArrow()
    counts.unpersist()
    if not n_rows:
        empty = finish(layout, estimate_batch(layout, pl.DataFrame(schema=layout.schema)))
        return data.sparkSession.createDataFrame(_for_spark(empty).to_arrow())
    if oversized.num_rows:
        rows = _cut_down(layout, rows, oversized)

    n_batches = n_rows // layout.batch_rows + 1
    like = pl.DataFrame(schema={key: layout.schema[key] for key in layout.keys} | layout.fields)
    found = _by_batch(rows, layout.keys, n_batches, partial(estimate_batch, layout), like)
    if layout.strata:
        found = _by_batch(
            found, layout.by, n_batches, partial(finish, layout), finish(layout, like)
        )
    names = [own_name(key) for key in layout.by]
    # `orderBy` would run the estimates twice, the first time to learn the keys' ranges.
    found = found.toDF(*names, *layout.fields).repartition(1)
    return found.sortWithinPartitions(*map(_column, names)) if names else found


def _project(data: DataFrame, layout: Layout, schema: pl.Schema) -> DataFrame:
    """The layout's columns and `LABELED`. Only the columns that they are made from are read."""
    wanted = layout.keys + layout.inputs
    sources: set[str] = set()
    for expr in layout.projection:
        is_selector = expr.meta.has_multiple_outputs()
        names = pl.LazyFrame(schema=schema).select(expr).collect_schema() if is_selector else []
        selected = set(map(own_name, set(names).intersection(wanted)))
        # A selector that renames its columns no longer says which they were.
        sources |= {*expr.meta.root_names(), *(selected if selected <= set(schema) else schema)}
    # Selectors must see the columns that they were resolved on.
    whole = [
        pl.col(name) if name in sources else pl.lit(None, dtype).alias(name)
        for name, dtype in schema.items()
    ]

    def project(rows: pl.DataFrame) -> pl.DataFrame:
        labels = layout.is_labeled.alias(LABELED)
        projected = rows.lazy().select(whole).select(layout.projection).select(*wanted, labels)
        return projected.collect(engine="in-memory")

    needed = data.select(*(_column(name) for name in schema if name in sources))
    plain, run, output = _on_arrow(needed, project, project(pl.DataFrame(schema=schema)))
    return plain.mapInArrow(
        lambda batches: (out for batch in batches for out in run(batch).to_batches()), output
    )


def _counts() -> list[Any]:
    return [F.count("*").alias("n_rows"), F.count_if(LABELED).alias("n_labeled")]


def _cut_down(layout: Layout, rows: DataFrame, oversized: pa.Table) -> DataFrame:
    """Samples the oversized groups where their rows lie, so that only the samples are shuffled."""
    spark, seed = rows.sparkSession, layout.settings.seed
    counts, most = oversized, pl.lit(layout.max_rows)
    if layout.unit is not None:
        keys = [_column(key) for key in layout.keys]
        large = _attach(rows, spark.createDataFrame(oversized), layout.keys).where("n_rows > 0")
        by_unit = large.groupBy(*keys, _column(layout.unit))
        units = by_unit.agg(F.max(LABELED).alias(LABELED), F.count("*").alias("size"))
        used = F.sum(F.least("size", F.lit(ROWS_PER_UNIT))).alias("used")
        counts = units.groupBy(*keys).agg(*_counts(), used).toArrow()
        most = most_units(layout)
    rates = class_rates(_to_polars(counts), most).drop("used", strict=False).rename(TOTALS)
    plan = spark.createDataFrame(rates.to_arrow())
    if layout.unit is None:
        rows = _attach(rows, plan, [*layout.keys, LABELED])
        return rows.where(F.rand(seed) < F.coalesce(RATE, F.lit(1.0)))

    unit = _column(layout.unit)
    # Rows without a unit stay, for the plugin to refuse.
    is_kept = (F.abs(F.xxhash64(unit, F.lit(seed)) / 2.0**63) <= F.col(RATE)) | unit.isNull()
    kept = _attach(units, plan, [*layout.keys, LABELED]).where(is_kept)
    kept = kept.select(
        *keys, unit, F.col(LABELED).alias("any"), (ROWS_PER_UNIT / F.col("size")).alias(RATE)
    )
    totals = plan.where(F.col(LABELED)).drop(LABELED, RATE)
    rows = _attach(_attach(rows, totals, layout.keys), kept, [*layout.keys, layout.unit])
    rows = rows.where(F.col(TOTALS["n_rows"]).isNull() | (F.rand(seed) < F.col(RATE)))
    # A unit stays labelled even if its labelled rows are dropped.
    return rows.withColumn(layout.label, F.coalesce("any", LABELED))


def _attach(rows: DataFrame, small: DataFrame, on: list[str]) -> DataFrame:
    """A left join that shuffles nothing, and in which null keys match."""
    copies = {name: f"on{index}" for index, name in enumerate(on)}
    small = small.toDF(*(copies.get(name, name) for name in small.columns))
    matches = (_column(name).eqNullSafe(F.col(copy)) for name, copy in copies.items())
    condition = reduce(lambda a, b: a & b, matches, F.lit(True))
    return rows.join(F.broadcast(small), condition, "left").drop(*copies.values())


def _by_batch(
    rows: DataFrame, keys: list[str], n_batches: int, job: Job, like: pl.DataFrame
) -> DataFrame:
    """Runs `job` on batches of whole groups. Its results have the columns of `like`."""
    batch = F.pmod(F.xxhash64(F.lit(0), *map(_column, keys)), F.lit(n_batches))
    plain, run, output = _on_arrow(
        rows.withColumn("batch:", batch), lambda part: job(part.drop("batch:")), like
    )
    return plain.groupBy(plain.columns[-1]).applyInArrow(run, output)


def _on_arrow(
    rows: DataFrame, job: Job, like: pl.DataFrame
) -> tuple[DataFrame, Callable[[Any], pa.Table], StructType]:
    """`rows` under plain names, `job` as a function of Arrow tables, and its output's schema."""
    output = from_arrow_schema(_for_spark(like).to_arrow().schema, prefer_timestamp_ntz=True)
    names, schema = rows.columns, to_arrow_schema(output)

    def run(table: Any) -> pa.Table:
        return _for_spark(job(_to_polars(table.rename_columns(names)))).to_arrow().cast(schema)

    # PySpark's Arrow functions read a dot or a backtick in a column's name as syntax.
    return rows.toDF(*(f"c{index}" for index in range(len(names)))), run, output


def _to_polars(rows: Any) -> pl.DataFrame:
    return pl.DataFrame(pl.from_arrow(rows))


def _for_spark(rows: pl.DataFrame) -> pl.DataFrame:
    """Spark has no unsigned or categorical types."""
    return rows.cast({cs.unsigned_integer(): pl.Int64, cs.categorical() | cs.enum(): pl.String})


def _column(name: str) -> Any:
    """A column by its exact name, whatever dots or backticks that holds."""
    return F.col("`" + name.replace("`", "``") + "`")
