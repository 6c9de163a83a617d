"""What the page opens with: the things that someone should look at, the weightiest first."""

from collections.abc import Iterator

import numpy as np

from mahalo.display import counted, percent
from mahalo.model.findings import Finding, joined, named
from mahalo.report.page import Action, Part
from mahalo.report.study import Study
from mahalo.report.suspects import chance, shown, told
from mahalo.tasks.cells.judging import REPAIRED, WRONG, Reason
from mahalo.tasks.cells.log import CellLog

_MOST_FINDINGS, _MOST_NAMED = 8, 3
# Findings that need not be errors.
_DOUBTFUL = ("population", "far group", "duplicates")
_IN_FINDINGS = (Reason.REPEATED, Reason.MISSPELT)


def actions(study: Study, parts: dict[str, Part]) -> list[Action]:
    """Changes, then errors that repeat, single cells and rows, and last what may well be right."""
    found = [*study.findings, *study.cell_findings]
    found.sort(key=lambda each: (each.kind == "population", -each.count))
    doubtful = [each for each in found if each.kind in _DOUBTFUL or study.may_be_true(each)]
    errors = [each for each in found if each not in doubtful]
    return [
        *_changes(study, parts),
        *_of_findings(study, errors, grave=True),
        *_cells(study),
        *_rows(study, parts["rows"]),
        *_of_findings(study, doubtful, grave=False),
        *_columns(study),
    ]


def _of_findings(study: Study, findings: list[Finding], grave: bool) -> Iterator[Action]:
    for finding in findings[:_MOST_FINDINGS]:
        of_rows, sentence = finding in study.findings, told(study, finding)
        if finding.kind != "population" and len(rows := study.rows_of(finding)):
            (place,) = study.places([int(study.positions[rows[0]])])
            sentence += f" See {place}{', for one' * (finding.count > 1)}."
        yield Action(sentence, "rows" if of_rows else "cells", grave)
    if rest := len(findings[_MOST_FINDINGS:]):
        yield Action(f"`mahalo check` lists {counted(rest, 'smaller finding')} too.", "cells")


def _changes(study: Study, parts: dict[str, Part]) -> Iterator[Action]:
    if (found := study.difference.result) and found.differs:
        firsts: dict[object, str] = {}
        for finding in found.findings:
            firsts.setdefault(finding.columns[:1], str(finding))
        sentences = [str(parts["changes"].answer), *list(firsts.values())[:_MOST_NAMED]]
        yield Action(" ".join(sentences), "changes", True)


def _cells(study: Study) -> Iterator[Action]:
    """Those for which no finding speaks."""
    if not (cells := study.cells.result):
        return
    records, log = cells.records, cells.log
    chances = records["probability"] * ~np.isin(records["reason"], _IN_FINDINGS)
    if not (count := int((chances > WRONG).sum())):
        return
    row, column = np.array([divmod(int(chances.argmax()), study.width)]).T
    cell = next(CellLog(cells.judge.model).described(records, row, column))
    (place,) = study.places([int(study.positions[cell.row])])
    yield Action(
        "In the sample: " * (not study.is_whole)
        + f"{counted(count, 'cell' if count == log.wrong else 'other cell')} "
        + ("seems wrong: " if count == 1 else "seem wrong. The likeliest: ")
        + f"{named(cell.column)} is {shown(cell.value)} in {place}"
        + f", where {shown(cell.suggestion)} would fit" * (cell.suggestion != cell.value)
        + f" (chance wrong: {chance(cell.probability)}).",
        "cells",
        cell.probability > REPAIRED,
    )


def _rows(study: Study, part: Part) -> Iterator[Action]:
    """Unless findings and chance account for all that are flagged."""
    if study.ordered:
        if part.tables:
            yield Action(str(part.answer), "rows")
    elif scan := study.scan.result:
        explained = sum(each.count for each in study.findings if each.kind != "population")
        if scan.tally.flagged - explained > scan.tally.tested * scan.threshold:
            (place,) = study.places(scan.worst()[0][:1])
            above = f" The findings account for {explained:,}." * bool(explained)
            yield Action(f"{part.answer}{above} The most unusual is {place}.", "rows")


def _columns(study: Study) -> Iterator[Action]:
    extents, names, rows = study.extents, study.table.columns, study.table.rows
    if extents.incomplete:
        emptiest = np.argsort(-extents.missing, kind="stable")[: np.count_nonzero(extents.missing)]
        shares = [f"{named(names[j])} ({percent(extents.missing[j] / rows)})" for j in emptiest]
        yield Action(
            f"Cells are missing in {counted(extents.incomplete, 'row')} "
            f"({percent(extents.incomplete / rows)}), in {_some(shares)}.",
            "columns",
        )
    if rows > 1 and len(constant := np.flatnonzero(extents.low == extents.high)):
        verb = "has" if len(constant) == 1 else "each have"
        yield Action(f"{_some([named(names[j]) for j in constant])} {verb} one value.", "columns")


def _some(columns: list[str]) -> str:
    rest = len(columns) - _MOST_NAMED
    return joined(columns if rest <= 1 else [*columns[:_MOST_NAMED], f"{rest:,} more columns"])
