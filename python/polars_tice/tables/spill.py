"""Regroups a stream of rows into parts, on disk if they don't fit in a small buffer."""

from __future__ import annotations

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from typing import IO

import polars as pl

BUFFER_BYTES = 64_000_000
PART = "part:"


class Spill:
    """Takes frames with a `PART` column, and gives back each part's rows in their order.

    The file has no name, so nothing is left behind however the process ends.
    """

    def __init__(self) -> None:
        self._buffer: list[pl.DataFrame] = []
        self._buffered_bytes = 0.0
        self._file: IO[bytes] | None = None
        self._extents: dict[int, list[tuple[int, int]]] = defaultdict(list)

    def add(self, rows: pl.DataFrame) -> None:
        self._buffer.append(rows)
        self._buffered_bytes += rows.estimated_size()
        if self._buffered_bytes > BUFFER_BYTES:
            self._flush()

    def parts(self) -> Iterator[pl.DataFrame]:
        if self._file is None:
            yield from self._buffered_parts().values()
            return
        self._flush()
        for extents in self._extents.values():
            yield pl.concat([self._read(self._file, *extent) for extent in extents])

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _buffered_parts(self) -> dict[tuple[int, ...], pl.DataFrame]:
        if not self._buffer:
            return {}
        return pl.concat(self._buffer).partition_by(PART, include_key=False, as_dict=True)

    def _flush(self) -> None:
        self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        for (part,), rows in self._buffered_parts().items():
            start = self._file.seek(0, 2)
            rows.write_ipc_stream(self._file)
            self._extents[part].append((start, self._file.tell() - start))
        self._buffer, self._buffered_bytes = [], 0

    @staticmethod
    def _read(file: IO[bytes], start: int, length: int) -> pl.DataFrame:
        file.seek(start)
        return pl.read_ipc_stream(file.read(length))
