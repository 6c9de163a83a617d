"""`--ordered`, `--smoothing` and `--contributions`."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import signal

import mahalo
from benchmarks.quality.pages import Page


@pytest.fixture
def log(tmp_path, rng):
    """A series with a fault in `b` from row 580 to 619, also saved as log.csv."""
    X = signal.lfilter([1], [1, -0.7], rng.normal(size=(1000, 3)), axis=0)
    X[580:620, 1] += 20
    frame = pd.DataFrame(X, columns=list("abc"))
    frame.insert(0, "when", pd.date_range("2026-01-01", periods=1000, freq="h"))
    frame.to_csv(tmp_path / "log.csv", index=False)
    return frame


def largest(result):
    return max(json.loads(result.stdout)["episodes"], key=lambda one: one["length"])


def test_episodes_are_told_by_the_time_column(run, log):
    assert "pass --ordered" in run("outliers log.csv").stdout
    printed = run("outliers log.csv --ordered").stdout
    assert "--ordered" not in printed
    assert f"log.csv, line 582  {log.when[580]}  {log.when[619]}    40" in printed
    fault = largest(run("outliers log.csv --ordered --json --top 0"))
    assert (fault["start"], fault["length"], fault["columns"]) == (580, 40, ["b"])
    assert fault["start_time"] == str(log.when[580])


def test_a_time_in_numbers_dates_the_episodes_and_is_not_measured(run, log):
    log.assign(when=np.arange(1000) / 4).to_csv("log.csv", index=False)
    result = run("outliers log.csv --ordered --json")
    assert json.loads(result.stdout)["columns"] == list("abc")
    assert largest(result)["start_time"] == "145"


def test_fits_and_apply_go_on_across_files(run, log):
    log[:600].to_csv("1.csv", index=False)
    log[600:].to_csv("2.csv", index=False)
    found = mahalo.outliers(log[list("abc")], ordered=True, smoothing=0.2)
    lines = {
        "outliers 1.csv 2.csv --ordered --smoothing 0.2 --fdr --save m.npz": found,
        "apply m.npz 1.csv 2.csv": found.model.score(log[list("abc")]),
    }
    for line, expected in lines.items():
        result = run(f"{line} -o out.csv --contributions --json")
        out = pd.read_csv("out.csv")
        assert out.p_value.to_numpy() == pytest.approx(expected.p_value)
        parts = out.filter(like="_contribution")
        assert parts.sum(axis=1).to_numpy() == pytest.approx(expected.squared_distance)
        assert parts.iloc[600].idxmax() == "b_contribution"
        assert 580 <= largest(result)["start"] < 585
        assert largest(result)["end"] >= 619
        assert "back in time" not in result.stderr
    assert "1.csv, line 2: column 'when' goes back" in run("apply m.npz 2.csv 1.csv").stderr


@pytest.mark.parametrize("flags", ["", "--classical", "--by kind"])
def test_contributions_add_up_for_any_test(run, values, flags):
    table = pd.read_csv("t.csv").assign(a=np.exp(values[:, 0] / 2), kind=["x", "y"] * 100)
    table.loc[7, "b"] = np.nan
    table.to_csv("t.csv", index=False)
    run(f"outliers t.csv -o out.csv --contributions {flags}")
    out = pd.read_csv("out.csv")
    parts = out.filter(like="_contribution")
    assert parts.sum(axis=1).to_numpy() == pytest.approx(out.squared_distance.to_numpy())
    assert "needs -o" in run("outliers t.csv --contributions", 1).stderr


def test_the_report_has_the_episodes_and_a_chart(run, log, tmp_path):
    run("report log.csv --ordered -o page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert str(log.when[580]) in page
    assert "A control chart" in page
    assert "mahalo outliers log.csv --ordered" in Page(page).commands
