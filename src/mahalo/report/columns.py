"""The part on what was read, with a line for each column."""

import numpy as np

from mahalo.display import counted, percent
from mahalo.model.findings import joined
from mahalo.plots.canvas import short
from mahalo.report.page import Bar, Line, Part, number
from mahalo.report.study import Study
from mahalo.rows.arrays import AnyArray, Floats, Mask, precision_of
from mahalo.rows.schema import Levels
from mahalo.sketch import Profile
from mahalo.tasks.cells.judging import WRONG

_MOST_COLUMNS, _BINS, _MOST_LEVELS, _DIGITS = 100, 24, 3, 4
# Of a histogram's width and height of 100: the room for wild values, and the lowest bar.
_MARGIN, _LOWEST = 9.0, 8.0

_Drawing = tuple[list[Bar], tuple[str, str], str, str]


def reading(study: Study, part: Part) -> None:
    table, extents = study.table, study.extents
    categories = len(table.schema.categories)
    kinds = [f"{counted(len(study.numbers), 'column')} of numbers"] * bool(len(study.numbers))
    kinds += [f"{counted(categories, 'column')} of categories"] * bool(categories)
    part.answer = f"{counted(table.rows, 'row')}, with {joined(kinds)}."
    part.note(table.notes)
    if table.sources[0].unit == "patch":
        side = table.options.patch or 1
        part.say(
            f"Each row is a patch of {side}×{side} pixels," if side > 1 else "Each row is a pixel,",
            "with values from 0 to 1.",
        )
    if table.left_out:
        part.say(f"Left out: {table.explain_left_out()}.")
    if not study.is_whole:
        part.say(
            f"Ranges and missing cells are of all rows. The rest is from a sample of "
            f"{study.sample.count:,}."
        )
    if study.is_corrected and study.warps:
        part.say("The warps are for the repaired table.")
    suspect = np.zeros((study.sample.count, study.width), bool)
    if cells := study.cells.result:
        suspect = cells.records["probability"] > WRONG
    if study.width > _MOST_COLUMNS:
        part.say(f"These are the first {_MOST_COLUMNS} columns.")
    for column, name in enumerate(table.columns[:_MOST_COLUMNS]):
        values = study.sample.to_host()[:, column]
        seen, missing = ~np.isnan(values), int(extents.missing[column])
        values, wrong = values[seen], suspect[seen, column]
        if not len(values):
            drawing: _Drawing = [], ("", ""), "", ""
        elif levels := study.sample.schema.levels.get(column):
            drawing = _of_category(values, levels)
        else:
            drawing = _of_numbers(values, wrong, extents.low[column], extents.high[column])
        part.lines.append(
            Line(
                name,
                *drawing,
                f"{missing:,} ({percent(missing / table.rows)})" * bool(missing),
                f"{wrong.sum():,}" * bool(wrong.any()),
                study.warps.get(name, "").rpartition(", ")[2],
                column in table.schema.levels,
            )
        )


def _of_category(codes: Floats, levels: Levels) -> _Drawing:
    counts = np.bincount(codes.astype(np.intp))
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    names = [*levels, "other"]
    shares = [f"{short(names[i], 36)} ({percent(counts[i] / len(codes))})" for i in order]
    detail = ", ".join(shares[:_MOST_LEVELS]) + ",\N{NO-BREAK SPACE}…" * (len(order) > _MOST_LEVELS)
    bars = _bars(counts[order[:_BINS]], 0, min(100, 20 * len(order)), np.zeros(_BINS, bool))
    return bars, ("", ""), counted(len(order), "level"), detail


def _of_numbers(values: Floats, wrong: Mask, least: float, most: float) -> _Drawing:
    """Wild values get a bar of their own at either end, so that they do not flatten the rest."""
    profile = Profile.of(values[:, None], precision_of(values))
    (low, high), step = profile.quantiles[[0, -1], 0], profile.steps[0]
    if least == most:
        return [Bar(45, 10, 100)], ("", ""), f"always {number(least)}", ""
    # Bins that hold equally many of the column's steps.
    width = step * np.ceil((high - low + step) / step / _BINS) if step else 1.0
    tame = (values >= low) & (values <= high)
    bins = np.minimum((values[tame] - low + step / 2) // width, _BINS).astype(np.intp)
    counts, below, above = np.bincount(bins), values < low, values > high
    span = _MARGIN * below.any(), 100 - _MARGIN * above.any()
    bars = _bars(counts, *span, np.bincount(bins, wrong[tame]) == counts)
    for side, left in ((below, 0.0), (above, 100 - _MARGIN / 2)):
        height = np.clip(100 * side.sum() / counts.max(), _LOWEST, 100).round(1)
        bars += [Bar(left, _MARGIN / 2, height, bool(wrong[side].all()))] * bool(side.any())
    words = [_brief(each, high - low or most - least) for each in (low, high, least, most)]
    ends = (words[0], words[1]) if not tame.all() else ("", "")
    detail = f"median {_brief(float(np.median(values)), high - low or most - least)}"
    distinct, times = np.unique(values, return_counts=True)
    if len(distinct) <= _MOST_LEVELS:
        shares = zip(distinct, times / len(values), strict=True)
        detail = ", ".join(f"{number(value)} ({percent(share)})" for value, share in shares)
    return bars, ends, f"{words[2]} to {words[3]}", detail


def _bars(counts: AnyArray, left: float, right: float, wrong: Mask) -> list[Bar]:
    width = (right - left) / len(counts)
    heights = np.maximum(100 * counts / counts.max(), _LOWEST).round(1)
    return [
        Bar(
            round(left + place * width, 1),
            round(0.88 * width, 1),
            heights[place],
            bool(wrong[place]),
        )
        for place in np.flatnonzero(counts).tolist()
    ]


def _brief(value: float, span: float) -> str:
    """With the digits that place it in a column of that span. A whole number keeps all."""
    decimals = _DIGITS - 1 - np.floor(np.log10(min(span, abs(value)) or 1))
    return number(round(float(value), max(int(decimals), 0)))
