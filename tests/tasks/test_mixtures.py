import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from scipy.cluster.hierarchy import fcluster, ward
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from mahalo.covariance import FAMILIES
from mahalo.fitting.mixtures import Design, Search, Start, bisect, improve
from mahalo.fitting.mixtures.levels import Levels
from mahalo.fitting.mixtures.starts import WardTree
from mahalo.model.indicators import Indicators
from mahalo.model.laws import Student
from mahalo.rows import Table
from mahalo.rows.schema import Schema
from mahalo.sketch.support import shared_support


def groups(rng, width):
    labels = np.arange(600) % 2
    return rng.normal(size=(600, width)) + 4 / width**0.5 * labels[:, None], np.eye(2)[labels].T


@pytest.mark.parametrize("width", [3, 20])
@pytest.mark.parametrize(
    ("family", "prior_rows", "kind"),
    [
        ("full", 0, "full"),
        ("full", np.inf, "tied"),
        ("diagonal", 0, "diag"),
        ("spherical", 0, "spherical"),
    ],
)
def test_gaussian_components_reach_scikit_learns_optimum(rng, width, family, prior_rows, kind):
    X, memberships = groups(rng, width)
    design = Design(np.zeros(width), family=FAMILIES[family], prior_rows=prior_rows)
    fit = improve(X, np.ones(600), Start(memberships), design, 500, 1e-10)
    options = {"means_init": fit.gaussians.means, "reg_covar": 0, "tol": 1e-10, "max_iter": 500}
    peer = GaussianMixture(2, covariance_type=kind, random_state=0, **options).fit(X)
    assert fit.log_likelihood / 600 == pytest.approx(peer.score(X), abs=1e-5)


def test_student_components_have_their_likelihood_and_ignore_a_wild_row(rng):
    X, memberships = groups(rng, 3)
    design = Design(np.zeros(3), Student(5))
    tame = improve(X, np.ones(600), Start(memberships), design, 200, 1e-10)
    parts = zip(tame.sizes, tame.gaussians.means, tame.gaussians.covariances, strict=True)
    logs = [np.log(n / 600) + stats.multivariate_t(m, c, 5).logpdf(X) for n, m, c in parts]
    assert tame.log_likelihood == pytest.approx(special.logsumexp(logs, axis=0).sum())
    X[0] = 1e4
    start = Start(memberships, design.law.pull((X**2).sum(axis=1), 3))
    wild = improve(X, np.ones(600), start, design, 200, 1e-10)
    assert_allclose(wild.gaussians.means, tame.gaussians.means, atol=0.05)


@pytest.mark.parametrize("far", [slice(0, 1), slice(0, None, 2), slice(0, 100)])
@pytest.mark.parametrize("size", [0, 1e8, 1e12])
def test_only_true_relations_leave_a_column_out(rng, far, size):
    X = naive.correlated(rng, 300, 3)
    X[far] += size
    X = np.column_stack([X, np.full(300, 7.0), X[:, 0] - 2 * X[:, 1]])
    assert shared_support(X, np.full(5, 2e-16)).kept.tolist() == [0, 1, 2]


@pytest.mark.parametrize("incomplete", [False, True])
def test_one_row_that_breaks_a_relation_undoes_it(rng, incomplete):
    X = np.column_stack(
        [rng.normal(size=(300, 3)) @ [[1, 0, 1, 0], [0, 1, 1, 0], [0, 0, 0, 1]], np.ones(300)]
    )
    X[5:7, 2:] += [[1, np.nan if incomplete else 0, 0], [0, np.nan if incomplete else 0, 1]]
    assert shared_support(X, np.full(5, 2e-16)).rank == 5


def test_a_tree_is_cut_as_scipy_cuts_it_but_a_wild_row_uses_no_cut():
    points = np.random.default_rng(0).normal(size=(60, 3))
    ours, theirs = WardTree(points, 1).cut(5), fcluster(ward(points), 5, "maxclust")
    assert len(set(zip(ours, theirs, strict=True))) == len(set(ours)) == 5
    points[:30] += 10
    points[0] = -100
    labels = WardTree(points, 5).cut(2)
    assert set(labels[1:30]).isdisjoint(labels[30:])


def by_bic(fit):
    return 3 * len(fit.sizes) * np.log(fit.sizes.sum()) - fit.log_likelihood, fit.design


def test_the_search_finds_the_count_that_a_cost_prefers(rng):
    truth = np.arange(500) % 5
    X = rng.normal(size=(500, 2)) + 12 * np.column_stack([truth % 3, truth // 3])
    search = Search(X, np.ones(500), Design(np.zeros(2)), least=10)
    assert adjusted_rand_score(truth, search.choose(by_bic).fit.memberships.argmax(axis=0)) == 1
    assert len(search.choose(lambda fit: (len(fit.sizes), fit.design)).fit.sizes) == 1


def test_bisection_cuts_at_the_mean_or_at_the_gap():
    X = np.append(np.linspace(0, 1, 90), np.linspace(3, 4, 10))[:, None]
    assert sorted(bisect(X, 2).sum(axis=1)) == [np.sum(X.mean() < X), np.sum(X.mean() >= X)]
    assert sorted(bisect(X, 2, smallest=5).sum(axis=1)) == [10, 90]
    assert len(bisect(np.ones((9, 2)), 3)) == 1


def test_latent_classes_have_the_likelihood_of_their_shares(rng):
    truth = np.arange(400) % 2
    codes = 1.0 * (rng.random((400, 4)) < 0.1 + 0.8 * truth[:, None])
    table = Table(codes, schema=Schema(dict.fromkeys(range(4), ("no", "yes"))))
    levels, X = Levels.of(Indicators.of(table), table), rng.normal(size=(400, 1))
    fit = improve(X, np.ones(400), Start(np.eye(2)[truth].T), Design(np.zeros(1)), 50, 0, levels)
    yes = np.exp(fit.level_logs[:, 1::2])
    assert_allclose(yes, [[0.1] * 4, [0.9] * 4], atol=0.07)
    densities = [
        share
        * stats.norm(mean[0], variance[0, 0] ** 0.5).pdf(X[:, 0])
        * stats.bernoulli(p).pmf(codes).prod(axis=1)
        for share, mean, variance, p in zip(
            fit.sizes / 400, fit.gaussians.means, fit.gaussians.covariances, yes, strict=True
        )
    ]
    assert fit.log_likelihood == pytest.approx(np.log(sum(densities)).sum())
