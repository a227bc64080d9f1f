"""The list of rows to check: how it goes out, and how it is joined to the data again."""

from __future__ import annotations

import random
import warnings
from pathlib import Path

import polars as pl
import polars.selectors as cs

from polars_tice.cli.coding import as_text
from polars_tice.cli.reading import File
from polars_tice.cli.writing import defused

RESULT, REVIEW = "result", "review"
# Excel keeps this many digits of a small number when it saves a CSV file.
DIGITS = 6


def require_ids(table: pl.LazyFrame, id: str, by: list[str], is_unit: bool) -> None:
    """An id names one row or, if it is the unit, one unit of one group."""
    ids = table.select(cs.by_name(id, *by))
    found = (ids.unique() if is_unit else ids).select(as_text(table, id)).collect().to_series()
    if found.has_nulls():
        raise ValueError(f"--id {id} is empty in {found.null_count():,} of the data's rows")
    if (repeated := found.filter(found.is_duplicated()).min()) is not None:
        advice = "in several groups" if is_unit else f"in several rows. Add --unit {id}"
        raise ValueError(f"{id} {repeated!r} is {advice}, or give an --id that is unique")


def read(path: Path, table: pl.LazyFrame, id: str, needed: list[str]) -> pl.DataFrame:
    """The worklist, with each id spelled as it is in `table`."""
    checks = File(path, text=[id]).read(needed)
    checks = checks.rename(lambda name: REVIEW if name.strip().lower() == REVIEW else name)
    typed = checks.select(as_text(checks, id)).collect().to_series()
    if typed.has_nulls():
        raise ValueError(f"{path} has a row without a {id}")
    known = table.select(id=as_text(table, id)).unique().collect()
    # A CSV file has an apostrophe before an id such as -A1, and a spreadsheet may drop it again.
    key = defused(pl.col("id"))
    matched = typed.to_frame("id").join(
        known, on=key, how="left", maintain_order="left", coalesce=False, validate="m:1"
    )["id_right"]
    if matched.has_nulls():
        unknown = typed.filter(matched.is_null())
        padded = known.filter(pl.col("id").str.strip_chars_start("0") == unknown[0].lstrip("0"))
        raise ValueError(
            f"{id} {unknown[0]!r} of {path} is not in the data ({len(unknown):,} unknown in all). "
            + (
                f"The data has {padded[0, 0]!r}: restore the zeros that a spreadsheet dropped"
                if len(padded)
                else "A spreadsheet may have made it a number or a date"
            )
        )
    if (repeated := matched.filter(matched.is_duplicated()).min()) is not None:
        raise ValueError(f"{id} {repeated!r} is in {path} more than once")
    return checks.collect().with_columns(matched.alias(id))


def chances(checks: pl.DataFrame, name: str) -> pl.Series:
    """No chance is above 1, so a comma in it is a decimal comma."""
    text = checks[name].cast(pl.String)
    numbers = text.str.replace(",", ".").cast(pl.Float64, strict=False)
    if len(bad := text.filter(text.is_not_null() & ~numbers.is_between(0, 1).fill_null(False))):
        raise ValueError(f"column {name!r} of the checks has {bad[0]!r}, which is no chance")
    if lacking := numbers.null_count():
        warnings.warn(f"checks without a {name} count only as themselves: {lacking}", stacklevel=1)
    return numbers


def made(picked: pl.DataFrame, earlier: pl.DataFrame | None, seed: int) -> pl.DataFrame:
    """`picked` has the id and the chance. Earlier rows come first, with all that was typed."""
    id = picked.columns[0]
    picked = picked.unique(id).sort(id).with_columns(pl.col(REVIEW).round_sig_figs(DIGITS))
    # A reviewer who stops early then still has a fair sample.
    uniform = random.Random(seed).random
    picked = picked.sort(pl.Series([uniform() for _ in range(len(picked))]))
    if earlier is None:
        return picked.with_columns(pl.lit(None, pl.String).alias(RESULT))
    earlier = earlier.drop(REVIEW, strict=False)
    rows = pl.concat(
        [earlier, picked[[id]].join(earlier, id, "anti", maintain_order="left")], how="diagonal"
    )
    rows = rows.join(picked, id, "left", maintain_order="left")
    return rows.select(cs.by_name(id, REVIEW), ~cs.by_name(id, REVIEW))


def has_results(path: Path) -> bool:
    if not path.is_file() or not path.stat().st_size:
        return False
    return any(
        column.count()
        for column in File(path).read([]).select(cs.matches(f"(?i)^{RESULT}$")).collect()
    )
