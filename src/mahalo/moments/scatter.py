"""Second moments in the form that a family is fitted to, even if too many to hold as a matrix."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mahalo.rows import Rows, Table
from mahalo.rows.arrays import DOUBLE, Floats, to_device, to_host
from mahalo.rows.kernels.maps import by_parts


@dataclass(frozen=True)
class Scatter:
    """A covariance S with so many degrees of `freedom`: the rows, less the means taken from them.

    `second` is S or its diagonal. With the diagonal, `products` may give S times a matrix.
    A `root` R, with S = RRᵀ, is given where it holds more than S can.
    """

    second: Floats
    freedom: float = np.inf
    products: Callable[[Floats], Floats] | None = None
    root: Floats | None = None

    @property
    def variances(self) -> Floats:
        return self.second if self.second.ndim == 1 else self.second.diagonal()

    def times(self, matrix: Floats) -> Floats:
        return self.products(matrix) if self.products else self.second @ matrix

    def __mul__(self, factor: float | Floats) -> "Scatter":
        products, common = self.products, np.min(factor)
        return Scatter(
            self.second * factor,
            self.freedom,
            (lambda matrix: common * products(matrix)) if products else None,
            None if self.root is None else self.root * common**0.5,
        )


def covariance_times(rows: Rows, origin: Floats, matrix: Floats) -> Floats:
    """S @ matrix, for the second moments S of complete rows about an origin, in one pass."""

    def of_block(block: Table) -> tuple[Floats, float]:
        xp, there, middle = (
            block.xp,
            to_device(matrix, block.values),
            to_device(origin, block.values),
        )
        total = xp.zeros(matrix.T.shape, dtype=there.dtype, device=there.device)
        for _, part in by_parts(block):
            cells = np.asarray(part.values) if xp is np else xp.astype(part.values, there.dtype)
            centred = cells - middle
            scores = centred @ there
            if part.weights is not None:
                scores *= xp.astype(part.weights, scores.dtype)[:, None]
            total += scores.T @ centred
        weight = block.count if block.weights is None else xp.sum(block.weights)
        return to_host(total).T.astype(DOUBLE), float(weight)

    total, weight = rows.reduce(lambda table: table.fold(of_block, _both, 512), _both)
    return total / weight


def _both(first: tuple[Floats, float], second: tuple[Floats, float]) -> tuple[Floats, float]:
    return first[0] + second[0], first[1] + second[1]
