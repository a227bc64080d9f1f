"""A model's expressions for fitted and for new rows."""

import polars as pl
import pytest
from simulated import X, repeated, sites, table

import polars_tice as tice

FRAME = sites(3000, [0.1, 0.3, 0.5], [0.7, 0.5, 0.3], gap=1.5).with_columns(
    x_text=pl.col("x0").round().cast(str)
)
NEW = sites(5000, [0.1, 0.3, 0.5], [0] * 3, gap=1.5, seed=1).drop("s")
NEW = NEW.with_columns(x_text=pl.col("x0").round().cast(str))
MODEL = tice.fit(FRAME, "s", X, by="site")


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (FRAME, {}),
        (FRAME, {"pool": False}),
        (FRAME, {"pool": False, "verified": pl.when(pl.col("x3") > 1.5).then("y")}),
        (FRAME, {"method": tice.Forest(max_rows=2000), "score": "x1"}),
        (FRAME, {"strata": pl.col("x3") > 0, "design": "case_control"}),
        (table(4000, sites=200), {}),
        (repeated(table(1000, sites=3), 4), {}),
    ],
)
def test_posterior_adds_up_to_each_groups_hidden_positives(frame, options, engine):
    model = tice.fit(frame, "s", X, by="site", **options)
    rows = frame.lazy().with_columns(model.posterior()).collect(engine=engine)
    hidden = rows.group_by("site").agg(pl.col("posterior").filter(~pl.col("s")).sum()).sort("site")
    assert hidden["posterior"].to_list() == pytest.approx(
        model.groups["hidden_positives"].to_list(), abs=1e-4
    )
    assert (rows.filter("s")["posterior"] == 1).all()
    assert rows.filter(~pl.col("s")).top_k(50, by="posterior")["y"].mean() > 0.9


def test_the_rows_of_a_unit_share_their_chance():
    visits = repeated(table(2000).with_row_index("id"), 3)
    visits = visits.with_columns(pl.col("x3") + pl.int_range(6000) % 3)
    model = tice.fit(visits, "s", X, unit="id")
    units = visits.select("id", model.posterior(), model.predict()).unique()
    assert len(units) == 2000
    assert units["posterior"].sum() == pytest.approx(model.groups["class_prior"].item() * 2000)
    assert visits.select(model.estimate()).item()["n_rows"] == 2000


def test_predict_is_near_the_bayes_chance_of_each_site(engine):
    found = NEW.lazy().with_columns(MODEL.predict()).collect(engine=engine)
    prior = 0.1 + 0.2 * pl.col("site")
    odds = (1.5 * pl.sum_horizontal("x0", "x1", "x2") - 3.375).exp() * prior / (1 - prior)
    best, brier = (
        found.select(((p - pl.col("y")) ** 2).mean()).item()
        for p in (odds / (1 + odds), pl.col("predict"))
    )
    assert brier < 1.15 * best
    means = found.group_by("site").agg(pl.col("predict").mean()).sort("site")["predict"]
    assert means.to_list() == pytest.approx([0.1, 0.3, 0.5], rel=0.15)
    assert found["predict"].head(7).equals(NEW.head(7).select(MODEL.predict()).to_series())


def test_new_levels_groups_and_nulls_work():
    odd = NEW.with_columns(
        site=99, x_text=pl.lit("never seen"), x3=None, x2=pl.col("x2").cast(pl.Float32)
    )
    found = odd.with_columns(MODEL.predict())
    assert found["predict"].null_count() == 0
    assert found.select(pl.corr("predict", "y")).item() > 0.75
    assert NEW.clear().select(MODEL.predict()).schema == {"predict": pl.Float64}


def test_a_missing_or_retyped_column_is_named():
    with pytest.raises(pl.exceptions.ColumnNotFoundError, match="x1"):
        NEW.drop("x1").select(MODEL.predict())
    for name, dtype in (("x1", str), ("site", str), ("x_text", float)):
        with pytest.raises(pl.exceptions.SchemaError, match=f"'{name}' has type"):
            NEW.cast({name: dtype}).select(MODEL.predict())


def test_what_cannot_score_rows_says_so():
    with pytest.raises(ValueError, match="Paper"):
        tice.fit(FRAME, "s", X, method=tice.Paper()).predict()
    with pytest.raises(ValueError, match="depends on other rows"):
        tice.fit(FRAME, "s", pl.col("x0") - pl.col("x0").mean()).predict()
    noise = tice.fit(FRAME, "s", "x3")
    assert NEW.select(noise.predict()).to_series().is_null().all()
    assert NEW.select(noise.estimate()).item()["status"] == "no_signal"


def test_estimate_follows_a_prior_that_has_moved(engine):
    priors = pl.Series([0.02, 0.1, 0.5, 0.8])
    model = tice.fit(table(20_000, gap=1.5), "s", X, max_bias=1)
    days = sites(3000, list(priors), [0] * 4, gap=1.5, seed=1).drop("s").lazy().group_by("site")
    found = days.agg(model.estimate(), model.predict().mean()).unnest("estimate").sort("site")
    found = found.collect(engine=engine)
    assert set(found["status"]) == {"ok"}
    assert ((found["lower"] <= priors) & (found["upper"] >= priors)).all()
    assert (found["upper"] - found["lower"]).max() < 0.12
    assert (found["class_prior"] - priors).abs().mean() < (
        found["predict"] - priors
    ).abs().mean() / 2


def test_estimate_says_when_rows_are_no_mix():
    between = table(3000, prior=1, gap=0.75).with_columns(X / 2 + 0.375, x_text=pl.lit("1.0"))
    found = between.select(MODEL.estimate()).item()
    assert (found["status"], found["lower"], found["upper"]) == ("not_a_mix", 0, 1)
    assert between.clear().select(MODEL.estimate()).item()["status"] == "no_rows"


@pytest.mark.parametrize("prior", [0.02, 0.2, 0.5, 0.8])
def test_new_rows_are_a_mix_though_the_fitted_weights_went_with_the_class(prior):
    frame = table(6000, gap=2).with_columns(w=1 - 0.7 * pl.col("y"))
    new = table(4000, gap=2, prior=prior, seed=1).with_columns(w=1.0)
    found = new.select(tice.fit(frame, "s", X, weight="w").estimate()).item()
    assert found["status"] == "ok"
    assert found["lower"] <= prior <= found["upper"]
    assert found["class_prior"] == pytest.approx(prior, abs=0.025)


def test_a_unit_with_many_rows_is_scored_as_it_was_fitted():
    frame = table(12_000).with_columns(id=pl.int_range(pl.len()).over("y") // 60 * 2 + pl.col("y"))
    frame = frame.with_columns(s=pl.col("y") & (pl.col("id") % 4 == 1), e=1 + pl.col("x3").abs())
    frame = frame.with_columns(pl.col("x0", "x1", "x2") - 2.3 * pl.col("y"))
    model = tice.fit(frame, "s", X, unit="id", effort="e")
    units = frame.filter(~pl.col("s")).with_columns(model.posterior()).unique("id")
    assert units["posterior"].sum() == pytest.approx(model.groups["hidden_positives"][0], abs=1e-4)


def test_q_values_bound_the_false_share_of_each_list(engine):
    frame = sites(6000, [0.1, 0.4], [0.6, 0.4])
    found = frame.lazy().with_columns(tice.fit(frame, "s", X, by="site").q_value())
    found = found.collect(engine=engine)
    assert found["q_value"].is_null().equals(found["s"])
    for level in (0.05, 0.2):
        listed = found.filter(pl.col("q_value") <= level)
        assert 1 - listed["y"].mean() == pytest.approx(level, abs=0.04)
        assert listed["y"].sum() > 0.85 * (frame["y"] & ~frame["s"]).sum()


@pytest.mark.parametrize("prior", [0.02, 0.3, 0.8])
def test_predict_is_calibrated_at_a_given_prior(prior):
    model = tice.fit(table(20_000, gap=1.5), "s", X)
    new = table(20_000, gap=1.5, prior=prior, seed=1)
    found = new.with_columns(model.predict(class_prior=prior))
    odds = (1.5 * pl.sum_horizontal("x0", "x1", "x2") - 3.375).exp() * prior / (1 - prior)
    assert found["predict"].mean() == pytest.approx(prior, abs=0.02)
    assert found.select((pl.col("predict") - odds / (1 + odds)).abs().mean()).item() < 0.04


def test_a_given_prior_needs_no_keys_and_may_be_certain():
    for prior in (0, 1):
        found = NEW.drop("site").select(MODEL.predict(class_prior=prior))["predict"]
        assert found.to_list() == pytest.approx([prior] * len(NEW), abs=1e-3)
    with pytest.raises(ValueError, match="class_prior must be from 0 to 1"):
        MODEL.predict(class_prior=30)


TYPED = table(900, sites=2).select(
    "site",
    "s",
    "y",
    small=pl.col("x0").cast(pl.Float32),
    level=(pl.col("x1") > 1).cast(str).cast(pl.Enum(["false", "true"])),
    when=(pl.col("x2") * 1e6).cast(int).cast(pl.Datetime("ms", "UTC")),
    pair=pl.concat_arr("x0", "x1"),
    parts=pl.struct(pl.col("x3").cast(pl.Int8), text=(pl.col("x2") > 1).cast(str)),
)


def test_info_gives_each_features_type_after_saving_too(method, tmp_path):
    features = TYPED.drop("site", "s", "y")
    given = [*features.columns, (pl.col("small") > 1).alias("large")]
    model = tice.fit(TYPED, "s", given, by="site", method=method, seed=4)
    model.save(tmp_path / "model.tice")
    assert tice.load(tmp_path / "model.tice").info == model.info
    assert model.info["features"] == {**features.schema, "level": pl.Enum, "large": pl.Boolean}
    assert (model.info["by"], model.info["version"]) == (["site"], tice.__version__)
    assert {"labeled": "s", "method": method, "seed": 4}.items() <= model.info["options"].items()


def test_the_options_of_info_fit_the_same_model_again():
    options = {"verified": "y", "review": tice.RANDOM, "check_accuracy": (0.9, 0.99)}
    options |= {"label_frequency": (0.4, 0.6), "cluster": "level", "strata": ["site"]}
    model = tice.fit(TYPED, "s", "small", **options)
    info = model.info
    assert options.items() <= info["options"].items()
    again = tice.fit(TYPED, features=list(info["features"]), by=info["by"], **info["options"])
    assert again.groups.equals(model.groups)
