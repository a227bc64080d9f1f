"""Estimate the true share of positives from positive-unlabelled data, for every group at once."""

import importlib
from typing import TYPE_CHECKING

from polars_tice import _native, metrics
from polars_tice._simulation import simulate_patients
from polars_tice.checks import corrected, odds_ratios, review
from polars_tice.expressions import (
    class_prior,
    estimate,
    importance,
    label_frequency,
    posterior,
    q_value,
    rules,
    score,
    sensitivity,
)
from polars_tice.model import Model, load
from polars_tice.options import RANDOM, Forest, Paper
from polars_tice.tables.api import estimate_groups, fit

if TYPE_CHECKING:
    from polars_tice import plot as plot

__version__ = _native.__version__
__all__ = [
    "RANDOM",
    "Forest",
    "Model",
    "Paper",
    "class_prior",
    "corrected",
    "estimate",
    "estimate_groups",
    "fit",
    "importance",
    "label_frequency",
    "load",
    "metrics",
    "odds_ratios",
    "posterior",
    "q_value",
    "review",
    "rules",
    "score",
    "sensitivity",
    "simulate_patients",
]


def __getattr__(name: str) -> object:
    """Load the modules that need an extra on first use."""
    if name in ("plot", "sklearn", "spark"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
