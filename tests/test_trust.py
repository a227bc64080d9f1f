"""Bias, coverage and statuses, against the populations that the rows were drawn from."""

import numpy as np
import polars as pl
import pytest
from simulated import X, by_site, coverage, estimate, table

import polars_tice as tice


@pytest.mark.parametrize("c", [0.05, 0.25, 0.6, 0.95])
@pytest.mark.parametrize(("rows", "sites"), [(100, 600), (1000, 200), (10_000, 50), (100_000, 12)])
def test_bias_and_coverage(rows, sites, c):
    found = by_site(table(rows * sites, sites=sites, c=c, gap=2), max_bias=1)
    estimated, labels = found.drop_nulls("class_prior"), 0.3 * c * rows
    if labels < 5:
        assert len(estimated) < 0.05 * sites
        return
    assert len(estimated) >= (0.97 if labels >= 15 else 0.6) * sites
    assert coverage(estimated, 0.3) >= 0.95 - 2.5 * (0.95 * 0.05 / sites) ** 0.5
    assert abs(estimated["class_prior"].mean() - 0.3) < 0.003 + 0.22 / labels**0.5


def test_few_labels_hardly_pull_the_estimate_down():
    found = by_site(table(150 * 300, sites=300, c=0.33, gap=3))
    assert found["class_prior"].null_count() <= 3
    assert abs((found["class_prior"] - found["truth"]).mean()) < 0.03


@pytest.mark.parametrize("prior", [0.8, 0.95])
def test_a_prior_near_one_is_estimated_and_covered(prior):
    found = by_site(table(200_000, sites=100, prior=prior, c=0.25, gap=3), max_bias=1)
    assert found["class_prior"].null_count() <= 5
    assert coverage(found.drop_nulls("class_prior"), prior) >= 0.93


@pytest.mark.parametrize("rows", [500, 5000])
def test_the_default_covers_positives_that_are_labelled_a_third_as_often(rows):
    frame = table(rows * 100, sites=100, c=0.75)
    is_missed = (pl.col("x3") > 0) & (pl.int_range(pl.len()) % 3 > 0)
    frame = frame.with_columns(s=pl.col("s") & ~is_missed)
    assert coverage(by_site(frame), 0.3) >= 0.95
    assert coverage(by_site(frame, max_bias=1), 0.3) < 0.6


def test_max_bias_moves_only_the_upper_limit_and_hardly_at_a_cliff():
    for gap, least, most in ((4, 0, 0.01), (1, 0.1, 0.3)):
        random, biased = (estimate(table(10_000, gap=gap), max_bias=bias) for bias in (1, 3))
        assert least <= biased.pop("upper") - random.pop("upper") < most
        assert biased == random


def test_the_fields_agree_with_one_another():
    found = estimate(table(2000))
    positives = found["class_prior"] * found["n_rows"]
    assert found["label_frequency"] == pytest.approx(found["n_labeled"] / positives)
    assert found["hidden_positives"] == pytest.approx(positives - found["n_labeled"])
    unlabeled = found["n_rows"] - found["n_labeled"]
    assert found["unlabeled_prior"] == pytest.approx(found["hidden_positives"] / unlabeled)


@pytest.mark.parametrize(
    ("rows", "change"), [(100, X), (1000, X), (300, X > 0), (300, X.round().cast(str))]
)
def test_noise_has_no_signal(rows, change):
    found = by_site(table(rows * 1500, sites=1500, gap=0).with_columns(change))
    assert found["class_prior"].is_null().mean() > 0.99
    silent = found.filter(status="no_signal")
    assert (silent["upper"] == 1).all()
    assert (silent["lower"] <= silent["n_labeled"] / rows).all()


def test_a_small_pure_region_is_signal():
    is_pure = pl.int_range(100_000) < 1000
    frame = table(100_000, sites=10, prior=0.2, gap=0).with_columns(
        x_flag=is_pure, s=pl.when(is_pure).then(pl.int_range(100_000) % 2 == 0).otherwise("s")
    )
    found = by_site(frame)
    assert found["class_prior"].null_count() == 0
    assert found["class_prior"].mean() == pytest.approx(0.208, abs=0.04)


def test_one_flag_makes_no_plateau():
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


@pytest.mark.parametrize(("prior", "c"), [(0.04, 0.5), (0.3, 0.02)])
def test_rare_positives_and_rare_labels(prior, c):
    found = estimate(table(200_000, prior=prior, c=c, gap=2))
    assert found["class_prior"] == pytest.approx(prior, rel=0.2)


def test_sampling_keeps_the_few_labels():
    frame = table(200_000, c=0.005)
    found = estimate(frame, method=tice.Forest(max_rows=5000), max_bias=1)
    assert (found["n_rows"], found["n_labeled"]) == (200_000, frame["s"].sum())
    # So low a label rate could also come from an impure top, which the lower limit allows for.
    assert found["class_prior"] == pytest.approx(0.3, abs=0.04)
    assert found["lower"] < 0.3 < found["upper"] < 0.36


def test_intervals_overlap_whatever_the_label_frequency():
    few, many = (estimate(table(5000, c=c), max_bias=1) for c in (0.1, 0.9))
    assert max(few["lower"], many["lower"]) < min(few["upper"], many["upper"])
