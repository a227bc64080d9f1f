"""`python -m polars_tice` is the `polars-tice` command."""

import sys

from polars_tice.cli import main

if __name__ == "__main__":
    sys.exit(main())
