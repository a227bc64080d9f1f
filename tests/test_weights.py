"""`weight=` and `effort=`."""

import numpy as np
import polars as pl
import pytest
from simulated import X, by_site, coverage, estimate, repeated, table, width

import polars_tice as tice

RNG = np.random.default_rng(7)
SITES = table(200_000, sites=100, gap=1.5).with_columns(
    noise=RNG.normal(size=200_000), luck=RNG.random(200_000)
)
FRAME = SITES[:20_000]
SPREAD = (pl.col("noise") / 2).exp()
WEIGHTS = {
    "random": pl.col("noise").exp(),
    "by class": SPREAD * (1 - 0.6 * pl.col("y")),
    "by feature": SPREAD * (-0.3 * pl.col("x0")).exp(),
    "by label": SPREAD * (1 - 0.75 * pl.col("s")),
}
EFFORTS = {
    "random": pl.col("noise").rank() / pl.len(),
    "by feature": (1 + pl.col("x3").tanh()) / 2,
    "by severity": (1 + (pl.col("x0") / 2 - 0.75).tanh()) / 2,
    "by class": (pl.col("noise") / 2 + 0.7 * pl.col("y") - 1.5).exp().clip(0, 1),
    "half unvisited": (pl.col("x3") > 0).cast(float),
}


def searched(frame, effort):
    frame = frame.with_columns(e=effort)
    return frame.with_columns(s=pl.col("y") & (pl.col("luck") < 0.9 * pl.col("e")))


def weighted_prior(frame):
    return (frame["w"] * frame["y"]).sum() / frame["w"].sum()


@pytest.mark.parametrize("name", WEIGHTS)
def test_weights_describe_the_population(name):
    frame = SITES.with_columns(w=WEIGHTS[name])
    found = by_site(frame, weight="w", max_bias=1)
    assert found["class_prior"].mean() == pytest.approx(weighted_prior(frame), abs=0.01)
    assert coverage(found, weighted_prior(frame)) >= 0.93
    assert found["n_rows"].to_list() == [2000] * 100


@pytest.mark.parametrize("name", EFFORTS)
def test_effort_undoes_uneven_labelling(name):
    found = by_site(searched(SITES, EFFORTS[name]), effort="e", max_bias=1)
    assert found["class_prior"].mean() == pytest.approx(0.3, abs=0.015)
    assert coverage(found, 0.3) >= 0.9


@pytest.mark.parametrize("option", ["weight", "effort"])
@pytest.mark.parametrize("scale", [1e-30, 0.1, 7e20])
def test_a_constant_of_any_scale_changes_nothing(option, scale):
    found, plain = estimate(FRAME, **{option: pl.lit(scale)}), estimate(FRAME)
    plain["hidden_positives"] *= scale if option == "weight" else 1
    assert found.pop("status") == plain.pop("status")
    assert found == pytest.approx(plain, rel=1e-4)


@pytest.mark.parametrize("options", [{}, {"method": tice.Forest(max_rows=4000)}])
def test_totals_are_exact_in_any_row_order(options):
    frame = searched(FRAME, EFFORTS["by feature"]).with_columns(w=1000 * WEIGHTS["by class"])
    options = {"weight": "w", "effort": "e", **options}
    found = estimate(frame, **options)
    assert estimate(frame.reverse(), **options) == found
    assert found["class_prior"] == pytest.approx(weighted_prior(frame), abs=0.02)
    positives = frame.filter("s")["w"].sum() + found["hidden_positives"]
    assert positives == pytest.approx(found["class_prior"] * frame["w"].sum(), rel=1e-12)
    hidden = frame.with_columns(tice.posterior("s", X, **options)).filter(~pl.col("s"))
    assert hidden["posterior"].dot(hidden["w"]) == pytest.approx(found["hidden_positives"])


def test_uneven_weights_widen_the_interval():
    def widths(**options):
        return [
            width(estimate(table(5000), weight=w, **options)) for w in (None, pl.col("x3").exp())
        ]

    even, uneven = widths(max_bias=1)
    assert uneven > 1.2 * even
    # The bound on uneven labelling is the same for both, so the ratio is smaller.
    assert np.diff(widths()) > 0


def test_a_unit_weighs_once():
    people = FRAME[:5000].with_row_index("id").with_columns(w=WEIGHTS["by class"])
    found = estimate(repeated(people, 1 + 3 * people["y"].to_numpy()), weight="w", unit="id")
    assert found["class_prior"] == pytest.approx(weighted_prior(people), abs=0.02)


def test_case_control_takes_both():
    land = FRAME.with_columns(s=False, e=EFFORTS["by feature"], w=WEIGHTS["by class"])
    seen = searched(SITES[20_000:50_000], EFFORTS["by feature"]).filter("s").with_columns(w=1.0)
    found = estimate(pl.concat([land, seen]), effort="e", weight="w", design="case_control")
    assert found["class_prior"] == pytest.approx(weighted_prior(land), abs=0.02)


def test_a_search_that_found_nothing_lowers_the_posterior():
    frame = searched(FRAME, EFFORTS["random"]).with_columns(tice.posterior("s", X, effort="e"))
    halves = frame.filter(~pl.col("s")).group_by(pl.col("e") > 0.5)
    assert halves.agg(gap=(pl.col("posterior") - pl.col("y")).mean().abs())["gap"].max() < 0.015


@pytest.mark.parametrize("option", ["weight", "effort"])
@pytest.mark.parametrize("value", [-1.0, float("inf"), float("nan"), None, 1e200])
@pytest.mark.parametrize("c", [0, 0.5])
def test_a_bad_value_is_named(option, value, c):
    frame = table(100, c=c).with_columns(visits=pl.Series([value] + [1.0] * 99))
    with pytest.raises(pl.exceptions.ComputeError, match=f'{option} column "visits"'):
        estimate(frame, **{option: "visits"})


def test_a_label_needs_effort_and_weight():
    with pytest.raises(pl.exceptions.ComputeError, match="0 on a labelled row"):
        estimate(table(100).with_columns(e=pl.col("x3") > 0), effort="e")
    for weight in (pl.lit(0), 1 - pl.col("s").cast(int)):
        found = estimate(table(500), weight=weight)
        assert (found["status"], found["class_prior"], found["lower"]) == ("no_labels", None, 0)
