"""A made-up table to try things on."""

from __future__ import annotations

import math
import random

import polars as pl

from polars_tice.options import whole_number

# Each site's true share of ill patients, and the share of those that it diagnoses.
_SITES = {"east": (0.15, 0.7), "north": (0.3, 0.5), "south": (0.45, 0.25)}


def simulate_patients(n_rows: int = 12_000, *, seed: int = 0) -> pl.DataFrame:
    """Simulate patients at three sites, of whom 15%, 30% and 45% are ill.

    `ill` is the truth, which real data would lack. The sites diagnose 70%, 50% and 25% of their
    ill patients, so the site with the most illness has nearly the fewest diagnoses.

    Parameters
    ----------
    n_rows
        The number of patients, who are dealt evenly to the sites.
    seed
        The same seed gives the same patients.

    Returns
    -------
    DataFrame
        The site, four features, the label `diagnosed` and the truth `ill`.

    Examples
    --------
    >>> tice.simulate_patients().columns
    ['site', 'age', 'bmi', 'marker', 'smoker', 'diagnosed', 'ill']
    """
    n_rows = whole_number("n_rows", n_rows, 0, 10_000_000)
    # Python promises the same numbers in every version for `random()` alone.
    uniform = random.Random(whole_number("seed", seed, 0, 2**63 - 1)).random

    def normal(mean: float, spread: float) -> float:
        radius = math.sqrt(-2 * math.log(1 - uniform()))
        return mean + spread * radius * math.cos(math.tau * uniform())

    def patient(site: str, prior: float, label_frequency: float) -> tuple[object, ...]:
        ill = uniform() < prior
        diagnosed = uniform() < label_frequency * ill
        age = max(round(normal(48 + 14 * ill, 11)), 18)
        bmi = round(normal(25 + 5 * ill, 3.5), 1)
        marker = round(math.exp(normal(1.1 * ill, 0.4)), 2)
        smoker = "yes" if uniform() < 0.2 + 0.3 * ill else "no"
        return site, age, bmi if uniform() < 0.95 else None, marker, smoker, diagnosed, ill

    sites = [(site, *rates) for site, rates in _SITES.items()]
    rows = [patient(*sites[row % len(sites)]) for row in range(n_rows)]
    schema = {"site": str, "age": int, "bmi": float, "marker": float, "smoker": str}
    return pl.DataFrame(rows, schema | {"diagnosed": bool, "ill": bool}, orient="row")
