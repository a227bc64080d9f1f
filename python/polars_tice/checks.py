"""A validation study: which rows to check, and what a sample of checks says of each row."""

from __future__ import annotations

from typing import TYPE_CHECKING

from polars_tice._query import Features, Labeled, Query
from polars_tice.options import REVIEW_DEFAULTS, Options, flag, number, spelled_out, whole_number

if TYPE_CHECKING:
    import polars as pl
    from typing_extensions import Unpack


@spelled_out
def review(
    labeled: Labeled,
    *features: Features,
    n: int | None = None,
    width: float | None = None,
    trust_labels: bool = REVIEW_DEFAULTS["trust_labels"],
    **options: Unpack[Options],
) -> pl.Expr:
    """Pick the rows whose true class will narrow the interval most.

    Check those rows, and pass the results as `verified=` and this column as `review=`. For a later
    wave, pass both to `review` too. It then picks more rows, learns from the earlier results, and
    returns one column for all waves. The other arguments are those of `estimate`.

    Parameters
    ----------
    n
        The most rows to pick in each group. It is 200 unless `width` is given. With `unit=`, one
        row stands for each picked unit.
    width
        Pick as many rows as an interval of this width is expected to need. If the group is too
        small for that width, every row is picked.
    trust_labels
        Spend every check on unlabelled rows. By default some labelled rows are picked too, since
        real labels are sometimes false.

    Returns
    -------
    Expr
        A picked row's chance of being picked, and null for the others.

    References
    ----------
    Neyman (1934), "On the two different aspects of the representative method".

    Examples
    --------
    >>> patients = tice.simulate_patients()
    >>> picked = patients.with_columns(tice.review("diagnosed", "age", "marker", n=300))
    >>> checked = picked.with_columns(result=pl.when(pl.col("review").is_not_null()).then("ill"))
    >>> found = tice.estimate("diagnosed", "age", "marker", verified="result", review="review")
    >>> checked.select(found).item()["status"]
    'verified'
    """
    plan: dict[str, object] = {"trust_labels": flag("trust_labels", trust_labels)}
    if n is not None and width is not None:
        raise ValueError("give n= or width=, and not both")
    if n is not None:
        plan["n"] = whole_number("n", n, 1, 2**32 - 1)
    if width is not None:
        plan["width"] = number("width", width)
        if not 0 < width < 1:
            raise ValueError(f"width must be above 0 and below 1, not {width!r}")
    return Query(labeled, features, options).per_row("review", review=plan)


@spelled_out
def corrected(labeled: Labeled, *features: Features, **options: Unpack[Options]) -> pl.Expr:
    """Give each row an outcome whose mean over any rows is unbiased for their share of positives.

    Use it as the outcome in any tool that takes one outside 0 to 1, with robust standard errors.
    It needs a sample of checks. The arguments are those of `estimate`.

    Returns
    -------
    Expr
        The corrected outcome. It is null in a group where some unlabelled rows had no chance of a
        check. Picks without a result are taken to be missing at random.

    References
    ----------
    Robins, Rotnitzky and Zhao (1994), "Estimation of regression coefficients when some regressors
    are not always observed".

    Examples
    --------
    >>> patients = tice.simulate_patients()
    >>> patients = patients.with_columns(result=pl.when(pl.int_range(12_000) % 7 == 0).then("ill"))
    >>> checks = {"verified": "result", "review": tice.RANDOM}
    >>> rows = patients.with_columns(tice.corrected("diagnosed", "age", "marker", **checks))
    >>> smokers = rows.filter(smoker="yes")
    >>> abs(smokers["corrected"].mean() - smokers["ill"].mean()) < 0.02
    True
    """
    query = Query(labeled, features, options)
    query.settings.require_sample("corrected()")
    return query.per_row("corrected")


@spelled_out
def odds_ratios(
    labeled: Labeled, *features: Features, of: Features, **options: Unpack[Options]
) -> pl.Expr:
    """Fit each group's logistic regression of the true class on some columns.

    It needs a sample of checks. The other arguments are those of `estimate`.

    Parameters
    ----------
    of
        The risk factors: numbers, flags or text. Text is coded against its first level, in
        alphabetical order or in that of an Enum. Rows that lack one of them are left out.

    Returns
    -------
    Expr
        A list of structs of `term`, `odds_ratio`, `lower`, `upper`, `p_value` and `status`. Where
        there is no odds ratio, the status says why.

    References
    ----------
    Binder (1983), "On the variances of asymptotically normal estimators from complex surveys".

    Examples
    --------
    >>> patients = tice.simulate_patients()
    >>> patients = patients.with_columns(result=pl.when(pl.int_range(12_000) % 7 == 0).then("ill"))
    >>> checks = {"verified": "result", "review": tice.RANDOM}
    >>> found = tice.odds_ratios("diagnosed", "age", "marker", "smoker", of="smoker", **checks)
    >>> (term,) = patients.select(found).item()
    >>> term["term"], term["lower"] < 4 < term["upper"]
    ('smoker=yes', True)
    """
    query = Query(labeled, features, options, terms=of)
    query.settings.require_sample("odds_ratios()")
    return query.per_group("odds_ratios")
