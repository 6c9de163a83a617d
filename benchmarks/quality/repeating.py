"""Repeat one kind of error in many rows of a real table.

A kind takes the rows and a generator, and returns every row with that error, or None if the table
cannot have it. Only rows in which the error is evident are then spoilt.
"""

import numpy as np
from scipy.spatial import KDTree

SHARES = (0.01, 0.03, 0.08)
_MOST_ROWS, _TRIES = 1000, 8


def in_columns(count, change, positive=False):
    """`change(cells, rng)` spoils so many of the columns that have over 12 values."""

    def kind(values, rng):
        usable = np.array([len(np.unique(column)) > 12 for column in values.T])
        usable &= (values.min(axis=0) > 0) | (not positive)
        if usable.sum() < count:
            return None
        columns, spoilt = rng.choice(np.flatnonzero(usable), count, replace=False), values.copy()
        spoilt[:, columns] = change(values[:, columns], rng)
        return spoilt

    return kind


def scaled(*factors):
    return in_columns(1, lambda cells, rng: cells * rng.choice(factors), positive=True)


def one_far_cell(values, rng):
    count, width = values.shape
    steps = rng.uniform(10, 40, count) * rng.choice([-1, 1], count)
    return values + steps[:, None] * np.eye(width)[rng.integers(width, size=count)] * values.std(0)


def transposed_digits(cells, rng):
    unit = 10 ** np.floor(np.log10(cells) - 1)
    first, second = np.divmod(np.floor(cells / unit + 1e-9), 10)
    return cells + 9 * (second - first) * unit


MODELLED = {
    "unit": scaled(2.2, 2.54, 1 / 2.2, 1 / 2.54),
    "decimal point": scaled(10, 100, 0.1, 0.01),
    "zero": scaled(0),
    "exchanged": in_columns(2, lambda cells, rng: cells[:, ::-1]),
    "random row": lambda values, rng: rng.permuted(values, axis=0),
    "far cell": one_far_cell,
}
# No error component was written for any of these.
UNFORESEEN = {
    "Fahrenheit": in_columns(1, lambda cells, rng: 1.8 * cells + 32),
    "logged": in_columns(1, lambda cells, rng: np.log(cells), positive=True),
    "squared": in_columns(1, lambda cells, rng: cells**2, positive=True),
    "two units": in_columns(2, lambda cells, rng: cells * [2.2, 1 / 2.54], positive=True),
    "whole row scaled": lambda values, rng: values * rng.choice([0.3, 3]),
    "shifted by a column": lambda values, rng: np.roll(values, 1, axis=1),
    "copied column": in_columns(2, lambda cells, rng: cells[:, [0, 0]]),
    "reversed scale": in_columns(1, lambda cells, rng: cells.min() + cells.max() - cells),
    "noisy sensor": in_columns(1, lambda cells, rng: rng.normal(cells, 4 * cells.std())),
    "transposed digits": in_columns(1, transposed_digits, positive=True),
    "bad join": in_columns(2, lambda cells, rng: rng.permutation(cells)),
}


def is_evident(clean, spoilt):
    """Whether each spoilt row is 1.25 times as far from all clean rows as 99.5% of those are from
    their nearest, in whitened columns or with the positive ones as logarithms."""
    lowest, evident = clean.min(axis=0), np.zeros(len(spoilt), bool)
    for logged in (np.zeros(len(lowest), bool), lowest > 0):
        both = np.stack([clean, spoilt])
        both[..., logged] = np.log(np.maximum(both[..., logged], lowest[logged] / 100))
        variances, axes = np.linalg.eigh(np.corrcoef(both[0], rowvar=False))
        whitening = axes / np.sqrt(variances.clip(0.01)) / both[0].std(axis=0)[:, None]
        tree = KDTree(np.unique(both[0], axis=0) @ whitening)
        usual = np.quantile(tree.query(tree.data, 2)[0][:, 1], 0.995)
        evident |= tree.query(both[1] @ whitening)[0] > 1.25 * usual
    return evident


def cases(tables, kinds):
    """The kind, share, table's name, spoilt table and wrong rows, for each table and kind."""
    for number, (name, values) in enumerate(tables.items()):
        rng = np.random.default_rng(number)
        values = rng.permutation(values)[:_MOST_ROWS]
        for turn, (kind, spoil) in enumerate(kinds.items() if values.std(axis=0).all() else ()):
            share = SHARES[(number + turn) % len(SHARES)]
            for spoilt in (spoil(values, rng) for _ in range(_TRIES)):
                if spoilt is None:
                    break
                # An error that is seldom evident is no fair test.
                if (evident := is_evident(values, spoilt)).mean() >= 0.5:
                    size, wrong = max(round(share * len(values)), 2), np.zeros(len(values), bool)
                    wrong[rng.choice(np.flatnonzero(evident), size, replace=False)] = True
                    yield kind, share, name, np.where(wrong[:, None], spoilt, values), wrong
                    break
