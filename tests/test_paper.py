import json
from pathlib import Path

import polars as pl
import polars.selectors as cs
import pytest

import polars_tice as tice

CASES = Path(__file__).parent / "paper_cases"


@pytest.mark.parametrize("case", json.loads((CASES / "expected.json").read_text()))
def test_matches_the_authors_program(case):
    method = tice.Paper(folds="fold", **case["options"])
    table = pl.read_parquet(CASES / f"{case['table']}.parquet")
    found = table.select(tice.estimate("labeled", cs.all(), method=method)).item()
    assert found["label_frequency"] == pytest.approx(case["label_frequency"], abs=1e-9)
    assert found["class_prior"] == pytest.approx(case["class_prior"], abs=1e-9)
