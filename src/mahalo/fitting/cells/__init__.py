"""Fit the law of each cell to a sample that may have wrong and missing cells.

A coarse panel finds the cells that are plainly wrong. The final panel is fitted without those.
Each is weighted on rows that it has not seen.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mahalo.fitting.cells.columns import Arrangement, gauges
from mahalo.fitting.cells.committees import Completed
from mahalo.fitting.cells.weighting import weighted
from mahalo.fitting.cross_fitting import cross_fit
from mahalo.model.cells.faults import CellEvidence, Faults
from mahalo.model.cells.panel import Panel
from mahalo.rows.arrays import Floats
from mahalo.sketch.sketch import FOLDS

# The components of each member, on plain and on warped numbers.
_COARSE, _FINE = ((1,), (1, 4)), ((1, 6, 30), (1, 3, 12, 40))
# A member has no more components than leave each so many rows, or make so many covariances' cells.
_ROWS_PER_COMPONENT, _MOST_COVARIANCE_CELLS = 5, 1 << 16
# Before any row is judged, numbers beyond so many deviations of the warped scale are set aside.
_FAR = 4.5
# A cell stays out of the final fit if it is wrong with this probability. To fill cells it must be
# surer, as true extremes say most about their neighbours.
_DOUBT, SURE = 0.15, 0.9
# So many held-out rows settle the members' weights.
_WEIGHED_ROWS = 400
# What a component must add to each cell's likelihood, in nats, where time is at stake.
_PRICE = 1e-3
# EM guesses the missing cells until a step gains so few nats a row. Draws need the closest guesses,
# as a bias that is small beside one cell's doubt is not beside that of a mean.
_ROUGHLY, _WELL, _CLOSELY = 1.0, 1e-3, 2e-6


@dataclass(frozen=True, eq=False)
class CellFit:
    """The `faults` of a `sample`, which were fitted to its `tame` cells.

    `evidence` is that on the sample's first rows, or all, by fits that left them out.
    """

    sample: Arrangement
    tame: Floats
    faults: Faults
    evidence: CellEvidence

    @classmethod
    def of(cls, sample: Arrangement, judge_all: bool, streamed: bool) -> "CellFit":
        """Without `judge_all`, only odd rows are searched for wrong cells.

        If more rows are to be `streamed`, members must repay their time.
        """
        values, tame, numbers = sample.values, sample.tame.copy(), sample.numbers
        far = np.abs(gauges(tame[:, :numbers], sample.margins)[-1](tame[:, :numbers])) > _FAR
        tame[:, :numbers][far] = np.nan
        judged = values[: None if judge_all else _WEIGHED_ROWS]
        faults, evidence = _fitted(sample, tame, judged, _COARSE, _ROUGHLY, _PRICE)
        if judge_all:
            found = faults.judge(values, evidence, own=1)
            wrong = found.wrong(_DOUBT)
            # Without its doubtful cells, a rare level would seem rarer still.
            wrong[:, numbers:] = found.probabilities[:, numbers:] > SURE
            tame = np.where(wrong, np.nan, values)
        else:
            tame = values.copy()
            odd = [rows[seen.odd] for rows, seen in faults.panel.outlooks(values)]
            if len(rows := np.concatenate(odd)):
                tame[rows] = faults.without_wrong_cells(values[rows], SURE, own=1)
        # Where most of a column seems wrong, it is the model that is.
        lost = 2 * np.isnan(tame).sum(axis=0) > len(values) + np.isnan(values).sum(axis=0)
        tame[:, lost] = sample.tame[:, lost]

        # Rows that a few components describe no better than one are not worth more.
        lumpy = any(len(committee) > 1 for committee in faults.panel.committees)
        counts = _FINE if lumpy else ((1,), (1,))
        return cls(sample, tame, *_fitted(sample, tame, judged, counts, _WELL, _PRICE * streamed))

    def resampled(self, rng: np.random.Generator) -> Faults:
        """The fit that another sample might have given (Rubin's Bayesian bootstrap)."""
        weights = rng.exponential(size=len(self.tame))
        own = self.faults.panel
        counts = [tuple(np.bincount(each.members).tolist()) for each in own.committees]
        panel = _panels(self.sample, self.tame, weights / weights.mean(), counts)[-1]
        return replace(self.faults, panel=replace(own, committees=panel.committees))


def _fitted(
    sample: Arrangement,
    tame: Floats,
    judged: Floats,
    counts: Sequence[tuple[int, ...]],
    tolerance: float,
    price: float,
) -> tuple[Faults, CellEvidence]:
    """A panel of the `tame` cells, weighted on the first rows as `judged` by fits without them."""
    folds = min(FOLDS, len(tame))
    panels = _panels(sample, tame, np.ones(len(tame)), counts, folds, tolerance)
    opinions = cross_fit(
        lambda fold, rows: panels[fold].opinions(judged[rows]), np.arange(len(judged)) % folds
    )
    return weighted(sample, panels[-1], opinions, tame, price)


def _panels(
    sample: Arrangement,
    tame: Floats,
    weights: Floats,
    counts: Sequence[tuple[int, ...]],
    folds: int = 0,
    tolerance: float = _CLOSELY,
) -> list[Panel]:
    """Without each fold and then with all, and as yet with equal weights."""
    numbers, choices, rng = tame[:, : sample.numbers], sample.choices, np.random.default_rng(0)
    scales, grid = gauges(numbers, sample.margins), sample.margins.steps[: sample.numbers]
    width = sample.numbers + len(choices.axis_owners)
    most = max(min(len(tame) // _ROWS_PER_COMPONENT, _MOST_COVARIANCE_CELLS // width**2), 1)
    committees = []
    for gauge, own in zip(scales, counts if len(scales) > 1 else [sum(counts, ())], strict=True):
        rows = Completed.of(tame, weights, gauge, choices, grid, tolerance)
        sizes = [1, *(min(count, most) for count in own if min(count, most) > 1)]
        committees.append(rows.committees([rows.partition(size, rng) for size in sizes], folds))
    ends = np.array([np.fmin.reduce(numbers), np.fmax.reduce(numbers)])
    return [Panel.even(each, ends) for each in zip(*committees, strict=True)]
