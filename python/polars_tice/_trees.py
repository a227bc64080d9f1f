"""Finds and replaces the selectors within an expression."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Iterator

import polars as pl
import polars.selectors as cs


def is_selector(expr: pl.Expr) -> bool:
    return expr.meta.is_column_selection() and not expr.meta.is_column()


def with_selectors(expr: pl.Expr, change: Callable[[cs.Selector], cs.Selector]) -> pl.Expr:
    """`expr` with each of its selectors changed.

    Polars can take an expression apart, but not put it together. Its binary form holds that of
    each part as it is and, unlike its JSON, keeps every constant exactly.
    """
    changes = {
        part.meta.serialize(): change(part.meta.as_selector()).as_expr().meta.serialize()
        for part in _parts(expr)
        if is_selector(part)
    }
    if not changes:
        return expr
    try:
        whole = expr.meta.serialize()
    except pl.exceptions.ComputeError as error:
        raise ValueError(
            f"the selector in {expr} can't be resolved, as its Python function can't be pickled "
            f"({error}). Give an expression for each column"
        ) from None
    changed = re.sub(b"|".join(map(re.escape, changes)), lambda found: changes[found[0]], whole)
    return pl.Expr.deserialize(io.BytesIO(changed))


def passing_over(names: list[str], expr: pl.Expr) -> pl.Expr:
    """`expr` with selectors that don't match `names`.

    The plugin knows such a column only by its name, which `expr` may change or merge with others.
    """
    if expr.meta.is_column_selection() or not expr.meta.has_multiple_outputs():
        return expr
    return with_selectors(expr, lambda selector: selector - cs.by_name(names, require_all=False))


def _parts(expr: pl.Expr) -> Iterator[pl.Expr]:
    yield expr
    for operand in expr.meta.pop():
        yield from _parts(operand)
