"""`score`, `posterior`, `q_value`, `sensitivity`, `importance` and `rules`."""

import re

import polars as pl
import pytest
from simulated import X, estimate, repeated, table

import polars_tice as tice

FRAME = table(20_000, gap=1.2)
SAMPLED = tice.Forest(max_rows=5000)


def calibration_gap(frame, chance, outcome):
    bins = frame.group_by((pl.col(chance) * 5).floor()).agg(
        gap=(pl.col(chance) - pl.col(outcome)).mean().abs(), rows=pl.len()
    )
    return (bins["gap"] * bins["rows"]).sum() / len(frame)


@pytest.mark.parametrize("method", [tice.Forest(), SAMPLED])
def test_score_is_the_chance_of_a_label(method):
    scored = FRAME.with_columns(tice.score("s", X, method=method))
    assert scored["score"].is_between(0, 1).all()
    assert calibration_gap(scored, "score", "s") < 0.025


def test_score_never_sees_its_own_label():
    noise = repeated(table(5000, gap=0), 3).with_columns(tice.score("s", X))
    assert abs(noise.select(pl.corr("score", "s")).item()) < 0.05


@pytest.mark.parametrize("options", [{}, {"method": SAMPLED}, {"method": SAMPLED, "score": "x0"}])
def test_posterior_is_calibrated_and_adds_up(options):
    found = FRAME.with_columns(tice.posterior("s", X, **options))
    hidden = found.filter(~pl.col("s"))
    assert (found.filter("s")["posterior"] == 1).all()
    assert hidden["posterior"].is_between(0, 1).all()
    assert hidden["posterior"].sum() == pytest.approx(
        estimate(FRAME, **options)["hidden_positives"]
    )
    assert calibration_gap(hidden, "posterior", "y") < 0.03
    assert hidden.top_k(300, by="posterior")["y"].mean() > 0.85


def test_posterior_is_null_where_the_prior_is():
    frame = pl.concat(
        [table(500, gap=0), table(9, prior=1, c=1).with_columns(site=1)], how="vertical_relaxed"
    )
    found = frame.select(tice.posterior("s", X).over("site"))["posterior"]
    assert found.to_list() == [None] * 500 + [1.0] * 9


@pytest.mark.parametrize(("prior", "positives"), [(0.4, 8000), (1, 20_000), (0, FRAME["s"].sum())])
def test_posterior_takes_a_known_prior(prior, positives):
    found = FRAME.select(tice.posterior("s", X, class_prior=prior))["posterior"]
    assert found.sum() == pytest.approx(positives)


def test_the_rows_of_a_unit_share_a_posterior():
    visits = repeated(table(2000).with_row_index("id"), 3).with_columns(
        pl.col("x3") + pl.int_range(6000) % 3, s=pl.col("s") & (pl.int_range(6000) % 3 == 0)
    )
    units = visits.with_columns(tice.posterior("s", X, unit="id")).unique(["id", "posterior"])
    assert len(units) == 2000
    assert units["posterior"].sum() == pytest.approx(
        estimate(visits, unit="id")["class_prior"] * 2000
    )


def test_posterior_keeps_the_order_of_the_ranking():
    found = FRAME.with_columns(tice.posterior("s", score="x0")).filter(~pl.col("s"))
    steps = found.sort("x0")["posterior"].diff().drop_nulls()
    # Rounding can tie two very close scores.
    assert steps.min() >= 0
    assert (steps > 0).mean() > 0.995


def test_posterior_is_not_sure_where_the_classes_overlap():
    frame = table(100_000, prior=0.1, gap=0.5, sites=10)
    found = frame.with_columns(tice.posterior("s", X).over("site")).filter(~pl.col("s"))
    assert 0.5 < found["posterior"].max() < 0.8


@pytest.mark.parametrize("level", [0.1, 0.2])
def test_a_list_cut_at_a_q_value_holds_that_share_of_negatives(level):
    frame = table(100_000, gap=1.8, sites=10).with_columns(tice.q_value("s", X).over("site"))
    assert frame["q_value"].is_null().equals(frame["s"])
    listed = frame.filter(pl.col("q_value") <= level)
    assert level / 3 < 1 - listed["y"].mean() < level + 0.01


def test_q_value_is_the_running_mean_of_the_posterior():
    found = FRAME.with_columns(tice.posterior("s", X), tice.q_value("s", X)).drop_nulls("q_value")
    # Chances that differ only in their last bit are tied.
    last_of_ties = (pl.col("posterior").diff(-1) > 1e-15).fill_null(True)
    running = (1 - pl.col("posterior")).cum_sum() / pl.int_range(1, pl.len() + 1)
    gaps = (running - pl.col("q_value")).filter(last_of_ties).abs()
    assert found.sort("posterior", descending=True).select(gaps.max()).item() < 1e-9


@pytest.mark.parametrize("gap", [0, 0.5])
def test_q_value_is_null_without_a_plateau(gap):
    assert table(5000, gap=gap).select(tice.q_value("s", X))["q_value"].null_count() == 5000


def test_sensitivity_is_the_interval_at_each_bias():
    found = FRAME.select(tice.sensitivity("s", X)).item().struct.unnest()
    assert found["max_bias"].to_list() == [1, 1.5, 2, 3, 5, 10]
    assert (found["upper"].diff().drop_nulls() > 0).all()
    for bias, *limits in found.gather_every(2).rows():
        alone = estimate(FRAME, max_bias=bias)
        assert limits == [alone["lower"], alone["upper"]]


def test_importance_shows_the_column_that_drives_the_labelling():
    is_insured = pl.col("x3") > 0
    frame = table(20_000, c=0.8).with_columns(
        s=pl.col("s") & (is_insured | (pl.int_range(20_000) % 4 == 0)), x_same=1
    )
    found = frame.select(tice.importance("s", "x_same", "x0", "x1", "x2", "x3")).item()
    found = found.struct.unnest()
    assert found["importance"].is_sorted(descending=True)
    assert found["importance"].sum() == pytest.approx(1)
    without = dict(found.select("feature", "class_prior_without").rows())
    assert without.pop("x3") == estimate(frame, "x0", "x1", "x2")["class_prior"]
    assert estimate(frame, "x0", "x1", "x2")["class_prior"] == pytest.approx(0.3, abs=0.02)
    assert sorted(without) == ["x0", "x1", "x2"]
    assert max(without.values()) < 0.22


def test_importance_lists_ten_features_or_none():
    found = table(3000, width=30).select(tice.importance("s", X)).item()
    assert len(found) == 10
    assert sorted(found.struct["feature"][:3]) == ["x0", "x1", "x2"]
    assert table(50, c=0).select(tice.importance("s", X)).item().is_empty()
    only = table(3000).select(tice.importance("s", "x0")).item().to_list()
    assert only == [{"feature": "x0", "importance": 1, "class_prior_without": None}]


def as_sql(rule):
    rule = re.sub(r"([-\d.e]+) < (\w+) <=", r"\2 > \1 & \2 <=", rule)
    return rule.replace("&", "and").replace('"', "'").replace("missing", "null")


def test_rules_are_short_distinct_and_true_of_fresh_rows(method):
    features = ["age", "bmi", "marker", "smoker"]
    rules = tice.simulate_patients().select(tice.rules("diagnosed", features, method=method)).item()
    fresh = tice.simulate_patients(60_000, seed=1).with_row_index()
    assert 2 <= len(rules) <= 5
    subsets = [fresh.filter(pl.sql_expr(as_sql(rule))) for rule in rules.struct["rule"]]
    for rule, subset in zip(rules, subsets, strict=True):
        assert rule["rule"].count("&") < 3
        assert rule["rate"] == rule["n_labeled"] / rule["n_rows"]
        assert abs(rule["rate"] - subset["diagnosed"].mean()) < 0.02 + 1.5 / rule["n_rows"] ** 0.5
    assert subsets[0]["ill"].mean() > 0.9
    assert subsets[0]["index"].is_in(subsets[1]["index"].implode()).mean() < 0.6


def test_rules_are_not_counted_on_the_rows_that_chose_them(method):
    noise = table(100_000, gap=0, sites=200)
    found = noise.group_by("site").agg(tice.rules("s", X, method=method))
    rules = found["rules"].explode(empty_as_null=False).struct.unnest()
    assert rules["n_labeled"].sum() / rules["n_rows"].sum() == pytest.approx(0.15, abs=0.015)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pl.when("y").then(pl.lit('say "hi"\n')).otherwise(pl.lit("b")), r'= "say \"hi\"\n"'),
        (pl.col("y"), "= true"),
        (pl.col("y") * 3 + 60, "> 60"),
        (pl.col("y").cast(int).cast(pl.Date), "> 1970-01-01"),
        (
            pl.datetime(2020, 1, 1, pl.col("y") * 2 + 9, time_zone="Europe/Paris"),
            "> 2020-01-01 09:00:00 UTC",
        ),
        (pl.duration(hours=pl.col("y") * 2 + 5), "> 6h"),
        ((pl.col("y") * 0.01 + 1.5).cast(pl.Decimal(5, 2)), "> 1.5"),
    ],
)
def test_rules_speak_the_users_terms(values, expected, method):
    frame = table(1000).select("s", values.alias("a & `b`"))
    rules = frame.select(tice.rules("s", pl.all(), method=method)).item()
    assert rules[0]["rule"].replace('!= "b"', expected) == f"`a & ``b``` {expected}"


def test_a_group_without_enough_labels_has_no_rules(method):
    assert table(50, c=0).select(tice.rules("s", X, method=method)).item().is_empty()
