"""Richer coordinate systems: warps."""

import numpy as np
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PowerTransformer

import mahalo
from benchmarks.harness import header, race, size, table


def alike(ours, theirs):
    """The two kinds of warp differ, so rows need only be about equally far out."""
    lengths = [np.linalg.norm(white, axis=1) for white in (ours, theirs)]
    return np.corrcoef(lengths)[0, 1] > 0.95


def warps():
    peer = make_pipeline(PowerTransformer(), PCA(whiten=True))
    for rows, width, target in ((400_000, 12, 10), (1000, 8, 1), (20_000, 100, 1)):
        X = table(rows, width)
        X = 20 * np.exp(0.6 * (X - X.mean(axis=0)) / X.std(axis=0))
        race(
            "warp and whiten",
            size(X),
            lambda X=X: mahalo.fit(X, warp=True).transform(X),
            {"PowerTransformer, PCA": lambda X=X: peer.fit_transform(X)},
            alike,
            target,
        )


def run():
    header()
    warps()
