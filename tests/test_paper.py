import json
from pathlib import Path

import polars as pl
import polars.selectors as cs
import pytest
from simulated import X, estimate, table

import polars_tice as tice

CASES = Path(__file__).parent / "paper_cases"


@pytest.mark.parametrize("case", json.loads((CASES / "expected.json").read_text()))
def test_matches_the_authors_program(case):
    method = tice.Paper(folds="fold", **case["options"])
    table = pl.read_parquet(CASES / f"{case['table']}.parquet")
    found = table.select(tice.estimate("labeled", cs.all(), method=method)).item()
    assert found["label_frequency"] == pytest.approx(case["label_frequency"], abs=1e-9)
    assert found["class_prior"] == pytest.approx(case["class_prior"], abs=1e-9)


def paper(frame, *features, **options):
    return estimate(frame, *features, method=tice.Paper(**options))


def test_gives_an_upper_bound_without_limits():
    found = paper(table(5000))
    assert (found["status"], found["lower"], found["upper"]) == ("upper_bound", None, None)
    assert 0.28 < found["class_prior"] < 0.45


def test_raw_units_give_the_same_bins():
    frame = table(2000).with_columns((X * 8).round(), fold=pl.int_range(2000) % 5)
    assert paper(frame.with_columns(X * 64 + 1024), folds="fold") == paper(frame, folds="fold")


def test_missing_values_are_a_bin_and_infinities_join_the_ends():
    frame = table(2000).with_columns(fold=pl.int_range(2000) % 5)
    x = pl.col("x0")

    def replaced(where, value):
        return paper(frame.with_columns(x0=pl.when(where).then(value).otherwise(x)), folds="fold")

    assert replaced(x > 2, None) == replaced(x > 2, float("nan"))
    near_top = x.is_between(x.max() - 0.9, x.max(), closed="left")
    assert replaced(near_top, float("inf")) == paper(frame, folds="fold")
    only_missing = frame.with_columns(x0=pl.when(~pl.col("y")).then(1.0))
    assert paper(only_missing, "x0")["class_prior"] == pytest.approx(0.3, abs=0.06)


def test_refuses_too_many_levels_by_name():
    frame = table(1500).with_columns(x_id=pl.int_range(1500).cast(str))
    with pytest.raises(pl.exceptions.ComputeError, match=r'"x_id" has more than 1000 levels'):
        paper(frame)


@pytest.mark.parametrize("fold", [-1, 0.5, None, 10**9])
def test_refuses_a_bad_fold(fold):
    with pytest.raises(pl.exceptions.ComputeError, match='fold column "fold"'):
        paper(table(100).with_columns(fold=fold), folds="fold")


@pytest.mark.parametrize("option", [{"unit": "site"}, {"score": "x0"}, {"confidence": 0.9}])
def test_refuses_options_that_it_cannot_honour(option):
    with pytest.raises(ValueError, match=f"does not support {next(iter(option))}="):
        tice.estimate("s", X, method=tice.Paper(), **option)


@pytest.mark.parametrize("function", [tice.score, tice.posterior])
def test_has_no_result_for_each_row(function):
    with pytest.raises(ValueError, match="does not support"):
        function("s", X, method=tice.Paper())
