"""The share of clean rows that are flagged, as a multiple of alpha: fitted / new rows."""

import numpy as np
from scipy import stats
from sklearn.covariance import EmpiricalCovariance, MinCovDet

import mahalo
from benchmarks.harness import header, row, wanted

# Each size with its repeats, and the fewer that the slow peer gets.
SIZES = ((50, 5, 1000, 100), (100, 25, 300, 30), (200, 20, 200, 20), (2000, 50, 40, 2))


def ours(**options):
    def p_values(X, new):
        found = mahalo.outliers(X, **options)
        return found.p_value, found.model.score(new).p_value

    return p_values


def chi_squared(estimator):
    def p_values(X, new):
        fitted = estimator.fit(X)
        return [stats.chi2.sf(fitted.mahalanobis(rows), X.shape[1]) for rows in (X, new)]

    return p_values


METHODS = {
    "mahalo": (ours(), 2),
    "mahalo, `adapt=False`": (ours(adapt=False), 2),
    "mahalo, `robust=False`": (ours(robust=False), 2),
    "`MinCovDet` and χ²": (chi_squared(MinCovDet(random_state=0)), 3),
    "`EmpiricalCovariance` and χ²": (chi_squared(EmpiricalCovariance()), 2),
}


def grouped(rng, size):
    labels = rng.choice(3, size[0], p=[0.45, 0.3, 0.25])
    spreads = np.array([[1], [2], [0.5]])
    return rng.normal(size=size) * spreads[labels] + 7 * np.eye(size[1])[labels]


SHAPES = {
    "log-normal": lambda rng, size: rng.lognormal(size=size),
    "Student, ν = 4": lambda rng, size: (
        rng.normal(size=size) / rng.gamma(2, 1, (size[0], 1)) ** 0.5
    ),
    "rounded to half a deviation": lambda rng, size: rng.normal(0, 2, size).round(),
    "three groups": grouped,
}
OTHER_SIZES = ((100, 5, 300), (500, 5, 100), (2000, 20, 25), (20_000, 8, 10))


def measure(name, method, draw, sizes):
    if not wanted(name):
        return
    rng, results = np.random.default_rng(0), []
    for rows, width, repeats in sizes:
        pairs = [
            method(draw(rng, (rows, width)), draw(rng, (2 * rows, width))) for _ in range(repeats)
        ]
        results.append([np.concatenate(side) for side in zip(*pairs, strict=True)])
    for alpha in (0.01, 0.001):
        cells = (" / ".join(f"{(p <= alpha).mean() / alpha:.2f}" for p in pair) for pair in results)
        row(name, alpha, *cells)


def run():
    header("Gaussian rows", "alpha", *(f"{size[0]:,}×{size[1]}" for size in SIZES))
    for name, (method, repeats) in METHODS.items():
        sizes = [(*size[:2], size[repeats]) for size in SIZES]
        measure(name, method, lambda rng, size: rng.normal(size=size), sizes)
    print()
    header("other rows", "alpha", *(f"{size[0]:,}×{size[1]}" for size in OTHER_SIZES))
    for name, draw in SHAPES.items():
        measure(name, ours(), draw, OTHER_SIZES)
