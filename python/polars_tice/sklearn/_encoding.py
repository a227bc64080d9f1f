"""Makes text, dates and nulls fit for a classifier that takes only numbers."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.utils import get_tags

from polars_tice.sklearn._inputs import as_polars, is_frame

MOST_LEVELS = 100
_TEXT = cs.string(include_categorical=True) | cs.enum()
_TIME = cs.temporal()


def encoder_for(estimator: BaseEstimator, X: Any) -> Pipeline | None:
    """What `X` needs before `estimator` can take it. A pipeline is left to do its own encoding."""
    if isinstance(estimator, Pipeline):
        return None
    steps = []
    if is_frame(X):
        frame = as_polars(X)
        has_nulls = any(
            column.has_nulls() or (column.dtype.is_float() and column.is_nan().any())
            for column in frame
        )
        if frame.select(cs.numeric() | cs.boolean()).width < frame.width:
            columns = make_column_transformer(
                (
                    OneHotEncoder(
                        handle_unknown="infrequent_if_exist",
                        max_categories=MOST_LEVELS,
                        sparse_output=False,
                    ),
                    frame.select(_TEXT).columns,
                ),
                # Counts since 1970 would dwarf every other feature.
                (StandardScaler(), frame.select(_TIME).columns),
                remainder="passthrough",
            )
            steps += [FunctionTransformer(_text_and_numbers), columns]
    else:
        has_nulls = bool(np.isnan(X.data if sparse.issparse(X) else X).any())
    if has_nulls and not get_tags(estimator).input_tags.allow_nan:
        steps.append(SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True))
    return make_pipeline(*steps) if steps else None


def _text_and_numbers(X: Any) -> pl.DataFrame:
    return as_polars(X).with_columns(
        _TEXT.cast(pl.String),
        (cs.date() | cs.datetime()).dt.epoch("us").cast(pl.Float64),
        cs.duration().dt.total_microseconds().cast(pl.Float64),
        cs.time().to_physical().cast(pl.Float64),
        (cs.numeric() | cs.boolean() | cs.by_dtype(pl.Null)).cast(pl.Float64),
    )
