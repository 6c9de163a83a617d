"""The sampled rows that shape the clusters, and the way from their fit to a model of the table."""

import functools
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mahalo.covariance import DIAGONAL, FULL, Covariance, Family, Stack
from mahalo.covariance.extension import extended, lifted
from mahalo.covariance.support import Support
from mahalo.errors import DataError, warn
from mahalo.fitting.mixtures import Design, Effort, MixtureFit, Search
from mahalo.fitting.mixtures.levels import Levels
from mahalo.fitting.mixtures.search import TREE_ROWS
from mahalo.model.components import Components
from mahalo.model.coordinates import Coordinates
from mahalo.model.encoding import Encoding
from mahalo.model.gaussian import Gaussian
from mahalo.model.indicators import INDICATOR_RIDGE, Indicators
from mahalo.model.laws import Law
from mahalo.model.mixture import Mixture
from mahalo.rows import Rows, Table
from mahalo.rows.arrays import Array, Floats, Indices, Mask, any_in_row, to_device, to_host
from mahalo.rows.sampling import Sample
from mahalo.sketch import Profile, Sketch
from mahalo.sketch.profile import FEW_VALUES
from mahalo.sketch.support import ordinary_row
from mahalo.tasks.cluster.request import SMALLEST_GROUP, Request
from mahalo.tasks.cluster.shapes import FixedFamily

# The search runs EM hundreds of times, so it sees only so many rows. The last step sees them all.
SEARCHED_ROWS = 2000
# Of the rows that a sample does not foresee, so many join it: a tenth of what a tree sees.
_MOST_STRAYS = 100
# If more of the rows than this have a wild value, the columns are just many or heavy-tailed.
_MOST_WILD = 0.15
# Rows must repeat by chance unless their columns allow this many times as many different ones.
_ROOM = 10
# No row weighs more than so many times this quantile of the weights.
_HEAVY, _HEAVY_QUANTILE = 2, 0.95


@dataclass(eq=False)
class Sampled:
    """A `sketch` of a table with these `names`, less its wild rows.

    Attributes
    ----------
    overall : the profile of all its columns
    fences : for each column, the values beyond which a row is wild; None if no row is
    family : the shape of the clusters' covariances
    """

    sketch: Sketch
    names: tuple[str, ...] | None
    overall: Profile
    fences: Floats | None
    family: Family

    @classmethod
    def of(cls, rows: Rows, size: int, family: Family) -> "Sampled":
        sketch = Sketch.of_sample(Sample.of_chosen(rows, size, _weighs))
        if len(sketch) < 2:
            raise DataError("All the rows that count are equal, so there is nothing to cluster.")
        profile = _profile(sketch)
        found = cls._tamed(sketch, profile, rows.columns, family)
        if sketch.coverage < 1:
            # A small, far group or a rare break of a relation may have escaped the sample.
            support = found.support.support if found.support else None
            about = (found.numbers, support, found.anchor) if support else None
            is_stray = functools.partial(_strays, profile.fences, about)
            strays = Sample.of_chosen(rows, _MOST_STRAYS, is_stray)
            if len(strays.values):
                found = cls._tamed(sketch.including(strays), profile, rows.columns, family)
            else:
                found.fences = None
        found._check()
        return found

    @classmethod
    def _tamed(
        cls, sketch: Sketch, profile: Profile, names: tuple[str, ...] | None, family: Family
    ) -> "Sampled":
        """Rows beyond the profile's fences are wild, unless they are enough for a cluster."""
        near, copies = profile.fences, sketch.weights / max(sketch.weights.min(), 1)
        fences = _past_groups(sketch.values, copies, near)
        wild = _beyond(fences, sketch.values)
        if wild.sum() > _MOST_WILD * len(sketch):
            return cls(sketch, names, profile, None, family)
        if wild.any():
            profile = _profile(sketch := sketch.without(wild))
        if len(sketch) > TREE_ROWS and (far := _beyond(near, sketch.values)).any():
            # A tree would see too few of a small group, so they go first.
            sketch = sketch.take(np.argsort(~far | (far.cumsum() > _MOST_STRAYS), kind="stable"))
        needed = wild.any() or sketch.coverage < 1
        return cls(sketch, names, profile, fences if needed else None, family)

    @property
    def whole(self) -> bool:
        """Whether every row was sampled."""
        return self.sketch.coverage == 1

    @cached_property
    def numbers(self) -> Indices:
        return self.sketch.schema.numbers(len(self.sketch.order))

    @cached_property
    def support(self) -> Covariance | None:
        """The numbers' constants and, if the clusters have correlations, their relations."""
        if isinstance(self.family, FixedFamily) or not len(self.numbers):
            return None
        return self.sketch.select(self.numbers).support(self.family is FULL)

    @cached_property
    def anchor(self) -> Floats:
        """The numbers of a row that keeps all relations."""
        cells = self.sketch.values[:, self.numbers]
        return ordinary_row(cells) if len(self.numbers) else np.empty(0)

    @cached_property
    def kept(self) -> Indices:
        """The columns of numbers that count, in the sketch's order unless the caller fixed them."""
        if not self.support:
            return self.numbers
        return self.sketch.order[np.isin(self.sketch.order, self.numbers[self.support.kept])]

    @cached_property
    def profile(self) -> Profile:
        """That of the `kept` columns."""
        return self.overall.select(self.kept)

    @cached_property
    def scale(self) -> Floats:
        return self.profile.scale if self.family.unit_free else np.ones(len(self.kept))

    @cached_property
    def points(self) -> Floats:
        """The `kept` columns, standardised. Categories alone get one of zeros, which EM needs."""
        if not len(self.kept):
            return np.zeros((len(self.sketch), 1))
        values = self.sketch.values[:, self.kept]
        return np.asfortranarray((values - self.profile.centre) / self.scale)

    @cached_property
    def steps(self) -> Floats:
        """The grid that each column of the `points` lies on."""
        steps = np.where(self.profile.steps > 0, self.profile.steps, self.scale) / self.scale
        return steps if len(steps) else np.ones(1)

    @cached_property
    def outline(self) -> Floats:
        """The `points` as a start sees them, with far groups drawn in."""
        limits = (self.profile.fences - self.profile.centre) / self.scale
        return np.clip(self.points, *limits) if len(self.kept) else self.points

    @cached_property
    def indicators(self) -> Indicators:
        return Indicators.of(self.sketch.table(), self.sketch.order)

    @cached_property
    def levels(self) -> Levels | None:
        if not (self.sketch.schema and self.indicators):
            return None
        return Levels.of(self.indicators, self.sketch.table())

    def _check(self) -> None:
        """Refuse rows in which nothing varies, and warn of the columns that do not count."""
        if not len(self.kept) and not self.levels:
            raise DataError("The rows differ too little, so there is nothing to cluster.")
        if self.support and self.support.support:
            names = [self.names[j] if self.names else j for j in self.numbers.tolist()]
            warn(
                f"The clusters have rank {self.support.rank:,}, not {len(self.numbers):,}: "
                f"{self.support.support.describe(names)}. They use the other columns."
            )

    def search(
        self, request: Request, design: Design, effort: Effort, fewest: int, size: int
    ) -> Search:
        """Among the first `size` rows. `fewest` is the default smallest size of a cluster."""
        given, levels = self.sketch.weights[:size], self.overall.levels
        count, wanted = float(len(given)), request.count or 1
        # Copies of a row are no new evidence, unless the grid is so coarse that rows must repeat.
        if crowded := np.log(levels).sum() < np.log(_ROOM * count) or levels.max() <= FEW_VALUES:
            count = max(min(given.sum(), SEARCHED_ROWS), count)
        weights = given if crowded or design.hard else _light(given)
        weights = weights * (count / weights.sum())
        counts, least = (weights if crowded else np.ones(len(given))), float(fewest)
        if request.min_size or counts.sum() < fewest * wanted:
            counts, least = given, request.min_size or fewest
            if len(given) < len(self.sketch) or not self.whole:
                least = max(least * given.sum() / request.total, min(least, fewest))
        # Weights that add up to the limit must reach it in any order of adding.
        least = min(least, counts.sum() / wanted) * (1 - 1e-12)
        seen = (self.levels and self.levels.take(slice(size)), self.outline[:size])
        options = (request.count, least, counts, *seen, effort, request.rng, request.tick)
        return Search(np.asfortranarray(self.points[:size]), weights, design, *options)

    def unit_cost(self, fit: MixtureFit) -> float:
        """The nats per row that the cells cost beyond a `fit` of the `points`."""
        if not len(self.kept):
            heights = -fit.gaussians.log_dets[:1] / 2
            return float(fit.design.law.log_density(fit.squared[0, :1].copy(), 1, heights)[0])
        seen = np.average(~np.isnan(self.points), 0, self.sketch.weights)
        return float(seen @ np.log(self.scale))

    def level_parameters(self, count: int) -> int:
        """How many shares of levels so many components estimate."""
        return count * int(self.levels.freedoms.sum()) if self.levels else 0

    def covariances(self, stack: Stack) -> list[Covariance]:
        """Those of the `kept` columns in the table's order and units, from the `points`' own."""
        if not len(self.kept):
            return []
        back, outer = self.kept.argsort(), self.family.sums.outer
        scaled = stack.covariances * self.family.sums.products(self.scale)
        scaled = scaled[:, back[:, None], back] if outer else scaled[:, back]
        return [self.family.fit(np.array(each), 0 * self.scale) for each in scaled]

    def mixture(
        self,
        means: Floats,
        covariances: list[Covariance],
        sizes: Floats,
        law: Law,
        share_rows: float = 0.0,
        level_logs: Floats | None = None,
    ) -> Mixture:
        """With a cluster for each of these means of the `points`."""
        encoding, names = None, self.names
        if schema := self.sketch.schema:
            width, joint = len(self.sketch.order), not len(self.kept)
            encoding = Encoding(names, width, schema, self.indicators, joint, level_logs)
            names = encoding.names
        if len(self.kept):
            means, covariances = self._on_support(means, covariances)
        else:
            # These Gaussians of the indicators give distances, but no part of the density.
            assert level_logs is not None
            constants = np.tile(self.anchor, (len(sizes), 1))
            chances = np.exp(level_logs)
            means = np.hstack([constants, chances])
            spreads = np.hstack([0 * constants, chances * (1 - chances) + INDICATOR_RIDGE])
            covariances = [DIAGONAL.fit(each, 0 * each) for each in spreads]
        gaussians = tuple(
            Gaussian._restore(Coordinates(mean, covariance, "zca", names), float(size))
            for mean, covariance, size in zip(means, covariances, sizes, strict=True)
        )
        shares, each = sizes + share_rows, np.arange(len(sizes))
        parts = Components(gaussians, shares / shares.sum(), (law,) * len(sizes))
        return Mixture._restore(each, each, parts, {}, None, encoding)

    def _on_support(
        self, means: Floats, covariances: list[Covariance]
    ) -> tuple[Floats, list[Covariance]]:
        """In all the columns of numbers."""
        means = (means * self.scale + self.profile.centre)[:, self.kept.argsort()]
        if not (support := self.support):
            return means, covariances
        widened = {id(each): extended(each, support) for each in covariances}
        return lifted(means, support, self.anchor), [widened[id(each)] for each in covariances]


def wild_rows(fences: Floats | None, table: Table) -> Array:
    """A mask that lies where the table does."""
    if fences is None:
        return to_device(np.zeros(table.count, bool), table.values)

    def mark(block: Table, out: Array) -> None:
        out[...] = to_device(_beyond(fences, block.to_host()), out)

    return table.fill(mark, dtype=np.dtype(bool))


def _weighs(table: Table) -> Mask:
    return np.ones(table.count, bool) if table.weights is None else to_host(table.weights > 0)


def _beyond(fences: Floats, values: Floats) -> Mask:
    return np.asarray(any_in_row((values < fences[0]) | (values > fences[1])))


def _light(weights: Floats) -> Floats:
    """One heavy row is no cluster, however tightly its copies lie, and no column's scale either."""
    return weights.clip(max=_HEAVY * np.sort(weights)[int(_HEAVY_QUANTILE * len(weights))])


def _profile(sketch: Sketch) -> Profile:
    """No level of a category is wild."""
    profile = replace(sketch, weights=_light(sketch.weights)).profile
    profile.fences[:, sketch.schema.categories] = [[-np.inf], [np.inf]]
    return profile


def _past_groups(values: Floats, copies: Floats, fences: Floats) -> Floats:
    """Move each fence past the values beyond it, if they are enough for a cluster."""
    beyond, fences = np.array([values < fences[0], values > fences[1]]), fences.copy()
    for side, column in np.argwhere(copies @ beyond >= SMALLEST_GROUP) if beyond.any() else ():
        own = beyond[side, :, column]
        group = values[own, column, None]
        fences[side, column] = _past_groups(group, copies[own], Profile.of(group).fences)[side, 0]
    return fences


def _strays(fences: Floats, about: tuple[Indices, Support, Floats] | None, table: Table) -> Mask:
    """Rows beyond the fences, or off a support of some columns that passes through a point."""
    strays = to_host(wild_rows(fences, table))
    if about:
        columns, support, anchor = about
        strays |= support.broken(table.select(columns), anchor, SEARCHED_ROWS) >= 0
    return strays & _weighs(table)
