"""Fewer coordinates, partial whitening, and the columns that must not spoil them."""

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg
from sklearn.decomposition import PCA

import mahalo
from mahalo import DataError, DataWarning, Rescaler


@pytest.mark.parametrize("width", [5, 50])
@pytest.mark.parametrize("family", naive.FAMILIES)
def test_partial_whitening_is_a_power_of_the_covariance(rng, family, width):
    X = naive.correlated(rng, 200, width)
    g = mahalo.fit(X, family)
    partial = g.with_rotation("zca", power=0.5)
    assert_allclose(
        partial.whitening, linalg.fractional_matrix_power(g.covariance, -0.25), atol=1e-9
    )
    assert_allclose(partial.inverse_transform(partial.transform(X)), X, atol=1e-9)
    assert_array_equal(partial.distance(X), g.distance(X))
    assert_array_equal(partial.contributions(X), g.contributions(X))


@pytest.mark.parametrize(("family", "rotation"), [("full", "pca"), ("low-rank", "pca-cor")])
@pytest.mark.parametrize("power", [0, 0.3, 1])
@pytest.mark.parametrize("components", [2, 0.6])
def test_a_reduction_is_scikit_learns(rng, tmp_path, family, rotation, power, components):
    X = rng.normal(size=(300, 4)) @ rng.normal(size=(4, 12)) + 0.1 * rng.normal(size=(300, 12))
    scale = X.std(axis=0) if family == "low-rank" else 1
    ours = Rescaler(family, rotation=rotation, n_components=components, power=power).fit(X)
    peer = PCA(components).fit(X / scale)
    scores = peer.transform(X / scale)
    assert ours.n_components_ == peer.n_components_
    assert_allclose(np.abs(ours.transform(X)), np.abs(scores) / scores.std(axis=0) ** power)
    assert_allclose(
        ours.inverse_transform(ours.transform(X)), peer.inverse_transform(scores) * scale
    )
    mahalo.save(ours, tmp_path / "model")
    loaded = mahalo.load(tmp_path / "model")
    assert_array_equal(loaded.transform(X), ours.transform(X))
    assert_allclose((X - loaded.mean) @ loaded.whitening.T, ours.transform(X))


def test_cholesky_has_no_partial_form():
    with pytest.raises(DataError, match="principal axes"):
        mahalo.Gaussian([0, 0], 1).with_rotation("cholesky", power=0.5)


@pytest.fixture
def embeddings(rng):
    """As a layer normalisation leaves them, with two dead columns and one that nearly is."""
    X = (
        rng.normal(size=(600, 60))
        * np.geomspace(3, 0.3, 60)
        @ np.linalg.qr(rng.normal(size=(60, 60)))[0]
    )
    X = (X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, keepdims=True)
    X[:, [7, 20, 33]] *= [1e-33, 1e-32, 1e-8]
    return X


@pytest.mark.filterwarnings("ignore:The Gaussian has rank")
@pytest.mark.parametrize("dtype", ["float64", "float32", "float16"])
@pytest.mark.parametrize("tied", [False, True])
def test_leading_components_ignore_noise_in_dead_columns(rng, embeddings, dtype, tied):
    X = (embeddings if tied else embeddings[:, 1:]).astype(dtype)
    ours, peer = Rescaler(n_components=10, ddof=1).fit(X), PCA(10, whiten=True).fit(X.astype(float))
    noisy = X + 1e-6 * rng.normal(size=X.shape)
    assert_allclose(np.abs(ours.transform(noisy)), np.abs(peer.transform(noisy)), atol=5e-3)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("family", ["full", "diagonal", "low-rank"])
def test_dead_columns_are_left_out(rng, embeddings, dtype, family):
    X = np.delete(embeddings, 33, axis=1).astype(dtype)
    with pytest.warns(DataWarning, match="columns 7, 20 are constant"):
        g = mahalo.fit(X, family)
    live = np.delete(X, [7, 20], axis=1)
    noisy = X + 1e-6 * rng.normal(size=X.shape)
    assert_allclose(g.distance(noisy), mahalo.fit(live, family).distance(live), 1e-3)


def test_small_units_and_huge_codes_kill_no_column(rng):
    X = rng.normal(size=(50, 3))
    for scale in ([1e-9, 1e9, 1e9], [1, 1e30, 1e30], [1e-30] * 3):
        assert mahalo.fit((X * scale).astype("float32")).rank == 3
