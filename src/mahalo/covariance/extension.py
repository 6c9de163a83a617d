"""Give a group's mean and covariance the support that all groups share."""

import numpy as np

from mahalo.covariance.base import Covariance
from mahalo.covariance.full import Full
from mahalo.rows.arrays import Floats


def extended(part: Covariance, whole: Covariance) -> Covariance:
    """Extend a full-rank covariance of the columns that `whole` keeps to all of its columns."""
    if whole.support is None:
        return part
    if whole.support.relations is None:
        return part.padded(whole.kept, whole.noise)
    # How a step along each kept column moves all the columns.
    slopes = whole.colour(whole.whiten(np.eye(len(whole.variances))[whole.kept]))
    slopes[:, whole.kept] = np.eye(whole.rank)
    return Full(slopes.T @ part.dense() @ slopes, whole.noise, independent=whole.kept)


def lifted(kept: Floats, whole: Covariance, anchor: Floats) -> Floats:
    """Points in all columns, from those that `whole` keeps. The `anchor` is on its support."""
    if whole.support is None:
        return kept
    steps = np.zeros((len(kept), len(anchor)))
    steps[:, whole.kept] = kept - anchor[whole.kept]
    points = anchor + whole.colour(whole.whiten(steps))
    points[:, whole.kept] = kept
    return points
