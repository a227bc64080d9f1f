"""`estimate_groups` for many labels. Each gets the fit that it would get alone."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from copy import copy
from functools import partial
from typing import Any, Protocol, TypeVar

import polars as pl
import polars.selectors as cs

from polars_tice import _native
from polars_tice._query import Features, as_expression, flatten, refuse_checks, without
from polars_tice._trees import is_selector
from polars_tice.model import Model
from polars_tice.model.inputs import Inputs
from polars_tice.tables.fitting import Mover, fit_table, interruptibly, numbered, sorted_cells
from polars_tice.tables.layout import CELL, Layout, hashes, own_name, packed
from polars_tice.tables.local import changed
from polars_tice.tables.progress import Progress
from polars_tice.tables.useless import UselessFeatures

T = TypeVar("T")
LABEL = "label"
# A table of up to this many batches is held in memory, where its labels share the features.
HELD_BATCHES = 8
# It is read once for every so many bytes of labels.
LABEL_BYTES = 100_000_000
# Labels are fitted side by side: at most so many, and no more than add up to so many batches.
LABELS_AT_ONCE, BATCHES_AT_ONCE = 128, 64
_TEXT_LISTS = cs.list(cs.string(include_categorical=True) | cs.enum())


class Table(Protocol):
    """A table that can be read any number of times."""

    def map(
        self, layout: Layout, wanted: list[str], job: Callable[[pl.DataFrame], T]
    ) -> Iterable[T]:
        """What `job` makes of each chunk of some of the layout's columns."""

    def mover(self, layout: Layout, useless: UselessFeatures) -> AbstractContextManager[Mover]: ...


def are_many(schema: pl.Schema, labeled: pl.Expr) -> bool:
    """Whether `labeled` is a selector, or a column of lists of text."""
    found = pl.LazyFrame(schema=schema).select(labeled)
    return is_selector(labeled) or bool(cs.expand_selector(found, _TEXT_LISTS))


def refuse_many(schema: pl.Schema, labeled: pl.Expr) -> None:
    found = pl.LazyFrame(schema=schema).select(labeled)
    if len(found.collect_schema()) > 1 or cs.expand_selector(found, _TEXT_LISTS):
        raise ValueError(
            "a model is of one label. Call fit for each label, or give them all to estimate_groups "
            "or to an expression such as posterior"
        )


class Labels:
    """A checked query with many labels. `layout` is that of any one of them."""

    def __init__(
        self,
        schema: pl.Schema,
        labeled: pl.Expr,
        features: Features,
        by: Features | None,
        strata: Features | None,
        pool: bool,
        options: Mapping[str, Any],
    ) -> None:
        refuse_checks(options)
        by, strata = _expressions("by", by), _expressions("strata", strata)
        features = [without(labeled, one) for one in _expressions("a feature", features)]
        self._layout_of = partial(
            Layout, schema, features=features, by=by, strata=strata, pool=pool, options=options
        )
        self._lists = None if is_selector(labeled) else labeled.cast(pl.List(pl.String))
        self._columns: list[str] = []
        if self._lists is None:
            # As in `agg`, a selector passes over the keys.
            self._columns = sorted({*_names(schema, labeled)} - {*_names(schema, by)})
            if not self._columns:
                raise ValueError(f"labeled matches no column: {labeled}")
            named = {f.meta.output_name() for f in features if f.meta.is_column()}
            if both := sorted(named.intersection(self._columns)):
                raise ValueError(f"the label {both[0]!r} is among the features. Leave it out")
        self.layout = self.alone(self._columns[0] if self._columns else "")
        if LABEL in map(own_name, self.layout.by):
            raise ValueError(f"the result would have two columns {LABEL!r}. Use .alias() in by=")
        self._bits = 1 if all(schema[name] == pl.Boolean for name in self._columns) else 64

    def alone(self, name: str) -> Layout:
        lists = self._lists
        return self._layout_of(pl.col(name) if lists is None else lists.list.contains(pl.lit(name)))

    def reading(self, names: list[str] | None = None) -> tuple[Layout, list[str]]:
        """A layout that projects these labels or all, in place of one, and their tagged names."""
        layout = copy(self.layout)
        source = cs.by_name(names or self._columns) if self._lists is None else self._lists
        tagged = source.name.prefix(f"{LABEL}:")
        (own,) = (at for at, expr in enumerate(layout.projection) if expr is layout.label_column)
        layout.projection = [*layout.projection[:own], tagged, *layout.projection[own + 1 :]]
        return layout, _names(layout.source_schema, tagged)

    def find(self, table: Table) -> tuple[list[str], int]:
        """The labels' names in order, and the number of rows."""
        names, n_rows = set(self._columns), 0
        for terms, count in table.map(*self.reading(self._columns[:1]), _terms):
            names.update(terms)
            n_rows += count
        return sorted(names), n_rows

    def read(
        self, table: Table, names: list[str], n_rows: int
    ) -> Iterator[tuple[pl.DataFrame, list[pl.Series]]]:
        """The whole table with each lot of labels, since row order may differ between reads."""
        shared = [n for n in self.layout.keys + self.layout.inputs if n != self.layout.label]
        step = max(8 * LABEL_BYTES // (self._bits * n_rows), 1)
        for first in range(0, len(names), step):
            layout, tagged = self.reading(some := names[first : first + step])
            job = pl.DataFrame.clone if self._lists is None else partial(_flagged, tagged[0], some)
            chunks: list[pl.DataFrame] = list(table.map(layout, shared + tagged, job))
            if (n_read := sum(map(len, chunks))) != n_rows:
                raise changed(f"{n_rows:,}", n_read)
            rows = pl.concat(chunks)
            del chunks
            # The core would put each label's rows in the order of their cells.
            rows = rows.sort(hashes(rows, layout.keys)) if layout.keys else rows.rechunk()
            flags = [rows[f"{LABEL}:{name}"].alias(name.replace("\0", "\\0")) for name in some]
            # A blank label keeps the rows of a table that has no other column.
            rows = rows.with_columns(pl.lit(False).alias(self.layout.label))
            yield rows[[*shared, self.layout.label]], flags
            del rows, flags


def estimate_labels(labels: Labels, table: Table, progress: Progress) -> pl.DataFrame:
    """The groups of every label, under one more key."""
    (names, n_rows), layout = labels.find(table), labels.layout
    useless, found = UselessFeatures(layout), list[pl.DataFrame]()
    if not (names and 0 < n_rows <= HELD_BATCHES * layout.batch_rows):
        # Without any label, one that no row has gives the result its columns.
        for name in names or [""]:
            progress.draw("labels", len(found) / max(len(names), 1))
            with table.mover(alone := labels.alone(name), useless) as mover:
                groups = fit_table(alone, mover, useless, scores_rows=False).groups
            useless.clear()
            found.append(_keyed([name], groups) if names else _keyed([], groups.clear()))
        return pl.concat(found)

    step, done = min(BATCHES_AT_ONCE * layout.batch_rows // n_rows, LABELS_AT_ONCE), 0
    options = pickle.dumps(layout.settings.values | {"pool": layout.pools})
    for rows, flags in labels.read(table, names, n_rows):
        useless.see(rows)
        cells, whole = sorted_cells(layout, rows), packed(rows)
        for first in range(0, len(flags), step):
            progress.draw("labels", done / len(names))
            some = flags[first : first + step]
            cores = interruptibly(partial(_native.fit_labels, options, whole, some, cells[CELL]))
            keys, sets = Model(cores[0], numbered(cells), Inputs([]))._sets(
                [own_name(name) for name in layout.by]
            )
            groups = pl.concat([core.totals(sets) for core in cores]).struct.unnest()
            groups = (
                pl.concat([pl.DataFrame(keys)] * len(some)).hstack(groups) if layout.by else groups
            )
            found.append(_keyed(names[done : done + len(some)], groups))
            done += len(some)
        del rows, flags, whole
    progress.draw("labels", 1)
    useless.warn(stacklevel=3)
    return pl.concat(found)


def _expressions(role: str, columns: Features | None) -> list[pl.Expr]:
    return [] if columns is None else [as_expression(role, one) for one in flatten([columns])]


def _names(schema: pl.Schema, columns: pl.Expr | list[pl.Expr]) -> list[str]:
    return pl.LazyFrame(schema=schema).select(columns).collect_schema().names()


def _keyed(names: list[str], groups: pl.DataFrame) -> pl.DataFrame:
    """`groups` has as many rows for each label, in order."""
    which = pl.int_range(len(groups), eager=True) * len(names) // max(len(groups), 1)
    return pl.Series(LABEL, names, pl.String)[which].to_frame().hstack(groups)


def _terms(rows: pl.DataFrame) -> tuple[list[str], int]:
    """The distinct values in a chunk's one column if it holds lists, and its length."""
    column = rows.to_series()
    if column.dtype != pl.List(pl.String):
        return [], len(rows)
    return column.explode(empty_as_null=False).drop_nulls().unique().to_list(), len(rows)


def _flagged(lists: str, terms: list[str], rows: pl.DataFrame) -> pl.DataFrame:
    """The rows with a flag for each term, in place of their `lists`."""
    pairs = rows.select(term=lists).with_row_index().explode("term", empty_as_null=False)
    pairs = pairs.filter(pl.col("term").is_in(terms)).group_by("term").agg("index")
    found, none = dict(zip(*pairs, strict=True)), pl.repeat(False, len(rows), eager=True)
    flags = [none.alias(f"{LABEL}:{term}") for term in terms]
    for term, flag in zip(terms, flags, strict=True):
        if term in found:
            flag.scatter(found[term], True)
    return pl.DataFrame([*rows.drop(lists), *flags])
