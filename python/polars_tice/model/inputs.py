"""The columns that a model was fitted on, and how to find them again in other rows."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import wraps
from numbers import Real
from typing import Any, cast

import polars as pl

from polars_tice._frames.pandas import CODES, as_codes, as_read
from polars_tice.model.formulas import from_formula, to_formulas
from polars_tice.model.operations import from_type, to_type
from polars_tice.model.row_wise import is_row_wise
from polars_tice.model.selection import column as column_named
from polars_tice.model.selection import pinned, unnamed
from polars_tice.options import F, Paper
from polars_tice.tables.layout import Layout, own_name, packed, role_of


def takes_no_rows(method: F) -> F:
    """Tells those who pass a table, as scikit-learn would have it, what to write."""

    @wraps(method)
    def checked(model: object, *given: object, **named: object) -> object:
        if not all(
            one is None or isinstance(one, (Real, str)) for one in [*given, *named.values()]
        ):
            name = method.__name__
            call = "select" if name == "estimate" else "with_columns"
            raise TypeError(
                f"{name}() is an expression and takes no rows. Write frame.{call}(model.{name}())"
            )
        return method(model, *given, **named)

    return cast("F", checked)


@dataclass(frozen=True)
class Input:
    """A column under its tagged name. `computed` makes it, unless it is read as it is.

    A file holds `computed` as `formula`. Without a formula, a selector's columns can't be told
    apart: each `is_one_of_several`, and `computed` makes and names them all.
    """

    name: str
    kind: str
    computed: pl.Expr | None
    is_row_wise: bool = True
    is_one_of_several: bool = False
    formula: list[Any] | None = None
    # Format 1 kept only the kind.
    saved_type: list[Any] | None = None

    @property
    def dtype(self) -> pl.DataType | str:
        return self.kind if self.saved_type is None else from_type(self.saved_type)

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
        empty = pl.LazyFrame(schema=layout.source_schema)
        found = {
            one.name: one
            for tagged in layout.projection
            for one in _made(tagged, empty, layout.source_schema)
        }
        columns = [found[name] for name in layout.keys + layout.inputs]
        if isinstance(layout.settings.method, Paper):
            # It scores no rows, so it can be saved however its columns were computed.
            columns = [Input(one.name, one.kind, None) for one in columns]
        types = {name: to_type(dtype, levels=False) for name, dtype in layout.schema.items()}
        return cls([replace(one, saved_type=types[one.name]) for one in columns])

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def can_be_saved(self) -> bool:
        return all(
            one.is_row_wise and (one.computed is None or one.formula) for one in self.columns
        )

    def with_roles(self, *roles: str) -> Inputs:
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

    def checked(self, struct: pl.Series, keys: pl.DataFrame) -> pl.Series:
        """What `struct` gave, as the core takes it, or an error that names a changed column."""
        rows = struct.struct.unnest()
        columns = []
        for column in self.columns:
            if (found := rows.get_column(column.name, default=None)) is None:
                raise pl.exceptions.ColumnNotFoundError(own_name(column.name))
            columns.append(_as_fitted(found, column, keys.get_column(column.name, default=None)))
        return packed(pl.DataFrame(columns))

    def to_json(self) -> str:
        def entry(column: Input) -> list[object]:
            column.require_row_wise()
            if column.computed is not None and column.formula is None:
                raise ValueError(
                    "a saved model can hold only common operations on columns, and not "
                    f"{unnamed(column.computed)}. Compute it with with_columns, and fit on that "
                    "column"
                )
            return [column.name, column.kind, column.formula, column.saved_type]

        return json.dumps([entry(column) for column in self.columns])

    @classmethod
    def from_json(cls, text: str) -> Inputs:
        def column(name: str, kind: str, formula: Any, saved_type: Any = None) -> Input:
            computed = None if formula is None else from_formula(formula)
            return Input(name, kind, computed, formula=formula, saved_type=saved_type)

        return cls([column(*entry) for entry in json.loads(text)])


def _made(tagged: pl.Expr, empty: pl.LazyFrame, schema: pl.Schema) -> Iterator[Input]:
    """The columns that an expression makes of a table."""
    plain = unnamed(tagged)
    dtypes, row_wise = empty.select(tagged).collect_schema(), is_row_wise(plain, schema)
    made = {name: "codes" if dtype == CODES else _kind(dtype) for name, dtype in dtypes.items()}
    formulas: list[Any] | None
    if plain.meta.is_column_selection():
        formulas = [["col", name] for name in empty.select(plain).collect_schema()]
    else:
        formulas = to_formulas(pinned(plain, empty), empty)
    if formulas is None or len(formulas) != len(made):
        is_several = plain.meta.has_multiple_outputs()
        computed = pinned(tagged, empty) if is_several else plain
        yield from (Input(*one, computed, row_wise, is_several) for one in made.items())
        return
    for (name, kind), formula in zip(made.items(), formulas, strict=True):
        if formula == ["col", own_name(name)]:
            yield Input(name, kind, None)
        else:
            yield Input(name, kind, from_formula(formula), row_wise, formula=formula)


# The core checks these by their values.
_ANY_KIND = ("label", "verified", "weight", "effort", "unit")


def _as_fitted(found: pl.Series, column: Input, key: pl.Series | None) -> pl.Series:
    """`key` holds the fitted values, if the column is a key."""
    if role_of(column.name) in _ANY_KIND or (key is not None and column.kind == "Null"):
        return found
    if column.kind in ("text", "codes", "dates"):
        found = as_read(found, is_category=column.kind != "dates")
    if column.kind == "codes" and _kind(found.dtype) in ("numbers", "text"):
        return as_codes(found)
    # Release 0.2 gave all extension types the kind "Extension".
    if column.kind not in (_kind(found.dtype), type(found.dtype).__name__):
        # A column that was empty at fitting is not read, and an empty one has any type.
        if column.kind == "Null" or not (found.count() or "(" in column.kind):
            return pl.repeat(None, len(found), eager=True).alias(column.name)
        raise _retyped(found, column.kind)
    return found if key is None else _as_key(found.ext.storage(), key.ext.storage())


def _as_key(found: pl.Series, key: pl.Series) -> pl.Series:
    """Values in the type of the fitted keys, where their hashes depend on units and widths."""
    if key.dtype.is_temporal() or key.dtype.is_nested():
        return found.cast(key.dtype, strict=False)
    if key.dtype.is_decimal() or found.dtype.is_decimal():
        cast = found.cast(key.dtype, strict=False)
        if not cast.cast(found.dtype, strict=False).equals(found):
            raise _retyped(found, key.dtype)
        return cast
    if key.dtype.is_float() and found.dtype.is_float() and key.dtype != found.dtype:
        # 0.3 is another number in each width, so floats are matched in the narrower one.
        known = key.unique().drop_nulls()
        rounded = known.cast(found.dtype)
        if rounded.is_duplicated().any():
            raise _retyped(found, key.dtype)
        return found.replace_strict(rounded, known, default=found.cast(key.dtype))
    return found


def _retyped(found: pl.Series, fitted: object) -> Exception:
    return pl.exceptions.SchemaError(
        f"column {own_name(found.name)!r} has type {found.dtype}, but the model was fitted on "
        f"{fitted}. Cast it"
    )


def _kind(dtype: object) -> str:
    """Types of one kind give the same result."""
    if isinstance(dtype, pl.BaseExtension):
        return _kind(dtype.ext_storage())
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
