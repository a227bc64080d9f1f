import polars as pl
import pytest
import vl_convert
from simulated import X, estimate, table

import polars_tice as tice


def drawn(chart):
    return vl_convert.vegalite_to_svg(chart.to_dict())


def test_groups_draws_names_as_text():
    names = {0: "a.b[0]", 1: "'); alert(1) <b>", 2: None}
    frame = table(3000, sites=3).with_columns(pl.col("site").replace_strict(names).alias("x.y:Q"))
    svg = drawn(tice.plot.groups(tice.estimate_groups(frame, "s", ["x0", "x1"], by="x.y:Q")))
    assert ">a.b[0]<" in svg
    assert "alert(1) &lt;b&gt;<" in svg
    assert svg.count('aria-roledescription="circle"') == 3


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


@pytest.mark.parametrize(
    "options", [{}, {"method": tice.Paper()}, {"score": "x0"}, {"unit": "site"}]
)
def test_ceiling_draws_the_fitted_c_over_the_plateau(options):
    frame = table(6000, sites=6000)
    chart = tice.plot.ceiling(frame, "s", X, **options)
    assert f"c = {estimate(frame, **options)['label_frequency']:.3f}" in drawn(chart)
    rates = pl.DataFrame(chart.layer[0].data.values)["rate"]
    assert rates.head(10).mean() == pytest.approx(0.5, abs=0.05)
    assert rates[-1] < 0.02


def test_ceiling_says_when_there_is_no_estimate():
    assert "no_signal" in drawn(tice.plot.ceiling(table(500, gap=0), "s", X))
    with pytest.raises(ValueError, match="no row is labelled"):
        tice.plot.ceiling(table(500, c=0), "s", X)
