"""The parts on what was read, and on what each rescaling costs."""

from collections.abc import Iterable

import numpy as np

from mahalo import plots
from mahalo.covariance import FAMILIES
from mahalo.display import counted
from mahalo.errors import quietly
from mahalo.moments.accumulation import statistics_of
from mahalo.moments.sums import MOST_FULL_COLUMNS, ColumnSums
from mahalo.plots.bending import warps as warps_figure
from mahalo.report.commands import as_words, command, unused
from mahalo.report.page import Part, number
from mahalo.report.study import Study
from mahalo.tasks.comparison import MEANING, compare, origin_label
from mahalo.tasks.fit import fit

_MOST_COLUMNS = 20


def reading(study: Study, part: Part) -> None:
    table = study.table
    part.answer = f"{counted(table.rows, 'row')}, with {counted(study.width, 'column')} of numbers."
    part.note(table.notes)
    if table.sources[0].unit == "patch":
        side = table.options.patch or 1
        part.say(
            f"Each row is a patch of {side}×{side} pixels," if side > 1 else "Each row is a pixel,",
            "with values from 0 to 1.",
        )
    if table.left_out:
        part.say(f"Left out: {table.explain_left_out()}.")
    statistics = statistics_of(study.chunks, ColumnSums)
    sums, incomplete = statistics.observed, statistics.incomplete
    # A full fit would leave incomplete rows out, or need more rows than there are.
    plain = incomplete or table.rows < 2 * study.width or study.width > MOST_FULL_COLUMNS
    part.commands = [command(study, "describe", *["--family", "diagonal"] * bool(plain))]
    observed = np.broadcast_to(sums.count, study.width)
    header = ["column", "mean", "deviation"]
    centres, deviations = np.where(observed > 0, [sums.mean, sums.variances**0.5], np.nan)
    cells: list[Iterable[object]] = [
        table.columns[:_MOST_COLUMNS],
        map(number, centres, deviations),
        deviations,
    ]
    if incomplete:
        part.say(f"Cells are missing in {counted(int(incomplete.count), 'row')}.")
        header.append("missing")
        cells.append((table.rows - observed).astype(int))
    shown = f"The first {_MOST_COLUMNS} columns" if study.width > _MOST_COLUMNS else "The columns"
    part.tabulate(f"{shown} used", header, zip(*cells, strict=False))


def rescaling(study: Study, part: Part) -> None:
    # Images are often centred on mid-grey.
    origins: list[str | float] = (
        ["mean", 0.5, 0] if study.table.sources[0].unit == "patch" else ["mean", 0]
    )
    flags = [word for origin in origins for word in ("--origin", str(origin))] * (len(origins) > 2)
    flags += as_words({"missing": study.missing})
    part.commands = [command(study, "compare", *flags)]
    comparison = compare(study.chunks, origins, missing=study.missing, warp=True)
    several = len(comparison.columns or ()) > 1
    if several:
        family = comparison.recommended
        part.answer = f"{MEANING[family].capitalize()} (the {family} family)."
        part.say(comparison.verdict, comparison._low_rank_verdict)
    else:
        part.answer = "With one column that varies, all three families are the same."
    part.say(
        "The cost M is how much longer each row takes to describe, in nats, than after whitening",
        "about the mean. It concerns describing the data as one Gaussian, and does not tell how",
        "accurate a model will be after the rescaling.",
    )
    part.say(comparison._warp_verdict)
    summary = comparison._summary()
    part.tabulate(
        "The cost M of each rescaling",
        summary.header,
        (
            [origin_label(at), *(round(comparison.match(name, at), 9) for name in FAMILIES)]
            for at in origins
        ),
    )
    part.draw(
        "What each family costs, with the origin at the mean or at a fixed point.",
        lambda ax: plots.comparison(comparison, ax=ax),
    )
    if comparison.warps:
        _warps(study, part, comparison.warps)
    if not several:
        return
    rival = "diagonal" if comparison.recommended == "full" else "full"
    which = "Two columns that correlate most" if study.width > 2 else "The two columns"
    systems = [family for family in FAMILIES if family in (comparison.recommended, rival)]
    part.draw(
        f"{which}, with each family's unit vectors (above) and rescaled by them (below). "
        + "M here is for these two columns alone." * (study.width > 2),
        lambda axes: plots.rescalings(study.rows, systems, ax=axes),
        (2, 2),
        (4.6, 4.4),
    )


def _warps(study: Study, part: Part, warps: dict[str | int, str]) -> None:
    part.answer += f" First warp {counted(len(warps), 'skewed column')}."
    flags = ["--warp", *as_words({"missing": study.missing}), "-o", unused("rescaled")]
    part.commands.append(command(study, "rescale", *flags))
    shown = f"The first {_MOST_COLUMNS} warps" if len(warps) > _MOST_COLUMNS else "The warps"
    part.tabulate(f"{shown} that pay", ["column", "warp"], [*warps.items()][:_MOST_COLUMNS], 2)
    count = min(len(warps), 2)
    with quietly():
        gaussian = fit(study.rows, missing=study.missing, warp=True)
    if bent := gaussian._warps:
        columns = bent.strongest(gaussian._covariance.deviations)[:count]
        part.draw(
            f"The {'columns that are' if count > 1 else 'column that is'} bent most, before and "
            "after, with the fitted density.",
            lambda axes: warps_figure(study.rows, gaussian, columns=columns, ax=axes),
            (2, len(columns)),
            (4.6, 3.8),
        )
