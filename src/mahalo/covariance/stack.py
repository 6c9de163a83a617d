"""Many Gaussians of the same few columns, factored and applied all at once."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from mahalo.linalg.triangles import invert_lower
from mahalo.rows import Table, threads
from mahalo.rows.arrays import Floats, Indices, Mask
from mahalo.rows.kernels.dispatch import SMALL_CELLS
from mahalo.rows.kernels.maps import AffineMap

# No direction is thinner than this part of the columns' variances, so that all can be factored.
THINNEST = 1e-12
_CACHED_CELLS = 1 << 16
# From this many columns, the kernels' saving of half of each matrix outweighs a call for each.
_WIDE = 48


@dataclass(frozen=True, eq=False)
class Stack(ABC):
    """k Gaussians of full rank. Every array holds one entry for each, along its first axis.

    `covariances` are matrices or variances, as the family's sums are. Rows are float64, on the
    host, and near enough to the origin that subtracting a mean after whitening loses nothing.
    """

    means: Floats
    covariances: Floats
    whiteners: Floats
    log_dets: Floats

    @classmethod
    @abstractmethod
    def of(cls, means: Floats, covariances: Floats, floor: Floats) -> Self:
        """Factor the covariances, each first raised so that it is nowhere under diag(floor)."""

    @property
    @abstractmethod
    def precisions(self) -> Floats:
        """Each Σ⁻¹, in the form of the `covariances`."""

    @functools.cached_property
    def precisions_by_cell(self) -> Floats:
        """The `precisions`, with the Gaussians along the last axis."""
        return np.ascontiguousarray(self.precisions.T)

    @functools.cached_property
    def weighted_means(self) -> Floats:
        """Each Σ⁻¹ mean, of shape (d, k)."""
        form = "ijk,kj->ik" if self.covariances.ndim == 3 else "ik,ki->ik"
        return np.ascontiguousarray(np.einsum(form, self.precisions_by_cell, self.means))

    @abstractmethod
    def whiten(self, points: Floats) -> Floats:
        """n rows in the coordinates of each Gaussian, of shape (k, d, n)."""

    def squared_distances(self, points: Floats) -> Floats:
        """From each mean to each of n rows, of shape (k, n)."""
        out = np.empty((len(self), len(points)), self.means.dtype)
        if points.shape[1] >= _WIDE or (len(self) == 1 and points.size >= SMALL_CELLS):
            table = Table(points)
            for mean, whitener, row in zip(self.means, self.whiteners, out, strict=True):
                row[...] = table.fill(AffineMap(mean, whitener).squared_norms)
            return out
        for span in (spans := threads.spans(len(self), _CACHED_CELLS // max(points.size, 1))):
            whitened = (self[span] if len(spans) > 1 else self).whiten(points)
            np.einsum("kdn,kdn->kn", whitened, whitened, out=out[span])
        return out

    def mean_squares(self, seconds: Floats) -> Floats:
        """Each tr Σ⁻¹S, in a form that does not cancel where Σ is S and nearly singular."""
        excess = self.precisions * (seconds - self.covariances)
        return np.asarray(self.means.shape[1] + excess.reshape(len(self), -1).sum(axis=1))

    @abstractmethod
    def traces(self, variances: Floats) -> Floats:
        """Each tr Σ⁻¹ diag(variances), where these have one row for each Gaussian."""

    def __len__(self) -> int:
        return len(self.means)

    def __getitem__(self, which: Indices | Mask | slice) -> Self:
        return type(self)(
            self.means[which], self.covariances[which], self.whiteners[which], self.log_dets[which]
        )

    @classmethod
    def joined(cls, stacks: Sequence[Self]) -> Self:
        fields = ((s.means, s.covariances, s.whiteners, s.log_dets) for s in stacks)
        return type(stacks[0])(*map(np.concatenate, zip(*fields, strict=True)))


class DiagonalStack(Stack):
    @classmethod
    def of(cls, means: Floats, covariances: Floats, floor: Floats) -> Self:
        variances = np.maximum(covariances, floor)
        return cls(means, variances, variances**-0.5, np.log(variances).sum(axis=1))

    @property
    def precisions(self) -> Floats:
        return 1 / self.covariances

    def traces(self, variances: Floats) -> Floats:
        return np.asarray((variances / self.covariances).sum(axis=1))

    def whiten(self, points: Floats) -> Floats:
        whitened = np.subtract(points.T, self.means[:, :, None], order="C")
        whitened *= self.whiteners[:, :, None]
        return whitened


class FullStack(Stack):
    @classmethod
    def of(cls, means: Floats, covariances: Floats, floor: Floats) -> Self:
        floors = np.maximum(floor, THINNEST * diagonals(covariances))
        try:
            stack = cls._factored(means, covariances)
            # If the floor, once whitened, has a trace under 1, it is under Σ in every direction.
            if stack.traces(floors).max() < 1:
                return stack
        except np.linalg.LinAlgError:
            pass
        return cls._factored(means, _raised(covariances, floors))

    @classmethod
    def _factored(cls, means: Floats, covariances: Floats) -> Self:
        roots = np.linalg.cholesky(covariances)
        return cls(means, covariances, invert_lower(roots), 2 * np.log(diagonals(roots)).sum(1))

    @functools.cached_property
    def precisions(self) -> Floats:
        return self.whiteners.mT @ self.whiteners

    def traces(self, variances: Floats) -> Floats:
        return np.asarray(np.einsum("kj,kj->k", self._column_squares, variances))

    @functools.cached_property
    def _column_squares(self) -> Floats:
        return np.asarray(np.einsum("kij,kij->kj", self.whiteners, self.whiteners))

    def whiten(self, points: Floats) -> Floats:
        count, width = self.means.shape
        whitened = (self.whiteners.reshape(-1, width) @ points.T).reshape(count, width, len(points))
        whitened -= self.whiteners @ self.means[:, :, None]
        return whitened


def diagonals(matrices: Floats) -> Floats:
    return matrices.diagonal(axis1=1, axis2=2)


def _raised(covariances: Floats, floors: Floats) -> Floats:
    """Raise each eigenvalue β to 1, in units where the floor is 1.

    They are found through 1 / (β + 1), as the small ones would drown beside the large.
    """
    padded = covariances + floors[:, :, None] * np.eye(floors.shape[1])
    deviations, units = np.sqrt(diagonals(padded)), np.sqrt(floors)
    ratios = units / deviations
    inverses = np.linalg.inv(padded / deviations[:, :, None] / deviations[:, None])
    inverses *= ratios[:, :, None] * ratios[:, None]
    thin = np.abs(inverses).sum(axis=2).max(axis=1) > 0.5
    values, axes = np.linalg.eigh(inverses[thin])
    axes *= units[thin, :, None] * np.sqrt(2 - 1 / np.maximum(values, 0.5))[:, None]
    raised = covariances.copy()
    raised[thin] += axes @ axes.mT
    return raised
