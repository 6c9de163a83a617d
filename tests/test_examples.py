"""Each example runs, and shows what it says it shows."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from matplotlib import pyplot

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def example(tmp_path, monkeypatch):
    pyplot.switch_backend("agg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["example"])

    def run(name, draws=True):
        names = runpy.run_path(str(EXAMPLES / f"{name}.py"))
        assert (tmp_path / f"{name}.png").exists() == draws
        return names

    yield run
    pyplot.close("all")


def test_every_example_is_listed_and_tested():
    names = {path.stem for path in EXAMPLES.glob("*.py")}
    assert names == set(re.findall(r"\| `(\w+)\.py`", (EXAMPLES / "README.md").read_text("utf-8")))
    assert all(f"test_{name}" in globals() for name in names)


def test_rescalings(example, capsys):
    example("rescalings")
    # Equation (4) of the paper, for the origin 0 and the variances 9 and 16.
    habit = 0.5 * (2 + 1 / 9 + 0.6 / 16 - np.log((0.6 - 0.09) / 144) - 2)
    printed = capsys.readouterr().out
    assert f"by its mean costs {habit:.4f}" in printed
    assert "1.68094" in printed


def test_photograph(example):
    match = example("photograph")["comparison"].match
    assert 0 < match("full", 0.5) < match("full", 0) < match("diagonal") / 100


def test_heights_and_weights(example, capsys):
    example("heights_and_weights")
    shares = re.findall(r"([\d.]+)% of the Gaussian, ([\d.]+)%", capsys.readouterr().out)
    assert [mass for mass, _ in shares] == ["68.3", "39.3"]
    assert all(abs(float(mass) - float(found)) < 7 for mass, found in shares)


def test_survey(example):
    names = example("survey")
    flagged, kinds = names["found"].outlier, names["kinds"]
    assert flagged[kinds == "at random"].mean() > 0.9
    assert flagged[kinds == "careful"].mean() < 0.01
    assert not flagged[kinds == "one answer"].any()


def test_monitoring(example):
    alarms = example("monitoring")["alarms"]
    assert [one.columns for one in alarms[1]] == [("pressure",)]
    assert [one.columns for one in alarms[0.1]] == [("pressure",), ("flow",)]


def test_sensors(example, capsys):
    alarms = example("sensors")["alarms"]
    assert re.findall(r"Day (\d+):.* see (\w+)", capsys.readouterr().out) == [("50", "pressure")]
    assert sum(alarms["fixed"]) > 5 * sum(alarms["rolling"])


def test_matching(example):
    names = example("matching")
    low, high = names["pairs"].interval()
    assert names["naive"] < low < 2000 < high
    assert names["pairs"].columns == ("age", "schooling", "region", "earnings_before")
    assert max(abs(row.after) for row in names["pairs"].balance) < 0.1


def test_out_of_distribution(example):
    names = example("out_of_distribution", draws=False)
    assert names["nearest"] > max(0.9, names["single"])
