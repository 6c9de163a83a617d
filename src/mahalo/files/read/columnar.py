"""Parquet and Arrow files, folders of them, and any other table whose columns have types."""

import json
import os
import re
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from mahalo.files.formats import ARROW, PARQUET
from mahalo.files.layout.columns import IDENTIFIER
from mahalo.files.options import ReadOptions
from mahalo.files.read.frames import FrameBlock, FrameSource, entry_type, without_lines
from mahalo.files.source import BATCH_CELLS, SAMPLE_ROWS

_CONTINUATION = b"\xff\xff\xff\xff"
END_OF_STREAM = _CONTINUATION + bytes(4)
_RECORD_BATCH = 3


class ColumnarSource(FrameSource):
    """A table that polars can cut into slices."""

    def __init__(self, table: pl.LazyFrame, name: str, options: ReadOptions) -> None:
        super().__init__(name, options)
        self.pandas_metadata: str | None = None
        """How pandas describes the table that it wrote, with its index."""
        header = table.collect_schema().names()
        self.name_columns(header)
        self._table = table.rename(dict(zip(header, self.names, strict=True)))
        self.sample = self._slice(0, min(SAMPLE_ROWS, self._rows_in(2 * BATCH_CELLS)))
        for column in self.sample:
            if column.dtype in (pl.List, pl.Array) and entry_type(column).is_numeric():
                sizes = column.list.len() if column.dtype == pl.List else column.arr.len()
                # Among floats a list of another length is a fault. Tokens vary by nature.
                if sizes.max() and (entry_type(column).is_float() or sizes.min() == sizes.max()):
                    self.vectors[column.name] = sizes.drop_nulls().mode().sort()[-1]
            if re.fullmatch(r"__index_level_\d+__|__null_dask_index__", column.name):
                self.declared[column.name] = IDENTIFIER

    def _rows_in(self, cells: int) -> int:
        return max(cells // max(len(self.names) + sum(self.vectors.values()), 1), 1)

    def _slice(self, start: int, height: int) -> pl.DataFrame:
        # polars' own batches read ahead without bound, and a slice loads each column's whole
        # row group. So take slices, a few columns at a time.
        width = len(self.names)
        few = max(32, width // 64)
        groups = (pl.nth(range(at, min(at + few, width))) for at in range(0, width, few))
        parts = (self._table.select(group).slice(start, height).collect() for group in groups)
        return pl.DataFrame([column for part in parts for column in part])

    def _frames(self) -> Iterator[tuple[pl.DataFrame, float]]:
        """All rows, some at a time, and the share of the file read so far."""
        total, step = self._table.select(pl.len()).collect().item(), self._rows_in(2 * BATCH_CELLS)
        for start in range(0, total, step):
            yield self._slice(start, step), min((start + step) / total, 1)

    def blocks(self, columns: Sequence[str]) -> Iterator[FrameBlock]:
        done = 0
        for frame, progress in self._frames():
            block = FrameBlock(frame, np.arange(done, done + frame.height) + 1, progress)
            yield without_lines(block, self.options.ignore_lines)
            done += frame.height


class ArrowStreamSource(ColumnarSource):
    """Arrow's streaming format, as Hugging Face writes it. It can be read only from the start."""

    def __init__(self, parts: Sequence[Path], name: str, options: ReadOptions) -> None:
        self._parts = parts
        super().__init__(next(self._pieces())[0].lazy(), name, options)

    def _pieces(self) -> Iterator[tuple[pl.DataFrame, float]]:
        # polars reads only whole streams, so cut each into short streams with the same schema.
        for done, part in enumerate(self._parts):
            with part.open("rb") as file:
                preamble: list[bytes] = []
                piece, start = [], 0
                for kind, message in stream_messages(file):
                    piece.append(message)
                    if kind == _RECORD_BATCH and file.tell() - start > 8 * BATCH_CELLS:
                        share = (done + file.tell() / part.stat().st_size) / len(self._parts)
                        yield pl.read_ipc_stream(b"".join([*piece, END_OF_STREAM])), share
                        piece, start = preamble.copy(), file.tell()
                    elif kind != _RECORD_BATCH:
                        preamble.append(message)
                share = (done + 1) / len(self._parts)
                yield pl.read_ipc_stream(b"".join([*piece, END_OF_STREAM])), share

    def _frames(self) -> Iterator[tuple[pl.DataFrame, float]]:
        for frame, progress in self._pieces():
            yield frame.rename(dict(zip(self.header.values(), self.names, strict=True))), progress


def stream_messages(file: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """The kind and the bytes of each message in an Arrow stream: schema, dictionary or rows."""
    while (prefix := file.read(8)) not in (b"", END_OF_STREAM):
        try:
            header = file.read(struct.unpack("<4xI", prefix)[0])
            # The header is a FlatBuffers table. Field 1 is the kind, and field 3 the body's size.
            (table,) = struct.unpack_from("<I", header)
            fields = table - struct.unpack_from("<i", header, table)[0]
            length, kind_at, size_at = struct.unpack_from("<H4xH2xH", header, fields)
            has_body = length > 10 and size_at
            size = struct.unpack_from("<q", header, table + size_at)[0] if has_body else 0
            kind, body = header[table + kind_at], file.read(size)
        except (struct.error, IndexError, MemoryError, OverflowError):
            raise ValueError("the stream is damaged") from None
        if len(body) != size:
            raise ValueError("the stream is cut short")
        yield kind, prefix + header + body


def _parts_in(folder: Path) -> Iterator[Path]:
    """The Parquet or Arrow files in a folder and its keyed subfolders, part 10 after part 9."""
    paths = sorted(folder.iterdir(), key=lambda p: re.sub(r"\d+", lambda n: n[0].zfill(20), p.name))
    # Writers keep unfinished parts and their own records under such names.
    for path in (path for path in paths if not path.name.startswith((".", "_", "cache-"))):
        if path.is_dir() and "=" in path.name:
            yield from _parts_in(path)
        elif path.suffix.lower() in PARQUET + ARROW:
            yield from _parts_in(path) if path.is_dir() else [path]


def open_columnar(path: Path, options: ReadOptions) -> ColumnarSource:
    """Open a Parquet or Arrow file, or a folder of them as one table."""
    # Otherwise polars panics at a time zone that is only an offset, such as +05:30.
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
    parts = list(_parts_in(path.absolute())) if path.is_dir() else [path.absolute()]
    if not parts:
        raise ValueError("it is a folder without Parquet or Arrow files. Name a file in it")
    # Subfolders such as year=2024 stand for a column.
    keyed = path.is_dir() and "=" in str(parts[0].parent.relative_to(path.absolute()))
    if parts[0].suffix.lower() in PARQUET:
        table = pl.scan_parquet(parts, glob=False, hive_partitioning=keyed)
        source = ColumnarSource(table, str(path), options)
        with parts[0].open("rb") as file:
            source.pandas_metadata = pl.read_parquet_metadata(file).get("pandas")
        described = (source.pandas_metadata or "").encode()
    else:
        with parts[0].open("rb") as file:
            described = file.read(2**20)  # The schema comes first, with pandas' description.
        if described.startswith(_CONTINUATION):
            source = ArrowStreamSource(parts, str(path), options)
        else:
            table = pl.scan_ipc(parts, glob=False, hive_partitioning=keyed)
            source = ColumnarSource(table, str(path), options)
    if index := re.search(rb'"index_columns": ?(\[.*?\]), ?"', described):
        stored = [name for name in json.loads(index[1]) if isinstance(name, str)]
        source.declared |= dict.fromkeys(stored, IDENTIFIER)
    return source
