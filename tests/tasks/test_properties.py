"""Rules 9 and 10 of the mathematics, for every task, on skewed, tied and dependent columns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score

import mahalo

pytestmark = pytest.mark.filterwarnings("ignore::mahalo.DataWarning")

SEEDS = range(4)


def table(seed, count=240):
    """Two groups in skewed and tied columns, then a total and a copy. Also the groups."""
    rng = np.random.default_rng(seed)
    groups, size = rng.integers(2, size=count), rng.normal(size=(count, 1))
    skewed = np.exp(
        0.3 * size + 0.3 * rng.normal(size=(count, 3)) + 2.5 * np.outer(groups, [1, 0, 1])
    )
    frame = pd.DataFrame(skewed, columns=["a", "b", "c"])
    frame["rating"] = np.clip(3 + size[:, 0] + rng.normal(size=count), 1, 5).round()
    frame["count"] = rng.poisson(1.5, count).astype(float)
    return frame.assign(total=frame.a + frame.b, copy=2 * frame.c + 1), groups


def by_column(values, frame):
    return pd.DataFrame(np.asarray(values, float), columns=frame.columns).sort_index(axis=1)


def with_holes(frame):
    return frame.mask(frame.rank() % 17 == 0)


def clusters(frame, _):
    labels = mahalo.cluster(frame).labels
    return np.bincount(labels)[labels] + frame.a.groupby(labels).transform("mean").to_numpy()


# Each gives some numbers for each row, which must depend on no order.
TASKS = {
    "fit": lambda X, y: mahalo.fit(X).distance(X),
    "outliers": lambda X, y: mahalo.outliers(X).log_p_value,
    "novelty": lambda X, y: mahalo.outliers(X, novelty=True).log_p_value,
    "outliers given": lambda X, y: mahalo.outliers(X.assign(kind=y == 1)).log_p_value,
    "classes": lambda X, y: mahalo.fit_classifier(X, y).posterior(X),
    "clusters": clusters,
    "check": lambda X, y: by_column(mahalo.check(X).probability, X),
    "impute": lambda X, y: by_column(mahalo.impute(with_holes(X)).filled, X),
    "difference": lambda X, y: (
        0 * y + mahalo.difference(X[X.a % 0.02 < 0.01], X[X.a % 0.02 >= 0.01]).p_value
    ),
}


@pytest.mark.parametrize("task", TASKS)
def test_no_result_depends_on_the_order_of_rows_or_columns(task):
    for seed in SEEDS:
        (frame, groups), rng = table(seed), np.random.default_rng(seed)
        rows, columns = rng.permutation(len(frame)), rng.permutation(frame.columns)
        other = frame.iloc[rows][columns].reset_index(drop=True)
        expected = np.asarray(TASKS[task](frame, groups))[rows]
        assert_allclose(TASKS[task](other, groups[rows]), expected, rtol=1e-4, atol=1e-4)


P_VALUES = {
    "outliers": lambda X, y: lambda new: mahalo.outliers(X).model.score(new).p_value,
    "novelty": lambda X, y: lambda new: mahalo.outliers(X, novelty=True).model.score(new).p_value,
    "classes": lambda X, y: mahalo.fit_classifier(X, y).pvalue,
    "clusters": lambda X, y: mahalo.cluster(X).model.pvalue,
}


@pytest.mark.parametrize("task", P_VALUES)
def test_moving_a_row_away_from_all_others_never_raises_its_p_value(task):
    for seed in SEEDS:
        frame, groups = table(seed)
        X = frame.to_numpy()[:, :5]
        steps = np.geomspace(1, 1e6, 40)[:, None, None] * np.ptp(X, axis=0) * np.eye(5)
        rays = np.concatenate([X.max(axis=0) + steps, X.min(axis=0) - steps], axis=1)
        p_values = P_VALUES[task](X, groups)(rays.reshape(-1, 5)).reshape(40, -1)
        assert (p_values[1:] <= p_values[:-1] * (1 + 1e-6) + 1e-300).all()


WRONG_ROWS = {
    "outliers": lambda X: mahalo.outliers(X).outlier,
    "check": lambda X: np.asarray(mahalo.check(X).wrong).any(axis=1),
}


@pytest.mark.parametrize("task", WRONG_ROWS)
def test_further_errors_never_hide_the_first(task):
    for seed in SEEDS:
        for count in (1, 2, 20):
            X = table(seed)[0].to_numpy()[:, :5].copy()
            X[:count, seed] = 50 * X[:, seed].max() * np.linspace(1, 2, count)
            assert WRONG_ROWS[task](X)[:count].all()


VERDICTS = {
    "outliers": lambda X, y: mahalo.outliers(X).outlier,
    "check": lambda X, y: np.asarray(mahalo.check(X).wrong).any(axis=1),
    "classes": lambda X, y: mahalo.fit_classifier(X, y).predict(X),
    "clusters": lambda X, y: mahalo.cluster(X).labels,
}


@pytest.mark.parametrize("task", VERDICTS)
def test_one_more_row_or_a_column_of_noise_is_no_cliff(task):
    """A count of clusters is a choice between close costs, so there this holds in most tables."""
    same = []
    for seed in range(12) if task == "clusters" else SEEDS:
        frame, groups = table(seed)
        X = frame.to_numpy()[:, :5]
        usual = VERDICTS[task](X[:-1], groups[:-1])
        noisy = np.column_stack([X, np.random.default_rng(seed).normal(size=len(X))])[:-1]
        for other in (X, np.vstack([X[:-1], X[-1] * [100, 1, 1, 1, 1]]), noisy):
            verdicts = VERDICTS[task](other, groups[: len(other)])[: len(usual)]
            if task == "clusters":
                same.append(adjusted_rand_score(usual, verdicts) > 0.9)
            else:
                same.append((usual != verdicts).mean() < 0.03)
    assert np.mean(same) >= (0.85 if task == "clusters" else 1)
