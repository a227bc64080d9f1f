"""`PriorEstimator`."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from polars_tice.model import Model
from polars_tice.options import DEFAULTS, Design, Forest, Method, Options, Paper
from polars_tice.sklearn._inputs import as_value_error, checked, classes, labels
from polars_tice.sklearn._rows import Rows


class PriorEstimator(BaseEstimator):
    """Estimate the true share of positives from NumPy, SciPy sparse, pandas or Polars input.

    The parameters are those of `tice.estimate`. After `fit`, each field of that result is an
    attribute: `class_prior_`, `lower_`, `upper_`, `status_` and so on. Unless the method is
    `Paper`, the same fit gives `predict_proba` and `feature_importances_`.

    Examples
    --------
    >>> patients = tice.simulate_patients()
    >>> from polars_tice.sklearn import PriorEstimator
    >>> fitted = PriorEstimator().fit(patients.select("age", "marker"), patients["diagnosed"])
    >>> round(fitted.class_prior_, 2), fitted.status_
    (0.3, 'ok')
    """

    class_prior_: float
    lower_: float | None
    upper_: float | None
    status_: str

    def __init__(
        self,
        *,
        method: Method | None = None,
        design: Design = DEFAULTS["design"],
        seed: int = DEFAULTS["seed"],
        confidence: float = DEFAULTS["confidence"],
        max_bias: float = DEFAULTS["max_bias"],
        label_frequency: float | tuple[float, float] | None = None,
        check_accuracy: tuple[float, float] | None = None,
    ) -> None:
        self.method = method
        self.design = design
        self.seed = seed
        self.confidence = confidence
        self.max_bias = max_bias
        self.label_frequency = label_frequency
        self.check_accuracy = check_accuracy

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        effort: Any = None,
        verified: Any = None,
        review: Any = None,
        cluster: Any = None,
        cluster_strata: Any = None,
    ) -> PriorEstimator:
        """Estimate from features `X` and labels `y`, or raise `NoEstimateError`.

        The other arguments have one value for each row. They are the options of `tice.estimate`
        with the same names, and `sample_weight` is its `weight`. NaN stands for null, and
        `review` may be `tice.RANDOM`.
        """
        method = Forest() if self.method is None else self.method
        options = Options(
            method=method,
            design=self.design,
            seed=self.seed,
            confidence=self.confidence,
            max_bias=self.max_bias,
            label_frequency=self.label_frequency,
            check_accuracy=self.check_accuracy,
        )
        metadata = {"effort": effort, "verified": verified, "review": review}
        metadata |= {"cluster": cluster, "cluster_strata": cluster_strata}
        X, labeled = checked(self, X, reset=True), labels(y)
        rows = Rows(X, labeled, options, sample_weight=sample_weight, **metadata)
        for field, value in rows.estimate().items():
            setattr(self, f"{field}_", value)
        self._model = rows.model if isinstance(method, Forest) else None
        self._features, self.classes_ = rows.features, classes(y, labeled)
        return self

    @available_if(lambda self: not isinstance(self.method, Paper))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        """Each new row's chances of being negative and of being positive."""
        predict = self._fitted_model().predict()
        tables = self._features.tables(checked(self, X, reset=False))
        with as_value_error():
            chances = pl.concat(table.select(predict) for table in tables).to_series().to_numpy()
        return np.c_[1 - chances, chances]

    @property
    def feature_importances_(self) -> Any:
        """Each column's share of what the trees learned. All are 0 if they learned nothing."""
        shares = self._fitted_model()._core.importances()
        return self._features.by_column(shares) if shares else np.zeros(self.n_features_in_)

    def _fitted_model(self) -> Model:
        check_is_fitted(self, "class_prior_")
        if self._model is None:
            raise AttributeError("tice.Paper() keeps no ranking of rows. Use method=tice.Forest()")
        return self._model

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.classifier_tags = ClassifierTags(multi_class=False)
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
