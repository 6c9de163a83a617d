"""A model's findings: what its sample shows of each, and how many of all rows each has."""

from dataclasses import replace

import numpy as np

from mahalo.fitting.errors import Error, Explanation
from mahalo.model.density import Density
from mahalo.model.findings import Finding
from mahalo.model.traits import traits
from mahalo.rows import Table
from mahalo.rows.arrays import Indices, Mask
from mahalo.tasks.outliers.verdicts import Verdicts

# Fewer rows than this have traits in common by chance.
_FEWEST_FOR_TRAITS = 3


def sample_findings(
    table: Table, measured: Indices, found: Explanation, density: Density, owners: Indices | None
) -> tuple[Finding, ...]:
    """The populations and then the errors. `owners` has the population of each component."""
    findings = []
    if owners is not None:
        kept = table.take(found.kept)
        labels = owners[density.score(density.components.warped(kept.select(measured))).nearest]
        for label in range(owners.max() + 1):
            findings.append(Finding("population", traits=traits(kept, labels == label)))
    for place, error in enumerate(found.errors):
        findings.append(_of_error(error, table, found.causes == place, measured, density))
    return tuple(findings)


def _of_error(
    error: Error, table: Table, rows: Mask, measured: Indices, density: Density
) -> Finding:
    """With what sets its rows apart. If the error names its cells, that can only be a level."""
    names = [table.columns[j] if table.columns else j for j in measured.tolist()]
    finding, many = error.finding(names), rows.sum() >= _FEWEST_FOR_TRAITS
    marks = traits(table, rows) if many else ()
    if error.columns or error.diffuse:
        marks = tuple(mark for mark in marks if mark.level is not None)
    if not error.columns and not error.mechanism and (error.diffuse or not many):
        counts = density.wrong_cells(table.take(rows).select(measured).to_host())[0].sum(axis=0)
        worst = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        finding = Finding("wild cells", tuple(names[j] for j in worst))
    return replace(finding, traits=marks)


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
