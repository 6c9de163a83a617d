"""MATLAB's files, before format 7.3. Each is held in memory."""

import math
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse
from scipy.io import matlab

from mahalo.errors import DataError
from mahalo.files.formats import check_cells
from mahalo.files.layout.columns import NOT_CHOSEN
from mahalo.files.options import ReadOptions
from mahalo.files.read.columnar import ColumnarSource
from mahalo.files.read.frames import whole_if_so
from mahalo.files.source import made_up_name


def open_matlab(path: Path, options: ReadOptions) -> ColumnarSource:
    """The largest matrix, or that which --sheet names, with the vectors that are as long."""
    try:
        with path.open("rb") as file:
            listed = [entry for entry in matlab.whosmat(file) if not entry[0].startswith("__")]
            sizes = {name: math.prod(shape) for name, shape, _ in listed}
            if sizes:
                largest = max(sizes, key=sizes.__getitem__)
                check_cells(f"{path}, with its variable {largest!r},", sum(sizes.values()))
            variables = matlab.loadmat(file)
    except NotImplementedError:
        raise ValueError("it is in MATLAB's format 7.3. Save it with -v7") from None
    except (matlab.MatReadError, TypeError, IndexError) as error:
        raise ValueError(error) from None
    dense = {name: a.toarray() if sparse.issparse(a) else a for name, a in variables.items()}
    matrices = {
        name: array.T if len(array) == 1 else array
        for name, array in dense.items()
        if name in sizes and array.ndim == 2 and array.dtype.kind in "biuf"
    }
    names = ", ".join(f"{n!r} ({'×'.join(map(str, shape))} {kind})" for n, shape, kind in listed)
    chosen = options.sheet or max(matrices, key=lambda name: matrices[name].size, default=None)
    if chosen not in matrices:
        wanted = f" {chosen!r}" if chosen else ""
        raise DataError(f"{path} has no matrix{wanted} of real numbers. It holds {names}.")
    unread = [n for n in sizes if n not in matrices and _numbers_in(dense.get(n)) > sizes[chosen]]
    if unread and not options.sheet:
        raise DataError(
            f"{path}: most of its numbers are in {unread[0]!r}, which is no matrix of real "
            f"numbers. Save it as one, or name another variable with --sheet. It holds {names}."
        )
    height, width = matrices[chosen].shape
    vectors = {name: array[:, 0] for name, array in matrices.items() if array.shape == (height, 1)}
    numbered = {made_up_name(at): matrices[chosen][:, at] for at in range(width * (width > 1))}
    vectors = {name + "_" * (name in numbered): vector for name, vector in vectors.items()}
    columns = [
        pl.Series(name, values.astype(values.dtype.newbyteorder("=")))
        for name, values in (numbered | vectors).items()
    ]
    table = pl.DataFrame([c if c.name in numbered else whole_if_so(c) for c in columns])
    source = ColumnarSource.of(table, str(path), options)
    if numbered:
        source.declared = dict.fromkeys(vectors, NOT_CHOSEN)  # Usually the rows' labels.
        source.unnamed = set(source.names)
        source.header = {}
    if len(listed) > (1 if numbered else len(vectors)) and not options.sheet:
        source.notes.append(f"{path}: read {chosen!r} of the variables {names}; see --sheet.")
    return source


def _numbers_in(variable: object) -> float:
    """How many numbers a variable holds, also within its cells and fields."""
    if isinstance(variable, matlab.MatlabOpaque):  # An object, such as a table, that SciPy skips.
        return math.inf
    if not isinstance(variable, np.ndarray):
        return math.prod(getattr(variable, "shape", [0]))
    if variable.dtype.names:
        return sum(_numbers_in(variable[field]) for field in variable.dtype.names)
    if variable.dtype.kind == "O":
        return sum(map(_numbers_in, variable.flat))
    return variable.size * (variable.dtype.kind in "biufc")
