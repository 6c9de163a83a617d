"""Which column is behind a row's distance: the one without which D² drops most."""

import numpy as np

from mahalo.model.incomplete import needs_own_marginal, patterns, patterns_by_size, score_observed
from mahalo.model.shapes import Shape
from mahalo.rows import Table, kernels, parallel
from mahalo.rows.affine import Affine
from mahalo.rows.arrays import Floats, Indices, any_in_row, first_largest

_WIDE = 48


class Predictor:
    """Predicts each column from the others."""

    def __init__(self, origin: Floats, shape: Shape) -> None:
        self.origin, self.shape = origin, shape
        self.scale = np.sqrt(np.where(shape.variances > 0, shape.variances, 1.0))
        with parallel.algebra(len(origin)):
            whitener = shape.whitener * self.scale
            self.precision = whitener.T @ whitener
        self.errors = _errors(self.precision.diagonal())
        # To each cell's gap from its prediction, in that gap's own deviations.
        matrix = self.precision * self.errors[:, None] / self.scale
        self.surprise = Affine(origin, matrix, cancellation=shape.cancellation)

    def drivers(self, block: Table) -> tuple[Indices, Floats]:
        """For host rows: the most surprising column, and its cell's gap from the prediction."""
        narrow, rows = block.width < _WIDE, np.arange(block.count)
        dtype = self.surprise.working_type(block.values)
        surprises = np.empty((block.count, block.width), dtype, "F" if narrow else "C")
        finite = kernels.project(self.surprise, block, surprises)
        sizes = np.abs(surprises)
        columns = first_largest(sizes.T) if narrow else sizes.argmax(axis=1)
        gaps = surprises[rows, columns] * (self.errors * self.scale)[columns]
        if not finite:
            odd = np.flatnonzero(any_in_row(~np.isfinite(sizes)))
            columns[odd], gaps[odd] = self._with_gaps(block.take(odd).to_host() - self.origin)
        return columns, gaps

    def _with_gaps(self, deviations: Floats) -> tuple[Indices, Floats]:
        missing = np.isnan(deviations)
        columns, gaps = np.zeros(len(missing), np.intp), np.zeros(len(missing))
        special = needs_own_marginal(self.shape, missing)
        columns[~special], gaps[~special] = self._discounted(deviations[~special])
        for rows, absent in patterns(missing, np.flatnonzero(special & ~missing.all(axis=1))):
            present = np.flatnonzero(~absent)
            marginal = Predictor(np.zeros(len(present)), self.shape.marginal(present))
            found, gaps[rows] = marginal.drivers(Table(deviations[np.ix_(rows, present)]))
            columns[rows] = present[found]
        return columns, gaps

    def _discounted(self, deviations: Floats) -> tuple[Indices, Floats]:
        certainty = np.tile(self.precision.diagonal(), (len(deviations), 1))
        self._discount(certainty, np.isnan(deviations))
        errors, filled = _errors(certainty), score_observed(self.shape, deviations).filled
        surprises = filled / self.scale @ self.precision * errors
        columns = np.abs(surprises).argmax(axis=1)
        return columns, (surprises * errors * self.scale)[np.arange(len(columns)), columns]

    def _discount(self, certainty: Floats, missing: np.ndarray) -> None:
        """With some cells missing, the others predict each other less well."""
        kept = self.shape.kept
        for rows, holes in patterns_by_size(missing[:, kept]):
            if holes.size:
                links = self.precision[kept[holes]]
                inner = np.take_along_axis(links, kept[holes][:, None, :], axis=2)
                certainty[rows] -= (links * np.linalg.solve(inner, links)).sum(axis=1)
        certainty[missing] = 0.0


def _errors(certainty: Floats) -> Floats:
    """The deviation of each prediction's error, or 0 for a cell that is not measured."""
    return np.asarray(np.where(certainty > 0, certainty, np.inf) ** -0.5)
