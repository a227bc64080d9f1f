"""`PriorEstimator`."""

from __future__ import annotations

from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, Tags

from polars_tice.expressions import estimate
from polars_tice.options import Design, Forest, Method, Options, Paper, Settings
from polars_tice.sklearn._inputs import Inputs, checked, inputs, labels

_CAUSES = {
    "no_labels": "no sample is labelled, so there is only one class",
    "all_labeled": "every sample is labelled, so there is only one class",
    "too_few_labels": "fewer than 5 samples are labelled",
    "no_signal": "there is no signal: the features don't tell labelled rows from the rest",
    "possible_leak": "some subset is all but fully labelled, so a column may give the label away",
}


class NoEstimateError(ValueError):
    """The data can't tell the class prior."""

    def __init__(self, status: str) -> None:
        super().__init__(status)
        self.status = status

    def __str__(self) -> str:
        return f"the class prior can't be estimated ({self.status}): {_CAUSES[self.status]}"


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
    ) -> None:
        self.method = method
        self.design = design
        self.seed = seed
        self.confidence = confidence

    def fit(self, X: Any, y: Any) -> PriorEstimator:
        """Estimate from features `X` and labels `y`, or raise `NoEstimateError`."""
        method = Forest() if self.method is None else self.method
        options = Options(
            method=method, design=self.design, seed=self.seed, confidence=self.confidence
        )
        Settings(**options)
        data = inputs(checked(self, X, reset=True), labels(y), self.seed)
        if not isinstance(method, Paper):
            options["score"] = data.score
        for field, value in required_estimate(data, options).items():
            setattr(self, f"{field}_", value)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.classifier_tags = ClassifierTags(multi_class=False)
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def required_estimate(data: Inputs, options: Options) -> dict[str, Any]:
    found: dict[str, Any] = data.table.select(estimate("labeled", "X", **options)).item()
    if found["class_prior"] is None:
        raise NoEstimateError(found["status"])
    return found
