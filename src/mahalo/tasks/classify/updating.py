"""Take more rows into a classifier, without making its choices anew each time."""

from dataclasses import replace

import numpy as np

from mahalo.rows import Table, add, threads
from mahalo.rows.arrays import Labels
from mahalo.rows.sampling import Sample
from mahalo.tasks.classify.calibration import uncalibrated
from mahalo.tasks.classify.evidence import Evidence
from mahalo.tasks.classify.fitting import ClassifierOptions, Solution
from mahalo.tasks.classify.parts import PLAIN, ClassParts, labels_of, sums_by_label
from mahalo.tasks.classify.training import Classes

# Choosing anew only when the rows have grown by this factor keeps an update's average cost low.
_GROWTH = 1.25


def updated(
    options: ClassifierOptions,
    earlier: Solution | None,
    evidence: Evidence,
    later: Sample,
    has_rows: bool,
) -> Solution:
    """For `evidence` that includes the `later` rows. After a pickle, it no longer `has_rows` to
    choose on."""
    if earlier:
        model, frame, given = earlier.model, earlier.frame, options.given_shrinkage()
        classes, support = Classes.of(evidence, earlier.classes.complete), frame.support.support
        rows = model._rows(classes.numbered(later).table(evidence.columns))
        table, new_class = rows.reduce(lambda t: t, add), len(classes.labels) > len(model.labels)
        stale = later.total > len(later.values) or given not in (None, earlier.shrinkage)
        stale |= bool(support and (support.broken(model._seen(table), frame.anchor) >= 0).any())
        grown = new_class or classes.sizes.sum() >= _GROWTH * earlier.chosen_at
        needs_no_rows = given in PLAIN and not earlier.encoding
        if not (stale or grown if has_rows else stale and needs_no_rows):
            with threads.algebra(table.width), np.errstate(all="ignore"):
                parts, shares = _joined(earlier, classes.labels, table), options.shares(classes)
                solution = replace(earlier, classes=classes, shares=shares, parts=parts)
                if new_class:
                    solution = replace(solution, correction=None, fences=None)
                if old := model._membership:  # Its rankings still serve.
                    fit = (solution.model._components, frame, parts, earlier.shrinkage)
                    new = uncalibrated(*fit, old.laws[0])
                    relative = old.relative if new.whole else None
                    solution.model._calibration = replace(new, far=old.far, relative=relative)
            return solution
    solution = options.solve(evidence)
    solution.chosen_at = solution.classes.sizes.sum()
    return solution


def _joined(earlier: Solution, labels: Labels, table: Table) -> ClassParts:
    """Each tame row joins the likeliest component of its class, and a new class gets one."""
    model, parts = earlier.model, earlier.parts
    places = labels.searchsorted(model.labels)
    new = np.setdiff1d(np.arange(len(labels)), places)
    if earlier.fences is not None and not len(new):
        low, high = earlier.fences[:, labels_of(table)]
        values = table.to_host()[:, model._schema.numbers(table.width)]
        table = table.take(~((values < low) | (values > high)).any(axis=1))
    order = (owners := np.append(places[parts.owners], new)).argsort(kind="stable")
    members = [*parts.members, *[parts.family.sums.empty(len(parts.floor))] * len(new)]
    odds = np.zeros((len(owners), table.count))
    if len(parts) > len(places) and table.count:
        odds[: len(parts)] = np.nan_to_num(model._log_odds(table))
    chosen = np.where(owners[:, None] == table.labels, odds, -np.inf)[order].argmax(axis=0)
    seen = model._components.warped(model._seen(table)).select(earlier.frame.support.kept)
    parts = replace(parts, members=[members[index] for index in order], owners=owners[order])
    return parts.including(sums_by_label(parts.family.sums, seen.with_labels(chosen)))
