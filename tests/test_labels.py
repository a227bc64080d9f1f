import polars as pl
import polars.selectors as cs
import pytest
from polars.exceptions import ComputeError
from simulated import X, estimate, table

import polars_tice as tice

FRAME = table(600)


def coded(positive, unlabeled, dtype):
    return pl.when("s").then(pl.lit(positive, dtype)).otherwise(pl.lit(unlabeled, dtype)).alias("s")


@pytest.mark.parametrize(
    "label",
    [
        *(coded(1, 0, dtype) for dtype in (pl.Int8, pl.UInt16, pl.Int64, pl.Int128, pl.Float32)),
        coded(1, -1, pl.Int32),
        coded(1, None, pl.Int64),
        coded(True, None, pl.Boolean),
        coded(1.0, float("nan"), pl.Float64),
    ],
)
def test_every_coding_gives_the_same(label, method):
    assert estimate(FRAME.with_columns(label), method=method) == estimate(FRAME, method=method)


def test_three_classes_are_refused():
    frame = FRAME.with_columns(s=pl.int_range(600) % 3 - 1)
    with pytest.raises(ComputeError, match=r'1, 0 and -1.*pl.col\("s"\) == 1'):
        estimate(frame)


@pytest.mark.parametrize(
    ("label", "shown"),
    [
        (coded(2, 1, pl.Int64), "2"),
        (coded(0.3, 0, pl.Float64), "0.3"),
        (coded("yes", "no", pl.String), '"yes"'),
        (coded("ill\0", None, pl.String), r'"ill\\0"'),
    ],
)
def test_other_values_are_never_guessed_at(label, shown):
    with pytest.raises(ComputeError, match=rf'"s" holds {shown},.*pl.col\("s"\) == {shown}'):
        estimate(FRAME.with_columns(label))


@pytest.mark.parametrize("selector", [cs.numeric(), pl.all(), pl.col("^.*$"), cs.all() * 1])
def test_a_selector_passes_over_the_labels_source(selector):
    frame = FRAME.select(X, visits=pl.col("s") * 3)
    assert estimate(frame, selector, labeled=pl.col("visits") > 0) == estimate(FRAME)


@pytest.mark.parametrize("label", ["s", pl.col("s") == 1, pl.col("s").alias("t")])
def test_the_label_among_the_features_is_refused(label):
    with pytest.raises(ValueError, match="'s' is among the features"):
        tice.class_prior(label, ["x0", "s"])


def test_the_label_must_be_one_column():
    with pytest.raises(ComputeError, match="label must be one column"):
        estimate(FRAME, labeled=cs.boolean().cast(pl.Int8))


def test_a_selector_passes_over_a_label_that_is_a_selector_too():
    assert estimate(FRAME.select("s", X), cs.all(), labeled=cs.boolean()) == estimate(FRAME)


@pytest.mark.parametrize("date", ["2026-03-01", "1 Mar 2026", "1/3/26"])
@pytest.mark.parametrize("blank", [None, "", "NA"])
def test_the_hint_for_dates_as_text_gives_the_labels(date, blank):
    frame = FRAME.with_columns(coded(date, blank, pl.String))
    with pytest.raises(ComputeError) as error:
        estimate(frame)
    hint = eval(str(error.value).split("as in ")[-1].splitlines()[0])
    assert frame.select(hint).to_series().equals(FRAME["s"])
