import numpy as np
import polars as pl
import pytest
from polars.exceptions import ComputeError
from simulated import X, by_site, estimate, table

import polars_tice as tice

FRAME = table(4000)
TRUTH = FRAME["y"].mean()
ROW = pl.int_range(pl.len())
WHOLE = (X * 8 + 40).round().clip(0, 127).cast(pl.Int64)


def is_close(frame, *features):
    return estimate(frame, *features)["class_prior"] == pytest.approx(TRUTH, abs=0.03)


@pytest.mark.parametrize("change", [X * 1e9 + 1e12, (X * 20).exp(), X**3, X * 1e-300])
def test_any_increasing_transform_is_close(change):
    assert is_close(FRAME.with_columns(change))


@pytest.mark.parametrize("value", [1e12, 1.7e308, float("inf"), -float("inf"), float("nan"), -0.0])
def test_odd_values_are_close(value):
    assert is_close(FRAME.with_columns(pl.when(ROW % 500 != 7).then(X).otherwise(value)))


@pytest.mark.parametrize("value", [pl.lit(1), pl.lit("a"), pl.lit(None, pl.Float64), pl.lit(None)])
def test_a_constant_column_changes_nothing(value, method):
    frame = FRAME.with_columns(x_same=value)
    assert estimate(frame, method=method) == estimate(FRAME, method=method)
    assert estimate(frame, "x_same")["status"] == "no_signal"


@pytest.mark.parametrize(
    "dtype",
    [
        *(pl.Int8, pl.Int16, pl.Int32, pl.Int128, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64),
        *(pl.UInt128, pl.Float16, pl.Float32, pl.Float64, pl.Decimal(9, 0), pl.Duration("us")),
        pl.Datetime("us", "Asia/Tokyo"),
    ],
)
def test_every_number_type_gives_the_same(dtype, method):
    frame = FRAME.with_columns(pl.when(ROW % 11 > 0).then(WHOLE))
    cast = frame.with_columns(X.cast(dtype))
    assert estimate(cast, method=method) == estimate(frame, method=method)


@pytest.mark.parametrize("dtype", [pl.Date, pl.Time, pl.Decimal(12, 3), pl.Duration("ns")])
def test_other_types_are_close(dtype):
    assert is_close(FRAME.with_columns(WHOLE.cast(dtype)))


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_an_instant_is_the_same_in_every_unit(unit):
    dates = FRAME.with_columns((WHOLE + 19_000).cast(pl.Date))
    assert estimate(dates.with_columns(X.cast(pl.Datetime(unit)))) == estimate(dates)


def test_text_gives_the_same_in_every_type(method):
    text = FRAME.with_columns(pl.when(ROW % 11 > 0).then((WHOLE // 6).cast(str)))
    expected = estimate(text, method=method)
    levels = pl.Enum([str(level) for level in range(70_000, -1, -1)])
    for dtype in (pl.Categorical, levels):
        assert estimate(text.with_columns(X.cast(dtype)), method=method) == expected
    assert is_close(text)


@pytest.mark.parametrize("values", [X, X > 1, WHOLE.cast(str)])
def test_structs_and_arrays_count_as_their_fields(values, method):
    flat = FRAME.with_columns(pl.when(ROW % 9 > 0).then(values))
    pairs = [pl.concat_arr("x0", "x1"), pl.concat_arr("x2", "x3")]
    array_of_structs = pl.concat_arr(pl.struct(a="x0", b="x1"), pl.struct(a="x2", b="x3"))
    for nested in (pl.struct(X), pl.concat_arr(X), pl.struct(pairs), array_of_structs):
        frame = flat.select("s", x=pl.when(ROW % 9 > 0).then(nested))
        assert estimate(frame[5:], method=method) == estimate(flat[5:], method=method)


def test_useless_ids_are_close():
    ids = np.random.default_rng(1).permutation(len(FRAME))
    assert is_close(
        FRAME.with_columns(x_id=ids, x_text=ids.astype(str), x_rare=(ids // 4).astype(str))
    )


def test_rare_codes_among_thousands_are_found():
    rng = np.random.default_rng(0)
    code = rng.integers(0, 2000, 100_000)
    labeled = (code % 40 == 0) & (rng.random(len(code)) < 0.3)
    frame = table(len(code), gap=0).with_columns(s=labeled, x_code=code.astype(str))
    assert estimate(frame)["class_prior"] == pytest.approx(0.025, rel=0.2)


def test_more_features_than_rows(method):
    found = estimate(table(80, width=3000, c=0.8, gap=6), method=method)
    assert found["class_prior"] >= found["n_labeled"] / 80


@pytest.mark.parametrize(
    ("column", "name"), [([[1.0]] * 9, "List"), ([b"a"] * 9, "Binary"), ([object()] * 9, "Object")]
)
def test_unsupported_types_are_named(column, name):
    frame = table(9).with_columns(x_bad=pl.Series(column))
    with pytest.raises(ComputeError, match=f'"x_bad" has type .*{name}'):
        frame.lazy().select(tice.class_prior("s", X)).collect_schema()


def test_no_feature_is_refused():
    with pytest.raises(ValueError, match="at least one feature"):
        tice.class_prior("s", [])
    with pytest.raises(ComputeError, match="no feature is left"):
        estimate(FRAME.select("s"), pl.all())


def test_too_many_features_are_refused_before_any_data_is_read():
    lazy = pl.LazyFrame(schema={"s": pl.Boolean, "x": pl.Array(pl.Float32, 100_001)})
    with pytest.raises(ComputeError, match="100001 features, and the limit is 100000"):
        lazy.select(tice.class_prior("s", "x")).collect_schema()


def test_a_feature_may_be_given_twice_or_as_an_expression():
    found = by_site(FRAME, "x0", pl.col("x0").abs(), ["x1", pl.col("x2") * 2], X)
    assert found["class_prior"].item() == pytest.approx(TRUTH, abs=0.03)
