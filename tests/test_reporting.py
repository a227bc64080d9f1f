"""What a paper reports: every quantity, contrasts, corrected outcomes and odds ratios."""

import numpy as np
import polars as pl
import pytest
from simulated import X, estimate, sites, table
from sklearn.linear_model import LogisticRegression

import polars_tice as tice

RANDOM = {"verified": "v", "review": tice.RANDOM}
SURVEY = {"weight": "w", "cluster": "psu", "cluster_strata": "stratum"}


def checked(frame, share, seed=0):
    is_picked = pl.Series(np.random.default_rng([seed, 5]).random(len(frame)) < share)
    return frame.with_columns(v=pl.when(is_picked).then("y"))


def survey():
    """20 strata of 3 clusters, made by arithmetic so that no library changes them."""
    row = np.arange(6000)

    def lot(key, root):
        return (key + 1.0) ** 2 * root**0.5 % 1

    psu, x0, smokes = row % 60, 4 * lot(row, 2) - 2, lot(row, 3) < 0.3
    y = lot(row, 5) < 1 / (1 + np.exp(2 - x0 - 0.7 * smokes - 2 * lot(psu, 7)))
    columns = {"psu": psu % 3, "stratum": psu // 3, "w": 1 + 4 * lot(row, 11), "smokes": smokes}
    return pl.DataFrame(columns | {"x0": x0, "y": y, "v": y, "s": y & (lot(row, 13) < 0.4)})


def smokers(rows, seed):
    """Smoking doubles the odds of illness, and makes a diagnosis three times as likely."""
    rng = np.random.default_rng(seed)
    smokes = rng.random(rows) < 0.4
    y = rng.random(rows) < np.where(smokes, 0.4, 0.25)
    s = y & (rng.random(rows) < np.where(smokes, 0.6, 0.2))
    return pl.DataFrame({"smokes": smokes, "x0": rng.normal(size=rows) + 1.5 * y, "y": y, "s": s})


def odds_ratios(frame, of, **options):
    found = tice.odds_ratios("s", X, of=of, **(RANDOM | options))
    return frame.select(found).item().struct.unnest()


def test_a_fully_checked_survey_agrees_with_svy():
    """The figures are svy 0.35's, by Taylor linearisation with 40 degrees of freedom."""
    found = estimate(survey(), **RANDOM, **SURVEY)
    assert found["class_prior"] == pytest.approx(0.3393947119, abs=1e-8)
    assert (found["upper"] - found["lower"]) / 2 / 2.0211 == pytest.approx(0.0127254552, rel=0.01)
    found = odds_ratios(survey(), ["x0", "smokes"], **SURVEY)
    assert found["odds_ratio"].log().to_list() == pytest.approx(
        [0.9279610762, 0.6175648015], abs=1e-5
    )
    errors = (found["upper"] / found["lower"]).log() / 2 / 2.0211
    assert errors.to_list() == pytest.approx([0.0283989115, 0.0728965479], rel=0.01)


def test_with_every_row_checked_odds_ratios_are_a_weighted_logistic_regression():
    frame, terms = survey(), ["x0", "smokes"]
    plain = LogisticRegression(C=1e12, tol=1e-10).fit(frame[terms], frame["y"], frame["w"])
    found = odds_ratios(frame, terms, weight="w")["odds_ratio"].log()
    assert found.to_list() == pytest.approx(plain.coef_[0], abs=1e-5)


def test_odds_ratios_hold_where_the_exposure_changes_the_chance_of_a_label():
    frames = (checked(smokers(4000, seed), 0.1, seed) for seed in range(100))
    found = pl.concat(odds_ratios(frame, "smokes") for frame in frames)
    assert ((found["lower"] <= 2) & (found["upper"] >= 2)).sum() >= 90
    assert found["odds_ratio"].log().mean() == pytest.approx(np.log(2), abs=0.05)


def test_a_term_without_an_odds_ratio_says_why():
    frame = survey().with_columns(twice=2 * pl.col("x0"), rare=pl.int_range(6000) < 12, same="y")
    assert odds_ratios(frame, ["x0", "twice"])["status"].to_list() == ["verified", "collinear"]
    assert odds_ratios(frame, "same").select("odds_ratio", "status").rows() == [
        (None, "separation")
    ]
    assert odds_ratios(checked(frame, 0.1), "rare")["status"].item() == "too_few_checks"
    with pytest.raises(ValueError, match="needs a sample of checks"):
        tice.odds_ratios("s", X, of="x0", verified="v")


def test_text_is_coded_against_its_first_level():
    level = pl.when("smokes").then(pl.lit("always")).otherwise(pl.lit("never"))
    frame = survey().with_columns(text=level, enum=level.cast(pl.Enum(["never", "always"])))
    text, enum = (odds_ratios(frame, name).row(0, named=True) for name in ("text", "enum"))
    assert (text["term"], enum["term"]) == ("text=never", "enum=always")
    assert text["odds_ratio"] * enum["odds_ratio"] == pytest.approx(1)


def test_corrected_outcomes_are_unbiased_in_rows_that_the_features_do_not_mark():
    errors = []
    for seed in range(60):
        frame = checked(smokers(3000, seed), 0.1, seed)
        frame = frame.with_columns(tice.corrected("s", X, **RANDOM))
        prior = estimate(frame, **RANDOM)["class_prior"]
        assert frame["corrected"].mean() == pytest.approx(prior, abs=1e-3)
        errors.append(
            frame.filter(~pl.col("smokes")).select(pl.col("corrected") - pl.col("y")).mean().item()
        )
    assert abs(np.mean(errors)) < 3 * np.std(errors) / 60**0.5 < 0.012


def test_every_quantity_and_contrast_of_sets_of_groups_holds():
    priors, cs = np.repeat([0.4, 0.2], 10), np.repeat([0.25, 0.5], 10)
    truths = {"class_prior": (0.4, 0.2), "hidden_share": (0.3, 0.1), "label_frequency": (0.25, 0.5)}
    is_early, held = pl.col("site") < 10, []
    for seed in range(40):
        frame = checked(sites(300, priors, cs, gap=1, seed=seed), 0.07, seed)
        model = tice.fit(frame, "s", X, by="site", **RANDOM)
        summary = model.summary(is_early).filter("site").rows_by_key("quantity", named=True)
        for name, (a, b) in truths.items():
            (own,), both = (
                summary[name],
                model.compare(is_early, ~is_early, name).row(0, named=True),
            )
            assert own["status"] == both["status"] == "verified"
            ratio = both["ratio_lower"] <= a / b <= both["ratio_upper"]
            held.append(
                [own["lower"] <= a <= own["upper"], both["lower"] <= a - b <= both["upper"], ratio]
            )
    assert (np.mean(held, axis=0) >= 0.9).all()


@pytest.mark.parametrize("options", [{}, RANDOM, {"label_frequency": (0.4, 0.6)}])
def test_draws_span_the_summarys_limits_and_stay_in_range(options):
    model = tice.fit(checked(table(6000, sites=2), 0.05), "s", X, by="site", **options)
    draws = model.draws(4000)
    assert draws["size"].unique().to_list() == [3000]
    for row in model.summary("site").iter_rows(named=True):
        own = draws.filter(site=row["site"])[row["quantity"]]
        assert 0 <= own.min() <= own.max() <= (3000 if row["quantity"] == "hidden_positives" else 1)
        slack = 0.25 * (row["upper"] - row["lower"])
        limits = [own.quantile(0.025), own.quantile(0.975)]
        assert limits == pytest.approx([row["lower"], row["upper"]], abs=slack)


def test_a_doubling_in_new_rows_shows_in_the_ratio():
    model = tice.fit(table(20_000, prior=0.1, c=0.3, gap=1.5), "s", X)
    found = table(20_000, prior=0.2, gap=1.5, seed=1).select(model.estimate()).item()
    assert 1.5 < found["ratio_lower"] < 2 < found["ratio_upper"] < 2.4


@pytest.mark.parametrize("known", [0.4, (0.3, 0.5), "c"])
def test_a_known_label_frequency_needs_no_features(known):
    frame = table(200_000, c=0.4, sites=200).with_columns(c=0.4)
    found = frame.group_by("site").agg(tice.estimate("s", label_frequency=known)).unnest("estimate")
    assert (found["status"] == "given").all()
    assert found["class_prior"].mean() == pytest.approx(0.3, abs=0.005)
    assert ((found["lower"] <= 0.3) & (found["upper"] >= 0.3)).mean() >= 0.92
