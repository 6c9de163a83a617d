"""Put errors into a real table. Each function returns the new rows, and which of them are wrong."""

import numpy as np
from scipy import stats


def with_errors(values, rng):
    """Slips and mismatches in turn, in 1% of the rows and at least 4.

    A slip is one cell times 10, where that lands over half the column's range outside it. A
    mismatch sets two columns of rank correlation over 0.8 to deciles that do not go together.
    """
    low, high = values.min(axis=0), values.max(axis=0)
    margin = (high - low) / 2
    can_slip = (10 * values > high + margin) | (10 * values < low - margin)
    correlation = np.corrcoef(stats.rankdata(values, axis=0), rowvar=False)
    pairs = np.argwhere(np.triu(np.abs(correlation) > 0.8, 1))
    deciles = np.quantile(values, [0.1, 0.9], axis=0)

    changed, wrong = values.copy(), np.zeros(len(values), bool)
    for turn in range(max(4, round(len(values) / 100))):
        cells = np.argwhere(can_slip & ~wrong[:, None])
        if len(pairs) and (turn % 2 or not len(cells)):
            row, (first, second) = rng.choice(np.flatnonzero(~wrong)), rng.choice(pairs)
            end = rng.integers(2)
            other_end = 1 - end if correlation[first, second] > 0 else end
            changed[row, [first, second]] = deciles[end, first], deciles[other_end, second]
        elif len(cells):
            row, column = rng.choice(cells)
            changed[row, column] *= 10
        else:
            break
        wrong[row] = True
    return changed, wrong


def with_clump(values, rng, ranges):
    """10% of the rows at one spot, between so many `ranges` beyond every column's maximum."""
    count, width = values.shape
    wrong = rng.permutation(count) < round(count / 10)
    spot = values.max(axis=0) + rng.uniform(*ranges, width) * np.ptp(values, axis=0)
    changed = values.copy()
    changed[wrong] = spot + values.std(axis=0) / 10 * rng.normal(size=(wrong.sum(), width))
    return changed, wrong


def with_gross_pair(values, rng):
    """Two cells of one column at 300 and 7,000 times its largest."""
    column, rows = rng.integers(values.shape[1]), rng.choice(len(values), 2, replace=False)
    changed = values.copy()
    changed[rows, column] = np.abs(values[:, column]).max() * np.array([300, 7000])
    return changed, np.isin(np.arange(len(values)), rows)
