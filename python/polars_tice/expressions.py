"""The expressions: aggregations with one value for each group, then those with one for each row."""

from __future__ import annotations

from typing import TYPE_CHECKING

from polars_tice._query import Features, Labeled, Prior, Query
from polars_tice.options import Options, ScoreOptions, refuse_unknown, spelled_out

if TYPE_CHECKING:
    import polars as pl
    from typing_extensions import Unpack


@spelled_out
def estimate(labeled: Labeled, *features: Features, **options: Unpack[Options]) -> pl.Expr:
    """Estimate each group's share of positives, with an interval and a status.

    Parameters
    ----------
    labeled
        True or 1 for a known positive. False, 0, -1 and null are unlabelled. A list of names or a
        selector gives a column for each label, under its name.
    *features
        Names, lists of names, expressions or selectors, as they are: any scale, text and nulls.
    method
        `Forest()`, the default, or `Paper()`.
    score
        A column that ranks rows by how positive they look, from a model that never saw them.
        With it, features are optional.
    unit
        A column that says whose row it is. Every result is then in units.
    design
        "single", the default, or "case_control" if the labelled rows were collected apart.
    seed
        The same rows and seed give the same bits. The default is 0.
    confidence
        The interval's level. The default is 0.95.
    max_bias
        The interval holds if no positive is more than this many times less likely to be labelled
        than the likeliest ones. The default is 3, and 1 says that labelling is random.
    effort
        A column that a positive's chance of a label grows with, such as visits or follow-up time.
    weight
        A column of survey weights. Shares and `hidden_positives` then describe the population.
    label_frequency
        The share of positives that are labelled, if you know it: a number, a pair `(low, high)` or
        a column. With it, features are optional.
    verified
        A column with the true class of the rows that were checked, and null on the rest.
    review
        How the checked rows were picked: the column that `review` made, any column of inclusion
        probabilities, or `tice.RANDOM` for a simple random sample. Without it, checks speak only
        for their own rows.
    check_accuracy
        The sensitivity and the specificity of the check, if it makes mistakes.
    cluster, cluster_strata
        A survey's primary sampling units, and the strata that they were drawn from.

    Returns
    -------
    Expr
        A struct of `class_prior`, `lower`, `upper`, `label_frequency`, `unlabeled_prior`,
        `hidden_positives`, `labeled_share`, `n_rows`, `n_labeled`, `n_independent`,
        `n_checked` and `status`.

    References
    ----------
    Bekker and Davis (2018), "Estimating the class prior in positive and unlabeled data through
    decision tree induction".

    Examples
    --------
    >>> patients = tice.simulate_patients()
    >>> found = patients.group_by("site").agg(tice.estimate("diagnosed", "age", "marker"))
    >>> for site in found.unnest("estimate").sort("site").to_dicts():
    ...     print("{site}: {class_prior:.2f} ({lower:.2f} to {upper:.2f}), {status}".format(**site))
    east: 0.14 (0.10 to 0.23), ok
    north: 0.30 (0.22 to 0.47), ok
    south: 0.45 (0.35 to 0.62), ok
    """
    return Query(labeled, features, options).per_group("estimate")


@spelled_out
def class_prior(labeled: Labeled, *features: Features, **options: Unpack[Options]) -> pl.Expr:
    """Estimate each group's share of positives. The arguments are those of `estimate`.

    Returns
    -------
    Expr
        A share from 0 to 1, or null. To publish it, get its interval and status from
        `estimate`.

    Examples
    --------
    >>> patients = tice.simulate_patients()
    >>> patients.select(tice.class_prior("diagnosed", "age", "marker").round(2)).item()
    0.3
    """
    return Query(labeled, features, options).field("estimate", "class_prior")


@spelled_out
def label_frequency(labeled: Labeled, *features: Features, **options: Unpack[Options]) -> pl.Expr:
    """Estimate the share of positives that are labelled. The arguments are those of `estimate`.

    Returns
    -------
    Expr
        A share from 0 to 1. It is null without an estimate, and for case-control data.

    Examples
    --------
    >>> patients = tice.simulate_patients()
    >>> patients.select(tice.label_frequency("diagnosed", "age", "marker").round(2)).item()
    0.4
    """
    return Query(labeled, features, options).field("estimate", "label_frequency")


@spelled_out
def rules(labeled: Labeled, *features: Features, **options: Unpack[Options]) -> pl.Expr:
    """List each group's most labelled subsets, best first. The arguments are those of `estimate`.

    Returns
    -------
    Expr
        A list of up to five structs of `rule`, `n_rows`, `n_labeled` and `rate`, counted on
        rows that did not choose the rule. Options that would change the counts are refused.

    Examples
    --------
    >>> patients = tice.simulate_patients()
    >>> patients.select(tice.rules("diagnosed", "age", "marker")).item()[0]["rule"]
    'marker > 2.8'
    """
    query = Query(labeled, features, options)
    for name in ("effort", "weight", "verified", "label_frequency", "cluster"):
        if options.get(name) is not None:
            raise ValueError(f"rules() counts rows and labels as they are. Leave out {name}=")
    return query.per_group("rules")


@spelled_out
def sensitivity(labeled: Labeled, *features: Features, **options: Unpack[Options]) -> pl.Expr:
    """Show how the interval grows with `max_bias`. The arguments are those of `estimate`.

    Returns
    -------
    Expr
        A list of structs of `max_bias`, `lower` and `upper`, at 1, 1.5, 2, 3, 5 and 10.

    Examples
    --------
    >>> patients = tice.simulate_patients()
    >>> found = patients.select(tice.sensitivity("diagnosed", "age", "marker")).item()
    >>> found.struct["upper"].round(2).to_list()
    [0.32, 0.36, 0.4, 0.44, 0.49, 0.54]
    """
    query = Query(labeled, features, options)
    query.settings.require_forest("sensitivity()")
    return query.per_group("sensitivity")


@spelled_out
def importance(labeled: Labeled, *features: Features, **options: Unpack[Options]) -> pl.Expr:
    """List the ten features that the ranking leans on most. The arguments are those of `estimate`.

    Returns
    -------
    Expr
        A list of structs of `feature`, `importance` and `class_prior_without`. The last comes
        from a new fit without that feature, and shows one that drives the labelling.

    Examples
    --------
    >>> patients = tice.simulate_patients()
    >>> found = patients.select(tice.importance("diagnosed", "age", "marker")).item()
    >>> found.struct["feature"].to_list()
    ['marker', 'age']
    """
    query = Query(labeled, features, options)
    query.settings.require_forest("importance()")
    return query.per_group("importance")


@spelled_out
def score(labeled: Labeled, *features: Features, **options: Unpack[ScoreOptions]) -> pl.Expr:
    """Give each row its chance of being labelled, from trees that never saw it.

    It takes `method`, `unit` and `seed`, as `estimate` does.

    Returns
    -------
    Expr
        A chance from 0 to 1, which can be passed on as `score=`.

    Examples
    --------
    Learn one ranking from all sites, and read each site's prior from it.

    >>> patients = tice.simulate_patients()
    >>> scored = patients.with_columns(tice.score("diagnosed", "age", "marker"))
    >>> prior = tice.class_prior("diagnosed", score="score").round(2)
    >>> scored.group_by("site").agg(prior).sort("site")["class_prior"].to_list()
    [0.15, 0.3, 0.45]
    """
    refuse_unknown(options, ScoreOptions.__optional_keys__)
    return Query(labeled, features, options).per_row("score")


@spelled_out
def posterior(
    labeled: Labeled,
    *features: Features,
    class_prior: Prior | None = None,
    **options: Unpack[Options],
) -> pl.Expr:
    """Give each row its chance of being positive. The arguments are those of `estimate`.

    Parameters
    ----------
    class_prior
        A number or a column, to use a share of positives that you know.

    Returns
    -------
    Expr
        The chance, given the row's label and any check. It adds up to `hidden_positives` on
        the unlabelled rows, and is null where the group has no estimate.

    Examples
    --------
    >>> patients = tice.simulate_patients()
    >>> chance = tice.posterior("diagnosed", "age", "marker").over("site")
    >>> to_test = patients.with_columns(chance).filter(~pl.col("diagnosed"))
    >>> to_test.top_k(100, by="posterior")["ill"].mean()
    1.0
    """
    return Query(labeled, features, options, class_prior).per_row("posterior")


@spelled_out
def q_value(labeled: Labeled, *features: Features, **options: Unpack[Options]) -> pl.Expr:
    """Give each unlabelled row its false discovery rate. The arguments are those of `estimate`.

    Returns
    -------
    Expr
        The expected share of negatives among the unchecked, unlabelled rows that rank as high
        or higher. It is null on labelled rows, and unless the status is `ok`, `given`,
        `verified` or `partly_verified`.

    Examples
    --------
    >>> patients = tice.simulate_patients()
    >>> listed = patients.filter(tice.q_value("diagnosed", "age", "marker").over("site") <= 0.1)
    >>> listed["ill"].mean() > 0.9
    True
    """
    return Query(labeled, features, options).per_row("q_value")
