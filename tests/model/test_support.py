"""No fitted row is at infinity, nor a new one that differs only by how it was written."""

import naive
import numpy as np
import pytest

import mahalo

pytestmark = pytest.mark.filterwarnings("ignore:The fit left out", "ignore:The Gaussian has rank")


def written(values, digits):
    return np.array([float(f"{value:.{digits}g}") for value in values.flat]).reshape(values.shape)


@pytest.fixture
def parts(rng):
    parts = naive.correlated(rng, 400, 2) * 30 + 100
    return np.column_stack([parts, parts.sum(axis=1)])


@pytest.mark.parametrize(
    "options", [{}, {"robust": True}, {"family": "diagonal", "missing": "drop"}]
)
@pytest.mark.parametrize("source", [np.asarray, lambda X: [X[:99], X[99:]]])
def test_a_constant_of_the_complete_rows_is_none(rng, options, source):
    smokes = rng.random(300) < 0.8
    X = np.column_stack(
        [rng.normal(size=300), smokes, np.where(smokes, rng.gamma(9, size=300), np.nan)]
    )
    assert mahalo.fit(source(X), **options).distance(X).max() < 5
    assert mahalo.fit(mahalo.Moments.of(X)).distance(X).max() < 5


def test_a_relation_of_the_complete_rows_is_none(rng, parts):
    X = np.column_stack([parts, rng.normal(size=400)])
    X[:100, 2:] += np.column_stack([rng.normal(0, 5, 100), np.full(100, np.nan)])
    assert mahalo.fit(X).distance(X).max() < 8


def test_a_relation_of_the_robust_bulk_is_none(rng, parts):
    parts[:120] += 1000 + rng.normal(0, 20, (120, 3))
    distances = mahalo.fit(parts, robust=True).distance(parts)
    assert np.isfinite(distances).all()
    assert distances[:120].min() > distances[120:].max()


def test_a_column_that_is_constant_within_groups_only_is_kept(rng):
    labels = np.arange(100) % 4
    X = np.column_stack([rng.normal(size=100), labels])
    assert mahalo.fit(X, groups=labels).covariance[1, 1] == pytest.approx(labels.var())


@pytest.mark.parametrize("error", 10.0 ** np.arange(-9, -2))
def test_one_row_that_is_slightly_off_a_relation(rng, error):
    X = rng.normal(size=(20_000, 2)) @ [[1, 0, 1], [0, 1, 1]]
    X[5, 2] += error
    assert np.isfinite(mahalo.fit(X).distance(X)).all()


@pytest.mark.parametrize("digits", [6, 7, 9, 12])
def test_rows_written_with_few_digits_keep_their_relation(parts, digits):
    g = mahalo.fit(parts[:200])
    for new in (
        written(parts, digits),
        np.column_stack([parts[:, :2], written(parts[:, 2], digits)]),
    ):
        np.testing.assert_allclose(g.distance(new), g.distance(parts), atol=1e-3)
    rounded = written(parts, digits)
    assert np.isfinite(mahalo.fit(rounded[:200]).distance(rounded)).all()
    with pytest.warns(mahalo.DataWarning, match="400 of 400"):
        g.distance(written(parts + np.array([0, 0, 0.01]), digits))


@pytest.mark.parametrize("family", ["full", "diagonal"])
@pytest.mark.parametrize("constant", [0.1, 1 / 3, 12345.678])
def test_a_constant_that_passed_through_float32(rng, family, constant):
    X = np.column_stack([rng.normal(size=50), np.full(50, constant)])
    narrow = X.astype(np.float32).astype(float)
    assert np.isfinite(mahalo.fit(X, family).distance(narrow)).all()
    assert np.isfinite(mahalo.fit(narrow, family).distance(X)).all()


@pytest.mark.filterwarnings("ignore::mahalo.DataWarning")
@pytest.mark.parametrize(
    "measure",
    [
        lambda rows, new: mahalo.fit(rows).distance(new),
        lambda rows, new: mahalo.outliers(rows).model.score(new).distance,
        lambda rows, new: mahalo.outliers(rows, novelty=True).model.score(new).distance,
    ],
)
def test_a_dead_column_that_float16_flushed_admits_float32_rows(rng, measure):
    vectors = rng.standard_t(5, size=(400, 6)) * [1, 1, 1e-33, 1, 1, 1]
    new = vectors[300:].astype("float32")
    new[0, 2] = 50
    distances = measure(vectors[:300].astype("float16"), new)
    assert distances[0] > 100 > distances[1:].max()
