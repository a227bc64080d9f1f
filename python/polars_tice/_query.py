"""Turns a call's arguments into the plugin's one input. Every expression is registered here."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import polars as pl
from polars.plugins import register_plugin_function

from polars_tice import _native
from polars_tice.options import CONFIDENCE, DESIGN, METHOD, SEED, Design, Method, Paper, plugin_options, unsupported_by_paper

Column: TypeAlias = str | pl.Expr
Features: TypeAlias = Column | Iterable[Column]


def plugin(function: str, argument: pl.Expr, **kwargs: Any) -> pl.Expr:
    """Apply a Rust function to each row of `argument`."""
    return register_plugin_function(
        plugin_path=Path(_native.__file__),
        function_name=function,
        args=[argument],
        kwargs=kwargs,
        is_elementwise=True,
        use_abs_path=True,
    )


def per_group(
    function: str,
    labeled: Column,
    features: Iterable[Features],
    *,
    method: Method = METHOD,
    score: Column | None = None,
    unit: Column | None = None,
    design: Design = DESIGN,
    seed: int = SEED,
    confidence: float = CONFIDENCE,
    totals: tuple[pl.Expr, pl.Expr] | None = None,
) -> pl.Expr:
    """One value for each group. `totals` are a sampled group's true counts of rows and labels."""
    options = plugin_options(method, design, seed, confidence)
    roles = role_columns(labeled, method, score, unit)
    reserved = reserved_names(roles)
    inputs = [expr.name.prefix(f"{role}:") for role, expr in roles.items()]
    chosen = feature_columns(features, roles)
    for position, feature in enumerate(chosen):
        role = "selected" if is_selector(feature) else "feature"
        inputs.append(feature.name.prefix(f"{role}{position}:"))
    if totals:
        inputs += [totals[0].alias("rows:"), totals[1].alias("labels:")]
    # With each group as one list, Polars calls the plugin once for all groups and not once for each.
    # `first` marks the result as an aggregate, or a streaming query would repeat it for every batch.
    groups = pl.struct(inputs).implode()
    return plugin(function, groups, options=options, reserved=sorted(reserved)).first()


def role_columns(
    labeled: Column, method: Method, score: Column | None, unit: Column | None
) -> dict[str, pl.Expr]:
    """The columns that are not features, by their role."""
    roles = {"label": as_expression("labeled", labeled)}
    for role, column in {"score": score, "unit": unit}.items():
        if column is not None:
            if isinstance(method, Paper):
                raise unsupported_by_paper(f"{role}=")
            roles[role] = as_expression(role, column)
    if isinstance(method, Paper) and method.fold_column is not None:
        roles["fold"] = as_expression("folds", method.fold_column)
    return roles


def reserved_names(roles: dict[str, pl.Expr]) -> set[str]:
    """The columns that a selector must not bring in."""
    return {name for expr in roles.values() for name in expr.meta.root_names()}


def feature_columns(features: Iterable[Features], roles: dict[str, pl.Expr]) -> list[pl.Expr]:
    chosen = [as_expression("a feature", feature) for feature in _flatten(features)]
    if not chosen and "score" not in roles:
        raise ValueError("give at least one feature, or score=")
    label = roles["label"].meta.undo_aliases()
    # A label made from several columns, such as "tested & (age > 50)", isn't given away by one.
    sources = set(label.meta.root_names())
    for feature in chosen:
        plain = feature.meta.undo_aliases()
        is_source = len(sources) == 1 and plain.meta.is_column() and plain.meta.output_name() in sources
        if is_source or plain.meta.eq(label):
            name = plain.meta.output_name(raise_if_undetermined=False)
            raise ValueError(f"the label {name!r} is among the features. Leave it out of them")
    return chosen


def is_selector(feature: pl.Expr) -> bool:
    return feature.meta.has_multiple_outputs()


def as_expression(name: str, column: object) -> pl.Expr:
    if isinstance(column, str):
        return pl.col(column)
    if isinstance(column, pl.Expr):
        return column
    raise TypeError(f"{name} must be a column name or an expression, not {type(column).__name__}")


def _flatten(features: Iterable[object]) -> Iterator[object]:
    for feature in features:
        is_data = isinstance(feature, (str, bytes, pl.Expr, pl.Series, pl.DataFrame))
        if isinstance(feature, (set, frozenset)):
            # A set's order changes from run to run, and the features' order seeds the folds.
            yield from sorted(feature, key=str)
        elif isinstance(feature, Iterable) and not is_data:
            yield from feature
        else:
            yield feature
