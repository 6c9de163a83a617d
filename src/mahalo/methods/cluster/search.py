"""Find the cheapest partition of a pool: many starts on few rows, then the best on more."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mahalo.methods.cluster.descent import TIE, Partition, descend, first_least, polish
from mahalo.methods.cluster.points import Points
from mahalo.methods.cluster.proposals import Moves, start
from mahalo.rows.arrays import Mask

_MOST_CENTRES = 48
_MOST_ROUNDS = 100
# A family is given up once this many more rounds like its last would not make it the best.
_HOPE = 5
# So few cells have many local minima, and a further round costs next to nothing.
_FEW_CELLS = 4096


@dataclass
class Search:
    """A search for `wanted` clusters or, for None, for the number with the least penalised cost."""

    points: Points
    wanted: int | None
    starts: int
    rng: np.random.Generator
    tick: Callable[[], None]

    def fresh(self) -> list[Mask]:
        """The starts. Where the number is free, they range from two centres to many."""
        whole = [np.ones((1, self.points.count), bool)]
        most = min(self.points.room, self.points.count, _MOST_CENTRES)
        if (self.wanted or most) == 1:
            return whole
        counts = np.geomspace(self.wanted or most, self.wanted or 2, self.starts).round()
        trials = [start(self.points, int(k), not self.wanted, self.rng) for k in counts[::-1]]
        return whole * (not self.wanted) + [trial for trial in trials if trial is not None]

    def descended(self, trials: list[Mask]) -> list[Partition]:
        """The best few of the partitions that the trials lead to, best first."""
        count = -(-self.starts // 10)
        # Where only the best start is kept, the others need not finish.
        found = descend(self.points, trials, not self.wanted, np.inf if count == 1 else None)
        return self._leaders(found, count)

    def improved(self, leaders: list[Partition], rival: float) -> list[Partition]:
        """`rival` is another family's penalised cost, which these may be too slow to reach."""
        return self._leaders([self._improved(each, rival) for each in leaders], len(leaders))

    def merits(self, partitions: list[Partition]) -> list[float]:
        """What the search minimises."""
        if self.wanted:
            return [partition.cost for partition in partitions]
        return self.penalised(partitions)

    def penalised(self, partitions: list[Partition]) -> list[float]:
        clusters = self.points.describe(np.concatenate([each.members for each in partitions]))
        firsts = np.cumsum([0, *map(len, partitions[:-1])])
        return list(np.add.reduceat(self.points.penalised(clusters), firsts))

    def _leaders(self, partitions: list[Partition], count: int) -> list[Partition]:
        """The best, without repeats."""
        if len(partitions) < 2:
            return partitions
        merits, leaders = np.array(self.merits(partitions)), list[Partition]()
        while len(leaders) < count and np.isfinite(merits).any():
            best = first_least(merits)
            leaders.append(partitions[best])
            merits[merits <= merits[best] + TIE] = np.inf
        return leaders

    def _improved(self, best: Partition, rival: float) -> Partition:
        """Split and merge clusters until that has stopped paying."""
        points, free = self.points, not self.wanted
        each = math.ceil(points.breadth * min(self.starts, 4))
        patience = self.starts // 20 + (self.starts > 1 and points.values.size <= _FEW_CELLS)
        best, failures = polish(points, best), 0
        for _ in range(_MOST_ROUNDS if self.wanted != 1 else 0):
            self.tick()
            moves = Moves(points, best, self.rng)
            trials = (
                moves.resized(each) + moves.exchanged(each - 1)
                if free
                else moves.exchanged(2 * each)
            )
            found = descend(points, trials, free, best.cost + points.penalty * len(best))
            if not found:
                break
            merit, *merits = self.merits([best, *found])
            gain = merit - min(merits)
            best = found[first_least(merits)] if gain > TIE else best
            # A gain that is small beside the price of a cluster is not worth a further round.
            failures = 0 if gain > points.penalty / 20 else failures + 1
            if failures > patience or (free and gain > TIE and merit - _HOPE * gain > rival):
                break
        return polish(points, best)
