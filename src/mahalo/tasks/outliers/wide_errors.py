"""Name the errors of a table that has too few rows for a density of all its columns.

An error that has a name concerns a column or two. So it is sought in the columns where the suspect
rows stand out, beside those that say most about them.
"""

from dataclasses import replace

import numpy as np

from mahalo.fitting.errors import ErrorModel, explain
from mahalo.fitting.errors.mechanisms import Exchange, WrongFactor
from mahalo.fitting.errors.odd_cells import Code
from mahalo.fitting.normality import FEWEST_TESTED
from mahalo.rows.arrays import Floats, Indices, Mask
from mahalo.sketch import Sketch
from mahalo.sketch.grain import grains
from mahalo.tasks.outliers.findings import sample_findings
from mahalo.tasks.outliers.table_test import TableTest

# Errors that repeat widen the laws, so rows are suspect well before they are suspect.
_SUSPECT, _MOST_ROWS = 0.02, 200
# The search takes up to so many odd columns, and so many in all if each has enough rows.
_MOST_ODD, _MOST_COLUMNS, _ROWS_PER_COLUMN = 4, 10, 8
# Beside a row's driver, its two farthest cells are odd if they lie so many deviations out.
_FAR = 4


def with_errors(test: TableTest, sketch: Sketch, names: tuple[str, ...] | None) -> TableTest:
    """The same test, which also knows the errors that its sample shows."""
    table = sketch.take(slice(_MOST_ROWS)).table(names).with_weights(None)
    if table.count < FEWEST_TESTED:
        return test
    verdicts, order = test.verdicts(table, True, "infinity", True), sketch.order
    suspect = verdicts["p_value"] <= _SUSPECT
    order = order[np.isin(order, test.used) & (sketch.profile.levels[order] > 2)]
    if not 0 < suspect.mean() < 0.5 or not len(order):
        return test
    drivers = verdicts["driver"][suspect, None] == order
    measured = order[_searched_columns(table.to_host()[:, order], suspect, drivers)]
    cells, profile = table.to_host()[:, measured], sketch.profile.select(measured)
    with np.errstate(all="ignore"):
        steps = grains(cells, profile, None)
        found = explain(cells, profile, steps, cells[:, :0], (WrongFactor, Exchange, Code))
        if not any(error.columns for error in found.errors):
            return test
        density = found.density
        facts = sample_findings(table, measured, found, density, None)
    errors = ErrorModel(replace(density, near_zero=None), found.errors, found.shares)
    return replace(test, measured=measured, errors=errors, suspect=1.0, facts=facts)


def _searched_columns(cells: Floats, suspect: Mask, drivers: Mask) -> Indices:
    """Those that are odd most often, and then those most correlated with each of them in turn."""
    points = np.nan_to_num(cells - np.nanmedian(cells, axis=0))
    points -= points[~suspect].mean(axis=0)
    points /= np.maximum(points[~suspect].std(axis=0), 1e-9 * points.std(axis=0) + 1e-300)
    sizes, usual = np.abs(points[suspect]), points[~suspect]
    odd = drivers | (sizes >= np.maximum(np.sort(sizes, axis=1)[:, -2:][:, :1], _FAR))
    width, counts = min(_MOST_COLUMNS, len(cells) // _ROWS_PER_COLUMN), odd.sum(axis=0)
    first = np.argsort(-counts, kind="stable")[: np.clip(np.count_nonzero(counts), 1, _MOST_ODD)]
    nearest = np.argsort(-np.abs(usual.T @ usual[:, first]).round(6), axis=0, kind="stable")
    chosen = dict.fromkeys([*first.tolist(), *nearest[:width].ravel().tolist()])
    return np.sort(list(chosen)[:width])
