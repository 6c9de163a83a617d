"""Give each treated row its controls: as many pairs as can be, at the least total distance.

A treated row has k *slots*. Leaving one empty costs more than any distances can add up to, and
most for a row's first, so every row gets one control before any gets a second.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mahalo.model.gaussian import Gaussian
from mahalo.rows.arrays import Floats, Indices, Mask
from mahalo.rows.threads import spans

_DENSE_CELLS = 1 << 22
_SPARE_CANDIDATES = 8
# About a minute of searching. After that, the rest of the rows take what is left.
_MOST_WORK = 2e10
_SLOTS_AT_ONCE = 64
_TIE = 1e-9


class Side(NamedTuple):
    """One group's covariates, and its cells in the columns that have calipers."""

    values: Floats
    gated: Floats

    def take(self, rows: Indices | slice) -> "Side":
        return Side(self.values[rows], self.gated[rows])


@dataclass
class Assignment:
    """The pairs of one stratum. `chosen[i, slot]` is a row of `controls`, or -1.

    There are `calipers` for the gated columns, and a last one for the distance.
    """

    gaussian: Gaussian
    treated: Side
    controls: Side
    k: int
    calipers: Floats

    def __post_init__(self) -> None:
        self.chosen = np.full((len(self.treated.values), self.k), -1)
        self.distances = np.full(self.chosen.shape, np.nan)
        self.proven = True

    def with_replacement(self) -> Mask:
        """Take the nearest controls. Return which treated rows had another that was as near."""
        distances, found = self._nearest(self.k + 1, np.full(len(self.chosen), np.inf))
        self.chosen, self.distances = found[:, :-1], distances[:, :-1]
        return np.asarray(distances[:, -1] <= self._farthest)

    def without_replacement(self) -> Mask:
        """Use no control twice. Return which treated rows had an unused one that was as near.

        Controls that are taken are overwritten with NaN, which hides them from that search.
        """
        self._assign()
        rows, slots = np.nonzero(self.chosen >= 0)
        taken = self.chosen[rows, slots]
        steps = self.treated.values[rows] - self.controls.values[taken]
        self.distances[rows, slots] = np.linalg.norm(steps @ self._whitening, axis=1)
        self.controls.values[taken] = np.nan
        return np.asarray(self._nearest(1, self._farthest)[0][:, 0] <= self._farthest)

    @property
    def _farthest(self) -> Floats:
        return np.asarray(np.fmax.reduce(self.distances, axis=1) * (1 + _TIE))

    def _assign(self) -> None:
        count = len(self.controls.values)
        if self.chosen.size * count <= _DENSE_CELLS:
            self._among_all()
        elif self.k == 1 and len(self.chosen) > count:
            # The problem is symmetric, and far easier when the smaller group chooses.
            other = Assignment(self.gaussian, self.controls, self.treated, 1, self.calipers)
            other._assign()
            self.proven, used = other.proven, np.flatnonzero(other.chosen >= 0)
            self.chosen[other.chosen[used, 0], 0] = used
        else:
            self._along_paths()

    def _penalties(self, longest: float) -> Floats:
        slots = np.arange(self.chosen.size)
        return np.asarray((self.k - slots % self.k) * (len(slots) + 1.0) * (longest + 1))

    def _barred(self, distances: Floats, own: Floats, others: Floats) -> Mask:
        """Which pairs break a caliper. The gated cells' last axis is that of their columns."""
        barred: Mask = ~(distances <= self.calipers[-1])
        for column, width in enumerate(self.calipers[:-1]):
            barred |= np.abs(own[..., column] - others[..., column]) > width
        return barred

    def _among_all(self) -> None:
        from scipy.optimize import linear_sum_assignment

        rows = self.treated.take(np.arange(self.chosen.size) // self.k)
        costs = self.gaussian.pairwise(rows.values, self.controls.values, off_support="ignore")
        barred = self._barred(costs, rows.gated[:, None], self.controls.gated)
        costs -= self._penalties(costs.max())[:, None]
        costs[barred] = 0.0
        slots, controls = linear_sum_assignment(costs)
        self.chosen.flat[slots] = np.where(barred[slots, controls], -1, controls)

    def _along_paths(self) -> None:
        from mahalo.rows.kernels.compiled.assignment import Paths

        _, firsts, row_of = np.unique(
            np.hstack(self.treated), axis=0, return_index=True, return_inverse=True
        )
        rows, gated = self.treated.take(firsts), self.controls.gated
        count = len(self.controls.values)
        distances, found = self._neighbours(rows.values, min(self.k + _SPARE_CANDIDATES, count))
        bounds = np.where(distances[:, -1] > self.calipers[-1], np.inf, distances[:, -1])
        distances[self._barred(distances, rows.gated[:, None], gated[found])] = np.inf
        own, others = (self.gaussian.transform(side.values) for side in (rows, self.controls))
        longest = sum(
            float(np.einsum("ij,ij->i", side, side).max()) ** 0.5 for side in (own, others)
        )
        slots = row_of.repeat(self.k), self._penalties(longest)
        paths = Paths(
            own, others, (rows.gated, gated), self.calipers, *slots, (found, distances, bounds)
        )
        # Rows that are sorted would displace each other in long chains.
        order = np.random.default_rng(0).permutation(len(self.chosen)) * self.k
        for turn in range(self.k):
            for span in spans(len(order), _SLOTS_AT_ONCE):
                if self.proven and paths.work > _MOST_WORK:
                    self.proven = False
                    paths.settle()
                paths.fill(order[span] + turn)
            if np.count_nonzero(paths.chosen >= 0) == count:
                break
        self.chosen = paths.chosen.reshape(-1, self.k)

    def _neighbours(self, rows: Floats, count: int) -> tuple[Floats, Indices]:
        return self.gaussian.neighbors(rows, count, self.controls.values, off_support="ignore")

    def _nearest(self, count: int, within: Floats) -> tuple[Floats, Indices]:
        """Neighbours among the free controls that the calipers allow, and else NaN and -1.

        None is needed beyond the distance `within`.
        """
        shape, (values, gated) = (len(self.chosen), count), self.controls
        distances, found = np.full(shape, np.nan), np.full(shape, -1)
        count = min(count, len(values))
        distances[:, :count], found[:, :count] = self._neighbours(self.treated.values, count)
        inside = distances <= np.minimum(within, self.calipers[-1])[:, None]
        barred = (found < 0) | self._barred(distances, self.treated.gated[:, None], gated[found])
        distances[barred], found[barred] = np.nan, -1
        # Where a column's caliper bars a near control, a farther one may take its place.
        for row in np.flatnonzero((barred & inside).any(axis=1)):
            taken = 0 * values[:, 0]  # NaN for those.
            allowed = np.flatnonzero(~self._barred(taken, self.treated.gated[row], gated))
            steps = (values[allowed] - self.treated.values[row]) @ self._whitening
            lengths = np.sqrt(np.einsum("ij,ij->i", steps, steps))
            best = np.argpartition(lengths, min(count, len(lengths)) - 1)[:count]
            best = best[np.argsort(lengths[best], kind="stable")]
            best = best[lengths[best] <= self.calipers[-1]]
            distances[row], found[row] = np.nan, -1
            distances[row, : len(best)], found[row, : len(best)] = lengths[best], allowed[best]
        return distances, found

    @cached_property
    def _whitening(self) -> Floats:
        return self.gaussian.whitening.T
