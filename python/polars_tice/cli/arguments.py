"""The command's options and help. One that is left out gets the library's default."""

from __future__ import annotations

import argparse
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from polars_tice import __version__

_STUDY = "visits.csv --labeled diagnosed --features age bmi --by site"
_EXAMPLES = {
    "estimate": [
        f"{_STUDY} --out sites.xlsx --report sites.html --save sites.tice",
        f"{_STUDY} --id patient --checks charts.xlsx --positive yes",
        "visits.csv --labeled diagnosed --label-frequency 0.5 0.7",
    ],
    "review": [
        f"{_STUDY} --id patient --n 100 --out charts.xlsx",
        f"{_STUDY} --id patient --n 50 --checks charts.xlsx --out more.xlsx",
    ],
    "predict": ["sites.tice tomorrow.parquet --out scored.parquet"],
}
_COLUMN: dict[str, Any] = {"metavar": "COLUMN"}
_COLUMNS: dict[str, Any] = {"metavar": "COLUMN", "nargs": "+", "action": "extend", "default": []}
_VALUES: dict[str, Any] = {**_COLUMNS, "metavar": "VALUE"}
_FILE: dict[str, Any] = {"metavar": "FILE", "type": Path}
_NUMBER: dict[str, Any] = {"metavar": "X", "type": float}
_COUNT: dict[str, Any] = {"metavar": "N", "type": int}
_SWITCH: dict[str, Any] = {"action": argparse.BooleanOptionalAction}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}. See {self.prog} --help\n")


def parser() -> argparse.ArgumentParser:
    def help_of(about: str, *names: str) -> dict[str, Any]:
        lines = [f"  polars-tice {name} {line}" for name in names for line in _EXAMPLES[name]]
        return {
            "description": about,
            "epilog": "\n".join(["examples:", *lines]),
            "formatter_class": partial(argparse.RawDescriptionHelpFormatter, max_help_position=32),
            "allow_abbrev": False,
        }

    about = "Estimate the true share of positives, where only some of them are labelled."
    top = _Parser(prog="polars-tice", **help_of(about, *_EXAMPLES))
    top.add_argument("--version", action="version", version=f"polars-tice {__version__}")
    commands = top.add_subparsers(dest="command", required=True)
    for name, about, add_options in (
        ("estimate", "Estimate each group's share of positives.", _estimate),
        ("review", "Pick the rows to check, and write them as a worklist.", _review),
        ("predict", "Give each new row its chance of being positive.", _predict),
    ):
        usage = f"%(prog)s {'MODEL ' * (name == 'predict')}DATA [options]"
        add_options(commands.add_parser(name, help=about, usage=usage, **help_of(about, name)))
    return top


def _estimate(command: argparse.ArgumentParser) -> None:
    _study(command)
    add = command.add_argument_group("groups").add_argument
    add("--strata", **_COLUMNS, help="what labelling depends on")
    add("--pool", **_SWITCH, default=True, help="let groups learn from one another (they do)")

    add = command.add_argument_group("more results").add_argument
    add("--save", **_FILE, help="the model, for predict")
    add("--report", **_FILE, help="an HTML page with tables, charts and a methods paragraph")
    add("--title", metavar="TEXT", help="the report's heading")
    add("--prior-word", metavar="WORD", help="what the report estimates, such as prevalence")
    add("--label-word", metavar="WORD", help="what a labelled row is, such as diagnosed")

    group = command.add_argument_group("another table, in place of the groups")
    add = group.add_mutually_exclusive_group().add_argument
    add("--summary", **_COLUMN, nargs="*", help="every quantity, overall or by some of --by")
    add("--compare", nargs=2, metavar=("A", "B"), help="two values of the first --by column")
    add("--odds-ratios", **_COLUMNS, help="regress the true class on these; it needs checks")

    add = command.add_argument_group("TIcE as published, without an interval").add_argument
    add("--method", choices=["forest", "paper"], help="paper takes the options below (forest)")
    add("--k", **_NUMBER, help="how strongly a split favours large subsets")
    add("--delta", **_NUMBER, help="the chance that a bound is wrong")
    add("--iterations", **_COUNT, help="how often the search runs")
    add("--max-splits", **_COUNT, help="the most splits in one search")
    add("--min-rows", **_COUNT, help="smaller subsets give no bound")
    add("--most-promising", **_SWITCH, help="read only the best subset of the tree rows")
    add("--folds", type=_number_or_column, help="a count, or a column of folds")


def _review(command: argparse.ArgumentParser) -> None:
    _study(command)
    group = command.add_argument_group("the worklist")
    add = group.add_mutually_exclusive_group().add_argument
    add("--n", **_COUNT, help="the most rows to pick in each group (200)")
    add("--width", **_NUMBER, help="pick as many as an interval this wide needs, such as 0.05")
    group.add_argument("--trust-labels", **_SWITCH, help="pick no labelled rows (some are picked)")


def _predict(command: argparse.ArgumentParser) -> None:
    command.add_argument("model", metavar="MODEL", type=Path, help="what estimate --save wrote")
    _files(command)
    command.add_argument("--class-prior", **_NUMBER, help="the new rows' share of positives")


def _files(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    formats = "parquet (a file, a glob or a folder), CSV, Excel, Stata, SAS or SPSS"
    add("data", metavar="DATA", type=Path, help=formats)
    add("--out", **_FILE, help=".csv, .xlsx or .parquet; without it, the table is printed")
    add("--id", **_COLUMN, help="what identifies a row; it is read as text")
    add("--progress", **_SWITCH, help="show progress (in a terminal)")

    add = command.add_argument_group("how DATA is laid out").add_argument
    add("--header-row", **_COUNT, help="the row with the column names, if a title is above it")
    add("--sheet", metavar="NAME", help="the sheet of a workbook (the first)")
    add("--decimal", choices=".,", metavar="MARK", help="a CSV file's decimal mark: . or ,")
    add("--encoding", choices=["utf-8", "utf-16", "latin-1"], help="a CSV file's (utf-8)")
    add("--missing", metavar="TEXT", nargs="*", help="a CSV file's marks for no value (NA)")


def _study(command: argparse.ArgumentParser) -> None:
    _files(command)
    add = command.add_argument_group("columns").add_argument
    add("--labeled", **_COLUMNS, required=True, help="marks the known positives with 1 or true")
    add("--positive", **_VALUES, help="what else means a label or a positive result, such as yes")
    add("--features", **_COLUMNS, help="what tells positives from negatives")
    add("--by", **_COLUMNS, help="what makes the groups")
    add("--unit", **_COLUMN, help="whose row it is, if a person has several")
    add("--score", **_COLUMN, help="a ranking from a model that never saw these rows")
    add("--effort", **_COLUMN, help="what the chance of a label grows with, such as visits")
    add("--weight", **_COLUMN, help="survey weights")
    add("--cluster", **_COLUMN, help="a survey's primary sampling units")
    add("--cluster-strata", **_COLUMN, help="the design strata that they are nested in")

    add = command.add_argument_group("checks").add_argument
    add("--checks", **_FILE, help="a worklist with its results filled in; it needs --id")
    add("--verified", **_COLUMN, help="the results, in DATA or in --checks (there: result)")
    add("--review", **_COLUMN, help="their chances of a pick, or RANDOM for a simple random sample")
    add("--negative", **_VALUES, help="the negative results, if there are several words for them")
    add("--check-accuracy", nargs=2, type=float, metavar=("SENS", "SPEC"), help="if it can err")

    add = command.add_argument_group("assumptions").add_argument
    known = "if it is known: a share, LOW HIGH, or a column"
    add("--label-frequency", nargs="+", metavar="C", type=_number_or_column, help=known)
    add("--max-bias", **_NUMBER, help="how many times less likely a label may be (3)")
    add("--design", choices=["single", "case_control"], help="the latter: labels came apart")
    add("--confidence", **_NUMBER, help="the level of the intervals (0.95)")
    add("--seed", **_COUNT, help="the same rows and seed give the same result (0)")
    add("--max-rows", **_COUNT, help="trees grow on a sample of about this many rows")


def _number_or_column(text: str) -> float | str:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text
