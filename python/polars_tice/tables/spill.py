"""Regroups a stream of rows into parts, on disk if they don't fit in a small buffer."""

from __future__ import annotations

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import polars as pl

PART = "part:"
# Rows are written once this many bytes of them wait to be regrouped, or to be read as one part.
BUFFER_BYTES = 16_000_000
MEMORY_BYTES = 100_000_000
# Regrouping takes some memory for each row, however narrow.
BUFFER_ROWS = 300_000
# More would make each write tiny. Beyond it, parts share a shelf and are regrouped a second time.
MOST_SHELVES = 256


class Spill:
    """Takes rows with their parts, from 0 to `n_parts`, and gives back each part's rows in order.

    The file has no name, so nothing is left behind however the process ends. Rows that are known to
    `fit` in memory stay there.
    """

    def __init__(self, n_parts: int, *, fit: bool = False) -> None:
        self.n_rows, self._fit = 0, fit
        self._is_one_part = n_parts == 1
        self._parts_per_shelf = (n_parts - 1) // MOST_SHELVES + 1
        self._buffer: list[pl.DataFrame] = []
        self._buffered_bytes, self._buffered_rows = 0.0, 0
        self._file = tempfile.SpooledTemporaryFile(BUFFER_BYTES)  # noqa: SIM115
        self._shelves: dict[int, list[Callable[[], pl.DataFrame]]] = defaultdict(list)

    def __enter__(self) -> Spill:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, frames: Iterable[tuple[pl.DataFrame, pl.Series | None]]) -> None:
        for rows, parts in frames:
            self.n_rows += len(rows)
            if parts is not None and not self._is_one_part:
                rows = rows.with_columns(parts.alias(PART))
            if any(dtype.is_nested() or dtype in (pl.String, pl.Binary) for dtype in rows.dtypes):
                # A few rows of a chunk keep all of its text in memory, until they are written.
                rows = pl.read_ipc_stream(rows.write_ipc_stream(None).getvalue())
            self._buffer.append(rows)
            self._buffered_rows += len(rows)
            self._buffered_bytes += rows.estimated_size()
            is_full = self._buffered_bytes > BUFFER_BYTES or self._buffered_rows > BUFFER_ROWS
            if self._buffered_bytes > MEMORY_BYTES if self._is_one_part else is_full:
                self._flush()

    def chunks(self) -> Iterator[pl.DataFrame]:
        """The rows of a spill of one part, as they were added."""
        yield from (read() for read in self._shelves.get(0, []))
        yield from self._buffer

    def parts(self) -> Iterator[pl.DataFrame]:
        if self._is_one_part:
            frames = list(self.chunks())
            yield from [pl.concat(frames)] if frames else []
            return
        self._flush()
        for readers in self._shelves.values():
            pieces = (read() for read in readers)
            if self._parts_per_shelf == 1:
                yield pl.concat(pieces)
                continue
            with Spill(self._parts_per_shelf) as shelf:
                shelf.add((rows.drop(PART), rows[PART] % self._parts_per_shelf) for rows in pieces)
                yield from shelf.parts()

    def _flush(self) -> None:
        frames, self._buffer = self._buffer, []
        self._buffered_bytes, self._buffered_rows = 0, 0
        shelved = [(0, rows) for rows in frames]
        if frames and not self._is_one_part:
            rows = pl.concat(frames).with_columns(shelf=pl.col(PART) // self._parts_per_shelf)
            rows = rows.drop(PART) if self._parts_per_shelf == 1 else rows
            by_shelf = rows.partition_by("shelf", include_key=False, as_dict=True)
            shelved = [(shelf, some) for (shelf,), some in by_shelf.items()]
        for shelf, some in shelved:
            self._shelves[shelf].append(some.clone if self._fit else self._write(some))

    def _write(self, rows: pl.DataFrame) -> Callable[[], pl.DataFrame]:
        start = self._file.seek(0, 2)
        return partial(self._read, start, self._file.write(rows.write_ipc_stream(None).getbuffer()))

    def _read(self, start: int, length: int) -> pl.DataFrame:
        self._file.seek(start)
        return pl.read_ipc_stream(self._file.read(length))
