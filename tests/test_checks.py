"""Estimates that rest on checked rows, and the rows that `review` picks."""

import numpy as np
import polars as pl
import pytest
from simulated import X, estimate, repeated, table, width

import polars_tice as tice

UNLABELED = ~pl.col("s")
CHECKED = {"verified": "v", "review": tice.RANDOM}
SUSPECTS = {"verified": "v"}
PLANNED = {"verified": "v", "review": "review"}


def uneven(rows=4000, *, gap=1.2, seed=0, **shape):
    """Overlapping classes, with labels that favour the obvious positives tenfold."""
    frame = table(rows, gap=gap, c=0.8, seed=seed, **shape)
    is_kept = pl.Series(np.random.default_rng([seed, 1]).random(rows) < 0.1)
    return frame.with_columns(s=pl.col("s") & ((pl.col("x0") > gap) | is_kept))


def check(frame, n, *, seed=0, among=UNLABELED, odds=None):
    """Look up `n` rows at random, or in proportion to `odds`."""
    chances = frame.select(among.cast(float) * (1 if odds is None else odds)).to_series().to_numpy()
    rng = np.random.default_rng([seed, 2])
    rows = rng.choice(len(frame), n, replace=False, p=chances / chances.sum())
    return frame.with_columns(v=pl.when(pl.int_range(pl.len()).is_in(rows.tolist())).then("y"))


def plan(frame, n=None, trust_labels=True, **options):
    picked = frame.with_columns(tice.review("s", X, n=n, trust_labels=trust_labels, **options))
    return picked.with_columns(v=pl.when(pl.col("review").is_not_null()).then("y"))


def covers(found, truth):
    return found["lower"] <= truth <= found["upper"]


def runs(make, count=40, **options):
    """The estimates for seeded tables, each with its error and whether it covers."""
    frames = [make(seed).with_columns(run=seed) for seed in range(count)]
    found = tice.estimate("s", X, **options)
    grouped = pl.concat(frames).group_by("run").agg(found, truth=pl.col("y").mean())
    return grouped.unnest("estimate").with_columns(
        error=pl.col("class_prior") - pl.col("truth"),
        covers=pl.col("truth").is_between("lower", "upper"),
        width=pl.col("upper") - pl.col("lower"),
    )


@pytest.mark.parametrize("n", [30, 200])
def test_checks_are_right_where_the_labels_mislead(n):
    found = runs(lambda seed: check(uneven(2000, seed=seed), n, seed=seed), 100, **CHECKED)
    assert (found["status"] == "verified").all()
    assert found["covers"].mean() >= 0.92
    assert abs(found["error"].mean()) < 3 * found["error"].std() / 10
    assert found["width"].mean() < 1.4 / n**0.5


def test_planned_checks_beat_random_ones_which_beat_a_plain_sample():
    def frame(seed):
        return table(3000, prior=0.15, gap=1.5, seed=seed)

    planned = runs(lambda seed: plan(frame(seed), 100), 80, **PLANNED)
    random = runs(lambda seed: check(frame(seed), 100, seed=seed), 80, **CHECKED)
    plain = 0.925 * (0.081 * 0.919 / 100) ** 0.5
    assert planned["covers"].mean() >= 0.93
    assert planned["error"].std() < 0.9 * random["error"].std() < 0.75 * plain


@pytest.mark.parametrize(
    "change",
    [
        pl.lit(False).alias("s"),
        (pl.col("s") & (pl.col("s").cum_sum() <= 3)).alias("s"),
        X.shuffle(0),
        pl.col("s").cast(float).alias("x3"),
    ],
    ids=["no labels", "three labels", "no signal", "leak"],
)
@pytest.mark.parametrize("is_planned", [False, True])
def test_checks_need_no_help_from_the_labels(change, is_planned):
    frame = table(4000).with_columns(change)
    assert estimate(frame)["class_prior"] is None
    found = (
        estimate(plan(frame, 300), **PLANNED)
        if is_planned
        else estimate(check(frame, 300), **CHECKED)
    )
    assert found["status"] == "verified"
    assert covers(found, frame["y"].mean())
    assert width(found) < 0.12


def test_finding_no_positive_leaves_room_for_some():
    frame = table(5000, c=1.0).with_columns(X.shuffle(0))
    found = estimate(check(frame, 30), **CHECKED)
    assert found["hidden_positives"] == pytest.approx(0, abs=1e-6)
    # With a share of 0.095 among the unlabelled rows, 30 checks find none once in 20 times.
    assert 0.095 < (found["upper"] - frame["s"].mean()) / (1 - frame["s"].mean()) < 0.2


@pytest.mark.parametrize("options", [{}, {"method": tice.Forest(max_rows=1000)}])
def test_checking_every_row_gives_the_exact_share(options):
    frame = uneven().with_columns(s=pl.col("s") | (pl.col("x3") > 2.5), v="y")
    found = estimate(frame, **CHECKED, **options)
    assert found["status"] == "verified"
    assert found["class_prior"] == pytest.approx(frame["y"].mean(), abs=1e-12)
    assert width(found) < 0.03


def test_an_empty_column_changes_nothing():
    frame = table(2000).with_columns(v=None, review=None)
    assert estimate(frame, **CHECKED) == estimate(frame, **PLANNED) == estimate(frame)


def test_any_coding_and_any_order_give_the_same_bits():
    frame = plan(uneven().with_columns(X.round(0)), 100)
    expected = estimate(frame, **PLANNED)
    for coded in [pl.col("v").cast(pl.Int8), pl.col("v").cast(float).fill_null(float("nan"))]:
        shuffled = frame.with_columns(coded).sample(fraction=1, shuffle=True, seed=1)
        assert estimate(shuffled, **PLANNED) == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (pl.col("v").cast(int) * 2 - 1, 'verified column "v" holds -1'),
        (pl.col("v").cast(str), 'verified column "v" has type'),
        (pl.col("review").fill_null(-1), 'review column "review" holds -1'),
        (pl.col("review") * 0 + 2, 'review column "review" holds 2'),
    ],
)
def test_bad_values_are_named(change, message):
    with pytest.raises(pl.exceptions.ComputeError, match=message):
        estimate(plan(table(500), 50).with_columns(change), **PLANNED)


SUSPICIONS = {
    "highest marker": (pl.col("x1") * 20).exp(),
    "a hunch": 1 + 9 * pl.col("y"),
    "only positives": pl.col("y"),
    "lowest marker": (pl.col("x1") * -3).exp(),
}


@pytest.mark.parametrize("odds", SUSPICIONS.values(), ids=SUSPICIONS)
def test_suspects_never_pass_for_a_sample(odds):
    found = runs(lambda seed: check(table(3000, seed=seed, gap=1.8), 150, odds=odds), **SUSPECTS)
    assert (found["status"] != "verified").all()
    assert found["covers"].mean() >= 0.9


def test_suspects_still_count_as_themselves():
    frame = table(3000, gap=1.8).with_columns(s=False, x3=pl.col("x0") + pl.col("x1"))
    frame = frame.with_columns(v=pl.when(pl.col("x3").rank(descending=True) <= 600).then("y"))
    found = frame.select(tice.estimate("s", score="x3", **SUSPECTS)).item()
    assert found["status"] == "no_labels"
    assert frame["v"].sum() / 3000 - 0.02 < found["lower"] < frame["y"].mean() < found["upper"]


def test_a_top_checked_in_full_does_not_spoil_a_sample_of_the_rest():
    frame = check(uneven(), 200).with_columns(score=pl.sum_horizontal("x0", "x1", "x2"))
    is_top = pl.col("score").rank(descending=True) <= 400
    chance = pl.when(is_top).then(1.0).when(pl.col("v").is_not_null()).then(200 / UNLABELED.sum())
    frame = frame.with_columns(v=pl.when(is_top).then("y").otherwise("v"), review=chance)
    found = frame.select(tice.estimate("s", score="score", **PLANNED)).item()
    assert found["status"] == "verified"
    assert covers(found, frame["y"].mean())
    assert width(found) < 0.1


@pytest.mark.parametrize(
    "is_answered", [pl.col("x3") > 0, pl.col("x0") > 0.5, pl.col("y") | (pl.col("x3") > 0)]
)
def test_results_that_never_came_back_widen_the_interval(is_answered):
    def make(seed):
        return plan(uneven(3000, seed=seed), 200).with_columns(pl.when(is_answered).then("v"))

    found = runs(make, **PLANNED)
    assert (found["status"] == "partly_verified").all()
    assert found["covers"].mean() >= 0.9


@pytest.mark.parametrize("is_earlier", [False, True])
def test_hunches_beside_the_picks_are_counted_once(is_earlier):
    def make(seed):
        frame = check(uneven(3000, seed=seed), 250, odds=pl.col("y")).rename({"v": "hunch"})
        frame = plan(frame, 200, verified="hunch" if is_earlier else None)
        assert not is_earlier or frame.drop_nulls(["hunch", "review"]).is_empty()
        return frame.with_columns(v=pl.coalesce("v", "hunch"))

    found = runs(make, **PLANNED)
    assert (found["status"] == "verified").all()
    assert abs(found["error"].mean()) < 0.01
    assert found["covers"].mean() >= 0.9


def test_checks_of_labelled_rows_measure_false_labels():
    def make(seed):
        frame = table(3000, seed=seed).with_columns(s=pl.col("s") | (pl.col("x3") > 1.3))
        return check(frame, 400, seed=seed, among=pl.lit(True) | pl.col("s"))

    found = runs(make, **CHECKED)
    assert abs(found["error"].mean()) < 0.006
    assert found["covers"].mean() >= 0.9


def test_labels_that_all_hold_up_count_as_true():
    frame = check(table(3000), 100)
    confirmed = frame.with_columns(
        v=pl.when(pl.col("s") & (pl.col("x3") > 1)).then(True).otherwise("v")
    )
    found, trusted = estimate(confirmed, **CHECKED), estimate(frame, **CHECKED)
    assert found["class_prior"] == pytest.approx(trusted["class_prior"], abs=1e-3)
    assert found["n_checked"] == confirmed["v"].count()


def test_no_check_is_lost_to_sampling():
    frame, small = plan(uneven(40_000), 400), tice.Forest(max_rows=4000)
    found, whole = estimate(frame, method=small, **PLANNED), estimate(frame, **PLANNED)
    assert covers(found, frame["y"].mean())
    assert width(found) < 1.6 * width(whole)


def test_copies_of_a_check_count_once():
    frame = check(uneven(2000), 100)
    found, copied = estimate(frame, **CHECKED), estimate(repeated(frame, 5), **CHECKED)
    assert copied["class_prior"] == pytest.approx(found["class_prior"], abs=0.02)
    assert width(copied) == pytest.approx(width(found), rel=0.2)


def test_a_unit_is_positive_if_any_check_of_it_is():
    people = uneven(2000).with_row_index("id")
    visits = repeated(people, 3).with_columns(visit=pl.int_range(pl.len()) % 3)
    visits = plan(visits, 150, unit="id")
    assert visits["review"].count() == visits.drop_nulls("review")["id"].n_unique() == 150
    found = estimate(visits, unit="id", **PLANNED)
    assert covers(found, people["y"].mean())
    assert width(found) < 0.12
    mixed = pl.col("v").max().over("id") & (pl.col("visit") == 2)
    mixed = visits.with_columns(v=pl.when(pl.col("v").count().over("id") > 0).then(mixed))
    assert estimate(mixed, unit="id", **PLANNED) == pytest.approx(found)


@pytest.mark.parametrize("is_planned", [False, True])
def test_weights_describe_the_population(is_planned):
    frame = uneven(6000).with_columns(
        w=pl.when(pl.col("y") & (pl.col("x3") > 0)).then(4).otherwise(1)
    )
    frame = plan(frame, 400, weight="w") if is_planned else check(frame, 400)
    found = estimate(frame, weight="w", **(PLANNED if is_planned else CHECKED))
    assert covers(found, np.average(frame["y"], weights=frame["w"]))
    assert found["lower"] > frame["y"].mean() + 0.1


def test_case_control_and_effort():
    frame = plan(uneven().with_columns(e=pl.col("x0").abs() + 0.5), 300)
    assert covers(estimate(frame, effort="e", **PLANNED), frame["y"].mean())
    found = estimate(frame, design="case_control", **PLANNED)
    assert covers(found, frame.filter(~pl.col("s"))["y"].mean())
    assert width(found) < 0.1
    assert found["label_frequency"] is None


def test_review_is_seeded_by_group_and_free_of_the_row_order():
    frame = table(3000, sites=3).with_row_index()

    def picks(frame, **options):
        picked = frame.with_columns(tice.review("s", X, trust_labels=True, **options).over("site"))
        return picked.drop_nulls("review").sort("index")

    picked = picks(frame, n=40)
    assert picked["site"].value_counts()["count"].to_list() == [40] * 3
    assert not picked["s"].any()
    assert (1 / picked["review"]).sum() == pytest.approx((~frame["s"]).sum())
    assert picked.equals(picks(frame.reverse(), n=40))
    assert not picked.equals(picks(frame, n=40, seed=1))
    assert picks(frame, n=5000)["review"].to_list() == [1.0] * (~frame["s"]).sum()
    with pytest.raises(ValueError, match="n must be"):
        tice.review("s", X, n=0)


def test_checks_calibrate_the_posterior():
    frame = plan(uneven(8000, gap=0.8), 600)
    frame = frame.with_columns(tice.posterior("s", X, **PLANNED))
    unlabeled, checked = frame.filter(~pl.col("s")), frame.drop_nulls("v")
    assert (checked["posterior"] == checked["v"].cast(float)).all()
    hidden = estimate(frame, **PLANNED)["hidden_positives"]
    assert unlabeled["posterior"].sum() == pytest.approx(hidden)
    thirds = unlabeled.group_by(pl.col("posterior").rank() * 3 // (pl.len() + 1))
    assert thirds.agg(miss=(pl.col("posterior") - pl.col("y")).mean())["miss"].abs().max() < 0.07


def test_checks_back_q_values_without_a_plateau():
    frame = pl.concat(
        plan(table(6000, gap=0.8, seed=seed), 400).with_columns(run=seed) for seed in range(20)
    )
    assert estimate(frame.filter(run=0))["status"] == "no_plateau"
    listed = frame.filter(tice.q_value("s", X, **PLANNED).over("run") <= 0.4)
    assert listed["run"].value_counts()["count"].min() > 100
    listed = listed.filter(pl.col("v").is_null())
    assert 1 - listed["y"].mean() == pytest.approx(0.4, abs=0.04)


def test_sensitivity_is_flat_where_it_rests_on_checks():
    frame = check(uneven(), 200)
    curve = frame.select(tice.sensitivity("s", X, **CHECKED)).item().struct.unnest()
    found = estimate(frame, **CHECKED)
    assert curve.select("lower", "upper").unique().rows() == [(found["lower"], found["upper"])]


def test_review_picks_labelled_rows_and_so_corrects_false_labels():
    def make(seed):
        frame = table(3000, seed=seed).with_columns(s=pl.col("s") | (pl.col("x3") > 1.5))
        return plan(frame, 200, trust_labels=False)

    found = runs(make, **PLANNED)
    assert (found["status"] == "verified").all()
    assert abs(found["error"].mean()) < 0.006
    assert found["covers"].mean() >= 0.9


def test_a_second_wave_narrows_the_interval_without_bias():
    def two_waves(seed):
        return plan(plan(uneven(3000, seed=seed), 100), 200, **PLANNED)

    one = runs(lambda seed: plan(uneven(3000, seed=seed), 100), **PLANNED)
    two = runs(two_waves, **PLANNED)
    assert (two["n_checked"] == 300).all()
    assert (two["status"] == "verified").all()
    assert abs(two["error"].mean()) < 3 * two["error"].std() / 40**0.5
    assert two["covers"].mean() >= 0.9
    assert two["width"].mean() < 0.75 * one["width"].mean()


@pytest.mark.parametrize("gap", [0.8, 1.5])
@pytest.mark.parametrize("wanted", [0.04, 0.08])
def test_after_a_pilot_a_study_has_about_the_planned_width(wanted, gap):
    def make(seed):
        return plan(plan(uneven(8000, gap=gap, seed=seed), 100), width=wanted, **PLANNED)

    found = runs(make, 10, **PLANNED)
    assert 0.65 * wanted < found["width"].median() < 1.15 * wanted


def test_a_check_that_makes_mistakes_is_corrected_for():
    def make(seed):
        frame = check(uneven(3000, seed=seed), 600, seed=seed)
        lot = pl.Series(np.random.default_rng([seed, 3]).random(3000))
        return frame.with_columns(v=pl.col("v") ^ (lot < pl.when("y").then(0.2).otherwise(0.15)))

    plain, found = runs(make, **CHECKED), runs(make, check_accuracy=(0.8, 0.85), **CHECKED)
    assert plain["covers"].mean() < 0.2
    assert abs(found["error"].mean()) < 0.012
    assert found["covers"].mean() >= 0.9
