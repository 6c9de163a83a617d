"""Take more rows into a classifier, without making its choices anew each time."""

from dataclasses import replace

import numpy as np

from mahalo.rows import Table, add, threads
from mahalo.rows.arrays import Indices
from mahalo.rows.sampling import Sample
from mahalo.tasks.classify.calibration import carried_over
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
        classes = Classes.of(evidence, earlier.classes.complete)
        table = model._rows(classes.numbered(later).table(evidence.columns)).reduce(
            lambda t: t, add
        )
        support = frame.support.support
        stale = later.total > len(later.values) or given not in (None, earlier.shrinkage)
        stale |= bool(support and (support.broken(model._seen(table), frame.anchor) >= 0).any())
        grown = (
            len(classes.labels) > len(model.labels)
            or classes.sizes.sum() >= _GROWTH * earlier.chosen_at
        )
        needs_no_rows = given in PLAIN and not earlier.encoding
        if not (stale or grown if has_rows else stale and needs_no_rows):
            with threads.algebra(table.width), np.errstate(all="ignore"):
                parts = _joined(
                    earlier,
                    np.searchsorted(classes.labels, model.labels),
                    len(classes.labels),
                    table,
                )
                solution = replace(
                    earlier, classes=classes, shares=options.shares(classes), parts=parts
                )
                if len(classes.labels) > len(model.labels):
                    solution = replace(solution, correction=None, fences=None)
                if membership := model._membership:
                    rest = (solution.model._components, frame, parts, earlier.shrinkage)
                    solution.model._calibration = carried_over(membership, *rest)
            return solution
    solution = options.solve(evidence)
    solution.chosen_at = solution.classes.sizes.sum()
    return solution


def _joined(earlier: Solution, places: Indices, count: int, table: Table) -> ClassParts:
    """Each tame row joins the likeliest component of its class, and a new class gets one.

    `places` are those of the earlier classes among the `count` that there are now.
    """
    model, parts, new = earlier.model, earlier.parts, np.setdiff1d(np.arange(count), places)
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
