"""Gradients through a Gaussian, against finite differences."""

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mahalo

torch = pytest.importorskip("torch")

KINDS = {
    "full": {},
    "diagonal": {"family": "diagonal", "rotation": "pca"},
    "low-rank": {"family": "low-rank", "rank": 2},
    "warped": {"warp": True},
}


@pytest.fixture
def rows(rng):
    return np.exp(naive.correlated(rng, 300, 4) / 4 + rng.normal(size=(300, 4)) / 2)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "method", ["transform", "inverse_transform", "distance", "squared_distance", "logpdf", "pdf"]
)
def test_first_and_second_derivatives(rows, kind, method):
    g = mahalo.fit(rows, **KINDS[kind])
    assert bool(g.warps) == (kind == "warped")
    call, X = getattr(g, method), torch.tensor(rows[:2] * 1.01, requires_grad=True)
    assert_array_equal(call(X).detach(), call(X.detach()))
    assert torch.autograd.gradcheck(call, X)
    assert torch.autograd.gradgradcheck(call, X)


@pytest.mark.parametrize("kind", KINDS)
def test_a_missing_cell_leaves_the_gradient_of_the_marginal(rows, kind):
    g, X = mahalo.fit(rows, **KINDS[kind]), torch.tensor(rows[:3])
    X[0, 1] = np.nan
    g.logpdf(X.requires_grad_()).sum().backward()
    g.marginal([0, 2, 3]).logpdf(
        seen := torch.tensor(rows[0, [0, 2, 3]], requires_grad=True)
    ).backward()
    assert_allclose(X.grad[0], np.insert(seen.grad.numpy(), 1, 0), rtol=1e-7)
    assert X.grad.isfinite().all()


def test_a_row_at_the_mean_has_no_slope_and_float32_stays():
    row = torch.tensor([1.0, 2.0], requires_grad=True)
    (distance := mahalo.Gaussian([1, 2], [4, 9]).distance(row)).backward()
    assert (distance.item(), distance.dtype, row.grad.tolist()) == (0, torch.float32, [0, 0])


def test_other_calls_say_that_they_carry_none(rows):
    g, X = mahalo.fit(rows), torch.tensor(rows, requires_grad=True)
    calls = [mahalo.fit, g.pairwise, g.contributions, lambda X: mahalo.fit_stack(X[None])]
    for call in calls:
        with pytest.warns(mahalo.DataWarning, match="cannot carry a gradient"):
            call(X)
        with torch.no_grad():
            call(X)
