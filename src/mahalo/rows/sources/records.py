"""Rows as JSON has them: one record, a list of records, or a list of cells for each name."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from numbers import Real

import numpy as np

from mahalo.errors import DataError, name_columns
from mahalo.rows.arrays import Floats
from mahalo.rows.labels import Label
from mahalo.rows.schema import Levels, Schema, coded
from mahalo.rows.sources.cells import as_numbers
from mahalo.rows.sources.selection import Selection
from mahalo.rows.table import Table
from mahalo.rows.types import Native, PerRow

_PLAIN = {float, int, type(None), np.float64}
_TRUTHS = (bool, np.bool_)


def is_records(data: Native) -> bool:
    first = data[0] if isinstance(data, list | tuple) and data else data
    # xarray's Dataset is a mapping too, and so is one of SciPy's sparse formats.
    return isinstance(first, Mapping) and not (hasattr(first, "data_vars") or hasattr(first, "nnz"))


def is_one_record(data: Native) -> bool:
    return isinstance(data, Mapping) and not _holds_columns(data)


def by_name(data: Native) -> dict[str, Sequence[object]]:
    """The cells under each name. A name that only some records have is missing in the others."""
    if isinstance(data, Mapping):
        if not _holds_columns(data):
            return {str(name): (cell,) for name, cell in data.items()}
        if len(lengths := {len(cells) for cells in data.values()}) > 1:
            raise DataError(f"The columns must be equally long, but have {sorted(lengths)} cells.")
        return {str(name): list(cells) for name, cells in data.items()}
    if strays := [place for place, record in enumerate(data) if not isinstance(record, Mapping)]:
        raise DataError(f"Row 0 is a record of names and values, but row {strays[0]:,} is not.")
    names = dict.fromkeys(name for record in data for name in record)
    return {str(name): [record.get(name) for record in data] for name in names}


def read_records(
    data: Native, selection: Selection, start: int
) -> tuple[Table, PerRow | None, PerRow | None]:
    """The records' measurements, and their weights and labels."""
    columns, named = by_name(data), selection.columns or not selection.width
    if not named:
        # Unlike a frame's columns, a record's keys come in no order that could be trusted.
        selection = selection._replace(columns=tuple(map(str, range(selection.width or 0))))
        if "0" not in columns:
            raise DataError(
                "The model was fitted to columns without names, so it cannot match a record's. "
                "Pass the numbers in order."
            )
    available = list(columns)
    if not (names := [available[index] for index in selection.choose(available)]):
        raise DataError("The data has no columns of measurements.")
    cells, levels = [columns[name] for name in names], dict[int, Levels]()
    if selection.mixed or selection.categories or not {type(x) for c in cells for x in c} <= _PLAIN:
        cells, levels = _numbers_and_codes(cells, names, selection)
    values = as_numbers(np.array(cells, object)).T
    table = Table(values, names if named else None, start=start, schema=Schema(levels))
    weights, labels = (
        columns[extra] if isinstance(extra, str) else extra
        for extra in (selection.weights, selection.labels)
    )
    return table, weights, labels


def _holds_columns(data: Mapping[object, Native]) -> bool:
    return bool(data) and all(
        isinstance(cells, list | tuple | range) or getattr(cells, "shape", ())
        for cells in data.values()
    )


def _numbers_and_codes(
    cells: list[Sequence[object]], names: list[str], selection: Selection
) -> tuple[list[Native], dict[int, Levels]]:
    converted: list[Native] = list(cells)
    levels, others = {}, []
    for index, column in enumerate(cells):
        kinds = set(map(type, column)) - _PLAIN
        no_number = not all(issubclass(kind, Real | Decimal | np.bool_) for kind in kinds)
        is_category = no_number or any(issubclass(kind, _TRUTHS) for kind in kinds)
        if names[index] in selection.categories or (selection.mixed and is_category):
            converted[index], levels[index] = _codes(column)
        elif no_number:
            others.append(index)
    if others:
        raise DataError(
            f"Only numbers can be measured, but {name_columns(others, names)} "
            f"{'is' if len(others) == 1 else 'are'} not numeric. Use None for a missing cell."
        )
    return converted, levels


def _codes(column: Sequence[Label]) -> tuple[Floats, Levels]:
    """As in a frame, dates and lists have no levels."""
    if not all(isinstance(cell, str | Real | np.bool_ | None) for cell in column):
        return np.full(len(column), np.nan), ()
    place = {cell: index for index, cell in enumerate(dict.fromkeys(column))}
    return coded(place, np.array([place[cell] for cell in column], np.intp))
