"""From the caller's rows and options to a `Clustering`."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from mahalo import checks
from mahalo.covariance import DIAGONAL, FULL
from mahalo.errors import DataError
from mahalo.fitting.estimate import Classical
from mahalo.fitting.estimate.adequacy import check_loss
from mahalo.fitting.estimate.base import with_frequencies
from mahalo.model.mixture import Mixture
from mahalo.moments.accumulation import statistics_of
from mahalo.moments.moments import Moments
from mahalo.moments.sums import ColumnSums
from mahalo.rows import Table, as_rows, threads
from mahalo.rows.arrays import Array, to_device
from mahalo.rows.types import Data, PerRow, Seed
from mahalo.tasks.cluster.axes import is_wide
from mahalo.tasks.cluster.labelling import labelled, renumbered, wild_rows
from mahalo.tasks.cluster.last_step import membership
from mahalo.tasks.cluster.plain import plain_clusters, searched_rows
from mahalo.tasks.cluster.plan import Plan
from mahalo.tasks.cluster.pool import Pool, sample_of
from mahalo.tasks.cluster.result import Clustering
from mahalo.tasks.cluster.shapes import Shape, shape_for
from mahalo.tasks.cluster.student import fewest_rows, student_clusters

SAMPLE_ROWS, _SAMPLE_CELLS = 12_000, 1 << 24


def cluster(
    X: Data,
    n_clusters: int | None = None,
    family: str = "auto",
    *,
    covariance: ArrayLike | None = None,
    radius: float | None = None,
    eigenvalues: ArrayLike | None = None,
    weights: PerRow | None = None,
    starts: int | None = None,
    seed: Seed = 0,
    min_size: int | None = None,
    missing: str | None = None,
    progress: Callable[[float], object] | None = None,
) -> Clustering:
    """Divide rows into clusters, and choose how many.

    Parameters
    ----------
    X : array of shape (n, d), data frame, Dask collection, or chunks that can be read again
    n_clusters : int, optional
        By default, the data decides.
    family : {"auto", "low-rank", "full", "pooled", "diagonal", "spherical"}
        "auto" fits heavy-tailed (Student) clusters whose covariances lean on one that they share.
        "low-rank" does so on the leading principal axes, as "auto" does for many columns. The
        others are plain cross-entropy clustering with that shape of covariance.
    covariance : array of shape (d, d) or (d,), or a number, optional
        Fixes every cluster's covariance, in place of `family`.
    radius : float, optional
        Fixes it at radius² I.
    eigenvalues : array of shape (d,), optional
        Fixes its eigenvalues, and leaves each cluster to turn its axes.
    weights : array of shape (n,), or a column's name
        Frequencies: weight 3 equals three copies of the row.
    starts : int, optional
        How many starts to try: by default 3 for Student clusters, and else 10.
        The first three are not random.
    seed : int, NumPy generator or None
        For the starts after the third. None gives other ones each time.
    min_size : int, optional
        The fewest rows in a cluster. By default 5 for Student clusters, 2(d + 1) for "full", and
        that or 10, whichever is less, for the other shapes.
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
    checks.choice(missing, (None, "drop"), "missing")
    if not isinstance(seed, np.random.Generator | None):
        seed = checks.whole_number(seed, "seed", 0)
    if isinstance(X, Moments):
        raise DataError("Clustering needs the rows themselves, not their Moments.")
    rows = as_rows(X, weights=weights).repeatable()
    shape = shape_for(family, covariance, radius, eigenvalues, rows.width)
    starts = (10 if shape else 3) if starts is None else checks.whole_number(starts, "starts", 1)
    if shape:
        shape.family.sums.refuse_too_wide(rows.width)
    report, steps = progress or (lambda done: None), itertools.count()

    def tick() -> None:
        """How many steps remain is never known, so each covers a part of what is left."""
        report(1 - (starts + 2) / (starts + 2 + next(steps)))

    tick()
    statistics = statistics_of(rows, ColumnSums)
    rows = with_frequencies(rows, statistics)
    check_loss(statistics.as_frequencies(), asked=missing == "drop")
    overall = Classical(ColumnSums, "drop").of_statistics(statistics)
    plan = Plan(rows, overall, wanted, min_size, starts, np.random.default_rng(seed), tick)
    if not len(plan.varying):
        raise DataError("All the complete rows are equal, so there is nothing to cluster.")
    with threads.single_threaded_blas():
        result = _clustered(plan, shape, family == "low-rank")
    report(1.0)
    return result


def _clustered(plan: Plan, shape: Shape | None, on_axes: bool) -> Clustering:
    rows = plan.rows
    size = min(SAMPLE_ROWS, max(_SAMPLE_CELLS // rows.width, 1000))
    needed = searched_rows(shape, rows.width, plan.wanted) // 4 if shape else 0
    pool = Pool.of(sample_of(rows, max(size, 20 * (plan.wanted or 0), needed * (needed > 500) * 4)))
    on_axes = on_axes or is_wide(len(pool.values), len(plan.varying))
    general = replace(plan, whole=plan.support(pool, DIAGONAL if on_axes or shape else FULL))
    plan = replace(plan, whole=plan.support(pool, shape.family)) if shape else general
    fewest = shape.fewest(len(plan.kept)) if shape else fewest_rows(plan)
    plan.check(shape, fewest)
    if len(pool.values) < (plan.wanted or 0):
        opening = f"The rows, of which {len(pool.values):,} differ, cannot be divided into"
        raise plan.refusal(opening, plan.min_size or fewest)

    if shape:
        # Gaussian clusters cannot tell a wild row, as they stretch to take it in.
        general = replace(general, wanted=None, min_size=None, starts=1)
        students = student_clusters(general, pool, on_axes, only_wild=True)
        pool = students.pool.without(wild_rows(students.model, Table(students.pool.values)))
        census, model, history = plain_clusters(plan, pool, shape, students.model)
        name, parameters = shape.name, shape.parameters(len(census.sizes), len(plan.kept))
    else:
        students = student_clusters(plan, pool, on_axes, only_wild=False)
        model, least = students.model, plan.min_size or 1
        census = labelled(plan, students.pool, model, model, ColumnSums, least)
        model, history = census.rule.model, [students.cost]
        name, parameters = "low-rank" if on_axes else "auto", students.parameters

    # Clusters of equal size are ordered by their means, which no start or unit changes.
    means = np.array([sums.mean[plan.kept] for sums in census.sums])
    order = np.lexsort([*means.T[::-1], -np.round(census.sizes / plan.count, 12)])
    model = renumbered(model, order)
    if not shape:
        # Student's law suits the fit, but is far too cautious for clusters with light tails.
        model._calibration = functools.partial(membership, model._components, students.held_out)
    incomplete = plan.overall.statistics.incomplete
    return Clustering(
        labels=rows.map(census.rule.renumbered(order), None, np.dtype(np.int64)),
        wild=rows.map(functools.partial(_wild, students.model), None, np.dtype(bool)),
        cost=history[-1],
        model=model,
        family=name,
        sizes=census.sizes[order],
        history=np.array(history),
        parameters=parameters,
        dropped=incomplete.count if incomplete else 0.0,
        _wild_count=census.wild,
    )


def _wild(screen: Mixture, table: Table) -> Array:
    return to_device(wild_rows(screen, table), table.values)
