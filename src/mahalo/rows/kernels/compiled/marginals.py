"""Lay out some Gaussians for the loop that measures rows with missing cells."""

import numpy as np

from mahalo.rows.arrays import Floats, Mask
from mahalo.rows.kernels.compiled.loop import Linked, Loop
from mahalo.rows.kernels.compiled.memory import REGISTER_BYTES, aligned_zeros

_LANES = REGISTER_BYTES // 8
# Rows are sorted within tiles of so many cells, which stay in the cache, or else of so many rows.
_TILE_CELLS, _FEWEST_ROWS = 1 << 12, 16 * _LANES
_NO_ROWS, _NO_WEIGHTS = np.empty((0, 0)), np.empty(0)
_measure = Loop("marginals.measure")
# Looking at the kinds of all arguments would take longer than one row does.
_by_layout: dict[bool, Linked] = {}


class PackedGaussians:
    """The arrays of a `Marginals`, in lines of whole vectors that have room for a dummy column."""

    def __init__(self, precisions: Floats, whiteners: Floats, scales: Floats, kept: Mask) -> None:
        count, width = scales.shape
        self._line = line = (width // _LANES + 1) * _LANES
        lines = aligned_zeros((count, 2 * width + 7, line), precisions.dtype)
        lines[:, :width, :width] = precisions
        lines[:, width + 1 : 2 * width + 1, : whiteners.shape[2]] = whiteners
        diagonal, inverse_scale, scale, log_scale, counted, rank = lines[:, -6:].transpose(1, 0, 2)
        diagonal[...], rank[...] = 1.0, kept.sum()
        diagonal[:, :width] = precisions.diagonal(axis1=1, axis2=2) + ~kept
        inverse_scale[:, :width], log_scale[:, :width] = 1 / scales, np.log(scales) * kept
        scale[:, :width], counted[:, :width] = scales, kept
        self._models = lines.reshape(count, -1)
        # For each vector of whitened coordinates, the columns that it needs. The last reads all, so
        # that infinity always shows.
        used = (
            lines[:, width + 1 : 2 * width + 1].reshape(count, width, -1, _LANES).any(axis=(0, 3))
        )
        self._reach = width - np.flipud(used)[:, : -(-width // _LANES)].argmax(axis=0)
        self._reach[-1] = width

    def measure(
        self,
        values: Floats,
        origins: Floats,
        out: Floats,
        filled: Floats | None,
        drivers: Floats | None,
        uncertainty: tuple[Floats, Floats] | None,
    ) -> bool:
        """See `Marginals.measure`. This may raise `NotCompiled`.

        All arrays are float64, and all but the `values` are contiguous.
        """
        line, count = self._line, len(origins)
        height = min(max(_TILE_CELLS // line, _FEWEST_ROWS), len(values))
        room = np.empty((height + count + 3 * _LANES + (line + 1) * _LANES // 2 + 1) * line)
        places = np.empty((height + _LANES + 2) * line + height, np.intp)
        filled = _NO_ROWS if filled is None else filled
        drivers = _NO_ROWS if drivers is None else drivers
        results = out, filled, drivers, *(uncertainty or (_NO_WEIGHTS, _NO_ROWS))
        arrays = values, origins, self._models, self._reach, room, places, *results
        if (layout := values.flags.c_contiguous) not in _by_layout:
            _by_layout[layout] = _measure.linked((*arrays, line, height), [])
        return _by_layout[layout].run(*map(id, arrays), line, height)
