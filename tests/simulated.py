"""Tables whose true classes are known."""

import numpy as np
import polars as pl
import polars.selectors as cs

import polars_tice as tice

X = cs.starts_with("x")


def table(rows, *, prior=0.3, c=0.5, gap=2.5, width=4, sites=1, seed=0):
    """Positives are shifted by `gap` in the first three of `width` normal features."""
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < prior
    features = {f"x{i}": rng.normal(size=rows) + y * gap * (i < 3) for i in range(width)}
    labeled = y & (rng.random(rows) < c)
    return pl.DataFrame({"site": rng.permutation(rows) % sites, "y": y, "s": labeled, **features})


def sites(rows, priors, cs, **options):
    """As `table`, with `rows` rows at each site, and a prior and a label frequency for each."""
    each = {"prior": np.repeat(priors, rows), "c": np.repeat(cs, rows)}
    return table(rows * len(priors), **each, **options).with_columns(
        site=pl.int_range(pl.len()) // rows
    )


def estimate(frame, *features, labeled="s", **options):
    return frame.select(tice.estimate(labeled, *(features or [X]), **options)).item()


def by_site(frame, *features, **options):
    found = tice.estimate("s", *(features or [X]), **options)
    grouped = frame.group_by("site").agg(found, truth=pl.col("y").mean())
    return grouped.unnest("estimate").sort("site")


def coverage(found, truth):
    """The share of groups that have an estimate and hold `truth` within its limits."""
    holds = pl.lit(truth).is_between("lower", "upper") & pl.col("class_prior").is_not_null()
    return found.select(holds.mean()).item()


def width(found):
    return found["upper"] - found["lower"]


def repeated(frame, times):
    return frame[np.repeat(np.arange(len(frame)), times)]


def jittered(frame, size, rng):
    return frame.with_columns(
        pl.col(x) + rng.normal(0, size, len(frame)) for x in frame.select(X).columns
    )
