import json

import naive
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import mahalo
from mahalo.cli import data
from mahalo.files.read import columnar
from mahalo.files.read import table as reader


def write(name, values, **others):
    ids = [f"{row:03}" for row in range(len(values))]
    pl.DataFrame({"id": ids, **dict(zip("abc", values.T, strict=True)), **others}).write_csv(name)


@pytest.fixture(params=["in memory", "streamed"])
def size(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(data, "_SMALL_CELLS", 0)
        monkeypatch.setattr(reader, "CACHE_BYTES", 0)
        monkeypatch.setattr(columnar, "BATCH_CELLS", 100)


@pytest.fixture
def groups(run, rng):
    labels = np.repeat(["north", "south"], [120, 80])
    values = naive.correlated(rng, 200, 3) + 30 * (labels == "south")[:, None]
    write("g.csv", values, site=labels)
    return values, labels


def test_outliers_lists_the_worst_row_and_writes_every_row(run, values, size):
    values[41, 2] += 9
    write("t.csv", values, distance=["far"] * 200)
    printed = run("outliers t.csv -o out.csv").stdout
    line = next(line for line in printed.splitlines() if "line 43" in line)
    assert line.split()[3] == "041"
    assert "one Gaussian, flags 1." in printed
    assert "- 1 row has a wild cell, in `c`." in printed
    out, expected = pl.read_csv("out.csv"), mahalo.outliers(values)
    added = ["distance_2", "squared_distance", "df", "p_value", "outlier", "driver"]
    added += ["observed", "expected"]
    assert out.columns == ["id", "a", "b", "c", "distance", *added]
    assert_allclose(out["p_value"], expected.p_value, rtol=1e-8)
    assert out["driver"].to_list() == ["abc"[index] for index in expected.driver]
    assert_array_equal(out["outlier"], expected.outlier)


def test_classical_distances_are_those_of_r(run, values, size):
    result = json.loads(run("outliers t.csv --classical --ddof 1 --fdr -o o.csv --json").stdout)
    expected = naive.squared_distances(values, values.mean(axis=0), naive.covariance(values, 1))
    assert_allclose(pl.read_csv("o.csv")["squared_distance"], expected)
    assert (result["rows"], result["flagged"], result["worst"]) == (200, 0, [])


def test_apply_judges_new_rows_and_notices_a_shift(run, values):
    run("outliers t.csv --alpha 0.01 --save m.npz")
    write("new.csv", values + np.array([0, 0, 3]), kind=["x"] * 200)
    assert "may have shifted" in run("apply m.npz new.csv -o o.csv").stdout
    expected = mahalo.outliers(values, 0.01).model.score(values + np.array([0, 0, 3]))
    assert_allclose(pl.read_csv("o.csv")["p_value"], expected.p_value)
    assert "--inverse does not apply" in run("apply m.npz new.csv --inverse", 1).stderr


@pytest.mark.parametrize("flag", ["", "--classical"])
def test_outliers_by_group(run, groups, size, flag):
    values, labels = groups
    run(f"outliers g.csv --by SITE -o o.csv --save m.npz {flag}")
    expected = mahalo.outliers(values[labels == "south"], robust=not flag)
    assert_allclose(pl.read_csv("o.csv")["p_value"][120:], expected.p_value, rtol=1e-8)
    write("new.csv", values[:3], site=["south", "north", "west"])
    run("apply m.npz new.csv -o o.csv")
    assert pl.read_csv("o.csv")["outlier"].to_list() == [True, False, None]


def test_too_few_rows_are_never_called_clean(run, values):
    write("t.csv", values[:4])
    result = run("outliers t.csv -o o.csv")
    assert "None could be tested" in result.stdout
    assert pl.read_csv("o.csv")["outlier"].null_count() == 4
    assert json.loads(run("outliers t.csv --json").stdout)["flagged"] is None


def test_a_binary_column_points_to_by(run, values):
    write("t.csv", values, smoker=np.sign(np.arange(200) % 20))
    assert "--by" in run("outliers t.csv --no-adapt").stderr


def test_neighbors_within_a_file(run, values):
    run("neighbors t.csv -k 2 -o o.csv")
    distances = cdist(values, values, "mahalanobis", VI=np.linalg.inv(naive.covariance(values)))
    out = pl.read_csv("o.csv", schema_overrides={"neighbor_2_id": pl.String})
    assert_array_equal(out["neighbor_2"], distances.argsort(axis=1)[:, 2])
    assert_allclose(out["distance_1"], np.sort(distances, axis=1)[:, 1])
    assert out["neighbor_2_id"].to_list() == [f"{row:03}" for row in out["neighbor_2"]]


def test_matching_treated_rows_to_controls(run, values):
    write("treated.csv", values[:30])
    write("controls.csv", values[30:])
    pl.read_csv("controls.csv").select("c", "id", "a", "b").write_csv("controls.csv")
    run("neighbors treated.csv --in controls.csv --max-distance 0.4 -o o.csv")
    inverse = np.linalg.inv(naive.covariance(values))
    distances = cdist(values[:30], values[30:], "mahalanobis", VI=inverse)
    expected = [int(row.argmin()) if row.min() <= 0.4 else None for row in distances]
    assert pl.read_csv("o.csv")["neighbor_1"].to_list() == expected
    assert 0 < expected.count(None) < 30
    assert (
        "lose its rows" in run("neighbors treated.csv --in controls.csv -o controls.csv", 1).stderr
    )


def test_classify_then_apply(run, groups, size):
    values, labels = groups
    result = json.loads(run("classify g.csv --label site --save m.npz --json").stdout)
    assert (result["accuracy"], result["confusion"]) == (1, [[120, 0], [0, 80]])
    assert result["shrinkage"] == mahalo.fit_classifier(values, labels).shrinkage
    write("new.csv", np.array([values[0], values[-1], values[0] + [0, 500, 0]]))
    run("apply m.npz new.csv -o o.csv --reject 1e-6")
    assert pl.read_csv("o.csv")["predicted"].to_list() == ["north", "south", None]


def test_classify_points_out_doubtful_labels(run, groups):
    values, labels = groups
    write("g.csv", values, site=["North"] * 9 + ["south ", "NA"] + labels[11:].tolist())
    result = run("classify g.csv --label site")
    assert "'North', 'north' differ only by case or spaces" in result.stderr
    assert "'south', 'south ' differ" in result.stderr
    assert "1 row with no label" in result.stderr
    assert "true \\ predicted" in result.stdout


def test_labels_in_rescale_and_compare(run, groups, size):
    values, labels = groups
    run("rescale g.csv --label site -o o.csv")
    assert_allclose(
        pl.read_csv("o.csv")["a", "b", "c"],
        mahalo.fit(values, groups=labels).transform(values),
        atol=1e-12,
    )
    accuracies = json.loads(run("compare g.csv --label site --json").stdout)["accuracies"]
    assert accuracies["within-class"] == 1


def test_cluster_then_apply(run, groups, size):
    assert "2 clusters" in run("cluster g.csv -o o.csv --save m.npz").stdout
    assert_array_equal(pl.read_csv("o.csv")["cluster"], groups[1] == "south")
    run("apply m.npz g.csv -o again.csv")
    assert_array_equal(pl.read_csv("again.csv")["cluster"], groups[1] == "south")
    assert json.loads(run("cluster g.csv --clusters 3 --json").stdout)["clusters"] == 3


def test_unchanged_cells_and_empty_rows(run, groups):
    values = (groups[0] * 10).round()
    values[3] = np.nan
    write("g.csv", values)
    run("cluster g.csv -o o.csv")
    out = pl.read_csv("o.csv")
    before, after = (pl.read_csv(name, infer_schema=False) for name in ("g.csv", "o.csv"))
    assert after.drop("cluster", "wild").equals(before)
    assert out["cluster"].is_null().arg_true().to_list() == [3]
