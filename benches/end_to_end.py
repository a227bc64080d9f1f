"""Times `group_by().agg(class_prior)` beside the floor and the peers.

The floor is Polars taking each feature's maximum in each group. A peer loops over the groups: it
is timed on the first few, without the cost of splitting and encoding, and scaled up.
"""

import time
from functools import partial

import polars as pl
from common import X, as_types, best_time, duration, print_header, print_row, table
from peers import PEERS, numeric

import polars_tice as tice

SHAPES = {
    "1 x 1,000,000 rows x 20": (1, 1_000_000, 20, ["Float64"]),
    "100 x 10,000 x 20": (100, 10_000, 20, ["Float64"]),
    "10,000 x 100 x 10": (10_000, 100, 10, ["Float64"]),
    "1 x 20,000 x 500 flags": (1, 20_000, 500, ["Boolean"]),
    "50 x 4,000 x 16 mixed": (50, 4_000, 16, ["String", "Datetime", "Int32 with nulls", "Float64"]),
}
PEER_SECONDS = 2


def peer_time(name: str, frame: pl.DataFrame) -> float:
    times: list[float] = []
    for site in range(frame["site"].n_unique()):
        group = frame.filter(site=site)
        if sum(times) > PEER_SECONDS:
            break
        if group["s"].sum() >= 5:
            features, start = numeric(group.select(X)), time.perf_counter()
            PEERS[name](features, group["s"].to_numpy())
            times.append(time.perf_counter() - start)
    return sum(times) / len(times) * frame["site"].n_unique()


def main() -> None:
    print_header("groups x rows x features", "floor", *PEERS, "`Paper`", "`Forest`")
    for name, (groups, rows, width, kinds) in SHAPES.items():
        frame = as_types(table(groups * rows, groups, width), *kinds)
        floor = best_time(partial(frame.group_by("site").agg, X.max()))
        ours = [
            best_time(
                partial(frame.group_by("site").agg, tice.class_prior("s", X, method=method)), 2
            )
            for method in (tice.Paper(), tice.Forest())
        ]
        peers = [peer_time(peer, frame) for peer in PEERS]
        cells = [f"{duration(t)}, {t / floor:.1f} floors, {min(peers) / t:,.0f}x" for t in ours]
        print_row(name, duration(floor), *map(duration, peers), *cells)


if __name__ == "__main__":
    main()
