"""The two methods and the shared options. Their defaults and their ranges come from the core."""

from __future__ import annotations

import difflib
import inspect
import pickle
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum
from numbers import Integral, Real
from typing import Any, Literal, TypedDict, TypeVar, get_args

import polars as pl

from polars_tice import _native

DEFAULTS, _PAPER, REVIEW_DEFAULTS = pickle.loads(_native.defaults())
F = TypeVar("F", bound=Callable[..., object])
Design = Literal["single", "case_control"]
# The options that name a column, if they are given a name or an expression.
COLUMN_OPTIONS = (
    *("score", "unit", "effort", "weight", "verified", "review"),
    *("cluster", "cluster_strata", "label_frequency"),
)


class Sampling(Enum):
    """A way of picking checks that needs no column of chances."""

    RANDOM = "random"

    def __repr__(self) -> str:
        return f"tice.{self.name}"


RANDOM = Sampling.RANDOM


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

    max_rows: int = DEFAULTS["method"]["forest"]["max_rows"]

    def __post_init__(self) -> None:
        _set(self, "max_rows", _whole_option("max_rows", self.max_rows))

    def _for_core(self) -> dict[str, Any]:
        return {"forest": vars(self)}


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

    k: float = _PAPER["k"]
    delta: float | None = _PAPER["delta"]
    iterations: int = _PAPER["iterations"]
    max_splits: int = _PAPER["max_splits"]
    min_rows: int = _PAPER["min_rows"]
    most_promising: bool = _PAPER["most_promising"]
    folds: int | str | pl.Expr = _PAPER["folds"]

    def __post_init__(self) -> None:
        _set(self, "k", number("k", self.k))
        _set(self, "delta", None if self.delta is None else number("delta", self.delta))
        flag("most_promising", self.most_promising)
        for name in ("iterations", "max_splits", "min_rows", "folds"):
            if name != "folds" or not is_column(self.folds):
                _set(self, name, _whole_option(name, getattr(self, name)))
        _native.check_options(pickle.dumps({"method": self._for_core()}), [])

    def _for_core(self) -> dict[str, Any]:
        return {"paper": vars(self) | ({"folds": None} if is_column(self.folds) else {})}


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
    label_frequency: float | tuple[float, float] | str | pl.Expr | None
    verified: str | pl.Expr | None
    review: str | pl.Expr | Sampling | None
    check_accuracy: tuple[float, float] | None
    cluster: str | pl.Expr | None
    cluster_strata: str | pl.Expr | None


class Settings:
    """`Options`, checked and parted into the `columns` that they name and the core's `values`."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        refuse_unknown(options, Options.__optional_keys__)
        self.method = options.get("method", Forest())
        if not isinstance(self.method, Method):
            raise TypeError(f"method must be tice.Forest() or tice.Paper(), not {self.method!r}")
        self.values: dict[str, Any] = {"method": self.method._for_core()}
        self.columns = {name: options[name] for name in COLUMN_OPTIONS if name in options}
        self.columns = {name: given for name, given in self.columns.items() if given is not None}
        if isinstance(self.method, Paper) and is_column(self.method.folds):
            self.columns["fold"] = self.method.folds
        if self.columns.get("review") is RANDOM:
            self.values["random_checks"] = bool(self.columns.pop("review"))
        if not is_column(self.columns.get("label_frequency", "")):
            known = self.columns.pop("label_frequency")
            ends = (known, known) if isinstance(known, Real) else known
            self.values["label_frequency"] = _pair("label_frequency", ends)
        if options.get("check_accuracy") is not None:
            self.values["check_accuracy"] = _pair("check_accuracy", options["check_accuracy"])
        for name, typed in _TYPES.items():
            self.values[name] = typed(name, options.get(name, DEFAULTS[name]))
        _native.check_options(pickle.dumps(self.values), list(self.columns))

    @property
    def knows_label_frequency(self) -> bool:
        return "label_frequency" in {*self.columns, *self.values}

    def require_forest(self, what: str) -> None:
        if isinstance(self.method, Paper):
            raise ValueError(f"tice.Paper() does not support {what}. Use method=tice.Forest()")

    def require_sample(self, what: str) -> None:
        if "review" not in self.columns and "random_checks" not in self.values:
            raise ValueError(
                f"{what} needs a sample of checks. Give their results in verified=, and say in "
                "review= how they were picked"
            )


def spelled_out(function: F) -> F:
    """Makes `help()` show each keyword and its default in place of `**options`."""
    signature = inspect.signature(function)
    *own, options = signature.parameters.values()
    kind = ScoreOptions if "ScoreOptions" in options.annotation else Options
    defaults, keyword = as_given(DEFAULTS), inspect.Parameter.KEYWORD_ONLY
    own += [
        inspect.Parameter(
            name, keyword, default=defaults.get(name), annotation=hint.__forward_arg__
        )
        for name, hint in kind.__annotations__.items()
    ]
    vars(function)["__signature__"] = signature.replace(parameters=own)
    return function


def as_given(values: Mapping[str, Any]) -> dict[str, Any]:
    """The options, as a user would write them, that the core has as `values`."""
    ((kind, fields),) = values["method"].items()
    # A column of folds is among the model's inputs.
    given = {name: value for name, value in fields.items() if value is not None}
    ends, accuracy = values["label_frequency"], values["check_accuracy"]
    return {name: values[name] for name in (*_TYPES, "pool")} | {
        "method": (Forest if kind == "forest" else Paper)(**given),
        "label_frequency": ends and (ends[0] if ends[0] == ends[1] else tuple(ends)),
        "review": RANDOM if values["random_checks"] else None,
        "check_accuracy": None if accuracy == DEFAULTS["check_accuracy"] else tuple(accuracy),
    }


def is_column(value: object) -> bool:
    return isinstance(value, (str, pl.Expr))


def refuse_unknown(options: Iterable[str], known: Iterable[str]) -> None:
    known = sorted(known)
    for name in options:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            advice = f"Did you mean {close[0]!r}?" if close else f"The options are {known}"
            raise TypeError(f"unknown option {name!r}. {advice}")


def checked_design(name: str, design: object) -> Design:
    if not isinstance(design, str) or design not in get_args(Design):
        raise ValueError(f"{name} must be 'single' or 'case_control', not {design!r}")
    return "single" if design == "single" else "case_control"


def whole_number(name: str, value: object, lowest: int, highest: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not lowest <= int(value) <= highest:
        raise ValueError(f"{name} must be from {lowest:,} to {highest:,}, not {value!r}")
    return int(value)


def share(name: str, value: object) -> float:
    found = number(name, value)
    if not 0 <= found <= 1:
        raise ValueError(f"{name} must be from 0 to 1, not {value!r}")
    return found


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return value


def number(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    return float(value)


def _whole_option(name: str, value: object) -> int:
    found = whole_number(name, value, -(2**100), 2**100)
    _native.check_whole_number(name, found)
    return found


def _pair(name: str, value: object) -> tuple[float, float]:
    if not isinstance(value, (tuple, list)) or len(value) != 2:
        raise TypeError(f"{name} must be a pair of numbers, not {value!r}")
    return number(name, value[0]), number(name, value[1])


def _set(options: object, name: str, value: object) -> None:
    """Store the checked value in a frozen class, since the core can't read NumPy's numbers."""
    object.__setattr__(options, name, value)


_TYPES = {"design": checked_design, "seed": _whole_option, "confidence": number, "max_bias": number}
