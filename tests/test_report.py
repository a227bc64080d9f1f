"""The page says what is true of its run, and users' text stays text in it."""

import re
from html import unescape
from html.parser import HTMLParser

import polars as pl
import pytest
from simulated import X, table

import polars_tice as tice

ROWS = table(3000, sites=3)
PICKED = ROWS.with_columns(tice.review("s", X, n=80).over("site"))
CHECKED = PICKED.with_columns(result=pl.when(pl.col("review").is_not_null()).then("y"))
HALF_CHECKED = CHECKED.with_columns(pl.when(pl.int_range(3000) % 2 == 0).then("result"))
CHECKS = {"verified": "result", "review": "review"}
FEATURES = ["x0", "x1", "x2"]
CLAIMS = {
    "forest": "cross-fitted forest on x0, x1, x2",
    "labels": "read from the top of the ranking",
    "sample": "model-assisted survey estimate",
    "free": "assumes nothing about which positives",
    "missing": "Where picks had no result",
    "themselves": "count only for the records that were checked",
    "given": "taken from elsewhere",
    "paper": "TIcE as published",
    "none": "gave no estimate",
}


@pytest.fixture
def page(tmp_path):
    def of(model, **words):
        model.report(tmp_path / "report.html", **words)
        return (tmp_path / "report.html").read_text(encoding="utf-8")

    return of


def words_of(html):
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", html)).split())


def methods(html):
    return words_of(re.search(r'<p id="methods">(.*?)</p>', html, re.DOTALL)[1])


@pytest.mark.parametrize(
    ("rows", "options", "claims"),
    [
        (ROWS, {}, {"forest", "labels"}),
        (CHECKED, CHECKS, {"forest", "sample", "free"}),
        (CHECKED, {"verified": "result"}, {"forest", "labels", "themselves"}),
        (ROWS, {"label_frequency": 0.5}, {"given"}),
        (ROWS, {"method": tice.Paper()}, {"paper"}),
        (ROWS.with_columns(s=False), {}, {"none"}),
    ],
)
def test_the_methods_claim_only_what_was_done(page, rows, options, claims):
    text = methods(page(tice.fit(rows, "s", FEATURES, by="site", **options)))
    assert {name for name, claim in CLAIMS.items() if claim in text} == claims


def test_missing_results_are_not_free_of_assumptions(page):
    text = methods(page(tice.fit(HALF_CHECKED, "s", FEATURES, by="site", **CHECKS)))
    assert CLAIMS["missing"] in text
    assert CLAIMS["free"] not in text
    assert f"of {HALF_CHECKED['result'].count()} records was checked" in text


@pytest.mark.parametrize(
    ("options", "phrases"),
    [
        ({"max_bias": 2, "confidence": 0.9, "seed": 7}, ["up to 2 times", "90% int", "seed 7"]),
        ({"label_frequency": (0.4, 0.6)}, ["from 40.0% to 60.0%", "spans that range"]),
        ({"verified": "y", "review": tice.RANDOM}, ["3,000 records was checked, in a simple"]),
        ({"strata": "site"}, ["Each stratum of site"]),
        ({"cluster": "site"}, ["site as the primary sampling units"]),
        ({"design": "case_control"}, ["among those not labelled"]),
    ],
)
def test_the_methods_state_the_options(page, options, phrases):
    text = methods(page(tice.fit(ROWS, "s", FEATURES, **options)))
    assert [phrase for phrase in phrases if phrase not in text] == []


def test_the_page_has_the_models_numbers_in_the_users_words(page, tmp_path):
    model = tice.fit(ROWS, "s", X, by="site")
    words = {"prior_word": "prevalence", "label_word": "diagnosed"}
    text = words_of(page(model, **words))
    for row in [*model.groups.to_dicts(), *model.total().to_dicts()]:
        assert "{class_prior:.1%} {lower:.1%} to {upper:.1%}".format(**row) in text
    assert "estimated prevalence" in text
    assert "labelled" not in text
    model.save(tmp_path / "model.tice")
    assert page(tice.load(tmp_path / "model.tice")) == page(model)


def test_users_text_makes_no_markup_and_nothing_is_fetched(page):
    def markup(name):
        rows = ROWS.select(
            "s", pl.col("x0").alias(f"{name}x"), pl.format(f"{name}{{}}", "site").alias(name)
        )
        model = tice.fit(rows, "s", f"{name}x", by=name)
        html, parser, tags = (
            page(model, title=name, prior_word=name, label_word=name),
            HTMLParser(),
            [],
        )
        parser.handle_starttag = lambda tag, attributes: tags.append((tag, *dict(attributes)))
        parser.feed(html)
        assert f"{name}2" in words_of(html)
        return tags

    tags = markup("\"'></title></svg><script>alert(1)</script>&lt;")
    assert tags == markup("plain")
    assert not {"script", "link", "img", "src", "href"} & {word for tag in tags for word in tag}


def test_the_page_does_not_grow_with_the_rows_or_past_a_thousand_groups(page):
    html = page(tice.fit(table(30_000, sites=2500), "s", X, by="site"))
    assert "one in 3 of the 2,500 groups" in html
    assert len(html) < 1_000_000
