"""The moments of many small tables of one shape, held as one array of shape (k, n, d)."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from mahalo.errors import DataError
from mahalo.rows import threads
from mahalo.rows.arrays import DOUBLE, Array, Floats, is_foreign, namespace, to_host, type_on_device
from mahalo.rows.sources.cells import detached
from mahalo.rows.types import Data

R = TypeVar("R")

_CACHED_CELLS, _DEVICE_CELLS = 1 << 16, 1 << 25


def as_stacked(data: Data) -> Array:
    """An array of real numbers, left on its device."""
    values: Array = data
    if is_foreign(values):
        values = detached(values)
        if not namespace(values).isdtype(values.dtype, "complex floating"):
            return values
    else:
        try:
            if (array := np.asarray(values)).dtype.kind in "fiub":
                return np.where(values.mask, np.nan, array) if np.ma.is_masked(values) else array
        except ValueError:
            pass  # Tables of unequal sizes.
    raise DataError("A stack takes one array of real numbers. Pad shorter tables with rows of NaN.")


def each_run(job: Callable[[slice], R], values: Array) -> list[R]:
    """Run a job on a few tables at a time: on the host, as many as stay in the cache."""
    on_host, (count, rows, width) = namespace(values) is np, values.shape
    most = (_CACHED_CELLS if on_host else _DEVICE_CELLS) // max(rows * width, 1)

    def quiet(span: slice) -> R:
        with np.errstate(all="ignore"):
            return job(span)

    return threads.run(quiet, threads.spans(count, most), on_host)


def centred(values: Array, origins: Array) -> Array:
    """Each table less its origin. `origins` has the shape (k, 1, d), and the result's type."""
    if (xp := namespace(values)) is not np:
        return xp.astype(values, origins.dtype) - origins
    # NumPy is slow to broadcast over short rows.
    repeated = origins.repeat(values.shape[1], axis=1)
    return np.subtract(values, repeated, out=repeated)


def stacked_moments(values: Array, outer: bool) -> tuple[Floats, Floats]:
    """Each table's mean, and its covariance or variances. A missing cell makes NaN of them."""
    xp, (count, width) = namespace(values), values.shape[1:]
    dtype = type_on_device(DOUBLE, values)
    ones = xp.ones((1, count), dtype=dtype, device=values.device)
    shares = ones / count

    means = np.empty((values.shape[0], width))
    seconds = np.empty((*means.shape, width) if outer else means.shape)

    def of_run(span: slice) -> None:
        cells = xp.astype(values[span, ...], dtype, copy=False)
        anchors = shares @ cells
        steps = centred(cells, anchors)
        products = to_host(steps.mT @ steps if outer else (ones @ (steps * steps))[:, 0, :])
        second = np.multiply(products, 1 / count, out=seconds[span])
        # A second mean takes up the rounding of the first.
        offsets = to_host(shares @ steps)[:, 0].astype(DOUBLE, copy=False)
        second -= np.einsum("ki,kj->kij", offsets, offsets) if outer else offsets**2
        means[span] = to_host(anchors)[:, 0] + offsets

    each_run(of_run, values)
    return means, seconds
