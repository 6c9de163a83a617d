"""The files of statistics packages: SPSS, Stata, SAS, Weka and MATLAB. Each is held in memory."""

import html
import io
import math
from pathlib import Path

import numpy as np
import polars as pl

from mahalo.errors import DataError
from mahalo.files.formats import STATISTICS, import_extra
from mahalo.files.layout.columns import NOT_CHOSEN
from mahalo.files.options import ReadOptions
from mahalo.files.read.columnar import ColumnarSource
from mahalo.files.read.frames import whole_if_so
from mahalo.files.source import made_up_name

MOST_CELLS = 50_000_000


def open_package_file(path: Path, options: ReadOptions) -> ColumnarSource:
    """Open a file by its extension: .arff, .mat, or one that pyreadstat reads."""
    suffix = path.suffix.lower()
    if suffix == ".mat":
        return _open_matlab(path, options)
    frame = _read_arff(path, options) if suffix == ".arff" else _read_statistics(path, options)
    return ColumnarSource(pl.LazyFrame(list(map(whole_if_so, frame))), str(path), options)


def _check_size(path: Path, cells: int) -> None:
    if cells > MOST_CELLS:
        raise DataError(
            f"{path} has {cells:,} cells, over the limit of {MOST_CELLS:,} for its format. Save "
            "it as CSV or Parquet, which may have any size."
        )


def _read_statistics(path: Path, options: ReadOptions) -> pl.DataFrame:
    """Values that the file declares missing come as null, and labelled values as their numbers."""
    pyreadstat = import_extra("pyreadstat", "stats")
    read = getattr(pyreadstat, "read_" + STATISTICS[path.suffix.lower()])
    settings = {"output_format": "polars", "encoding": options.encoding}
    try:
        _, about = read(path, metadataonly=True, **settings)
        _check_size(path, (about.number_rows or 0) * about.number_columns)
        frame: pl.DataFrame = read(path, **settings)[0]
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise ValueError(error) from None
    return frame


def _read_arff(path: Path, options: ReadOptions) -> pl.DataFrame:
    from scipy.io import arff

    # SciPy keeps nominal values as ASCII, so other characters pass through it as escapes.
    text = path.read_text(options.encoding or "utf-8-sig").encode("ascii", "xmlcharrefreplace")
    try:
        records, _ = arff.loadarff(io.StringIO(text.decode()))
    except (NotImplementedError, StopIteration, IndexError) as error:
        raise ValueError(str(error) or "it has no @data line") from None
    columns = []
    for name in records.dtype.names:
        values = records[name]
        if values.dtype.kind == "S":
            levels = [None if level == b"?" else html.unescape(level.decode()) for level in values]
            column = pl.Series(levels, dtype=pl.Categorical)
        else:
            column = pl.Series(
                values.astype("M8[ms]") if values.dtype.kind == "M" else values, nan_to_null=True
            )
        columns.append(column.alias(html.unescape(name)))
    return pl.DataFrame(columns)


def _open_matlab(path: Path, options: ReadOptions) -> ColumnarSource:
    """The largest matrix, or that which --sheet names, with the vectors that are as long."""
    from scipy.io import matlab

    try:
        with path.open("rb") as file:
            listed = matlab.whosmat(file)
            _check_size(path, sum(math.prod(shape) for _, shape, _ in listed))
            variables = matlab.loadmat(file)
    except NotImplementedError:
        raise ValueError("it is in MATLAB's format 7.3. Save it with -v7") from None
    except (matlab.MatReadError, TypeError, IndexError) as error:
        raise ValueError(error) from None
    matrices = {
        name: array.T if len(array) == 1 else array
        for name, array in variables.items()
        if isinstance(array, np.ndarray) and array.ndim == 2 and array.dtype.kind in "biuf"
    }
    names = ", ".join(repr(name) for name, _, _ in listed)
    chosen = options.sheet or max(matrices, key=lambda name: matrices[name].size, default=None)
    if chosen not in matrices:
        wanted = f" {chosen!r}" if chosen else ""
        raise DataError(f"{path} has no dense matrix{wanted} of real numbers. It holds {names}.")
    height, width = matrices[chosen].shape
    vectors = {name: array[:, 0] for name, array in matrices.items() if array.shape == (height, 1)}
    numbered = {made_up_name(at): matrices[chosen][:, at] for at in range(width * (width > 1))}
    vectors = {name + "_" * (name in numbered): vector for name, vector in vectors.items()}
    columns = [
        pl.Series(name, values.astype(values.dtype.newbyteorder("=")))
        for name, values in (numbered | vectors).items()
    ]
    table = pl.LazyFrame([c if c.name in numbered else whole_if_so(c) for c in columns])
    source = ColumnarSource(table, str(path), options)
    if numbered:
        source.declared = dict.fromkeys(vectors, NOT_CHOSEN)  # Usually the rows' labels.
        source.unnamed = set(source.names)
        source.header = {}
        if len(listed) > 1 and not options.sheet:
            source.notes.append(f"{path}: read {chosen!r} of the variables {names}; see --sheet.")
    return source
