"""Finds features that can carry nothing."""

from __future__ import annotations

import polars as pl

from polars_tice._query import spelled
from polars_tice.tables.layout import Layout, own_name

FEWEST_ROWS = 30
GLANCE_ROWS = 500
CONSTANT = "says nothing about the label: it has the same value in every row"
ALL_DIFFERENT = "says nothing about the label: it is text with a new value in nearly every row"
FREE_TEXT = (
    "is free text, and its words are not read. Pass embeddings of it as features, "
    "or a text model's held-out predictions as score="
)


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

    def merge(self, other: UselessFeatures) -> None:
        """Take in what a copy saw on another machine."""
        self._suspects = {
            name: other._suspects[name] or fault
            for name, fault in self._suspects.items()
            if name in other._suspects
        }

    def messages(self) -> list[str]:
        return [
            f"feature {own_name(name)!r} {fault}" for name, fault in self._suspects.items() if fault
        ]


def _fault(column: pl.Series) -> str:
    distinct = column.n_unique()
    if distinct == 1:
        return CONSTANT
    is_text = column.dtype in (pl.String, pl.Categorical, pl.Enum)
    if not is_text or distinct <= max(0.95 * column.count(), FEWEST_ROWS / 2):
        return ""
    glance = column.head(GLANCE_ROWS).cast(pl.String)
    if 2 * spelled(glance).count() > glance.count():
        return ""
    has_words = glance.str.contains(r"\p{L}\S*\s+\S*\p{L}")
    return FREE_TEXT if 2 * has_words.sum() > has_words.count() else ALL_DIFFERENT
