"""Square roots of covariances that a wild row, or a gap between groups, has swamped.

Beside one row at 1e9, the other rows' squares are lost in rounding, and the columns seem dependent.
A square root has twice the digits. It is slower to get, so it is kept only where that happens.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mahalo.linalg.factor import SLACK, SUMMING_ERROR, factorise
from mahalo.persistence import saved_as
from mahalo.rows.arrays import EPSILON, Floats, Indices

# A deviation this many times the ordinary rows' leaves their squares half of their digits.
SWAMPING = 1e4
# Among a few dozen values, a deviation is about this many gaps between neighbours.
_GAPS_PER_DEVIATION = 10
# So many of the rows, the smallest, are taken to be ordinary.
_ORDINARY_SHARE = 0.75


@saved_as("root: root[d]", matrix="float[d, _]", sizes="float[d]", blur="float[d]")
@dataclass(frozen=True, eq=False)
class Root:
    """The covariance is `matrix @ matrix.T`, where each row may be off by its `blur`.

    `sizes` are those of each column's ordinary cells, whose rounding decides the rank.
    """

    matrix: Floats
    sizes: Floats
    blur: Floats

    @classmethod
    def of_rows(cls, centred: Floats, few: Floats) -> "Root":
        """The `centred` rows' products add up to the covariance. A `few` are as they were."""
        squares = few**2
        extents = (squares / (squares.sum(axis=0) + np.finfo(float).tiny)).sum(axis=1)
        ordinary = squares[extents <= np.quantile(extents, _ORDINARY_SHARE)]
        return cls(_triangle(centred), np.sqrt(ordinary.mean(axis=0)), np.zeros(few.shape[1]))

    @classmethod
    def of_covariance(cls, second: Floats, mean: Floats) -> "Root":
        deviations = np.sqrt(np.abs(second.diagonal()))
        sizes = np.abs(mean) + deviations
        blur = deviations * np.sqrt(SUMMING_ERROR * EPSILON)
        return cls(factorise(second, EPSILON * sizes).root, sizes, blur)

    @classmethod
    def of_sum(cls, parts: Sequence[tuple["Root", float]], *steps: Floats) -> "Root":
        """That of the parts' covariances times their shares, plus each step times itself."""
        wide = np.column_stack([*(root.matrix * share**0.5 for root, share in parts), *steps])
        blur = np.sqrt(sum(root.blur**2 * share for root, share in parts))
        ordinary = max(parts, key=lambda part: part[1])[0]
        return cls(_triangle(wide.T), ordinary.sizes, blur)

    def take(self, columns: Indices) -> "Root":
        return Root(self.matrix[columns], self.sizes[columns], self.blur[columns])


def _triangle(rows: Floats) -> Floats:
    """A matrix of at most d columns, whose products with itself are those of the rows."""
    return np.asarray(np.linalg.qr(rows, "r")).T


def swamps(second: Floats, mean: Floats, few: Floats, precision: Floats) -> bool:
    """Whether a covariance has lost the spread that a `few` of its rows show."""
    deviations, ordered = np.sqrt(np.abs(second.diagonal())), few.T.copy()
    ordered.sort()
    gaps = ordered[:, 1:] - ordered[:, :-1]
    close = (gaps < deviations[:, None] / (SWAMPING * _GAPS_PER_DEVIATION)) & (gaps > 0)
    if np.count_nonzero(close) < 2 or not np.isfinite(deviations).all():
        return False
    # One column cannot swamp its own correlations. It takes two, whose values mostly lie close.
    if np.count_nonzero(2 * close.sum(axis=1) >= np.maximum((gaps > 0).sum(axis=1), 1)) < 2:
        return False
    # Probabilities look like that too, but the rows keep whatever relations those seem to have.
    relations = factorise(second, deviations / SWAMPING).constraints()[0].T
    rounding = SLACK * precision * np.abs(few) + SUMMING_ERROR * EPSILON * deviations
    return bool((np.abs((few - mean) @ relations) > rounding @ np.abs(relations)).any())
