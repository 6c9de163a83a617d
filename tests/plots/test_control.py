"""The control chart."""

import numpy as np
import pytest

import mahalo


@pytest.mark.parametrize("grouped", [False, True])
def test_the_marks_are_the_flagged_rows_and_lie_above_the_limit(rng, ax, grouped):
    X = rng.normal(size=(1000, 3))
    X[400:420, 0] += 9
    found = mahalo.outliers(X, 0.02, ordered=True, groups=np.arange(1000) % 2 if grouped else None)
    line, marks, limit = mahalo.plots.control(found, ax=ax).lines
    assert marks.get_xdata().tolist() == np.flatnonzero(found.outlier).tolist()
    assert ((line.get_ydata() >= limit.get_ydata()[0]) == found.outlier).all()


def test_a_long_series_keeps_its_spike(rng, ax):
    X = rng.normal(size=(20_000, 2))
    model = mahalo.outliers(X[:500], ordered=True).model
    X[12_345, 0] = 1e200
    times = np.datetime64("2026-01-01T00:00") + np.arange(20_000)
    line = mahalo.plots.control(model.score(X), times, ax=ax).lines[0]
    ax.figure.canvas.draw()
    assert len(line.get_xdata()) <= 3000
    assert line.get_xdata()[line.get_ydata().argmax()] == times[12_345]


def test_rows_in_no_order_are_refused(rng):
    with pytest.raises(mahalo.DataError, match="ordered=True"):
        mahalo.plots.control(mahalo.outliers(rng.normal(size=(99, 2))))
