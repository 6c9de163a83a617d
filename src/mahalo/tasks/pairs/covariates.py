"""Turn a table's columns into covariates: numbers as they are, and text as indicators."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple, TypeAlias

import narwhals as nw
import numpy as np
from narwhals.typing import IntoSeries
from numpy.typing import NDArray

from mahalo.errors import DataError, Remedy, name_columns, warn
from mahalo.model.findings import Finding
from mahalo.rows import Table, as_rows
from mahalo.rows.arrays import Floats, Indices, Labels, Mask, precision_of
from mahalo.rows.labels import group_rows
from mahalo.rows.sources import frames, with_plain_columns
from mahalo.rows.types import Data, PerRow
from mahalo.sketch import Profile

_MOST_LEVELS = 100
# In fewer rows, ordinary values are often as far apart as wild ones.
_FEWEST_TO_PROFILE = 20
_DAY_IN_MS = 86_400_000
_IDENTIFIER = re.compile(r"(?i:(^|[\W_])id$|^id[\W_]|^unnamed: 0$|^index$)|[a-z]I[Dd]$")
_TREATED = {"1", "1.0", "true", "t", "yes", "y", "treated", "treatment"}
_CONTROL = {"0", "0.0", "false", "f", "no", "n", "control", "untreated"}

Numbers: TypeAlias = NDArray[np.number | np.bool_]


class Categories(NamedTuple):
    """A column of labels. Each row's code is its place in `levels`, or -1 if it is missing."""

    levels: list[str]
    codes: Indices

    @classmethod
    def of(cls, labels: Labels) -> "Categories":
        groups = [(str(name), rows) for name, rows in group_rows(labels) if name not in (None, "")]
        groups.sort(key=lambda group: group[0])
        codes = np.full(len(labels), -1)
        for code, (_, rows) in enumerate(groups):
            codes[rows] = code
        return cls([name for name, _ in groups], codes)


Column: TypeAlias = Numbers | Categories


def read_columns(X: Data) -> dict[str, Column]:
    """Every column by its name or, in an array, by its position."""
    if not frames.is_frame(X := with_plain_columns(X)):
        if not isinstance(table := as_rows(X), Table):
            raise DataError("The rows to match must be in memory: an array or a data frame.")
        cells = table.values if isinstance(table.values, np.ndarray) else table.to_host()
        return dict(zip(table.columns or map(str, range(table.width)), cells.T, strict=True))
    native = frames._native(X)
    frame = nw.from_native(native, allow_series=True, eager_only=True)
    columns = frame.iter_columns() if isinstance(frame, nw.DataFrame) else [frame]
    return {str(column.name): _read_column(column) for column in columns}


def _read_column(column: nw.Series[IntoSeries]) -> Column:
    if column.dtype == nw.Duration:
        column = column.dt.total_milliseconds() / _DAY_IN_MS
    elif column.dtype in (nw.Date, nw.Datetime):
        column = column.cast(nw.Datetime).dt.timestamp("ms") / _DAY_IN_MS
    if column.dtype not in (nw.String, nw.Categorical, nw.Enum):
        with suppress(DataError):  # A column of objects may hold numbers or text.
            table = as_rows(column.to_native())
            assert isinstance(table, Table)
            return np.asarray(table.values)[:, 0]
    return Categories.of(frames.read_vector(column))


def of_vector(given: PerRow, count: int) -> Column:
    """A column that was passed beside the table."""
    table = as_rows(np.empty((count, 1)), labels=given)
    assert isinstance(table, Table) and table.labels is not None
    if table.labels.dtype.kind in "fiub":
        return table.labels
    with suppress(TypeError, ValueError):
        return table.labels.astype(float)
    return Categories.of(table.labels)


def outcomes(column: Column) -> Floats:
    """Numbers, or 1 for yes and 0 for no."""
    if not isinstance(column, Categories):
        return column.astype(float)
    words = [level.strip().casefold() for level in column.levels]
    if not set(words) <= _TREATED | _CONTROL:
        raise DataError(
            "The outcome must be numbers, or yes and no. It holds "
            f"{', '.join(map(repr, column.levels[:6]))}{' and more' * (len(words) > 6)}."
        )
    return np.array([*(word in _TREATED for word in words), np.nan])[column.codes]


def refuse_infinity(columns: Mapping[str, Column], used: Mask) -> None:
    for name, column in columns.items():
        if not isinstance(column, Categories) and (infinite := np.isinf(column) & used).any():
            raise DataError(
                f"Row {infinite.argmax():,} (counting from 0) holds infinity in column {name!r}. "
                "Correct it, or mark it missing with NaN."
            )


def wild_rows(column: Numbers, treated: Mask, control: Mask) -> Indices:
    """The rows whose cell is wild among all rows, and also within its own group.

    A small group that lies far from the other is not wild: that is what the balance must show.
    """

    def wild_among(rows: Indices) -> Indices:
        cells = column[rows, None].astype(float)
        return rows[Profile.of(cells, precision_of(column)).wild(cells)[:, 0]]

    used = np.flatnonzero(treated | control)
    if len(used) < _FEWEST_TO_PROFILE or not len(wild := wild_among(used)):
        return used[:0]
    within = [wild_among(np.flatnonzero(group)) for group in (treated, control)]
    return np.intersect1d(wild, np.concatenate(within))


def wild_finding(kind: str, name: str, column: Numbers, rows: Indices) -> Finding:
    return Finding(kind, (name,), len(rows), {"values": np.unique(column[rows]).tolist()}, rows)


def without_wild_cells(
    columns: Mapping[str, Column], treated: Mask, control: Mask
) -> tuple[dict[str, Column], list[Finding]]:
    """One such cell would swamp its column's variance, and so take it out of the match."""
    tamed, findings = dict(columns), []
    for name, column in columns.items():
        if not isinstance(column, Categories) and len(wild := wild_rows(column, treated, control)):
            findings.append(wild_finding("wild covariate", name, column, wild))
            tamed[name] = cells = column.astype(column.dtype if column.dtype.kind == "f" else float)
            cells[wild] = np.nan
    return tamed, findings


def treatment(column: Column, treated_value: object) -> tuple[Mask, Mask]:
    """Which rows are treated, and which are controls. A row with no value is neither."""
    levels, codes = categories(column)
    words = [level.strip().casefold() for level in levels]
    wanted = str(treated_value).strip().casefold()
    yes = _TREATED if treated_value is None else {wanted, f"{wanted}.0"}
    treated = np.isin(codes, [code for code, word in enumerate(words) if word in yes])
    control = ~treated & (codes >= 0)
    clear = treated_value is not None or set(words) <= _TREATED | _CONTROL
    if not (clear and treated.any() and control.any()):
        raise DataError(
            f"The treatment must mark some rows as treated (1, true or yes) and others as controls "
            f"(0, false or no). It holds {', '.join(map(repr, levels[:6])) or 'nothing'}"
            f"{' and more' * (len(levels) > 6)}.",
            Remedy("name the treated rows' value with {}", treated_value=...),
        )
    return treated, control


def categories(column: Column) -> Categories:
    return column if isinstance(column, Categories) else Categories.of(column)


def missing_cells(column: Column) -> Mask:
    return column.codes < 0 if isinstance(column, Categories) else np.isnan(column)


def without_identifiers(columns: Mapping[str, Column]) -> dict[str, Column]:
    """Leave out what names rows in place of describing them, and what is empty."""

    def says_nothing(name: str, column: Column) -> bool:
        filled = (~missing_cells(column)).sum()
        if isinstance(column, Categories):
            return bool(_IDENTIFIER.search(name)) or not 0 < len(column.levels) <= max(
                filled / 2, 2
            )
        return not filled or bool(_IDENTIFIER.search(name) and not (column % 1 > 0).any())

    if names := [name for name, column in columns.items() if says_nothing(name, column)]:
        warn(
            f"Not matching on {name_columns(range(len(names)), names)}: an identifier, empty, "
            "or a label that few rows share.",
            Remedy("choose the covariates with {}", columns=...),
        )
    return {name: column for name, column in columns.items() if name not in names}


def refuse_copies_of_treatment(
    columns: Mapping[str, Column], treated: Indices, control: Indices
) -> None:
    """Such a column could only add the same amount to every distance."""
    for name, column in columns.items():
        if isinstance(column, Categories):
            apart = not np.isin(column.codes[treated], column.codes[control]).any()
        else:
            ours, theirs = column[treated], column[control]
            apart = ours[0] != theirs[0] and (ours == ours[0]).all() and (theirs == theirs[0]).all()
        if apart:
            raise DataError(
                f"No control is like any treated row in column {name!r}, which gives the "
                "treatment away.",
                Remedy("leave it out with {}", exclude=...),
            )


def encode(columns: Mapping[str, Column], rows: Indices) -> tuple[dict[str, Numbers], list[str]]:
    """The covariates of these rows, and the names of those that the distance needs.

    It needs all but one level of each text column, as the others imply that one. A missing cell
    takes its column's mean, and an indicator marks it.
    """
    covariates: dict[str, Numbers] = {}
    implied = set()
    for name, column in columns.items():
        if isinstance(column, Categories):
            codes, levels = column.codes[rows], [*column.levels, "(missing)"]
            present = np.flatnonzero(np.bincount(codes + 1)) - 1
            if len(present) > _MOST_LEVELS:
                raise DataError(
                    f"Column {name!r} has {len(present):,} labels, and a covariate can have "
                    f"{_MOST_LEVELS}.",
                    Remedy("match within its labels with {}", exact=...),
                    Remedy("leave it out with {}", exclude=...),
                )
            covariates |= {f"{name}: {levels[code]}": codes == code for code in present}
            implied.add(f"{name}: {levels[present[0]]}")
            continue
        covariates[name] = values = column[rows]
        if (absent := np.isnan(values)).any():
            values[absent] = np.nanmean(values)
            covariates[f"{name}: (missing)"] = absent
    return covariates, [name for name in covariates if name not in implied]
