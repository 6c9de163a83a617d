"""Cross-validated accuracy: of the classifier, and of nearest neighbours after each rescaling."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mahalo.covariance import FAMILIES
from mahalo.errors import DataError, prefixed, quietly
from mahalo.fitting.cross_fitting import cross_fit
from mahalo.model.mixture import Mixture
from mahalo.moments.groups import Groups
from mahalo.moments.sums import Sums
from mahalo.rows import Rows, Table, add
from mahalo.rows.arrays import Indices, Mask, to_host
from mahalo.rows.labels import group_rows
from mahalo.sketch.sketch import FOLDS, Sketch
from mahalo.tasks.classify import ClassifierOptions
from mahalo.tasks.classify.evidence import Evidence, class_moments, draw_sample
from mahalo.tasks.fit import fit

NEIGHBOURS = 5
_NEIGHBOUR_ROWS = 10_000
_NEIGHBOUR_CELLS = 1 << 22


@dataclass(frozen=True)
class Validation:
    """The classifier of all rows, and `confusion[true, predicted]` of rows that were held out."""

    model: Mixture
    confusion: NDArray[np.int64]

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace() / self.confusion.sum())


def cross_validate(rows: Rows, options: ClassifierOptions) -> Validation:
    """Fit in one pass, and test in a second. Each fold makes its own choices."""
    rows = rows.repeatable()
    numbers = rows.schema.numbers(rows.width)
    gather = functools.partial(_gathered, options.sums, numbers)
    sample, *folds = rows.reduce(gather, lambda a, b: list(map(add, a, b)), numbered=True)
    whole = options.solve(Evidence(functools.reduce(add, folds), sample, rows.columns, numbers))
    model = whole.model
    place = {label: index for index, label in enumerate(model.labels.tolist())}
    # By label, as a fold may lack a rare class.
    options = replace(options, priors=dict(zip(place, model.shares, strict=True)))

    def fitted_without(fold: int) -> Mixture:
        groups = functools.reduce(add, folds[:fold] + folds[fold + 1 :])
        others = sample.take(_folds(sample.positions) != fold)
        # The sample of the other folds is whole if that of all is.
        others = replace(others, total=sample.total - len(sample.values) + len(others.values))
        if whole.classes.complete:  # A rare class may have no complete row outside this fold.
            groups = Groups({label: m for label, m in groups.members.items() if m.complete.rows})
        return options.solve(Evidence(groups, others, rows.columns, numbers), deferred=True).model

    with quietly():
        try:
            models = list(map(fitted_without, range(FOLDS)))
        except DataError as error:
            raise prefixed(
                "There are too few rows to cross-validate. With a fifth held out: ", error
            ) from None

    def confusion(table: Table) -> NDArray[np.int64]:
        counts = np.zeros((len(place), len(place)), np.int64)
        for tested, part in zip(models, _parts(table), strict=True):
            assert part.labels is not None
            places = np.array([place[label] for label in tested.labels.tolist()])
            predicted = places[to_host(tested._map(part, tested._assign))]
            for label, members in group_rows(part.labels):
                if label in place:
                    counts[place[label]] += np.bincount(predicted[members], minlength=len(place))
        return counts

    return Validation(model, rows.reduce(confusion, add, numbered=True))


def _gathered(kind: type[Sums], numbers: Indices, table: Table) -> list[Any]:
    """A sample of the rows, and then each fold's moments. Each of these adds."""
    table.refuse_infinity()
    return [draw_sample(table), *(class_moments(kind, numbers, part) for part in _parts(table))]


def _folds(positions: Indices) -> Indices:
    """Folds that are even within any run of rows, and so within classes that come in runs."""
    # A different sequence from the sample's, which would otherwise fall in one fold.
    return (positions * 2**0.5 % 1 * FOLDS).astype(np.intp)


def _parts(table: Table) -> list[Table]:
    folds = _folds(np.arange(table.start, table.start + table.count))
    return [table.take(folds == fold) for fold in range(FOLDS)]


def neighbour_accuracies(rows: Rows) -> dict[str, float]:
    """The accuracy of a vote among nearest rows, in each family and "within-class" coordinates."""
    sketch = Sketch.of(rows, min(_NEIGHBOUR_ROWS, _NEIGHBOUR_CELLS // rows.width))
    assert sketch.labels is not None
    codes, names = np.empty(len(sketch), np.intp), [*FAMILIES, "within-class"]
    for code, (label, members) in enumerate(group_rows(sketch.labels)):
        codes[members] = -1 if label is None else code
    sketch = sketch.take(usable := (codes >= 0) & ~np.isnan(sketch.values).any(axis=1))
    table, codes = Table(sketch.values, precision=sketch.precision), codes[usable]
    if len(codes) < 2 * FOLDS or len(np.unique(codes)) < 2:
        raise DataError("Accuracy needs at least two classes and ten complete, labelled rows.")

    def right(_: int, held_out: Mask) -> Mask:
        training, known, hits = table.take(~held_out), codes[~held_out], []
        for name in names:
            with quietly():
                gaussian = fit(training, name) if name in FAMILIES else fit(training, groups=known)
            tested = table.take(held_out)
            votes = known[gaussian.neighbors(tested, NEIGHBOURS, training, off_support="ignore")[1]]
            # Of labels with equally many votes, the nearest wins.
            winners = (votes[:, :, None] == votes[:, None, :]).sum(axis=2).argmax(axis=1)
            hits.append(votes[np.arange(len(votes)), winners] == codes[held_out])
        return np.transpose(hits)

    folds = codes.argsort(kind="stable").argsort() % FOLDS
    accuracies = np.average(cross_fit(right, folds), axis=0, weights=sketch.weights)
    return dict(zip(names, accuracies.tolist(), strict=True))
