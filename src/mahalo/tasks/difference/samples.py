"""The tables to compare: their common columns and levels, a sample of each, and its sums."""

import functools
from dataclasses import dataclass, field

import numpy as np

from mahalo.display import counted
from mahalo.errors import DataError, about, name_columns, warn
from mahalo.model.findings import Finding
from mahalo.moments.accumulation import accumulate
from mahalo.moments.groups import Groups
from mahalo.moments.statistics import Statistics
from mahalo.moments.sums import PairSums
from mahalo.rows import Rows, Table, add
from mahalo.rows.arrays import EPSILON, Floats
from mahalo.rows.columns import Columns
from mahalo.rows.labels import Label, group_rows, in_order
from mahalo.rows.sampling import Sample, spread_evenly
from mahalo.rows.schema import Schema
from mahalo.rows.sources import selected_rows
from mahalo.rows.sources.categories import as_mixed_rows, with_common_levels
from mahalo.rows.sources.selection import Selection
from mahalo.rows.sources.view import selected
from mahalo.rows.types import ColumnChoice, Data, PerRow
from mahalo.tasks.difference.scores import Pooled

MOST_COMPARED = 100
_SAMPLED_CELLS, _FEWEST_SAMPLED, _MOST_SAMPLED = 1 << 20, 1000, 50_000
# Larger samples are dealt into about so many units, of which the smallest group gets at least some.
_UNITS, _FEWEST_UNITS = 1024, 32


@dataclass(frozen=True, eq=False)
class Samples:
    """For each group: its label, a sample of its rows, and the count of all.

    `statistics` are those of all rows' numbers, and None where the samples are the whole.
    """

    labels: list[Label]
    values: list[Floats]
    counts: list[int]
    statistics: list[Statistics] | None
    precision: Floats
    columns: tuple[str, ...] | None
    schema: Schema
    unmatched: list[Finding] = field(default_factory=list)

    @classmethod
    def of_tables(cls, first: Data, second: Data, categories: ColumnChoice | None) -> "Samples":
        subjects, sides = ("The first table", "The second table"), []
        for subject, data in zip(subjects, (first, second), strict=True):
            with about(subject):
                sides.append(selected_rows(data, Selection(mixed=True)))
        sides, unmatched = _common_columns(*sides)
        before, sides = sides, with_common_levels(sides, categories)
        unmatched += _changed_types(before[0], before[1], sides[0].columns or ())
        parts = []
        for subject, rows in zip(subjects, sides, strict=True):
            with about(subject):
                parts.append(_Gathered.of(rows, _sample_size(rows.width), by_label=False))
                if not parts[-1].sample.total:
                    raise DataError("There are no rows.")
        samples = [part.sample for part in parts]
        whole = all(sample.total == len(sample.values) for sample in samples)
        return cls(
            [0, 1],
            [sample.values for sample in samples],
            [sample.total for sample in samples],
            None if whole else [part.statistics(None) for part in parts],
            np.maximum(*(sample.precision for sample in samples)),
            sides[0].columns or sides[1].columns,
            sides[0].schema,
            unmatched,
        )

    @classmethod
    def of_groups(cls, data: Data, by: PerRow, categories: ColumnChoice | None) -> "Samples":
        rows = as_mixed_rows(data, categories, labels=by)
        gathered = _Gathered.of(rows, 2 * _sample_size(rows.width), by_label=True)
        sample = gathered.sample
        assert sample.labels is not None
        members = dict(group_rows(sample.labels))
        labels = in_order(members.keys() - {None})
        if len(labels) < 2:
            raise DataError(f"There must be two groups or more to compare, not {len(labels)}.")
        whole = sample.total == len(sample.values)
        counts = {
            label: len(own) if whole else round(gathered.statistics(label).total)
            for label, own in members.items()
        }
        if None in counts:
            warn(f"Left out {counted(counts[None], 'row')} with no label.")
        return cls(
            labels,
            [sample.values[members[label]] for label in labels],
            [counts[label] for label in labels],
            None if whole else [gathered.statistics(label) for label in labels],
            sample.precision,
            rows.columns,
            rows.schema,
        )

    @property
    def names(self) -> tuple[str | int, ...]:
        return self.columns or tuple(range(len(self.precision)))

    def pooled(self) -> Pooled:
        """A group that is far larger than the others is thinned, as its rows add little."""
        sizes = [len(values) for values in self.values]
        size = max(min(-(-sum(sizes) // _UNITS), min(sizes) // _FEWEST_UNITS), 1)
        most = size * max(2 * _UNITS // len(sizes), _FEWEST_UNITS)
        parts = [
            part[spread_evenly(np.arange(len(part))).argsort()[:most]] if len(part) > most else part
            for part in self.values
        ]
        if (single := self.precision > EPSILON).any():
            # A float32 0.1 must tie with the other table's float64 one.
            parts = [np.where(single, part.astype(np.float32), part) for part in parts]
        return Pooled(parts, self.schema, size)

    def mean_differences(self) -> Floats | None:
        """For each column and group, the t of all its rows against the other groups' rows.

        The largest of the groups' variances serves for all, so that t is not too large by skew.
        """
        if self.statistics is None or min(self.counts) < _FEWEST_SAMPLED:
            return None
        sums = [statistics.observed for statistics in self.statistics]
        counts = np.array([np.broadcast_to(part.count, part.mean.shape) for part in sums])
        means = np.array([part.mean - sums[0].mean for part in sums])
        rest = counts.sum(axis=0) - counts
        # Rounding may differ between the tables' types, and is no change.
        noise = sums[0].rounding(self.precision) * 4
        with np.errstate(all="ignore"):
            steps = means - ((counts * means).sum(axis=0) - counts * means) / rest
            variances = np.max([part.variances for part in sums], axis=0) * (1 / counts + 1 / rest)
            t = np.maximum(np.abs(steps) - noise, 0) / np.sqrt(variances)
        usable = np.isfinite(t) & (np.minimum(counts, rest) >= _FEWEST_SAMPLED)
        usable[:, self.schema.categories] = False
        return np.where(usable, t, 0.0).T


def _sample_size(width: int) -> int:
    return min(max(_SAMPLED_CELLS // width, _FEWEST_SAMPLED), _MOST_SAMPLED)


@dataclass(frozen=True)
class _Gathered:
    """What one pass leaves. Sums are left for later while the sample holds every row."""

    sample: Sample
    groups: Groups | None

    @classmethod
    def of(cls, rows: Rows, size: int, by_label: bool) -> "_Gathered":
        PairSums.refuse_too_wide(rows.width)
        return rows.reduce(functools.partial(cls._of_table, size, by_label), add, numbered=True)

    @classmethod
    def _of_table(cls, size: int, by_label: bool, table: Table) -> "_Gathered":
        table = table if by_label else table.with_labels(None)
        sample = Sample.draw(table, size, by_label)
        _refuse_too_many(sample)
        return cls(sample, None if len(sample.values) == table.count else _sums(table))

    def __add__(self, other: "_Gathered") -> "_Gathered":
        _refuse_too_many(sample := self.sample + other.sample)
        whole = len(sample.values) == sample.total
        return _Gathered(sample, None if whole else self._groups + other._groups)

    @functools.cached_property
    def _groups(self) -> Groups:
        return self.groups or _sums(self.sample.table())

    def statistics(self, label: Label) -> Statistics:
        return self._groups.members[label]


def _sums(table: Table) -> Groups:
    """Categories' codes are summed too, but as zeros, so that their gaps cost no rows."""
    table = table.with_columns(None)
    if table.schema:
        cells = [table.column(column) for column in range(table.width)]
        for column in table.schema.levels:
            cells[column] = np.zeros(table.count)
        table = Table(Columns(cells), labels=table.labels, precision=table.precision)
    if table.labels is None:
        return Groups({None: accumulate(PairSums, table)})
    return Groups.of_table(PairSums, table)


def _refuse_too_many(sample: Sample) -> None:
    if sample.labels is not None and len(group_rows(sample.labels)) > MOST_COMPARED + 1:
        raise DataError(
            f"There are over {MOST_COMPARED} groups, which is the most that can be compared. "
            "Check that the labels name groups and not measurements."
        )


def _common_columns(first: Rows, second: Rows) -> tuple[list[Rows], list[Finding]]:
    """Both tables with the same columns, and a finding for each column that only one has."""
    old, new = first.columns, second.columns
    if old is None or new is None or old == new:
        if first.width != second.width:
            raise DataError(
                f"The first table has {counted(first.width, 'column')}, and the second "
                f"{second.width:,}. Without names, columns are matched by their places."
            )
        return [first, second], []
    # A header may have been typed again, in another case.
    known = set(old)
    spare = {_folded(name): index for index, name in enumerate(new) if name not in known}
    place = {name: index for index, name in enumerate(new) if name in known}
    for name in old:
        if name not in place and _folded(name) in spare:
            place[name] = spare.pop(_folded(name))
    if not (kept := [index for index, name in enumerate(old) if name in place]):
        raise DataError(
            f"The tables share no column. The first has {name_columns(range(len(old)), old)}, "
            f"and the second {name_columns(range(len(new)), new)}."
        )
    places = np.array([place[old[index]] for index in kept])
    findings = [Finding("lost column", (name,)) for name in old if name not in place]
    findings += [Finding("new column", (new[j],)) for j in np.setdiff1d(range(len(new)), places)]
    return [selected(first, np.array(kept)), selected(second, places)], findings


def _folded(name: str) -> str:
    return name.strip().casefold()


def _changed_types(first: Rows, second: Rows, kept: tuple[str, ...]) -> list[Finding]:
    """The columns that were left out, as they hold numbers in one table and text in the other."""
    names = first.columns or ()
    return [
        Finding(
            "type",
            (names[column],),
            0,
            {"before": "text" if column in first.schema.levels else "numbers"},
        )
        for column in sorted(first.schema.levels.keys() ^ second.schema.levels.keys())
        if names and names[column] not in kept
    ]
