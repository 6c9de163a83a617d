"""The errors that `outliers` finds in many rows, as corrections of their cells."""

from typing import NamedTuple

import numpy as np

from mahalo.rows import Table
from mahalo.rows.arrays import Floats
from mahalo.tasks.outliers import OutlierModel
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
    probabilities = np.zeros(values.shape)
    if model is None or not model._findings[None]:
        return Corrections(unjudged(table.count), values, probabilities)
    verdicts = model._verdicts(table, fitted, "ignore", explain=False)
    causes = verdicts["finding"].astype(np.intp) * (verdicts["p_value"] <= model.alpha)
    for repair in model._tests[None].repairs(table, causes):
        cells = np.ix_(repair.rows, repair.columns)
        values[cells], probabilities[cells] = repair.values, repair.probabilities[:, None]
    return Corrections(verdicts, values, probabilities)
