"""Several Gaussians with their shares, scored together on a block of rows."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mahalo.covariance import FAMILIES, FULL, Covariance, Full, Stack
from mahalo.covariance.marginals import Marginals, Measured
from mahalo.covariance.stack import diagonals
from mahalo.model.conditionals import Conditionals
from mahalo.model.draft import Draft
from mahalo.model.gaussian import Gaussian
from mahalo.model.laws import CHI_SQUARED, Law, Predictive, Student
from mahalo.model.scoring import checked
from mahalo.model.screen import ComponentScreen
from mahalo.model.warps import Warps
from mahalo.persistence import saved_as
from mahalo.rows import Table, threads
from mahalo.rows.arrays import (
    DOUBLE,
    Array,
    Floats,
    Indices,
    first_largest,
    put,
    to_device,
    to_host,
)
from mahalo.rows.kernels.maps import AffineMap, LinearMap, RowMap
from mahalo.sketch.profile import RIDGE

# Past this many deviations, only a row's direction decides which component is least unlikely.
_HORIZON = 1e15
# With means farther apart than this, linear scores would be small differences of large terms.
_MOST_LINEAR_DEVIATIONS = 300
# A squared distance that is a smaller part than this of the terms that it sums has lost digits.
_LEAST_REMAINDER = 1e-4
# With fewer components × columns, it is as quick to measure each component by itself.
_FEWEST_SHARED = 48
# With more components × columns², a call for each component is a small part of one row's work.
_MOST_STACKED = 1 << 18
# So many rows of a block show whether it has many missing cells.
_PROBED_ROWS = 100


@saved_as(
    "components: components[k, d]",
    gaussians="tuple[gaussian[d], k]",
    shares="float[k]",
    laws="tuple[law, k]",
    warps="warps[d] | None",
)
@dataclass(frozen=True, eq=False)
class Components:
    """The `gaussians` have the same columns and support. Each has a law for its density.

    With `warps`, they describe the warped rows. Scores have a row for each component and a column
    for each row of the block.
    """

    gaussians: tuple[Gaussian, ...]
    shares: Floats
    laws: tuple[Law, ...]
    warps: Warps | None = None

    def __len__(self) -> int:
        return len(self.gaussians)

    def warped(self, block: Table) -> Table:
        return self.warps.apply(block) if self.warps else block

    def squared_distances(self, warped: Table) -> tuple[Array, Floats]:
        """D² for rows that are `warped` already, and the dimensions that each was measured in."""
        if found := self._together(warped, False):
            return found.squared, found.ranks
        scores = self._room(warped)
        ranks = np.full(warped.count, float(self.gaussians[0].rank))
        if self._shared:
            if len(doubtful := self._shared.squared_distances(warped, scores)):
                again, ranks[doubtful] = self._one_by_one.squared_distances(warped.take(doubtful))
                _put_columns(scores, doubtful, again)
            return scores, ranks
        for index, gaussian in enumerate(self.gaussians):
            odd = gaussian._scorer.squared_distances(warped, scores[index, ...])
        if odd:
            ranks[odd[0]] = odd[1].ranks
        return scores, ranks

    def log_densities(self, block: Table) -> Array:
        """ln(share × density)."""
        scores = self._log_densities(self.warped(block))
        if self.warps:
            scores += self.warps.log_jacobians(block)
        return scores

    def conditional(self, block: Table) -> Floats:
        """The centre of each cell's law, given its row's other observed cells, on the host."""
        stack, centre, scale = self._standardised
        points = (self.warped(block).to_host() - centre) / scale
        given = Conditionals(stack, points)
        logs = np.empty((*points.shape, len(self)))
        for law in set(self.laws):
            own = np.array([each == law for each in self.laws])
            logs[..., own] = given.log_densities_without(self.shares, law)[..., own]
        cells = centre + scale * given.expected(logs)
        return np.asarray(self.warps.undo(cells) if self.warps else cells)

    @cached_property
    def _standardised(self) -> tuple[Stack, Floats, Floats]:
        """The Gaussians at full rank, in units of a centre and a scale."""
        matrices = np.array([each._covariance.dense() for each in self.gaussians])
        centre, scale = self.shares @ self.means, np.sqrt(self.shares @ diagonals(matrices))
        scale[scale == 0] = 1.0
        means, floor = (self.means - centre) / scale, np.full(len(scale), RIDGE)
        return FULL.stack(means, matrices / np.outer(scale, scale), floor), centre, scale

    def log_odds(self, block: Table) -> Array:
        """`log_densities` up to a constant for each row, whose best is finite even if it is far.

        An empty row gets the shares.
        """
        block = self.warped(block)
        if block.count == 1 and block.xp is np and (scores := self._of_one_row(block)) is not None:
            return scores
        if self._linear:
            scores = self._room(block)
            if self._linear.project(block, scores.T):
                return scores
        scores = self._log_densities(block)
        likeliest = int(self.shares.argmax())
        if math.isfinite(block.xp.sum(scores[likeliest, ...])):
            return scores
        odd = to_host(~block.xp.isfinite(block.xp.max(scores, axis=0)))
        centre = self.gaussians[likeliest]
        steps = block.take(odd).to_host() - centre.mean
        deviations = np.sqrt(centre._covariance.variances)
        steps *= deviations > 0
        steps /= np.fmax.reduce(np.abs(steps), axis=1, keepdims=True)
        steps *= _HORIZON / np.fmax.reduce(np.abs(steps) / deviations, axis=1, keepdims=True)
        pulled = self._log_densities(Table(centre.mean + steps)).T
        put(scores.T, odd, np.where(np.isnan(pulled), np.log(self.shares), pulled))
        return scores

    def likeliest(self, block: Table) -> Array:
        """The position of each row's likeliest component."""
        if block.xp is not np or block.dtype != DOUBLE or block.count == 1 or not self._draft:
            return first_largest(self._merits(block))
        draft, unwarped = self._draft
        if (rounded := draft.rounded(self.warped(block))) is None:
            return first_largest(self._merits(block))
        chosen, close = draft.choose(unwarped._merits(rounded))
        if len(close):
            chosen[close] = first_largest(self._merits(block.take(close)))
        return chosen

    def _of_one_row(self, warped: Table) -> Floats | None:
        """`log_odds` by all components at once, unless the row needs care."""
        if self._stacked is None or self._lines is None:
            return None
        whitened = self._stacked @ (np.asarray(warped.values) - self.means)[:, :, None]
        merits: Floats = (whitened * whitened).sum(axis=1) * self._lines[0] + self._lines[1]
        if not math.isfinite(merits.sum()):
            return None
        if isinstance(law := self.laws[0], Student):
            return np.asarray(np.log(-merits) * (-(law.freedom + whitened.shape[1]) / 2))
        return merits / 2

    def _merits(self, block: Table) -> Array:
        """Scores whose largest is that of `log_odds`, with no more work than finding it takes."""
        if block.count == 1 or self._linear or self._lines is None:
            return self.log_odds(block)
        # Incomplete rows need their densities, and would be measured twice.
        if block.count > _PROBED_ROWS and np.isnan(block.few(_PROBED_ROWS)).any():
            return self.log_odds(block)
        warped = self.warped(block)
        if block.xp is np and self._screen and (scores := self._screen.scores(warped)) is not None:
            return scores
        squared, ranks = self.squared_distances(warped)
        if ranks.min() < self.gaussians[0].rank or not math.isfinite(block.xp.sum(squared[0, :])):
            return self.log_odds(block)
        squared *= to_device(self._lines[0], squared)
        squared += to_device(self._lines[1], squared)
        return squared

    def marginal(self, columns: Indices) -> "Components":
        gaussians = tuple(gaussian.marginal(columns) for gaussian in self.gaussians)
        return replace(self, gaussians=gaussians, warps=self.warps and self.warps.take(columns))

    def unwarped(self, gaussian: Gaussian) -> Gaussian:
        """A Gaussian of the warped rows, as one that takes the rows as they are given."""
        if self.warps is None:
            return gaussian
        origin, shape = self.warps.undo(gaussian.mean[None])[0], gaussian._covariance
        warps, factors = self.warps.about(origin)
        rounding = shape.rounding * factors
        if FAMILIES[shape.family].sums.outer:
            matrix = shape.dense() * np.outer(factors, factors)
            shape = Full(matrix, rounding, independent=shape.kept)
        else:
            shape = FAMILIES[shape.family].fit(shape.variances * factors**2, rounding)
        parts = replace(gaussian._coordinates, origin=origin, covariance=shape, warps=warps)
        return gaussian._with(parts)

    @cached_property
    def covariance(self) -> Covariance | None:
        """The one that all components have, if they are pooled."""
        first = self.gaussians[0]._covariance
        pooled = all(g._covariance is first and not g._warps for g in self.gaussians)
        return first if pooled else None

    @cached_property
    def means(self) -> Floats:
        return np.array([gaussian.mean for gaussian in self.gaussians])

    def _log_densities(self, warped: Table) -> Array:
        logs = np.log(self.shares).tolist()
        if found := self._together(warped, True):
            for law, log, own, log_dets in zip(self.laws, logs, *found[1:3], strict=True):
                law.log_density(own, found.ranks, log - log_dets / 2)
            return found.squared
        scores = self._room(warped)
        if not self._shared:
            for index, (gaussian, law) in enumerate(zip(self.gaussians, self.laws, strict=True)):
                gaussian._scorer.log_densities(warped, scores[index, ...], logs[index], law)
            return scores
        doubtful = self._shared.squared_distances(warped, scores)
        covariance = self.gaussians[0]._covariance
        for index, law in enumerate(self.laws):
            plus = logs[index] - covariance.log_det / 2
            law.log_density(scores[index, ...], covariance.rank, plus)
        if len(doubtful):
            _put_columns(scores, doubtful, self._one_by_one._log_densities(warped.take(doubtful)))
        return scores

    def _together(self, warped: Table, densities: bool) -> Measured | None:
        """Measure in one pass for all components, if the rows are few or often incomplete."""
        if not (warped.is_few or warped.looks_gappy()) or self._marginals is None:
            return None
        values = warped.to_host()
        return checked(self._marginals.measure(values, self.means, densities), values, warped)

    def _room(self, block: Table) -> Array:
        like = block.block(slice(0, 0)).empty(dtype=DOUBLE)
        return block.xp.empty((len(self), block.count), dtype=like.dtype, device=like.device)

    @cached_property
    def _shared(self) -> "_SharedMetric | None":
        if self.covariance and (len(self) - 1) * self.covariance.rank >= _FEWEST_SHARED:
            with threads.algebra(self.covariance.rank):
                return _SharedMetric.of(self.covariance, self.means)
        return None

    @cached_property
    def _stacked(self) -> Floats | None:
        """Every component's whitening matrix, if those are small."""
        count, width = self.means.shape
        if count * width**2 > _MOST_STACKED or not self.gaussians[0].rank:
            return None
        return np.array([g._covariance.whiten(np.eye(width)).T for g in self.gaussians])

    @cached_property
    def _marginals(self) -> Marginals | None:
        (count, width), parts = self.means.shape, self.gaussians
        if count * width**2 > _MOST_STACKED or not all(
            g._covariance.prefers_marginals and not g._warps for g in parts
        ):
            return None
        return Marginals.joined([g._covariance.marginals for g in parts])

    @cached_property
    def _one_by_one(self) -> "Components":
        copy = replace(self)
        vars(copy)["_shared"] = None
        return copy

    @cached_property
    def _linear(self) -> RowMap | None:
        """Gaussians that share a covariance have log-odds that are linear in the row."""
        if not (self.covariance and self.shares.all() and set(self.laws) == {CHI_SQUARED}):
            return None
        centre = self.means.mean(axis=0)
        squared = self.covariance.squared_norms(self.means - centre)
        if squared.max() > _MOST_LINEAR_DEVIATIONS**2:
            return None
        slopes = self.covariance.solve(self.means - centre)
        return AffineMap(centre, slopes, np.log(self.shares) - squared / 2, math.inf)

    @cached_property
    def _lines(self) -> tuple[Floats, Floats] | None:
        """Slopes and intercepts in D², as columns, of a score that rises with share × density.

        For Gaussians that is its logarithm. For Student laws with one ν, it is minus its power
        -2 / (ν + r).
        """
        if any(gaussian._warps for gaussian in self.gaussians) or not self.shares.all():
            return None
        log_dets = np.array([gaussian._covariance.log_det for gaussian in self.gaussians])
        costs = (log_dets - 2 * np.log(self.shares))[:, None]
        if set(self.laws) == {CHI_SQUARED}:
            return -np.ones_like(costs), -costs
        laws = [law for law in self.laws if isinstance(law, Student)]
        if len(laws) < len(self) or len({law.freedom for law in laws}) > 1:
            return None
        freedom, rank = laws[0].freedom, self.gaussians[0].rank
        scales = np.array([[law.inflation if isinstance(law, Predictive) else 1.0] for law in laws])
        logs = (costs + rank * np.log(scales)) / (freedom + rank)
        factors = -np.exp(logs - logs.max())
        return factors / scales, factors * freedom

    @cached_property
    def _screen(self) -> ComponentScreen | None:
        if self.covariance or self._lines is None:
            return None
        return ComponentScreen.of(self.gaussians, *self._lines)

    @cached_property
    def _draft(self) -> "tuple[Draft, Components] | None":
        """With the components that score its rounded rows."""
        if self.covariance or self._lines is None:
            return None
        if (draft := Draft.of(self.gaussians, *self._lines)) is None:
            return None
        return draft, replace(self, gaussians=draft.gaussians, warps=None)


@dataclass(frozen=True)
class _SharedMetric:
    """Distances to many means under one covariance, as ‖z‖² - 2 z·m + ‖m‖²."""

    whitening: LinearMap
    other_terms: RowMap

    @classmethod
    def of(cls, covariance: Covariance, means: Floats) -> "_SharedMetric":
        centre = np.median(means, axis=0)
        slopes, squared = covariance.solve(means - centre), covariance.squared_norms(means - centre)
        whitening = covariance.whitening(centre).about(centre, exact=True)
        return cls(whitening, AffineMap(centre, -2 * slopes, squared, math.inf))

    def squared_distances(self, block: Table, out: Array) -> Indices:
        """Fill `out`. Return the rows that need more care: incomplete, or very near a mean."""
        norms = block.empty(dtype=DOUBLE)
        if not self.whitening.squared_norms(block, norms):
            block.refuse_infinity()
        self.other_terms.project(block, out.T)
        out += norms
        return np.flatnonzero(to_host(~(block.xp.min(out, axis=0) > _LEAST_REMAINDER * norms)))


def _put_columns(scores: Array, columns: Indices, values: Array) -> None:
    chosen = np.zeros(scores.shape[1], bool)
    chosen[columns] = True
    put(scores.T, chosen, to_host(values).T)
