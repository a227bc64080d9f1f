"""Turns the options that `estimate` and `review` share into a table and the library's arguments."""

from __future__ import annotations

import sys
import warnings
from argparse import Namespace
from collections.abc import Collection
from dataclasses import fields
from typing import Any

import polars as pl
import polars.selectors as cs

import polars_tice as tice
from polars_tice.cli import worklist
from polars_tice.cli.coding import as_class, as_text
from polars_tice.cli.reading import File

_NUMBERS = ("score", "effort", "weight")
_CODES = ("unit", "cluster", "cluster_strata")
_CHECKS = ("verified", "review")
_SETTINGS = ("design", "seed", "confidence", "max_bias")


def given(args: Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def data_file(args: Namespace, text: Collection[str] = ()) -> File:
    layout = given(args, "header_row", "sheet", "decimal", "encoding", "missing")
    if layout.get("header_row", 1) < 1:
        raise ValueError("--header-row counts from 1")
    return File(args.data, [*text, *given(args, "id").values()], **layout)


class Study:
    """`table` holds the labels and any checks as numbers, and `options` names its columns."""

    def __init__(self, args: Namespace, more_columns: Collection[str] = ()) -> None:
        columns = given(args, *_NUMBERS, *_CODES, *_CHECKS)
        self.options: dict[str, Any] = columns | given(args, *_SETTINGS)
        self.options["method"] = _method(args)
        self.checks: pl.DataFrame | None = None
        if args.review == "RANDOM":
            self.options["review"] = tice.RANDOM
            del columns["review"]
        if args.check_accuracy:
            self.options["check_accuracy"] = tuple(args.check_accuracy)
        if args.label_frequency:
            known = tuple(args.label_frequency)
            self.options["label_frequency"] = known if len(known) > 1 else known[0]
            if isinstance(known[0], str):
                columns["label_frequency"] = known[0]
        of_checks = [columns.pop(name) for name in _CHECKS if args.checks and name in columns]

        file = data_file(args)
        numbers = [*args.features, *given(args, *_NUMBERS).values()]
        named = [*args.labeled, *args.features, *args.by, *columns.values(), *more_columns]
        table = file.read(named, numbers)
        codes = cs.by_name([*args.by, *given(args, *_CODES).values()]) & cs.float()
        for code in table.select(codes.abs().max() > 2**53).collect():
            if code.any():
                raise ValueError(f"column {code.name!r} has too many digits. Make it text, or --id")
        labels = (as_class(table, name, args.positive) for name in dict.fromkeys(args.labeled))
        self.table = table.with_columns(labels)
        if args.checks or args.command == "review":
            if args.id is None:
                raise ValueError("a worklist needs --id, the column that identifies a row")
            worklist.require_ids(table, args.id, args.by, args.unit == args.id)
        if args.checks:
            self._join(args, of_checks if args.verified else [worklist.RESULT, *of_checks])
        elif args.verified:
            results = as_class(table, args.verified, args.positive, args.negative)
            self.table = self.table.with_columns(results)
        if "verified" in self.options and "review" not in self.options:
            warnings.warn(
                "nothing says how the checks were picked, so they count only as themselves. Keep "
                "the worklist's column review, or give --review RANDOM for a simple random sample",
                stacklevel=1,
            )

    def _join(self, args: Namespace, needed: list[str]) -> None:
        self.checks = checks = worklist.read(args.checks, self.table, args.id, needed)
        results = as_class(checks.lazy(), needed[0], args.positive, args.negative)
        found = {"verified": checks.select(results).to_series()}
        if args.review != "RANDOM" and (name := args.review or worklist.REVIEW) in checks.columns:
            found["review"] = worklist.chances(checks, name)
        counts = [(found["verified"] == value).sum() for value in (1, 0)]
        print(
            f"{args.checks} has {len(checks):,} rows: {counts[0]:,} positive, {counts[1]:,} "
            f"negative, and {found['verified'].null_count():,} without a result",
            file=sys.stderr,
        )
        # The data may have columns of the same names.
        for option, values in found.items():
            self.options[option] = name = f"{values.name} in {args.checks.name}"
            joined = as_text(self.table, args.id).replace_strict(
                checks[args.id], values, default=None
            )
            self.table = self.table.with_columns(joined.alias(name))


def _method(args: Namespace) -> tice.Forest | tice.Paper:
    method = tice.Paper if getattr(args, "method", None) == "paper" else tice.Forest
    chosen = given(
        args, *(field.name for kind in (tice.Forest, tice.Paper) for field in fields(kind))
    )
    if foreign := sorted(chosen.keys() - {field.name for field in fields(method)}):
        option = foreign[0].replace("_", "-")
        raise ValueError(f"--{option} is no option of --method {method.__name__.lower()}")
    return method(**chosen)
