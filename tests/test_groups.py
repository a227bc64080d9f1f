"""Groups that borrow from one another, and their totals, differences and draws."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from simulated import X, jittered, repeated, sites, table

import polars_tice as tice

SITE = pl.col("site")


def fit(frame, **options):
    return tice.fit(frame, "s", X, **{"by": "site", "max_bias": 1, **options})


def varied(n_sites, rows, seed=0):
    rng = np.random.default_rng(seed)
    priors = rng.uniform(0.1, 0.5, n_sites)
    return sites(rows, priors, rng.uniform(0.2, 0.7, n_sites), seed=seed), priors


def holds(found, truth):
    return ((found["lower"] <= truth) & (found["upper"] >= truth)).fill_null(False)


def shares(frame):
    return frame.group_by("site").agg(pl.col("y").mean()).sort("site")["y"]


def test_every_tiny_group_gets_an_answer():
    frame, _ = varied(500, 15)
    found, alone = (fit(frame, pool=pool).groups for pool in (True, False))
    assert alone["class_prior"].is_null().mean() > 0.8
    assert set(found.filter(pl.col("n_labeled") < 5)["status"]) == {"borrowed"}
    assert (found["class_prior"] - shares(frame)).abs().fill_null(1).mean() < 0.02
    assert holds(found, shares(frame)).mean() >= 0.95
    assert_frame_equal(found, tice.estimate_groups(frame, "s", X, by="site", max_bias=1))


def test_a_site_that_records_nothing_is_not_healthy_and_a_healthy_one_is():
    frame = sites(2000, [0.3] * 9 + [0], [0.5] * 8 + [0, 0.5])
    silent, healthy = fit(frame).groups.tail(2).iter_rows(named=True)
    assert (silent["status"], silent["n_labeled"]) == ("borrowed", 0)
    assert silent["class_prior"] == pytest.approx(0.3, abs=0.04)
    assert healthy["upper"] < 0.05


@pytest.mark.parametrize(
    "odd",
    [
        table(8000, prior=0.6, c=0.1, seed=1),
        table(8000, gap=-2.5, seed=1),
        table(8000, seed=1).with_columns(X + 2.5),
    ],
    ids=["other rates", "other positives", "other scale"],
)
def test_a_large_site_that_differs_keeps_its_own_answer(odd):
    frame = pl.concat([sites(300, [0.2] * 40, [0.6] * 40), odd.with_columns(SITE + 40)])
    found = fit(frame).groups
    assert found["class_prior"][-1] == pytest.approx(odd["y"].mean(), rel=0.1)
    assert found["class_prior"][:-1].mean() == pytest.approx(0.2, abs=0.015)


def test_groups_inherit_overlap_and_leaks():
    found = fit(table(10_000, gap=0.6, sites=20), max_bias=3).groups
    assert set(found["status"]) <= {"no_plateau", "borrowed"}
    assert holds(found, 0.3).all()
    leaking = table(6000, sites=200).with_columns(x_drug=pl.col("s") & (pl.col("x3") > 0))
    assert fit(leaking).groups["class_prior"].is_null().all()


def test_small_strata_borrow():
    frame = sites(100, [0.1, 0.2, 0.3, 0.4] * 30, [0.3, 0.5, 0.6, 0.7] * 30)
    frame = frame.with_columns(site=SITE // 24, band=SITE % 4, year=SITE // 4 % 6)
    found = fit(frame, strata=["band", "year"]).groups
    assert set(found["status"]) == {"ok"}
    assert holds(found, 0.25).all()
    assert (found["upper"] - found["lower"]).max() < 0.08


@pytest.mark.parametrize(("n_sites", "rows"), [(300, 20), (20, 300), (3, 2000)])
def test_totals_add_up_and_cover(n_sites, rows):
    covered = 0
    for seed in range(20):
        frame, priors = varied(n_sites, rows, seed)
        model = fit(frame)
        total = model.total()
        covered += holds(total, priors.mean()).item()
        assert (total["upper"] - total["lower"]).item() < 0.1
    assert covered >= 18
    for parts in (model.groups, model.total(by=SITE % 2)):
        assert parts.select(pl.sum("n_rows", "n_labeled")).equals(total["n_rows", "n_labeled"])
        # A total undoes the shrinkage of its groups.
        hidden = total["hidden_positives"].item()
        assert parts["hidden_positives"].sum() == pytest.approx(hidden, rel=0.01)


@pytest.mark.parametrize(
    ("priors", "cs", "found"),
    [([0.15, 0.15], [0.3, 0.7], range(5)), ([0.12, 0.18], [0.5, 0.5], range(48, 61))],
)
def test_compare_finds_priors_and_not_label_frequencies(priors, cs, found):
    models = (fit(sites(4000, priors, cs, gap=1.5, seed=seed), max_bias=3) for seed in range(60))
    differences = pl.concat(model.compare(SITE == 1, SITE == 0) for model in models)
    assert (~holds(differences, 0)).sum() in found
    assert holds(differences, priors[1] - priors[0]).sum() >= 54


def test_draws_span_the_intervals_and_move_together():
    model = fit(varied(4, 3000)[0])
    draws = model.draws(4000)
    prior = pl.col("class_prior")
    limits = {"lower": prior.quantile(0.025), "upper": prior.quantile(0.975)}
    spans = draws.group_by("site").agg(**limits).sort("site")
    assert_frame_equal(spans, model.groups[spans.columns], abs_tol=0.01)
    totals = draws.group_by("draw").agg(prior.mean()).select(**limits)
    assert_frame_equal(totals, model.total()[totals.columns], abs_tol=0.01)
    assert draws.equals(model.draws(4000))


def test_the_same_people_in_every_year_are_one_sample():
    people = table(3000).with_row_index("id")
    years = repeated(people, 6).with_columns(site=pl.int_range(18_000) % 6)
    once = fit(people).total()
    for total in (fit(years).total(), fit(years, unit="id").total()):
        assert total["class_prior"].item() == pytest.approx(0.3, abs=0.03)
        assert (total["upper"] - total["lower"] > 0.8 * (once["upper"] - once["lower"])).item()


@pytest.mark.parametrize(
    "visit", [pl.col("x3"), pl.int_range(pl.len()) % 5], ids=["copies", "visits"]
)
def test_copies_count_once_in_a_table_larger_than_its_sample(visit):
    frame, method = table(12_000, sites=40), tice.Forest(max_rows=8000)
    copied = repeated(frame, 5).with_columns(x_visit=visit)
    once, found = (fit(rows, method=method).groups for rows in (frame, copied))
    assert found["n_independent"].mean() == pytest.approx(300, rel=0.1)
    assert (found["class_prior"] - shares(frame)).abs().mean() < 0.02
    assert (found["upper"] - found["lower"]).mean() > 0.8 * (once["upper"] - once["lower"]).mean()


def test_effort_that_goes_with_the_class_is_allowed_for():
    frame, rng = table(30_000, gap=1.5, sites=100), np.random.default_rng(1)
    effort = 1 + rng.poisson(1 + 3 * frame["y"].to_numpy())
    frame = frame.with_columns(e=effort, s=pl.col("y") & (rng.random(30_000) < effort / 14))
    total = fit(frame, effort="e").total()
    assert total["class_prior"].item() == pytest.approx(0.3, abs=0.025)
    assert holds(total, 0.3).item()


def test_weights_and_efforts_reach_every_group():
    frame, _ = varied(60, 200)
    frame = frame.with_columns(w=pl.when(pl.col("x0") > 1).then(1e3).otherwise(4e3))
    weighted = (pl.col("y") * pl.col("w")).sum() / pl.col("w").sum()
    model = fit(frame, weight="w")
    truth = frame.group_by("site").agg(weighted).sort("site")["y"]
    assert (model.groups["class_prior"] - truth).abs().mean() < 0.015
    assert model.total()["class_prior"].item() == pytest.approx(truth.mean(), abs=0.01)

    effort = np.where(frame["x1"] > 2.5, 8, 1) * (1 + frame["site"].to_numpy() % 2)
    seen = np.random.default_rng(1).random(len(frame)) < effort / 20
    frame = frame.with_columns(e=effort, s=pl.col("y") & seen)
    found = fit(frame, effort="e").groups
    assert (found["class_prior"] - shares(frame)).abs().mean() < 0.03


@pytest.mark.parametrize("options", [{}, {"method": tice.Forest(max_rows=2000)}, {"unit": "id"}])
def test_a_few_checks_at_each_site_are_shared(options):
    frame = table(12_000, gap=0.6, sites=100).with_row_index("id")
    frame = frame.with_columns(v=pl.when((pl.col("id") % 25 == 0) & (SITE > 0)).then("y"))
    model = fit(frame, verified="v", review=tice.RANDOM, **options)
    total = model.total()
    assert model.groups["status"][0] == "borrowed"
    assert total["status"].item() == "verified"
    assert holds(total, 0.3).item()
    assert (total["upper"] - total["lower"]).item() < 0.1
    assert holds(model.groups, shares(frame)).mean() > 0.9

    rows = frame.with_columns(model.posterior())
    assert rows.drop_nulls("v").select((pl.col("posterior") == pl.col("v")).all()).item()
    hidden = rows.filter(~pl.col("s"))["posterior"].sum()
    assert hidden == pytest.approx(model.groups["hidden_positives"].sum(), rel=1e-4)


def test_keys_that_are_not_the_models_are_named():
    model = fit(table(600, sites=2))
    with pytest.raises(ValueError, match="'year' is not among the model's keys"):
        model.total(by="year")
    with pytest.raises(ValueError, match="b picks no group"):
        model.compare(SITE == 0, SITE == 9)
    with pytest.raises(TypeError, match="a must be a predicate"):
        model.compare(0, 1)


@pytest.mark.parametrize(("n_sites", "rows"), [(40, 300), (150, 60)])
@pytest.mark.parametrize("shown", [SITE.cast(str), SITE + pl.int_range(pl.len()) % 7 / 7])
def test_a_feature_that_shows_the_site_does_not_spread_its_label_frequency(n_sites, rows, shown):
    cs = np.where(np.arange(n_sites) < n_sites // 15, 0.9, 0.15)
    model = fit(sites(rows, [0.3] * n_sites, cs).with_columns(x_where=shown), max_bias=3)
    assert model.total()["class_prior"].item() == pytest.approx(0.3, abs=0.06)
    assert holds(model.groups, 0.3).mean() >= 0.9


@pytest.mark.parametrize("seed", range(3))
def test_a_small_site_whose_measurements_are_offset_is_not_all_ill(seed):
    frame = sites(250, [0.3] * 40, [0.5] * 40, seed=seed).with_columns(X + 3 * (SITE == 0))
    assert fit(frame).groups["class_prior"][0] == pytest.approx(0.3, abs=0.1)


@pytest.mark.parametrize("offset", [1, 1.5, 3, -1.5])
def test_an_offset_site_with_a_handful_of_labels_keeps_the_truth_in_its_interval(offset):
    def first_site(seed):
        frame = sites(500, [0.2] * 20, [0.5] * 20, seed=seed)
        frame = frame.filter((SITE > 0) | (pl.int_range(pl.len()).over(SITE) < 80))
        found = fit(frame.with_columns(X + offset * (SITE == 0)), max_bias=3).groups
        assert (found["upper"] - found["lower"])[1:].max() < 0.3
        return holds(found, shares(frame)[0])[0]

    assert sum(first_site(seed) for seed in range(8)) >= 7


@pytest.mark.parametrize(("c", "error"), [(0.5, 0.05), (0.1, 0.3)])
def test_a_small_site_where_most_are_ill_is_not_taken_for_offset(c, error):
    frame = sites(100, [0.9] + [0.2] * 59, [c] + [0.5] * 59)
    found = fit(frame, max_bias=3).groups
    assert holds(found, shares(frame)[0])[0]
    assert found["class_prior"][0] == pytest.approx(shares(frame)[0], abs=error)


@pytest.mark.parametrize("seed", range(3))
def test_a_site_that_lacks_the_measurements_borrows_only_the_label_frequency(seed):
    frame = sites(400, [0.6] + [0.2] * 39, [0.5] * 40, seed=seed)
    found = fit(frame.with_columns(pl.when(SITE > 0).then(X - pl.selectors.by_name("x3")))).groups
    assert holds(found, 0.6)[0]
    assert found["class_prior"][0] == pytest.approx(0.6, abs=0.15)


@pytest.mark.parametrize("shown", [SITE.cast(str), SITE + pl.int_range(pl.len()) % 7 / 7])
def test_a_feature_that_only_names_a_few_sites_changes_nothing(shown):
    frame = sites(300, [0.3] * 4, [0.15, 0.3, 0.6, 0.9])
    found = fit(frame.with_columns(x_where=shown)).groups
    assert found.equals(fit(frame).groups)
    assert (found["class_prior"] - shares(frame)).abs().max() < 0.05


def test_codes_that_each_site_has_for_itself_still_rank_its_rows():
    frame = sites(2000, [0.3] * 4, [0.5] * 4).select("site", "y", "s")
    kind = pl.int_range(pl.len()).shuffle(0)
    code = pl.format("{} {} {}", SITE, "y", kind % 3)
    found = fit(frame.with_columns(x_code=code, x_noise=kind))
    assert (found.groups["class_prior"] - shares(frame)).abs().max() < 0.03
    predicted = frame.with_columns(x_code=code, x_noise=kind).select(found.predict()).to_series()
    assert ((predicted > 0.5) == frame["y"]).mean() > 0.99


@pytest.mark.parametrize("site", [SITE, pl.int_range(pl.len()) % 8], ids=["nested", "panel"])
def test_visits_beyond_the_sample_do_not_recite_their_labels(site):
    frame = jittered(repeated(table(8000, sites=8), 8), 0.03, np.random.default_rng(0))
    frame = frame.with_columns(site=site)
    found = fit(frame, method=tice.Forest(max_rows=16_000)).groups
    assert (found["class_prior"] - shares(frame)).abs().mean() < 0.025
