"""Embeddings in one column, lazy frames, xarray and JAX give what a plain array gives."""

import naive
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mahalo
from mahalo.rows import as_rows


def arrow(lists, kind):
    return pa.table({"id": range(len(lists)), "vector": pa.array(lists, kind)})


LIST, LARGE, FIXED = pa.list_(pa.float32()), pa.large_list(pa.float32()), pa.list_(pa.float32(), 3)
EMBEDDED = {
    "arrow list": lambda lists: arrow(lists, LIST),
    "arrow large list": lambda lists: arrow(lists, LARGE),
    "arrow array": lambda lists: arrow(lists, FIXED),
    "polars list": lambda lists: pl.from_arrow(arrow(lists, LIST)),
    "polars array": lambda lists: pl.from_arrow(arrow(lists, FIXED)),
    "pandas list": lambda lists: arrow(lists, LIST).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas array": lambda lists: arrow(lists, FIXED).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas objects": lambda lists: arrow(lists, LIST).to_pandas(),
}


@pytest.fixture
def X(rng):
    return naive.correlated(rng, 80, 3).astype("float32")


def squared_distances(X):
    X = X.astype(float)
    return naive.squared_distances(X, X.mean(axis=0), naive.covariance(X))


@pytest.mark.parametrize("form", EMBEDDED)
def test_a_column_of_lists_is_the_measurements(X, form):
    frame = EMBEDDED[form]([[0, 0, 0], *X.tolist()])[1:]
    g = mahalo.fit(frame)
    for given in (frame, frame["vector"], [frame[:30], frame[30:]]):
        assert_allclose(g.squared_distance(given), squared_distances(X), rtol=1e-4)
        assert_allclose(as_rows(g.inverse_transform(g.transform(given))).values, X, atol=1e-4)
    Z = g.transform(frame)
    assert type(Z) is type(frame)
    assert type(g.transform(frame["vector"])) is type(frame["vector"])
    assert pa.table(Z).schema.field("vector").type == pa.table(frame).schema.field("vector").type
    assert list(getattr(Z, "index", [])) == list(getattr(frame, "index", []))
    assert_array_equal(g.neighbors(frame["vector"], 1, among=frame)[1][:, 0], np.arange(80))
    assert_allclose(mahalo.fit(frame, weights="id").mean, np.average(X, 0, range(1, 81)), 1e-6)
    assert mahalo.Rescaler(n_components=2).fit_transform(frame).shape == (80, 2)


@pytest.mark.parametrize("form", [form for form in EMBEDDED if "objects" not in form])
def test_embeddings_are_not_copied(X, form):
    if form == "polars list":
        pytest.importorskip("polars", "2.2")
    frame = EMBEDDED[form](X.tolist())
    assert np.shares_memory(as_rows(frame).values, as_rows(frame).values)


@pytest.mark.parametrize("form", EMBEDDED)
def test_null_embeddings_and_null_cells_are_missing(form):
    frame = EMBEDDED[form]([None, [1, None, 3], [4, 5, 6]])
    assert_array_equal(as_rows(frame).values, [[np.nan] * 3, [1, np.nan, 3], [4, 5, 6]])


def test_named_columns_come_before_embeddings(X):
    frame = pl.DataFrame({"a": X[:, 0], "vector": X})
    g = mahalo.fit(frame.select("a"))
    assert_allclose(g.squared_distance(frame), squared_distances(X[:, :1]), atol=1e-4)


def test_a_lazy_frame_is_collected(X):
    lazy = pl.LazyFrame(X, schema=list("abc"))
    g = mahalo.fit(lazy)
    wider = lazy.select("c", "b", "a", text=pl.lit("x"))
    assert_allclose(g.squared_distance(wider), squared_distances(X), rtol=1e-4)
    assert_allclose(g.transform(wider).collect(), g.transform(X), atol=1e-5)
    assert_allclose(mahalo.Rescaler().fit_transform(lazy), g.transform(X), atol=1e-5)
    weights = lazy.select(pl.col("a").abs())
    assert_allclose(mahalo.fit(X, weights=weights).mean, np.average(X, 0, abs(X[:, 0])), 1e-5)


@pytest.mark.parametrize("chunked", [False, True])
def test_xarray_columns_are_matched_by_label(X, chunked):
    xr = pytest.importorskip("xarray")
    array = xr.DataArray(X, {"time": np.arange(80) * 2, "band": list("abc")})
    array = array.chunk(time=30) if chunked else array
    g, weights = mahalo.fit(array), abs(array.sel(band="a"))
    assert g.columns == ("a", "b", "c")
    for given in (array[:, ::-1], array.drop_vars("band"), array.to_dataset("band")):
        assert_allclose(np.asarray(g.squared_distance(given)), squared_distances(X), rtol=1e-4)
    assert_allclose(mahalo.fit(array, weights=weights).mean, np.average(X, 0, abs(X[:, 0])), 1e-5)
    assert_allclose(mahalo.outliers(array).p_value, mahalo.outliers(X).p_value, rtol=1e-4)
    for given in (array, array.to_dataset("band")):
        assert_allclose(mahalo.Rescaler().fit_transform(given), g.transform(X), atol=1e-5)


def test_xarray_keeps_its_coordinates(X):
    xr = pytest.importorskip("xarray")
    array = xr.DataArray(X, {"time": np.arange(80) * 2, "band": list("abc")})
    expected = (array - array.mean("time")) / array.std("time")
    g = mahalo.fit(array, "diagonal")
    xr.testing.assert_allclose(g.transform(array[:, ::-1]), expected, atol=1e-5)
    assert g.squared_distance(array[3, ::-1]) == pytest.approx(
        float((expected[3] ** 2).sum()), 1e-4
    )
    assert mahalo.fit(array, rotation="pca").transform(array).band[0] == "pc1"


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int32"])
def test_jax(X, dtype):
    jnp = pytest.importorskip("jax.numpy")
    array = jnp.asarray(100 * X).astype(dtype)
    X = np.asarray(array, float)
    g = mahalo.fit(array, weights=jnp.ones(80))
    assert_allclose(g.squared_distance(array), squared_distances(X), rtol=1e-4)
    assert type(g.transform(array)) is type(array)
    assert_allclose(g.transform(array), g.transform(X), atol=1e-4)
    assert_array_equal(g.neighbors(array, 2)[1], g.neighbors(X, 2)[1])
    assert_allclose(mahalo.Rescaler().fit_transform(array), g.transform(X), atol=1e-4)
