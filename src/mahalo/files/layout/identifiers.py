"""Tell whole numbers that name or date the rows from those that measure something."""

import re

import numpy as np

from mahalo.rows.arrays import Floats

# These also name measurements, so their values must count up, though some rows may be gone.
_COUNTER_NAME = re.compile(
    r"(?i)(obs\w*|case|subj(ect)?|sample|record|seqn?|serial|participant|patient|respondent|\w+id)$"
)
# As in custid and idCours. Words such as "paid" and "fluid" have a vowel before it.
_HINT_OF_ID = re.compile(r"(?i:[^aou]id)$|^(id|Id|ID)[A-Z]")
# Quantities that are often recorded in steps of one.
_QUANTITY_NAME = re.compile(r"(x|t)$|(?i:age|dose|time|depth|distance)\b")
_YEARS = (1500, 2200)
_FEWEST_ROWS = 10
# Among measurements, two values are about as often equal as one apart, on either side. So this
# many neighbours without one tie have a chance near 1 in 1,000, or far less.
_FEWEST_NEIGHBOURS = 20
# Codes are issued in blocks, which span under this share of their size. Sorted amounts span more.
_BLOCK_SHARE = 0.02


def is_packed_date(numbers: Floats) -> bool:
    """Whether whole numbers are dates such as 202403 or 20240315, perhaps with a time."""
    distinct = np.unique(numbers)
    if len(distinct) < 3 or distinct[len(distinct) // 2] < 100_000:
        return False
    digits = len(f"{distinct[len(distinct) // 2]:.0f}")
    if digits not in (6, 8, 10, 12, 14):
        return False
    valid = np.isin(distinct // 10.0 ** (digits - 4), range(1900, 2100))
    fields = ((1, 12), (1, 31), (0, 24), (0, 59), (0, 59))
    for shift, (low, high) in zip(range(digits - 6, -1, -2), fields, strict=False):
        field = distinct // 10.0**shift % 100
        valid &= (low <= field) & (field <= high)
    return bool(valid.mean() >= 0.9)  # The rest may be codes for missing.


def is_key(numbers: Floats, name: str, others: int) -> bool:
    """Whether whole numbers, in the file's order, were handed out rather than measured.

    `others` is how many more numeric columns there are.
    """
    steps = np.diff(numbers)
    if _COUNTER_NAME.match(name) and len(steps) >= 4 and steps.min() > 0 and np.median(steps) == 1:
        return True
    distinct = np.unique(numbers)
    if len(numbers) < _FEWEST_ROWS or len(distinct) < 5 or distinct[0] < 0:
        return False
    gaps, size = np.diff(distinct), np.median(distinct)
    is_unique, in_order = len(distinct) == len(numbers), steps.min() >= 0
    is_long = size >= 10_000 and not _is_rounded(distinct)
    if _HINT_OF_ID.search(name):
        is_dense = len(distinct) >= _FEWEST_NEIGHBOURS and distinct[0] <= 1 and gaps.max() == 1
        if is_long or is_dense or (in_order and not _is_rounded(distinct)):
            return True
    is_year = _YEARS[0] <= distinct[0] and distinct[-1] <= _YEARS[1]
    if others < 2 or is_year or _QUANTITY_NAME.match(name):
        return False
    if distinct[0] <= 1 and (steps == 1).all():
        return True
    are_ranks = distinct[-1] <= len(numbers) and not in_order
    if is_unique and not are_ranks and (gaps == 1).sum() >= _FEWEST_NEIGHBOURS:
        return True
    # A panel repeats each code, where sorted measurements tie only if they also lie close.
    is_panel = 2 * len(distinct) <= len(numbers) and np.median(gaps) > 1
    is_block = np.median(gaps) * len(distinct) < _BLOCK_SHARE * size
    return bool(is_long and in_order and is_block and (is_unique or is_panel))


def dwarfs(numbers: Floats, sizes: list[float]) -> bool:
    """Whether whole numbers are serial codes, going only by their size beside other columns."""
    seldom_repeat = len(np.unique(numbers)) >= 0.9 * len(numbers) >= 0.9 * _FEWEST_ROWS
    is_large = np.median(numbers) >= 100 * max(100, *sizes)
    return bool(seldom_repeat and is_large and not _is_rounded(numbers))


def _is_rounded(numbers: Floats) -> bool:
    """Amounts often are, and codes are not."""
    return bool(np.mean(numbers % 10 == 0) >= 0.5)
