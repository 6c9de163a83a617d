"""The exact test of rows that are one Gaussian, once their errors and strays are gone."""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mahalo.covariance import Full
from mahalo.fitting.estimate import estimator_for
from mahalo.fitting.normality import FEWEST_TESTED, gaussian_rows
from mahalo.model.laws import CHI_SQUARED
from mahalo.model.scoring import Scorer
from mahalo.moments.sums import PairSums
from mahalo.rows import Rows, Table
from mahalo.rows.arrays import Floats, Indices, Mask, any_in_row
from mahalo.rows.sources.view import Blocks
from mahalo.sketch import Sketch
from mahalo.tasks.outliers.gaussian_test import GaussianTest
from mahalo.tasks.outliers.textbook import TextbookOptions

# A Gaussian row lies beyond the rows that enter its estimate with this chance.
_TRIMMED = 1e-7


def usual_rows(cells: Floats) -> Floats | None:
    """These rows without any strays, if they look Gaussian."""
    kept, complete = np.ones(len(cells), bool), ~any_in_row(np.isnan(cells))
    if complete.sum() < max(len(cells) / 4, 2 * cells.shape[1], FEWEST_TESTED):
        return None
    if (usual := gaussian_rows(cells[complete])) is None:
        return None
    kept[complete] = usual
    return cells[kept]


def exact_test(
    plain: TextbookOptions, rows: Rows, columns: Indices, usual: Floats, sketch: Sketch, every: bool
) -> GaussianTest:
    """Of all `rows` whose `columns` lie no farther out than the sketch's `usual` ones may.

    `every` says that those are all the sketch's rows.
    """
    estimator, width = estimator_for(PairSums, plain.missing), len(columns)
    if every and sketch.coverage == 1:
        return plain.of_estimate(estimator.estimate(rows))
    complete = usual[~np.isnan(usual).any(axis=1)]
    spread = Full(np.atleast_2d(np.cov(complete.T)), np.zeros(width), independent=np.arange(width))
    scorer = Scorer(complete.mean(axis=0), spread)
    limit = scorer.with_ranks(Table(usual))[0].max() * (1 + 1e-4)
    if sketch.coverage < 1:
        limit = max(limit, float(CHI_SQUARED.radius(np.array(1 - _TRIMMED), width)) ** 2)
    passes = functools.partial(_within, scorer, columns, limit)
    found = estimator.estimate(Blocks(rows, functools.partial(_taken, passes), 16 * width))
    took_part = functools.partial(_both, passes, found.took_part)
    return replace(plain.of_estimate(replace(found, took_part=took_part)), rows=round(sketch.total))


def _within(scorer: Scorer, columns: Indices, limit: float, table: Table) -> Mask:
    return scorer.with_ranks(table.select(columns))[0] <= limit


def _taken(passes: Callable[[Table], Mask], table: Table) -> Table:
    return table.take(passes(table))


def _both(first: Callable[[Table], Mask], second: Callable[[Table], Mask], table: Table) -> Mask:
    return first(table) & second(table)
