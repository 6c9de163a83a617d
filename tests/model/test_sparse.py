import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import mahalo
from mahalo import DataError, Moments

KINDS = [
    getattr(sparse, f"{form}_{kind}")
    for form in ("csr", "csc", "coo", "lil", "dok", "bsr")
    for kind in ("array", "matrix")
]


@pytest.fixture
def X(rng):
    return naive.correlated(rng, 80, 5) * (rng.random((80, 5)) < 0.4)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("family", ["diagonal", "spherical"])
def test_rescaling_keeps_the_format(X, kind, family):
    gaussian = mahalo.fit(kind(X), family, origin=0)
    Z = gaussian.transform(kind(X))
    assert type(Z) is kind
    assert_allclose(Z.toarray(), X / np.sqrt(naive.best_covariance(X, family, 0).diagonal()))
    assert_allclose(gaussian.inverse_transform(Z).toarray(), X)


def test_pca_sorts_the_columns(X):
    gaussian = mahalo.fit(sparse.csr_array(X), "diagonal", 0, "pca")
    sizes = np.sqrt((X**2).mean(axis=0))
    Z = gaussian.transform(sparse.csr_array(X))
    assert_allclose(Z.toarray(), (X / sizes)[:, np.argsort(-sizes)])
    assert_allclose(gaussian.inverse_transform(Z).toarray(), X)


@pytest.mark.parametrize("missing", [None, "drop"])
def test_weights_and_missing_cells(rng, X, missing):
    X, weights = naive.with_holes(rng, X, 0.05), rng.integers(0, 4, len(X))
    rows = np.repeat(X, weights, axis=0)
    rows = rows[~np.isnan(rows).any(axis=1)] if missing else rows
    gaussian = mahalo.fit(sparse.csr_array(X), "diagonal", weights=weights, missing=missing)
    assert gaussian.count == len(rows)
    assert_allclose(gaussian.mean, np.nanmean(rows, axis=0))
    assert_allclose(gaussian.covariance.diagonal(), np.nanvar(rows, axis=0))


def test_moments_add_to_dense_ones(rng, X):
    X = naive.with_holes(rng, X, 0.05)
    parts = (sparse.csc_array(X[:30]), X[30:], sparse.csr_array(X[:0]))
    total = sum(Moments.of(part, variances_only=True) for part in parts)
    assert total.count == len(X)
    assert_allclose(total.variances, np.nanvar(X, axis=0))


@pytest.mark.parametrize("weighted", [False, True])
def test_offsets_and_constant_columns_survive(rng, weighted):
    noise = rng.normal(size=50_000)
    X = sparse.csr_array(np.column_stack([noise + 1e8, np.full(len(noise), 0.1)]))
    weights = rng.random(len(noise)) if weighted else None
    with pytest.warns(mahalo.DataWarning, match="column 1 is constant"):
        gaussian = mahalo.fit(X, "diagonal", weights=weights)
    assert gaussian.covariance[0, 0] == pytest.approx(np.cov(noise, aweights=weights, ddof=0))


@pytest.mark.parametrize("dtype", [bool, np.int8, np.float32, np.float64])
def test_types(X, dtype):
    X = (X * 5).astype(dtype)
    Z = mahalo.fit(sparse.csr_array(X), "diagonal", 0).transform(sparse.csr_array(X))
    assert Z.dtype == (np.float32 if dtype is np.float32 else np.float64)
    assert_allclose(Z.toarray(), X / np.sqrt((X.astype(float) ** 2).mean(axis=0)), rtol=1e-6)


@pytest.mark.parametrize("columns", [[1, 0, 0, 1], [0, 1, 0, 1]], ids=["repeated", "canonical"])
def test_the_callers_matrix_is_left_alone(columns):
    ends = [0, 3, 4] if columns[0] else [0, 2, 4]
    matrix = sparse.csr_array(([1.0, 2, 3, 4], columns, ends), shape=(2, 2))
    dense, parts = matrix.toarray(), (matrix.data, matrix.indices, matrix.indptr)
    for part in parts:
        part.setflags(write=False)
    Z = mahalo.fit(matrix, "diagonal", 0).transform(matrix)
    assert_allclose(Z.toarray(), dense / np.sqrt((dense**2).mean(axis=0)))
    assert_array_equal(matrix.indices, columns)
    assert not any(np.shares_memory(a, b) for a in parts for b in (Z.data, Z.indices, Z.indptr))


def test_a_wide_matrix_never_turns_dense():
    width = 300_000
    matrix = sparse.diags_array(np.arange(1.0, width + 1), format="csr")
    Z = mahalo.fit(matrix, "diagonal", 0).transform(matrix)
    assert_allclose(Z.data, np.full(width, np.sqrt(width)))


@pytest.mark.parametrize(
    "call",
    [
        mahalo.fit,
        mahalo.compare,
        mahalo.outliers,
        mahalo.cluster,
        lambda S: mahalo.fit(S, "diagonal").transform(S),
        lambda S: mahalo.fit(S, "diagonal", 0).distance(S),
    ],
)
def test_other_calls_say_what_to_do(X, call):
    with pytest.raises(DataError, match="toarray"):
        call(sparse.csr_array(X))


def test_bad_input_is_refused(X):
    gaussian = mahalo.fit(X, "diagonal", 0)
    with pytest.raises(DataError, match="4 columns, but 5"):
        gaussian.transform(sparse.csr_array(X[:, :4]))
    with pytest.raises(DataError, match="rows and columns"):
        gaussian.transform(sparse.coo_array(X[0]))
    with pytest.raises(DataError, match="Complex"):
        gaussian.transform(sparse.csr_array(X * 1j))
    X[7, 2] = np.inf
    with pytest.raises(DataError, match=r"Row 7 .* column 2"):
        mahalo.fit(sparse.csc_array(X), "diagonal", 0)
