"""Find the half of the rows whose covariance has the smallest determinant.

A concentration step (Rousseeuw and Van Driessen, 1999) replaces a subset by the rows nearest to
it, and never raises the determinant. Many starts take two steps on a few rows, all at once as
stacked matrices; only the best go on to all the rows.
"""

from dataclasses import dataclass

import numpy as np

from mahalo.covariance import FULL, Stack
from mahalo.rows import threads
from mahalo.rows.arrays import Floats, Indices

_MOST_STARTS = 500
# In multiply-adds: what all starts may cost for each step, and all finalists.
_START_BUDGET = 4e7
_FINALIST_BUDGET = 4e6
_MOST_FINALISTS = 12
_FIRST_ROWS = 400
_MOST_STEPS = 30
# A step that lowers the log-determinant by less than this, for each column, is the last.
_SETTLED = 1e-4
_BATCH_CELLS = 1 << 18
# Keeps a flat subset factorable. It then wins, and the caller finds out why.
_FLOOR = 1e-17
_FARTHEST = 1e6


def half(rows: int, width: int) -> int:
    """The subset size that withstands the most outliers."""
    return (rows + width + 1) // 2


@dataclass(frozen=True)
class Subsets:
    """Equally large subsets of some rows, each with its Gaussian."""

    members: Indices
    gaussians: Stack

    @classmethod
    def of(cls, points: Floats, members: Indices) -> "Subsets":
        chosen = points.take(members, axis=0)
        size, width = chosen.shape[1:]
        means = np.ones((1, size)) @ chosen / size
        chosen -= means
        floor = np.full(width, _FLOOR)
        return cls(members, FULL.stack(means[:, 0], chosen.mT @ chosen / size, floor))

    def __getitem__(self, which: Indices | slice) -> "Subsets":
        return Subsets(self.members[which], self.gaussians[which])

    def best(self, count: int) -> "Subsets":
        """The `count` best that differ."""
        return self[np.unique(self.gaussians.log_dets.round(9), return_index=True)[1][:count]]

    def concentrate(self, points: Floats, size: int) -> "Subsets":
        def step(span: slice) -> Subsets:
            squared = self.gaussians[span].squared_distances(points)
            return Subsets.of(points, _nearest(squared, size))

        spans = threads.spans(len(self.members), _BATCH_CELLS // points.size)
        return _joined(threads.run(step, spans))

    def converge(self, points: Floats, size: int) -> "Subsets":
        current, done = self.concentrate(points, size), []
        # In small data every row counts, and going on to the very end is cheap.
        settled = _SETTLED * points.shape[1] if len(points) > _FIRST_ROWS else 1e-12
        for _ in range(_MOST_STEPS):
            following = current.concentrate(points, size)
            moving = following.gaussians.log_dets < current.gaussians.log_dets - settled
            done.append(following[np.flatnonzero(~moving)])
            current = following[np.flatnonzero(moving)]
            if not moving.any():
                break
        return _joined([*done, current])


def standardise(values: Floats) -> Floats:
    """Centre on the medians and scale by the median deviations, so that units play no part."""
    columns = np.array(values.T, order="C")
    columns -= np.median(columns, axis=1, keepdims=True)
    sizes = np.abs(columns)
    scales = np.median(sizes, axis=1, keepdims=True)
    columns /= np.where(scales > 0, scales, sizes.mean(axis=1, keepdims=True))
    return np.clip(columns.T, -_FARTHEST, _FARTHEST, order="C")


def central_half(points: Floats) -> Indices:
    return _nearest(np.einsum("ij,ij->i", points, points)[None], half(*points.shape)).ravel()


def best_subset(points: Floats) -> Subsets:
    """The best half of standardised rows that the search finds. It is the same on every run."""
    count, width = points.shape
    if width == 1:
        return Subsets.of(points, _tightest_run(points[:, 0], half(count, 1))[None])
    rng = np.random.default_rng(0)
    few = points
    if count > (first := max(_FIRST_ROWS, 5 * width)):
        few = points[rng.choice(count, first, replace=False)]
    size = half(len(few), width)

    subsets = _informed_starts(few, size)
    # Among many columns, d + 1 random rows are hardly ever all clean.
    if starts := int(min(_MOST_STARTS, 5 * count, _START_BUDGET / (len(few) * width**2))):
        elemental = Subsets.of(few, _nearest(rng.random((starts, len(few))), width + 1))
        subsets = _joined([subsets, elemental.concentrate(few, size)])
    finalists = int(np.clip(_FINALIST_BUDGET / (len(few) * width**2), 2, _MOST_FINALISTS))
    subsets = subsets.concentrate(few, size).best(finalists).converge(few, size)
    if few is not points:
        # Judged on all rows: in a few, a tight group of outliers can look better than it is.
        size = half(count, width)
        subsets = subsets.best(4).concentrate(points, size).best(1).converge(points, size)
    return subsets.best(1)


def _tightest_run(values: Floats, size: int) -> Indices:
    """In one column, the best half is a run of the sorted values, so all can be tried."""
    order, runs = np.argsort(values), len(values) - size + 1
    powers = values[order] ** np.array([[1], [2]])
    # Summed outward from a value that every run holds, so that no wild one swamps the others.
    below = np.cumsum(powers[:, runs - 1 :: -1], axis=1)[:, ::-1]
    above = np.cumsum(np.hstack([np.zeros((2, 1)), powers[:, runs:]]), axis=1)[:, -runs:]
    sums, squares = below + above
    first = int(np.argmin((squares / size - (sums / size) ** 2).round(12)))
    return order[first : first + size]


def _informed_starts(points: Floats, size: int) -> Subsets:
    """Starts from all rows, from the rows near the medians, and from bounded correlations.

    The last follow Hubert, Rousseeuw and Verdonck (2012).
    """
    lengths = np.einsum("ij,ij->i", points, points)
    signs = points / np.sqrt(np.maximum(lengths, 1e-30))[:, None]
    scores = [lengths]
    for bounded in (signs, np.tanh(points / 2)):
        along_axes = points @ np.linalg.eigh(bounded.T @ bounded)[1]
        along_axes -= np.median(along_axes, axis=0)
        along_axes /= np.maximum(np.median(np.abs(along_axes), axis=0), 1e-9)
        scores.append(np.einsum("ij,ij->i", along_axes, along_axes))
    # Where a large group lies apart, it stretches one axis, and either end may be the clean one.
    scores += [along_axes[:, -1], -along_axes[:, -1]]
    everything = Subsets.of(points, np.arange(len(points))[None]).concentrate(points, size)
    return _joined([everything, Subsets.of(points, _nearest(np.array(scores), size))])


def _nearest(scores: Floats, size: int) -> Indices:
    return np.argpartition(scores, size - 1, axis=1)[:, :size]


def _joined(parts: list[Subsets]) -> Subsets:
    if len(parts) == 1:
        return parts[0]
    members = np.concatenate([part.members for part in parts])
    return Subsets(members, Stack.joined([part.gaussians for part in parts]))
