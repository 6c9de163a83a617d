"""An affine map's numbers, in the forms that the kernels read."""

from collections.abc import Callable, Hashable
from typing import TypeVar, cast

import numpy as np

from mahalo.rows.arrays import DOUBLE, SINGLE, Array, DType, Floats, finest_type, is_foreign

T = TypeVar("T")

# Past this, float32 products would lose more than two of their seven digits.
_MOST_SINGLE_CANCELLATION = 100.0
_SINGLE_RANGE = 1e36


class Affine:
    """`x -> matrix @ (x - before) + after`, where a 1-D `matrix` stands for a diagonal one.

    `cancellation` is how many times larger than a typical result its terms can be. Maps with
    the same matrix can share the `layouts` that the kernels make of it.
    """

    def __init__(
        self,
        before: Floats,
        matrix: Floats,
        after: Floats | None,
        cancellation: float,
        layouts: dict[Hashable, object] | None,
    ) -> None:
        self.before, self.after, self.cancellation = before, after, cancellation
        self.matrix = matrix[0] if matrix.shape == (1, 1) else matrix
        self.mixes = self.matrix.ndim == 2
        self.layouts = {} if layouts is None else layouts
        self._prepared: dict[Hashable, object] = {}

    def working_type(self, values: Array) -> DType:
        """The type to multiply in: float32 only for such input, and only where it is enough."""
        # Other devices may be set to cut float32 products to 10 bits, but never float64 ones.
        if type(values) is not np.ndarray and is_foreign(values):
            return finest_type(values)
        if values.dtype.kind != "f" or values.dtype.itemsize > 4:
            return DOUBLE
        return SINGLE if self.prepared("single", self._single_is_enough) else DOUBLE

    def _single_is_enough(self) -> bool:
        return bool(
            self.cancellation <= _MOST_SINGLE_CANCELLATION
            and np.abs(self.before).max() < _SINGLE_RANGE
            and self.layout("in range", self._is_in_single_range)
        )

    def _is_in_single_range(self) -> bool:
        sizes = self.column_sizes[self.column_sizes > 0]
        return bool(np.all((sizes < _SINGLE_RANGE) & (sizes > 1 / _SINGLE_RANGE)))

    @property
    def column_sizes(self) -> Floats:
        """The largest factor that each input is multiplied by."""
        sizes: Floats = self.layout("sizes", lambda: np.abs(np.atleast_2d(self.matrix)).max(axis=0))
        return sizes

    def split_origin(self, dtype: DType) -> tuple[Floats, Floats]:
        """`before` as a sum of two vectors of this type, so that float32 loses none of it."""
        high = self.before.astype(dtype)
        return high, (self.before - high).astype(dtype)

    def reach(self, outputs: int) -> list[int]:
        """For each run of `outputs` matrix rows, how many leading columns it needs.

        A triangular matrix so costs half. The last run reads every column, so that a missing
        cell always shows in the result.
        """
        width = self.matrix.shape[1]
        last_used = width - (self.matrix[:, ::-1] != 0).argmax(axis=1)
        ends = np.maximum.reduceat(last_used, np.arange(0, len(last_used), outputs))
        return [*ends[:-1].tolist(), width]

    def prepared(self, key: Hashable, prepare: Callable[[], T]) -> T:
        """A kernel's own form of this map, made on first use."""
        return _remembered(self._prepared, key, prepare)

    def layout(self, key: Hashable, prepare: Callable[[], T]) -> T:
        """Likewise for what depends on the matrix alone."""
        return _remembered(self.layouts, key, prepare)

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_prepared": {}, "layouts": {}}


def _remembered(known: dict[Hashable, object], key: Hashable, prepare: Callable[[], T]) -> T:
    if key not in known:
        known[key] = prepare()
    return cast(T, known[key])
