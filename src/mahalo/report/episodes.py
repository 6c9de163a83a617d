"""The part on when rows in time order strayed."""

import numpy as np

from mahalo.files.times import Times
from mahalo.plots.canvas import short
from mahalo.plots.control import MOST_POINTS, draw_control, peaks
from mahalo.report.commands import as_words, command
from mahalo.report.page import PANEL, Part
from mahalo.report.study import Study
from mahalo.rows import as_rows
from mahalo.tasks.outliers import OutlierOptions
from mahalo.tasks.outliers.ordered.episodes import headline, longest
from mahalo.tasks.outliers.scan import Scan

_LISTED = 10


def alarms(study: Study, part: Part) -> None:
    """Each class is a series of its own, if the classes are plainly apart."""
    flags, by_class = as_words({"missing": study.missing}), study.has_plain_classes
    label_flag = "--by" if by_class else "--exclude"
    part.commands = [command(study, "outliers", "--ordered", *flags, label_flag=label_flag)]
    model = OutlierOptions(missing=study.missing, ordered=True).fit(as_rows(study.chunks), by_class)
    scan, times = Scan(model, (), True), Times(study.table, model)
    times.check_order()
    step = -(-study.table.rows // MOST_POINTS)
    points = np.hstack([peaks(scan.add(chunk), step, chunk.start) for chunk in study.chunks])
    episodes, found = scan.episodes(), scan.worst()[1]
    part.answer = f"{scan.tally.headline(scan.threshold)} {headline(episodes, 0)}".strip()
    part.say(
        "Neighbouring rows are alike, so even false alarms come in short runs.",
        "Look first at the episodes that are long, or far above the limit.",
    )
    part.note([found.methods])
    if largest := longest(episodes, _LISTED):
        header, lines = times.tabulate(largest)
        part.tabulate(
            f"The {'largest ' * (len(largest) < len(episodes))}episodes, and the columns that "
            "most often explain their rows' distances",
            header,
            ([short(cell, 60) if isinstance(cell, str) else cell for cell in row] for row in lines),
            header.index("rows"),
        )
    part.draw(
        "A control chart: each row's distance from the fit to other times, and the limit.",
        lambda ax: draw_control(found, points, episodes, step, None, ax),
        size=(2 * PANEL[0], PANEL[1]),
    )
