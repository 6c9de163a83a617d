"""What a series does with columns that one Gaussian does not suit: clocks, spikes and skew."""

from dataclasses import replace

import numpy as np
import scipy

from mahalo.errors import DataError, name_columns, warn
from mahalo.fitting.densities import gentle_warps
from mahalo.fitting.warping import choose_warps
from mahalo.model.warps import Warps
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Indices, Mask
from mahalo.sketch import Profile

_FEWEST_TICKS = 10
# A column is skewed if its mean lies in this outer part of its usual range. A slow Gaussian series
# seldom gets so far, though it would pass any test of skew that takes its rows to be independent.
_SKEWED = 0.33


def without_clocks(cells: Floats, names: tuple[str, ...] | None) -> Indices:
    """Most of a clock's moves lead beyond all its earlier values, as all later rows then would."""
    ticks = np.zeros(cells.shape[1], np.intp)
    for running in (np.fmax.accumulate(cells), np.fmin.accumulate(cells)):
        ticks = np.maximum(ticks, (np.abs(np.diff(running, axis=0)) > 0).sum(axis=0))
    clocks = [
        column
        for column in np.flatnonzero(ticks >= _FEWEST_TICKS).tolist()
        if 2 * ticks[column] > np.count_nonzero(np.diff(cells[~np.isnan(cells[:, column]), column]))
    ]
    if len(clocks) == cells.shape[1]:
        raise DataError("Every column runs one way, as a clock does. Monitor its steps instead.")
    if clocks:
        warn(f"Left out {name_columns(clocks, names)}: a clock or a counter, which runs one way.")
    return np.setdiff1d(np.arange(cells.shape[1]), clocks)


def spiked(profile: Profile) -> Mask:
    """The columns that vary, but hold one value half of the time: a switch, or a rain gauge."""
    tied = (profile.quantiles[50:] == profile.quantiles[:-50]).any(axis=0)
    return np.asarray((tied | (profile.levels == 2)) & (profile.levels > 1))


def warps_for(cells: Table, profile: Profile) -> Warps | None:
    """Gentle warps of the spiked columns, and of the skewed ones whose relations allow it.

    They leave the mean of the warped rows in place.
    """
    low, high = profile.tamed(profile.quantiles[[0, -1]])
    skewed = np.minimum(profile.centre - low, high - profile.centre) < _SKEWED * (high - low)
    if (skewed & ~spiked(profile)).any():
        paying = choose_warps(cells, quick=True).warps
        skewed &= spiked(profile) | np.isin(range(cells.width), paying.columns if paying else [])
    columns = np.flatnonzero(skewed)
    if not len(columns) or not (warps := gentle_warps(profile.select(columns))):
        return None
    warps = replace(warps, columns=columns[warps.columns])
    warped = warps.apply(cells).to_host()
    means = np.nansum(warped, axis=0) / np.maximum(np.isfinite(warped).sum(axis=0), 1)
    return warps.about(warps.undo(means[None])[0])[0]


def least_variances(profile: Profile, warps: Warps | None, count: int) -> Floats:
    """Those at which a spiked column's other values lie no farther out than Gaussian cells would.

    Its own variance would put every rare value many deviations out.
    """
    ends = profile.quantiles[[0, 50, -1]]
    ends = warps.apply(Table(ends)).to_host() if warps else ends
    # Neither state of a switch is unusual, so it gets the variance of a fair coin.
    deviations = np.where(profile.levels == 2, 2.0, -scipy.special.ndtri(0.5 / count))
    reach = np.abs(ends - ends[1]).max(axis=0) / deviations
    return np.where(spiked(profile), reach**2, 0.0)
