"""Altair charts of estimates."""

from polars_tice._extras import needs_extra

with needs_extra("plot"):
    from polars_tice.plot._ceiling import ceiling
    from polars_tice.plot._groups import groups
    from polars_tice.plot._sensitivity import sensitivity

__all__ = ["ceiling", "groups", "sensitivity"]
