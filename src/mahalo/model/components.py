"""Several Gaussians with their shares, scored together on a block of rows."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mahalo.model.gaussian import Gaussian
from mahalo.model.laws import CHI_SQUARED, Law
from mahalo.persistence import saved_as
from mahalo.rows import Table
from mahalo.rows.arrays import DOUBLE, Array, Floats, put, to_host
from mahalo.rows.kernels.maps import AffineMap, RowMap

# Past this many deviations, only a row's direction decides which component is least unlikely.
_HORIZON = 1e15
# With means farther apart than this, linear scores would be small differences of large terms.
_MOST_LINEAR_DEVIATIONS = 300


@saved_as("components")
@dataclass(frozen=True, eq=False)
class Components:
    """The `gaussians` have the same columns and support. Each has a law for its density."""

    gaussians: tuple[Gaussian, ...]
    shares: Floats
    laws: tuple[Law, ...]

    def __len__(self) -> int:
        return len(self.gaussians)

    def log_densities(self, block: Table) -> Array:
        """ln(share × density), with a row for each component and a column for each table row."""
        scores = self._room(block)
        for index, (gaussian, law) in enumerate(zip(self.gaussians, self.laws, strict=True)):
            log_share = float(np.log(self.shares[index]))
            gaussian._scorer.log_densities(block, scores[index, ...], log_share, law)
        return scores

    def log_odds(self, block: Table) -> Array:
        """`log_densities` up to a constant for each row, whose best is finite even if it is far.

        An empty row gets the shares.
        """
        if self._linear:
            scores = self._room(block)
            if self._linear.project(block, scores.T):
                return scores
        scores = self.log_densities(block)
        likeliest = int(self.shares.argmax())
        if math.isfinite(block.xp.sum(scores[likeliest, ...])):
            return scores
        odd = to_host(~block.xp.isfinite(block.xp.max(scores, axis=0)))
        centre = self.gaussians[likeliest]
        steps = block.take(odd).to_host() - centre.mean
        deviations = np.sqrt(centre._covariance.variances)
        steps *= deviations > 0
        steps /= np.fmax.reduce(np.abs(steps), axis=1, keepdims=True)
        steps *= _HORIZON / np.fmax.reduce(np.abs(steps) / deviations, axis=1, keepdims=True)
        pulled = self.log_densities(Table(centre.mean + steps)).T
        put(scores.T, odd, np.where(np.isnan(pulled), np.log(self.shares), pulled))
        return scores

    def _room(self, block: Table) -> Array:
        like = block.block(slice(0, 0)).empty(dtype=DOUBLE)
        return block.xp.empty((len(self), block.count), dtype=like.dtype, device=like.device)

    @cached_property
    def _linear(self) -> RowMap | None:
        """Gaussians that share a covariance have log-odds that are linear in the row."""
        covariance = self.gaussians[0]._covariance
        shared = all(g._covariance is covariance and not g._warps for g in self.gaussians)
        if not (shared and self.shares.all() and set(self.laws) == {CHI_SQUARED}):
            return None
        means = np.array([gaussian.mean for gaussian in self.gaussians])
        centre = means.mean(axis=0)
        squared = covariance.squared_norms(means - centre)
        if squared.max() > _MOST_LINEAR_DEVIATIONS**2:
            return None
        slopes = covariance.solve(means - centre)
        return AffineMap(centre, slopes, np.log(self.shares) - squared / 2, math.inf)
