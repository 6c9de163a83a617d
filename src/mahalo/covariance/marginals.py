"""Measure rows on their observed cells, under one covariance or several.

The best guess for the missing cells makes the row's distance smallest, and that smallest distance
is the marginal's. It takes a solve only as large as the number of missing cells, in their block of
the precision matrix. The completed row is then whitened like any other, which keeps its digits.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mahalo.covariance.holes import Holes, inverted_blocks
from mahalo.rows import threads
from mahalo.rows.arrays import DOUBLE, Floats, Indices, Mask
from mahalo.rows.kernels import account

if TYPE_CHECKING:
    from mahalo.rows.kernels.compiled.marginals import PackedGaussians

# The seconds that the compiled loop saves on a call, and on a cell under one Gaussian.
_SAVED_ON_CALL, _SAVED_ON_CELL = 1e-4, 1.5e-8
_WIDEST_COMPILED = 1024
_BATCH_CELLS = 1 << 17


class Measured(NamedTuple):
    """The rows' `ranks`; and with a row for each Gaussian, their D² and their marginals' ln det.

    They are `sound` if no row is empty, or has a distance that is not finite.
    """

    ranks: Floats
    squared: Floats
    log_dets: Floats
    sound: bool


class Marginals:
    """k covariances that have the same `kept` columns. Rows are float64, on the host.

    For rows that are divided by the `scales`, each of the `whiteners` has a line for each column.
    """

    def __init__(self, whiteners: Floats, scales: Floats, log_dets: Floats, kept: Mask) -> None:
        self._whiteners, self._scales, self._log_dets, self._kept = (
            whiteners,
            scales,
            log_dets,
            kept,
        )

    @classmethod
    def joined(cls, parts: "Sequence[Marginals]") -> "Marginals":
        fields = ((each._whiteners, each._scales, each._log_dets) for each in parts)
        whiteners, scales, log_dets = map(np.concatenate, zip(*fields, strict=True))
        return cls(whiteners, scales, log_dets, parts[0]._kept)

    def measure(
        self,
        values: Floats,
        origins: Floats,
        densities: bool = False,
        filled: Floats | None = None,
        drivers: Floats | None = None,
        uncertainty: tuple[Floats, Floats] | None = None,
    ) -> Measured:
        """Log-determinants are found only for `densities`. The rest is for a single Gaussian,
        and is written to new float64 arrays that the caller gives.

        `filled` gets the rows' deviations, with the expected value in each missing cell. `drivers`
        gets the column that is most deviations from what the others predict, and that gap.
        `uncertainty` goes with `filled`: it is a weight for each row, and a d×d matrix. To that is
        added the weighted sum of the missing cells' covariance, given the observed ones.
        """
        (count, width), own = origins.shape, None
        values, origins = np.asarray(values, DOUBLE), np.ascontiguousarray(origins, DOUBLE)
        out = np.empty((1 + count * (1 + densities), len(values)))
        if uncertainty:
            own = np.ascontiguousarray(uncertainty[0], DOUBLE), np.zeros((width, width))
        try:
            saving = _SAVED_ON_CALL + _SAVED_ON_CELL * count * values.size
            if not (width <= _WIDEST_COMPILED and len(values) and account.is_repaid(saving)):
                raise account.NotCompiled
            sound = self._packed.measure(values, origins, out, filled, drivers, own)
        except account.NotCompiled:
            sound = True
            for span in threads.spans(len(values), max(_BATCH_CELLS // (count * width), 64)):
                parts = (None if each is None else each[span] for each in (filled, drivers))
                share = own and (own[0][span], own[1])
                sound &= self._measure(
                    values[span], origins, out[:, span], *parts, uncertainty=share
                )
        if uncertainty and own:
            scales = self._scales[0] * self._kept
            uncertainty[1][...] += own[1] * scales * scales[:, None]
        if densities:
            out[1 + count :] += self._log_dets[:, None]
        return Measured(out[0], out[1 : 1 + count], out[1 + count :], sound)

    @np.errstate(all="ignore")
    def _measure(
        self,
        values: Floats,
        origins: Floats,
        out: Floats,
        filled: Floats | None = None,
        drivers: Floats | None = None,
        *,
        uncertainty: tuple[Floats, Floats] | None,
    ) -> bool:
        """The portable form. `out` gets the ranks, each D², and any changes of ln det."""
        (count, width), holes = origins.shape, Holes(np.isnan(values))
        points = (values - origins[:, None]) / self._scales[:, None]
        points[:, holes.rows, holes.columns] = 0.0
        precisions, out[1 + count :] = self._precisions, 0.0
        out[0] = self._kept.sum() - holes.missing @ self._kept.astype(float)
        if holes:
            pulls = (points @ precisions)[:, holes.rows, holes.columns].T
        if drivers is not None:
            diagonals = np.tile(precisions[0].diagonal(), (len(values), 1))
        for rows, patterns, which, cells in holes.batches:
            inverses, log_dets = inverted_blocks(self._by_cell, patterns)
            own, columns = inverses.take(which, axis=2), patterns[:, which]
            guesses = np.einsum("abnk,bnk->kan", own, pulls[cells].reshape(-1, len(rows), count))
            points[:, rows, columns] = -guesses
            if len(out) > 1 + count:
                logs = (np.log(self._scales) * self._kept)[:, patterns].sum(axis=1)
                out[1 + count :, rows] = (log_dets.T - 2 * logs)[:, which]
            if uncertainty:
                places, terms = (
                    columns[:, None] * width + columns,
                    own[..., 0] * uncertainty[0][rows],
                )
                sums = np.bincount(places.ravel(), terms.ravel(), width**2)
                uncertainty[1][...] += sums.reshape(width, width)
            if drivers is not None:
                links = precisions[0, patterns.T]
                diagonals[rows] -= (inverses[..., 0].T @ links * links).sum(axis=1)[which]
        whitened = points @ self._whiteners
        np.vecdot(whitened, whitened, out=out[1 : 1 + count])
        if filled is not None:
            filled[...] = np.where(holes.missing, points[0] * self._scales, values - origins)
        if drivers is not None:
            pulls = points[0] @ precisions[0]
            gaps = np.where((diagonals > 0) & ~holes.missing, pulls / diagonals, 0.0)
            worst: Indices = (gaps * pulls).argmax(axis=1)
            drivers[:, 0] = worst
            drivers[:, 1] = gaps[np.arange(len(worst)), worst] * self._scales[0, worst]
        return bool(np.isfinite(out[1 : 1 + count]).all() and holes.counts.max() < width)

    @cached_property
    def _precisions(self) -> Floats:
        return self._whiteners @ self._whiteners.mT

    @cached_property
    def _by_cell(self) -> Floats:
        """A hole in a column that is not kept stands alone, with a precision of 1."""
        return np.ascontiguousarray((self._precisions + np.diag(~self._kept)).T)

    @cached_property
    def _packed(self) -> "PackedGaussians":
        from mahalo.rows.kernels.compiled.marginals import PackedGaussians

        return PackedGaussians(self._precisions, self._whiteners, self._scales, self._kept)

    def __reduce__(self) -> tuple[object, ...]:
        """The compiled layout suits only this processor."""
        return Marginals, (self._whiteners, self._scales, self._log_dets, self._kept)
