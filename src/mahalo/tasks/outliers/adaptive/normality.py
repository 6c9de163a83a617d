"""Whether the rows are one Gaussian, with or without some errors."""

import numpy as np
import scipy

from mahalo.fitting.mixtures.profiles import columns_look_gaussian
from mahalo.rows.arrays import Floats, Mask
from mahalo.tasks.outliers.adaptive.components import CORE_SHARE, LAW

# The level of each check that one Gaussian fits.
DOUBT = 0.002
_MOST_GROWTHS = 10
# Clean Gaussian rows seldom favour a Student law by more nats than this.
_STUDENT_MARGIN = 3


def gaussian_rows(points: Floats, core_squared: Floats, doubtful: Mask) -> Mask | None:
    """The rows that a Gaussian grown from the core accepts, if they look Gaussian."""
    width, grown = points.shape[1], core_squared <= np.quantile(core_squared, CORE_SHARE)
    for _ in range(_MOST_GROWTHS):
        kept = grown & ~doubtful
        if (count := int(kept.sum())) < max(width + 4, 8):
            return None
        centred = points - points[kept].mean(axis=0)
        variances, axes = np.linalg.eigh((inside := centred[kept]).T @ inside / count)
        if variances[0] < 1e-12:
            return None
        white = centred @ (axes / np.sqrt(variances))
        squared = np.einsum("ij,ij->i", white, white)
        limit = scipy.special.fdtri(width, count - width, 0.999) * width * (count + 1)
        grown = kept | (squared < limit / (count - width))
        if (grown & ~doubtful).sum() == count:
            break
    # More rows than the core leaves out are no errors, but a part of the data.
    if count + 1 < CORE_SHARE * len(points):
        return None
    # Skew and groups show in a column, or along the longest axis.
    if not columns_look_gaussian(np.column_stack([inside, white[kept, -1]]), DOUBT):
        return None
    # Bartlett's transform gives fitted and new rows alike a χ² law.
    fitted = -np.log1p(-np.minimum(squared / (count - 1), 1 - 1e-12))
    chi = np.where(kept, fitted, np.log1p(squared / (count + 1))) * (count - width / 2 - 1)
    # A row that Student components would flag too is an error under both laws. So heavy tails must
    # show without such rows, as well as with them.
    middle, far = scipy.special.fdtri(width, LAW.freedom, [0.5, 0.999])
    usual = squared <= np.median(squared) * far / middle
    heavy = all(_is_heavy_tailed(each + 1e-9, width) for each in (chi, chi[usual]))
    return None if heavy else kept


def _is_heavy_tailed(squared: Floats, width: int) -> bool:
    """Whether a Student law fits the distances better than χ², alone or with a lump of errors."""
    logs, freedoms, half = np.log(squared), np.geomspace(1, 128, 12)[:, None], width / 2
    # Each is the log-density of ln D². The Student laws have the distances' own median.
    gaussian = half * (logs - np.log(2)) - squared / 2 - scipy.special.gammaln(half)
    ratios = squared * (scipy.special.fdtri(width, freedoms, 0.5) * width / freedoms)
    ratios /= np.median(squared)
    student = half * np.log(ratios) - (freedoms / 2 + half) * np.log1p(ratios)
    student -= scipy.special.betaln(half, freedoms / 2)
    best = gaussian.sum() + _STUDENT_MARGIN
    if len(errors := logs[squared > scipy.special.chdtri(width, 0.001)]):
        share, variance = len(errors) / len(logs), errors.var() + 0.1
        lump = -((logs - errors.mean()) ** 2 / variance + np.log(2 * np.pi * variance)) / 2
        both = np.logaddexp(np.log1p(-share) + gaussian, np.log(share) + lump)
        best = max(best, both.sum() - 3)  # A nat for each of the lump's parameters.
    return bool(student.sum(axis=1).max() > best)
