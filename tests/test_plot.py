import re
from datetime import date
from html import unescape

import polars as pl
import pytest
import vl_convert
from simulated import X, by_site, estimate, table

import polars_tice as tice


def drawn(chart):
    return vl_convert.vegalite_to_svg(chart.to_dict())


def texts(chart):
    return [unescape(text) for text in re.findall(r">([^<]+)</(?:text|tspan)>", drawn(chart))]


def result(**keys):
    """Estimates that fall and rise, so that their order is not the keys'."""
    prior = 0.1 + pl.int_range(pl.len()) % 2 / 20
    return pl.DataFrame(keys).with_columns(
        estimate=pl.struct(
            class_prior=prior,
            lower=prior - 0.02,
            upper=prior + 0.03,
            n_rows=pl.lit(1000),
            n_labeled=pl.lit(50),
            status=pl.lit("borrowed"),
        )
    )


NAMES = ["a.b[0]", "</script><b>", "<!--<script>", "100%3C '\"\\", "constructor", "datum.value"]


def groups_chart(frame, *arguments, by):
    return tice.plot.groups(tice.estimate_groups(frame, *arguments, by=by))


def faceted_chart(frame, *arguments, by):
    return groups_chart(frame.with_columns(first=1), *arguments, by=["first", by])


@pytest.mark.parametrize(
    "draw", [groups_chart, faceted_chart, tice.plot.ceiling, tice.plot.sensitivity]
)
def test_users_text_reads_as_itself_and_cannot_end_a_script(draw):
    key = "x.y:Q</SCRIPT>"
    frame = table(3000, sites=6).with_columns(
        pl.col("site").replace_strict(range(6), NAMES).alias(key)
    )
    chart = draw(frame, "s", ["x0", "x1"], by=key)
    shown = texts(chart)
    assert set(NAMES) <= set(shown)
    assert any(text.endswith(key) for text in shown)
    assert "<" not in chart.to_json()
    assert "<" not in (chart | chart).to_json()


@pytest.mark.parametrize(
    "keys",
    [
        pl.Series([-1, 2, 10, 100, None]),
        pl.Series([date(2023, 12, 1), date(2024, 1, 1), date(2024, 2, 1)]),
        pl.Series(["low", "mid", "high"], dtype=pl.Enum(["low", "mid", "high"])),
    ],
)
def test_groups_keeps_ordered_keys_in_order(keys):
    names = keys.cast(str).fill_null("null").to_list()
    shown = texts(tice.plot.groups(result(status=keys.reverse())))
    assert [text for text in shown if text in names] == names
    assert "borrowed" in shown
    panels = texts(tice.plot.groups(result(site=["a"] * len(keys), year=keys.reverse())))
    assert [text for text in panels if text in names] == names
    assert "a (2)" not in panels


@pytest.mark.parametrize(
    "reshape",
    [
        lambda found: found.select(pl.exclude("site"), "site"),
        lambda found: found.to_pandas().set_index("site"),
        lambda found: pl.read_csv(found.write_csv().encode()),
    ],
)
def test_groups_finds_the_keys_of_a_reshaped_result(reshape, method):
    patients = tice.simulate_patients(900)
    found = tice.estimate_groups(patients, "diagnosed", "marker", by="site", method=method)
    assert tice.plot.groups(reshape(found)).to_dict() == tice.plot.groups(found).to_dict()


def test_groups_draws_a_models_estimates_of_new_rows():
    model = tice.fit(table(3000), "s", X)
    new = table(3000, sites=2, seed=1).with_columns(X + 9 * pl.col("site"))
    found = new.group_by("site").agg(model.estimate())
    statuses = set(found.unnest("estimate")["status"])
    assert statuses == {"ok", "not_a_mix"}
    assert statuses <= set(texts(tice.plot.groups(found)))


def test_a_group_without_an_estimate_does_not_stretch_the_axis():
    frame = table(6000, prior=0.1, sites=3).with_columns(s=pl.col("s") & (pl.col("site") > 0))
    shown = texts(tice.plot.groups(frame.group_by("site").agg(tice.estimate("s", X))))
    assert "no_labels" in shown
    assert 10 <= max(int(text[:-1]) for text in shown if text.endswith("%")) <= 20


@pytest.mark.parametrize(("sites", "most_drawn"), [(0, 0), (1, 1), (500, 500), (6000, 1000)])
def test_groups_stays_one_screen_however_many(sites, most_drawn, method):
    found = (
        table(sites * 40, sites=max(sites, 1))
        .group_by("site")
        .agg(tice.estimate("s", X, method=method))
    )
    chart = tice.plot.groups(found)
    assert chart.height <= 400
    assert drawn(chart).count('aria-roledescription="tick"') == most_drawn


def blocks(chart):
    return pl.DataFrame(chart.data.values).with_columns(rows=pl.col("end") - pl.col("start"))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": tice.Paper()},
        {"method": tice.Forest(max_rows=2000)},
        {"score": "x0"},
        {"unit": "site"},
    ],
)
def test_ceiling_draws_the_fitted_c_over_the_plateau(options):
    frame = table(6000, sites=6000)
    chart = tice.plot.ceiling(frame, "s", X, **options)
    assert f"c = {estimate(frame, **options)['label_frequency']:.3f}" in drawn(chart)
    steps = blocks(chart)
    assert steps["rate"].dot(steps["rows"]) == pytest.approx(frame["s"].mean())
    top = steps.filter(pl.col("end") < 0.25)
    assert top["rate"].dot(top["rows"]) / top["rows"].sum() == pytest.approx(0.5, abs=0.05)
    assert (top["low"] < 0.5).mean() > 0.8 < (top["high"] > 0.5).mean()
    assert steps["rate"][-1] < 0.02


@pytest.mark.parametrize("dtype", [pl.Boolean, pl.Decimal(10, 3), pl.UInt8, pl.Float32])
def test_ceiling_takes_every_type_of_score(dtype):
    frame = table(3000).with_columns(z=(4 * pl.col("y")).cast(dtype))
    steps = blocks(tice.plot.ceiling(frame.to_pandas(), "s", score="z"))
    assert steps["rate"][0] == pytest.approx(frame.filter("y")["s"].mean())


def test_ceiling_fits_each_group_alone():
    frame = table(6000, sites=3).with_columns(s=pl.col("s") & (pl.col("site") > 0))
    found = blocks(tice.plot.ceiling(frame, "s", X, by="site")).unique("panel").sort("panel")
    assert found["panel"][0] == "0\nno_labels"
    assert found["c"][1:].to_list() == pytest.approx(
        by_site(frame)["label_frequency"][1:].to_list()
    )
    with pytest.raises(ValueError, match="6,000 groups"):
        tice.plot.ceiling(frame, "s", X, by="x0")


def test_ceiling_gives_rare_positives_room():
    svg = drawn(tice.plot.ceiling(table(60_000, prior=0.005, gap=6), "s", score="x0"))
    starts = re.findall(r'"rect mark" d="M([\d.]+),', svg)
    assert float(starts[-1]) > 560 / 5


def test_ceiling_says_when_there_is_no_estimate():
    assert "no_signal" in drawn(tice.plot.ceiling(table(500, gap=0), "s", X))
    with pytest.raises(ValueError, match="no row is labelled"):
        tice.plot.ceiling(table(500, c=0), "s", X)


def test_sensitivity_draws_the_interval_at_each_bias():
    frame = table(4000, gap=1.5)
    chart = tice.plot.sensitivity(frame, "s", X)
    assert {"1", "1.5", "10"} <= set(texts(chart))
    for point in chart.data.values:
        expected = estimate(frame, max_bias=point["max_bias"])
        assert all(point[field] == expected[field] for field in ("class_prior", "lower", "upper"))
    assert "no_labels" in drawn(tice.plot.sensitivity(table(500, c=0), "s", X))
    with pytest.raises(ValueError, match="Paper"):
        tice.plot.sensitivity(frame, "s", X, method=tice.Paper())
