"""Run `polars-tice` and leave a report: on a file of yours, or without one on a real data set."""

import shlex
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.datasets import load_digits

from polars_tice.cli import main

# Each site's share of the positives, of the negatives, and of its positives that get a label.
SITES = {"east": (0.17, 0.43, 0.8), "north": (0.33, 0.33, 0.5), "south": (0.5, 0.24, 0.3)}
INTRODUCTION = """\
The data is real: 1,797 handwritten digits (Alpaydin and Kaynak, as shipped with scikit-learn).
A digit is positive if it is 0, 2, 4 or 6. The sites, and which positives are hidden, are simulated.
"""


def simulated_sites() -> pl.DataFrame:
    digits, rng = load_digits(), np.random.default_rng(0)
    positive = np.isin(digits.target, [0, 2, 4, 6])
    of_positives, of_negatives, label_frequency = np.array(list(SITES.values())).T
    dealt = [rng.choice(len(SITES), len(positive), p=p) for p in (of_positives, of_negatives)]
    site = np.where(positive, *dealt)
    return pl.DataFrame(digits.data, digits.feature_names).with_columns(
        site=np.array(list(SITES))[site],
        labeled=positive & (rng.random(len(site)) < label_frequency[site]),
        positive=positive,
    )


def run(arguments: list[str]) -> int:
    if arguments[0] not in ("estimate", "review", "predict"):
        arguments = ["estimate", *arguments]
    if arguments[0] == "estimate":
        arguments = ["estimate", "--report", "report.html", *arguments[1:]]
    return main(arguments)


def on_digits(options: list[str]) -> int:
    digits = simulated_sites()
    pixels = [pixel.name for pixel in digits.select("^pixel.*$") if pixel.n_unique() > 1]
    truths = digits.group_by("site").agg(pl.mean("positive")).sort("site").iter_rows()
    print(INTRODUCTION)
    print("The truth:", ", ".join(f"{site} {truth:.3f}" for site, truth in truths))
    study = ["--labeled", "labeled", "--by", "site", *options, "--features"]
    print(f"$ polars-tice estimate digits.csv {shlex.join(study)} {pixels[0]} ...\n", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        digits.write_csv(path := Path(folder, "digits.csv"))
        return run([str(path), *study, *pixels])


if __name__ == "__main__":
    given = sys.argv[1:]
    sys.exit(run(given) if given and not given[0].startswith("-") else on_digits(given))
