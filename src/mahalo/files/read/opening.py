"""Pick a file's format from its extension, and turn a library's failure into one message."""

import shutil
import sys
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import mkstemp
from zipfile import BadZipFile

import polars as pl

from mahalo.errors import DataError
from mahalo.files.formats import ARROW, IMAGES, PARQUET, STANDARD_STREAM, WORKBOOKS
from mahalo.files.options import ReadOptions
from mahalo.files.read.arrays import ArraySource
from mahalo.files.read.frames import ColumnarSource
from mahalo.files.read.text import TextSource
from mahalo.files.source import Source

_UNREAD = (".xls", ".ods", ".npz", ".json", ".jsonl", ".zip", ".bz2", ".xz", ".zst", ".pdf")


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Report a damaged or unreadable file by its name."""
    try:
        yield
    except DataError:
        raise
    except (
        *(OSError, ValueError, EOFError, SyntaxError, BadZipFile, zlib.error),
        *(pl.exceptions.PolarsError, pl.exceptions.PanicException),
    ) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise DataError(f"{name} cannot be read: {cause}.") from None


def open_source(path: Path, options: ReadOptions) -> Source:
    """Open one file, and read no more than its first rows. Any unknown extension means text."""
    suffix = path.suffix.lower()
    with reading(str(path)):
        if str(path) == STANDARD_STREAM or path.is_fifo():
            return _spooled(path, options)
        path.open("rb").close()  # So that a missing file is reported alike for every format.
        if suffix in _UNREAD:
            raise DataError(
                f"{path}: {suffix} files are not read. Save the table as .csv, .csv.gz, .xlsx, "
                ".parquet, .arrow or .npy."
            )
        if suffix in IMAGES:
            from mahalo.files.read.images import ImageSource

            return ImageSource(path, options)
        if suffix in WORKBOOKS:
            from mahalo.files.read.workbooks import SheetSource

            return SheetSource(path, options)
        if suffix in PARQUET + ARROW:
            scan = pl.scan_parquet if suffix in PARQUET else pl.scan_ipc
            table = scan(path.absolute(), glob=False, hive_partitioning=False)
            return ColumnarSource(table, str(path), options)
        if suffix == ".npy":
            return ArraySource(path, options)
        return TextSource(path, str(path), options)


def _spooled(path: Path, options: ReadOptions) -> Source:
    """A pipe can be read only once, so its text waits in a private temporary file."""
    is_standard = str(path) == STANDARD_STREAM
    descriptor, name = mkstemp(prefix="mahalo-")
    copy = Path(name)
    try:
        with (
            open(descriptor, "wb") as spool,  # noqa: PTH123
            nullcontext(sys.stdin.buffer) if is_standard else path.open("rb") as pipe,
        ):
            shutil.copyfileobj(pipe, spool)
        source = TextSource(copy, "standard input" if is_standard else str(path), options)
    except BaseException:
        copy.unlink()
        raise
    weakref.finalize(source, copy.unlink, missing_ok=True)
    return source
