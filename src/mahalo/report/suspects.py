"""The parts on the cells that seem wrong, and on the rows that are unusual as a whole."""

import numpy as np
from matplotlib.axes import Axes

from mahalo import plots
from mahalo.display import counted
from mahalo.model.findings import Finding, named, rounded
from mahalo.plots.canvas import PLAIN, amount, short
from mahalo.plots.cells import draw_cells
from mahalo.report.commands import command, repair
from mahalo.report.page import PANEL, Part, number, p_value
from mahalo.report.study import MOST_FINDINGS, MOST_MAPPED, Cells, Study
from mahalo.rows import Table
from mahalo.rows.arrays import Floats
from mahalo.tasks.cells.judging import WRONG
from mahalo.tasks.outliers import Outliers
from mahalo.tasks.outliers.ordered.hint import SERIAL

# Fewer rows make no pattern.
_FEWEST_MAPPED = 6


def shown(value: object) -> str:
    return number(value) if isinstance(value, float) else short(value, 40)


def told(study: Study, finding: Finding) -> str:
    sampled = not study.is_whole and finding not in study.findings
    doubt = " They may well be true, so each cell is judged by itself."
    if finding.kind == "wild cells":
        doubt = " Such a value may well be true, as the check of cells passes it."
    return f"{'In the sample: ' * sampled}{finding}{doubt * study.may_be_true(finding)}"


def cells(study: Study, part: Part) -> None:
    checked = study.cells.into(part)
    log, part.commands = checked.log, [command(study, "check")]
    part.answer = "In the sample: " * (not study.is_whole) + log.headline()
    part.say(
        "Each cell is judged by the other cells of its row.",
        f"It is listed if its chance of being wrong is over {WRONG:.0%}." * bool(log.wrong),
        "A rare value may still be right, so check it at its source." * bool(log.wrong),
        study.sampling,
    )
    part.findings = [told(study, each) for each in study.cell_findings[:MOST_FINDINGS]]
    if not log.wrong:
        return
    if log.repaired:
        part.commands.append(repair(study))
    places = study.places([int(study.positions[cell.row]) for cell in log.worst])
    part.tabulate(
        "The cells" if log.wrong == len(places) else f"{len(places)} of the {log.wrong:,} cells",
        ["where", "column", "has", "would fit", "chance wrong", "why"],
        (
            [
                place,
                named(cell.column),
                shown(cell.value),
                shown(cell.suggestion),
                chance(cell.probability),
                cell.reason,
            ]
            for place, cell in zip(places, log.worst, strict=True)
        ),
        "wwnnnw",
    )
    _draw_map(study, part, checked)


def chance(probability: float) -> str:
    return "> 99%" if probability > 0.99 else f"{probability:.0%}"


def _draw_map(study: Study, part: Part, checked: Cells) -> None:
    doubtful, rows = len(ranked := checked.doubtful()), np.sort(ranked[:MOST_MAPPED])
    if len(rows) < _FEWEST_MAPPED or study.width < 2:
        return

    def draw(ax: Axes) -> None:
        draw_cells(checked.judge.model, checked.records[rows], len(rows), ax)
        places = study.places(study.positions[rows].tolist())
        labels = [short(place.partition(" (")[0], 24) for place in places]
        ax.set_yticks(range(len(rows)), labels, **PLAIN)
        ax.set_ylabel("")

    which = "The" if doubtful == len(rows) else f"The worst {len(rows)} of the"
    part.draw(
        f"{which} {doubtful:,} rows with such a cell. The deeper the colour, the surer.",
        draw,
        size=(1.15 * PANEL[0], 1.5 + 0.14 * len(rows)),
    )


def rows(study: Study, part: Part) -> None:
    if not len(study.numbers):
        part.answer = "Distances need numbers, so the rows are judged by their cells alone."
        return
    scan, part.commands = study.scan.into(part), [command(study, "outliers")]
    tally, (listed, worst) = scan.tally, scan.worst()
    part.answer = scan.model._describe(tally, study.findings, scan.threshold, True)
    part.say(
        "A row is flagged if its numbers, taken together, lie far from the other rows",
        f"(p ≤ {scan.threshold:g}), allowing for skew, heavy tails and groups. So a row may be",
        "flagged with no one cell to blame, and a doubtful cell need not flag its row.",
    )
    part.findings = [told(study, each) for each in study.findings[:MOST_FINDINGS]]
    part.note([SERIAL] * scan.looks_serial)
    if listed:
        _list(study, part, listed, worst)
    if scan.model._is_wide:
        part.draw(
            "Rows above the level line have a shape that the others lack. Rows to the right of the "
            "upright one have a usual shape, but are extreme.",
            lambda ax: plots.subspace_distances(
                study.sample, scan.model._judge(study.sample, True), ax=ax
            ),
        )


def _list(study: Study, part: Part, listed: list[int], worst: Outliers) -> None:
    expected = _expected(study, listed, worst)
    columns: dict[str, list[str]] = {
        "where": study.places(listed),
        "stands out in": [named(name) if name else "" for name in worst.driver],
        "has": list(map(number, worst.observed)),
        "would fit": expected,
        "distance": list(map(amount, worst.distance)),
        "p-value": list(map(p_value, worst.p_value)),
    }
    if worst.model._is_wide:
        columns["why"] = [reason or "" for reason in worst.reason]
    caption = f"The {counted(len(listed), 'most unusual row').removeprefix('1 ')}"
    part.tabulate(caption, list(columns), zip(*columns.values(), strict=True), "wwnnnnw")


def _expected(study: Study, listed: list[int], worst: Outliers) -> list[str]:
    """The check's suggestion where it has one, so that a cell gets the same in both lists."""
    pairs = zip(worst.expected, worst.observed, strict=True)
    words = [
        number(float(rounded(*pair).replace(",", ""))) if np.isfinite(pair).all() else ""
        for pair in pairs
    ]
    if checked := study.cells.result:
        records = checked.judge(Table(_values(study, listed), schema=study.sample.schema))
        for place, column in enumerate(worst._verdicts["driver"].tolist()):
            if column >= 0 and records["probability"][place, column] > WRONG:
                words[place] = number(records["suggestion"][place, column])
    return words


def _values(study: Study, listed: list[int]) -> Floats:
    values, wanted = np.empty((len(listed), study.width)), np.array(listed)
    for chunk in study.chunks:
        here = (wanted >= chunk.start) & (wanted < chunk.start + chunk.count)
        values[here] = chunk.to_host()[wanted[here] - chunk.start]
    return values
