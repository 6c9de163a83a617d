"""What every command does with its files, and with a flag that is given twice."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import pytest

import mahalo

ROWS = np.random.default_rng(0).normal(size=(160, 2))
GROUPS = {"kind, as told": ["a", "b"] * 80, "sex": ["f", "f", "m", "m"] * 40}
FRAME = pl.DataFrame(ROWS, ["x", "y"]).hstack(pl.DataFrame(GROUPS))


def test_repeated_groups_combine(run):
    FRAME.rename({"kind, as told": "a,b"}).write_csv("t.csv")
    run("outliers t.csv --classical --by a,b --by sex -o o.csv --save m.npz")
    run("apply m.npz t.csv -o again.csv")
    expected = mahalo.outliers(ROWS, robust=False, groups=np.arange(160) % 4).distance
    for name in ("o.csv", "again.csv"):
        assert pl.read_csv(name)["distance"].to_numpy() == pytest.approx(expected)
    result = run("classify t.csv --label sex --label a,b --json")
    assert json.loads(result.stdout)["labels"] == ["f / a", "f / b", "m / a", "m / b"]


@pytest.mark.parametrize("twice", ["--weights x --weights y", "-o a.csv --output b.csv"])
def test_another_repeated_flag_is_refused(run, twice):
    FRAME.write_csv("t.csv")
    assert "takes one value" in run(f"outliers t.csv {twice}", status=2).stderr


SAVERS = {
    "t.csv": FRAME.write_csv,
    "t.parquet": FRAME.write_parquet,
    "t.feather": FRAME.write_ipc,
    "t.arrow": FRAME.write_ipc_stream,
    "t.npy": lambda name: np.save(name, ROWS),
}


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("command", ["outliers --classical", "rescale"])
def test_input_is_closed_before_it_is_replaced(run, monkeypatch, name, command):
    """Windows refuses to replace a file that is open or mapped."""
    SAVERS[name](name)
    held, replace = [], Path.replace

    def watched(source, target):
        process = psutil.Process()
        files = [*process.open_files(), *getattr(process, "memory_maps", list)()]
        held.append([file.path for file in files if file.path in (str(source), str(target))])
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", watched)
    run(f"{command} {name} -o {name}")
    assert held == [[]]
