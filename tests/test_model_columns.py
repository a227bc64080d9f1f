"""Computed columns, selectors and keys of any type, in fitted and in saved models."""

import copy
import datetime as dt
import threading
from decimal import Decimal
from math import inf, nan

import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import polars_tice as tice
from polars_tice.model.formulas import from_formula
from polars_tice.tables.layout import hashes

AGE, BMI, SITE, DAY = map(pl.col, ("age", "bmi", "site", "day"))
ROWS = tice.simulate_patients(600).drop("ill")
ROWS = ROWS.with_columns(
    day=(AGE * 300).cast(pl.Int32).cast(pl.Date),
    pair=pl.concat_list(AGE, BMI),
    both=pl.struct(AGE, BMI),
)


def reloaded(model, folder):
    model.save(folder / "model.tice")
    return tice.load(folder / "model.tice")


@pytest.mark.filterwarnings("ignore:feature")
@pytest.mark.parametrize(
    "feature",
    [
        cs.numeric(),
        cs.numeric().log(),
        pl.nth(1),
        (pl.col("age", "marker") / BMI).name.suffix("_ratio"),
        pl.sum_horizontal(cs.float()),
        pl.struct(cs.numeric(), (AGE * 2).alias("twice")),
        pl.col("both").struct.field("age"),
        pl.col("pair").list.to_array(2),
        pl.col("pair").list.get(0),
        AGE.cast(pl.Float32).cast(pl.Decimal(10, 2), strict=False),
        SITE.cast(pl.Enum(["south", "east", "north"])).cast(pl.String).cast(pl.Categorical),
        SITE.is_in(["east", "north"]) | AGE.is_between(30, 40, "left"),
        SITE.str.to_uppercase().str.slice(1, 2).str.contains("A"),
        DAY.dt.year() + DAY.dt.weekday() + DAY.dt.truncate("1mo").dt.ordinal_day(),
        (DAY - dt.date(2000, 1, 1)).dt.total_days(),
        DAY.cast(pl.Datetime("ms")) + dt.timedelta(days=3) > dt.datetime(2010, 1, 1),
        DAY.is_in([dt.date(2011, 1, 26)]),
        pl.when(AGE > 50).then(-BMI.round(1)).when(AGE > 30).then(pl.lit(2, pl.Int8)),
        BMI.clip(20, 30) + BMI.clip(upper_bound=25).sqrt() + BMI.fill_nan(None).fill_null(0) ** 2,
        DAY.dt.to_string("%d/%m/%Y").str.to_date("%d/%m/%Y").dt.offset_by("1y").dt.month_start(),
        DAY.cast(str).str.to_datetime("%F", time_zone="UTC").dt.epoch("s") + DAY.dt.epoch(),
        pl.concat_str(SITE.str.strip_prefix("e").str.strip_suffix("h"), "smoker", separator="-"),
        SITE.str.replace("t", "0").str.replace_all("s", "1").str.extract("(.)0").str.zfill(3),
        SITE.str.split("t").list.first().str.count_matches("s"),
        SITE.replace_strict({"east": 1, "north": 5}, default=AGE),
        SITE.cast(pl.Enum(["south", "east", "north"])).to_physical(),
        AGE.radians().tan(),
        pl.col("pair").list.mean() + pl.col("pair").list.max(),
        BMI.replace(inf, None).clip(-inf, 30).fill_null(nan) < pl.lit(inf, pl.Float32),
        cs.float().replace(-inf, None).name.suffix("_finite"),
        AGE.cast(pl.Decimal(9, 2)) * Decimal("1.25"),
        AGE.cast(pl.Decimal(38, 1)).is_in([Decimal("40.0"), Decimal("50.5")]),
        sum((BMI - 27 - k / 7) / (4 + k / 13) for k in range(12)),
        pl.col("age", "bmi") / pl.col("bmi", "marker"),
    ],
    ids=range(34),
)
def test_a_computed_feature_means_the_same_in_a_saved_model_and_a_wider_table(feature, tmp_path):
    model = tice.fit(ROWS, "diagnosed", ["marker", feature])
    computed = ROWS.select(
        "diagnosed",
        "marker",
        feature.name.prefix("made ")
        if feature.meta.has_multiple_outputs()
        else feature.alias("made"),
    )
    plain = tice.fit(computed, "diagnosed", computed.columns[1:])
    wider = ROWS.select(pl.lit(1.5).alias("extra"), *reversed(ROWS.columns))
    for one in (model, reloaded(model, tmp_path)):
        assert_frame_equal(wider.select(one.predict()), computed.select(plain.predict()))


@pytest.mark.parametrize(
    "codes",
    [
        SITE.cast(pl.Categorical).to_physical(),
        pl.col("kind").cat.physical() + AGE,
        cs.categorical().to_physical().name.suffix("_code"),
        DAY.cast(pl.String).str.to_date(),
    ],
)
def test_codes_and_guessed_formats_cannot_score_new_rows(codes, tmp_path):
    rows = ROWS.with_columns(kind=SITE.cast(pl.Categorical))
    model = tice.fit(rows, "diagnosed", ["marker", codes])
    with pytest.raises(ValueError, match="depends on other rows"):
        model.predict()
    with pytest.raises(ValueError, match="depends on other rows"):
        model.save(tmp_path / "model.tice")
    by_value = tice.fit(rows, "diagnosed", ["marker", pl.col("kind").cat.len_chars()])
    assert rows.select(by_value.predict()).count().item() == len(rows)


def test_draws_are_the_same_in_parts(monkeypatch):
    model = tice.fit(ROWS, "diagnosed", "marker", by="site")
    whole = model.draws(10)
    monkeypatch.setattr(tice.model, "DRAWS_AT_ONCE", 20)
    assert_frame_equal(model.draws(10), whole, check_exact=True)
    assert tice.fit(ROWS.clear(), "diagnosed", "marker", by="site").draws().is_empty()


def test_columns_that_cannot_be_told_apart_still_predict(tmp_path):
    model = tice.fit(ROWS, "diagnosed", ["marker", pl.col("both").struct.unnest()])
    plain = tice.fit(ROWS, "diagnosed", ["marker", "age", "bmi"])
    assert_frame_equal(ROWS.select(copy.deepcopy(model).predict()), ROWS.select(plain.predict()))


@pytest.mark.parametrize(
    "formula",
    [["map_batches", ["col", "x"]], ["cast", ["col", "x"], {"dtype": ["read_csv", "x.csv"]}]],
)
def test_a_formula_names_only_listed_operations(formula):
    with pytest.raises(ValueError, match="unknown"):
        from_formula(formula)


@pytest.mark.parametrize("name", ["", "*", "^a$", "number:", "a:b"])
def test_a_key_may_have_any_name(name, tmp_path):
    rows, usual = ROWS.rename({"site": name}), tice.fit(ROWS, "diagnosed", "marker", by="site")
    model = reloaded(tice.fit(rows, "diagnosed", "marker", by=cs.by_name(name)), tmp_path)
    assert_frame_equal(model.groups, usual.groups.rename({"site": name}))
    assert_frame_equal(model.draws(2), usual.draws(2).rename({"site": name}))
    assert_frame_equal(rows.select(model.predict()), ROWS.select(usual.predict()))


def test_totals_take_selectors_and_expressions_of_keys():
    model = tice.fit(ROWS, "diagnosed", "marker", by=["site", "smoker"])
    assert_frame_equal(model.total(pl.all()), model.groups)
    assert model.total(SITE == "east")["n_rows"][1] == (ROWS["site"] == "east").sum()


@pytest.mark.filterwarnings("ignore:feature")
def test_a_feature_that_was_empty_may_fill_and_a_nested_key_may_widen():
    rows = ROWS.with_columns(later=None, key=pl.concat_list(AGE > 50).cast(pl.List(pl.Int8)))
    model = tice.fit(rows, "diagnosed", ["marker", "later"], by="key")
    new = rows.with_columns(later=SITE, key=pl.col("key").cast(pl.List(pl.Float64)))
    assert_frame_equal(new.select(model.predict()), rows.select(model.predict()))


def test_a_decimal_key_finds_the_group_of_an_equal_integer():
    rows = ROWS.with_columns(key=(AGE > 50).cast(pl.Int64))
    model = tice.fit(rows, "diagnosed", "marker", by="key")
    new = rows.cast({"key": pl.Decimal(9, 2)})
    assert_frame_equal(new.select(model.predict()), rows.select(model.predict()))
    with pytest.raises(pl.exceptions.SchemaError, match="'key' has type Decimal"):
        new.with_columns(pl.col("key") / 2).select(model.predict())


@pytest.mark.parametrize(
    "make",
    [
        lambda of: of.abs().name.suffix("_abs"),
        lambda of: of.replace(inf, None).name.suffix("_finite"),
        lambda of: ((of - 53.123456789012344) / 0.9876543210987654).name.suffix("_z"),
        lambda of: of.map_batches(lambda column: column.abs(), pl.self_dtype()).name.map(str.upper),
        lambda of: pl.when(pl.col("bmi") > 20).then(of).name.suffix("_some"),
        pl.struct,
        pl.sum_horizontal,
    ],
)
@pytest.mark.parametrize("selector", [cs.numeric(), pl.col("diagnosed", "bmi", "marker")])
def test_a_renamed_or_merged_selector_passes_over_the_label_and_the_options(make, selector):
    rows = ROWS.select(pl.col("diagnosed").cast(pl.Int8), "age", "bmi", "marker")
    selected, named = make(selector), make(pl.col("bmi", "marker"))
    for find in (tice.estimate_groups, lambda rows, *a, **k: rows.select(tice.estimate(*a, **k))):
        found, expected = (find(rows, "diagnosed", one, weight="age") for one in (selected, named))
        assert_frame_equal(found, expected)


def test_a_selector_may_match_nothing():
    model = tice.fit(ROWS, "diagnosed", ["marker", cs.duration().dt.total_days()])
    plain = tice.fit(ROWS, "diagnosed", "marker")
    assert_frame_equal(ROWS.select(model.predict()), ROWS.select(plain.predict()))


def test_a_key_of_objects_is_refused():
    rows = ROWS.with_columns(key=pl.Series([object()] * len(ROWS)))
    with pytest.raises(pl.exceptions.ComputeError, match="'key' has type Object"):
        tice.fit(rows, "diagnosed", "marker", by="key")


def test_a_model_without_keys_compares_with_itself():
    model = tice.fit(ROWS, "diagnosed", "marker")
    assert model.compare(pl.lit(True), pl.lit(True)).row(0)[:6] == (0, 0, 0, 1, 1, 1)


def test_what_cannot_be_honoured_is_refused():
    with pytest.raises(ValueError, match="Paper"):
        tice.fit(ROWS, "diagnosed", "marker", method=tice.Paper()).draws()
    with pytest.raises(ValueError, match="max_bias"):
        tice.estimate("diagnosed", "marker", method=tice.Paper(), max_bias=2)
    for option in ("effort", "weight", "verified"):
        with pytest.raises(ValueError, match=f"Leave out {option}="):
            tice.rules("diagnosed", "marker", **{option: "age"})


def test_a_selector_that_cannot_be_kept_from_the_label_is_refused():
    lock = threading.Lock()
    with pytest.raises(ValueError, match="an expression for each column"):
        tice.estimate("diagnosed", cs.numeric().map_batches(lambda column: lock and column))


@pytest.mark.skipif(not pl.__version__.startswith("1."), reason="Polars 2 has no such cast")
@pytest.mark.filterwarnings("ignore:Casting from String")
def test_a_cast_from_text_to_a_date_is_not_saved(tmp_path):
    rows = ROWS.cast({"day": pl.String})
    with pytest.raises(ValueError, match="Compute it with with_columns"):
        tice.fit(rows, "diagnosed", ["marker", DAY.cast(pl.Date)]).save(tmp_path / "model.tice")


NESTED_KEYS = {
    "lists": [None, [], [None], [""], ["a,b"], ["a", "b"], ["b", "a"]],
    "deep": [[[1], [2]], [[1, 2]], [[], [1, 2]], [None, [1, 2]], [[1, 2], []]],
    "structs": [None, {"a": None, "b": None}, {"a": 0.0, "b": [b""]}, {"a": nan, "b": [b""]}],
    "bytes": [None, b"", b"\xff", b"\xff\0"],
}


@pytest.mark.parametrize("values", NESTED_KEYS.values(), ids=NESTED_KEYS)
def test_nested_keys_are_told_apart_without_polars_own_hash(values, monkeypatch):
    monkeypatch.delattr(pl.Expr, "hash")
    key = pl.Series(values).gather(pl.int_range(len(ROWS), eager=True) % len(values))
    found = tice.estimate_groups(ROWS.with_columns(key=key), "diagnosed", "marker", by="key")
    assert sorted(found["n_rows"]) == sorted(key.value_counts()["count"])


def test_a_nested_key_has_one_hash_in_every_polars():
    key = pl.DataFrame({"by:key": [{"a": [0.1, None], "b": b"\xff", "c": dt.date(2020, 1, 1)}]})
    assert hashes(key, ["by:key"]).item() == 5520263494449520664


@pytest.mark.parametrize("widths", [(pl.Float32, pl.Float64), (pl.Float64, pl.Float32)])
def test_a_float_key_finds_its_group_in_another_width(widths):
    rows = ROWS.with_columns(key=SITE.replace_strict({"east": 0.1, "north": 0.3}, default=None))
    fitted, new = (rows.cast({"key": width}) for width in widths)
    model = tice.fit(fitted, "diagnosed", "marker", by="key")
    assert_frame_equal(new.select(model.predict()), fitted.select(model.predict()))


def test_an_extension_type_counts_as_what_it_stores(tmp_path):
    tagged = ROWS.with_columns(
        pl.col(name).ext.to(pl.Extension("arrow.r.vctrs", ROWS[name].dtype, ""))
        for name in ("marker", "smoker")
    )
    plain = tice.fit(ROWS, "diagnosed", ["marker", "smoker"])
    model = reloaded(tice.fit(tagged, "diagnosed", ["marker", "smoker"]), tmp_path)
    for one, rows in [(model, ROWS), (model, tagged), (plain, tagged)]:
        assert_frame_equal(rows.select(one.predict()), ROWS.select(plain.predict()))


@pytest.mark.parametrize("method", ["predict", "posterior", "estimate"])
def test_passing_rows_to_a_model_says_what_to_write(method):
    with pytest.raises(TypeError, match=rf"Write frame\.\w+\(model\.{method}\(\)\)"):
        getattr(tice.fit(ROWS, "diagnosed", "marker"), method)(ROWS)
