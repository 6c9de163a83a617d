import json
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest


def write(name, seed, **changes):
    rng = np.random.default_rng(seed)
    size, large = rng.normal(50, 4, 150), rng.random(150) < 0.5
    size += 25 * large
    rows = [
        [
            f"r{row}",
            "large" if large[row] else "small",
            f"{size[row]:.2f}",
            f"{2 * size[row] + rng.normal():.0f}",
        ]
        for row in range(150)
    ]
    for place, change in changes.items():
        row, column = int(place[1:]), "ikab".index(place[0])
        rows[row][column] = change(rows[row][column])
    Path(name).write_text(
        "".join(f"{','.join(row)}\n" for row in [["id", "kind", "a", "b"], *rows])
    )
    return Path(name).read_text()


def test_check_repairs_only_when_asked_and_only_the_wrong_cells(run):
    clean = write("clean.csv", 0)
    dirty = write("dirty.csv", 0, b3=lambda cell: cell + "0", k8=str.title, i3=lambda _: "=r3")
    said = run("check dirty.csv").stdout
    assert "dirty.csv, line 5" in said
    assert "10 times too large" in said
    assert sorted(path.name for path in Path().iterdir()) == ["clean.csv", "dirty.csv"]
    result = json.loads(run("check dirty.csv -o fixed.csv --log log.csv --json").stdout)
    assert Path("fixed.csv").read_text() == clean.replace("r3,", "=r3,")
    assert Path("dirty.csv").read_text() == dirty
    assert pl.read_csv("log.csv").select("line", "identifier", "column").rows() == [
        (5, "'=r3", "b"),
        (10, "r8", "kind"),
    ]
    assert result["repairs"] == 2
    assert "spelling" in [finding["kind"] for finding in result["findings"]]


def test_a_workbook_marks_its_changed_cells(run):
    write("dirty.csv", 0, b3=lambda cell: cell + "0")
    run("check dirty.csv -o fixed.xlsx")
    cells = [cell for row in openpyxl.load_workbook("fixed.xlsx").active for cell in row]
    assert [cell.coordinate for cell in cells if cell.fill.fill_type] == ["D5"]


def test_apply_checks_a_later_file_against_a_trusted_one(run):
    write("trusted.csv", 0)
    clean = write("later.csv", 1, k4=lambda _: "tiny")
    write("later.csv", 1, k2=str.upper, k4=lambda _: "tiny", b6=lambda cell: f"-{cell}")
    run("check trusted.csv --save m.npz")
    said = run("apply m.npz later.csv -o fixed.csv --log log.csv").stdout
    assert Path("fixed.csv").read_text() == clean
    assert "'tiny', which no fitted row had" in said
    assert "wrong sign" in said


def test_impute_fills_with_the_digits_of_each_column(run):
    clean = pl.read_csv(write("holes.csv", 0).encode())
    before = write("holes.csv", 0, a1=lambda _: "", b2=lambda _: "NA", k3=lambda _: "")
    run("impute holes.csv -o filled.csv --save m.npz")
    after = Path("filled.csv").read_text()
    lines = zip(before.splitlines(), after.splitlines(), strict=True)
    assert [row for row, (old, new) in enumerate(lines, -1) if old != new] == [1, 2, 3]
    filled = pl.read_csv("filled.csv")
    assert filled.schema == clean.schema
    assert filled["kind"].equals(clean["kind"])
    assert (filled["b"] - clean["b"]).abs().max() < 4
    assert run("apply m.npz holes.csv -o -").stdout == after

    run("impute holes.csv -o ends.csv --interval 0.99")
    ends = pl.read_csv("ends.csv")
    assert ends["a_low"][1] < clean["a"][1] < ends["a_high"][1]
    assert ends["a_low"].count() == 1
    run("impute holes.csv -o draw.csv --draws 3")
    assert len({pl.read_csv(f"draw_{number}.csv")["a"][1] for number in (1, 2, 3)}) == 3


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("check a.csv -o a.csv", "would lose the cells"),
        ("impute a.csv -o a.csv", "would lose the cells"),
        ("check a.csv --log a.csv", "a .csv file of its own"),
        ("check a.csv -o b.csv --log b.csv", "a .csv file of its own"),
        ("impute a.csv", "needs -o"),
        ("impute a.csv -o - --draws 2", "several files"),
        ("impute a.csv -o b.csv --interval 90", "--interval"),
    ],
)
def test_refusals_come_before_any_work(run, line, message):
    text = write("a.csv", 0)
    assert message in run(line, status=1).stderr
    assert [path.read_text() for path in Path().iterdir()] == [text]
