"""Small changes to one of two samples of a real table: who finds them, and names the column."""

import warnings
from collections import defaultdict

import numpy as np
from scipy import spatial, stats
from sklearn.ensemble import RandomForestClassifier

import mahalo
from benchmarks.harness import header, row
from benchmarks.quality.tables import r_tables

ROWS, ALPHA = 200, 0.05


def fine_column(X, rng):
    fine = [j for j, cells in enumerate(X.T) if len(np.unique(cells)) > 20]
    return rng.choice(fine or X.shape[1])


def halves(X):
    return X[:ROWS], X[ROWS : 2 * ROWS].copy()


def of_cells(change):
    """`change` gets one column's cells in the second sample, and all cells of that column."""

    def plant(X, rng):
        (A, B), j = halves(X), fine_column(X, rng)
        B[:, j] = change(B[:, j].copy(), X[:, j], rng)
        return A, B, j

    return plant


def of_first(count, change):
    return of_cells(lambda x, whole, rng: np.r_[change(x[:count], whole, rng), x[count:]])


def of_scores(change):
    """Moves cells along the column's own values, so that no new value gives the change away."""

    def moved(_, whole, rng):
        places = stats.rankdata(whole, "ordinal")[ROWS : 2 * ROWS]
        scores = change(stats.norm.ppf((places - 0.5) / len(whole)), rng)
        return np.quantile(whole, stats.norm.cdf(scores), method="nearest")

    return of_cells(moved)


def broken_join(X, rng):
    links = np.abs(np.nan_to_num(stats.spearmanr(X).statistic) - np.eye(X.shape[1])).max(axis=0)
    (A, B), related = halves(X), np.flatnonzero(links > 0.3)
    j = rng.choice(related if len(related) else X.shape[1])
    B[: ROWS // 2, j] = rng.permutation(B[: ROWS // 2, j])
    return A, B, j


def selection(X, rng):
    X = X[: 2 * ROWS]
    mix = np.nan_to_num(stats.zscore(stats.rankdata(X, axis=0))) @ rng.normal(size=X.shape[1])
    return *halves(X[np.argsort(0.2 * mix / mix.std() + rng.normal(size=len(X)))]), None


def lost_rows(low, high):
    """The second sample lacks the rows between two quantiles of a column."""

    def plant(X, rng):
        j, rest = fine_column(X, rng), X[ROWS:]
        shares = stats.rankdata(rest[:, j], "ordinal") / len(rest)
        return X[:ROWS], rest[(shares <= low) | (shares > high)][:ROWS], j

    return plant


def repeated_rows(X, rng):
    A, B = halves(X)
    B[:20] = B[20:40]
    return A, B, None


def exchanged(X, rng):
    (A, B), pair = halves(X), rng.choice(X.shape[1], 2, replace=False)
    B[:10, pair] = B[:10, pair[::-1]]
    return A, B, None


def rounded(x, whole, _):
    step = 10 ** np.round(np.log10(whole.std() / 8))
    return np.round(x / step) * step


CHANGES = {
    "none": lambda X, rng: (*halves(X), None),
    "shift": of_scores(lambda z, _: z + 0.25),
    "spread": of_scores(lambda z, _: z * 1.25),
    "broken join": broken_join,
    "units": of_first(ROWS // 20, lambda x, *_: x * 2.2),
    "selection": selection,
}
OTHER_CHANGES = {
    "stuck": of_first(20, lambda x, whole, rng: np.full(len(x), rng.choice(whole))),
    "mean filled in": of_first(16, lambda x, whole, _: np.full(len(x), whole.mean())),
    "zeros": of_first(12, lambda x, *_: 0 * x),
    "capped": of_cells(lambda x, whole, _: np.minimum(x, np.quantile(whole, 0.92))),
    "lost tail": lost_rows(0.92, 1),
    "lost middle": lost_rows(0.42, 0.58),
    "rounded": of_cells(rounded),
    "noise": of_scores(lambda z, rng: 0.87 * z + 0.5 * rng.normal(size=len(z))),
    "skew": of_scores(lambda z, _: z + 0.2 * (z * z - 1)),
    "mirrored": of_scores(lambda z, _: np.r_[-z[:40], z[40:]]),
    "offset": of_cells(lambda x, whole, _: x + 0.1 * whole.std()),
    "repeated rows": repeated_rows,
    "exchanged": exchanged,
}


def cases(tables, changes):
    """Each is a kind, two samples, and the changed column or None."""
    for number, X in enumerate(tables):
        if len(X) >= 2 * ROWS and 3 <= X.shape[1] <= 40:
            rng = np.random.default_rng(number)
            for kind, change in changes.items():
                yield kind, *change(rng.permutation(X), rng)


def ours(A, B):
    found = mahalo.difference(A, B)
    return found.p_value, found.ranking[0]


def kolmogorov_smirnov(A, B):
    p_values = stats.ks_2samp(A, B, method="asymp").pvalue
    return p_values.min() * len(p_values), p_values.argmin()


def mmd(A, B):
    """With a Gaussian kernel of the median width on z-scores, and 199 permutations."""
    squares = spatial.distance.pdist(np.nan_to_num(stats.zscore(np.vstack([A, B]))), "sqeuclidean")
    kernel = np.exp(-spatial.distance.squareform(squares) / np.median(squares))
    signs = np.tile(np.r_[np.full(len(A), 1 / len(A)), np.full(len(B), -1 / len(B))], (200, 1))
    signs[1:] = np.random.default_rng(0).permuted(signs[1:], axis=1)
    sizes = ((signs @ kernel) * signs).sum(axis=1)
    return np.mean(sizes >= sizes[0]), None


def hotelling(A, B):
    return mahalo.difference(mahalo.Moments.of(A), mahalo.Moments.of(B)).hotelling.p_value, None


def forest(A, B):
    """Whether the out-of-bag votes of 60 trees tell the samples apart."""
    second = np.arange(len(A) + len(B)) >= len(A)
    trees = RandomForestClassifier(60, oob_score=True, random_state=0)
    votes = trees.fit(np.vstack([A, B]), second).oob_decision_function_[:, 1]
    found = stats.mannwhitneyu(votes[second], votes[~second], alternative="greater")
    return found.pvalue, trees.feature_importances_.argmax()


TESTS = {
    "mahalo": ours,
    "Kolmogorov-Smirnov": kolmogorov_smirnov,
    "MMD": mmd,
    "Hotelling": hotelling,
    "forest": forest,
}


def measure(tables, changes, test):
    """For each kind, the share that is found, and the share whose column is ranked first."""
    found, first = defaultdict(list), defaultdict(list)
    with warnings.catch_warnings(action="ignore"):
        for kind, A, B, changed in cases(tables, changes):
            p_value, column = test(A, B)
            found[kind].append(p_value <= ALPHA)
            if changed is not None and column is not None:
                first[kind].append(column == changed)
    return [{kind: np.mean(hits) for kind, hits in part.items()} for part in (found, first)]


def mean_of(shares):
    chosen = [share for kind, share in shares.items() if kind != "none"]
    return f"{np.mean(chosen):.2f}" if chosen else ""


def run(folder):
    tables = list(r_tables(folder).values())
    for changes, targets in ((CHANGES, ("≥ 0.50", "≥ 0.68")), (OTHER_CHANGES, ("≥ 0.62", ""))):
        found, first = zip(*(measure(tables, changes, t) for t in TESTS.values()), strict=True)
        header("share found", *TESTS, "target")
        for kind in changes:
            row(kind, *(f"{shares[kind]:.2f}" for shares in found), str(ALPHA) * (kind == "none"))
        row("all changes", *map(mean_of, found), targets[0])
        row("the changed column is ranked first", *map(mean_of, first), targets[1])
        print()
