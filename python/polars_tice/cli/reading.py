"""Reads a table. Each format is one call to a library, and what is ambiguous is an error."""

from __future__ import annotations

import glob
import warnings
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

_LAYOUT = (
    "For a title above the column names, remove it or give --header-row, and for another sheet "
    "--sheet. In a CSV file, every line needs the same number of fields"
)
_READSTAT = (pyreadstat.ReadstatError, pyreadstat.PyreadstatError)
_FAULTS = (duckdb.Error, fastexcel.FastExcelError, pl.exceptions.PolarsError, *_READSTAT)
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

    @property
    def is_typed_by_hand(self) -> bool:
        return _READERS.get(self.path.suffix.lower()) in (_csv, _excel)

    def read(self, needed: Collection[str], numbers: Collection[str] = ()) -> pl.LazyFrame:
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
        table = table.rename({self._find(name, names): name for name in [*needed, *self.text]})
        if table.head(1).collect().is_empty():
            raise ValueError(f"{self.path} has no rows")
        if self.is_typed_by_hand:
            for column in table.select(cs.by_name(set(numbers)) & cs.string()).collect():
                self._question(column.drop_nulls())
        return table

    def _find(self, wanted: str, names: list[str]) -> str:
        alike = [name for name in names if name.strip().casefold() == wanted.casefold()]
        if wanted in names or len(alike) == 1:
            return wanted if wanted in names else alike[0]
        shown = ", ".join(map(repr, names[:MOST_NAMED])) + ", ..." * (len(names) > MOST_NAMED)
        advice = f". {_LAYOUT}" if self.is_typed_by_hand else ""
        raise ValueError(f"{self.path} has no column {wanted!r}, but {shown}{advice}")

    def _question(self, text: pl.Series) -> None:
        """Tells of numbers that came as text. 1,234 may be a thousand times what it seems."""
        odd = text.filter(text.cast(pl.Float64, strict=False).is_null())
        commas = odd.filter(odd.str.contains(r"^-?[\d.]+,\d+$"))
        has = f"column {text.name!r} of {self.path} has numbers as text"
        if len(commas) and self.decimal != ".":
            raise ValueError(
                f"{has}, such as {commas[0]!r}. For decimal commas, give --decimal , and leave "
                "only numbers in the column, or convert it in a workbook. Else give --decimal ."
            )
        if 2 * len(odd) < len(text):
            example = (odd if len(odd) else text)[0]
            warnings.warn(f"{has}. One of its values is {example!r}", stacklevel=1)


def _parquet(file: File) -> pl.LazyFrame:
    return pl.scan_parquet(file.path, glob=not file.path.exists())


def _csv(file: File) -> pl.LazyFrame:
    options = {
        "header": True,
        "skip": file.header_row and file.header_row - 1,
        "decimal_separator": file.decimal,
        "encoding": file.encoding,
        "types": dict.fromkeys(file.text, "VARCHAR") or None,
        "nullstr": ["", " ", *(["NA"] if file.missing is None else file.missing)],
        "sample_size": -1,
        # Otherwise "yes" would become true, 01/02/2024 be guessed at, and "#1" be a comment.
        "auto_type_candidates": ["BIGINT", "DOUBLE", "VARCHAR"],
        "comment": "",
        "hive_partitioning": False,
    }
    options = {name: value for name, value in options.items() if value is not None}
    query = f"FROM read_csv($path, {', '.join(f'{name} = ${name}' for name in options)})"
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        rows = connection.sql(query, params=options | {"path": glob.escape(str(file.path))})
        return _tidied(pl.DataFrame(rows))


def _excel(file: File) -> pl.LazyFrame:
    layout = {"header_row": (file.header_row or 1) - 1}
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
    return f"{first.partition('error: ')[2]}. {_LAYOUT}" if "COLUMN_TYPES" in text else first


_READERS: dict[str, Callable[[File], pl.LazyFrame]] = {
    ".parquet": _parquet,
    **dict.fromkeys([".csv", ".tsv", ".txt"], _csv),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], _excel),
    ".dta": partial(_statistical, pyreadstat.read_dta),
    ".sas7bdat": partial(_statistical, pyreadstat.read_sas7bdat),
    ".xpt": partial(_statistical, pyreadstat.read_xport),
    **dict.fromkeys([".sav", ".zsav"], partial(_statistical, pyreadstat.read_sav)),
}
