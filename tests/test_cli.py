"""The command gives the library's results, from files as people save them."""

import csv
import re
import shlex
import subprocess
import sys
from pathlib import Path

import openpyxl
import polars as pl
import pyreadstat
import pytest
from polars.testing import assert_frame_equal

import polars_tice as tice
from polars_tice.cli import main

FEATURES = ["age", "bmi", "marker", "smoker"]
STUDY = f"--labeled diagnosed --features {' '.join(FEATURES)} --by site"
PATIENTS = tice.simulate_patients(1500).with_columns(
    pl.col("diagnosed", "ill").cast(pl.Int64), patient=pl.int_range(pl.len()).cast(str).str.zfill(5)
)
FORMULAS = ["=1+1", "+1+1", "-A1", "@SUM(1)", "{=1+1}", "<r><t>a</t></r>", "https://example.org"]


@pytest.fixture(autouse=True)
def visits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PATIENTS.write_csv("visits.csv")


@pytest.fixture(scope="module")
def clean():
    return tice.estimate_groups(PATIENTS, "diagnosed", FEATURES, by="site")


@pytest.fixture
def refused(capsys):
    def error_of(line):
        capsys.readouterr()
        before = sorted(Path().iterdir())
        assert main(shlex.split(line)) == 1
        printed = capsys.readouterr()
        assert not printed.out
        assert sorted(Path().iterdir()) == before
        assert printed.err.splitlines()[-1].startswith("error: ")
        return printed.err.splitlines()[-1]

    return error_of


def run(line):
    assert main(shlex.split(line)) == 0


def result(line):
    run(f"{line} --out result.parquet")
    found = pl.read_parquet(Path("result.parquet").read_bytes())
    Path("result.parquet").unlink()
    return found


def filled(picks, yes=1, no=0):
    truth = pl.col("patient").replace_strict(PATIENTS["patient"], PATIENTS["ill"])
    return picks.with_columns(result=truth.replace_strict({1: yes, 0: no}))


def picks(options="--n 60"):
    return result(f"review visits.csv {STUDY} --id patient {options}")


def text(path, content, encoding="utf-8"):
    Path(path).write_bytes(content.encode(encoding))


def workbook(path):
    PATIENTS.write_excel(path, "visits", position="A3")
    book = openpyxl.load_workbook(path)
    book["visits"]["A1"] = "Visits in March"
    book.create_sheet("notes", 0)["A1"] = "Exported"
    book.save(path)


SAVED = {
    "a.parquet": PATIENTS.write_parquet,
    "folder": lambda path: PATIENTS.write_parquet(path, partition_by="site"),
    "a.xlsx": PATIENTS.write_excel,
    "a.xlsx --sheet visits --header-row 3": workbook,
    "a.dta": lambda path: pyreadstat.write_dta(PATIENTS, path),
    "a.sav": lambda path: pyreadstat.write_sav(PATIENTS, path),
    "a.xpt": lambda path: pyreadstat.write_xport(PATIENTS, path),
    "r.csv": lambda path: PATIENTS.write_csv(path, null_value="NA"),
    "sas.csv --missing .": lambda path: PATIENTS.write_csv(path, null_value="."),
    "A.CSV": lambda path: PATIENTS.rename(str.upper).write_csv(path, include_bom=True),
    "de.csv --decimal ,": lambda path: PATIENTS.write_csv(path, separator=";", decimal_comma=True),
    "spaced.csv": lambda path: text(path, PATIENTS.write_csv().replace(",", ", ") + ",,,,,,,\n"),
    "title.csv --header-row 2": lambda path: text(path, "Visits,,,,,,,\n" + PATIENTS.write_csv()),
    "a.txt --encoding utf-16": lambda path: text(
        path, PATIENTS.write_csv(separator="\t"), "utf-16"
    ),
    "yes.csv --positive Yes": PATIENTS.with_columns(
        pl.col("diagnosed").replace_strict({1: "yes", 0: "no"})
    ).write_csv,
}


@pytest.mark.parametrize("file", SAVED)
def test_every_format_gives_the_librarys_result(file, clean):
    SAVED[file](file.split()[0])
    assert_frame_equal(result(f"estimate {file} {STUDY} --id patient"), clean, check_exact=True)


def test_a_glob_reads_all_its_files(clean):
    PATIENTS[:700].write_parquet("part1.parquet")
    PATIENTS[700:].write_parquet("part2.parquet")
    assert_frame_equal(result(f"estimate 'part*.parquet' {STUDY}"), clean)


@pytest.mark.parametrize("file", [file for file in SAVED if " " in file and "sas" not in file])
def test_a_layout_that_is_not_stated_is_an_error_that_names_its_option(file, refused):
    path, option, *_ = file.split()
    SAVED[file](path)
    assert option in refused(f"estimate {path} {STUDY} --out sites.csv")


def test_a_word_among_numbers_gets_a_warning(capsys):
    PATIENTS.write_csv("a.csv", null_value="refused")
    run(f"estimate a.csv {STUDY}")
    assert re.fullmatch(r"warning: column 'bmi'.*'refused'\n", capsys.readouterr().err)


@pytest.mark.parametrize(
    ("words", "options"),
    [
        ("--max-bias 2 --confidence 0.9 --seed 3", {"max_bias": 2, "confidence": 0.9, "seed": 3}),
        ("--no-pool --max-rows 1000", {"pool": False, "method": tice.Forest(max_rows=1000)}),
        ("--method paper --k 2 --folds 3", {"method": tice.Paper(k=2, folds=3)}),
        ("--strata smoker --weight age", {"strata": "smoker", "weight": "age"}),
        ("--design case_control", {"design": "case_control"}),
        ("--label-frequency 0.4 0.6", {"label_frequency": (0.4, 0.6)}),
        ("--cluster age", {"cluster": "age"}),
        (
            "--verified ill --review RANDOM --check-accuracy 0.9 0.95",
            {"verified": "ill", "review": tice.RANDOM, "check_accuracy": (0.9, 0.95)},
        ),
    ],
)
def test_options_mean_what_they_do_in_python(words, options):
    expected = tice.estimate_groups(PATIENTS, "diagnosed", FEATURES, by="site", **options)
    assert_frame_equal(result(f"estimate visits.csv {STUDY} {words}"), expected)


def test_a_known_label_frequency_may_be_a_column_and_needs_no_features():
    c = pl.col("site").replace_strict({"east": 0.7, "north": 0.5, "south": 0.25})
    PATIENTS.with_columns(c=c).write_csv("a.csv")
    found = result("estimate a.csv --labeled diagnosed --by site --label-frequency c")
    assert_frame_equal(
        found.select("class_prior"), found.select(class_prior=pl.col("labeled_share") / c)
    )


def test_the_other_tables():
    model = tice.fit(PATIENTS, "diagnosed", FEATURES, by="site")
    assert_frame_equal(result(f"estimate visits.csv {STUDY} --summary"), model.summary())
    compared = result(f"estimate visits.csv {STUDY} --compare south east")
    expected = model.compare(pl.col("site") == "south", pl.col("site") == "east")
    assert_frame_equal(compared.filter(quantity="class_prior").drop("quantity"), expected)
    checks = "--verified ill --review RANDOM"
    ratios = result(f"estimate visits.csv {STUDY} {checks} --odds-ratios smoker")
    cells = PATIENTS.group_by("site", "ill", "smoker").len().sort("site", "ill", "smoker")
    crossed = [a * d / (b * c) for a, b, c, d in cells["len"].reshape((3, 4))]
    assert ratios.filter(term="smoker=yes")["odds_ratio"].to_list() == pytest.approx(crossed)


def test_a_worklist_is_in_a_random_order_that_the_rows_order_does_not_change():
    found = picks()
    assert found.columns == ["patient", "review", "result"]
    assert (len(found), found["result"].count()) == (180, 0)
    assert abs(found.select(pl.corr(pl.int_range(180), pl.col("patient").cast(int))).item()) < 0.25
    PATIENTS.reverse().write_csv("visits.csv")
    assert_frame_equal(picks(), found)


def test_checks_come_back_from_a_spreadsheet():
    checks = filled(picks())
    joined = PATIENTS.join(checks, "patient", "left")
    options = {"by": "site", "verified": "result", "review": "review"}
    expected = tice.estimate_groups(joined, "diagnosed", FEATURES, **options)
    assert set(expected["status"]) == {"verified"}
    typed = filled(checks, "Yes ", "no").rename(str.title).with_columns(notes=pl.lit("seen; ok"))
    typed.write_csv("charts.csv", separator=";", decimal_comma=True)
    typed.write_excel("charts.xlsx")
    # The data's own column `result` is no check.
    PATIENTS.with_columns(result=1).write_csv("visits.csv")
    for file in ("charts.csv", "charts.xlsx"):
        line = f"estimate visits.csv {STUDY} --id patient --checks {file} --positive yes"
        assert_frame_equal(result(line), expected)


def test_a_second_wave_keeps_the_first(refused):
    first = filled(picks()).with_columns(notes=pl.lit("seen"))
    first.write_csv("charts.csv")
    both = picks("--n 20 --checks charts.csv")
    assert_frame_equal(both[:180].drop("review"), first.drop("review"))
    assert (len(both), both["patient"].n_unique(), both["review"].null_count()) == (240, 240, 0)
    filled(both).write_csv("both.csv")
    found = result(f"estimate visits.csv {STUDY} --id patient --checks both.csv")
    assert found.select("n_checked", "status").rows() == [(80, "verified")] * 3
    assert "would be lost" in refused(f"review visits.csv {STUDY} --id patient --out both.csv")


def test_checks_without_chances_are_no_sample(capsys):
    filled(picks()).drop("review").write_csv("charts.csv")
    found = result(f"estimate visits.csv {STUDY} --id patient --checks charts.csv")
    assert "verified" not in found["status"]
    assert "only as themselves" in capsys.readouterr().err


def test_a_patient_with_several_rows_is_a_unit(refused):
    pl.concat([PATIENTS, PATIENTS]).write_csv("visits.csv")
    assert "--unit patient" in refused(f"review visits.csv {STUDY} --id patient")
    filled(picks("--n 60 --unit patient")).write_csv("charts.csv")
    found = result(f"estimate visits.csv {STUDY} --id patient --unit patient --checks charts.csv")
    assert found.select("n_rows", "n_checked", "status").rows() == [(500, 60, "verified")] * 3


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("00001,0.1,1\n99999,0.1,0", "'99999' of charts.csv is not in the data"),
        ("00001,0.1,1\n00001,0.1,1", "'00001' is in charts.csv more than once"),
        ("12,0.1,1", "The data has '00012'"),
        ("00001,0.1,1\n,0.1,1", "without a patient"),
        ("00001,12,1", "'12', which is no chance"),
        ("00001,0.1,yes\n00002,0.1,no\n00003,0.1,unsure", "'unsure'"),
    ],
)
def test_a_bad_worklist_is_an_error(rows, cause, refused):
    text("charts.csv", f"patient,review,result\n{rows}\n")
    line = f"estimate visits.csv {STUDY} --id patient --checks charts.csv --positive yes"
    assert cause in refused(line)


def test_text_stays_text_in_a_workbook_and_a_csv_file():
    name = pl.Series(FORMULAS).gather(pl.int_range(1500, eager=True) % len(FORMULAS))
    PATIENTS.with_columns(name.alias("=name")).write_parquet("a.parquet")
    for out in ("sites.xlsx", "sites.csv"):
        run(f"estimate a.parquet --labeled diagnosed --features marker --by =name --out {out}")
    cells = openpyxl.load_workbook("sites.xlsx").active["A"]
    assert [cell.value for cell in cells] == ["=name", *sorted(FORMULAS)]
    assert {(cell.data_type, cell.hyperlink) for cell in cells} == {("s", None)}
    with open("sites.csv", encoding="utf-8-sig") as file:
        names = [row[0] for row in csv.reader(file)]
    assert not any(name[0] in "=+-@" for name in names)
    assert [name.removeprefix("'") for name in names] == ["=name", *sorted(FORMULAS)]


@pytest.mark.parametrize("id", ["-A{}", "1234567890123456789{}", "1.{}"])
def test_odd_ids_go_out_and_come_back(id):
    PATIENTS.with_columns(patient=pl.format(id, "patient")).write_csv("visits.csv")
    run(f"review visits.csv {STUDY} --id patient --n 20 --out charts.csv")
    text("charts.csv", Path("charts.csv").read_text("utf-8").replace(",\n", ",1\n"))
    found = result(f"estimate visits.csv {STUDY} --id patient --checks charts.csv")
    assert found["n_checked"].to_list() == [20] * 3


def test_predict_reads_a_text_file_in_the_models_types():
    rows = PATIENTS.with_columns(
        pl.col("smoker") == "yes", site=pl.col("site").rank("dense").cast(str)
    )
    model = tice.fit(rows, "diagnosed", FEATURES, by="site")
    model.save("sites.tice")
    rows.write_csv("new.csv")
    assert_frame_equal(result("predict sites.tice new.csv"), rows.with_columns(model.predict()))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"estimate absent.csv {STUDY}", "absent.csv"),
        (f"estimate absent.parquet {STUDY}", "absent.parquet"),
        (f"estimate visits.doc {STUDY}", ".xlsx"),
        (f"estimate visits.csv {STUDY} --weight w", "no column 'w'"),
        (f"estimate visits.csv {STUDY} --max-bias 0.5", "max_bias"),
        (f"estimate visits.csv {STUDY} --k 2", "--k"),
        (f"estimate visits.csv {STUDY} --out sites.doc", "sites.doc"),
        (f"estimate visits.csv {STUDY} --out visits.csv", "would replace"),
        (f"estimate visits.csv {STUDY} --out sites.csv --report no/sites.html", "folder"),
        (f"estimate visits.csv {STUDY} --save sites.tice --compare east west", "west"),
        (f"estimate visits.csv {STUDY} --labeled smoker --positive ja", "'yes'"),
        (f"review visits.csv {STUDY}", "--id"),
        ("predict visits.csv visits.csv", "can't load"),
    ],
)
def test_an_error_is_one_line_and_leaves_no_file(line, cause, refused):
    assert cause in refused(line)


@pytest.mark.parametrize("ending", ["parquet", "xlsx", "dta", "sav", "sas7bdat"])
def test_a_damaged_file_is_named(ending, refused):
    text(f"a.{ending}", "This is no table.\n" * 100)
    assert f"can't read a.{ending}" in refused(f"estimate a.{ending} {STUDY}")


def test_the_manuals_commands_run():
    page = (Path(__file__).parent.parent / "docs/command-line.md").read_text(encoding="utf-8")
    PATIENTS.drop("diagnosed").write_parquet("tomorrow.parquet")
    for line in re.findall(r"^polars-tice (.*)", page, re.MULTILINE):
        if "--checks" in line:
            filled(pl.read_excel("charts.xlsx")).write_excel("charts.xlsx")
        run(line)
    assert "estimated prevalence" in Path("sites.html").read_text(encoding="utf-8")
    assert pl.read_parquet("scored.parquet").top_k(100, by="predict")["ill"].mean() > 0.9


def test_python_m_runs_it_with_help_and_an_exit_status():
    def command(*words):
        line = [sys.executable, "-m", "polars_tice", *words]
        return subprocess.run(line, capture_output=True, encoding="utf-8")

    assert "examples:\n  polars-tice review" in command("review", "--help").stdout
    wrong = command("estimate", "visits.csv")
    assert (wrong.returncode, wrong.stderr.count("\n")) == (2, 1)
