"""Estimate each site's share of positives, in a parquet file of yours or in a real data set."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars.selectors as cs
from sklearn.datasets import load_digits

import polars as pl
import polars_tice as tice

# Each site's share of the positives, of the negatives, and of its positives that get a label.
SITES = {"east": (0.17, 0.43, 0.8), "north": (0.33, 0.33, 0.5), "south": (0.5, 0.24, 0.3)}
INTRODUCTION = """\
The data is real: 1,797 handwritten digits (Alpaydin and Kaynak, as shipped with scikit-learn).
A digit is positive if it is 0, 2, 4 or 6. The sites, and which positives are hidden, are simulated.
"""
SHOWN = ["class_prior", "lower", "upper", "status"]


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


def on_digits() -> pl.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "digits.parquet")
        simulated_sites().write_parquet(path)
        pixels = cs.starts_with("pixel")
        sites = pl.scan_parquet(path).group_by("site")
        found = sites.agg(
            tice.estimate("labeled", pixels),
            paper=tice.class_prior("labeled", pixels, method=tice.Paper()),
            labeled=pl.col("labeled").mean(),
            truth=pl.col("positive").mean(),
        )
        columns = ["site", "n_rows", "labeled", "truth", *SHOWN, "paper"]
        return found.unnest("estimate").select(columns).sort("site").collect()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?", help="a parquet file, glob or folder")
    parser.add_argument("--labeled", help="the column that marks known positives")
    parser.add_argument("--by", nargs="+", default=[], help="the columns that make the groups")
    parser.add_argument("--features", nargs="+", help="by default, all other columns")
    args = parser.parse_args()
    if (args.path is None) != (args.labeled is None):
        parser.error("give a path and --labeled together")
    if args.path is None:
        print(INTRODUCTION)
        result = on_digits()
    else:
        try:
            table, features = pl.scan_parquet(args.path), args.features or cs.all()
            found = tice.estimate_groups(table, args.labeled, features, by=args.by)
        except (pl.exceptions.PolarsError, OSError, ValueError) as error:
            sys.exit(f"error: {str(error).splitlines()[0]}")
        result = found.select(*args.by, "n_rows", "n_labeled", *SHOWN)
    with pl.Config(float_precision=3, tbl_rows=50, tbl_cols=-1, tbl_width_chars=120):
        print(result)


if __name__ == "__main__":
    main()
