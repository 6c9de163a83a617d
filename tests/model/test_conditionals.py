import numpy as np
import pytest
from scipy import stats

import mahalo
from mahalo.covariance import DIAGONAL, FULL
from mahalo.fitting.mixtures import Design, Start, improve
from mahalo.model.conditionals import Conditionals, wrong_cells
from mahalo.model.laws import CHI_SQUARED, Student

SHARES = np.array([0.5, 0.3, 0.2])


def mixture(width, family):
    rng = np.random.default_rng(width)
    roots = rng.normal(size=(3, width, 2 * width))
    matrices = roots @ roots.mT / (2 * width)
    if family is DIAGONAL:
        matrices *= np.eye(width)
    seconds = matrices if family is FULL else matrices.diagonal(axis1=1, axis2=2)
    return family.stack(rng.normal(size=(3, width)), seconds, np.zeros(width)), matrices


def holed(count, width, share):
    rng = np.random.default_rng(count)
    return np.where(rng.random((count, width)) < share, np.nan, rng.normal(size=(count, width)))


@pytest.mark.parametrize("family", [FULL, DIAGONAL])
@pytest.mark.parametrize(
    ("count", "width", "share"), [(1, 4, 0.4), (9, 5, 0), (1500, 5, 0.3), (8, 24, 0.5)]
)
def test_each_cell_has_the_law_of_a_regression_on_the_other_observed_cells(
    family, count, width, share
):
    (stack, matrices), X = mixture(width, family), holed(count, width, share)
    given = Conditionals(stack, X)
    logs = given.log_densities_without(SHARES, Student(5.0))
    expected = given.expected(logs.copy())
    for i, j in np.ndindex(min(count, 10), width):
        seen = ~np.isnan(X[i]) & (np.arange(width) != j)
        heights = []
        for k, (mean, S) in enumerate(zip(stack.means, matrices, strict=True)):
            step, inner = (X[i] - mean)[seen], S[np.ix_(seen, seen)]
            slopes = np.linalg.solve(inner, S[seen, j])
            assert given.centres[i, j, k] == pytest.approx(mean[j] + slopes @ step)
            heights.append(stats.multivariate_t(0 * step, inner, 5).pdf(step) if seen.any() else 1)
        assert np.exp(logs[i, j]) == pytest.approx(SHARES * heights, rel=1e-6, abs=0)
        weights = SHARES * heights / (SHARES @ heights)
        assert expected[i, j] == pytest.approx(weights @ given.centres[i, j])
    cells = given.holes.rows, given.holes.columns
    assert len(given.holes) == np.isnan(X).sum() == np.isnan(X[cells]).sum()


@pytest.mark.parametrize("family", [FULL, DIAGONAL])
def test_em_reaches_a_maximum_of_the_observed_cells_likelihood(family):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3)) @ rng.normal(size=(3, 3)) + 4 * (np.arange(300) % 2)[:, None]
    X[rng.random(X.shape) < 0.2] = np.nan
    X = X[~np.isnan(X).all(axis=1)]
    weights, start = (
        rng.integers(1, 4, len(X)) * 1.0,
        Start(np.eye(2)[:, rng.integers(2, size=len(X))]),
    )
    fit = improve(X, weights, start, Design(np.zeros(3), family=family), 400, 1e-12)
    matrices = fit.gaussians.covariances
    matrices = matrices if family is FULL else matrices[:, None] * np.eye(3)

    def likelihood(means, matrices):
        total = 0.0
        for seen in np.unique(~np.isnan(X), axis=0):
            rows = (np.isnan(X) != seen).all(axis=1)
            parts = [
                stats.multivariate_normal(mean[seen], S[np.ix_(seen, seen)]).pdf(X[rows][:, seen])
                for mean, S in zip(means, matrices, strict=True)
            ]
            total += weights[rows] @ np.log(
                fit.sizes / fit.sizes.sum() @ np.reshape(parts, (2, -1))
            )
        return total

    best = likelihood(fit.gaussians.means, matrices)
    assert fit.log_likelihood == pytest.approx(best)
    for _ in range(5):
        shift, stretch = 0.003 * rng.normal(size=(2, 2, 3))
        stretched = matrices * (1 + stretch[:, None]) * (1 + stretch[:, :, None])
        assert likelihood(fit.gaussians.means + shift, stretched) < best


@pytest.mark.parametrize("law", [CHI_SQUARED, Student(8.0)])
def test_two_wrong_cells_are_both_named_and_predicted_from_the_rest(law):
    rng = np.random.default_rng(0)
    clean = rng.normal(size=(200, 1)) + 0.2 * rng.normal(size=(200, 6))
    stack = FULL.stack(np.zeros((1, 6)), (1 + 0.04 * np.eye(6))[None], np.zeros(6))
    X = clean + np.array([0, 9, 0, -14, 0, 0])
    X[::3, 5] = np.nan
    wrong, expected = wrong_cells(stack, np.ones(1), law, X)
    assert (wrong == [0, 1, 0, 1, 0, 0]).all(axis=1).mean() > 0.97
    assert np.abs(expected - clean)[:, [1, 3]].mean() < 0.25


def test_a_mixture_predicts_each_cell_in_its_own_units():
    (stack, matrices), X = mixture(4, FULL), holed(20, 4, 0.2)
    units = np.array([1e-6, 1, 1e3, 5])
    gaussians = map(mahalo.Gaussian, stack.means * units + 7, matrices * np.outer(units, units))
    found = mahalo.Mixture([0, 1, 2], SHARES, list(gaussians)).conditional(X * units + 7)
    given = Conditionals(stack, X)
    expected = given.expected(given.log_densities_without(SHARES, CHI_SQUARED))
    np.testing.assert_allclose((found - 7) / units, expected, atol=1e-6)
