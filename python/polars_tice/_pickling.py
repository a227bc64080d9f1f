"""Pickles of values that hold Polars expressions.

Polars pickles an operation by its number, which another version may give to another operation.
"""

from __future__ import annotations

import pickle
from typing import Any, NamedTuple

import polars as pl


class Sealed(NamedTuple):
    """A pickle that opens only with the Polars that made it."""

    pickled: bytes
    polars_version: str

    def open(self, advice: str) -> Any:
        if self.polars_version != pl.__version__:
            raise ValueError(
                f"expressions that were pickled with Polars {self.polars_version} may mean "
                f"something else in {pl.__version__}. {advice}"
            )
        return pickle.loads(self.pickled)


def sealed(pickled: bytes) -> Sealed:
    return Sealed(pickled, pl.__version__)
