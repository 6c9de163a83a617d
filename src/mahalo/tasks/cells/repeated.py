"""The errors that `outliers` finds in many rows, as corrections of their cells."""

from typing import NamedTuple

import numpy as np

from mahalo.fitting.errors import Error
from mahalo.fitting.errors.odd_cells import Code
from mahalo.rows import Table
from mahalo.rows.arrays import Floats
from mahalo.tasks.outliers import OutlierModel
from mahalo.tasks.outliers.table_test import TableTest
from mahalo.tasks.outliers.verdicts import Verdicts, unjudged


class Corrections(NamedTuple):
    """What those errors say about some rows.

    Attributes
    ----------
    values : the rows with each error undone, or with its cell missing if it cannot be
    probabilities : for each cell that an error names, that of the error; else 0
    """

    verdicts: Verdicts
    values: Floats
    probabilities: Floats


def corrections(model: OutlierModel | None, table: Table, fitted: bool) -> Corrections:
    values = np.array(table.to_host(), order="C")
    probabilities, test = np.zeros(values.shape), model and model._tests[None]
    if model is None or not isinstance(test, TableTest) or not model._findings[None]:
        return Corrections(unjudged(table.count), values, probabilities)
    verdicts = model._verdicts(table, fitted, "ignore", explain=False)
    causes = verdicts["finding"].astype(np.intp) - 1 - test._populations
    for place, error in enumerate(test.errors.errors if test.errors else ()):
        assert test.errors is not None
        rows = np.flatnonzero((causes == place) & (verdicts["p_value"] <= model.alpha))
        if error.columns and len(rows) and not _is_natural_zero(error, test):
            cells, own = values[np.ix_(rows, test.measured)], list(error.columns)
            where, undone = np.ix_(rows, test.measured[own]), error.undo(cells)
            probabilities[where] = -np.expm1(test.errors.causes(cells)[1])[:, None]
            values[where] = np.nan if undone is None else undone[:, own]
    return Corrections(verdicts, values, probabilities)


def _is_natural_zero(error: Error, test: TableTest) -> bool:
    """Zeros that the other values reach down to may well be true, so each is judged by itself."""
    if not isinstance(error, Code) or error.value:
        return False
    column = test.measured[error.column]
    sizes = np.abs(test.profile.quantiles[:, column])
    return bool(sizes.min(where=sizes > 0, initial=np.inf) < test.profile.deviations[column])
