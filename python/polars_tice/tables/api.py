"""`fit` and `estimate_groups`."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import closing
from typing import TYPE_CHECKING, Any

from polars_tice._frames import Source
from polars_tice._query import as_labels
from polars_tice.options import Options, flag, spelled_out
from polars_tice.tables.fitting import fit_table
from polars_tice.tables.labels import Labels, are_many, estimate_labels, refuse_many
from polars_tice.tables.layout import Layout
from polars_tice.tables.local import LocalMover, LocalTable
from polars_tice.tables.progress import Progress
from polars_tice.tables.useless import UselessFeatures

if TYPE_CHECKING:
    import polars as pl
    from typing_extensions import Unpack

    from polars_tice._query import Column, Features, Labeled
    from polars_tice.model import Model


@spelled_out
def estimate_groups(
    data: object,
    labeled: Labeled,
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
    labeled
        As in `estimate`, or one column of lists of text, where every distinct value is a label.
        With many labels, the result has one more key, `label`, before the others.
    features, **options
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
    label, bar = as_labels(labeled), _bar(progress)
    source = Source(data, verbatim=[label, by, strata, *options.values()])
    if not are_many(source.schema, label):
        return _fit(source, label, features, by, strata, pool, bar, options, False).groups
    labels = Labels(source.schema, label, features, by, strata, pool, options)
    with LocalTable(source, labels.reading()[0].projection) as table, closing(bar):
        return estimate_labels(labels, table, bar)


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
    label, bar = as_labels(labeled), _bar(progress)
    source = Source(data, verbatim=[label, by, strata, *options.values()])
    refuse_many(source.schema, label)
    return _fit(source, label, features, by, strata, pool, bar, options, True)


def _bar(progress: bool | None) -> Progress:
    return Progress(None if progress is None else flag("progress", progress))


def _fit(
    source: Source,
    labeled: Column,
    features: Features,
    by: Features | None,
    strata: Features | None,
    pool: bool,
    bar: Progress,
    options: Mapping[str, Any],
    scores_rows: bool,
) -> Model:
    layout = Layout(source.schema, labeled, features, by, strata, pool, options)
    useless = UselessFeatures(layout)
    with LocalMover(layout, source, useless, bar) as mover:
        return fit_table(layout, mover, useless, scores_rows=scores_rows)
