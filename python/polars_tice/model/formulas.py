"""Expressions in a saved model.

Polars' own serialisation changes between its versions and can carry code. A formula is plain
data, and can name only the operations listed here.
"""

from __future__ import annotations

import io
import json
from typing import Any

import polars as pl

# Each operation's method, by its name in Polars' serialisation.
_OPERATIONS = {
    "Eq": "eq",
    "NotEq": "ne",
    "Lt": "lt",
    "LtEq": "le",
    "Gt": "gt",
    "GtEq": "ge",
    "Plus": "add",
    "Minus": "sub",
    "Multiply": "mul",
    "TrueDivide": "truediv",
    "FloorDivide": "floordiv",
    "Modulus": "mod",
    "And": "and_",
    "Or": "or_",
    "Not": "not_",
    "IsNull": "is_null",
    "IsNotNull": "is_not_null",
    "IsIn": "is_in",
    "FillNull": "fill_null",
    "Abs": "abs",
    "Log": "log",
    "Log1p": "log1p",
    "Sqrt": "sqrt",
    "Generic": "pow",
}


def to_formula(expr: pl.Expr) -> list[Any]:
    """A formula that gives back exactly `expr`, less its alias, or an error."""
    plain = expr.meta.undo_aliases()
    try:
        formula = _formula(json.loads(plain.meta.serialize(format="json")))
        if from_formula(json.loads(json.dumps(formula))).meta.eq(plain):
            return formula
    except (LookupError, TypeError, ValueError, pl.exceptions.PolarsError):
        pass
    raise ValueError(
        f"a saved model can hold only columns, arithmetic and comparisons, and not {expr}. "
        "Compute it with with_columns, and fit on that column"
    )


def from_formula(formula: list[Any]) -> pl.Expr:
    operation, *arguments = formula
    if operation in ("col", "lit"):
        return pl.col(str(arguments[0])) if operation == "col" else pl.lit(arguments[0])
    if operation not in _OPERATIONS.values():
        raise ValueError(f"unknown operation {operation!r}")
    first, *others = map(from_formula, arguments)
    found: pl.Expr = getattr(first, operation)(*others)
    return found


def _formula(node: dict[str, Any]) -> list[Any]:
    ((kind, body),) = node.items()
    if kind == "Column":
        return ["col", body]
    if kind == "Literal":
        literal = pl.Expr.deserialize(io.StringIO(json.dumps(node)), format="json")
        return ["lit", *pl.select(literal).to_series().to_list()]
    if kind == "BinaryExpr":
        return [_OPERATIONS[body["op"]], _formula(body["left"]), _formula(body["right"])]
    name = body["function"]
    while isinstance(name, dict):
        ((outer, name),) = name.items()
        name = outer if outer in _OPERATIONS else name
    return [_OPERATIONS[name], *map(_formula, body["input"])]


def is_row_wise(expr: pl.Expr, schema: pl.Schema) -> bool:
    """Whether each row's value depends on that row alone. Only then does Polars filter first."""
    marker = "row " * max(map(len, schema), default=1)
    table = pl.LazyFrame(schema={**schema, marker: pl.Boolean})
    query = table.select(pl.struct(expr).alias("value"), marker).filter(marker)
    return not query.explain().lstrip().startswith("FILTER")
