"""Both forms of the measure of rows with missing cells, against a solve for each row."""

import math
import pickle

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mahalo.covariance import Full
from mahalo.covariance.marginals import Marginals
from mahalo.rows.kernels import account


@pytest.fixture(params=["portable", "compiled"], autouse=True)
def form(request, monkeypatch):
    monkeypatch.setattr(account, "_foreseen", math.inf)
    monkeypatch.setattr(account, "_SWITCHED_OFF", request.param == "portable")


def gaussians(rng, count, width):
    """In very unequal units. Their second column is constant, if they have more than two."""
    units = 10.0 ** rng.uniform(-30, 30, width) * ((np.arange(width) != 1) | (width < 3))
    samples = [naive.correlated(rng, 4 * width + 9, width) * units for _ in range(count)]
    matrices = [np.atleast_2d(np.cov(each.T)) for each in samples]
    return np.array([each.mean(axis=0) for each in samples]), matrices, units


def rows_with_holes(rng, count, units):
    rows = naive.correlated(rng, count, len(units)) * units
    rows[rng.random(rows.shape) < rng.uniform(0, 0.7, (count, 1))] = np.nan
    return rows


def on_observed_cells(matrix, steps):
    """The observed columns that vary, their deviations, and their correlations."""
    seen = np.flatnonzero(~np.isnan(steps) & (matrix.diagonal() > 0))
    scale = np.sqrt(matrix.diagonal()[seen])
    return seen, scale, matrix[np.ix_(seen, seen)] / scale / scale[:, None]


@pytest.mark.parametrize(("count", "width"), [(1, 1), (1, 20), (3, 7), (600, 8), (200, 37)])
@pytest.mark.parametrize("order", "CF")
def test_distances_and_determinants_are_those_of_each_marginal(rng, count, width, order):
    means, matrices, units = gaussians(rng, 3, width)
    rows = np.asarray(rows_with_holes(rng, count, units), order=order)
    marginals = Marginals.joined([Full(matrix, 0 * units).marginals for matrix in matrices])
    found = marginals.measure(rows, means, densities=True)
    assert found.sound == (~np.isnan(rows)).any(axis=1).all()
    for k, (mean, matrix) in enumerate(zip(means, matrices, strict=True)):
        for i, steps in enumerate(rows - mean):
            seen, scale, inner = on_observed_cells(matrix, steps)
            z, log_det = steps[seen] / scale, np.linalg.slogdet(inner)[1] + 2 * np.log(scale).sum()
            assert found.ranks[i] == len(seen)
            assert_allclose(found.squared[k, i], z @ np.linalg.solve(inner, z), 1e-8, 1e-12)
            assert_allclose(found.log_dets[k, i], log_det, atol=1e-8)
    again = pickle.loads(pickle.dumps(marginals)).measure(rows[-1:], means)
    assert_allclose(again.squared, found.squared[:, -1:], rtol=1e-12)


@pytest.mark.parametrize(("count", "width"), [(1, 5), (300, 8), (70, 19)])
def test_guesses_their_covariance_and_drivers_are_those_of_regressions(rng, count, width):
    means, (matrix,), units = gaussians(rng, 1, width)
    rows, weights = rows_with_holes(rng, count, units), rng.random(count)
    rows[:, 0] = rng.normal(size=count) * units[0]
    filled, drivers, total = np.empty(rows.shape), np.empty((count, 2)), np.zeros_like(matrix)
    Full(matrix, 0 * units).marginals.measure(rows, means, False, filled, drivers, (weights, total))
    expected, sizes = np.zeros_like(matrix), np.where(units > 0, units, 1)
    for i, steps in enumerate(rows - means):
        (seen, scale, inner), holes = on_observed_cells(matrix, steps), np.isnan(steps)
        precision, links = np.linalg.inv(inner), matrix[:, seen] / scale
        pulls = precision @ (steps[seen] / scale)
        assert_allclose(filled[i] / sizes, np.where(holes, links @ pulls, steps) / sizes, atol=1e-7)
        expected += weights[i] * (matrix - links @ precision @ links.T) * np.outer(holes, holes)
        gaps = pulls / precision.diagonal()
        worst = (gaps * pulls).argmax()
        assert_allclose(drivers[i], [seen[worst], gaps[worst] * scale[worst]], rtol=1e-7)
    assert_allclose(total / np.outer(sizes, sizes), expected / np.outer(sizes, sizes), atol=1e-7)


def test_infinity_spoils_only_its_own_row(rng):
    means, (matrix,), units = gaussians(rng, 1, 11)
    rows, marginals = rows_with_holes(rng, 40, units), Full(matrix, 0 * units).marginals
    before = marginals.measure(rows, means).squared[0]
    rows[[3, 17], [1, 10]] = np.inf
    found = marginals.measure(rows, means)
    assert not found.sound
    assert_array_equal(np.flatnonzero(~np.isfinite(found.squared[0])), [3, 17])
    assert_allclose(np.delete(found.squared[0], [3, 17]), np.delete(before, [3, 17]), rtol=1e-12)
