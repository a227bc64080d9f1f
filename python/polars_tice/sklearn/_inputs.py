"""scikit-learn's `X`, `y` and metadata as Polars columns."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date, timedelta
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator
from sklearn.utils.validation import column_or_1d, validate_data

from polars_tice._frames import collected
from polars_tice._frames.pandas import as_series, is_pandas
from polars_tice._query import is_labeled


def is_frame(X: object) -> bool:
    return isinstance(X, pl.DataFrame) or is_pandas(X)


def checked(estimator: BaseEstimator, X: Any, *, reset: bool) -> Any:
    """`X` as a frame, an array or a CSR matrix, with its columns recorded or compared."""
    is_arrow = hasattr(X, "__arrow_c_stream__") and not hasattr(X, "iloc")
    if isinstance(X, pl.LazyFrame) or (is_arrow and not isinstance(X, pl.Series)):
        X = collected(X)
    if is_frame(X):
        return validate_data(estimator, X, reset=reset, skip_check_array=True)
    options = {"accept_sparse": "csr", "dtype": None, "ensure_all_finite": False}
    return validate_data(estimator, _unmasked(X), reset=reset, **options)


def column(values: Any) -> pl.Series:
    """One value for each row, from any container. NaN is null."""
    if hasattr(values, "iloc") and values.ndim == 1:
        return as_series(values, verbatim=True)
    if not isinstance(values, pl.Series):
        values = column_or_1d(_unmasked(values), warn=True)
        has_text = values.dtype.kind in "OU" and any(isinstance(item, str) for item in values)
        values = typed(values, has_text)
    return values.fill_nan(None) if values.dtype.is_float() else values  # type: ignore[no-any-return]


def labels(y: Any) -> pl.Series:
    """Whether each row is a known positive."""
    if y is None:
        raise ValueError("this estimator requires y to be passed, but the target y is None")
    # scikit-learn's tools know a bad target by these words.
    with as_value_error("Unknown label type: y. Only binary classification is supported. The "):
        return column(y).to_frame("y").select(is_labeled(pl.col("y"))).to_series()


def classes(y: Any, labeled: pl.Series) -> Any:
    """The codes of a negative and a positive, as in `y` unless it has nulls."""
    codes = np.asarray(_unmasked(y)).ravel()
    if codes.dtype.kind not in "biuf" or np.isnan(codes).any() or labeled.n_unique() < 2:
        return np.array([0, 1])
    return codes[np.unique(labeled.to_numpy(), return_index=True)[1]]


@contextmanager
def as_value_error(preamble: str = "") -> Iterator[None]:
    """scikit-learn reports bad data as a `ValueError`."""
    try:
        yield
    except (pl.exceptions.ComputeError, pl.exceptions.SchemaError) as error:
        cause = str(error).split("\n")[0].removeprefix("the plugin failed with message: ")
        raise ValueError(preamble + cause) from None


def _unmasked(values: Any) -> Any:
    """scikit-learn drops a mask, and would read the filler that lies under it."""
    if not isinstance(values, np.ma.MaskedArray) or not values.mask.any():
        return values
    null: Any = np.nan if values.dtype.kind in "biuf" else None
    return np.where(values.mask, null, values.data)


def typed(values: Any, keeps_text: bool) -> pl.Series:
    """A NumPy column as numbers if it can be, and otherwise as times or text."""
    if values.dtype.kind in "biuf" and not keeps_text:
        return pl.Series(values, nan_to_null=True)
    if values.dtype.kind in "Mm":
        return pl.Series(values.astype(f"{values.dtype.kind}8[us]"))
    items = [None if _is_missing(item) else item for item in values.tolist()]
    if not keeps_text:
        if any(isinstance(item, (date, timedelta)) for item in items):
            return pl.Series(items)
        with suppress(ValueError):
            return pl.Series(np.array(items, dtype=np.float64), nan_to_null=True)
    return pl.Series([item if item is None else str(item) for item in items], dtype=pl.String)


def _is_missing(item: object) -> bool:
    """NaN and NaT differ from themselves, and pandas' NA won't say whether it does."""
    return item is None or type(item).__name__ == "NAType" or bool(item != item)
