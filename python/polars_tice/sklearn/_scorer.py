"""A scorer for model selection on positive-unlabelled data."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import polars as pl
from sklearn.metrics import make_scorer
from sklearn.pipeline import Pipeline

from polars_tice import metrics
from polars_tice.options import DEFAULTS, Design, checked_design, share
from polars_tice.sklearn._inputs import column, labels
from polars_tice.sklearn._learner import drawn

# The metrics count rows. This many draws, in order, give any weighted share to within 2e-5.
WEIGHTED_DRAWS = 100_000


def pu_scorer(
    metric: str = "f1", *, class_prior: float | None = None, design: Design | None = None
) -> Scorer:
    """Make a `scoring=` argument that judges a model against the true classes.

    Parameters
    ----------
    metric
        The name of a function in `tice.metrics`.
    class_prior, design
        By default those of the fitted `PUClassifier`. Give them to score any other classifier.
        Give the prior to tune a threshold, and whenever the search would vary it, since scores
        under two priors don't compare.

    Returns
    -------
    Scorer
        A scorer for `cross_validate`, `GridSearchCV` and the like.

    Examples
    --------
    >>> patients = tice.simulate_patients()
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.model_selection import GridSearchCV
    >>> from polars_tice.sklearn import PUClassifier, pu_scorer
    >>> model, grid = PUClassifier(LogisticRegression()), {"estimator__C": [1e-5, 1.0]}
    >>> search = GridSearchCV(model, grid, scoring=pu_scorer("f1"))
    >>> search.fit(patients.select("age", "marker"), patients["diagnosed"]).best_params_
    {'estimator__C': 1.0}
    """
    if metric not in metrics.__all__:
        raise ValueError(f"metric must be one of {metrics.__all__}, not {metric!r}")
    prior = None if class_prior is None else share("class_prior", class_prior)
    return Scorer(metric, prior, None if design is None else checked_design("design", design))


class Scorer:
    """What `pu_scorer` returns: a scikit-learn scorer that can ask the model for its prior."""

    def __init__(self, metric: str, class_prior: float | None, design: Design | None) -> None:
        self.metric, self.class_prior, self.design = metric, class_prior, design
        # Threshold tuners take a scorer apart by these names, and never show it the model.
        self._score_func, self._sign = _measure, 1
        self._kwargs = {"metric": metric, "class_prior": class_prior, "design": design}
        self._requests = make_scorer(_measure)

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        model = _innermost(estimator)
        prior = (
            getattr(model, "class_prior_", None) if self.class_prior is None else self.class_prior
        )
        design = self.design or getattr(model, "design", None)
        output = self._output(estimator, X)
        return _measure(
            y, output, sample_weight, metric=self.metric, class_prior=prior, design=design
        )

    def __repr__(self) -> str:
        return f"pu_scorer({self.metric!r}, class_prior={self.class_prior}, design={self.design!r})"

    def set_score_request(self, **requests: bool | str | None) -> Scorer:
        """Ask for `sample_weight` under metadata routing, as with any scorer."""
        self._requests.set_score_request(**requests)
        return self

    def get_metadata_routing(self) -> Any:
        return self._requests.get_metadata_routing()

    # Its name in scikit-learn 1.6.
    _get_metadata_request = get_metadata_routing

    def _accept_sample_weight(self) -> bool:
        """Searches ask this when routing is off."""
        return True

    def _output(self, estimator: Any, X: Any) -> Any:
        if self.metric not in ("roc_auc", "average_precision"):
            return estimator.predict(X)
        if hasattr(estimator, "decision_function"):
            return estimator.decision_function(X)
        return estimator.predict_proba(X)[:, 1]


def marked(classes: Any, design: Design) -> Any:
    """A model's `classes_`, with its design noted in their type.

    A threshold tuner shows a scorer nothing of the model but predictions drawn from these.
    """
    if design == DEFAULTS["design"]:
        return classes
    return classes.view(np.dtype(classes.dtype, metadata={"design": design}))


def _measure(
    y: Any,
    output: Any,
    sample_weight: Any = None,
    *,
    metric: str,
    class_prior: float | None,
    design: Design | None,
) -> float:
    if class_prior is None:
        raise TypeError(
            "there is no PUClassifier to take a prior from, so give pu_scorer class_prior="
        )
    rows = pl.DataFrame({"y": labels(y), "output": output})
    if sample_weight is not None:
        rows = rows.with_columns(weight=column(sample_weight).cast(pl.Float64)).sort("y", "output")
        weights = rows["weight"].to_numpy()
        if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
            raise ValueError("sample_weight must be finite, not negative and not all zero")
        rows = rows[drawn(weights, max(len(rows), WEIGHTED_DRAWS))]
    notes: Any = np.asarray(output).dtype.metadata or {}
    design = design or notes.get("design", DEFAULTS["design"])
    expr = getattr(metrics, metric)("y", "output", class_prior=class_prior, design=design)
    value = rows.select(expr).item()
    return math.nan if value is None else float(value)


def _innermost(model: Any) -> Any:
    """The classifier that knows the prior, inside pipelines, searches and threshold tuners."""
    if isinstance(model, Pipeline):
        return _innermost(model[-1])
    if isinstance(getattr(model, "class_prior_", None), float):
        return model
    inner = getattr(model, "best_estimator_", getattr(model, "estimator_", None))
    return None if inner is None else _innermost(inner)
