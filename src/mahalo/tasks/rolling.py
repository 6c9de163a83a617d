"""Each row's distance from the Gaussian of the rows before it.

Arrays here hold one row of the data in each *column*, so that every step of the d×d algebra is one
long vector operation. A symmetric matrix is packed: the rows of its upper triangle, end to end.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from mahalo import checks
from mahalo.display import counted
from mahalo.errors import DataError, Remedy, name_columns, warn
from mahalo.linalg.factor import SLACK
from mahalo.rows import Table, as_rows, threads
from mahalo.rows.arrays import EPSILON, Array, Floats, Indices, Mask, like
from mahalo.rows.kernels import account
from mahalo.rows.types import Data

# Rows are taken this many matrix entries at a time, which fit in the processor's cache.
_SLAB_CELLS = 1 << 18
# A column with less than this share of its variance unexplained may be dependent.
_DOUBTFUL = 1e-8
# Sums of the squares of larger cells could overflow.
_HUGE = 1e140
# What the compiled form saves on each entry of a row's matrix, in seconds.
_SAVED_PER_ENTRY = 6e-9
# A column has stopped once it is missing in so many rows running.
_STOPPED = 8
# After so many half-lives, a row's weight is under 1e-12. No more cells than this are remembered.
_FORGOTTEN, _MOST_REMEMBERED = 40, 1 << 24


def rolling_distance(
    X: Data,
    window: int | None = None,
    *,
    halflife: float | None = None,
    min_rows: int | None = None,
    ddof: float = 0,
    off_support: str = "infinity",
) -> Array:
    """Each row's Mahalanobis distance from the Gaussian of the rows before it.

    The result is that of a new `fit` for every row, but takes one pass. A row with missing cells
    is measured on the rest, and takes no part in later fits. Nor does one with a cell beyond
    1e140, which is infinitely far. A column that starts late or stops is left out of the fits that
    mostly lack it, so that they keep their rows.

    Parameters
    ----------
    X : array of shape (n, d), data frame or iterator of chunks
        The rows, oldest first.
    window : int, optional
        Fit this many rows before each row. It must be at least 2d.
    halflife : number, optional
        In place of a window: fit all earlier rows, with weights that halve every so many rows.
    min_rows : int, optional
        How many rows come before the first distance. By default, the window or the half-life.
    ddof : number
        The covariance's divisor is n - ddof. pandas uses 1.
    off_support : {"infinity", "ignore"}
        Whether a row that moves a column which was constant, or breaks a relation which held, is
        infinitely far away, or is measured on the other columns.

    Returns
    -------
    array of shape (n,)
        D, not D². It is NaN for the first rows, and wherever the fit has under 2d complete rows.

    Examples
    --------
    >>> mahalo.rolling_distance([[1], [3], [5], [4]], window=2)
    array([nan, nan,  3.,  0.])
    """
    if (window is None) == (halflife is None):
        raise DataError("Give either a window or a halflife.")
    checks.choice(off_support, ("infinity", "ignore"), "off_support")
    if hasattr(X, "__dask_graph__"):
        raise DataError("Rows must come in order: pass an iterator over the computed partitions.")
    rows, ddof = as_rows(X), checks.not_negative(ddof, "ddof")
    width, fewest = rows.width, max(2 * rows.width, ddof + 1)
    span: float
    most: float
    start: Callable[[int], _Window | _Decay]
    if window is not None:
        span = most = memory = checks.whole_number(window, "window", 1)
        start = partial(_Window.empty, window)
    else:
        span = checks.not_negative(halflife, "halflife")
        factor = 0.5 ** (1 / span) if span else 0.0
        most, start = (1 + factor) / max(1 - factor, EPSILON), partial(_Decay, factor)
        memory = int(min(_FORGOTTEN * span, max(_MOST_REMEMBERED // width, 3 * span)))
    if most < fewest:
        raise DataError(
            f"A Gaussian of {counted(width, 'column')} needs {fewest:,.0f} rows, and these fits "
            f"would have {int(most):,}. Lengthen the {'window' if window else 'halflife'}."
        )
    first = span if min_rows is None else checks.whole_number(min_rows, "min_rows", 0)
    lost, broken = np.zeros(width, bool), np.zeros(width, bool)
    incomplete = enormous = measured = 0

    pasts = _Pasts(start, width, round(most), memory, ddof)

    def measure(block: Table) -> Floats:
        nonlocal incomplete, enormous, measured
        whole, out = np.array(block.to_host().T, order="C"), np.full(block.count, np.nan)
        sizes = np.abs(whole)
        if not (tame := not np.fmax.reduce(sizes, axis=None) >= _HUGE):
            block.refuse_infinity()
        for past, columns, own in pasts.of(whole, not np.isnan(sizes.max())):
            cells, precision = whole[columns], block.precision[columns]
            usual = tame and len(cells) == width and own.all() and block.start >= first
            if usual and (quick := past.quickly(cells, precision)) is not None:
                (squared, counts), gaps = quick, np.isnan(cells)
                ready = (counts >= fewest) & ~gaps.all(axis=0)
                incomplete, measured = incomplete + gaps.any(axis=0).sum(), measured + ready.sum()
                return np.where(ready, np.sqrt(squared * (1 - ddof / counts)), np.nan)
            complete, huge = _usable(cells), (np.abs(cells) >= _HUGE).any(axis=0) & own
            fits = past.fits(cells, complete)
            ready = own & (fits.rows >= max(2 * len(cells), ddof + 1))
            ready &= (block.start + np.arange(block.count) >= first) & ~np.isnan(cells).all(axis=0)
            squared, unsure = _squared_distances(fits, cells, precision)
            if (unsure := unsure & ready & ~huge).any():
                these = _Fits(*(np.compress(unsure, part, axis=-1) for part in fits))
                squared[unsure], gone, off = _on_support(these, cells[:, unsure], precision)
                lost[columns] |= gone.any(axis=1)
                if off_support == "infinity":
                    broken[columns] |= off.any(axis=1)
                    squared[np.flatnonzero(unsure)[off.any(axis=0)]] = np.inf
            squared[huge], enormous = np.inf, enormous + huge.sum()
            incomplete += (own & ~complete & ~huge).sum()
            measured += ready.sum()
            np.copyto(out, np.sqrt(squared * (1 - ddof / fits.rows)), where=ready)
        return out

    def compute(table: Table) -> Array:
        out = np.empty(table.count, table.dtype)
        if window:
            account.foresee(_saving(table.count, width))
        # Once glibc has freed a block this large, it keeps the slabs' memory for the next slab.
        np.empty(8 * _SLAB_CELLS)
        with np.errstate(all="ignore"):
            np.setbufsize(64)  # With a larger buffer, NumPy would copy each strided operand.
            for slab in threads.spans(table.count, max(2 * _SLAB_CELLS // (width + 2) ** 2, 128)):
                out[slab] = measure(table.block(slab))
        return like(out, table.values)

    distances = rows.map(compute)
    if incomplete:
        warn(f"The fits leave out {counted(incomplete, 'row')} with missing cells.")
    if pasts.absent.any():
        names = name_columns(np.flatnonzero(pasts.absent), rows.columns)
        warn(f"Some fits have too little of {names}. Their rows are measured on the other columns.")
    if enormous:
        warn(f"The fits leave out {counted(enormous, 'row')} with a cell beyond {_HUGE:g}.")
    if not measured:
        warn(f"No row has {max(first, fewest):,.0f} complete rows before it, so all are NaN.")
    if lost.any():
        names = name_columns(np.flatnonzero(lost), rows.columns)
        warn(f"Some fits find {names} constant or determined by others, and use the other columns.")
    if broken.any():
        names = name_columns(np.flatnonzero(broken), rows.columns)
        warn(
            f"Some rows are infinitely far: they move {names}, which the rows before them held "
            "constant or dependent.",
            Remedy("pass {} to measure them on the other columns", off_support="ignore"),
        )
    return distances


def _saving(rows: int, width: int) -> float:
    return rows * (width + 1) * (width + 2) / 2 * _SAVED_PER_ENTRY


def _usable(cells: Floats) -> Mask:
    return np.asarray((np.abs(cells) < _HUGE).all(axis=0))


class _Pasts:
    """The running fit of each set of columns that some rows are measured on.

    A row's set is the columns that have not stopped, and fill half of the `span` rows before it.
    A new set's fit starts from the last `memory` rows. `absent` marks the columns ever left out.
    """

    def __init__(
        self,
        start: "Callable[[int], _Window | _Decay]",
        width: int,
        span: int,
        memory: int,
        ddof: float,
    ) -> None:
        self._start, self._span, self._memory = start, span, memory
        self._fewest, self._whole_rows = max(2 * width, ddof + 1), np.inf
        self._slabs: deque[Floats] = deque()
        self._held = 0
        self._fits: dict[bytes, _Window | _Decay] = {}
        self.absent = np.zeros(width, bool)

    def of(
        self, cells: Floats, whole: bool
    ) -> "list[tuple[_Window | _Decay, Indices | slice, Mask]]":
        """For the next rows: each fit, its columns and its rows. The caller gives it all rows."""
        width, count = cells.shape
        sets, which = np.ones((1, width), bool), np.zeros(count, np.intp)
        doubtful = not whole or self._whole_rows < self._span
        if doubtful and not (present := self._present(cells)).all():
            keys = np.ascontiguousarray(np.packbits(present, axis=0).T)
            keys = keys.view(f"V{keys.shape[1]}").ravel()
            _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
            sets = present.T[firsts]
            self.absent |= ~sets.all(axis=0)
        self._whole_rows = self._whole_rows + count if whole else 0
        self._fits = {
            own.tobytes(): self._fits.get(own.tobytes()) or self._replayed(own) for own in sets
        }
        self._slabs.append(cells)
        self._held += count
        while self._held - self._slabs[0].shape[1] >= self._memory:
            self._held -= self._slabs.popleft().shape[1]
        columns = [slice(None) if own.all() else np.flatnonzero(own) for own in sets]
        return [(fit, columns[i], which == i) for i, fit in enumerate(self._fits.values())]

    def _replayed(self, columns: Mask) -> "_Window | _Decay":
        fit = self._start(int(columns.sum()))
        for slab in self._slabs:
            fit.fits(slab[columns], _usable(slab[columns]))
        return fit

    def _present(self, cells: Floats) -> Mask:
        (width, count), reach = cells.shape, min(self._span, self._held)
        seen, end = np.zeros((width + 1, 1 + reach + count), bool), 1 + reach + count
        for slab in (cells, *reversed(self._slabs)):
            if not (size := min(slab.shape[1], end - 1)):
                break
            seen[:-1, end - size : end], end = ~np.isnan(slab[:, -size:]), end - size
        # An empty row, such as a holiday, says nothing about any one column.
        seen[-1] = seen.any(axis=0)
        totals = seen.cumsum(axis=1, dtype=np.int32)

        def among(rows: int, last: int) -> Indices:
            """For each row, the cells of so many rows, of which the last is this much later."""
            counts = totals[:, reach + last + 1 :][:, :count].copy()
            lacking = max(rows - reach - last - 1, 0)
            first = reach + last + 1 - rows + lacking
            counts[:, lacking:] -= totals[:, first : first + max(count - lacking, 0)]
            return counts

        before, lately = among(self._span, -1), among(min(_STOPPED, self._span), 0)
        enough = before[:-1] >= np.clip(self._fewest, before[-1] / 2, before[-1])
        present = enough & ((lately[:-1] > 0) | (lately[-1] < _STOPPED))
        return np.asarray(present | ~present.any(axis=0))


class _Fits(NamedTuple):
    """For each row, what the rows before it come to, and its deviation from their mean."""

    rows: Floats
    weight: Floats
    scatter: Floats
    deviation: Floats


def _triangle(packed: Floats, width: int) -> list[Floats]:
    """Views of a packed matrix's rows, each from the diagonal on."""
    return [packed[a:b] for a, b in pairwise(accumulate(range(width, 0, -1), initial=0))]


def _outer(vectors: Floats) -> Floats:
    width = len(vectors)
    packed = np.empty((width * (width + 1) // 2, *vectors.shape[1:]))
    for j, row in enumerate(_triangle(packed, width)):
        np.multiply(vectors[j], vectors[j:], out=row)
    return packed


def _accumulate(terms: Floats) -> None:
    """Turn terms into running sums along the first axis."""
    if terms[0].size < 256:
        np.cumsum(terms, axis=0, out=terms)
        return
    # NumPy's own cumsum adds one number at a time.
    for earlier, later in pairwise(terms):
        later += earlier


@dataclass
class _Window:
    """The last `length` rows. Sums only ever grow, so a row that has left leaves no rounding.

    Rows go in blocks. A row's window is the rows that stay throughout its block, a suffix of those
    that leave during it, and a prefix of the block itself. They are summed about a row of that
    window, so that offsets and constant columns cancel exactly.
    """

    length: int
    recent: Floats

    @classmethod
    def empty(cls, length: int, width: int) -> "_Window":
        return cls(length, np.empty((width + 1, 0)))

    def quickly(self, cells: Floats, precision: Floats) -> Floats | None:
        """The rows' D² and their fits' counts, by the compiled form; or None, if `fits` must."""
        (width, count), length = cells.shape, self.length
        if not (
            self.recent.shape[1] == length <= count and account.is_repaid(_saving(count, width))
        ):
            return None
        from mahalo.rows.kernels.compiled.rolling import slide_window

        series = np.hstack([np.where(self.recent[0], self.recent[1:], np.nan), cells])
        found = slide_window(series, length, (SLACK * precision) ** 2, _DOUBTFUL)
        if found is not None:
            self.recent[0] = complete = _usable(cells[:, -length:])
            self.recent[1:] = np.where(complete, cells[:, -length:], 0.0)
        return found

    def fits(self, cells: Floats, complete: Mask) -> _Fits:
        (width, count), held = cells.shape, self.recent.shape[1]
        past = min(self.length, held + count)
        size = min(past, count)
        # A first row of ones puts the count and the totals among the products. An incomplete row
        # is all zeros, as are those before the first and after the last.
        series = np.zeros((width + 1, past + count + size))
        series[:, past - held : past] = self.recent
        series[0, past : past + count] = complete
        np.copyto(series[1:, past : past + count], cells, where=complete)
        self.recent = series[:, count : past + count].copy()
        spans = sliding_window_view(series, past + size, axis=1)[:, :count:size].transpose(0, 2, 1)
        blocks, present = np.arange(spans.shape[2]), spans[0] > 0
        last = past - 1 - present[past - 1 :: -1].argmax(axis=0)
        sums = _window_sums(spans, past, spans[:, last, blocks])
        # The last complete row before a block serves all of it, unless a long gap lies between.
        serves = np.where(present[last, blocks], last + 1, 0)
        if (stale := np.arange(size) >= serves[:, None]).any():
            first = past + present[past:].argmax(axis=0)
            np.copyto(sums, _window_sums(spans, past, spans[:, first, blocks]), where=stale)
        sums = sums.reshape(len(sums), -1)[:, :count]
        weight, totals, scatter, origins = np.split(sums, [1, width + 1, -width])
        means = totals / weight
        for j, row in enumerate(_triangle(scatter, width)):
            row -= means[j] * totals[j:]
        return _Fits(weight[0], weight[0], scatter, cells - origins - means)


def _window_sums(spans: Floats, past: int, origins: Floats) -> Floats:
    """By block and place in it: each window's packed products about the origin, then that origin.

    `spans[:, :, block]` holds the `past` rows before the block, and then its own.
    """
    width, size, blocks = len(spans), spans.shape[1] - past, spans.shape[2]
    origins[0] = 0.0

    def shifted(part: slice) -> Floats:
        steps = np.subtract(spans[:, part], origins[:, None], order="C")
        return steps if steps[0].all() else steps * steps[0]

    # The leaving rows in reverse, beside the entering rows, share one pass of running sums.
    ends = np.zeros((width, size, 2 * blocks))
    ends[..., :blocks] = shifted(slice(size - 1, None, -1))
    ends[:, 1:, blocks:] = shifted(slice(past, -1))
    products = _outer(ends)
    if size < past:
        staying = np.ascontiguousarray(shifted(slice(size, past)).transpose(2, 0, 1))
        products[:, 0, :blocks] += (staying @ staying.mT).T[np.triu_indices(width)]
    _accumulate(products.swapaxes(0, 1))
    sums = np.empty((len(products) + width - 1, blocks, size))
    np.add(products[:, ::-1, :blocks].mT, products[..., blocks:].mT, out=sums[: len(products)])
    sums[len(products) :] = origins[1:, :, None]
    return sums


class _Decay:
    """All earlier rows, whose weights shrink by `factor` at each step.

    The mean is followed through the steps between rows, which hold no offset, and the scatter by
    Welford's update, which only adds.
    """

    def __init__(self, factor: float, width: int) -> None:
        self.factor, self._last = factor, np.zeros((width, 1))
        self._sums: dict[str, Floats] = {}

    def quickly(self, cells: Floats, precision: Floats) -> None:
        """There is no compiled form."""

    def _earlier(self, name: str, terms: Floats, factor: float) -> Floats:
        """For each row, the decayed sum of the terms before its own."""
        start = self._sums.get(name, np.zeros((*terms.shape[:-1], 1)))
        sums: Floats
        sums, self._sums[name] = scipy.signal.lfilter([0, 1], [1, -factor], terms, zi=start)
        return sums

    def fits(self, cells: Floats, complete: Mask) -> _Fits:
        weight = self._earlier("weight", complete * 1.0, self.factor)
        squares = self._earlier("squares", complete * 1.0, self.factor**2)
        latest = np.maximum.accumulate(np.append(0, complete * np.arange(1, len(complete) + 1)))
        filled = np.hstack([self._last, cells])[:, latest]
        self._last, aged = filled[:, -1:], self.factor * weight
        lead = self._earlier("lead", aged * np.diff(filled), self.factor) / weight
        deviation = cells - filled[:, :-1] + lead
        steps = np.where(complete & (weight > 0), deviation * np.sqrt(aged / (aged + 1)), 0.0)
        scatter = self._earlier("scatter", _outer(steps), self.factor)
        return _Fits(weight**2 / squares, weight, scatter, deviation)


def _rounding(fits: _Fits, cells: Floats, precision: Floats) -> tuple[Floats, Floats]:
    """Each column's scatter, and how much of it may be the rounding of the cells."""
    spread = np.array([row[0] for row in _triangle(fits.scatter, len(cells))])
    return spread, precision[:, None] ** 2 * (fits.weight * (cells - fits.deviation) ** 2 + spread)


def _squared_distances(fits: _Fits, cells: Floats, precision: Floats) -> tuple[Floats, Mask]:
    """D² by Gaussian elimination, and which rows have a missing or maybe a dependent column."""
    spread, rounding = _rounding(fits, cells, precision)
    rows, residuals = _triangle(fits.scatter.copy(), len(cells)), fits.deviation.copy()
    for j, row in enumerate(rows):
        slopes = row[1:] / row[0]
        residuals[j + 1 :] -= slopes * residuals[j]
        for i, slope in enumerate(slopes, 1):
            rows[j + i] -= slope * row[i:]
    pivots = np.array([row[0] for row in rows])
    least = (pivots / spread).min(axis=0)
    sure = least > _DOUBTFUL + SLACK**2 * (rounding / spread).sum(axis=0)
    return fits.weight * (residuals**2 / pivots).sum(axis=0), ~sure


def _on_support(fits: _Fits, cells: Floats, precision: Floats) -> tuple[Floats, Mask, Mask]:
    """D² over the observed columns that are not lost; those that are; and those that a row breaks.

    As in `factorise`, a column is lost if earlier ones explain it to within their rounding.
    """
    width, count = cells.shape
    spread, rounding = _rounding(fits, cells, precision)
    noise = np.nan_to_num(rounding) + 64 * EPSILON * spread * np.sqrt(fits.rows)
    rows, observed = _triangle(fits.scatter, width), ~np.isnan(cells)
    residuals, relations = np.nan_to_num(fits.deviation), np.eye(width)[..., None].repeat(count, 2)
    squared, lost, off = np.zeros(count), observed.copy(), observed.copy()
    for j, row in enumerate(rows):
        floor = (relations[j] ** 2 * noise).sum(axis=0)
        lost[j] &= row[0] <= floor
        # The relation's slopes carry rounding too, so its error grows away from the mean.
        off[j] = lost[j] & (residuals[j] ** 2 > SLACK**2 * floor * (1 / fits.weight + squared))
        inverse = np.where(observed[j] & ~lost[j], 1 / row[0], 0.0)
        squared += residuals[j] ** 2 * inverse
        for i, slope in enumerate(row[1:] * inverse, 1):
            rows[j + i] -= slope * row[i:]
            residuals[j + i] -= slope * residuals[j]
            relations[j + i, : j + 1] -= slope * relations[j, : j + 1]
    return fits.weight * squared, lost, off
