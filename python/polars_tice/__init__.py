"""Estimate the true share of positives from positive-unlabelled data, for every group at once."""

from polars_tice.expressions import class_prior, estimate, label_frequency, posterior, rules, score
from polars_tice.options import Forest, Paper
from polars_tice.tables.local import estimate_groups

__all__ = [
    "Forest",
    "Paper",
    "class_prior",
    "estimate",
    "estimate_groups",
    "label_frequency",
    "posterior",
    "rules",
    "score",
]
