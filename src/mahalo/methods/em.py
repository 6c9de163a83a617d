"""The most likely mean and covariance given every observed cell, by expectation-maximisation."""

import functools

import numpy as np

from mahalo.errors import warn
from mahalo.methods import usable
from mahalo.methods.shrinkage import oas_intensity, shrunk
from mahalo.model import summing
from mahalo.model.incomplete import score_observed
from mahalo.model.moments import Moments
from mahalo.model.shapes import Full
from mahalo.model.sums import Sums
from mahalo.rows import Rows, Table, add
from mahalo.rows.arrays import Floats, any_in_row, to_host

_MOST_PASSES = 500
# The largest change of a mean, in deviations, or of a correlation, that counts as none.
_SETTLED = 1e-9
_REMEMBERED_STEPS = 8


def expected_moments(rows: Rows) -> Moments:
    """The moments that the rows would be expected to have if no cell were missing."""
    moments = Moments.of(rows)
    observed = usable.usable_sums(moments, cross=False)
    if not moments.gaps:
        return moments
    rows = rows.repeatable()
    rounding, varying = moments.rounding(observed), usable.varying(moments, observed)
    centre, scale = observed.mean, np.sqrt(np.where(varying, observed.variances, 1.0))
    scales = np.vstack([scale, np.outer(scale, scale)])
    few_rows = moments.total < 2 * varying.sum()

    def update(state: Floats) -> Sums:
        """One step from a standardised mean (the first row) and covariance (the rest)."""
        mean, spread = centre + state[0] * scale, state[1:] * scales[1:]
        if few_rows:
            # The likelihood has no maximum here: the guesses would close in on a flat Gaussian.
            spread = shrunk(spread, oas_intensity(spread, varying, moments.total))
        expect = functools.partial(_expect, mean, Full(spread, rounding))
        return moments.sums + rows.reduce(expect, add)

    state = np.vstack([np.zeros(len(scale)), np.diag(varying.astype(float))])
    accelerator = _Accelerator()
    for _ in range(_MOST_PASSES):
        sums = update(state)
        image = np.vstack([sums.anchor - centre + sums.offset, sums.spread]) / scales
        if (
            np.abs(image - state).max()
            < _SETTLED + 8 * (rounding / scale)[varying].max(initial=0) ** 2
        ):
            break
        state = accelerator.next(state, image, varying)
    else:
        warn(
            f"EM had not settled after {_MOST_PASSES} passes: some columns are seldom observed "
            "together, so their covariance is uncertain."
        )
    return Moments.assemble(sums, None, moments.columns, moments.precision)


class _Accelerator:
    """Anderson's mixing of recent steps. Plain EM crawls where much is missing."""

    def __init__(self) -> None:
        self.images: list[Floats] = []
        self.changes: list[Floats] = []

    def next(self, state: Floats, image: Floats, varying: np.ndarray) -> Floats:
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
            np.linalg.cholesky((guess[1:] - image[1:] / 2)[np.ix_(varying, varying)])
        except np.linalg.LinAlgError:
            return image
        return guess


def _expect(mean: Floats, shape: Full, table: Table) -> Sums:
    """The sums of the incomplete rows, with each missing cell's mean and variance filled in."""

    def of_block(block: Table) -> Sums:
        missing = block.missing()
        rows = block.take(to_host(any_in_row(missing) & any_in_row(~missing)))
        weights = np.ones(rows.count) if rows.weights is None else to_host(rows.weights)
        if not weights.any():
            return Sums.empty(block.width, cross=True)
        scores = score_observed(shape, rows.to_host() - mean, weights)
        assert scores.uncertainty is not None
        sums, _ = summing.summarise(Table(scores.filled, weights=weights), cross=True)
        spread = sums.spread + scores.uncertainty / sums.count
        return Sums(sums.count, mean, sums.mean, spread)

    return table.fold(of_block, add)
