"""Finds features that can carry nothing."""

from __future__ import annotations

import polars as pl

from polars_tice.tables.layout import Layout, own_name

FEWEST_ROWS = 30
GLANCE_ROWS = 500
CONSTANT = "has the same value in every row of a group"
ALL_DIFFERENT = "is text with a new value in nearly every row. If it holds numbers, cast it"


class UselessFeatures:
    """Keeps the features that have looked useless in every batch so far."""

    def __init__(self, layout: Layout) -> None:
        keys = set(map(own_name, layout.keys))
        self._suspects = {name: "" for name in layout.features if own_name(name) not in keys}

    def see(self, rows: pl.DataFrame) -> None:
        # A glance clears nearly every column.
        for part in (rows.head(GLANCE_ROWS), rows):
            if len(part) >= FEWEST_ROWS:
                faults = {name: _fault(part[name]) for name in self._suspects}
                self._suspects = {name: fault for name, fault in faults.items() if fault}

    def messages(self) -> list[str]:
        return [
            f"feature {own_name(name)!r} says nothing about the label: it {fault}"
            for name, fault in self._suspects.items()
            if fault
        ]


def _fault(column: pl.Series) -> str:
    distinct = column.n_unique()
    if distinct == 1:
        return CONSTANT
    is_text = column.dtype in (pl.String, pl.Categorical, pl.Enum)
    return (
        ALL_DIFFERENT if is_text and distinct > max(0.95 * column.count(), FEWEST_ROWS / 2) else ""
    )
