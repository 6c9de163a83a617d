"""Cells as text, also the dates that Python and polars cannot spell."""

import re
from typing import Any

import numpy as np
import polars as pl

# The years 1 to 9999 in days from 1970, with a day to spare for a time zone.
_NEAR_DAYS = (-719_161, 2_932_896)


def is_far(column: pl.Series) -> pl.Series:
    """Which dates lie outside the years 1 to 9999, or which durations are as long."""
    if column.dtype not in (pl.Date, pl.Datetime, pl.Duration):
        return pl.Series(dtype=pl.Boolean)
    a_day = np.timedelta64(1, "D") / np.timedelta64(1, _unit(column))
    return ~(column.to_physical() / a_day).is_between(*_NEAR_DAYS).fill_null(True)


def zone_offset(column: pl.Series) -> re.Match[str] | None:
    """The hours and minutes of a time zone such as +05:30. polars knows only named zones."""
    return re.fullmatch(r"([+-]\d\d):?(\d\d)", getattr(column.dtype, "time_zone", None) or "")


def as_text(column: pl.Series) -> pl.Series:
    """Any column of single values as text."""
    if column.dtype == pl.Duration:
        return column.dt.to_string("iso")
    far, offset = is_far(column), zone_offset(column)
    if not (offset or far.any()):
        return column.cast(pl.String)
    counts = column.to_physical()
    if offset:
        universal = counts.set(far, None).cast(pl.Datetime(_unit(column)))
        local = universal.dt.offset_by(f"{offset[1].lstrip('+')}h{offset[2]}m")
        near = local.dt.to_string("%FT%T%.f" + offset[0])
    else:
        near = counts.set(far, None).cast(column.dtype).dt.to_string("iso:strict")
    zone = "Z" * bool(getattr(column.dtype, "time_zone", None))
    moments = counts.filter(far).to_numpy().astype(f"M8[{_unit(column)}]")
    return near.scatter(far.arg_true(), pl.Series([f"{m}{zone}" for m in moments], dtype=pl.String))


def _unit(column: pl.Series) -> Any:
    return getattr(column.dtype, "time_unit", "D")
