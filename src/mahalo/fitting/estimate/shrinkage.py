"""Shrink correlations toward zero, which changes no variance and depends on no unit."""

import numpy as np

from mahalo.covariance.stack import THINNEST
from mahalo.display import counted
from mahalo.errors import Remedy, warn
from mahalo.fitting.estimate.adequacy import check_determined
from mahalo.rows import threads
from mahalo.rows.arrays import Floats, Mask

_TRIED = 400


def shrunk_where_needed(
    covariance: Floats, varying: Mask, rows: float, means: float, free: bool, asked: float | None
) -> tuple[Floats, float]:
    """The covariance to use and its shrinkage: as `asked`, or else as far as the rows need.

    It is that of so many `rows` about so many `means`, which a `free` origin has used up.
    """
    width, count = int(varying.sum()), rows - means + 1
    if asked:
        return shrunk(covariance, asked), asked
    if asked == 0:
        remedies = (
            Remedy("leave {} at its default", shrinkage=...),
            Remedy("use {}", family="diagonal"),
        )
        check_determined(count - free, width, *remedies)
    if asked == 0 or count >= 2 * width or width < 2:
        return covariance, 0.0
    intensity = oas_intensity(covariance, varying, count)
    warn(
        f"{counted(rows, 'row')} are too few for a full covariance of "
        f"{counted(width, 'column')}, so the correlations were shrunk by "
        f"{100 * intensity:.3g}% (OAS)."
    )
    return shrunk(covariance, intensity), intensity


def oas_intensity(covariance: Floats, varying: Mask, count: float) -> float:
    """The oracle approximating shrinkage of Chen, Wiesel, Eldar and Hero (2010), faded out."""
    width = int(varying.sum())
    deviations = np.sqrt(covariance.diagonal()[varying])
    correlation = covariance[np.ix_(varying, varying)] / deviations / deviations[:, None]
    squares = float(np.vdot(correlation, correlation))
    if width < 2 or squares <= width:
        return 1.0
    numerator = (1 - 2 / width) * squares + width**2
    intensity = min(numerator / ((count + 1 - 2 / width) * (squares - width)), 1.0)
    return intensity if count <= width else _faded(intensity, correlation, count / width - 1)


def _faded(intensity: float, correlation: Floats, way: float) -> float:
    """The intensity at some part of the `way` from d rows, where it is whole, to 2d, with none.

    A millionth can still swamp the thin directions of a spectrum. So what moves evenly is not the
    intensity but the number of directions that survive it, on which the distances depend.
    """
    with threads.algebra(len(correlation)):
        values = np.maximum(np.linalg.eigvalsh(correlation), 0.0)
    tried = np.geomspace(intensity, THINNEST, _TRIED)[:, None]
    surviving = ((1 - tried) * values / ((1 - tried) * values + tried)).sum(axis=1)
    target = surviving[0] + way * (surviving[-1] - surviving[0])
    return float(np.exp(np.interp(target, surviving, np.log(tried[:, 0]))))


def shrunk(covariance: Floats, intensity: float) -> Floats:
    result = covariance * (1 - intensity)
    np.fill_diagonal(result, covariance.diagonal())
    return result
