"""Dask input on a real cluster of two worker processes."""

import os
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import naive
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import threadpoolctl
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import mahalo
from mahalo.rows import add, as_rows, threads

ROWS = 24_000
CHUNKS = (5000, 0, 1, 6999, *[1200] * 10)


@pytest.fixture(scope="module", autouse=True)
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 3, ROWS)
    X = naive.correlated(rng, ROWS, 4) + 12 * rng.normal(size=(3, 4))[labels] + 1e4
    return X, labels


@pytest.fixture(params=["array", "unknown sizes", "frame"])
def lazy(request, data):
    """The rows, in partitions that are uneven, empty and split across columns."""
    array = da.from_array(data[0], chunks=(CHUNKS, (1, 3)))
    if request.param == "frame":
        return dd.from_dask_array(array.rechunk({1: -1}), columns=list("abcd"))
    return array if request.param == "array" else array[array[:, 0] > -np.inf]


def same(lazy_result, expected):
    assert dask.is_dask_collection(lazy_result)
    assert_allclose(np.asarray(lazy_result.compute()), expected, rtol=1e-10, atol=1e-10)


def test_fit_and_its_lazy_answers(lazy, data):
    X = data[0]
    g, expected = mahalo.fit(lazy), mahalo.fit(X)
    assert_allclose(g.covariance, expected.covariance, rtol=1e-10)
    assert type(g.transform(lazy)) is type(lazy)
    same(g.transform(lazy), expected.transform(X))
    same(g.inverse_transform(g.transform(lazy)), X)
    same(g.distance(lazy), expected.distance(X))
    same(g.pairwise(lazy, X[:3]), expected.pairwise(X, X[:3]))
    assert mahalo.compare(lazy).match("diagonal", 0) == pytest.approx(
        mahalo.compare(X).match("diagonal", 0), rel=1e-10
    )


@pytest.mark.parametrize("kind", ["numpy", "dask"])
def test_weights_and_labels_are_cut_like_the_rows(lazy, data, kind):
    X, labels = data
    given = labels if kind == "numpy" else da.from_array(labels, chunks=1715)
    assert_allclose(
        mahalo.Moments.of(lazy, given).covariance, mahalo.Moments.of(X, labels).covariance, 1e-10
    )
    model, expected = mahalo.fit_classifier(lazy, given), mahalo.fit_classifier(X, labels)
    assert model.shrinkage == expected.shrinkage
    same(model.posterior(lazy), expected.posterior(X))
    same(model.predict(lazy), expected.predict(X))


def test_labels_in_the_frame(data):
    frame = pd.DataFrame(data[0], columns=list("abcd")).assign(kind=np.array(list("xyz"))[data[1]])
    lazy, expected = dd.from_pandas(frame, 5), mahalo.fit_classifier(frame, "kind")
    for model in (
        mahalo.fit_classifier(lazy, "kind"),
        mahalo.fit_classifier(lazy[list("abcd")], lazy["kind"]),
    ):
        same(model.posterior(lazy), expected.posterior(frame))
    found = mahalo.outliers(lazy, groups="kind")
    same(found.p_value, mahalo.outliers(frame, groups="kind").p_value)


@pytest.mark.parametrize("robust", [False, True])
def test_outliers(lazy, data, robust):
    found, expected = (mahalo.outliers(X, 0.2, robust, fdr=True) for X in (lazy, data[0]))
    same(found.p_value, expected.p_value)
    same(found.outlier, expected.outlier)
    same(found.expected, expected.expected)


def test_cluster(lazy, data):
    found, expected = mahalo.cluster(lazy), mahalo.cluster(data[0])
    assert found.cost == pytest.approx(expected.cost, rel=1e-10)
    same(found.labels, expected.labels)


def test_a_fit_reads_each_partition_once_and_a_transform_none(data, tmp_path):
    def logged(block, block_id):
        with (tmp_path / str(block_id[0])).open("a") as log:
            log.write("x")
        return block

    lazy = da.from_array(data[0], chunks=(1000, 4)).map_blocks(logged, meta=np.empty((0, 0)))
    g = mahalo.fit(lazy)
    g.transform(lazy), g.distance(lazy)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["x"] * 24


def test_workers_stay_on_their_own_core(data):
    def allowed(_):
        blas = threadpoolctl.ThreadpoolController().select(user_api="blas").info()
        return [(threads.thread_count(), min(library["num_threads"] for library in blas))]

    with dask.config.set(scheduler="threads"):
        counts = as_rows(da.from_array(data[0], chunks=(6000, 4))).reduce(allowed, add)
    assert counts == [(1, 1)] * 4


def test_infinity_is_refused_with_its_row(data):
    X = data[0].copy()
    X[12_345, 2] = np.inf
    with pytest.raises(mahalo.DataError, match="Row 12,345"):
        mahalo.fit(da.from_array(X, chunks=(1000, 4)))


def test_killing_a_worker_changes_nothing(data, tmp_path):
    def fatal_once(block, block_id):
        if block_id[0] == 15 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return block

    lazy = da.from_array(data[0], chunks=(1000, 4))
    g = mahalo.fit(lazy.map_blocks(fatal_once, meta=np.empty((0, 0))))
    assert (tmp_path / "killed").exists()
    assert_array_equal(g.covariance, mahalo.fit(lazy).covariance)


@pytest.mark.parametrize("used", ["abcd", "ab"])
@pytest.mark.parametrize("cut", ["as read", "array", "fewer", "elsewhere", "in memory"])
def test_labels_and_weights_pair_up_however_they_are_partitioned(tmp_path, data, used, cut):
    X, y = data[0][:600, : len(used)], data[1][:600]
    frame = pd.DataFrame(data[0][:600], columns=list("abcd")).assign(y=y, w=y + 1)
    dd.from_pandas(frame, 6).to_parquet(tmp_path)
    # Dask merges the partitions of a read that uses few of the columns.
    table = dd.read_parquet(tmp_path)
    elsewhere = dd.from_pandas(frame, 1).repartition(divisions=[0, 5, 50, 300, 301, 420, 599])
    labels, weights = (
        {
            "as read": table[name],
            "array": table[name].values,
            "fewer": table[name].repartition(npartitions=4),
            "elsewhere": elsewhere[name],
            "in memory": frame[name],
        }[cut]
        for name in "yw"
    )
    rows = table[list(used)]
    assert_allclose(
        mahalo.fit(rows, weights=weights, groups=labels).covariance,
        mahalo.fit(X, weights=y + 1, groups=y).covariance,
    )
    classifier = mahalo.GaussianClassifier().fit(rows, labels)
    same(classifier.predict_proba(rows), mahalo.GaussianClassifier().fit(X, y).predict_proba(X))
    with pytest.raises(mahalo.DataError, match="There are 600 rows"):
        mahalo.fit(rows, groups=table.y[table.y > 0])


@pytest.mark.parametrize("settings", [{}, {"dtype_backend": "pyarrow"}])
def test_list_column_of_parquet(tmp_path, rng, settings):
    X = rng.normal(size=(40, 3))
    table = pa.table({"word": ["a"] * 60, "e": [None] * 20 + X.tolist()})
    pq.write_table(table, tmp_path / "t.parquet", row_group_size=20)
    frame = dd.read_parquet(tmp_path / "t.parquet", split_row_groups=True, **settings)
    g = mahalo.fit(frame, missing="drop")
    assert_allclose(g.mean, X.mean(axis=0))
    assert_allclose(g.distance(frame["e"]).compute()[20:], g.distance(X))
    assert_allclose(np.stack(g.transform(frame).compute()["e"][20:]), g.transform(X))
