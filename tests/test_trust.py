"""Bias, coverage and statuses, against the populations that the rows were drawn from."""

import numpy as np
import polars as pl
import pytest
from simulated import X, by_site, estimate, table, width

import polars_tice as tice


@pytest.mark.parametrize("c", [0.05, 0.25, 0.6, 0.95])
@pytest.mark.parametrize(("rows", "sites"), [(100, 600), (1000, 200), (10_000, 50), (100_000, 12)])
def test_bias_and_coverage(rows, sites, c):
    found = by_site(table(rows * sites, sites=sites, c=c, gap=2))
    coverage = ((found["lower"] <= 0.3) & (found["upper"] >= 0.3)).mean()
    assert coverage >= 0.95 - 2.5 * (0.95 * 0.05 / sites) ** 0.5
    labels = 0.3 * c * rows
    if labels >= 5:
        assert abs(found["class_prior"].mean() - 0.3) < 0.003 + 0.22 / labels**0.5


def test_the_fields_agree_with_one_another():
    found = estimate(table(2000))
    positives = found["class_prior"] * found["n_rows"]
    assert found["label_frequency"] == pytest.approx(found["n_labeled"] / positives)
    assert found["hidden_positives"] == pytest.approx(positives - found["n_labeled"])
    unlabeled = found["n_rows"] - found["n_labeled"]
    assert found["unlabeled_prior"] == pytest.approx(found["hidden_positives"] / unlabeled)


@pytest.mark.parametrize(
    ("rows", "change"), [(100, X), (2000, X), (300, X > 0), (300, X.round().cast(str))]
)
def test_noise_has_no_signal(rows, change):
    found = by_site(table(rows * 800, sites=800, gap=0).with_columns(change))
    assert found["class_prior"].is_null().mean() >= 0.97
    silent = found.filter(status="no_signal")
    assert (silent["upper"] == 1).all()
    assert (silent["lower"] <= silent["n_labeled"] / rows).all()


def test_one_flag_gives_only_an_upper_bound():
    rng = np.random.default_rng(0)
    smoker = rng.random(100_000) < 0.3
    ill = rng.random(100_000) < np.where(smoker, 0.3, 0.05)
    frame = table(100_000, sites=20).with_columns(
        smoker=smoker, s=ill & (rng.random(100_000) < 0.5)
    )
    found = by_site(frame, "smoker")
    assert set(found["status"]) == {"no_plateau"}
    assert ((found["lower"] < 0.125) & (found["upper"] > 0.125)).all()


def test_overlapping_classes_are_rarely_ok_and_wrong():
    found = by_site(table(200_000, sites=40, gap=0.5))
    assert (found["status"] == "no_plateau").mean() > 0.9
    assert ((found["lower"] < 0.3) & (found["upper"] > 0.3)).mean() > 0.9


@pytest.mark.parametrize(
    "leak",
    [
        pl.col("s") & (pl.int_range(3000) % 4 == 0),
        pl.when(pl.col("s") & (pl.int_range(3000) % 2 == 0)).then(pl.lit("insulin")),
        pl.when("s").then(pl.date(2020, 1, 1) + pl.duration(days=pl.int_range(3000))),
        pl.col("s").rank("ordinal"),
    ],
)
def test_a_leak_is_recognised_and_tops_the_rules(leak, method):
    frame = table(3000).with_columns(x_leak=leak)
    found = estimate(frame)
    assert (found["status"], found["class_prior"], found["upper"]) == ("possible_leak", None, 1)
    assert "x_leak" in frame.select(tice.rules("s", X, method=method)).item()[0]["rule"]


def test_nothing_hidden_looks_like_a_leak():
    assert estimate(table(3000, c=1))["status"] == "possible_leak"


@pytest.mark.parametrize(("prior", "c"), [(0.04, 0.5), (0.3, 0.02)])
def test_rare_positives_and_rare_labels(prior, c):
    found = estimate(table(200_000, prior=prior, c=c, gap=2))
    assert found["class_prior"] == pytest.approx(prior, rel=0.2)


def test_sampling_keeps_the_few_labels():
    frame = table(200_000, c=0.005)
    found = estimate(frame, method=tice.Forest(max_rows=5000))
    assert (found["n_rows"], found["n_labeled"]) == (200_000, frame["s"].sum())
    assert found["lower"] < 0.3 < found["upper"] < found["lower"] + 0.12


def test_intervals_overlap_whatever_the_label_frequency():
    few, many = (estimate(table(5000, c=c)) for c in (0.1, 0.9))
    assert max(few["lower"], many["lower"]) < min(few["upper"], many["upper"])
