"""Whether some rows are an error, or a tail or a subgroup that belongs to the table.

Likelihood cannot tell: every real table gains from more components. What errors have, and tails
lack, is a gap to the other rows. What they have, and subgroups lack, is that their sound cells are
like everyone's, so that the error fits them as well as a component of their own.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mahalo.fitting.errors.base import Error, log_ratios
from mahalo.fitting.errors.odd_cells import Code, FarGroup, WildCells
from mahalo.model.density import Density, Likelihoods
from mahalo.model.near_zero import USUAL_SQUARE
from mahalo.rows.arrays import Floats, Mask, any_in_row, median, observed_deviations
from mahalo.sketch.profile import MOST_UNEXPLAINED, Profile, is_code

# The `separation` that an error needs, by the nats a row that it gives up to a component of the
# rows' own. A familiar mechanism has no parameter to fit, so its fit counts for more.
_LOSSES, _NEEDED, _NEEDED_IF_FAMILIAR = (-1.5, 0.0, 3.0), (1.5, 2.0, 6.0), (0.8, 1.5, 7.0)
# Zeros for "missing" lie among the other rows, and need only so much if they give up nothing. More
# zeros than this share are values of their column.
_NEEDED_BY_ZEROS, _MOST_ZEROS = 0.3, 0.1
# An error is named if it gives up fewer nats a row than the first. One that only says which cells
# are odd may also give up this part of what it gains.
SLACK, _DESCRIPTIVE_SLACK = 0.5, 0.15
# A value that is undone may lie this part of its column's range beyond it.
_LEEWAY = 0.25
# Separation is measured with this share of the rows left nearer, and with noise in each column:
# its deviation times this, times the square of the errors' share.
_NEARER, _BLUR = 0.15, 2.5
# Wild cells shade into the table's own tail, so only those with this separation are set aside.
_EVIDENT = 5.0
# A group that lies beyond the range of most columns needs gaps that add up to this many ranges.
# A range leaves out one row in so many at each end, for the others and for the group.
_GAPS, _ONE_IN, _ONE_OF_THE_GROUP_IN = 0.45, 200, 10
# The evidence needed doubles at this share of the rows, and then grows with a high power, as
# flagging in bulk takes far more. Populations seldom lie beyond gaps, and are never diffuse
# or a copy of the others in a familiar unit.
_BULK, _BULK_BEYOND_GAPS, _DIFFUSE_BULK, _BULK_POWER = 0.12, 0.18, 0.33, 6
# No evidence makes errors of so many times that share: where values span many orders of
# magnitude, half of the rows lie far beyond the other half.
_MOST_BULKS = 2
MOST_IN_GROUPS = _MOST_BULKS * _BULK
# Of errors beyond that share, this part may have been missed.
_MISSED = 0.2
# Separation counts as it is where each row gains this many nats, times the root of the width. It
# counts e times less for this `displacement`, and never more than so many times less or more.
_USUAL_GAIN, _DISPLACED, _MOST_WEIGHT = 2.7, 0.25, 3.0
# Against the core, which flatters it, a proposal must gain so many nats a row.
_LEAST_GAIN_A_ROW = 1
# In a table of so many rows the evidence needed doubles, as few rows fall short of their
# own law's extent.
_FEW_ROWS = 30
# In one of so many the bulk counts twice, and far more below: a handful can lie apart by chance.
_FEW_ROWS_FOR_BULK, _FEW_ROWS_POWER = 200, 1.5
# Rows are those of some levels if both this share of them has those, and they fill as much of them.
_MOST_OF_A_LEVEL = 0.7
# The quantile of the other rows' scores that ends a span, and so marks the end of their tail.
_SPAN_END = 0.99
# The median of how far one random row's rank would seem from a half, by the normal approximation.
_CHANCE_SHIFT = 0.2
# Gaps count if over this share of the columns have one, as a tail leads out in only a few.
_GAPPED_COLUMNS = 0.6


def separation(scores: Floats, rows: Mask, others: Mask, share: float) -> float:
    """How far the rows' scores lie above the others' median, in spans from there to the others'
    99th percentile. This `share` of the rows may lie nearer."""
    own = np.sort(_spans(scores, others)[rows])
    return float(own[int(share * len(own))])


def _spans(scores: Floats, others: Mask) -> Floats:
    rest = np.sort(scores[others])
    # Of errors in bulk, some have been missed, and must not set the span.
    missed = _MISSED * max(1 - others.mean() - _BULK, 0)
    end = min(int((_SPAN_END - missed) * len(rest)), len(rest) - 2)
    middle, top = rest[len(rest) // 2], rest[end]
    return np.asarray((scores - middle) / (top - middle + 1))


def displacement(rows: Floats, others: Floats) -> float:
    """How far the rows' mean rank among the others is from a half, beyond chance, in the median
    column. An error spoils a column or two, while a subgroup differs in most."""
    shifts, ordered = np.zeros(rows.shape[1]), np.sort(others.T.copy())
    for column, (own, rest) in enumerate(zip(rows.T, ordered, strict=True)):
        own, rest = own[own == own], rest[rest == rest]
        if len(own) and len(rest):
            ranks = int((rest.searchsorted(own) + rest.searchsorted(own, "right")).sum()) / len(own)
            shifts[column] = abs(ranks / len(rest) - 1) / 2 - _CHANCE_SHIFT / len(own) ** 0.5
    return float(median(shifts))


def gaps(cells: Floats, rows: Mask, others: Mask, profile: Profile) -> float:
    """The empty gaps between a tight group and the others' range, summed over the columns as parts
    of that range; or 0 unless most columns have one."""
    if rows.sum() < 3 or cells.shape[1] < 2:
        return 0.0
    (low, high), (first, last) = (
        _ends(cells[others], _ONE_IN),
        _ends(cells[rows], _ONE_OF_THE_GROUP_IN),
    )
    empty = np.fmax(np.maximum(first - high, low - last) - profile.steps - (last - first), 0)
    if (empty > 0).mean() <= _GAPPED_COLUMNS:
        return 0.0
    return float((empty / (high - low + profile.scale / 100)).sum())


def _ends(cells: Floats, one_in: int) -> tuple[Floats, Floats]:
    ordered, counts = np.sort(cells, axis=0), (~np.isnan(cells)).sum(axis=0)
    each, skip = np.arange(len(counts)), counts // one_in
    return ordered[skip, each], ordered[counts - 1 - skip, each]


def _caution(bulk: float, count: int) -> float:
    """The factor on the evidence needed, in a table of so many rows."""
    chance = 1 + (_FEW_ROWS_FOR_BULK / count) ** _FEW_ROWS_POWER
    return float(1 + _FEW_ROWS / count + bulk**_BULK_POWER * chance)


def _is_zero(error: Error) -> bool:
    return isinstance(error, Code) and error.value == 0


@dataclass(frozen=True)
class Case:
    """An error that claims the rows `taken`, against a density of the `others`."""

    error: Error
    rows: Likelihoods
    taken: Mask
    others: Mask
    scores: Floats
    profile: Profile

    @property
    def stands_out(self) -> bool:
        """Whether a proposal parts its rows from the others, where the density is the core's."""
        return self._is_a_spike or self._apart > 1 or self._is_beyond_gaps

    def has_a_chance(self, gain: float) -> bool:
        """Whether a proposal that stands out, and gains so many nats there, is worth a fit."""
        error, size = self.error, int(self.taken.sum())
        if self._is_a_spike:
            return True
        if gain < _LEAST_GAIN_A_ROW * size:
            return False
        usual, least = (
            1 + (self.taken.mean() / bulk) ** _BULK_POWER / _MOST_WEIGHT
            for bulk in (_BULK, _DIFFUSE_BULK)
        )
        if self._apart > usual or self._is_beyond_gaps:
            return True
        may_be_many = error.diffuse or error.mechanism
        return bool(self._apart > least and may_be_many and self._loss < _LOSSES[-1])

    @property
    def _is_a_spike(self) -> bool:
        return self._is_stuck or (_is_zero(self.error) and bool(self.taken.mean() < _MOST_ZEROS))

    @property
    def _is_beyond_gaps(self) -> bool:
        return isinstance(self.error, FarGroup) and self._gaps > _GAPS

    @cached_property
    def _apart(self) -> float:
        return max(separation(self.scores, self.taken, self.others, 0.5), self._smallness)

    @property
    def is_glaring(self) -> bool:
        return separation(self.scores, self.taken, self.others, _NEARER) > _NEEDED[-1]

    def is_convincing(self, share: float) -> bool:
        """`share` of the table's rows would then be errors."""
        error, count, fits = self.error, len(self.taken), self._fits
        ladder = _NEEDED_IF_FAMILIAR if error.is_familiar else _NEEDED
        needed = float(np.exp(np.interp(self._loss, _LOSSES, np.log(ladder))))
        if self._loss < 0 and _is_zero(error) and share < _MOST_ZEROS:
            needed = _NEEDED_BY_ZEROS
        if self._is_stuck and (fits or self._is_written_as_a_code):
            return bool(self.taken.mean() < 0.5)
        copied = error.is_familiar and self.taken.sum() >= _FEW_ROWS
        bulk = _DIFFUSE_BULK if fits and (error.diffuse or copied) else _BULK
        if share > _MOST_BULKS * bulk:
            return False
        # Many rows that only break a thin relation of the others are a part of the table. So are
        # any that only leave a value which all the others have, such as 0, without being wild.
        tied = np.equal(*_ends(self.rows.cells[self.others], _ONE_IN))
        usual = observed_deviations(self.profile.tamed(self.rows.cells[self.others]))
        blurs = np.where(tied, self.profile.deviations, _BLUR * share**2 * usual)
        blurred = self.rows.density.blurred_scores(self.rows.points, blurs)
        apart = min(
            separation(each, self.taken, self.others, _NEARER) for each in (self.scores, blurred)
        )
        evidence = max(apart, self._smallness * fits) * self._weight
        if evidence > needed * _caution(share / bulk, count):
            return True
        return self._gaps > _GAPS * _caution(share / _BULK_BEYOND_GAPS, count)

    @property
    def evident(self) -> Mask:
        """Of the rows taken, those to set aside."""
        if not isinstance(self.error, WildCells):
            return self.taken
        return self.taken & (_spans(self.scores, self.others) > _EVIDENT)

    @property
    def deserves_its_name(self) -> bool:
        if self.error.mechanism:
            cells = self.rows.cells
            return self._fits and restores(self.error, cells[self.taken], cells[self.others])
        gain = float(median(log_ratios(self.error, self.rows)[self.taken]))
        return self._loss < SLACK + _DESCRIPTIVE_SLACK * gain

    def is_a_level(self, codes: Floats) -> bool:
        """Whether the rows are just those of some levels of a category, and so differ by right.

        One site can have the wrong unit or form, so a mechanism stands if it is a familiar one.
        """
        if (self.error.is_familiar and self._loss < 0) or self.taken.sum() < 3:
            return False
        for levels in np.nan_to_num(codes.T + 1).astype(np.intp):
            inside = np.bincount(levels, self.taken)
            filled = inside > _MOST_OF_A_LEVEL * np.bincount(levels)
            if inside[1:][filled[1:]].sum() > _MOST_OF_A_LEVEL * self.taken.sum():
                return True
        return False

    @property
    def _is_stuck(self) -> bool:
        """Whether the rows all have one wild value."""
        if not isinstance(error := self.error, Code):
            return False
        low, high = self.profile.fences[:, error.column]
        return not low <= error.value <= high

    @property
    def _is_written_as_a_code(self) -> bool:
        error, least = self.error, self.profile.quantiles[0]
        return isinstance(error, Code) and is_code(error.value, least[error.column])

    @property
    def _fits(self) -> bool:
        return self._loss <= SLACK * (self.error.mechanism or isinstance(self.error, Code))

    @property
    def _weight(self) -> float:
        """More where nearly every row gains much by the error; less where most columns differ."""
        cells, gains = self.rows.cells, np.sort(log_ratios(self.error, self.rows)[self.taken])
        gain = max(gains[int(_NEARER * len(gains))], 0) / (_USUAL_GAIN * cells.shape[1] ** 0.5)
        weight = gain**2 * np.exp(-displacement(cells[self.taken], cells[self.others]) / _DISPLACED)
        return float(np.clip(weight, 1 / _MOST_WEIGHT, _MOST_WEIGHT))

    @cached_property
    def _gaps(self) -> float:
        return gaps(self.rows.cells, self.taken, self.others, self.profile)

    @property
    def _smallness(self) -> float:
        """As `separation`, for cells that are too near 0."""
        squares = np.sort(self.rows.density.smallness(self.rows.cells[self.taken]))
        return float(squares[int(_NEARER * len(squares))] - USUAL_SQUARE) / (2 * USUAL_SQUARE)

    @cached_property
    def _loss(self) -> float:
        return loss(self.error, self.rows.density, self.rows.cells[self.taken], self.profile)


def restores(error: Error, cells: Floats, clean: Floats) -> bool:
    """Whether undoing the error, if it can be undone, brings most rows into the clean range."""
    if (undone := error.undo(cells)) is None:
        return True
    undone, clean = undone[:, error.columns], clean[:, error.columns]
    low, high = np.fmin.reduce(clean), np.fmax.reduce(clean)
    outside = np.maximum(low - undone, undone - high) > _LEEWAY * (high - low)
    return bool(outside.any(axis=1).mean() < 0.5)


def loss(error: Error, density: Density, cells: Floats, profile: Profile) -> float:
    """The nats a row by which a component of the rows' own, without each in turn, fits better."""
    if isinstance(error, FarGroup):
        return np.inf
    if len(cells) < 3:
        return 0.0
    # A wild cell would widen their own component, until any error seemed to fit as well.
    if len(cells) >= _FEW_ROWS and (wild := profile.wild(cells)).any():
        wild = any_in_row(wild & Profile.of(cells, most_wild=MOST_UNEXPLAINED).wild(cells))
        cells = cells[~wild] if wild.mean() < 2 * MOST_UNEXPLAINED else cells
    own = Likelihoods(density, cells)
    logs, used = error.log_density(own), np.ones(cells.shape[1], bool)
    if isinstance(error, Code):  # A spike beats any density, so only the other cells count.
        logs, used[error.column] = logs + np.log(error.step), False
    return float(_held_out(own, used) - logs.sum()) / len(cells) if used.any() else 0.0


def _held_out(rows: Likelihoods, columns: Mask) -> float:
    """The log-likelihood of some columns in a Student component of the rows, each left out."""
    density = rows.density
    points, missing = rows.points[:, columns], np.isnan(rows.points[:, columns])
    (count, width), seen = points.shape, np.maximum((~missing).sum(axis=0), 1)
    steps = np.nan_to_num(points - np.nansum(points, axis=0) / seen)
    shared = np.tensordot(density.components.shares, density.stack.covariances, 1)
    likelihoods = []
    for prior in (width / 2 + 1, 2 * width):
        scatter = steps.T @ steps + prior * shared[np.ix_(columns, columns)]
        root = np.linalg.cholesky(scatter + np.diag(1e-12 * scatter.diagonal()))
        leverage = (np.linalg.solve(root, steps.T) ** 2).sum(axis=0) * count / (count - 1)
        rest, freedom = np.maximum(1 - leverage, 1e-9), count - 2 + prior
        log_dets = 2 * np.log(root.diagonal()).sum() + np.log(rest)
        log_dets += width * np.log(count / (count - 1) / freedom)
        shares = 1 - missing.mean(axis=1)
        logs = rows.law.log_density(
            leverage / rest * freedom, width * shares, -log_dets * shares / 2
        )
        likelihoods.append(float(logs.sum()))
    return max(likelihoods) + float(density.log_slopes(rows.cells)[:, columns].sum())
