"""Which column is behind a row's distance: the one without which D² drops most."""

import numpy as np

from mahalo.covariance import Covariance
from mahalo.covariance.conditionals import fragile_columns, patterns
from mahalo.rows import Table, threads
from mahalo.rows.arrays import Floats, Indices, any_in_row, first_largest, one_in_each_row
from mahalo.rows.kernels.maps import AffineMap

_WIDE = 48
# In deviations of a residual.
_NEAR, _FAR = 100, 1e4


class Predictor:
    """Predicts each column from the others. A cell's residual is its gap from that prediction."""

    def __init__(self, origin: Floats, covariance: Covariance) -> None:
        self._origin, self._covariance, scale = origin, covariance, covariance.deviations
        with threads.algebra(len(origin)):
            precision = covariance.inverse_correlation
        # The residuals' deviations, which are 0 for a cell that is not measured.
        errors = np.where(precision.diagonal() > 0, precision.diagonal(), np.inf) ** -0.5
        matrix, self._errors = precision * errors[:, None] / scale, errors * scale
        self._standard_residuals = AffineMap(origin, matrix, None, covariance.cancellation)

    def drivers(self, block: Table, again: int = 10) -> tuple[Indices, Floats]:
        """For host rows: the column whose residual is the most deviations, and its prediction."""
        columns, residuals = self._residuals(block)
        expected = one_in_each_row(np.asarray(block.values), columns) - residuals
        errors = self._errors[columns]
        if again and np.count_nonzero(far := np.abs(residuals) > _FAR * errors):
            # So far a cell has rounded its prediction away. A nearer one has the same.
            nearer = block.take(rows := np.flatnonzero(far & np.isfinite(expected))).to_host()
            nearer[np.arange(len(rows)), columns[rows]] = expected[rows] + _NEAR * errors[rows]
            found, better = self.drivers(Table(nearer), again - 1)
            expected[rows] = np.where(found == columns[rows], better, expected[rows])
        return columns, expected

    def _residuals(self, block: Table) -> tuple[Indices, Floats]:
        if self._covariance.prefers_marginals and block.looks_gappy():
            return self._by_inverse(block.to_host())
        narrow = block.width < _WIDE
        dtype = self._standard_residuals.working_type(block.values)
        standard = np.empty((block.count, block.width), dtype, "F" if narrow else "C")
        finite = self._standard_residuals.project(block, standard)
        sizes = np.abs(standard)
        columns = first_largest(sizes.T) if narrow else sizes.argmax(axis=1)
        residuals = one_in_each_row(standard, columns) * self._errors[columns]
        if not finite:
            odd = np.flatnonzero(any_in_row(~np.isfinite(sizes)))
            columns[odd], residuals[odd] = self._of_incomplete_rows(block.take(odd).to_host())
        return columns, residuals

    def _of_incomplete_rows(self, cells: Floats) -> tuple[Indices, Floats]:
        if self._covariance.prefers_marginals:
            return self._by_inverse(cells)
        missing = np.isnan(cells)
        columns, residuals = np.zeros(len(missing), np.intp), np.zeros(len(missing))
        special = missing[:, fragile_columns(self._covariance)].any(axis=1)
        columns[~special], residuals[~special] = self._by_inverse(cells[~special])
        for rows, absent in patterns(missing, np.flatnonzero(special & ~missing.all(axis=1))):
            present = np.flatnonzero(~absent)
            marginal = Predictor(self._origin[present], self._covariance.marginal(present))
            found, residuals[rows] = marginal._residuals(Table(cells[np.ix_(rows, present)]))
            columns[rows] = present[found]
        return columns, residuals

    def _by_inverse(self, cells: Floats) -> tuple[Indices, Floats]:
        found = np.empty((len(cells), 2))
        self._covariance.marginals.measure(cells, self._origin[None], drivers=found)
        return found[:, 0].astype(np.intp), found[:, 1]
