"""Shapes, types and layouts that the targets do not name. Each job should beat its best peer."""

import numpy as np

import mahalo
from benchmarks import jobs
from benchmarks.harness import classes, header, race, size, table

WIDTHS = (1, 2, 7, 17, 50, 333, 2048)
CELLS = (20_000, 400_000, 10_000_000)
BUDGET = 0.1
# Below this, a call's fixed costs decide.
_COUNTS_FROM = 1e-3


def heights(width, cells=CELLS, rows_per_column=2.5):
    return sorted({max(count // width, int(rows_per_column * width)) for count in cells})


def tables():
    for width in WIDTHS:
        for rows in heights(width):
            yield table(rows, width), ""
    yield table(10_000_000, 2), ""
    for width in (7, 50, 333):
        X = table(4_000_000 // width, width)
        yield X.astype("float32"), ""
        yield np.clip(X * 20 + 128, 0, 255).astype("uint8"), ""
        yield np.asfortranarray(X), ", by column"


def separate_groups(rows, width):
    """Where groups overlap, hard and soft clusters differ, and the times cannot be compared."""
    X, labels = classes(rows, width, 4, apart=12 / width**0.5)
    X[:, 0] += 40 * labels
    return X, labels


def cases():
    """Each family of jobs, with its rows, their labels or Gaussian, and a note on their layout."""
    for X, layout in tables():
        g = mahalo.fit(X)
        yield jobs.fitting, X, None, layout
        yield jobs.applying, X, g, layout
        yield jobs.outliers, X, None, layout
        if X.size > 1_000_000:
            yield jobs.pairs, X, g, layout
    for width in WIDTHS:
        X = table(3 * width + 9, width)
        g = mahalo.fit(X)
        for rows in (1, 30):
            yield jobs.applying, X[:rows], g, ""
    for width in WIDTHS[:-1]:
        for rows in heights(width, (20_000, 4_000_000), 12):
            yield jobs.gaps_and_weights, *classes(rows, width, 4), ""
            yield jobs.classes, *classes(rows, width, 4, apart=8 / width**0.5), ""
        for rows in heights(width, (4000, 400_000), 12):
            yield jobs.clusters, *separate_groups(rows, width), ""


def run():
    header()
    results = []
    for family, X, given, layout in cases():
        for name, job in family(X, given):
            results.append(race(name, size(X) + layout, *job, budget=BUDGET))
    times = np.array([result for result in results if result])
    counted = times[times[:, 0] > _COUNTS_FROM]
    wins = np.count_nonzero(counted[:, 0] <= counted[:, 1])
    print(f"\n{len(times)} jobs. Of the {len(counted)} over a millisecond, mahalo wins {wins}.")
