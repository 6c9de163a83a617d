"""The low-rank family against probabilistic PCA, written out with dense matrices."""

import tracemalloc

import dask.array as da
import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import mahalo
from mahalo import DataError, DataWarning
from mahalo.rows.arrays import to_host


def factors(rng, rows, width, rank=3, noise=0.3):
    X = rng.normal(size=(rows, rank)) @ rng.normal(size=(rank, width))
    X += noise * rng.normal(size=X.shape)
    return X * rng.uniform(0.5, 3, width) + rng.normal(size=width)


def textbook(second, rank):
    scale = np.sqrt(second.diagonal())
    values, vectors = np.linalg.eigh(second / np.outer(scale, scale))
    values[:-rank] = values[:-rank].mean()
    return vectors * values @ vectors.T * np.outer(scale, scale)


def assert_same(matrix, expected, tolerance=1e-6):
    assert_allclose(np.linalg.solve(expected, matrix), np.eye(len(matrix)), atol=tolerance)


@pytest.mark.parametrize("shape", [(200, 12), (40, 400), (600, 300)])
@pytest.mark.parametrize("origin", ["mean", 0.5])
def test_the_fit_is_probabilistic_pca_of_the_scaled_columns(rng, shape, origin):
    X = factors(rng, *shape)
    g, centre = (
        mahalo.fit(X, "low-rank", origin, rank=3),
        X.mean(axis=0) if origin == "mean" else 0.5,
    )
    matrix = textbook(naive.best_covariance(X, "full", centre), 3)
    assert_same(g.covariance, matrix, 1e-4)
    assert_allclose(g.squared_distance(X), naive.squared_distances(X, centre, matrix), 1e-5)


@pytest.mark.parametrize("rotation", naive.ROTATIONS)
def test_every_method_acts_as_the_dense_matrix_does(rng, rotation, tmp_path):
    X = factors(rng, 80, 7)
    mahalo.save(mahalo.fit(X, "low-rank", rotation=rotation, rank=3), tmp_path / "model")
    g = mahalo.load(tmp_path / "model")
    matrix = textbook(naive.covariance(X), 3)
    assert_allclose(g.whitening @ matrix @ g.whitening.T, np.eye(7), atol=1e-11)
    assert_allclose(g.basis @ g.whitening, np.eye(7), atol=1e-11)
    assert_allclose(g.transform(X), (X - g.mean) @ g.whitening.T, atol=1e-11)
    assert_allclose(g.inverse_transform(g.transform(X)), X, atol=1e-11)
    assert_allclose(g.logpdf(X), stats.multivariate_normal(X.mean(axis=0), matrix).logpdf(X))
    assert_allclose(g.eigenvectors * g.eigenvalues @ g.eigenvectors.T, matrix, atol=1e-11)
    assert_allclose(g.contributions(X).sum(axis=1), g.squared_distance(X))
    assert_allclose(g.pairwise(X[:5], X), naive.pairwise(X[:5], X, matrix), atol=1e-9)
    assert_array_equal(g.neighbors(X, 1)[1][:, 0], naive.pairwise(X, X, matrix).argsort()[:, 1])
    assert g.cross_entropy(mahalo.Moments.of(X)) == pytest.approx(g.cross_entropy(X))
    assert_same(naive.covariance(g.sample(40_000, rng)), matrix, 0.5)


@pytest.mark.parametrize("shape", [(30, 1500), (100, 300), (500, 20), (2000, 400)])
@pytest.mark.parametrize("rank", [0, 1, 6])
def test_the_rank_is_found(rng, shape, rank):
    assert mahalo.fit(factors(rng, *shape, rank), "low-rank").loadings.shape == (shape[1], rank)


def test_a_rank_beyond_the_first_block_is_found(rng):
    assert mahalo.fit(factors(rng, 600, 400, 45), "low-rank").loadings.shape[1] == 45


def test_100_000_columns_need_no_square_matrix(rng):
    X = factors(rng, 20, 100_000, 2)
    tracemalloc.start()
    g = mahalo.fit(X, "low-rank", rotation="pca")
    back, squared = g.inverse_transform(g.transform(X)), g.squared_distance(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300e6
    assert_allclose(back, X, atol=1e-9)
    assert squared.mean() == pytest.approx(100_000)
    assert g.cross_entropy(X) == pytest.approx(-g.logpdf(X).mean())
    with pytest.raises(DataError, match="limit is 10,000"):
        g.covariance  # noqa: B018


def test_units_offsets_and_chunks_change_nothing(rng):
    X = factors(rng, 60, 300)
    expected = mahalo.fit(X, "low-rank").distance(X)
    for Y in (X * np.logspace(-9, 9, 300), X + 1e8):
        assert_allclose(mahalo.fit(Y, "low-rank").distance(Y), expected, 1e-6)
    chunks = np.split(X, [7, 7, 40])
    for data in (chunks, iter(chunks), da.from_array(X, (25, 300)), mahalo.Moments.of(X)):
        assert_allclose(mahalo.fit(data, "low-rank").distance(X), expected, 1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_back_end_agrees(rng, backend, dtype):
    X, weights = factors(rng, 70, 300).astype(dtype), rng.uniform(1, 2, 70)
    expected = mahalo.fit(X.astype(float), "low-rank", rotation="pca", weights=weights)
    g = mahalo.fit(backend(X), "low-rank", rotation="pca", weights=backend(weights))
    X[3, 5] = np.nan
    assert_allclose(to_host(g.distance(backend(X))), expected.distance(X), 1e-4)
    back = to_host(g.inverse_transform(g.transform(backend(X))))
    assert back.dtype == dtype
    assert_allclose(back[4:], X[4:], atol=1e-3)
    assert np.isnan(back[3]).all()


def test_weights_are_frequencies(rng):
    X, weights = factors(rng, 50, 300), rng.integers(0, 4, 50)
    g = mahalo.fit(X, "low-rank", rank=3, weights=weights, ddof=1)
    assert_same(g.covariance, textbook(naive.covariance(X.repeat(weights, axis=0), 1), 3), 1e-4)


def test_groups_give_the_covariance_within_them(rng):
    X, labels = factors(rng, 60, 300), np.arange(60) % 3
    centred = X - np.array([X[labels == label].mean(axis=0) for label in labels])
    g = mahalo.fit(X + 1e6 * labels[:, None], "low-rank", groups=labels)
    assert_same(g.covariance, textbook(naive.covariance(centred), 3), 1e-4)


def test_warps_come_first(rng):
    X = np.exp(factors(rng, 300, 20, 2) / 3)
    g = mahalo.fit(X, "low-rank", rank=2, warp=True)
    assert g.cross_entropy(X) < mahalo.fit(X, "low-rank", rank=2).cross_entropy(X) - 1
    assert g.squared_distance(X).mean() == pytest.approx(20)
    assert_allclose(g.inverse_transform(g.transform(X)), X)


@pytest.mark.parametrize("grouped", [False, True])
def test_missing_cells_barely_change_a_thin_remainder(rng, grouped):
    X = factors(rng, 150, 300, noise=0.01)
    holed, options = (
        naive.with_holes(rng, X, 0.15),
        {"groups": np.arange(150) % 2} if grouped else {},
    )
    whole, g = (mahalo.fit(data, "low-rank", **options) for data in (X, holed))
    assert g.loadings.shape[1] == 3
    assert_allclose(g.squared_distance(X).mean(), whole.squared_distance(X).mean(), 0.03)
    chunked = mahalo.fit(np.split(holed, 3), "low-rank", **options)
    assert_allclose(chunked.distance(X), g.distance(X), 1e-5)


def test_incomplete_rows_can_be_dropped(rng):
    X = factors(rng, 50, 300)
    X[:5, 7] = np.nan
    g = mahalo.fit(X, "low-rank", missing="drop")
    assert (g.count, g.dropped) == (45, 5)
    assert_same(g.covariance, textbook(naive.covariance(X[5:]), 3), 1e-4)


@pytest.mark.parametrize("rotation", ["zca", "pca"])
def test_constant_columns_are_left_out(rng, rotation):
    X = factors(rng, 50, 9)
    wider = np.insert(X, [0, 4], 7.0, axis=1)
    with pytest.warns(DataWarning, match="columns 0, 5 are constant"):
        g = mahalo.fit(wider, "low-rank", rotation=rotation)
    assert_allclose(g.distance(wider), mahalo.fit(X, "low-rank").distance(X))
    assert_allclose(np.linalg.norm(g.transform(wider), axis=1), g.distance(wider))
    assert_allclose(g.inverse_transform(g.transform(wider)), wider)
    assert_allclose(g.basis @ g.whitening, np.diag(wider.std(axis=0) > 0), atol=1e-11)
    with pytest.warns(DataWarning, match="infinity"):
        assert g.distance(wider[0] + 1) == np.inf


def test_compare_prices_it_beside_the_three_families(rng):
    X = factors(rng, 500, 30)
    comparison = mahalo.compare(X)
    assert (comparison.axes, comparison.recommended, len(comparison.matches)) == (3, "full", 6)
    for origin in ("mean", 0):
        expected = mahalo.fit(X, "low-rank", origin).match(X)
        assert comparison.match("low-rank", origin) == pytest.approx(expected)
    assert "low-rank family (3 axes and a remainder)" in str(comparison)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "low-rank", "rank": 9}, "allow 8"),
        ({"family": "low-rank", "rank": 1.5}, "whole number"),
        ({"family": "low-rank", "shrinkage": 0.5}, "no free correlations"),
        ({"rank": 2}, "Only the low-rank"),
    ],
)
def test_bad_options_are_refused(rng, options, message):
    with pytest.raises(DataError, match=message):
        mahalo.fit(factors(rng, 10, 40), **options)
