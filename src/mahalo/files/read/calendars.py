"""Stata, SAS and SPSS store a date as a number, and only its display format says of what."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

_SECOND, _DAY = 10**6, 86_400 * 10**6
_1960, _1582 = (int(np.datetime64(day, "us").astype(int)) for day in ("1960-01-01", "1582-10-14"))
# The months before which a leap second fell. Stata's %tC counts them.
_LEAP_SECONDS = np.array(
    [
        *(f"{year}-01" for year in (*range(1973, 1981), 1988, 1990, 1991, 1996, 1999, 2006)),
        *(f"{year}-07" for year in (1972, 1981, 1982, 1983, 1985, 1992, 1993, 1994, 1997)),
        *("2009-01", "2012-07", "2015-07", "2017-01"),
    ],
    "M8[us]",
)


class _Clock(NamedTuple):
    """What a number counts, in microseconds, from when, and what its format shows of it."""

    step: int
    origin: int
    shows: type[pl.Date | pl.Datetime | pl.Time | pl.Duration]


# The first pattern that matches the whole name of a format holds.
_STATA = {
    r"t?d.*": _Clock(_DAY, _1960, pl.Date),
    r"t[cC][^DdNnYyCcJj]*[Hh][^DdNnYyCcJj]*": _Clock(1000, _1960, pl.Time),
    r"t[cC].*": _Clock(1000, _1960, pl.Datetime),
}
_SAS = {
    r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|([BE]|IS)8601(D[NTXZ]|LX)"
    r"|NLDATM[A-Z]*|[A-Z]{3}DFDT": _Clock(_SECOND, _1960, pl.Datetime),
    r"TOD|TIMEAMPM|NLTIM(E|AP)|([BE]|IS)8601(T[MXZ]|LZ)": _Clock(_SECOND, _1960, pl.Time),
    r"TIME|HHMM|HOUR|MMSS": _Clock(_SECOND, 0, pl.Duration),
    r"DATE|DAY|DOWNAME|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|JUL(DAY|IAN)|PDJUL[GI]"
    r"|MON(NAME|TH|YY)|QTRR?|WEEK(DAT[EX]|DAY|[UVW])|WORDDAT[EX]|YEAR|YYMON|YYWEEK[UVW]"
    r"|([BE]|IS)8601DA|NLDATE[A-Z]*|[A-Z]{3}DF(D[DEN]|DWN|M[NY]|WDX|WKX)|MINGUO|NENGO"
    r"|H(EB)?DATE": _Clock(_DAY, _1960, pl.Date),
}
_SPSS = {
    r"[AEJS]?DATE|QYR|MOYR|WKYR": _Clock(_SECOND, _1582, pl.Date),
    r"DATETIME|YMDHMS": _Clock(_SECOND, _1582, pl.Datetime),
    r"[DM]?TIME": _Clock(_SECOND, 0, pl.Duration),
}
_PERIODS_IN_A_YEAR = {"tw": 52, "tm": 12, "tq": 4, "th": 2}


def as_dates(column: pl.Series, shown: str, reader: str) -> pl.Series | None:
    """A column as the dates or times that its format makes it, or None if it makes it none.

    Numbers that no calendar here can hold, such as Stata's business days, stay as they are.
    """
    if reader == "dta":
        clocks, name = _STATA, shown.lstrip("%-")
    else:
        clocks = _SPSS if reader in ("sav", "por") else _SAS
        name = shown.upper().rstrip("0123456789.")
    if column.dtype == pl.String:
        return None
    numbers = column.cast(pl.Float64).fill_nan(None)
    if reader == "dta" and name[:2] in _PERIODS_IN_A_YEAR:
        dates = _first_days(numbers, _PERIODS_IN_A_YEAR[name[:2]])
        return dates if dates.count() == numbers.count() else column
    clock = next((clock for names, clock in clocks.items() if re.fullmatch(names, name)), None)
    if clock is None:
        return column if reader == "dta" and name[:2] in ("ty", "tb", "tg") else None
    if (numbers.abs() * clock.step > 2**62).any():
        return column
    whole = numbers.floor()
    # A float holds SPSS's seconds only to two microseconds, so the last digit would be noise.
    elapsed = whole.cast(pl.Int64) * clock.step
    elapsed += ((numbers - whole) * (clock.step / 10)).round().cast(pl.Int64) * 10
    if name.startswith("tC"):
        leaps = np.sort(_LEAP_SECONDS).astype(int) - _1960 + _SECOND * np.arange(27)
        elapsed -= pl.Series(np.searchsorted(leaps, elapsed.to_numpy(), "right") * _SECOND)
    if clock.shows in (pl.Time, pl.Duration) and elapsed.is_between(0, _DAY, "left").all():
        return (elapsed * 1000).cast(pl.Time)
    if clock.shows == pl.Duration:
        return elapsed.cast(pl.Duration("us"))
    moments = (elapsed + clock.origin).cast(pl.Datetime("us"))
    # A format may hide a day or an hour that the number holds.
    return (
        moments.cast(pl.Date) if clock.shows == pl.Date and not (elapsed % _DAY).sum() else moments
    )


def _first_days(periods: pl.Series, in_a_year: int) -> pl.Series:
    """The day on which each week, month, quarter or half-year since 1960 begins."""
    periods = periods.set((periods % 1 != 0) | (periods.abs() > 8000 * in_a_year), None)
    count = pl.lit(periods.cast(pl.Int64))
    year, within = 1960 + count // in_a_year, count % in_a_year
    if in_a_year == 52:  # Stata's weeks start afresh each year.
        days = pl.date(year, 1, 1) + pl.duration(weeks=within)
    else:
        days = pl.date(year, 1 + within * (12 // in_a_year), 1)
    return pl.select(days.alias(periods.name)).to_series()
