"""The table that a fit's expressions run on."""

from __future__ import annotations

import warnings
from functools import cached_property
from typing import Any

import polars as pl
from sklearn.utils.validation import check_consistent_length

from polars_tice.expressions import posterior
from polars_tice.model import Model
from polars_tice.options import RANDOM, Forest, Options, Settings
from polars_tice.sklearn._features import Features
from polars_tice.sklearn._inputs import as_value_error, column
from polars_tice.tables.api import fit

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
        if given.get("review") is RANDOM:
            named["review"] = given.pop("review")
        self.options: Options = options | named
        settings = Settings(self.options)
        columns = {name: column(values) for name, values in given.items()}
        check_consistent_length(X, labeled, *columns.values())
        if "sample_weight" in columns and (columns["sample_weight"].cast(float) == 0).all():
            raise ValueError("every sample_weight is zero")
        is_forest = isinstance(settings.method, Forest)
        self.features = Features(X, labeled, settings.values["seed"], takes_score=is_forest)
        self.table = self.features.table(X, is_fitted=True).with_columns(labeled=labeled, **columns)
        if "score" in self.table.columns:
            self.options["score"] = "score"

    @cached_property
    def model(self) -> Model:
        with as_value_error(), warnings.catch_warnings():
            # It would name a column that the user doesn't have. `NoEstimateError` says it instead.
            warnings.filterwarnings("ignore", "feature 'X' ")
            return fit(self.table, "labeled", "X", progress=False, **self.options)

    def estimate(self) -> dict[str, Any]:
        found = self.model.groups.row(0, named=True)
        if found["class_prior"] is None:
            raise NoEstimateError(found["status"])
        return found

    def posterior(self, class_prior: float | None) -> Any:
        """Each row's chance, from trees that never saw it, under this prior or the model's."""
        if class_prior is None:
            chances = self.model.posterior()
        else:
            chances = posterior("labeled", "X", class_prior=class_prior, **self.options)
        with as_value_error():
            return self.table.select(chances).to_series().to_numpy()
