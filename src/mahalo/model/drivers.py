"""Which column is behind a row's distance: the one without which D² drops most."""

import numpy as np

from mahalo.covariance import Covariance
from mahalo.covariance.conditionals import needs_own_marginal, patterns, patterns_by_size
from mahalo.rows import Table, threads
from mahalo.rows.arrays import Floats, Indices, Mask, any_in_row, first_largest
from mahalo.rows.kernels.maps import AffineMap

_WIDE = 48


class Predictor:
    """Predicts each column from the others. A cell's residual is its gap from that prediction."""

    def __init__(self, origin: Floats, covariance: Covariance) -> None:
        self._origin, self._covariance, self._scale = origin, covariance, covariance.deviations
        with threads.algebra(len(origin)):
            self._precision = covariance.inverse_correlation
        self._errors = _residual_deviations(self._precision.diagonal())
        matrix = self._precision * self._errors[:, None] / self._scale
        self._standard_residuals = AffineMap(origin, matrix, None, covariance.cancellation)

    def drivers(self, block: Table) -> tuple[Indices, Floats]:
        """For host rows: the column whose residual is the most deviations, and that residual."""
        narrow, rows = block.width < _WIDE, np.arange(block.count)
        dtype = self._standard_residuals.working_type(block.values)
        standard = np.empty((block.count, block.width), dtype, "F" if narrow else "C")
        finite = self._standard_residuals.project(block, standard)
        sizes = np.abs(standard)
        columns = first_largest(sizes.T) if narrow else sizes.argmax(axis=1)
        residuals = standard[rows, columns] * (self._errors * self._scale)[columns]
        if not finite:
            odd = np.flatnonzero(any_in_row(~np.isfinite(sizes)))
            deviations = block.take(odd).to_host() - self._origin
            columns[odd], residuals[odd] = self._of_incomplete_rows(deviations)
        return columns, residuals

    def _of_incomplete_rows(self, deviations: Floats) -> tuple[Indices, Floats]:
        missing = np.isnan(deviations)
        columns, residuals = np.zeros(len(missing), np.intp), np.zeros(len(missing))
        special = needs_own_marginal(self._covariance, missing)
        columns[~special], residuals[~special] = self._from_whole_inverse(deviations[~special])
        for rows, absent in patterns(missing, np.flatnonzero(special & ~missing.all(axis=1))):
            present = np.flatnonzero(~absent)
            marginal = Predictor(np.zeros(len(present)), self._covariance.marginal(present))
            found, residuals[rows] = marginal.drivers(Table(deviations[np.ix_(rows, present)]))
            columns[rows] = present[found]
        return columns, residuals

    def _from_whole_inverse(self, deviations: Floats) -> tuple[Indices, Floats]:
        errors = _residual_deviations(self._marginal_precisions(np.isnan(deviations)))
        filled = self._covariance.observed(deviations).filled
        standard = filled / self._scale @ self._precision * errors
        columns = np.abs(standard).argmax(axis=1)
        return columns, (standard * errors * self._scale)[np.arange(len(columns)), columns]

    def _marginal_precisions(self, missing: Mask) -> Floats:
        """For each row, the diagonal of the inverse correlations of its observed columns."""
        precisions = np.tile(self._precision.diagonal(), (len(missing), 1))
        kept = self._covariance.kept
        for rows, holes in patterns_by_size(missing[:, kept]):
            if holes.size:
                links = self._precision[kept[holes]]
                inner = np.take_along_axis(links, kept[holes][:, None, :], axis=2)
                precisions[rows] -= (links * np.linalg.solve(inner, links)).sum(axis=1)
        precisions[missing] = 0.0
        return precisions


def _residual_deviations(precisions: Floats) -> Floats:
    """0 for a cell that is not measured."""
    return np.asarray(np.where(precisions > 0, precisions, np.inf) ** -0.5)
