"""Rows that come one at a time are rows, and stretches of a column stay a column."""

from collections import deque

import array_api_strict
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mahalo
from mahalo import DataError, Moments

X = np.random.default_rng(0).normal(size=(50, 3))
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])


@pytest.fixture(autouse=True)
def several_chunks(monkeypatch):
    monkeypatch.setattr("mahalo.rows.sources.single_rows._CHUNK_CELLS", 16 * 7)


def through_one_buffer():
    buffer = np.empty(3)
    for buffer[:] in X:
        yield buffer


ROWS = {
    "arrays": lambda: iter(X),
    "lists, as in a Hugging Face column": lambda: deque(X.tolist()),
    "tuples": lambda: zip(*X.T, strict=True),
    "one buffer": through_one_buffer,
    "pandas rows": lambda: (row for _, row in FRAME.iterrows()),
    "unnamed pandas rows": lambda: (row for _, row in pd.DataFrame(X).iterrows()),
    "polars lists": lambda: iter(pl.Series(X)),
    "another namespace": lambda: map(array_api_strict.asarray, X),
}


@pytest.mark.parametrize("rows", ROWS.values(), ids=ROWS)
def test_rows(rows):
    g = mahalo.fit(rows())
    assert_allclose(g.covariance, np.cov(X.T, ddof=0))
    assert_allclose(g.distance(rows()), g.distance(X))


def test_weights_and_missing_rows():
    weights = np.arange(51.0)
    moments = Moments.of(iter([*X.tolist(), None]), weights)
    assert_allclose(moments.mean, np.average(X, axis=0, weights=weights[:50]))
    assert moments.dropped == 50


@pytest.mark.parametrize(
    "column",
    [
        iter(X[:, 0]),
        (FRAME["a"][start : start + 10] for start in range(0, 50, 10)),
        (pd.Series(part, name="a") for part in np.split(X[:, 0], 5)),
        (pl.Series("a", part) for part in np.split(X[:, 0], 5)),
    ],
)
def test_one_column(column):
    assert_allclose(mahalo.fit(column).mean, X[:, :1].mean(axis=0))


def test_unequal_rows_are_refused():
    with pytest.raises(DataError, match=r"rows of 17 numbers, but item 2 .* \(n, 1\)"):
        mahalo.fit(iter(np.array_split(X[:, 0], 3)))


@pytest.mark.parametrize("rows", [X, X.tolist(), [row for _, row in FRAME.iterrows()]])
def test_moments_of_one_row(rows):
    assert_array_equal(Moments.of(rows[0]).mean, X[0])
    total = sum(Moments.of(row, 2) for row in rows)
    assert total.count == 100
    assert_allclose(total.covariance, np.cov(X.T, ddof=0))


def test_moments_of_what_is_plainly_a_column():
    assert Moments.of(FRAME["a"]).count == Moments.of(X[:, 0], np.ones(50)).count == 50
