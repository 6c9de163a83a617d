"""EM for a mixture whose covariances lean on one that the components share.

The rows are a bounded sample on the host, roughly centred and scaled, and may have missing cells.
Arrays over components and rows have the shape (k, n).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mahalo.covariance import FULL, Family, Stack
from mahalo.covariance.holes import Holes
from mahalo.fitting.mixtures import incomplete
from mahalo.fitting.mixtures.levels import Levels
from mahalo.model.conditionals import Conditionals
from mahalo.model.laws import CHI_SQUARED, Law
from mahalo.rows.arrays import Floats

# From this many columns, it pays to take each component by itself and skip other components' rows.
_WIDE = 16
_NEGLIGIBLE = 1e-6
_LEAST_LOG_ODDS = -300


@dataclass(frozen=True)
class Design:
    """What a mixture is made of. With a `hard` one and no prior, EM is cross-entropy clustering.

    Attributes
    ----------
    floor : the variance that rounding adds to each column
    law : that of each component's distances
    prior_rows : what the shared covariance is worth to each component; infinity pools them
    share_rows : rows added to each component's size, which draw the shares together
    hard : whether each row belongs to one component alone
    thinnest : for each column, a variance that no component is under in any direction
    """

    floor: Floats
    law: Law = CHI_SQUARED
    prior_rows: float = 0.0
    share_rows: float = 0.0
    family: Family = FULL
    hard: bool = False
    thinnest: Floats | float = 0.0


class Start(NamedTuple):
    """Each row's part in each component, and its `Law.pull` there. Either may broadcast.

    For rows with missing cells, `given` is what these components expect there.
    """

    memberships: Floats
    pulls: Floats | float = 1.0
    given: Conditionals | None = None


@dataclass(frozen=True)
class MixtureFit:
    """`gaussians` are the components in use, and `start` lets EM go on from them.

    Attributes
    ----------
    own : each component's own second moments, before the prior
    shared : the second moments that the prior draws them toward
    squared : each row's squared distance from each component, with 1 for each missing cell
    overlap : what the log-likelihood loses if each row must keep to its best component
    level_logs : ln P(level) for each component and indicator, if the rows have categories
    """

    design: Design
    sizes: Floats
    gaussians: Stack
    own: Floats
    shared: Floats
    squared: Floats
    start: Start
    log_likelihood: float
    overlap: float
    level_logs: Floats | None = None

    @property
    def memberships(self) -> Floats:
        return self.start.memberships


def improve(
    points: Floats,
    weights: Floats,
    start: Start,
    design: Design,
    steps: int,
    tolerance: float = 1e-3,
    levels: Levels | None = None,
) -> MixtureFit:
    """Take up to so many steps, until one gains under `tolerance` nats a row.

    The likelihood is that of the observed cells.
    """
    family, previous = design.family, -np.inf
    rounding, thinnest = family.sums.uncorrelated(design.floor), design.thinnest + 0 * design.floor
    enough, holes = tolerance * weights.sum(), Holes(np.isnan(points))
    warm = start.given and start.given.squared.T.shape == start.memberships.shape
    given = start.given if warm and start.given and start.given.points is points else None
    if holes and not given:
        parts = start.memberships * start.pulls * weights
        given = incomplete.first_guesses(points, holes, parts, design.floor, family)
    for _ in range(steps):
        parts = start.memberships * weights
        sizes, pulls = parts.sum(axis=1) + 1e-9, parts * start.pulls + 1e-200
        # Dividing by the pulls and not the sizes has the same fixed point, and gets there sooner.
        totals = pulls.sum(axis=1, keepdims=True)
        if given:
            means, own = incomplete.moments(
                given, pulls / totals, parts / totals, family.sums.outer
            )
        else:
            means, own = moments(points, pulls / totals, family)
        own += rounding
        shared = _shared(own, sizes, design)
        kept = (sizes / (sizes + design.prior_rows)).reshape(-1, *[1] * shared.ndim)
        gaussians = family.stack(means, kept * own + (1 - kept) * shared, thinnest)
        given = Conditionals(gaussians, points, holes) if holes else None
        squared = blurred_distances(gaussians, points, design, given)
        before = start.memberships
        logs = levels.logs(parts) if levels else None
        terms = None if levels is None or logs is None else logs @ levels.cells.T
        start, best, overlap = assigned(gaussians, sizes, squared, design, given, terms)
        likelihood = float(weights @ (best + overlap))
        settled = design.hard and not holes and np.array_equal(before, start.memberships)
        if settled or abs(likelihood - previous) <= enough:
            break
        previous = likelihood
    lost, squared = float(weights @ overlap), squared + holes.counts if holes else squared
    return MixtureFit(design, sizes, gaussians, own, shared, squared, start, likelihood, lost, logs)


def carried(fit: MixtureFit, points: Floats, levels: Levels | None = None) -> Start:
    """The start that a fit gives other rows."""
    holes, gaussians, logs = Holes(np.isnan(points)), fit.gaussians, fit.level_logs
    given = Conditionals(gaussians, points, holes) if holes else None
    squared = blurred_distances(gaussians, points, fit.design, given)
    terms = None if levels is None or logs is None else logs @ levels.cells.T
    return assigned(gaussians, fit.sizes, squared, fit.design, given, terms)[0]


def blurred_distances(
    gaussians: Stack, points: Floats, design: Design, given: Conditionals | None = None
) -> Floats:
    """Squared distances, on average over the rounding that each observed cell may hide."""
    squared = given.squared.T.copy() if given else gaussians.squared_distances(points)
    if design.floor.any():
        precisions = gaussians.precisions
        variances = precisions if precisions.ndim == 2 else precisions.diagonal(axis1=1, axis2=2)
        blur = variances * design.floor
        squared += blur @ ~given.holes.missing.T if given else blur.sum(axis=1, keepdims=True)
    return squared


def log_joint(
    gaussians: Stack, sizes: Floats, squared: Floats, law: Law, given: Conditionals | None = None
) -> Floats:
    """ln(share × density), of the cells that are `given` or of whole rows."""
    log_dets = given.log_dets.T if given else gaussians.log_dets[:, None]
    heights = np.log(sizes / sizes.sum())[:, None] - log_dets / 2
    ranks = given.ranks if given else gaussians.means.shape[1]
    return np.asarray(law.log_density(squared.copy(), ranks, heights))


def assigned(
    gaussians: Stack,
    sizes: Floats,
    squared: Floats,
    design: Design,
    given: Conditionals | None = None,
    terms: Floats | None = None,
) -> tuple[Start, Floats, Floats]:
    """The E step. Also each row's best ln(share × density), and what the others add to that.

    `terms` are added to the logarithms of the densities.
    """
    odds = log_joint(gaussians, sizes + design.share_rows, squared, design.law, given)
    if terms is not None:
        odds += terms
    best = odds.max(axis=0)
    odds -= best
    if design.hard:
        odds = 1.0 * (odds == 0)
    else:
        np.exp(np.maximum(odds, _LEAST_LOG_ODDS, out=odds), out=odds)
    total = odds.sum(axis=0)
    odds /= total
    pulls = design.law.pull(squared, given.ranks if given else gaussians.means.shape[1])
    return Start(odds, pulls, given), best, np.log(total)


def moments(points: Floats, pulls: Floats, family: Family) -> tuple[Floats, Floats]:
    """Each component's weighted mean and second moments. Its `pulls` add up to 1."""
    means = pulls @ points
    if points.shape[1] < _WIDE:
        steps = np.subtract(points.T, means[:, :, None], order="C")
        steps *= np.sqrt(pulls)[:, None]
        return means, _products(steps, family)
    seconds = []
    for mean, pull in zip(means, pulls, strict=True):
        rows = np.flatnonzero(pull > _NEGLIGIBLE * pull.max())
        seconds.append(_products(((points[rows] - mean) * np.sqrt(pull[rows, None])).T, family))
    return means, np.array(seconds)


def _products(steps: Floats, family: Family) -> Floats:
    return steps @ steps.mT if family.sums.outer else np.einsum("...n,...n->...", steps, steps)


def _shared(own: Floats, sizes: Floats, design: Design) -> Floats:
    """The components' mean shape at their typical volume, so that a wide one swamps no other.

    Its correlations are shrunk by a prior worth d rows, which keeps it regular for any n. Where
    it is the components' only covariance, it is the plain pooled one.
    """
    shares, kind, width = sizes / sizes.sum(), design.family.sums, own.shape[1]
    if design.prior_rows in (0, np.inf):
        return np.asarray(shares @ own.reshape(len(own), -1)).reshape(own.shape[1:])
    variances = own.diagonal(axis1=1, axis2=2) if kind.outer else own
    log_volumes = np.log(variances).mean(axis=1)
    shares = shares * np.exp(shares @ log_volumes - log_volumes)
    shape = (shares @ own.reshape(len(own), -1)).reshape(own.shape[1:])
    lean = width / (sizes.sum() + width)
    return np.asarray((1 - lean) * shape + lean * kind.uncorrelated(shares @ variances))
