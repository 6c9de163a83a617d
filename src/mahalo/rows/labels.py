"""Split rows by their labels."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from mahalo.errors import DataError
from mahalo.rows.arrays import DType, Indices, Labels

# Text, a number, a date or anything else that can be a key and be sorted.
Label: TypeAlias = Any

_SMALL = np.iinfo(np.uint16).max


def group_rows(labels: Labels) -> list[tuple[Label, Indices]]:
    """Each label with the rows that have it. None stands for every kind of missing label."""
    if not len(labels):
        return []
    names, codes = _encode(labels)
    counts = np.bincount(codes, minlength=len(names))
    # NumPy sorts 16-bit keys by counting.
    order = np.argsort(codes.astype(np.uint16) if len(names) <= _SMALL else codes, kind="stable")
    ends, present = np.cumsum(counts), np.flatnonzero(counts).tolist()
    return [(names[i], order[ends[i] - counts[i] : ends[i]]) for i in present]


def in_order(labels: Iterable[Label]) -> list[Label]:
    """Distinct labels, sorted."""
    labels = list(labels)
    try:
        return sorted(labels)
    except TypeError:
        kinds = " and ".join(sorted({type(label).__name__ for label in labels}))
        raise DataError(f"The labels mix {kinds}. Make them all of one type.") from None


def label_array(labels: list[Label], given: DType) -> Labels:
    """Distinct labels as an array, of NumPy's dates if they were `given` as such."""
    if given.kind in "mM":
        return _in_python_units(np.array(labels, given))
    array = np.array(labels)
    # NumPy's strings lose trailing NULs.
    return array if array.tolist() == labels else np.array(labels, object)


def _in_python_units(times: Labels) -> Labels:
    """In units finer than microseconds, `tolist` turns dates and durations into integers."""
    if np.datetime_data(times.dtype)[0] not in ("ns", "ps", "fs", "as"):
        return times
    coarser = times.astype(f"{times.dtype.kind}8[us]")
    return coarser if np.array_equal(coarser, times, equal_nan=True) else times


def _encode(labels: Labels) -> tuple[Sequence[Label], Indices]:
    if labels.dtype.kind in "iu" and labels.min() >= 0 and labels.max() < _SMALL:
        return range(int(labels.max()) + 1), labels.astype(np.intp, copy=False)
    if labels.dtype.kind in "iufbmM":
        distinct, codes = np.unique(labels, return_inverse=True)
        distinct = _in_python_units(distinct) if labels.dtype.kind in "mM" else distinct
        return [plain_label(label) for label in distinct.tolist()], codes
    items = labels.tolist()
    plain = {label: plain_label(label) for label in dict.fromkeys(items)}
    names = list(dict.fromkeys(plain.values()))
    position = {name: index for index, name in enumerate(names)}
    code = {label: position[name] for label, name in plain.items()}
    return names, np.fromiter(map(code.__getitem__, items), np.intp, len(items))


def plain_label(label: Label) -> Label:
    try:
        if label is None or label != label:
            return None
    except TypeError:  # pandas' NA is neither equal nor unequal to itself.
        return None
    return label.item() if isinstance(label, np.generic) else label
