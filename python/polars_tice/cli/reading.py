"""Reads a table. Each format is one call to a library, and what is ambiguous is an error."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import fastexcel
import polars as pl
import polars.selectors as cs
import pyreadstat

_TITLE = "If a title stands above the column names, remove it or give --header-row"
_FAULTS = (duckdb.Error, fastexcel.FastExcelError, pyreadstat.ReadstatError)
_FAULTS += (pyreadstat.PyreadstatError, pl.exceptions.PolarsError)  # type: ignore[assignment]
MOST_NAMED = 12


@dataclass(frozen=True)
class File:
    """A path, and what the user says of its layout. The columns in `text` are read as text."""

    path: Path
    text: Collection[str] = ()
    header_row: int | None = None
    sheet: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    missing: Collection[str] | None = None

    def read(self, needed: Collection[str]) -> pl.LazyFrame:
        """All columns. The `needed` ones get those names, whatever their case in the file."""
        reader = _parquet if self.path.is_dir() else _READERS.get(self.path.suffix.lower())
        if reader is None:
            raise ValueError(f"{self.path} is no folder, and doesn't end in {', '.join(_READERS)}")
        if reader is not _parquet and not self.path.stat().st_size:
            raise ValueError(f"{self.path} is empty")
        try:
            table = reader(self)
            names = table.collect_schema().names()
        except _FAULTS as error:
            raise ValueError(f"can't read {self.path}: {_cause(error)}") from None
        table = table.rename({self._find(name, names): name for name in needed})
        if table.head(1).collect().is_empty():
            raise ValueError(f"{self.path} has no rows")
        return table

    def _find(self, wanted: str, names: list[str]) -> str:
        alike = [name for name in names if name.strip().casefold() == wanted.casefold()]
        if wanted in names or len(alike) == 1:
            return wanted if wanted in names else alike[0]
        shown = ", ".join(map(repr, names[:MOST_NAMED])) + ", ..." * (len(names) > MOST_NAMED)
        advice = _ADVICE.get(_READERS.get(self.path.suffix.lower()), "")
        raise ValueError(f"{self.path} has no column {wanted!r}, but {shown}{advice}")

    def refuse_decimal_commas(self, table: pl.LazyFrame, numbers: Collection[str]) -> None:
        """1,234 may be a thousand times what it seems, so the user has to say which."""
        if self.decimal == "." or _READERS.get(self.path.suffix.lower()) not in (_csv, _excel):
            return
        for text in table.select(cs.by_name(numbers) & cs.string()).collect():
            if len(found := text.filter(text.str.contains(r"^-?[\d.]+,\d+$"))):
                raise ValueError(
                    f"column {text.name!r} of {self.path} has {found[0]!r} as text. For decimal "
                    "commas in a CSV file, give --decimal , and leave only numbers in the column. "
                    "In a workbook, convert it to numbers. If it is no decimal, give --decimal ."
                )


def _parquet(file: File) -> pl.LazyFrame:
    return pl.scan_parquet(file.path, glob=not file.path.exists())


def _csv(file: File) -> pl.LazyFrame:
    layout: dict[str, Any] = {"decimal": file.decimal, "encoding": file.encoding}
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        rows = connection.read_csv(
            str(file.path),
            header=True,
            skiprows=file.header_row and file.header_row - 1,
            dtype=dict.fromkeys(file.text, "VARCHAR") or None,
            na_values=["", *(["NA"] if file.missing is None else file.missing)],
            sample_size=-1,
            # Otherwise "yes" would become true, 01/02/2024 be guessed at, and "#1" be a comment.
            auto_type_candidates=["BIGINT", "DOUBLE", "DATE", "VARCHAR"],
            date_format="%Y-%m-%d",
            comment="",
            hive_partitioning=False,
            **layout,
        )
        return _tidied(pl.DataFrame(rows))


def _excel(file: File) -> pl.LazyFrame:
    layout = {"header_row": (file.header_row or 1) - 1, "whitespace_as_null": True}
    options: dict[str, Any] = {"sheet_name": file.sheet, "infer_schema_length": None}
    return _tidied(pl.read_excel(file.path.read_bytes(), read_options=layout, **options))


def _statistical(read: Callable[..., Any], file: File) -> pl.LazyFrame:
    return _tidied(read(file.path, output_format="polars")[0])


def _tidied(table: pl.DataFrame) -> pl.LazyFrame:
    """Without the spaces around values and the empty rows, which nobody sees in a spreadsheet."""
    table = table.with_columns(cs.string().str.strip_chars().replace("", None))
    return table.filter(pl.any_horizontal(False, cs.all().is_not_null())).lazy()


def _cause(error: Exception) -> str:
    """DuckDB's own advice names options that the command doesn't have."""
    text = str(error)
    if "encoded" in text:
        return "it is in another encoding. Save it as CSV UTF-8, or give --encoding"
    if "sniffing" in text:
        return "its lines differ in their number of fields, their quotes or their line ends"
    first = text.partition("\n")[0]
    return f"{first.partition('error: ')[2]}. {_TITLE}" if "COLUMN_TYPES" in text else first


_READERS: dict[str, Callable[[File], pl.LazyFrame]] = {
    ".parquet": _parquet,
    **dict.fromkeys([".csv", ".tsv", ".txt"], _csv),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], _excel),
    ".dta": partial(_statistical, pyreadstat.read_dta),
    ".sas7bdat": partial(_statistical, pyreadstat.read_sas7bdat),
    ".xpt": partial(_statistical, pyreadstat.read_xport),
    **dict.fromkeys([".sav", ".zsav"], partial(_statistical, pyreadstat.read_sav)),
}
_ADVICE: dict[object, str] = {
    _csv: f". {_TITLE}. Every line needs the same number of fields",
    _excel: f". {_TITLE}. For another sheet, give --sheet",
}
