"""The missing cells of some rows, arranged so that all their patterns are solved at once.

What a Gaussian says about a row's missing cells takes the inverse of their block of its precision
matrix, which is only as large as their number. So rows are batched by that number.
"""

from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mahalo.linalg.triangles import invert_lower
from mahalo.rows.arrays import Floats, Indices, Mask

# Larger blocks repay a call of LAPACK for each.
_LARGEST_SWEPT = 10


class HoleBatch(NamedTuple):
    """Rows that lack equally many cells.

    Attributes
    ----------
    patterns : the columns that are lacked, of shape (holes, distinct patterns)
    which : each row's pattern, in rising order
    cells : where its cells, of shape (holes, rows), lie among those of all batches
    """

    rows: Indices
    patterns: Indices
    which: Indices
    cells: slice


class Holes:
    """`rows` and `columns` list the missing cells, in the order of the `batches`."""

    def __init__(self, missing: Mask) -> None:
        self.missing, width = missing, missing.shape[1]
        self.batches: list[HoleBatch] = []
        if not np.count_nonzero(missing):
            self.counts, self.rows = np.zeros(len(missing), np.intp), np.zeros(0, np.intp)
            self.columns = self.rows
            return
        # The whole part of a key counts a row's holes, and the rest brings equal rows together.
        keys = missing @ (1 + np.sin(np.arange(width) ** 2.0) ** 2 / (width + 1))
        self.counts = keys.astype(np.intp)
        rows, columns, done = [], [], 0
        order = np.flatnonzero(keys)
        order = order[keys[order].argsort()]
        lacked = np.flatnonzero(missing[order]) % max(width, 1)
        ends = np.unique(np.append(0, np.bincount(self.counts[order]).cumsum())).tolist()
        for first, last in pairwise(ends):
            members = order[first:last]
            cells = slice(done, done := done + len(members) * int(self.counts[members[0]]))
            own = np.ascontiguousarray(lacked[cells].reshape(len(members), -1).T)
            new = np.append(True, (own[:, 1:] != own[:, :-1]).any(axis=0))
            self.batches.append(HoleBatch(members, own[:, new], new.cumsum() - 1, cells))
            rows += [members] * len(own)
            columns.append(own.ravel())
        self.rows, self.columns = np.concatenate(rows), np.concatenate(columns)

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def by_column(self) -> list[tuple[int, Indices]]:
        """Each column that has holes, with their places in `rows`."""
        order, ends = self.columns.argsort(kind="stable"), np.bincount(self.columns).cumsum()
        spans = enumerate(pairwise([0, *ends.tolist()]))
        return [(column, order[first:last]) for column, (first, last) in spans if last > first]


def inverted_blocks(precisions: Floats, patterns: Indices) -> tuple[Floats, Floats]:
    """The covariances of some patterns' holes given the other cells, and minus their ln det.

    `precisions` have the shape (d, d, k), and the results (holes, holes, patterns, k) and
    (patterns, k).
    """
    width = len(precisions)
    return inverted(precisions.reshape(width**2, -1).take(patterns[:, None] * width + patterns, 0))


def inverted(blocks: Floats) -> tuple[Floats, Floats]:
    """The inverses and ln det of positive definite matrices along the first two axes, in place."""
    size = len(blocks)
    if size > _LARGEST_SWEPT:
        roots = np.linalg.cholesky(blocks.reshape(size, size, -1).T)
        whiteners, logs = invert_lower(roots), np.log(roots.diagonal(axis1=1, axis2=2))
        inverses = (whiteners.mT @ whiteners).T.reshape(blocks.shape)
        return inverses, 2 * logs.sum(axis=1).reshape(blocks.shape[2:])
    # Gauss-Jordan elimination, across all the blocks at once.
    pivots = np.empty(blocks.shape[1:], blocks.dtype)
    for index, row in enumerate(blocks):
        pivots[index], column = row[index], blocks[:, index].copy()
        blocks[:, index], column[index] = 0, 0
        row[index] = 1
        row /= pivots[index]
        if size > 1:
            blocks -= column[:, None] * row
    return blocks, np.log(pivots).sum(axis=0)
