import pickle

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import mahalo
from mahalo.model.neighbours import search
from mahalo.rows.arrays import to_host
from mahalo.rows.kernels import nearest


def reference(g, A, B):
    return cdist(A, B, "mahalanobis", VI=np.linalg.inv(g.covariance))


def test_pairwise_is_exactly_symmetric_with_exact_zeros(rng):
    X = np.tile(naive.correlated(rng, 450, 6) + 1e6, (2, 1))
    g = mahalo.fit(X)
    distances = g.pairwise(X)
    assert_array_equal(distances, distances.T)
    assert_array_equal(distances == 0, np.tile(np.eye(450, dtype=bool), (2, 2)))
    assert_allclose(distances, reference(g, X, X), rtol=1e-9)


@pytest.mark.parametrize(("dtype", "step"), [("float64", 1e-12), ("float32", 1e-5)])
def test_near_rows_keep_their_small_distances(rng, dtype, step):
    A = naive.correlated(rng, 100, 8).astype(dtype)
    B = (A + step * rng.normal(size=A.shape)).astype(dtype)
    g = mahalo.fit(A)
    expected = reference(g, A, B).diagonal()
    assert_allclose(g.pairwise(A, B).diagonal(), expected, rtol=1e-6)
    distances, indices = g.neighbors(A, 1, among=B)
    assert_array_equal(indices[:, 0], np.arange(100))
    assert_allclose(distances[:, 0], expected, rtol=1e-6)


@pytest.mark.parametrize("kind", ["plain", "sorted", "ties", "tight clusters"])
@pytest.mark.parametrize("width", [2, 13])
@pytest.mark.parametrize("tree", [False, True])
@pytest.mark.parametrize("backend", ["portable", "compiled"], indirect=True)
def test_neighbors_are_exact(rng, monkeypatch, backend, kind, width, tree):
    monkeypatch.setattr(nearest, "_FEWEST_TREE_PAIRS", 0 if tree else 1 << 60)
    X = naive.correlated(rng, 900, width)
    if kind == "sorted":
        X = np.cumsum(np.abs(X), axis=0) + X
    elif kind == "ties":
        X = X.round()[rng.integers(0, 300, 900)]
    elif kind == "tight clusters":
        X = X[rng.integers(0, 40, 900)] + 1e-7 * X
    g = mahalo.fit(X)
    expected = reference(g, X, X)
    np.fill_diagonal(expected, np.inf)
    distances, indices = g.neighbors(X, 7)
    assert_allclose(distances, np.sort(expected, axis=1)[:, :7], rtol=1e-7)
    assert_allclose(np.take_along_axis(expected, indices, axis=1), distances, rtol=1e-7)
    assert all(len(set(row)) == 7 for row in indices)


@pytest.mark.parametrize("backend", ["portable", "compiled"], indirect=True)
def test_neighbors_across_slabs(rng, monkeypatch, backend):
    monkeypatch.setattr(search, "_SLAB_BYTES", 1)
    X = naive.correlated(rng, 9000, 7)
    g = mahalo.fit(X)
    expected = reference(g, X[:50], X).argsort(axis=1)
    assert_array_equal(g.neighbors(X[:50], 5, among=X)[1], expected[:, :5])
    assert_array_equal(g.neighbors(X, 5)[1][:50], expected[:, 1:6])


def test_rows_off_the_support_are_infinitely_far_from_all_but_their_twins(rng):
    X = np.column_stack([rng.normal(size=(20, 2)), np.zeros(20)])
    with pytest.warns(mahalo.DataWarning):
        g = mahalo.fit(X)
    X[3, 2] = 1
    with pytest.warns(mahalo.DataWarning, match="column 2"):
        distances = g.pairwise(X)
    assert_array_equal(distances[3], np.where(np.arange(20) == 3, 0, np.inf))
    with pytest.warns(mahalo.DataWarning, match="column 2"):
        distances, indices = g.neighbors(X, 19)
    assert 3 not in indices
    assert np.isinf(distances[3]).all()
    assert_array_equal(indices[:, -1], -1)
    assert np.isfinite(g.pairwise(X, off_support="ignore")).all()


def test_impossible_requests(rng):
    X = rng.normal(size=(5, 2))
    g = mahalo.fit(X)
    with pytest.raises(mahalo.DataError, match="only 4 neighbours"):
        g.neighbors(X, 5)
    with pytest.raises(mahalo.DataError, match="past the limit"):
        g.pairwise(np.zeros((70_000, 2)))


def test_a_flat_row_gives_flat_results(rng):
    X = naive.correlated(rng, 30, 3)
    g = mahalo.fit(X)
    between = g.pairwise(X)
    assert g.pairwise(X[0], X[1]) == pytest.approx(between[0, 1])
    assert np.ndim(g.pairwise(X[0], X[1])) == 0
    assert g.pairwise(X[0], X).tolist() == pytest.approx(between[0].tolist())
    assert g.pairwise(X, list(X[0])).tolist() == pytest.approx(between[0].tolist())
    assert g.neighbors(X[0], 4, among=X)[1].tolist() == between[0].argsort()[:4].tolist()


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-10), ("float32", 1e-5)])
def test_an_index_answers_as_neighbors_does(rng, backend, dtype, tolerance):
    X = naive.correlated(rng, 1000, 9).astype(dtype)
    g = mahalo.fit(X)
    corpus, queries = X[:950].copy(), X[940:].copy()
    corpus[20:40] = corpus[945]
    # Some queries are too long for the rounded points, and one is incomplete.
    queries[[20, 21]] *= 300
    queries[22, 0] = corpus[3, 1] = np.nan
    expected = reference(g, queries, corpus)
    index = g.index(backend(corpus))
    distances, indices = map(to_host, index.query(backend(queries), 5))
    assert distances.dtype == dtype
    assert_allclose(distances, np.sort(expected)[:, :5], rtol=tolerance)
    assert_allclose(np.take_along_axis(expected, indices, axis=1), distances, rtol=tolerance)
    assert_array_equal(indices, to_host(g.neighbors(backend(queries), 5, backend(corpus))[1]))
    for row in (0, 5, 20, 22, 30):
        alone, found = map(to_host, index.query(backend(queries[row]), 5))
        assert_allclose([alone, expected[row, found]], [distances[row]] * 2, rtol=tolerance)


@pytest.mark.parametrize("width", [2, 7])
@pytest.mark.parametrize("backend", ["portable", "compiled"], indirect=True)
def test_an_index_stands_alone(rng, monkeypatch, backend, width):
    monkeypatch.setattr(search, "_SLAB_BYTES", 1)
    monkeypatch.setattr(nearest, "_FEWEST_TREE_PAIRS", 1 << 20)
    X = naive.correlated(rng, 9000, width).astype("float32")
    g, queries = mahalo.fit(X), X[:30].astype(float)
    index, expected = g.index(X), reference(g, queries, X)
    index.query(X[:30], 1)
    X[:] = 0
    for same in (index, pickle.loads(pickle.dumps(index))):
        distances, indices = same.query(queries, 3)
        assert_array_equal(indices, expected.argsort(axis=1)[:, :3])
        assert_allclose(distances, np.sort(expected)[:, :3], rtol=1e-9)
    assert len(index) == 9000
    assert repr(index) == f"NeighborIndex of 9,000 rows and {width} columns"
    assert index.query(queries[:0], 3)[1].shape == (0, 3)
    with pytest.raises(mahalo.DataError, match="only 9,000 neighbours"):
        index.query(queries, 9001)


def test_the_index_of_a_warped_gaussian_measures_the_warped_rows(rng):
    X = np.exp(rng.normal(size=(200, 3)))
    g = mahalo.fit(X, warp=True)
    distances = np.linalg.norm(g.transform(X[:9])[:, None] - g.transform(X[9:]), axis=2)
    assert len(g.warps) == 3
    assert_allclose(g.index(X[9:]).query(X[:9], 2)[0], np.sort(distances)[:, :2])


@pytest.mark.parametrize("in_corpus", [False, True])
def test_a_float32_row_too_long_to_square_has_its_neighbour(rng, backend, in_corpus):
    X = rng.normal(size=(300, 8)).astype("float32")
    g, queries = mahalo.fit(X), X[:2].copy()
    queries[0, 0] = 1e20
    X[77, 0] = 9e19 if in_corpus else 1e16
    expected = reference(g, queries, X).min(axis=1)
    for distances, indices in (
        g.neighbors(backend(queries), 1, among=backend(X)),
        g.index(backend(X)).query(backend(queries), 1),
    ):
        assert_array_equal(to_host(indices)[:, 0], [77, 1])
        assert to_host(distances).dtype == "float32"
        assert_allclose(to_host(distances)[:, 0], expected, rtol=1e-6)
