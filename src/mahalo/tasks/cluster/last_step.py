"""The step from memberships to a Student model, and that model's p-values."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mahalo.covariance import FULL
from mahalo.fitting.mixtures import Design, MixtureFit, Start, improve
from mahalo.fitting.mixtures.held_out import ranking, student_law
from mahalo.model.components import Components
from mahalo.model.membership import Membership, surprise
from mahalo.model.mixture import Mixture
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Indices
from mahalo.tasks.cluster.axes import LeadingAxes
from mahalo.tasks.cluster.plan import Plan
from mahalo.tasks.cluster.points import SEARCHED_ROWS, Scaling

_FOLDS, _FEWEST_HELD_OUT = 5, 30
# Their squared distances and weights, or None if there are too few.
HeldOutRows = tuple[Floats, Floats] | None


@dataclass(frozen=True)
class LastStep:
    """The pool's `rows`, of which wild ones weigh 0, and an ordinary one as the `anchor`."""

    plan: Plan
    rows: Floats
    anchor: Floats
    weights: Floats
    start: Start
    design: Design
    owners: Indices

    def taken(
        self, values: Floats, scale: Floats, axes: LeadingAxes | None
    ) -> tuple[MixtureFit, Mixture]:
        """`values` are the rows as they were searched: on any `axes`, and over the `scale`."""
        plan, start, weights = self.plan, self.start, self.weights
        fit = improve(values, weights, start, self.design, 1)
        pulls = start.memberships * start.pulls * weights + 1e-200 * (weights > 0)
        pulls /= pulls.sum(axis=1, keepdims=True)
        means = self.anchor + pulls @ (self.rows - self.anchor)
        matrices = fit.gaussians.covariances * np.outer(scale, scale)
        if axes:
            rows, centres = self.rows[:, plan.kept], means[:, plan.kept]
            covariances = axes.lifted(matrices, rows, centres, pulls, fit.sizes)
        else:
            covariances = [FULL.fit(matrix, 0 * scale) for matrix in matrices]
        sizes, shares = fit.sizes * (plan.count / weights.sum()), fit.sizes + fit.design.share_rows
        return fit, plan.mixture(means, covariances, sizes, shares, fit.design.law, self.owners)

    def held_out(
        self, scaling: Scaling, leading: Callable[[Floats, Floats], LeadingAxes] | None
    ) -> HeldOutRows:
        """Each row's squared distance from the nearest component, as if it were a new row.

        Rows lie nearer to a model that they shaped, so each is measured by one without its fold.
        `leading` finds that model's axes.
        """
        tame, cells = np.flatnonzero(self.weights), self.rows[:, self.plan.kept]
        if len(tame) < _FEWEST_HELD_OUT:
            return None
        squared = []
        for fold in np.array_split(tame, _FOLDS):
            rest = replace(self, weights=self.weights.copy())
            rest.weights[fold] = 0
            if leading:
                seen = np.flatnonzero(rest.weights)[:SEARCHED_ROWS]
                axes = leading(cells[seen], rest.weights[seen])
                values, ones = axes.project(cells), np.ones(axes.vectors.shape[1])
                design = replace(self.design, floor=self.design.floor.max() * ones)
                model = replace(rest, design=design).taken(values, ones, axes)[1]
            else:
                model = rest.taken(scaling.apply(cells), scaling.scale, None)[1]
            squared.append(
                model._components.squared_distances(Table(self.rows[fold]))[0].min(axis=0)
            )
        return np.concatenate(squared), self.weights[tame]


def membership(components: Components, held_out: Callable[[], HeldOutRows]) -> Membership | None:
    """A row's rank among held-out rows, which the Student law that best fits them extends."""
    if not (found := held_out()):
        return None
    squared, weights = found[0], found[1] / found[1].mean()
    rank, count = float(components.gaussians[0].rank), len(components)
    law = student_law(squared, np.full(len(squared), rank), weights)[0]
    far = ranking(surprise(law.p_value(squared, rank)), weights, 1.0)
    return Membership(components, (law,) * count, np.ones(count), far)
