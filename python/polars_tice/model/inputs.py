"""The columns that a model was fitted on, and how to find them again in other rows."""

from __future__ import annotations

import json
from dataclasses import dataclass

import polars as pl
import polars.selectors as cs

from polars_tice.model.formulas import from_formula, is_row_wise, to_formula
from polars_tice.tables.layout import Layout, own_name, packed, role_of


@dataclass(frozen=True)
class Input:
    """A column under its tagged name. `computed` makes it, unless it is read as it is."""

    name: str
    kind: str
    computed: pl.Expr | None
    is_row_wise: bool = True


@dataclass(frozen=True)
class Inputs:
    columns: list[Input]

    @classmethod
    def of(cls, layout: Layout) -> Inputs:
        empty, found = pl.LazyFrame(schema=layout.source_schema), {}
        for tagged in layout.projection:
            (expr,) = tagged.meta.pop()
            computed = None if expr.meta.is_column_selection() else expr
            row_wise = computed is None or is_row_wise(computed, layout.source_schema)
            for name, dtype in empty.select(tagged).collect_schema().items():
                found[name] = Input(name, _kind(dtype), computed, row_wise)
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
            if not column.is_row_wise:
                raise ValueError(
                    f"{column.computed} depends on other rows, so it would mean something else in "
                    "new ones. Compute it with with_columns, and fit on that column"
                )
            if column.computed is None:
                name = own_name(column.name)
                fields[column.name] = (cs.by_name if name[:1] in "^*" else pl.col)(name).alias(
                    column.name
                )
            else:
                tag = column.name.split(":", 1)[0] + ":"
                several = column.computed.meta.has_multiple_outputs()
                fields[tag if several else column.name] = column.computed.name.prefix(tag)
        return pl.struct(fields.values())

    def checked(self, struct: pl.Series, keys: pl.Schema) -> pl.Series:
        """What `struct` gave, as the core takes it, or an error that names a changed column."""
        rows = struct.struct.unnest()
        columns = []
        for column in self.columns:
            if (found := rows.get_column(column.name, default=None)) is None:
                raise pl.exceptions.ColumnNotFoundError(own_name(column.name))
            if _kind(found.dtype) != column.kind and role_of(column.name) not in _ANY_KIND:
                if found.count() or "(" in column.kind:
                    raise pl.exceptions.SchemaError(
                        f"column {own_name(column.name)!r} has type {found.dtype}, but the model "
                        f"was fitted on {column.kind}. Cast it"
                    )
                found = pl.repeat(None, len(found), eager=True).alias(column.name)
            is_time_key = column.name in keys and found.dtype.is_temporal()
            columns.append(found.cast(keys[column.name]) if is_time_key else found)
        return packed(pl.DataFrame(columns))

    def to_json(self) -> str:
        def entry(column: Input) -> list[object]:
            formula = None if column.computed is None else to_formula(column.computed)
            return [column.name, column.kind, formula]

        return json.dumps([entry(column) for column in self.columns])

    @classmethod
    def from_json(cls, text: str) -> Inputs:
        def column(name: str, kind: str, formula: list[object] | None) -> Input:
            computed = None if formula is None else from_formula(formula).alias(own_name(name))
            return Input(name, kind, computed)

        return cls([column(*entry) for entry in json.loads(text)])


# The core checks these by their values.
_ANY_KIND = ("label", "verified", "weight", "unit")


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
