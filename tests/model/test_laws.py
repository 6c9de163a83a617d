import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from mahalo.model.laws import CHI_SQUARED, FittedRow, HeldOut, NewRow, Student
from mahalo.model.laws.lookup import Lookup


@pytest.mark.parametrize("rank", [1, 2, 3, 16, 768])
@pytest.mark.parametrize("count", [800, 5_000, 100_000])
def test_many_p_values_match_the_exact_laws(rng, rank, count):
    # Nearer 0, at rank 1, the law itself is only as exact as 1 - D² / n.
    squared = 1e-3 + rng.chisquare(rank, 9000) * rng.uniform(0.5, 2, 9000)
    squared = np.append(squared, [0, np.inf, np.nan])
    ranks = np.where(rng.random(len(squared)) < 0.05, max(rank - 1, 1), rank)
    fitted = stats.beta.sf(squared / (count - 1), ranks / 2, (count - ranks - 1) / 2)
    new = stats.f.sf(squared * (count - ranks) / (ranks * (count + 1)), ranks, count - ranks)
    close = {"rtol": 1e-9, "atol": 1e-280}
    assert_allclose(FittedRow(count).p_value(squared, ranks), fitted, **close)
    assert_allclose(NewRow.of(count).p_value(squared, ranks), new, **close)
    known = stats.chi2.sf(squared, ranks)
    assert_allclose(CHI_SQUARED.p_value(squared, ranks), known, rtol=1e-10, atol=1e-280)


@pytest.mark.parametrize("rank", [1, 6, 301])
def test_log_p_values_never_underflow(rank):
    squared, count, half = np.array([3.0, 900, 2500, 4500]), 5000, mpmath.mpf(rank) / 2

    def beta(a, x):
        return mpmath.betainc(a, half, 0, x, regularized=True)

    exact = {
        CHI_SQUARED: lambda x: mpmath.gammainc(half, x / 2, regularized=True),
        FittedRow(count): lambda x: beta((count - rank - 1) / 2, 1 - x / (count - 1)),
        Student(700): lambda x: beta(350, 700 / (700 + x)),
        NewRow.of(count): lambda x: beta((count - rank) / 2, (count + 1) / (count + 1 + x)),
    }
    for law, tail in exact.items():
        with mpmath.workdps(40):
            expected = [float(mpmath.log(tail(mpmath.mpf(x)))) for x in squared]
        assert_allclose(law.log_p_value(squared, rank), expected, rtol=1e-10, atol=1e-12)
        far = law.log_p_value(np.array([1e5, 1e300, np.inf]), rank)
        assert np.isfinite(far).tolist() == [True, True, False]


@pytest.mark.parametrize(
    "law",
    [
        CHI_SQUARED,
        FittedRow(30, 1),
        NewRow.of(30, 1),
        Student(5),
        HeldOut(np.arange(1.0, 1e5) ** 0.5, 4),
    ],
    ids=lambda law: type(law).__name__,
)
def test_the_radius_holds_its_mass(law):
    masses = np.array([0.1, 0.5, 0.99])
    assert_allclose(1 - law.p_value(law.radius(masses, 3) ** 2, 3), masses, atol=2e-5)


def test_the_student_density(rng):
    rows = rng.normal(size=(20, 3))
    expected = stats.multivariate_t(np.zeros(3), df=4.5).logpdf(rows)
    for rank in (3, np.full(20, 3.0)):
        assert_allclose(Student(4.5).log_density((rows**2).sum(axis=1), rank, 0.0), expected)


def test_a_lookup_interpolates_as_numpy_does(rng):
    knots = np.sort(np.append([0, 0, 3, 3, 3], np.exp(20 * rng.normal(size=200))))
    numbers = np.concatenate([knots, [np.nan, 1e300, 1e-300], np.exp(25 * rng.normal(size=9000))])
    values = np.linspace(0.02, 1, len(knots))
    assert_allclose(Lookup(knots, values)(numbers), np.interp(numbers, knots, values), rtol=1e-13)
    assert_allclose(Lookup(0 * knots, values)(numbers), np.interp(numbers, 0 * knots, values))
