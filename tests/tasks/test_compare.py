import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

import mahalo


def test_example_1():
    moments = mahalo.Moments(1000, [3, 4], [[1, 0.3], [0.3, 0.6]])
    comparison = mahalo.compare(moments, origins=["mean", 0])
    expected = [0, 0.0812594647, 0.1135287253, 1.6809360439, 2.8926661708, 2.9244363119]
    assert_allclose([cell.match for cell in comparison.matches], expected, atol=1e-10)
    assert comparison.recommended == "full"
    assert str(comparison).endswith("0.1135.")


@pytest.mark.parametrize("seed", range(20))
def test_matches_nest_and_agree_with_the_fitted_gaussians(seed):
    rng = np.random.default_rng(seed)
    X = naive.correlated(rng, 50, rng.integers(1, 7))
    point = rng.normal(size=X.shape[1])
    comparison = mahalo.compare(X, ["mean", point])
    table = np.reshape([cell.match for cell in comparison.matches], (2, 3))
    assert table[0, 0] == 0
    assert (np.diff(table, axis=0) >= -1e-12).all()
    assert (np.diff(table, axis=1) >= -1e-12).all()
    for family, origin, match, _ in comparison.matches:
        assert mahalo.fit(X, family, origin).match(X) == pytest.approx(match, abs=1e-11)


@pytest.mark.parametrize("seed", range(10))
def test_match_is_a_kullback_leibler_divergence(seed):
    rng = np.random.default_rng(seed)
    X, g = naive.correlated(rng, 50, 3), mahalo.fit(naive.correlated(rng, 50, 3))
    ratio = np.linalg.solve(g.covariance, naive.covariance(X))
    offset = naive.squared_distances(X.mean(axis=0)[None], g.mean, g.covariance)[0]
    expected = 0.5 * (offset + np.trace(ratio) - np.log(np.linalg.det(ratio)) - 3)
    assert 0 <= g.match(X) == pytest.approx(expected)


def test_one_pass_over_an_iterator(rng):
    X = naive.correlated(rng, 90, 3)
    streamed = mahalo.compare(iter(np.split(X, 3)))
    assert streamed.match("diagonal", 2) == pytest.approx(mahalo.compare(X).match("diagonal", 2))


def test_dependent_columns_are_dropped(rng):
    X = naive.correlated(rng, 90, 3)
    with pytest.warns(mahalo.DataWarning, match="column 3 is determined by columns 0, 1, 2"):
        comparison = mahalo.compare(np.column_stack([X, X.sum(axis=1)]))
    assert_allclose(
        [cell.match for cell in comparison.matches],
        [cell.match for cell in mahalo.compare(X).matches],
    )


def test_too_few_rows_are_refused(rng):
    with pytest.raises(mahalo.DataError, match="too few rows"):
        mahalo.compare(rng.normal(size=(5, 5)))
