"""Parquet and Arrow files, folders of them, and any other table whose columns have types."""

import json
import os
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import IO, TypeAlias

import numpy as np
import polars as pl

from mahalo.errors import DataError, name_columns
from mahalo.files.formats import ARROW
from mahalo.files.layout.columns import IDENTIFIER
from mahalo.files.options import ReadOptions
from mahalo.files.read.folders import find_parts, keys_of
from mahalo.files.read.frames import FrameBlock, FrameSource, entry_type, without_lines
from mahalo.files.source import BATCH_CELLS, SAMPLE_ROWS, reading

_CONTINUATION = b"\xff\xff\xff\xff"
END_OF_STREAM = _CONTINUATION + bytes(4)
_RECORD_BATCH = 3

# Some rows, and the share of all that is read after them.
_Pieces: TypeAlias = Iterator[tuple[pl.DataFrame, float]]


class ColumnarSource(FrameSource):
    """A table with typed columns. `pieces(height)` gives its rows, about so many at a time."""

    def __init__(
        self, schema: pl.Schema, pieces: Callable[[int], _Pieces], name: str, options: ReadOptions
    ) -> None:
        super().__init__(name, options)
        self.pandas_metadata: str | None = None
        """How pandas describes the table that it wrote, with its index."""
        self.is_stream = False
        """Whether this is Arrow's streaming format, as Hugging Face writes it."""
        self.name_columns(schema.names())
        self._pieces = pieces
        first = next(self._frames(min(SAMPLE_ROWS, self._batch_rows())), (schema.to_frame(), 1))
        self.sample = self._renamed(first[0].head(SAMPLE_ROWS))
        for column in self.sample:
            if column.dtype in (pl.List, pl.Array) and entry_type(column).is_numeric():
                sizes = column.list.len() if column.dtype == pl.List else column.arr.len()
                # Among floats a list of another length is a fault. Tokens vary by nature.
                if sizes.max() and (entry_type(column).is_float() or sizes.min() == sizes.max()):
                    self.vectors[column.name] = sizes.drop_nulls().mode().sort()[-1]
            if re.fullmatch(r"__index_level_\d+__|__null_dask_index__", column.name):
                self.declared[column.name] = IDENTIFIER

    @classmethod
    def of(cls, frame: pl.DataFrame, name: str, options: ReadOptions) -> "ColumnarSource":
        """A table that is held in memory."""
        return cls(frame.schema, lambda height: _slices(frame.lazy(), height), name, options)

    def _batch_rows(self) -> int:
        return max(2 * BATCH_CELLS // max(len(self.names) + sum(self.vectors.values()), 1), 1)

    def _renamed(self, frame: pl.DataFrame) -> pl.DataFrame:
        frame.columns = self.names
        return frame

    def _frames(self, height: int) -> _Pieces:
        """The pieces, with small ones joined: each batch has a fixed cost."""
        waiting, rows = [], 0
        for frame, progress in self._pieces(height):
            waiting.append(frame)
            rows += frame.height
            if 2 * rows > height:
                yield pl.concat(waiting, rechunk=len(waiting) > 1), progress
                waiting, rows = [], 0
        if waiting:
            yield pl.concat(waiting, rechunk=True), 1.0

    def blocks(self, columns: Sequence[str]) -> Iterator[FrameBlock]:
        done = 0
        for frame, progress in self._frames(self._batch_rows()):
            lines = np.arange(done, done + frame.height) + 1
            block = FrameBlock(self._renamed(frame), lines, progress)
            yield without_lines(block, self.options.ignore_lines)
            done += frame.height


def _count_rows(table: pl.LazyFrame) -> int:
    return int(table.select(pl.len()).collect().item())


def _slices(table: pl.LazyFrame, height: int) -> _Pieces:
    # polars' own batches read ahead without bound, and a slice loads each column's whole
    # row group. So take slices, a few columns at a time.
    width, total = table.collect_schema().len(), _count_rows(table)
    few = max(32, width // 64)
    groups = [pl.nth(range(at, min(at + few, width))) for at in range(0, width, few)]
    for start in range(0, total, height):
        parts = (table.select(group).slice(start, height).collect() for group in groups)
        frame = pl.DataFrame([column for part in parts for column in part])
        yield frame, min((start + height) / total, 1)


def _stream_pieces(path: Path) -> _Pieces:
    # polars reads only whole streams, so cut this into short streams with the same schema.
    with path.open("rb") as file:
        preamble: list[bytes] = []
        piece, start = [], 0
        for kind, message in stream_messages(file):
            piece.append(message)
            if kind == _RECORD_BATCH and file.tell() - start > 8 * BATCH_CELLS:
                share = file.tell() / path.stat().st_size
                yield pl.read_ipc_stream(b"".join([*piece, END_OF_STREAM])), share
                piece, start = preamble.copy(), file.tell()
            elif kind != _RECORD_BATCH:
                preamble.append(message)
        yield pl.read_ipc_stream(b"".join([*piece, END_OF_STREAM])), 1.0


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


class _Part:
    """One Parquet or Arrow file."""

    def __init__(self, path: Path) -> None:
        self.path, self.is_parquet = path, path.suffix.lower() not in ARROW
        with reading(str(path)), path.open("rb") as file:
            self.is_stream = not self.is_parquet and file.read(4) == _CONTINUATION
            if self.is_stream:
                file.seek(0)
                _, schema = next(stream_messages(file), (0, b""))
                self.schema = pl.read_ipc_stream(schema + END_OF_STREAM).schema
            else:
                self.schema = self.scan([path]).collect_schema()

    def scan(self, paths: Sequence[Path]) -> pl.LazyFrame:
        """These files, which are like this one, as one table."""
        scan = pl.scan_parquet if self.is_parquet else pl.scan_ipc
        return scan([path.absolute() for path in paths], glob=False, hive_partitioning=False)


class _LikeParts:
    """Consecutive parts with the same types. Many small ones are far quicker to read together."""

    def __init__(self, parts: Sequence[_Part], keys: pl.DataFrame) -> None:
        self.first, self.paths, self._keys = parts[0], [part.path for part in parts], keys
        starts = self.paths[:-1] if keys.width else []
        self._ends = np.cumsum([_count_rows(self.first.scan([path])) for path in starts])

    def pieces(self, schema: pl.Schema, height: int) -> _Pieces:
        """The rows in the types of `schema`, each with its part's keys."""
        first, start = self.first, 0
        for frame, share in (
            _stream_pieces(first.path)
            if first.is_stream
            else _slices(first.scan(self.paths), height)
        ):
            columns = [_as_type(frame[name], kind, first.path) for name, kind in schema.items()]
            if self._keys.width:
                rows = np.arange(start, start := start + frame.height)
                columns += self._keys[np.searchsorted(self._ends, rows, "right")].get_columns()
            yield pl.DataFrame(columns), share


def _common_schema(parts: Sequence[_Part]) -> pl.Schema:
    """Types that hold the cells of all parts, such as Float64 where some have Int64."""
    first = parts[0]
    schema = pl.Schema(first.schema)
    for part in (part for part in parts if part.schema != first.schema):
        if differing := sorted(set(schema) ^ set(part.schema)):
            raise DataError(
                f"{first.path} and {part.path} must have the same columns, but only one of them "
                f"has {name_columns(range(len(differing)), differing)}."
            )
        for name, own in part.schema.items():
            kinds, common = (schema[name], own), None
            # polars would join a date and a number as two numbers.
            if not (any(k.is_temporal() for k in kinds) and any(k.is_numeric() for k in kinds)):
                with suppress(pl.exceptions.PolarsError):
                    empty = [pl.DataFrame(schema={"cell": kind}) for kind in kinds]
                    common = pl.concat(empty, how="vertical_relaxed").dtypes[0]
            if common is None:
                raise DataError(
                    f"Column {name!r} is of type {own} in {part.path}, and {schema[name]} in the "
                    "parts before it. Save them with one type."
                )
            schema[name] = common
    return schema


def _as_type(column: pl.Series, kind: pl.DataType, path: Path) -> pl.Series:
    if column.dtype == kind:
        return column
    common = column.cast(kind)
    can_round = kind.is_numeric() or kind.is_temporal()
    if can_round and column.count() and not common.cast(column.dtype, strict=False).equals(column):
        raise DataError(
            f"Column {column.name!r} of {path} would lose digits as {kind}, which other parts "
            "need. Save them with one type."
        )
    return common


def open_columnar(path: Path, options: ReadOptions) -> ColumnarSource:
    """Open a Parquet or Arrow file, or a folder of them as one table."""
    # Otherwise polars panics at a time zone that is only an offset, such as +05:30.
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
    notes: list[str] = []
    paths = find_parts(path, notes) if path.is_dir() else [path]
    parts = list(map(_Part, paths))
    stored = _common_schema(parts)
    # Where the parts hold a key's column too, that is the one with the true type and digits.
    keys = pl.DataFrame([key for key in keys_of(paths, path) if key.name not in stored])
    runs, done = [], 0
    for _, alike in groupby(parts, lambda part: part.path if part.is_stream else part.schema):
        run = list(alike)
        runs.append((done, _LikeParts(run, keys.slice(done, len(run)))))
        done += len(run)

    def pieces(height: int) -> _Pieces:
        for before, run in runs:
            for frame, share in run.pieces(stored, height):
                yield frame, (before + share * len(run.paths)) / len(parts)

    schema = pl.Schema({**stored, **keys.schema})
    source = ColumnarSource(schema, pieces, str(path), options)
    source.notes += notes
    source.is_stream = parts[0].is_stream
    with paths[0].open("rb") as file:
        if parts[0].is_parquet:
            source.pandas_metadata = pl.read_parquet_metadata(file).get("pandas")
            described = (source.pandas_metadata or "").encode()
        else:
            described = file.read(2**20)  # The schema comes first, with pandas' description.
    if index := re.search(rb'"index_columns": ?(\[.*?\]), ?"', described):
        names = [name for name in json.loads(index[1]) if isinstance(name, str)]
        source.declared |= dict.fromkeys(names, IDENTIFIER)
    return source
