"""Saved and pickled models."""

import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
import released
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import polars_tice as tice

PATIENTS = tice.simulate_patients(900)
FEATURES = ["age", pl.col("marker").log(), "bmi", "smoker"]
MODEL = tice.fit(PATIENTS, pl.col("diagnosed") == 1, FEATURES, by="site")
MODELS = Path(__file__).parent / "models"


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


def test_format_1_opens_and_gives_what_it_gave():
    model = tice.load(MODELS / "format_1.tice")
    assert_frame_equal(model.groups, pl.read_parquet(MODELS / "format_1.groups.parquet"))
    rows = pl.read_parquet(MODELS / "format_1.rows.parquet")
    assert_frame_equal(rows.with_columns(model.posterior(), model.predict()), rows)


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
        assert_frame_equal(found[name], pinned[name], rel_tol=1e-9, abs_tol=1e-12)


def test_every_kind_of_released_model_predicts_nearly_what_it_did(found_and_pinned):
    """Release 0.2.0 scored a new row with only some of the trees."""
    found, pinned = found_and_pinned
    if "predict" in pinned:
        both = pl.DataFrame(
            {"now": found["predict"]["predict"], "then": pinned["predict"]["predict"]}
        )
        assert both.select(pl.corr("now", "then", method="spearman")).item() > 0.9
        assert both["now"].mean() == pytest.approx(both["then"].mean(), abs=0.02)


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
    (tmp_path / "next.tice").write_bytes(whole[:12] + b"\x02" + whole[13:])
    with pytest.raises(ValueError, match="has format 2, and this polars-tice reads up to 1"):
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
    tice.fit(rows, "diagnosed", ["marker", "smoker", "name"]).save(tmp_path / "model.tice")
    assert not any(text in (tmp_path / "model.tice").read_bytes() for text in (b"patient", b"said"))


def test_a_small_tables_values_are_saved_apart_from_their_rows(tmp_path):
    rows = PATIENTS.head(120)
    tice.fit(rows, "diagnosed", "marker").save(tmp_path / "model.tice")
    assert rows["marker"].sort().to_numpy().tobytes() in (tmp_path / "model.tice").read_bytes()
