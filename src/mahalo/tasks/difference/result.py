"""What `difference` found."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np

from mahalo import checks
from mahalo.display import MOST_ROWS, Printable, Summary, counted
from mahalo.errors import DataError
from mahalo.model.findings import Finding, rounded
from mahalo.rows import threads
from mahalo.rows.arrays import Floats
from mahalo.rows.labels import Label
from mahalo.tasks.difference.blame import Change, blame, ranking
from mahalo.tasks.difference.describing import findings_of
from mahalo.tasks.difference.gaussians import Separation, Statistic
from mahalo.tasks.difference.permutation import PermutationTest
from mahalo.tasks.difference.samples import Samples

# Cohen's (1988) words for a distance between means, each up to its limit.
_SIZES = {"negligible": 0.2, "small": 0.5, "medium": 0.8, "large": math.inf}


class Difference(Printable):
    """How two tables, or the groups of one, differ. It prints as a summary.

    The textbook figures concern the numeric columns of the complete rows, or an EM fit if those are
    under half. They are computed when asked for, and are NaN where the rows are too few.

    Attributes
    ----------
    p_value : float
        The chance of so much evidence if the rows were dealt to the tables at random. It is NaN
        for `Moments` and `Gaussian`s, which have no rows.
    changed : list
        The names, or else positions, of the columns that changed, likeliest first.
    ranking : list
        All columns that the tables share, likeliest first.
    alpha : float
    groups : list
        The labels of the groups, in order. Two tables are 0 and 1.
    counts : list
        How many rows each has.
    """

    p_value: float
    changed: list[str | int]
    ranking: list[str | int]
    alpha: float
    groups: list[Label]
    counts: list[float]
    _separate: Callable[[], Separation | None]
    _samples: Samples | None = None
    _changes: Sequence[Change] = ()
    _copies_differ = _grouped = False

    @classmethod
    def _of_samples(
        cls, samples: Samples, alpha: float, ddof: float, grouped: bool
    ) -> "Difference":
        found, names = cls(), samples.names
        with threads.algebra(len(names)):
            pooled = samples.pooled()
            test = PermutationTest.of(pooled, alpha, samples.mean_differences())
            changes, followers = blame(pooled, test) if test.p_value <= alpha else ([], [])
        found.p_value, found.alpha = test.p_value, alpha
        found.changed = [names[change.column] for change in changes]
        others = (names[column] for column in ranking(test.own, test.related).tolist())
        found.ranking = list(dict.fromkeys([*found.changed, *others]))
        found.groups, found.counts = samples.labels, list(samples.counts)
        found._samples, found._changes, found._grouped = samples, changes + followers, grouped
        found._separate = partial(Separation.of_samples, samples, ddof)
        found._copies_differ = bool(len(test.changed_copies))
        return found

    @classmethod
    def _of_separation(
        cls, separation: Separation, names: Sequence[str | int], alpha: float
    ) -> "Difference":
        """Columns are ranked by the Bhattacharyya distance of each by itself."""
        found = cls()
        old, new = (covariance.diagonal() for covariance in separation.covariances)
        with np.errstate(all="ignore"):
            shifts = np.diff(separation.means, axis=0)[0] ** 2 / (old + new)
            costs = np.nan_to_num(shifts + np.log((old + new) ** 2 / (4 * old * new)))
        found.ranking = [names[column] for column in np.argsort(-costs, kind="stable")]
        found.p_value, found.alpha, found.changed = math.nan, alpha, []
        found.groups, found.counts = [0, 1], separation.counts.tolist()
        found._separation = separation
        return found

    @cached_property
    def findings(self) -> list[Finding]:
        """How each changed column has changed, and which columns only one table has."""
        if (samples := self._samples) is None:
            return []
        found = [
            each for change in self._changes for each in findings_of(change, samples, self._grouped)
        ]
        if self._copies_differ:
            shares = [1 - len(_distinct(part)) / len(part) for part in samples.values]
            found.append(Finding("copies", figures={"shares": shares}))
        return samples.unmatched + found

    @property
    def differs(self) -> bool:
        """Whether the p-value is at most `alpha`, or only one table has some column."""
        return self.p_value <= self.alpha or bool(self._samples and self._samples.unmatched)

    @property
    def distances(self) -> Floats:
        """Mahalanobis's D between each two groups' means, by the covariance within all groups."""
        if self._separation is None:
            return np.where(np.eye(len(self.groups)), 0.0, np.nan)
        return self._separation.distances

    @property
    def distance(self) -> float:
        """Mahalanobis's D between the two means, by the pooled covariance (divisor n - 2)."""
        return float(pair.distances[0, 1]) if (pair := self._pair("distance")) else math.nan

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """A confidence interval for the true `distance`, which is exact for Gaussian rows.

        Parameters
        ----------
        level : number between 0 and 1

        Returns
        -------
        low, high : float
            Both may lie below `distance`, which noise in many columns makes too large.
        """
        level, pair = checks.fraction(level, "level", ends=False), self._pair("interval")
        return pair.interval(level) if pair else (math.nan, math.nan)

    @property
    def hotelling(self) -> Statistic:
        """Hotelling's T² for equal means, as `statistic` and `p_value`."""
        return (
            pair.hotelling if (pair := self._pair("hotelling")) else Statistic(math.nan, math.nan)
        )

    @property
    def box_m(self) -> Statistic:
        """Box's M for equal covariances in all groups, as `statistic` and `p_value`."""
        return self._separation.box_m if self._separation else Statistic(math.nan, math.nan)

    @property
    def kl(self) -> float:
        """The Kullback-Leibler divergence: what B's Gaussian costs under A's, in nats per row."""
        return pair.kl if (pair := self._pair("kl")) else math.nan

    @property
    def bhattacharyya(self) -> float:
        """The Bhattacharyya distance between the two Gaussians."""
        return pair.bhattacharyya if (pair := self._pair("bhattacharyya")) else math.nan

    @property
    def frechet(self) -> float:
        """The Fréchet (2-Wasserstein) distance between the two Gaussians. It is not squared."""
        return pair.frechet if (pair := self._pair("frechet")) else math.nan

    @cached_property
    def _separation(self) -> Separation | None:
        try:
            return self._separate()
        except DataError:  # Too few cells for EM.
            return None

    def _pair(self, name: str) -> Separation | None:
        if len(self.groups) > 2:
            raise DataError(
                f"`{name}` compares two groups, and there are {len(self.groups)}. See `distances`."
            )
        return self._separation

    def _summary(self) -> Summary:
        findings = [str(finding) for finding in self.findings]
        if len(findings) > 2 * MOST_ROWS + 1:
            findings[2 * MOST_ROWS :] = [f"and {len(findings) - 2 * MOST_ROWS:,} more"]
        verdict = (self._verdict(), *findings)
        if len(self.groups) == 2:
            return Summary(self._sizes(), postscript=verdict)
        labels, shown = [str(label) for label in self.groups], slice(MOST_ROWS)
        rows = [
            (label, f"{count:,.0f}", *(f"{distance:.2f}" for distance in distances[shown]))
            for label, count, distances in zip(labels, self.counts, self.distances, strict=True)
        ]
        heading = f"Mahalanobis's D between the means of {len(labels)} groups"
        return Summary(heading, ("group", "rows", *labels[shown]), rows, postscript=verdict)

    def _sizes(self) -> str:
        sides = ["the first", "the second"]
        if self._grouped:
            sides = [repr(str(label)) for label in self.groups]
        sides = [
            side if math.isnan(count) else f"{side} ({counted(count, 'row')})"
            for side, count in zip(sides, self.counts, strict=True)
        ]
        text = f"From {sides[0]} to {sides[1]}"
        if not math.isfinite(self.distance):
            return f"{text}:"
        low, high = self.interval()
        text += f", the means move by D = {rounded(self.distance)} deviations"
        if not math.isnan(low):
            words = " to ".join(dict.fromkeys(map(_size_of, (low, high))))
            text += f" (95% interval {rounded(low, high)} to {rounded(high, low)}: {words})"
        return f"{text}."

    def _verdict(self) -> str:
        if math.isnan(self.p_value):
            return "A test that holds for any table needs the rows. See `hotelling` and `box_m`."
        p_value = f"p = {self.p_value:.2g}" if self.p_value > 1e-15 else "p < 1e-15"
        subject = "groups" if self._grouped else "tables"
        if self.p_value > self.alpha:
            shared = " in the columns that they share" * bool(self.findings)
            return f"No sign that the {subject} differ{shared} ({p_value})."
        if not self.changed:
            return f"The {subject} differ ({p_value}), though no one column stands out."
        columns = f"{len(self.changed):,} of {counted(len(self.ranking), 'column')}"
        return f"The {subject} differ ({p_value}), in {columns}:"


def _size_of(distance: float) -> str:
    return next(word for word, limit in _SIZES.items() if distance <= limit)


def _distinct(rows: Floats) -> Floats:
    return np.unique(np.nan_to_num(rows, nan=np.inf), axis=0)
