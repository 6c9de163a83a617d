"""NumPy's .npy files."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mahalo.errors import DataError
from mahalo.files.options import ReadOptions
from mahalo.files.source import BATCH_CELLS, Batch, Source


class MatrixSource(Source):
    """A file of numbers alone."""

    def batch(self, rows: NDArray[Any], columns: Sequence[str], done: int, total: int) -> Batch:
        """Split the rows that follow the first `done` into measurements and other columns."""
        lines = np.arange(done, done + len(rows)) + 1
        progress = (done + len(rows)) / total
        if self.options.ignore_lines:
            keep = ~np.isin(lines, self.options.ignore_lines)
            rows, lines = rows[keep], lines[keep]
        others = pl.DataFrame()
        if list(columns) != self.names:
            unused = {name: position for position, name in enumerate(self.names)}
            chosen = [unused.pop(name) for name in columns]
            others = pl.DataFrame({name: rows[:, position] for name, position in unused.items()})
            rows = rows[:, chosen]
        single = rows.dtype.kind == "f" and rows.itemsize <= 4
        values = rows.astype(np.float32 if single else np.float64, copy=False)
        return Batch(values, others, lines, self, progress)


class ArraySource(MatrixSource):
    """A vector or a matrix in a .npy file."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(str(path), options)
        self._path = path
        array = self._map()
        if array.ndim not in (1, 2) or array.dtype.kind not in "biuf" or not array.size:
            raise DataError(
                f"{path} holds {array.dtype} with shape {array.shape}, where real numbers in rows "
                "and columns are needed. Save a matrix, such as array.reshape(len(array), -1)."
            )
        self._height = len(array)
        self.number_columns(array.shape[1] if array.ndim == 2 else 1)

    def _map(self) -> NDArray[Any]:
        array: NDArray[Any] = np.lib.format.open_memmap(self._path, mode="r")
        return array

    def batches(self, columns: Sequence[str]) -> Iterator[Batch]:
        step = max(BATCH_CELLS // len(self.names), 1)
        for start in range(0, self._height, step):
            # A fresh map for each batch, so that pages already read do not stay resident.
            rows = np.array(self._map()[start : start + step])
            rows = rows.astype(rows.dtype.newbyteorder("="), copy=False)
            yield self.batch(rows.reshape(len(rows), -1), columns, start, self._height)
