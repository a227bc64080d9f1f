import polars as pl
import pytest
from polars.testing import assert_frame_equal
from simulated import X, by_site, repeated, table

import polars_tice as tice

SAMPLED = tice.Forest(max_rows=3000)


@pytest.fixture
def on_spark(spark):
    def run(frame, labeled="s", features=X, **options):
        data = spark.createDataFrame(frame.to_arrow()).repartition(3)
        return pl.from_arrow(
            tice.spark.estimate_groups(data, labeled, features, **options).toArrow()
        )

    return run


@pytest.mark.parametrize(
    "options",
    [
        {"by": "a.b", "pool": False},
        {"by": "a.b", "method": tice.Paper()},
        {"by": ["a.b", "half"]},
        {"by": "a.b", "strata": "half", "design": "case_control"},
        {},
    ],
)
def test_equals_the_local_result(on_spark, options):
    frame = table(6000, sites=5).with_columns(
        pl.col("site").replace(3, None).cast(str).alias("a.b"),
        pl.when(pl.col("x3") > 0).then(pl.col("x0").round().cast(str)).alias("x `text`"),
        x_day=(pl.col("x1") * 9).cast(int).cast(pl.Date),
        x_list=pl.col("x2").cast(pl.Decimal(9, 2)),
        half=pl.int_range(6000) % 2,
        s=pl.col("s") * 2,
    )
    label = pl.col("s") == 2
    expected = tice.estimate_groups(frame, label, X, **options)
    assert_frame_equal(on_spark(frame, label, **options), expected, check_exact=True)


@pytest.mark.parametrize("unit", [None, "id"])
def test_oversized_groups_are_sampled_and_counted_exactly(on_spark, unit):
    rows = pl.concat(
        [table(40_000, c=0.1), table(2000, seed=1).with_columns(site=1)], how="vertical_relaxed"
    )
    frame = rows.with_columns(id=pl.int_range(pl.len()))
    if unit:
        frame = repeated(frame, 2).with_columns(s=pl.col("s") & pl.col("id").is_first_distinct())
    found = on_spark(frame, by="site", method=SAMPLED, unit=unit)
    assert_frame_equal(
        found.select("n_rows", "n_labeled"), by_site(rows).select("n_rows", "n_labeled")
    )
    assert found["class_prior"].to_list() == pytest.approx([0.3, 0.3], abs=0.05)


def test_sampling_comes_before_the_shuffle(spark, capsys):
    data = spark.createDataFrame(table(9000).to_arrow())
    tice.spark.estimate_groups(data, "s", X, by="site", method=SAMPLED).explain()
    plan = capsys.readouterr().out
    assert plan.count("Exchange hashpartitioning") == 1
    assert plan.index("Exchange hashpartitioning") < plan.index("rand(")


def test_empty_and_bad_input(on_spark):
    assert (
        on_spark(table(0), by="site").schema
        == tice.estimate_groups(table(0), "s", X, by="site").schema
    )
    assert on_spark(table(0))["status"].to_list() == ["no_labels"]
    with pytest.raises(Exception, match='label column "s" holds 2'):
        on_spark(table(99).with_columns(s=pl.col("s") + 1))
