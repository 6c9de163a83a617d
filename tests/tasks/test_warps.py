import dask.array as da
import naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats
from scipy.spatial.distance import cdist

import mahalo
from mahalo import DataError, DataWarning
from mahalo.rows.arrays import to_host

CORRELATIONS = np.array([[1, 0.8, 0.3], [0.8, 1, 0.2], [0.3, 0.2, 1]])


def logs(rng, rows):
    return rng.multivariate_normal(np.zeros(3), CORRELATIONS, rows)


@pytest.fixture
def X(rng):
    """A column with a long high tail, a Gaussian one, and one with a long low tail."""
    Z = logs(rng, 1500)
    return np.column_stack([np.exp(Z[:, 0]), Z[:, 1], 50 - np.exp(0.7 * Z[:, 2])])


@pytest.fixture
def g(X):
    return mahalo.fit(X, warp=True)


@pytest.mark.parametrize("spread", [0.3, 1, 2.5])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (-1e-9, 0), (1e6, -3e9), (1, 1e6)])
def test_log_normal_rows_reach_the_true_density(rng, spread, scale, offset):
    Z = spread * logs(rng, 9000)
    rows = scale * np.exp(Z) + offset
    truth = stats.multivariate_normal(cov=spread**2 * CORRELATIONS).logpdf(Z[3000:])
    truth -= Z[3000:].sum(axis=1) + 3 * np.log(abs(scale))
    found = mahalo.fit(rows[:3000], warp=True).logpdf(rows[3000:])
    assert abs(np.mean(truth - found)) / 3 < 0.02


def test_only_skewed_columns_are_warped_and_named(X):
    frame = pd.DataFrame(X, columns=["income", "height", "score"]).assign(
        rating=np.arange(1500) % 5
    )
    frame["rating"] **= 4
    warps = mahalo.fit(frame, warp=True).warps
    assert list(warps) == ["income", "score"]
    assert warps["income"].startswith("about a logarithm")
    assert warps["score"].startswith("a mirrored logarithm, -log(5")
    assert mahalo.fit(frame).warps == {}


@pytest.mark.parametrize("family", ["full", "diagonal"])
def test_gaussian_columns_stay_straight(rng, family):
    tables = [naive.correlated(rng, *shape) for shape in [(300, 8), (5000, 20)] * 10]
    assert sum(len(mahalo.fit(rows, family, warp=True).warps) for rows in tables) <= 1


@pytest.mark.parametrize("shape", [(40, 3), (300, 8), (5000, 20)])
def test_a_few_wild_rows_decide_nothing(rng, shape):
    for _ in range(10):
        rows = naive.correlated(rng, *shape)
        rows[0, 0], rows[1, :2] = 1e9, rows[1, :2] + 15 * rows[2:, :2].std(axis=0)
        tame = mahalo.fit(rows[2:], warp=True).warps
        assert mahalo.fit(rows, warp=True).warps.keys() == tame.keys()


def test_wild_rows_do_not_move_a_warp(X, g):
    X[:3, 0] = -999, 1e12, 1e9
    assert_allclose(mahalo.fit(X, warp=True, robust=True).mean, g.mean, atol=0.05)


def test_a_linear_relation_is_not_spoiled(rng):
    first, second = rng.gamma(3, size=(2, 2000))
    nearly = np.column_stack([first, second, first + second + rng.normal(0, 0.01, 2000)])
    assert mahalo.fit(nearly, warp=True).warps == {}
    assert len(mahalo.fit(nearly, "diagonal", warp=True).warps) == 3
    exactly = np.column_stack([first, second, first + second, rng.lognormal(size=2000)])
    with pytest.warns(DataWarning, match="rank 3"):
        g = mahalo.fit(exactly, warp=True)
    assert list(g.warps) == [3]
    assert np.isfinite(g.distance(exactly)).all()


def test_units_offsets_and_order_change_no_distance(X, g):
    moved = (np.add(X, [1e4, -3, 0]) * [1e-9, 5, -1e9])[:, ::-1]
    assert_allclose(mahalo.fit(moved, warp=True).distance(moved), g.distance(X), rtol=1e-6)


@pytest.mark.parametrize("rotation", ["zca", "pca-cor", "cholesky"])
def test_round_trips_within_the_fitted_range_and_far_beyond(X, g, rotation):
    g = g.with_rotation(rotation)
    Z = g.transform(X)
    assert_allclose(np.cov(Z.T, ddof=0), np.eye(3), atol=1e-9)
    assert_allclose(Z.mean(axis=0), 0, atol=1e-9)
    assert_allclose(g.transform(g.mean), 0, atol=1e-9)
    assert_allclose(g.inverse_transform(Z), X, rtol=1e-9, atol=1e-12)
    far = np.array([[-1e3, 0, 1e3], [1e7, 0, -1e6], [-1e-3, 0, 50.001]])
    assert_allclose(g.inverse_transform(g.transform(far)), far, rtol=1e-9, atol=1e-9)


def test_a_warp_rises_everywhere_and_its_density_integrates_to_one(X, g):
    one = g.marginal([0])
    grid = np.sinh(np.linspace(-12, 12, 200_001)) / 100
    assert (np.diff(one.transform(grid)[:, 0]) > 0).all()
    assert integrate.trapezoid(one.pdf(grid), grid) == pytest.approx(1, abs=1e-4)
    assert 4 < one.distance(-1.0) < 15


def test_the_density_has_the_jacobian(X, g):
    rows = np.vstack([X[:5], [-2, 0, 60], [1e5, 0, -1e4]])
    for row, found in zip(rows, g.logpdf(rows), strict=True):
        steps = np.diag(1e-6 * np.maximum(np.abs(row - [0, 1, 50]), 0.01))
        slopes = (
            (g.transform(row + steps) - g.transform(row - steps)) / 2 / steps.diagonal()[:, None]
        )
        expected = stats.norm.logpdf(g.transform(row)).sum() + np.linalg.slogdet(slopes)[1]
        assert found == pytest.approx(expected, rel=1e-6)
    assert g.cross_entropy(X) == pytest.approx(-g.logpdf(X).mean())
    assert -g.match(X) == pytest.approx(mahalo.compare(X, warp=True).warp_saving, rel=0.01)


def test_distances_between_rows_are_those_of_the_coordinates(X, g):
    Z = g.transform(X)
    assert_allclose(g.distance(X), np.linalg.norm(Z, axis=1))
    assert_allclose(g.contributions(X).sum(axis=1), g.squared_distance(X))
    assert_allclose(g.pairwise(X[:9], X), cdist(Z[:9], Z), atol=1e-9)
    assert_array_equal(g.neighbors(X[0], 4, X)[1], cdist(Z[:1], Z)[0].argsort()[:4])


def test_samples_follow_the_rows(X, g):
    drawn = g.sample(20_000, 0)
    assert min(stats.ks_2samp(drawn, X).pvalue) > 0.001


def test_missing_cells(rng, X, g):
    holes = naive.with_holes(rng, X, 0.15)
    assert list(mahalo.fit(holes, missing="em", warp=True).warps) == [0, 2]
    rows = X[:20] * [1, 1, np.nan]
    assert_allclose(g.logpdf(rows), g.marginal([0, 1]).logpdf(X[:20, :2]))
    assert np.isnan(g.transform(rows)).all()
    with pytest.raises(DataError, match=r"Row 1 .* infinity"):
        g.distance([[1, 1, 1], [np.inf, 1, 1]])


def test_weights_are_copies(rng, X):
    weights = rng.integers(0, 4, len(X))
    copied = mahalo.fit(np.repeat(X, weights, axis=0), warp=True)
    assert_allclose(mahalo.fit(X, weights=weights, warp=True).logpdf(X), copied.logpdf(X), 1e-5)


def test_the_gaps_between_groups_are_not_taken_for_skew(rng):
    labels = rng.choice(3, 2000, p=[0.7, 0.2, 0.1])
    rows = rng.normal(size=(2000, 2)) + 3 * labels[:, None]
    assert mahalo.fit(rows, warp=True).warps
    assert not mahalo.fit(rows, groups=labels, warp=True).warps


def test_a_fixed_origin_has_coordinates_of_zero(X):
    g = mahalo.fit(X, origin=[0, 1, 60], warp=True)
    Z = g.transform(X)
    assert_allclose(g.transform([0, 1, 60]), 0, atol=1e-9)
    assert_allclose(Z.T @ Z / len(Z), np.eye(3), atol=1e-9)


def test_chunks_dask_saving_and_the_estimator_agree(X, g, tmp_path):
    mahalo.save(g, tmp_path / "model.npz")
    lazy, expected = da.from_array(X, chunks=(400, 3)), g.transform(X)
    assert_array_equal(mahalo.load(tmp_path / "model.npz").transform(X), expected)
    assert_allclose(mahalo.fit(lazy, warp=True).transform(lazy).compute(), expected, atol=1e-9)
    assert_allclose(mahalo.fit([X[:7], X[7:]], warp=True).transform(X), expected, atol=1e-9)
    assert_allclose(mahalo.Rescaler(warp=True).fit_transform(X), expected)
    for rows in (iter([X]), mahalo.Moments.of(X)):
        with pytest.raises(DataError, match=r"only once|Moments"):
            mahalo.fit(rows, warp=True)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_every_back_end(backend, X, g, dtype):
    rows = backend(X.astype(dtype))
    fitted = mahalo.fit(rows, warp=True)
    Z = fitted.transform(rows)
    assert Z.dtype == rows.dtype
    assert_allclose(to_host(Z), g.transform(X), atol=1e-3)
    assert_allclose(to_host(fitted.logpdf(rows)), g.logpdf(X), atol=1e-3)
    assert_allclose(to_host(fitted.inverse_transform(Z)), X, rtol=1e-5, atol=1e-5)


def test_values_that_crowd_a_ceiling_in_their_last_digits(rng):
    for _ in range(5):
        g = mahalo.fit(100 - rng.gamma(0.1, size=(100, 1)) ** 1.2, warp=True)
        rows = np.array([[90], [99.999], [100], [100.001], [200]])
        assert g.warps
        assert (np.diff(g.transform(rows).ravel()) > 0).all()
        assert_allclose(g.inverse_transform(g.transform(rows)), rows)
