"""A model's parts in a file or a pickle."""

from __future__ import annotations

import io
import os
import pickle
import shutil
import uuid
from pathlib import Path
from typing import IO, TypeAlias

import polars as pl

from polars_tice import _native
from polars_tice._pickling import Sealed, sealed
from polars_tice.model.formulas import FAULTS
from polars_tice.model.inputs import Inputs
from polars_tice.tables.layout import NUMBER

File: TypeAlias = str | os.PathLike[str] | IO[bytes]
# The arguments of `Model`.
Parts: TypeAlias = tuple[_native.Model, pl.DataFrame, Inputs]
# The bytes of a file, and the inputs if they are more than a file can hold.
Pickled: TypeAlias = tuple[bytes, Sealed | None]


def save(file: File, core: _native.Model, cells: pl.DataFrame, inputs: Inputs) -> None:
    saved = _to_bytes(core, cells, inputs.to_json())
    if not isinstance(file, (str, os.PathLike)):
        _binary(file, "write").write(saved)
        return
    write(file, saved)


def write(path: str | os.PathLike[str], content: bytes) -> None:
    """If it fails, a file that was at the path stays whole."""
    try:
        _write(Path(path), content)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def load(file: File) -> Parts:
    if isinstance(file, (str, os.PathLike)):
        saved, name = Path(file).read_bytes(), repr(str(file))
    else:
        saved, name = _binary(file, "read").read(), "the file"
    try:
        return _from_bytes(saved, None)
    except (*FAULTS, OSError, pl.exceptions.PanicException) as error:
        raise ValueError(f"can't load {name}: {error}") from None


def pickled(core: _native.Model, cells: pl.DataFrame, inputs: Inputs) -> Pickled:
    if inputs.can_be_saved:
        return _to_bytes(core, cells, inputs.to_json()), None
    return _to_bytes(core, cells, ""), sealed(pickle.dumps(inputs))


def unpickled(saved: bytes, inputs: Sealed | None) -> Parts:
    advice = "Load the model with that version, or fit it again"
    return _from_bytes(saved, None if inputs is None else inputs.open(advice))


def unpickled_from_0_2(saved: bytes, inputs: Inputs) -> Parts:
    """Those pickles hold Polars' own expressions, and don't say which Polars wrote them."""
    if any(column.computed is not None for column in inputs.columns):
        raise ValueError(
            "this model has computed columns and was pickled by polars-tice 0.2, so they may mean "
            "something else here. Unpickle it where it was made, and write it with model.save"
        )
    return _from_bytes(saved, inputs)


def _to_bytes(core: _native.Model, cells: pl.DataFrame, inputs: str) -> bytes:
    keys = io.BytesIO()
    cells.write_parquet(keys, statistics=False)
    return core.to_bytes(inputs, keys.getvalue())


def _from_bytes(saved: bytes, inputs: Inputs | None) -> Parts:
    core, text, keys = _native.Model.from_bytes(saved)
    cells = pl.read_parquet(keys)
    numbers = pl.int_range(len(cells), dtype=pl.UInt32, eager=True)
    if not cells[NUMBER].equals(numbers, check_dtypes=True):
        raise ValueError("the model's keys are damaged")
    return core, cells, inputs or Inputs.from_json(text)


def _binary(file: IO[bytes], method: str) -> IO[bytes]:
    if isinstance(file, io.TextIOBase) or not hasattr(file, method):
        raise TypeError(f"give a path or a file opened in binary mode, not {type(file).__name__}")
    return file


def _write(path: Path, saved: bytes) -> None:
    """Replaces a file in one step. A pipe, or a file that we can't make again, is written into."""
    if path.is_file() or not path.exists():
        try:
            return _replace(path.resolve(), saved)
        except PermissionError:
            pass
    path.write_bytes(saved)


def _replace(target: Path, saved: bytes) -> None:
    old = target.stat() if target.exists() else None
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    # Whoever opens the draft keeps access to it, so it is private until it has the old rights.
    mode = 0o666 if old is None else 0o600
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if old is not None:
                new = draft.stat()
                if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
                    os.chown(file.fileno(), old.st_uid, old.st_gid)
                shutil.copystat(target, draft)
            file.write(saved)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
