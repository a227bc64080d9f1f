"""Mean error in the class prior beside the peers, on data that scikit-learn ships or generates."""

import numpy as np
import polars as pl
from common import print_header, print_row
from peers import PEERS, numeric
from sklearn import datasets

import polars_tice as tice

LABEL_FREQUENCIES = [0.1, 0.3, 0.5, 0.7, 0.9] * 2


def data_sets() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    digits, tumours = datasets.load_digits(), datasets.load_breast_cancer()
    clusters = datasets.make_classification(
        6000, n_informative=6, weights=[0.7], flip_y=0, class_sep=1.5, random_state=1
    )
    moons = datasets.make_moons((3500, 1500), noise=0.2, random_state=0)
    return {
        "digits 3, 5 and 8": (digits.data, np.isin(digits.target, [3, 5, 8])),
        "malignant tumours": (tumours.data, tumours.target == 0),
        "clusters": (clusters[0], clusters[1] == 1),
        "moons": (moons[0], moons[1] == 1),
    }


def estimates(features: pl.DataFrame, labeled: np.ndarray) -> list[float]:
    """A missing estimate counts as halfway from the labelled share to 1."""
    frame = features.with_columns(s=labeled)
    priors = (
        tice.class_prior("s", features.columns, method=method)
        for method in (tice.Forest(), tice.Paper())
    )
    ours = [frame.select(prior.fill_null((labeled.mean() + 1) / 2)).item() for prior in priors]
    return ours + [peer(numeric(features), labeled) for peer in PEERS.values()]


def main() -> None:
    print_header("data", "`Forest`", "`Paper`", *PEERS)
    rng = np.random.default_rng(0)
    for name, (features, positive) in data_sets().items():
        labels = (positive & (rng.random(len(positive)) < c) for c in LABEL_FREQUENCIES)
        found = np.array([estimates(pl.DataFrame(features), labeled) for labeled in labels])
        print_row(name, *(f"{error:.3f}" for error in np.abs(found - positive.mean()).mean(axis=0)))


if __name__ == "__main__":
    main()
