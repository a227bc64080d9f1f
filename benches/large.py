"""Time and peak memory of `estimate_groups` on parquet files of 16 Float32 features.

Each run is a new process. Pass `ROWS GROUPS` to run one size of your own.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import polars as pl
from common import X, as_types, best_time, duration, print_header, print_row, table

import polars_tice as tice

SIZES = [
    (3_000_000, 40),
    (30_000_000, 40),
    (30_000_000, 60_000),
    (30_000_000, 1_000_000),
]
ROWS_PER_FILE = 3_000_000


def write(folder: str, rows: int, groups: int) -> None:
    for first in range(0, rows, ROWS_PER_FILE):
        frame = table(min(ROWS_PER_FILE, rows - first), groups, 16, seed=first)
        as_types(frame, "Float32").write_parquet(Path(folder, f"{first}.parquet"))


def measure(folder: str) -> tuple[float, float, float]:
    scan, start = pl.scan_parquet(Path(folder, "*.parquet")), time.perf_counter()
    tice.estimate_groups(scan, "s", X, by="site", progress=False)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    floor = best_time(lambda: scan.group_by("site").agg(X.max()).collect(engine="streaming"))
    return seconds, peak, floor


def main() -> None:
    print_header("rows", "groups", "time", "floor", "time for each group", "peak memory")
    for rows, groups in [tuple(map(int, sys.argv[1:]))] if sys.argv[1:] else SIZES:
        with tempfile.TemporaryDirectory() as folder:
            for job, arguments in ((write, (rows, groups)), (measure, ())):
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    result = process.submit(job, folder, *arguments).result()
        seconds, peak, floor = result
        times = map(duration, (seconds, floor, seconds / groups))
        print_row(f"{rows:,}", f"{groups:,}", *times, f"{peak / 1e6:,.0f} MB")


if __name__ == "__main__":
    main()
