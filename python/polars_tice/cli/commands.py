"""`estimate`, `review` and `predict`. No file is written until all of them are ready."""

from __future__ import annotations

import io
import sys
import warnings
from argparse import Namespace
from pathlib import Path

import polars as pl
import polars.selectors as cs

import polars_tice as tice
from polars_tice import report
from polars_tice.cli import worklist, writing
from polars_tice.cli.coding import as_class, as_text
from polars_tice.cli.study import Study, data_file, given
from polars_tice.model.saving import write
from polars_tice.tables.layout import own_name

# The table, and the other files to write.
Results = tuple[pl.LazyFrame, dict[Path, bytes]]
_SHOWN = ["n_rows", "n_labeled", "class_prior", "lower", "upper", "label_frequency", "status"]
PREDICTIONS_SHOWN = 20


def run(args: Namespace) -> None:
    _check_paths(args)
    _check_labels(args)
    _stage(args, f"Reading {args.data}")
    table, files = {"estimate": estimate, "review": review, "predict": predict}[args.command](args)
    if args.out:
        files[args.out] = writing.encoded(table, args.out)
    for path, content in files.items():
        write(path, content)
        print(f"Wrote {path}", file=sys.stderr)
    if not args.out:
        writing.show(table, PREDICTIONS_SHOWN if args.command == "predict" else -1)


def estimate(args: Namespace) -> Results:
    study = Study(args, [*args.strata, *args.odds_ratios])
    shape = {"by": args.by, "strata": args.strata, "pool": args.pool, "progress": args.progress}
    if len(args.labeled) > 1:
        table = tice.estimate_groups(
            study.table, args.labeled, args.features, **shape, **study.options
        )
        return (table if args.out else table[["label", *args.by, *_SHOWN]]).lazy(), {}
    model = tice.fit(study.table, args.labeled[0], args.features, **shape, **study.options)
    files = {}
    if args.save:
        model.save(saved := io.BytesIO())
        files[args.save] = saved.getvalue()
    if args.report:
        words = given(args, "title", "prior_word", "label_word")
        files[args.report] = report.page(model, **words).encode()

    if args.summary is not None:
        table = model.summary(args.summary)
    elif args.compare:
        table = _compared(model, args)
    elif args.odds_ratios:
        ratios = tice.odds_ratios(
            args.labeled[0], args.features, of=args.odds_ratios, **study.options
        )
        groups = (
            study.table.group_by(args.by).agg(ratios).sort(args.by)
            if args.by
            else study.table.select(ratios)
        )
        table = groups.explode("odds_ratios", empty_as_null=True).unnest("odds_ratios").collect()
    else:
        table = model.groups if args.out else model.groups[[*args.by, *_SHOWN]]
    return table.lazy(), files


def _compared(model: tice.Model, args: Namespace) -> pl.DataFrame:
    if not args.by:
        raise ValueError("--compare takes two values of the first --by column, and there is none")
    key = as_text(model.groups.lazy(), args.by[0])
    if unknown := set(args.compare) - set(model.groups.select(key).to_series()):
        raise ValueError(f"--compare: no group has {args.by[0]} {min(unknown)!r}")
    a, b = (key == value for value in args.compare)
    quantities = model.summary()["quantity"]
    rows = pl.concat(model.compare(a, b, of=quantity) for quantity in quantities)
    return rows.insert_column(0, quantities)


def review(args: Namespace) -> Results:
    if args.out and worklist.has_results(args.out):
        raise ValueError(f"{args.out} holds results, which would be lost. Give another --out")
    if args.id in (worklist.RESULT, worklist.REVIEW):
        raise ValueError(f"a worklist has its own column {args.id!r}. Rename the --id column")
    study = Study(args)
    _stage(args, "Picking rows")
    wanted = given(args, "n", "width", "trust_labels")
    chance = tice.review(args.labeled[0], args.features, **wanted, **study.options)
    picked = study.table.select(as_text(study.table, args.id), chance.over(args.by or True))
    rows = worklist.made(picked.drop_nulls().collect(), study.checks, args.seed or 0)
    print(f"The worklist has {len(rows):,} rows", file=sys.stderr)
    is_csv = args.out and args.out.suffix.lower() == ".csv"
    if is_csv and rows[args.id].str.contains(r"^(0\d+|\d{12,})$").any():
        warnings.warn(
            "Excel changes ids with leading zeros or many digits when it opens a CSV file. If the "
            "reviewers use it, give an --out that ends in .xlsx",
            stacklevel=1,
        )
    return rows.lazy(), {}


def predict(args: Namespace) -> Results:
    model = tice.load(args.model)
    inputs = model._inputs.with_roles("feature", "selected", "score", "unit", "by", "strata")
    plain = [column for column in inputs.columns if column.computed is None]
    kinds = {own_name(column.name): column.kind for column in plain}
    # A text file doesn't say whether 1 is a number, a code or true. The model does.
    text = [name for name, kind in kinds.items() if kind == "text"]
    table = data_file(args, text).read(kinds, numbers=kinds.keys() - text)
    flags = [as_class(table, name) > 0 for name, kind in kinds.items() if kind == "Boolean"]
    dates = cs.by_name([name for name in kinds if kinds[name] == "dates"]) & cs.string()
    retyped = cs.expand_selector(table, cs.by_name(text) - cs.string())
    texts = [as_text(table, name) for name in retyped]
    table = table.with_columns(*flags, *texts, dates.str.to_date("%Y-%m-%d"))
    _stage(args, "Scoring rows")
    return table.with_columns(model.predict(**given(args, "class_prior"))), {}


def _check_paths(args: Namespace) -> None:
    """Before the work, so that a long run doesn't end in a mistyped name."""
    if args.out and args.out.suffix.lower() not in writing.WRITERS:
        raise ValueError(f"--out {args.out} doesn't end in {', '.join(writing.WRITERS)}")
    taken = {path.resolve() for path in given(args, "data", "checks", "model").values()}
    for option, path in given(args, "out", "report", "save").items():
        if path.resolve() in taken:
            raise ValueError(f"--{option} {path} would replace another file of this command")
        if path.is_dir() or not path.parent.is_dir():
            raise ValueError(f"--{option} {path} must be a file in a folder that exists")
        taken.add(path.resolve())


def _check_labels(args: Namespace) -> None:
    asked = given(args, "save", "report", "summary", "compare", "checks", "verified")
    is_of_one = asked or args.command == "review" or getattr(args, "odds_ratios", ())
    if is_of_one and len(getattr(args, "labeled", ())) > 1:
        raise ValueError(
            "several --labeled give only the table of estimates. For checks, a report, a "
            "model or more, run the command for each label"
        )


def _stage(args: Namespace, what: str) -> None:
    if sys.stderr.isatty() if args.progress is None else args.progress:
        print(f"{what}...", file=sys.stderr)
