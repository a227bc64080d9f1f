"""What `PUClassifier` does with the classifier or the pipeline that it wraps."""

from __future__ import annotations

from inspect import signature
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, clone, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.validation import has_fit_parameter

from polars_tice.sklearn._inputs import is_frame

# Bounds the memory that drawn rows take, when a few rows hold nearly all the weight.
MOST_DRAWS_PER_ROW = 10


def weight_argument(learner: BaseEstimator) -> str:
    """The argument of `fit` that carries weights, without metadata routing."""
    if isinstance(learner, Pipeline):
        name, last = learner.steps[-1]
        return f"{name}__{weight_argument(last)}"
    if not hasattr(learner, "fit") or is_regressor(learner):
        raise TypeError(f"estimator must be a classifier, not {learner!r}")
    arguments = signature(learner.fit).parameters.values()
    if not any(one.name == "sample_weight" or one.kind == one.VAR_KEYWORD for one in arguments):
        raise TypeError(
            f"{type(learner).__name__} takes no sample_weight, which PUClassifier needs"
        )
    return "sample_weight"


def fitted(learner: BaseEstimator, X: Any, weights: Any) -> BaseEstimator:
    """A clone, fitted on each row as a negative and as a positive, with the columns of `weights`.

    The rows keep their order, since the learner may cut them into folds.
    """
    if _honours_weights(learner):
        rows, classes = np.nonzero(weights)
        arguments = {weight_argument(learner): weights[rows, classes]}
    else:
        rows, classes, arguments = *_resampled(weights), {}
    # The weights are ours, so the user need not have asked for them.
    with config_context(enable_metadata_routing=False):
        return clone(learner).fit(_safe_indexing(X, rows), classes, **arguments)


def _honours_weights(learner: BaseEstimator) -> bool:
    """Whether all its parts that learn from the classes would be given the weights."""
    if isinstance(learner, Pipeline):
        steps = (part for _, step in learner.steps[:-1] for part in _parts(step))
        return not any(map(_is_supervised, steps)) and _honours_weights(learner[-1])
    # libsvm takes weights, but calibrates its probabilities without them.
    return all(
        has_fit_parameter(part, "sample_weight") and getattr(part, "probability", None) is not True
        for part in _parts(learner)
        if _is_supervised(part)
    )


def _parts(estimator: Any) -> list[Any]:
    return [estimator, *estimator.get_params().values()] if hasattr(estimator, "get_params") else []


def _is_supervised(part: object) -> bool:
    if isinstance(part, BaseEstimator) and get_tags(part).target_tags.required:
        return True
    return hasattr(part, "predict")


def _resampled(weights: Any) -> tuple[Any, Any]:
    """Rows and their classes in proportion to `weights`. A typical row is drawn once."""
    totals = weights.sum(axis=1)
    n = min(round(totals.sum() / np.median(totals[totals > 0])), MOST_DRAWS_PER_ROW * len(totals))
    # Drawing in this order gives rows with like chances their share of positives.
    order = np.argsort(weights[:, 1], kind="stable")
    places, classes = np.divmod(drawn(weights[order].ravel(), n), 2)
    as_given = np.argsort(order[places], kind="stable")
    return order[places][as_given], classes[as_given]


def drawn(weights: Any, n: int) -> Any:
    """`n` positions in proportion to `weights`. Every run of them gets its share to within two."""
    ends = np.cumsum(weights)
    # One draw from each of n equal strata. Steps of the golden ratio spread their offsets evenly.
    offsets = (0.5 + np.arange(n) * (5**0.5 - 1) / 2) % 1
    return np.searchsorted(ends, (np.arange(n) + offsets) * ends[-1] / n)


def reader_of(learner: BaseEstimator) -> Pipeline | None:
    """The pipeline that takes `X` as it is: `learner`, or one in it that picks columns or words."""
    if isinstance(learner, Pipeline):
        return learner
    for part in learner.get_params().values():
        if isinstance(part, Pipeline) and (
            isinstance(part[0], ColumnTransformer) or takes_documents(part)
        ):
            return part
    return None


def takes_documents(pipeline: Pipeline) -> bool:
    """Whether it starts with a vectoriser, of texts, tokens or dicts."""
    first = pipeline.steps[0][1]
    return isinstance(first, BaseEstimator) and not get_tags(first).input_tags.two_d_array


def prepared(pipeline: Pipeline, X: Any) -> Any:
    """`X` after the pipeline's first steps, so that the ranking reads what the classifier does.

    It stops at a step that needs labels, whose output would give them away.
    """
    for _, step in pipeline.steps[:-1]:
        if step in (None, "passthrough"):
            continue
        try:
            X = clone(step).fit_transform(X)
        except (TypeError, ValueError, AttributeError):
            break
    if sparse.issparse(X):
        return X.tocsr()
    return X if is_frame(X) else np.asarray(X).reshape(len(X), -1)


def keeps_columns(pipeline: Pipeline) -> bool:
    """Whether a fitted pipeline's last step sees the columns that its first does."""
    names = [f"x{index}" for index in range(pipeline.n_features_in_)]
    names = list(getattr(pipeline, "feature_names_in_", names))
    return len(pipeline) == 1 or list(pipeline[:-1].get_feature_names_out(names)) == names
