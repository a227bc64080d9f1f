"""A model as one HTML page, which needs no network and no script, and holds no rows."""

from __future__ import annotations

import math
import os
from collections import Counter
from enum import Enum
from typing import TYPE_CHECKING, Any

from polars_tice._extras import needs_extra
from polars_tice.model import saving

with needs_extra("cli"):
    import jinja2

if TYPE_CHECKING:
    from polars_tice.model import Model

MOST_LISTED_GROUPS = 1_000
MOST_NAMED_GROUPS = 30


def write(model: Model, path: str | os.PathLike[str], **words: str) -> None:
    """Write `page`. If that fails, a file that was at the path stays whole."""
    saving.write(path, page(model, **words).encode())


def page(
    model: Model,
    *,
    title: str | None = None,
    prior_word: str = "share of positives",
    label_word: str = "labelled",
) -> str:
    """The templates hold every sentence, and escape all that is filled in."""
    info, total = model.info, model.total().row(0, named=True)
    by, overall = info["by"], model.summary()
    step = max(math.ceil(len(model.groups) / MOST_LISTED_GROUPS), 1)
    groups = model.groups.gather_every(step).to_dicts()
    frequencies = model.summary(by).filter(quantity="label_frequency").gather_every(step)

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"percent": _percent, "count": _count, "shown": _shown}
    return templates.get_template("page.html").render(
        title=title or f"Estimated {prior_word}",
        prior=prior_word,
        labelled=label_word,
        info=info,
        by=by,
        options={name: value for name, value in info["options"].items() if value is not None},
        total=total,
        overall={row["quantity"]: row for row in overall.to_dicts()},
        groups=groups,
        n_groups=len(model.groups),
        step=step,
        n_unestimated=model.groups["class_prior"].null_count(),
        statuses=Counter(model.groups["status"]),
        prior_chart=_chart(groups, by, "class_prior"),
        frequency_chart=_chart(frequencies.to_dicts(), by, "estimate"),
    )


def _chart(rows: list[dict[str, Any]], by: list[str], field: str) -> dict[str, Any] | None:
    """The groups that have an estimate, with positions as percentages of the axis."""
    rows = [row for row in rows if row[field] is not None]
    if not rows:
        return None
    is_crowded = len(rows) > MOST_NAMED_GROUPS
    if is_crowded:
        rows.sort(key=lambda row: -row[field])
    highest = max(row["upper"] or row[field] for row in rows) or 1
    # The least round step that reaches the highest limit in five.
    steps = (unit * 10.0 ** math.floor(math.log10(highest / 5)) for unit in (1, 2, 5, 10))
    step = next(step for step in steps if 5 * step >= highest)
    ticks = [step * at for at in range(math.ceil(highest / step - 1e-9) + 1)]
    names = {"estimate": field, "lower": "lower", "upper": "upper", "tick": "labeled_share"}
    marks = [
        {"name": ", ".join(_shown(row[key]) for key in by) or "All", "status": row["status"]}
        | {
            mark: f"{100 * row[name] / ticks[-1]:.2f}%"
            for mark, name in names.items()
            if row.get(name) is not None
        }
        for row in rows
    ]
    return {
        "marks": marks,
        "ticks": [f"{100 * tick:.6g}%" for tick in ticks],
        "is_crowded": is_crowded,
    }


def _percent(share: float | None) -> str:
    """With at least two significant digits."""
    if share is None:
        return "\N{EN DASH}"
    return f"{share:.{max(1, -1 - math.floor(math.log10(share))) if share > 1e-9 else 1}%}"


def _count(number: float | None) -> str:
    return "\N{EN DASH}" if number is None else f"{number:,.0f}"


def _shown(value: object) -> str:
    if isinstance(value, (list, tuple)):
        return ", ".join(map(_shown, value))
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, Enum):
        return repr(value)
    return "(missing)" if value is None else str(value)
