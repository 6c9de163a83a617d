import html
import json
import re
import subprocess
import sys
from pathlib import Path

import matplotlib
import numpy as np
import polars as pl
import pytest
from PIL import Image

from mahalo.report import study
from mahalo.report.page import Part

WINE = Path(__file__).parents[2] / "examples" / "wine.csv"


@pytest.fixture
def report(run, monkeypatch):
    """The five parts' text and commands. Drawing is slow, and is tested elsewhere."""
    monkeypatch.setattr(Part, "draw", lambda *_: None)

    def report(arguments):
        run(f"mahalo report {arguments} -o report.html")
        sections = Path("report.html").read_text("utf-8").split("<section")[1:]
        texts = [" ".join(html.unescape(re.sub("<.*?>", " ", part)).split()) for part in sections]
        lines = [list(map(html.unescape, re.findall("<code>(.*)</code>", s))) for s in sections]
        return texts, lines

    return report


def write(values, path="t.csv", **others):
    frame = pl.DataFrame(values, schema=list("abcde")[: values.shape[1]], orient="row")
    frame.with_columns(**{k: pl.Series(v) for k, v in others.items()}).write_csv(path)


def two_groups(rng, count=200):
    """Row 7 lies between the groups, where one Gaussian would find it most typical."""
    values = rng.normal(size=(2 * count, 3))
    values[count:, 1] += 20
    values[7] = [0, 8, 0]
    return values


def test_one_gaussian_is_recognised(report, rng):
    write(rng.normal(size=(500, 3)) * [1, 10, 100] + 1000)
    texts, _ = report("t.csv")
    assert "500 rows, with 3 columns" in texts[0]
    assert "(the diagonal family)" in texts[1]
    assert "does not tell how accurate a model will be" in texts[1]
    assert "tell, yes." in texts[2]
    assert "None found." in texts[4]


def test_a_skewed_lump_is_neither_gaussian_nor_groups(report, rng):
    write(rng.lognormal(size=(600, 2)))
    texts, _ = report("t.csv")
    assert "describe it? No:" in texts[2]
    assert "within its own" not in texts[3]
    assert "None found" in texts[4]


@pytest.mark.parametrize("bad", [25, 80])
def test_a_clump_of_bad_rows_is_not_excused_as_a_cluster(report, rng, bad):
    values = rng.normal(size=(1000, 2))
    values[:bad] += 12
    write(values)
    assert int(re.search(r"Flagged (\d+)", report("t.csv")[0][3])[1]) in range(bad, bad + 6)


@pytest.mark.parametrize("label", ["", '--label "kind\'s $x"'])
def test_rows_are_judged_within_groups_and_every_command_runs(report, run, rng, label):
    values = two_groups(rng)
    values[30, 0] = -99
    frame = pl.DataFrame(values, schema=["a", "b", "c"], orient="row").with_columns(
        pl.Series("kind's $x", ["p"] * 200 + ["q"] * 200), pl.Series("cluster", rng.random(400))
    )
    Path("-my data.csv").write_text("x;y\n" + frame.write_csv(separator=";"))
    flags = "--skip 1 --separator ';' --na -99 --exclude cluster"
    texts, commands = report(f"'./-my data.csv' {flags} {label}")
    assert "plainly several groups" in texts[2]
    assert re.search(r"p-value (class )?line 10 b 8 ", texts[3])
    results = [[json.loads(run(f"{line} --json").stdout) for line in part] for part in commands]
    assert all(r["columns"] == ["a", "b", "c"] and r["rows"] == 400 for p in results for r in p)
    assert f"Flagged {results[3][-1]['flagged']} of 400" in texts[3]
    assert results[3][-1]["worst"][0]["row"] == 7
    assert ("for 100% of rows" if label else "Yes: 2 clusters") in texts[4]


def test_a_big_file_is_sampled_and_still_judged_whole(report, rng, monkeypatch):
    monkeypatch.setattr(study, "MOST_ROWS", 300)
    write(two_groups(rng, 3000))
    texts, _ = report("t.csv")
    assert "sample of 300 of the 6,000 rows" in texts[4]
    assert re.search(r"of 6,000 rows.*p-value line 9 ", texts[3])


def test_a_part_that_fails_says_why_and_its_advice_works(report, run, rng):
    values = rng.normal(size=(200, 3))
    values[60:, 2] = np.nan
    write(values)
    texts, commands = report("t.csv")
    assert run(commands[0][0]).stdout
    assert "Flagged" in texts.pop(3)
    assert "None found" in texts.pop()
    assert run(commands.pop()[0]).stdout
    assert run(commands.pop(3)[0]).stdout and not any(commands[1:])
    assert "Cells are missing in 140 rows" in texts[0]
    assert all("could not be computed" in t and "column 'c'" in t for t in texts[1:])
    assert "--missing em" in texts[1]
    for missing in ("em", "drop"):
        texts, commands = report(f"t.csv --missing {missing}")
        assert not any("could not be computed" in text for text in texts)
        assert all(run(line).stdout for lines in commands for line in lines)


def test_one_class_spoils_only_its_own_part(report, rng):
    write(rng.normal(size=(50, 2)), kind=["x"] * 50)
    texts, _ = report("t.csv --label kind")
    assert ["could not be computed" in text for text in texts] == [False] * 4 + [True]
    assert "only one class" in texts[4]


def test_an_image_is_compared_at_mid_grey(report, run, rng):
    Image.fromarray(rng.integers(0, 256, (40, 40), np.uint8)).save("i.png")
    texts, commands = report("i.png --patch 2")
    assert "patch of 2×2 pixels" in texts[0]
    matches = json.loads(run(f"{commands[1][0]} --json").stdout)["matches"]
    assert {match["origin"] for match in matches} == {"mean", 0.5, 0}


@pytest.mark.parametrize("text", ["a\n1\n2\n4\n8\n9\n", "a,b\n1,2\n", "a,b\n" + "1,2\n" * 30])
def test_tiny_and_constant_tables_get_a_page(run, text):
    Path("t.csv").write_text(text)
    with matplotlib.rc_context({"text.usetex": True}):
        page = run("mahalo report t.csv -o -").stdout
        assert matplotlib.rcParams["text.usetex"]
    assert page.count("<section") == 5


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
    assert page.count(b"<img") == 7
    assert len(page) < 3e6


@pytest.mark.parametrize("view", ["columns", "principal axes"])
def test_groups_are_found_among_many_columns(report, run, rng, view):
    values = rng.normal(size=(600, 120))
    if view == "columns":
        values[300:, 17] += 15
    else:
        values[300:] += 0.8  # Faint in each column, and 8.8 deviations in all.
    np.save("wide.npy", values)
    texts, commands = report("wide.npy")
    assert re.search("Yes: 2 clusters.* leading principal axes of the 120 .* high x", texts[4])
    judged = json.loads(run(f"{commands[3][0]} --json").stdout)
    *_, clustered = (json.loads(run(f"{line} --json").stdout) for line in commands[4])
    assert (clustered["sizes"], len(judged["columns"])) == ([300, 300], 120)
    assert f"Flagged {judged['flagged']} of 600" in texts[3]


def test_labels_that_name_single_rows_are_no_groups(report, rng):
    write(rng.normal(size=(40, 2)), kind=[f"k{row}" for row in range(40)])
    texts, _ = report("t.csv --label kind")
    assert "several groups" not in texts[2]
    assert "of 40 rows" in texts[3]
