"""Square roots of covariances that a wild row, or a gap between groups, has swamped.

Beside one row at 1e9, the other rows' squares are lost in rounding, and the columns seem dependent.
A square root has twice the digits. It is slower to get, so it is kept only where that happens.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mahalo.linalg.factor import SUMMING_ERROR, factorise
from mahalo.persistence import saved_as
from mahalo.rows.arrays import EPSILON, Floats, Indices

# A deviation this many times the ordinary rows' leaves their squares half of their digits.
SWAMPING = 1e4
# Among a few dozen values, a deviation is about this many gaps between neighbours.
_GAPS_PER_DEVIATION = 10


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
    def of_rows(cls, centred: Floats, sizes: Floats) -> "Root":
        """The rows are scaled so that their products add up to the covariance."""
        return cls(np.linalg.qr(centred, "r").T, sizes, np.zeros(len(sizes)))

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
        return cls(np.linalg.qr(wide.T, "r").T, ordinary.sizes, blur)

    def take(self, columns: Indices) -> "Root":
        return Root(self.matrix[columns], self.sizes[columns], self.blur[columns])


def swamps(variances: Floats, few: Floats) -> bool:
    """Whether in several columns, most of a `few` rows lie far closer than the variances say."""
    ordered = few.T.copy()
    ordered.sort()
    gaps = ordered[:, 1:] - ordered[:, :-1]
    close = gaps < np.sqrt(variances[:, None]) / (SWAMPING * _GAPS_PER_DEVIATION)
    if np.count_nonzero(close := close & (gaps > 0)) < 2:
        return False
    return np.count_nonzero(2 * close.sum(axis=1) >= np.maximum((gaps > 0).sum(axis=1), 1)) > 1
