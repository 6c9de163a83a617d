"""The outlier command agrees with the library, the estimator and the report."""

import json

import naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mahalo


@pytest.mark.parametrize("rows", [400, 12_000])
def test_every_interface_gives_the_same_verdicts(run, rng, rows):
    frame = pd.DataFrame(rng.lognormal(size=(rows, 5)), columns=list("abcde"))
    frame.loc[:3, "b"] = 1e4
    frame.to_parquet("t.parquet")
    found = mahalo.outliers(frame)
    run("outliers t.parquet -o out.parquet --save m.npz")
    assert_allclose(pd.read_parquet("out.parquet")["p_value"], found.p_value)
    assert_allclose(mahalo.outliers([frame[:150], frame[150:]]).p_value, found.p_value)
    assert_array_equal(mahalo.OutlierDetector().fit_predict(frame) == -1, found.outlier)
    new = frame[:50] * 1.1
    assert_allclose(mahalo.load("m.npz").score(new).p_value, found.model.score(new).p_value)
    assert f"Flagged {found.outlier.sum()} of" in run("report t.parquet -o -").stdout


def test_the_classical_count_is_that_of_the_classical_command(run, rng):
    smokes = rng.random(1000) < 0.06
    frame = pd.DataFrame({"a": rng.normal(size=1000), "b": rng.normal(size=1000), "s": 1 * smokes})
    frame.to_csv("t.csv", index=False)
    classical = json.loads(run("outliers t.csv --classical --json").stdout)["flagged"]
    assert json.loads(run("outliers t.csv --json").stdout)["flagged_by"]["classical"] == classical


def test_the_command_reads_weights_from_a_column(run, rng):
    frame = pd.DataFrame(naive.correlated(rng, 60, 2), columns=["a", "b"])
    frame["w"] = rng.integers(1, 9, 60) / 2
    frame.to_csv("t.csv", index=False, sep=";", decimal=",")
    result = json.loads(run("describe t.csv --weights w --json").stdout)
    assert_allclose(result["mean"], np.average(frame[["a", "b"]], axis=0, weights=frame["w"]))
    run("outliers t.csv --weights w -o out.parquet")
    expected = mahalo.outliers(frame, weights="w").p_value
    assert_allclose(pd.read_parquet("out.parquet")["p_value"], expected)
    frame.loc[5, "w"] = -1
    frame.to_csv("t.csv", index=False)
    assert "line 7, column 'w'" in run("outliers t.csv --weights w", status=1).stderr


def test_a_wide_table_says_which_of_its_tests_failed(run, rng):
    X = np.outer(rng.normal(size=40), np.arange(100.0)) + rng.normal(size=(40, 100))
    X[7, 30:40] += 20
    X[20] += 12 * np.arange(100)
    pd.DataFrame(X).add_prefix("band").to_csv("t.csv", index=False)
    reasons = {7: "far off the axes (Q)", 20: "far along the axes (T²)"}
    printed = run("outliers t.csv -o out.csv").stdout
    assert pd.read_csv("out.csv")["reason"].dropna().to_dict() == reasons
    worst = json.loads(run("outliers t.csv --json").stdout)["worst"]
    assert {row["row"]: row["reason"] for row in worst} == reasons
    for text in (printed, str(mahalo.outliers(X)), run("report t.csv -o -").stdout):
        assert all(reason in text for reason in reasons.values())


def test_a_missing_cell_contributes_nothing(run, rng):
    frame = pd.DataFrame(naive.correlated(rng, 200, 3), columns=list("abc"))
    frame.loc[4, "a"] = np.nan
    frame.to_csv("t.csv", index=False)
    run("outliers t.csv --contributions -o out.csv")
    row = pd.read_csv("out.csv").loc[4]
    assert row["a_contribution"] == 0
    assert_allclose(row["b_contribution"] + row["c_contribution"], row["squared_distance"])
