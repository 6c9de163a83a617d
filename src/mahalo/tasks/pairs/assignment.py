"""Give each treated row its controls: as many pairs as can be, at the least total distance.

A treated row has k *slots*. Leaving one empty costs more than any distances can add up to, and
most for a row's first, so every row gets one control before any gets a second.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from mahalo.display import counted
from mahalo.errors import DataError, Remedy
from mahalo.model.gaussian import Gaussian
from mahalo.rows.arrays import Floats, Indices, Mask

# These three keep the memory under 1 GB.
_DENSE_CELLS = 1 << 25
_MOST_CANDIDATES = 1 << 22
_MOST_FIRST_CANDIDATES = 1 << 21
_SPARE_CANDIDATES = 8
_TIE = 1e-9


@dataclass
class Assignment:
    """The pairs of one stratum. `chosen[i, slot]` is a row of `controls`, or -1.

    A control that is taken is overwritten with NaN, which hides it from later searches.
    """

    gaussian: Gaussian
    treated: Floats
    controls: Floats
    k: int
    caliper: float

    def __post_init__(self) -> None:
        self.chosen = np.full((len(self.treated), self.k), -1)
        self.distances = np.full(self.chosen.shape, np.nan)
        self.proven = True

    def with_replacement(self) -> Mask:
        """Take the nearest controls. Return which treated rows had another that was as near."""
        distances, found = self._nearest(self.treated, self.k + 1)
        self.chosen, self.distances = found[:, :-1], distances[:, :-1]
        return self._tied(distances[:, -1])

    def without_replacement(self) -> Mask:
        """Use no control twice. Return which treated rows had an unused one that was as near."""
        if self.chosen.size * len(self.controls) <= _DENSE_CELLS:
            self._among_all(np.arange(self.chosen.size), np.arange(len(self.controls)))
        elif self.k == 1 and len(self.treated) > len(self.controls):
            # The problem is symmetric, and far easier when the smaller group chooses.
            other = Assignment(self.gaussian, self.controls, self.treated.copy(), 1, self.caliper)
            other.without_replacement()
            self.proven, used = other.proven, np.flatnonzero(other.chosen >= 0)
            self._take(other.chosen[used, 0], used, other.distances[used, 0])
        else:
            twins = self._take_twins()
            while not self._among_candidates():
                self.proven = False
            # Twins belong together by the triangle inequality, unless a limit rules out the swap.
            self.proven &= not twins or (self.chosen.min() >= 0 and self.caliper == np.inf)
            self.proven |= not self.distances.any()
        return self._tied(self._nearest(self.treated, 1)[0][:, 0])

    def _nearest(self, rows: Floats, count: int) -> tuple[Floats, Indices]:
        """Neighbours among the free controls. Where none is within the caliper: NaN and -1."""
        distances, found = np.full((len(rows), count), np.nan), np.full((len(rows), count), -1)
        count = min(count, len(self.controls))
        distances[:, :count], found[:, :count] = self.gaussian.neighbors(
            rows, count, self.controls, off_support="ignore"
        )
        absent = (found < 0) | ~(distances <= self.caliper)
        distances[absent], found[absent] = np.nan, -1
        return distances, found

    def _tied(self, next_best: Floats) -> Mask:
        return np.asarray(next_best <= np.fmax.reduce(self.distances, axis=1) * (1 + _TIE))

    def _take(self, slots: Indices, controls: Indices, distances: Floats | float) -> None:
        self.chosen.flat[slots], self.distances.flat[slots] = controls, distances
        self.controls[controls] = np.nan

    def _penalties(self, slots: Indices, longest: float) -> Floats:
        return np.asarray((self.k - slots % self.k) * (len(slots) + 1.0) * (longest + 1))

    def _among_all(self, slots: Indices, controls: Indices) -> None:
        rows, others = self.treated[slots // self.k], self.controls[controls]
        costs = self.gaussian.pairwise(rows, others, off_support="ignore")
        barred = costs > self.caliper
        costs -= self._penalties(slots, costs.max())[:, None]
        costs[barred] = 0.0
        left, right = linear_sum_assignment(costs)
        left, right = (side[~barred[left, right]] for side in (left, right))
        # The penalties took some digits from the costs, so measure the pairs again.
        steps = (rows[left].astype(float) - others[right]) @ self.gaussian.whitening.T
        self._take(slots[left], controls[right], np.linalg.norm(steps, axis=1))

    def _take_twins(self) -> bool:
        """Give equal controls to crowds of equal treated rows, which share all candidates."""
        crowds, crowd_of, sizes = np.unique(
            self.treated, axis=0, return_inverse=True, return_counts=True
        )
        if sizes.max() <= _SPARE_CANDIDATES:
            return False
        wanted, keys = _keys(crowds), _keys(self.controls)
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        for crowd in np.flatnonzero(sizes > _SPARE_CANDIDATES):
            twins = order[
                keys.searchsorted(wanted[crowd]) : keys.searchsorted(wanted[crowd], "right")
            ]
            twins = twins[(self.controls[twins] == crowds[crowd]).all(axis=1)]
            slots = (
                np.flatnonzero(crowd_of == crowd) * self.k + np.arange(self.k)[:, None]
            ).ravel()
            self._take(slots[: len(twins)], twins[: len(slots)], 0.0)
        return bool(self.chosen.max() >= 0)

    def _among_candidates(self) -> bool:
        """Fill the empty slots from their nearest controls. Return whether that is optimal.

        A slot gets more candidates until no farther control could lower the total. If memory ends
        that first, the pairs so far stand, and another call fills the slots that are still empty.
        """
        slots = np.flatnonzero(self.chosen < 0)
        free = np.flatnonzero(~np.isnan(self.controls[:, 0]))
        if len(slots) * len(free) <= _DENSE_CELLS:
            if len(slots) and len(free):
                self._among_all(slots, free)
            return True
        shape, count = (len(slots), len(self.controls)), self.k + _SPARE_CANDIDATES
        if len(slots) * count > _MOST_FIRST_CANDIDATES:
            raise DataError(
                f"{len(slots):,} pairs are too many to choose together. The limit is "
                f"{_MOST_FIRST_CANDIDATES // count:,} for {counted(self.k, 'control')} each.",
                Remedy("split the rows with {}", exact=...),
                Remedy("pass {}", replace=True),
            )
        graph, reach = csr_array(shape), np.empty(len(slots))
        doubtful = np.arange(len(slots))
        while True:
            rows, row_of = np.unique(slots[doubtful] // self.k, return_inverse=True)
            distances, found = (part[row_of] for part in self._nearest(self.treated[rows], count))
            reach[doubtful] = np.nan_to_num(distances[:, -1], nan=np.inf)
            at, rank = np.nonzero(found >= 0)
            # A sparse matrix has no zeros, so each cost is its distance plus 1.
            more = csr_array((distances[at, rank] + 1, (doubtful[at], found[at, rank])), shape)
            graph = graph.maximum(more)
            controls, costs, worths = _solve(graph, self._penalties(slots, graph.max()))
            doubtful = np.flatnonzero(worths - 1 > reach * (1 + _TIE) + _TIE)
            count = min(4 * count, len(free) + 1)
            if not len(doubtful) or graph.nnz + count * len(doubtful) > _MOST_CANDIDATES:
                filled = controls >= 0
                self._take(slots[filled], controls[filled], costs[filled] - 1)
                return not len(doubtful)


def _keys(rows: Floats) -> Floats:
    """A number for each row, the same for equal rows. A matrix product may round them apart."""
    return np.asarray(sum(column * np.sin(j) for j, column in enumerate(rows.T, 1)))


def _solve(graph: csr_array, penalties: Floats) -> tuple[Indices, Floats, Floats]:
    """Each row's column (or -1), its cost, and its dual value: that cost plus the column's price.

    Prices are the least at which no row would rather have another column. By duality, a new
    column can improve the assignment only if it costs some row less than that row's dual value.
    """
    count = len(penalties)
    used, columns = np.unique(graph.indices, return_inverse=True)
    # Each row gets a column of its own, which stands for no match.
    ends, own = graph.indptr[1:], len(used) + np.arange(count)
    places = np.insert(columns, ends, own), graph.indptr + np.arange(count + 1)
    parts = np.insert(graph.data, ends, penalties), *map(np.int32, places)
    graph = csr_array(parts, (count, len(used) + count))
    chosen = min_weight_full_bipartite_matching(graph)[1]
    costs = graph[np.arange(count), chosen]
    prices, duals, changed = np.zeros(graph.shape[1]), costs.copy(), np.arange(count)
    while len(changed):
        bids = graph[changed]
        offers = np.repeat(duals[changed], np.diff(bids.indptr)) - bids.data
        np.maximum.at(prices, bids.indices, offers)
        changed = np.flatnonzero(costs + prices[chosen] > duals + 1e-13 * penalties.max())
        duals[changed] = (costs + prices[chosen])[changed]
    return np.append(used, np.full(count, -1))[chosen], costs, duals
