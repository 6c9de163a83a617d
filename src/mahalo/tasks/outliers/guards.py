"""Columns that stay out of every distance, such as constants, and can still hold a wild value."""

import numpy as np

from mahalo.rows.arrays import Floats, Indices, Mask
from mahalo.sketch import Sketch
from mahalo.sketch.grain import lone_columns
from mahalo.sketch.profile import FEW_WILD, MOST_UNEXPLAINED, WILD_GAP
from mahalo.tasks.outliers.base import OutlierTest
from mahalo.tasks.outliers.table_test import TableTest

_MOST_LONE_COLUMNS = 2


def guarded(test: OutlierTest, sketch: Sketch, numbers: Indices) -> TableTest:
    """A test of the numbers alone, which also checks constants and what it leaves out."""
    constant = _lone(sketch) | (sketch.profile.levels == 1)
    unseen = np.union1d(np.delete(numbers, test.used), numbers[constant[numbers]])
    guards = reaches(sketch, unseen if test.calibration(False) else unseen[:0])
    no_errors = (np.empty(0, np.intp), None, None, None)
    return TableTest(
        numbers,
        test,
        sketch.profile,
        *no_errors,
        *guards,
        -1.0,
        0.0,
        fenced=fenced(sketch, numbers[test.used]),
    )


def fenced(sketch: Sketch, columns: Indices, kept: Floats | None = None) -> Indices | None:
    """Those of some columns that have a few wild values, of which the `kept` rows have none."""
    profile = sketch.profile
    counts = sketch.weights @ profile.wild(sketch.values)
    few = (counts > 0) & (counts <= max(MOST_UNEXPLAINED * sketch.weights.sum(), FEW_WILD))
    if kept is not None:
        few &= ~profile.wild(kept).any(axis=0)
    return columns[few[columns]] if few[columns].any() else None


def reaches(sketch: Sketch, columns: Indices) -> tuple[Indices, Floats]:
    """Those of some columns that can hold a wild value, and how far from its median that is."""
    profile = sketch.profile
    far = np.abs(profile.fences - profile.quantiles[50]).max(axis=0)
    if is_strict(sketch):
        far = np.where(_lone(sketch), WILD_GAP * profile.deviations, far)
    columns = columns[np.isfinite(far[columns])]
    return columns, far[columns]


def is_strict(sketch: Sketch) -> bool:
    """Whether constants are meant. Where one row alone differs in many columns, the table is
    sparse, and columns are constant by chance."""
    return bool(_lone(sketch).sum() <= _MOST_LONE_COLUMNS)


def _lone(sketch: Sketch) -> Mask:
    return lone_columns(sketch.profile, len(sketch.repeated()))
