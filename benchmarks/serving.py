"""One row or one query at a time, as a service asks."""

import faiss
import numpy as np
import pandas as pd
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


def outlier_tables():
    """For each kind of model: rows, of which the first are the requests, and its options."""
    gaussian, kinds = classes(REQUESTS + 3000, 20, 3, apart=0)
    skewed, wrong = np.exp(gaussian / 4), np.exp(gaussian / 4)
    wrong[REQUESTS::50, 3] *= 100
    return {
        "Gaussian rows": (gaussian, {}),
        "skewed rows": (skewed, {}),
        "categories": (
            np.column_stack([skewed[:, 1:] * 1.5 ** kinds[:, None], kinds]),
            {"categories": [19]},
        ),
        "error findings": (wrong, {}),
        "novelty": (skewed, {"novelty": True}),
        "few rows": (gaussian[: REQUESTS + 30], {}),
        "groups": (skewed, {"groups": kinds[REQUESTS:]}),
        "classical": (gaussian, {"robust": False}),
        "ordered": (gaussian, {"ordered": True}),
    }


def outlier_scores():
    for kind, (values, options) in outlier_tables().items():
        if not wanted(job := f"outlier score, {kind}", GIVEN):
            continue
        rows, X = values[:REQUESTS, None], values[REQUESTS:]
        model, holed = mahalo.outliers(X, **options).model, rows.copy()
        holed[np.arange(REQUESTS), 0, np.arange(REQUESTS) % 19] = np.nan
        group = np.zeros(1, int) if "groups" in options else None

        def score(row, model=model, group=group):
            return model.score(row, group).distance

        def as_in_a_batch(rows, model=model, group=group):
            batch = model.score(rows[:, 0], None if group is None else group.repeat(REQUESTS))
            return lambda ours, _: close(1e-9)(np.ravel(ours), batch.distance)

        peers = {"EmpiricalCovariance": each(EmpiricalCovariance().fit(X).mahalanobis, rows)}
        race(job, GIVEN, each(score, rows), peers, as_in_a_batch(rows), 3)
        explained = each(lambda row, m=model, g=group: m.score(row, g).expected, rows)
        race(f"{job}, with its driver", GIVEN, explained, peers, lambda *_: True, None)
        peers = {"the complete row": each(score, rows)}
        race(f"{job}, a cell missing", GIVEN, each(score, holed), peers, as_in_a_batch(holed), 0.5)


def posteriors():
    X, labels = classes(5000, 20, 5)
    frame = pd.DataFrame(X).add_prefix("x")
    frames = [frame.iloc[[row]] for row in range(REQUESTS)]
    for form, given, rows in (("arrays", X, X[:REQUESTS, None]), ("data frames", frame, frames)):
        models = mahalo.GaussianClassifier(), QuadraticDiscriminantAnalysis()
        ours, peer = (each(model.fit(given, labels).predict_proba, rows) for model in models)
        race(f"predict_proba, 5 classes, {form}", GIVEN, ours, {"QDA": peer}, ranked_alike, 3)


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
