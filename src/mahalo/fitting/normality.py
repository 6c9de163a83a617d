"""Whether some rows could be one Gaussian."""

from typing import NamedTuple

import numpy as np
import scipy

from mahalo.model.laws import FittedRow
from mahalo.rows.arrays import Floats, Mask

# Gaussian rows fail each of the two checks with about this chance.
_DOUBT = 0.002
# Fewer rows than the first are too few to judge one another, and than the second to show a shape.
FEWEST_TESTED, _FEWEST_FOR_A_SHAPE = 8, 20
# The farthest row is a stray if Gaussian rows have one as far with the first chance. If the rows
# do not look Gaussian with it, it may be the end of a tail, and that chance must be the second.
_STRAY, _GROSS, _MOST_STRAYS = 0.02, 1e-4, 3
# The level at which Mardia's two tests reject together. Each gets half of it.
MARDIA_LEVEL = 0.05
_BLOCK_ROWS = 500


class Mardia(NamedTuple):
    """Mardia's tests of so many `rows` that span `rank` dimensions.

    `skewness` and `kurtosis` are b₁ and b₂. `chi_squared`, with its `freedom`, and `z` are their
    statistics, both corrected for small samples (Mardia, 1974). The kurtosis is tested both ways.
    """

    rows: int
    rank: int
    skewness: float
    chi_squared: float
    freedom: int
    skewness_p: float
    kurtosis: float
    z: float
    kurtosis_p: float

    @property
    def rejects(self) -> bool:
        return min(self.skewness_p, self.kurtosis_p) <= MARDIA_LEVEL / 2


def mardia(values: Floats) -> Mardia | None:
    """Of complete rows, unless they are too few or all equal."""
    if len(values) < max(FEWEST_TESTED, values.shape[1] + 2):
        return None
    (white, d), n = _whitened(values), len(values)
    if not d:
        return None
    skewness, z = _mardia_skewness(white), mardia_kurtosis(white)
    statistic = skewness * (d + 1) * (n + 1) * (n + 3) / (6 * ((n + 1) * (d + 1) - 6))
    freedom = d * (d + 1) * (d + 2) // 6
    kurtosis = float(np.mean(np.einsum("ij,ij->i", white, white) ** 2))
    tails = float(scipy.special.chdtrc(freedom, statistic)), float(2 * scipy.special.ndtr(-abs(z)))
    return Mardia(n, d, skewness, statistic, freedom, tails[0], kurtosis, z, tails[1])


def _mardia_skewness(white: Floats) -> float:
    """The mean cube of two rows' product, which is also the sum of the squared third moments."""
    n, d = white.shape
    if d * d < n:
        return float(sum((((white.T * column) @ white) ** 2).sum() for column in white.T) / n**2)
    products = (white[start : start + _BLOCK_ROWS] @ white.T for start in range(0, n, _BLOCK_ROWS))
    return float(sum(np.vdot(block * block, block) for block in products) / n**2)


def testable_columns(values: Floats) -> Mask:
    """All, less the emptiest, until at least half of the fullest column's rows are complete.

    Some columns of a Gaussian are Gaussian, so what rejects these rejects all.
    """
    seen = ~np.isnan(values)
    order = np.argsort(-seen.sum(axis=0), kind="stable")
    complete = np.logical_and.accumulate(seen[:, order], axis=1).sum(axis=0)
    return np.isin(np.arange(len(order)), order[2 * complete >= complete[0]])


def gaussian_rows(values: Floats) -> Mask | None:
    """Of complete rows, all but any few that the others rule out, if they look Gaussian."""
    values = np.asfortranarray(values)
    kept, (white, rank) = np.ones(len(values), bool), _whitened(values)
    level = _STRAY if _looks_gaussian(values, white) else _GROSS
    for count in range(len(values), len(values) - _MOST_STRAYS, -1):
        squared = np.einsum("ij,ij->i", white, white)
        if count <= max(rank + 2, FEWEST_TESTED) or rank < values.shape[1]:
            break
        if FittedRow(count).p_value(squared.max(keepdims=True), rank)[0] * count > level:
            break
        kept[np.flatnonzero(kept)[squared.argmax()]] = False
        white, rank = _whitened(rest := values.T.compress(kept, axis=1).T)
    return kept if level == _STRAY or (not kept.all() and _looks_gaussian(rest, white)) else None


def _looks_gaussian(values: Floats, white: Floats) -> bool:
    """Skew and groups show in a column or along the longest axis, and heavy tails and errors in the
    distances."""
    rank = white.shape[1]
    if rank < values.shape[1] or len(values) < _FEWEST_FOR_A_SHAPE:
        return bool(rank == values.shape[1])
    shapes = shape_statistics(np.vstack([(values - values.mean(axis=0)).T, white[:, -1]]).T)
    # The tail of χ²(2) is exp(-x / 2).
    if not np.exp(-shapes.max() / 2) > _DOUBT / len(shapes):
        return False
    return bool(scipy.special.ndtr(-mardia_kurtosis(white)) > _DOUBT)


def _whitened(values: Floats) -> tuple[Floats, int]:
    """The rows along their standardised columns' axes, the longest last; and their rank."""
    centred = values - values.mean(axis=0)
    scale = np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(values))
    centred /= np.where(scale > 0, scale, 1.0)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(values))
    real = variances > 1e-12
    return centred @ (axes[:, real] / np.sqrt(variances[real])), int(real.sum())


def mardia_kurtosis(white: Floats) -> float:
    """The mean D⁴ of whitened rows, in standard errors above a Gaussian's (Mardia, 1974)."""
    (n, d), squared = white.shape, np.einsum("ij,ij->i", white, white)
    mean = d * (d + 2) * (n - 1) / (n + 1)
    variance = 8 * d * (d + 2) * (n - 3) * (n - d - 1) * (n - d + 1)
    variance_over = (n + 1) ** 2 * (n + 3) * (n + 5)
    return float((np.mean(squared**2) - mean) / np.sqrt(variance / variance_over))


def shape_statistics(centred: Floats) -> Floats:
    """D'Agostino and Pearson's K² of each column, which is χ²(2) if that is Gaussian.

    It joins D'Agostino's test of skewness (1970) and Anscombe and Glynn's of kurtosis (1983).
    """
    n, squares = len(centred), centred * centred
    variances = squares.mean(axis=0)
    skew = (squares * centred).mean(axis=0) / variances**1.5
    kurtosis = (squares * squares).mean(axis=0) / variances**2

    peak = 3 * (n * n + 27 * n - 70) * (n + 1) * (n + 3) / ((n - 2) * (n + 5) * (n + 7) * (n + 9))
    shape = (2 * (peak - 1)) ** 0.5 - 1
    skew *= ((n + 1) * (n + 3) / (6 * (n - 2)) * (shape - 1) / 2) ** 0.5
    first = np.arcsinh(skew) / np.sqrt(np.log(shape) / 2)

    kurtosis -= 3 * (n - 1) / (n + 1)
    kurtosis /= (24 * n * (n - 2) * (n - 3) / ((n + 1) ** 2 * (n + 3) * (n + 5))) ** 0.5
    lean = 6 * (n * n - 5 * n + 2) / ((n + 7) * (n + 9))
    lean *= (6 * (n + 3) * (n + 5) / (n * (n - 2) * (n - 3))) ** 0.5
    freedom = 6 + 8 / lean * (2 / lean + (1 + 4 / lean**2) ** 0.5)
    root = np.cbrt((1 - 2 / freedom) / (1 + kurtosis * (2 / (freedom - 4)) ** 0.5))
    second = (1 - 2 / (9 * freedom) - root) / (2 / (9 * freedom)) ** 0.5
    return np.asarray(first**2 + second**2)
