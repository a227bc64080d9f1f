"""Rows that depend on one another count as fewer, and rows that only look alike don't."""

import numpy as np
import polars as pl
import pytest
from simulated import X, estimate, jittered, repeated, table, width

import polars_tice as tice

ROW = pl.int_range(pl.len())


def visits(frame, times):
    return repeated(frame, times).with_columns(x_visit=ROW % times)


def assert_right(found, frame, people, within=0.03):
    assert found["class_prior"] == pytest.approx(frame["y"].mean(), abs=within)
    assert found["n_independent"] == pytest.approx(people, rel=0.2)


@pytest.mark.parametrize("times", [5, 50, np.random.default_rng(0).integers(1, 10, 3000)])
@pytest.mark.parametrize("visit", [pl.lit(0), ROW.over("patient")])
def test_copies_of_rows_count_once(times, visit):
    def copied(frame):
        return repeated(frame.with_row_index("patient"), times).with_columns(x_visit=visit)

    ratios = []
    for frame in (table(3000, seed=seed) for seed in range(4)):
        found = estimate(copied(frame), max_bias=1)
        assert_right(found, frame, 3000)
        ratios.append(width(found) / width(estimate(frame, max_bias=1)))
    assert np.mean(ratios) == pytest.approx(1, abs=0.3)
    assert estimate(copied(table(3000, gap=0)))["status"] == "no_signal"


@pytest.mark.parametrize(
    "frame",
    [
        table(3000, width=1, gap=5),
        table(3000, width=3).with_columns(X.round()),
        table(3000, width=30).with_columns(X > 1.2),
        table(300_000, c=0.05),
    ],
    ids=["one feature", "coarse features", "flags", "few labels in many rows"],
)
def test_visits_are_recognised_however_little_tells_patients_apart(frame):
    assert estimate(visits(frame, 5))["class_prior"] == pytest.approx(frame["y"].mean(), abs=0.02)


@pytest.mark.parametrize("dropped", [0, 1])
def test_a_repeated_table_of_a_few_flags_counts_as_fewer(dropped):
    noise = table(3000, gap=0, width=5).with_columns(X > 0)
    found = estimate(repeated(noise, 20)[dropped:])
    assert (found["status"], found["n_independent"]) == ("no_signal", 3000)


def test_copying_only_the_labelled_rows_hides_no_more_positives():
    frame = table(3000)
    found = estimate(repeated(frame, 1 + 3 * frame["s"].to_numpy()))
    assert found["hidden_positives"] == pytest.approx((frame["y"] & ~frame["s"]).sum(), rel=0.1)


CHANGES = {
    "every measurement": lambda frame, rng: jittered(frame, 0.06, rng),
    "new lab values": lambda frame, rng: frame.with_columns(x_lab=rng.normal(size=(len(frame), 5))),
    "some labels missing": lambda frame, rng: frame.with_columns(
        s=pl.col("s") & pl.Series(rng.random(len(frame)) < 0.75)
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_visits_that_differ_count_once_in_any_order(change):
    people = table(2000)
    frame = CHANGES[change](repeated(people, 7), np.random.default_rng(1))
    found = estimate(frame)
    assert_right(found, people, 2000)
    assert estimate(frame.sample(fraction=1, shuffle=True, seed=0)) == found


def test_a_few_people_who_come_often():
    times = np.where(np.arange(4000) % 25 == 0, 8, 1)
    frame = repeated(table(4000), times).with_columns(x_row=ROW)
    assert_right(estimate(frame), frame, 4000)


def test_sightings_repeated_at_one_place():
    seen = table(300, prior=1, c=1)
    frame = pl.concat([seen, seen[[0] * 80], table(5000, prior=0.2, c=0, seed=1)])
    found = estimate(frame, design="case_control")
    assert found["n_independent"] == 5300
    assert found["class_prior"] == pytest.approx(0.2, abs=0.04)


@pytest.mark.parametrize("n_measured", [0, 2, 4])
def test_people_who_share_a_code_are_distinct(n_measured):
    rng = np.random.default_rng(0)
    code = rng.integers(0, 400, 8000)
    frame = pl.DataFrame(
        {"x": [f"k{n}" for n in code], "s": (code < 100) & (rng.random(8000) < 0.6)}
        | {f"x{n}": rng.normal(size=8000) for n in range(n_measured)}
    )
    found = estimate(frame)
    assert found["n_independent"] == 8000
    assert found["class_prior"] == pytest.approx((code < 100).mean(), abs=0.01)


@pytest.mark.parametrize("change", [X, X.round(), X > 1])
@pytest.mark.parametrize("c", [0.1, 0.5, 0.9])
def test_independent_rows_all_count(change, c):
    frame = table(60_000, sites=100, c=c).with_columns(change)
    found = frame.group_by("site").agg(tice.estimate("s", X)).unnest("estimate")
    assert (found["n_independent"] == found["n_rows"]).mean() >= 0.97


@pytest.mark.parametrize("seed", range(4))
def test_a_label_rate_that_is_steep_in_two_rounded_features_is_no_dependence(seed):
    by_site = tice.simulate_patients(seed=seed).group_by("site")
    found = by_site.agg(tice.estimate("diagnosed", "age", "marker")).unnest("estimate")
    assert found["n_independent"].to_list() == [4000] * 3


@pytest.mark.parametrize("option", ["weight", "effort"])
@pytest.mark.parametrize("times", [1, 4])
def test_identical_rows_are_ordered_by_their_other_columns(option, times):
    frame = repeated(table(2000).with_columns(X.round()), times)
    frame = frame.with_columns(w=np.random.default_rng(0).uniform(1, 2, len(frame)))
    assert estimate(frame.reverse(), **{option: "w"}) == estimate(frame, **{option: "w"})


@pytest.mark.parametrize(
    ("every", "times", "jitter"), [(50, 60, 0.02), (200, 100, 0.02), (30, 20, 0.08)]
)
@pytest.mark.parametrize("seed", range(2))
def test_a_few_people_whose_many_visits_all_differ(every, times, jitter, seed):
    people = table(3000, seed=seed)
    frame = repeated(people, np.where(np.arange(3000) % every == 0, times, 1))
    found = estimate(jittered(frame, jitter, np.random.default_rng(0)))
    assert found["label_frequency"] < 0.75
    assert found["lower"] <= 0.3 <= found["upper"]
    # Strangers who are as alike as one person's visits count as one too.
    assert 1500 < found["n_independent"] < 3100


def noisy(size, change=X, missing=0):
    def make(seed):
        rng = np.random.default_rng(seed)
        visits = jittered(repeated(table(1200, width=6, seed=seed), 8), size, rng)
        kept = {x: pl.Series(rng.random(len(visits)) >= missing) for x in visits.select(X).columns}
        return visits.with_columns(pl.when(kept[x]).then(x) for x in kept).with_columns(change)

    return make


@pytest.mark.parametrize(
    "make",
    [noisy(0.25), noisy(0.05, X.round(1)), noisy(0.03, missing=0.3), noisy(0, missing=0.2)],
    ids=["a quarter of a deviation", "rounded", "with gaps", "copies with gaps"],
)
def test_visits_as_they_are_recorded(make):
    found = [estimate(make(seed)) for seed in range(5)]
    assert np.mean([one["class_prior"] for one in found]) == pytest.approx(0.3, abs=0.025)
    assert max(one["n_independent"] for one in found) < 2400


@pytest.mark.parametrize(("n_flags", "n_vitals"), [(0, 4), (6, 25)])
def test_visits_with_fixed_traits_and_vitals_that_change(n_flags, n_vitals):
    def error_and_size(seed):
        rng, people = np.random.default_rng(seed), table(800, width=4 + n_flags, seed=seed)
        traits = [(pl.col("x0", "x1", "x3") * 10).round(), pl.col("x2").round()]
        people = people.with_columns(*traits, *(pl.col(f"x{4 + n}") > 0 for n in range(n_flags)))
        visits = repeated(people, rng.integers(2, 10, len(people)))
        vitals = {f"x_{n}": rng.normal(120, 15, len(visits)).round() for n in range(n_vitals)}
        found = estimate(visits.with_columns(**vitals))
        return found["class_prior"] - people["y"].mean(), found["n_independent"]

    errors, sizes = zip(*map(error_and_size, range(4)), strict=True)
    assert abs(np.mean(errors)) < 0.03
    assert max(sizes) < 1200


@pytest.mark.parametrize("size", [0.3, 0.5])
def test_visits_that_differ_as_much_as_people_are_within_the_default_interval(size):
    people = table(1000, width=3)
    found = estimate(jittered(repeated(people, 10), size, np.random.default_rng(0)))
    assert found["lower"] <= people["y"].mean() <= found["upper"] < 0.5


def payments(rng, customers=2500, days=40):
    """Fraud at bad terminals and on stolen cards, with features over rolling windows."""
    usual = rng.uniform(5, 100, customers)
    customer = np.repeat(np.arange(customers), rng.poisson(rng.uniform(0, 4, customers) * days))
    rows, terminals = len(customer), 2 * customers
    day, terminal = (
        rng.uniform(0, days, rows),
        (2 * customer + rng.integers(0, 70, rows)) % terminals,
    )

    def start(n, share, length):
        return np.where(rng.random(n) < share, rng.uniform(-length, days, n), np.inf)

    since_theft = day - start(customers, 0.025, 14)[customer]
    since_breach = day - start(terminals, 0.012, 28)[terminal]
    is_stolen = (since_theft > 0) & (since_theft < 14) & (rng.random(rows) < 1 / 3)
    amount = np.abs(rng.normal(usual[customer], usual[customer] / 2)) * np.where(is_stolen, 5, 1)
    y = is_stolen | (amount > 220) | ((since_breach > 0) & (since_breach < 28))
    frame = pl.DataFrame(
        {"customer": customer, "terminal": terminal, "second": (day * 86400).astype(int)}
        | {"x": amount.round(2), "x_weekend": day % 7 > 5, "x_night": day % 1 < 0.2}
        | {"one": np.ones(rows), "y": y * 1.0, "s": y & (rng.random(rows) < 0.9)}
    ).sort("second")

    def total(name, window, by):
        return pl.col(name).rolling_sum_by("second", f"{86400 * window}i").over(by)

    def a_week_ago(name, window):
        return total(name, window + 7, "terminal") - total(name, 7, "terminal")

    for window in (1, 7, 30):
        own, seen = total("one", window, "customer"), a_week_ago("one", window)
        mean, risk = total("x", window, "customer") / own, a_week_ago("y", window) / seen
        features = {"own": own, "seen": seen, "mean": mean, "risk": risk.fill_nan(0)}
        frame = frame.with_columns(**{f"x_{name}{window}": x for name, x in features.items()})
    return frame


def test_payments_with_rolling_windows_all_count():
    frame = payments(np.random.default_rng(0)).filter(pl.col("s") | (ROW % 3 == 0))
    for seed in range(10):
        found = estimate(frame, seed=seed)
        assert found["n_independent"] == len(frame)
