"""Find a text file's encoding, and tell text from the formats that are not read."""

import codecs
import re

from mahalo.errors import DataError
from mahalo.files.source import Source

SAVE_AS = "Save the table as .csv, .xlsx, .parquet or .npy."
# How the first bytes give away a file that is no delimited text.
_SIGNATURES = {
    rb"PAR1\x15": "a Parquet file, so its name must end in .parquet",
    rb"ARROW1|\xff\xff\xff\xff": "an Arrow file, so its name must end in .arrow",
    rb"\x93NUMPY": "a NumPy array, so its name must end in .npy",
    rb"\$FL[23]@": "an SPSS file, so its name must end in .sav",
    rb"(?s).{40}ASCII SPSS PORT FILE": "an SPSS portable file, so its name must end in .por",
    rb"HEADER RECORD\*{7}LIB": "a SAS transport file, so its name must end in .xpt",
    rb"<stata_dta>": "a Stata file, so its name must end in .dta",
    rb"MATLAB \d\.\d MAT": "a MATLAB file, so its name must end in .mat",
    rb"\xd0\xcf\x11\xe0": "an old Office file; if it is a workbook, its name must end in .xls",
    rb"PK\x03\x04": "a zip archive; unpack it, or if it is a workbook, end its name in .xlsx",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a": "a compressed archive; unpack it",
}
_UNREAD_SIGNATURES = {
    rb"\x89HDF": "an HDF5 or NetCDF file",
    rb"CDF[\x01\x02\x05]": "a NetCDF file",
    rb"RD[XAB][23]\n|X\n\0\0\0": "an R data file",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"SQLite format": "an SQLite database",
    rb"%PDF-": "a PDF document",
    rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table|meta)": "HTML or XML",
    rb'\s*(\[\s*)?\{\s*"[^"]*"\s*:': "JSON",
}


def find_encoding(head: bytes, source: Source) -> str:
    """The encoding that the user named, or that of a file which begins with `head`."""
    for signature, kind in _SIGNATURES.items():
        if re.match(signature, head):
            raise DataError(f"{source.name} is {kind}.")
    for signature, kind in _UNREAD_SIGNATURES.items():
        if re.match(signature, head):
            raise DataError(f"{source.name} is {kind}, which is not read. {SAVE_AS}")
    # Plain ASCII says nothing about the rest of the file, and UTF-8 includes it.
    is_plain = head.isascii() and b"\0" not in head and b"\x1b" not in head
    encoding = source.options.encoding or ("utf-8" if is_plain else None)
    if encoding is None:
        import chardet

        found = chardet.detect(
            _words(head), encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=len(head) + 1
        )
        if found["encoding"] is None and b"\0" in head:
            kind = str(found["mime_type"])
            raise DataError(f"{source.name} is a binary file ({kind}) that is not read. {SAVE_AS}")
        encoding = "utf-8" if found["encoding"] in (None, "ascii") else str(found["encoding"])
        if not encoding.lower().startswith("utf"):
            source.notes.append(f"{source.name} was read as {encoding} text; --encoding overrides.")
    return codecs.lookup(encoding).name


def _words(head: bytes) -> bytes:
    """The words of the lines that are not ASCII. Thousands of digits would drown them out."""
    if head.isascii() or b"\0" in head:  # UTF-16 cannot be cut at single bytes.
        return head
    lines = b"\n".join(line for line in head.splitlines() if not line.isascii())
    return re.sub(rb'[,;\t" ][0-9.,;\t" ]*', b" ", lines) + b"\n"
