"""The class prior and a positive-unlabelled classifier for scikit-learn."""

from polars_tice._extras import needs_extra

with needs_extra("sklearn"):
    from polars_tice.sklearn._classifier import PUClassifier
    from polars_tice.sklearn._prior import PriorEstimator
    from polars_tice.sklearn._rows import NoEstimateError
    from polars_tice.sklearn._scorer import pu_scorer

__all__ = ["NoEstimateError", "PUClassifier", "PriorEstimator", "pu_scorer"]
