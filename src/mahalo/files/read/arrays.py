"""NumPy's .npy files."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from tokenize import TokenError

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mahalo.errors import DataError
from mahalo.files.options import ReadOptions
from mahalo.files.source import BATCH_CELLS, Batch, LineNumbers, Measurements, Source


class MatrixSource(Source):
    """A file of numbers alone."""

    height: int

    @abstractmethod
    def matrices(self) -> Iterator[NDArray[np.number]]:
        """All rows, some at a time."""

    def _numbered(self) -> Iterator[tuple[NDArray[np.number], LineNumbers]]:
        done = 0
        for rows in self.matrices():
            lines = np.arange(done, done + len(rows)) + 1
            done += len(rows)
            if self.options.ignore_lines:
                keep = ~np.isin(lines, self.options.ignore_lines)
                rows, lines = rows[keep], lines[keep]
            if len(rows):
                yield rows, lines

    def batches(self, columns: Sequence[str]) -> Iterator[Batch]:
        unused = {name: position for position, name in enumerate(self.names)}
        chosen = [unused.pop(name) for name in columns]
        for rows, lines in self._numbered():
            others = pl.DataFrame({name: rows[:, position] for name, position in unused.items()})
            values = rows if list(columns) == self.names else rows[:, chosen]
            single = rows.dtype.kind == "f" and rows.itemsize <= 4
            floats: Measurements = np.asarray(values, np.dtype("f4" if single else "f8"))
            yield Batch(floats, others, lines, self, lines[-1] / self.height)

    def originals(self) -> Iterator[pl.DataFrame]:
        return (pl.DataFrame(rows, self.names, orient="row") for rows, _ in self._numbered())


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
        self.height = len(array)
        self.number_columns(array.shape[1] if array.ndim == 2 else 1)

    def _map(self) -> NDArray[np.number]:
        try:
            array: NDArray[np.number] = np.lib.format.open_memmap(self._path, mode="r")
        except (TokenError, TypeError, OverflowError, RecursionError, LookupError):
            raise ValueError("its header is damaged") from None
        return array

    def matrices(self) -> Iterator[NDArray[np.number]]:
        step = max(BATCH_CELLS // len(self.names), 1)
        for start in range(0, self.height, step):
            # A fresh map for each batch, so that pages already read do not stay resident.
            rows = np.array(self._map()[start : start + step])
            rows = rows.astype(rows.dtype.newbyteorder("="), copy=False)
            yield rows.reshape(len(rows), -1)
