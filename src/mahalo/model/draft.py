"""Choose among components in float32, which is twice as fast, wherever that leaves no doubt."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mahalo.covariance import Full
from mahalo.model.gaussian import Gaussian
from mahalo.rows import Table
from mahalo.rows.arrays import SINGLE, Floats, Indices, first_largest

# With fewer components × columns², rounding the rows costs what is saved.
_LEAST_WORK = 5000
# The relative error of a D² that is allowed for, before cancellation; and the most after it.
_ERROR, _MOST_ERROR = 16 * float(np.finfo(SINGLE).eps), 1e-3


@dataclass(frozen=True)
class Draft:
    """The `gaussians` describe rows less the `centre`, so that offsets cost no digits.

    A score is at most `top`. Its error is under `error` times its distance from there, plus `unit`.
    """

    gaussians: tuple[Gaussian, ...]
    centre: Floats
    error: float
    top: float
    unit: float

    @classmethod
    def of(
        cls, gaussians: Sequence[Gaussian], slopes: Floats, intercepts: Floats
    ) -> "Draft | None":
        """For scores of `slopes` × D² + `intercepts`. None if float32 would not pay, or suffice."""
        width, shapes = len(gaussians[0].mean), [gaussian._covariance for gaussian in gaussians]
        if len(shapes) * width**2 < _LEAST_WORK or not isinstance(shapes[0], Full):
            return None
        centre = np.median([gaussian.mean for gaussian in gaussians], axis=0)
        error = _ERROR * max(
            shape.cancellation * (1 + np.abs((g.mean - centre) / shape.deviations).max())
            for g, shape in zip(gaussians, shapes, strict=True)
        )
        if error > _MOST_ERROR:
            return None
        moved = tuple(g._with(replace(g._coordinates, origin=g.mean - centre)) for g in gaussians)
        types = {g._scorer.whitening.working_type(np.empty(0, SINGLE)) for g in moved}
        if types != {SINGLE}:
            return None
        return cls(moved, centre, error, intercepts.max(), -slopes.min() * width)

    def rounded(self, block: Table) -> Table | None:
        """Host rows less the centre, in float32. None if a cell is missing, or too large."""
        cells = np.subtract(
            np.asarray(block.values), self.centre, out=block.empty(block.width, SINGLE)
        )
        return Table(cells) if math.isfinite(cells.sum()) else None

    def choose(self, scores: Floats) -> tuple[Indices, Indices]:
        """Each row's best component, and the rows in which another comes too close to tell."""
        best = scores.max(axis=0)
        rivals = scores >= best - 2 * self.error * (self.top - best + self.unit)
        return first_largest(rivals), np.flatnonzero(rivals.sum(axis=0, dtype=np.int32) != 1)
