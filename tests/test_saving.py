"""Saved and pickled models."""

import io
import os
import pickle
import shutil
import stat
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import polars.selectors as cs
import pytest
import released
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from simulated import table

import polars_tice as tice

PATIENTS = tice.simulate_patients(900)
FEATURES = ["age", pl.col("marker").log(), "bmi", "smoker"]
MODEL = tice.fit(PATIENTS, pl.col("diagnosed") == 1, FEATURES, by="site")
MODELS = released.MODELS


def answers(model):
    east = pl.col("site") == "east"
    rows = PATIENTS.select(model.posterior(), model.predict(), model.estimate())
    return [model.groups, model.total(), model.compare(east, ~east), model.draws(5), rows]


def assert_same_answers(found, expected):
    for one, other in zip(answers(found), answers(expected), strict=True):
        assert_frame_equal(one, other, check_exact=True)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model.tice"
    MODEL.save(path)
    return path


def test_a_loaded_or_unpickled_model_gives_the_same_bits(saved, tmp_path):
    assert_same_answers(tice.load(saved), MODEL)
    assert_same_answers(pickle.loads(pickle.dumps(MODEL)), MODEL)
    tice.load(saved).save(tmp_path / "again.tice")
    assert (tmp_path / "again.tice").read_bytes() == saved.read_bytes()


def assert_holds(found, pinned):
    """Results may gain columns."""
    nested = cs.by_name("estimate", require_all=False) & cs.struct()
    found, pinned = found.unnest(nested), pinned.unnest(nested)
    assert_frame_equal(found[pinned.columns], pinned, rel_tol=1e-9, abs_tol=1e-12)


def test_format_1_opens_and_gives_what_it_gave():
    model = tice.load(MODELS / "format_1.tice")
    assert_holds(model.groups, pl.read_parquet(MODELS / "format_1.groups.parquet"))
    rows = pl.read_parquet(MODELS / "format_1.rows.parquet")
    assert_holds(rows.with_columns(model.posterior()), rows)


@pytest.fixture(scope="module", params=released.NAMES)
def found_and_pinned(request):
    model = tice.load(released.FOLDER / f"{request.param}.tice")
    rows = pl.read_parquet(released.FOLDER / "rows.parquet")
    found = released.answers(model, rows, is_paper=request.param == "paper")
    return found, released.pinned(request.param)


def test_every_kind_of_released_model_gives_what_it_gave(found_and_pinned):
    found, pinned = found_and_pinned
    assert found.keys() == pinned.keys()
    for name in pinned.keys() - {"predict"}:
        assert_holds(found[name], pinned[name])


def test_every_kind_of_released_model_predicts_nearly_what_it_did(found_and_pinned):
    """Release 0.2.0 scored a new row with only some of the trees."""
    found, pinned = found_and_pinned
    if "predict" in pinned:
        both = pl.DataFrame(
            {"now": found["predict"]["predict"], "then": pinned["predict"]["predict"]}
        )
        assert both.select(pl.corr("now", "then", method="spearman")).item() > 0.9
        assert both["now"].mean() == pytest.approx(both["then"].mean(), abs=0.02)


@pytest.mark.parametrize("name", ["labels", "checks", "given"])
def test_format_2_opens_and_gives_what_it_gave(name):
    model = tice.load(MODELS / "format_2" / f"{name}.tice")
    found = released.answers_since_0_3(model, pl.read_parquet(released.FOLDER / "rows.parquet"))
    pinned = released.pinned(name, MODELS / "format_2")
    assert found.keys() == pinned.keys()
    for answer in pinned:
        assert_holds(found[answer], pinned[answer])


def test_format_1_knows_the_kinds_of_its_features():
    features = tice.load(released.FOLDER / "text_and_codes.tice").info["features"]
    assert features["word"] == "text"


def test_a_pickle_works_where_the_package_has_another_path(tmp_path):
    shutil.copytree(Path(tice.__file__).parent, tmp_path / "polars_tice")
    pickled = pickle.dumps((MODEL, PATIENTS))
    assert os.fsencode(Path(tice.__file__).parent) not in pickled
    code = "import pickle, sys; m, rows = pickle.load(sys.stdin.buffer); "
    code += "print(rows.select(m.predict()).item(0, 0))"
    printed = subprocess.check_output([sys.executable, "-c", code], input=pickled, cwd=tmp_path)
    assert float(printed) == PATIENTS.select(MODEL.predict()).item(0, 0)


@given(st.data())
def test_a_cut_or_altered_file_is_a_clear_error(saved, data):
    whole = saved.read_bytes()
    place = data.draw(st.integers(0, 40) | st.integers(0, len(whole) - 1))
    altered = bytes([whole[place] ^ data.draw(st.integers(1, 255))])
    rest = data.draw(st.sampled_from([b"", altered + whole[place + 1 :], altered + whole[place:]]))
    saved.with_name("bad.tice").write_bytes(whole[:place] + rest)
    with pytest.raises(ValueError, match=r"bad\.tice.*(damaged|not a model)"):
        tice.load(saved.with_name("bad.tice"))


def test_a_newer_file_says_so(saved, tmp_path):
    whole = saved.read_bytes()
    (tmp_path / "next.tice").write_bytes(whole[:12] + b"\x03" + whole[13:])
    with pytest.raises(ValueError, match="has format 3, and this polars-tice reads up to 2"):
        tice.load(tmp_path / "next.tice")


def test_a_failed_save_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "model.tice").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        MODEL.save(tmp_path / "model.tice")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_code_is_never_saved(tmp_path):
    model = tice.fit(PATIENTS, "diagnosed", ["marker", pl.col("age").map_elements(abs, pl.Int64)])
    with pytest.raises(ValueError, match="Compute it with with_columns"):
        model.save(tmp_path / "model.tice")


def test_the_file_holds_no_ids_or_text_of_rows(tmp_path):
    rows = PATIENTS.with_columns(
        name=pl.format("patient {}", pl.int_range(900) // 3), smoker=pl.format("said {}", "smoker")
    )
    rows = rows.cast({"smoker": pl.Enum(rows["smoker"].unique().drop_nulls())})
    tice.fit(rows, "diagnosed", ["marker", "smoker", "name"]).save(tmp_path / "model.tice")
    assert not any(text in (tmp_path / "model.tice").read_bytes() for text in (b"patient", b"said"))


def test_even_a_small_tables_cut_points_are_not_its_values(tmp_path):
    rows = table(120)
    tice.fit(rows, "s", "x0").save(tmp_path / "model.tice")
    saved = (tmp_path / "model.tice").read_bytes()
    assert not any(struct.pack(order, x) in saved for x in rows["x0"] for order in ("<d", ">d"))


def test_an_open_binary_file_serves_as_a_path(saved):
    file = io.BytesIO()
    MODEL.save(file)
    assert file.getvalue() == saved.read_bytes()
    with saved.open("rb") as opened:
        assert_same_answers(tice.load(opened), MODEL)
    for use in (MODEL.save, tice.load):
        with pytest.raises(TypeError, match="binary mode"):
            use(io.StringIO())


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")
class TestWhatWasAtThePath:
    @pytest.mark.parametrize("mode", [0o600, 0o640])
    def test_nobody_gains_access_at_any_time(self, mode, tmp_path, monkeypatch):
        target, modes, real_open = tmp_path / "model.tice", [], os.open
        target.touch()
        target.chmod(mode)

        def watched(*arguments):
            file = real_open(*arguments)
            modes.append(stat.S_IMODE(os.fstat(file).st_mode))
            return file

        monkeypatch.setattr(os, "open", watched)
        MODEL.save(target)
        assert (modes, stat.S_IMODE(target.stat().st_mode)) == ([0o600], mode)

    @pytest.mark.parametrize("may_give_away", [True, False])
    def test_the_owner_stays(self, may_give_away, saved, tmp_path, monkeypatch):
        if os.geteuid():
            pytest.skip("only root can make another's file")

        def refuse(*_):
            raise PermissionError

        (target := tmp_path / "model.tice").touch()
        os.chown(target, 1234, 5678)
        if not may_give_away:
            monkeypatch.setattr(os, "chown", refuse)
        MODEL.save(target)
        assert (target.stat().st_uid, target.stat().st_gid) == (1234, 5678)
        assert [file.read_bytes() for file in tmp_path.iterdir()] == [saved.read_bytes()]

    def test_a_pipe_is_written_into(self, saved, tmp_path):
        os.mkfifo(pipe := tmp_path / "pipe")
        # With both ends open, neither side waits for the other to come.
        with open(os.open(pipe, os.O_RDWR), "rb") as end, ThreadPoolExecutor(1) as writer:
            writing = writer.submit(MODEL.save, pipe)
            os.set_blocking(end.fileno(), False)
            read = b""
            while not writing.done():
                read += end.read() or b""
            assert read + (end.read() or b"") == saved.read_bytes()
        assert pipe.is_fifo()


def test_a_pickle_holds_formulas_or_needs_the_same_polars(monkeypatch):
    unlisted = tice.fit(PATIENTS, "diagnosed", pl.col("marker").sinh())
    portable, bound = pickle.dumps(MODEL), pickle.dumps(unlisted)
    assert b"polars.expr" not in portable
    assert_frame_equal(*(PATIENTS.select(m.predict()) for m in (pickle.loads(bound), unlisted)))
    monkeypatch.setattr(pl, "__version__", "1.0.0")
    assert_same_answers(pickle.loads(portable), MODEL)
    with pytest.raises(ValueError, match=r"may mean something else in 1\.0\.0"):
        pickle.loads(bound)


def test_a_released_pickle_opens_unless_it_holds_expressions():
    model = pickle.loads((released.FOLDER / "score.pickle").read_bytes())
    rows = pl.read_parquet(released.FOLDER / "rows.parquet")
    expected = released.answers(tice.load(released.FOLDER / "score.tice"), rows)
    for name, found in released.answers(model, rows).items():
        assert_frame_equal(found, expected[name])
    # Another Polars may fail on the expression before the model is reached.
    with pytest.raises(
        (ValueError, RuntimeError), match=r"write it with model\.save|BindingsError"
    ):
        pickle.loads((released.FOLDER / "formula.pickle").read_bytes())
