"""Runs every example: docstrings, the demo, and each page's Python with its shown output."""

import doctest
import importlib
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest
from simulated import table

import polars as pl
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


def test_the_demo_is_close_to_the_truth_and_says_what_is_simulated():
    printed = demo().stdout
    rows = [line.split("┆") for line in printed.splitlines() if re.search("east|north|south", line)]
    assert "are simulated" in printed
    assert len(rows) == 3
    assert all(float(row[5]) < float(row[3]) < float(row[6]) for row in rows)


def test_the_demo_takes_a_users_file():
    table(3000, sites=2).drop("y").write_parquet("mine.parquet")
    assert demo("mine.parquet", "--labeled", "s", "--by", "site").stdout.count(" ok ") == 2
    assert "ill" in demo("mine.parquet", "--labeled", "ill").stderr
