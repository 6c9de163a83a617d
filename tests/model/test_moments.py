import functools
import itertools
import operator
from fractions import Fraction

import naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mahalo
from mahalo import DataError, Moments


@pytest.mark.parametrize("seed", range(10))
def test_merging_in_any_order(seed):
    rng = np.random.default_rng(seed)
    X = naive.with_holes(rng, naive.correlated(rng, 200, 4) + 1e8, 0.03)
    parts = [Moments.of(part) for part in np.split(X, np.sort(rng.integers(0, 200, 7)))]
    merged = functools.reduce(operator.add, (parts[i] for i in rng.permutation(8)))
    complete = X[~np.isnan(X).any(axis=1)] - 1e8
    assert (merged.count, merged.dropped) == (len(complete), 200 - len(complete))
    assert_allclose(merged.covariance, naive.covariance(complete), atol=1e-12)
    observed = mahalo.fit(merged, "diagonal").covariance.diagonal()
    assert_allclose(observed, np.nanvar(X - 1e8, axis=0), rtol=1e-12)


def test_chunks_with_weights(rng):
    X, weights = naive.correlated(rng, 100, 3), rng.integers(0, 5, 100)
    moments = Moments.of(iter(np.array_split(X, 7)), weights)
    assert moments.count == weights.sum()
    assert_allclose(moments.covariance, naive.covariance(np.repeat(X, weights, axis=0)))
    with pytest.raises(DataError, match="100 rows but 101 weights"):
        Moments.of(iter(np.array_split(X, 7)), np.ones(101))


def test_a_far_row_without_weight_costs_no_digits(rng):
    X = naive.correlated(rng, 100, 2)
    X[0] = 1e12
    moments = Moments.of(X, np.arange(100) > 0)
    assert_allclose(moments.covariance, naive.covariance(X[1:]), rtol=1e-12)


@pytest.mark.parametrize("centre", ["1.2", "1000000.2", "10000000.2"])
@pytest.mark.parametrize("chunks", [1, 13])
def test_nist_numacc(centre, chunks):
    """NumAcc2 to NumAcc4 of NIST's StRD, against exact arithmetic on the same float64 cells."""
    steps = [0, *[-1, 1] * 500]
    y = np.array([float(Fraction(centre) + Fraction(step, 10)) for step in steps])
    mean = sum(map(Fraction, y)) / len(y)
    variance = sum((Fraction(value) - mean) ** 2 for value in y) / (len(y) - 1)
    g = mahalo.fit(iter(np.array_split(y[:, None], chunks)), ddof=1)
    assert g.mean[0] == pytest.approx(float(mean), rel=3e-16)
    assert g.covariance[0, 0] == pytest.approx(float(variance), rel=2e-14)


def test_columns_are_aligned_by_name(rng):
    frame = pd.DataFrame(naive.correlated(rng, 60, 3), columns=list("abc"))
    for order in itertools.permutations("abc"):
        merged = Moments.of(frame[:20]) + Moments.of(frame[20:][list(order)])
        assert merged.columns == ("a", "b", "c")
        assert_allclose(merged.covariance, frame.cov(ddof=0))
    with pytest.raises(DataError, match="columns differ"):
        Moments.of(frame) + Moments.of(frame.rename(columns={"c": "d"}))


def test_moments_by_hand_add_and_sum(rng):
    X = naive.correlated(rng, 50, 2)
    parts = [
        Moments(len(part), part.mean(axis=0), naive.covariance(part)) for part in (X[:9], X[9:])
    ]
    assert_allclose(sum(parts).covariance, naive.covariance(X))


def test_a_constant_column_has_exactly_no_spread(rng):
    X = np.column_stack([np.full(5000, 0.1), rng.normal(size=5000)])
    moments = Moments.of(np.array_split(X, 9), rng.random(5000))
    assert moments.mean[0] == 0.1
    assert_array_equal(moments.covariance[0], 0)


def test_variances_only_has_no_covariance(rng):
    with pytest.raises(DataError, match="variances only"):
        mahalo.fit(Moments.of(rng.normal(size=(9, 2)), variances_only=True))


@pytest.mark.parametrize("size", [1e200, 1e-200])
def test_values_that_cannot_be_squared_are_refused(rng, size):
    with pytest.raises(DataError, match="column 1 are too large or too small"):
        Moments.of(rng.normal(size=(50, 2)) * [1, size])


@pytest.mark.parametrize("size", [1e25, 1e-25])
def test_float32_that_only_float64_can_square(rng, size):
    X = rng.normal(size=(400, 60)).astype("float32")
    scaled = X * np.float32(size)
    assert_allclose(mahalo.fit(scaled).distance(scaled), mahalo.fit(X).distance(X), rtol=1e-5)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([["1", "x"]], "not supported"),
        ([[1, 2], [3]], "equally long"),
        (np.zeros((2, 2, 2)), "shape"),
        (np.zeros((3, 0)), "no columns"),
        (np.ones((3, 2), complex), "Complex"),
        ("table.csv", "path"),
        (iter([]), "no chunks"),
        (np.zeros((2, 100_000)), "limit is 10,000"),
    ],
)
def test_bad_input(data, message):
    with pytest.raises(DataError, match=message):
        Moments.of(data)


def test_masked_cells_are_missing():
    masked = np.ma.masked_equal([[1, 2], [3, -999], [5, 7]], -999)
    assert_allclose(Moments.of(masked).mean, [3, 4.5])
