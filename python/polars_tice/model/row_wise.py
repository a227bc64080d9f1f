"""Tells whether an expression means the same in any rows, as new rows and Spark's chunks need."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

import polars as pl
import polars.selectors as cs
from polars.io.plugins import register_io_source


def is_row_wise(expr: pl.Expr, schema: pl.Schema) -> bool:
    """Whether each row's value depends on that row alone. Only then does Polars filter first."""
    if expr.meta.is_column_selection():
        return True
    marker = "row " * max(map(len, schema), default=1)
    filters: list[pl.Expr | None] = []

    def source(_: object, predicate: pl.Expr | None, *__: object) -> Iterator[pl.DataFrame]:
        filters.append(predicate)
        raise pl.exceptions.NoDataError

    table = register_io_source(source, schema={**schema, marker: pl.Boolean})
    # A selector may match nothing, and a struct needs a field.
    value = pl.struct(expr, pl.col(marker).alias(2 * marker)).alias("value")
    with suppress(pl.exceptions.PolarsError):
        table.select(value, marker).filter(marker).collect(engine="in-memory")
    return any(found is not None for found in filters) and not _reads_codes(expr, table)


def _reads_codes(expr: pl.Expr, table: pl.LazyFrame) -> bool:
    """A Categorical numbers its levels in the order in which the process first met them."""
    operands = expr.meta.pop()
    # An operand within `list.eval` has no type of its own.
    with suppress(pl.exceptions.PolarsError):
        if len(operands) == 1 and table.select(operands).select(cs.categorical()).collect_schema():
            (levels,) = operands
            dtypes = table.select(expr).select(cs.integer()).collect_schema().dtypes()
            casts = (levels.cast(dtype, strict=s) for dtype in dtypes for s in (True, False))
            if any(map(expr.meta.eq, (levels.to_physical(), levels.cat.physical(), *casts))):
                return True
    return any(_reads_codes(operand, table) for operand in operands)
