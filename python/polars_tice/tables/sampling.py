"""Counts each group exactly, and cuts the oversized ones down while their rows stream past."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing

import polars as pl

from polars_tice._native import ROWS_PER_UNIT, RowThinner, sampling_rates
from polars_tice._query import plugin
from polars_tice.tables.layout import TOTALS, Layout
from polars_tice.tables.progress import Progress
from polars_tice.tables.spill import PART, Spill

GROUP, KEY, RATE, LABELED = "key:group", "key:", "rate:", "labeled:"
UNIT_ROWS_PER_PART = 1_000_000


def count_groups(layout: Layout, table: pl.LazyFrame) -> pl.DataFrame:
    """Each group's hash, `n_rows` and `n_labeled`, in the order of the hashes."""
    # Labels are checked as they pass, and then all codes together: 0 and -1 may lie far apart.
    by_label = table.group_by(*layout.keys, layout.label, layout.is_labeled.alias(LABELED)).len()
    counts = by_label.collect(engine="streaming").rechunk()
    counts[layout.label].unique().to_frame().select(layout.is_labeled)
    rows = pl.col("len").cast(pl.Int64)
    totals = {"n_rows": rows.sum(), "n_labeled": (rows * pl.col(LABELED)).sum()}
    return counts.group_by(layout.key().alias(GROUP)).agg(**totals).sort(GROUP)


def class_rates(counts: pl.DataFrame, most: pl.Expr) -> pl.DataFrame:
    """`counts` once for each class, with `LABELED` and the `RATE` that leaves `most` in a group."""
    sizes = counts.select("n_rows", "n_labeled", most.alias("most")).iter_rows()
    rates = pl.Series(RATE, [sampling_rates(*size) for size in sizes], pl.List(pl.Float64))
    return pl.concat(
        counts.with_columns(pl.lit(labeled).alias(LABELED), rates.list.get(int(labeled)))
        for labeled in (False, True)
    )


class Sampler:
    """Keeps about `max_rows` rows of each oversized group, the same ones in any row order."""

    def __init__(
        self, layout: Layout, table: pl.LazyFrame, counts: pl.DataFrame, progress: Progress
    ) -> None:
        self._layout = layout
        self._table = table.with_columns(layout.key().alias(GROUP))
        self._progress = progress
        self._n_rows = int(counts["n_rows"].sum())
        self._oversized = counts.filter(pl.col("n_rows") > (layout.max_rows or self._n_rows))

    def sample(self) -> Iterator[pl.DataFrame]:
        """The rows to estimate from, with their `GROUP`."""
        if self._oversized.is_empty():
            yield from self._stream("reading", self._table)
            return
        layout = self._layout
        table = self._table.with_columns(layout.is_labeled, layout.content().alias("content:"))
        rates = self._row_rates() if layout.unit is None else self._unit_rates(layout.unit)
        thinner = RowThinner(self._n_rows)
        for chunk in self._stream("sampling", table.select("content:")):
            thinner.count(chunk["content:"])

        key = _key(pl.col(layout.label) if layout.unit is None else pl.col(layout.unit))
        for chunk in self._stream("reading", table.with_columns(key)):
            found = _look_up(rates, KEY, chunk[KEY])
            rate = found[RATE]
            if rate.has_nulls():
                is_whole = ~chunk[GROUP].is_in(self._oversized[GROUP].implode())
                rate = rate.fill_null(pl.lit(is_whole.cast(pl.Float64)))
            # A unit stays labelled even if its labelled rows are dropped.
            labeled = chunk[layout.label] | found[LABELED].fill_null(value=False)
            keep = thinner.keep(chunk["content:"], rate)
            yield chunk.with_columns(labeled).drop("content:", KEY).filter(keep)

    def with_totals(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Add the true counts to the rows of sampled groups."""
        if self._oversized.is_empty():
            return rows
        groups = rows.select(self._layout.key()).to_series()
        totals = _look_up(self._oversized.select(GROUP, *TOTALS), GROUP, groups)
        return rows.hstack(totals.select(*TOTALS).rename(TOTALS))

    def _stream(self, stage: str, table: pl.LazyFrame) -> Iterator[pl.DataFrame]:
        chunks = table.collect_batches(chunk_size=self._layout.chunk_rows, engine="streaming")
        return self._progress.track(stage, chunks, self._n_rows)

    def _row_rates(self) -> pl.DataFrame:
        rates = class_rates(self._oversized, pl.lit(self._layout.max_rows))
        return rates.select(_key(pl.col(LABELED)), RATE, LABELED).sort(KEY)

    def _unit_rates(self, unit: str) -> pl.DataFrame:
        """The units to keep. It also turns the oversized groups' counts from rows into units."""
        n_parts = int(self._oversized["n_rows"].sum()) // UNIT_ROWS_PER_PART + 1
        rows = self._table.filter(pl.col(GROUP).is_in(self._oversized[GROUP].implode()))
        rows = rows.select(GROUP, _key(pl.col(unit)), self._layout.is_labeled.alias(LABELED))
        with closing(Spill(n_parts)) as spill:
            spill.add(self._stream("units", rows.with_columns((pl.col(KEY) % n_parts).alias(PART))))

            def units() -> Iterator[pl.DataFrame]:
                for part in spill.parts():
                    yield part.group_by(GROUP, KEY).agg(pl.col(LABELED).any(), pl.len())

            sums = {
                "n_rows": pl.len().cast(pl.Int64),
                "n_labeled": pl.col(LABELED).cast(pl.Int64).sum(),
                "used": pl.col("len").clip(0, ROWS_PER_UNIT).cast(pl.Int64).sum(),
            }
            partial = pl.concat(part.group_by(GROUP).agg(**sums) for part in units())
            self._oversized = partial.group_by(GROUP).sum().sort(GROUP)
            rates = class_rates(self._oversized, most_units(self._layout))
            # Rows without a unit stay, for the plugin to refuse.
            is_kept = (pl.col(KEY) / 2.0**64 <= pl.col(RATE)) | (pl.col(KEY) == _key(pl.lit(None)))
            kept = pl.concat(part.join(rates, [GROUP, LABELED]).filter(is_kept) for part in units())
        row_rate = (ROWS_PER_UNIT / pl.col("len")).clip(0, 1).alias(RATE)
        return kept.select(KEY, row_rate, LABELED).sort(KEY)


def most_units(layout: Layout) -> pl.Expr:
    """How many of a group's `n_rows` units fill a sample, if `used` of their rows are looked at."""
    return pl.lit(layout.max_rows) * pl.col("n_rows") / pl.col("used")


def _key(within_group: pl.Expr) -> pl.Expr:
    columns = pl.struct(pl.col(GROUP), within_group.alias("key:within"))
    return plugin("row_key", columns, seed=0, ids=True).alias(KEY)


def _look_up(table: pl.DataFrame, key: str, wanted: pl.Series) -> pl.DataFrame:
    """The rows of a table sorted by `key`, or nulls. A join would index it anew for each chunk."""
    places = table[key].search_sorted(wanted).clip(0, len(table) - 1)
    found = pl.select(pl.when(table[key].gather(places) == wanted).then(places)).to_series()
    return table.drop(key).select(pl.all().gather(found))
