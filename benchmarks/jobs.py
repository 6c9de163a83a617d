"""Every public call, beside the peers that give the same result."""

from collections.abc import Callable
from typing import NamedTuple

import faiss
import numpy as np
import pandas as pd
from scipy import linalg, special, stats
from sklearn.covariance import MinCovDet
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis as QDA
from sklearn.metrics import adjusted_rand_score, euclidean_distances
from sklearn.mixture import GaussianMixture
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

import mahalo
from benchmarks.core import by_hand, same_lengths
from benchmarks.harness import close, close_in_ratio
from benchmarks.methods import by_bic

AGREE = close(2e-3)


class Job(NamedTuple):
    ours: Callable
    peers: dict[str, Callable]
    agree: Callable = AGREE


def covariance(X, weights=None):
    return np.atleast_2d(np.cov(X.T, ddof=0, aweights=weights))


def factored(matrix):
    """A fit is a covariance that is ready for distances."""
    return matrix, linalg.lapack.dtrtri(np.linalg.cholesky(matrix).T)[0].T


def same_fit(g, theirs):
    return AGREE(g.covariance, theirs.get_covariance() if isinstance(theirs, PCA) else theirs[0])


def mostly_equal(ours, theirs):
    return np.mean(ours == theirs) > 0.99


def fitting(X, _):
    def pca(**options):
        return PCA(svd_solver="covariance_eigh", **options)

    def diagonal_match():
        spread = covariance(X)
        return (np.log(spread.diagonal()).sum() - np.linalg.slogdet(spread)[1]) / 2

    def same_spread(g, theirs):
        scale = 1 - 1 / len(X) if isinstance(theirs, PCA) else 1
        return same_fit(mahalo.Moments(2, g.mean, g.covariance / scale), theirs)

    yield "Moments.of", Job(lambda: mahalo.Moments.of(X).covariance, {"cov": lambda: covariance(X)})
    peers = {"cov, Cholesky": lambda: factored(covariance(X)), "PCA": lambda: pca().fit(X)}
    yield "fit", Job(lambda: mahalo.fit(X), peers, same_spread)
    peers = {"PCA": lambda: pca(whiten=True).fit_transform(X)}
    yield "fit and whiten", Job(lambda: mahalo.fit(X).transform(X), peers, same_lengths(2e-3))
    yield "Rescaler", Job(lambda: mahalo.Rescaler().fit_transform(X), peers, same_lengths(2e-3))
    peers = {"StandardScaler": lambda: StandardScaler().fit_transform(X)}
    yield "diagonal", Job(lambda: mahalo.fit(X, "diagonal").transform(X), peers)
    peers = {"cov, slogdet": diagonal_match}
    yield "compare", Job(lambda: mahalo.compare(X).match("diagonal"), peers, np.isclose)


def applying(X, g):
    """`X` may be a single row, so the Gaussian is given."""
    dtype = "float32" if X.dtype == "float32" else float
    by_column = g.with_rotation("zca-cor").whitening
    mean, W, basis, V = (part.astype(dtype) for part in (g.mean, g.whitening, g.basis, by_column))
    normal, Z = stats.multivariate_normal(g.mean, g.covariance), g.transform(X)
    constant = float(g.logpdf(g.mean[None])[0])

    def logpdf():
        return constant - by_hand(X, mean, W) ** 2 / 2

    def sample():
        return np.random.default_rng(0).standard_normal(X.shape) @ lower.T + g.mean

    def same_law(*samples):
        means = [g.squared_distance(rows).mean() / g.rank for rows in samples]
        return abs(means[0] - means[1]) < 10 / X.size**0.5

    lower = np.linalg.cholesky(g.covariance)
    yield "distance", Job(lambda: g.distance(X), {"NumPy": lambda: by_hand(X, mean, W)})
    yield "transform", Job(lambda: g.transform(X), {"NumPy": lambda: (X - mean) @ W.T})
    peers = {"NumPy": lambda: Z @ basis.T + mean}
    yield "inverse_transform", Job(lambda: g.inverse_transform(Z), peers)
    yield (
        "logpdf",
        Job(
            lambda: g.logpdf(X), {"NumPy": logpdf, "SciPy": lambda: np.atleast_1d(normal.logpdf(X))}
        ),
    )
    yield "pdf", Job(lambda: g.pdf(X), {"NumPy": lambda: np.exp(logpdf())}, close_in_ratio(0.01))
    peers = {"NumPy": lambda: ((X - mean) @ V.T) ** 2}
    yield "contributions", Job(lambda: g.contributions(X), peers)
    peers = {"NumPy": lambda: -logpdf().mean()}
    yield "cross_entropy", Job(lambda: g.cross_entropy(X), peers)
    yield "sample", Job(lambda: g.sample(len(X), 0), {"NumPy": sample}, same_law)


def pairs(X, g):
    W = g.with_rotation("cholesky").whitening.astype("float32" if X.dtype == "float32" else float)
    few, some = X[:1500], X[: 20_000_000 // (1000 + X.shape[1] * 30)]

    def flat_index():
        white = np.ascontiguousarray(some @ W.T, "float32")
        return np.sqrt(faiss.knn(white, white, 6)[0][:, 1:])

    peers = {"euclidean_distances": lambda: euclidean_distances(few @ W.T)}
    yield f"pairwise of {len(few):,}", Job(lambda: g.pairwise(few), peers)
    peers = {"NearestNeighbors": lambda: NearestNeighbors().fit(some @ W.T).kneighbors()[0]}
    if X.shape[1] > 7:  # In fewer dimensions its float32 cannot tell the nearest rows apart.
        peers["faiss"] = flat_index
    yield f"neighbors of {len(some):,}", Job(lambda: g.neighbors(some, 5)[0], peers)


def gaps_and_weights(X, labels):
    weights = labels + 0.5
    holed = np.where(np.random.default_rng(0).random(X.shape) < 0.1 / X.shape[1], np.nan, X)
    frame = pd.DataFrame(holed)
    peers = {"cov, Cholesky": lambda: factored(covariance(X, weights))}
    yield "fit, weights", Job(lambda: mahalo.fit(X, weights=weights), peers, same_fit)
    peers = {"dropna, cov, Cholesky": lambda: factored(covariance(frame.dropna().to_numpy()))}
    yield "fit, missing cells", Job(lambda: mahalo.fit(holed), peers, same_fit)
    peers = {"StandardScaler": lambda: StandardScaler().fit_transform(holed)}
    yield (
        "diagonal, missing cells",
        Job(lambda: mahalo.fit(holed, "diagonal").transform(holed), peers),
    )


def outliers(X, _):
    rows, width = X.shape

    def classical():
        whitener, centred = factored(covariance(X))[1], X - X.mean(axis=0)
        precision = whitener.T @ whitener
        pulls = centred @ precision
        squared = np.einsum("ij,ij->i", pulls, centred)
        p_values = special.betainc((rows - width - 1) / 2, width / 2, 1 - squared / (rows - 1))
        return p_values, (pulls**2 / precision.diagonal()).argmax(axis=1)

    def same_verdicts(found, theirs):
        return close_in_ratio(0.01)(found.p_value, theirs[0]) and mostly_equal(
            found.driver, theirs[1]
        )

    peers = {"NumPy, betainc": classical}
    yield "classical outliers", Job(lambda: mahalo.outliers(X, robust=False), peers, same_verdicts)
    if X.size * width > 2e6 or rows > 20_000:  # MinCovDet would take minutes.
        return

    def same_spread(found, peer):
        """The searches end at different halves, so each row's distance may differ a little."""
        ratios = found.distance / np.sqrt(peer.dist_)
        return np.quantile(np.abs(np.log(ratios)), 0.9) < 0.05 + 5 * width / rows

    peers = {"MinCovDet": lambda: MinCovDet(random_state=0).fit(X)}
    yield "textbook outliers", Job(lambda: mahalo.outliers(X, adapt=False), peers, same_spread)


def classes(X, labels):
    def same_predictions(ours, theirs):
        return mostly_equal(ours.predict(X[:999]), theirs.predict(X[:999]))

    def fit(ours, name, peer):
        return Job(lambda: ours(X, labels), {name: lambda: peer.fit(X, labels)}, same_predictions)

    def plain(**options):
        return lambda *data: mahalo.fit_classifier(*data, shrinkage=0, **options)

    shrunk = QDA(solver="eigen", shrinkage="auto")
    yield "fit_classifier", fit(mahalo.fit_classifier, "QDA, Ledoit-Wolf", shrunk)
    yield "GaussianClassifier", fit(mahalo.GaussianClassifier().fit, "QDA, Ledoit-Wolf", shrunk)
    yield "plain QDA", fit(plain(), "QDA", QDA(solver="eigen"))
    yield "plain LDA", fit(plain(pooled=True), "LDA", LDA(solver="lsqr"))
    yield "naive Bayes", fit(plain(family="diagonal"), "GaussianNB", GaussianNB())
    for name, options, peer in (
        ("QDA", {}, QDA()),
        ("LDA", {"pooled": True}, LDA()),
        ("GaussianNB", {"family": "diagonal"}, GaussianNB()),
    ):
        model, _ = plain(**options)(X, labels), peer.fit(X, labels)
        peers = {name: lambda peer=peer: peer.predict(X)}
        yield f"predict as {name}", Job(lambda model=model: model.predict(X), peers, mostly_equal)
        peers = {name: lambda peer=peer: peer.predict_proba(X)}
        yield (
            f"posterior as {name}",
            Job(lambda model=model: model.posterior(X), peers, close(0.05)),
        )


def clusters(X, labels):
    count = labels.max() + 1

    def no_worse(ours, theirs):
        return adjusted_rand_score(labels, ours) > adjusted_rand_score(labels, theirs) - 0.05

    def mixture(starts):
        fit = GaussianMixture(count, n_init=starts, random_state=0).fit_predict
        return {"GaussianMixture": lambda: fit(X)}

    for starts in (1, 10):
        yield (
            f"cluster, {starts} start{'s' * (starts > 1)}",
            Job(
                lambda starts=starts: mahalo.cluster(X, count, "full", starts=starts).labels,
                mixture(starts),
                no_worse,
            ),
        )
    peers = {"GaussianMixture by BIC": lambda: by_bic(X)}
    yield (
        "CrossEntropyClustering",
        Job(lambda: mahalo.CrossEntropyClustering().fit_predict(X), peers, no_worse),
    )
