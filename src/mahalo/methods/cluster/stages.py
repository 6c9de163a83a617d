"""Run the search for each family, first on a part of the pool, and choose among them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mahalo.covariance import Family
from mahalo.errors import DataError, Remedy
from mahalo.methods.cluster.descent import TIE, Partition, assign, first_least
from mahalo.methods.cluster.plan import Plan
from mahalo.methods.cluster.points import Points
from mahalo.methods.cluster.pool import Pool
from mahalo.methods.cluster.search import Search
from mahalo.methods.cluster.wide import WIDEST_PRODUCTS, WidePoints
from mahalo.rows.arrays import Indices, Mask

# The starts see this many rows, or else this many times the fewest that the clusters need.
_FIRST_ROWS = 2000
_FIRST_MULTIPLE = 4


@dataclass(frozen=True)
class Found:
    """A partition of all of a pool's rows, and its penalised cost."""

    points: Points
    partition: Partition
    penalised: float


def find(
    plan: Plan, pool: Pool, starts: int, rng: np.random.Generator, tick: Callable[[], None]
) -> Found:
    every = np.arange(len(pool.values))
    fewest = max(map(plan.default_least, plan.families)) * max(plan.wanted or 0, 3)
    size = int(max(_FIRST_ROWS * max(starts / 25, 1), _FIRST_MULTIPLE * fewest))
    stages = [every] if len(every) < 1.5 * size else [rng.permutation(every)[:size], every]

    begun: list[tuple[Search, list[Partition]]] = []
    simpler: list[Mask] = []
    for family in plan.families:
        search = Search(_points(plan, pool, stages[0], family), plan.wanted, starts, rng, tick)
        if leaders := search.descended(search.fresh() + simpler):
            begun.append((search, leaders))
            simpler = [leaders[0].members]

    results: list[Found] = []
    rival = np.inf
    for search, leaders in reversed(begun):
        leaders = search.improved(leaders, rival)
        # More rows only favour a richer family, so a simpler one that has lost stays behind.
        if (penalised := search.penalised(leaders[:1])[0]) > rival + TIE:
            continue
        rival = penalised
        if len(stages) > 1:
            few = search.points
            search.points = points = _points(plan, pool, every, few.family)
            scores = (points.scores(few.describe(each.members)) for each in leaders)
            trials = [assign(points, each, not plan.wanted) for each in scores]
            leaders = search.descended([trial for trial in trials if trial is not None])
            leaders = search.improved(leaders, min((r.penalised for r in results), default=np.inf))
        if leaders:
            results.insert(0, Found(search.points, leaders[0], search.penalised(leaders[:1])[0]))
    if not results:
        raise DataError(
            f"The rows, of which {len(every):,} differ, cannot be divided into {plan.wanted} "
            f"clusters of at least {plan.least(plan.families[0]):,.10g}.",
            Remedy("ask for fewer clusters"),
            Remedy("lower {}", min_size=...),
        )
    return results[first_least([found.penalised for found in results])]


def _points(plan: Plan, pool: Pool, rows: Indices, family: Family) -> Points:
    """These rows, with the smallest size of a cluster among them."""
    least, seen = plan.least(family), min(pool.weights[rows].sum() / plan.count, 1.0)
    if seen < 1 - 1e-9:
        least = max(least * seen, min(least, plan.default_least(family)))
    enough = pool.evidence[rows].sum() >= least * (plan.wanted or 0)
    evidence = pool.evidence if plan.min_size is None and enough else pool.weights
    # Weights that add up to the limit must reach it in any order of adding.
    kind = WidePoints if family.sums.outer and len(pool.floor) > WIDEST_PRODUCTS else Points
    return kind(pool, rows, family, evidence, least * (1 - 1e-12))
