"""The `polars-tice` command. Every error and warning leaves it as one line."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Sequence

import polars as pl

from polars_tice._extras import needs_extra
from polars_tice.cli.arguments import parser

_FAULTS = (ValueError, TypeError, OSError, ImportError, pl.exceptions.PolarsError)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    args = parser().parse_args(arguments)
    try:
        with needs_extra("cli"):
            from polars_tice.cli import commands
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.simplefilter("ignore", FutureWarning)
            warnings.showwarning = lambda message, *_, **__: _tell("warning", message)
            commands.run(args)
    except BrokenPipeError:
        return 141
    except KeyboardInterrupt:
        return 130
    except _FAULTS as error:
        _tell("error", error)
        return 1
    return 0


def _tell(kind: str, message: object) -> None:
    # Polars follows its message with the query plan.
    first_line = str(message).strip().partition("\n")[0]
    print(f"{kind}: {first_line}", file=sys.stderr)
