"""`mahalo difference`, and what `apply` says of a broken batch."""

import json

import numpy as np
import polars as pl
import pytest
from scipy import signal


def sales(seed, rows=400):
    rng = np.random.default_rng(seed)
    shop = rng.integers(2, size=rows)
    X = rng.normal(size=(rows, 4)) + rng.normal(size=(rows, 1)) + shop[:, None]
    columns = {"a": 50 + X[:, 0], "b": 20 + X[:, 1], "c": X[:, 2], "skewed": np.exp(X[:, 3] / 2)}
    return pl.DataFrame({**columns, "shop": np.array(["x", "y"])[shop]})


@pytest.fixture(autouse=True)
def files(tmp_path):
    sales(0).write_csv(tmp_path / "old.csv")
    sales(1).write_csv(tmp_path / "new.csv")
    changes = {"a": pl.col("a") + 1.5, "b": pl.lit(20.5), "c": pl.lit(None, pl.Float64)}
    sales(1).with_columns(**changes).write_csv(tmp_path / "broken.csv")


def test_a_pipeline_can_stop_on_a_change(run):
    assert "No sign" in run("difference old.csv new.csv --fail").stdout
    found = json.loads(run("difference old.csv broken.csv --fail --json", status=3).stdout)
    assert sorted(found["changed"]) == ["a", "b", "c"]
    kinds = {each["columns"][0]: each["kind"] for each in found["findings"]}
    assert kinds == {"a": "level", "b": "stuck", "c": "missing"}
    assert found["interval"][0] < found["distance"] < found["interval"][1]


def test_a_column_that_one_file_lacks_is_a_change(run):
    sales(1).drop("shop").write_parquet("short.parquet")
    assert (
        "`shop`: the second table lacks it"
        in run("difference old.csv short.parquet --fail", 3).stdout
    )


def test_an_emptied_category_and_standard_input(run):
    text = sales(1).with_columns(shop=pl.lit(None, pl.String)).write_csv()
    assert "`shop`: it is missing in 100%" in run("difference old.csv -", stdin=text).stdout


def test_groups_and_the_figure(run, tmp_path):
    assert "From 'x'" in run("difference old.csv --by shop").stdout
    sales(1).with_columns(pl.col("a").shuffle(0), shop=pl.lit("$x^$"), c=-9.0).write_csv("odd.csv")
    run("difference old.csv odd.csv --plot odd.svg --na none")
    assert all(text in (tmp_path / "odd.svg").read_text() for text in ("$x^$", "share of the rows"))


def test_misuse_is_explained(run):
    assert "Name two files" in run("difference old.csv", 1).stderr
    assert "mahalo difference" in run("compare old.csv new.csv").stderr


@pytest.mark.parametrize(
    "job",
    [
        "rescale -o z.csv",
        "rescale -o z.csv --warp",
        "rescale -o z.csv --family spherical",
        "outliers",
        "outliers --by shop",
        "outliers --ordered",
        "classify --label shop",
        "cluster",
        "check",
        "impute -o z.csv",
        "outliers --classical",
    ],
)
def test_apply_notes_a_broken_batch_and_no_other(run, job):
    run(f"{job} old.csv --save m.npz")
    assert "unlike" not in run("apply m.npz new.csv -o out.csv").stderr
    result = run("apply m.npz broken.csv -o out.csv --json")
    kinds = {each["columns"][0]: each["kind"] for each in json.loads(result.stdout)["changes"]}
    assert kinds == {"a": "level", "b": "stuck", "c": "missing"}
    assert "`b`: it is stuck at 20.5" in result.stderr


@pytest.mark.parametrize("family", ["full", "diagonal", "spherical"])
def test_a_fixed_origin_is_no_change(run, family):
    run(f"rescale old.csv -o z.csv --origin 0 --family {family} --save m.npz")
    assert "unlike" not in run("apply m.npz new.csv -o out.csv").stderr


def test_a_series_may_wander_and_its_clock_go_on(run):
    slow = signal.lfilter([1], [1, -0.98], np.random.default_rng(0).normal(size=(6000, 2)), axis=0)
    frame = pl.DataFrame({"a": slow[:, 0], "b": slow[:, 1], "seconds": np.arange(6000) * 1.5})
    frame[:5000].write_csv("run.csv")
    run("outliers run.csv --ordered --save m.npz")
    for start in range(5000, 6000, 200):
        frame[start : start + 200].write_csv("day.csv")
        assert "unlike" not in run("apply m.npz day.csv").stderr
