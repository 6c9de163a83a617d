"""Scores of the pooled rows, whose means differ between the tables if a column has changed.

No score knows which table a row came from. So their sums over one table have an exact permutation
law, whatever was fitted to make them.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import special

from mahalo.model.indicators import Indicators
from mahalo.rows import Table, threads
from mahalo.rows.arrays import AnyArray, Floats, Indices, Mask
from mahalo.rows.schema import Schema

Singles = NDArray[np.float32]

# Each score, with the prior weight of the change that it sees. A weight moves only the power.
OWN = {
    "rank": 1.0,
    "value": 0.3,
    "spread": 1.0,
    "low 2.5%": 1.0,
    "low 5%": 0.5,
    "low 12%": 0.2,
    "high 2.5%": 1.0,
    "high 5%": 0.5,
    "high 12%": 0.2,
    "ties": 0.7,
    "commonest": 0.5,
    "next commonest": 0.2,
    "spike": 1.0,
    **{f"middle {place}": 0.15 for place in range(5)},
    "missing": 1.0,
}
GIVEN_OTHERS = {
    "rank residual": 1.0,
    "rank scatter": 1.0,
    "slope": 1.5,
    "rank above": 0.3,
    "rank below": 0.3,
    "value residual": 0.7,
    "value scatter": 0.5,
    "value above": 0.3,
    "value below": 0.3,
}
OF_TIES = ("ties", "commonest", "next commonest", "spike")
KINDS = (*OWN, *GIVEN_OTHERS, "level")
_WEIGHTS = np.array([*OWN.values(), *GIVEN_OTHERS.values(), 1.0])
_SLOT = {kind: slot for slot, kind in enumerate(KINDS)}
# What a column's own scores weigh together. A category's levels share as much.
_CATEGORY_WEIGHT = sum(OWN.values()) / 2
_TAILS = np.array([0.025, 0.05, 0.12], np.float32)[:, None, None]
_MIDDLES = np.linspace(0.2, 0.8, 5, dtype=np.float32)[:, None, None]
# A residual is far from about this many times the mean size.
_FAR = 2.4
_OVERLAP_BY_CHANCE = 1e-3
_CHUNK_CELLS = 1 << 17


@dataclass(frozen=True, eq=False)
class Scores:
    """`values` has a standardised row for each score, and a column for each unit of rows.

    Each score has one of the table's `columns`, a place in `KINDS`, and a prior weight.
    """

    values: Singles
    columns: Indices
    kinds: Indices
    weights: Floats

    def of_kind(self, *kinds: str) -> Mask:
        chosen = np.zeros(len(KINDS), bool)
        chosen[[_SLOT[kind] for kind in kinds]] = True
        return chosen[self.kinds]


class Pooled:
    """The rows of all tables, dealt into units that a permutation keeps whole.

    A unit is one row, or as many random rows of one table as `size` says. The order of the input's
    rows and columns plays no part. `groups` says which table each unit belongs to.
    """

    def __init__(self, parts: list[Floats], schema: Schema, size: int) -> None:
        cells = np.ascontiguousarray(np.concatenate(parts).T)
        (self.width, self._count), self._schema, self._size = cells.shape, schema, size
        self._numbers = schema.numbers(self.width)
        ranked = threads.run(_ranked, self._chunks(cells))
        shares, ties, spikes, values = map(np.concatenate, zip(*ranked, strict=True))
        counts = [len(part) for part in parts]
        groups = np.repeat(np.arange(len(parts)), counts)
        # The hash of a row's ranks is the same for its copies, in any order of the columns.
        hashes = shares.view(np.uint32).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        hashes = (hashes ^ (hashes >> np.uint64(29))).sum(axis=0)
        order = hashes.argsort()
        ordered = hashes[order]
        self._copies = np.searchsorted(ordered, ordered, "right") - np.searchsorted(
            ordered, ordered
        )
        self.overlap = _overlap(self._copies, groups[order])
        """Whether the tables hold some of the very same rows, whose ties then say nothing."""
        if self.overlap:
            self._copies = np.ones_like(self._copies)
        if size > 1:
            shuffle = np.random.default_rng(0).permutation(len(order))
            shuffle = shuffle[groups[order[shuffle]].argsort(kind="stable")]
            order, self._copies = order[shuffle], self._copies[shuffle]
        firsts = np.cumsum([0, *counts])
        self._starts = np.concatenate(
            [np.arange(firsts[i], firsts[i + 1], size) for i in range(len(parts))]
        )
        self.groups = groups[order[self._starts]]
        self._shares, self._ties, self._spikes, self._values = (
            part.take(order, axis=1) for part in (shares, ties, spikes, values)
        )
        self._missing: Mask = np.isnan(self._values)
        self._ranks = _standard(special.ndtri(self._shares), self._missing)
        self._codes = cells[schema.categories].take(order, axis=1)
        self._values = _standard(self._values, self._missing)

    def own(self) -> Scores:
        """The scores of each column by itself."""
        parts = threads.run(self._of_numbers, self._chunks(self._numbers))
        parts += map(self._of_category, self._schema.categories, self._codes)
        return _joined(parts)

    def given_others(self, kept: Indices) -> Scores:
        """The scores of how each of some columns relates to the rest of them."""
        numbers, (indicators, owners) = np.intersect1d(kept, self._numbers, True), self._indicators
        chosen = (owners[:, None] == kept).any(axis=1)
        indicators, owners, count = indicators[chosen], owners[chosen], len(numbers)
        ranks = np.concatenate([self._ranks[numbers], indicators])
        by_rank, precision = _pulls(ranks)
        by_value = _pulls(np.concatenate([self._values[numbers], indicators]))[0]
        by_rank[:count] /= precision.diagonal()[:count, None]

        def of_numbers(some: Indices) -> Scores:
            residuals = np.array([by_rank[some], by_value[some]], np.float32)
            return self._of_residuals(numbers[some], residuals)

        parts = threads.run(of_numbers, self._chunks(np.arange(count)))
        for column in np.unique(owners) if len(owners) else ():
            own = count + np.flatnonzero(owners == column)
            residuals = np.linalg.solve(precision[np.ix_(own, own)], by_rank[own])
            squares = (residuals * residuals).sum(axis=0)
            scatter = np.log(squares + squares.mean() + 1e-30)
            rows = np.array([scatter, (residuals * (ranks[own] - residuals)).sum(axis=0)])
            kinds = np.array([_SLOT["rank scatter"], _SLOT["slope"]])
            _fill(rows, self._missing[int(column)])
            parts.append(self._scores(rows, np.full(2, column), kinds, 2.0))
        return _joined(parts)

    def copies(self) -> Singles:
        """The standardised score of rows that occur more than once, if any do."""
        rows, unused = np.log(self._copies, dtype=np.float32)[None], np.zeros(1, np.intp)
        return self._scores(rows, unused, unused).values

    def _of_numbers(self, columns: Indices) -> Scores:
        shares, ties, spikes = self._shares[columns], self._ties[columns], self._spikes[columns]
        ranks, missing = self._ranks[columns], self._missing[columns]
        rows = np.empty((len(OWN), *shares.shape), np.float32)  # In the order of `OWN`.
        rows[0], rows[1], rows[2] = ranks, self._values[columns], ranks * ranks
        rows[3:6], rows[6:9], rows[9] = shares < _TAILS, shares > 1 - _TAILS, np.log(ties)
        rows[9] *= not self.overlap
        # Of two values that are equally common, the larger counts as the commoner.
        common = np.where(missing | (ties == 1), 0, ties + shares / 2)
        for slot in (10, 11):
            rows[slot] = top = (common == common.max(axis=1, keepdims=True)) & (common > 0)
            common[top] = 0
        rows[12] = (spikes == spikes.max(axis=1, keepdims=True)) & (ties > 1)
        rows[13:-1], rows[-1] = np.abs(shares - _MIDDLES) < 0.075, missing
        _fill(rows[:-1], missing)
        return self._of_slots(rows, columns, 0)

    def _of_category(self, column: int, codes: Floats) -> Scores:
        count, missing = len(self._schema.levels[column]), self._missing[column]
        rows = np.empty((count + 2, len(self._starts)), np.float32)
        # One count of each level in each unit is far smaller than an indicator for each row.
        units = np.repeat(np.arange(rows.shape[1]), np.diff(self._starts, append=len(codes)))
        places = np.where(missing, count + 1, codes).astype(np.intp) * rows.shape[1] + units
        rows[:] = np.bincount(places, minlength=rows.size).reshape(rows.shape)
        present, sizes = rows[:-1].sum(axis=0), np.bincount(units)
        rows[:-1] -= rows[:-1].sum(axis=1, keepdims=True) * present / max(present.sum(), 1)
        rows[-1] -= sizes * np.float32(missing.mean())
        rarity = _standard(np.log(self._ties[[column]]) * (not self.overlap), missing[None])
        rows = np.concatenate([rows, np.add.reduceat(rarity, self._starts, axis=1)])
        kinds = np.array([_SLOT["level"]] * (count + 1) + [_SLOT["missing"], _SLOT["ties"]])
        weights = np.r_[np.full(count + 1, _CATEGORY_WEIGHT / count), 1.0, 1.0]
        return _varying(rows, np.full(len(rows), column), kinds, weights)

    def _of_residuals(self, columns: Indices, residuals: Singles) -> Scores:
        missing = self._missing[columns]
        residuals[:, missing] = 0
        slope = residuals[0] * (self._ranks[columns] - residuals[0])
        residuals /= np.abs(residuals).mean(axis=2, keepdims=True) + np.float32(1e-30)
        rows = np.empty((len(GIVEN_OTHERS), *missing.shape), np.float32)
        # In the order of `GIVEN_OTHERS`. Each slice of two holds ranks' residuals, then values'.
        rows[0::5], rows[1::5] = np.arcsinh(residuals), np.log(residuals * residuals + 4)
        rows[2], rows[3::4], rows[4::4] = slope, residuals > _FAR, residuals < -_FAR
        _fill(rows, missing)
        return self._of_slots(rows, columns, len(OWN))

    def _of_slots(self, rows: Singles, columns: Indices, first: int) -> Scores:
        kinds, places = np.divmod(np.arange(len(rows) * len(columns)), max(len(columns), 1))
        return self._scores(rows.reshape(-1, rows.shape[-1]), columns[places], first + kinds)

    def _scores(self, rows: Singles, columns: Indices, kinds: Indices, more: float = 1) -> Scores:
        rows -= rows[:, :1].copy()  # A constant is then exactly 0.
        rows -= rows.mean(axis=1, keepdims=True)
        if self._size > 1:
            rows = np.add.reduceat(rows, self._starts, axis=1)
        return _varying(rows, columns, kinds, _WEIGHTS[kinds] * more)

    @cached_property
    def _indicators(self) -> tuple[Floats, Indices]:
        """Standardised, with the column of each."""
        if not self._schema:
            return self._ranks[:0], np.empty(0, np.intp)
        table = Table(self._codes.T, schema=self._schema.select(self._schema.categories))
        indicators = Indicators.of(table)
        rows = indicators.of_rows(table).T
        return _standard(rows, np.isnan(rows)), self._schema.categories[indicators.columns]

    def _chunks(self, by_column: AnyArray) -> list[AnyArray]:
        """A few columns at a time, as each has many scores."""
        step = max(_CHUNK_CELLS // self._count, 1)
        return [by_column[first : first + step] for first in range(0, len(by_column) or 1, step)]


def _overlap(copies: Indices, groups: Indices) -> bool:
    """Whether the rows that occur twice, which lie side by side, are too often in two tables."""
    if not len(pairs := groups[copies == 2].reshape(-1, 2)):
        return False
    together = ((np.bincount(groups) / len(groups)) ** 2).sum()
    within = np.count_nonzero(pairs[:, 0] == pairs[:, 1])
    return bool(special.bdtr(within, len(pairs), together) < _OVERLAP_BY_CHANCE)


def _ranked(cells: Floats) -> tuple[Singles, Singles, Singles, Floats]:
    """For each cell: the share of its column below it, how many cells share its value, how far
    that count stands above its neighbours', and the value with any wild excess cut off.

    A missing cell counts as the median.
    """
    (width, count), each = cells.shape, np.arange(len(cells))[:, None]
    known = count - np.isnan(cells).sum(axis=1, keepdims=True)
    filled = np.fmin(cells, np.inf) if known.min() < count else cells
    order = (filled.argsort(axis=1) + each * count).ravel()
    ordered = filled.ravel()[order]
    fresh = np.ones(len(order) + 1, bool)
    fresh[1:-1], fresh[::count] = ordered[1:] != ordered[:-1], True
    bounds = np.flatnonzero(fresh)
    starts, ties = bounds[:-1], bounds[1:] - bounds[:-1]
    column, place = np.divmod(starts, count)
    seen, roots = known[column, 0], np.sqrt(ties, dtype=np.float32)
    before = np.where(place > 0, np.concatenate([roots[:1], roots[:-1]]), 0)
    after = np.where(place + ties < seen, np.concatenate([roots[1:], roots[:1]]), 0)
    spikes = roots - (before + after) / np.maximum(np.sign(before) + np.sign(after), 1)
    shares = (place + ties / 2) / np.maximum(seen, 1)
    absent = place >= seen
    shares[absent], spikes[absent] = 0.5, -np.inf
    run = np.empty(cells.shape, np.intp)
    run.ravel()[order] = fresh[:-1].cumsum() - 1
    trimmed, ordered = known // 100, ordered.reshape(width, count)
    low, high = (np.where(known > 0, ordered[each, at], 0) for at in (trimmed, known - 1 - trimmed))
    span = np.where(high > low, high - low, np.inf)
    values = np.minimum(np.maximum(cells - low, -span), 2 * span)
    values /= np.fmax.reduce(np.abs(values), axis=1, keepdims=True, initial=1e-300)
    return shares.astype(np.float32)[run], ties.astype(np.float32)[run], spikes[run], values


def _fill(rows: AnyArray, missing: Mask) -> None:
    """Give missing cells the mean score of the others, so that they say nothing."""
    if missing.any():
        present = np.maximum((~missing).sum(axis=-1, keepdims=True), 1)
        first = np.take_along_axis(
            rows, np.broadcast_to(missing.argmin(axis=-1)[..., None], (*rows.shape[:-1], 1)), -1
        )
        rows -= first
        np.copyto(rows, 0, where=missing)
        np.copyto(rows, rows.sum(axis=-1, keepdims=True) / present, where=missing, casting="unsafe")


def _standard(rows: Floats | Singles, missing: Mask) -> Floats:
    rows = rows.astype(float)
    _fill(rows, missing)
    rows -= rows[:, :1].copy()
    rows -= rows.mean(axis=1, keepdims=True)
    rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows) / rows.shape[1])[:, None] + 1e-300
    return np.asarray(rows)


def _pulls(rows: Floats) -> tuple[Floats, Floats]:
    """P z, which is proportional to each variable's residual given the others, and P."""
    width, count = rows.shape
    # The ridge lets exact relations show, and keeps a wide table from explaining itself.
    ridge = 1e-6 + (width / count) ** 2
    precision = np.linalg.inv(rows @ rows.T / count + ridge * np.eye(width))
    return precision @ rows, precision


def _varying(rows: Singles, columns: Indices, kinds: Indices, weights: Floats) -> Scores:
    """Centred rows, scaled to a variance of 1, without the constant ones."""
    deviations = np.sqrt(np.einsum("ij,ij->i", rows, rows) / rows.shape[1])
    kept = deviations > 1e-5
    values = (rows[kept] / deviations[kept, None]).astype(np.float32, copy=False)
    return Scores(values, columns[kept], kinds[kept], weights[kept])


def _joined(parts: list[Scores]) -> Scores:
    if len(parts) == 1:
        return parts[0]
    fields = zip(*(vars(part).values() for part in parts), strict=True)
    return Scores(*map(np.concatenate, fields))
