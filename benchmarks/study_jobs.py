"""Rolling distances, matched pairs, and differences between tables."""

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.stats import ks_2samp

import mahalo
from benchmarks.harness import (
    bounded,
    close,
    header,
    peak_megabytes,
    race,
    size,
    table,
    timed,
    wanted,
)


def rolling(window=120):
    X = table(200_000, 6)

    def by_pandas():
        past = pd.DataFrame(X).rolling(window)
        covariances = past.cov().to_numpy().reshape(-1, 6, 6)[window - 1 : -1]
        steps = X[window:] - past.mean().to_numpy()[window - 1 : -1]
        return np.sqrt((steps * np.linalg.solve(covariances, steps[..., None])[..., 0]).sum(axis=1))

    race(
        f"rolling distance, window {window}",
        size(X),
        lambda: mahalo.rolling_distance(X, window, ddof=1)[window:],
        {"pandas rolling().cov()": by_pandas},
        close(1e-8),
        10,
    )


def study(treated, controls):
    X, marks = table(treated + controls, 8), np.arange(treated + controls) < treated
    X[marks] += 0.3 * X.std(axis=0)
    return X, marks


def matching(treated=3000, controls=30_000):
    X, marks = study(treated, controls)

    def dense():
        within = np.vstack([X[rows] - X[rows].mean(axis=0) for rows in (marks, ~marks)])
        white = X @ np.linalg.inv(np.linalg.cholesky(within.T @ within / (len(X) - 2))).T
        costs = cdist(white[marks], white[~marks])
        return costs[linear_sum_assignment(costs)]

    race(
        "optimal pairs",
        f"{treated:,} and {controls:,}×8",
        lambda: mahalo.match_pairs(X, marks).distance,
        {"cdist and linear_sum_assignment": dense},
        close(1e-9),
        2,
    )


def crowded_matching():
    matching(8000, 12_000)
    if wanted(job := "optimal pairs, memory", given := "8,000 and 12,000×8"):
        X, marks = study(8000, 12_000)
        bounded(job, given, peak_megabytes(lambda: mahalo.match_pairs(X, marks)), 1000, "MB")


def large_matching():
    if wanted("optimal pairs among a million"):
        X, marks = study(10_000, 1_000_000)
        pairs, seconds = timed(lambda: mahalo.match_pairs(X, marks))
        megabytes = peak_megabytes(lambda: mahalo.match_pairs(X, marks))
        print(
            f"\n10,000 treated rows and 1,000,000 controls of 8 columns: {seconds:.1f} s and "
            f"{megabytes:,.0f} MB beyond the data. Proven optimal: {pairs.optimal}."
        )


def differences():
    from benchmarks.quality.differences import forest

    for rows, width, target in ((200, 8, 20), (1_000_000, 20, 3)):
        A, B = np.split(table(2 * rows, width), 2)
        B[:, 0] += B[:, 0].std()
        peers = {
            "forest test": lambda A=A, B=B: forest(A, B)[0],
            "ks_2samp": lambda A=A, B=B: min(map(p_of_columns, A.T, B.T)),
        }
        del peers["ks_2samp" if rows == 200 else "forest test"]
        race(
            "difference",
            f"twice {size(A)}",
            lambda A=A, B=B: mahalo.difference(A, B).p_value,
            peers,
            lambda *p_values: max(p_values) < 0.001,
            target,
        )


def cells():
    from sklearn.ensemble import IsolationForest

    from benchmarks.quality.cells import IterativeImputer

    for rows, target in ((1000, 3), (200_000, 10)):
        gaussian = table(rows, 12)
        grouped = gaussian + 3 * table(4, 12)[np.arange(rows) % 4]
        grouped[:, :4] = np.exp(grouped[:, :4] / 4)
        for kind, X in {"Gaussian": gaussian, "skewed groups": grouped}.items():
            holed = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
            race(
                f"impute, {kind}",
                size(X),
                lambda holed=holed: mahalo.impute(holed).filled,
                {"IterativeImputer": lambda holed=holed: IterativeImputer().fit_transform(holed)},
                lambda ours, theirs, X=X: np.abs(ours - X).sum() < 1.05 * np.abs(theirs - X).sum(),
                target,
            )
            dirty = X.copy()
            dirty[0] += 30 * X.std(axis=0)
            race(
                f"check, {kind}",
                size(X),
                lambda X=dirty: mahalo.check(X).wrong.any(axis=1),
                {"IsolationForest": lambda X=dirty: IsolationForest(n_jobs=-1).fit_predict(X) < 0},
                lambda ours, theirs: ours[0] and theirs[0],
            )


def p_of_columns(old, new):
    return ks_2samp(old, new).pvalue


def run():
    header()
    for job in (rolling, matching, crowded_matching, differences, cells, large_matching):
        job()
