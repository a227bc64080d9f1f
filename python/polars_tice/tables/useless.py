"""Finds features that can carry nothing."""

from __future__ import annotations

import warnings

import polars as pl

from polars_tice._query import spelled
from polars_tice.tables.layout import Layout, own_name

FEWEST_ROWS = 30
GLANCE_ROWS = 500
# What is said of one feature, and of several.
CONSTANT = (
    "says nothing about the label: it has the same value in every row",
    "say nothing about the label: each has the same value in every row",
)
ALL_DIFFERENT = (
    "says nothing about the label: it is text with a new value in nearly every row",
    "say nothing about the label: each is text with a new value in nearly every row",
)
_ADVICE = "Pass embeddings as features, or a text model's held-out predictions as score="
FREE_TEXT = (
    f"is free text, and its words are not read. {_ADVICE}",
    f"are free text, and their words are not read. {_ADVICE}",
)
MOST_NAMED = 5


class UselessFeatures:
    """Keeps the features that have looked useless in every batch so far."""

    def __init__(self, layout: Layout) -> None:
        keys = set(map(own_name, layout.keys))
        self._suspects: dict[str, tuple[str, ...]] = {
            name: () for name in layout.features if own_name(name) not in keys
        }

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

    def clear(self) -> None:
        self._suspects = {}

    def warn(self, stacklevel: int) -> None:
        """Once for each fault, with `stacklevel` counted from the caller."""
        found: dict[tuple[str, ...], list[str]] = {}
        for name, fault in self._suspects.items():
            found.setdefault(fault, []).append(repr(own_name(name)))
        for fault in filter(None, found):
            warnings.warn(_message(found[fault], *fault), stacklevel=stacklevel + 1)


def _message(names: list[str], of_one: str, of_several: str) -> str:
    if len(names) == 1:
        return f"feature {names[0]} {of_one}"
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return f"features {', '.join(names[:MOST_NAMED])}{more} {of_several}"


def _fault(column: pl.Series) -> tuple[str, ...]:
    distinct = column.n_unique()
    if distinct == 1:
        return CONSTANT
    if (
        column.dtype.base_type() not in (pl.String, pl.Categorical, pl.Enum)
        or distinct <= FEWEST_ROWS / 2
    ):
        return ()
    glance = column.drop_nulls().head(GLANCE_ROWS).cast(pl.String)
    if 2 * spelled(glance).count() > len(glance):
        return ()
    # Some messages are stock phrases. A level teaches nothing in the rows where it stands once.
    if 2 * column.is_unique().sum() > column.count():
        has_words = glance.str.contains(r"\p{L}\S*\s+\S*\p{L}")
        if 2 * has_words.sum() > len(glance):
            return FREE_TEXT
    return ALL_DIFFERENT if distinct > 0.95 * column.count() else ()
