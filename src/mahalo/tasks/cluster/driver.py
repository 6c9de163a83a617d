"""From the caller's rows and options to a `Clustering`."""

import functools
import itertools
from collections.abc import Callable

import numpy as np

from mahalo import checks
from mahalo.errors import DataError
from mahalo.fitting.estimate.adequacy import check_loss
from mahalo.fitting.estimate.base import surveyed
from mahalo.moments.moments import Moments
from mahalo.rows import Rows, Table, threads
from mahalo.rows.arrays import Indices, namespace, to_device
from mahalo.rows.sources.categories import as_mixed_rows
from mahalo.rows.sources.view import View, selected
from mahalo.rows.types import ArrayLike, ColumnChoice, Data, PerRow, Seed
from mahalo.sketch import Sketch
from mahalo.tasks.cluster.labelling import Fitted, Labeller
from mahalo.tasks.cluster.plain import plain_clusters
from mahalo.tasks.cluster.request import Request
from mahalo.tasks.cluster.result import Clustering, portrait
from mahalo.tasks.cluster.sampled import wild_rows
from mahalo.tasks.cluster.shapes import shape_for
from mahalo.tasks.cluster.student import ROWS_PER_CLUSTER, student_clusters

# The sample places a share of 1% to within a tenth of itself. Very wide rows are fewer, to bound
# the memory, but never fewer than a tree sees.
SAMPLE_ROWS, _SAMPLE_CELLS, _FEWEST_SAMPLED = 12_000, 1 << 24, 1000
# A plain cost gains from every further start, and that of Student clusters hardly at all.
_STUDENT_STARTS, _PLAIN_STARTS = 3, 10


def cluster(
    X: Data,
    n_clusters: int | None = None,
    family: str = "auto",
    *,
    columns: ColumnChoice | None = None,
    categories: ColumnChoice | None = None,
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
        A frame's text, boolean and categorical columns are categories. Cells may be missing.
    n_clusters : int, optional
        By default, the data decides.
    family : {"auto", "low-rank", "full", "pooled", "diagonal", "spherical"}
        "auto" fits heavy-tailed (Student) clusters whose covariances lean on one that they share.
        "low-rank" does so on the leading principal axes, as "auto" does for many columns. The
        others are plain cross-entropy clustering with that shape of covariance.
    columns : names or positions, optional
        Cluster by these alone. The others still describe the clusters.
    categories : names or positions, optional
        Columns of numbers that are codes.
    covariance : array of shape (d, d) or (d,), or a number, optional
        Fixes every cluster's covariance, in place of `family`. d counts the columns of numbers.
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
        Let only the complete rows shape the clusters. By default every observed cell does.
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
    table = as_mixed_rows(X, categories, weights=weights).repeatable()
    chosen = np.arange(table.width)
    if columns is not None:
        chosen = np.sort(checks.column_indices(columns, table.columns, table.width))
    rows = selected(table, chosen) if len(chosen) < table.width else table
    width = len(rows.schema.numbers(rows.width))
    shape = shape_for(family, covariance, radius, eigenvalues, width)
    usual = _PLAIN_STARTS if shape else _STUDENT_STARTS
    starts = usual if starts is None else checks.whole_number(starts, "starts", 1)
    report, steps = progress or (lambda done: None), itertools.count()

    def tick() -> None:
        """How many steps remain is never known, so each covers a part of what is left."""
        report(1 - (starts + 2) / (starts + 2 + next(steps)))

    tick()
    rows, total, incomplete = _counted(rows, drop=missing == "drop")
    request = Request(total, wanted, min_size, starts, np.random.default_rng(seed), tick)
    size = min(SAMPLE_ROWS, max(_SAMPLE_CELLS // rows.width, _FEWEST_SAMPLED))
    size = max(size, ROWS_PER_CLUSTER * (wanted or 0))
    with threads.single_threaded_blas():
        if shape:
            complete = not rows.schema and (not incomplete or missing == "drop")
            fitted = plain_clusters(rows, request, size, shape, complete)
        else:
            fitted = student_clusters(rows, request, size, family == "low-rank")
        sketch = fitted.sampled.sketch if len(chosen) == table.width else Sketch.of(table, size)
        dropped = incomplete * (missing == "drop")
        result = _result(rows, fitted, sketch.table(table.columns), chosen, dropped)
    report(1.0)
    return result


def _counted(rows: Rows, drop: bool) -> tuple[Rows, float, float]:
    """With weights that count rows; the weight of those that take part; and of incomplete ones."""
    rows, statistics = surveyed(rows)
    incomplete = statistics.incomplete.count if statistics.incomplete else 0.0
    if not (drop and incomplete):
        return rows, statistics.total, incomplete
    check_loss(statistics, asked=True)
    return View(rows, _complete_rows_alone), statistics.complete.rows, incomplete


def _result(
    rows: Rows, fitted: Fitted, sample: Table, chosen: Indices, dropped: float
) -> Clustering:
    """The `rows` are the `chosen` columns of a table, of which the `sample` has all."""
    census, sampled = fitted.census, fitted.sampled
    means = np.array([np.where(sums.count > 0, sums.mean, np.nan) for sums in census.sums])
    # Clusters of equal size are ordered by their means, which no start or unit changes.
    order = np.lexsort([*means.T[::-1], -np.round(census.sizes / census.sizes.sum(), 12)])
    rule, model = census.rule.renumbered(order), Labeller(fitted.model).renumbered(order).model
    if fitted.calibration:
        model._calibration = functools.partial(fitted.calibration, model._components)
    if (known := census.labels) is None:
        labels = rows.map(rule, None, np.dtype(np.int64))
    else:
        labels = namespace(known).take(to_device(order.argsort(), known), known)
    numbers = chosen[sampled.numbers].tolist()
    return Clustering(
        labels=labels,
        wild=rows.map(functools.partial(wild_rows, sampled.fences), None, np.dtype(bool)),
        cost=fitted.history[-1],
        model=model,
        family=fitted.family,
        sizes=census.sizes[order],
        columns=tuple(sample.columns[j] if sample.columns else j for j in numbers),
        means=means[order][:, sampled.numbers],
        history=np.array(fitted.history),
        parameters=fitted.parameters + sampled.level_parameters(len(model._components)),
        dropped=dropped,
        _wild_count=census.wild,
        _portrait=functools.partial(portrait, sample, chosen, rule),
    )


def _complete_rows_alone(table: Table) -> Table:
    complete = to_device(1.0 * ~table.incomplete(), table.values)
    return table.with_weights(complete if table.weights is None else table.weights * complete)
