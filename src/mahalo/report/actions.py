"""What the page opens with: the things that someone should look at, the weightiest first."""

from collections.abc import Iterator

import numpy as np
import scipy.special

from mahalo.display import counted, percent
from mahalo.model.findings import Finding, joined, named
from mahalo.report.page import Action, Part
from mahalo.report.study import Study
from mahalo.report.suspects import chance, shown, told
from mahalo.tasks.cells.judging import REPAIRED, WRONG, Reason
from mahalo.tasks.cells.log import CellLog

_MOST_FINDINGS, _MOST_NAMED = 8, 3
# Flagged rows get a mention if chance would give as many, or one as far, this seldom.
_SELDOM = 0.05
# Findings that need not be errors.
_DOUBTFUL = ("population", "far group", "duplicates")
_IN_FINDINGS = (Reason.REPEATED, Reason.MISSPELT, Reason.RULE)


def actions(study: Study, parts: dict[str, Part]) -> list[Action]:
    """Changes, then errors that repeat, single cells and rows, and last what may well be right."""
    found = [each for each in (*study.findings, *study.cell_findings) if not _is_told(study, each)]
    found.sort(key=lambda each: (each.kind == "population", -each.count))
    doubtful = [each for each in found if each.kind in _DOUBTFUL or study.may_be_true(each)]
    errors = [each for each in found if each not in doubtful]
    ordered = [
        *_changes(study, parts),
        *_of_findings(study, errors, grave=True),
        *_rows(study, parts["rows"]),
        *_of_findings(study, doubtful, grave=False),
        *_cells(study),
        *_columns(study),
    ]
    return sorted(ordered, key=lambda action: not action.grave)


def _is_told(study: Study, finding: Finding) -> bool:
    """Whether it only counts wild cells, of which the sentence on single cells says more."""
    if finding.kind != "wild cells" or not study.is_whole or not (cells := study.cells.result):
        return False
    chances = cells.records["probability"][study.rows_of(finding)]
    return bool((chances.max(axis=1) > REPAIRED).all())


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
        yield Action(str(parts["changes"].answer), "changes", True)
        firsts: dict[object, str] = {}
        for finding in found.findings:
            if finding.kind != "follower":
                firsts.setdefault(finding.columns[:1], str(finding))
        for sentence in list(firsts.values())[:_MOST_FINDINGS]:
            yield Action(sentence, "changes", True)


def _cells(study: Study) -> Iterator[Action]:
    """Those for which no finding speaks."""
    if not (cells := study.cells.result):
        return
    records, log = cells.records, cells.log
    chances = records["probability"] * ~np.isin(records["reason"], _IN_FINDINGS)
    listed, likely = int((chances > WRONG).sum()), int((chances > REPAIRED).sum())
    if not listed:
        return
    row, column = np.array([divmod(int(chances.argmax()), study.width)]).T
    cell = next(CellLog(cells.judge.model).described(records, row, column))
    (place,) = study.places([int(study.positions[cell.row])])
    count, rest = likely or listed, listed - likely if likely else 0
    yield Action(
        "In the sample: " * (not study.is_whole)
        + f"{counted(count, 'cell' if listed == log.wrong else 'other cell')} "
        + f"{'is' if count == 1 else 'are'} {'probably wrong' if likely else 'doubtful'}"
        + f", and {rest:,} more {'is' if rest == 1 else 'are'} doubtful" * bool(rest)
        + (": " if listed == 1 else ". The likeliest error: ")
        + f"{named(cell.column)} is {_quoted(cell.value)} in {place}"
        + f", where {_quoted(cell.suggestion)} would fit" * (cell.suggestion != cell.value)
        + f" (chance wrong: {chance(cell.probability)}).",
        "cells",
        bool(likely),
    )


def _quoted(value: object) -> str:
    return f"'{shown(value)}'" if isinstance(value, str) else shown(value)


def _rows(study: Study, part: Part) -> Iterator[Action]:
    """Unless findings, wrong cells and chance account for all that are flagged."""
    if study.ordered:
        if part.tables:
            yield Action(str(part.answer), "rows")
        return
    if not (scan := study.scan.result) or not scan.tally.flagged:
        return
    tally, (listed, worst) = scan.tally, scan.worst()
    errors = [each for each in study.findings if each.kind != "population"]
    explained, unexplained = sum(each.count for each in errors), np.ones(len(listed), bool)
    if study.is_whole and (cells := study.cells.result):
        known = cells.records["probability"].max(axis=1) > REPAIRED
        for finding in errors:
            known[study.rows_of(finding)] = True
        explained, unexplained = max(explained, int(known[study.flagged].sum())), ~known[listed]
    if (rest := tally.flagged - explained) <= 0:
        return
    too_many = scipy.special.pdtrc(rest - 1, tally.tested * scan.threshold) < _SELDOM
    if too_many or (worst.p_value[unexplained] * tally.tested < _SELDOM).any():
        sentence = str(part.answer)
        sentence += f" The other points here account for {explained:,}." * bool(explained)
        for place in study.places(np.array(listed)[unexplained][:1].tolist()):
            sentence += f" The most unusual{' of the rest' * (not unexplained[0])} is {place}."
        yield Action(sentence, "rows")


def _columns(study: Study) -> Iterator[Action]:
    extents, names, rows = study.extents, study.table.columns, study.table.rows
    if extents.incomplete:
        emptiest = np.argsort(-extents.missing, kind="stable")[: np.count_nonzero(extents.missing)]
        shares = [f"{named(names[j])} ({percent(extents.missing[j] / rows)})" for j in emptiest]
        if len(emptiest) == 1:
            shares = [named(names[emptiest[0]])]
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
