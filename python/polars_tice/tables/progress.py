"""A progress bar on standard error."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable, Iterator

import polars as pl

QUIET_SECONDS = 2.0
BAR_WIDTH = 30


class Progress:
    """Shows always, never or, if `show` is None, on a long run that somebody is watching."""

    def __init__(self, show: bool | None) -> None:
        is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self._is_on = is_watched if show is None else show
        self._due = time.monotonic() + (QUIET_SECONDS if show is None else 0)
        self._has_drawn = False

    def track(
        self, stage: str, frames: Iterable[pl.DataFrame], total: int
    ) -> Iterator[pl.DataFrame]:
        """Pass on `frames`, which hold about `total` rows."""
        done = 0
        for frame in frames:
            self.draw(stage, done / max(total, 1))
            done += len(frame)
            yield frame
        self.draw(stage, 1)

    def draw(self, stage: str, share: float) -> None:
        now = time.monotonic()
        if self._is_on and (now >= self._due or (share >= 1 and self._has_drawn)):
            bar = "#" * round(min(share, 1) * BAR_WIDTH)
            line = f"\r{stage:<12}[{bar:<{BAR_WIDTH}}] {min(share, 1):4.0%}"
            print(line, end="", file=sys.stderr, flush=True)
            self._due, self._has_drawn = now + 0.1, True

    def close(self) -> None:
        if self._has_drawn:
            print(file=sys.stderr)
