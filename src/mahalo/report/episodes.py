"""The part on when rows in time order strayed."""

import numpy as np

from mahalo.errors import DataError
from mahalo.files.times import Times
from mahalo.plots.canvas import short
from mahalo.plots.control import MOST_POINTS, draw_control, peaks
from mahalo.report.commands import command
from mahalo.report.page import PANEL, Part
from mahalo.report.study import LISTED, Study
from mahalo.rows.sources.view import selected
from mahalo.tasks.outliers import OutlierOptions
from mahalo.tasks.outliers.ordered.episodes import headline, longest
from mahalo.tasks.outliers.scan import Scan


def alarms(study: Study, part: Part) -> None:
    """Each class, if there are any, is a series of its own."""
    flags = ["--missing", study.missing] if study.missing else []
    part.commands = [command(study, "outliers", "--ordered", *flags, label_flag="--by")]
    if not len(study.numbers):
        raise DataError("Rows in time order are judged by their numbers, and there are none.")
    options = OutlierOptions(missing=study.missing, ordered=True)
    model = options.fit(selected(study.rows, study.numbers), study.label is not None)
    scan, times = Scan(model, (), True), Times(study.table, model)
    times.check_order()
    step = -(-study.table.rows // MOST_POINTS)
    chunks = (chunk.select(study.numbers) for chunk in study.chunks)
    points = np.hstack([peaks(scan.add(chunk), step, chunk.start) for chunk in chunks])
    episodes, found = scan.episodes(), scan.worst()[1]
    part.answer = f"{scan.tally.headline(scan.threshold)} {headline(episodes, 0)}".strip()
    if largest := longest(episodes, LISTED):
        part.say(
            "Neighbouring rows are alike, so even false alarms come in short runs.",
            "Look first at the episodes that are long, or far above the limit.",
        )
        header, lines = times.tabulate(largest)
        for line, place in zip(lines, study.places([one.start for one in largest]), strict=True):
            line[0] = place
        part.tabulate(
            f"The {'largest ' * (len(largest) < len(episodes))}episodes, and the columns that "
            "most often explain their rows' distances",
            header,
            ([short(cell, 60) if isinstance(cell, str) else cell for cell in row] for row in lines),
            "w" * header.index("rows") + "nnnw",
        )
    part.draw(
        "A control chart: each row's distance from the fit to other times, and the limit.",
        lambda ax: draw_control(found, points, episodes, step, None, ax),
        size=(2 * PANEL[0], PANEL[1]),
    )
