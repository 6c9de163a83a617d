"""What EM needs for rows with missing cells. Arrays over components and rows are (k, n)."""

import numpy as np

from mahalo.covariance import DIAGONAL, FULL, Family
from mahalo.covariance.holes import Holes
from mahalo.model.conditionals import Conditionals
from mahalo.rows.arrays import Floats

# Steps for one covariance, before the first of EM. Each shrinks a thin direction by about the
# share of the rows that lack one of its cells.
_SETTLING_STEPS = 2
_NEGLIGIBLE = 1e-6


def first_guesses(
    points: Floats, holes: Holes, parts: Floats, floor: Floats, family: Family
) -> Conditionals:
    """From each component's observed means, and the covariance within all components."""
    seen, zeroed = ~holes.missing, np.where(holes.missing, 0.0, points)
    counts = parts @ seen + 1e-9
    means = parts @ zeroed / counts
    variances = np.maximum((parts @ zeroed**2 - counts * means**2).sum(axis=0) / counts.sum(0), 0)
    floor = floor + _NEGLIGIBLE * np.where(variances > 0, variances, 1.0)
    if not family.sums.outer:
        return Conditionals(DIAGONAL.stack(means, 0 * means + variances, floor), points, holes)
    totals = parts.sum(axis=0) + 1e-200
    pulls, steps = totals[None] / totals.sum(), points - (parts / totals).T @ means
    within = DIAGONAL.stack(0 * means[:1], variances[None], floor)
    for _ in range(_SETTLING_STEPS):
        centre, second = moments(Conditionals(within, steps, holes), pulls, pulls, True)
        within = FULL.stack(centre, second + np.diag(floor), floor)
    alike = within[np.zeros(len(means), np.intp)]
    stack = type(alike)(means + alike.means, alike.covariances, alike.whiteners, alike.log_dets)
    return Conditionals(stack, points, holes)


def moments(
    given: Conditionals, pulls: Floats, parts: Floats, outer: bool
) -> tuple[Floats, Floats]:
    """Each component's expected mean and second moments, or variances if not `outer`.

    A row's completed cells count by its `pulls`, which add up to 1, and what is unknown about them
    by its `parts`.
    """
    means, seconds = [], []
    for component, pull in enumerate(pulls):
        steps = given.completed(component)
        means.append(pull @ steps)
        if not (near := pull > _NEGLIGIBLE * pull.max()).all():
            steps, pull = steps[near], pull[near]
        steps -= means[-1]
        steps *= np.sqrt(pull)[:, None]
        seconds.append(steps.T @ steps if outer else np.einsum("nd,nd->d", steps, steps))
    unknown = given.uncertainty(parts.T)
    if outer and unknown.ndim == 2:
        unknown = unknown[:, :, None] * np.eye(unknown.shape[1])
    return np.array(means), np.array(seconds) + unknown
