"""The models that were saved in each format, and the questions whose answers were pinned beside them."""

from pathlib import Path

import polars as pl

MODELS = Path(__file__).parent / "models"
FOLDER = MODELS / "format_1"
NAMES = sorted(path.stem for path in FOLDER.glob("*.tice"))


def answers(model, rows, *, is_paper=False):
    """All that a model returns, as frames by name."""
    keys = model.groups.columns[: model.groups.columns.index("class_prior")]
    found = {"groups": model.groups, "total": model.total()}
    if keys:
        is_first = pl.struct(keys[0]).rank("dense") == 1
        found |= {"by_key": model.total(keys[0]), "compare": model.compare(is_first, ~is_first)}
    if not is_paper:
        found["draws"] = model.draws(4)
        found["posterior"] = rows.select(model.posterior()).head(300)
        found["predict"] = rows.select(model.predict()).head(300)
        found["estimate"] = rows.group_by("site").agg(model.estimate()).sort("site")
    return found


def answers_since_0_3(model, rows):
    by_row = [model.q_value(), model.predict(class_prior=0.1), model.explain()]
    more = {"summary": model.summary("site"), "by_row": rows.select(by_row).head(100)}
    return answers(model, rows) | more


def pinned(name, folder=FOLDER):
    stored = pl.read_parquet(folder / f"{name}.parquet")
    return {column.name: column[0].struct.unnest() for column in stored}
