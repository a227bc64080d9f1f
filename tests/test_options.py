import inspect
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from simulated import X, by_site, estimate, repeated, table, width

import polars_tice as tice


@pytest.mark.parametrize(
    ("build", "name", "value"),
    [
        *((tice.Paper, name, -1) for name in ("k", "iterations", "max_splits", "min_rows")),
        (tice.Paper, "k", float("nan")),
        (tice.Paper, "delta", 0),
        (tice.Paper, "folds", 1),
        (tice.Paper, "folds", 2.5),
        (tice.Paper, "most_promising", "yes"),
        (tice.Paper, "max_split", 5),
        (tice.Forest, "max_rows", 10),
        (tice.estimate, "confidence", 95),
        (tice.estimate, "max_bias", 0.5),
        (tice.estimate, "max_bias", float("nan")),
        (tice.estimate, "design", "case-control"),
        (tice.estimate, "seed", 2**64),
        (tice.estimate, "seed", None),
        (tice.estimate, "method", "paper"),
        (tice.estimate, "unit", 3),
        (tice.estimate, "sede", 1),
        (tice.score, "confidence", 0.9),
        (tice.posterior, "class_prior", 1.5),
    ],
)
def test_a_bad_option_is_named_at_once(build, name, value):
    arguments = () if isinstance(build, type) else ("s", "x")
    with pytest.raises((TypeError, ValueError), match=name):
        build(*arguments, **{name: value})


@pytest.mark.parametrize("build", [tice.sensitivity, tice.importance, tice.q_value])
def test_paper_refuses_what_needs_a_ranking(build):
    with pytest.raises(ValueError, match=build.__name__):
        build("s", "x", method=tice.Paper())


def test_numpy_numbers_are_numbers():
    frame, method = table(300), tice.Paper(k=np.float32(5), folds=np.int8(5))
    assert estimate(frame, method=method, seed=np.int64(0)) == estimate(frame, method=tice.Paper())


def test_confidence_widens_the_interval_and_nothing_else():
    found = [estimate(table(3000), confidence=level) for level in (0.5, 0.95, 0.999)]
    assert width(found[0]) < width(found[1]) < width(found[2])
    assert len({(one["class_prior"], one["status"]) for one in found}) == 1


def test_a_score_replaces_the_features_on_any_scale():
    frame = table(4000).with_columns(score=pl.sum_horizontal("x0", "x1", "x2"))
    found = [
        frame.select(tice.class_prior("s", score=score)).item()
        for score in (pl.col("score"), pl.col("score").exp(), pl.col("score") - 1000)
    ]
    assert found == pytest.approx([frame["y"].mean()] * 3, abs=0.015)


def test_the_better_of_score_and_features_wins():
    frame = table(20_000)
    for feature, score in (("x3", pl.col("x0") + pl.col("x1")), (["x0", "x1"], "x3")):
        assert estimate(frame, feature, score=score)["class_prior"] == pytest.approx(0.3, abs=0.02)


def test_a_pooled_score_helps_small_groups():
    frame = table(12_000, sites=100, gap=1.5, width=100).with_columns(tice.score("s", X))

    def error(found):
        return (found["class_prior"].fill_null(0.575) - found["truth"]).abs().mean()

    assert error(by_site(frame, score="score")) < 0.7 * error(by_site(frame))


def test_units_count_once_however_many_visits_they_have():
    patients = table(3000).with_row_index("x_patient")
    noise = np.random.default_rng(1).normal(0, 0.5, (4, 15_000))
    visits = repeated(patients, 5).with_columns(
        *(pl.col(f"x{i}") + noise[i] for i in range(4)),
        s=pl.col("s") & (pl.int_range(15_000) % 5 == 2),
    )
    found, once = estimate(visits, unit="x_patient"), estimate(patients.drop("x_patient"))
    assert (found["n_rows"], found["n_labeled"]) == (once["n_rows"], once["n_labeled"])
    assert found["class_prior"] == pytest.approx(once["class_prior"], abs=0.03)
    assert width(found) == pytest.approx(width(once), rel=0.3)
    assert estimate(visits.reverse(), unit="x_patient") == found


def test_ids_too_large_for_a_float_stay_apart():
    frame = table(500).with_columns(id=pl.int_range(500) + 2**60)
    assert estimate(frame, unit="id")["n_rows"] == 500


def test_a_null_unit_is_refused():
    with pytest.raises(pl.exceptions.ComputeError, match='unit column "site" has nulls'):
        estimate(table(100, sites=9).with_columns(pl.col("site").replace(3, None)), unit="site")


@pytest.mark.parametrize("prior", [0, 0.1, 0.5])
def test_case_control_describes_the_unlabelled_rows(prior):
    frame = pl.concat([table(4000, prior=prior, c=0), table(800, prior=1, c=1, seed=1)])
    found = estimate(frame, design="case_control")
    assert found["class_prior"] == found["unlabeled_prior"] == pytest.approx(prior, abs=0.03)
    assert found["lower"] <= prior <= found["upper"]
    assert found["label_frequency"] is None
    assert estimate(frame.filter("s"), design="case_control")["class_prior"] is None


def test_importing_loads_no_extra_and_a_missing_one_names_its_install():
    code = """
import sys, polars_tice as tice
extras = {"plot": "altair", "sklearn": "sklearn", "spark": "pyspark"}
assert not {"numpy", "pandas", "pyarrow", *extras.values()} & set(sys.modules)
for extra, package in extras.items():
    sys.modules[package] = None
    try:
        getattr(tice, extra)
    except ImportError as error:
        print(error)
"""
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    for extra in ("plot", "sklearn", "spark"):
        assert f"pip install 'polars-tice[{extra}]'" in printed


WITH_OPTIONS = set(filter(str.islower, tice.__all__)) - {"load", "metrics", "simulate_patients"}


@pytest.mark.parametrize("name", sorted(WITH_OPTIONS))
def test_a_signature_shows_each_keyword_with_its_default(name):
    shown = inspect.signature(getattr(tice, name)).parameters
    expected = {"method": tice.Forest(), "unit": None, "seed": 0}
    if name != "score":
        expected |= {"design": "single", "confidence": 0.95, "max_bias": 3}
        expected |= dict.fromkeys(["score", "effort", "weight", "verified", "review", "cluster"])
        expected |= dict.fromkeys(["label_frequency", "check_accuracy", "cluster_strata"])
    assert {keyword: shown[keyword].default for keyword in expected} == expected
    assert all(one.kind != one.VAR_KEYWORD for one in shown.values())
