"""Times `model.predict()` beside LightGBM, on 20 Float64 features."""

from functools import partial

import polars as pl
from common import X, best_time, print_header, print_row, table
from peers import booster

import polars_tice as tice

SIZES = [100, 10_000, 10_000_000]


def main() -> None:
    print_header("time for each row", *(f"{rows:,} rows" for rows in SIZES))
    fitted = table(100_000, 1, 20)
    predict = tice.fit(fitted, "s", X).predict()
    peer = booster().fit(fitted.select(X).to_numpy(), fitted["s"].to_numpy())
    times: dict[str, list[float]] = {}
    for rows in SIZES:
        frame = table(rows, 1, 20, seed=1).select(X)
        array = frame.to_numpy(order="c")
        jobs = {
            "`model.predict()`": partial(pl.DataFrame.select, frame, predict),
            "LightGBM's `predict_proba`, on an array": partial(peer.predict_proba, array),
        }
        for name, job in jobs.items():
            times.setdefault(name, []).append(best_time(job) / rows)
    for name, each in times.items():
        print_row(name, *(f"{seconds * 1e6:.3g} µs" for seconds in each))


if __name__ == "__main__":
    main()
