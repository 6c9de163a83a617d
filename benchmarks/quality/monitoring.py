"""Rows in time order: the Tennessee Eastman plant against PCA monitoring, and simulated series."""

import numpy as np
from scipy import signal, stats
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

import mahalo
from benchmarks.harness import header, row

ALPHA, FAULT_STARTS = 0.01, 160


def pca_monitor(train):
    """T² on the axes with 90% of the variance and Q off them, each at half of alpha."""
    scaler = StandardScaler().fit(train)
    pca = PCA(0.9).fit(scaler.transform(train))

    def statistics(X):
        scores = pca.transform(Z := scaler.transform(X))
        residuals = Z - pca.inverse_transform(scores)
        return (scores**2 / pca.explained_variance_).sum(axis=1), (residuals**2).sum(axis=1)

    n, k, q = len(train), pca.n_components_, statistics(train)[1]
    t_limit = k * (n * n - 1) / (n * (n - k)) * stats.f.isf(ALPHA / 2, k, n - k)
    q_limit = q.var() / (2 * q.mean()) * stats.chi2.isf(ALPHA / 2, 2 * q.mean() ** 2 / q.var())
    return lambda X: ([t_limit, q_limit] < np.array(statistics(X)).T).any(axis=1)


def ours(train, **options):
    model = mahalo.outliers(train, ALPHA, **options).model
    return lambda X: model.score(X).outlier


def plant(folder):
    runs = np.load(folder / "tennessee.npz")
    train, faults = runs["train"], [runs[name] for name in runs if name.startswith("fault")]
    monitors = {
        "`ordered=True`": ours(train, ordered=True),
        "and `novelty=True`": ours(train, ordered=True, novelty=True),
        "and `smoothing=0.2`": ours(train, ordered=True, novelty=True, smoothing=0.2),
        "default": ours(train),
        "PCA, T² and Q": pca_monitor(train),
    }
    header("Tennessee Eastman at 0.01", "false alarms", f"rows of {len(faults)} faults flagged")
    for name, flags in monitors.items():
        found = np.mean([flags(fault)[FAULT_STARTS:].mean() for fault in faults])
        row(name, f"{flags(runs['normal']).mean():.1%}", f"{found:.3f}")
    row("target", "≤ 2%", "≥ 0.90")


def alarm_rates(rows, width, correlation, seeds=20, **options):
    """The shares flagged among fitted and later rows of an autoregression, divided by alpha."""
    shares = []
    for seed in range(seeds):
        noise = np.random.default_rng(seed).normal(size=(500 + rows + 5000, width))
        X = signal.lfilter([1], [1, -correlation], noise, axis=0)[500:]
        found = mahalo.outliers(X[:rows], ALPHA, **options)
        shares.append([found.outlier.mean(), found.model.score(X[rows:]).outlier.mean()])
    return ", ".join(f"{share / ALPHA:.2f}" for share in np.mean(shares, axis=0))


def run(folder):
    plant(folder)
    print()
    header("flags ÷ alpha: fitted, later", "default", "ordered", "and smoothing 0.2", "target")
    for case in [(500, 5, 0), (500, 5, 0.9), (500, 30, 0.8), (2000, 10, 0.95), (5000, 3, 0.99)]:
        rates = [
            alarm_rates(*case, **options)
            for options in ({}, {"ordered": True}, {"ordered": True, "smoothing": 0.2})
        ]
        row("{:,}×{}, autocorrelation {}".format(*case), *rates, "0.33 to 2")
