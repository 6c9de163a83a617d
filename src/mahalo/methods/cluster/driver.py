"""From the caller's rows and options to a `Clustering`."""

import itertools
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from mahalo import checks
from mahalo.errors import DataError
from mahalo.methods.cluster.drawing import usable_sample, with_strays
from mahalo.methods.cluster.families import families_for
from mahalo.methods.cluster.fitter import Fitter
from mahalo.methods.cluster.plan import Plan
from mahalo.methods.cluster.pool import Pool
from mahalo.methods.cluster.refinement import Labeller, Refinement
from mahalo.methods.cluster.result import Clustering
from mahalo.methods.cluster.stages import find
from mahalo.methods.estimate.base import with_frequencies
from mahalo.model.mixture import Mixture
from mahalo.moments.accumulation import statistics_of
from mahalo.moments.groups import Groups
from mahalo.moments.moments import Moments
from mahalo.moments.sums import ColumnSums
from mahalo.rows import Table, as_rows, threads
from mahalo.rows.arrays import Indices
from mahalo.rows.types import Data, PerRow, Seed

SAMPLE_ROWS = 12_000


def cluster(
    X: Data,
    n_clusters: int | None = None,
    family: str = "auto",
    *,
    covariance: ArrayLike | None = None,
    radius: float | None = None,
    eigenvalues: ArrayLike | None = None,
    weights: PerRow | None = None,
    starts: int = 10,
    seed: Seed = 0,
    min_size: int | None = None,
    missing: str | None = None,
    progress: Callable[[float], object] | None = None,
) -> Clustering:
    """Divide rows into the Gaussian clusters that describe them most cheaply.

    Parameters
    ----------
    X : array of shape (n, d), data frame, Dask collection, or chunks that can be read again
    n_clusters : int, optional
        By default, the number with the least penalised cost.
    family : {"auto", "full", "diagonal", "spherical"}
        The clusters' shape. "auto" chooses full or diagonal by the penalised cost.
    covariance : array of shape (d, d) or (d,), or a number, optional
        Fixes every cluster's covariance, in place of `family`.
    radius : float, optional
        Fixes it at radius² I.
    eigenvalues : array of shape (d,), optional
        Fixes its eigenvalues, and leaves each cluster to turn its axes.
    weights : array of shape (n,), or a column's name
        Frequencies: weight 3 equals three copies of the row.
    starts : int
        How many starts to try. With more, the best of them are also improved for longer.
    seed : int, NumPy generator or None
        None gives other starts each time.
    min_size : int, optional
        The fewest rows in a cluster. By default 2(d + 1).
    missing : {"drop"}, optional
        Cluster the complete rows however few they are. By default they must be at least half.
    progress : callable, optional
        Called with a rising estimate of the part done, from 0 to 1.

    Returns
    -------
    Clustering

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(300, 2))
    >>> X[:100] += 10
    >>> mahalo.cluster(X).sizes
    array([200., 100.])
    """
    wanted = None if n_clusters is None else checks.whole_number(n_clusters, "n_clusters", 1)
    min_size = None if min_size is None else checks.whole_number(min_size, "min_size", 1)
    starts = checks.whole_number(starts, "starts", 1)
    checks.choice(missing, (None, "drop"), "missing")
    if not isinstance(seed, np.random.Generator | None):
        seed = checks.whole_number(seed, "seed", 0)
    if isinstance(X, Moments):
        raise DataError("Clustering needs the rows themselves, not their Moments.")
    rows = as_rows(X, weights=weights).repeatable()
    if weights is not None:
        rows = with_frequencies(rows, statistics_of(rows, ColumnSums))
    families = families_for(family, covariance, radius, eigenvalues, rows.width)
    report = progress or (lambda done: None)
    report(0.0)

    size = max(SAMPLE_ROWS, 4 * (rows.width + 1) * max(wanted or 0, 3))
    sample = usable_sample(rows, size)
    whole = sample.total <= size
    mean_weight = 1 if sample.weights is None or not sample.total else sample.weights.mean()
    plan = Plan(rows, families, wanted, min_size, missing, sample.total * mean_weight)
    sample = sample if whole else with_strays(rows, sample)
    deviations = np.sqrt(np.abs(plan.sums.variances))
    pool = Pool.of(sample, plan.kept, deviations[plan.kept], plan.rounding[plan.kept])
    searched = 0.95 if whole else 0.5
    with threads.single_threaded_blas():
        found = find(plan, pool, starts, np.random.default_rng(seed), _ticker(report, 0, searched))

    fitter = Fitter(plan, found.points.family, pool.floor)
    labels = found.partition.members.argmax(axis=0)[pool.inverse]
    table = Table(sample.values, plan.statistics.columns, weights=sample.weights, labels=labels)
    fitted = fitter.fit(Groups.of_table(fitter.family.sums, table))
    labeller = Labeller(fitted.model, sample.positions, labels)
    if whole:
        costs = found.partition.history
        history = [cost - costs[-1] + fitted.cost for cost in costs]
    else:
        tick = _ticker(report, searched, 1)
        labeller, fitted, history = Refinement(rows, fitter, labeller, table).run(tick)

    # Clusters of equal size are ordered by their means, which no start or unit changes.
    means = np.array([gaussian.mean[plan.kept] for gaussian in fitted.model.gaussians])
    order = np.lexsort([*means.T[::-1], -np.round(fitted.sizes / plan.count, 12)])
    renamed = np.argsort(order)[labeller.labels]
    labeller = Labeller(_reordered(labeller.model, order), labeller.positions, renamed)
    width = len(plan.kept)
    result = Clustering(
        labels=rows.map(labeller, None, np.dtype(np.int64)),
        cost=fitted.cost,
        model=_reordered(fitted.model, order),
        family=fitter.family.name,
        sizes=fitted.sizes[order],
        history=np.array(history),
        parameters=len(order) * (1 + width + fitter.family.parameters(width)) - 1,
        dropped=plan.statistics.incomplete.count if plan.statistics.incomplete else 0.0,
    )
    report(1.0)
    return result


def _reordered(model: Mixture, order: Indices) -> Mixture:
    return Mixture(model.labels, model.shares[order], [model.gaussians[index] for index in order])


def _ticker(report: Callable[[float], object], begin: float, end: float) -> Callable[[], None]:
    """How many steps remain is never known, so each covers a part of what is left."""
    steps = itertools.count(1)

    def tick() -> None:
        report(end - (end - begin) * 8 / (8 + next(steps)))

    return tick
