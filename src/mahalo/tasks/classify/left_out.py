"""Each row's distances from components that were fitted without it.

Leaving a row out changes each covariance by a matrix of rank one (Friedman, 1989), so nothing is
fitted twice. One eigendecomposition serves every amount of shrinkage toward the diagonal.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mahalo.covariance import FULL
from mahalo.rows import threads
from mahalo.rows.arrays import Floats, Indices
from mahalo.sketch import Sketch
from mahalo.tasks.classify.parts import ClassParts, Shrinkage, labels_of

# What is left of a variance that a single row made.
_FLAT = 1e-9
_CACHED_CELLS = 1 << 17
# A row leaves with all its copies, but takes no more than this part of its component with it.
_MOST_REMOVED = 0.2
# With centres farther apart than this, expanding a square would lose the distances within groups.
_MOST_EXPANDED = 1e8


class Distances(NamedTuple):
    """By the predictive covariances, in arrays of shape (amounts, components, rows)."""

    squared: Floats
    log_dets: Floats


@dataclass(frozen=True)
class LeftOut:
    """The `points` took part in the `parts`, each in a component with other rows that labels it.

    Lengths are in units of the pooled deviations.
    """

    parts: ClassParts
    points: Sketch

    def distances(
        self, toward_pooled: float, toward_diagonal: Floats, chosen: Indices
    ) -> Distances:
        """From the `chosen` components, for each amount `toward_diagonal`."""
        parts, amounts = self.parts, toward_diagonal[:, None]
        lean = np.repeat(amounts, len(chosen), axis=1)[:, :, None]
        mine = self.components == chosen[:, None]
        own, every = (each[chosen, None] for each in parts.row_weights(toward_pooled))
        lost = (own * mine + every) * self.removed
        measure = self._full if parts.family.sums.outer else self._by_column
        squared, log_dets = measure(toward_pooled, lean, chosen, lost * self.stretch)

        # The pooled variances are left as they are, so only a row's own component is corrected.
        fullness = parts.fullness(toward_pooled, amounts)[:, chosen, None] - (1 - lean) * lost
        places, rows = np.nonzero(mine)
        own_lean = lean[:, places, 0]
        fullness[:, places, rows] -= own_lean * self._part_of_all[rows]
        squared[:, places, rows] *= self.stretch[rows] ** 2 * (1 + own_lean * self.swell[rows])
        others = np.maximum(parts.counts[chosen, None] - mine * self.removed, 1)
        np.maximum(fullness, _FLAT, out=fullness)
        fullness /= 1 + 1 / others
        squared *= fullness
        log_dets -= len(parts.target) * np.log(fullness)
        return Distances(squared, log_dets + np.log(parts.target).sum())

    def at(self, shrinkage: Shrinkage, chosen: Indices) -> Distances:
        """`distances` for one shrinkage, in arrays of shape (components, rows)."""
        found = self.distances(shrinkage.pooled, np.array([shrinkage.diagonal]), chosen)
        return Distances(found.squared[0], found.log_dets[0])

    @property
    def components(self) -> Indices:
        return labels_of(self.points)

    @cached_property
    def removed(self) -> Floats:
        """The weight that leaves with each row."""
        counts = self.parts.counts[self.components]
        return np.asarray(np.minimum(self.points.weights, np.maximum(_MOST_REMOVED * counts, 1)))

    @cached_property
    def stretch(self) -> Floats:
        """How much farther each row is from the mean of the others in its component."""
        counts = self.parts.counts[self.components]
        return np.asarray(counts / (counts - self.removed))

    @cached_property
    def swell(self) -> Floats:
        """The part by which each row's distance by the pooled variances would grow without it."""
        squares = self._steps**2
        rest = 1 - squares * (self._part_of_all * self.stretch)[:, None]
        grown = (squares / np.maximum(rest, 1e-3)).sum(axis=1)
        return np.asarray((grown + _FLAT) / (squares.sum(axis=1) + _FLAT) - 1)

    @cached_property
    def _part_of_all(self) -> Floats:
        return np.asarray(self.removed * self.parts.row_weights(1.0)[1][0])

    @cached_property
    def _steps(self) -> Floats:
        """From each row's own mean."""
        steps = self.points.values - self.parts.means[self.components]
        return np.asarray(steps / np.sqrt(self.parts.target))

    @cached_property
    def _centres(self) -> Floats:
        means = self.parts.means
        return np.asarray((means - means[0]) / np.sqrt(self.parts.target))

    def _full(self, toward_pooled: float, lean: Floats, chosen: Indices, lost: Floats) -> Distances:
        """The Sherman-Morrison formula, from three products of a row's `steps` from its own mean
        and the gap from that mean to the component's."""
        steps, groups, shape = self._steps.T, self.components, (len(lean), *lost.shape)
        moves, pooled = self.parts.moves(toward_pooled), toward_pooled == 1
        if pooled:
            axes, inverses, log_dets = self._axes(moves, lean[:, :1], chosen[:1])
            turned, centres = axes @ steps, self._centres @ axes[0].T
        if pooled and (centres**2 @ inverses[0].T).max() < _MOST_EXPANDED:
            slopes = centres[chosen] * inverses[0][:, None]
            to_own, from_own = turned[0] * centres[groups].T, centres[groups].T
            own = (inverses[0] @ turned[0] ** 2)[:, None]
            cross = (inverses[0] @ to_own)[:, None] - slopes @ turned[0]
            gaps = (inverses[0] @ from_own**2)[:, None] - 2 * slopes @ from_own
            gaps += (slopes * centres[chosen]).sum(axis=2, keepdims=True)
        else:
            own, cross, gaps = np.empty((3, *shape))
            log_dets = np.empty((*shape[:2], 1))
            for span in threads.spans(len(chosen), _CACHED_CELLS // steps.size):
                axes, inverses, log_dets[:, span] = self._axes(moves, lean[:, span], chosen[span])
                apart = axes @ (self._centres - self._centres[chosen[span], None]).mT
                turned = axes @ steps
                gaps[:, span] = (inverses @ apart**2).take(groups, axis=2).swapaxes(0, 1)
                cross[:, span] = (inverses @ (turned * apart.take(groups, axis=2))).swapaxes(0, 1)
                own[:, span] = (inverses @ np.square(turned, out=turned)).swapaxes(0, 1)
        lost = (1 - lean) * lost
        rest = np.maximum(1 - lost * own, _FLAT)
        gaps += cross
        cross += own
        gaps += cross
        cross *= cross
        cross *= lost
        cross /= rest
        gaps += cross
        return Distances(np.maximum(gaps, 0, out=gaps), np.log(rest, out=rest) + log_dets)

    def _axes(self, moves: Floats, lean: Floats, chosen: Indices) -> tuple[Floats, Floats, Floats]:
        """Rows that make each covariance diagonal for every `lean`; the inverse variances along
        them, as (components, leans, d); and the log-determinants, as (leans, components, 1)."""
        parts, width = self.parts, len(self.parts.target)
        blends = np.array([parts.blend(index, moves[index]) for index in chosen])
        blends /= np.outer(*[np.sqrt(parts.target)] * 2)
        if len(lean) == 1:  # A Cholesky factor will do, and is several times quicker.
            blends = (1 - lean[0, :, None]) * blends + lean[0, :, None] * np.eye(width)
            stack = FULL.stack(self._centres[chosen], blends, np.zeros(width))
            return stack.whiteners, np.ones((len(chosen), 1, width)), stack.log_dets[None, :, None]
        values, vectors = np.linalg.eigh(blends)
        values = (1 - lean) * np.maximum(values, 0) + lean
        return vectors.mT, 1 / values.swapaxes(0, 1), np.log(values).sum(axis=2, keepdims=True)

    def _by_column(
        self, toward_pooled: float, lean: Floats, chosen: Indices, lost: Floats
    ) -> Distances:
        parts, moves = self.parts, self.parts.moves(toward_pooled)
        squares, places = self._steps**2, self._steps + self._centres[self.components]
        squared, log_dets = np.empty((2, len(lean), *lost.shape))
        for place, index in enumerate(chosen):
            blend = parts.blend(index, moves[index]) / parts.target - lost[place, :, None] * squares
            variances = (1 - lean[:, [place]]) * np.maximum(blend, _FLAT**2) + lean[:, [place]]
            variances = parts.family.constrained(variances * parts.target) / parts.target
            offsets = places - self._centres[index]
            squared[:, place] = (offsets * offsets / variances).sum(axis=2)
            log_dets[:, place] = np.log(variances).sum(axis=2)
        return Distances(squared, log_dets)
