"""Each verb of each covariance, and of each stack of them, against the dense matrix."""

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

from mahalo.covariance import EVERY_FAMILY, FULL, ROTATIONS, LowRankFamily
from mahalo.moments.accumulation import statistics_of
from mahalo.rows import Table


@pytest.fixture(params=EVERY_FAMILY)
def family(request):
    return EVERY_FAMILY[request.param]


@pytest.fixture
def covariance(family, rng):
    sums = statistics_of(naive.correlated(rng, 50, 5), family.sums).complete
    family = LowRankFamily(2) if family.name == "low-rank" else family
    return family.fit(sums.second, np.zeros(5))


def mapped(row_map, values):
    return Table(values).fill(row_map.apply, row_map.outputs)


def test_the_verbs_act_as_the_dense_matrix_does(covariance, rng):
    matrix, rows, mixing = covariance.dense(), rng.normal(size=(7, 5)), rng.normal(size=(2, 5))
    squared = naive.squared_distances(rows, 0, matrix)
    assert_allclose(covariance.squared_norms(rows), squared)
    assert_allclose(covariance.colour(covariance.whiten(rows)), rows)
    assert_allclose(covariance.solve(rows), np.linalg.solve(matrix, rows.T).T)
    assert_allclose(covariance.log_det, np.linalg.slogdet(matrix)[1])
    assert_allclose(covariance.marginal(np.array([3, 1])).dense(), matrix[np.ix_([3, 1], [3, 1])])
    assert_allclose(covariance.conditional_variances, 1 / np.linalg.inv(matrix).diagonal())
    assert_allclose(covariance.padded(np.arange(1, 6), np.zeros(6)).dense(), np.pad(matrix, (1, 0)))
    assert_allclose(covariance.projected(mixing), mixing @ matrix @ mixing.T)
    assert_allclose(
        Table(rows + 2).fill(covariance.whitening(np.full(5, 2.0)).squared_norms), squared
    )


def test_missing_cells_leave_the_marginal(covariance, rng):
    rows, seen = rng.normal(size=(4, 5)), [0, 2, 3]
    rows[:, [1, 4]] = np.nan
    observed, marginal = covariance.observed(rows), covariance.dense()[np.ix_(seen, seen)]
    assert_allclose(observed.squared, naive.squared_distances(rows[:, seen], 0, marginal))
    assert_allclose(observed.log_det, np.linalg.slogdet(marginal)[1])
    assert observed.rank.tolist() == [3] * 4


@pytest.mark.parametrize("rotation", ROTATIONS)
def test_the_maps_whiten_and_undo_each_other(covariance, rotation, rng):
    origin, rows = rng.normal(size=5), rng.normal(size=(7, 5))
    forward, backward = (
        f(origin, rotation, None) for f in (covariance.forward, covariance.backward)
    )
    assert_allclose(forward.dense() @ covariance.dense() @ forward.dense().T, np.eye(5), atol=1e-12)
    assert_allclose(mapped(backward, mapped(forward, rows)), rows)


@pytest.mark.parametrize("width", [1, 4, 60])
def test_a_stack_is_each_fit_at_once(family, rng, width):
    sets = [
        statistics_of(naive.correlated(rng, 300, width), family.sums).complete for _ in range(6)
    ]
    means, seconds = np.array([s.mean for s in sets]), np.array([s.second for s in sets])
    stack, rows = family.stack(means, seconds, np.zeros(width)), rng.normal(size=(9, width))
    for index, sums in enumerate(sets):
        matrix = family.fit(sums.second, np.zeros(width)).dense()
        expected = naive.squared_distances(rows, sums.mean, matrix)
        assert_allclose(stack.squared_distances(rows)[index], expected)
        assert_allclose(stack.log_dets[index], np.linalg.slogdet(matrix)[1])


def test_the_floor_raises_only_what_is_under_it():
    flat, wide = np.array([[4.0, 4], [4, 4]]), np.array([[4.0, 1], [1, 4]])
    stack = FULL.stack(np.zeros((2, 2)), np.array([flat, wide]), np.full(2, 0.5))
    assert_allclose(np.linalg.eigvalsh(stack.covariances), [[0.5, 8], [3, 5]])
