"""The extensions of each file format, and the optional libraries that some of them need."""

from importlib import import_module
from types import ModuleType

from mahalo.errors import DataError

STANDARD_STREAM = "-"
TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat")
PARQUET = (".parquet", ".pq")
ARROW = (".arrow", ".arrows", ".feather", ".ipc")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# Each with the name that pyreadstat has for it.
STATISTICS = {
    ".sav": "sav",
    ".zsav": "sav",
    ".por": "por",
    ".dta": "dta",
    ".sas7bdat": "sas7bdat",
    ".xpt": "xport",
}
IMAGES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".pgm", ".ppm")
MOST_CELLS = 50_000_000


def check_cells(name: str, cells: int) -> None:
    """Refuse a file that is too large for a format which must be held in memory."""
    if cells > MOST_CELLS:
        raise DataError(
            f"{name} has {cells:,} cells, over the limit of {MOST_CELLS:,} for its format. Save "
            "it as CSV or Parquet, which may have any size."
        )


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional library, or say which extra installs it."""
    try:
        return import_module(module)
    except ImportError:
        raise DataError(f"This format needs an extra: pip install 'mahalo[{extra}]'.") from None
