"""The leading eigenvectors of a matrix that is known only by its products with a few vectors."""

from collections.abc import Callable

import numpy as np

from mahalo.rows.arrays import Floats

# Up to this size, one product with the identity costs no more than the search.
_SMALL = 256
_SPARE = 10
# Past the most, the axes that are still unsettled are so nearly equal that any of them will do.
_FEWEST_PRODUCTS, _MOST_PRODUCTS = 4, 12
# Past this size products are dear, so the search gives up on them sooner, unless it finds more.
_LARGE, _MOST_DEAR_PRODUCTS = 4096, 6
_SETTLED = 1e-7


def leading_eigenpairs(
    times: Callable[[Floats], Floats], size: int, wanted: Callable[[Floats, Floats], int]
) -> tuple[Floats, Floats]:
    """Eigenvalues, descending, and their vectors, by block Lanczos with thick restarts.

    The matrix is positive semi-definite. `wanted` says how many to find, given estimates of the
    leading pairs: first none, and then ever better ones.
    """
    basis: Floats = np.empty((size, 0))
    images, block = basis, wanted(np.empty(0), basis) + _SPARE
    fresh = np.random.default_rng(0).standard_normal((size, min(block, size)))
    for products in range(1, _MOST_PRODUCTS + 1):
        if whole := size <= max(_SMALL, 3 * block):
            basis, images = np.eye(size), times(np.eye(size))
        else:
            # Twice, as what is left of a vector that has settled is mere rounding.
            for _ in range(2):
                fresh = np.linalg.qr(fresh - basis @ (basis.T @ fresh))[0]
            basis, images = np.hstack([basis, fresh]), np.hstack([images, times(fresh)])
        values, turn = np.linalg.eigh(basis.T @ images)
        values, turn = np.maximum(values[::-1], 0.0), turn[:, ::-1].copy()
        basis = basis @ turn
        count = wanted(values, basis)
        steady, block = block == count + _SPARE, count + _SPARE
        basis, images = basis[:, : 2 * block], images @ turn[:, : 2 * block]
        fresh = images[:, :block] - basis[:, :block] * values[:block]
        errors = np.linalg.norm(fresh[:, :count], axis=0)
        settled = products >= _FEWEST_PRODUCTS and (errors <= _SETTLED * values[:count]).all()
        if whole or settled or (size > _LARGE and steady and products >= _MOST_DEAR_PRODUCTS):
            break
    return values[:count], basis[:, :count]
