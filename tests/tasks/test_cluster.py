import itertools
import pickle
import subprocess
import sys
import warnings
import weakref

import numpy as np
import pandas as pd
import pytest
from naive import FAMILIES, best_covariance, correlated, covariance
from scipy.stats import multivariate_normal, multivariate_t
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris, load_wine
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

import mahalo
from mahalo import DataError, DataWarning
from mahalo.tasks.cluster import driver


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


def test_pooled_clusters_share_one_covariance(rng, route):
    truth = np.repeat([0, 1, 2], [150, 100, 50])
    X = (rng.normal(size=(300, 3)) + 9 * np.eye(3)[truth]) @ rng.normal(size=(3, 3))
    found = mahalo.cluster(X, family="pooled")
    pooled = sum(np.mean(truth == k) * covariance(X[truth == k]) for k in range(3))
    np.testing.assert_array_equal(found.labels, truth)
    assert found.cost == pytest.approx(naive_cost(X, truth, lambda rows: pooled))
    assert found.penalised_cost == pytest.approx(found.cost + 17 * np.log(300) / 600)
    for gaussian in found.model.gaussians:
        np.testing.assert_allclose(gaussian.covariance, pooled)


def test_the_default_is_a_student_mixture_that_predicts_its_labels(rng, route):
    X, _ = blobs(rng, apart=5)
    found = mahalo.cluster(X, 3)
    parts = found.model.components
    scores = [np.log(p) + multivariate_t(g.mean, g.covariance, 6).logpdf(X) for _, p, g in parts]
    np.testing.assert_array_equal(np.argmax(scores, axis=0), found.labels)
    np.testing.assert_array_equal(found.model.predict(X), found.labels)
    np.testing.assert_allclose(found.model.logpdf(X), np.logaddexp.reduce(scores))
    assert list(found.sizes) == list(np.bincount(found.labels))
    if len(X) <= driver.SAMPLE_ROWS:
        assert found.cost == pytest.approx(-np.max(scores, axis=0).mean())


@pytest.mark.parametrize("freedom", [1e9, 6])
@pytest.mark.parametrize(("rows", "width"), [(2000, 3), (600, 80)])
def test_new_rows_are_rejected_at_the_level(rng, rows, width, freedom, tmp_path):
    def draw(count):
        sizes = np.sqrt(rng.chisquare(freedom, (count, 1)) / freedom)
        return rng.normal(size=(count, width)) / sizes + 30 * (np.arange(count) % 2)[:, None]

    # One fit sees only a row or two beyond the last level, so that holds on average over fits.
    p_values = np.empty((4, 15_000))
    for each in p_values:
        mahalo.save(mahalo.cluster(draw(rows)).model, tmp_path / "model.npz")
        each[:] = mahalo.load(tmp_path / "model.npz").pvalue(draw(len(each)))
    for level in (0.05, 0.01, 0.001):
        assert 0.33 < np.mean(p_values < level) / level < 2


def test_a_row_six_deviations_out_is_rejected(rng):
    X = rng.normal(size=(400, 2))
    X[:150, 0] += 30
    model, rows = mahalo.cluster(X).model, weakref.ref(X)
    del X
    assert rows() is None
    assert list(model.predict([[0, 6], [0, 2], [30, 0]], reject=0.001)) == [None, 0, 1]


@pytest.mark.parametrize("family", ["auto", "full", "diagonal"])
def test_it_finds_many_clusters(rng, family):
    grid = np.array(list(itertools.product(range(5), repeat=2))) * 12
    X = np.repeat(grid, 40, axis=0) + rng.normal(size=(1000, 2))
    assert list(mahalo.cluster(X, family=family).sizes) == [40] * 25


def test_it_finds_thin_clusters_side_by_side(rng):
    along, across = rng.normal(size=(2, 600)) * [[5], [0.2]]
    side = np.arange(600) % 2
    found = mahalo.cluster(np.column_stack([along, along + across + 3 * side]))
    assert adjusted_rand_score(side, found.labels) == 1


@pytest.mark.parametrize("family", ["auto", "diagonal"])
@pytest.mark.parametrize(("rows", "count", "width"), [(20, 3, 12), (30, 4, 32), (30, 4, 33)])
def test_few_rows_in_many_columns(rng, rows, count, width, family):
    truth = np.repeat(range(count), rows)
    X = rng.normal(size=(len(truth), width)) + 4 * rng.normal(size=(count, width))[truth]
    assert adjusted_rand_score(truth, mahalo.cluster(X, family=family).labels) == 1


@pytest.mark.parametrize(
    ("width", "count", "options"),
    [
        (32, 2, {}),
        (32, 2, {"n_clusters": 2}),
        (32, 2, {"family": "diagonal"}),
        (32, 4, {}),
        (64, 4, {}),
        (65, 4, {}),
        (200, 4, {}),
        (24, 3, {}),
        (4, 4, {}),
    ],
)
def test_groups_in_one_column_of_many(width, count, options):
    X, truth = np.random.default_rng(1).normal(size=(400, width)), np.arange(400) * count // 400
    X[:, 0] += 10 * truth
    assert adjusted_rand_score(truth, mahalo.cluster(X, **options).labels) == 1


def test_columns_of_few_values_hide_no_groups(rng):
    truth = np.arange(400) % 3
    X = np.column_stack([rng.normal(10 * truth), rng.integers(5, size=(400, 31))])
    assert adjusted_rand_score(truth, mahalo.cluster(X).labels) == 1


def rate(holds, seeds=20):
    """The share of so many draws for which a property holds."""
    return np.mean([holds(np.random.default_rng(seed)) for seed in range(seeds)])


def test_groups_of_shape_are_seldom_cut_by_size():
    def found(rng):
        axes = np.linalg.qr(np.column_stack([np.ones(5), rng.normal(size=(5, 4))]))[0]
        X, truth = rng.normal(size=(240, 5)), np.arange(240) % 4
        X[:, 0] = 20 * rng.normal(size=240)
        X[:, 1:3] += 5 * np.column_stack([truth % 2, truth // 2])
        return adjusted_rand_score(truth, mahalo.cluster(X @ axes.T, 4).labels) > 0.9

    assert rate(found) >= 0.75


@pytest.mark.parametrize("width", [1, 2])
def test_two_overlapping_groups_are_halved(rng, width):
    X = rng.normal(size=(400, width))
    X[:200, 0] += 2.5
    assert mahalo.cluster(X, 2).sizes[1] > 150


def test_the_centres_of_groups_that_overlap_much_are_reached():
    def reached(rng):
        X = rng.normal(size=(1500, 3))
        X[:750, 0] += 2
        centres = sorted(g.mean[0] for g in mahalo.cluster(X, 2).model.gaussians)
        return np.allclose(centres, [0, 2], atol=0.25)

    assert rate(reached, 10) >= 0.8


@pytest.mark.parametrize("family", ["auto", "full", "diagonal"])
@pytest.mark.parametrize("rows", [178, 2500])
def test_the_order_of_columns_and_rows_changes_nothing(rng, family, rows):
    X = load_wine().data[np.arange(rows) % 178, :6] * rng.normal(1, 0.05, (rows, 6))
    order = rng.permutation(rows)
    plain = mahalo.cluster(X, family=family).labels
    mixed = mahalo.cluster(X[order][:, rng.permutation(6)], family=family).labels
    assert adjusted_rand_score(plain[order], mixed) == 1


def test_the_default_depends_on_no_seed(rng):
    X = rng.uniform(size=(3000, 2))
    assert len({mahalo.cluster(X, seed=seed).cost for seed in (0, 1, None)}) == 1


@pytest.mark.parametrize("shape", [(100, 1), (40, 3), (150, 4), (40, 14)])
def test_one_gaussian_is_one_cluster(shape):
    assert rate(lambda rng: mahalo.cluster(correlated(rng, *shape)).n_clusters == 1) >= 0.85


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
    assert mahalo.cluster(rng.normal(size=(200, 2)), weights=[100] + [1] * 199).n_clusters == 1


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


def test_many_zeros_in_a_column_do_not_divide_the_groups():
    def found(rng):
        truth = np.arange(500) % 2
        X = rng.normal(size=(500, 4)) + 4 * truth[:, None]
        X[:, :2] = rng.gamma(2, size=(500, 2)) * (rng.random((500, 2)) < 0.5)
        return adjusted_rand_score(truth, mahalo.cluster(X).labels) > 0.95

    assert rate(found, 10) >= 0.8


@pytest.mark.parametrize("family", FAMILIES)
def test_identical_rows_get_the_variance_of_their_step(family):
    X = np.repeat([[0, 0], [10, 10], [20, 0]], [30, 20, 10], axis=0)
    found = mahalo.cluster(X, 3, family)
    assert list(found.sizes) == [30, 20, 10]
    assert found.cost == pytest.approx(naive_cost(X, found.labels, lambda rows: 25 * np.eye(2)))


@pytest.mark.parametrize("tight", [1e-2, 1e-5])
@pytest.mark.parametrize("ties", [0, 10])
def test_a_tight_cluster_keeps_its_scale_beside_a_wide_one(rng, tight, ties):
    X = np.vstack([rng.normal(0, tight, (200, 2)), rng.normal(3000, 100, (199, 2))])
    X[:ties, 0] = 0
    for gaussian, rows in zip(mahalo.cluster(X).model.gaussians, np.split(X, [200]), strict=True):
        # The Student scale of Gaussian rows is 0.9 of their deviation.
        np.testing.assert_allclose(
            gaussian.covariance.diagonal() ** 0.5, 0.9 * rows.std(0), rtol=0.1
        )


def test_a_cluster_on_a_line_is_thickened_only_across_it():
    steps = np.arange(20.0)
    X = np.vstack([np.column_stack([steps, steps]), np.column_stack([steps[5:] + 99, -steps[5:]])])
    first = mahalo.cluster(X, 2, "full").model.gaussians[0]
    np.testing.assert_allclose(first.eigenvalues, [2 * steps.var(), 0.25])


@pytest.mark.parametrize("family", ["auto", "full", "spherical"])
@pytest.mark.parametrize(("count", "cells"), [(None, 1), (None, 3), (3, 3)])
@pytest.mark.parametrize("far", [1e3, 1e20])
def test_a_wild_row_is_marked_and_shapes_no_cluster(rng, far, count, cells, family, route):
    truth = np.repeat([0, 1, 2], [250, 200, 150])
    X = rng.normal(size=(600, 3)) + 10 * np.eye(3)[truth]
    clean = mahalo.cluster(X, count, family)
    X[1, :cells] = far
    found = mahalo.cluster(X, count, family)
    assert list(np.flatnonzero(found.wild)) == [1]
    assert "1 wild row" in repr(found)
    assert "wild" not in repr(clean)
    np.testing.assert_array_equal(found.labels[2:], truth[2:])
    for ours, theirs in zip(found.model.gaussians, clean.model.gaussians, strict=True):
        np.testing.assert_allclose(ours.mean, theirs.mean, atol=0.2)
        np.testing.assert_allclose(ours.covariance, theirs.covariance, atol=0.2)


@pytest.mark.parametrize("family", ["auto", "full"])
def test_groups_very_far_apart_make_no_column_dependent(rng, family, route):
    X, truth = blobs(rng, apart=1e8)
    found = mahalo.cluster(X, family=family)
    np.testing.assert_array_equal(found.labels, truth)
    assert found.model.gaussians[0].rank == 3


@pytest.mark.parametrize("family", ["auto", "full"])
def test_a_small_far_group_among_many_rows_is_found(rng, family):
    X = rng.normal(size=(60_000, 3))
    X[:20_000] += 8
    X[100:130] += 300
    found = mahalo.cluster(X, family=family)
    assert (list(found.sizes), found.wild.any()) == ([40_000, 19_970, 30], False)


def test_a_relation_that_one_row_breaks_is_none(rng):
    X = rng.normal(size=(30_000, 3))
    X[:, 2] = X[:, 0] + X[:, 1] + 0.01 * (np.arange(30_000) == 12_345)
    assert np.isfinite(mahalo.cluster(X).model.logpdf(X)).all()


@pytest.mark.parametrize("family", ["auto", "full", "pooled"])
@pytest.mark.parametrize("count", [4, None])
def test_the_smallest_size_holds(rng, count, family, route):
    X = rng.normal(size=(600, 2))
    X[:60] += 9
    found = mahalo.cluster(X, count, family, min_size=120)
    assert found.n_clusters == (count or found.n_clusters)
    assert np.bincount(found.labels).min() >= 120


@pytest.mark.parametrize("family", ["auto", *FAMILIES])
def test_constant_and_dependent_columns_are_left_out(rng, family, route):
    X, _ = blobs(rng)
    extra = [np.full(len(X), 7.0)] + [X[:, 0] - 2 * X[:, 1]] * (family in ("auto", "full"))
    padded = np.column_stack([X, *extra])
    with pytest.warns(DataWarning, match="3 (is|are) constant") as caught:
        found = mahalo.cluster(padded, 3, family)
    kept = found.model.gaussians[0]._covariance.kept
    X = padded[:, kept]
    plain = mahalo.cluster(X, 3, family)
    assert len(kept) == 3
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        assert mahalo.cluster(padded[:, ::-1], 3, family).cost == pytest.approx(plain.cost)
    assert len(caught) == 1
    assert found.cost == pytest.approx(plain.cost)
    np.testing.assert_array_equal(found.labels, plain.labels)
    np.testing.assert_allclose(found.model.distance(padded), plain.model.distance(X))


def test_incomplete_rows_can_be_dropped(rng, route):
    X, truth = blobs(rng)
    X[:140, 0] = np.nan
    found = mahalo.cluster(X, 3, "full", missing="drop")
    assert adjusted_rand_score(truth, found.labels) == 1
    assert (found.dropped, found.sizes.sum()) == (140, 130)
    assert found.cost == pytest.approx(naive_cost(X[140:], truth[140:], covariance))
    X[1:, 1] = np.nan
    X[0, 0] = 1
    with pytest.raises(DataError, match="nothing to cluster"):
        mahalo.cluster(X, weights=np.full(270, 1e9), missing="drop")


@pytest.mark.parametrize(
    ("family", "width"), [("auto", 12), ("auto", 90), ("pooled", 12), ("diagonal", 12)]
)
def test_incomplete_rows_take_part(rng, family, width):
    truth = np.repeat([0, 1, 2], [70, 50, 30])
    X = rng.normal(size=(150, width)) + 4 * rng.normal(size=(3, width))[truth]
    X[rng.random(X.shape) < 0.2] = np.nan
    X[range(150), np.arange(150) % width] = np.nan
    found = mahalo.cluster(X, family=family)
    np.testing.assert_array_equal(found.labels, truth)
    np.testing.assert_array_equal(found.model.predict(X), truth)
    means = [np.nanmean(X[truth == label], axis=0) for label in range(3)]
    np.testing.assert_allclose(found.means, means)
    np.testing.assert_allclose([g.mean for g in found.model.gaussians], means, atol=0.5)
    assert (found.dropped, list(found.sizes)) == (0, [70, 50, 30])


def test_gaps_in_many_columns_make_no_clusters():
    def found(rng):
        truth = np.arange(150) % 3
        X = rng.normal(size=(150, 90)) + 4 * rng.normal(size=(3, 90))[truth]
        X[rng.random(X.shape) < 0.2] = np.nan
        return adjusted_rand_score(truth, mahalo.cluster(X).labels) == 1

    assert rate(found, 10) >= 0.9


def test_the_cost_of_incomplete_rows_is_that_of_their_observed_cells(rng):
    X, _ = blobs(rng)
    X[rng.random(X.shape) < 0.2] = np.nan
    X = X[~np.isnan(X).all(axis=1)]
    found = mahalo.cluster(X, 3, "full")
    own = found.model.logpdf(X) + found.model.log_posterior(X).max(axis=1)
    assert found.cost == pytest.approx(-own.mean())


def test_the_means_are_those_of_the_rows(rng, route):
    truth = np.repeat([0, 1], [300, 200])
    X = rng.lognormal(size=(500, 2)) + 100 * truth[:, None]
    X[0, 1] = 1e9
    found = mahalo.cluster(pd.DataFrame(X, columns=["a", "b"]), 2)
    assert (found.columns, found.wild[0]) == (("a", "b"), True)
    expected = [X[(truth == label) & ~found.wild].mean(axis=0) for label in (0, 1)]
    np.testing.assert_allclose(found.means, expected)


@pytest.mark.parametrize("family", ["auto", "full"])
def test_one_wild_row_changes_nothing(rng, family):
    for X in (load_iris().data, load_wine().data[:, :5], rng.uniform(1, 2, (200, 3))):
        clean = mahalo.cluster(X, family=family)
        wild = X[7] * np.where(np.arange(X.shape[1]) == 1, 100, 1)
        found = mahalo.cluster(np.vstack([X, wild]), family=family)
        np.testing.assert_array_equal(found.labels[:-1], clean.labels)
        assert (found.cost, found.wild.sum()) == (pytest.approx(clean.cost), 1)


@pytest.mark.filterwarnings("ignore::mahalo.DataWarning")
@pytest.mark.parametrize("family", ["auto", "full"])
def test_the_order_of_dependent_columns_changes_nothing(rng, family):
    X = load_wine().data[:, :5]
    X = np.column_stack([X, X[:, 0] + X[:, 1], 2 * X[:, 4] - X[:, 0]])
    plain, order = mahalo.cluster(X, family=family), rng.permutation(178)
    mixed = mahalo.cluster(X[order][:, rng.permutation(7)], family=family)
    np.testing.assert_array_equal(mixed.labels, plain.labels[order])


def test_wide_data(rng):
    X, truth = blobs(rng, (30, 20, 12), width=150, apart=3)
    found = mahalo.cluster(X)
    assert found.family == "low-rank"
    np.testing.assert_array_equal(found.model.predict(X), truth)
    np.testing.assert_array_equal(found.labels, truth)
    with pytest.raises(DataError, match="too few for a full covariance"):
        mahalo.cluster(X, family="full")

    X, truth = blobs(rng, (500, 400, 300), width=30, apart=3)
    found = mahalo.cluster(X, family="full")
    np.testing.assert_array_equal(found.labels, truth)
    assert found.cost == pytest.approx(naive_cost(X, truth, covariance))


def test_groups_are_found_in_embeddings(rng, tmp_path):
    truth = np.repeat(range(8), 25)
    X = rng.normal(size=(200, 384)) + 0.6 * rng.normal(size=(8, 384))[truth]
    X = (X / np.linalg.norm(X, axis=1, keepdims=True)).astype(np.float16)
    X[3, 5] = 1000
    found = mahalo.cluster(X)
    assert (found.family, list(np.flatnonzero(found.wild))) == ("low-rank", [3])
    assert adjusted_rand_score(truth[4:], found.labels[4:]) == 1
    mahalo.save(found.model, tmp_path / "model.npz")
    np.testing.assert_array_equal(mahalo.load(tmp_path / "model.npz").predict(X), found.labels)
    assert mahalo.cluster(rng.normal(size=(200, 384))).n_clusters == 1


@pytest.mark.parametrize("width", [32, 33])
def test_moderately_separate_groups_of_few_rows_in_many_columns(rng, width):
    truth = np.repeat(range(4), 30)
    X = rng.normal(size=(120, width)) + 6 * np.linalg.qr(rng.normal(size=(width, 4)))[0].T[truth]
    assert adjusted_rand_score(truth, mahalo.cluster(X).labels) > 0.95


def test_rows_are_not_wild_in_bulk(rng):
    truth = np.arange(90) % 3
    X = rng.standard_t(1.5, (90, 1500))
    X[:, :300] += 8 * rng.normal(size=(3, 300))[truth]
    assert not mahalo.cluster(X).wild.any()


@pytest.mark.parametrize("shape", [(9, 3), (3, 5), (3, 100)])
def test_too_few_rows_for_two_clusters(rng, shape):
    with pytest.warns(DataWarning, match="too few for two clusters"):
        assert mahalo.cluster(rng.normal(size=shape)).n_clusters == 1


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
    found = mahalo.cluster(X, 8, "full", starts=4, progress=done.append)
    assert (done[0], done[-1]) == (0, 1)
    assert done == sorted(done)
    costs = [mahalo.cluster(X, 8, "full", starts=4, seed=seed).cost for seed in range(6)]
    assert found.cost == costs[0]
    assert len(set(costs)) > 1
    found = mahalo.cluster(X, 8)
    assert repr(found).startswith(f"8 clusters ({found.family}) in 300 rows")
    assert pickle.loads(pickle.dumps(found)).cost == found.cost
    mahalo.save(found.model, tmp_path / "model.npz")
    loaded = mahalo.load(tmp_path / "model.npz")
    np.testing.assert_array_equal(loaded.predict(X), found.model.predict(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_clusters": 0}, "n_clusters must be"),
        ({"n_clusters": 7, "family": "full"}, "too few for 7 clusters of at least 6"),
        ({"family": "tied"}, "not known"),
        ({"starts": 0}, "starts must be"),
        ({"seed": "a"}, "seed must be"),
        ({"min_size": 0.5}, "min_size must be"),
        ({"radius": -1}, "one positive number"),
        ({"radius": 1, "family": "full"}, "Pass only one"),
        ({"eigenvalues": [1, 2, 3]}, "2 positive numbers"),
        ({"covariance": [[1, 2], [2, 1]]}, "positive definite"),
        ({"weights": np.zeros(40)}, "add up to 0"),
        ({"columns": [2]}, "Cannot select"),
        ({"X": pd.DataFrame({"a": list("xy") * 20}), "radius": 1}, "are categories"),
        ({"X": np.full((40, 2), [np.nan, 1])}, "Every cell is missing in column 0"),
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


@pytest.mark.parametrize(
    ("law", "count", "width"), [("exponential", 1, 1), ("lognormal", 1, 3), ("exponential", 2, 3)]
)
def test_a_skewed_group_is_one_cluster(law, count, width):
    def whole(rng):
        truth = np.arange(400) % count
        X = getattr(rng, law)(size=(400, width)) + 200 * truth[:, None]
        return np.array_equal(mahalo.cluster(X).model.predict(X), truth)

    assert rate(whole, 10) >= 0.8


def test_a_wide_group_beside_a_tight_one_is_not_taken_for_its_tail():
    def apart(rng):
        truth = np.repeat([0, 1], [150, 40])
        X = rng.normal(size=(190, 4)) * (1 + 2 * truth[:, None]) + 4 * truth[:, None]
        return adjusted_rand_score(truth, mahalo.cluster(X).labels) > 0.8

    assert rate(apart, 10) >= 0.8


def test_overlapping_species_are_not_taken_for_a_skewed_one():
    X, species = load_iris(return_X_y=True)
    assert adjusted_rand_score(species, mahalo.cluster(X).labels) > 0.9


def test_heavy_tails_in_many_rows_are_one_cluster(rng):
    assert mahalo.cluster(rng.standard_t(2, (100_000, 4))).n_clusters == 1
