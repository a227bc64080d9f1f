"""What the charts share. Users' text enters a chart only through `assembled`.

Altair writes a chart's JSON into a script element as it is, where a "<" could end the script. So
no text holds one until Vega, which draws it as text, has put it back.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from datetime import datetime, time
from typing import Any, TypeAlias

import altair as alt
import polars as pl
import polars.selectors as cs

from polars_tice._frames import Source
from polars_tice._query import Column, Features, Query, as_expression, flatten

Chart: TypeAlias = alt.LayerChart | alt.FacetChart

WIDTH = 560
PANEL_WIDTH = 270
MOST_PANELS = 24
# Okabe and Ito's colours, which stay apart for colour-blind readers. Grey is for no estimate.
COLOURS = {
    "ok": "#0072b2",
    "verified": "#009e73",
    "partly_verified": "#66c5ab",
    "given": "#332288",
    "borrowed": "#56b4e9",
    "no_plateau": "#e69f00",
    "upper_bound": "#e69f00",
    "all_labeled": "#000000",
    "possible_leak": "#d55e00",
    "incomplete_strata": "#cc79a7",
    "not_a_mix": "#f0e442",
    "no_signal": "#8c8c8c",
    "too_few_labels": "#adadad",
    "no_labels": "#cfcfcf",
    "no_rows": "#cfcfcf",
}


def assembled(
    layers: Sequence[alt.Chart],
    table: pl.DataFrame,
    *,
    title: str,
    notes: list[str],
    width: int,
    height: int,
) -> Chart:
    """The layers over `table`, once for each value of its column `panel` if it has that."""
    risky = [name for name in table.select(cs.string()).columns if _has_bracket(table[name])]
    escaped = table.with_columns(pl.col(risky).str.replace_many(["%", "<"], ["%25", "%3C"]))
    data = alt.InlineData(values=[])
    chart: Any = alt.LayerChart(data=data, layer=list(layers), width=width, height=height)
    if "panel" in table.columns:
        header = alt.Header(
            labelExpr="split(datum.value, '\\n')",
            labelFontSize=11,
            labelLimit=width,
            labelPadding=4,
        )
        order = alt.EncodingSortField("panel_order", op="min")
        panels = alt.Facet("panel:N", title=None, sort=order, header=header)
        chart = chart.facet(panels, columns=max(3 * PANEL_WIDTH // width, 1))
    for name in risky:
        restored = f"replace(replace(datum.{name}, /%3C/g, '\\u003c'), /%25/g, '%')"
        chart = chart.transform_calculate(**{name: restored})
    text: Any = alt.ExprRef(json.dumps(title).replace("<", "\\u003c")) if "<" in title else title
    heading = alt.Title(text, subtitle=notes, anchor="start", offset=12)
    chart = chart.properties(title=heading)
    # Altair would validate every row again at each step above.
    chart.data.values = escaped.with_columns(cs.float().fill_nan(None)).to_dicts()
    return chart  # type: ignore[no-any-return]


def fitted_chart(
    layers: Sequence[alt.Chart],
    table: pl.DataFrame,
    keys: pl.DataFrame,
    title: str,
    notes: list[str],
) -> Chart:
    """One large panel, or a small one for each group."""
    width, height = (PANEL_WIDTH, 170) if keys.width else (WIDTH, 300)
    title = by_keys(title, keys)
    return assembled(layers, table, title=title, notes=notes, width=width, height=height)


def share_channel(field: str, title: str, top: float, along: str = "y") -> Any:
    """A position on an axis of percentages."""
    scale, axis = alt.Scale(domain=[0, min(top, 1)]), alt.Axis(format="%", tickCount=5)
    return (alt.Y if along == "y" else alt.X)(f"{field}:Q", title=title, scale=scale, axis=axis)


def by_keys(title: str, keys: pl.DataFrame) -> str:
    return f"{title}, by {' and '.join(keys.columns)}" if keys.width else title


def names_of(keys: pl.DataFrame) -> pl.Series:
    names = [", ".join(map(_shown, row)) for row in keys.iter_rows()]
    return pl.Series(names, dtype=pl.String)


def each_group(
    data: object,
    labeled: Column,
    features: Features,
    by: Features | None,
    options: Mapping[str, Any],
    functions: list[str],
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The sorted keys, and the plugin's `functions` of each group alone."""
    query = Query(labeled, [features], options)
    if query.has_many_labels:
        raise ValueError("a chart shows one label. Give its name as labeled")
    keys = [as_expression("by", key) for key in flatten([] if by is None else [by])]
    source = Source(data, verbatim=[labeled, keys, *options.values()])
    rows = source.scan([*(key.name.prefix("by:") for key in keys), *query.columns()])
    # A key may have any name.
    results = pl.struct(query.per_group(function) for function in functions).alias(":results")
    found = (rows.group_by(keys).agg(results) if keys else rows.select(results)).collect()
    if found.width > 1:
        found = found.sort(cs.exclude(":results"), nulls_last=True)
    if len(found) > MOST_PANELS:
        raise ValueError(
            f"by= makes {len(found):,} groups, and up to {MOST_PANELS} are drawn. Filter the rows"
        )
    return found.drop(":results"), found[":results"].struct.unnest()


def with_panels(found: pl.DataFrame, keys: pl.DataFrame) -> pl.DataFrame:
    """Gives each group a panel, headed by its keys and what its column `estimate` says."""
    if not keys.width:
        return found
    heads = map("{}\n{}".format, names_of(keys), map(summary, found["estimate"]))
    panel = pl.Series(list(heads), dtype=pl.String)
    return found.with_columns(panel=panel, panel_order=pl.int_range(pl.len()))


def summary(estimate: Mapping[str, Any]) -> str:
    prior = estimate["class_prior"]
    return estimate["status"] if prior is None else f"{100 * prior:.3g}%, {estimate['status']}"


def _shown(value: object) -> str:
    # pandas and `dt.truncate` keep days as datetimes.
    if isinstance(value, datetime) and value.time() == time.min:
        value = value.date()
    return "null" if value is None else str(value)


def _has_bracket(text: pl.Series) -> bool:
    return text.str.contains("<", literal=True).any()
