"""`PUClassifier`."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, _safe_indexing, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from polars_tice.expressions import posterior
from polars_tice.options import Design, Options, Settings, share
from polars_tice.sklearn._encoding import encoder_for
from polars_tice.sklearn._inputs import Inputs, checked, inputs, labels
from polars_tice.sklearn._prior import NoEstimateError, required_estimate
from polars_tice.sklearn._scorer import pu_scorer

# A copy of a row that weighs less than this changes the fit too little to be worth its time.
LEAST_WEIGHT = 1e-3


def _wrapped_has(method: str) -> Any:
    return available_if(lambda self: hasattr(self.estimator, method))


class PUClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Train any classifier that takes sample weights on positive-unlabelled data.

    Each unlabelled row is used twice, as a positive weighted by its chance of being one and as a
    negative weighted by the rest (Elkan and Noto, 2008). The chances come from `tice.posterior`.

    Parameters
    ----------
    estimator
        The classifier, or a pipeline that ends in one. Unless it is a pipeline, text is one-hot
        encoded for it, and nulls are imputed if it can't take them.
    class_prior
        The true share of positives. By default it is estimated, and `fit` raises
        `NoEstimateError` if the data can't tell it.
    design, seed
        As in `tice.estimate`.

    Examples
    --------
    >>> patients = tice.simulate_patients()
    >>> from sklearn.linear_model import LogisticRegression
    >>> from polars_tice.sklearn import PUClassifier
    >>> X = patients.select("age", "marker")
    >>> model = PUClassifier(LogisticRegression()).fit(X, patients["diagnosed"])
    >>> round((model.predict(X) == patients["ill"].to_numpy()).mean().item(), 2)
    0.94
    """

    def __init__(
        self,
        estimator: BaseEstimator,
        class_prior: float | None = None,
        *,
        design: Design = Settings.design,
        seed: int = Settings.seed,
    ) -> None:
        self.estimator = estimator
        self.class_prior = class_prior
        self.design = design
        self.seed = seed

    def fit(self, X: Any, y: Any) -> PUClassifier:
        """Fit on features `X` and labels `y`, where True or 1 is a known positive."""
        Settings(design=self.design, seed=self.seed)
        weight_argument = _weight_argument(self.estimator)
        X, labeled = checked(self, X, reset=True), labels(y)
        if labeled.all() or not labeled.any():
            raise NoEstimateError("all_labeled" if labeled.any() else "no_labels")
        positive = self._chances(inputs(X, labeled, self.seed))
        negative = 1 - positive
        if self.design == "case_control":
            # The labelled rows show what positives look like, but not how many there are.
            positive *= max(self.class_prior_ * (~labeled).to_numpy().sum(), 1) / positive.sum()

        weights = np.concatenate([negative, positive])
        copies = np.flatnonzero(
            weights >= LEAST_WEIGHT * np.repeat([negative.max(), positive.max()], len(labeled))
        )
        is_positive, rows = np.divmod(copies, len(labeled))
        self.encoder_ = encoder_for(self.estimator, X)
        encoded = X if self.encoder_ is None else self.encoder_.fit_transform(X)
        self.estimator_ = clone(self.estimator)
        self.estimator_.fit(
            _safe_indexing(encoded, rows), is_positive, **{weight_argument: weights[copies]}
        )
        self.classes_ = _classes(y, labeled)
        return self

    def predict(self, X: Any) -> Any:
        """Each row's class, coded as `y` was."""
        encoded = self._encoded(X)
        return self.classes_[self.estimator_.predict(encoded)]

    @_wrapped_has("predict_proba")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        """Each row's chances of being negative and of being positive."""
        encoded = self._encoded(X)
        return self.estimator_.predict_proba(encoded)

    @_wrapped_has("decision_function")  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Any:
        """The wrapped classifier's own score."""
        encoded = self._encoded(X)
        return self.estimator_.decision_function(encoded)

    def score(self, X: Any, y: Any) -> float:
        """Accuracy against the true classes, estimated from the labels `y`."""
        return pu_scorer("accuracy")(self, X, y)

    def _chances(self, data: Inputs) -> Any:
        options = Options(score=data.score, design=self.design, seed=self.seed)
        if self.class_prior is None:
            self.class_prior_: float = required_estimate(data, options)["class_prior"]
        else:
            self.class_prior_ = share("class_prior", self.class_prior)
        chances = posterior("labeled", "X", class_prior=self.class_prior_, **options)
        return data.table.select(chances).to_series().to_numpy(writable=True)

    def _encoded(self, X: Any) -> Any:
        check_is_fitted(self, "estimator_")
        X = checked(self, X, reset=False)
        return X if self.encoder_ is None else self.encoder_.transform(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse = get_tags(self.estimator).input_tags.sparse
        tags.input_tags.allow_nan = True
        return tags


def _weight_argument(estimator: BaseEstimator) -> str:
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        prefix = "" if get_config()["enable_metadata_routing"] else f"{name}__"
        return prefix + _weight_argument(last)
    if not has_fit_parameter(estimator, "sample_weight"):
        raise TypeError(
            f"{type(estimator).__name__} takes no sample_weight, which PUClassifier needs"
        )
    return "sample_weight"


def _classes(y: Any, labeled: pl.Series) -> Any:
    """The codes of a negative and a positive, as in `y` unless it has nulls."""
    codes = np.asarray(y).ravel()
    if codes.dtype.kind not in "biuf" or np.isnan(codes).any():
        return np.array([0, 1])
    return codes[np.unique(labeled.to_numpy(), return_index=True)[1]]
