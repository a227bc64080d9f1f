"""The chart of many groups' estimates."""

from __future__ import annotations

from typing import Any

import altair as alt
import polars as pl
import polars.selectors as cs

from polars_tice._frames import collected
from polars_tice._frames.pandas import is_pandas
from polars_tice.plot._chart import (
    COLOURS,
    MOST_PANELS,
    PANEL_WIDTH,
    WIDTH,
    Chart,
    assembled,
    by_keys,
    names_of,
    share_channel,
)

MOST_NAMED_GROUPS = 50
MOST_DRAWN_GROUPS = 1_000
_NEEDED = ["class_prior", "lower", "upper", "n_rows", "status"]
_FIELDS = [
    *_NEEDED,
    *("label_frequency", "unlabeled_prior", "hidden_positives", "labeled_share"),
    *("n_labeled", "n_independent", "n_checked"),
]


def groups(result: object) -> Chart:
    """Draw each group's labelled share, estimate, interval and status.

    Dates, numbers and enums keep their order, and other groups are sorted by their estimates. Up to
    50 are named, and a tooltip names more. A second key gets a panel for each of up to 24 values.

    Parameters
    ----------
    result
        What `estimate_groups` returns, or a frame of keys and `estimate` structs.

    Returns
    -------
    Chart
        An Altair chart.

    Examples
    --------
    >>> patients = tice.simulate_patients()
    >>> found = tice.estimate_groups(patients, "diagnosed", ["age", "marker"], by="site")
    >>> tice.plot.groups(found).save("sites.html")
    """
    keys, fields = _split(result)
    first = keys.dtypes[0] if keys.width else pl.String()
    is_trend = first.is_numeric() or first.is_temporal()
    is_ordered = is_trend or first == pl.Enum
    table = _placed(keys, fields, is_ordered)
    notes = ["Dot: estimate. Line: interval. Black tick: labelled share."]
    if len(table) > MOST_DRAWN_GROUPS:
        stride = -(-len(table) // MOST_DRAWN_GROUPS)
        notes.append(f"One in {stride} of {len(table):,} groups is drawn.")
        table = table.gather_every(stride)

    # A group without an estimate has an interval up to 100%, which would squeeze the others.
    estimated = table.filter(pl.col("class_prior").is_not_null())
    reach = estimated.select(pl.max_horizontal("upper", "class_prior", "labelled").max()).item()
    if reach and len(estimated) < len(table):
        notes.append("A line without a dot has no estimate, and may run off the chart.")
    top = 1.03 * (reach or 1)

    n_places = max(table["group"].n_unique(), 1)
    is_crowded = n_places > MOST_NAMED_GROUPS
    place: dict[str, Any] = {"field": "group", "type": "ordinal", "title": None}
    place["sort"] = {"field": "order", "op": "min"}
    width = PANEL_WIDTH if "panel" in table.columns and not is_crowded else WIDTH
    if is_trend or is_crowded:
        along, across, height = "y", "x", 160 if "panel" in table.columns else 320
        place["axis"] = {"labelAngle": 0, "labelOverlap": True, "labelSeparation": 8}
        place["axis"] |= {"ticks": not is_crowded, "labels": is_ordered}
        place["title"] = None if is_ordered else "groups, by estimate"
        size = min(max(width / n_places / 8, 0.25), 1.0)
    else:
        along, across, height, size = "x", "y", 20 * n_places, 1.0

    def at(field: str) -> dict[str, Any]:
        return {across: place, along: share_channel(field, "share of positives", top, along)}

    statuses = [status for status in COLOURS if status in table["status"]]
    scale = alt.Scale(domain=list(COLOURS), range=list(COLOURS.values()))
    shares = [alt.Tooltip(f"{field}:Q", format=".3~g") for field in ("labelled", *_NEEDED[:3])]
    base = alt.Chart().encode(tooltip=["group:N", "status:N", "n_rows:Q", *shares])
    coloured = base.encode(
        color=alt.Color("status:N", scale=scale, legend=alt.Legend(values=statuses))
    )
    interval = coloured.mark_rule(strokeWidth=2.5 * size, opacity=0.6, clip=True)
    tick = base.mark_tick(color="black", thickness=1.5, size=10 * size, clip=True)
    layers = [
        interval.encode(**at("lower"), **{f"{along}2": "upper:Q"}),
        tick.encode(**at("labelled")),
        coloured.mark_circle(size=55 * size, opacity=1).encode(**at("class_prior")),
    ]
    title = by_keys("Estimated share of positives", keys)
    return assembled(layers, table, title=title, notes=notes, width=width, height=height)


def _split(given: Any) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The keys and the estimate's fields. If keys come first, what follows the fields was added."""
    has_index = is_pandas(given) and any(name is not None for name in given.index.names)
    fields = result = collected(given.reset_index() if has_index else given)
    is_field = [name in _FIELDS for name in result.columns]
    for column in result:
        if isinstance(column.dtype, pl.Struct) and "class_prior" in column.dtype.to_schema():
            fields = column.struct.unnest()
            is_field = [name == column.name for name in result.columns]
            break
    if missing := [name for name in _NEEDED if name not in fields.columns]:
        raise ValueError(f"result lacks {missing}. Pass what estimate_groups or estimate returns")
    keys = list(range(is_field.index(True)))
    if not keys and len(result) > 1:
        keys = [at for at in range(result.width) if not is_field[at]]
    # New rows have no labels, and a CSV file doesn't say what type an empty column has.
    labelled = pl.col("labeled_share") if "labeled_share" in fields.columns else pl.lit(None)
    shares = pl.col("class_prior", "lower", "upper").cast(pl.Float64)
    return result.select(cs.by_index(keys)), fields.select(
        shares, "n_rows", "status", labelled=labelled.cast(pl.Float64)
    )


def _placed(keys: pl.DataFrame, fields: pl.DataFrame, is_ordered: bool) -> pl.DataFrame:
    """The fields in order, with the `group` and the `panel` that each row is drawn at."""
    if not keys.width:
        fields = fields.with_columns(group=pl.lit("all rows"))
    elif (
        keys.width > 1 and len(keys) <= MOST_DRAWN_GROUPS and keys[:, 1:].n_unique() <= MOST_PANELS
    ):
        others = keys[:, 1:]
        fields = fields.with_columns(
            group=names_of(keys[:, :1]), panel=names_of(others), panel_order=_ranks(others)
        )
    else:
        fields = fields.with_columns(group=names_of(keys))
    repeat = pl.int_range(1, pl.len() + 1).over(
        pl.struct(cs.by_name("group", "panel", require_all=False))
    )
    distinct = pl.when(repeat > 1).then(pl.format("{} ({})", "group", repeat)).otherwise("group")
    fields = fields.with_columns(group=distinct)
    if is_ordered:
        return fields.with_columns(order=_ranks(keys)).sort("order")
    typical = pl.col("class_prior", "labelled").mean().over("group")
    fields = fields.sort(typical, "group", descending=True, nulls_last=True)
    return fields.with_columns(order=pl.int_range(pl.len()))


def _ranks(keys: pl.DataFrame) -> pl.Series:
    columns = [pl.nth(index).alias(str(index)) for index in range(keys.width)]
    return keys.select(pl.arg_sort_by(columns, nulls_last=True).arg_sort()).to_series()
