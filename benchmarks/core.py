"""Fit, distances, rescaling and prediction, from narrow to wide."""

import numpy as np
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.preprocessing import StandardScaler

import mahalo
from benchmarks.harness import classes, close, header, limit, race, size, table, wanted

SHAPES = {
    (4_000_000, 4, "float64"): (3, 8, 6, 15, 25),
    (1_000_000, 32, "float64"): (3, 5, 3, 7, 10),
    (200_000, 192, "float64"): (2, 3, 1.8, 6, 5),
    (100_000, 768, "float32"): (1, 2.2, 1.2, 7, 4),
}


def bare_factor(X):
    """The quickest fit that people write, though it loses digits on offset rows."""
    mean = X.mean(axis=0)
    return np.linalg.cholesky(X.T @ X / len(X) - np.outer(mean, mean))


def by_hand(X, mean, whitening):
    whitened = (X - mean) @ whitening.T
    return np.sqrt(np.einsum("ij,ij->i", whitened, whitened))


def same_lengths(tolerance):
    """Whitened rows agree up to a rotation, and to the peer's divisor of n - 1."""
    return lambda ours, theirs: close(tolerance)(
        *(np.sqrt(np.einsum("ij,ij->i", z, z)) for z in (ours, theirs))
    )


def one_shape(X, targets):
    given, (rows, width) = size(X), X.shape
    tolerance = 1e-3 if X.dtype == "float32" else 1e-5
    triangle = rows * width * (width + 1) / 2
    race(
        "full fit",
        given,
        lambda: mahalo.fit(X),
        {"X.T @ X, Cholesky": lambda: bare_factor(X)},
        lambda g, lower: close(tolerance)(g.covariance, lower @ lower.T),
        targets[0],
        limit(X, triangle),
    )
    g = mahalo.fit(X)
    mean, whitening = g.mean.astype(X.dtype), g.whitening.astype(X.dtype)
    race(
        "distances",
        given,
        lambda: g.distance(X),
        {"matmul, einsum": lambda: by_hand(X, mean, whitening)},
        close(tolerance),
        targets[1],
        limit(X, triangle, writes=1 / width),
    )
    race(
        "fit and whiten",
        given,
        lambda: mahalo.fit(X).transform(X),
        {"PCA": lambda: PCA(whiten=True).fit_transform(X)},
        same_lengths(tolerance),
        targets[2],
        limit(X, triangle) + limit(X, rows * width**2, writes=1),
    )
    race(
        "diagonal rescale",
        given,
        lambda: mahalo.fit(X, "diagonal").transform(X),
        {"StandardScaler": lambda: StandardScaler().fit_transform(X)},
        close(tolerance),
        targets[3],
        limit(X, 0, reads=2, writes=1),
    )


def prediction(shape, target, apart=2, job="predict, 10 classes"):
    X, labels = classes(*shape[:2], 10, shape[2], apart=apart / shape[1] ** 0.5)
    if not wanted(job, size(X)):
        return
    some = slice(30_000)
    model = mahalo.fit_classifier(X[some], labels[some], shrinkage=0)
    peer = QuadraticDiscriminantAnalysis().fit(X[some], labels[some])
    race(
        job,
        size(X),
        lambda: model.predict(X),
        {"QDA": lambda: peer.predict(X)},
        lambda ours, theirs: (ours == theirs).mean() > 0.99,
        target,
        limit(X, 10 * X.size * (X.shape[1] + 1) / 2),
    )


def few_rows_a_column():
    for shape in ((2000, 192, "float64"), (8000, 768, "float32"), (2500, 768, "float64")):
        X = table(*shape)
        peers = {"PCA": lambda X=X: PCA(whiten=True).fit_transform(X)}
        race(
            "fit and whiten",
            size(X),
            lambda X=X: mahalo.fit(X).transform(X),
            peers,
            same_lengths(1e-3),
        )


def run():
    header()
    few_rows_a_column()
    for shape, targets in SHAPES.items():
        one_shape(table(*shape), targets)
        prediction(shape, targets[4])
    prediction(shape, targets[4], 40, "predict, 10 classes far apart")
