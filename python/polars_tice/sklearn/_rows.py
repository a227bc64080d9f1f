"""The table that a fit's expressions run on."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.preprocessing import maxabs_scale
from sklearn.utils.validation import check_consistent_length

from polars_tice.expressions import estimate, posterior
from polars_tice.options import Forest, Options, Settings
from polars_tice.sklearn._inputs import as_polars, as_value_error, column, is_numeric

# A sparse matrix is not made dense beyond this many values.
MOST_DENSE_VALUES = 50_000_000
LINEAR_FOLDS = 5

_CAUSES = {
    "no_labels": "no sample is labelled, so there is only one class",
    "all_labeled": "every sample is labelled, so there is only one class",
    "too_few_labels": "fewer than 5 samples are labelled",
    "no_signal": "there is no signal: the features don't tell labelled rows from the rest",
    "possible_leak": "a column may give the label away",
}


class NoEstimateError(ValueError):
    """The data can't tell the class prior."""

    def __init__(self, status: str) -> None:
        super().__init__(status)
        self.status = status

    def __str__(self) -> str:
        cause = f": {_CAUSES[self.status]}" if self.status in _CAUSES else ""
        return f"the class prior can't be estimated ({self.status}){cause}"


class Rows:
    """`X`, the labels and `fit`'s metadata in one table, and the options that name its columns."""

    def __init__(self, X: Any, labeled: pl.Series, options: Options, **metadata: Any) -> None:
        given = {name: values for name, values in metadata.items() if values is not None}
        named: Any = {name.removeprefix("sample_"): name for name in given}
        self.options: Options = options | named
        settings = Settings(**self.options)
        columns = {name: column(values) for name, values in given.items()}
        check_consistent_length(X, labeled, *columns.values())
        if "sample_weight" in columns and (columns["sample_weight"].cast(float) == 0).all():
            raise ValueError("every sample_weight is zero")
        if sparse.issparse(X):
            n_dense = max(MOST_DENSE_VALUES // X.shape[0], 1)
            if X.shape[1] > n_dense:
                # The trees get the fullest columns, and a linear model speaks for all of them.
                if isinstance(settings.method, Forest):
                    self.options["score"] = "score"
                    columns["score"] = pl.Series(
                        _linear_score(X, labeled.to_numpy(), settings.seed)
                    )
                fullness = np.bincount(X.indices, minlength=X.shape[1])
                X = X[:, np.sort(np.argsort(-fullness, kind="stable")[:n_dense])]
            X = X.toarray()
        features = pl.Series(X) if is_numeric(X) else as_polars(X).to_struct()
        self.table = pl.DataFrame({"labeled": labeled, "X": features, **columns})

    def estimate(self) -> dict[str, Any]:
        found: dict[str, Any] = self._run(estimate("labeled", "X", **self.options)).item()
        if found["class_prior"] is None:
            raise NoEstimateError(found["status"])
        return found

    def posterior(self, class_prior: float | None) -> Any:
        chances = posterior("labeled", "X", class_prior=class_prior, **self.options)
        return self._run(chances).to_numpy()

    def _run(self, expr: pl.Expr) -> pl.Series:
        with as_value_error():
            return self.table.select(expr).to_series()


def _linear_score(X: Any, labeled: Any, seed: int) -> Any:
    X = maxabs_scale(X.astype(np.float64))
    X.data = np.nan_to_num(X.data)
    # Identical rows stay in one fold, or the model would recite their labels.
    _, copies = np.unique(X @ np.random.default_rng(seed).random(X.shape[1]), return_inverse=True)
    if min(len(np.unique(copies[side])) for side in (labeled, ~labeled)) < LINEAR_FOLDS:
        return np.zeros(len(labeled))
    model = LogisticRegression(C=0.3, max_iter=200)
    folds = GroupKFold(LINEAR_FOLDS).split(X, labeled, copies)
    return cross_val_predict(model, X, labeled, cv=folds, method="decision_function")
