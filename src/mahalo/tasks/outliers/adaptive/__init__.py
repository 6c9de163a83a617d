"""The default outlier test, which takes the model that the rows support.

1. Groups beyond an empty gap are peeled off. Small ones stay out of every fit.
2. If the rest is one Gaussian, with or without errors, it gets the textbook robust test.
3. Otherwise a few Student components describe it, and the law of its distances is fitted too.

A table with too few rows for its covariance gets the test along and off a few axes.
"""

import functools
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np
import scipy

from mahalo.covariance.extension import extended
from mahalo.display import counted
from mahalo.errors import collected, warn
from mahalo.fitting.estimate.base import warn_of_rank
from mahalo.fitting.estimate.robust import MOST_ROBUST_COLUMNS, TooFewRows
from mahalo.fitting.estimate.robust.cutoffs import truncation_factor
from mahalo.model.coordinates import Coordinates
from mahalo.model.gaussian import Gaussian
from mahalo.model.laws.fitted_tail import FittedTail
from mahalo.rows import Rows, Table, threads
from mahalo.rows.arrays import Floats, Indices, Mask
from mahalo.tasks.outliers.adaptive.components import (
    CORE_SHARE,
    Pieces,
    fit_closely,
    fit_core,
    fit_robustly,
)
from mahalo.tasks.outliers.adaptive.drawing import Drawn, draw, prepared
from mahalo.tasks.outliers.adaptive.gaps import Peeled, peel
from mahalo.tasks.outliers.adaptive.mixture_test import MixtureTest
from mahalo.tasks.outliers.adaptive.normality import DOUBT, gaussian_rows
from mahalo.tasks.outliers.adaptive.scale import Scale, steps
from mahalo.tasks.outliers.adaptive.scores import SoftMinimum, in_own_units
from mahalo.tasks.outliers.base import OutlierTest
from mahalo.tasks.outliers.gaussian_test import GaussianTest
from mahalo.tasks.outliers.populations import Populations
from mahalo.tasks.outliers.subspace_test import fit_subspace_test
from mahalo.tasks.outliers.textbook import TextbookOptions

# Makes the textbook test. Its search sees the given rows or, for None, a sample of its own.
Textbook = Callable[[Table | None], GaussianTest]

_FEWEST_ROWS = 20
_FOLDS = 5


def adapted_test(rows: Rows, plain: TextbookOptions, novelty: bool, alpha: float) -> OutlierTest:
    """`plain` makes the textbook test, for Gaussian rows and for too few to adapt to."""
    if rows.width > MOST_ROBUST_COLUMNS:
        return fit_subspace_test(rows, alpha)
    sample = draw(rows)
    wide = sample.total <= rows.width
    drawn = None if wide else prepared(sample, rows, complete_only=plain.missing == "drop")
    if wide or (drawn and len(drawn.values) < 2 * drawn.support.rank + 2):
        with suppress(TooFewRows):
            return fit_subspace_test(rows, alpha)
    # EM is worth its passes only where the rows are few enough for each to matter.
    few = sample.total <= sample.size and np.isnan(sample.values).any()
    plain = replace(plain, missing=plain.missing or ("em" if few else "drop"))
    if drawn is None or not drawn.support.rank or len(drawn.values) < _FEWEST_ROWS:
        return plain.fit(rows)
    with threads.algebra(drawn.support.rank):
        if novelty:
            return _fit_clean_rows(drawn, rows.columns)
        return _fit_any_rows(drawn, rows.columns, functools.partial(plain.fit, rows))


def _fit_any_rows(
    drawn: Drawn, columns: tuple[str, ...] | None, textbook: Textbook
) -> GaussianTest | MixtureTest:
    cells = drawn.values[:, drawn.support.kept]
    peeled = peel(cells)
    near = ~peeled.far[peeled.labels]
    cells, populations = cells[near], peeled.labels[near]
    fewest = max(2 * cells.shape[1] + 2, _FEWEST_ROWS)
    test: GaussianTest | MixtureTest | None = None
    if len(cells) < fewest:
        return _with_populations(textbook(_search_rows(drawn, near)), drawn, peeled)
    scale = Scale.of(cells)
    core, core_squared = fit_core(cells, scale)
    complete = ~np.isnan(cells).any(axis=1)
    # A two-valued column is never Gaussian, and the textbook test leaves it out.
    measured = steps(cells) < np.fmax.reduce(cells) - np.fmin.reduce(cells)
    if not populations.any() and complete.sum() >= max(len(cells) / 4, fewest) and measured.any():
        points, doubtful = scale(cells)[complete][:, measured], peeled.doubtful[near][complete]
        if (accepted := gaussian_rows(points, core_squared[complete], doubtful)) is not None:
            test = _if_it_agrees(textbook, drawn, near, np.flatnonzero(near)[complete][~accepted])
    if test is None:
        components = SoftMinimum.of(fit_robustly(cells, scale, populations), by_density=False)
        scores = components.score(components.warped(Table(cells)), own=1.0).scores
        gaussian = _on_support(drawn, core, truncation_factor(CORE_SHARE, cells.shape[1]), columns)
        tail, words = FittedTail.of(scores, clean=False), _described(components)
        test = MixtureTest(
            gaussian, components, tail, words, round(drawn.total), drawn.share, False
        )
        test = test.ranked_among(Table(cells), scores)
    return _with_populations(test, drawn, peeled)


def _fit_clean_rows(drawn: Drawn, columns: tuple[str, ...] | None) -> MixtureTest:
    """Follow the rows closely, and calibrate on those that each of a few fits held out."""
    cells = drawn.values[:, drawn.support.kept]
    centre, deviations = np.nanmean(cells, axis=0), np.nanstd(cells, axis=0)
    scale = Scale(np.nanmin(cells, axis=0), np.nanmax(cells, axis=0), None, centre, deviations)
    points, folds, scores = scale(cells), np.arange(len(cells)) % _FOLDS, np.empty(len(cells))
    for held_out in (folds == fold for fold in range(_FOLDS)):
        others = SoftMinimum.of(fit_closely(points[~held_out], scale), by_density=True)
        scores[held_out] = others.score(Table(cells[held_out])).scores
    components = SoftMinimum.of(fit_closely(points, scale), by_density=True)
    gaussian = _on_support(drawn, fit_closely(points, scale, 1), 1.0, columns)
    tail, words = FittedTail.of(scores, clean=True), _described(components)
    # Where a column varies in one row alone, others seem constant only for lack of such a row.
    strict = bool(steps(cells).all())
    test = MixtureTest(gaussian, components, tail, words, round(drawn.total), 0.0, True, strict)
    return test.ranked_among(Table(cells), scores)


def _search_rows(drawn: Drawn, chosen: Mask) -> Table | None:
    return None if chosen.all() else Table(drawn.values[chosen], precision=drawn.precision)


def _if_it_agrees(
    textbook: Textbook, drawn: Drawn, near: Mask, rejected: Indices
) -> GaussianTest | None:
    """The textbook test, unless it finds many more outliers than the rows that were `rejected`."""
    searched, count = near.copy(), int(near.sum())
    # So many rejected rows may be a tight group, which that test's search could take for the core.
    searched[rejected] = len(rejected) <= max(4, count / 20)
    with collected() as warnings:
        test = textbook(_search_rows(drawn, searched))
        verdicts = test.verdicts(
            Table(drawn.values, precision=drawn.precision), True, "infinity", False
        )
    alarms = int((verdicts["p_value"][near] <= 0.01).sum())
    agrees = scipy.special.bdtrc(alarms - 1, count, 0.01 + len(rejected) / count) > DOUBT
    if not agrees or np.isinf(verdicts["squared"]).any():
        return None
    for warning in warnings:
        warn(warning)
    return replace(test, adapted=True)


def _on_support(
    drawn: Drawn, fitted: Pieces, inflation: float, columns: tuple[str, ...] | None
) -> Gaussian:
    """One Gaussian of the kept columns, extended to all of them."""
    (part,), whole = in_own_units(fitted, inflation), drawn.support
    step = np.zeros(len(drawn.anchor))
    step[whole.kept] = part.mean - drawn.anchor[whole.kept]
    mean: Floats = drawn.anchor + whole.colour(whole.whiten(step))
    mean[whole.kept] = part.mean
    covariance = extended(part._covariance, whole)
    warn_of_rank(covariance, columns)
    return Gaussian._restore(Coordinates(mean, covariance, "zca", columns), drawn.total)


def _described(components: SoftMinimum) -> str:
    count = len(components.gaussians)
    model = f"a mixture of {count} Student distributions" if count > 1 else "a Student distribution"
    warped = len(components.warps.columns) if components.warps else 0
    return model + f" (with {counted(warped, 'column')} corrected for skew)" * bool(warped)


def _with_populations(
    test: GaussianTest | MixtureTest, drawn: Drawn, peeled: Peeled
) -> GaussianTest | MixtureTest:
    if not peeled.labels.any():
        return test
    shares, p_values = np.bincount(peeled.labels) / len(peeled.labels), []
    for label in np.flatnonzero(peeled.far):
        group = Table(drawn.values[peeled.labels == label], precision=drawn.precision)
        p_values.append(np.quantile(test.verdicts(group, True, "ignore", False)["p_value"], 0.9))
    parts = (shares[~peeled.far], shares[peeled.far], np.nan_to_num(p_values, nan=1.0))
    return replace(test, populations=Populations(*(tuple(part.tolist()) for part in parts)))
