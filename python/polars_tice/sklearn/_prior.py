"""`PriorEstimator`."""

from __future__ import annotations

from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, Tags

from polars_tice.options import Design, Forest, Method, Options, Settings
from polars_tice.sklearn._inputs import checked, labels
from polars_tice.sklearn._rows import Rows


class PriorEstimator(BaseEstimator):
    """Estimate the true share of positives from NumPy, SciPy sparse, pandas or Polars input.

    The parameters are those of `tice.estimate`. After `fit`, each field of that result is an
    attribute: `class_prior_`, `lower_`, `upper_`, `status_` and so on.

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
        design: Design = Settings.design,
        seed: int = Settings.seed,
        confidence: float = Settings.confidence,
        max_bias: float = Settings.max_bias,
    ) -> None:
        self.method = method
        self.design = design
        self.seed = seed
        self.confidence = confidence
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
    ) -> PriorEstimator:
        """Estimate from features `X` and labels `y`, or raise `NoEstimateError`.

        The other arguments have one value for each row. They are the options of `tice.estimate`
        with the same names, and `sample_weight` is its `weight`. NaN stands for null.
        """
        options = Options(
            method=Forest() if self.method is None else self.method,
            design=self.design,
            seed=self.seed,
            confidence=self.confidence,
            max_bias=self.max_bias,
        )
        Settings(**options)
        metadata = {"effort": effort, "verified": verified, "review": review}
        X = checked(self, X, reset=True)
        rows = Rows(X, labels(y), options, sample_weight=sample_weight, **metadata)
        for field, value in rows.estimate().items():
            setattr(self, f"{field}_", value)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.classifier_tags = ClassifierTags(multi_class=False)
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
