"""Other libraries' tables give what the same rows give in Polars."""

import subprocess
import sys
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import polars.selectors as cs
import pyarrow as pa
import pytest

import polars_tice as tice
from polars_tice._frames import Source, used_columns

ROWS = tice.simulate_patients().select("diagnosed", "age", "marker", "site").gather_every(10)
N = len(ROWS)
IN_INDIA = pd.to_datetime(["2020-03-01T08:00+05:30", None])


def awkward_pandas():
    frame = ROWS.to_pandas().assign(
        odd=[1] * (N - 1) + ["a"], things=[object()] * N, z=1j, huge=[2**200] * N
    )
    twice = pd.DataFrame(np.zeros((N, 2)), columns=["twice", "twice"])
    return pd.concat([frame, twice], axis=1)


def awkward_arrow():
    terms = pa.array([(1, 2, 3)] * N, pa.month_day_nano_interval())
    nested = pa.StructArray.from_arrays([terms], ["term"])
    zoned = pa.array([[0]] * N, pa.list_(pa.timestamp("s", "-03:30")))
    rows = ROWS.to_arrow().append_column("odd", terms).append_column("nested", nested)
    for dtype in [
        pa.timestamp("us", "UTC+01:00"),
        pa.list_(pa.timestamp("us", "IST")),
        pa.decimal128(5, -2),
        pa.list_(pa.decimal128(5, 7)),
        pa.struct([("a", pa.int8()), ("a", pa.int8())]),
    ]:
        # Selectors of numbers would pick a decimal.
        dtype = pa.struct([("in", dtype)]) if pa.types.is_decimal(dtype) else dtype
        rows = rows.append_column(str(dtype), pa.nulls(N, dtype))
    return rows.append_column("zoned", zoned)


def awkward_duckdb():
    odd = "union_value(a := 1) as odd, [interval 1 month] as nested, error('read')::text as unread"
    return duckdb.from_arrow(ROWS.to_arrow()).project(f"*, {odd}")


class OneShot:
    def __init__(self):
        self.readers = [awkward_arrow().to_reader(500)]

    def __arrow_c_stream__(self, requested_schema=None):
        return self.readers.pop().__arrow_c_stream__(requested_schema)


TABLES = pytest.mark.parametrize("make", [awkward_pandas, awkward_arrow, awkward_duckdb, OneShot])


@TABLES
@pytest.mark.parametrize("features", [["age", "marker"], cs.numeric().name.to_uppercase()])
def test_unused_columns_do_not_matter(make, features, capfd):
    found = tice.estimate_groups(make(), "diagnosed", features, by="site")
    assert found["class_prior"].is_not_null().all()
    assert found.equals(tice.estimate_groups(ROWS, "diagnosed", features, by="site"))
    assert not capfd.readouterr().err


@TABLES
@pytest.mark.parametrize("feature", ["odd", pl.col("odd").is_null()])
def test_a_used_column_that_cannot_be_read_is_named(make, feature):
    with pytest.raises((TypeError, pl.exceptions.PolarsError), match="odd"):
        tice.estimate_groups(make(), "diagnosed", ["age", feature])


@pytest.mark.parametrize(
    ("expr", "used"),
    [
        (cs.float().name.map(str.upper), ["b"]),
        (pl.sum_horizontal(cs.numeric()), ["a", "b"]),
        (pl.nth(2), ["c"]),
        (pl.col("b").get(7).over("a"), ["a", "b"]),
        (pl.all(), ["a", "b", "c"]),
    ],
)
def test_used_columns(expr, used):
    schema = pl.Schema({"a": pl.Int64, "b": pl.Float64, "c": pl.String})
    assert used_columns(schema, [expr]) == used


@pytest.mark.parametrize(
    ("column", "values"),
    [
        (pd.Categorical([7, None, 3]), ["7", None, "3"]),
        (pd.Categorical([7, None, 3], ordered=True), [7, None, 3]),
        (pd.cut([1, np.nan, 3], [0, 2, 4]), ["(0, 2]", None, "(2, 4]"]),
        ([None, UUID(int=1)], [None, str(UUID(int=1))]),
        (IN_INDIA, [IN_INDIA[0], None]),
        ([Decimal(2**130), None], [2.0**130, None]),
        (pd.array([True, None, False]), [True, None, False]),
        (pd.arrays.SparseArray([0.0, np.nan, 2.0]), [0, None, 2]),
        (np.array([1, None, 2.5], object), [1, None, 2.5]),
        (np.array(["a", np.nan, None], object), ["a", None, None]),
        (pd.PeriodIndex(["2020-03", None], freq="M"), [pd.Timestamp("2020-03-01"), None]),
        (np.array(["2020-03-01", "NaT"], "M8[s]"), [pd.Timestamp("2020-03-01"), None]),
    ],
)
def test_pandas_columns_keep_their_meaning(column, values):
    source = Source(pd.DataFrame({0: column}))
    found = source.scan([pl.all()]).collect()
    assert found.schema == source.schema
    assert found["0"].to_list() == values


def test_arrow_types_that_polars_lacks_become_the_nearest():
    prices = pa.array([Decimal("2.5"), None], pa.decimal256(76, 38))
    hundreds = pa.array([Decimal(300), None], pa.decimal128(5, -2))
    source = Source(pa.table({"seen": pa.array(IN_INDIA), "price": prices, "n": hundreds}))
    found = source.scan([pl.all()]).collect()
    assert found.schema == source.schema
    assert found.rows() == [(IN_INDIA[0], 2.5, 300), (None, None, None)]


def test_duckdb_intervals_are_durations():
    stay = "timestamp '2020-03-03 06:00' - timestamp '2020-03-01'"
    source = Source(duckdb.sql(f"select 1 as id, unnest([{stay}, interval 1 month, null]) as stay"))
    found = source.scan([pl.all()]).collect()
    assert found.schema == source.schema
    assert found["stay"].to_list() == [timedelta(hours=54), timedelta(days=30), None]


@pytest.mark.parametrize("convert", [pl.DataFrame.clone, pl.DataFrame.to_pandas])
def test_keys_may_come_from_a_generator(convert):
    found = tice.estimate_groups(convert(ROWS), "diagnosed", "marker", by=iter(["site"]))
    assert found.equals(tice.estimate_groups(ROWS, "diagnosed", "marker", by="site"))


def test_a_pandas_index_is_read_only_if_it_is_named():
    frame = ROWS.to_pandas().rename_axis("row").set_index("site", append=True)
    found = tice.estimate_groups(frame, "diagnosed", cs.numeric(), by="site")
    assert found.equals(tice.estimate_groups(ROWS, "diagnosed", cs.numeric(), by="site"))


@pytest.mark.parametrize("by", ["year", pl.col(["year", "site"]), cs.starts_with("ye")])
def test_pandas_categories_keep_their_values_as_keys_and_labels(by):
    frame = ROWS.to_pandas().assign(year=2020 + np.arange(N) % 2)
    frame = frame.astype({"diagnosed": int}).astype({"year": "category", "diagnosed": "category"})
    found = tice.estimate_groups(frame, "diagnosed", ["age", "marker"], by=by)
    assert found["year"].unique().sort().to_list() == [2020, 2021]
    assert found["n_labeled"].sum() == ROWS["diagnosed"].sum()


def test_pandas_and_duckdb_need_no_pyarrow():
    program = """
import sys
sys.modules["pyarrow"] = None
import duckdb, pandas as pd, polars as pl
from polars_tice._frames import Source
frame = pd.DataFrame({"t": ["a", None], "n": pd.array([1, None]), "odd": [1, "a"]})
frame["d"] = pd.to_datetime(["2020-03-01", None])
for data in frame, duckdb.sql("select *, interval 1 day from frame"):
    rows = Source(data).scan([pl.col("t", "n", "d")]).select("t", "n", pl.col("d").dt.year())
    assert rows.collect().rows() == [("a", 1, 2020), (None, None, None)]
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("how", ["inner", "left", "outer", "semi"])
def test_a_duckdb_join_has_the_columns_that_it_shows(how):
    rows, db = ROWS.with_row_index("id"), duckdb.connect()
    left = db.from_arrow(rows.select("age", "id").to_arrow()).set_alias("a")
    right = db.from_arrow(rows.select("id", "marker", "diagnosed").to_arrow()).set_alias("b")
    for joined in (left.join(right, "id", how), left.join(right, "id", how).filter("age > 40")):
        found = Source(joined).scan([pl.all()]).collect()
        assert found.sort("id").equals(joined.pl().sort("id"))


@pytest.mark.parametrize(("zone", "read_as"), [("IST", "UTC"), ("Asia/Kolkata", "Asia/Kolkata")])
def test_duckdb_instants_are_read_in_any_zone(zone, read_as, capfd):
    db = duckdb.connect()
    db.sql(f"set timezone = '{zone}'")
    source = Source(
        db.sql("select timestamptz '2020-03-01 08:00:00+00' as seen, [now()] as unused")
    )
    found = source.scan([pl.col("seen")]).collect()["seen"]
    assert found.dtype == pl.Datetime("us", read_as)
    assert found.item() == datetime(2020, 3, 1, 8, tzinfo=timezone.utc)
    assert not capfd.readouterr().err


@pytest.mark.parametrize("has_gaps", [False, True])
@pytest.mark.parametrize(
    "convert",
    [
        lambda values: pd.Categorical(values.round()),
        lambda values: pd.Categorical((values * 2).round() / 2),
        lambda values: pd.Categorical(values.round().astype("Int64")),
        lambda values: pd.cut(values, [-100, 0, 1, 2, 3, 100]),
        lambda values: pd.qcut(values, 6),
        lambda values: pd.to_datetime(values * 100, unit="D").dt.to_period("M"),
    ],
)
def test_a_model_fitted_on_pandas_scores_what_polars_makes_of_it(convert, has_gaps, tmp_path):
    frame = ROWS.to_pandas()
    frame["marker"] = convert(frame["marker"].mask(has_gaps & (frame.index % 9 == 0)))
    tice.fit(frame, "diagnosed", "marker").save(tmp_path / "model.tice")
    predict = tice.load(tmp_path / "model.tice").predict()
    expected = Source(frame).scan([pl.all()]).collect().select(predict)
    assert expected["predict"].std() > 0.1
    assert pl.from_pandas(frame).select(predict).equals(expected)


@pytest.mark.parametrize("unit", [None, "id"])
@pytest.mark.parametrize("copies", [3, 12])
def test_a_lazy_frame_that_can_be_read_only_once_is_refused(unit, copies, monkeypatch):
    monkeypatch.setattr("polars_tice.tables.layout.BATCH_VALUES", 1)
    rows = (
        pl.concat([ROWS] * copies).with_row_index("id").insert_column(0, pl.lit(0).alias("unused"))
    )
    once = pl.scan_arrow_c_stream(rows.to_arrow().to_reader(500))
    with pytest.raises(ValueError, match="when it was read again"):
        tice.estimate_groups(once, "diagnosed", "marker", unit=unit)
