import datetime
import tempfile

import duckdb
import numpy as np
import polars as pl
import polars.selectors as cs
import pyarrow as pa
import pytest
from polars.exceptions import ComputeError
from polars.io.plugins import register_io_source
from polars.testing import assert_frame_equal
from simulated import X, by_site, estimate, repeated, table

import polars_tice as tice
from polars_tice.tables import layout, local, spill

SAMPLED = tice.Forest(max_rows=3000)


@pytest.fixture(params=["at once", "in memory", "spilled"])
def batches(request, monkeypatch):
    """Runs a test as it is, and with limits so low that small tables take the large ones' path."""
    if request.param != "at once":
        monkeypatch.setattr(layout, "BATCH_VALUES", 0)
        monkeypatch.setattr(layout, "FEWEST_CHUNK_ROWS", 2000)
    if request.param == "spilled":
        monkeypatch.setattr(local, "CACHE_BYTES", 0)
        monkeypatch.setattr(local, "REGROUPED_BYTES", 0)
        monkeypatch.setattr(local, "PRIORITIES_AT_ONCE", 9000)
        monkeypatch.setattr(spill, "MEMORY_BYTES", 100_000)
        monkeypatch.setattr(spill, "BUFFER_BYTES", 50_000)
        monkeypatch.setattr(spill, "MOST_SHELVES", 3)


def groups(data, features=X, **options):
    return tice.estimate_groups(data, "s", features, **{"by": "site", **options})


def assert_same(found, expected):
    assert_frame_equal(found, expected, check_exact=True)


def test_without_pooling_it_equals_the_expression(method, batches):
    frame = table(15_000, sites=30).with_columns(
        pl.col("site").replace(7, None), x_text=pl.col("x0").round().cast(str).cast(pl.Categorical)
    )
    assert_same(
        groups(frame, pool=False, method=method), by_site(frame, method=method).drop("truth")
    )


def test_pooling_helps_small_groups_and_each_keeps_its_own_prior(batches):
    settings = np.random.default_rng(0).uniform([0.15, 0.3], [0.5, 0.8], (60, 2))
    frame = pl.concat(
        table(200, prior=prior, c=c, gap=1.5, width=30, seed=site).with_columns(site=site)
        for site, (prior, c) in enumerate(settings)
    )
    truth = by_site(frame)["truth"]
    pooled, alone = (
        (groups(frame, pool=pool)["class_prior"].fill_null(0.6) - truth).abs().mean()
        for pool in (True, False)
    )
    assert pooled < min(0.045, alone)


@pytest.mark.parametrize("coarse", [False, True])
def test_the_row_order_changes_no_bit(coarse, batches):
    frame = pl.concat([table(20_000), table(4000, sites=20, seed=1)])
    frame = frame.with_columns(X > 1) if coarse else frame
    shuffled = frame.sample(fraction=1, shuffle=True, seed=0)
    assert_same(groups(shuffled, method=SAMPLED), groups(frame, method=SAMPLED))


@pytest.mark.parametrize("seed", range(4))
def test_nor_does_it_where_groups_share_identical_rows(seed):
    frame = repeated(table(1200, sites=6, width=3, seed=seed).with_columns(X.round(1)), 3)
    frame = frame.with_columns(site=pl.int_range(pl.len()) // 2 % 6)
    method = tice.Forest(max_rows=2000)
    assert_same(groups(frame.reverse(), method=method), groups(frame, method=method))


@pytest.mark.parametrize("change", [X, X > 1.25], ids=["distinct rows", "a few common rows"])
@pytest.mark.parametrize("c", [0.01, 0.5])
def test_sampled_groups_keep_exact_counts_and_honest_intervals(c, change):
    frame = table(300_000, sites=3, c=c, gap=3.5).with_columns(change)
    whole = by_site(frame, max_bias=1)
    for pool in (True, False):
        found = groups(frame, method=SAMPLED, pool=pool, max_bias=1)
        assert_same(found.select("n_rows", "n_labeled"), whole.select("n_rows", "n_labeled"))
        assert found["class_prior"].to_list() == pytest.approx([0.3] * 3, abs=0.04)
    # Pooling counts every row. Without it, only the sample is seen.
    assert (
        found["upper"] - found["class_prior"] > whole["upper"] - whole["class_prior"]
    ).mean() > 0.5


def test_sampled_units_keep_exact_counts_and_their_labels(batches):
    patients = table(6000, sites=2).with_row_index("id")
    visits = repeated(patients, np.arange(6000) % 7 + 1 + 300 * (np.arange(6000) % 100 == 0))
    visits = visits.with_columns(
        pl.col("x3") + pl.int_range(pl.len()), s=pl.col("s") & pl.col("id").is_first_distinct()
    )
    found = groups(visits, ["x0", "x1", "x2", pl.col("x3") % 3], unit="id", method=SAMPLED)
    assert_same(
        found.select("n_rows", "n_labeled"), by_site(patients).select("n_rows", "n_labeled")
    )
    assert found["class_prior"].to_list() == pytest.approx([0.3] * 2, abs=0.06)
    with pytest.raises(ComputeError, match='unit column "id" has nulls'):
        groups(visits.with_columns(pl.col("id").replace(5, None)), unit="id", method=SAMPLED)


def test_pooling_does_not_recite_a_unit_seen_in_another_group():
    patients = table(1500, gap=0).with_row_index("id")
    years = repeated(patients, 4).with_columns(
        X + pl.int_range(6000) % 4 / 100, site=pl.int_range(6000) % 4
    )
    assert set(groups(years, unit="id")["status"]) == {"no_signal"}


def test_every_source_gives_the_same(tmp_path, batches):
    frame = table(6000, sites=4).with_columns(
        x_text=pl.when(pl.col("x3") > -1).then(pl.col("x0").round().cast(str)),
        x_count=pl.when(pl.col("x3") < 1).then(pl.col("x1").cast(pl.Int16)),
        x_day=pl.lit(datetime.date(2020, 1, 1)) + pl.duration(days=(pl.col("x2") * 9).cast(int)),
    )
    frame.write_parquet(tmp_path / "all.parquet")
    frame.write_parquet(tmp_path / "hive", partition_by="site")
    sources = [
        frame.lazy(),
        frame.to_arrow(),
        frame.to_arrow().to_reader(500),
        frame.to_pandas(),
        duckdb.read_parquet(str(tmp_path / "all.parquet")),
        pl.scan_parquet(tmp_path / "hive/**/*.parquet", hive_partitioning=True),
    ]
    for source in sources:
        assert_same(groups(source), groups(frame))


def test_keys_of_any_kind(batches):
    frame = table(4000, sites=4).drop("y").with_columns(id=pl.col("site").cast(str).cast(pl.Binary))
    assert_same(groups(frame.drop("id"), cs.all(), pool=False), groups(frame, pool=False))
    found = groups(frame, by=["id", (pl.col("site") % 2).alias("odd")])
    assert found.select("id", "odd").rows() == [(b"0", 0), (b"1", 1), (b"2", 0), (b"3", 1)]
    assert groups(frame, by=None).row(0, named=True) == estimate(frame)


def test_an_empty_table():
    assert_same(groups(table(0)), groups(table(99)).clear())
    assert groups(table(0), by=None)["status"].to_list() == ["no_labels"]
    assert groups(table(0), by=None, strata="site")["status"].to_list() == ["no_labels"]


def by_sex(rows, seed=0):
    women, men = (
        table(rows, c=0.7, prior=0.2, seed=seed),
        table(rows, c=0.2, prior=0.4, seed=seed + 99),
    )
    return pl.concat([women.with_columns(x_sex=pl.lit("f")), men.with_columns(x_sex=pl.lit("m"))])


def test_strata_undo_labelling_that_depends_on_them(batches):
    frame = pl.concat(by_sex(4000, site).with_columns(site=site) for site in range(3))
    found = groups(frame, strata="x_sex")
    assert found.schema == groups(frame).schema
    assert found["class_prior"].to_list() == pytest.approx([0.3] * 3, abs=0.03)
    assert ((found["lower"] < 0.3) & (found["upper"] > 0.3) & (found["n_rows"] == 8000)).all()
    assert groups(frame)["class_prior"].max() < 0.22


def test_one_stratum_changes_nothing(method):
    frame = table(3000, sites=2).with_columns(all=1)
    for design in ("single", "case_control"):
        options = {"method": method, "design": design, "pool": False}
        assert_frame_equal(groups(frame, strata="all", **options), groups(frame, **options))


@pytest.mark.parametrize(("rows", "status"), [(40, "ok"), (800, "incomplete_strata")])
def test_a_stratum_without_an_estimate_widens_the_interval(rows, status):
    frame = pl.concat(
        [by_sex(4000), table(rows, c=0).with_columns(x_sex=None)], how="vertical_relaxed"
    )
    found, complete = (
        groups(data, strata="x_sex", pool=False).row(0, named=True)
        for data in (frame, by_sex(4000))
    )
    assert (found["status"], found["class_prior"] is None) == (status, status != "ok")
    # The stratum's rows add a little sampling error too.
    assert found["upper"] * len(frame) == pytest.approx(complete["upper"] * 8000 + rows, rel=0.005)
    assert found["lower"] * len(frame) == pytest.approx(complete["lower"] * 8000, rel=0.005)


def test_bad_labels_are_found_however_far_apart(batches):
    frame = table(6000, sites=30).sort("site")
    three = pl.when("s").then(1).when(pl.col("site") == 29).then(-1).otherwise(0)
    with pytest.raises(ComputeError, match='"s" holds 1, 0 and -1'):
        groups(frame.with_columns(s=three))
    with pytest.raises(ComputeError, match='"s" holds 2'):
        groups(frame.with_columns(s=pl.col("s") + 1))


def test_a_stream_leaves_no_named_file_even_while_it_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(layout, "BATCH_VALUES", 0)
    monkeypatch.setattr(spill, "MEMORY_BYTES", 1000)
    monkeypatch.setattr(spill, "BUFFER_BYTES", 1000)
    opened, open_file = [], tempfile.TemporaryFile
    monkeypatch.setattr(
        tempfile, "TemporaryFile", lambda **kw: opened.append(open_file(**kw)) or opened[-1]
    )
    frame, listings = table(40_000, sites=9).to_arrow(), []

    def pieces():
        for piece in frame.to_batches(500):
            listings.extend(tmp_path.iterdir())
            yield piece

    assert (
        groups(pa.RecordBatchReader.from_batches(frame.schema, pieces()))["n_rows"].sum() == 40_000
    )
    assert opened
    assert all(file.closed for file in opened)
    assert listings + list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("change", [pl.col("site") + 1, pl.col("site") // 2, None])
def test_a_table_that_changes_between_passes_is_refused(change, monkeypatch):
    monkeypatch.setattr(layout, "BATCH_VALUES", 0)
    frame, reads = table(9000, sites=4), []

    def source(columns, *_):
        reads.append(columns)
        later = frame.with_columns(change) if change is not None else frame[9:]
        yield (frame if len(reads) < 3 else later).select(columns or pl.all())

    with pytest.raises(ValueError, match="when it was read again"):
        groups(register_io_source(source, schema=frame.schema))


def test_a_unit_in_two_strata_is_refused(batches):
    visits = repeated(table(3000).with_row_index("id"), 2).with_columns(ward=pl.int_range(6000) % 2)
    with pytest.raises(ValueError, match=r'unit of "id" lies in several strata of \["ward"\]'):
        groups(visits, unit="id", strata="ward")


def test_null_and_nan_are_two_groups(batches):
    frame = table(6000, sites=3).with_columns(
        pl.col("site").replace_strict({0: None, 1: np.nan, 2: -0.0}, return_dtype=float)
    )
    assert groups(frame, method=tice.Forest(max_rows=1000))["n_rows"].to_list() == [2000] * 3


def test_useless_features_are_named(batches):
    frame = table(5000, sites=5).with_columns(x_text="id " + pl.col("x0").cast(str), x_none=None)
    frame = frame.with_columns(x_spelled=pl.col("x0").cast(str))
    with pytest.warns(UserWarning, match="says nothing") as caught:
        groups(frame)
    assert [str(warning.message).split("'")[1] for warning in caught] == ["x_text", "x_none"]
    with pytest.warns(UserWarning, match="'note' is free text, and its words are not read"):
        groups(frame.with_columns(note=pl.format("seen on day {}", "x3")), ["x0", "note"])


def test_progress_shows_only_when_asked_or_watched(capsys, batches):
    groups(table(5000, sites=5))
    assert capsys.readouterr().err == ""
    groups(table(5000, sites=5), progress=True)
    assert capsys.readouterr().err.endswith("100%\n")


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match=r"pl\.scan_parquet"):
        groups("visits.parquet")
    with pytest.raises(TypeError, match="pool"):
        groups(table(9), pool="no")
    with pytest.raises(ValueError, match="two columns 'status'"):
        groups(table(9), by=pl.col("site").alias("status"))
    with pytest.raises(pl.exceptions.ColumnNotFoundError, match="clinic"):
        groups(table(9), by="clinic")


def test_a_score_needs_no_features():
    frame = table(3000, sites=2)
    found = tice.estimate_groups(frame, "s", by="site", score="x0", pool=False)
    assert_same(found, by_site(frame, [], score="x0").drop("truth"))
    pooled = tice.estimate_groups(frame, "s", by="site", score="x0")
    assert pooled["class_prior"].to_list() == pytest.approx([0.3] * 2, abs=0.04)


def test_features_with_one_fault_share_a_warning():
    rows = table(600).with_columns(pl.lit(1).alias(f"x_{at}") for at in range(39))
    with pytest.warns(UserWarning, match="'x_0', .* and 34 more say nothing") as warned:
        tice.estimate_groups(rows, "s", X)
    assert len(warned) == 1


@pytest.mark.parametrize("every", [14, 3])
def test_free_text_is_named_although_some_messages_repeat(every):
    row = pl.int_range(pl.len())
    note = (
        pl.when(row % every == 0).then(pl.lit("thank you")).otherwise(pl.format("see to {}", row))
    )
    with pytest.warns(UserWarning, match="'note' is free text"):
        tice.estimate_groups(table(600).with_columns(note=note), "s", "note")
