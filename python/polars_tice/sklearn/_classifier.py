"""`PUClassifier`."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from polars_tice.options import DEFAULTS, Design, Options, Settings, share
from polars_tice.sklearn._encoding import Encoder
from polars_tice.sklearn._inputs import checked, classes, labels
from polars_tice.sklearn._learner import (
    fitted,
    keeps_columns,
    prepared,
    reader_of,
    takes_documents,
    weight_argument,
)
from polars_tice.sklearn._rows import NoEstimateError, Rows
from polars_tice.sklearn._scorer import marked, pu_scorer


def _wrapped_has(method: str) -> Any:
    return available_if(lambda self: hasattr(getattr(self, "estimator_", self.estimator), method))


class PUClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Train any classifier that takes sample weights on positive-unlabelled data.

    Each unlabelled row is used twice, as a positive weighted by its chance of being one and as a
    negative weighted by the rest (Elkan and Noto, 2008). The chances come from `tice.posterior`.

    Parameters
    ----------
    estimator
        The classifier, or a pipeline that ends in one. For a classifier, text is one-hot encoded,
        and nulls are imputed if it can't take them. A pipeline does its own encoding, and the
        chances come from what its first steps make of `X`.
    class_prior
        The true share of positives. By default it is estimated, and `fit` raises
        `NoEstimateError` if the data can't tell it. An estimate comes with `lower_`, `upper_` and
        `status_`.
    design, seed, max_bias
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
        design: Design = DEFAULTS["design"],
        seed: int = DEFAULTS["seed"],
        max_bias: float = DEFAULTS["max_bias"],
    ) -> None:
        self.estimator = estimator
        self.class_prior = class_prior
        self.design = design
        self.seed = seed
        self.max_bias = max_bias

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        effort: Any = None,
        verified: Any = None,
        review: Any = None,
    ) -> PUClassifier:
        """Fit on features `X` and labels `y`, where True or 1 is a known positive.

        The other arguments are those of `PriorEstimator.fit`.
        """
        options = Options(design=self.design, seed=self.seed, max_bias=self.max_bias)
        Settings(options)
        prior = None if self.class_prior is None else share("class_prior", self.class_prior)
        weight_argument(self.estimator)
        X, labeled = self._checked(X, reset=True), labels(y)
        if verified is None and (labeled.all() or not labeled.any()):
            raise NoEstimateError("all_labeled" if labeled.any() else "no_labels")
        reader = reader_of(self.estimator)
        features = X if reader is None else prepared(reader, X)
        metadata = {"effort": effort, "verified": verified, "review": review}
        rows = Rows(features, labeled, options, sample_weight=sample_weight, **metadata)
        found = rows.estimate() if prior is None else {"class_prior": prior}
        self.class_prior_: float = found["class_prior"]
        self.lower_, self.upper_, self.status_ = map(found.get, ("lower", "upper", "status"))
        weights = self._weights(rows, rows.posterior(prior))
        allow_nan = get_tags(self.estimator).input_tags.allow_nan
        self.encoder_ = Encoder(X, allow_nan) if reader is None else None
        encoded = X if self.encoder_ is None else self.encoder_.transform(X)
        self.estimator_ = fitted(self.estimator, encoded, weights)
        self.classes_ = marked(classes(y, labeled), self.design)
        return self

    def predict(self, X: Any) -> Any:
        """Each row's class, coded as `y` was."""
        encoded = self._encoded(X)
        return self.classes_[self.estimator_.predict(encoded)].view(self.classes_.dtype.str)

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

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy against the true classes, estimated from the labels `y`."""
        return pu_scorer("accuracy")(self, X, y, sample_weight=sample_weight)

    @property
    def coef_(self) -> Any:
        """The wrapped classifier's coefficients. A column that became several gets their norm."""
        values, origins = self._learned("coef_")
        if len(origins) == self.n_features_in_:
            return values
        return np.sqrt(np.bincount(origins, np.ravel(values) ** 2))[None]

    @property
    def feature_importances_(self) -> Any:
        """The wrapped classifier's importances, added up for each column of `X`."""
        values, origins = self._learned("feature_importances_")
        return np.bincount(origins, values)

    def _learned(self, attribute: str) -> tuple[Any, Any]:
        """An attribute with a value for each encoded column, and where those came from."""
        check_is_fitted(self, "estimator_")
        if self.encoder_ is not None:
            return getattr(self.estimator_, attribute), self.encoder_.origins
        if not isinstance(self.estimator_, Pipeline) or not keeps_columns(self.estimator_):
            raise AttributeError(f"a pipeline changes the columns. See its last step's {attribute}")
        return getattr(self.estimator_[-1], attribute), np.arange(self.n_features_in_)

    def _weights(self, rows: Rows, chances: Any) -> Any:
        """Each row's weight as a negative, and as a positive."""
        given = np.ones(len(chances))
        if "sample_weight" in rows.table.columns:
            given = rows.table["sample_weight"].cast(pl.Float64).to_numpy()
        given = given / given.mean()
        negative, positive = given * (1 - chances), given * chances
        if self.design == "case_control":
            # The labelled rows show what positives look like, but not how many there are.
            unlabeled = given[~rows.table["labeled"].to_numpy()].sum()
            positive *= max(self.class_prior_ * unlabeled, 1) / positive.sum()
        return np.c_[negative, positive]

    def _checked(self, X: Any, *, reset: bool) -> Any:
        """A pipeline may take a list of documents, which has no columns to check."""
        reader = reader_of(self.estimator)
        is_flat = isinstance(X, (list, tuple, pl.Series)) or getattr(X, "ndim", None) == 1
        if reader and is_flat and (takes_documents(reader) or isinstance(next(iter(X), None), str)):
            return np.fromiter(X, object)
        return checked(self, X, reset=reset)

    def _encoded(self, X: Any) -> Any:
        check_is_fitted(self, "estimator_")
        X = self._checked(X, reset=False)
        return X if self.encoder_ is None else self.encoder_.transform(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse = get_tags(self.estimator).input_tags.sparse
        tags.input_tags.allow_nan = True
        return tags
