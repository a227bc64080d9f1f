"""The columns that a whole-table query needs, under names that say their roles."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from polars_tice._query import Column, Features, Query, as_expression, flatten, is_labeled, plugin
from polars_tice.options import Forest, flag

# A batch is what is estimated at once. This many values take well under a second.
BATCH_VALUES = 5_000_000
# However wide the table, groups get this many rows to learn from together.
FEWEST_BATCH_ROWS = 20_000

TOTALS = {"n_rows": "rows:", "n_labeled": "labels:"}


class Layout:
    """A checked query. `select(layout.projection)` gives the columns that its other fields name."""

    def __init__(
        self,
        schema: pl.Schema,
        labeled: Column,
        features: Features,
        by: Features | None,
        strata: Features | None,
        pool: bool,
        options: Mapping[str, Any],
    ) -> None:
        self.query = Query(labeled, [features], options)
        self.settings = self.query.settings
        groups, layers = _keys("by", by), _keys("strata", strata)
        self.projection = [*groups, *layers, *self.query.columns()]
        empty = pl.LazyFrame(schema=schema)
        self.schema = empty.select(self.projection).collect_schema()
        self.by = self._named("by")
        self.strata = self._named("strata")
        self.keys = self.by + self.strata

        # As in `agg`, a selector passes over the keys.
        others = self._named(*self.query.roles)
        passed_over = {*self.query.reserved, *map(own_name, self.by + others)}
        self.features = [
            name
            for name in self._named("feature", "selected")
            if name.startswith("feature") or own_name(name) not in passed_over
        ]
        self.inputs = others + self.features
        estimate = self.query.per_group("estimate", [pl.col(self.inputs)])
        found = pl.LazyFrame(schema=self.schema).select(estimate).unnest("estimate")
        self.fields = found.collect_schema()
        (self.label,) = self._named("label")
        self.is_labeled = is_labeled(pl.col(self.label), own_name(self.label))
        self.unit = next(iter(self._named("unit")), None)

        names = [*map(own_name, self.by), *self.fields]
        if clash := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"the result would have two columns {clash!r}. Use .alias() in by=")
        method = self.settings.method
        self.max_rows = method.max_rows if isinstance(method, Forest) else None
        # A given score is already a shared ranking, and Paper has none.
        can_pool = isinstance(method, Forest) and self.settings.score is None
        self.pools = flag("pool", pool) and can_pool
        fitting_rows = BATCH_VALUES // max(
            sum(_width(self.schema[name]) for name in self.inputs), 16
        )
        self.batch_rows = max(fitting_rows, FEWEST_BATCH_ROWS)
        self.chunk_rows = max(fitting_rows // 2, 1_000)

    def key(self, *more: pl.Expr) -> pl.Expr:
        """A hash of a row's group, and of `more`."""
        # A table without keys is one group. A literal would not be as long as the table.
        columns = [*self._hashable_keys(), *more] or [pl.col(self.label).is_null().and_(False)]
        return plugin("row_key", pl.struct(columns), seed=self.settings.seed, ids=True)

    def content(self) -> pl.Expr:
        """A hash of all of a row's values."""
        columns = pl.struct(*self._hashable_keys(), pl.col(self.inputs))
        return plugin("row_key", columns, seed=self.settings.seed, ids=False)

    def _hashable_keys(self) -> list[pl.Expr]:
        """The plugin's hash is the same in every Polars version, but it can't read every type."""
        is_foreign = {
            key: self.schema[key].is_nested() or self.schema[key] == pl.Binary for key in self.keys
        }
        return [pl.col(key).hash() if is_foreign[key] else pl.col(key) for key in self.keys]

    def _named(self, *roles: str) -> list[str]:
        return [name for name in self.schema if name.split(":")[0].rstrip("0123456789") in roles]


def own_name(tagged: str) -> str:
    """The name that the user knows a column by."""
    return tagged.split(":", 1)[1]


def _keys(role: str, columns: Features | None) -> list[pl.Expr]:
    given: Iterable[object] = [] if columns is None else flatten([columns])
    return [as_expression(role, key).name.prefix(f"{role}:") for key in given]


def _width(dtype: object) -> int:
    if isinstance(dtype, pl.Array):
        return dtype.size * _width(dtype.inner)
    if isinstance(dtype, pl.Struct):
        return sum(_width(field.dtype) for field in dtype.fields)
    return 1
