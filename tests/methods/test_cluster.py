import itertools
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from naive import FAMILIES, best_covariance, correlated, covariance
from scipy.stats import multivariate_normal
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris, load_wine
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

import mahalo
from mahalo import DataError, DataWarning
from mahalo.methods.cluster import driver


def blobs(rng, sizes=(120, 90, 60), width=3, apart=25):
    parts = [correlated(rng, size, width) + apart * k for k, size in enumerate(sizes)]
    order = rng.permutation(sum(sizes))
    return np.vstack(parts)[order], np.repeat(range(len(sizes)), sizes)[order]


def naive_cost(X, labels, fitted):
    total = 0.0
    for label in np.unique(labels):
        rows = X[labels == label]
        density = multivariate_normal(rows.mean(axis=0), fitted(rows))
        total -= np.sum(density.logpdf(rows) + np.log(len(rows) / len(X)))
    return total / len(X)


def in_family(family):
    return lambda rows: best_covariance(rows, family, rows.mean(axis=0))


@pytest.fixture(params=["whole", "sampled"])
def route(request, monkeypatch):
    """Small data takes the route of large data if the sample is made smaller still."""
    if request.param == "sampled":
        monkeypatch.setattr(driver, "SAMPLE_ROWS", 150)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_result_is_that_of_its_labels(rng, family, route):
    X, _ = blobs(rng, apart=6)
    found = mahalo.cluster(X, 3, family)
    assert found.cost == pytest.approx(naive_cost(X, found.labels, in_family(family)), abs=1e-10)
    assert (found.family, found.n_clusters) == (family, 3)
    assert list(found.sizes) == list(np.bincount(found.labels)) == sorted(found.sizes)[::-1]
    assert (np.diff(found.history) <= 0).all()
    assert found.history[-1] == found.cost
    np.testing.assert_array_equal(found.model.predict(X), found.labels)
    np.testing.assert_allclose(found.model.shares, found.sizes / len(X))
    for label, gaussian in enumerate(found.model.gaussians):
        rows = X[found.labels == label]
        np.testing.assert_allclose(gaussian.mean, rows.mean(axis=0))
        np.testing.assert_allclose(gaussian.covariance, in_family(family)(rows), atol=1e-10)


@pytest.mark.parametrize("family", FAMILIES)
def test_it_finds_the_cheapest_of_all_partitions(rng, family):
    X = rng.normal(size=(11, 2))
    splits = (np.array((0, *bits)) for bits in itertools.product((0, 1), repeat=10))
    best = min(naive_cost(X, s, in_family(family)) for s in splits if 5 <= s.sum() <= 6)
    assert mahalo.cluster(X, 2, family, min_size=5, starts=100).cost == pytest.approx(best)


def test_no_single_row_can_move_with_profit(rng):
    X, _ = blobs(rng, (30, 25), width=2, apart=3)
    found = mahalo.cluster(X, 2, "full")
    for row in np.flatnonzero(found.sizes[found.labels] > 6):
        moved = found.labels ^ (np.arange(len(X)) == row)
        assert naive_cost(X, moved, covariance) > found.cost


def test_fixed_shapes(rng, route):
    X, truth = blobs(rng, width=2)
    matrix = np.array([[9.0, 2.0], [2.0, 8.0]])

    def turned(rows):
        axes = np.linalg.eigh(covariance(rows))[1]
        return axes @ np.diag([6.0, 12.0]) @ axes.T

    for option, fitted in [
        ({"covariance": matrix}, lambda rows: matrix),
        ({"covariance": [9, 8]}, lambda rows: np.diag([9.0, 8.0])),
        ({"covariance": 9}, lambda rows: 9 * np.eye(2)),
        ({"radius": 3}, lambda rows: 9 * np.eye(2)),
        ({"eigenvalues": [12, 6]}, turned),
    ]:
        found = mahalo.cluster(X, **option)
        np.testing.assert_array_equal(found.labels, truth)
        assert found.cost == pytest.approx(naive_cost(X, truth, fitted))
        expected = fitted(X[truth == 0])
        np.testing.assert_allclose(found.model.gaussians[0].covariance, expected, atol=1e-12)


def test_a_tiny_radius_gives_k_means(rng):
    X = rng.normal(size=(200, 2))
    labels = mahalo.cluster(X, 4, radius=1e-3, starts=30).labels
    inertia = sum(len(X[labels == k]) * np.trace(covariance(X[labels == k])) for k in range(4))
    assert inertia <= KMeans(4, n_init=10, random_state=0).fit(X).inertia_ + 1e-9


def test_it_chooses_the_number_and_the_family(rng):
    grid = np.array(list(itertools.product(range(5), repeat=2))) * 12
    found = mahalo.cluster(np.repeat(grid, 40, axis=0) + rng.normal(size=(1000, 2)))
    assert (found.family, list(found.sizes)) == ("diagonal", [40] * 25)

    along, across = rng.normal(size=(2, 600)) * [[5], [0.2]]
    side = np.arange(600) % 2
    found = mahalo.cluster(np.column_stack([along, along + across + 3 * side]))
    assert (found.family, adjusted_rand_score(side, found.labels)) == ("full", 1)
    assert found.penalised_cost == pytest.approx(found.cost + 11 * np.log(600) / 1200)


@pytest.mark.parametrize("shape", [(100, 1), (100, 2), (150, 4), (400, 10), (5000, 3)])
def test_one_gaussian_is_one_cluster(rng, shape):
    assert [mahalo.cluster(correlated(rng, *shape)).n_clusters for _ in range(3)] == [1, 1, 1]


def test_it_recovers_known_classes_as_well_as_a_mixture_chosen_by_bic():
    ours = theirs = 0.0
    for X, y in (load_iris(return_X_y=True), load_wine(return_X_y=True)):
        fits = [GaussianMixture(k, random_state=0).fit(X) for k in range(1, 6)]
        theirs += adjusted_rand_score(y, fits[np.argmin([fit.bic(X) for fit in fits])].predict(X))
        ours += adjusted_rand_score(y, mahalo.cluster(X).labels)
    assert ours > theirs


@pytest.mark.parametrize("family", ["auto", "full", "diagonal"])
@pytest.mark.parametrize("count", [None, 3, 6])
def test_units_and_offsets_change_nothing(family, count, route):
    X, scales = load_iris().data, np.array([1e-9, 1e9, 3.7, 1e-4])
    X = np.vstack([X, X[::2] + 0.3])
    plain, scaled = (mahalo.cluster(each, count, family) for each in (X, X * scales))
    np.testing.assert_array_equal(scaled.labels, plain.labels)
    assert scaled.cost == pytest.approx(plain.cost + np.log(scales).sum())
    np.testing.assert_array_equal(mahalo.cluster(X + 1e8, count, family).labels, plain.labels)


def test_float32_far_from_zero(rng, route):
    X, truth = blobs(rng)
    found = mahalo.cluster((X + 1e3).astype(np.float32), family="full")
    np.testing.assert_array_equal(found.labels, truth)
    assert found.cost == pytest.approx(naive_cost(X, truth, covariance), abs=1e-4)


def test_weights_are_copies_and_order_does_not_matter(rng):
    X, _ = blobs(rng, apart=5)
    weights = rng.integers(0, 4, len(X))
    copies = rng.permutation(np.repeat(range(len(X)), weights))
    weighted, copied = mahalo.cluster(X, 3, weights=weights), mahalo.cluster(X[copies], 3)
    np.testing.assert_array_equal(weighted.labels[copies], copied.labels)
    assert weighted.cost == pytest.approx(copied.cost)


def test_heavy_rows_are_not_clusters(rng, route):
    X, truth = blobs(rng)
    found = mahalo.cluster(X, weights=rng.uniform(500, 1000, len(X)))
    np.testing.assert_array_equal(found.labels, truth)


@pytest.mark.parametrize("rows", [200, 20_000])
def test_a_grid_of_values_is_no_structure(rng, rows):
    for X in (
        rng.integers(1, 6, (rows, 3)),
        np.round(rng.normal(size=(rows, 2)) * 1.5),
        rng.random((rows, 5)) < 0.3,
    ):
        assert mahalo.cluster(X).n_clusters == 1
    truth = rng.integers(2, size=rows)
    answers = np.clip(np.round(2 + 2 * truth[:, None] + rng.normal(0, 0.7, (rows, 5))), 1, 5)
    assert adjusted_rand_score(truth, mahalo.cluster(answers).labels) > 0.95


@pytest.mark.parametrize("family", FAMILIES)
def test_identical_rows_get_the_variance_of_their_step(family):
    X = np.repeat([[0, 0], [10, 10], [20, 0]], [30, 20, 10], axis=0)
    found = mahalo.cluster(X, 3, family)
    assert list(found.sizes) == [30, 20, 10]
    assert found.cost == pytest.approx(naive_cost(X, found.labels, lambda rows: 25 * np.eye(2)))


def test_a_cluster_on_a_line_is_thickened_only_across_it():
    steps = np.arange(20.0)
    X = np.vstack([np.column_stack([steps, steps]), np.column_stack([steps[5:] + 99, -steps[5:]])])
    first = mahalo.cluster(X, 2, "full").model.gaussians[0]
    np.testing.assert_allclose(first.eigenvalues, [2 * steps.var(), 0.25])


@pytest.mark.parametrize("far", [1e4, 1e12])
def test_a_wild_row_spoils_no_cluster(rng, far, route):
    X, truth = blobs(rng, (400, 300, 200))
    X[1, 0] = far
    found = mahalo.cluster(X)
    apart = found.labels == found.labels[1]
    assert 8 <= apart.sum() < 20
    np.testing.assert_array_equal(found.labels[~apart], truth[~apart])


def test_the_smallest_size_holds(rng, route):
    X = rng.normal(size=(600, 2))
    assert mahalo.cluster(X, 4).sizes.min() >= 6
    found = mahalo.cluster(X, 4, min_size=100)
    assert found.n_clusters == 4
    assert np.bincount(found.labels).min() >= 100


@pytest.mark.parametrize("family", ["auto", *FAMILIES])
def test_constant_and_dependent_columns_are_left_out(rng, family, route):
    X, _ = blobs(rng)
    extra = [np.full(len(X), 7.0)] + [X[:, 0] - 2 * X[:, 1]] * (family in ("auto", "full"))
    padded = np.column_stack([X, *extra])
    with pytest.warns(DataWarning, match="column 3 is constant") as caught:
        found = mahalo.cluster(padded, 3, family)
    plain = mahalo.cluster(X, 3, family)
    assert len(caught) == 1
    assert found.cost == pytest.approx(plain.cost)
    np.testing.assert_array_equal(found.labels, plain.labels)
    np.testing.assert_allclose(found.model.distance(padded), plain.model.distance(X))


def test_incomplete_rows_are_labelled_but_not_fitted(rng, route):
    X, truth = blobs(rng)
    X[:20, 0] = np.nan
    with pytest.warns(DataWarning, match="20 of 270 rows"):
        found = mahalo.cluster(X, 3, "full")
    np.testing.assert_array_equal(found.labels, truth)
    assert found.dropped == 20
    assert found.cost == pytest.approx(naive_cost(X[20:], truth[20:], covariance))
    X[:140, 1] = np.nan
    with pytest.raises(DataError, match="costliest is column 1"):
        mahalo.cluster(X)
    assert adjusted_rand_score(truth, mahalo.cluster(X, missing="drop").labels) > 0.95


def test_wide_data(rng):
    X, truth = blobs(rng, (30, 20, 12), width=150, apart=3)
    found = mahalo.cluster(X)
    assert found.family == "diagonal"
    np.testing.assert_array_equal(found.labels, truth)
    with pytest.raises(DataError, match="too few for a full covariance"):
        mahalo.cluster(X, family="full")

    X, truth = blobs(rng, (500, 400, 300), width=30, apart=3)
    found = mahalo.cluster(X, family="full")
    np.testing.assert_array_equal(found.labels, truth)
    assert found.cost == pytest.approx(naive_cost(X, truth, covariance))


def test_too_few_rows_for_two_clusters(rng):
    with pytest.warns(DataWarning, match="too few for two clusters"):
        assert mahalo.cluster(rng.normal(size=(9, 3))).n_clusters == 1


def test_chunks_and_dask_equal_memory(rng, route):
    import dask.array as da
    import dask.dataframe as dd

    X, _ = blobs(rng, apart=5)
    X[5, 1], X[100, 0] = np.nan, 1e4
    weights = rng.integers(0, 3, len(X))
    frame = pd.DataFrame(X, columns=list("abc")).assign(w=weights)
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        expected = mahalo.cluster(X, weights=weights)
        for data, given, lazy in [
            (np.split(X, [7, 7, 200]), weights, False),
            (frame, "w", False),
            (da.from_array(X, chunks=(100, 2)), weights, True),
            (dd.from_pandas(frame, npartitions=3), "w", True),
        ]:
            found = mahalo.cluster(data, weights=given)
            assert isinstance(found.labels, da.Array) == lazy
            np.testing.assert_array_equal(np.asarray(found.labels), expected.labels)
            assert found.cost == pytest.approx(expected.cost, abs=1e-10)
    assert found.model.columns == ("a", "b", "c")


def test_labels_stay_where_the_data_is(rng, backend, route):
    X, truth = blobs(rng)
    data = backend(X)
    labels = mahalo.cluster(data).labels
    assert (type(labels), labels.device) == (type(data), data.device)
    assert [int(labels[row]) for row in range(len(X))] == list(truth)


def test_seed_progress_printing_and_saving(rng, tmp_path):
    X, done = rng.uniform(size=(300, 2)), []
    found = mahalo.cluster(X, 8, starts=1, progress=done.append)
    assert (done[0], done[-1]) == (0, 1)
    assert done == sorted(done)
    assert found.cost == mahalo.cluster(X, 8, starts=1).cost
    assert found.cost != mahalo.cluster(X, 8, starts=1, seed=1).cost
    assert repr(found).startswith(f"8 clusters ({found.family}) in 300 rows")
    assert pickle.loads(pickle.dumps(found)).cost == found.cost
    mahalo.save(found.model, tmp_path / "model.npz")
    loaded = mahalo.load(tmp_path / "model.npz")
    np.testing.assert_array_equal(loaded.predict(X), found.model.predict(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_clusters": 0}, "n_clusters must be"),
        ({"n_clusters": 7}, "too few for 7 clusters of at least 6"),
        ({"family": "tied"}, "not known"),
        ({"starts": 0}, "starts must be"),
        ({"seed": "a"}, "seed must be"),
        ({"min_size": 0.5}, "min_size must be"),
        ({"radius": -1}, "one positive number"),
        ({"radius": 1, "family": "full"}, "Pass only one"),
        ({"eigenvalues": [1, 2, 3]}, "2 positive numbers"),
        ({"covariance": [[1, 2], [2, 1]]}, "positive definite"),
        ({"weights": np.zeros(40)}, "add up to 0"),
        ({"X": np.ones((40, 2))}, "nothing to cluster"),
        ({"X": np.repeat([0, 1], 20), "n_clusters": 3}, "of which 2 differ"),
        ({"X": [[1, 2], [3, np.inf]]}, "Row 1 .* infinity in column 1"),
        ({"X": iter([np.eye(3)])}, "read only once"),
        ({"X": mahalo.Moments(9, [0], [[1]])}, "rows themselves"),
    ],
)
def test_refusals(rng, options, message):
    with pytest.raises(DataError, match=message):
        mahalo.cluster(**{"X": rng.normal(size=(40, 2)), **options})


def test_a_small_job_loads_no_heavy_library():
    code = (
        "import sys, numpy, mahalo\n"
        "heavy = 'numba', 'sklearn', 'scipy.linalg', 'scipy.special'\n"
        "mahalo.cluster(numpy.random.default_rng(0).normal(size=(10_000, 4)))\n"
        "print([name for name in heavy if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
