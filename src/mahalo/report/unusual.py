"""The parts on whether one Gaussian fits, and on the rows that do not."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from mahalo import plots
from mahalo.display import counted
from mahalo.errors import DataError
from mahalo.plots.canvas import amount, percent, short
from mahalo.plots.diagnostics import draw_distances
from mahalo.report.commands import as_words, command
from mahalo.report.page import Part, number
from mahalo.report.study import Study
from mahalo.rows import Table, as_rows
from mahalo.rows.arrays import Floats
from mahalo.tasks.outliers import OutlierModel, OutlierOptions, Outliers
from mahalo.tasks.outliers.gaussian_test import GaussianTest
from mahalo.tasks.outliers.ordered.hint import SERIAL
from mahalo.tasks.outliers.scan import Scan

_LISTED = 10
_MASSES = np.array([0.25, 0.5, 0.75, 0.9, 0.99])
# A share is off if it misses by this much, and by more than this many standard errors.
_NOTICEABLE, _ERRORS = 0.02, 3.5


def _flags(study: Study) -> list[str]:
    return as_words({"missing": study.missing})


def _is_robust(found: Outliers) -> bool:
    return any(test.robust for test in found.model._tests.values())


def adequacy(study: Study, part: Part) -> None:
    part.commands = [command(study, "outliers", "--no-adapt", *_flags(study))]
    found = study.one_gaussian.into(part)
    p_values = found.p_value[(found.p_value >= 0) & (found.df > 0)]
    if not len(p_values):
        raise DataError("There are too few different rows, for this many columns, to tell.")
    shares = (p_values[:, None] >= 1 - _MASSES).mean(axis=0)
    robust = _is_robust(found)
    part.answer = _verdict(study, found, p_values)
    part.say(
        "A Gaussian says what share of the rows lies within each distance of its centre.",
        f"Where it expects {percent(_MASSES[1])} and {percent(_MASSES[-1])}, this data has",
        f"{percent(shares[1])} and {percent(shares[-1])}.",
        "The fit is robust: it follows the bulk of the rows, and far ones cannot pull it." * robust,
        study.sampling,
    )
    part.tabulate(
        "Rows within the distance that should hold each share",
        ["expected", *map(percent, _MASSES)],
        [["found", *map(percent, shares)]],
    )
    part.draw(
        "Each row's distance, in order. Rows from one Gaussian would follow the line.",
        lambda ax: plots.quantiles(found, ax=ax),
    )
    view = "The rows, seen along their two directions of most spread," * (study.width > 2)
    shapes = "ellipses" if study.width > 1 else "intervals"
    part.draw(
        f"{view or 'The rows,'} with the {shapes} of an ordinary fit to them all.",
        lambda ax: plots.ellipses(study.rows, ax=ax),
    )


def _verdict(study: Study, found: Outliers, p_values: Floats) -> str:
    if study.grouping:
        kind, mixture = study.grouping
        return f"No: it is plainly several groups ({len(mixture.labels):,} {kind})."
    tally, kept = found._tally(), p_values[p_values > found.threshold]
    if not len(kept):
        return "No: every row lies far out."
    misses = np.abs((kept[:, None] >= 1 - _MASSES).mean(axis=0) - _MASSES)
    errors = np.sqrt(_MASSES * (1 - _MASSES) / len(kept))
    off = bool((misses > np.maximum(_NOTICEABLE, _ERRORS * errors)).any())
    clustering = study.clustering.result
    if tally.exceeds_chance(found.threshold):
        far = f"{percent(tally.flagged / tally.tested)} of the rows lie"
        if off or tally.flagged > tally.tested / 10:
            return f"No: {far} far beyond where a Gaussian would put them."
        return f"For most rows, yes, but {far} far outside it."
    if off:
        return "Not well: the distances are spread differently from a Gaussian's."
    if clustering and clustering.n_clusters > 1:
        count = clustering.n_clusters
        return f"Roughly: the distances fit, but {count} overlapping Gaussians describe it better."
    return "As far as these rows can tell, yes."


def rows(study: Study, part: Part) -> None:
    """The verdicts of the command that is shown: within the classes, if those are plainly apart."""
    by_class = study.has_plain_classes
    label_flag = "--by" if by_class else "--exclude"
    part.commands = [command(study, "outliers", *_flags(study), label_flag=label_flag)]
    options, every_row = OutlierOptions(missing=study.missing), as_rows(_chunks(study))
    scan = Scan(model := options.fit(every_row, by_class), (), True, _LISTED)
    for chunk in _chunks(study):
        scan.add(chunk)
    tally, (listed, worst) = scan.tally, scan.worst()
    part.answer = tally.headline(scan.threshold)
    for finding in scan.findings():
        part.say(str(finding))
    part.say(model._remarks(tally, scan.findings(), scan.threshold, True))
    part.say(
        "Since the data is several groups, each row is judged within its own class." * by_class
    )
    part.note([*[SERIAL] * scan.looks_serial, worst.methods])
    if listed:
        _list(study, part, model, listed, worst, by_class)
    if model._is_wide and not by_class:
        part.draw(
            "Rows above the level line have a shape that the others lack. Rows to the right of the "
            "upright one have a usual shape, but are extreme.",
            lambda ax: plots.subspace_distances(study.rows, model._judge(study.rows, True), ax=ax),
        )
    elif _is_robust(worst) and study.width < study.rows.count / 2:
        sample = study.labelled
        classical = replace(options, robust=False, missing=study.missing or "drop")
        part.draw(
            "Rows far above the line pull an ordinary fit toward themselves and hide from it. "
            "The robust fit is not pulled."
            + " These are the sample's rows."
            * (not study.is_whole),
            lambda ax: draw_distances(
                model._judge(sample, True), classical.fit(sample, by_class)._judge(sample, True), ax
            ),
        )


def _chunks(study: Study) -> Iterable[Table]:
    return [study.labelled] if study.is_whole else study.chunks


def _list(
    study: Study,
    part: Part,
    model: OutlierModel,
    listed: list[int],
    worst: Outliers,
    by_class: bool,
) -> None:
    table, cells = study.table, {}
    for chunk in _chunks(study):
        for row in listed:
            if 0 <= row - chunk.start < chunk.count:
                cells[row] = chunk.take(np.array([row - chunk.start]))
    labels = [
        found[0] if by_class and (found := cells[row].labels) is not None else None
        for row in listed
    ]
    places, identifiers = zip(*table.locate(listed), strict=True)
    if len(table.sources) == 1:
        places = tuple(place.rpartition(", ")[2] for place in places)
    named = [
        f"{place} ({short(name, 24)})" if name else place
        for place, name in zip(places, identifiers, strict=True)
    ]
    p_values = ["< 1e-300" if p < 1e-300 else f"{p:.1g}" if p >= 0 else "" for p in worst.p_value]
    gaps = worst.observed - worst.expected
    columns: list[tuple[str, Iterable[object]]] = [
        ("where", named),
        ("column", worst.driver),
        ("has", map(number, worst.observed, gaps)),
        ("expected", map(number, worst.expected, gaps)),
        ("distance", map(amount, worst.distance)),
        ("p-value", p_values),
        *([("reason", [reason or "" for reason in worst.reason])] if model._is_wide else []),
        *([("class", [short(label, 24) for label in labels])] if by_class else []),
    ]
    part.tabulate(
        f"The {counted(len(listed), 'most unusual row').removeprefix('1 ')}: the column that "
        "explains most of the distance, its value, and what the other cells predict for it",
        [name for name, _ in columns],
        zip(*(values for _, values in columns), strict=True),
        2,
    )
    test = model._tests[labels[0]]
    # Only one Gaussian's distance splits into a part for each column.
    if isinstance(test, GaussianTest) and len(test.used) > 1:
        first = cells[listed[0]].select(test.used)
        part.draw(
            f"What each column adds to the squared distance of {short(places[0], 60)}.",
            lambda ax: plots.contributions(test.gaussian, first, most=8, ax=ax),
        )
