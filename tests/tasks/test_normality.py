import numpy as np
import pytest
from scipy import stats

from mahalo.fitting import normality


@pytest.mark.parametrize(("n", "d"), [(60, 3), (40, 8)])
def test_mardia_is_the_textbook_formula(rng, n, d):
    X = rng.gamma(20, size=(n, d)) @ rng.normal(size=(d, d)) + 100
    centred = X - X.mean(axis=0)
    products = centred @ np.linalg.inv(np.cov(X.T, ddof=0)) @ centred.T
    b1, b2 = (products**3).mean(), (products.diagonal() ** 2).mean()
    k = (d + 1) * (n + 1) * (n + 3) / (n * ((n + 1) * (d + 1) - 6))
    freedom = d * (d + 1) * (d + 2) / 6
    z = ((n + 1) * b2 - d * (d + 2) * (n - 1)) * np.sqrt((n + 3) * (n + 5))
    z /= np.sqrt(8 * d * (d + 2) * (n - 3) * (n - d - 1) * (n - d + 1))
    statistic = n * k * b1 / 6
    p_values = stats.chi2.sf(statistic, freedom), 2 * stats.norm.sf(abs(z))
    expected = (n, d, b1, statistic, freedom, p_values[0], b2, z, p_values[1])
    assert normality.mardia(X) == pytest.approx(expected, rel=1e-6)
    assert normality.mardia(np.c_[X, X.sum(axis=1)]) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(("n", "d"), [(30, 2), (200, 5)])
def test_mardia_keeps_its_level_and_finds_skew(rng, n, d):
    tables = rng.normal(size=(600, n, d))
    assert 0.025 < np.mean([normality.mardia(X).rejects for X in tables]) < 0.08
    assert np.mean([normality.mardia(np.exp(X)).rejects for X in tables[:50]]) > 0.9


def test_mardia_has_no_answer_for_few_or_equal_rows(rng):
    assert normality.mardia(rng.normal(size=(10, 9))) is None
    assert normality.mardia(np.ones((30, 2))) is None


def test_the_emptiest_columns_make_way_for_complete_rows(rng):
    X = rng.normal(size=(100, 4))
    X[:70, 0] = X[80:, 2] = np.nan
    assert normality.testable_columns(X).tolist() == [False, True, True, True]
