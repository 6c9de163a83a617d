"""Give a group's covariance the support that all groups share."""

import numpy as np

from mahalo.model.shapes.base import Shape
from mahalo.model.shapes.diagonal import Diagonal
from mahalo.model.shapes.full import Full
from mahalo.rows.arrays import Floats


def lifted(kind: type[Shape], spread: Floats, whole: Shape) -> Shape:
    """Extend a full-rank covariance of the columns that `whole` keeps to all of its columns."""
    kept, width = whole.kept, len(whole.variances)
    rounding = np.sqrt(whole.factor.noise) if isinstance(whole, Full) else whole.rounding
    if whole.support and whole.support.matrix is not None:
        slopes = whole.root @ whole.whitener[:, kept]
        slopes[kept] = np.eye(len(kept))
        carried = slopes @ spread if spread.ndim == 2 else slopes * spread
        return Full(carried @ slopes.T, rounding, independent=kept)
    padded = np.zeros((width,) * spread.ndim)
    padded[np.ix_(*[kept] * spread.ndim)] = spread
    if issubclass(kind, Diagonal):
        return kind(padded, rounding * (padded == 0))
    return Full(padded, rounding, independent=kept)
