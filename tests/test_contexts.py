import multiprocessing
import os
import pickle
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from simulated import X, by_site, estimate, table

import polars_tice as tice

FRAME = table(1500, sites=3).with_columns(t=pl.int_range(1500))
EXPRESSIONS = [
    tice.estimate("s", X),
    tice.class_prior("s", X),
    tice.label_frequency("s", X),
    tice.rules("s", X),
    tice.score("s", X),
    tice.posterior("s", X),
    tice.sensitivity("s", X),
    tice.importance("s", X),
    tice.q_value("s", X),
    tice.review("s", X),
    tice.metrics.roc_auc("s", "x0", class_prior=0.3),
    tice.metrics.f1("s", "y", class_prior=tice.class_prior("s", X)),
]


def test_a_bad_group_gets_a_status_and_spares_the_others(method):
    bad = {
        "no_labels": table(40, c=0),
        "too_few_labels": table(40).with_columns(s=pl.int_range(40) == 0),
        "all_labeled": table(40, prior=1, c=1),
    }
    groups = [*bad.values(), table(1, c=0), table(1, prior=1, c=1), table(500)]
    frame = pl.concat(group.with_columns(site=site) for site, group in enumerate(groups))
    found = by_site(frame, method=method).drop("site", "truth")
    assert found["status"][:5].to_list() == [*bad, "no_labels", "all_labeled"]
    assert found["class_prior"][:5].to_list() == [None, None, 1, None, 1]
    assert found.row(5, named=True) == estimate(groups[5], method=method)


def test_a_group_emptied_by_a_filter_has_no_labels(method, engine):
    keep = pl.col("site") > 0
    found = tice.estimate(pl.col("s").filter(keep), X.filter(keep), method=method)
    result = FRAME.lazy().group_by("site").agg(found).sort("site").collect(engine=engine)
    assert result["estimate"][0]["status"] == "no_labels"
    assert result["estimate"][1] == estimate(FRAME.filter(site=1), method=method)


@pytest.mark.parametrize("expression", EXPRESSIONS)
@pytest.mark.parametrize("rows", [0, 1, 1500])
def test_the_schema_is_known_in_advance(expression, rows, engine):
    lazy = FRAME.head(rows).lazy()
    for query in (
        lazy.select(expression),
        lazy.group_by("site").agg(expression),
        lazy.with_columns(expression.over("site")),
    ):
        assert query.collect(engine=engine).schema == query.collect_schema()
    assert len(lazy.group_by("site").agg(expression).collect(engine=engine)) == min(rows, 3)


def test_results_are_named_after_their_functions():
    names = "estimate class_prior label_frequency rules score posterior "
    names += "sensitivity importance q_value review roc_auc f1"
    assert FRAME.select(EXPRESSIONS).columns == names.split()


def test_every_context_equals_the_group_alone(method, engine):
    found = tice.estimate("s", X, method=method)
    frame = FRAME.with_columns(site=pl.col("site").replace(2, None), half=pl.col("t") // 750)
    lazy = frame.lazy()
    queries = [
        lazy.group_by("site", "half").agg(found, "t"),
        lazy.group_by_dynamic("t", every="400i", period="600i").agg(found, rows="t"),
        lazy.head(300).rolling("t", period="200i").agg(found, rows="t").gather_every(60),
        lazy.with_columns(found.over("site")).group_by("estimate").agg("t"),
        lazy.with_columns(found).group_by("estimate").agg("t"),
        lazy.select(found, pl.col("t").implode()),
    ]
    for query in queries:
        result = query.collect(engine=engine)
        assert len(result) > 0
        for group, rows in zip(result["estimate"], result[:, -1], strict=True):
            assert group == estimate(frame[rows], method=method)


@pytest.mark.parametrize("function", [tice.score, tice.posterior])
def test_results_for_each_row_follow_their_rows(function, engine):
    shuffled = FRAME.sample(fraction=1, shuffle=True, seed=0).lazy()
    found = shuffled.with_columns(function("s", X).over("site")).filter(site=1).sort("t")
    alone = FRAME.filter(site=1).with_columns(function("s", X))
    assert_frame_equal(found.collect(engine=engine), alone, check_exact=True)


@pytest.mark.parametrize("coarse", [False, True])
def test_order_chunks_and_offsets_change_no_bit(method, coarse):
    frame = table(3000).with_columns(x_flag=pl.when(pl.col("x3") > -1).then(pl.col("x0") > 1))
    if coarse:
        frame = frame.with_columns(pl.col(pl.Float64).round())
    variants = [
        frame.sample(fraction=1, shuffle=True, seed=1),
        frame.sort("s"),
        pl.concat([frame.head(13), frame], rechunk=True).slice(13),
        pl.concat(frame.iter_slices(77), rechunk=False),
    ]
    expected = estimate(frame, method=method)
    assert all(estimate(variant, method=method) == expected for variant in variants)
    assert estimate(frame, method=method, seed=1) != expected


def test_sampling_ignores_the_row_order():
    frame, method = table(9000).with_columns(X.round(1)), tice.Forest(max_rows=2000)
    assert estimate(frame, method=method) == estimate(frame.reverse(), method=method)


def test_the_thread_count_changes_no_bit():
    code = (
        "from simulated import *; frame = table(30_000); "
        "print(estimate(frame), estimate(frame, method=tice.Paper())); "
        "print(tice.fit(table(30_000, sites=600), 's', X, by='site').groups.rows())"
    )

    def run(threads):
        variables = os.environ | {"POLARS_MAX_THREADS": threads}
        command = [sys.executable, "-c", code]
        return subprocess.check_output(command, env=variables, cwd=Path(__file__).parent)

    assert run("1") == run("5")


def test_one_huge_group_among_many_tiny_ones(method):
    huge = table(200_000).with_columns(site=-1)
    frame = pl.concat([table(20_000, sites=2000), huge], how="vertical_relaxed")
    found = by_site(frame, method=method).drop("site", "truth")
    assert found.row(0, named=True) == estimate(huge, method=method)
    assert found["n_rows"][1:].to_list() == [10] * 2000


def test_expressions_survive_pickling_spawn_and_threads():
    expected = FRAME.select(EXPRESSIONS)
    assert FRAME.select(pickle.loads(pickle.dumps(EXPRESSIONS))).equals(expected)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(pl.DataFrame.select, FRAME, EXPRESSIONS).result().equals(expected)
    with ThreadPoolExecutor(8) as pool:
        assert all(found.equals(expected) for found in pool.map(FRAME.select, [EXPRESSIONS] * 16))


ROW = pl.int_range(pl.len())
VARIANTS = {
    "one value": {"x0": pl.when(ROW == 1500).then(9.0).otherwise("x0")},
    "one null": {"x0": pl.when(ROW != 1500).then("x0")},
    "the last flag": {"x_flag": pl.col("x_flag") ^ (pl.len() - 1 == ROW)},
    "a null flag": {"x_flag": pl.when(ROW != 7).then("x_flag")},
    "one text": {"x_text": pl.when(ROW == 0).then(pl.lit("z")).otherwise("x_text")},
    "one label": {"s": pl.col("s") ^ (ROW == 3)},
    "ids that are one float": {"id": 2**60 + ROW // 2 % 127},
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_fields_share_a_fit_only_with_those_of_the_same_input(variant):
    more = {"x_flag": pl.col("x1") > 1, "x_text": pl.col("x2").round().cast(str)}
    frame = table(2001, sites=2).with_columns(**more, id=2**60 + ROW % 127)
    options = {"unit": "id"} if "id" in VARIANTS[variant] else {}
    frames = [frame, frame.with_columns(**VARIANTS[variant])]
    found = tice.estimate("s", X, **options)
    apart = [one.group_by("site").agg(found).unnest("estimate").sort("site") for one in frames]
    queries = [
        one.lazy().group_by("site").agg(found.struct.unnest()).sort("site") for one in frames
    ]
    assert not apart[0].equals(apart[1])
    assert all(map(pl.DataFrame.equals, pl.collect_all(queries), apart))
