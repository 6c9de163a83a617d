"""Covariances from the numbers that a caller passes by hand."""

import numpy as np

from mahalo import checks
from mahalo.covariance.base import Covariance
from mahalo.covariance.diagonal import Diagonal
from mahalo.covariance.full import Full
from mahalo.covariance.spherical import Spherical
from mahalo.errors import DataError
from mahalo.rows.arrays import Floats


def from_numbers(mean: object, covariance: object) -> tuple[Floats, Covariance]:
    """A mean with one variance, a variance for each column, or a matrix."""
    centre, second, accuracy = checks.mean_and_covariance(mean, covariance)
    exact = np.zeros(len(centre))
    if second.ndim < 2:
        return centre, (Diagonal if second.ndim else Spherical)(exact + second, exact)
    full = Full(second, exact, accuracy=accuracy)
    if full.support:
        # The factor leaves out negative directions along with empty ones, so see what it left.
        root, deviations = full.colour(np.eye(full.rank)), np.sqrt(full.variances)
        allowed = np.outer(deviations, deviations) * max(1e-5, accuracy**0.5)
        if (np.abs(second - root.T @ root) > allowed).any():
            raise DataError(
                "The covariance matrix has a negative eigenvalue, so no data can have it. "
                "Was it rounded, or computed from different rows for each pair of columns?"
            )
    return centre, full


def from_basis(origin: object, vectors: object) -> tuple[Floats, Covariance, Floats]:
    """An origin, the covariance in which some vectors are orthonormal, and those vectors."""
    basis = checks.finite_array(vectors, "basis")
    if basis.ndim != 2 or basis.shape[0] != basis.shape[1]:
        raise DataError(f"A basis is d vectors of d numbers, not an array of shape {basis.shape}.")
    point = checks.finite_array(origin, "origin")
    centre, covariance = from_numbers(
        point if point.ndim else np.full(len(basis), point), basis @ basis.T
    )
    if covariance.support:
        raise DataError(
            f"These {len(basis)} vectors span only {covariance.rank} dimensions, so they are no "
            "basis. For a degenerate Gaussian, pass Gaussian(origin, vectors @ vectors.T)."
        )
    return centre, covariance, basis
