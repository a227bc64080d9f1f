"""CPU time of one call with many labels beside a loop over them, and its peak memory.

Each run is a new process. Pass `ROWS FEATURES LABELS` to run one size of your own, or the path of a
parquet file that has a column `terms` of lists of text, and features in all the others.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np
import polars as pl
import polars.selectors as cs
from common import duration, print_header, print_row

import polars_tice as tice

T = TypeVar("T")
SIZES = [(4_000, 170, 400), (250_000, 30, 100), (1_000_000, 30, 100), (1_000_000, 30, 2_000)]
# The loop's time is scaled up from about this many labels.
LOOPED = 40
FEATURES = cs.exclude("terms")


def write(path: Path, rows: int, width: int, n_labels: int) -> None:
    """A term's positives are the top 3% along two features, and a third of them are labelled."""
    rng = np.random.default_rng(0)
    x, pairs = rng.standard_normal((width, rows), np.float32), []
    for term in range(n_labels):
        positives = np.flatnonzero(x[rng.choice(width, 2, replace=False)].sum(axis=0) > 2.66)
        labeled = positives[rng.random(len(positives)) < 1 / 3].astype(np.uint32)
        pairs.append(pl.DataFrame({"index": labeled}).with_columns(terms=pl.lit(f"t{term}")))
    terms = pl.concat(pairs).group_by("index").agg("terms")
    table = pl.DataFrame(x.T).with_row_index().join(terms, "index", "left")
    table.drop("index").write_parquet(path)


def measure(path: Path) -> tuple[object, ...]:
    scan, start = pl.scan_parquet(path), time.process_time()
    found = tice.estimate_groups(scan, "terms", FEATURES, progress=False)
    together = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )

    # The loop is given its table in memory, and its labels as columns.
    table, looped = scan.collect(), found.gather_every(max(len(found) // LOOPED, 1))
    features, loop = table.select(FEATURES).columns, 0.0
    for term, *expected in looped.iter_rows():
        one = table.with_columns(pl.col("terms").list.contains(term))
        start = time.process_time()
        alone = tice.estimate_groups(one, "terms", features, progress=False)
        loop += (time.process_time() - start) * len(found) / len(looped)
        assert alone.row(0) == tuple(expected)
    sizes = (f"{n:,}" for n in (len(table), len(features), len(found)))
    times = map(duration, (together, together / len(found), loop))
    return *sizes, *times, f"{together / loop:.2f}", f"{peak / 1e6:,.0f} MB"


def in_new_process(job: Callable[..., T], *arguments: object) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(job, *arguments).result()


def main() -> None:
    times = "one call", "for each label", "loop", "share of the loop"
    print_header("rows", "features", "labels", *times, "peak memory")
    if len(sys.argv) == 2:
        return print_row(*measure(Path(sys.argv[1])))
    for size in [tuple(map(int, sys.argv[1:]))] if sys.argv[1:] else SIZES:
        with tempfile.TemporaryDirectory() as folder:
            in_new_process(write, path := Path(folder, "rows.parquet"), *size)
            print_row(*in_new_process(measure, path))


if __name__ == "__main__":
    main()
