"""The estimators that PyPI offers, each taking one group's features and labels."""

import warnings

import lightgbm
import numpy as np
import polars as pl
from pulearn import ScarEMPriorEstimator
from sklearn.model_selection import StratifiedKFold, cross_val_predict


def numeric(features: pl.DataFrame) -> np.ndarray:
    """Standardised numbers without nulls, which is all that the peers take."""
    text = [name for name, dtype in features.schema.items() if dtype == pl.String]
    numbers = (features.to_dummies(text) if text else features).select(
        pl.all().to_physical().cast(float)
    )
    scaled = (pl.all() - pl.all().mean()) / pl.all().std()
    return numbers.select(scaled.fill_nan(0).fill_null(0)).to_numpy()


def booster() -> lightgbm.LGBMClassifier:
    return lightgbm.LGBMClassifier(n_estimators=100, learning_rate=0.05, num_leaves=15, verbose=-1)


def best_bin(features: np.ndarray, labeled: np.ndarray) -> float:
    """Best-bin estimation (Garg et al., 2021) on out-of-fold LightGBM scores."""
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    scores = cross_val_predict(booster(), features, labeled, cv=folds, method="predict_proba")[:, 1]
    ranked = labeled[np.argsort(-scores)]
    n_labeled, n_unlabeled = ranked.sum(), (~ranked).sum()
    caught, passed = np.cumsum(ranked) / n_labeled, np.cumsum(~ranked) / n_unlabeled
    slack = 1.01 * np.sqrt(np.log(4 / 0.1) / 2) * (n_labeled**-0.5 + n_unlabeled**-0.5)
    best = np.argmin((passed + slack) / np.maximum(caught, 1e-12))
    return float(n_labeled + n_unlabeled * min(passed[best] / caught[best], 1)) / len(ranked)


def pulearn_em(features: np.ndarray, labeled: np.ndarray) -> float:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return float(ScarEMPriorEstimator().estimate(features, labeled.astype(int)).pi)


PEERS = {"LightGBM + best bin": best_bin, "pulearn EM": pulearn_em}
