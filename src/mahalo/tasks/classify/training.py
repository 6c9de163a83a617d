"""From the evidence of one pass to what the classes are fitted to: moments, and tame rows."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mahalo.covariance import DIAGONAL, Family
from mahalo.covariance.holes import Holes
from mahalo.errors import DataError, Remedy
from mahalo.fitting.estimate.adequacy import check_cells, check_loss
from mahalo.fitting.mixtures import Design, Start, improve
from mahalo.model.conditionals import Conditionals
from mahalo.model.encoding import Encoding
from mahalo.model.indicators import INDICATOR_RIDGE, Indicators
from mahalo.rows import add
from mahalo.rows.arrays import Floats, Labels
from mahalo.rows.labels import Label, group_rows, label_array
from mahalo.rows.sampling import Sample, spread_evenly
from mahalo.rows.sources.categories import as_mixed_rows
from mahalo.rows.types import ColumnChoice
from mahalo.sketch import Sketch
from mahalo.sketch.profile import FEW_VALUES, RIDGE
from mahalo.sketch.sketch import PROFILED_ROWS
from mahalo.tasks.classify.evidence import Evidence
from mahalo.tasks.classify.frame import Frame, encoded
from mahalo.tasks.classify.parts import PLAIN, ClassParts, Shrinkage, labels_of
from mahalo.tasks.classify.wild import tamed

# Missing cells are drawn from a covariance that EM fits to so many cells, or 3d rows.
_FILLING_CELLS = 1 << 15


@dataclass(frozen=True)
class Classes:
    """The classes' labels, their rows, and how many of those were dropped for missing cells.

    That is none, unless the fit takes only `complete` rows.
    """

    labels: Labels
    sizes: Floats
    dropped: Floats
    rows_per_weight: float
    complete: bool

    @classmethod
    def of(cls, evidence: Evidence, complete: bool) -> "Classes":
        members, given = evidence.groups.labelled().members, evidence.groups.members
        if len(names := list(members)) < 2:
            raise DataError(f"The rows hold only one class, {names[0]!r}. It takes two or more.")
        assert evidence.sample.labels is not None
        labels = label_array(names, evidence.sample.labels.dtype)
        sizes, whole = np.array([(each.total, each.complete.rows) for each in members.values()]).T
        factor = sizes[0] / given[names[0]].total
        return cls(labels, sizes, (sizes - whole) * complete, factor, complete)

    def numbered(self, sample: Sample) -> Sample:
        """The rows that take part, labelled by the number of their class."""
        assert sample.labels is not None and sample.weights is not None
        places: dict[Label, int] = {label: i for i, label in enumerate(self.labels.tolist())}
        numbers = np.full(len(sample.values), -1)
        for label, rows in group_rows(sample.labels):
            numbers[rows] = places.get(label, -1)
        numbers[np.isnan(sample.values).any(axis=1) & self.complete] = -1
        sample = replace(sample, labels=numbers, weights=sample.weights * self.rows_per_weight)
        return sample.take(numbers >= 0) if numbers.min(initial=0) < 0 else sample


@dataclass(frozen=True)
class Training:
    """`rows` are the tame sampled ones as they came, labelled by their component among the `parts`.

    `points` are the same in the `frame`, with their missing cells drawn. Both are made on demand.
    """

    classes: Classes
    encoding: Encoding | None
    frame: Frame
    fences: Floats | None
    parts: ClassParts
    rows: Callable[[], Sketch]
    points: Callable[[], Sketch]


def prepare(
    evidence: Evidence,
    family: Family,
    ddof: float,
    given: Shrinkage | None,
    missing: str | None,
    categories: ColumnChoice | None,
) -> Training:
    """A plain fit is the textbook's: it keeps wild rows, and its covariances take complete ones.

    The moments of all rows are used where they can be, and otherwise those of the sampled rows.
    """
    (sample, columns), plain = _with_levels(evidence, categories), given in PLAIN
    kind, whole = family.sums, sample.total == len(sample.values)
    mixed = bool(sample.schema) or sample.values.shape[1] != len(evidence.numbers)
    classes = Classes.of(evidence, missing == "drop" or (plain and kind.outer and not mixed))
    members = [evidence.groups.members[label] for label in classes.labels.tolist()]
    if gaps := len(evidence.numbers) > 0 and any(each.incomplete for each in members):
        check_cells(total := functools.reduce(add, members).scaled(classes.rows_per_weight))
        if classes.complete:
            check_loss(total, missing == "drop")
    sums = (each.complete if classes.complete else each.sums(kind) for each in members)
    moments = [] if mixed else [each * classes.rows_per_weight for each in sums]
    owners, fences = np.arange(len(members)), None
    rows = functools.cache(lambda: _with_chance_copies(Sketch.of_sample(classes.numbered(sample))))
    if not plain and (sampled := np.bincount(labels_of(rows()), rows().weights, len(owners))).all():
        # Incomplete rows can take part only through the sample.
        if gaps and (whole or any(s.rows < n for s, n in zip(moments, sampled, strict=False))):
            moments = []
        tame, owners, fences, any_wild = tamed(rows(), columns, [] if whole else moments, whole)
        moments = [] if any_wild else moments
        if moments and gaps and kind.outer:
            tame = tame.take(~tame.table().incomplete())
        rows = functools.cache(lambda: tame)
    sizes = [s.rows for s in moments] or np.bincount(labels_of(rows()), None, len(owners))
    if not np.all(sizes):
        raise DataError(
            f"Class {classes.labels.tolist()[owners[np.argmin(sizes)]]!r} has no "
            f"{'complete row' if classes.complete else 'row with a cell'}.",
            Remedy("leave out the columns that it lacks"),
        )

    encoding, floor = None, np.zeros(sample.values.shape[1] - len(sample.schema.levels))
    if sample.schema:
        indicators = Indicators.of(rows().table(), rows().order)
        encoding = Encoding(columns, len(sample.precision), sample.schema, indicators)
        columns, floor = encoding.names, np.append(floor, np.full(len(indicators), INDICATOR_RIDGE))
    if not len(floor):
        raise DataError("No column has two common levels, so nothing tells the classes apart.")
    points = functools.cache(lambda: completed(encoded(rows(), encoding), family, floor))
    precision = sample.precision if moments else points().precision
    parts = ClassParts(family, ddof, [], owners, floor, floor, precision)
    parts = parts.with_members(moments, owners) if moments else parts.refitted(points(), owners)
    frame = Frame.of(parts, columns, None if plain else points().order)
    parts = parts.only_pooled() if (given.pooled == 1 if given else parts.must_pool) else parts
    parts = parts.in_columns(frame.support.kept)
    framed = functools.cache(lambda: frame.kept(points()))
    return Training(classes, encoding, frame, fences, parts, rows, framed)


def completed(points: Sketch, family: Family, floor: Floats) -> Sketch:
    """With a draw in each missing cell, given the row's other cells and its component.

    A best guess would make the components too tight, and held-out rows too easy.
    """
    if not (missing := np.isnan(points.values)).any():
        return points
    owners, labels = np.unique(labels_of(points), return_inverse=True)
    alone = ClassParts(DIAGONAL, 0, [], owners, floor, floor, points.precision)
    alone, order = alone.refitted(points, owners), points.order
    centres, scale = alone.means[labels], np.sqrt(alone.target)
    steps = ((points.values - centres) / np.where(scale > 0, scale, 1))[:, order]
    rounding = np.where(floor > 0, floor / alone.target, RIDGE)[order]
    design = Design(rounding, prior_rows=len(order), family=family)
    some = max(_FILLING_CELLS // len(order), 3 * len(order))
    start = Start(np.ones((1, len(steps[:some]))))
    within = improve(steps[:some], points.weights[:some], start, design, 1).gaussians
    noise, whitener = np.random.default_rng(0).normal(size=steps.shape), within.whiteners[0]
    noise = noise @ np.linalg.inv(whitener).T if family.sums.outer else noise / whitener
    # What a draw's own cells leave unexplained is a draw of what the row's leave.
    steps = noise + Conditionals(within, steps - noise, Holes(np.isnan(steps))).completed(0)
    varying = np.fmax.reduce(points.values) > np.fmin.reduce(points.values)
    drawn = centres + steps[:, order.argsort()] * scale * varying  # A constant stays one.
    return replace(points, values=np.where(missing, drawn, points.values))


def _with_chance_copies(rows: Sketch) -> Sketch:
    """Where every column has few values, equal rows are no copies, and are held out one by one."""
    numbers = rows.schema.numbers(len(rows.order))
    if rows.weights.max(initial=0) < 2 or (rows.profile.levels[numbers] > FEW_VALUES).any():
        return rows
    counts = np.maximum(rows.weights / max(rows.weights.sum() / PROFILED_ROWS, 1), 1).astype(int)
    each = np.repeat(np.arange(len(rows)), counts)
    rows = replace(rows, weights=rows.weights / counts, copies=-(-rows.copies // counts))
    return rows.take(each[spread_evenly(np.arange(len(each))).argsort()])


def _with_levels(
    evidence: Evidence, categories: ColumnChoice | None
) -> tuple[Sample, tuple[str, ...] | None]:
    """The sample and its columns, with categories as codes and without identifiers."""
    sample = evidence.sample
    if not sample.schema and categories is None:
        return sample, evidence.columns
    table = as_mixed_rows(sample.table(evidence.columns), categories).reduce(lambda t: t, add)
    if table.width < sample.values.shape[1] and not table.columns:
        raise DataError("A column that categories names has too many levels. Leave it out.")
    values, precision = np.asarray(table.to_host()), table.precision
    return replace(sample, values=values, precision=precision, schema=table.schema), table.columns
