"""A data frame's columns, seen as one 2-D array without copying them."""

from collections.abc import Sequence

import numpy as np

from mahalo.rows.arrays import DOUBLE, AnyArray, DType, Indices, precision_of


class Columns:
    """Equally long 1-D arrays. A slice of rows is a view; `np.asarray` stacks them."""

    ndim = 2

    def __init__(self, arrays: Sequence[AnyArray]) -> None:
        self.arrays = arrays
        self.first = 0
        self.shape = (len(arrays[0]), len(arrays))
        types = {array.dtype for array in arrays}
        # Whether a compiled loop can read all cells as they lie.
        self.uniform = len(types) == 1 and all(a.flags.aligned and a.dtype.isnative for a in arrays)
        # Integers make the results float64, so float32 beside them must not set the arithmetic.
        mixed = len({dtype.kind == "f" for dtype in types}) > 1
        self.dtype = DOUBLE if mixed else np.result_type(*types)
        self.precision = np.array([precision_of(array) for array in arrays])
        self.strides = np.array([array.strides[0] for array in arrays], np.intp)
        self._bases = np.array([array.ctypes.data for array in arrays], np.intp)

    @property
    def addresses(self) -> Indices:
        """Where each column's first cell lies in memory."""
        return self._bases + self.first * self.strides

    def views(self) -> list[AnyArray]:
        return [array[self.first : self.first + self.shape[0]] for array in self.arrays]

    def __getitem__(self, key: tuple[slice | Indices, object]) -> "Columns | AnyArray":
        rows = key[0]
        if not isinstance(rows, slice) or rows.step:
            return np.array([view[rows] for view in self.views()], self.dtype).T
        start, stop, _ = rows.indices(self.shape[0])
        part = object.__new__(Columns)
        part.__dict__.update(self.__dict__)
        part.first, part.shape = self.first + start, (stop - start, self.shape[1])
        return part

    def __array__(self, dtype: DType | None = None, copy: bool | None = None) -> AnyArray:
        return np.array(self.views(), dtype or self.dtype).T

    def __reduce__(self) -> tuple[type["Columns"], tuple[list[AnyArray]]]:
        # Addresses mean nothing in another process.
        return Columns, (self.views(),)
