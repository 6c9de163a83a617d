"""Simulate the robust fit's reweighting cutoffs, and write them into the package.

Run this after any change to the subset search. It takes about five minutes.
"""

import json
from pathlib import Path

import numpy as np

from mahalo.fitting.estimate.robust import cutoffs, search

WIDTHS = [1, 2, 3, 5, 8, 12, 18, 26, 40, 64, 100, 200, 400]
ROWS_PER_PARAMETER = [2, 2.5, 3, 4, 5.5, 8, 12, 20, 40, 80]


def log_excess(rows, width):
    rng = np.random.default_rng([rows, width])
    squared = []
    # Small samples are cheap, and vary most from one to the next.
    for _ in range(int(np.clip(400_000 / (rows * (width + 20)), 1, 1500))):
        points = search.standardise(rng.normal(size=(rows, width)))
        squared.append(search.best_subset(points).gaussians.squared_distances(points))
    observed = np.quantile(squared, 1 - cutoffs.trimmed_share(rows))
    return round(float(np.log(observed / cutoffs.large_sample_cutoff(rows, width))), 3)


def main():
    lines = []
    for width in WIDTHS:
        row = [log_excess(round(ratio * (width + 1)), width) for ratio in ROWS_PER_PARAMETER]
        print(width, row, flush=True)
        lines.append(f"    {json.dumps(row)}")
    table = ",\n".join(lines)
    Path(cutoffs.__file__).with_suffix(".json").write_text(
        f'{{\n  "widths": {WIDTHS},\n  "rows_per_parameter": {ROWS_PER_PARAMETER},\n'
        f'  "log_excess": [\n{table}\n  ]\n}}\n'
    )


if __name__ == "__main__":
    main()
