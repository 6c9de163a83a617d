"""From the evidence of one pass to a classifier."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from mahalo import checks
from mahalo.covariance import FAMILIES
from mahalo.errors import DataError, Remedy
from mahalo.model.components import Components
from mahalo.model.coordinates import Coordinates
from mahalo.model.corrections import Correction
from mahalo.model.encoding import Encoding
from mahalo.model.gaussian import Gaussian
from mahalo.model.laws import CHI_SQUARED, Law, Predictive, Student
from mahalo.model.membership import Membership
from mahalo.model.mixture import Mixture
from mahalo.moments.sums import Sums
from mahalo.rows import Rows, add, threads
from mahalo.rows.arrays import Floats
from mahalo.rows.labels import Label
from mahalo.rows.types import ArrayLike, ColumnChoice, Shaped
from mahalo.tasks.classify.calibration import calibrated
from mahalo.tasks.classify.correction import corrected
from mahalo.tasks.classify.evidence import Evidence
from mahalo.tasks.classify.frame import Frame
from mahalo.tasks.classify.parts import PLAIN, ClassParts, Shrinkage
from mahalo.tasks.classify.structure import best_structure
from mahalo.tasks.classify.training import Classes, prepare
from mahalo.tasks.classify.tuning import Tuner, tested_rows

Priors: TypeAlias = ArrayLike | Mapping[Label, float] | Shaped | None


@dataclass
class Solution:
    """All that a classifier is made of. It holds no rows.

    Its choices stay through updates until it has far more rows than they were `chosen_at`.
    """

    classes: Classes
    shares: Floats
    encoding: Encoding | None
    frame: Frame
    fences: Floats | None
    parts: ClassParts
    shrinkage: Shrinkage
    law: Law = CHI_SQUARED
    correction: Correction | None = None
    chosen_at: float = 0.0

    @functools.cached_property
    def model(self) -> Mixture:
        parts, frame, shrinkage, law = self.parts, self.frame, self.shrinkage, self.law
        gaussians, covariance, means = [], None, frame.lifted(parts.means)
        dropped = parts.shares(self.classes.dropped).tolist()
        for index, move in enumerate(parts.moves(shrinkage.pooled).tolist()):
            if covariance is None or shrinkage.pooled < 1:
                covariance = frame.covariance(parts, index, move, shrinkage.diagonal)
            if covariance is None:
                label = self.classes.labels.tolist()[parts.owners[index]]
                raise DataError(
                    f"With so little shrinkage, class {label!r} has no spread in some direction: "
                    "it has too few rows, or a column is constant or dependent within it.",
                    Remedy("leave {} at its default", shrinkage=...),
                )
            coordinates = Coordinates(means[index], covariance, "zca", frame.columns)
            gaussians.append(Gaussian._restore(coordinates, parts.counts[index], dropped[index]))
        laws = (law,) * len(parts)
        if isinstance(law, Student):
            laws = tuple(Predictive(law.freedom, x) for x in parts.inflations(shrinkage).tolist())
        if warps := parts.warps:
            warps = replace(warps, columns=frame.support.kept[warps.columns])
        components = Components(tuple(gaussians), parts.shares(self.shares), laws, warps)
        rest = (shrinkage._asdict(), None, self.encoding, self.correction)
        return Mixture._restore(self.classes.labels, parts.owners, components, *rest)


@dataclass(frozen=True)
class ClassifierOptions:
    """The options of `fit_classifier`, checked before any row is read."""

    family: str = "full"
    pooled: bool = False
    priors: Priors = None
    shrinkage: float | tuple[float, float] | None = None
    ddof: float = 0
    missing: str | None = None
    categories: ColumnChoice | None = None

    def __post_init__(self) -> None:
        checks.choice(self.family, FAMILIES, "family")
        checks.choice(self.missing, (None, "drop"), "missing")
        checks.not_negative(self.ddof, "ddof")
        self.given_shrinkage()

    @property
    def sums(self) -> type[Sums]:
        return FAMILIES[self.family].sums

    def gather(self, rows: Rows, earlier: Evidence | None = None) -> Evidence:
        """The evidence of these rows alone, in a form that adds to any `earlier` one."""
        numbers = earlier.numbers if earlier else rows.schema.numbers(rows.width)
        seen = earlier.sample.total if earlier else 0
        of_table = functools.partial(Evidence.of_table, self.sums, numbers, seen)
        return rows.reduce(of_table, add, numbered=True)

    def solve(self, evidence: Evidence, deferred: bool = False) -> Solution:
        """If `deferred`, the p-values are calibrated on first use. Those of plain fits always are,
        since that takes longer than such a fit."""
        given, width = self.given_shrinkage(), evidence.sample.values.shape[1]
        plain, family = given in PLAIN, FAMILIES[self.family]
        with threads.algebra(width, with_rows=not plain), np.errstate(all="ignore"):
            training = prepare(evidence, family, self.ddof, given, self.missing, self.categories)
            frame, parts, points = training.frame, training.parts, training.points
            shares, shrinkage = self.shares(training.classes), given or Shrinkage(1.0, 1.0)
            seen = (training.encoding, frame, training.fences)
            found = Solution(training.classes, shares, *seen, parts, shrinkage)
            tested = np.empty(0, np.intp) if plain else tested_rows(parts, points())
            if len(tested) >= 2 and given:
                _ = found.model  # This refuses too little shrinkage.
                law = Tuner(parts, points(), tested, shares, self.pooled).given(given).law
                found = replace(found, law=law)
            elif len(tested) >= 2:
                best = best_structure(training, tested, shares, self.pooled)
                tuner, shrinkage, rows = best.tuner, best.shrinkage, training.rows().take(tested)
                parts, points = tuner.parts, lambda: tuner.points
                correction = corrected(best.log_odds, rows, tuner.classes, shares)
                found = replace(found, shrinkage=shrinkage, law=best.law, correction=correction)
            found = replace(found, parts=parts.only_pooled() if shrinkage.pooled == 1 else parts)
            components = found.model._components

        def calibrate() -> Membership | None:
            with threads.algebra(width, with_rows=True), np.errstate(all="ignore"):
                return calibrated(components, frame, parts, points(), shrinkage, shares)

        found.model._calibration = calibrate if deferred or plain else calibrate()
        return found

    def given_shrinkage(self) -> Shrinkage | None:
        if (given := self.shrinkage) is None:
            return None
        both = given if isinstance(given, tuple | list) and len(given) == 2 else (given, given)
        first, second = (checks.fraction(amount, "shrinkage", ends=True) for amount in both)
        return Shrinkage(1.0 if self.pooled else float(first), float(second))

    def shares(self, classes: Classes) -> Floats:
        priors: Any = self.priors
        labels = classes.labels.tolist()
        if priors is None:
            priors = classes.sizes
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
