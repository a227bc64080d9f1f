"""The interface for Rust, through what `examples/sites.rs` prints."""

import json
import os
import subprocess
from pathlib import Path

import polars as pl
import pytest
from simulated import coverage

import polars_tice as tice

TARGET = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).parents[1] / "target"))
EXAMPLE = TARGET / "debug" / "examples" / "sites"


def patients():
    state, rows = 1, []

    def uniform():
        nonlocal state
        state = state * 48_271 % 2_147_483_647
        return state / 2_147_483_647

    for site in [0, 1, 2] * 1000:
        ill = uniform() < (site + 2) / 10
        found = uniform() < 0.5 and ill, uniform() + 0.8 * ill, int(20 + 60 * uniform())
        rows.append((["east", "north", "south"][site], *found))
    return pl.DataFrame(rows, ["site", "diagnosed", "marker", "age"], orient="row")


@pytest.mark.skipif(not EXAMPLE.exists(), reason="make test builds the example")
def test_rust_gives_the_same_bits_as_python():
    def columns(table):
        lines = (line.split(": ", 1) for line in table.splitlines())
        return {name: json.loads(values) for name, values in lines}

    printed = list(map(columns, subprocess.check_output(EXAMPLE, text=True).split("\n\n")))
    rows = patients()
    model = tice.fit(rows, "diagnosed", ["marker", "age"], by="site")
    expected = [model.groups, model.total(), rows[:8].select(model.posterior(), model.predict())]
    assert printed == [frame.to_dict(as_series=False) for frame in expected]
    assert coverage(model.groups, pl.Series([0.2, 0.3, 0.4])) == 1
