"""Expressions in a saved model.

Polars' own serialisation changes between its versions and can carry code. A formula is plain
data: an operation listed in `operations`, then its operands, then perhaps a dict of its options.
"""

from __future__ import annotations

import io
import json
import warnings
from contextlib import suppress
from operator import attrgetter
from typing import Any

import polars as pl
import polars.selectors as cs

from polars_tice._trees import is_selector
from polars_tice.model.operations import (
    FUNCTIONS,
    KEYWORD_OPERANDS,
    METHODS,
    RENAMED_OPTIONS,
    SOLE_OPTIONS,
    TIME_UNITS,
    from_type,
    snake_case,
    to_type,
)
from polars_tice.model.selection import column

# What Polars and Python raise on a formula that makes no sense.
FAULTS = (
    ArithmeticError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
    pl.exceptions.PolarsError,
)


def to_formulas(expr: pl.Expr, table: pl.LazyFrame) -> list[list[Any]] | None:
    """A formula for each column that `expr` makes of `table`, if they give back exactly `expr`.

    Its selectors must be lists of names.
    """
    with suppress(*FAULTS):
        formula = json.loads(json.dumps(_formula(expr, table)))
        if _is_same(from_formula(formula), expr):
            return _expanded(formula)
    return None


def from_formula(formula: list[Any]) -> pl.Expr:
    operation, *arguments = formula
    if operation == "col":
        return column(str(arguments[0]))
    if operation == "cols":
        return cs.by_name(arguments).as_expr()
    if operation == "lit":
        return _literal(*arguments)
    options = dict(arguments.pop()) if isinstance(arguments[-1], dict) else {}
    if "dtype" in options:
        options["dtype"] = from_type(options["dtype"])
    first, *others = map(from_formula, arguments)
    if operation in KEYWORD_OPERANDS:
        n_before, keyword = KEYWORD_OPERANDS[operation]
        options |= zip([keyword], others[n_before:], strict=False)
        others = others[:n_before]
    if operation == "when":
        return pl.when(first).then(others[0]).otherwise(others[1])
    if operation in FUNCTIONS.values():
        method, others = getattr(pl, operation), [first, *others]
    elif operation in METHODS.values():
        method = attrgetter(operation)(first)
    else:
        raise ValueError(f"unknown operation {operation!r}. Upgrade polars-tice")
    if operation == "clip" and not options.pop("has_min"):
        others.insert(0, None)  # type: ignore[arg-type]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        found: pl.Expr = method(*others, **options)
    return found


def _literal(value: Any, dtype: list[Any] | None = None) -> pl.Expr:
    if dtype is None:
        return pl.lit(value)
    kind = from_type(dtype)
    return pl.lit(pl.Series([value]).cast(kind).to_list()[0], kind)


def _formula(expr: pl.Expr, table: pl.LazyFrame) -> list[Any]:
    """Polars' JSON names each operation. It rounds constants, so operands come from `expr`."""
    if is_selector(expr):
        return ["cols", *table.select(expr).collect_schema()]
    ((kind, body),) = json.loads(expr.meta.serialize(format="json")).items()
    if kind == "Column":
        return ["col", body]
    if kind == "Literal":
        return ["lit", *_constant(expr)]
    parts = expr.meta.pop()[::-1]
    operands = [_formula(part, table) for part in parts]
    if kind == "Alias":
        return ["alias", *operands, {"name": body[1]}]
    if kind == "BinaryExpr":
        return [METHODS[body["op"]], *operands]
    if kind == "Ternary":
        truthy, falsy, predicate = operands
        return ["when", predicate, truthy, falsy]
    if kind == "Cast":
        dtype, given = _type(body["dtype"]), table.select(parts).collect_schema().dtypes()
        if pl.String in given and dtype[0] in ("Date", "Datetime", "Time"):
            raise ValueError("Polars 2 has no such cast")
        return ["cast", *operands, {"dtype": dtype, "strict": body["options"] == "Strict"}]
    operation, options = _operation(body["function"])
    return [operation, *operands, *([options] if options else [])]


def _constant(literal: pl.Expr) -> list[Any]:
    """The arguments of `_literal`. Dates are kept as counts, and decimals as text."""
    values = pl.select(literal).to_series()
    as_text: Any = {cs.decimal(): pl.String, cs.list(cs.decimal()): pl.List(pl.String)}
    (value,) = values.to_frame().cast(as_text).to_series().to_physical().to_list()
    return [value] if _is_same(pl.lit(value), literal) else [value, to_type(values.dtype)]


def _is_same(one: pl.Expr, other: pl.Expr) -> bool:
    """A NaN is not equal to itself, and equal lists may differ in their bytes."""
    return one.meta.eq(other) or one.meta.serialize() == other.meta.serialize()


def _expanded(formula: Any) -> list[Any]:
    """A formula for each of the columns that it lists. Several lists go in step, as in Polars."""
    if isinstance(formula, dict) or formula[0] in ("col", "lit"):
        return [formula]
    operation, *arguments = formula
    if operation == "cols":
        return [["col", name] for name in arguments]
    parts = list(map(_expanded, arguments))
    # These take all of the columns at once.
    if operation in FUNCTIONS.values():
        return [[operation, *(one for part in parts for one in part)]]
    count = next((len(part) for part in parts if len(part) != 1), 1)
    copies = zip(*(part * count if len(part) == 1 else part for part in parts), strict=True)
    return [[operation, *copy] for copy in copies]


def _operation(function: Any) -> tuple[str, dict[str, Any]]:
    """The name and options of what Polars writes as, say, `{"ListExpr": {"ToArray": 3}}`."""
    known, path = METHODS | FUNCTIONS, ""
    while path not in known:
        ((name, function),) = function.items() if isinstance(function, dict) else [(function, {})]
        path = f"{path}.{name}".lstrip(".")
    if path == "StringExpr.Strptime":
        function = {"dtype": _type(function[0]), **function[1]}
    options = dict(function) if isinstance(function, dict) else {SOLE_OPTIONS[path]: function}
    options.pop("has_max", None)
    for name in options.keys() & {"closed", "mode"}:
        options[name] = snake_case(options[name])
    if "time_unit" in options:
        options["time_unit"] = TIME_UNITS[options["time_unit"]]
    return known[path], {RENAMED_OPTIONS.get(name, name): value for name, value in options.items()}


def _type(node: object) -> list[Any]:
    tree = json.loads(pl.lit(None).cast(pl.Int8).meta.serialize(format="json"))
    tree["Cast"]["dtype"] = node
    cast = pl.Expr.deserialize(io.StringIO(json.dumps(tree)), format="json")
    return to_type(*pl.LazyFrame().select(cast).collect_schema().dtypes())
