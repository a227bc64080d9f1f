"""The two methods and the shared options. Every default and every range check lives here."""

from __future__ import annotations

import difflib
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from numbers import Integral, Real
from statistics import NormalDist
from typing import Any, Literal, TypedDict, get_args

import polars as pl

Design = Literal["single", "case_control"]
# The options that name a column.
COLUMN_OPTIONS = ("score", "unit", "effort", "weight", "verified", "review")


@dataclass(frozen=True, kw_only=True)
class Forest:
    """The default method: rank rows with held-out trees, then read the ceiling of the label rate.

    Parameters
    ----------
    max_rows
        A larger group is sampled down to about this many rows, the labelled ones last. The
        counts stay exact and the interval allows for the sampling.

    Examples
    --------
    >>> tice.Forest(max_rows=1_000_000)
    Forest(max_rows=1000000)
    """

    max_rows: int = 131_072

    def __post_init__(self) -> None:
        _set(self, "max_rows", whole_number("max_rows", self.max_rows, 1_000, 16_000_000))


@dataclass(frozen=True, kw_only=True)
class Paper:
    """TIcE exactly as Bekker and Davis (2018) published it, with the paper's defaults.

    Parameters
    ----------
    k
        How strongly a split's score favours large subsets (max-bepp).
    delta
        The chance that a subset's bound is wrong. By default it shrinks with the rows, to 0.025.
    iterations
        How often the search runs, each time with the label frequency that the last one found.
    max_splits
        The most splits in one search.
    min_rows
        Smaller subsets give no bound.
    most_promising
        Read only the subset that the tree rows like best, and not the best of all subsets.
    folds
        The number of folds, or a column that holds each row's fold, from 0 upward.

    Examples
    --------
    >>> tice.Paper(k=1).max_splits
    500
    """

    k: float = 5
    delta: float | None = None
    iterations: int = 2
    max_splits: int = 500
    min_rows: int = 10
    most_promising: bool = False
    folds: int | str | pl.Expr = 5

    def __post_init__(self) -> None:
        _set(self, "k", _number("k", self.k))
        if not 0 <= self.k < math.inf:
            raise ValueError(f"k must be 0 or more, not {self.k!r}")
        if self.delta is not None:
            _set(self, "delta", probability("delta", self.delta))
        _set(self, "iterations", whole_number("iterations", self.iterations, 1, 1_000))
        _set(self, "max_splits", whole_number("max_splits", self.max_splits, 0, 1_000_000))
        _set(self, "min_rows", whole_number("min_rows", self.min_rows, 0, 2**32 - 1))
        flag("most_promising", self.most_promising)
        if self.fold_column is None:
            _set(self, "folds", whole_number("folds", self.folds, 2, 1_000))

    @property
    def fold_column(self) -> str | pl.Expr | None:
        """The column that holds each row's fold, if one was given."""
        return self.folds if isinstance(self.folds, (str, pl.Expr)) else None


Method = Forest | Paper


class ScoreOptions(TypedDict, total=False):
    """The options of `score`."""

    method: Method
    unit: str | pl.Expr | None
    seed: int


class Options(ScoreOptions, total=False):
    """The options of `estimate`, which the other functions share."""

    score: str | pl.Expr | None
    design: Design
    confidence: float
    max_bias: float
    effort: str | pl.Expr | None
    weight: str | pl.Expr | None
    verified: str | pl.Expr | None
    review: str | pl.Expr | None


@dataclass(frozen=True, kw_only=True)
class Settings:
    """`Options` with their defaults filled in, checked."""

    method: Method = field(default_factory=Forest)
    score: str | pl.Expr | None = None
    unit: str | pl.Expr | None = None
    design: Design = "single"
    seed: int = 0
    confidence: float = 0.95
    max_bias: float = 3.0
    effort: str | pl.Expr | None = None
    weight: str | pl.Expr | None = None
    verified: str | pl.Expr | None = None
    review: str | pl.Expr | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.method, Method):
            raise TypeError(f"method must be tice.Forest() or tice.Paper(), not {self.method!r}")
        _set(self, "design", checked_design(self.design))
        _set(self, "seed", whole_number("seed", self.seed, 0, 2**63 - 1))
        _set(self, "confidence", probability("confidence", self.confidence))
        _set(self, "max_bias", _number("max_bias", self.max_bias))
        if not self.max_bias >= 1:
            raise ValueError(f"max_bias must be 1 or more, not {self.max_bias!r}")
        for name in self.columns:
            self.require_forest(f"{name}=")
        for name in ("confidence", "max_bias"):
            if getattr(self, name) != getattr(Settings, name):
                self.require_forest(f"{name}=")
        if self.review is not None and self.verified is None:
            raise ValueError("review= says which rows were picked. Give their classes in verified=")

    @property
    def columns(self) -> dict[str, str | pl.Expr]:
        """The columns that the options name."""
        named = {name: getattr(self, name) for name in COLUMN_OPTIONS}
        return {name: column for name, column in named.items() if column is not None}

    def require_forest(self, what: str) -> None:
        if isinstance(self.method, Paper):
            raise ValueError(f"tice.Paper() does not support {what}. Use method=tice.Forest()")

    @property
    def z(self) -> float:
        """The interval's half-width in standard errors."""
        return -NormalDist().inv_cdf((1 - self.confidence) / 2)

    def for_plugin(self) -> dict[str, Any]:
        if isinstance(self.method, Forest):
            method = {"forest": vars(self.method)}
        else:
            folds = self.method.folds if self.method.fold_column is None else None
            method = {"paper": vars(self.method) | {"folds": folds}}
        return {
            "method": method,
            "design": self.design,
            "seed": self.seed,
            "z": self.z,
            "max_bias": self.max_bias,
        }


def refuse_unknown(options: Iterable[str], known: Iterable[str]) -> None:
    known = sorted(known)
    for name in options:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            advice = f"Did you mean {close[0]!r}?" if close else f"The options are {known}"
            raise TypeError(f"unknown option {name!r}. {advice}")


def checked_design(design: Design) -> Design:
    if not isinstance(design, str) or design not in get_args(Design):
        raise ValueError(f"design must be 'single' or 'case_control', not {design!r}")
    return "single" if design == "single" else "case_control"


def whole_number(name: str, value: object, lowest: int, highest: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not lowest <= int(value) <= highest:
        raise ValueError(f"{name} must be from {lowest:,} to {highest:,}, not {value!r}")
    return int(value)


def probability(name: str, value: object) -> float:
    number = _number(name, value)
    if not 0 < number < 1:
        raise ValueError(f"{name} must be above 0 and below 1, not {value!r}")
    return number


def share(name: str, value: object) -> float:
    number = _number(name, value)
    if not 0 <= number <= 1:
        raise ValueError(f"{name} must be from 0 to 1, not {value!r}")
    return number


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return value


def _number(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    return float(value)


def _set(options: object, name: str, value: object) -> None:
    """Store the checked value in a frozen class, since the plugin can't read NumPy's numbers."""
    object.__setattr__(options, name, value)
