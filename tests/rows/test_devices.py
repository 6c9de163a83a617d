"""Arguments on different devices, and a device that has no float64."""

import tracemalloc

import array_api_strict as xp
import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mahalo
from mahalo.rows.arrays import to_host


def on(device, values):
    return xp.asarray(values, device=xp.Device(device))


def without_float64(values):
    """As on Apple's MPS."""
    if "no_float64" not in str(xp.__array_namespace_info__().devices()):
        pytest.skip("this array-api-strict has no such device")
    return on("no_float64", values.astype("float32"))


@pytest.mark.parametrize("device", ["CPU_DEVICE", "device1", "device2"])
@pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
def test_weights_and_origins_may_be_on_any_device(rng, device, shape):
    X, weights = naive.correlated(rng, 200, 3), rng.integers(1, 4, 200)
    rows, origin = on("device1", X), on(device, X[0])
    g = mahalo.fit(rows, origin=origin, weights=on(device, weights.reshape(shape)))
    steps = X - X[0]
    assert_allclose(g.covariance, (steps.T * weights) @ steps / weights.sum())
    scaled = mahalo.Rescaler("diagonal", origin=origin).fit_transform(rows)
    assert scaled.device == rows.device
    assert_allclose(to_host(scaled), steps / np.sqrt((steps**2).mean(axis=0)))


def test_mass_and_radius_stay_on_the_device():
    g, radii = mahalo.Gaussian(on("device1", [0.0, 0]), on("device1", [1.0, 1])), np.arange(3.0)
    masses = g.mass(on("device1", radii))
    assert masses.device == g.radius(masses).device == xp.Device("device1")
    assert_allclose(to_host(masses), 1 - np.exp(-(radii**2) / 2))
    assert_allclose(to_host(g.radius(masses)), radii)


def test_rows_on_two_devices_are_refused(rng):
    X = rng.normal(size=(9, 2))
    with pytest.raises(mahalo.DataError, match="different libraries or devices"):
        mahalo.fit(X).pairwise(on("device1", X), on("device2", X))


def test_a_neighbour_search_takes_little_memory(rng):
    X = on("device1", rng.normal(size=(30_000, 3)))
    g = mahalo.fit(X)
    tracemalloc.start()
    g.neighbors(X[:8000, :], 1, among=X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 256e6


@pytest.mark.parametrize("rows", [300, 50_000])
@pytest.mark.parametrize("offset", [0, 1000])
@pytest.mark.parametrize("seed", range(3))
def test_without_float64_no_fitted_row_is_at_infinity(rows, offset, seed):
    rng = np.random.default_rng(seed)
    X = naive.correlated(rng, rows, 3) + offset
    X = np.column_stack([X, X @ rng.normal(size=3), np.full(rows, 0.1)])
    given = without_float64(X)
    with pytest.warns(mahalo.DataWarning, match="rank 3"):
        g = mahalo.fit(given)
    kept = X[:, :3].astype("float32").astype(float)
    expected = naive.squared_distances(kept, kept.mean(axis=0), naive.covariance(kept))
    assert_allclose(to_host(g.distance(given)), np.sqrt(expected), rtol=1e-4, atol=1e-4)
    # A residual that float32 sums cannot see may lie in a single row, so the slack grows as √n.
    X[0, 3] += 0.02 * np.sqrt(rows) * X[:, 3].std()
    with pytest.warns(mahalo.DataWarning, match="1 of"):
        assert to_host(g.distance(without_float64(X)))[0] == np.inf


def test_without_float64_equal_rows_are_at_distance_zero(rng):
    X = np.tile(naive.correlated(rng, 100, 9).astype("float32"), (2, 1))
    g, given = mahalo.fit(X), without_float64(X)
    expected = naive.pairwise(X.astype(float), X.astype(float), g.covariance)
    assert_allclose(to_host(g.pairwise(given)), expected, rtol=1e-4)
    assert_array_equal(to_host(g.neighbors(given, 1)[1])[:, 0], (np.arange(200) + 100) % 200)
