"""What holds for any frame and any options. `--hypothesis-profile long` runs these at length."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from simulated import X, repeated

import polars_tice as tice

WHOLE = [pl.Int8, pl.Int64, pl.Int128, pl.UInt8, pl.UInt64, pl.Date, pl.Time, pl.Decimal(20, 2)]
WHOLE += [
    pl.Datetime("ms"),
    pl.Datetime("ns", "America/Lima"),
    pl.Duration("ms"),
    pl.Duration("ns"),
]
ODD = [np.nan, np.inf, -np.inf, -0.0, 5e-324, 1.7e308, -1.7e308, 2.0**62, -(2.0**62), 2.0**31 - 1]


@st.composite
def columns(draw, signal, rng, nested=True):
    values = (signal * draw(st.sampled_from([0, 3, 50])) + rng.normal(size=len(signal))) * draw(
        st.sampled_from([0, 1, 30])
    )
    odd = draw(st.lists(st.sampled_from(ODD), max_size=3))
    if odd:
        values = np.where(
            rng.random(len(values)) < draw(st.sampled_from([0.05, 0.9])),
            rng.choice(odd, len(values)),
            values,
        )
    series = pl.Series(values)
    kind = draw(
        st.sampled_from(["float", "whole", "flag", "text", "null", *["struct", "array"] * nested])
    )
    if kind == "float":
        series = series.cast(draw(st.sampled_from([pl.Float16, pl.Float32, pl.Float64])))
    elif kind == "whole":
        series = series.cast(pl.Int64, strict=False).cast(
            draw(st.sampled_from(WHOLE)), strict=False
        )
    elif kind == "flag":
        series = series > 1
    elif kind == "text":
        text = draw(st.sampled_from(["", '\0é"', "a long common prefix "])) + series.round().cast(
            str
        )
        series = text.cast(
            draw(st.sampled_from([pl.String, pl.Categorical, pl.Enum(text.unique().sort())]))
        )
    elif kind == "null":
        return pl.Series([None] * len(values), dtype=pl.Null)
    else:
        inner = (
            draw(columns(signal, rng, nested=False))
            .to_frame("a")
            .with_columns(b=pl.col("a").reverse())
        )
        series = inner.select(
            (pl.struct if kind == "struct" else pl.concat_arr)("a", "b")
        ).to_series()
    is_kept = pl.Series(rng.random(len(values)) >= draw(st.sampled_from([0, 0, 0.2, 1])))
    return pl.select(pl.when(is_kept).then(series)).to_series()


@st.composite
def frames(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    rows = draw(st.sampled_from([0, 1, 2, 7, 64, 65, 127, 128, 400, 1500]))
    positive = rng.random(rows) < draw(st.sampled_from([0.02, 0.4, 0.4, 0.9, 1]))
    frame = pl.DataFrame(
        {
            "site": rng.geometric(draw(st.sampled_from([1, 0.7, 0.05])), rows),
            "s": positive & (rng.random(rows) < draw(st.sampled_from([0, 0.1, 0.5, 0.5, 0.97, 1]))),
            "id": rng.integers(0, rows // 2 + 1, rows),
            "given": np.where(
                rng.random(rows) < 0.1,
                rng.choice(ODD, rows),
                positive + rng.normal(size=rows).round(1),
            ),
            **{f"x{i}": draw(columns(positive, rng)) for i in range(draw(st.integers(1, 5)))},
        }
    )
    frame = repeated(frame, draw(st.sampled_from([1, 1, 3, rng.integers(1, 4, rows)])))
    cut = draw(st.integers(0, len(frame)))
    return pl.concat([frame[cut:], frame[draw(st.integers(0, 9)) : cut]], rechunk=False)


SHARED = {"seed": st.integers(0, 2**63 - 1), "design": st.sampled_from(["single", "case_control"])}
PAPER = st.builds(
    tice.Paper,
    k=st.sampled_from([0, 5, 1e300]),
    delta=st.sampled_from([None, 1e-300, 0.5, 1 - 1e-16]),
    iterations=st.integers(1, 3),
    max_splits=st.sampled_from([0, 3, 500]),
    min_rows=st.sampled_from([0, 1, 10, 10**9]),
    most_promising=st.booleans(),
    folds=st.sampled_from([2, 5, 70]),
)
FOREST_OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        **SHARED,
        "method": st.just(tice.Forest(max_rows=1000)),
        "confidence": st.sampled_from([1e-9, 0.8, 1 - 1e-16]),
        "unit": st.just("id"),
        "score": st.just("given"),
    },
)
OPTIONS = FOREST_OPTIONS | st.fixed_dictionaries({"method": PAPER}, optional=SHARED)


def shuffled(frame):
    return frame[np.random.default_rng(0).permutation(len(frame))]


def assert_in_order(found, options):
    for row in found.iter_rows(named=True):
        limits = [0, row["lower"], row["class_prior"], row["upper"], 1]
        limits = [limit for limit in limits if limit is not None]
        assert limits == sorted(limits)
        assert all(0 <= (row[field] or 0) <= 1 for field in ("label_frequency", "unlabeled_prior"))
        assert not np.isnan(limits).any()
        assert (row["lower"] is None) == isinstance(options.get("method"), tice.Paper)
        if row["status"] != "all_labeled":
            assert (row["class_prior"] is not None) == (
                row["status"] in ("ok", "no_plateau", "upper_bound")
            )
        if row["class_prior"] is not None and options.get("design") != "case_control":
            assert row["class_prior"] >= row["n_labeled"] / row["n_rows"]


@given(frames(), OPTIONS)
def test_aggregations_are_in_order_and_ignore_the_row_order(frame, options):
    def run(rows):
        found = [function("s", X, **options) for function in (tice.estimate, tice.rules)]
        return rows.group_by("site").agg(found).sort("site").unnest("estimate")

    assert_in_order(run(frame), options)
    assert_frame_equal(run(frame), run(shuffled(frame)), check_exact=True)


@given(frames(), FOREST_OPTIONS)
def test_results_for_each_row_are_chances_that_add_up(frame, options):
    shared = {name: options[name] for name in ("method", "unit", "seed") if name in options}
    both = [tice.score("s", X, **shared), tice.posterior("s", X, **options)]
    found, again = (rows.with_columns(both) for rows in (frame, shuffled(frame)))
    for name in ("score", "posterior"):
        assert found[name].is_between(0, 1).all()
        assert found[name].sort().equals(again[name].sort())
    expected = frame.select(tice.estimate("s", X, **options)).item()
    if expected["class_prior"] is None:
        assert found["posterior"].is_null().all()
    else:
        positives = (found.unique("id") if "unit" in options else found)["posterior"].sum()
        assert positives == pytest.approx(expected["n_labeled"] + expected["hidden_positives"])


@pytest.mark.filterwarnings("ignore:feature .* says nothing")
@given(
    frames(), OPTIONS, st.sampled_from([None, "site"]), st.sampled_from([None, pl.col("id") % 3])
)
def test_whole_tables_are_in_order_and_ignore_the_row_order(frame, options, by, strata):
    found, again = (
        tice.estimate_groups(rows, "s", X, by=by, strata=strata, **options)
        for rows in (frame, shuffled(frame))
    )
    assert_in_order(found, options)
    assert_frame_equal(found, again, check_exact=True)
    if "unit" not in options:
        assert (found["n_rows"].sum(), found["n_labeled"].sum()) == (len(frame), frame["s"].sum())


@given(frames(), st.floats(0, 1), SHARED["design"])
def test_metrics_stay_between_0_and_1(frame, prior, design):
    def metric(name):
        output = "given" if name in ("roc_auc", "average_precision") else pl.col("given") > 0.5
        return getattr(tice.metrics, name)("s", output, class_prior=prior, design=design)

    found = frame.group_by("site").agg(map(metric, tice.metrics.__all__)).drop("site")
    assert all(column.is_between(0, 1).all() for column in found)
