"""`fit` and `estimate_groups`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from polars_tice._frames import Source
from polars_tice.options import Options, flag, spelled_out
from polars_tice.tables.fitting import fit_table
from polars_tice.tables.layout import Layout
from polars_tice.tables.local import LocalMover
from polars_tice.tables.progress import Progress
from polars_tice.tables.useless import UselessFeatures

if TYPE_CHECKING:
    import polars as pl
    from typing_extensions import Unpack

    from polars_tice._query import Column, Features
    from polars_tice.model import Model


@spelled_out
def estimate_groups(
    data: object,
    labeled: Column,
    features: Features = (),
    *,
    by: Features | None = None,
    strata: Features | None = None,
    pool: bool = True,
    progress: bool | None = None,
    **options: Unpack[Options],
) -> pl.DataFrame:
    """Estimate every group of a table of any size, letting small groups learn from the others.

    Memory grows with
    the number of groups and not with the number of rows.

    Parameters
    ----------
    data
        A DataFrame, a LazyFrame, or anything that exports Arrow (pyarrow, pandas, DuckDB).
        A LazyFrame may be read more than once, and must give the same rows each time.
    labeled, features, **options
        As in `estimate`. Expressions are evaluated on the whole table, as in `select`.
    by
        The columns that make the groups. Without them the result has one row.
    strata
        Columns that labelling depends on. Each stratum gets its own label frequency, and the
        positives are added up.
    pool
        Let groups share a ranking, their checks, and what they learn about the label frequency
        and the prior. `Paper` shares nothing.
    progress
        Show a bar. By default it appears on long runs in a terminal or notebook.

    Returns
    -------
    DataFrame
        The `by` columns, sorted, and then the fields of `estimate`.

    Examples
    --------
    >>> patients = tice.simulate_patients()
    >>> found = tice.estimate_groups(patients, "diagnosed", ["age", "marker"], by="site")
    >>> found["class_prior"].round(2).to_list()
    [0.14, 0.31, 0.44]
    """
    return _fit(data, labeled, features, by, strata, pool, progress, options, False).groups


@spelled_out
def fit(
    data: object,
    labeled: Column,
    features: Features = (),
    *,
    by: Features | None = None,
    strata: Features | None = None,
    pool: bool = True,
    progress: bool | None = None,
    **options: Unpack[Options],
) -> Model:
    """Fit a `Model`, which adds groups up, compares them, scores rows and can be saved.

    The arguments are those of `estimate_groups`, whose result is the model's `groups`.

    Returns
    -------
    Model
        The fitted model. It holds no rows.

    Examples
    --------
    >>> patients = tice.simulate_patients()
    >>> model = tice.fit(patients, "diagnosed", ["age", "marker"], by="site")
    >>> round(model.total()["class_prior"].item(), 2)
    0.3
    """
    return _fit(data, labeled, features, by, strata, pool, progress, options, True)


def _fit(
    data: object,
    labeled: Column,
    features: Features,
    by: Features | None,
    strata: Features | None,
    pool: bool,
    progress: bool | None,
    options: Mapping[str, Any],
    scores_rows: bool,
) -> Model:
    bar = Progress(None if progress is None else flag("progress", progress))
    source = Source(data, verbatim=[labeled, by, strata, *options.values()])
    layout = Layout(source.schema, labeled, features, by, strata, pool, options)
    useless = UselessFeatures(layout)
    with LocalMover(layout, source, useless, bar) as mover:
        return fit_table(layout, mover, useless, scores_rows=scores_rows)
