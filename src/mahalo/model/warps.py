"""Monotone warps, which bend some columns before a Gaussian describes them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mahalo.persistence import saved_as
from mahalo.rows import Rows, Table
from mahalo.rows.arrays import DOUBLE, Array, Floats, Indices, namespace, to_device, type_on_device
from mahalo.rows.kernels.maps import RowMap
from mahalo.rows.sources.view import Blocks

# A warp is "about" a power of the column if it bends within this much of that power.
_NEAR_POWER = 0.25


@saved_as(
    "warps: warps[d]",
    columns="index[d][w]",
    pole="float[w]",
    low="float[w]",
    high="float[w]",
    usual="float[w]",
    centre="float[w]",
)
@dataclass(frozen=True, eq=False)
class Warps:
    """Each of some `columns` becomes a logarithm of the distance to its `pole`.

    That is so from `low` to `high`. Beyond them, the warp goes on as a straight line, so that it
    is defined everywhere. The line is the tangent, but never steeper than the warp is at `usual`
    distance from the pole: near the pole, a tangent would throw new values absurdly far.

    The warp is scaled to leave its `centre` in place, with slope 1, so that warped values are in
    the column's own units there.
    """

    columns: Indices
    pole: Floats
    low: Floats
    high: Floats
    usual: Floats
    centre: Floats

    def apply(self, block: Table) -> Table:
        """The same rows, warped, in float64."""
        cells = _by_column(block.values)
        whole = len(self.columns) == block.width and self._is_in_order
        warped = self._logs(cells if whole else self._picked(cells))
        scale, shift = _beside(cells, self._line)
        warped *= scale
        warped += shift
        return block.with_values(warped.T if whole else self._replaced(cells, warped))

    def undo(self, values: Array) -> Array:
        """The rows that warp to these, in float64."""
        cells = _by_column(values)
        return self._replaced(
            cells, _undone(self._picked(cells), *_beside(cells, tuple(self._inverse[:, :, None])))
        )

    def undo_cells(self, columns: Indices, cells: Floats, width: int) -> Floats:
        """`undo` for host cells that each belong to one of `width` columns."""
        places = np.full(width, -1)
        places[self.columns] = np.arange(len(self.columns))
        places = places[columns]
        return np.where(places < 0, cells, _undone(cells, *self._inverse.take(places, axis=1)))

    def log_jacobians(self, block: Table) -> Array:
        """For each row, the sum of ln f′ over its observed cells."""
        return block.xp.sum(self.log_slopes(block), axis=0)

    def log_slopes(self, block: Table) -> Array:
        """ln f′, with a row for each warped column; 0 for a missing cell."""
        xp, cells = block.xp, self._picked(_by_column(block.values))
        ratios, beyond = self._ratios(cells)
        one, factors = _beside(cells, (np.ones(1), (self.usual / self._scale)[:, None]))
        ratios = xp.where((beyond != 0) & (ratios < 1), one, ratios) * factors
        return -xp.log(xp.where(xp.isnan(ratios), one, ratios))

    def rows(self, rows: Rows) -> Rows:
        """Any rows, warped a block at a time as they are summarised."""
        return Blocks(rows, self.apply, 16 * rows.width)

    def about(self, point: Floats) -> tuple["Warps", Floats]:
        """The warps that leave a row in place, and the factor by which they stretch each column."""
        moved, factors = replace(self, centre=point[self.columns]), np.ones(len(point))
        factors[self.columns] = moved._scale / self._scale
        return moved, factors

    def take(self, indices: Indices) -> "Warps | None":
        """Those of a table of these columns alone."""
        places, own = np.nonzero(indices[:, None] == self.columns)
        numbers = (self.pole, self.low, self.high, self.usual, self.centre)
        return Warps(places, *(each[own] for each in numbers)) if len(places) else None

    def strongest(self, deviations: Floats) -> Indices:
        """The warped columns, first those whose slope changes most within one deviation."""
        return self.columns[np.argsort(np.abs(self._scale) / deviations[self.columns])]

    def descriptions(self, names: tuple[str, ...] | None) -> dict[str | int, str]:
        """Each warped column's name or position, with its warp in words."""
        words = map(_in_words, self.pole.tolist(), self._scale.tolist())
        keys = [names[column] if names else column for column in self.columns.tolist()]
        return dict(zip(keys, words, strict=True))

    @cached_property
    def _is_in_order(self) -> bool:
        return bool((np.diff(self.columns) > 0).all())

    @cached_property
    def _scale(self) -> Floats:
        """The step from the pole to the centre. It is negative where the long tail is low."""
        return np.clip(self.centre, self.low, self.high) - self.pole

    @cached_property
    def _shift(self) -> Floats:
        return np.asarray(self.centre - self._scale * self._logs(self.centre[:, None].copy())[:, 0])

    @cached_property
    def _line(self) -> tuple[Floats, ...]:
        return self._scale[:, None], self._shift[:, None]

    @cached_property
    def _bends(self) -> tuple[Floats, ...]:
        return tuple(each[:, None] for each in (self.pole, self.low, self.high, self.usual))

    @cached_property
    def _inverse(self) -> Floats:
        """The arguments of `_undone`, for each warped column."""
        ends = np.sort(np.log((np.array([self.low, self.high]) - self.pole) / self.usual), axis=0)
        return np.array([self.pole, self.usual, self._scale, self._shift, *ends])

    def _logs(self, cells: Array) -> Array:
        """The warp before it is scaled: the logarithm of `_ratios`, continued by its lines."""
        xp, (ratios, beyond) = namespace(cells), self._ratios(cells)
        if xp is not np:
            usual = _beside(cells, self._bends)[-1]
            return xp.log(ratios) + beyond / usual / xp.clip(ratios, 1.0, None)
        # Few cells lie beyond the ends.
        places = (beyond != 0).ravel().nonzero()[0]
        if not len(places):
            return np.log(ratios, out=ratios)
        runs = self.usual[places // ratios.shape[1]] * np.maximum(ratios.take(places), 1.0)
        np.log(ratios, out=ratios).ravel()[places] += beyond.take(places) / runs
        return ratios

    def _ratios(self, cells: Array) -> tuple[Array, Array]:
        """Distances from the pole over the usual one; and how far cells lie beyond the ends.

        In NumPy, the latter is written over the cells.
        """
        pole, low, high, usual = _beside(cells, self._bends)
        xp = namespace(cells)
        if xp is np:
            beyond = np.subtract(cells, ratios := cells.clip(low, high), out=cells)
        else:
            beyond = cells - (ratios := xp.clip(cells, low, high))
        ratios -= pole
        ratios /= usual
        return ratios, beyond

    def _picked(self, cells: Array) -> Array:
        if type(cells) is np.ndarray:
            return cells.take(self.columns, axis=0)
        return namespace(cells).take(cells, to_device(self.columns, cells), axis=0)

    def _replaced(self, cells: Array, picked: Array) -> Array:
        if isinstance(cells, np.ndarray):
            cells[self.columns] = picked
            return cells.T
        for place, column in enumerate(self.columns.tolist()):
            cells[column, :] = picked[place, :]
        return cells.T


class Warping(RowMap):
    """A map of the warped rows."""

    def __init__(self, warps: Warps, after: RowMap) -> None:
        self._warps, self._after = warps, after
        self.outputs, self.mixes = after.outputs, after.mixes

    def project(self, block: Table, out: Array) -> bool:
        return self._after.project(self._warps.apply(block), out)

    def traced(self, values: Array) -> Array:
        return self._after.traced(self._warps.apply(Table(values)).values)

    def dense(self) -> Floats:
        return self._after.dense()


class Unwarping(RowMap):
    """A map to warped rows, whose warps are then undone."""

    def __init__(self, before: RowMap, warps: Warps) -> None:
        self._before, self._warps = before, warps
        self.outputs, self.mixes = before.outputs, before.mixes

    def project(self, block: Table, out: Array) -> bool:
        warped = block.empty(self.outputs, DOUBLE)
        finite = self._before.project(block, warped)
        out[...] = block.xp.astype(self._warps.undo(warped), out.dtype, copy=False)
        return finite

    def traced(self, values: Array) -> Array:
        return self._warps.undo(self._before.traced(values))

    def dense(self) -> Floats:
        return self._before.dense()


def _undone(
    cells: Array, pole: Array, usual: Array, scale: Array, shift: Array, low: Array, high: Array
) -> Array:
    xp, logs = namespace(cells), (cells - shift) / scale
    inside = xp.minimum(xp.maximum(logs, low), high)
    ratios = xp.exp(inside)
    return pole + usual * (ratios + xp.clip(ratios, 1.0, None) * (logs - inside))


def _beside(cells: Array, numbers: tuple[Floats, ...]) -> Sequence[Array]:
    """Columns of a number for each warp, on the device of the transposed cells."""
    if type(cells) is np.ndarray:
        return numbers
    return [to_device(each, cells, cells.dtype) for each in numbers]


def _by_column(values: Array) -> Array:
    """A transposed float64 copy, in which each column's cells lie together."""
    xp = namespace(values)
    if xp is np:
        return np.array(np.asarray(values).T, DOUBLE, order="C")
    return xp.astype(values.T, type_on_device(DOUBLE, values), copy=True)


def _in_words(pole: float, scale: float) -> str:
    # Enough digits to place the pole within a hundredth of its distance from the centre.
    digits = int(np.clip(np.log10(abs(pole / scale) + 1) + 3, 3, 15))
    size = f"{float(f'{abs(pole):.{digits}g}'):.15g}"
    if scale < 0:
        return f"a mirrored logarithm, -log({'-' * (pole < 0)}{size} - x)"
    is_shifted = abs(pole) > 1e-9 * scale  # Anything less is the rounding of a pole at 0.
    formula = f"log(x {'-' if pole > 0 else '+'} {size})" if is_shifted else "log(x)"
    # x to this power bends as much at the centre, where x is positive.
    power = -pole / scale
    if abs(power) <= _NEAR_POWER:
        return f"about a logarithm, {formula}"
    if abs(power - 0.5) <= _NEAR_POWER:
        return f"about a square root, {formula}"
    return f"a shifted logarithm, {formula}"
