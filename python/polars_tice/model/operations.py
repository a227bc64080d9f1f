"""The operations and types that a saved model may name. None of them can run code or read files."""

from __future__ import annotations

import re
from functools import partial
from typing import Any, cast

import polars as pl


def snake_case(name: str) -> str:
    return re.sub("(?<=.)(?=[A-Z])", "_", name).lower()


def _alike(family: str, namespace: str, names: str) -> dict[str, str]:
    return {family + name: namespace + snake_case(name) for name in names.split()}


# Each method of an expression, by its name in Polars' serialisation.
METHODS = {
    "NotEq": "ne",
    "LtEq": "le",
    "GtEq": "ge",
    "EqValidity": "eq_missing",
    "NotEqValidity": "ne_missing",
    "Plus": "add",
    "Minus": "sub",
    "Multiply": "mul",
    "TrueDivide": "truediv",
    "FloorDivide": "floordiv",
    "Modulus": "mod",
    "And": "and_",
    "Or": "or_",
    "Negate": "neg",
    "Boolean.Not": "not_",
    "Pow.Generic": "pow",
    "ListExpr.Length": "list.len",
    "StructExpr.FieldByName": "struct.field",
    "TemporalExpr.WeekDay": "dt.weekday",
    "StringExpr.Lowercase": "str.to_lowercase",
    "StringExpr.Uppercase": "str.to_uppercase",
    "StringExpr.ZFill": "str.zfill",
    "TemporalExpr.TimeStamp": "dt.timestamp",
    **_alike("", "", "Eq Lt Gt Xor Alias Cast ToPhysical FillNull Replace ReplaceStrict Cut"),
    **_alike("", "", "Abs Sign Log Log1p Exp Floor Ceil Round Clip"),
    **_alike("Boolean.", "", "IsNull IsNotNull IsNan IsNotNan IsFinite IsInfinite IsIn IsBetween"),
    **_alike("Pow.", "", "Sqrt Cbrt"),
    **_alike("Trigonometry.", "", "Sin Cos Tan Tanh Radians"),
    **_alike("ListExpr.", "list.", "ToArray Get Contains Sum Mean Min Max"),
    **_alike("ArrayExpr.", "arr.", "Get"),
    **_alike("StringExpr.", "str.", "StartsWith EndsWith Contains Slice Head Tail"),
    **_alike("StringExpr.", "str.", "LenChars LenBytes StripChars StripPrefix StripSuffix"),
    **_alike("StringExpr.", "str.", "Strptime Replace Extract Split CountMatches"),
    **_alike("TemporalExpr.", "dt.", "Year IsoYear Quarter Month Week Day OrdinalDay Hour Minute"),
    **_alike("TemporalExpr.", "dt.", "Second Date Time Truncate MonthStart OffsetBy ToString"),
    **_alike("TemporalExpr.", "dt.", "TotalDays TotalHours TotalMinutes TotalSeconds"),
}
# The same for the functions of `pl`.
FUNCTIONS = {
    "AsStruct": "struct",
    "ArrayExpr.Concat": "concat_arr",
    "StringExpr.ConcatHorizontal": "concat_str",
    **_alike("", "", "Coalesce SumHorizontal MeanHorizontal MinHorizontal MaxHorizontal"),
    **_alike("Boolean.", "", "AnyHorizontal AllHorizontal"),
}
# The names of the options that Polars writes without one.
SOLE_OPTIONS = {
    "ListExpr.ToArray": "width",
    "ListExpr.Get": "null_on_oob",
    "ArrayExpr.Get": "null_on_oob",
    "StructExpr.FieldByName": "name",
    "StringExpr.CountMatches": "literal",
    "StringExpr.Extract": "group_index",
    "StringExpr.Split": "inclusive",
    "TemporalExpr.TimeStamp": "time_unit",
    "TemporalExpr.ToString": "format",
}
RENAMED_OPTIONS = {"delimiter": "separator"}
TIME_UNITS = {"Milliseconds": "ms", "Microseconds": "us", "Nanoseconds": "ns"}
# The operands that a method takes only by name, and how many come before them.
KEYWORD_OPERANDS = {"str.strptime": (0, "ambiguous"), "replace_strict": (2, "default")}


def to_type(dtype: Any, *, levels: bool = True) -> list[Any]:
    """A type's name and arguments. An Enum's `levels` may be text of rows."""
    name, of_part = dtype.base_type().__name__, partial(to_type, levels=levels)
    if isinstance(dtype, pl.BaseExtension):
        return of_part(dtype.ext_storage())
    if isinstance(dtype, pl.Struct):
        return [name, {field.name: of_part(field.dtype) for field in dtype.fields}]
    if isinstance(dtype, (pl.List, pl.Array)):
        return [name, of_part(dtype.inner), *([dtype.size] if isinstance(dtype, pl.Array) else [])]
    if isinstance(dtype, pl.Enum) and levels:
        return [name, dtype.categories.to_list()]
    parts = ("time_unit", "time_zone", "precision", "scale")
    return [name, *(getattr(dtype, part) for part in parts if hasattr(dtype, part))]


def from_type(saved: list[Any]) -> pl.DataType:
    name, *arguments = saved
    kind = vars(pl).get(name)
    if not (isinstance(kind, type) and issubclass(kind, pl.DataType)) or kind is pl.Object:
        raise ValueError(f"unknown type {name!r}")
    if kind in (pl.List, pl.Array):
        arguments[0] = from_type(arguments[0])
    if kind is pl.Struct:
        arguments[0] = {field: from_type(inner) for field, inner in dict(arguments[0]).items()}
    return cast("pl.DataType", kind) if saved == ["Enum"] else kind(*arguments)
