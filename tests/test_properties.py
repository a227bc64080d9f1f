"""What holds for any frame and any options. `--hypothesis-profile long` runs these at length."""

import functools
import operator
import pickle

import numpy as np
import polars as pl
import pytest
from agreement import assert_every_function_agrees
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from simulated import X, repeated, table

import polars_tice as tice

WHOLE = [pl.Int8, pl.Int64, pl.Int128, pl.UInt8, pl.UInt64, pl.Date, pl.Time, pl.Decimal(20, 2)]
WHOLE += [
    pl.Datetime("ms"),
    pl.Datetime("ns", "America/Lima"),
    pl.Duration("ms"),
    pl.Duration("ns"),
]
ODD = [np.nan, np.inf, -np.inf, -0.0, 5e-324, 1.7e308, -1.7e308, 2.0**62, -(2.0**62), 2.0**31 - 1]
WITH_AN_ESTIMATE = {"ok", "no_plateau", "upper_bound", "borrowed"}
WITH_AN_ESTIMATE |= {"verified", "partly_verified", "given"}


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
    is_picked = rng.random(rows) < draw(st.sampled_from([0, 0.02, 0.3, 1]))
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
            "w": rng.lognormal(0, draw(st.sampled_from([0, 1, 8])), rows)
            * (rng.random(rows) >= draw(st.sampled_from([0, 0.3, 1]))),
            "e": rng.lognormal(0, draw(st.sampled_from([0, 1, 8])), rows),
            "anywhere": np.full(rows, max(is_picked.sum(), 1) / max(rows, 1)),
            "chance": np.where(is_picked, rng.uniform(0.01, 1, rows), np.nan),
            "v": np.where(is_picked, positive ^ (rng.random(rows) < 0.03), np.nan),
            **{f"x{i}": draw(columns(positive, rng)) for i in range(draw(st.integers(1, 5)))},
        }
    )
    frame = repeated(frame, draw(st.sampled_from([1, 1, 3, rng.integers(1, 4, rows)])))
    if draw(st.booleans()):
        # Copies become visits, with a measurement that changes and is sometimes missing.
        visit = pl.Series(rng.normal(size=len(frame)).round(draw(st.sampled_from([1, 9]))))
        frame = frame.with_columns(x_visit=pl.when(visit > -1).then(visit))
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
        "max_bias": st.sampled_from([1, 1.5, np.inf]),
        "weight": st.just("w"),
        "effort": st.just("e"),
    },
)
FOR_RULES = {"method", "seed", "design", "confidence", "unit", "score", "max_bias"}
CHECKS = st.just({}) | st.fixed_dictionaries(
    {"verified": st.just("v")},
    optional={
        "review": st.sampled_from(["chance", "anywhere", tice.RANDOM]),
        "check_accuracy": st.sampled_from([(0.9, 0.95), (1, 0.01)]),
    },
)
CLUSTERS = st.just({}) | st.fixed_dictionaries(
    {"cluster": st.sampled_from([pl.col("id"), pl.col("id") % 2, pl.col("id") % 30])},
    optional={"cluster_strata": st.just(pl.col("id") % 3)},
)
KNOWN = st.sampled_from(
    [{}] * 5 + [{"label_frequency": c} for c in (0.5, 1, 1e-9, (0.1, 0.9), pl.lit(0.4))]
)


def merged(*parts):
    options = functools.reduce(operator.or_, parts, {})
    return options | ({"design": "single"} if "label_frequency" in options else {})


FOREST_OPTIONS = st.builds(merged, FOREST_OPTIONS, CHECKS, CLUSTERS, KNOWN)
OPTIONS = FOREST_OPTIONS | st.fixed_dictionaries({"method": PAPER}, optional=SHARED)


def shuffled(frame):
    return frame[np.random.default_rng(0).permutation(len(frame))]


def is_plain(options):
    """Whether every label is one positive among the rows that the prior describes."""
    return options.get("design") != "case_control" and not {"weight", "verified"} & set(options)


def is_chance(column):
    return column.is_between(0, 1).all()


def assert_in_order(found, options):
    for row in found.iter_rows(named=True):
        limits = [0, row["lower"], row["class_prior"], row["upper"], 1]
        limits = [limit for limit in limits if limit is not None]
        assert limits == sorted(limits)
        assert all(0 <= (row[field] or 0) <= 1 for field in ("label_frequency", "unlabeled_prior"))
        assert not np.isnan(limits).any()
        assert (row["lower"] is None) == isinstance(options.get("method"), tice.Paper)
        if row["status"] != "all_labeled":
            assert (row["class_prior"] is not None) == (row["status"] in WITH_AN_ESTIMATE)
        if row["class_prior"] is not None and is_plain(options):
            assert row["class_prior"] >= row["n_labeled"] / row["n_rows"] * (1 - 1e-12)


@given(frames(), OPTIONS)
def test_aggregations_are_in_order_and_ignore_the_row_order(frame, options):
    def run(rows):
        plain = {name: options[name] for name in options.keys() & FOR_RULES}
        found = [tice.estimate("s", X, **options), tice.rules("s", X, **plain)]
        if "method" not in options:
            found += [tice.sensitivity("s", X, **options), tice.importance("s", X, **options)]
        return rows.group_by("site").agg(found).sort("site").unnest("estimate")

    assert_in_order(run(frame), options)
    assert_frame_equal(run(frame), run(shuffled(frame)), check_exact=True)


def hidden_positives(rows, options):
    """The weighted sum of `posterior` over the unlabelled rows or units."""
    rows = rows.with_columns(w=pl.col("w") if "weight" in options else 1.0)
    if "unit" in options:
        rows = rows.group_by("id").agg(pl.col("s").any(), pl.col("posterior", "w").mean())
    return rows.filter(~pl.col("s")).select(pl.col("posterior").dot("w")).item()


@given(frames(), FOREST_OPTIONS)
def test_results_for_each_row_are_chances_that_add_up(frame, options):
    shared = {name: options[name] for name in ("method", "unit", "seed") if name in options}
    columns = [
        tice.score("s", X, **shared),
        tice.posterior("s", X, **options),
        tice.q_value("s", X, **options),
        tice.review("s", X, n=20, **options).alias("picked"),
    ]
    found, again = (rows.with_columns(columns) for rows in (frame, shuffled(frame)))
    for name in ("score", "posterior", "q_value", "picked"):
        assert is_chance(found[name])
        assert found[name].sort().equals(again[name].sort())
    expected = frame.select(tice.estimate("s", X, **options)).item()
    if expected["class_prior"] is not None:
        assert found["posterior"].null_count() == 0
        assert hidden_positives(found, options) == pytest.approx(
            expected["hidden_positives"], abs=1e-9 * (len(frame) + frame["w"].sum())
        )
    elif "verified" not in options:
        assert found["posterior"].is_null().all()


@pytest.mark.filterwarnings("ignore:feature.* says? nothing")
@given(frames(), FOREST_OPTIONS, st.booleans())
def test_models_are_in_order_and_survive_pickling(frame, options, pool):
    model = tice.fit(frame, "s", X, by="site", pool=pool, **options)
    assert_in_order(model.total(), options)
    assert is_chance(model.draws(3)["class_prior"])
    limits = model.summary("site").select("lower", "estimate", "upper")
    assert all(column.is_finite().all() for column in limits)
    assert limits.select(pl.col("estimate").is_between("lower", "upper").all()).item()
    found, again = (
        frame.with_columns(one.posterior(), one.predict(), one.estimate())
        for one in (model, pickle.loads(pickle.dumps(model)))
    )
    assert_frame_equal(found, again, check_exact=True)
    shares = found["estimate"].struct.unnest()
    assert all(map(is_chance, [found["posterior"], found["predict"], *shares[:, :3]]))
    for group in model.groups.drop_nulls("class_prior").head(3).iter_rows(named=True):
        rows = found.filter(site=group["site"])
        assert rows["posterior"].null_count() == 0
        assert hidden_positives(rows, options) == pytest.approx(
            group["hidden_positives"], abs=1e-6 * (len(rows) + frame["w"].sum())
        )


@pytest.mark.filterwarnings("ignore:feature.* says? nothing")
@given(frames(), FOREST_OPTIONS)
def test_one_group_is_the_same_from_every_function(frame, options):
    assert_every_function_agrees(frame, options)


@given(st.integers(0, 2**32), FOREST_OPTIONS)
def test_clear_data_gets_an_estimate_under_any_options(seed, options):
    """The other properties would hold if every result were null."""
    frame = table(1500, sites=3, seed=seed).with_row_index("id")
    checked = pl.when(pl.col("id") % 10 == 0)
    frame = frame.with_columns(
        given="x0", w=1 + pl.col("id") % 2, e=2, v=checked.then("y"), chance=checked.then(0.1)
    ).with_columns(anywhere=0.1)
    # These would be false here.
    options.pop("check_accuracy", None)
    options |= {"label_frequency": 0.5} if "label_frequency" in options else {}
    found = tice.estimate_groups(frame, "s", X, by="site", **options)
    truth = 0.15 / 0.85 if options.get("design") == "case_control" else 0.3
    assert found["class_prior"].to_list() == pytest.approx([truth] * 3, abs=0.15)


@pytest.mark.filterwarnings("ignore:feature.* says? nothing")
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
