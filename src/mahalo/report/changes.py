"""The part on what has changed since an earlier table."""

import copy
import functools

import numpy as np
from matplotlib.axes import Axes

from mahalo import plots
from mahalo.report.commands import command
from mahalo.report.page import PANEL, Part
from mahalo.report.study import MOST_FINDINGS, Study, file_name
from mahalo.tasks.difference import Difference

_MOST_DRAWN = 6


def changes(study: Study, part: Part) -> None:
    found = study.difference.into(part)
    assert study.baseline
    if len(study.table.paths) == 1:
        part.commands = [command(study, "difference", before=[study.baseline.path])]
    part.answer = found._verdict().removesuffix(":").removesuffix(".") + "."
    if found.differs and found.p_value > found.alpha:
        part.answer = f"The tables have different columns. {part.answer}"
    part.say(
        f"The first table is {file_name(study.baseline.path)}, and the second is {study.title}.",
        found._sizes() if np.isfinite(found.distance) else "",
    )
    part.findings = [str(each) for each in found.findings[:MOST_FINDINGS]]
    if (rest := len(found.findings) - MOST_FINDINGS) > 0:
        part.findings.append(f"And {rest:,} more.")
    # A figure for each column, so that they can stand one below another on a phone.
    for name in found.changed[:_MOST_DRAWN]:
        one = copy.copy(found)
        one.changed = [name]
        part.draw("", functools.partial(_draw, one), size=(0.85 * PANEL[0], 0.7 * PANEL[1]))


def _draw(found: Difference, ax: Axes) -> None:
    plots.changes(found, ax=np.array([[ax]]))
