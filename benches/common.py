"""Tables and a timer for the benchmarks."""

import time
from collections.abc import Callable

import numpy as np
import polars as pl
import polars.selectors as cs

X = cs.starts_with("x")
_WHOLE = (X * 16).cast(pl.Int32)
# Each turns normal features into another type.
TYPES = {
    "Float64": X,
    "Float32": X.cast(pl.Float32),
    "Int32 with nulls": pl.when(_WHOLE % 10 != 3).then(_WHOLE),
    "Boolean": X > 1,
    "String": (X * 3).cast(pl.Int32).cast(pl.String),
    "Categorical": (X * 3).cast(pl.Int32).cast(pl.String).cast(pl.Categorical),
    "Datetime": (_WHOLE + 19_000).cast(pl.Date).cast(pl.Datetime),
    "Decimal": _WHOLE.cast(pl.Decimal(12, 2)),
}


def table(
    rows: int, groups: int, width: int, *, skewed: bool = False, seed: int = 0
) -> pl.DataFrame:
    """Interleaved `site`s with their own prior and label frequency. Five features carry signal."""
    rng = np.random.default_rng(seed)
    site = (rng.zipf(1.3, rows) if skewed else rng.permutation(rows)) % groups
    rates = np.random.default_rng(groups).uniform([0.15, 0.25], [0.5, 0.7], (groups, 2))[site]
    positive = rng.random(rows) < rates[:, 0]
    labeled = positive & (rng.random(rows) < rates[:, 1])
    features = {f"x{i}": rng.standard_normal(rows) + positive * 1.5 * (i < 5) for i in range(width)}
    return pl.DataFrame({"site": site, "y": positive, "s": labeled, **features})


def as_types(frame: pl.DataFrame, *kinds: str) -> pl.DataFrame:
    """The features take the types `kinds` in turn."""
    typed = [frame.select(TYPES[kind]) for kind in kinds]
    return frame.with_columns(
        typed[i % len(kinds)][name] for i, name in enumerate(typed[0].columns)
    )


def best_time(job: Callable[[], object], seconds: float = 0.5) -> float:
    """The fastest of as many runs as fit in `seconds`, and of two at least."""
    times: list[float] = []
    while len(times) < 2 or sum(times) < seconds:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|" + "---|" * len(cells))


def duration(seconds: float) -> str:
    return f"{seconds:,.1f} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"
