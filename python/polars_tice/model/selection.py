"""Pins an expression with selectors to the columns that it was fitted on."""

from __future__ import annotations

import polars as pl
import polars.selectors as cs

from polars_tice._trees import with_selectors


def column(name: str) -> pl.Expr:
    """A column, even if its name looks like a pattern."""
    return cs.by_name(name).as_expr() if name.startswith(("^", "*")) else pl.col(name)


def unnamed(expr: pl.Expr) -> pl.Expr:
    """`expr` less the names that it is given last. Those within it may name a struct's fields."""
    plain = expr.meta.undo_aliases()
    while len(inner := expr.meta.pop()) == 1 and inner[0].meta.undo_aliases().meta.eq(plain):
        expr = inner[0]
    return expr


def pinned(expr: pl.Expr, table: pl.LazyFrame) -> pl.Expr:
    """`expr` with the names of the columns of `table` in the place of its selectors."""
    return with_selectors(
        expr, lambda found: cs.by_name(table.select(found).collect_schema().names())
    )
