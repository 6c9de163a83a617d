"""Judge rows a chunk at a time, keeping only the counts and the worst rows."""

from collections.abc import Iterable

import numpy as np

from mahalo.model.findings import Finding
from mahalo.rows import Table
from mahalo.rows.arrays import Floats
from mahalo.tasks.outliers.model import OutlierModel, Outliers
from mahalo.tasks.outliers.ordered.episodes import Episode
from mahalo.tasks.outliers.verdicts import Tally


class Scan:
    """`chunks` are read here only if a false discovery rate needs all p-values first."""

    def __init__(
        self,
        model: OutlierModel,
        chunks: Iterable[Table],
        fitted: bool,
        listed: int = 0,
        off_support: str = "infinity",
    ) -> None:
        self.model, self.fitted = model, fitted
        self.listed, self._off_support = listed, off_support
        self.threshold, self._reached = model.alpha, model
        self.threshold = model._threshold(self._judge(chunk, False).p_value for chunk in chunks)
        self.tally, self._reached = Tally(), model
        self._log = model._episode_log() if model._ordered else None
        self.looks_serial, self._findings = False, model._finding_log(self.threshold)
        self._cells: list[list[tuple[int, float, float]]] = []
        self._rows, self._verdicts = np.empty(0, np.intp), np.empty(0, model._record)

    def add(self, chunk: Table, explain: bool = True) -> Outliers:
        """Judge and count one chunk."""
        found = self._judge(chunk, explain)
        self.tally += found._tally()
        self._findings.add(found._verdicts)
        self.looks_serial |= found._serial
        if self._log:
            self._log.add(found._verdicts, self.threshold)
        worst = found.worst(self.listed)
        rows = np.concatenate([self._rows, chunk.start + worst])
        verdicts = np.concatenate([self._verdicts, found._verdicts[worst]])
        kept = Outliers(self.model, verdicts, self.threshold, self.fitted).worst(self.listed)
        self._rows, self._verdicts = rows[kept], verdicts[kept]
        cells = self._cells + self.model._wrong_cells(chunk.take(worst))
        self._cells = [cells[place] for place in kept]
        return found

    def contributions(self, chunk: Table) -> Floats:
        """Of the chunk that is to be added next."""
        return self._reached._contributions(chunk, self.fitted)

    def findings(self) -> list[Finding]:
        return self._findings.findings()

    def further_cells(self) -> list[list[tuple[int, float, float]]]:
        """For each of the `worst` rows, its wrong cells besides the driver."""
        pairs = zip(self._cells, self._verdicts["driver"], strict=True)
        cells = [[cell for cell in own if cell[0] != driver] for own, driver in pairs]
        return cells[: len(self.worst()[0])]

    def episodes(self) -> list[Episode]:
        return self._log.episodes() if self._log else []

    def worst(self) -> tuple[list[int], Outliers]:
        """The worst flagged rows, or the farthest if none could be tested, with their verdicts."""
        shown = slice(self.tally.flagged if self.tally.tested else None)
        found = Outliers(self.model, self._verdicts[shown], self.threshold, self.fitted)
        return self._rows[shown].tolist(), found

    def _judge(self, chunk: Table, explain: bool) -> Outliers:
        how = (self.fitted, self._off_support, self.threshold, explain)
        found = self.model._judge(chunk, *how, start=self._reached)
        self._reached = found._next
        return found
