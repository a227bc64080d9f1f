"""The chart of the label rate along the ranking."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import altair as alt
import polars as pl

from polars_tice._query import Column, Features
from polars_tice.options import Options, spelled_out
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

# The axis is linear over these first blocks and logarithmic after them, so that rare positives are
# not squeezed against its end.
LINEAR_BLOCKS = 4
_TICKS = [1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.1, 0.3, 1]


@spelled_out
def ceiling(
    data: object,
    labeled: Column,
    features: Features = (),
    *,
    by: Features | None = None,
    **options: Unpack[Options],
) -> Chart:
    """Draw the blocks of the ranking that the label frequency c was fitted to, and c.

    A plateau at the left is what the estimate rests on. If the rate still climbs there, the classes
    overlap or labelling isn't random. `data` and `by` are as in `estimate_groups`, and the rest as
    in `estimate`. Each of up to 24 groups gets a panel, and is fitted alone.

    Returns
    -------
    Chart
        An Altair chart.

    Examples
    --------
    >>> patients = tice.simulate_patients()
    >>> tice.plot.ceiling(patients, "diagnosed", ["age", "marker"], by="site").save("ceiling.html")
    """
    keys, found = each_group(data, labeled, features, by, options, ["fitted_blocks"])
    found = with_panels(found.unnest("fitted_blocks"), keys)
    if not found["estimate"].struct.field("n_labeled").sum():
        raise ValueError("no row is labelled, so there is no label rate to draw")
    notes = ["Steps: each block's label rate, with its interval. Dashed line: the fitted c."]
    if not keys.width:
        c = "" if found["c"][0] is None else f", c = {found['c'][0]:.3f}"
        notes.append(f"Estimate: {summary(found['estimate'][0])}{c}.")
    table = found.drop("estimate").explode("blocks", empty_as_null=True).unnest("blocks")

    tops = found["blocks"].list.get(LINEAR_BLOCKS - 1, null_on_oob=True).struct.field("end")
    linear = tops.to_frame().min().item() or 1
    ticks = [0, *(tick for tick in _TICKS if tick >= linear / 5)]
    x = alt.X(
        "start:Q",
        title="rows, from the most positive-looking",
        scale=alt.Scale(type="symlog", constant=linear, domain=[0, 1]),
        axis=alt.Axis(format=".4~%", values=ticks, labelOverlap="greedy", labelSeparation=6),
    )
    # A block of a few rows has limits far above any rate.
    highest = table.select(pl.max_horizontal("rate", "c").max()).item() or 1
    y = partial(share_channel, title="label rate", top=1.4 * highest)
    tooltip = [alt.Tooltip(f"{name}:Q", format=".3~g") for name in ("start", "end", "rate")]
    steps = alt.Chart().encode(x=x, x2="end:Q", tooltip=tooltip)
    line = alt.Chart().transform_filter("datum.start === 0")
    layers = [
        steps.mark_rect(color=COLOURS["ok"], opacity=0.18, clip=True).encode(y("low"), y2="high:Q"),
        steps.mark_rule(color=COLOURS["ok"], strokeWidth=2.5).encode(y("rate")),
        line.mark_rule(strokeDash=[6, 4], strokeWidth=1.5).encode(y("c")),
    ]
    return fitted_chart(layers, table, keys, "The label rate along the ranking", notes)
