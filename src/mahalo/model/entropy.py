"""What it costs, in nats per row, to describe rows with a given Gaussian."""

import math

import numpy as np

from mahalo.errors import DataError
from mahalo.model.moments import Moments
from mahalo.model.scoring import LOG_TWO_PI, Scorer
from mahalo.model.shapes import Full, Shape
from mahalo.model.sums import Sums
from mahalo.rows import Table
from mahalo.rows.arrays import DOUBLE, Floats, to_host

_FEW_ROWS_PER_COLUMN = 100


def entropy(shape: Shape) -> float:
    """The cross-entropy of rows against the Gaussian of this shape that was fitted to them."""
    return 0.5 * (shape.rank * (LOG_TWO_PI + 1) + shape.log_det)


def cross_entropy(origin: Floats, shape: Shape, moments: Moments) -> float:
    """Infinite if the rows leave the support."""
    return _cross_entropy(origin, shape, moments, _complete_rows(moments, shape.needs_covariances))


def of_few_rows(scorer: Scorer, table: Table) -> float | None:
    """The cross-entropy from each row's density, where that is quicker than their moments."""
    few = 0 < table.count < _FEW_ROWS_PER_COLUMN * table.width
    if not few or scorer.shape.support or table.weights is not None or table.incomplete().any():
        return None
    return -float(to_host(table.fill(scorer.log_densities, dtype=DOUBLE)).mean())


def match(origin: Floats, shape: Shape, moments: Moments) -> float:
    """The cross-entropy beyond that of the rows' own Gaussian."""
    sums = _complete_rows(moments, cross=True)
    own = Full(sums.spread, moments.rounding(sums), accuracy=moments.accuracy)
    if own.rank != shape.rank:
        return math.inf
    return max(_cross_entropy(origin, shape, moments, sums) - entropy(own), 0.0)


def _complete_rows(moments: Moments, cross: bool) -> Sums:
    sums = moments.used(cross)
    if not np.all(sums.count > 0):
        raise DataError("There is no complete row to measure. Pass rows without missing cells.")
    return sums


def _cross_entropy(origin: Floats, shape: Shape, moments: Moments, sums: Sums) -> float:
    if not _within_support(origin, shape, moments, sums):
        return math.inf
    offset = sums.anchor - origin + sums.offset
    whitened = shape.whitener @ offset if shape.whitener.ndim == 2 else shape.whitener * offset
    squares = float(whitened @ whitened) + shape.mean_square(sums.spread)
    return 0.5 * (shape.rank * LOG_TWO_PI + squares + shape.log_det)


def _within_support(origin: Floats, shape: Shape, moments: Moments, sums: Sums) -> bool:
    """Whether the mean is, and so is a step of one deviation along each of the rows' axes."""
    if shape.support is None:
        return True
    own = type(shape).best(sums.spread, moments.rounding(sums), None, moments.accuracy)
    steps = own.root.T if own.root.ndim == 2 else own.root[None]
    points = Table(np.vstack([sums.mean, sums.mean + steps])).replace(precision=moments.precision)
    return bool((shape.support.broken(points, origin) < 0).all())
