"""The columns that a whole-table query needs, under names that say their roles."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from polars_tice._query import Column, Features, Query, as_expression, flatten, plugin
from polars_tice.options import Forest, flag

# A batch is what is estimated at once. This many values take well under a second.
BATCH_VALUES = 5_000_000
# A string takes about as much memory as this many numbers.
TEXT_VALUES = 10
# However wide the table, a chunk has enough rows to pay for passing its columns around.
FEWEST_CHUNK_ROWS = 2_000
# The hash of a row's cell, which is one stratum of one group.
CELL = "cell"
# A cell's place in a model.
NUMBER = "number:"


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
        self.pools = flag("pool", pool) and isinstance(self.settings.method, Forest)
        self.source_schema = schema
        self.label_column, *columns = self.query.columns()
        self.projection = [*_keys("by", by), *_keys("strata", strata), self.label_column, *columns]
        self.schema = pl.LazyFrame(schema=schema).select(self.projection).collect_schema()
        self.by = named(self.schema, "by")
        self.keys = self.by + named(self.schema, "strata")
        if key := next((key for key in self.keys if self.schema[key] == pl.Object), None):
            raise pl.exceptions.ComputeError(
                f"key {own_name(key)!r} has type Object. Convert it to numbers or text first"
            )
        if key := next((key for key in self.keys if "\0" in key), None):
            raise ValueError(f"key {own_name(key)!r} has a NUL in its name. Rename it")

        # As in `agg`, a selector passes over the keys.
        others = named(self.schema, *self.query.roles)
        passed_over = {*self.query.reserved, *map(own_name, self.by + others)}
        self.features = [
            name
            for name in named(self.schema, "feature", "selected")
            if name.startswith("feature") or own_name(name) not in passed_over
        ]
        self.inputs = others + self.features
        estimate = self.query.per_group("estimate", self.inputs)
        fields = pl.LazyFrame(schema=self.schema).select(estimate).unnest("estimate")
        names = [*map(own_name, self.by), *fields.collect_schema()]
        if clash := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"the result would have two columns {clash!r}. Use .alias() in by=")
        (self.label,) = named(self.schema, "label")
        self.counted = [
            name for name in self.keys + others if role_of(name) not in ("score", "unit", "fold")
        ]
        self.unit = next(iter(named(self.schema, "unit")), None)

        dtypes = [self.schema[name] for name in self.inputs]
        n_values = sum(TEXT_VALUES if dtype == pl.String else width(dtype) for dtype in dtypes)
        self.batch_rows = max(BATCH_VALUES // max(n_values, 16), FEWEST_CHUNK_ROWS)


def packed(rows: pl.DataFrame) -> pl.Series:
    """The rows as the one struct that the core takes. It can't read every type of key."""
    foreign = [
        _identity(pl.col(name), rows[name].dtype).alias(name)
        for name in named(rows.columns, "by", "strata")
        if rows[name].dtype.is_nested() or rows[name].dtype == pl.Binary
    ]
    return _uncoded(rows.with_columns(foreign) if foreign else rows).to_struct()


def _identity(key: pl.Expr, dtype: object) -> pl.Expr:
    """The core's hash of a value of any type. Polars' own hash changes between its versions."""
    parts = [key]
    if isinstance(dtype, pl.BaseExtension):
        return _identity(key.ext.storage(), dtype.ext_storage())
    if isinstance(dtype, pl.Struct):
        fields = (_identity(key.struct[at], field.dtype) for at, field in enumerate(dtype.fields))
        parts = [key.is_null(), *fields]
    elif isinstance(dtype, (pl.List, pl.Array)):
        items = key.cast(pl.List(dtype.inner)).list.eval(_identity(pl.element(), dtype.inner))
        parts = [items.cast(pl.List(pl.String)).list.join(",")]
    elif dtype == pl.Binary:
        parts = [key.bin.encode("hex")]
    return plugin("key_hash", pl.struct(part.alias(f"by:{at}") for at, part in enumerate(parts)))


def _uncoded(rows: pl.DataFrame) -> pl.DataFrame:
    """Categories as plain text, which crosses into the core several times faster."""
    coded = [
        name for name, dtype in rows.schema.items() if isinstance(dtype, (pl.Categorical, pl.Enum))
    ]
    return rows.cast(dict.fromkeys(coded, pl.String)) if coded else rows


def hashes(rows: pl.DataFrame, columns: list[str]) -> pl.Series:
    """A hash of each row's keys, or of its unit, that is the same in every Polars version."""
    if not columns:
        return pl.zeros(len(rows), pl.UInt64, eager=True).alias(CELL)
    return pl.select(plugin("key_hash", pl.lit(packed(rows[columns]))).alias(CELL)).to_series()


def named(columns: Iterable[str], *roles: str) -> list[str]:
    return [name for name in columns if role_of(name) in roles]


def role_of(tagged: str) -> str:
    return tagged.split(":", 1)[0].rstrip("0123456789")


def own_name(tagged: str) -> str:
    """The name that the user knows a column by."""
    return tagged.split(":", 1)[1]


def width(dtype: object) -> int:
    """How many plain columns a type unfolds into."""
    if isinstance(dtype, pl.Array):
        return dtype.size * width(dtype.inner)
    if isinstance(dtype, pl.Struct):
        return sum(width(field.dtype) for field in dtype.fields)
    return 1


def _keys(role: str, columns: Features | None) -> list[pl.Expr]:
    given: Iterable[object] = [] if columns is None else flatten([columns])
    return [as_expression(role, key).name.prefix(f"{role}:") for key in given]
