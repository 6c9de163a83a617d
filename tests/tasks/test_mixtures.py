import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from scipy.cluster.hierarchy import fcluster, ward
from sklearn.mixture import GaussianMixture

from mahalo.covariance import FAMILIES
from mahalo.fitting.mixtures import Design, Start, improve
from mahalo.fitting.mixtures.starts import WardTree
from mahalo.model.laws import Student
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
