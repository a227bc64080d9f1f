"""Reads labels, results and ids from the values that people type."""

from __future__ import annotations

from collections.abc import Collection

import polars as pl
import polars.selectors as cs

_PLAIN = {"1": 1, "true": 1, "0": 0, "false": 0, "-1": -1}


def as_text(table: pl.LazyFrame, name: str) -> pl.Expr:
    """Excel, SAS and SPSS hold whole numbers as floats, and 7.0 is to match 7."""
    column = cs.by_name(name).as_expr()
    if table.collect_schema()[name].is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return column.cast(pl.String).str.strip_chars().replace("", None)


def as_class(
    table: pl.LazyFrame,
    name: str,
    positive: Collection[str] = (),
    negative: Collection[str] | None = None,
) -> pl.Expr:
    """1, 0 or null. Without `negative` it is a label, where any other value is unlabelled.

    Results are held to two words unless `negative` names more, so that "unsure" is not a no.
    """
    word = as_text(table, name).str.to_lowercase()
    found = set(table.select(word.drop_nulls().unique()).collect().to_series())
    yes = {value.lower() for value in positive}
    if not found & yes and found <= _PLAIN.keys():
        return word.replace_strict(_PLAIN, default=None, return_dtype=pl.Int8)
    others = sorted(found - yes)
    if not yes or (negative is None and not found & yes):
        odd = sorted(others, key=_PLAIN.__contains__)[:5]
        raise ValueError(
            f"column {name!r} holds {odd}, and not only 1 and 0. Say with --positive which value "
            "is positive, or remove any row of totals or units"
        )
    if negative is not None:
        no = {value.lower() for value in negative} or set(others[:1])
        if not no.issuperset(others):
            raise ValueError(
                f"beside its positive results, column {name!r} holds {others[:8]}. Name each "
                "with --positive or --negative, or empty the cells that have no result"
            )
    return word.is_in(list(yes)).cast(pl.Int8)
