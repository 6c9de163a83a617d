import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import mahalo
from mahalo import DataError, DataWarning
from mahalo.rows.arrays import to_host
from mahalo.tasks.stacking import fit_stack


@pytest.fixture
def tables(rng):
    return np.array([naive.correlated(rng, 50, 6) for _ in range(400)])


@pytest.mark.parametrize("family", naive.FAMILIES)
def test_each_member_is_the_textbook_fit(tables, backend, family):
    X, Y = tables[:, :40], tables[:, 40:]
    stack = fit_stack(backend(X), family, ddof=1, ridge=0.1)
    squared, logs = to_host(stack.squared_distance(backend(Y))), to_host(stack.logpdf(backend(Y)))
    assert_allclose(to_host(stack.distance(backend(Y[:, 0]))), squared[:, 0] ** 0.5)
    for index in (0, 201, 399):
        mean = X[index].mean(axis=0)
        matrix = naive.best_covariance(X[index], family, mean) * 40 / 39 + 0.1 * np.eye(6)
        assert_allclose(squared[index], naive.squared_distances(Y[index], mean, matrix))
        assert_allclose(logs[index], stats.multivariate_normal(mean, matrix).logpdf(Y[index]))
        assert_allclose(stack[index].covariance, matrix, atol=1e-12)


def test_offsets_units_and_types_change_nothing(tables):
    expected = fit_stack(tables).distance(tables)
    for X, tolerance in [
        (tables + 1e8, 1e-5),
        (tables * np.logspace(-9, 9, 6), 1e-10),
        ((tables + 1e3).astype("float32"), 1e-2),
        ((tables * 1e8).astype(int), 1e-5),
    ]:
        distances = fit_stack(X).distance(X)
        assert distances.dtype == ("float32" if X.dtype == "float32" else "float64")
        assert_allclose(distances, expected, tolerance)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_constant_and_dependent_columns_are_left_out(tables, backend, dtype):
    X = tables[:5].astype(dtype)
    X[1, :, 5], X[3, :, 5] = 0.1, X[3, :, 0] + X[3, :, 1]
    with pytest.warns(DataWarning, match="2 have constant or dependent columns"):
        stack = fit_stack(backend(X))
    without = fit_stack(X[..., :5]).distance(X[..., :5])
    assert_allclose(to_host(stack.distance(backend(X)))[[1, 3]], without[[1, 3]], 1e-4)
    moved = X[:, 0] + np.eye(6, dtype=dtype)[5]
    with pytest.warns(DataWarning, match="2 of 5 rows are at distance infinity.*ridge"):
        assert np.flatnonzero(np.isinf(to_host(stack.distance(backend(moved))))).tolist() == [1, 3]
    assert np.isfinite(to_host(stack.distance(backend(moved), off_support="ignore"))).all()
    assert np.isfinite(fit_stack(X, ridge=0.01).distance(moved)).all()


@pytest.mark.filterwarnings("ignore::mahalo.DataWarning")
@pytest.mark.parametrize("rows", [3, 6, 9])
@pytest.mark.parametrize("options", [{}, {"shrinkage": 0.2}, {"shrinkage": 0, "ridge": 0.01}])
def test_few_rows_are_shrunk_as_in_a_single_fit(tables, rows, options):
    distances = fit_stack(tables[:4, :rows], **options).distance(tables[:4])
    assert_allclose(distances, [mahalo.fit(X[:rows], **options).distance(X) for X in tables[:4]])


@pytest.mark.filterwarnings("ignore:The fits? left out")
@pytest.mark.parametrize("family", naive.FAMILIES)
def test_missing_cells_are_as_in_a_single_fit(rng, tables, family):
    holed = naive.with_holes(rng, tables[:8], 0.01)
    holed[2, 40:] = np.nan
    expected = [mahalo.fit(X, family, ddof=1).logpdf(X) for X in holed]
    assert_allclose(fit_stack(holed, family, ddof=1).logpdf(holed), expected)


def test_a_stack_is_saved(tables, tmp_path):
    stack = fit_stack(tables, ridge=0.1)
    mahalo.save(stack, tmp_path / "model")
    assert_array_equal(mahalo.load(tmp_path / "model").distance(tables), stack.distance(tables))


def test_bad_input_is_refused(tables):
    with pytest.raises(DataError, match=r"not to one of shape \(50, 6\)"):
        fit_stack(tables[0])
    with pytest.raises(DataError, match="Pad shorter tables"):
        fit_stack([tables[0], tables[1, :9]])
    stack = fit_stack(tables)
    with pytest.raises(DataError, match=r"shape \(400, rows, 6\)"):
        stack.distance(tables[:3])
    tables[7, 2, 1] = np.inf
    for job in (fit_stack, stack.distance):
        with pytest.raises(DataError, match=r"In member 7: Row 2 .* infinity in column 1"):
            job(tables)
