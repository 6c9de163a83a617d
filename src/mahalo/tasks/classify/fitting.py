"""From the evidence of one pass to a classifier."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mahalo import checks
from mahalo.covariance import FAMILIES
from mahalo.errors import DataError, Remedy
from mahalo.fitting.estimate import Classical
from mahalo.model.components import Components
from mahalo.model.coordinates import Coordinates
from mahalo.model.gaussian import Gaussian
from mahalo.model.laws import CHI_SQUARED, Law, Predictive, Student
from mahalo.model.membership import Membership
from mahalo.model.mixture import Mixture
from mahalo.moments.sums import Sums
from mahalo.rows import Table, add, threads
from mahalo.rows.arrays import Floats, Labels
from mahalo.rows.labels import Label, label_array
from mahalo.rows.types import Shaped
from mahalo.tasks.classify.calibration import calibrated, carried_over
from mahalo.tasks.classify.evidence import ClassRows, Evidence
from mahalo.tasks.classify.parts import PLAIN, ClassParts, Frame, Shrinkage
from mahalo.tasks.classify.slips import SlipFences, without_slips
from mahalo.tasks.classify.structure import StructureSearch
from mahalo.tasks.classify.tuning import Tuner, tested_rows

Priors: TypeAlias = ArrayLike | Mapping[Label, float] | Shaped | None


@dataclass(frozen=True)
class Solution:
    """A classifier, and the moments that it is made of. It holds no rows."""

    model: Mixture
    parts: ClassParts
    law: Law


@dataclass(frozen=True)
class _Classes:
    """One component for each class, and a way to get the sampled rows that took part in those."""

    labels: Labels
    shares: Floats
    dropped: Floats
    columns: tuple[str, ...] | None
    parts: ClassParts
    points: Callable[[], ClassRows]

    def model(self, parts: ClassParts, shrinkage: Shrinkage, law: Law) -> Mixture:
        gaussians, covariance, dropped = [], None, parts.shares(self.dropped).tolist()
        for index, move in enumerate(parts.moves(shrinkage.pooled).tolist()):
            if covariance is None or shrinkage.pooled < 1:
                covariance = parts.frame.covariance(parts.blend(index, move, shrinkage.diagonal))
            if covariance is None:
                label = self.labels.tolist()[parts.owners[index]]
                raise DataError(
                    f"With so little shrinkage, class {label!r} has no spread in some direction: "
                    "it has too few rows, or a column is constant or dependent within it.",
                    Remedy("leave {} at its default", shrinkage=...),
                )
            coordinates = Coordinates(parts.means[index], covariance, "zca", self.columns)
            gaussians.append(Gaussian._restore(coordinates, parts.counts[index], dropped[index]))
        laws = (law,) * len(parts)
        if isinstance(law, Student):
            laws = tuple(Predictive(law.freedom, x) for x in parts.inflations(shrinkage).tolist())
        components = Components(tuple(gaussians), parts.shares(self.shares), laws, parts.warps)
        return Mixture._restore(self.labels, parts.owners, components, shrinkage._asdict())


@dataclass(frozen=True)
class ClassifierOptions:
    """The options of `fit_classifier`, checked before any row is read."""

    family: str = "full"
    pooled: bool = False
    priors: Priors = None
    shrinkage: float | tuple[float, float] | None = None
    ddof: float = 0
    missing: str | None = None

    def __post_init__(self) -> None:
        checks.choice(self.family, FAMILIES, "family")
        checks.choice(self.missing, (None, "drop"), "missing")
        checks.not_negative(self.ddof, "ddof")
        self._given_shrinkage()

    @property
    def sums(self) -> type[Sums]:
        return FAMILIES[self.family].sums

    def solve(self, evidence: Evidence, deferred: bool = False) -> Solution:
        """If `deferred`, the p-values are calibrated on first use. Those of plain fits always are,
        since that takes longer than such a fit."""
        classes, shrinkage = self._classes(evidence), self._given_shrinkage()
        parts, points = classes.parts, classes.points
        law: Law = CHI_SQUARED
        with threads.algebra(len(parts.target)), np.errstate(all="ignore"):
            if shrinkage in PLAIN or len(tested := tested_rows(parts, points())) < 2:
                shrinkage = shrinkage or Shrinkage(1.0, 1.0)
            elif shrinkage:
                classes.model(parts, shrinkage, law)  # This refuses too little shrinkage.
                law = Tuner(parts, points().take(tested), classes.shares).given(shrinkage).law
            else:
                best = StructureSearch(tested, classes.shares, self.pooled).best(parts, points())
                parts, points = best.parts, lambda: best.points
                shrinkage, law = best.trial.shrinkage, best.trial.law
            model = classes.model(parts, shrinkage, law)
        components = model._components

        def calibrate() -> Membership | None:
            with threads.algebra(len(parts.target)), np.errstate(all="ignore"):
                return calibrated(components, parts, points(), shrinkage, classes.shares)

        model._calibration = calibrate if deferred or shrinkage in PLAIN else calibrate()
        return Solution(model, parts, law)

    def resume(self, earlier: Solution, evidence: Evidence) -> Solution:
        """Keep the earlier choices, and add the sampled rows, which are all later ones.

        Each row joins the likeliest component of its class, and a new class gets one of its own.
        """
        classes, before = self._classes(evidence, screened=False), earlier.parts
        points, frame, floor = classes.points(), before.frame, before.floor
        if not np.array_equal(frame.support.kept, classes.parts.frame.support.kept):
            frame, floor = classes.parts.frame, 0.0
        owners = np.searchsorted(classes.labels, earlier.model.labels)[before.owners]
        owners = np.append(owners, np.setdiff1d(np.arange(len(classes.labels)), owners))
        members = [*before.members, *[self.sums.empty(len(before.means[0]))] * len(owners)]
        if len(points):
            points = SlipFences.of(points, len(classes.labels)).separate(points)[0]
            table, odds = Table(points.values), np.zeros((len(owners), len(points)))
            with np.errstate(all="ignore"):
                odds[: len(before)] = np.nan_to_num(earlier.model._components.log_odds(table))
            chosen = np.where(owners[:, None] == points.classes, odds, -np.inf).argmax(axis=0)
            values = earlier.model._components.warped(table).values
            for index, sums in frame.sums(
                replace(points, values=values, components=chosen)
            ).items():
                members[index] += sums
        order = np.argsort(owners, kind="stable")
        members = [members[i] for i in order]
        parts = replace(before, frame=frame, members=members, owners=owners[order], floor=floor)
        shrinkage = self._given_shrinkage() or Shrinkage(**earlier.model.shrinkage)
        model = classes.model(parts, shrinkage, earlier.law)
        if membership := earlier.model._membership:
            model._calibration = carried_over(membership, model._components, parts, shrinkage)
        return Solution(model, parts, earlier.law)

    def _classes(self, evidence: Evidence, screened: bool = True) -> _Classes:
        members = evidence.groups.labelled().members
        names, given = list(members), evidence.groups.members
        if len(names) < 2:
            raise DataError(f"The rows hold only one class, {names[0]!r}. It takes two or more.")
        estimator = Classical(self.sums, self.missing, has_em=False)
        statistics = functools.reduce(add, members.values())
        total = estimator.of_statistics(statistics).sums
        for label, group in members.items():
            if not np.any(estimator.sums(group).count):
                raise DataError(
                    f"Class {label!r} has no complete row.",
                    Remedy("leave out the columns that it lacks"),
                    Remedy("use {}, which takes every observed cell", family="diagonal"),
                )
        each, factor = list(members.values()), members[names[0]].total / given[names[0]].total
        sizes = np.array([group.total for group in each])
        dropped = sizes - [estimator.sums(group).rows for group in each]
        complete, sample = self.sums.outer or self.missing == "drop", evidence.sample
        points: Callable[[], ClassRows]
        points = functools.cache(lambda: ClassRows.of(sample, names, factor, complete))
        screened = screened and self._given_shrinkage() not in PLAIN and len(points()) > 0
        if screened:
            tame, each = without_slips(points(), each, estimator)
            points, statistics = lambda: tame, functools.reduce(add, each)
            total = estimator.sums(statistics)
        sums, shares = list(map(estimator.sums, each)), self._shares(names, sizes)
        frame = Frame.of(FAMILIES[self.family], self.ddof, statistics, total, sums)
        assert sample.labels is not None
        labels = label_array(names, sample.labels.dtype)
        parts = ClassParts(frame, sums, np.arange(len(names)))
        return _Classes(labels, shares, dropped, statistics.columns, parts, points)

    def _given_shrinkage(self) -> Shrinkage | None:
        if (given := self.shrinkage) is None:
            return None
        both = given if isinstance(given, tuple | list) and len(given) == 2 else (given, given)
        first, second = (checks.fraction(amount, "shrinkage", ends=True) for amount in both)
        return Shrinkage(1.0 if self.pooled else float(first), float(second))

    def _shares(self, labels: list[Label], sizes: Floats) -> Floats:
        priors: Any = self.priors
        if priors is None:
            priors = sizes
        elif isinstance(priors, str):
            checks.choice(priors, ("equal",), "priors")
            priors = np.ones(len(labels))
        elif hasattr(priors, "keys"):  # A mapping, or a pandas series such as `value_counts()`.
            priors = [priors[label] for label in labels if label in priors]
        shares = checks.finite_array(priors, "priors")
        if shares.shape != (len(labels),) or shares.min() < 0 or not shares.any():
            raise DataError(
                f"priors must give a share, 0 or more, to each of the classes {labels!r:.200}."
            )
        return shares / float(shares.sum())
