"""Write a stream of frames or matrices in each output format."""

import gzip
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mahalo.files.read.frames import text_frame
from mahalo.files.source import BATCH_CELLS, TextStyle


def write_text(
    file: IO[bytes], frames: Iterable[pl.DataFrame], header: Sequence[str], style: TextStyle
) -> None:
    """Write delimited UTF-8 text. Each number has the fewest digits that give it back exactly."""
    spelling: dict[str, Any] = {
        "separator": style.separator,
        "decimal_comma": style.decimal == ",",
        "include_header": False,
    }
    # Between spaces, an empty cell cannot be seen.
    blank = '""' if style.separator == " " else ""
    # polars writes a plain file fastest by itself, but would bypass gzip and hide a closed pipe.
    direct = isinstance(file, io.BufferedWriter) and file.seekable()
    if style.byte_order_mark:
        file.write("\ufeff".encode())
    if style.header:
        names = text_frame([header], [str(position) for position in range(len(header))])
        file.write(names.write_csv(null_value=blank, **spelling).encode())
    for frame in frames:
        if all(column.has_nulls() for column in frame):
            # A row with no cell filled would be read back as no row at all.
            empty = frame.select(pl.all_horizontal(pl.all().is_null())).to_series().arg_true()
            for index, column in enumerate(frame):
                if column.dtype.is_float():
                    frame.replace_column(index, column.scatter(empty, np.nan))
                    break
        if direct:
            file.flush()
            frame.write_csv(file, null_value=blank, **spelling)
        else:
            file.write(frame.write_csv(null_value=blank, **spelling).encode())
    file.flush()


def write_compressed_text(
    file: IO[bytes], frames: Iterable[pl.DataFrame], header: Sequence[str], style: TextStyle
) -> None:
    """As `write_text`, through gzip at its fastest: digits gain little from more effort."""
    with gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as packed:
        write_text(cast(IO[bytes], packed), frames, header, style)


def write_columnar(path: Path, frames: Iterable[pl.DataFrame], *, parquet: bool) -> None:
    """Write Parquet or Arrow. polars cannot append, so frames wait on disk beside the output."""
    with TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        parts, width = [], 1
        for number, frame in enumerate(frames):
            part, width = Path(folder, str(number)), frame.width
            frame.write_ipc(part)
            parts.append(pl.scan_ipc(part, glob=False, hive_partitioning=False))
        whole = pl.concat(parts, how="vertical_relaxed", parallel=False)
        with path.open("wb") as file:
            if parquet:
                whole.sink_parquet(file, row_group_size=max(BATCH_CELLS // width, 1))
            else:
                whole.sink_ipc(file)


def write_array(path: Path, blocks: Iterable[NDArray[Any]], rows: int) -> None:
    """Write blocks of one type, `rows` rows in all, as one .npy matrix."""
    with path.open("wb") as file:
        for block in blocks:
            if not file.tell():
                shape = (rows, block.shape[1])
                header = {"descr": block.dtype.str, "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(file, header)
            file.write(np.ascontiguousarray(block).data)
