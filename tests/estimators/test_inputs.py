"""Every estimator leaves its input where, and as, it is."""

import pickle
import tracemalloc

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import mahalo
from mahalo.rows.arrays import to_host

NAMES = list("abc")
METHODS = [
    "transform",
    "inverse_transform",
    "predict",
    "predict_proba",
    "predict_log_proba",
    "decision_function",
    "score_samples",
    "distance",
    "pvalue",
]
ESTIMATORS = [
    mahalo.Rescaler(),
    mahalo.OutlierDetector(0.05),
    mahalo.GaussianClassifier(),
    mahalo.CrossEntropyClustering(2, n_init=2),
]


@pytest.fixture(params=ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def estimator(request):
    return clone(request.param)


@pytest.fixture
def y():
    return np.repeat([0, 1], [120, 80])


@pytest.fixture
def X(rng, y):
    return rng.normal(size=(200, 3)) * [1, 2, 3] + 9 * y[:, None]


def results(estimator, X):
    return {name: getattr(estimator, name)(X) for name in METHODS if hasattr(estimator, name)}


def assert_same(found, expected, atol=1e-9):
    assert found.keys() == expected.keys()
    for name in expected:
        assert_allclose(found[name], expected[name], rtol=atol, atol=atol, err_msg=name)


def as_dask_frame(X, names=NAMES):
    return dd.from_pandas(pd.DataFrame(X, columns=names), npartitions=3)


@pytest.mark.parametrize("make", [lambda X: da.from_array(X, (70, 2)), as_dask_frame])
def test_dask_stays_lazy(estimator, X, y, make):
    def refuse(*args, **kwargs):
        raise AssertionError("computed")

    expected, lazy = results(clone(estimator).fit(X, y), X), make(X)
    estimator.fit(lazy, da.from_array(y, 50))
    with dask.config.set(scheduler=refuse):
        found = results(estimator, lazy)
    assert all(isinstance(result, da.Array) for result in found.values())
    assert_same(dask.compute(found)[0], expected)


@pytest.mark.parametrize("estimator", ESTIMATORS[1::2], indirect=True, ids=repr)
def test_fit_predict_keeps_the_kind_of_array(estimator, X, backend):
    expected = clone(estimator).fit_predict(X)
    lazy, placed = (estimator.fit_predict(data) for data in (da.from_array(X, 70), backend(X)))
    assert isinstance(lazy, da.Array)
    assert type(placed) is type(backend(X))
    assert lazy.compute().tolist() == to_host(placed).tolist() == expected.tolist()


def test_arrays_stay_on_their_device(estimator, X, y, backend):
    expected = results(clone(estimator).fit(X, y), X)
    found = results(estimator.fit(backend(X), y), backend(X))
    assert all(type(result) is type(backend(X)) for result in found.values())
    assert_same({name: to_host(result) for name, result in found.items()}, expected)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_float32_frames_give_what_float32_arrays_do(estimator, X, y, make):
    X = X.astype(np.float32)
    frame = make(dict(zip(NAMES, X.T, strict=True)))
    expected = results(clone(estimator).fit(X, y), X)
    found = results(pickle.loads(pickle.dumps(estimator.fit(frame, y))), frame)
    assert list(estimator.feature_names_in_) == NAMES
    assert_same(found, expected, 1e-4)
    for name in {"transform", "inverse_transform", "predict_proba"} & found.keys():
        assert found[name].dtype == np.float32


@pytest.mark.parametrize("make", [lambda X, names: pd.DataFrame(X, columns=names), as_dask_frame])
def test_columns_in_another_order_are_refused(estimator, X, y, make):
    estimator.fit(make(X, NAMES), y)
    for name in set(METHODS) - {"inverse_transform"}:
        if hasattr(estimator, name):
            with pytest.raises(mahalo.DataError, match="same order"):
                getattr(estimator, name)(make(X[:, ::-1], NAMES[::-1]))


def test_numbered_columns_in_another_order_are_matched(estimator, X, y):
    # scikit-learn does not see these as names, and would go by position.
    frame = pd.DataFrame(X)
    assert_same(results(estimator.fit(frame, y), frame[[2, 0, 1]]), results(estimator, X))


def test_a_failed_refit_leaves_nothing_fitted(estimator, X, y):
    estimator.fit(X, y)
    with pytest.raises(mahalo.DataError, match="'b'"):
        estimator.fit(pd.DataFrame(X, columns=NAMES).assign(b=np.inf), y)
    with pytest.raises(NotFittedError):
        results(estimator, X)


@pytest.mark.parametrize("make", [lambda X: X[:, 0], iter, lambda X: [X, X]])
def test_what_is_not_a_table_is_refused(estimator, X, y, make):
    with pytest.raises(mahalo.DataError):
        estimator.fit(make(X), y)


def test_accuracy_on_a_dask_frame(X, y):
    wrong = np.where(np.arange(len(y)) < 50, 1 - y, y)
    lazy = dd.from_pandas(pd.DataFrame(X, columns=NAMES).assign(y=y, wrong=wrong), npartitions=3)
    classifier = mahalo.GaussianClassifier().fit(lazy[NAMES], lazy["y"])
    assert classifier.score(lazy[NAMES], lazy["wrong"]) == 0.75


def test_masked_cells_are_missing(X):
    masked = np.ma.masked_greater(X, 12)
    assert_allclose(mahalo.Rescaler("diagonal").fit(masked).gaussian_.mean, masked.mean(axis=0))


@pytest.mark.parametrize("make", [np.asarray, pd.DataFrame, pl.DataFrame])
def test_input_is_not_copied(rng, make, monkeypatch):
    monkeypatch.setattr("mahalo.rows.table._BLOCK_CELLS", 1 << 12)
    X = rng.normal(size=(40_000, 20))
    data, rescaler = make(X), mahalo.Rescaler(n_components=1)
    rescaler.fit_transform(data)  # Whatever loads on first use is not counted.
    tracemalloc.start()
    rescaler.fit_transform(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
