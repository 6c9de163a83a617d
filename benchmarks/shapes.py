"""Richer coordinate systems: warps, low rank, and stacks of small Gaussians."""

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


def low_rank():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 10)) @ rng.normal(size=(10, 20_000))
    X += rng.standard_normal(X.shape)
    X /= X.std(axis=0)  # So that the peer, which does not scale, fits the same model.

    def peer():
        pca = PCA(10, svd_solver="randomized", random_state=0).fit(X)
        centred = X - pca.mean_
        scores = centred @ pca.components_.T
        off = np.einsum("ij,ij->i", centred, centred) - (scores**2).sum(axis=1)
        return scores**2 @ (1 / pca.explained_variance_) + off / off.mean() * (X.shape[1] - 10)

    race(
        "low rank 10, fit and distances",
        size(X),
        lambda: mahalo.fit(X, "low-rank", rank=10).squared_distance(X),
        {"randomised PCA": peer},
        lambda ours, theirs: np.allclose(ours, theirs, 1e-5),
        1.5,
    )


def stack():
    X = table(3000 * 60, 9).reshape(3000, 60, 9)

    def peer(Y):
        means = X.mean(axis=1, keepdims=True)
        centred, steps = X - means, Y - means
        return np.einsum("kmd,kmd->km", steps @ np.linalg.inv(centred.mT @ centred / 60), steps)

    for Y in (X, X[:, :1].copy()):
        race(
            f"a stack: fit, and {Y.shape[1]} distances each",
            "3,000×60×9",
            lambda Y=Y: mahalo.fit_stack(X).squared_distance(Y),
            {"batched NumPy": lambda Y=Y: peer(Y)},
            np.allclose,
            2,
        )


def run():
    header()
    warps()
    low_rank()
    stack()
