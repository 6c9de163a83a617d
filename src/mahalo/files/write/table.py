"""The one writer: batches in, a file in the format of its extension out, all or nothing."""

import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import chain, starmap
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mahalo.errors import DataError, name_columns, warn
from mahalo.files import formats
from mahalo.files.atomic import check_place, replacing
from mahalo.files.read.arrays import MatrixSource
from mahalo.files.read.columnar import ColumnarSource
from mahalo.files.read.frames import FrameSource, entry_type
from mahalo.files.read.table import InputTable
from mahalo.files.source import Batch, Measurements, numbered_name
from mahalo.files.write import cells, sinks
from mahalo.files.write.changes import ChangedCells, with_changes
from mahalo.rows.arrays import Mask

AddedColumns: TypeAlias = Mapping[str, NDArray[np.generic] | Sequence[object] | pl.Series]
_COLUMNAR = (*formats.PARQUET, *formats.ARROW)
_WRITTEN = (*formats.TEXT, *_COLUMNAR, ".npy", ".xlsx")
_PLAIN_TEXT = ("", *formats.TEXT)


class Result(NamedTuple):
    """What a job makes of a batch: new values for its measurements or some cells, and columns."""

    values: Measurements | None = None
    added: AddedColumns | None = None
    changes: ChangedCells | None = None


# Each batch with its result, and the input's own cells, which are read only if they are needed.
_Results: TypeAlias = Iterator[tuple[Batch, Result, Iterator[pl.DataFrame]]]


def is_among(path: Path, others: Sequence[Path]) -> bool:
    """Whether `path` is one of these files, under any name."""
    return path.exists() and any(other.exists() and path.samefile(other) for other in others)


def refuse_writing_over(path: Path, inputs: Sequence[Path]) -> None:
    """For a job that changes cells: its input is the only record of what they were."""
    if is_among(path, inputs):
        raise DataError(
            f"Writing over {path} would lose the cells as they were. Give the output another name."
        )


def check_output(path: str | os.PathLike[str], inputs: Sequence[Path] = ()) -> str:
    """Refuse an output that cannot be written, before any work. Return its format's extension."""
    path = Path(path)
    if str(path) == formats.STANDARD_STREAM:
        return ""
    compressed = path.suffix.lower() == ".gz"
    suffix = (Path(path.stem) if compressed else path).suffix.lower()
    if suffix not in (formats.TEXT if compressed else _WRITTEN):
        raise DataError(
            f"{path}: the extension picks the format. Use .csv, .tsv, .csv.gz, .parquet, .arrow, "
            ".npy or .xlsx, or - for standard output."
        )
    check_place(path)
    if suffix == ".xlsx" and is_among(path, inputs):
        raise DataError(
            f"Writing over {path} would lose its other sheets, formulas and formats. "
            "Give the output another name."
        )
    if suffix in _COLUMNAR:
        for folder in inputs:
            if any(is_among(parent, [folder]) for parent in Path(os.path.realpath(path)).parents):
                raise DataError(f"{path} would become a part of {folder}. Write it elsewhere.")
    return suffix


def write_rows(
    path: str | os.PathLike[str],
    table: InputTable,
    job: Callable[[Batch], Result],
    names: Sequence[str] | None = None,
) -> None:
    """Write every row of `table` in order, with what `job` makes of each batch.

    Every cell that the job does not replace stays as it was. `names` replace those of the
    measurements, where the new values stand for other things.
    """
    path = Path(path)
    suffix = check_output(path, table.paths)
    if is_among(path, table.paths):
        _check_nothing_is_lost(path, table)
    if clash := sorted(set(names or ()) & set(table.left_out)):
        raise DataError(
            f"The result has {name_columns(range(len(clash)), clash)}, and so has the input, among "
            "those that it keeps. Rename it in the input."
        )

    def results() -> _Results:
        # Windows replaces no file that is open, so the input is closed with its last batch.
        with closing(table.originals()) as originals:
            for batch in table:
                result = job(batch)
                if result.changes is not None:
                    refuse_writing_over(path, table.paths)
                yield batch, result, originals

    try:
        if suffix == ".npy":
            with replacing(path) as temporary:
                sinks.write_array(temporary, _matrices(table, results(), path), table.rows)
        else:
            _write_frames(path, suffix, table, results(), names)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise DataError(f"{path} cannot be written: {cause}.") from None


def _check_nothing_is_lost(path: Path, table: InputTable) -> None:
    """Refuse to replace a file that holds more than the rows which will be written."""
    for source, input_path in zip(table.sources, table.paths, strict=True):
        lost = sorted(source.skipped)
        lost += ["the lines that --skip passes over"] * bool(table.options.skip)
        lost += [f"the {source.unit}s that --ignore-line names"] * bool(table.options.ignore_lines)
        if lost and is_among(path, [input_path]):
            raise DataError(
                f"Writing over {path} would lose {' and '.join(lost)}. "
                "Give the output another name."
            )


def _matrices(table: InputTable, results: _Results, path: Path) -> Iterator[Measurements]:
    """The rows for a .npy file: the measurements, or all of a matrix, and then what is added."""
    first = table.sources[0]
    keeps_all = isinstance(first, MatrixSource) and first.is_nameless
    if table.left_out and not keeps_all:
        warn(f"{path} holds measurements alone, so it leaves out {table.explain_left_out()}.")
    if table.schema and not keeps_all:
        categories = name_columns(table.schema.categories, table.columns)
        warn(f"{path} holds measurements alone, so it leaves out the categories in {categories}.")
    kept = table.names if keeps_all else table.measured
    for batch, result, originals in results:
        if result.values is not None and len(kept) == len(table.measured) and not result.added:
            yield np.asarray(result.values, table.dtype)
        else:
            columns = _kept_columns(table, batch, result, originals, None, kept, ".npy")
            added = (result.added or {}).items()
            yield cells.as_matrix([*columns, *(pl.Series(name, values) for name, values in added)])


def _kept_columns(
    table: InputTable,
    batch: Batch,
    result: Result,
    originals: Iterator[pl.DataFrame],
    names: Sequence[str] | None,
    kept: Sequence[str],
    suffix: str,
) -> list[pl.Series]:
    """The input's `kept` columns for one batch, with the job's values if it has new ones."""
    if result.values is None:
        measured = _unchanged(table, batch, next(originals, pl.DataFrame()), suffix)
    else:
        measured = _replaced(table, np.asarray(result.values, table.dtype), names, suffix)
    columns = [
        column
        for name in kept
        for column in (measured[name] if name in measured else [batch.others[name]])
    ]
    return with_changes(columns, result.changes, batch, table) if result.changes else columns


def _unchanged(
    table: InputTable, batch: Batch, original: pl.DataFrame, suffix: str
) -> dict[str, list[pl.Series]]:
    """Each measurement column as the file has it, as far as the output's format allows."""
    source = batch.source
    if original.height != len(batch.values):
        raise DataError(f"{source.name} changed while it was read. Run again on a copy of it.")
    keeps_text = suffix in _PLAIN_TEXT and source.style.decimal == table.sources[0].style.decimal
    columns = {}
    for name in table.measured:
        column = original[name]
        columns[name] = [column]
        needs_type = suffix == ".npy" or (name in source.untyped and not keeps_text)
        if name in source.vectors and suffix not in _COLUMNAR:
            entries = column.cast(pl.List(entry_type(column))).list.to_struct(
                fields=source.entries(name)
            )
            columns[name] = entries.struct.unnest().get_columns()
        elif isinstance(source, FrameSource) and column.dtype == pl.String and needs_type:
            columns[name] = [cells.as_numbers(column, source)]
    return columns


def _replaced(
    table: InputTable, values: Measurements, names: Sequence[str] | None, suffix: str
) -> dict[str, list[pl.Series]]:
    """The new columns that stand in the place of each measurement column."""
    first, columns, start = table.sources[0], {}, 0
    # Columns with new names come in their own order, however the old ones were chosen.
    order = (
        sorted(table.measured, key=table.names.index)
        if names and not first.vectors
        else table.measured
    )
    for name in order:
        stop = values.shape[1] if name == order[-1] else start + first.vectors.get(name, 1)
        part, part_names = values[:, start:stop], (names or table.columns)[start:stop]
        if name in first.vectors and suffix in _COLUMNAR:
            assert first.sample is not None
            fixed = first.sample[name].dtype == pl.Array
            columns[name] = [cells.as_vectors(part, name, fixed_size=fixed)]
        else:
            columns[name] = [
                pl.Series(new, column, nan_to_null=True)
                for new, column in zip(part_names, part.T, strict=True)
            ]
        start = stop
    return columns


def _write_frames(
    path: Path, suffix: str, table: InputTable, results: _Results, names: Sequence[str] | None
) -> None:
    first, head = table.sources[0], next(results)
    added = free_names(list(head[1].added or {}), table.names)
    replaced = head[1].values is not None
    # A header is spelled as it was, but the padding of a text file is no part of a typed name.
    respelled = first.is_nameless or (suffix in _COLUMNAR and not isinstance(first, ColumnarSource))
    own = {} if respelled else first.header
    header: list[str] = []
    marked: dict[str, Mask] = {}

    def frame(batch: Batch, result: Result, originals: Iterator[pl.DataFrame]) -> pl.DataFrame:
        columns = _kept_columns(table, batch, result, originals, names, table.names, suffix)
        extra = (result.added or {}).items()
        columns += [pl.Series(added[name], values, nan_to_null=True) for name, values in extra]
        header[:] = [own.get(column.name, column.name) for column in columns]
        if result.changes:
            marked.update(zip(table.columns, result.changes.chosen.T, strict=True))
        if suffix not in _COLUMNAR:
            return pl.DataFrame([cells.as_flat(c, for_sheet=suffix == ".xlsx") for c in columns])
        # Unlike a header, these formats need a name for each column.
        named = zip(columns, header, strict=True)
        return pl.DataFrame([c.alias(name) if name.strip() else c for c, name in named])

    frames = chain([frame(*head)], starmap(frame, results))
    del head
    style = first.style._replace(header=first.style.header or bool(added))
    if suffix in (".tsv", ".tab"):
        style = style._replace(separator="\t")
    if not suffix:
        sinks.write_text(sys.stdout.buffer, frames, header, style)
        return
    with replacing(path) as temporary:
        if suffix == ".xlsx":
            from mahalo.files.write.workbooks import write_sheet

            write_sheet(temporary, frames, header, table.rows, first.untyped, marked)
        elif suffix in formats.PARQUET:
            sinks.write_parquet(temporary, frames, _pandas_metadata(table, replaced))
        elif suffix in formats.ARROW:
            stream = suffix == ".arrows" or (
                suffix == ".arrow" and isinstance(first, ColumnarSource) and first.is_stream
            )
            sinks.write_arrow(temporary, frames, stream=stream)
        else:
            compressed = path.suffix.lower() == ".gz"
            write = sinks.write_compressed_text if compressed else sinks.write_text
            with temporary.open("wb") as file:
                write(file, frames, header, style)


def _pandas_metadata(table: InputTable, replaced: bool) -> dict[str, str]:
    """pandas' description of the columns that stay as they were, which names its index."""
    first = table.sources[0]
    if not isinstance(first, ColumnarSource) or not first.pandas_metadata:
        return {}
    described = json.loads(first.pandas_metadata)
    gone = {first.header[name] for name in table.measured if replaced}
    described["columns"] = [
        c for c in described.get("columns", []) if c.get("field_name") not in gone
    ]
    return {"pandas": json.dumps(described)}


def free_names(wanted: list[str], taken: Sequence[str]) -> dict[str, str]:
    """Rename added columns that the input already has: distance becomes distance_2."""
    used, names = {name.casefold() for name in taken}, {}
    for name in wanted:
        free = numbered_name(name, used) if name.casefold() in used else name
        if free != name:
            warn(f"The input has a column {name!r}, so the new one is {free!r}.")
        used.add(free.casefold())
        names[name] = free
    return names
