"""Each job with a tenth of its cells missing, beside the same job on the complete table."""

import numpy as np
from sklearn.metrics import adjusted_rand_score

import mahalo
from benchmarks.harness import classes, header, race, size, table, wanted


def ranked_alike(holed, complete):
    """Fewer cells give another answer, which should still be much like the first."""
    known = ~np.isnan(holed)
    return np.corrcoef(holed[known], complete[known])[0, 1] > 0.6


def grouped_alike(holed, complete):
    return adjusted_rand_score(holed, complete) > 0.7


def seldom_flagged(holed, complete):
    return max(holed.mean(), complete.mean()) < 0.001


def differences(X):
    return mahalo.difference(X[::2], X[1::2] + 1).p_value


def compare(job, X, prepare, agree=ranked_alike):
    """`prepare` makes the function that is timed, from the complete rows."""
    if wanted(job := f"{job}, 10% missing", size(X)):
        run, holed = prepare(X), np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
        race(job, size(X), lambda: run(holed), {"complete": lambda: run(X)}, agree, 1 / 3)


def outliers(**options):
    return lambda _: lambda X: mahalo.outliers(X, **options).distance


def covariances(missing):
    return lambda _: lambda X: mahalo.fit(X, missing=missing).covariance.ravel()


def every_job(rows, width):
    X, (grouped, labels) = table(rows, width), classes(rows, width, 4, apart=12 / width**0.5)

    def classifier(X):
        return lambda rows: mahalo.fit_classifier(rows, labels).predict(X[:999])

    def predictions(X):
        return mahalo.fit_classifier(X, labels, shrinkage=0).predict

    compare("distance", X, lambda X: mahalo.fit(X).distance)
    compare("predict", grouped, predictions, grouped_alike)
    for family in ("diagonal", "low-rank"):
        compare(f"distance, {family}", X, lambda X, family=family: mahalo.fit(X, family).distance)
    compare("fit by EM", X, covariances("em"))
    if width > 20:
        return
    compare("fit to the complete rows", X, covariances("drop"))
    compare("outliers, Gaussian rows", X, outliers())
    compare("outliers, skewed rows", np.exp(X / 4), outliers())
    compare("outliers, novelty", np.exp(X / 4), outliers(novelty=True))
    compare("outliers, ordered", X, outliers(ordered=True))
    compare("difference", X, lambda _: differences, lambda *p_values: max(p_values) < 0.01)
    compare("check", X, lambda _: lambda X: mahalo.check(X).wrong, seldom_flagged)
    compare("cluster", grouped, lambda _: lambda X: mahalo.cluster(X).labels, grouped_alike)
    compare("fit_classifier", grouped, classifier, grouped_alike)


def run():
    header()
    for shape in ((2000, 8), (200_000, 8), (100_000, 20), (20_000, 100)):
        every_job(*shape)
