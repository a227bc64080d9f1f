import numpy as np
import polars as pl
import polars.selectors as cs
import pyarrow as pa
import pytest
from polars.exceptions import ComputeError
from polars.testing import assert_frame_equal
from simulated import X, repeated, table

import polars_tice as tice
from polars_tice.cli import main
from polars_tice.tables import labels, layout

NAMES = ["s", "by code", "again", "rare", "none"]
LISTED = sorted(set(NAMES) - {"none"})


def labelled(rows=3000):
    """Labels of every kind, as columns and as lists. Only one of them makes `x4` a code."""
    rng = np.random.default_rng(1)
    code = rng.integers(0, 150, rows)
    frame = table(rows, sites=3).with_columns(
        pl.Series("by code", (code * 7919 % 5 == 0) & (rng.random(rows) < 0.6)),
        again=(pl.col("y") & pl.Series(rng.random(rows) < 0.3)).cast(pl.Int8),
        rare=pl.int_range(rows) < 3,
        none=False,
        x4=code,
        x5=pl.Series(code % 7).cast(pl.String),
        w=rng.uniform(1, 3, rows),
        person=rng.integers(0, rows // 2, rows),
    )
    terms = pl.concat_list(pl.when(pl.col(name) == 1).then(pl.lit(name)) for name in NAMES)
    return frame.with_columns(terms=pl.when(terms.list.drop_nulls().list.len() > 0).then(terms))


FRAME = labelled()


def one_by_one(frame, names, features=X, **options):
    found = ((name, tice.estimate_groups(frame, name, features, **options)) for name in names)
    return pl.concat(groups.select(pl.lit(name).alias("label"), pl.all()) for name, groups in found)


def assert_same(found, expected):
    assert_frame_equal(found, expected, check_exact=True)


@pytest.fixture(params=["held", "read again", "streamed"])
def size(request, monkeypatch):
    """The table is held with all its labels, held with one at a time, or too large to hold."""
    monkeypatch.setattr(layout, "BATCH_VALUES", 0)
    if request.param == "read again":
        monkeypatch.setattr(labels, "LABEL_BYTES", 0)
    if request.param == "streamed":
        monkeypatch.setattr(labels, "HELD_BATCHES", 0)


@pytest.mark.parametrize(
    "function",
    [tice.estimate, tice.class_prior, tice.label_frequency, tice.rules, tice.sensitivity],
)
def test_an_aggregation_has_a_column_for_each_label(function, engine):
    def of_sites(*found):
        return FRAME.lazy().group_by("site").agg(*found).sort("site").collect(engine=engine)

    alone = (function(name, X).alias(name) for name in NAMES)
    assert_same(of_sites(function(NAMES, X)), of_sites(*alone))


@pytest.mark.parametrize("function", [tice.score, tice.posterior, tice.q_value, tice.review])
def test_rows_have_a_column_for_each_label(function):
    alone = FRAME.select(function(name, X).over("site").alias(name) for name in NAMES[:3])
    assert_same(FRAME.select(function(NAMES[:3], X).over("site")), alone)
    assert alone["s"].count() > 0


def test_each_label_may_have_its_own_prior():
    def auc(labeled):
        return tice.metrics.roc_auc(labeled, "x0", class_prior=tice.class_prior(labeled, X))

    names = ["s", "again"]
    assert_same(FRAME.select(auc(names)), FRAME.select(auc(name).alias(name) for name in names))
    given = FRAME.select(tice.posterior(names, X, class_prior=0.3))
    assert given.mean().row(0) == pytest.approx((0.3, 0.3), abs=0.01)


@pytest.mark.parametrize("features", [cs.all(), cs.all().cast(pl.Float64)])
def test_a_selector_of_features_passes_over_all_the_labels(features):
    frame = FRAME.select("again", "s", "x0", "x1")
    alone = frame.select(tice.estimate(name, X).alias(name) for name in ("again", "s"))
    assert_same(frame.select(tice.estimate(~X, features)), alone)
    assert_same(tice.estimate_groups(frame, ~X, features), one_by_one(frame, ["again", "s"]))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"by": "site"},
        {"by": "site", "pool": False},
        {"by": "site", "method": tice.Paper()},
        {"by": "x5", "strata": "site", "weight": "w", "method": tice.Forest(max_rows=1000)},
        {"by": "site", "unit": "person", "effort": "w"},
    ],
    ids=str,
)
def test_a_label_has_the_bits_that_it_has_alone(options, size):
    alone = one_by_one(FRAME, sorted(NAMES), **options)
    assert_same(tice.estimate_groups(FRAME, NAMES, X, **options), alone)
    listed = tice.estimate_groups(FRAME.reverse(), "terms", X, **options)
    assert_same(listed, alone.filter(pl.col("label") != "none"))


def test_labels_that_disagree_on_which_rows_are_copies():
    frame = repeated(FRAME[:800], 4).with_columns(again=pl.col("y") & (pl.int_range(3200) % 3 == 0))
    alone = one_by_one(frame, ["again", "s"])
    assert alone["n_independent"].n_unique() == 2
    assert_same(tice.estimate_groups(frame, ["s", "again"], X), alone)


def test_each_label_gets_its_share_or_its_status():
    found = tice.estimate_groups(FRAME, NAMES, X).rows_by_key("label", named=True, unique=True)
    for name, truth in {"s": 0.3, "again": 0.3, "by code": 0.2}.items():
        assert found[name]["class_prior"] == pytest.approx(truth, abs=0.05)
    assert (found["rare"]["status"], found["none"]["status"]) == ("too_few_labels", "no_labels")


def test_files_streams_and_pandas(tmp_path, size):
    FRAME.write_parquet(tmp_path / "rows.parquet")
    arrow, alone = FRAME.to_arrow(), one_by_one(FRAME, LISTED)
    stream = pa.RecordBatchReader.from_batches(arrow.schema, arrow.to_batches(700))
    coded = FRAME.cast({"terms": pl.List(pl.Categorical)})
    for data in (pl.scan_parquet(tmp_path / "rows.parquet"), stream, arrow.to_pandas(), coded):
        assert_same(tice.estimate_groups(data, "terms", X), alone)


@pytest.mark.parametrize("held", [8, 0])
def test_spark(spark, held, monkeypatch):
    monkeypatch.setattr(labels, "HELD_BATCHES", held)
    import polars_tice.spark

    frame = FRAME.with_columns(pl.col("terms").list.set_intersection(["s", "again"]))
    data, alone = spark.createDataFrame(frame.to_arrow()), one_by_one(frame, ["again", "s"])
    for labeled in ("terms", ["s", "again"]):
        found = pl.from_arrow(polars_tice.spark.estimate_groups(data, labeled, X).toArrow())
        assert_same(found, alone.cast(found.schema))


def test_the_command_takes_several_labels(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    FRAME.write_parquet("rows.parquet")
    line = "estimate rows.parquet --labeled s again --features x0 x1 --by site --out found.parquet"
    assert main(line.split()) == 0
    alone = one_by_one(FRAME, ["again", "s"], ["x0", "x1"], by="site")
    assert_same(pl.read_parquet("found.parquet"), alone)
    assert main([*line.split(), "--save", "model.tice"]) == 1
    assert "run the command for each label" in capsys.readouterr().err


def test_a_selector_of_labels_passes_over_the_keys():
    frame = FRAME.select("s", X, half=pl.col("site") == 0)
    found = tice.estimate_groups(frame, cs.boolean(), X, by="half")
    assert_same(found, one_by_one(frame, ["s"], by="half"))


def test_any_text_is_a_term(size):
    terms = sorted(["", "a\0b", "^x.*$", "*", "terms", "x0", "a:b"])
    found = tice.estimate_groups(
        FRAME.with_columns(terms=pl.when("s").then(pl.lit(terms))), "terms", X
    )
    assert found["label"].to_list() == terms
    assert_same(found.drop("label").unique(), tice.estimate_groups(FRAME, "s", X))


def test_a_known_label_frequency_needs_no_features(size):
    shares = FRAME.select(pl.col("again", "s").mean() * 2).row(0)
    found = tice.estimate_groups(FRAME, ["again", "s"], label_frequency=0.5)
    assert found["class_prior"].to_list() == pytest.approx(shares)
    prior = tice.class_prior(["again", "s"], label_frequency=0.5)
    assert FRAME.select(prior).row(0) == pytest.approx(shares)


def test_no_rows_and_no_terms():
    assert_same(tice.estimate_groups(FRAME[:0], LISTED, X), one_by_one(FRAME[:0], LISTED))
    empty = FRAME.with_columns(pl.col("terms").list.head(0))
    like = one_by_one(FRAME, ["rare"], by="site").clear()
    assert_same(tice.estimate_groups(empty, "terms", X, by="site"), like)


def test_a_useless_feature_is_named_once(size):
    with pytest.warns(UserWarning, match="'x9' says nothing") as caught:
        tice.estimate_groups(FRAME.with_columns(x9=1), NAMES, X)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((NAMES, X), {"verified": "y"}, "a call for each label"),
        ((NAMES, ["x0", "rare"]), {}, "'rare' is among the features"),
        ((["s", "site"], X), {}, '"site"'),
        (([], X), {}, "empty list"),
        ((["s", pl.col("y")], X), {}, "must hold column names"),
    ],
)
def test_bad_calls(arguments, options, message):
    errors, message = (ValueError, TypeError, ComputeError), message.replace("'", ".")
    with pytest.raises(errors, match=message):
        FRAME.select(tice.estimate(*arguments, **options))
    with pytest.raises(errors, match=message):
        tice.estimate_groups(FRAME, *arguments, **options)


def test_bad_calls_on_tables():
    for labeled in (NAMES, "terms"):
        with pytest.raises(ValueError, match="Call fit for each label"):
            tice.fit(FRAME, labeled, X)
    with pytest.raises(ValueError, match="two columns 'label'"):
        tice.estimate_groups(FRAME, NAMES, X, by=pl.col("site").alias("label"))
    with pytest.raises(ValueError, match="matches no column"):
        tice.estimate_groups(FRAME, cs.starts_with("dx"), X)
