"""Pairs of columns of which one is a monotone function of the other, such as its logarithm.

Rows at the ends of such a curve lie far from its line, and yet have nothing wrong. So a density
must not resolve the pair more finely than the curve bends, and rows off the curve are found here.
"""

import bisect
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mahalo.persistence import saved_as
from mahalo.rows.arrays import Floats, Indices
from mahalo.sketch.profile import FEW_VALUES, Profile

# One column is a function of another if it moves the same way in this share of the steps between
# the other's neighbouring values. Noise would make that about a half. The first share allows for
# errors, and the second is without the rows that are off the curve.
_NEARLY_CONCORDANT, _CONCORDANT = 0.8, 0.94
# A curve that fewer of the rows are on is no rule of the table.
_ON_IT = 0.85
_MOST_ROWS = 1000
# A curve is known by the medians of so many slices of the rows. A row is off it if its two cells
# are more than so many slices apart.
_SLICES, _LEEWAY = 24, 3


@saved_as("curves: curves[d]", pairs="index[d][c, 2]", knots="float[c, 2, _]")
@dataclass(frozen=True, eq=False)
class Curves:
    """For each of the `pairs` of columns, the `knots` of both, in the order of the first."""

    pairs: Indices
    knots: Floats

    @classmethod
    def of(cls, cells: Floats, profile: Profile) -> "Curves | None":
        fine = np.flatnonzero((profile.levels > 2 * FEW_VALUES) & (profile.missing < 0.5))
        if len(fine) < 2:
            return None
        cells = cells[:_MOST_ROWS, fine]
        ranks = (
            np.where(np.isnan(cells), profile.centre[fine], cells).argsort(axis=0).argsort(axis=0)
        )
        products = (centred := ranks - (len(cells) - 1) / 2).T @ centred
        np.fill_diagonal(products, 0)
        pairs, knots = [], []
        for pair in sorted({tuple(sorted(p)) for p in enumerate(np.abs(products).argmax(axis=1))}):
            both = cells[ranks[:, pair[0]].argsort()][:, pair]
            both = both[~np.isnan(both).any(axis=1)]
            if _concordance(both) > _NEARLY_CONCORDANT:
                chain = _longest_chain(both, np.sign(products[pair]))
                own = np.quantile(chain, (np.arange(_SLICES) + 0.5) / _SLICES, axis=0).T
                own[1] = own[1, :: 1 if products[pair] > 0 else -1]
                on_it = next(cls(np.array([[0, 1]]), own[None]).strays(both))[0] <= 1
                # A mass of zeros often has a value of its own, as 0 has no logarithm.
                untied = (own[:, [0, -1]] != own[:, [1, -2]]).all()
                if untied and on_it.mean() > _ON_IT and _concordance(both[on_it]) > _CONCORDANT:
                    pairs.append(fine[list(pair)])
                    knots.append(own)
        return cls(np.array(pairs), np.array(knots)) if pairs else None

    def bends(self, width: int) -> Floats:
        """For each column, the step whose rounding would blur it as much as its curve bends."""
        inner, bends = self.knots[..., 2:-2], np.zeros(width)
        spans = inner[..., -1:] - inner[..., :1]
        shapes = (inner - inner[..., [inner.shape[-1] // 2]]) / np.where(spans == 0, 1.0, spans)
        gaps = np.abs(shapes[:, 0] - shapes[:, 1]).max(axis=1, keepdims=True)
        np.maximum.at(bends, self.pairs, 12**0.5 * gaps * np.abs(spans[..., 0]))
        return bends

    def strays(self, cells: Floats) -> Iterator[tuple[Floats, Indices, Floats]]:
        """For each curve and row: how far it is off, where 1 is the limit; the cell that is nearer
        to its column's end; and, if it is beyond the limit, what the curve expects there."""
        slices = np.arange(self.knots.shape[-1]) - (self.knots.shape[-1] - 1) / 2
        for pair, knots in zip(self.pairs, self.knots, strict=True):
            sign = np.sign(knots[:, -1] - knots[:, 0])
            rising = np.maximum.accumulate(knots * sign[:, None], axis=1)
            first, second = (
                np.interp(cells[:, pair[i]] * sign[i], rising[i], slices) for i in (0, 1)
            )
            apart, odd = np.abs(first - second) / _LEEWAY, np.abs(second) > np.abs(first)
            rows, expected = np.flatnonzero(apart > 1), np.empty(len(cells))
            expected[rows] = np.where(
                odd[rows],
                np.interp(first[rows], slices, knots[1]),
                np.interp(second[rows], slices, knots[0]),
            )
            yield np.nan_to_num(apart), pair[1 * odd], expected


def _longest_chain(both: Floats, sign: float) -> Floats:
    """The most rows that lie on one monotone curve. Errors cannot bend it, even if they repeat."""
    both = both[np.lexsort([sign * both[:, 1], both[:, 0]])]
    ends: list[float] = []  # The least last value of a chain of each length.
    lengths = []
    for value in (sign * both[:, 1]).tolist():
        lengths.append(length := bisect.bisect_right(ends, value))
        ends[length : length + 1] = [value]
    chain: list[int] = []
    for row in reversed(range(len(both))):
        if lengths[row] == len(ends) - 1 - len(chain):
            chain.append(row)
    return both[chain]


def _concordance(both: Floats) -> float:
    """The share of the steps between these rows that move their two cells in the usual way."""
    moves = np.diff(both, axis=0)
    signs = np.sign(moves[moves.any(axis=1)]).prod(axis=1)
    return float(max((signs > 0).mean(), (signs < 0).mean())) if len(signs) >= _SLICES else 0.0
