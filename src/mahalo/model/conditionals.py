"""The law of any cell given its row's other cells, under a mixture.

With precision matrix P and r = P (x - mean), a Gaussian predicts xⱼ - rⱼ / Pⱼⱼ, with variance
1 / Pⱼⱼ, and D² without that cell is less by rⱼ² / Pⱼⱼ. A row with missing cells is first completed
with the values that make its D² least, which is then that of its observed cells.

Rows are standardised, on the host, with NaN for a missing cell. Components lie along the last
axis: results have the shape (n, k) for rows, (n, d, k) for cells and (holes, k) for missing cells.
"""

import math
from functools import cached_property

import numpy as np

from mahalo.covariance.holes import Holes, inverted_blocks
from mahalo.covariance.stack import Stack
from mahalo.model.laws import Law
from mahalo.rows.arrays import Floats, Mask

# The share of cells that are taken to be wrong before their values are seen.
WRONG_SHARE = 0.02
# A cell that is anything has Cauchy's law, with a scale of so many of its column's deviations.
BROAD_SCALE = 3.0
# A cell is far by itself if it lies eight deviations from every component.
_FAR_SQUARE = 64
# Up to this many cells × components, one product for all cells is quicker than one per column.
_FEW_CELLS = 1 << 14


class Conditionals:
    """What each of k Gaussians says about some rows. Pass their `holes` if those are at hand.

    Attributes
    ----------
    squared, log_dets, ranks : D², ln det Σ and the number of each row's observed cells
    guesses : the expected value of each of the `holes`
    """

    def __init__(self, gaussians: Stack, points: Floats, holes: Holes | None = None) -> None:
        self.gaussians, self.points = gaussians, points
        self.holes = holes = Holes(np.isnan(points)) if holes is None else holes
        self.ranks = (points.shape[1] - holes.counts).astype(points.dtype)
        self._zeroed = np.where(holes.missing, 0, points) if holes else points
        self._means, self._precisions = gaussians.means.T, gaussians.precisions_by_cell
        self._inverses: list[Floats] = []
        self.squared = np.ascontiguousarray(gaussians.squared_distances(self._zeroed).T)
        self.log_dets = gaussians.log_dets[None].repeat(len(points), axis=0)
        self.guesses = np.empty((0, len(gaussians)), points.dtype)
        if holes and self._precisions.ndim == 2:
            self._leave_out_uncorrelated()
        elif holes:
            self._leave_out_correlated()

    def log_densities(self, shares: Floats, law: Law) -> Floats:
        """ln(share × density) of each row's observed cells."""
        heights = np.log(shares) - self.log_dets / 2
        return np.asarray(law.log_density(self.squared.copy(), self.ranks[:, None], heights))

    def log_densities_without(self, shares: Floats, law: Law) -> Floats:
        """For each cell, ln(share × density) of its row's other observed cells."""
        own = slice(None if self.holes else 1)
        logs = np.log(self.cell_variances) - (self.log_dets[own, None] - 2 * np.log(shares))
        logs /= 2
        logs = law.log_density(self.squared_without(), self.ranks[own, None, None] - 1, logs)
        if holes := self.holes:
            logs[holes.rows, holes.columns] = self.log_densities(shares, law)[holes.rows]
        return np.asarray(logs)

    def squared_without(self) -> Floats:
        """For each cell, D² of its row's other observed cells."""
        rest = self.steps * self.residuals
        return np.asarray(np.abs(np.subtract(self.squared[:, None], rest, out=rest), out=rest))

    def expected(self, logs: Floats) -> Floats:
        """Each cell's mean given its row's other observed cells, from `log_densities_without`,
        which are used up."""
        return np.asarray(np.einsum("ndk,ndk->nd", normalised(logs), self.centres))

    def completed(self, component: int) -> Floats:
        """The rows, with what one Gaussian expects in their holes."""
        rows = self._zeroed.copy()
        rows[self.holes.rows, self.holes.columns] = self.guesses[:, component]
        return rows

    @cached_property
    def residuals(self) -> Floats:
        """P (x - mean), for the precision matrix P of each row's observed cells; 0 in a hole."""
        residuals: Floats
        if self._precisions.ndim == 2:
            residuals = np.asarray((self._zeroed[..., None] - self._means) * self._precisions)
        else:
            residuals = self._products()
            for batch, (links, _) in zip(self.holes.batches, self._links, strict=True):
                guesses = self.guesses[batch.cells].reshape(len(links), len(batch.rows), -1)
                residuals[batch.rows] += np.einsum("ank,andk->ndk", guesses, links[:, batch.which])
        residuals[self.holes.rows, self.holes.columns] = 0
        return residuals

    @cached_property
    def cell_variances(self) -> Floats:
        """Each Gaussian's variance of each observed cell, given the row's other observed cells.

        Where it is the same in all rows, there is one row.
        """
        whole = self._precisions if self._precisions.ndim == 2 else self._precisions.diagonal().T
        if not self._inverses:
            return np.ascontiguousarray(1 / whole[None])
        variances = np.tile(1 / whole, (len(self.points), 1, 1))
        # Rounding aside, no cell is less sure than it is with no other cell known.
        least = np.ascontiguousarray(1 / self.gaussians.covariances.diagonal(axis1=1, axis2=2).T)
        for batch, (links, slopes) in zip(self.holes.batches, self._links, strict=True):
            left = whole - np.einsum("apdk,apdk->pdk", slopes, links)
            variances[batch.rows] = (1 / np.maximum(left, least, out=left))[batch.which]
        return variances

    @property
    def centres(self) -> Floats:
        """What each Gaussian expects of each cell, given the row's other observed cells."""
        centres = self._zeroed[..., None] - self.steps
        centres[self.holes.rows, self.holes.columns] = self.guesses
        return centres

    @cached_property
    def steps(self) -> Floats:
        """How far each observed cell lies above what the row's other cells predict."""
        return self.residuals * self.cell_variances

    def uncertainty(self, weights: Floats) -> Floats:
        """For each Gaussian, the covariance of each row's holes, summed with the rows' weights.

        The result has the form of the Gaussians' covariances.
        """
        width, count = self._means.shape
        if self._precisions.ndim == 2:
            return np.asarray(weights.T @ self.holes.missing * self.gaussians.covariances)
        total = np.zeros(width * width * count)
        for batch, inverses in zip(self.holes.batches, self._inverses, strict=True):
            firsts = batch.which.searchsorted(np.arange(batch.patterns.shape[1]))
            terms = inverses * np.add.reduceat(weights[batch.rows], firsts)
            cells = (batch.patterns[:, None] * width + batch.patterns)[..., None] * count
            total += np.bincount((cells + np.arange(count)).ravel(), terms.ravel(), len(total))
        return total.reshape(width, width, count).T

    @cached_property
    def _links(self) -> list[tuple[Floats, Floats]]:
        """For each batch's patterns: the holes' rows of P, and their slopes on the other cells."""
        links = [self._precisions[batch.patterns] for batch in self.holes.batches]
        parts = zip(self._inverses, links, strict=True)
        return [(own, np.einsum("abpk,bpdk->apdk", inverses, own)) for inverses, own in parts]

    def _products(self) -> Floats:
        """P (x - mean) with 0 in each hole of x."""
        products = self._zeroed @ self._precisions.reshape(len(self._means), -1)
        products -= self.gaussians.weighted_means.ravel()
        return products.reshape(-1, *self._means.shape)

    def _leave_out_uncorrelated(self) -> None:
        missing, variances = self.holes.missing, self.gaussians.covariances.T
        self.guesses = self._means[self.holes.columns]
        self.squared -= missing @ (self._means**2 / variances)
        self.log_dets -= missing @ np.log(variances)
        np.maximum(self.squared, 0, out=self.squared)

    def _leave_out_correlated(self) -> None:
        holes, count = self.holes, len(self.gaussians)
        if self.points.size * count <= _FEW_CELLS:
            pulls = self._products()[holes.rows, holes.columns]
        else:
            pulls = -self.gaussians.weighted_means[holes.columns]
            for column, places in holes.by_column:
                pulls[places] += self._zeroed[holes.rows[places]] @ self._precisions[column]
        self.guesses = np.empty_like(pulls)
        for rows, patterns, which, cells in holes.batches:
            inverses, log_dets = inverted_blocks(self._precisions, patterns)
            own = pulls[cells].reshape(len(patterns), len(rows), count)
            steps = np.einsum("abnk,bnk->ank", inverses.take(which, axis=2), own)
            self.guesses[cells] = -steps.reshape(-1, count)
            self.squared[rows] -= np.einsum("ank,ank->nk", steps, own)
            self.log_dets[rows] += log_dets[which]
            self._inverses.append(inverses)
        np.maximum(self.squared, 0, out=self.squared)


def normalised(logs: Floats) -> Floats:
    """Weights along the last axis, written over their logarithms."""
    logs -= np.moveaxis(logs, -1, 0).copy().max(axis=0)[..., None]
    np.exp(logs, out=logs)
    logs /= logs @ np.ones((logs.shape[-1], 1))
    return logs


def log_sum(logs: Floats) -> Floats:
    """Over the components, along the last axis."""
    if logs.shape[-1] == 1:
        return logs[..., 0]
    logs = np.moveaxis(logs, -1, 0).copy()
    logs -= (top := logs.max(axis=0))
    return np.asarray(top + np.log(np.exp(logs, out=logs).sum(axis=0)))


def wrong_cells(gaussians: Stack, shares: Floats, law: Law, points: Floats) -> tuple[Mask, Floats]:
    """For rows that are known to be odd: the cells at fault, and what the rest lead one to expect.

    The worst cell is set aside, and then each next one that is likelier to be anything than to be
    right. A cell that fits the rest once the others are gone is taken back. Also returned is
    every cell's expected value given those of its row that are neither wrong nor itself.
    """

    def log_odds(rows: Floats) -> Floats:
        given = Conditionals(gaussians, rows)
        whole = log_sum(given.log_densities(shares, law))
        without = log_sum(given.log_densities_without(shares, law))
        return np.asarray(np.nan_to_num(without - whole[:, None] + _anything(rows), nan=-np.inf))

    # Several far cells would vouch for one another, so those that are far by themselves go first.
    variances = gaussians.covariances.diagonal(axis1=1, axis2=2).T
    far = ((points[..., None] - gaussians.means.T) ** 2 / variances).min(axis=-1) > _FAR_SQUARE
    far &= (2 * far.sum(axis=1) <= (~np.isnan(points)).sum(axis=1))[:, None]
    rest, first = np.where(far, np.nan, points), ~far.any(axis=1)
    rows = np.flatnonzero(~np.isnan(points).all(axis=1))
    for turn in range(max(points.shape[1] // 2, 1)):
        odds = log_odds(rest[rows])
        again = (odds.max(axis=1, initial=-np.inf) > 0) | (first[rows] & (turn == 0))
        rest[rows[again], odds.argmax(axis=1)[again]] = np.nan
        if not len(rows := rows[again]):
            break
    wrong = np.isnan(rest) & ~np.isnan(points)
    rows, columns = np.nonzero(wrong & (wrong.sum(axis=1, keepdims=True) > 1))
    restored = rest[rows]
    restored[np.arange(len(rows)), columns] = points[rows, columns]
    odds = np.full(points.shape, np.inf)
    odds[rows, columns] = log_odds(restored)[np.arange(len(rows)), columns]
    rows = np.flatnonzero(odds.min(axis=1, initial=np.inf) < 0)
    columns = odds[rows].argmin(axis=1)
    wrong[rows, columns], rest[rows, columns] = False, points[rows, columns]
    given = Conditionals(gaussians, rest)
    return wrong, given.expected(given.log_densities_without(shares, law))


def _anything(points: Floats) -> Floats:
    """ln(share × density) of standardised cells that are wrong in no particular way."""
    height = math.log(WRONG_SHARE / math.pi / BROAD_SCALE)
    return np.asarray(height - np.log1p((points / BROAD_SCALE) ** 2))
