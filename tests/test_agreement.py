"""One group has one result, whichever function gives it and however its rows arrive."""

import polars as pl
import pytest
from agreement import ALONE, TOGETHER, assert_every_function_agrees, study
from polars.testing import assert_frame_equal
from simulated import X

import polars_tice as tice
from polars_tice.tables import layout, local

FRAME = study()
OPTIONS = ALONE | TOGETHER


@pytest.fixture(params=["whole", "sampled", "sampled from small chunks"])
def method(request, monkeypatch):
    if request.param.endswith("chunks"):
        monkeypatch.setattr(layout, "BATCH_VALUES", 0)
        monkeypatch.setattr(layout, "FEWEST_CHUNK_ROWS", 700)
        monkeypatch.setattr(local, "CACHE_BYTES", 0)
    return tice.Forest() if request.param == "whole" else tice.Forest(max_rows=2000)


@pytest.mark.parametrize("name", OPTIONS)
def test_every_function_gives_the_same_bits(name, method):
    model = assert_every_function_agrees(FRAME, OPTIONS[name] | {"method": method})
    assert model.groups["class_prior"].item() == pytest.approx(0.3, abs=0.06)


def test_so_they_do_for_labels_that_were_collected_apart(method):
    model = assert_every_function_agrees(FRAME, {"design": "case_control", "method": method})
    assert model.groups["class_prior"].item() == pytest.approx(0.15 / 0.85, abs=0.06)


@pytest.mark.parametrize("name", TOGETHER)
def test_a_key_with_one_value_changes_nothing(name, method):
    options = TOGETHER[name] | {"method": method}
    found = tice.estimate_groups(FRAME, "s", X, by="site", **options).drop("site")
    assert_frame_equal(found, tice.estimate_groups(FRAME, "s", X, **options), check_exact=True)


@pytest.mark.parametrize("name", TOGETHER)
def test_groups_that_do_not_pool_are_those_of_the_expression(name):
    frame, options = FRAME.with_columns(site=pl.col("id") // 2500), TOGETHER[name]
    found = tice.estimate_groups(frame, "s", X, by="site", pool=False, **options)
    expected = frame.group_by("site").agg(tice.estimate("s", X, **options))
    assert_frame_equal(found, expected.unnest("estimate").sort("site"), check_exact=True)
