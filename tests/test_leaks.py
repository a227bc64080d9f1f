"""Columns that give labels away, and fully labelled regions that are no leak."""

import numpy as np
import polars as pl
import pytest
from simulated import X, by_site, coverage, estimate, repeated, table

import polars_tice as tice

S, ROW = pl.col("s"), pl.int_range(pl.len())
LEAKS = {
    "flag": S & (ROW % 4 == 0),
    "drug": pl.when(S & (ROW % 2 == 0)).then(pl.lit("insulin")),
    "date": pl.when(S).then(pl.date(2020, 1, 1) + pl.duration(days=ROW)),
    "row number": S.rank("ordinal"),
}
SUBTLER = {
    "copy": S,
    "dose": pl.when(S & (ROW % 2 == 0)).then(pl.col("x3").exp()).otherwise(0),
    "null": pl.when(~S | (ROW % 2 == 0)).then(pl.col("x3")),
    "middle of an id": pl.when(S).then(0).otherwise(ROW % 2 * 2 - 1).rank("ordinal"),
    "some codes": pl.when(S & (ROW % 2 == 0)).then(ROW % 6).otherwise(ROW % 20 + 10).cast(str),
    "note": pl.when(S & (ROW % 2 == 0)).then(ROW.cast(str)),
    "nearly a copy": S | ((~S).cum_sum() % (100 * (~S).sum() // S.sum()) == 0),
}


@pytest.mark.parametrize("name", LEAKS)
def test_a_leak_is_recognised_and_tops_the_rules(name, method):
    frame = table(3000).with_columns(x_leak=LEAKS[name])
    found = estimate(frame)
    assert (found["status"], found["class_prior"], found["upper"]) == ("possible_leak", None, 1)
    assert "x_leak" in frame.select(tice.rules("s", X, method=method)).item()[0]["rule"]


@pytest.mark.parametrize(("rows", "c"), [(800, 0.4), (3000, 0.7), (10_000, 0.03)])
@pytest.mark.parametrize("name", LEAKS | SUBTLER)
def test_leaks_of_any_size_and_type(name, rows, c):
    frame = table(rows * 10, sites=10, c=c).with_columns(x_leak=(LEAKS | SUBTLER)[name])
    assert (by_site(frame)["status"] == "possible_leak").sum() >= 9


def test_a_leak_shows_through_units_a_sample_and_a_score():
    frame = table(20_000).with_row_index("id")
    visits = repeated(frame[:2000], 4).with_columns(x_leak=S & (ROW % 4 == 3))
    assert estimate(visits, unit="id")["status"] == "possible_leak"
    leaking = frame.with_columns(x_leak=LEAKS["flag"], risk=pl.col("x0") + 100 * S)
    assert estimate(leaking, method=tice.Forest(max_rows=3000))["status"] == "possible_leak"
    assert estimate(leaking, "x1", score="risk")["status"] == "possible_leak"


@pytest.mark.parametrize("rows", [1000, 10_000])
@pytest.mark.parametrize("steepness", [2, 1000])
def test_obvious_cases_that_are_all_labelled_get_an_estimate(rows, steepness):
    frame = table(rows * 20, sites=20)
    chance = 0.4 + 0.3 * (1 + ((pl.col("x0") - 2.8) * steepness).tanh())
    luck = np.random.default_rng(1).random(len(frame))
    found = by_site(frame.with_columns(s=pl.col("y") & (chance > luck)))
    assert coverage(found, 0.3) >= 0.9


@pytest.mark.parametrize("c", [0.9, 1])
def test_hardly_anything_hidden_is_no_leak(c):
    frame = table(60_000, sites=30, c=c).with_columns(x_code=(ROW % 300).cast(str), x_id=ROW)
    found = by_site(frame)
    assert found["class_prior"].null_count() == 0
    assert (found["class_prior"] - found["truth"]).abs().max() < 0.02
