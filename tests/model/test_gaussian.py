import pickle

import mpmath
import naive
import numpy as np
import pytest
import threadpoolctl
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, stats
from sklearn.datasets import load_iris

import mahalo
from mahalo import DataError, DataWarning, Gaussian


def textbook_whitening(matrix, rotation):
    """Kessy, Lewin and Strimmer (2018), with eigenvectors signed to a positive diagonal."""
    if rotation == "cholesky":
        return np.linalg.inv(np.linalg.cholesky(matrix))
    scale = np.sqrt(matrix.diagonal()) if rotation.endswith("cor") else np.ones(len(matrix))
    values, vectors = np.linalg.eigh(matrix / np.outer(scale, scale))
    values, vectors = values[::-1], vectors[:, ::-1]
    vectors = vectors * np.sign(vectors.diagonal())
    pca = (vectors / np.sqrt(values)).T / scale
    return pca if rotation.startswith("pca") else vectors @ pca


@pytest.mark.parametrize("rotation", naive.ROTATIONS)
@pytest.mark.parametrize("width", [4, 70])
def test_rotations_follow_their_definitions(rng, rotation, width):
    X = naive.correlated(rng, 400, width)
    g = mahalo.fit(X, rotation=rotation)
    assert_allclose(g.whitening, textbook_whitening(naive.covariance(X), rotation), atol=1e-9)
    assert_allclose(g.basis @ g.whitening, np.eye(width), atol=1e-11)


def test_pca_whitening_of_iris_agrees_with_r():
    """The second row of whitening::whiteningMatrix(cov(iris[, 1:4]), "PCA"), version 1.4.0."""
    expected = [1.3328606208720348, 1.4822114934999855, -0.35194265433968447, -0.15322479376866346]
    g = mahalo.fit(load_iris().data, rotation="pca", ddof=1)
    assert_allclose(g.whitening[1], expected, atol=1e-9)


@pytest.mark.parametrize("family", naive.FAMILIES)
@pytest.mark.parametrize("rotation", naive.ROTATIONS)
@pytest.mark.parametrize("origin", ["mean", 0.5])
def test_every_shape_behaves_as_its_dense_matrix(rng, family, rotation, origin):
    X = naive.correlated(rng, 80, 5)
    g = mahalo.fit(X, family, origin, rotation)
    centre = X.mean(axis=0) if origin == "mean" else np.full(5, origin)
    matrix = naive.best_covariance(X, family, centre)
    assert_allclose(g.covariance, matrix, atol=1e-12)
    assert_allclose(g.whitening @ matrix @ g.whitening.T, np.eye(5), atol=1e-12)
    assert_allclose(g.transform(X), (X - centre) @ g.whitening.T, atol=1e-12)
    assert_allclose(g.inverse_transform(g.transform(X)), X, atol=1e-12)
    assert_allclose(g.basis @ g.basis.T, matrix, atol=1e-12)
    assert_allclose(g.logpdf(X), stats.multivariate_normal(centre, matrix).logpdf(X))
    assert_allclose(g.pdf(X), stats.multivariate_normal(centre, matrix).pdf(X))
    assert_allclose(g.sqrt(), linalg.sqrtm(matrix), atol=1e-12)
    assert_allclose(g.eigenvalues, np.linalg.eigvalsh(matrix)[::-1])
    assert_allclose(g.eigenvectors * g.eigenvalues @ g.eigenvectors.T, matrix, atol=1e-12)
    assert np.linalg.det(g.eigenvectors) == pytest.approx(1)
    assert_allclose(g.marginal([3, 0]).covariance, matrix[np.ix_([3, 0], [3, 0])], atol=1e-12)
    assert_allclose(g.contributions(X).sum(axis=1), naive.squared_distances(X, centre, matrix))
    assert g.cross_entropy(X[:30]) == pytest.approx(-g.logpdf(X[:30]).mean())
    assert_array_equal(pickle.loads(pickle.dumps(g)).transform(X), g.transform(X))


@pytest.mark.parametrize("rotation", naive.ROTATIONS)
@pytest.mark.parametrize("width", [7, 40])
def test_units_change_nothing(rng, rotation, width):
    X = naive.correlated(rng, 300, width)
    scaled = X * rng.permutation(np.logspace(-9, 9, width))
    g = mahalo.fit(scaled, rotation=rotation)
    assert_allclose(g.distance(scaled), mahalo.fit(X).distance(X), rtol=1e-12)
    assert_allclose(naive.covariance(g.transform(scaled)), np.eye(width), atol=1e-13)
    assert_allclose(g.inverse_transform(g.transform(scaled)), scaled, rtol=1e-8)
    assert_allclose(g.contributions(scaled), mahalo.fit(X).contributions(X), atol=1e-10)


def test_eigenvalues_and_zca_of_graded_columns_against_high_precision(rng):
    g = mahalo.fit(naive.correlated(rng, 100, 5) * [1e-9, 1e9, 1, 1e-4, 1e5])
    with mpmath.workdps(100):
        values, vectors = mpmath.eigsy(mpmath.matrix(g.covariance.tolist()))
        zca = vectors * mpmath.diag([value**-0.5 for value in values]) * vectors.T
    assert_allclose(g.eigenvalues, sorted(map(float, values), reverse=True), rtol=1e-11)
    deviations = np.sqrt(g.covariance.diagonal())
    assert_allclose(
        g.whitening * deviations, np.array(zca.tolist(), float) * deviations, atol=1e-11
    )


@pytest.mark.parametrize("seed", range(10))
def test_distance_is_affine_invariant(seed):
    rng = np.random.default_rng(seed)
    X = naive.correlated(rng, 60, 4)
    moved = X @ (np.linalg.qr(rng.normal(size=(4, 4)))[0] * [9, 1, 0.1, 3]).T + rng.normal(size=4)
    assert_allclose(mahalo.fit(moved).distance(moved), mahalo.fit(X).distance(X), rtol=1e-9)


def test_a_far_origin_keeps_the_spread(rng):
    X = naive.correlated(rng, 50, 3) + 1e8
    g = mahalo.fit(X, origin=0)
    with mpmath.workdps(60):
        rows = mpmath.matrix(X.tolist())
        expected = rows * (rows.T * rows / 50) ** -1 * rows.T
    assert g.rank == 3
    assert_allclose(g.squared_distance(X), [float(expected[i, i]) for i in range(50)], rtol=1e-6)


def test_a_constant_column_is_a_direction_about_a_fixed_origin(rng):
    X = np.column_stack([rng.normal(size=30), np.ones(30), rng.normal(size=30)])
    expected = naive.squared_distances(X, 0, X.T @ X / 30)
    assert_allclose(mahalo.fit(X, origin=0).squared_distance(X), expected)


@pytest.fixture
def degenerate(rng):
    base = naive.correlated(rng, 200, 3)
    X = np.column_stack([base[:, :2], np.full(200, 7.1), base[:, 0] + 2 * base[:, 1], base[:, 2]])
    message = "column 2 is constant, and column 3 is determined by columns 0, 1"
    with pytest.warns(DataWarning, match=message) as caught:
        g = mahalo.fit(X)
    assert len(caught) == 1
    assert caught[0].filename == __file__
    return g, X, base


@pytest.mark.parametrize("rotation", naive.ROTATIONS)
def test_degenerate_gaussian(degenerate, rotation):
    g, X, base = degenerate
    g = g.with_rotation(rotation)
    assert g.rank == 3
    assert_allclose(g.distance(X), mahalo.fit(base).distance(base))
    spread = np.linalg.eigvalsh(naive.covariance(g.transform(X)))
    assert_allclose(spread, [0, 0, 1, 1, 1], atol=1e-12)
    assert_allclose(g.inverse_transform(g.transform(X)), X, atol=1e-12)
    peer = stats.multivariate_normal(g.mean, g.covariance, allow_singular=True)
    assert_allclose(g.logpdf(X), peer.logpdf(X))
    assert_allclose(g.eigenvectors.T @ g.eigenvectors, np.eye(5), atol=1e-12)
    assert_allclose(g.sqrt() @ g.sqrt(), g.covariance, atol=1e-12)


def test_the_support_holds_samples_far_rows_and_incomplete_rows(degenerate):
    g, X, base = degenerate
    assert np.isfinite(g.distance(g.sample(1000, 0))).all()
    assert np.isfinite(g.distance(X * [1e9, 1e9, 1, 1e9, 1e9])).all()
    assert g.match(X) == pytest.approx(0, abs=1e-12)
    assert g.cross_entropy(X + [0, 0, 0, 1, 0]) == np.inf  # noqa: RUF005
    holed = X.copy()
    holed[:, 0] = np.nan
    assert_allclose(g.distance(holed), mahalo.fit(base).distance(base))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("seed", range(5))
def test_rank_is_found_under_rounding_offsets_and_units(dtype, seed):
    rng = np.random.default_rng(seed)
    X = (naive.correlated(rng, 3000, 40) + 100) @ rng.normal(size=(40, 70))
    X = (X * rng.permutation(np.logspace(-9, 9, 70))).astype(dtype)
    with pytest.warns(DataWarning, match="rank 40,"):
        g = mahalo.fit(X)
    assert g.squared_distance(X).mean() == pytest.approx(40, rel=1e-4)


def test_dependence_does_not_trouble_simple_families(degenerate):
    X = degenerate[1]
    assert mahalo.fit(X[:, [0, 1, 3]], "diagonal").rank == 3
    assert mahalo.fit(X, "spherical").rank == 5


@pytest.mark.parametrize("family", naive.FAMILIES)
def test_a_single_point(family):
    with pytest.warns(DataWarning, match="rank 0"):
        g = mahalo.fit(np.full((5, 2), 3.0), family)
    assert_array_equal(g.transform([[3.0, 3.0]]), [[0, 0]])
    with pytest.warns(DataWarning, match="infinity"):
        assert_array_equal(g.distance([[3, 3], [3, 4], [np.nan] * 2]), [0, np.inf, np.nan])


def test_huge_rows_are_far_and_never_nan(rng):
    g = mahalo.fit(naive.correlated(rng, 50, 3) * 1e-3)
    assert g.distance([1e308, -1e308, 1e308]) == np.inf
    row = np.array([[1e30, -1e30, 1e30]], "float32")
    assert_allclose(g.distance(row), g.distance(row.astype(float)), rtol=1e-6)


def test_mass_and_radius():
    masses = [Gaussian(np.zeros(width), 1.0).mass(1) for width in (1, 2, 3)]
    assert_allclose(masses, [0.682689, 0.393469, 0.198748], atol=5e-7)
    assert_allclose(Gaussian([0, 0], 1.0).radius([0.5, 0.95]) ** 2, stats.chi2(2).ppf([0.5, 0.95]))


@pytest.mark.parametrize("family", naive.FAMILIES)
def test_samples_have_the_covariance(rng, family):
    g = mahalo.fit(naive.correlated(rng, 50, 3), family)
    assert_allclose(naive.covariance(g.transform(g.sample(40_000, 1))), np.eye(3), atol=0.03)


def test_from_basis_gives_coordinates_in_that_basis():
    vectors = np.array([[2.0, 1.0], [0.0, -3.0]])
    g = Gaussian.from_basis([1, 2], vectors)
    row = np.array([1, 2]) + vectors @ [0.5, -2]
    assert_allclose(g.transform(row), [0.5, -2])
    assert g.pdf(row) == pytest.approx(stats.norm.pdf([0.5, -2]).prod() / 6)


def test_diagonal_fits_build_no_matrix(rng):
    X = rng.normal(size=(5, 200_000))
    g = mahalo.fit(X, "diagonal")
    assert_allclose(g.transform(X), (X - X.mean(axis=0)) / X.std(axis=0), atol=1e-10)


@pytest.mark.parametrize(
    ("mean", "covariance", "message"),
    [
        ([0, 0], [[1, 2], [2, 1]], "negative eigenvalue"),
        ([0, 0], [[1, 0.5], [0, 1]], "symmetric"),
        ([0, 0], np.eye(3), "does not go with"),
        ([0, np.nan], np.eye(2), "finite"),
        ([0, 0], [1, -1], "negative"),
    ],
)
def test_impossible_parameters(mean, covariance, message):
    with pytest.raises(DataError, match=message):
        Gaussian(mean, covariance)


def test_parameters_cannot_be_changed_behind_its_back():
    mean = np.zeros(2)
    g = Gaussian(mean, np.eye(2))
    mean[0] = 5
    assert g.distance([0, 0]) == 0
    with pytest.raises(ValueError, match="read-only"):
        g.covariance[0, 0] = 2


@pytest.mark.parametrize("rank", [0, 2, 3])
def test_a_large_sample_is_gaussian_and_the_same_on_one_thread(rng, rank):
    root = rng.normal(size=(3, rank))
    g = mahalo.Gaussian([1, 2, 3], root @ root.T)
    rows = g.sample(200_000, 7)
    with threadpoolctl.threadpool_limits(1):
        assert np.array_equal(rows, g.sample(200_000, 7))
    assert np.allclose(rows.mean(axis=0), g.mean, atol=0.03)
    assert np.allclose(np.cov(rows.T), g.covariance, atol=0.02 * g.covariance.max() + 1e-20)
    assert len(np.unique(rows[:, 0])) == (200_000 if rank else 1)


@pytest.mark.parametrize(
    "scales",
    [
        [1e-9, 1e-33, 1e-34],
        [1e9, 1e-12],
        [1e-7],
        [1e-4, 1e-8, 1e-12],
        [1e12] * 20,
        [1e7, 1e-12],
        [*np.logspace(0, 8, 30), 1e-9],
    ],
)
@pytest.mark.parametrize("dependent", [None, "sum", "copy"])
@pytest.mark.filterwarnings("ignore::mahalo.DataWarning")
def test_wide_axes_with_a_few_odd_scales_against_high_precision(rng, scales, dependent):
    X = rng.normal(size=(300, 40)) @ (np.eye(40) + 0.1 * rng.normal(size=(40, 40)))
    if dependent == "sum":
        X -= X.mean(axis=1, keepdims=True)
    if dependent == "copy":
        X[:, -1] = X[:, 0]
    X[:, 3 : 3 + len(scales)] *= scales
    g, rank = mahalo.fit(X), 40 - bool(dependent)
    with mpmath.workdps(110):
        root = mpmath.matrix(g._covariance.colour(np.eye(g.rank)).T.tolist())
        values = mpmath.eigsy(root.T * root, eigvals_only=True)
    assert g.rank == rank
    # A copy's own rounding, squared, is a variance below which no eigenvalue is determined.
    floor = (dependent == "copy") * 1e-30
    expected = sorted(map(float, values), reverse=True)
    assert_allclose(g.eigenvalues[:rank], expected, rtol=1e-11, atol=floor)
    assert_allclose(g.eigenvectors.T @ g.eigenvectors, np.eye(40), atol=1e-12)
    Z = g.transform(X)
    assert_allclose(np.linalg.eigvalsh(naive.covariance(Z))[-rank:], 1, atol=1e-11)
    assert_allclose(g.inverse_transform(Z) / X.std(axis=0), X / X.std(axis=0), atol=1e-10)
    # zca is the one whitening whose inverse is symmetric.
    assert_allclose((g.basis - g.basis.T) / np.maximum.outer(X.std(0), X.std(0)), 0, atol=1e-11)


def test_float16_rows_stay_on_a_support_that_has_tiny_columns(rng):
    X = rng.normal(size=(200, 6))
    X = ((X - X.mean(axis=1, keepdims=True)) * [1e-30, 1, 1, 1, 1, 1]).astype("float32")
    with pytest.warns(DataWarning, match="rank 5"):
        g = mahalo.fit(X)
    assert np.isfinite(g.distance(X.astype("float16"))).all()
