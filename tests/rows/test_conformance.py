"""Every form of the kernels, on every array library, against the textbook formulas."""

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import mahalo
from mahalo.rows.arrays import to_host
from mahalo.rows.kernels import account

WIDTHS = [1, 2, 5, 13, 50, 140]


def same_kind(result, given):
    assert type(result) is type(given)
    assert result.device == given.device
    return to_host(result)


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("weighted", [False, True])
def test_moments(backend, rng, width, weighted):
    X = naive.correlated(rng, 1013, width)
    weights = rng.integers(0, 4, len(X)) if weighted else None
    expected = np.atleast_2d(np.cov(X.T, ddof=0, fweights=weights))
    moments = mahalo.Moments.of(backend(X), weights)
    assert_allclose(moments.mean, np.average(X, axis=0, weights=weights), atol=1e-13)
    assert_allclose(moments.covariance, expected, atol=1e-12)
    light = mahalo.Moments.of(backend(X), weights, variances_only=True)
    assert_allclose(light.variances, expected.diagonal(), rtol=1e-13)


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("family", ["full", "diagonal"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-11), ("float32", 1e-4)])
def test_distances_and_coordinates(backend, rng, width, family, dtype, tolerance):
    X = naive.correlated(rng, 701, width).astype(dtype)
    exact, given = X.astype(float), backend(X)
    g = mahalo.fit(given, family, rotation="pca")
    matrix = naive.best_covariance(exact, family, exact.mean(axis=0))
    expected = naive.squared_distances(exact, exact.mean(axis=0), matrix)
    squared, whitened = same_kind(g.squared_distance(given), given), g.transform(given)
    assert squared.dtype == same_kind(whitened, given).dtype == dtype
    assert_allclose(squared, expected, rtol=tolerance, atol=tolerance)
    assert_allclose(to_host(g.distance(given)) ** 2, expected, rtol=tolerance, atol=tolerance)
    assert_allclose((to_host(whitened) ** 2).sum(axis=1), expected, rtol=tolerance, atol=tolerance)
    assert_allclose(to_host(g.inverse_transform(whitened)), X, atol=10 * tolerance)
    assert_array_equal(to_host(given), X)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int64", "bool"])
def test_integers_never_overflow(backend, rng, dtype):
    high = 1 if dtype == "bool" else np.iinfo(dtype).max
    X = rng.integers(0, high, (500, 3), endpoint=True).astype(dtype)
    exact = X.astype(float)
    distances = to_host(mahalo.fit(backend(X)).squared_distance(backend(X)))
    expected = naive.squared_distances(exact, exact.mean(axis=0), naive.covariance(exact))
    assert_allclose(distances, expected, rtol=1e-11)


@pytest.mark.parametrize("layout", ["fortran", "strided", "reversed", "big-endian", "read-only"])
@pytest.mark.parametrize("backend", ["portable", "compiled"], indirect=True)
def test_layouts(backend, rng, layout):
    X = naive.correlated(rng, 999, 7)
    given = {
        "fortran": np.asfortranarray(X),
        "strided": np.repeat(np.repeat(X, 2, axis=0), 3, axis=1)[::2, ::3],
        "reversed": X[::-1, ::-1].copy()[::-1, ::-1],
        "big-endian": X.astype(">f8"),
        "read-only": np.broadcast_to(X, X.shape),
    }[layout]
    g = mahalo.fit(given)
    assert_allclose(g.covariance, naive.covariance(X), atol=1e-12)
    assert_allclose(g.transform(given), (X - g.mean) @ g.whitening.T, atol=1e-12)


@pytest.mark.parametrize("rows", [0, 1, 11, 12, 13, 23, 24, 25, 47, 48, 49, 97])
def test_any_number_of_rows(backend, rng, rows):
    g = mahalo.fit(naive.correlated(rng, 50, 3))
    X = naive.correlated(rng, rows, 3)
    expected = naive.squared_distances(X, g.mean, g.covariance)
    assert_allclose(to_host(g.squared_distance(backend(X))), expected, rtol=1e-11)
    assert_allclose(to_host(g.transform(backend(X))), (X - g.mean) @ g.whitening.T, atol=1e-11)


@pytest.mark.parametrize(("dtype", "offset"), [("float64", 1e8), ("float32", 1e3)])
@pytest.mark.parametrize("width", [3, 60])
def test_offsets_cost_nothing_beyond_the_input(backend, rng, dtype, offset, width):
    shifted = (naive.correlated(rng, 2000, width) + offset).astype(dtype)
    X = shifted.astype(float) - offset
    expected = naive.squared_distances(X, X.mean(axis=0), naive.covariance(X))
    squared = to_host(mahalo.fit(backend(shifted)).squared_distance(backend(shifted)))
    assert_allclose(np.sqrt(squared), np.sqrt(expected), atol=1e-7 if dtype == "float64" else 2e-5)


def test_float32_products_give_way_where_they_cannot_resolve(backend, rng):
    X = rng.normal(size=(3000, 60))
    X[:, -1] = X[:, 0] + 1e-4 * X[:, -1]
    X = X.astype("float32")
    exact = X.astype(float)
    expected = naive.squared_distances(exact, exact.mean(axis=0), naive.covariance(exact))
    assert_allclose(to_host(mahalo.fit(backend(X)).squared_distance(backend(X))), expected, 1e-6)


@pytest.mark.parametrize("family", ["full", "diagonal"])
def test_missing_cells(backend, rng, family):
    X = naive.with_holes(rng, naive.correlated(rng, 600, 5), 0.05)
    X[7] = np.nan
    g = mahalo.fit(backend(X), family, missing="drop" if family == "full" else None)
    used = X[~np.isnan(X).any(axis=1)] if family == "full" else X
    assert_allclose(g.mean, np.nanmean(used, axis=0), atol=1e-13)
    assert_allclose(g.covariance.diagonal(), np.nanvar(used, axis=0), rtol=1e-12)
    expected = [
        stats.multivariate_normal(g.mean[seen], g.covariance[np.ix_(seen, seen)]).logpdf(row[seen])
        if (seen := ~np.isnan(row)).any()
        else np.nan
        for row in X
    ]
    assert_allclose(to_host(g.logpdf(backend(X))), expected, rtol=1e-11)
    spoiled = np.isnan(X).any(axis=1, keepdims=True) if family == "full" else np.isnan(X)
    for rotation in ("zca", "cholesky"):
        whitened = to_host(g.with_rotation(rotation).transform(backend(X)))
        assert_array_equal(np.isnan(whitened), np.broadcast_to(spoiled, X.shape))


@pytest.mark.parametrize("method", ["fit", "distance", "transform", "pairwise"])
def test_infinity_is_refused_with_its_place(backend, rng, method):
    X = naive.correlated(rng, 900, 6)
    call = mahalo.fit if method == "fit" else getattr(mahalo.fit(X), method)
    X[777, 4] = -np.inf
    with pytest.raises(mahalo.DataError, match=r"Row 777 .* column 4"):
        call(backend(X))


def test_rows_off_the_support(backend, rng):
    X = naive.correlated(rng, 400, 3)
    X = np.column_stack([X, X[:, 0] - X[:, 1], np.full(400, 0.1)])
    with pytest.warns(mahalo.DataWarning, match="rank 3"):
        g = mahalo.fit(backend(X))
    expected = naive.squared_distances(X[:, :3], g.mean[:3], g.covariance[:3, :3])
    X[5, 3] += 1e-4
    X[6, 4] += 1e-12
    assert_allclose(to_host(g.squared_distance(backend(X), off_support="ignore")), expected, 1e-10)
    expected[[5, 6]] = np.inf
    with pytest.warns(mahalo.DataWarning, match="2 of 400 rows .* columns 3, 4"):
        assert_allclose(to_host(g.squared_distance(backend(X))), expected, 1e-10)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-10), ("float32", 1e-5)])
def test_pairwise_and_neighbors(backend, rng, dtype, tolerance):
    X = naive.correlated(rng, 330, 9).astype(dtype)
    X[1] = X[0]
    X[2, 3] = np.nan
    g, given = mahalo.fit(X[3:]), backend(X)
    expected = naive.pairwise(X.astype(float), X.astype(float), g.covariance)
    assert_allclose(same_kind(g.pairwise(given), given), expected, rtol=tolerance)
    assert_allclose(to_host(g.pairwise(backend(X[:40]), given)), expected[:40], rtol=tolerance)
    np.fill_diagonal(expected, np.nan)
    distances, indices = (same_kind(part, given) for part in g.neighbors(given, 4))
    assert_allclose(distances, np.sort(expected, axis=1)[:, :4], rtol=tolerance)
    assert_allclose(np.take_along_axis(expected, indices, axis=1), distances, rtol=tolerance)
    assert (indices[2] == -1).all()


def test_mixture(backend, rng):
    parts = [naive.correlated(rng, 500, 4) for _ in range(3)]
    shares = [0.5, 0.3, 0.2]
    mixture = mahalo.Mixture([7, 8, 9], shares, [mahalo.fit(part) for part in parts])
    X = np.vstack(parts)
    scores = np.log(shares) + np.column_stack(
        [stats.multivariate_normal(p.mean(axis=0), naive.covariance(p)).logpdf(X) for p in parts]
    )
    given = backend(X)
    assert_array_equal(same_kind(mixture.predict(given), given), 7 + scores.argmax(axis=1))
    assert_allclose(to_host(mixture.posterior(given)), special.softmax(scores, axis=1), atol=1e-11)
    assert_allclose(to_host(mixture.logpdf(given)), special.logsumexp(scores, axis=1), rtol=1e-11)
    assert_allclose(to_host(mixture.distance(given))[:, 1], mixture.gaussians[1].distance(X))
    odd = to_host(mixture.posterior(backend(np.array([[1e300] * 4, [np.nan] * 4, X[0]]))))
    assert_allclose(odd.sum(axis=1), 1)
    assert_allclose(odd[1], shares)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_is_summed_in_higher_precision(rng, dtype):
    torch = pytest.importorskip("torch")
    X = torch.asarray(naive.correlated(rng, 70_000, 4)).to(getattr(torch, dtype))
    g = mahalo.fit(X)
    assert_allclose(g.covariance, naive.covariance(X.detach().double().numpy()), atol=1e-11)
    assert g.distance(X).dtype == torch.float32


def test_reduced_precision_products_change_nothing(rng):
    torch = pytest.importorskip("torch")
    X = torch.asarray(naive.correlated(rng, 2000, 150).astype("float32"))
    X = X.cuda() if torch.cuda.is_available() else X
    expected = to_host(mahalo.fit(X).distance(X))
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast(X.device.type, torch.bfloat16):
            assert_array_equal(to_host(mahalo.fit(X).distance(X)), expected)
    finally:
        torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, lambda X: X[:, ::-1]])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-13), ("float32", 2e-6)])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("backend", ["compiled"], indirect=True)
def test_wide_moments_with_ragged_edges(backend, rng, layout, dtype, tolerance, weighted):
    X = layout((rng.normal(size=(17_003, 341)) + 5).astype(dtype))
    weights = rng.integers(0, 4, len(X)) if weighted else None
    moments = mahalo.Moments.of(X, weights)
    exact = X.astype(float)
    assert_allclose(moments.mean, np.average(exact, axis=0, weights=weights), atol=tolerance * 5)
    assert_allclose(moments.covariance, np.cov(exact.T, ddof=0, fweights=weights), atol=tolerance)
    assert_array_equal(moments.covariance, moments.covariance.T)


@pytest.mark.parametrize("rotation", ["cholesky", "zca"])
def test_wide_coordinates_both_ways(backend, rng, rotation):
    X = rng.normal(size=(700, 300)) + 3
    g = mahalo.fit(X, rotation=rotation)
    Z = g.transform(backend(X))
    assert_allclose(naive.covariance(to_host(Z)), np.eye(300), atol=1e-12)
    assert_allclose(to_host(g.inverse_transform(Z)), X, atol=1e-12)


@pytest.mark.parametrize("apart", [1, 1e7])
@pytest.mark.parametrize("family", ["full", "diagonal"])
def test_a_shared_covariance_gives_the_posterior_of_the_densities(backend, rng, family, apart):
    matrix = naive.covariance(naive.correlated(rng, 50, 4))
    matrix = matrix if family == "full" else matrix.diagonal()
    means, shares = rng.normal(size=(3, 4)) + np.array([[0], [0], [apart]]), [0.2, 0.3, 0.5]
    mixture = mahalo.Mixture(range(3), shares, [mahalo.Gaussian(mean, matrix) for mean in means])
    X = rng.normal(size=(900, 4))
    logs = np.array([stats.multivariate_normal.logpdf(X, mean, matrix) for mean in means]).T
    expected = special.softmax(logs + np.log(shares), axis=1)
    X[5] = np.nan
    expected[5] = shares
    assert_allclose(to_host(mixture.posterior(backend(X))), expected, atol=1e-10)
    assert_array_equal(to_host(mixture.predict(backend(X))), expected.argmax(axis=1))


@pytest.mark.parametrize("width", [60, 200])
@pytest.mark.parametrize("rare", [False, True])
@pytest.mark.parametrize("backend", ["portable", "compiled"], indirect=True)
def test_float32_columns_too_small_or_large_to_square(backend, rng, width, rare):
    X = rng.normal(size=(1500, width)) * np.append([1e-33, 1e-21, 1e25], [1e-17] * (width - 3))
    if rare:
        X[:, :2] *= (np.arange(1500) % 499 == 7)[:, None]
        X[[7, 8, 506, 1005], 0] = 1e-33, -1e-33, 0, 0
    X = X.astype("float32")
    exact = X / X.astype(float).std(axis=0)
    expected = naive.squared_distances(exact, exact.mean(axis=0), naive.covariance(exact))
    g = mahalo.fit(X)
    assert_allclose(g.squared_distance(X), expected, rtol=1e-5)
    assert_allclose((g.transform(X) ** 2).sum(axis=1), expected, rtol=1e-5)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("backend", ["portable", "compiled"], indirect=True)
def test_float32_rows_with_a_few_thin_directions(backend, rng, weighted):
    X = rng.normal(size=(7000, 180))
    X[:, 1] = X[:, 0] + 1e-4 * X[:, 1]
    X[:, 5] = 2
    X[:, 6:] -= X[:, 6:].mean(axis=1, keepdims=True)
    X, weights = (X + 3).astype("float32"), rng.integers(0, 4, 7000) if weighted else None
    with pytest.warns(mahalo.DataWarning, match="rank 178"):
        g = mahalo.fit(X, weights=weights)
    kept = np.delete(X, [5, 179], axis=1).astype(float)
    mean, matrix = np.average(kept, 0, weights), np.cov(kept.T, ddof=0, fweights=weights)
    assert_allclose(g.squared_distance(X), naive.squared_distances(kept, mean, matrix), rtol=1e-5)


def test_a_row_without_weight_is_no_centre(backend, rng):
    X = rng.normal(size=(500, 2)) * [1e-25, 1]
    X[0, 0] = 1
    moments = mahalo.Moments.of(backend(X), np.arange(500) > 0)
    assert_allclose(moments.variances, X[1:].var(axis=0), rtol=1e-12)


@pytest.mark.parametrize("thin", [1, 1e-4])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-6), ("float32", 1e-5)])
@pytest.mark.parametrize("width", [5, 13, 30])
def test_long_tables_before_the_loops_are_loaded(monkeypatch, rng, width, dtype, tolerance, thin):
    monkeypatch.setattr(account, "is_repaid", lambda saving: False)
    X = rng.normal(size=(1_100_003 // width, width))
    X[:, -1] = X[:, 0] + thin * X[:, -1]
    X = (X + 3).astype(dtype)
    exact = X.astype(float)
    expected = naive.squared_distances(exact, exact.mean(axis=0), naive.covariance(exact))
    g = mahalo.fit(X)
    assert_allclose(g.squared_distance(X), expected, rtol=tolerance)
    assert_allclose((g.transform(X) ** 2).sum(axis=1), expected, rtol=tolerance)
