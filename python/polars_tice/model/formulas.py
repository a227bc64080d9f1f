"""Expressions in a saved model.

Polars' own serialisation changes between its versions and can carry code. A formula is plain
data: an operation listed in `operations`, then its operands, then perhaps a dict of its options.
"""

from __future__ import annotations

import json
import warnings
from operator import attrgetter
from typing import Any

import polars as pl

from polars_tice._trees import from_tree, to_tree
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


def to_formula(expr: pl.Expr) -> list[Any]:
    """A formula that gives back exactly `expr`, or an error."""
    try:
        formula = _formula(to_tree(expr))
        if from_formula(json.loads(json.dumps(formula))).meta.eq(expr):
            return formula
    except (*FAULTS, ImportError):
        pass
    raise ValueError(
        f"a saved model can hold only common operations on columns, and not {expr}. "
        "Compute it with with_columns, and fit on that column"
    )


def from_formula(formula: list[Any]) -> pl.Expr:
    operation, *arguments = formula
    if operation == "col":
        return pl.col(str(arguments[0]))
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


def _formula(node: dict[str, Any]) -> list[Any]:
    ((kind, body),) = node.items()
    if kind == "Column":
        return ["col", body]
    if kind == "Literal":
        literal = from_tree(node)
        values = pl.select(literal).to_series()
        (value,) = values.to_physical().to_list()
        is_plain = pl.lit(value).meta.eq(literal)
        return ["lit", value] if is_plain else ["lit", value, to_type(values.dtype)]
    if kind == "Alias":
        return ["alias", _formula(body[0]), {"name": body[1]}]
    if kind == "BinaryExpr":
        return [METHODS[body["op"]], _formula(body["left"]), _formula(body["right"])]
    if kind == "Ternary":
        return ["when", *(_formula(body[part]) for part in ("predicate", "truthy", "falsy"))]
    if kind == "Cast":
        cast = {"dtype": _type(body["dtype"]), "strict": body["options"] == "Strict"}
        return ["cast", _formula(body["expr"]), cast]
    operation, options = _operation(body["function"])
    return [operation, *map(_formula, body["input"]), *([options] if options else [])]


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
    cast = to_tree(pl.lit(None).cast(pl.Int8))["Cast"] | {"dtype": node}
    (dtype,) = pl.LazyFrame().select(from_tree({"Cast": cast})).collect_schema().dtypes()
    return to_type(dtype)
