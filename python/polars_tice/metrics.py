"""A model's quality against the true classes, from positive-unlabelled data and the class prior.

Each function is an aggregation with a result from 0 to 1. It is null if the group has no labels,
if the prior is null, or if the metric is undefined. Rows with a null or NaN output are left out.

Parameters
----------
labeled
    True or 1 for a known positive.
predicted
    True or 1 where the model says positive.
score
    Higher where the model is surer of a positive. Ties are handled as scikit-learn does.
class_prior
    A number, or an expression with one value for each group, such as `tice.class_prior(...)`.
design
    With "case_control", the prior and the metrics describe the unlabelled rows.

Examples
--------
>>> patients = tice.simulate_patients()
>>> auc = tice.metrics.roc_auc("diagnosed", "marker", class_prior=0.3)
>>> patients.select(auc.round(2)).item()
0.97
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from polars_tice._query import Column, Labeled, Prior, Query, as_expression
from polars_tice.options import DEFAULTS, Design

if TYPE_CHECKING:
    import polars as pl

__all__ = ["accuracy", "average_precision", "f1", "precision", "recall", "roc_auc"]
_SINGLE = DEFAULTS["design"]


def precision(
    labeled: Labeled, predicted: Column, *, class_prior: Prior, design: Design = _SINGLE
) -> pl.Expr:
    """The share of the rows called positive that are positive.

    Parameters
    ----------
    labeled, predicted, class_prior, design
        See `help(tice.metrics)`.

    Returns
    -------
    Expr
        A number from 0 to 1, or null.

    Examples
    --------
    >>> precision = tice.metrics.precision("diagnosed", pl.col("marker") > 2, class_prior=0.3)
    >>> tice.simulate_patients().select(precision.round(2)).item()
    0.9
    """
    return _metric("precision", labeled, "predicted", predicted, class_prior, design)


def recall(
    labeled: Labeled, predicted: Column, *, class_prior: Prior, design: Design = _SINGLE
) -> pl.Expr:
    """The share of the positives that are called positive.

    Parameters
    ----------
    labeled, predicted, class_prior, design
        See `help(tice.metrics)`.

    Returns
    -------
    Expr
        A number from 0 to 1, or null.

    Examples
    --------
    >>> recall = tice.metrics.recall("diagnosed", pl.col("marker") > 2, class_prior=0.3)
    >>> tice.simulate_patients().select(recall.round(2)).item()
    0.84
    """
    return _metric("recall", labeled, "predicted", predicted, class_prior, design)


def f1(
    labeled: Labeled, predicted: Column, *, class_prior: Prior, design: Design = _SINGLE
) -> pl.Expr:
    """The harmonic mean of precision and recall.

    Parameters
    ----------
    labeled, predicted, class_prior, design
        See `help(tice.metrics)`.

    Returns
    -------
    Expr
        A number from 0 to 1, or null.

    Examples
    --------
    >>> f1 = tice.metrics.f1("diagnosed", pl.col("marker") > 2, class_prior=0.3)
    >>> tice.simulate_patients().select(f1.round(2)).item()
    0.87
    """
    return _metric("f1", labeled, "predicted", predicted, class_prior, design)


def accuracy(
    labeled: Labeled, predicted: Column, *, class_prior: Prior, design: Design = _SINGLE
) -> pl.Expr:
    """The share of rows that are called rightly.

    Parameters
    ----------
    labeled, predicted, class_prior, design
        See `help(tice.metrics)`.

    Returns
    -------
    Expr
        A number from 0 to 1, or null.

    Examples
    --------
    >>> accuracy = tice.metrics.accuracy("diagnosed", pl.col("marker") > 2, class_prior=0.3)
    >>> tice.simulate_patients().select(accuracy.round(2)).item()
    0.92
    """
    return _metric("accuracy", labeled, "predicted", predicted, class_prior, design)


def roc_auc(
    labeled: Labeled, score: Column, *, class_prior: Prior, design: Design = _SINGLE
) -> pl.Expr:
    """The chance that a positive scores above a negative.

    Parameters
    ----------
    labeled, score, class_prior, design
        See `help(tice.metrics)`.

    Returns
    -------
    Expr
        A number from 0 to 1, or null.

    Examples
    --------
    >>> roc_auc = tice.metrics.roc_auc("diagnosed", "marker", class_prior=0.3)
    >>> tice.simulate_patients().select(roc_auc.round(2)).item()
    0.97
    """
    return _metric("roc_auc", labeled, "score", score, class_prior, design)


def average_precision(
    labeled: Labeled, score: Column, *, class_prior: Prior, design: Design = _SINGLE
) -> pl.Expr:
    """The mean, over the positives, of the precision at their own score.

    Parameters
    ----------
    labeled, score, class_prior, design
        See `help(tice.metrics)`.

    Returns
    -------
    Expr
        A number from 0 to 1, or null.

    Examples
    --------
    >>> found = tice.metrics.average_precision("diagnosed", "marker", class_prior=0.3)
    >>> tice.simulate_patients().select(found.round(2)).item()
    0.93
    """
    return _metric("average_precision", labeled, "score", score, class_prior, design)


def _metric(
    name: str, labeled: Labeled, kind: str, output: Column, prior: Prior | None, design: Design
) -> pl.Expr:
    if prior is None:
        raise TypeError("class_prior must be a number or an expression, not None")
    query = Query(labeled, [], {"score": as_expression(kind, output), "design": design}, prior)
    function = "score_metrics" if kind == "score" else "prediction_metrics"
    return query.field(function, name)
