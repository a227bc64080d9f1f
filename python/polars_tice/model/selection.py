"""Pins an expression with selectors to the columns that it was fitted on."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import polars as pl
import polars.selectors as cs

from polars_tice._trees import from_tree, to_tree

# These take all of a selector's columns at once. Any other operation is repeated for each.
_GATHERING = ("AsStruct", "Coalesce", "Horizontal", "Concat")


def column(name: str) -> pl.Expr:
    """A column, even if its name looks like a pattern."""
    return cs.by_name(name).as_expr() if name.startswith(("^", "*")) else pl.col(name)


def unnamed(expr: pl.Expr) -> pl.Expr:
    """`expr` less the names that it is given last. Those within it may name a struct's fields."""
    plain = expr.meta.undo_aliases()
    while len(inner := expr.meta.pop()) == 1 and inner[0].meta.undo_aliases().meta.eq(plain):
        expr = inner[0]
    return expr


def one_by_one(expr: pl.Expr, empty: pl.LazyFrame) -> list[pl.Expr] | None:
    """An expression without selectors for each column that `expr` makes, if there is one."""
    plain, made = unnamed(expr), empty.select(expr).collect_schema()
    if plain.meta.is_column_selection():
        return [column(name) for name in empty.select(plain).collect_schema()]
    if not plain.meta.has_multiple_outputs():
        return [plain]
    with suppress(ImportError, ValueError, pl.exceptions.PolarsError):
        found = [from_tree(tree) for tree in _expanded(to_tree(plain), partial(_matches, empty))]
        named = [one.alias(name) for one, name in zip(found, made, strict=True)]
        is_single = not any(one.meta.has_multiple_outputs() for one in found)
        if is_single and empty.select(named).collect_schema() == made:
            return found
    return None


def _matches(empty: pl.LazyFrame, selector: object) -> list[str]:
    return empty.select(from_tree(selector)).collect_schema().names()


def _expanded(node: Any, matches: Callable[[object], list[str]]) -> list[Any]:
    """A copy of the tree for each column that its selectors match. Several go in step."""
    if not isinstance(node, (dict, list)):
        return [node]
    if isinstance(node, dict) and "Selector" in node:
        return [{"Column": name} for name in matches(node)]
    if isinstance(node, dict) and any(name in str(node.get("function")) for name in _GATHERING):
        return [node | {"input": [one for of in node["input"] for one in _expanded(of, matches)]}]
    values = node.values() if isinstance(node, dict) else node
    parts = [_expanded(value, matches) for value in values]
    count = next((len(part) for part in parts if len(part) != 1), 1)
    copies = zip(*(part * count if len(part) == 1 else part for part in parts), strict=True)
    if isinstance(node, dict):
        return [dict(zip(node, copy, strict=True)) for copy in copies] if node else [node]
    return [list(copy) for copy in copies] if node else [node]
