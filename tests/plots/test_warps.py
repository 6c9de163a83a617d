import numpy as np
from numpy.testing import assert_allclose

import mahalo
from mahalo.plots.bending import warps


def test_contours_are_in_the_columns_own_units(rng):
    X = rng.lognormal(size=(1000, 2))
    g = mahalo.fit(X, warp=True)
    contour = mahalo.plots.ellipses(X, g, radii=[2]).lines[-1].get_xydata()
    assert contour.min() > 0
    assert_allclose(g.distance(contour), 2)


def test_each_warped_column_is_drawn_before_and_after(rng):
    X = np.column_stack([rng.normal(size=1000), rng.lognormal(size=1000)])
    before, after = warps(X)[:, 0]
    assert before.get_xlabel() == "column 1"
    assert mahalo.fit(X, warp=True).warps[1] == f"about a logarithm, {after.get_xlabel()}"
    assert before.get_xlim()[1] == X[:, 1].max()
    assert after.get_xlim()[1] < 5
