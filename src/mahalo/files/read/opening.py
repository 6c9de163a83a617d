"""Pick a file's format from its extension, and turn a library's failure into one message."""

import shutil
import sys
import weakref
from contextlib import nullcontext
from pathlib import Path
from tempfile import mkstemp

from mahalo.errors import DataError
from mahalo.files.formats import ARROW, IMAGES, PARQUET, STANDARD_STREAM, STATISTICS, WORKBOOKS
from mahalo.files.options import ReadOptions
from mahalo.files.read.arrays import ArraySource
from mahalo.files.read.columnar import open_columnar
from mahalo.files.read.encoding import SAVE_AS
from mahalo.files.read.text import TextSource
from mahalo.files.source import Source, reading

_UNREAD = (".npz", ".json", ".jsonl", ".html", ".htm", ".xml", ".rds", ".rda", ".rdata", ".pkl")
_WORKBOOK_SIGNATURES = (b"PK", b"\xd0\xcf")


def open_source(path: Path, options: ReadOptions) -> Source:
    """Open a file, or a folder of Parquet or Arrow parts. Any unknown extension means text."""
    suffix = path.suffix.lower()
    with reading(str(path)):
        if str(path) == STANDARD_STREAM or path.is_fifo():
            return _spooled(path, options)
        if path.is_dir():
            return open_columnar(path, options)
        with path.open("rb") as file:
            signature = file.read(2)
        if suffix in _UNREAD:
            raise DataError(f"{path}: {suffix} files are not read. {SAVE_AS}")
        if suffix in IMAGES:
            from mahalo.files.read.images import ImageSource

            return ImageSource(path, options)
        # Many programs export plain text under the name of a workbook.
        if suffix in WORKBOOKS and signature in _WORKBOOK_SIGNATURES:
            from mahalo.files.read.workbooks import SheetSource

            return SheetSource(path, options)
        if suffix in PARQUET + ARROW:
            return open_columnar(path, options)
        if suffix in STATISTICS:
            from mahalo.files.read.statistics import open_statistics

            return open_statistics(path, options)
        if suffix == ".mat":
            from mahalo.files.read.matlab import open_matlab

            return open_matlab(path, options)
        if suffix == ".arff":
            from mahalo.files.read.arff import ArffSource

            return ArffSource(path, options)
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
