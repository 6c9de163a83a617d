"""Fit the law of each cell to a sample that may have wrong and missing cells.

A coarse committee finds the cells that are plainly wrong, and the final one is fitted without
those. The members of each are weighted on rows that they have not seen.
"""

from dataclasses import dataclass, replace

import numpy as np

from mahalo.fitting.cells.columns import Arrangement, gauge_of
from mahalo.fitting.cells.committees import CellRows
from mahalo.model.cells.committee import Committee, Laws
from mahalo.model.cells.faults import GRID, USUAL_WAYS, CellEvidence, Faults, Way
from mahalo.model.cells.gauge import WARPED, Gauge
from mahalo.model.cells.margins import Ties
from mahalo.model.conditionals import WRONG_SHARE
from mahalo.rows.arrays import Floats, Indices

# More folds than elsewhere, as they share one pass and each fit then sees more rows.
_FOLDS = 10
# The components of the members on each scale. Rows beyond the sample make time count.
_COARSE, _FINE, _STREAMED = (1, 3, 4, 4), (1, 4, 12, 24), (1, 3, 6, 6)
# All have one if several gain no column so many nats a row, which chance gives to Gaussian rows.
_SINGLE, _LUMPY_NATS = (1, 1, 1, 1), 0.015
# A member has no more components than leave each so many rows, or make so many covariances' cells.
_ROWS_PER_COMPONENT, _MOST_COVARIANCE_CELLS = 5, 1 << 15
# Before any row is judged, numbers beyond so many deviations of the warped scale are set aside.
_FAR = 4.5
# Until then, so many percentiles at each end have no part in choosing the warps.
_TRIMMED = 2
# A cell stays out of the final fit if it is wrong with this probability. To fill cells it must be
# surer, as true extremes say most about their neighbours.
_DOUBT, SURE = 0.15, 0.9
_LEVEL_DOUBT = 0.5
# The powers that are tried on a choice's evidence; the nats that one of 0 would have to gain; and
# the share of wrong cells that is allowed for, which is ample so that they cannot blunt a law.
_SHARPNESS, _BLUNTING_NATS, _AMPLE_SHARE = (1, 0.75, 0.55, 0.4, 0.25), 2, 3 * WRONG_SHARE
# So many held-out rows settle the weights of the members, and of the ways of being wrong.
_WEIGHED_ROWS = 1000
_STACKING_STEPS, _LEARNING_STEPS = 25, 6
# Each member is credited with so many cells, so that few rows keep the votes even.
_CREDIT = 0.5
# What the usual ways of being wrong are worth, in wrong cells; and the usual share, in cells.
_KNOWN_ERRORS, _KNOWN_CELLS = 10, 300
# Laws widen to hold the errors that stay in their fit, so only this part of the errors is learnt.
_SEEN = 0.5
# The part that a column's own density is offered in its law, and the nats that it must gain. It is
# far more than errors would make up, so they cannot buy it.
_SLACK, _SLACK_NATS = 0.3, 10.0
# The width of the kernel that smooths a column's own density, in deviations.
_BLUR = 0.3
# Members that fit the observed cells alike can differ about the missing ones. So each draw has its
# own votes, from Dirichlet's law with this concentration.
_VOTERS = 6.0
# When EM has settled. Draws need the closest fit, as a bias that is small beside one cell's doubt
# is not beside that of a mean.
_ROUGHLY, _WELL, _CLOSELY = 0.05, 0.01, 1e-3


@dataclass(frozen=True, eq=False)
class CellFit:
    """The `faults` of a `sample`, fitted to its `tame` cells with members of these `sizes`.

    For each of its rows, one of the committee's `fits` left it out. By those, the first rows have
    these `laws`.
    """

    sample: Arrangement
    tame: Floats
    sizes: Floats
    faults: Faults
    fits: Indices
    laws: Laws

    @classmethod
    def of(cls, sample: Arrangement, check: bool, streamed: bool) -> "CellFit":
        """To `check` the rows or to fill them, and perhaps more that are `streamed`."""
        values, tame, numbers = sample.values, sample.tame.copy(), sample.numbers
        gauge = gauge_of(tame[:, :numbers], sample.margins, _TRIMMED)
        tame[:, :numbers][np.abs(gauge(tame[:, :numbers])[WARPED]) > _FAR] = np.nan
        fits = 1 + np.arange(len(values)) % _FOLDS
        rng, sizes = np.random.default_rng(0), _sizes(sample, _COARSE)
        committee = _rows(sample, tame, gauge).committee(sizes, _FOLDS, _ROUGHLY, rng)
        faults = _unweighted(sample, tame, committee)
        faults, _, evidence, lumpy = _weighted(faults, values, fits, tame)
        found = faults.judge(values, fits, evidence if len(values) <= _WEIGHED_ROWS else None)
        wrong = found.wrong(_DOUBT if check else SURE)
        # Without its doubtful cells, a rare level would seem rarer still.
        wrong[:, numbers:] = found.probabilities[:, numbers:] > (_LEVEL_DOUBT if check else SURE)
        tame = np.where(wrong, np.nan, values)
        # Where most of a column seems wrong, or its laws needed slack, it is the model that is.
        lost = 2 * np.isnan(tame).sum(axis=0) > len(values) + np.isnan(values).sum(axis=0)
        lost |= faults.slack > 0
        tame[:, lost] = sample.tame[:, lost]

        sizes = _sizes(sample, _SINGLE if not lumpy else _STREAMED if streamed else _FINE)
        gauge = gauge_of(tame[:, :numbers], sample.margins, 0)
        committee = _rows(sample, tame, gauge).committee(sizes, _FOLDS, _WELL, rng)
        faults = replace(faults, committee=committee, marginals=_marginals(gauge, tame))
        faults, laws, *_ = _weighted(faults, values, fits, tame)
        return cls(sample, tame, sizes, replace(faults, learning=False), fits, laws)

    def resampled(self, rng: np.random.Generator) -> Faults:
        """The fit that another sample might have given (Rubin's Bayesian bootstrap)."""
        weights, own = rng.exponential(size=len(self.tame)), self.faults.committee
        rows = replace(_rows(self.sample, self.tame, own.gauge), weights=weights / weights.mean())
        committee = rows.committee(self.sizes, 1, _CLOSELY, rng)
        votes = rng.gamma(_VOTERS * own.votes) + own.votes / _VOTERS
        votes /= votes.sum(axis=1, keepdims=True)
        return replace(self.faults, committee=replace(committee, votes=votes))


def _rows(sample: Arrangement, tame: Floats, gauge: Gauge) -> CellRows:
    grid = sample.margins.steps[: sample.numbers]
    return CellRows(tame, np.ones(len(tame)), gauge, sample.choices, grid)


def _sizes(sample: Arrangement, wanted: tuple[int, ...]) -> Floats:
    width = sample.numbers + len(sample.choices.axis_owners)
    most = min(len(sample.values) // _ROWS_PER_COMPONENT, _MOST_COVARIANCE_CELLS // width**2)
    return np.tile(np.array(wanted, float), 2).clip(1, max(most, 1))


def _marginals(gauge: Gauge, tame: Floats) -> Floats:
    """Kernel estimates of the numbers' densities on the grid."""
    points, step = gauge(tame[:, : len(gauge.pivot)])[WARPED], GRID[1] - GRID[0]
    kernel = np.exp(-((GRID / _BLUR) ** 2) / 2)
    tables = np.empty((points.shape[1], len(GRID)))
    for table, own in zip(tables, points.T, strict=True):
        places = (own[~np.isnan(own)].clip(GRID[1], GRID[-2]) - GRID[0]) / step + 0.5
        table[:] = np.convolve(
            np.bincount(places.astype(np.intp), minlength=len(GRID)), kernel, "same"
        )
    return np.asarray(tables / (tables.sum(axis=1, keepdims=True) * step))


def _unweighted(sample: Arrangement, tame: Floats, committee: Committee) -> Faults:
    """With the usual errors."""
    margins, columns = sample.margins, np.arange(sample.numbers)
    none, numbers = Ties.of(*np.empty((2, 0, 0))), sample.values[:, columns]
    faults = Faults(
        committee,
        margins,
        _marginals(committee.gauge, tame),
        none,
        sample.novelty,
        np.zeros(tame.shape[1]),
        USUAL_WAYS,
        WRONG_SHARE,
        learning=True,
    )
    shares = faults.usual(numbers, columns)[0] * margins.grains[columns]
    return replace(faults, ties=Ties.of(margins.rounded(numbers, columns), shares))


def _weighted(
    faults: Faults, values: Floats, fits: Indices, tame: Floats
) -> tuple[Faults, Laws, CellEvidence, bool]:
    """With the votes and errors that make the first rows likeliest.

    Also those rows' laws and evidence, and whether several components do better than one.
    """
    values, fits, tame = values[:_WEIGHED_ROWS], fits[:_WEIGHED_ROWS], tame[:_WEIGHED_ROWS]
    committee = faults.committee
    choices, numbers = committee.choices, committee.numbers
    said = committee.opinions(values, fits)
    usual, broad = faults.usual(values[:, :numbers], np.arange(numbers))
    wrong = np.hstack([(usual + broad) / 2, choices.shares[choices.nearest(values[:, numbers:])]])
    # A cell beside a doubtful one has no say, as it would make the laws seem wide.
    doubted = np.isnan(tame) & ~np.isnan(values)
    wrong[doubted.sum(axis=1, keepdims=True) > doubted] = np.nan
    ratios = committee.member_densities(values, said) / (WRONG_SHARE * wrong.T[..., None] + 1e-300)
    votes, gains = _stacked(np.fmin(np.fmax(ratios, 0), 1e300))
    committee, lumpy = committee.with_votes(votes), gains.max() > _LUMPY_NATS * len(values)
    laws = committee.pooled(values, said)
    sharpness = _sharpness(committee, laws.chances, values[:, numbers:])
    if sharpness.min(initial=1) < 1:
        committee = committee.with_votes(votes, sharpness)
        laws = laws._replace(chances=committee.tempered(laws.chances, sharpness))

    faults = replace(faults, committee=committee)
    evidence = faults.evidence(values, fits, laws)
    # A column's own density may do as well as the laws, as where most values are 0 and none of the
    # rest can be predicted. Its rare values are then no sign of error.
    faults = replace(faults, slack=0 * faults.slack)
    rows = 1 + faults.odds(evidence).sum(axis=0).sum(axis=1, keepdims=True)
    gains = np.log1p(_SLACK * (evidence.ratios[Way.MISPLACED] - 1) / rows) * ~np.isnan(values)
    faults = replace(faults, slack=_SLACK * (gains.sum(axis=0) > _SLACK_NATS))
    cells = np.count_nonzero(~np.isnan(values))
    for _ in range(_LEARNING_STEPS):
        odds = faults.odds(evidence)
        found = odds.mT @ (1 / (1 + odds.sum(axis=0).sum(axis=1)))
        ways = np.array([found[:, :numbers].sum(axis=1), found[:, numbers:].sum(axis=1)])
        ways += _KNOWN_ERRORS * USUAL_WAYS
        share = float(found.sum() + _KNOWN_CELLS * WRONG_SHARE * _SEEN) / (cells + _KNOWN_CELLS)
        faults = replace(faults, ways=ways / ways.sum(axis=1, keepdims=True), share=share)
    return replace(faults, share=faults.share / _SEEN), laws, evidence, bool(lumpy)


def _sharpness(committee: Committee, chances: Floats, cells: Floats) -> Floats:
    """For each choice, the one that makes held-out cells likeliest, if some of them are wrong.

    A density is too sure of rows that have few values, as it sees their ties as closeness.
    """
    choices = committee.choices
    levels, nats = choices.nearest(cells), []
    listed = choices.values[levels] == cells
    for power in _SHARPNESS:
        tempered = committee.tempered(chances, np.full(cells.shape[1], power))
        likely = np.take_along_axis(tempered, levels, 1) + _AMPLE_SHARE * choices.shares[levels]
        nats.append(np.log(likely).sum(axis=0, where=listed) + _BLUNTING_NATS * power)
    return np.asarray(np.take(_SHARPNESS, np.argmax(nats, axis=0)))


def _stacked(ratios: Floats) -> tuple[Floats, Floats]:
    """For each column, the members' weights that make its cells likeliest, by EM.

    `ratios` of shape (d, n, members) are their densities over that of a cell's being wrong.
    Also the nats that each column gains over the better member of one component.
    """
    weights = np.full((len(ratios), 1, ratios.shape[2]), 1 / ratios.shape[2])
    ratios = np.ascontiguousarray(ratios.mT)
    for _ in range(_STACKING_STEPS):
        weights = weights * (ratios @ (1 / (weights @ ratios + 1)).mT).mT + _CREDIT
        weights /= weights.sum(axis=2, keepdims=True)
    nats = np.log1p(np.concatenate([weights @ ratios, ratios[:, :: len(_SINGLE)]], axis=1)).sum(2)
    return weights[:, 0], nats[:, 0] - nats[:, 1:].max(axis=1)
