"""The chart of the interval as labelling is allowed to be less even."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import altair as alt
import polars as pl

from polars_tice._query import Column, Features
from polars_tice.options import Options, Settings, spelled_out
from polars_tice.plot._chart import (
    COLOURS,
    Chart,
    each_group,
    fitted_chart,
    share_channel,
    summary,
    with_panels,
)

if TYPE_CHECKING:
    from typing_extensions import Unpack


@spelled_out
def sensitivity(
    data: object,
    labeled: Column,
    features: Features = (),
    *,
    by: Features | None = None,
    **options: Unpack[Options],
) -> Chart:
    """Draw the interval for the class prior as `max_bias` grows.

    A flat band says that the result hardly depends on how evenly positives are labelled. The
    arguments are those of `ceiling`.

    Returns
    -------
    Chart
        An Altair chart.

    Examples
    --------
    >>> patients = tice.simulate_patients()
    >>> tice.plot.sensitivity(patients, "diagnosed", ["age", "marker"]).save("sensitivity.html")
    """
    Settings(options).require_forest("plot.sensitivity()")
    keys, found = each_group(data, labeled, features, by, options, ["sensitivity", "estimate"])
    notes = ["Band: the interval. Dashed line: the estimate under random labelling."]
    if not keys.width:
        notes.append(f"Estimate: {summary(found['estimate'][0])}.")
    table = with_panels(found, keys).with_columns(pl.col("estimate").struct.field("class_prior"))
    table = table.drop("estimate").explode("sensitivity", empty_as_null=True).unnest("sensitivity")

    # A group without an estimate has an interval up to 100%, which would squeeze the others.
    reach = table.select(pl.col("upper").filter(pl.col("class_prior").is_not_null()).max()).item()
    y = partial(share_channel, title="share of positives", top=1.1 * (reach or 1))
    x = alt.X(
        "max_bias:Q",
        title="max_bias (1 is random labelling)",
        scale=alt.Scale(type="log", nice=False),
        axis=alt.Axis(values=table["max_bias"].drop_nulls().unique().sort().to_list(), format="~g"),
    )
    tooltip = [alt.Tooltip(f"{name}:Q", format=".3~g") for name in ("max_bias", "lower", "upper")]
    base, colour = alt.Chart().encode(x=x), COLOURS["ok"]
    limit = base.mark_line(color=colour, point={"color": colour}, clip=True).encode(tooltip=tooltip)
    layers = [
        base.mark_area(color=colour, opacity=0.18, clip=True).encode(y("lower"), y2="upper:Q"),
        limit.encode(y("lower")),
        limit.encode(y("upper")),
        base.mark_line(color="black", strokeDash=[6, 4], strokeWidth=1.5).encode(y("class_prior")),
    ]
    return fitted_chart(layers, table, keys, "The interval if labelling isn't random", notes)
