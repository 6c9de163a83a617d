"""Flagged rows, gathered into the episodes that a person would look into."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mahalo.display import counted
from mahalo.rows.labels import Label, group_rows
from mahalo.tasks.outliers.verdicts import Verdicts

# A statistic near its limit flickers, so it takes this many rows without a flag to end an alarm.
_QUIET_ROWS = 5
_MOST_COLUMNS, _LEAST_SHARE = 3, 0.15


class Episode(NamedTuple):
    """An alarm: flagged rows with fewer than five others between one and the next.

    Attributes
    ----------
    start, end : int
        The numbers of its first and last rows.
    length, flagged : int
        How many rows it spans, and how many of those are flagged.
    peak : float
        Its largest distance.
    columns : tuple
        The names, or else the positions, of up to three columns that most often drive its rows.
    group : label, or None
        With groups, each has its own episodes, and the length counts its own rows.
    """

    start: int
    end: int
    length: int
    flagged: int
    peak: float
    columns: tuple[str | int, ...]
    group: Label


@dataclass
class _Run:
    """`start` and `end` number rows in the table, and `first` and `last` in their own series."""

    series: int
    start: int
    first: int
    end: int = 0
    last: int = 0
    squared: float = 0.0
    drivers: Counter[int] = field(default_factory=Counter)


class EpisodeLog:
    """Takes verdicts a chunk at a time. An episode goes on from one chunk to the next."""

    def __init__(self, names: Sequence[str | int], labels: Sequence[Label]) -> None:
        self._names, self._labels = names, labels
        self._runs: list[_Run] = []
        self._latest: dict[int, _Run] = {}
        self._seen: Counter[int] = Counter()

    def add(self, verdicts: Verdicts, threshold: float) -> None:
        before, flagged = self._seen.total(), verdicts["p_value"] <= threshold
        for series, rows in group_rows(verdicts["series"]):
            steps = np.flatnonzero(flagged[rows])
            breaks = np.flatnonzero(np.diff(steps) > _QUIET_ROWS) + 1
            for part in np.split(steps, breaks) if len(steps) else ():
                first, last = (self._seen[series] + part[[0, -1]]).tolist()
                start, end = (before + rows[part[[0, -1]]]).tolist()
                run, own = self._latest.get(series), verdicts[rows[part]]
                if run is None or first - run.last > _QUIET_ROWS:
                    self._latest[series] = run = _Run(series, start, first)
                    self._runs.append(run)
                run.end, run.last = end, last
                run.squared = max(run.squared, float(own["squared"].max()))
                run.drivers.update(own["driver"].tolist())
            self._seen[series] += len(rows)

    def episodes(self) -> list[Episode]:
        return sorted(map(self._episode, self._runs))

    def _episode(self, run: _Run) -> Episode:
        flagged, common = run.drivers.total(), run.drivers.most_common(_MOST_COLUMNS)
        least = min(_LEAST_SHARE * flagged, common[0][1])
        columns = tuple(self._names[at] for at, count in common if count >= least and at >= 0)
        length, label = run.last - run.first + 1, self._labels[run.series]
        return Episode(run.start, run.end, length, flagged, run.squared**0.5, columns, label)


def headline(episodes: list[Episode], shown: int) -> str:
    listed = f", of which the {shown:,} largest are listed" * (0 < shown < len(episodes))
    return f"The flags form {counted(len(episodes), 'episode')}{listed}." * bool(episodes)


def longest(episodes: list[Episode], count: int) -> list[Episode]:
    """Those with the most flagged rows, and then the highest peaks, in time order."""
    return sorted(sorted(episodes, key=lambda one: (-one.flagged, -one.peak))[:count])
