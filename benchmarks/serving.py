"""One row or one query at a time, as a service asks."""

import faiss
import numpy as np
from sklearn.covariance import EmpiricalCovariance
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

import mahalo
from benchmarks.harness import classes, close, header, race, size, table, wanted
from benchmarks.index import same_rows

REQUESTS = 200
GIVEN = f"{REQUESTS} rows of 20, one at a time"


def each(answer, rows):
    return lambda: [answer(row) for row in rows]


def ranked_alike(ours, theirs):
    """The models differ, so the rows need only be about equally unusual."""
    return np.corrcoef(np.ravel(ours), np.ravel(theirs))[0, 1] > 0.5


def distances():
    rows, X = np.split(table(REQUESTS + 5000, 20), [REQUESTS])
    g, fitted, rows = mahalo.fit(X), EmpiricalCovariance().fit(X), rows[:, None]
    peers = {"EmpiricalCovariance": each(fitted.mahalanobis, rows)}

    def agree(ours, theirs):
        return close(1e-9)(np.square(ours), theirs)

    race("distance", GIVEN, each(g.distance, rows), peers, agree, 30)


def outlier_scores():
    gaussian = table(REQUESTS + 3000, 20)
    kinds = {
        "Gaussian rows": (gaussian, {}),
        "skewed rows": (np.exp(gaussian / 4), {}),
        "novelty": (np.exp(gaussian / 4), {"novelty": True}),
        "classical": (gaussian, {"robust": False}),
        "ordered": (gaussian, {"ordered": True}),
    }
    for kind, (values, options) in kinds.items():
        if not wanted(job := f"outlier score, {kind}", GIVEN):
            continue
        rows, X = values[:REQUESTS, None], values[REQUESTS:]
        model, holed = mahalo.outliers(X, **options).model, rows.copy()
        holed[np.arange(REQUESTS), 0, np.arange(REQUESTS) % 20] = np.nan

        def score(row, model=model):
            return model.score(row).distance

        peers = {"EmpiricalCovariance": each(EmpiricalCovariance().fit(X).mahalanobis, rows)}
        race(job, GIVEN, each(score, rows), peers, ranked_alike, 3)
        peers = {"the complete row": each(score, rows)}
        race(f"{job}, a cell missing", GIVEN, each(score, holed), peers, ranked_alike, 0.5)


def posteriors():
    X, labels = classes(5000, 20, 5)
    ours, peer = mahalo.GaussianClassifier(), QuadraticDiscriminantAnalysis()
    ours, peer = (each(m.fit(X, labels).predict_proba, X[:REQUESTS, None]) for m in (ours, peer))
    race("predict_proba, 5 classes", GIVEN, ours, {"QDA": peer}, ranked_alike, 3)


def queries(count, width, target):
    X, rows = np.split(table(count + REQUESTS, width, "float32"), [count])
    g = mahalo.fit(X)
    index, peer = g.index(X), faiss.IndexFlatL2(width)
    mean, whitening = g.mean.astype("float32"), g.whitening.astype("float32")
    peer.add(g.transform(X))

    def search(row):
        return peer.search((row - mean) @ whitening.T, 10)[1]

    race(
        f"10 neighbours of {REQUESTS} rows in an index, one at a time",
        size(X),
        each(lambda row: index.query(row, 10)[1], rows[:, None]),
        {"faiss IndexFlatL2": each(search, rows[:, None])},
        same_rows,
        target,
    )


def run():
    header()
    distances()
    outlier_scores()
    posteriors()
    queries(4000, 384, 1)
    queries(60_000, 96, 2)
