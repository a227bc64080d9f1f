import os
import shutil
import subprocess
import sys
from pathlib import Path

import agreement
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pyspark.ml.functions import array_to_vector
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from simulated import X, repeated, table

import polars_tice as tice
from polars_tice.spark import _rows, _sampling
from polars_tice.tables import layout

SAMPLED = tice.Forest(max_rows=1500)


@pytest.fixture(autouse=True)
def small_batches(spark, monkeypatch):
    """Every partition has several chunks, and units and cells span Spark's own batches."""
    monkeypatch.setattr(layout, "BATCH_VALUES", 0)
    monkeypatch.setattr(layout, "FEWEST_CHUNK_ROWS", 900)
    spark.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", 401)
    yield
    spark.conf.unset("spark.sql.execution.arrow.maxRecordsPerBatch")


def scattered(spark, frame):
    rows = frame.sample(fraction=1, shuffle=True, seed=0).to_arrow()
    return spark.createDataFrame(rows, from_arrow_schema(rows.schema, True)).coalesce(3)


def assert_same(found, expected):
    found = pl.from_arrow(found.toArrow())
    assert_frame_equal(found, expected.cast(found.schema), check_exact=True)


def test_a_model_with_every_column_option_is_the_local_one(spark):
    rng = np.random.default_rng(5)
    frame = table(9000, sites=40).with_columns(
        site=pl.col("site").replace(3, None).clip(0, 20),
        half=pl.int_range(9000) % 2,
        w=rng.uniform(0.5, 2, 9000),
        visits=rng.uniform(1, 1.2, 9000),
        guess=pl.col("x0") + rng.normal(size=9000),
    )
    frame = frame.with_columns(picked=tice.review("s", X, n=300))
    frame = frame.with_columns(truth=pl.when(pl.col("picked").is_not_null()).then("y"))
    options = {"weight": "w", "effort": "visits", "verified": "truth", "review": "picked"}
    options |= {"by": "site", "strata": "half", "score": "guess", "method": SAMPLED, "seed": 3}
    found = tice.spark.fit(scattered(spark, frame), "s", X, **options)
    expected = tice.fit(frame, "s", X, **options)

    assert_frame_equal(found.groups, expected.groups, check_exact=True)
    assert found.total()["status"].item() == "verified"
    assert found.total()["class_prior"].item() == pytest.approx(0.3, abs=0.04)
    scored = [frame.select(model.predict(), model.posterior()) for model in (found, expected)]
    assert_frame_equal(*scored, check_exact=True)


@pytest.mark.parametrize("name", agreement.TOGETHER)
def test_one_group_is_that_of_the_expression(spark, name):
    frame, options = agreement.study(), agreement.TOGETHER[name] | {"method": SAMPLED}
    model = tice.spark.fit(scattered(spark, frame), "s", X, **options)
    agreement.assert_agrees_with_the_expressions(model, frame, options)
    assert model.groups["class_prior"].item() == pytest.approx(0.3, abs=0.06)


@pytest.mark.parametrize(("pool", "most_common"), [(True, 10**6), (False, 10**6), (False, 2)])
def test_identical_rows_are_sampled_as_locally(spark, monkeypatch, pool, most_common):
    monkeypatch.setattr(_sampling, "MOST_COMMON", most_common)
    large = table(9000, sites=2).with_columns(pl.when(pl.col("x0") > 0).then(X.round()).name.keep())
    small = table(600, seed=1).with_columns(site=pl.lit(2, pl.Int64))
    frame = pl.concat([large, small]).with_columns(x_same=1)
    options = {"by": "site", "pool": pool, "method": SAMPLED}
    with pytest.warns(UserWarning, match="'x_same' says nothing") as warned:
        found = tice.spark.estimate_groups(scattered(spark, frame), "s", X, **options)
    assert sum("says nothing" in str(warning.message) for warning in warned) == 1
    with pytest.warns(UserWarning, match="x_same"):
        expected = tice.estimate_groups(frame, "s", X, **options)
    assert expected["class_prior"].null_count() == 0
    assert_same(found, expected)


def test_sampling_comes_before_the_shuffle(spark, monkeypatch):
    shuffled, regrouped = [], _rows.Rows.regrouped

    def counted(rows):
        shuffled.append(rows.frame.count())
        return regrouped(rows)

    monkeypatch.setattr(_rows.Rows, "regrouped", counted)
    rows = scattered(spark, table(9000, sites=2))
    tice.spark.estimate_groups(rows, "s", X, by="site", pool=False, method=SAMPLED)
    assert shuffled == [pytest.approx(2 * SAMPLED.max_rows, rel=0.1)]


@pytest.mark.parametrize("pool", [True, False])
def test_units_are_sampled_whole(spark, pool):
    people = table(3000, sites=2).with_row_index("id").cast({"id": pl.Int64})
    frame = repeated(people, 3).with_columns(
        s=pl.col("s") & pl.col("id").is_first_distinct(), x3=np.random.default_rng(5).random(9000)
    )
    options = {"by": "site", "unit": pl.col("id").hash(), "pool": pool, "method": SAMPLED}
    found = tice.spark.estimate_groups(scattered(spark, frame), "s", X, **options)
    expected = tice.estimate_groups(frame, "s", X, **options)
    assert expected["n_rows"].to_list() == [1500, 1500]
    assert expected["class_prior"].to_list() == pytest.approx([0.3, 0.3], abs=0.08)
    assert_same(found, expected)


def test_columns_of_every_type_and_name(spark, request):
    spark.conf.set("spark.sql.session.timeZone", "+05:30")
    request.addfinalizer(lambda: spark.conf.unset("spark.sql.session.timeZone"))
    frame = table(4000, sites=2).select(
        pl.col("site").cast(str).alias("a.b"),
        pl.when(pl.col("x3") > 0).then(pl.col("x0").round().cast(str)).alias("x `text`"),
        s=pl.col("s") * 2,
        g=pl.col("site"),
        G=pl.lit("one"),
        seen=pl.datetime(2024, 3, pl.col("site") + 1, time_zone="UTC"),
        wall=pl.datetime(2024, 3, 1, pl.col("site")),
        x_day=(pl.col("x1") * 9).cast(int).cast(pl.Date),
        x_price=pl.col("x2").cast(pl.Decimal(9, 2)),
        embedding=pl.concat_list("x0", "x1"),
        x_vector=pl.when(pl.col("x3") < 2).then(pl.concat_arr("x2", "x3")),
    )
    plain = scattered(spark, frame.rename({"G": "upper"}).cast({"x_vector": pl.List(pl.Float64)}))
    vector = F.when(F.col("x_vector").isNotNull(), array_to_vector("x_vector"))
    unused = ["interval 1 year", "make_interval(1, 2, 3)", "map(1, 2)", "parse_json('1')", "null"]
    data = plain.withColumn("x_vector", vector).selectExpr("*", *unused)
    data = data.toDF(*frame.columns, "term", "twice", "twice", "json", "nothing")

    arguments = pl.col("s") == 2, [X, pl.col("embedding").list.to_array(2)]
    by = ["a.b", "g", "G", "seen", "wall", pl.col("g").cast(pl.UInt64).add(2**63).alias("huge")]
    found = tice.spark.estimate_groups(data, *arguments, by=by, pool=False)
    expected = tice.estimate_groups(frame, *arguments, by=by, pool=False)
    assert expected["class_prior"].to_list() == pytest.approx([0.3, 0.3], abs=0.05)
    assert [dtype for _, dtype in found.dtypes[3:5]] == ["timestamp", "timestamp_ntz"]
    assert_same(found, expected)
    with pytest.raises(TypeError, match="column 'term' has"):
        tice.spark.estimate_groups(data, *arguments, by="term")


def test_the_paper_without_keys(spark):
    frame, options = table(2000), {"method": tice.Paper(), "design": "case_control"}
    expected = tice.estimate_groups(frame, "s", X, **options)
    assert expected["class_prior"].item() > 0
    assert_same(tice.spark.estimate_groups(scattered(spark, frame), "s", X, **options), expected)


def test_empty_and_bad_input(spark):
    data = scattered(spark, table(99))
    for by in ("site", None):
        expected = tice.estimate_groups(table(0), "s", X, by=by)
        assert_same(tice.spark.estimate_groups(data.limit(0), "s", X, by=by), expected)
    with pytest.raises(Exception, match='label column "site" holds 2'):
        tice.spark.estimate_groups(data.withColumn("site", F.lit(2)), "site", X)
    with pytest.raises(TypeError, match="must be a Spark DataFrame"):
        tice.spark.fit(table(99), "s", X)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("median", {"labeled": pl.col("x0") > pl.col("x0").median()}),
        ("rank", {"features": X.rank()}),
        ("shift", {"by": pl.col("site").shift()}),
        ("to_physical", {"by": pl.col("site").cast(str).cast(pl.Categorical).to_physical()}),
        ("over", {"weight": pl.len().over("site")}),
        ("score", {"score": tice.score("s", X)}),
    ],
)
def test_expressions_that_depend_on_other_rows_are_refused(spark, name, arguments):
    arguments = {"labeled": "s", "features": X} | arguments
    with pytest.raises(ValueError, match=f"(?s){name}.* depends on other rows"):
        tice.spark.estimate_groups(scattered(spark, table(99)), **arguments)


MOVED = """
import shutil, sys
sys.path.insert(0, "driver")
import polars as pl
import polars_tice as tice
import polars_tice.spark
from pyspark.sql import SparkSession

assert "driver" in tice.__file__
frame = tice.simulate_patients(3000)
features = ["age", tice.fit(frame, "diagnosed", "marker").predict()]
options = {"by": "site", "pool": False}
expected = tice.fit(frame, "diagnosed", features, **options).groups
shutil.move("driver", "gone")
spark = SparkSession.builder.master("local[1]").config(map=CONFIG).getOrCreate()
found = tice.spark.fit(spark.createDataFrame(frame.to_arrow()), "diagnosed", features, **options)
spark.stop()
assert found.groups.equals(expected) and expected["class_prior"].count() == 3
"""


def test_executors_need_not_have_the_drivers_path(spark, tmp_path):
    package = Path(tice.__file__).parent
    shutil.copytree(package, tmp_path / "driver" / package.name)
    names = ["driver.bindAddress", "driver.host", "ui.enabled", "sql.shuffle.partitions"]
    config = {f"spark.{name}": spark.conf.get(f"spark.{name}") for name in names}
    script = MOVED.replace("CONFIG", repr(config))
    environment = os.environ | {"PYTHONPATH": str(package.parent)}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)


def test_executors_with_another_polars_are_refused(spark, monkeypatch):
    data = spark.createDataFrame(table(300).to_arrow())
    monkeypatch.setattr(pl, "__version__", "1.0.0")
    with pytest.raises(Exception, match="Install the driver's version of Polars"):
        tice.spark.fit(data, "s", X)
