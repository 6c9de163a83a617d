"""`Gaussian.condition` and `precision`, against the textbook formulas."""

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

import mahalo


@pytest.mark.parametrize("family", ["full", "diagonal", "spherical", "low-rank"])
@pytest.mark.parametrize("origin", ["mean", 0])
def test_the_schur_complement(rng, family, origin):
    g = mahalo.fit(naive.correlated(rng, 300, 6), family, origin)
    known, others, values, matrix = [4, 1], [0, 2, 3, 5], np.array([2.0, -1.0]), g.covariance
    slopes = matrix[np.ix_(others, known)] @ np.linalg.inv(matrix[np.ix_(known, known)])
    part = g.condition(dict(zip(known, values, strict=True)))
    assert part.family == family
    assert_allclose(part.mean, g.mean[others] + slopes @ (values - g.mean[known]), atol=1e-12)
    rest = matrix[np.ix_(others, others)] - slopes @ matrix[np.ix_(known, others)]
    assert_allclose(part.covariance, rest, atol=1e-10)
    assert_allclose(g.precision, np.linalg.inv(matrix), atol=1e-9)


@pytest.mark.parametrize("family", ["full", "spherical", "low-rank"])
def test_with_warps_the_density_is_the_joint_over_the_marginal(rng, family):
    X = np.exp(rng.normal(size=(500, 4)) + rng.normal(size=(500, 1)))
    g = mahalo.fit(X, family, warp=True)
    X[:, 1] = 3.0
    expected = g.logpdf(X) - g.marginal([1]).logpdf([[3.0]])
    assert len(g.warps) == 4
    assert_allclose(g.condition({1: 3}).logpdf(X[:, [0, 2, 3]]), expected, rtol=1e-9)


def test_units_change_nothing(rng):
    X, units = naive.correlated(rng, 100, 4), np.array([1e-9, 1e9, 1, 1e5])
    plain, scaled = mahalo.fit(X).condition({1: 2}), mahalo.fit(X * units).condition({1: 2e9})
    rest = X[:, [0, 2, 3]]
    assert_allclose(scaled.distance(rest * units[[0, 2, 3]]), plain.distance(rest))


@pytest.mark.filterwarnings("ignore:The Gaussian has rank")
def test_a_formula_of_known_columns_is_a_constant(rng):
    X = naive.correlated(rng, 100, 3)
    g = mahalo.fit(np.column_stack([X, X[:, 0] + X[:, 1]]))
    assert_allclose(g.precision, np.linalg.pinv(g.covariance, 1e-10), atol=1e-9)
    part = g.condition({0: 1, 3: 5})
    assert (part.rank, part.mean[0]) == (1, pytest.approx(4))
    assert_allclose(g.condition({0: 1, 1: 4, 3: 5}).covariance, part.covariance[1:, 1:])
    assert g.condition({3: 5}).rank == 2
    with pytest.raises(mahalo.DataError, match="cannot occur"):
        g.condition({0: 1, 1: 4, 3: 6})


def test_what_can_be_given():
    g = mahalo.Gaussian([0, 0, 0], np.eye(3) + 1, columns=["a", "b", "c"])
    assert g.condition({}).columns == g.columns
    assert g.condition({"a": 2, "b": None}).mean.tolist() == pytest.approx([1])
    assert_allclose(g.condition({"b": np.nan}).covariance, g.marginal(["a", "c"]).covariance)
    for given in ({"z": 1}, {"a": np.inf}, {"a": "x"}, {"a": [1, 2]}, [1], dict.fromkeys("abc", 1)):
        with pytest.raises(mahalo.DataError):
            g.condition(given)
