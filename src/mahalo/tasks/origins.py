"""Read an origin: the mean, one number for all columns, or a vector."""

from collections.abc import Mapping

import numpy as np

from mahalo import checks
from mahalo.errors import DataError
from mahalo.rows import Table, as_rows
from mahalo.rows.arrays import Floats
from mahalo.rows.types import Origin


def is_free(origin: Origin) -> bool:
    if isinstance(origin, str) and origin != "mean":
        raise DataError(f'The origin {origin!r} is not known. Use "mean", a number or a vector.')
    return isinstance(origin, str)


def fixed_point(origin: Origin, columns: tuple[str, ...] | None, width: int) -> Floats | None:
    """The origin as a vector, or None for the mean. One with names is matched by them."""
    if is_free(origin):
        return None
    if isinstance(origin, Mapping):
        names = list(map(str, origin))
        named = Table(checks.finite_array([list(origin.values())], "origin"), names)
        origin = as_rows(named, columns, width).map(Table.to_host)[0]
    elif columns and hasattr(origin, "to_dict") and set(columns) <= set(map(str, origin.to_dict())):
        return fixed_point(origin.to_dict(), columns, width)
    point = checks.finite_array(origin, "origin")
    if point.shape not in ((), (width,)):
        raise DataError(
            f"The origin has shape {point.shape}, but the data has {width:,} columns. "
            "Pass one number, or one for each column."
        )
    return point if point.ndim else np.full(width, point)
