"""Turns a call's arguments into the plugin's input. Every expression is registered here."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import polars as pl
import polars.selectors as cs
from polars.plugins import register_plugin_function

from polars_tice import _native
from polars_tice._trees import is_selector, passing_over, with_selectors
from polars_tice.options import Settings, share

Column: TypeAlias = str | pl.Expr
Features: TypeAlias = Column | Iterable[Column]
Labeled: TypeAlias = Column | Iterable[str]
Prior: TypeAlias = float | Column


class Query:
    """A call's checked arguments. The plugin reads each column's role from its tag, `role:name`."""

    def __init__(
        self,
        labeled: Labeled,
        features: Iterable[Features],
        options: Mapping[str, Any],
        prior: Prior | None = None,
        terms: Features = (),
    ) -> None:
        self.settings = Settings(options)
        self.roles = {"label": as_labels(labeled)} | {
            role: as_expression(role, column) for role, column in self.settings.columns.items()
        }
        self._terms = [as_expression("of", term) for term in flatten([terms])]
        self._prior = [] if prior is None else [_prior(prior)]
        self.features = [as_expression("a feature", feature) for feature in flatten(features)]
        self.has_many_labels = is_selector(self.roles["label"])
        if self.has_many_labels:
            self.features = [without(self.roles["label"], feature) for feature in self.features]
        if not (self.features or "score" in self.roles or self.settings.knows_label_frequency):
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
        return [_tagged(tag, expr) for tag, expr in self._inputs()]

    def per_group(self, function: str, columns: list[str] | None = None, **more: Any) -> pl.Expr:
        """One value for each group, from the query's inputs or from `columns` that hold them."""
        own: list[pl.Expr] = []
        if columns is None:
            inputs = self._inputs()
            if self.has_many_labels:
                refuse_checks(self.roles)
                # Polars repeats a call for each column of a selector that is not in a struct.
                own = [_without_nul(one).implode() for one in (self.roles["label"], *self._prior)]
                inputs = [one for one in inputs if one[0] not in ("label", "class_prior")]
            # A struct needs a field, and a known label frequency needs no column.
            lists, stored = (
                _as_lists(inputs) if inputs else ([pl.len().implode().alias("stored:")], [])
            )
            # As they are, since an Enum's order says which level the others are compared with.
            lists += [_tagged(f"of{at}", term.implode()) for at, term in enumerate(self._terms)]
        else:
            lists, stored = [cs.by_name(columns).as_expr().implode()], []
        request = {"options": self.settings.values, "reserved": self.reserved}
        found = plugin(function, *own, pl.struct(lists), **request, stored=stored, **more)
        # Without `first`, a streaming query would repeat the work for every batch of rows.
        return found.first().name.keep() if own else found.first().alias(function)

    def field(self, function: str, name: str) -> pl.Expr:
        found = self.per_group(function).struct.field(name)
        return found.name.keep() if self.has_many_labels else found

    def per_row(self, function: str, **more: Any) -> pl.Expr:
        self.settings.require_forest(f"{function}()")
        return self.per_group(function, **more).explode(empty_as_null=False)

    def _inputs(self) -> list[tuple[str, pl.Expr]]:
        inputs, reserved = list(self.roles.items()), self.reserved
        for position, feature in enumerate(self.features):
            role = "selected" if feature.meta.has_multiple_outputs() else "feature"
            inputs.append((f"{role}{position}", passing_over(reserved, feature)))
        return inputs + [("class_prior", prior) for prior in self._prior]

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


def _as_lists(inputs: list[tuple[str, pl.Expr]]) -> tuple[list[pl.Expr], list[str]]:
    """The inputs with a list for each group, so that Polars calls the plugin once for them all.

    Columns that are used as they are go under the tag `stored`, where their types can be asked. The
    second result has the tagged names of those that were named. A selector's columns each get a
    field under the tag `place`, which keeps their order.
    """
    lists, named, stored = [], [], cs.empty()
    for tag, expr in inputs:
        if expr.meta.is_column():
            named.append((tag, expr.meta.output_name()))
        elif expr.meta.is_column_selection():
            stored |= expr.meta.as_selector()
            # Beside any field that is not imploded, Polars would build the struct group by group.
            lists.append(_tagged(f"place:{tag}", expr.len().implode()))
        else:
            lists.append(_tagged(tag, expr.implode()))
    stored |= cs.by_name(dict.fromkeys(name for _, name in named))
    # Polars can't list objects, and would rebuild categories for the plugin row by row.
    coded = cs.categorical() | cs.enum()
    plain, text = (stored - coded - cs.object()).as_expr(), (stored & coded).cast(pl.String)
    lists += [_tagged("stored", columns.implode()) for columns in (plain, text)]
    return lists, [f"{tag}:{name}" for tag, name in named]


def _tagged(tag: str, expr: pl.Expr) -> pl.Expr:
    return _without_nul(expr).name.prefix(f"{tag}:")


def _without_nul(expr: pl.Expr) -> pl.Expr:
    """Polars panics when it hands a plugin a name with a NUL."""
    return expr if expr.meta.is_column() else expr.name.replace("\0", "\\0", literal=True)


def plugin(function: str, *arguments: pl.Expr, **kwargs: Any) -> pl.Expr:
    """Apply a Rust function to each row of `arguments`."""
    return register_plugin_function(
        plugin_path=Path(_native.__file__),
        function_name=function,
        args=arguments,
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


def as_labels(labeled: object) -> pl.Expr:
    """A list of names becomes a selector."""
    if not isinstance(labeled, Iterable) or isinstance(labeled, _NOT_LISTS):
        return as_expression("labeled", labeled)
    names = list(flatten([labeled]))
    if not all(isinstance(name, str) for name in names):
        raise TypeError("a list of labels must hold column names. Make the columns first")
    if not names:
        raise ValueError("labeled is an empty list")
    return cs.by_name(dict.fromkeys(map(str, names))).as_expr()


def without(labels: pl.Expr, feature: pl.Expr) -> pl.Expr:
    """`feature` with selectors that pass over all the labels."""
    if not is_selector(labels):
        return feature
    return with_selectors(feature, lambda selector: selector - labels.meta.as_selector())


def refuse_checks(options: Mapping[str, Any]) -> None:
    if options.get("verified") is not None:
        raise ValueError(
            "verified= holds the true class for one label. Make a call for each label that was "
            "checked, with that label's name and its own checks"
        )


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
