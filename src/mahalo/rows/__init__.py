"""Turn any input into blocks of rows, and map and reduce over them."""

from mahalo.rows.sources import as_rows
from mahalo.rows.table import Rows, Table, add

__all__ = ["Rows", "Table", "add", "as_rows"]
