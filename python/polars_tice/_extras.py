"""Imports that need an optional package."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        command = f"pip install 'polars-tice[{extra}]'"
        raise ImportError(f"polars_tice.{extra} needs {error.name}. Run: {command}") from error
