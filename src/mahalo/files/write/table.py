"""The one writer: batches in, a file in the format of its extension out, all or nothing."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mahalo.errors import DataError, name_columns, warn
from mahalo.files import formats
from mahalo.files.atomic import check_place, replacing
from mahalo.files.read.arrays import MatrixSource
from mahalo.files.read.table import InputTable
from mahalo.files.source import Batch, TextStyle
from mahalo.files.write import sinks

AddedColumns = Mapping[str, NDArray[Any] | Sequence[Any] | pl.Series]
_WRITTEN = (*formats.TEXT, *formats.PARQUET, *formats.ARROW, ".npy", ".xlsx")


class Result(NamedTuple):
    """What a job makes of a batch: new values for its measurements, added columns, or both."""

    values: NDArray[Any] | None = None
    added: AddedColumns | None = None


def is_among(path: Path, others: Sequence[Path]) -> bool:
    """Whether `path` is one of these files, under any name."""
    return path.exists() and any(other.exists() and path.samefile(other) for other in others)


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
    return suffix


def write_rows(
    path: str | os.PathLike[str],
    table: InputTable,
    job: Callable[[Batch], Result],
    names: Sequence[str] | None = None,
) -> None:
    """Write every row of `table` in order, with what `job` makes of each batch.

    `names` replace those of the measurements, where the new values stand for other things.
    """
    first, suffix = table.sources[0], check_output(path, table.paths)
    results: Iterator[tuple[Batch, Result]] = ((batch, job(batch)) for batch in table)
    head = next(results)
    added = free_names(list(head[1].added or {}), table.names)
    results = chain([head], results)
    del head
    if suffix == ".npy":
        keep_all = isinstance(first, MatrixSource) and first.is_nameless
        if table.left_out and not keep_all:
            warn(f"{path} holds measurements alone, so it leaves out {table.explain_left_out()}.")
        blocks = (_matrix(table, batch, result, keep_all) for batch, result in results)
        with replacing(path) as temporary:
            sinks.write_array(temporary, blocks, table.rows)
        return

    fresh = iter(names or ())
    order = [next(fresh) if names and name not in table.left_out else name for name in table.names]
    if clash := sorted(set(names or ()) & set(table.left_out)):
        raise DataError(
            f"The result has {name_columns(range(len(clash)), clash)}, and so has the input, among "
            "those that it keeps. Rename it in the input."
        )

    def frame(batch: Batch, result: Result) -> pl.DataFrame:
        values = batch.values if result.values is None else result.values
        series = dict(
            zip(names or table.columns, np.asfortranarray(values, table.dtype).T, strict=True)
        )
        if result.values is None and suffix in ("", *formats.TEXT):
            series = {name: _whole_if_so(column) for name, column in series.items()}
        extra = {added[name]: column for name, column in (result.added or {}).items()}
        every = {**series, **batch.others.to_dict(), **extra}
        return _frame({name: every[name] for name in [*order, *extra]})

    blank = () if first.is_nameless else first.unnamed
    header = ["" if name in blank else name.strip() for name in order]
    style = first.style._replace(header=first.style.header or bool(added))
    frames = (frame(batch, result) for batch, result in results)
    _write(Path(path), frames, [*header, *added.values()], table.rows, style)


def _write(
    path: Path, frames: Iterable[pl.DataFrame], header: list[str], rows: int, style: TextStyle
) -> None:
    suffix = check_output(path)
    if suffix in (".tsv", ".tab"):
        style = style._replace(separator="\t")
    try:
        if not suffix:
            sinks.write_text(sys.stdout.buffer, frames, header, style)
            return
        with replacing(path) as temporary:
            if suffix == ".xlsx":
                from mahalo.files.write.workbooks import write_sheet

                write_sheet(temporary, frames, header, rows)
            elif suffix in formats.TEXT:
                compressed = path.suffix.lower() == ".gz"
                write = sinks.write_compressed_text if compressed else sinks.write_text
                with temporary.open("wb") as file:
                    write(file, frames, header, style)
            else:
                sinks.write_columnar(temporary, frames, parquet=suffix in formats.PARQUET)
    except pl.exceptions.PolarsError as error:
        cause = str(error).partition("\n")[0]
        raise DataError(f"{path} cannot be written: {cause}.") from None


def _whole_if_so(column: NDArray[Any]) -> Any:
    """Keep an unchanged 2007 from being written as 2007.0."""
    whole = np.isnan(column) | ((column == np.rint(column)) & (np.abs(column) < 2**53))
    return pl.Series(column, nan_to_null=True).cast(pl.Int64) if whole.all() else column


def _frame(columns: Mapping[str, Any]) -> pl.DataFrame:
    return pl.DataFrame(dict(columns), nan_to_null=True)


def free_names(wanted: list[str], taken: Sequence[str]) -> dict[str, str]:
    """Rename added columns that the input already has: distance becomes distance_2."""
    used, names = {name.casefold() for name in taken}, {}
    for name in wanted:
        free, number = name, 1
        while free.casefold() in used:
            number += 1
            free = f"{name}_{number}"
        if free != name:
            warn(f"The input has a column {name!r}, so the new one is {free!r}.")
        used.add(free.casefold())
        names[name] = free
    return names


def _numbers(frame: pl.DataFrame) -> NDArray[Any]:
    text = [c.name for c in frame if not (c.dtype.is_numeric() or c.dtype == pl.Boolean)]
    if text:
        raise DataError(
            f".npy holds numbers alone, and the result has text in "
            f"{name_columns(range(len(text)), text)}. Write .csv or .parquet."
        )
    return frame.cast(pl.Float64).to_numpy()


def _matrix(table: InputTable, batch: Batch, result: Result, keep_all: bool) -> NDArray[Any]:
    values = np.asarray(batch.values if result.values is None else result.values, table.dtype)
    if keep_all and table.left_out:
        place = {name: at for at, name in enumerate([*table.columns, *batch.others.columns])}
        values = np.hstack([values, batch.others.to_numpy()], dtype=table.dtype)
        values = values[:, [place[name] for name in table.names]]
    return np.hstack([values, _numbers(_frame(result.added))]) if result.added else values
