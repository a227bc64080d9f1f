"""A table as the bytes of a file, or on the screen. Users' text never becomes a formula."""

from __future__ import annotations

import io
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import polars as pl
import polars.selectors as cs
import xlsxwriter

EXCEL_ROWS, EXCEL_COLUMNS, EXCEL_DIGITS = 1_048_575, 16_384, 15
_TEXT = cs.string(include_categorical=True) | cs.enum()


def encoded(table: pl.LazyFrame, path: Path) -> bytes:
    file = io.BytesIO()
    WRITERS[path.suffix.lower()](table, file)
    return file.getvalue()


def show(table: pl.LazyFrame, most_rows: int) -> None:
    visible = _TEXT.cast(pl.String).str.replace_all(r"\p{Cc}", " ")
    # A whole number may be a code, such as a month.
    rounded = pl.when(cs.float() % 1 != 0).then(cs.float().round_sig_figs(4)).otherwise(cs.float())
    with pl.Config(
        tbl_formatting="ASCII_MARKDOWN",
        tbl_hide_column_data_types=True,
        tbl_hide_dataframe_shape=True,
        tbl_rows=most_rows,
        tbl_cols=-1,
        tbl_width_chars=-1,
        fmt_str_lengths=200,
    ):
        text = str(table.with_columns(visible, rounded).collect())
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def defused(text: pl.Expr) -> pl.Expr:
    """With an apostrophe before what a spreadsheet would run, as OWASP advises for CSV files."""
    is_formula = text.str.contains(r"^\s*[=+\-@]") & ~text.str.contains(r"^-[\d.,]+$")
    return text.str.replace("^", pl.when(is_formula).then(pl.lit("'")).otherwise(pl.lit("")))


def _csv(table: pl.LazyFrame, file: io.BytesIO) -> None:
    names = pl.DataFrame({"name": table.collect_schema().names()})
    header = dict(names.with_columns(safe=defused(pl.col("name"))).iter_rows())
    texts = [defused(cs.by_name(name).cast(pl.String)) for name in cs.expand_selector(table, _TEXT)]
    # Excel takes a file for UTF-8 only if it has the byte-order mark.
    table.with_columns(texts).rename(header).sink_csv(file, include_bom=True)


def _excel(table: pl.LazyFrame, file: io.BytesIO) -> None:
    rows = table.head(EXCEL_ROWS + 1).collect()
    if rows.height > EXCEL_ROWS or rows.width > EXCEL_COLUMNS:
        raise ValueError("the table is too large for a sheet. Write .parquet or .csv")
    options = {"nan_inf_to_errors": True, "remove_timezone": True}
    with xlsxwriter.Workbook(file, options | {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet = book.add_worksheet()
        sheet.add_write_handler(str, _write_text)
        sheet.write_row(0, 0, rows.columns, book.add_format({"bold": True}))
        for at, column in enumerate(rows):
            is_long = column.dtype.is_integer() and (column.abs() >= 10**EXCEL_DIGITS).any()
            sheet.write_column(1, at, column.cast(pl.String) if is_long else column)
        sheet.freeze_panes(1, 0)
        sheet.autofit()


def _write_text(sheet: Any, row: int, column: int, text: str, *style: Any) -> Any:
    """XlsxWriter takes =a and {=a} for formulas, and even as a string, <r>a</r> for its XML."""
    if text.startswith("<r>"):
        return sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    return sheet.write_string(row, column, text, *style)


WRITERS: dict[str, Callable[[pl.LazyFrame, io.BytesIO], object]] = {
    ".csv": _csv,
    ".xlsx": _excel,
    ".parquet": pl.LazyFrame.sink_parquet,
}
