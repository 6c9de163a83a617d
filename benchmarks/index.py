"""Searches in an index that is whitened once, and all the distances between two tables."""

import faiss
import numpy as np
from sklearn.metrics import euclidean_distances

import mahalo
from benchmarks.harness import close, header, limit, race, size, table


def searches():
    X, queries = np.split(table(102_000, 64, "float32"), [100_000])
    g = mahalo.fit(X)
    # The peer is handed whitened queries, while our time includes whitening them.
    index, peer, white = g.index(X), faiss.IndexFlatL2(64), g.transform(queries)
    peer.add(g.transform(X))
    race(
        "10 neighbours of 2,000 rows in an index",
        size(X),
        lambda: index.query(queries, 10)[1],
        {"faiss IndexFlatL2": lambda: peer.search(white, 10)[1]},
        same_rows,
        4,
        budget=3,
    )
    race(
        "10 neighbours of 200 rows in an index, one at a time",
        size(X),
        lambda: [index.query(query, 10)[1] for query in queries[:200]],
        {"faiss IndexFlatL2": lambda: [peer.search(w[None], 10)[1][0] for w in white[:200]]},
        same_rows,
        2,
        budget=3,
    )


def same_rows(ours, theirs):
    # The peer's float32 products can swap two rows that are almost equally near.
    return np.equal(ours, theirs).mean() > 0.998


def pairwise():
    A, B = np.split(table(4000, 64), 2)
    g = mahalo.fit(A)
    whitening = g.whitening
    race(
        "pairwise",
        "2,000×2,000×64",
        lambda: g.pairwise(A, B),
        {"by hand": lambda: euclidean_distances(A @ whitening.T, B @ whitening.T)},
        close(1e-9),
        2,
        limit(A, 2000 * A.size),
    )


def run():
    header()
    searches()
    pairwise()
