"""The sample that models are fitted to, and the account of its columns."""

import numpy as np
import pytest

from mahalo.rows import as_rows
from mahalo.sketch import Profile, Sketch


def awkward(rng, count=300):
    skewed, tied = rng.lognormal(size=(count, 2)), rng.integers(0, 4, (count, 2))
    X = np.column_stack([skewed, tied, skewed.sum(axis=1), np.log(skewed[:, 0])])
    return np.vstack([X, X[:20]])


@pytest.mark.parametrize("seed", range(5))
def test_order_units_and_offsets_change_no_sketch(seed):
    rng = np.random.default_rng(seed)
    X, columns, units = awkward(rng), rng.permutation(6), 10.0 ** rng.integers(-6, 7, 6)
    other = ((rng.permutation(X) + 3) * units)[:, columns]
    one, two = (Sketch.of(as_rows(each), 1000) for each in (X, other))
    assert one.total == 320 and len(one) == 300
    np.testing.assert_allclose(((one.values + 3) * units)[:, columns], two.values)
    np.testing.assert_array_equal(one.weights, two.weights)
    np.testing.assert_array_equal(one.order, columns[two.order])
    kept = two.support().kept
    assert len(kept) == 5 and sorted(columns[kept]) == one.support().kept.tolist()
    assert (two.support().support.broken(two.table(), two.values[0], 320) < 0).all()


def test_a_weight_is_so_many_copies():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(50, 3)), rng.integers(0, 4, 50)
    one = Sketch.of(as_rows(X, weights=weights), 1000)
    two = Sketch.of(as_rows(X.repeat(weights, axis=0)), 1000)
    np.testing.assert_array_equal(one.values[one.repeated()], two.values[two.repeated()])


@pytest.mark.parametrize(
    ("tame", "wild"),
    [
        ([0, 0, 1] * 100, [99, 999]),
        ([1, 2, 3, 4, 5] * 3, [999, 999]),
        ([1, 2, 3, 4, 5] * 30, [99] * 30),
        ([1990, 1991, 1992, 1993, 2010] * 40, []),
        ([0] * 200 + [0.001, *range(50, 90)], []),
        ([0] * 200 + [1], []),
        ([0] * 5 + [0.94] * 10 + [1] * 85, []),
        (np.linspace(10, 20, 60), [500] * 40),
        ([1] * 39, [1e9]),
        (np.linspace(10, 20, 70), [-9999] * 30),
        (np.linspace(10, 20, 70), [-500, 400, 1e9]),
    ],
)
def test_which_values_are_wild(tame, wild):
    values = np.array([*tame, *wild, np.nan], float)[:, None]
    profile = Profile.of(values)
    assert values[profile.wild(values)].tolist() == list(wild)
    assert profile.quantiles[[0, -1], 0].tolist() == [min(tame), max(tame)]


@pytest.mark.parametrize(
    ("tame", "code", "is_wild"),
    [
        ([*range(1, 7)] * 20, 9, True),
        ([*range(18, 81)] * 3, 99, True),
        ([*range(-3, 4)] * 20, -9, True),
        ([*range(1, 9)] * 20, 9, False),
        ([*range(40, 98)] * 3, 99, False),
        ([*range(1, 7)] * 20, 10, False),
    ],
)
def test_nines_that_repeat_are_wild_beyond_a_small_gap_but_not_among_residuals(tame, code, is_wild):
    values = np.array([*tame, *[code] * 5], float)[:, None]
    wild = Sketch.of(as_rows(values), 1000).profile.wild(values)[:, 0]
    assert wild.tolist() == [False] * len(tame) + [is_wild] * 5
    assert not Profile.of(values).wild(values).any()


def test_filled_cells_do_not_hide_a_step():
    values = np.array([0] * 8 + [1] * 140 + [0.946, 0.93], float)[:, None]
    assert Profile.of(values).steps[0] > 0.9
