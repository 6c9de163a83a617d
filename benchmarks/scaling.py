"""Time and memory at ten times the rows, and on either side of each change of method.

Memory is the peak beyond the input, output included.
"""

import numpy as np

import mahalo
from benchmarks.harness import classes, header, milliseconds, peak_megabytes, row, table, timed

JOBS = {
    "fit": lambda X, _: mahalo.fit(X),
    "fit and distances": lambda X, _: mahalo.fit(X).distance(X),
    "fit and whiten": lambda X, _: mahalo.fit(X).transform(X),
    "outliers": lambda X, _: mahalo.outliers(X),
    "fit_classifier": mahalo.fit_classifier,
    "cluster": lambda X, _: mahalo.cluster(X),
}


# The last size before each change of method: rows for the first two, and columns for the rest.
HAND_OVERS = (
    ((2340, 7), (2341, 7)),
    ((65_535, 7), (65_536, 7)),
    *(
        ((2_000_000 // width, width), (2_000_000 // width, width + 1))
        for width in (15, 48, 83, 167)
    ),
    *(((5000, width), (5000, width + 1)) for width in (500, 1536)),
)


def hand_overs():
    def times(shape, dtype):
        X = table(*shape, dtype)
        g, scales = mahalo.fit(X), mahalo.fit(X, "diagonal")
        jobs = (mahalo.fit, g.distance, g.transform, scales.transform)
        return np.array([timed(lambda job=job: job(X), 0.15)[1] for job in jobs])

    print("\nThe time just past a change of method, over the time just before it.\n")
    header("from", "to", "type", "fit", "distance", "transform", "diagonal")
    for before, after in HAND_OVERS:
        for dtype in ("float64", "float32"):
            ratios = times(after, dtype) / times(before, dtype)
            sizes = (f"{rows:,}×{width:,}" for rows, width in (before, after))
            row(*sizes, dtype, *(f"{ratio:.2f}" for ratio in ratios))


def run():
    growth()
    hand_overs()


def growth():
    header("job", "500,000×7, ms", "5,000,000×7, ms", "500,000×7, MB", "5,000,000×7, MB")
    data = [classes(rows, 7, 3, apart=3) for rows in (500_000, 5_000_000)]
    for name, job in JOBS.items():
        calls = [lambda job=job, pair=pair: job(*pair) for pair in reversed(data)]
        times = [milliseconds(timed(call, 1)[1]) for call in calls]
        row(name, *times[::-1], *(f"{peak_megabytes(call):.0f}" for call in calls[::-1]))
