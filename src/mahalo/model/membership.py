"""The p-value of a row's belonging to some group of a mixture.

One test asks whether the row is far from every component. In many columns most of D² comes from
directions in which no groups differ, and that test is weak. So a second one asks whether the row is
no nearer to any component than to the mixture as a whole (Ren et al., 2021).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mahalo.covariance import Covariance
from mahalo.model.components import Components
from mahalo.model.laws import Law
from mahalo.model.laws.empirical import Ranking, surprise
from mahalo.persistence import saved_as
from mahalo.rows import Table
from mahalo.rows.arrays import DOUBLE, Array, Floats, Indices, namespace, to_device, to_host
from mahalo.rows.kernels.maps import AffineMap
from mahalo.rows.labels import group_rows

# At this many columns, the two tests get equal parts of the level.
_EVEN_COLUMNS = 50


@saved_as("whole: whole[k, d]", within="covariance[d]", weights="float[k]", lean="float")
@dataclass(frozen=True, eq=False)
class Whole:
    """All rows as one Gaussian, in a form for which a pooled model needs no second covariance.

    Its covariance is `within`, plus 1 - `lean` times that of the means under their `weights`.
    """

    within: Covariance
    weights: Floats
    lean: float

    def whitening(self, means: Floats) -> AffineMap:
        centre = means[0] + self.weights @ (means - means[0])
        steps = (means - centre) * np.sqrt((1 - self.lean) * self.weights)[:, None]
        _, spreads, axes = np.linalg.svd(self.within.whiten(steps), full_matrices=False)
        matrix = self.within.whiten(np.eye(len(centre))).T
        matrix -= axes.T * (1 - (1 + spreads**2) ** -0.5) @ (axes @ matrix)
        # A lower triangle measures the same lengths in half the time.
        triangle = np.flip(np.linalg.qr(matrix[:, ::-1], "r"))
        return AffineMap(centre, np.ascontiguousarray(triangle), None, np.inf)


@saved_as(
    "membership: membership[k, d]",
    components="components[k, d]",
    laws="tuple[law, k] | tuple[law, 0]",
    scales="float[k]",
    far="ranking | None",
    whole="whole[k, d] | None",
    relative="ranking | None",
)
@dataclass(frozen=True, eq=False)
class Membership:
    """Each of the `components` has one of the `laws`, for its D² over one of the `scales`.

    A classifier also has the `Ranking` of each test's score: of -ln p in the likeliest component
    (`far`), and of the least D² less that in the `whole` (`relative`).
    """

    components: Components
    laws: tuple[Law, ...]
    scales: Floats
    far: Ranking | None = None
    whole: Whole | None = None
    relative: Ranking | None = None

    def p_values(self, block: Table) -> Floats:
        """On the host. NaN for an empty row."""
        block = self.components.warped(block)
        squared, ranks = self.components.squared_distances(block)
        squared /= to_device(self.scales[:, None], squared)
        largest, least = self.nearest(squared, ranks)
        if self.far is None:
            return largest
        first = self.far.p_value(surprise(largest))
        if self.relative is None:
            return first
        second = self.relative.p_value(np.nan_to_num(least - self.from_whole(block)))
        rank = self.components.gaussians[0].rank
        share = _EVEN_COLUMNS / (_EVEN_COLUMNS + rank)
        # The chance that either of two independent tests does as badly, for its share of the level.
        level = np.minimum(first / share, second / (1 - share))
        # The second test's law is known only for complete rows.
        return np.where(ranks == rank, level - share * (1 - share) * level**2, first)

    def nearest(self, squared: Array, ranks: Floats) -> tuple[Floats, Floats]:
        """For scaled squared distances: each row's largest p-value, and its least distance."""
        xp, largest, least = namespace(squared), np.zeros(len(ranks)), np.full(len(ranks), np.inf)
        for law, members in self._by_law:
            own = squared
            if len(members) < len(self.laws):
                own = xp.take(squared, to_device(members, squared), axis=0)
            nearest = to_host(xp.min(own, axis=0)).astype(DOUBLE, copy=False)
            np.maximum(largest, law.p_value(nearest, ranks), out=largest)
            np.minimum(least, nearest, out=least)
        return largest, least

    def from_whole(self, warped: Table) -> Floats:
        """Each row's D² in the `whole`, over the components' mean scale."""
        assert self.whole is not None
        squared = warped.empty(dtype=DOUBLE)
        self._whitening.squared_norms(warped, squared)
        return np.asarray(to_host(squared) / (self.whole.weights @ self.scales))

    @cached_property
    def _whitening(self) -> AffineMap:
        assert self.whole is not None
        return self.whole.whitening(self.components.means)

    @cached_property
    def _by_law(self) -> list[tuple[Law, Indices]]:
        """Among components with one law, only the nearest needs a p-value."""
        return group_rows(np.fromiter(self.laws, object, len(self.laws)))
