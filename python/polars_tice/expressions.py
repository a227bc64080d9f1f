"""The expressions: aggregations with one value for each group, then those with one for each row."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypedDict

import polars as pl

from polars_tice._query import Column, Features, per_group
from polars_tice.options import Design, Method, Paper, unsupported_by_paper

if TYPE_CHECKING:
    from typing_extensions import Unpack


class ScoreOptions(TypedDict, total=False):
    """The options of `score`."""

    method: Method
    unit: Column | None
    seed: int


class Options(ScoreOptions, total=False):
    """The options of `estimate`, which the other functions share."""

    score: Column | None
    design: Design
    confidence: float


def estimate(labeled: Column, *features: Features, **options: Unpack[Options]) -> pl.Expr:
    return per_group("estimate", labeled, features, **options).alias("estimate")


def class_prior(labeled: Column, *features: Features, **options: Unpack[Options]) -> pl.Expr:
    return estimate(labeled, *features, **options).struct.field("class_prior")


def label_frequency(labeled: Column, *features: Features, **options: Unpack[Options]) -> pl.Expr:
    return estimate(labeled, *features, **options).struct.field("label_frequency")


def rules(labeled: Column, *features: Features, **options: Unpack[Options]) -> pl.Expr:
    return per_group("rules", labeled, features, **options).alias("rules")


def score(labeled: Column, *features: Features, **options: Unpack[ScoreOptions]) -> pl.Expr:
    return _per_row("score", labeled, features, options)


def posterior(labeled: Column, *features: Features, **options: Unpack[Options]) -> pl.Expr:
    return _per_row("posterior", labeled, features, options)


def _per_row(function: str, labeled: Column, features: tuple[Features, ...], options: ScoreOptions) -> pl.Expr:
    if isinstance(options.get("method"), Paper):
        raise unsupported_by_paper(f"{function}()")
    return per_group(function, labeled, features, **options).explode(empty_as_null=False).alias(function)
