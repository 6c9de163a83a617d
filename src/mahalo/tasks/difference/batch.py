"""Whether a batch of new rows is broken as a whole, from what a model knows of its columns.

A batch may be a fair sample of nothing, such as one day's rows, so only gross changes are noted.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mahalo.model.findings import Finding
from mahalo.model.gaussian import Gaussian
from mahalo.model.mixture import Mixture
from mahalo.model.warps import Warps
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Indices
from mahalo.rows.labels import group_rows
from mahalo.rows.sampling import Sample
from mahalo.sketch import Profile
from mahalo.tasks.difference.describing import Facts
from mahalo.tasks.outliers import OutlierModel

# A column has moved by this many deviations, or has spread by this ratio.
_MOVED, _WIDER = 0.4, 3
# A share of the cells that are missing, or at one value, has grown by this much.
_GROWN = 0.25
# Beyond so many standard errors, a change is no accident of a small batch.
_ERRORS = 3.5
_FEWEST = 10


@dataclass(frozen=True)
class Usual:
    """What a model knows about each cell of a batch, or else NaN.

    Attributes
    ----------
    centres, deviations, missing : those of its column in the fitted rows
    steps : how far it lies from that centre, after any warp
    ties : the share of the fitted cells that had its value
    serial : whether the rows are a series, of which a batch shows fewer independent ones
    """

    centres: Floats
    deviations: Floats
    steps: Floats
    missing: Floats
    ties: Floats
    serial: bool = False

    @classmethod
    def unknown(cls, batch: Sample) -> "Usual":
        return cls(*np.full((5, *batch.values.shape), np.nan))

    def learn_profile(
        self, profile: Profile, batch: Sample, rows: Indices | slice = slice(None)
    ) -> "Usual":
        cells = batch.values[rows]
        self.centres[rows], self.deviations[rows] = profile.centre, profile.deviations
        self.steps[rows], self.missing[rows] = cells - profile.centre, profile.missing
        for column, own in enumerate(profile.quantiles.T):
            ends = (own.searchsorted(cells[:, column], side) for side in ("right", "left"))
            self.ties[rows, column] = np.subtract(*ends) / len(own)
        return self

    def learn(
        self,
        gaussians: Sequence[Gaussian],
        shares: Floats,
        warps: Warps | None,
        batch: Sample,
        columns: Indices,
        rows: Indices | None = None,
    ) -> "Usual":
        """From a mixture of warped rows, whose first columns are these of the batch."""
        means = np.array([gaussian.mean[: len(columns)] for gaussian in gaussians])
        variances = np.array([each._covariance.variances[: len(columns)] for each in gaussians])
        centre, spherical = shares @ means, gaussians[0].family == "spherical"
        if spherical and np.ptp(means) == 0:  # An origin that the user fixed says nothing.
            return self
        places = np.ix_(np.arange(len(batch.values)) if rows is None else rows, columns)
        cells = Table(batch.values[places])
        self.centres[places] = warps.undo(centre[None]) if warps else centre
        self.steps[places] = (warps.apply(cells) if warps else cells).to_host() - centre
        if not spherical:
            self.deviations[places] = np.sqrt(shares @ (variances + (means - centre) ** 2))
        return self


@functools.singledispatch
def usual_of(model: object, batch: Sample) -> Usual:
    """What a saved model knows of a batch's columns. Most kinds hold their `_profile`."""
    usual, profile = Usual.unknown(batch), getattr(model, "_profile", None)
    return usual.learn_profile(profile, batch) if profile else usual


@usual_of.register
def _(model: Gaussian, batch: Sample) -> Usual:
    columns = np.arange(len(model.mean))
    return Usual.unknown(batch).learn([model], np.ones(1), model._warps, batch, columns)


@usual_of.register
def _(model: Mixture, batch: Sample) -> Usual:
    parts, numbers = model._components, model._schema.numbers(model._width)
    return Usual.unknown(batch).learn(parts.gaussians, parts.shares, parts.warps, batch, numbers)


@usual_of.register
def _(model: OutlierModel, batch: Sample) -> Usual:
    """Each row is compared with its own group, whose label a file gives as text."""
    usual, tests = Usual.unknown(batch), {str(label): test for label, test in model._tests.items()}
    everyone = [(None, np.arange(len(batch.values)))]
    for label, rows in everyone if batch.labels is None else group_rows(batch.labels):
        if profile := getattr(test := tests.get(str(label)), "profile", None):
            usual.learn_profile(profile, batch, rows)
        elif test:
            usual.learn([test.gaussian], np.ones(1), test.gaussian._warps, batch, test.used, rows)
        if test and test.ordered:  # Its clocks are meant to move.
            usual.steps[np.ix_(rows, np.setdiff1d(range(model._width), test.used))] = np.nan
    return replace(usual, serial=model._ordered)


def batch_findings(usual: Usual, batch: Sample, names: Sequence[str | int]) -> Iterator[Finding]:
    """A finding for each column that is empty, stuck, moved or wider, or has new levels."""
    count = len(batch.values)
    for column, name in enumerate(names if count else ()):
        known = ~np.isnan(batch.values[:, column])
        cells, missing = batch.values[known, column], 1 - float(known.mean())
        before = _known_mean(usual.missing[:, column])
        empty = not len(cells) and (before or 0) ** count < 1e-3
        if empty or _has_grown(missing, _GROWN if before is None else before, count):
            yield Finding("missing", (name,), 0, {"before": before, "after": missing})
        if len(cells) < _FEWEST:
            continue
        steps, deviations = usual.steps[known, column], usual.deviations[known, column]
        levels = batch.schema.levels.get(column)
        found: Facts | None = None
        if levels and (new := float(np.mean(cells >= len(levels)))) > _GROWN:
            found = "new level", {"levels": [], "after": new}
        elif found := _stuck(cells, usual.ties[known, column], steps, deviations):
            if levels:
                found[1]["value"] = levels[min(int(found[1]["value"]), len(levels) - 1)]
        elif levels is None and (placed := ~np.isnan(steps)).sum() >= _FEWEST:
            centre = float(usual.centres[known, column][placed].mean())
            found = _moved(cells[placed], steps[placed], centre, deviations[placed], usual.serial)
        if found:
            yield Finding(found[0], (name,), 0, found[1])


def _known_mean(shares: Floats) -> float | None:
    return float(shares[known].mean()) if (known := ~np.isnan(shares)).any() else None


def _has_grown(share: float, before: float, count: int) -> bool:
    return bool(share > before + max(_GROWN, _ERRORS * (before * (1 - before) / count) ** 0.5))


def _stuck(cells: Floats, ties: Floats, steps: Floats, deviations: Floats) -> Facts | None:
    values, firsts, counts = np.unique(cells, return_index=True, return_counts=True)
    value, share = float(values[counts.argmax()]), float(counts.max() / len(cells))
    step, deviation = steps[firsts[counts.argmax()]], deviations[firsts[counts.argmax()]]
    if (before := _known_mean(ties[cells == value])) is not None:
        most = before
    else:
        # Cantelli's bound on the share at one value. It is no bound next to the mean, but only
        # a column of zeros is likely to have had nearly one value.
        most = 1 / (1 + (step / deviation) ** 2) if deviation > 0 else 1.0
        most = min(most, 1 - _GROWN) if value and share == 1 and deviation != 0 else most
    if (share == 1 and most ** len(cells) < 1e-3) or _has_grown(share, max(most, 0.01), len(cells)):
        return "stuck", {"value": value, "before": before, "after": share}
    return None


def _moved(
    cells: Floats, steps: Floats, centre: float, deviations: Floats, serial: bool
) -> Facts | None:
    """A model's centre may be a mean or nearer a median, so both of the batch's must have moved."""
    deviation, error = float(np.sqrt(np.mean(deviations**2))), _ERRORS / len(cells) ** 0.5
    if not (deviation := float(steps.std()) if np.isnan(deviation) else deviation):
        return None
    if serial:  # By √((1 + ρ) / (1 - ρ)), as the mean square of a step is 2 (1 - ρ) variances.
        roughness = float(np.mean(np.diff(steps) ** 2)) / deviation**2
        error *= max(4 / (roughness + 1e-300) - 1, 1) ** 0.5
    low, median, high = np.quantile(steps, [0.16, 0.5, 0.84]) / deviation
    shift = float(np.median([0, median, steps.mean() / deviation]))
    # About an origin that the user fixed, the rows lie to one side, but no farther than before.
    if abs(shift) > _MOVED + error and np.mean(steps**2) > (1 + _MOVED**2) * deviation**2:
        figures = {"before": centre, "after": float(np.median(cells)), "shift": float(median)}
        return "level", {"measure": "centre", **figures}
    # A robust fit leaves out a long tail, so both sides must be wider.
    if min(high - median, median - low) > _WIDER * (1 + error):
        return "spread", {"before": deviation, "after": float(deviation * (high - low) / 2)}
    return None
