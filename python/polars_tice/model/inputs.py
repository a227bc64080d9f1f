"""The columns that a model was fitted on, and how to find them again in other rows."""

from __future__ import annotations

import json
from dataclasses import dataclass

import polars as pl

from polars_tice.model.formulas import from_formula, to_formula
from polars_tice.model.row_wise import is_row_wise
from polars_tice.model.selection import column as column_named
from polars_tice.model.selection import one_by_one, unnamed
from polars_tice.tables.layout import Layout, own_name, packed, role_of


@dataclass(frozen=True)
class Input:
    """A column under its tagged name. `computed` makes it, unless it is read as it is.

    If `is_one_of_several`, then `computed` makes the others too, and names them all.
    """

    name: str
    kind: str
    computed: pl.Expr | None
    is_row_wise: bool = True
    is_one_of_several: bool = False

    def require_row_wise(self) -> None:
        if not self.is_row_wise:
            raise ValueError(
                f"{self.computed} depends on other rows, so it would mean something else in new "
                "ones. Compute it with with_columns, and fit on that column"
            )


@dataclass(frozen=True)
class Inputs:
    columns: list[Input]

    @classmethod
    def of(cls, layout: Layout) -> Inputs:
        empty, found = pl.LazyFrame(schema=layout.source_schema), {}
        for tagged in layout.projection:
            made, each = empty.select(tagged).collect_schema(), one_by_one(tagged, empty)
            row_wise = is_row_wise(unnamed(tagged), layout.source_schema)
            for (name, dtype), expr in zip(made.items(), each or [tagged] * len(made), strict=True):
                computed = None if expr.meta.eq(column_named(own_name(name))) else expr
                found[name] = Input(name, _kind(dtype), computed, row_wise, each is None)
        return cls([found[name] for name in layout.keys + layout.inputs])

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def with_roles(self, *roles: str) -> Inputs:
        if not self.columns:
            raise ValueError("tice.Paper() keeps no ranking of rows. Use method=tice.Forest()")
        return Inputs([column for column in self.columns if role_of(column.name) in roles])

    def struct(self) -> pl.Expr:
        fields: dict[str, pl.Expr] = {}
        for column in self.columns:
            column.require_row_wise()
            if column.computed is None:
                fields[column.name] = column_named(own_name(column.name)).alias(column.name)
            elif column.is_one_of_several:
                fields[str(id(column.computed))] = column.computed
            else:
                fields[column.name] = column.computed.alias(column.name)
        return pl.struct(fields.values())

    def checked(self, struct: pl.Series, keys: pl.Schema) -> pl.Series:
        """What `struct` gave, as the core takes it, or an error that names a changed column."""
        rows = struct.struct.unnest()
        columns = []
        for column in self.columns:
            if (found := rows.get_column(column.name, default=None)) is None:
                raise pl.exceptions.ColumnNotFoundError(own_name(column.name))
            columns.append(_as_fitted(found, column, keys))
        return packed(pl.DataFrame(columns))

    def to_json(self) -> str:
        def entry(column: Input) -> list[object]:
            column.require_row_wise()
            formula = None if column.computed is None else to_formula(unnamed(column.computed))
            return [column.name, column.kind, formula]

        return json.dumps([entry(column) for column in self.columns])

    @classmethod
    def from_json(cls, text: str) -> Inputs:
        def column(name: str, kind: str, formula: list[object] | None) -> Input:
            return Input(name, kind, None if formula is None else from_formula(formula))

        return cls([column(*entry) for entry in json.loads(text)])


# The core checks these by their values.
_ANY_KIND = ("label", "verified", "weight", "unit")


def _as_fitted(found: pl.Series, column: Input, keys: pl.Schema) -> pl.Series:
    if role_of(column.name) in _ANY_KIND or (column.name in keys and column.kind == "Null"):
        return found
    if _kind(found.dtype) != column.kind:
        # A column that was empty at fitting is not read, and an empty one has any type.
        if column.kind == "Null" or not (found.count() or "(" in column.kind):
            return pl.repeat(None, len(found), eager=True).alias(column.name)
        raise _retyped(found, column.kind)
    fitted = keys.get(column.name, found.dtype)
    # The hashes of these keys depend on their units and widths.
    if fitted.is_temporal() or fitted.is_nested():
        return found.cast(fitted, strict=False)
    if fitted.is_decimal() or found.dtype.is_decimal():
        cast = found.cast(fitted, strict=False)
        if not cast.cast(found.dtype, strict=False).equals(found):
            raise _retyped(found, fitted)
        return cast
    return found


def _retyped(found: pl.Series, fitted: object) -> Exception:
    return pl.exceptions.SchemaError(
        f"column {own_name(found.name)!r} has type {found.dtype}, but the model was fitted on "
        f"{fitted}. Cast it"
    )


def _kind(dtype: object) -> str:
    """Types of one kind give the same result."""
    if isinstance(dtype, pl.Array):
        return f"arrays({dtype.size} x {_kind(dtype.inner)})"
    if isinstance(dtype, pl.Struct):
        return (
            f"structs({', '.join(f'{field.name}: {_kind(field.dtype)}' for field in dtype.fields)})"
        )
    if isinstance(dtype, (pl.String, pl.Categorical, pl.Enum)):
        return "text"
    if isinstance(dtype, (pl.Date, pl.Datetime)):
        return "dates"
    if isinstance(dtype, pl.DataType) and dtype.is_numeric():
        return "numbers"
    return type(dtype).__name__
