"""Turns a call's arguments into the plugin's one input. Every expression is registered here."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import polars as pl
import polars.selectors as cs
from polars.plugins import register_plugin_function

from polars_tice import _native
from polars_tice._trees import passing_over
from polars_tice.options import Options, Paper, Settings, refuse_unknown, share

Column: TypeAlias = str | pl.Expr
Features: TypeAlias = Column | Iterable[Column]
Prior: TypeAlias = float | Column


class Query:
    """A call's checked arguments. The plugin reads each column's role from its tag, `role:name`."""

    def __init__(
        self,
        labeled: Column,
        features: Iterable[Features],
        options: Mapping[str, Any],
        prior: Prior | None = None,
    ) -> None:
        refuse_unknown(options, Options.__optional_keys__)
        self.settings = Settings(**options)
        if "max_bias" in options:
            self.settings.require_forest("max_bias=")
        method = self.settings.method
        fold = method.fold_column if isinstance(method, Paper) else None
        others = {**self.settings.columns, "fold": fold}
        self.roles = {"label": as_expression("labeled", labeled)} | {
            role: as_expression(role, column)
            for role, column in others.items()
            if column is not None
        }
        self._prior = [] if prior is None else [_prior(prior).name.prefix("prior:")]
        self.features = [as_expression("a feature", feature) for feature in flatten(features)]
        if not self.features and "score" not in self.roles:
            raise ValueError("give at least one feature, or score=")
        self._refuse_label_as_feature()

    @property
    def reserved(self) -> list[str]:
        """The columns that a selector must not bring in."""
        # A prior may be estimated from the features themselves.
        priors = [expr for expr in self._prior if expr.meta.undo_aliases().meta.is_column()]
        return sorted({name for expr in [*self.roles.values(), *priors] for name in _sources(expr)})

    def columns(self) -> list[pl.Expr]:
        """Every input, named for its role."""
        tagged = [expr.name.prefix(f"{role}:") for role, expr in self.roles.items()]
        reserved = self.reserved
        for position, feature in enumerate(self.features):
            if feature.meta.is_column():
                tagged.append(feature.name.prefix(f"feature{position}:"))
                continue
            role = "selected" if feature.meta.has_multiple_outputs() else "feature"
            # Polars panics when it hands a plugin a name with a NUL.
            printable = passing_over(reserved, feature).name.replace("\0", "\\0", literal=True)
            tagged.append(printable.name.prefix(f"{role}{position}:"))
        return tagged + self._prior

    def per_group(
        self, function: str, columns: Iterable[pl.Expr] | None = None, **more: object
    ) -> pl.Expr:
        """One value for each group, from the query's own columns or from those given."""
        # With each group as a list, Polars calls the plugin once and not once for each group.
        # It gathers separate lists in parallel, which it doesn't do for a list of structs.
        lists = [column.implode() for column in columns or self.columns()]
        groups = pl.struct(lists if columns else [self._no_objects(), *lists])
        options = self.settings.for_plugin()
        found = plugin(function, groups, options=options, reserved=self.reserved, **more)
        # Without `first`, a streaming query would repeat the work for every batch of rows.
        return found.first().alias(function)

    def per_row(self, function: str, **more: object) -> pl.Expr:
        self.settings.require_forest(f"{function}()")
        return self.per_group(function, **more).explode(empty_as_null=False)

    def _no_objects(self) -> pl.Expr:
        """Lets the plugin refuse a column of objects by name, before Polars fails to list it."""
        given = [*self.roles.values(), *self.features]
        names = [expr.meta.output_name() for expr in given if expr.meta.is_column()]
        used = cs.by_name(names, require_all=False)
        for expr in given:
            if expr.meta.has_multiple_outputs() and expr.meta.is_column_selection():
                used |= expr.meta.as_selector()
        objects = (used & cs.object()).name.prefix("feature:")
        return plugin("key_hash", pl.struct(pl.len().alias("rows:"), objects)).alias("checked:")

    def _refuse_label_as_feature(self) -> None:
        label = self.roles["label"].meta.undo_aliases()
        # A label made from several columns, such as "tested & (age > 50)", isn't given away by one.
        sources = [pl.col(name) for name in _sources(label)]
        forbidden = [label, *sources] if len(sources) == 1 else [label]
        for feature in self.features:
            plain = feature.meta.undo_aliases()
            if any(plain.meta.eq(expr) for expr in forbidden):
                name = plain.meta.output_name(raise_if_undetermined=False)
                raise ValueError(f"the label {name!r} is among the features. Leave it out of them")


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


def is_labeled(labels: pl.Expr, name: str | None = None) -> pl.Expr:
    """Labels in any accepted coding as Booleans. Errors call the column `name`."""
    name = name or labels.meta.output_name(raise_if_undetermined=False) or "label"
    return plugin("is_labeled", labels, name=name)


def spelled(text: pl.Series) -> pl.Series:
    """The numbers and dates that text spells, as the forest reads them, and null elsewhere."""
    return pl.select(plugin("spelled", pl.lit(text.cast(pl.String).alias("text")))).to_series()


def as_expression(name: str, column: object) -> pl.Expr:
    if not isinstance(column, (str, pl.Expr)):
        kind = type(column).__name__
        raise TypeError(f"{name} must be a column name or an expression, not {kind}")
    expr = pl.col(column) if isinstance(column, str) else column
    if "\0" in (output := expr.meta.output_name(raise_if_undetermined=False) or ""):
        raise ValueError(f"{name} is named {output!r}, and a name can't hold a NUL. Rename it")
    return expr


def flatten(columns: Iterable[object]) -> Iterator[object]:
    """Names and expressions, whether they come alone or in lists."""
    for column in columns:
        if isinstance(column, (set, frozenset)):
            # A set's order changes from run to run, and the features' order seeds the folds.
            yield from sorted(column, key=str)
        elif isinstance(column, Iterable) and not isinstance(column, _NOT_LISTS):
            yield from column
        else:
            yield column


_NOT_LISTS = (str, bytes, pl.Expr, pl.Series, pl.DataFrame)


def _prior(prior: Prior) -> pl.Expr:
    if isinstance(prior, (str, pl.Expr)):
        return as_expression("class_prior", prior)
    return pl.lit(share("class_prior", prior), pl.Float64).alias("class_prior")


def _sources(expr: pl.Expr) -> set[str]:
    return set(expr.meta.root_names())
