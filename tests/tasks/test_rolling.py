import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mahalo
from mahalo import DataError, DataWarning, rolling_distance
from mahalo.rows.kernels import account

pytestmark = pytest.mark.filterwarnings("ignore::mahalo.DataWarning")
SPANS = [{"window": 30}, {"halflife": 12}]


@pytest.fixture(autouse=True, params=["portable", "compiled"])
def form(request, monkeypatch):
    monkeypatch.setattr(account, "is_repaid", lambda *_: request.param == "compiled")


def rows(count=200, width=3):
    rng = np.random.default_rng(0)
    return rng.normal(size=(count, width)) @ (np.eye(width) + 0.4) + 5


def present(X, t, span):
    """The columns that fill half of the rows before row t, and have not stopped."""
    before, lately = ~np.isnan(X[max(t - span, 0) : t]), ~np.isnan(X[max(t - 7, 0) : t + 1])
    filled = before.any(axis=1).sum()
    columns = before.sum(axis=0) >= max(filled / 2, min(2 * X.shape[1], filled))
    if lately.any(axis=1).sum() == 8:
        columns &= lately.any(axis=0)
    return columns if columns.any() else ~columns


def naive(X, window=None, halflife=None, first=None, ddof=0):
    distances = np.full(len(X), np.nan)
    for t in range((window or halflife) if first is None else first, len(X)):
        ages = np.arange(t)[::-1]
        weights = (ages < window) * 1.0 if window else 0.5 ** (ages / halflife)
        columns = present(X, t, window or round(2 / (1 - 0.5 ** (1 / halflife)) - 1))
        kept = ~np.isnan(X[:t, columns]).any(axis=1) & (weights > 0)
        seen = columns & ~np.isnan(X[t])
        past, weights = X[:t][kept][:, seen], weights[kept]
        if (
            kept.any()
            and seen.any()
            and weights.sum() ** 2 / (weights @ weights) >= 2 * columns.sum()
        ):
            step = X[t, seen] - np.average(past, axis=0, weights=weights)
            covariance = np.atleast_2d(np.cov(past.T, aweights=weights, ddof=ddof))
            distances[t] = np.sqrt(step @ np.linalg.solve(covariance, step))
    return distances


@pytest.mark.parametrize("span", [*SPANS, {"window": 7}, {"window": 150}, {"window": 10**9}])
@pytest.mark.parametrize("width", [1, 3])
def test_equals_a_fit_for_every_row(span, width):
    X = rows(width=width)
    assert_allclose(rolling_distance(X, **span), naive(X, **span), rtol=1e-8)
    early = rolling_distance(X, **span, min_rows=0, ddof=1)
    assert_allclose(early, naive(X, **span, first=0, ddof=1), rtol=1e-8)


@pytest.mark.parametrize("span", SPANS)
@pytest.mark.parametrize("size", [1, 7, 64, 300])
def test_chunks_with_missing_cells_and_a_long_gap(span, size):
    X = rows(300)
    X[np.random.default_rng(1).random(X.shape) < 0.05] = np.nan
    X[0], X[100:127], X[200:240, 1] = np.nan, np.nan, np.nan
    chunks = (pd.DataFrame(X[at : at + size], columns=list("abc")) for at in range(0, 300, size))
    with pytest.warns(DataWarning, match="missing cells"):
        assert_allclose(rolling_distance(chunks, **span), naive(X, **span), rtol=1e-8)


@pytest.mark.parametrize("span", SPANS)
@pytest.mark.parametrize("chunks", [1, 9])
def test_columns_that_start_late_or_stop(span, chunks):
    X = rows(900, 4)
    X[:200, 0], X[400:, 3], X[600:700, 1] = np.nan, np.nan, np.nan
    with pytest.warns(DataWarning, match="too little of columns 0, 1, 3"):
        found = rolling_distance(iter(np.split(X, chunks)), **span)
    assert np.isfinite(found[30:]).all()
    assert_allclose(found[30:200], rolling_distance(X[:, 1:], **span)[30:200])
    assert_allclose(found[407:600], rolling_distance(X[:, :3], **span)[407:600])
    assert_allclose(found, naive(X, **span), rtol=1e-8)


def test_long_chunks_with_missing_cells_and_a_spike_before_a_gap():
    X = rows(900)
    X[np.random.default_rng(1).random(X.shape) < 0.1] = np.nan
    X[356], X[357:360] = 1e9, np.nan
    found, expected = rolling_distance(np.split(X, 9), 30), naive(np.where(X > 1e8, 5, X), 30)
    assert_allclose(np.delete(found, range(356, 387)), np.delete(expected, range(356, 387)), 1e-8)


def test_many_slabs_agree_with_refits():
    X = rows(30_000, 6)
    for window in (120, 9000):
        found = rolling_distance(X, window)
        for t in range(window, len(X), 1013):
            assert_allclose(found[t], mahalo.fit(X[t - window : t]).distance(X[t]), rtol=1e-9)


@pytest.mark.parametrize("span", SPANS)
def test_offsets_and_units_change_nothing(span):
    X = rows() + 1e8 - 1e8
    expected = naive(X, **span)
    assert_allclose(rolling_distance(X + 1e8, **span), expected, rtol=1e-10)
    assert_allclose(rolling_distance(X * [1e-9, 1, 1e9], **span), expected, rtol=1e-10)
    single = rolling_distance((X + 1e3).astype(np.float32), **span)
    assert single.dtype == np.float32
    assert_allclose(single, expected, atol=2e-3)


@pytest.mark.parametrize("at", [58, 59, 60, 61, 75])
@pytest.mark.parametrize("gap", [0, 20, 40])
def test_a_spike_leaves_no_trace(at, gap):
    X = rows()
    X[at + 1 : at + 1 + gap] = np.nan
    expected = naive(X, 30)
    X[at] = 1e12
    found = rolling_distance(X, 30)
    assert found[at] > 1e11
    assert_allclose(found[at + 31 :], expected[at + 31 :], rtol=1e-10)


@pytest.mark.parametrize("span", SPANS)
@pytest.mark.parametrize(("dtype", "offset"), [("f8", 0), ("f8", 1e8), ("f4", 0), ("f4", 100)])
def test_constant_and_dependent_columns_are_passed_over(span, dtype, offset):
    X = rows(2000) + offset
    wide = np.column_stack([np.full(2000, 0.1), X, X[:, 0] - 3 * X[:, 1]]).astype(dtype)
    wide[-1, -1] += 0.1
    with warnings.catch_warnings(record=True, action="always") as said:
        found = rolling_distance(wide, **span)
    assert_allclose(found[:-1], rolling_distance(X, **span)[:-1], atol=1e-3)
    assert found[-1] == np.inf
    assert "columns 0, 4 constant" in str(said[0].message)
    assert "move column 4" in str(said[1].message)
    assert np.isfinite(rolling_distance(wide, **span, off_support="ignore")[-1])


def test_later_chunks_keep_their_digits_and_their_support():
    X = rows(600) + 1e6
    X[205], X[400:450, 1] = 1e12, 1e6
    found = rolling_distance(np.split(X, 6), 30, ddof=1)
    X[205] = 1e6
    expected = [mahalo.fit(X[t - 30 : t], ddof=1).distance(X[t]) for t in range(236, 600)]
    assert_allclose(found[236:], expected, rtol=1e-7)
    assert found[450] == np.inf


@pytest.mark.parametrize("span", SPANS)
@pytest.mark.parametrize("huge", [1e200, -1.7e308])
def test_a_huge_cell_harms_no_other_row(span, huge):
    X = rows()
    X[59] = np.nan
    expected = naive(X, **span)
    X[59], expected[59] = [5, huge, 5], np.inf
    with pytest.warns(DataWarning, match="1 row with a cell beyond"):
        assert_allclose(rolling_distance(X, **span), expected, rtol=1e-8)


def test_a_stuck_column_equals_refits():
    X = rows()
    X[50:120, 1] = 0.3
    expected = [mahalo.fit(X[t - 30 : t]).distance(X[t]) for t in range(30, 200)]
    assert expected[90] == np.inf
    assert_allclose(rolling_distance(X, 30)[30:], expected, rtol=1e-9)


def test_memory_does_not_grow_with_the_rows():
    beyond_result = []
    for X in (rows(100_000, 8), rows(400_000, 8)):
        tracemalloc.start()
        size = rolling_distance(X, 500).nbytes
        beyond_result.append(tracemalloc.get_traced_memory()[1] - size)
        tracemalloc.stop()
    assert beyond_result[1] < 1.01 * beyond_result[0] < 128e6
    assert np.getbufsize() == 8192


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either"),
        ({"window": 9, "halflife": 9}, "either"),
        ({"window": 5}, "needs 6 rows"),
        ({"halflife": 0}, "needs 6 rows"),
        ({"window": 9.5}, "whole number"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(DataError, match=message):
        rolling_distance(rows(), **options)


def test_infinity_is_refused_with_its_row():
    X = rows()
    X[150, 2] = np.inf
    with pytest.raises(DataError, match=r"Row 150.*column 2"):
        rolling_distance([X[:100], X[100:]], 30)
