"""Write a stream of frames or matrices in each output format."""

import gzip
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, TypedDict, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mahalo.files.read.columnar import END_OF_STREAM, stream_messages
from mahalo.files.read.frames import text_frame
from mahalo.files.source import BATCH_CELLS, TextStyle


class _Spelling(TypedDict):
    separator: str
    decimal_comma: bool
    include_header: bool


def write_text(
    file: IO[bytes], frames: Iterable[pl.DataFrame], header: Sequence[str], style: TextStyle
) -> None:
    """Write delimited UTF-8 text. Each number has the fewest digits that give it back exactly."""
    spelling: _Spelling = {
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


@contextmanager
def _gathered(path: Path, frames: Iterable[pl.DataFrame]) -> Iterator[tuple[pl.LazyFrame, int]]:
    """All frames as one, and the rows in a batch. polars cannot append, so they wait on disk."""
    with TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        parts, height = [], 1
        for number, frame in enumerate(frames):
            part = Path(folder, str(number))
            height = max(int(8 * BATCH_CELLS * frame.height // (frame.estimated_size() + 1)), 1)
            frame.write_ipc(part)
            parts.append(pl.scan_ipc(part, glob=False, hive_partitioning=False))
        yield pl.concat(parts, how="vertical_relaxed", parallel=False), height


def write_parquet(path: Path, frames: Iterable[pl.DataFrame], metadata: dict[str, str]) -> None:
    """Write a Parquet file, with `metadata` in its footer."""
    with _gathered(path, frames) as (whole, height), path.open("wb") as file:
        whole.sink_parquet(file, row_group_size=height, metadata=metadata or None)


def write_arrow(path: Path, frames: Iterable[pl.DataFrame], *, stream: bool) -> None:
    """Write an Arrow file, or Arrow's streaming format."""
    with _gathered(path, frames) as (whole, height), path.open("wb") as file:
        if not stream:
            whole.sink_ipc(file)
            return
        for start in range(0, whole.select(pl.len()).collect().item(), height):
            frame = whole.slice(start, height).collect()
            piece = frame.write_ipc_stream(None, compat_level=pl.CompatLevel.oldest())
            piece.seek(0)
            # Each piece is a stream of its own, and only the first keeps its schema.
            file.writelines(message for _, message in list(stream_messages(piece))[start > 0 :])
        file.write(END_OF_STREAM)


def write_array(path: Path, blocks: Iterable[NDArray[np.number]], rows: int) -> None:
    """Write blocks of one type, `rows` rows in all, as one .npy matrix."""
    with path.open("wb") as file:
        for block in blocks:
            if not file.tell():
                shape = (rows, block.shape[1])
                header = {"descr": block.dtype.str, "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(file, header)
            file.write(np.ascontiguousarray(block).data)
