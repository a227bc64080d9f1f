"""Altair charts of estimates. Users' names and values enter a chart only as data or as titles."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import polars as pl

from polars_tice._extras import needs_extra
from polars_tice._frames import Source
from polars_tice._query import Column, Features, Query, is_labeled
from polars_tice.options import Forest, Options

with needs_extra("plot"):
    import altair as alt

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["ceiling", "groups"]

_WIDTH = 560
_MOST_NAMED_GROUPS = 50
_MOST_DRAWN_GROUPS = 1_000
_MOST_STEPS = 20
_HEAD = 0.92
# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = {
    "ok": "#0072b2",
    "upper_bound": "#e69f00",
    "all_labeled": "#009e73",
    "possible_leak": "#d55e00",
    "incomplete_strata": "#cc79a7",
    "no_signal": "#8c8c8c",
    "too_few_labels": "#b5b5b5",
    "no_labels": "#d9d9d9",
}
_NEEDED = ["class_prior", "lower", "upper", "n_rows", "n_labeled", "status"]
_FIELDS = [*_NEEDED, "label_frequency", "unlabeled_prior", "hidden_positives"]


def groups(result: pl.DataFrame) -> alt.LayerChart:
    """Draw each group's labelled share, estimate, interval and status.

    Up to 50 groups get a named row each. More stand side by side in the order of their estimates,
    and a tooltip names them.

    Parameters
    ----------
    result
        What `estimate_groups` returns, or a frame of keys and `estimate` structs.

    Examples
    --------
    >>> patients = tice.simulate_patients()
    >>> found = tice.estimate_groups(patients, "diagnosed", ["age", "marker"], by="site")
    >>> tice.plot.groups(found).save("sites.html")
    """
    table = _group_table(Source(result).scan([pl.all()]).collect())
    note = "Dot: estimate. Line: interval. Black tick: labelled share."
    if len(table) > _MOST_DRAWN_GROUPS:
        stride = -(-len(table) // _MOST_DRAWN_GROUPS)
        note += f" One in {stride} of {len(table):,} groups is drawn."
        table = table.gather_every(stride)
    is_named = len(table) <= _MOST_NAMED_GROUPS
    along, across = ("x", "y") if is_named else ("y", "x")
    place: dict[str, Any] = {"field": "group", "type": "nominal", "sort": None, "title": None}
    if not is_named:
        place |= {"title": "groups, by estimate", "axis": {"labels": False, "ticks": False}}
    value = {"type": "quantitative", "title": "share of positives", "axis": {"format": "%"}}

    def at(field: str) -> dict[str, Any]:
        return {across: place, along: {"field": field, **value}}

    statuses = [status for status in _COLOURS if status in table["status"]]
    scale = alt.Scale(domain=statuses, range=[_COLOURS[status] for status in statuses])
    shares = [alt.Tooltip(f"{field}:Q", format=".3f") for field in ("labelled", *_NEEDED[:3])]
    base = alt.Chart(_inline(table)).encode(tooltip=["group:N", "status:N", "n_rows:Q", *shares])
    coloured = base.encode(color=alt.Color("status:N", scale=scale))
    size = 1.0 if is_named else min(max(100 / len(table), 0.25), 1.0)
    interval = coloured.mark_rule(strokeWidth=2.5 * size, opacity=0.55)
    layers = [
        interval.encode(**at("lower"), **{f"{along}2": "upper:Q"}),
        base.mark_tick(color="black", thickness=1.5, size=10 * size).encode(**at("labelled")),
        coloured.mark_circle(size=55 * size, opacity=1).encode(**at("class_prior")),
    ]
    title = alt.Title("Estimated share of positives", subtitle=note, anchor="start")
    height = 20 * max(len(table), 1) if is_named else 340
    return alt.LayerChart(
        layer=layers, title=title, width=_WIDTH if is_named else 760, height=height
    )


def ceiling(
    data: object, labeled: Column, features: Features = (), **options: Unpack[Options]
) -> alt.LayerChart:
    """Draw the label rate along the ranking, with the fitted label frequency c.

    A plateau at the left is what the estimate rests on. If the rate still climbs there, the
    classes overlap and the estimate is an upper bound. The arguments are those of
    `estimate_groups`, for one group.

    Examples
    --------
    >>> patients = tice.simulate_patients()
    >>> tice.plot.ceiling(patients, "diagnosed", ["age", "marker"]).save("ceiling.html")
    """
    query = Query(labeled, [features], options)
    # Paper has no ranking of its own.
    is_forest = isinstance(query.settings.method, Forest)
    ranker = query if is_forest else Query(labeled, query.features, {"seed": query.settings.seed})
    rows = (
        Source(data)
        .scan(query.columns())
        .select(
            estimate=query.per_group("estimate"),
            labeled=is_labeled(query.roles["label"]),
            score=ranker.per_row("score") if query.features else query.roles["score"],
            unit=query.roles.get("unit", pl.int_range(pl.len())),
        )
        .collect()
    )
    if not rows["labeled"].any():
        raise ValueError("no row is labelled, so there is no label rate to draw")
    found = rows["estimate"][0]
    units = rows.group_by("unit").agg(
        pl.col("labeled").any(), pl.col("score").fill_nan(None).mean()
    )
    steps = _steps(units, query.settings.z)

    x = alt.X(
        "start:Q",
        title="rows, from the most positive-looking",
        axis=alt.Axis(format="%", tickCount=8),
    )
    y = alt.Y("rate:Q", title="label rate", axis=alt.Axis(format="%"))
    base = alt.Chart(_inline(steps)).encode(x=x, x2="end:Q")
    layers = [
        base.mark_rect(color=_COLOURS["ok"], opacity=0.18).encode(y="low:Q", y2="high:Q"),
        base.mark_rule(color=_COLOURS["ok"], strokeWidth=2.5).encode(y=y),
    ]
    note = f"Status: {found['status']}."
    if found["class_prior"] is not None:
        c = found["n_labeled"] / (found["n_labeled"] + found["hidden_positives"])
        note += f" Class prior {found['class_prior']:.3f}. Dashed line: the fitted c = {c:.3f}."
        line = alt.Chart(_inline(pl.DataFrame({"rate": [c]})))
        layers.append(line.mark_rule(strokeDash=[6, 4], strokeWidth=1.5).encode(y=y))
    title = alt.Title("Does the label rate level off at the top?", subtitle=note, anchor="start")
    return alt.LayerChart(layer=layers, title=title, width=_WIDTH, height=300)


def _group_table(result: pl.DataFrame) -> pl.DataFrame:
    nested = [
        name
        for name, dtype in result.schema.items()
        if isinstance(dtype, pl.Struct) and "class_prior" in dtype.to_schema()
    ]
    result = result.unnest(nested[:1])
    if missing := [name for name in _NEEDED if name not in result.columns]:
        raise ValueError(f"result lacks {missing}. Pass what estimate_groups or estimate returns")
    # Keys come first. What follows the estimate was added to it.
    first_field = min(result.columns.index(name) for name in _FIELDS if name in result.columns)
    names = [", ".join(map(str, keys)) for keys in result[:, :first_field].iter_rows()]
    group = pl.lit(pl.Series(names or ["all rows"] * len(result), dtype=pl.String))
    table = result.select(*_NEEDED, group=group, labelled=pl.col("n_labeled") / pl.col("n_rows"))
    repeat = pl.int_range(1, pl.len() + 1).over("group")
    distinct = pl.when(repeat > 1).then(pl.format("{} ({})", "group", repeat)).otherwise("group")
    return table.with_columns(group=distinct).sort(
        "class_prior", "labelled", "group", descending=True, nulls_last=True
    )


def _steps(units: pl.DataFrame, z: float) -> pl.DataFrame:
    """Stretches of the ranking with about as many labels each. Tied scores stay together."""
    ties = units.group_by("score").agg(rows=pl.len(), labels=pl.col("labeled").sum())
    rows, labels = pl.col("rows").cast(pl.Float64), pl.col("labels").cast(pl.Float64)
    n_steps = (labels.sum().sqrt() / 2.5).floor().clip(3, _MOST_STEPS)
    share_before = (labels.cum_sum() - labels) / labels.sum()
    # The last labels are cut up by rows, or one step would hide how far the rate falls.
    tail_rows = rows * (share_before > _HEAD)
    tail = -1 - ((tail_rows.cum_sum() - rows) / tail_rows.sum() * 5).floor()
    step = (
        pl.when(tail_rows > 0)
        .then(tail)
        .otherwise((share_before / _HEAD * n_steps).floor().clip(0, n_steps - 1))
    )
    steps = ties.sort("score", descending=True, nulls_last=True).group_by(
        step=step, maintain_order=True
    )
    # Agresti and Coull's interval.
    centre = (labels + z**2 / 2) / (rows + z**2)
    margin = z * (centre * (1 - centre) / (rows + z**2)).sqrt()
    shown = steps.agg(rows.sum(), labels.sum()).select(
        start=(rows.cum_sum() - rows) / rows.sum(),
        end=rows.cum_sum() / rows.sum(),
        rate=labels / rows,
        low=(centre - margin).clip(0, 1),
        high=(centre + margin).clip(0, 1),
        before=share_before,
    )
    # Rare positives would be squeezed against the axis.
    reach = 3 * pl.col("start").filter(pl.col("before") <= _HEAD).max()
    reach = pl.max_horizontal(reach, 3 * pl.col("end").first()).clip(0, 1)
    return shown.with_columns(pl.col("end").clip(0, reach)).filter(pl.col("start") < pl.col("end"))


def _inline(table: pl.DataFrame) -> alt.InlineData:
    return alt.InlineData(values=table.fill_nan(None).to_dicts())
