"""Values are read as what they mean, and pure regions are found however they are coded."""

import datetime
import io

import numpy as np
import polars as pl
import pytest
from polars.exceptions import ComputeError
from simulated import X, estimate, table

import polars_tice as tice

FRAME = table(3000).with_columns(k=pl.int_range(3000) % 4)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("rows", "prior"), [(50_000, 0.002), (400_000, 0.0004)])
def test_rare_positives_in_a_tail(rows, prior, sign):
    frame = table(rows, prior=prior, width=1, gap=10 * sign)
    assert estimate(frame)["class_prior"] == pytest.approx(frame["y"].mean(), rel=0.25)


def test_categories_that_matter_only_together():
    rng = np.random.default_rng(0)
    a, b, c = rng.integers(0, 9, (3, 10_000))
    y = (a % 3 == b % 3) & (c > 2)
    words = np.array([*"qwertyuio"])
    frame = pl.DataFrame({"xa": words[a], "xb": words[b], "xc": c, "x": rng.normal(size=len(y))})
    found = estimate(frame.with_columns(s=y & (rng.random(len(y)) < 0.5)))
    assert found["class_prior"] == pytest.approx(y.mean(), rel=0.1)


@pytest.mark.parametrize("marker", ["NA", ".", "<0.1"])
def test_numbers_that_a_csv_turned_into_text(marker):
    frame = table(4000, width=1, gap=5)
    gaps = frame.with_columns(pl.when(pl.int_range(4000) % 40 > 0).then("x0").round(4))
    read = pl.read_csv(io.StringIO(gaps.write_csv(null_value=marker)))
    assert read.schema["x0"] == pl.String
    assert estimate(read)["class_prior"] == pytest.approx(frame["y"].mean(), abs=0.02)


def test_padded_codes_are_still_codes():
    rng = np.random.default_rng(0)
    code = rng.integers(0, 300, 9000)
    y = code % 5 == 0
    frame = pl.DataFrame({"x": [f"{n:05}" for n in code], "s": y & (rng.random(9000) < 0.5)})
    assert estimate(frame)["class_prior"] == pytest.approx(y.mean(), abs=0.02)


def test_decimals_are_read_as_their_value():
    def results(dtype):
        label, weight = pl.col("s").cast(pl.Int8).cast(dtype), (pl.col("k") + 0.5).cast(dtype)
        return FRAME.select(
            tice.estimate(label, X, weight=weight),
            tice.class_prior("s", X, method=tice.Paper(folds=pl.col("k").cast(dtype))),
            tice.metrics.f1("s", pl.col("x0") > 1, class_prior=pl.lit(0.3).cast(dtype)),
        )

    assert results(pl.Decimal(6, 3)).equals(results(pl.Float64))


def test_folds_may_have_any_numbers():
    def prior(folds):
        return estimate(FRAME, method=tice.Paper(folds=folds))["class_prior"]

    assert prior(pl.col("k") + 1) == prior(pl.col("k") * 10) == prior("k")


@pytest.mark.parametrize(
    ("label", "hint"),
    [
        (pl.when("s").then(1).otherwise(2), r'== 1 or pl.col\("s"\) == 2'),
        (pl.when("s").then(pl.lit("case")).otherwise(pl.lit("none")), '== "case" or .* == "none"'),
        (pl.when("s").then(datetime.date(2021, 5, 4)), r"is_not_null\(\)"),
        (pl.when("s").then(pl.lit("4/5/2021")), r"is_not_null\(\)"),
        (pl.col("k") % 3 - 1, "verified="),
    ],
)
def test_a_hint_leaves_the_choice_to_the_user(label, hint):
    with pytest.raises(ComputeError, match=hint):
        estimate(FRAME.with_columns(s=label))


def test_odd_column_names():
    assert estimate(FRAME.rename({"x0": ""}), "", X) == estimate(FRAME, "x0", "x1", "x2", "x3")
    assert estimate(FRAME.rename({"x0": "x\0"})) == estimate(FRAME)
    with pytest.raises(ValueError, match="NUL"):
        tice.estimate("s\0", X)


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d.%m.%Y", "%d %b %Y", "%Y-%m-%dT%H:%M:%S"])
def test_dates_as_text_keep_their_order(form):
    dates = (X * 300).cast(int).cast(pl.Date).cast(pl.Datetime)
    frame = table(3000).with_columns(dates.dt.to_string(form))
    assert estimate(frame)["class_prior"] == pytest.approx(frame["y"].mean(), abs=0.02)


@pytest.mark.parametrize("dtype", [pl.Int32, pl.Float64])
def test_codes_stored_as_numbers_need_no_order(dtype):
    rng = np.random.default_rng(0)
    code = rng.integers(0, 300, 6000)
    y = (rng.random(300) < 0.3)[code]
    frame = pl.DataFrame({"x": pl.Series(code).cast(dtype), "s": y & (rng.random(6000) < 0.5)})
    assert estimate(frame)["class_prior"] == pytest.approx(y.mean(), abs=0.02)
    model = tice.fit(frame, "s", "x")
    assert (frame.select(model.predict() > 0.5).to_series().to_numpy() == y).mean() > 0.97
