"""Count the rows of each finding, over any number of chunks."""

from dataclasses import replace

import numpy as np

from mahalo.model.findings import Finding
from mahalo.tasks.outliers.verdicts import Verdicts


class FindingLog:
    """`facts` are a model's findings without their rows. An error counts its flagged rows alone."""

    def __init__(self, facts: list[Finding], threshold: float) -> None:
        self._facts, self._threshold = facts, threshold
        self._is_error = np.array([True, *(each.kind != "population" for each in facts)])
        self._counts, self._tested = np.zeros(len(facts) + 1, np.intp), 0

    def add(self, verdicts: Verdicts) -> None:
        if self._facts:
            self._counts += np.bincount(self._places(verdicts), minlength=len(self._counts))
            self._tested += int(np.count_nonzero(verdicts["p_value"] >= 0))

    def findings(self, verdicts: Verdicts | None = None) -> list[Finding]:
        """Errors first, and the largest first. With all the `verdicts`, they list their rows."""
        places, found = None if verdicts is None else self._places(verdicts), []
        for place, fact in enumerate(self._facts, 1):
            if count := int(self._counts[place]):
                figures = {**fact.figures, "share": count / self._tested}
                rows = fact.rows if places is None else np.flatnonzero(places == place)
                found.append(replace(fact, count=count, figures=figures, rows=rows))
        return sorted(found, key=lambda each: (each.kind == "population", -each.count))

    def _places(self, verdicts: Verdicts) -> np.ndarray:
        places, p_values = verdicts["finding"], verdicts["p_value"]
        flagged = p_values <= self._threshold
        return np.where((flagged == self._is_error[places]) & (p_values >= 0), places, 0)
