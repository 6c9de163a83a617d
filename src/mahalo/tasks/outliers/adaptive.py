"""Fit the default outlier test, which takes the model that the rows support.

1. The errors that the rows hold are found, and their rows are set aside.
2. If the rest is one Gaussian, it gets that Gaussian's exact laws.
3. Otherwise a few Student components describe it, and the law of its distances is fitted too.
4. If categories shift the numbers, what they leave is described in the same way.

A table with too few rows for its covariance gets the test along and off a few axes.
"""

import functools
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mahalo.covariance import Covariance
from mahalo.covariance.extension import extended, lifted
from mahalo.covariance.support import Support
from mahalo.display import counted
from mahalo.errors import DataError, name_columns
from mahalo.fitting.cross_fitting import cross_fit
from mahalo.fitting.densities import RobustFits, fit_closely, fit_core
from mahalo.fitting.errors import ErrorModel, Explanation, explain
from mahalo.fitting.errors.odd_cells import FarGroup, WildCells
from mahalo.fitting.estimate.base import warn_of_rank
from mahalo.fitting.estimate.robust import MOST_ROBUST_COLUMNS, TooFewRows
from mahalo.fitting.normality import FEWEST_TESTED
from mahalo.model.coordinates import Coordinates
from mahalo.model.density import Density
from mahalo.model.gaussian import Gaussian
from mahalo.model.laws.fitted_tail import FittedTail
from mahalo.rows import Rows, Table
from mahalo.rows.arrays import Floats, Indices, Mask, observed_deviations
from mahalo.rows.sampling import Sample
from mahalo.rows.sources.view import View, selected
from mahalo.sketch import Profile, Sketch
from mahalo.sketch.curves import Curves
from mahalo.sketch.grain import grains
from mahalo.sketch.relations import Relations
from mahalo.sketch.sketch import PROFILED_ROWS
from mahalo.sketch.support import ordinary_row
from mahalo.tasks.outliers.base import OutlierTest
from mahalo.tasks.outliers.categories import Effects
from mahalo.tasks.outliers.findings import sample_findings
from mahalo.tasks.outliers.guards import fenced, guarded, is_strict, reaches
from mahalo.tasks.outliers.mixture_test import EDGE, MixtureTest
from mahalo.tasks.outliers.near_gaussian import exact_test, usual_rows
from mahalo.tasks.outliers.populations import populations
from mahalo.tasks.outliers.subspace_test import fit_subspace_test
from mahalo.tasks.outliers.table_test import TableTest
from mahalo.tasks.outliers.textbook import TextbookOptions
from mahalo.tasks.outliers.wide_errors import with_errors

_ROWS_PER_COLUMN, _MOST_BREACHING_ROWS = 10, 16
# From so many on, rows that look Gaussian hold no error that could hide another.
_SURELY_GAUSSIAN = 200
# The range of p-values under which a row may have an error that was found.
_SUSPECT = 0.01, 0.1
# A wide table's own test draws its rows. So many more place the fences of its columns.
_WIDE_ROWS = 200


def adapted_test(rows: Rows, plain: TextbookOptions, novelty: bool, alpha: float) -> OutlierTest:
    """`plain` makes the textbook test, for rows that are too few to adapt to."""
    numbers = rows.schema.numbers(rows.width)
    if not len(numbers):
        raise DataError(
            f"Outliers are rows whose numbers are unusual, but the data has only categories: "
            f"{name_columns(range(rows.width), rows.columns)}."
        )
    wide, numeric = len(numbers) > MOST_ROBUST_COLUMNS, selected(rows, numbers)
    sketch = Sketch.of(
        rows, _WIDE_ROWS if wide else max(PROFILED_ROWS, _ROWS_PER_COLUMN * len(numbers))
    )
    holes = np.isnan(sketch.values[:, numbers])
    sketch = sketch.take(holes.sum(axis=1) < (1 if plain.missing == "drop" else len(numbers)))
    # EM is worth its passes only where the rows are few enough for each to matter.
    plain = replace(
        plain, missing=plain.missing or ("em" if holes.any() and sketch.coverage == 1 else "drop")
    )
    if len(sketch) < 2 or (not wide and np.isnan(sketch.values[:, numbers]).all(axis=0).any()):
        return guarded(plain.fit(numeric), sketch, numbers)
    if not wide and sketch.total > len(numbers):
        fit = _TableFit.of(sketch, rows, plain, novelty)
        if fit.support.rank and len(fit.cells) >= max(2 * fit.support.rank + 2, FEWEST_TESTED):
            with np.errstate(all="ignore"):
                return fit.test()
        if not fit.support.rank or len(fit.cells) >= 2 * fit.support.rank + 2:
            return guarded(plain.fit(numeric), sketch, numbers)
    try:
        test = guarded(fit_subspace_test(numeric, alpha), sketch, numbers)
    except TooFewRows:
        if wide:
            raise
        return guarded(plain.fit(numeric), sketch, numbers)
    return test if novelty else with_errors(test, sketch, rows.columns)


@dataclass(frozen=True)
class _TableFit:
    """`support` has the constants and relations that all `rows` keep in their `numbers`."""

    sketch: Sketch
    rows: Rows
    numbers: Indices
    support: Covariance
    plain: TextbookOptions
    novelty: bool

    @classmethod
    def of(cls, sketch: Sketch, rows: Rows, plain: TextbookOptions, novelty: bool) -> "_TableFit":
        numbers = rows.schema.numbers(rows.width)
        support, dropped = sketch.select(numbers).support(), plain.missing == "drop"
        while support.support and (sketch.coverage < 1 or dropped):
            # A row that was not drawn may break what all the others keep.
            anchor = ordinary_row(sketch.values[:, numbers])
            breaching = functools.partial(
                _breaching, support.support, numbers, anchor, sketch.total
            )
            if not len((found := Sample.of(View(rows, breaching), _MOST_BREACHING_ROWS)).values):
                break
            wider = sketch.including(found)
            if (more := wider.select(numbers).support()).rank <= support.rank:
                break
            sketch, support = wider, more
        return cls(sketch, rows, numbers, support, plain, novelty)

    @cached_property
    def table(self) -> Table:
        """The sampled rows, each as often as its weight says."""
        return self.sketch.table(self.rows.columns).with_weights(None).take(self._listed)

    @cached_property
    def _listed(self) -> Indices:
        return self.sketch.repeated(max(PROFILED_ROWS, len(self.sketch)))

    @cached_property
    def measured(self) -> Indices:
        """The table's columns that the support keeps, in their canonical order."""
        order = self.sketch.order
        return order[np.isin(order, self.numbers[self.support.kept])]

    @cached_property
    def cells(self) -> Floats:
        return self.table.to_host()[:, self.measured]

    @property
    def _codes(self) -> Floats:
        """The rows' categories. A column of two values, such as on and off, is one too."""
        values, profile = self.table.to_host(), self.sketch.profile
        two = self.measured[profile.levels[self.measured] == 2]
        high = np.where(profile.wild(values), np.nan, values == profile.quantiles[-1])
        return np.column_stack([values[:, self.rows.schema.categories], high[:, two]])

    def test(self) -> TableTest:
        cells, count, whole = self.cells, len(self.cells), self.sketch.profile
        profile = whole.select(self.measured)
        steps = grains(cells, profile, curves := Curves.of(cells, profile))
        usual = usual_rows(cells) if self.novelty or count >= _SURELY_GAUSSIAN else None
        found = Explanation.none(cells, steps)
        if not self.novelty and (usual is None or len(usual) < count):
            found = explain(cells, profile, steps, self._codes)
            usual = None if found.groups.any() else usual_rows(cells[found.kept])
        plain: OutlierTest
        if usual is not None:
            numeric = selected(self.rows, self.numbers)
            columns = self.numbers.searchsorted(self.measured)
            plain, owners = self._exact_test(usual, numeric, columns), None
            groups = np.zeros(len(usual), np.intp)
            density = RobustFits(usual, steps, most=1).density(groups == 0, groups)
            if not any(error.columns for error in found.errors):
                density = replace(density, near_zero=None)  # It would spoil the exact laws.
        else:
            plain = mixture = self._on_support(self._mixture_test(cells, profile, steps, found))
            density, owners = mixture.density, mixture.populations
        errors = ErrorModel(density, found.errors, found.shares)

        effects, given = None, None
        if self.rows.schema:
            points, kept = density.points(cells[found.kept]), self.table.take(found.kept)
            effects = Effects.of(kept, self.sketch.order, points)
        if effects:
            residuals = points - effects.of_rows(kept, points)[0]
            middle = whole.quantiles[50, self.measured][None]
            given = self._residual_test(residuals, steps * np.exp(density.log_slopes(middle)[0]))

        lenient = self.novelty and usual is None and not is_strict(self.sketch)
        left_out = np.setdiff1d(self.numbers, self.measured)
        guards = reaches(self.sketch, left_out if lenient else left_out[:0])
        parts = (errors, effects, given, *guards, self._suspect(plain, found))
        facts = sample_findings(self.table, self.measured, found, density, owners)
        set_aside = float((~found.kept).mean())
        fences = fenced(self.sketch, self.measured, self.table.to_host()[found.kept])
        rules = curves, None if self.novelty else self._relations(found), fences
        return TableTest(
            self.numbers, plain, whole, self.measured, *parts, set_aside, *rules, facts=facts
        )

    def _relations(self, found: Explanation) -> Relations | None:
        """Among all the numbers, as one that the support leaves out may be a part of a total."""
        order = self.sketch.order[np.isin(self.sketch.order, self.numbers)]
        return Relations.of(self.table.to_host(), self.sketch.profile, order, found.kept)

    def _suspect(self, plain: OutlierTest, found: Explanation) -> float:
        """A p-value that is over those of the sample's errors, with room for others like them."""
        if not found.errors:
            return -1.0
        wrong = self.table.take(found.causes >= 0).select(self.numbers)
        largest = plain.verdicts(wrong, False, "ignore", False)["p_value"].max()
        return float(np.clip(3 * largest, *_SUSPECT))

    def _exact_test(self, usual: Floats, rows: Rows, columns: Indices) -> OutlierTest:
        every = len(usual) == len(self.cells)
        return exact_test(self.plain, rows, columns, usual, self.sketch, every)

    def _mixture_test(
        self, cells: Floats, profile: Profile, steps: Floats, found: Explanation
    ) -> MixtureTest:
        """Of these columns alone. Rows that are known to be clean are followed closely, and the
        tail is then that of rows which each of a few fits held out."""
        clean, share = cells[found.kept], len(self.cells) / self.sketch.total
        if self.novelty:

            def held_out(_: int, rows: Mask) -> Floats:
                return fit_closely(cells[~rows], cells).scores(cells[rows])

            density, core = fit_closely(cells, cells), fit_closely(cells, cells, 1)
            scores = cross_fit(held_out, self.sketch.folds()[self._listed])
        else:
            density, core = found.density, fit_core(clean, profile, steps, warp=False)
            scores = density.scores(clean, 1.0)
        width = cells.shape[1]
        # Coarse steps shorten distances too, but there the next step out must not seem far.
        fine = (steps < observed_deviations(clean)).all()
        tail = FittedTail.of(scores, self.novelty, width if fine else None)
        edge = float(tail.radius(np.array(1 - EDGE), width)) ** 2
        facts = (_described(density), round(self.sketch.total), share * (not self.novelty))
        gaussian = core.components.gaussians[0]
        test = MixtureTest(
            gaussian, np.arange(width), density, tail, edge, np.zeros(2), *facts, self.novelty
        )
        return test.ranked_among(Table(clean), scores)

    def _residual_test(self, residuals: Floats, steps: Floats) -> OutlierTest:
        """Rows that do not fit their categories can repeat too, but in no way that has a name."""
        found, profile = Explanation.none(residuals, steps), Profile.of(residuals)
        if not self.novelty:
            none, kinds = residuals[:, :0], (WildCells, FarGroup)
            found = explain(residuals, profile, steps, none, kinds)
        if (usual := usual_rows(residuals[found.kept])) is not None:
            return self._exact_test(usual, Table(residuals), np.arange(len(steps)))
        return self._mixture_test(residuals, profile, steps, found)

    def _on_support(self, test: MixtureTest) -> MixtureTest:
        """The same test, of all the numeric columns."""
        measured, whole = self.numbers.searchsorted(self.measured), self.support
        part = test.gaussian.marginal(measured.argsort().tolist())
        anchor = ordinary_row(self.sketch.values[:, self.numbers])
        mean = lifted(part.mean[None], whole, anchor)[0]
        covariance = extended(part._covariance, whole)
        names = selected(self.rows, self.numbers).columns
        warn_of_rank(covariance, names or self.numbers.tolist())
        gaussian = Gaussian._restore(Coordinates(mean, covariance, "zca", names), test.rows)
        owners = None if self.novelty else populations(test.density)
        strict = not self.novelty or is_strict(self.sketch)
        return replace(
            test, gaussian=gaussian, measured=measured, strict=strict, populations=owners
        )


def _described(density: Density) -> str:
    count, warps = len(density.components), density.components.warps
    model = f"a mixture of {count} Student distributions" if count > 1 else "a Student distribution"
    return model + (
        f" (with {counted(len(warps.columns), 'column')} corrected for skew)" if warps else ""
    )


def _breaching(
    support: Support, numbers: Indices, anchor: Floats, count: float, table: Table
) -> Table:
    return table.take(support.broken(table.select(numbers), anchor, count) >= 0)
