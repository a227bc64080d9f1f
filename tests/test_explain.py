import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_tice as tice

FEATURES = ["noise", "amount", "constant", "shop", "night", "gap"]


def payments(seed, n=6000):
    """Each fraud has one of three causes, and the last is one that only `alert` shows."""
    rng = np.random.default_rng(seed)
    cause = rng.choice(["none", "amount", "shop", "alert"], n, p=[0.82, 0.06, 0.06, 0.06])
    shop = np.where(cause == "shop", rng.integers(0, 3, n), rng.integers(3, 30, n))
    return pl.DataFrame(
        {
            "cause": cause,
            "noise": rng.normal(size=n),
            "amount": rng.normal(size=n) + 6 * (cause == "amount"),
            "constant": 1,
            "shop": [f"shop {number}" for number in shop],
            "night": rng.random(n) < 0.3,
            "gap": np.where(rng.random(n) < 0.2, np.nan, rng.random(n)),
            "alert": rng.normal(size=n) + 6 * (cause == "alert"),
            "reported": (cause != "none") & (rng.random(n) < 0.5),
        }
    )


OLD, NEW = payments(0), payments(1).drop("reported")
with pytest.warns(UserWarning, match="constant"):
    MODEL = tice.fit(OLD, "reported", FEATURES)
FIRST = pl.col("explain").list.first().struct.field("feature")


def share_right(model, cause):
    rows = NEW.filter(cause=cause).with_columns(model.explain())
    return rows.select(FIRST.eq(cause).mean()).item()


@pytest.mark.parametrize("cause", ["amount", "shop"])
def test_the_first_feature_is_the_cause(cause):
    assert share_right(MODEL, cause) > 0.95


def test_a_given_score_is_named_where_it_is_the_cause():
    model = tice.fit(OLD, "reported", ["noise", "amount", "shop"], score="alert")
    assert all(share_right(model, cause) > 0.9 for cause in ["amount", "shop", "alert"])


def test_contributions_are_in_order_and_add_up_to_the_ranking():
    values = MODEL.explain(100).list.eval(pl.element().struct.field("contribution"))
    found = NEW.select(values, MODEL.predict())
    assert found["explain"].list.len().unique().to_list() == [5]
    assert found["explain"].equals(found["explain"].list.sort(descending=True))
    assert found.select(pl.corr(pl.col("explain").list.sum(), "predict")).item() > 0.8
    assert_frame_equal(NEW.select(MODEL.explain(2)), NEW.select(MODEL.explain(100).list.head(2)))


def test_every_engine_and_a_loaded_model_give_the_same(tmp_path):
    expected = NEW.select(MODEL.explain())
    MODEL.save(tmp_path / "model.tice")
    query = NEW.lazy().select(tice.load(tmp_path / "model.tice").explain())
    assert query.collect_schema() == expected.schema
    for engine in ["in-memory", "streaming"]:
        assert_frame_equal(query.collect(engine=engine), expected, check_exact=True)
    for n_rows in [0, 1]:
        assert_frame_equal(NEW.head(n_rows).select(MODEL.explain()), expected.head(n_rows))


def test_a_formula_and_the_parts_of_a_struct_have_the_users_names():
    def nested(rows):
        return rows.with_columns(place=pl.struct("shop", "night"))

    model = tice.fit(nested(OLD), "reported", [(-pl.col("amount")).alias("debit"), "place"])
    found = nested(NEW).select(model.explain()).explode("explain").unnest("explain")
    assert set(found["feature"]) == {"debit", "place.shop", "place.night"}


def test_what_cannot_be_explained_is_refused():
    with pytest.raises(ValueError, match="n must"):
        MODEL.explain(0)
    with pytest.raises(ValueError, match="learned a ranking from features"):
        NEW.select(tice.fit(OLD, "reported", score="alert").explain())
