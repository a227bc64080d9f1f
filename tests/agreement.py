"""That the expressions, `estimate_groups` and `fit` agree, and a table with every option."""

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal
from simulated import X, repeated, table

import polars_tice as tice

SURVEY = {"weight": "w", "cluster": "psu", "cluster_strata": "region"}
SAMPLE = {"verified": "v", "review": "chance"}
ALONE = {
    "none": {},
    "score": {"score": "guess"},
    "unit": {"unit": "id"},
    "weight": {"weight": "w"},
    "effort": {"effort": "visits"},
    "levels": {"confidence": 0.8, "max_bias": 1.5, "seed": 7},
    "cluster": {"cluster": "psu"},
    "known c": {"label_frequency": 0.5},
    "range of c": {"label_frequency": (0.4, 0.6)},
    "column of c": {"label_frequency": "c"},
    "own checks": {"verified": "v"},
    "random checks": {"verified": "v", "review": tice.RANDOM},
    "picked checks": SAMPLE,
    "imperfect checks": SAMPLE | {"check_accuracy": (0.98, 0.99)},
}
TOGETHER = {
    "labels": SURVEY | {"effort": "visits", "score": "guess", "label_frequency": "c"},
    "checks": SURVEY | SAMPLE | {"effort": "visits", "check_accuracy": (0.98, 0.99)},
    "units": SURVEY | {"unit": "id", "verified": "v", "review": tice.RANDOM, "score": "guess"},
}


def study(n=5000):
    """People, of whom a tenth have a second row that is like nobody's."""
    rng = np.random.default_rng(3)
    is_picked = pl.Series(rng.random(n) < 0.1)
    people = (
        table(n)
        .with_columns(id=pl.int_range(n))
        .with_columns(
            guess=pl.col("x0") + rng.normal(size=n),
            w=rng.uniform(0.5, 2, n),
            visits=rng.uniform(1, 1.2, n),
            psu=pl.col("id") % 40,
            region=pl.col("id") % 4,
            c=0.5,
            v=pl.when(is_picked).then("y"),
            chance=pl.when(is_picked).then(0.1),
        )
    )
    rows = repeated(people, 1 + (np.arange(n) % 10 == 0))
    noise = (pl.col(f"x{at}") + rng.normal(0, 0.7, len(rows)) for at in range(4))
    return rows.with_columns(noise)


def assert_agrees_with_the_expressions(model, frame, options):
    expected = frame.select(tice.estimate("s", X, **options)).unnest("estimate")
    assert_frame_equal(model.groups[expected.columns], expected, check_exact=True)
    assert_frame_equal(
        frame.select(model.posterior(), model.q_value()),
        frame.select(tice.posterior("s", X, **options), tice.q_value("s", X, **options)),
        check_exact=True,
    )


def assert_every_function_agrees(frame, options):
    model = tice.fit(frame, "s", X, **options)
    assert_agrees_with_the_expressions(model, frame, options)
    for pool in (True, False):
        found = tice.estimate_groups(frame, "s", X, pool=pool, **options)
        assert_frame_equal(found, model.groups, check_exact=True)
    return model
