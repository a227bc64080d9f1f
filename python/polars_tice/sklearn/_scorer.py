"""A scorer for model selection on positive-unlabelled data."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import polars as pl
from sklearn.pipeline import Pipeline

from polars_tice import metrics
from polars_tice.options import Design, Settings, checked_design, share
from polars_tice.sklearn._inputs import labels


def pu_scorer(
    metric: str = "f1", *, class_prior: float | None = None, design: Design | None = None
) -> Scorer:
    """Make a `scoring=` argument that judges a model against the true classes.

    Parameters
    ----------
    metric
        The name of a function in `tice.metrics`.
    class_prior, design
        By default those of the fitted `PUClassifier`. Give them to score any other classifier,
        and whenever the search would vary the prior, since scores under two priors don't compare.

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
    return Scorer(metric, prior, None if design is None else checked_design(design))


@dataclass(frozen=True)
class Scorer:
    """What `pu_scorer` returns. It is a class so that parallel searches can pickle it."""

    metric: str
    class_prior: float | None
    design: Design | None

    def __call__(self, estimator: Any, X: Any, y: Any) -> float:
        output = self._output(estimator, X)
        last = estimator
        while isinstance(last, Pipeline):
            last = last[-1]
        prior = (
            getattr(last, "class_prior_", None) if self.class_prior is None else self.class_prior
        )
        if not isinstance(prior, float):
            raise TypeError(
                f"{type(last).__name__} is no PUClassifier, so give pu_scorer class_prior="
            )
        design = self.design or getattr(last, "design", Settings.design)
        metric = getattr(metrics, self.metric)("y", "output", class_prior=prior, design=design)
        value = pl.DataFrame({"y": labels(y), "output": output}).select(metric).item()
        return math.nan if value is None else float(value)

    def _output(self, estimator: Any, X: Any) -> Any:
        if self.metric not in ("roc_auc", "average_precision"):
            return estimator.predict(X)
        if hasattr(estimator, "decision_function"):
            return estimator.decision_function(X)
        return estimator.predict_proba(X)[:, 1]
