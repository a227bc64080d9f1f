"""Picks the rows whose true class is most worth looking up."""

from __future__ import annotations

from typing import TYPE_CHECKING

from polars_tice._query import Column, Features, Query
from polars_tice.options import Options, whole_number

if TYPE_CHECKING:
    import polars as pl
    from typing_extensions import Unpack


def review(
    labeled: Column, *features: Features, n: int = 200, **options: Unpack[Options]
) -> pl.Expr:
    """Pick the unlabelled rows whose true class will narrow the interval most.

    A picked row gets its chance of being picked, and the others null. Check those rows, and pass
    the results as `verified=` and this column as `review=`. The other arguments are those of
    `estimate`. Rows that `verified=` already covers are not picked.

    Parameters
    ----------
    n
        The most rows to pick in each group. With `unit=`, one row stands for each picked unit.

    Examples
    --------
    >>> patients = tice.simulate_patients()
    >>> picked = patients.with_columns(tice.review("diagnosed", "age", "marker", n=300))
    >>> checked = picked.with_columns(result=pl.when(pl.col("review").is_not_null()).then("ill"))
    >>> found = tice.estimate("diagnosed", "age", "marker", verified="result", review="review")
    >>> checked.select(found).item()["status"]
    'verified'
    """
    n = whole_number("n", n, 1, 2**32 - 1)
    return Query(labeled, features, options).per_row("review", n=n)
