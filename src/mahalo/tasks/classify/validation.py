"""Cross-validated accuracy: of the classifier, and of nearest neighbours after each rescaling."""

import functools
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mahalo.covariance import FAMILIES
from mahalo.errors import DataError, prefixed, quietly
from mahalo.model.mixture import Mixture
from mahalo.moments.groups import Groups
from mahalo.moments.sums import Sums
from mahalo.rows import Rows, Table, add
from mahalo.rows.arrays import Indices, to_host
from mahalo.rows.labels import group_rows
from mahalo.rows.sampling import Sample
from mahalo.tasks.classify import ClassifierOptions
from mahalo.tasks.classify.evidence import Evidence, draw_sample
from mahalo.tasks.fit import fit

FOLDS = 5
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


@dataclass(frozen=True)
class _Folded:
    folds: list[Groups]
    sample: Sample

    @classmethod
    def of_table(cls, kind: type[Sums], table: Table) -> "_Folded":
        table.refuse_infinity()
        return cls([Groups.of_table(kind, part) for part in _parts(table)], draw_sample(table))

    def __add__(self, other: "_Folded") -> "_Folded":
        return _Folded(list(map(add, self.folds, other.folds)), self.sample + other.sample)

    def without(self, fold: int | None) -> Evidence:
        groups = functools.reduce(add, (g for i, g in enumerate(self.folds) if i != fold))
        if fold is not None:
            # A rare class may have no complete row outside this fold.
            groups = Groups(
                {
                    label: m
                    for label, m in groups.members.items()
                    if (m.complete.rows if m.complete.outer else m.total)
                }
            )
        return Evidence(groups, self.sample.take(_folds(self.sample.positions) != fold))


def cross_validate(rows: Rows, options: ClassifierOptions) -> Validation:
    """Fit in one pass, and test in a second. Each fold makes its own choices."""
    rows = rows.repeatable()
    gather = functools.partial(_Folded.of_table, options.sums)
    folded = rows.reduce(gather, add, numbered=True)
    model = options.solve(folded.without(None)).model
    place = {label: index for index, label in enumerate(model.labels.tolist())}
    # By label, as a fold may lack a rare class.
    options = replace(options, priors=dict(zip(place, model.shares, strict=True)))
    with quietly():
        try:
            models = [options.solve(folded.without(i), deferred=True).model for i in range(FOLDS)]
        except DataError as error:
            raise prefixed(
                "There are too few rows to cross-validate. With a fifth held out: ", error
            ) from None

    def confusion(table: Table) -> NDArray[np.int64]:
        counts = np.zeros((len(place), len(place)), np.int64)
        for tested, part in zip(models, _parts(table), strict=True):
            assert part.labels is not None
            places = np.array([place[label] for label in tested.labels.tolist()])
            predicted = places[to_host(tested._assign(part))]
            for label, members in group_rows(part.labels):
                if label in place:
                    counts[place[label]] += np.bincount(predicted[members], minlength=len(place))
        return counts

    return Validation(model, rows.reduce(confusion, add, numbered=True))


def _folds(positions: Indices) -> Indices:
    """Folds that are even within any run of rows, and so within classes that come in runs."""
    # A different sequence from the sample's, which would otherwise fall in one fold.
    return (positions * 2**0.5 % 1 * FOLDS).astype(np.intp)


def _parts(table: Table) -> list[Table]:
    folds = _folds(np.arange(table.start, table.start + table.count))
    return [table.take(folds == fold) for fold in range(FOLDS)]


def neighbour_accuracies(rows: Rows) -> dict[str, float]:
    """The accuracy of a vote among nearest rows, in each family and "within-class" coordinates."""
    sample = Sample.of(rows, min(_NEIGHBOUR_ROWS, _NEIGHBOUR_CELLS // rows.width))
    assert sample.labels is not None
    codes, folds = np.full((2, len(sample.values)), -1)
    complete, dealt = ~Table(sample.values).incomplete(), 0
    rng = np.random.default_rng(0)
    for code, (label, members) in enumerate(group_rows(sample.labels)):
        members = rng.permutation(members[complete[members] & (label is not None)])
        codes[members], folds[members] = code, (dealt + np.arange(len(members))) % FOLDS
        dealt += len(members)
    if dealt < 2 * FOLDS or len(np.unique(codes[codes >= 0])) < 2:
        raise DataError("Accuracy needs at least two classes and ten complete, labelled rows.")
    table = Table(sample.values, precision=sample.precision)
    right = dict.fromkeys([*FAMILIES, "within-class"], 0)
    for fold in range(FOLDS):
        known, tested = (folds >= 0) & (folds != fold), folds == fold
        training, testing = table.take(known), table.take(tested)
        for name in right:
            with quietly():
                within = name not in FAMILIES
                gaussian = fit(training, groups=codes[known]) if within else fit(training, name)
            nearest = gaussian.neighbors(testing, NEIGHBOURS, training, off_support="ignore")[1]
            votes = codes[known][nearest]
            # Of labels with equally many votes, the nearest wins.
            winners = (votes[:, :, None] == votes[:, None, :]).sum(axis=2).argmax(axis=1)
            right[name] += int((votes[np.arange(len(votes)), winners] == codes[tested]).sum())
    return {name: count / dealt for name, count in right.items()}
