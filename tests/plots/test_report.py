import json
import re
import subprocess
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from PIL import Image

from benchmarks.quality.pages import Page, agreements, repetitions
from mahalo.report import study
from mahalo.report.page import Part

WINE = Path(__file__).parents[2] / "examples" / "wine.csv"


@pytest.fixture
def report(run, monkeypatch):
    """The page's text. Drawing is slow, and is tested elsewhere."""
    monkeypatch.setattr(Part, "draw", lambda *_, **__: None)

    def report(arguments):
        run(f"mahalo report {arguments} -o report.html")
        return Page(Path("report.html").read_text("utf-8"))

    return report


def write(values, path="t.csv", **others):
    frame = pl.DataFrame(values, schema=list("abcde")[: values.shape[1]], orient="row")
    frame.with_columns(**{k: pl.Series(v) for k, v in others.items()}).write_csv(path)


def disagreements(page):
    return [claim for claim, holds in agreements(page, pd.read_csv("t.csv")) if not holds]


def two_groups(rng, count=200):
    """Row 7 lies between the groups, where one Gaussian would find it most typical."""
    values = rng.normal(size=(2 * count, 3))
    values[count:, 1] += 20
    values[7] = [0, 8, 0]
    return values


def test_one_gaussian_is_recognised(report, rng):
    write(rng.normal(size=(500, 3)) * [1, 10, 100] + 1000)
    page = report("t.csv")
    assert page.answers["columns"] == "500 rows, with 3 columns of numbers."
    assert "(the diagonal family)" in page.answers["rescaling"]
    assert "does not tell how accurate a model will be" in page.texts["rescaling"]
    assert page.answers["normality"].startswith("It may")
    assert page.answers["groups"] == "None found."
    assert not disagreements(page)


def test_a_skewed_lump_is_neither_gaussian_nor_groups(report, rng):
    write(rng.lognormal(size=(600, 2)))
    page = report("t.csv")
    assert page.answers["normality"].startswith("No: Mardia")
    assert page.answers["rescaling"].startswith("Warp 2 skewed columns")
    assert page.answers["groups"] == "None found."
    assert not disagreements(page)


def test_the_page_opens_with_the_errors_and_its_commands_agree(report, run, rng):
    values = (rng.normal(size=(600, 1)) + 0.4 * rng.normal(size=(600, 4)) + 50).round(2)
    values[100:130, 0] *= 10
    values[5, 1], values[200:260, 3] = 90, np.nan
    write(values, kind=["red", "blue"] * 298 + ["Blue"] * 4, same=[1] * 600)
    page = report("t.csv")
    assert re.match("30 values of a are about 10 times too large.* line 102", page.actions[0])
    assert "'Blue'" in page.actions[1]
    assert "b is 90 in line 7," in " ".join(page.actions[2:])
    assert page.actions[-2:] == [
        "Cells are missing in 60 rows (10%), in d.",
        "same has one value.",
    ]
    assert page.tables["columns"][0][5][2].startswith("3 levels")
    assert not disagreements(page)
    assert page.answers["cells"] in run("mahalo check t.csv").stdout
    assert page.answers["rows"] in run("mahalo outliers t.csv").stdout

    page.answers["rows"] = "Flagged 0 of 600 rows."
    page.answers["normality"] = "It may."
    assert len(disagreements(page)) >= 3


def test_rows_in_another_unit_are_neither_a_cluster_nor_a_skew(report, rng):
    values = (rng.normal(size=(400, 1)) + 0.4 * rng.normal(size=(400, 3)) + 20).round(2)
    values[:30, 0] *= 10
    write(values, name=[f"site {row}" for row in range(400)])
    page = report("t.csv")
    assert re.match(r"30 values of a are .* line 2 \(site 0\)", page.actions[0])
    assert page.answers["groups"] == "None found." and "Warp" not in page.answers["rescaling"]
    assert "mahalo cluster repaired.csv" in page.commands
    assert page.answers["normality"].startswith("No:")
    assert all(holds for _, holds in [*agreements(page, pd.read_csv("t.csv")), *repetitions(page)])


def test_the_repaired_table_is_read_without_the_flags_for_its_layout(report, rng, monkeypatch):
    monkeypatch.setattr(study, "MOST_CELLS", 4000)
    values = (rng.normal(size=(1500, 1)) + 0.4 * rng.normal(size=(1500, 3)) + 20).round(2)
    values[::15, 0] *= 10
    values[3, 1] = -99
    write(values, kind=1 + (values[:, 2] > 20))
    Path("t.csv").write_text("x,y,z,w\n" + Path("t.csv").read_text())
    page = report("t.csv --skip 1 --na -99 --label kind")
    assert re.search("after the repairs.* sample of 1,000", page.texts["groups"])
    assert any(line.startswith("mahalo classify repaired.parquet") for line in page.commands)
    assert all(holds for claim, holds in repetitions(page) if claim == "every command runs")


@pytest.fixture
def studied(run, monkeypatch):
    """The facts behind the page of t.csv."""

    def studied():
        studies = []
        monkeypatch.setattr("mahalo.report.write", lambda made: (studies.append(made) or [], []))
        run("mahalo report t.csv -o report.html")
        return studies[0]

    return studied


def test_incomplete_rows_are_drawn_where_their_clusters_expect_them(studied, rng):
    values = two_groups(rng)
    values[::4, 0] = np.nan
    write(values)
    facts = studied()
    found = facts.clustering.result
    drawn = facts.drawable(np.zeros(400, bool), found.model).to_host()
    np.testing.assert_array_equal(drawn[:, 1:], values[:, 1:])
    np.testing.assert_allclose(drawn[::4, 0], found.model.conditional(values)[::4, 0])


def test_repairs_of_whole_numbers_are_whole_as_in_the_repaired_file(studied, run, rng):
    values = (50 * (rng.normal(size=(400, 1)) + 0.4 * rng.normal(size=(400, 3)) + 20)).round()
    values[:30, 0] = values[:30, 0] * 10 + 3
    write(values)
    facts = studied()
    run("mahalo check t.csv -o repaired.csv")
    assert facts.is_corrected
    assert (facts.corrected.to_host() == pl.read_csv("repaired.csv").to_numpy()).all()


@pytest.mark.parametrize(
    ("index", "place"), [("rownames", "line 7 (site 5)"), ("id", "line 7 (id 6)")]
)
def test_a_row_is_not_named_by_a_bare_row_number(report, rng, index, place):
    values = rng.normal(size=(200, 3)).round(2)
    values[5, 1] = 33_000
    write(values, **{index: range(1, 201)}, name=[f"site {row}" for row in range(200)])
    cell = report("t.csv").records("cells")[0]
    assert (cell["where"], cell["has"]) == (place, "33,000")


def test_one_wild_cell_is_told_once(report, rng):
    values = rng.normal(size=(200, 3)).round(2)
    values[5, 1] = 33
    write(values)
    (action,) = [each for each in report("t.csv").actions if "line 7" in each]
    assert "probably wrong" in action and "b is 33" in action


def test_a_wild_cell_that_the_check_passes_is_not_called_an_error(report, rng, monkeypatch):
    def trusting(judge, rows):
        records = judged(judge, rows)
        records["probability"] = 0
        return records

    judged = study.Judge.__call__
    monkeypatch.setattr(study.Judge, "__call__", trusting)
    values = rng.normal(size=(200, 3)).round(2)
    values[5, 1] = 33
    write(values)
    page = report("t.csv")
    assert re.match("1 row has a wild cell.* may well be true", page.actions[0])
    assert 'class="grave"' not in Path("report.html").read_text("utf-8")
    assert not disagreements(page)


def test_zeros_at_a_floor_are_not_called_errors_beside_cells_that_pass(report, rng):
    write(np.maximum(rng.normal(size=(3000, 2)) + np.array([1.6, 9]), 0).round(3))
    page = report("t.csv")
    assert not disagreements(page)
    assert 'class="grave"' not in Path("report.html").read_text("utf-8")


def test_zeros_that_are_all_suspect_are_not_excused(report, rng, monkeypatch):
    def doubting(judge, rows):
        records = judged(judge, rows)
        records["probability"][records["value"] == 0] = 0.6
        return records

    judged = study.Judge.__call__
    monkeypatch.setattr(study.Judge, "__call__", doubting)
    write(np.maximum(rng.normal(size=(3000, 2)) + np.array([1.6, 9]), 0).round(3))
    (action,) = [each for each in report("t.csv").actions if "exactly 0" in each]
    assert "well be true" not in action


@pytest.mark.parametrize("label", ["", '--label "kind\'s $x"', '--ordered --label "kind\'s $x"'])
def test_every_command_on_the_page_runs(report, run, rng, label):
    values = two_groups(rng)
    values[30, 0] = -99
    frame = pl.DataFrame(values, schema=["a", "b", "c"], orient="row").with_columns(
        pl.Series("kind's $x", [1] * 200 + [2] * 200), pl.Series("cluster", rng.random(400))
    )
    Path("-my data.csv").write_text("x;y\n" + frame.write_csv(separator=";"))
    flags = "--skip 1 --separator ';' --na -99 --exclude cluster"
    flags += ' --categories "kind\'s $x"' * (not label)
    page = report(f"'./-my data.csv' {flags} {label}")
    results = {line.split()[1]: json.loads(run(f"{line} --json").stdout) for line in page.commands}
    assert all(r["columns"][:3] == ["a", "b", "c"] and r["rows"] == 400 for r in results.values())
    assert results["compare"]["columns"] == ["a", "b", "c"]
    assert f"Flagged {results['outliers']['flagged']} of " in page.answers["rows"]
    assert "line 10" in [line["where"] for line in page.records("rows")]
    assert ("for 100% of the rows" if label else "2 clusters") in page.answers["groups"]
    assert page.records("groups")[0]["what sets it apart"].startswith("b about")


def test_a_big_file_is_sampled_and_its_rows_are_still_all_judged(report, rng, monkeypatch):
    monkeypatch.setattr(study, "MOST_CELLS", 3000)
    values = two_groups(rng, 3000)
    values[5000, 0] = 500
    write(values)
    page = report("t.csv")
    assert "sample of 1,000 of the 6,000 rows" in page.texts["groups"]
    assert page.answers["cells"].startswith("In the sample")
    assert "of 6,000 rows" in page.answers["rows"]
    assert [line["where"] for line in page.records("rows")[:2]] == ["line 5002", "line 9"]
    assert " to 500 " in page.records("columns")[0]["values"]


def test_every_part_answers_where_no_row_is_complete(report, run, rng):
    values = rng.normal(size=(240, 1)) + rng.normal(size=(240, 4))
    values[np.arange(240), np.arange(240) % 4] = np.nan
    write(values, kind=["p", "q", None] * 80)
    page = report("t.csv")
    assert not disagreements(page)
    assert "They leave out c and d" in page.texts["normality"]
    assert all(run(line) for line in page.commands)
    assert not report("t.csv --label kind").failures


def test_a_second_table_gives_the_difference(report, run, rng):
    old, new = rng.normal(size=(2, 200, 3))
    write(old, "old.csv")
    write(new + np.array([0, 2, 0]))
    page = report("t.csv --against old.csv")
    assert re.match("The tables differ .* in 1 of 3 columns", page.actions[0])
    assert re.match("b: its mean .* up", page.actions[1])
    assert page.commands[0] == "mahalo difference old.csv t.csv"
    page = report("old.csv --against old.csv")
    assert page.answers["changes"].startswith("No sign")
    assert "differ" not in " ".join(page.actions)
    Path("old.html").write_text(text := Path("old.csv").read_text())
    run("mahalo report t.csv --against old.html -o old.html", status=1)
    assert Path("old.html").read_text() == text


def test_one_class_spoils_only_its_own_part(report, rng):
    write(rng.normal(size=(50, 2)), kind=["x"] * 50)
    (failure,) = report("t.csv --label kind").failures
    assert "only one class" in failure


def test_categories_alone_get_a_page(report, run, rng):
    pl.DataFrame(rng.choice(list("xyz"), (200, 3)), list("abc")).write_csv("t.csv")
    page = report("t.csv")
    assert not page.failures and list(page.answers) == ["columns", "cells", "rows", "groups"]
    assert all(run(line) for line in page.commands)


def test_an_image_is_compared_at_mid_grey(report, run, rng):
    Image.fromarray(rng.integers(0, 256, (40, 40), np.uint8)).save("i.png")
    page = report("i.png --patch 2")
    assert "patch of 2×2 pixels" in page.texts["columns"]
    line = next(line for line in page.commands if "compare" in line)
    matches = json.loads(run(f"{line} --json").stdout)["matches"]
    assert {match["origin"] for match in matches} == {"mean", 0.5, 0}


@pytest.mark.parametrize("text", ["a\n1\n2\n4\n8\n9\n", "a,b\n1,2\n", "a,b\n" + "1,2\n" * 30])
def test_tiny_and_constant_tables_get_a_page(run, text):
    Path("t.csv").write_text(text)
    with matplotlib.rc_context({"text.usetex": True}):
        page = run("mahalo report t.csv -o -").stdout
        assert matplotlib.rcParams["text.usetex"]
    assert len(answers := Page(page).answers) == 6 and all(answers.values())


@pytest.mark.parametrize("output", ["t.html", "link.html", "other.csv", "absent/r.html"])
def test_the_report_replaces_no_data(run, output):
    Path("t.html").write_text("a\n1\n2\n4\n")
    Path("link.html").hardlink_to("t.html")
    assert "Error:" in run(f"mahalo report t.html -o {output}", status=1).stderr
    assert Path("t.html").read_text() == "a\n1\n2\n4\n"
    assert len(list(Path().iterdir())) == 2


def test_the_wine_report_is_small_and_loads_no_heavy_library(tmp_path):
    script = (
        "import sys; from mahalo.cli.app import app; app(sys.argv[1:], standalone_mode=False);"
        "print(*{'sklearn', 'pandas', 'numba', 'matplotlib.pyplot'} & set(sys.modules))"
    )
    line = [sys.executable, "-c", script, "report", WINE, "-o", tmp_path / "r.html"]
    assert not subprocess.run(line, capture_output=True, check=True).stdout.strip()
    page = (tmp_path / "r.html").read_bytes()
    assert page.count(b"<img") == 3
    assert len(page) < 3e6


def test_groups_are_found_in_a_table_too_wide_for_its_cells_to_be_checked(report, rng):
    values = rng.normal(size=(200, 320))
    values[100:] += 0.8  # Faint in each column, and 14 deviations in all.
    np.save("wide.npy", values)
    page = report("wide.npy")
    assert re.search("2 clusters.* leading principal axes of the 320", page.texts["groups"])
    assert "of 200 rows" in page.answers["rows"]
    assert "up to 300 columns" in page.answers["cells"]
    assert len(page.records("columns")) == 100


def test_labels_that_name_single_rows_spoil_no_other_part(report, rng):
    write(rng.normal(size=(40, 2)), kind=[f"k{row}" for row in range(40)])
    assert "of 40 rows" in report("t.csv --label kind").answers["rows"]
