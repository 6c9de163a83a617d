"""Small fits, neighbours, the robust fit, outliers and clustering."""

import faiss
import joblib
import numpy as np
from sklearn.covariance import EmpiricalCovariance, MinCovDet
from sklearn.ensemble import IsolationForest
from sklearn.metrics import adjusted_rand_score, roc_auc_score
from sklearn.mixture import GaussianMixture

import mahalo
from benchmarks.harness import classes, close, header, race, size, table, wanted


def small():
    X = table(200, 4)
    peers = {"EmpiricalCovariance": lambda: EmpiricalCovariance().fit(X).mahalanobis(X)}
    race(
        "fit and distances",
        size(X),
        lambda: mahalo.fit(X).squared_distance(X),
        peers,
        close(1e-9),
        4,
    )


def neighbours():
    X, queries = np.split(table(102_000, 64, "float32"), [100_000])
    g = mahalo.fit(X)
    # The peer is handed whitened rows, while our time includes whitening them.
    white, white_queries = g.transform(X), g.transform(queries)

    def search():
        index = faiss.IndexFlatL2(64)
        index.add(white)
        return index.search(white_queries, 10)

    race(
        "10 neighbours of 2,000 rows",
        size(X),
        lambda: g.neighbors(queries, 10, among=X),
        {"faiss IndexFlatL2": search},
        lambda ours, theirs: (ours[1] == theirs[1]).mean() > 0.999,
        2,
        budget=3,
    )


def robust():
    X = table(50_000, 16)
    X[:5000] += 10
    race(
        "robust fit",
        size(X),
        lambda: mahalo.fit(X, robust=True),
        {"MinCovDet": lambda: MinCovDet(random_state=0).fit(X)},
        lambda g, peer: close(0.05)(g.covariance, peer.covariance_),
        150,
    )


def outliers():
    def forest(X):
        # Without this, the forest would score on one core.
        with joblib.parallel_config("threading", n_jobs=-1):
            return -IsolationForest(random_state=0, n_jobs=-1).fit(X).score_samples(X)

    def both_find_the_errors(found, scores):
        wrong = np.arange(len(scores)) % 200 == 0
        flags = found.outlier[wrong].mean() > 0.99 and found.outlier[~wrong].mean() < 0.003
        return flags and roc_auc_score(wrong, scores) > 0.99

    for rows, width, target in ((1000, 8, 2), (300_000, 12, 3), (5_000_000, 12, 7)):
        for job, categories in (("outliers, skewed rows", None), ("outliers, categories", [-1])):
            if not wanted(job, f"{rows:,}×{width}"):
                continue
            X, rng = table(rows, width), np.random.default_rng(0)
            X = np.exp(0.5 * (X - X.mean(axis=0)) / X.std(axis=0))
            X[::200] *= rng.uniform(5, 60, X[::200].shape)
            if categories:
                X[:, -1] = kinds = rng.integers(0, 3, rows)
                X[:, :3] *= 2.0 ** kinds[:, None]
            race(
                job,
                size(X),
                lambda X=X, categories=categories: mahalo.outliers(X, categories=categories),
                {"IsolationForest": lambda X=X: forest(X)},
                both_find_the_errors,
                target,
            )


def by_bic(X):
    fits = [GaussianMixture(count, random_state=0).fit(X) for count in range(1, 10)]
    return min(fits, key=lambda mixture: mixture.bic(X)).predict(X)


def clustering():
    X = classes(100_000, 10, 5, apart=3)[0]
    race(
        "cluster, count unknown",
        size(X),
        lambda: mahalo.cluster(X).labels,
        {"GaussianMixture by BIC": lambda: by_bic(X)},
        lambda ours, theirs: adjusted_rand_score(ours, theirs) > 0.99,
        30,
        budget=3,
    )


def run():
    header()
    for job in (small, neighbours, robust, outliers, clustering):
        job()
