"""Regroups a stream of rows into parts, on disk if they don't fit in a small buffer."""

from __future__ import annotations

import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import IO

import polars as pl

PART = "part:"
BUFFER_BYTES = 32_000_000
# More would make each write tiny. Beyond it, parts share a shelf and are regrouped a second time.
MOST_SHELVES = 256


class Spill:
    """Takes frames with a `PART` from 0 to `n_parts`, and gives back each part's rows in order.

    The file has no name, so nothing is left behind however the process ends.
    """

    def __init__(self, n_parts: int) -> None:
        self._parts_per_shelf = n_parts // MOST_SHELVES + 1
        self._buffer: list[pl.DataFrame] = []
        self._buffered_bytes = 0.0
        self._file: IO[bytes] | None = None
        self._shelves: dict[int, list[tuple[int, int]]] = defaultdict(list)

    def add(self, frames: Iterable[pl.DataFrame]) -> None:
        for rows in frames:
            self._buffer.append(rows)
            self._buffered_bytes += rows.estimated_size()
            if self._buffered_bytes > BUFFER_BYTES:
                self._flush()

    def parts(self) -> Iterator[pl.DataFrame]:
        if self._file is None:
            if self._buffer:
                yield from pl.concat(self._buffer).partition_by(PART, include_key=False)
            return
        self._flush()
        for extents in self._shelves.values():
            frames = (_read(self._file, *extent) for extent in extents)
            if self._parts_per_shelf == 1:
                yield pl.concat(frames)
                continue
            with closing(Spill(self._parts_per_shelf)) as shelf:
                shelf.add(
                    rows.with_columns(pl.col(PART) % self._parts_per_shelf) for rows in frames
                )
                yield from shelf.parts()

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _flush(self) -> None:
        if not self._buffer:
            return
        self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
        rows = pl.concat(self._buffer).with_columns(shelf=pl.col(PART) // self._parts_per_shelf)
        rows = rows.drop(PART) if self._parts_per_shelf == 1 else rows
        self._buffer, self._buffered_bytes = [], 0
        for (shelf,), some in rows.partition_by("shelf", include_key=False, as_dict=True).items():
            start = self._file.seek(0, 2)
            length = self._file.write(some.write_ipc_stream(None).getbuffer())
            self._shelves[shelf].append((start, length))


def _read(file: IO[bytes], start: int, length: int) -> pl.DataFrame:
    file.seek(start)
    return pl.read_ipc_stream(file.read(length))
