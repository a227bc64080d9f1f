"""Runs every example: docstrings, the demo, and each page's Python with its shown output."""

import doctest
import importlib
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from simulated import table

import polars_tice as tice

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)
MODULES = [module.name for module in pkgutil.walk_packages(tice.__path__, "polars_tice.")]


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pl.Config():
        yield


@pytest.mark.parametrize("name", MODULES)
def test_docstrings(name):
    module = importlib.import_module(name)
    assert doctest.testmod(module, extraglobs={"tice": tice, "pl": pl}).failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_pages(page, capsys, request):
    text, names = page.read_text(encoding="utf-8"), {}
    for link in re.findall(r"\]\((?!https:)([^)#]+)", text):
        assert (page.parent / link).exists()
    for code, shown in EXAMPLE.findall(text):
        if "polars_tice.spark" in code:
            names["spark"] = request.getfixturevalue("spark")
        exec(code, names)
        assert capsys.readouterr().out == shown


def demo(*arguments):
    command = [sys.executable, ROOT / "examples/demo.py", *arguments]
    return subprocess.run(command, capture_output=True, encoding="utf-8")


def test_the_demo_is_close_to_the_truth_and_leaves_a_report():
    printed = demo().stdout
    truths = dict(re.findall(r"(east|north|south) (0\.\d+)", printed))
    rows = [line.split("|")[1:] for line in printed.splitlines() if line.startswith("| ")][1:]
    assert "are simulated" in printed
    assert len(rows) == 3
    assert all(float(row[4]) < float(truths[row[0].strip()]) < float(row[5]) for row in rows)
    assert "1,797 records" in Path("report.html").read_text(encoding="utf-8")


def test_the_demo_gives_its_arguments_to_the_command():
    table(3000, sites=2).write_parquet("mine.parquet")
    study = ["mine.parquet", "--labeled", "s", "--features", "x0", "x1", "x2", "--by", "site"]
    assert demo(*study).stdout.count(" ok ") == 2
    assert "3,000 records" in Path("report.html").read_text(encoding="utf-8")
    assert "'ill'" in demo("estimate", "mine.parquet", "--labeled", "ill").stderr
    assert "max_bias must be" in demo("--max-bias", "0").stderr
