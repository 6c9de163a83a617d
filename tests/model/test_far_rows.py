"""One wild row, or groups far apart, make no relation. Checked against 60-digit arithmetic."""

import mpmath
import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import mahalo


def exact_squared_distances(X, rows, weights=None):
    with mpmath.workdps(60):
        shares = np.ones(len(X), int) if weights is None else weights
        cells, rows = (np.vectorize(mpmath.mpf, otypes="O")(a.astype(float)) for a in (X, rows))
        mean = shares.astype(object) @ cells / int(shares.sum())
        second = (cells - mean).T * shares.astype(object) @ (cells - mean) / int(shares.sum())
        inverse = np.array((mpmath.matrix(second.tolist()) ** -1).tolist())
        return ((rows - mean) @ inverse * (rows - mean)).sum(axis=1).astype(float)


def spoilt(rng, kind, size=1e9):
    X = naive.correlated(rng, 120, 4)
    if kind == "groups":
        X[::2] += size
    elif kind == "two cells":
        X[7, 1:3] = size
    else:
        X[[0] if kind == "first" else [7]] = size
        X[50] = size * rng.normal(size=4) if kind == "two rows" else X[50]
    return X


KINDS = ["one row", "first", "two rows", "two cells", "groups"]
WAYS = {
    "whole": lambda X: X,
    "chunks": lambda X: iter(np.array_split(X, 7)),
    "moments": lambda X: sum(map(mahalo.Moments.of, (X[8:], X[7:8], X[:7]))),
    "sides": lambda X: mahalo.Moments.of(X[::2]) + mahalo.Moments.of(X[1::2]),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", [1e6, 1e9, 1e11])
def test_the_rank_and_the_distances_survive(rng, kind, way, size):
    X = spoilt(rng, kind, size)
    g = mahalo.fit(WAYS[way](X))
    assert g.rank == 4
    assert_allclose(g.squared_distance(X), exact_squared_distances(X, X), rtol=size * 1e-13)


@pytest.mark.filterwarnings("ignore:The fit left out")
def test_weights_float32_and_missing_cells(rng):
    X, weights = spoilt(rng, "one row").astype("float32"), rng.integers(1, 4, 120)
    g = mahalo.fit(np.vstack([X, np.full((1, 4), np.nan, "float32")]), weights=[*weights, 1])
    assert_allclose(g.squared_distance(X), exact_squared_distances(X, X, weights), rtol=1e-4)
    expected = exact_squared_distances(X[:, :3], X[:5, :3], weights)
    X[:, 3] = np.nan
    assert_allclose(g.squared_distance(X[:5]), expected, rtol=1e-4)


@pytest.mark.parametrize("way", WAYS)
def test_a_true_relation_and_a_constant_are_still_found(rng, way):
    X = spoilt(rng, "one row")
    more = np.column_stack([X, X[:, 0] - 0.3 * X[:, 1], np.full(120, 0.1)])
    with pytest.warns(mahalo.DataWarning, match="5 is constant, and column 4 is determined"):
        g = mahalo.fit(WAYS[way](more))
    assert_allclose(g.squared_distance(more), exact_squared_distances(X, X), rtol=1e-4)
    with pytest.warns(mahalo.DataWarning, match="infinity"):
        assert g.distance(more[0] + [0, 0, 0, 0, 0.01, 0]) == np.inf


@pytest.mark.parametrize("rotation", ["zca", "pca-cor", "cholesky"])
def test_all_that_follows_from_such_a_fit(rng, tmp_path, rotation):
    X = spoilt(rng, "one row")
    mahalo.save(mahalo.Moments.of(X), tmp_path / "moments")
    g = mahalo.fit(mahalo.load(tmp_path / "moments"), rotation=rotation)
    assert_allclose(naive.covariance(g.transform(X)), np.eye(4), atol=1e-5)
    assert g.match(X) < 1e-5
    mahalo.save(g, tmp_path / "model")
    assert_array_equal(mahalo.load(tmp_path / "model").distance(X), g.distance(X))
    assert mahalo.compare(X).match("diagonal") > 40
    others = {"ddof": 1}, {"groups": np.arange(120) % 3}, {"origin": 0}, {"ridge": 1e-3}
    assert [mahalo.fit(X, **options).rank for options in others] == [4] * 4
    assert g.condition({0: 1.0}).rank == 3


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("way", ["whole", "chunks"])
def test_sharp_probabilities_keep_their_sum(rng, dtype, way):
    X = special.softmax(20 * rng.normal(size=(3000, 6)), axis=1).astype(dtype)
    X = X[X.argmax(axis=1).argsort()]
    assert mahalo.Moments.of(X)._sums.root is None
    with pytest.warns(mahalo.DataWarning, match="rank 5"):
        assert np.isfinite(mahalo.fit(WAYS[way](X)).distance(X)).all()
