"""The most likely mean and covariance given every observed cell, by expectation-maximisation."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from mahalo.covariance import Covariance, Full, conditionals
from mahalo.errors import warn
from mahalo.fitting.estimate.adequacy import check_cells
from mahalo.fitting.estimate.base import Estimate, Estimator, surveyed
from mahalo.fitting.estimate.formulas import thickened, with_formulas
from mahalo.fitting.estimate.shrinkage import oas_intensity, shrunk
from mahalo.moments.accumulation import accumulate
from mahalo.moments.groups import Groups, pooled
from mahalo.moments.statistics import Statistics
from mahalo.moments.sums import PairSums, Sums
from mahalo.rows import Rows, Table, add
from mahalo.rows.arrays import Floats, Indices, Mask, any_in_row, to_host
from mahalo.rows.labels import Label, group_rows

DESCRIPTION = "the maximum-likelihood mean and covariance of the observed cells (EM)"

_MOST_PASSES = 500
# The largest change of a mean, in deviations, or of a correlation, that counts as none.
_SETTLED = 1e-9
_REMEMBERED_STEPS = 8


@dataclass(frozen=True)
class ExpectationMaximisation(Estimator):
    """Gives the sums that the rows would be expected to have if no cell were missing."""

    settled: float = _SETTLED

    def estimate(self, rows: Rows) -> Estimate:
        rows, statistics = surveyed(rows, PairSums)
        return self._estimate(rows, Groups({None: statistics}))

    def within_groups(self, rows: Rows) -> Estimate:
        rows = surveyed(rows.repeatable())[0]
        return self._estimate(rows, Groups.of(PairSums, rows))

    def _estimate(self, rows: Rows, groups: Groups) -> Estimate:
        check_cells(total := groups.total())
        members = [group.complete for group in groups.members.values()]
        if total.incomplete:
            members = _iterate(rows.repeatable(), groups, total, self.settled)
        sums = members[0] if len(members) == 1 else pooled(members)[0]
        statistics = replace(total, complete=sums, incomplete=None)
        return Estimate(DESCRIPTION, statistics, sums, float(len(members)), _any_cell)


def _any_cell(table: Table) -> Mask:
    return np.ones(table.count, bool)


def _iterate(rows: Rows, groups: Groups, total: Statistics, settled: float) -> list[Sums]:
    """Each group's expected sums, once they have settled."""
    observed, count = [group.observed for group in groups.members.values()], len(groups.members)
    centres = np.array([np.where(s.count > 0, s.mean, total.observed.mean) for s in observed])
    within = pooled(observed)[0]
    rounding, varying = total.rounding(within), total.varying(within)
    scale = np.sqrt(np.where(varying, within.variances, 1.0))
    scales = np.vstack([np.tile(scale, (count, 1)), np.outer(scale, scale)])
    settled += 8 * (rounding / scale)[varying].max(initial=0) ** 2

    def update(state: Floats) -> list[Sums]:
        """One step from the standardised means (the first rows) and covariance (the rest)."""
        means = dict(zip(groups.members, centres + state[:count] * scale, strict=True))
        matrix = thickened(state[count:], varying) * scales[count:]
        if total.total - count + 1 < 2 * varying.sum():
            # The likelihood has no maximum here: the guesses would close in on a flat Gaussian.
            matrix = shrunk(matrix, oas_intensity(matrix, varying, total.total - count + 1))
        more = rows.reduce(functools.partial(_expect, means, Full(matrix, rounding)), add).members
        return [
            group.complete + more[label].complete if label in more else group.complete
            for label, group in groups.members.items()
        ]

    state = np.vstack([np.zeros_like(centres), np.diag(varying.astype(float))])
    accelerator = _Accelerator()
    for _ in range(_MOST_PASSES):
        members = update(state)
        steps = [s.anchor - centre + s.offset for s, centre in zip(members, centres, strict=True)]
        image = np.vstack([*steps, pooled(members)[0].second]) / scales
        if np.abs(image - state).max() < settled:
            break
        state = accelerator.next(state, image, varying)
    else:
        warn(
            f"EM had not settled after {_MOST_PASSES} passes: some columns are seldom observed "
            "together, so their covariance is uncertain."
        )

    def of_columns(columns: Indices) -> Groups:
        def of_table(table: Table) -> Groups:
            if None in groups.members:
                return Groups({None: accumulate(PairSums, table.select(columns))})
            return Groups.of_table(PairSums, table.select(columns))

        return rows.reduce(of_table, add)

    by_label = dict(zip(groups.members, members, strict=True))
    return with_formulas(by_label, scale, varying, of_columns)


class _Accelerator:
    """Anderson's mixing of recent steps. Plain EM crawls where much is missing."""

    def __init__(self) -> None:
        self.images: list[Floats] = []
        self.changes: list[Floats] = []

    def next(self, state: Floats, image: Floats, varying: Mask) -> Floats:
        change = (image - state).ravel()
        worse = bool(self.changes) and change @ change > self.changes[-1] @ self.changes[-1]
        kept = slice(0, 0) if worse else slice(-_REMEMBERED_STEPS, None)
        self.images, self.changes = [*self.images[kept], image], [*self.changes[kept], change]
        if len(self.images) < 3:
            return image
        shares = np.linalg.lstsq(np.diff(self.changes, axis=0).T, change, rcond=1e-8)[0]
        guess: Floats = image - np.tensordot(shares, np.diff(self.images, axis=0), 1)
        try:
            # A guess that flattens any direction much could be trapped there.
            np.linalg.cholesky((guess - image / 2)[-len(varying) :][np.ix_(varying, varying)])
        except np.linalg.LinAlgError:
            return image
        return guess


def _expect(means: dict[Label, Floats], covariance: Covariance, table: Table) -> Groups:
    """The sums of the incomplete rows, with each missing cell's mean and variance filled in."""

    def of_group(mean: Floats, rows: Table) -> Statistics:
        weights = np.ones(rows.count) if rows.weights is None else to_host(rows.weights)
        uncertainty = np.zeros((rows.width, rows.width))
        scores = conditionals.observed(covariance, rows.to_host() - mean, (weights, uncertainty))
        filled = accumulate(PairSums, Table(scores.filled, weights=weights))
        sums = filled.complete
        second = sums.second + uncertainty / (sums.count or 1.0)
        return replace(filled, complete=PairSums(sums.count, mean, sums.mean, second))

    def of_block(block: Table) -> Groups:
        missing = np.isnan(block.on_host().values)  # The first pass has refused infinity.
        rows = block.take(any_in_row(missing) & any_in_row(~missing))
        if None in means or rows.labels is None:
            return Groups({None: of_group(means[None], rows)} if rows.count else {})
        groups = [(label, own) for label, own in group_rows(rows.labels) if label in means]
        return Groups({label: of_group(means[label], rows.take(own)) for label, own in groups})

    return table.fold(of_block, add)
