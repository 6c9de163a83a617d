"""Triangular factors and their inverses.

SciPy's are twice as fast as NumPy's, but take longer to load than a narrow fit takes to run.
"""

import sys

import numpy as np

from mahalo.rows.arrays import Floats

# Above these sizes SciPy is used: if it is loaded already, and at the cost of loading it.
_WIDEST_NUMPY, _WIDEST_UNLOADED = 96, 1500
_DIRECT_INVERSE = 32
_MANY = 8


def _scipy_pays(size: int) -> bool:
    return size > (_WIDEST_NUMPY if "scipy.linalg" in sys.modules else _WIDEST_UNLOADED)


def cholesky(matrix: Floats) -> Floats | None:
    """The lower factor of a symmetric matrix, or None if that is not positive definite."""
    # The transpose is the same matrix, in the order that LAPACK reads.
    if _scipy_pays(len(matrix)):
        from scipy.linalg.lapack import dpotrf

        upper, failed = dpotrf(matrix.T)
        return None if failed else np.asarray(upper.T)
    try:
        return np.linalg.cholesky(matrix.T)
    except np.linalg.LinAlgError:
        return None


def invert_lower(lower: Floats) -> Floats:
    """Invert a lower triangular matrix, or a stack of them."""
    size = lower.shape[-1]
    if lower.ndim == 3 and size <= _DIRECT_INVERSE and len(lower) >= _MANY * size:
        return _substituted(lower)
    if size <= _DIRECT_INVERSE:
        # An upper triangle needs no row exchanges, so this is plain back substitution.
        return np.linalg.inv(lower.mT).mT
    if _scipy_pays(size):
        from scipy.linalg.lapack import dtrtri

        if lower.ndim == 2:
            return np.asarray(dtrtri(lower.T)[0].T)
        return np.array([invert_lower(each) for each in lower])
    half = size // 2
    inverse = np.zeros_like(lower)
    first = inverse[..., :half, :half] = invert_lower(lower[..., :half, :half])
    second = inverse[..., half:, half:] = invert_lower(lower[..., half:, half:])
    inverse[..., half:, :half] = -(second @ lower[..., half:, :half]) @ first
    return inverse


def _substituted(lower: Floats) -> Floats:
    """Forward substitution across a stack, as LAPACK takes longer to call than to run on these."""
    entries = lower.transpose(1, 2, 0).copy()
    # Each row is written over by the inverse's, which needs only the inverse's rows above it.
    for row, own in enumerate(entries):
        own[row] = 1 / own[row]
        own[:row] = np.einsum("jk,jik->ik", own[:row] * -own[row], entries[:row, :row])
    return np.ascontiguousarray(entries.transpose(2, 0, 1))
