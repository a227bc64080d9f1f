"""Expressions as Polars serialises them, which is the only way to see inside one."""

from __future__ import annotations

import io
import json
from contextlib import suppress
from typing import Any

import polars as pl
import polars.selectors as cs


def to_tree(expr: pl.Expr) -> Any:
    """It differs between versions of Polars and may hold code, so it must never be stored."""
    return json.loads(expr.meta.serialize(format="json"))


def from_tree(node: object) -> pl.Expr:
    return pl.Expr.deserialize(io.StringIO(json.dumps(node)), format="json")


def passing_over(names: list[str], expr: pl.Expr) -> pl.Expr:
    """`expr` with selectors that don't match `names`.

    The plugin knows such a column only by its name, which `expr` may change or merge with others.
    """
    if expr.meta.is_column_selection() or not expr.meta.has_multiple_outputs():
        return expr

    def narrowed(node: dict[str, Any]) -> Any:
        selector = node.get("Selector")
        if selector is None or "ByName" in selector or "ByIndex" in selector:
            return node
        return to_tree(from_tree(node).meta.as_selector() - cs.by_name(names, require_all=False))

    # Python functions and infinite numbers don't come back as they were.
    with suppress(ImportError, pl.exceptions.PolarsError):
        if from_tree(tree := to_tree(expr)).meta.eq(expr):
            return from_tree(json.loads(json.dumps(tree), object_hook=narrowed))
    return expr
