import pickle

import dask.array as da
import mpmath
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import linalg, stats
from sklearn.datasets import load_iris

import mahalo
from mahalo import DataError, DataWarning, Gaussian, Moments, difference


def related(rng, rows, width=5):
    return rng.normal(size=(rows, width)) + rng.normal(size=(rows, 1)) * 1.5


def mixed(rng, rows):
    X = related(rng, rows, 3)
    frame = pd.DataFrame({"pay": np.exp(X[:, 0]), "age": (40 + 5 * X[:, 1]).round()})
    frame["rain"] = np.where(rng.random(rows) < 0.8, 0, rng.exponential(size=rows))
    frame["town"] = np.array(["a", "b", "c", "d"])[np.digitize(X[:, 2], [-1, 0, 3])]
    return frame.mask(rng.random(frame.shape) < 0.05)


def kinds(found):
    return [(finding.kind, finding.columns[0]) for finding in found.findings if finding.columns]


@pytest.mark.parametrize(
    ("draw", "sizes"),
    [
        (lambda rng, n: np.exp(related(rng, n, 3)) ** 2, (40, 40)),
        (lambda rng, n: rng.poisson(0.3, (n, 3)), (8, 150)),
        (lambda rng, n: np.where(rng.random((n, 25)) < 0.2, np.nan, related(rng, n, 25)), (9, 9)),
        (lambda rng, n: rng.poisson(0.01, (n, 1)) + rng.integers(2, size=(n, 1)), (150, 1100)),
    ],
    ids=["skewed", "tied and unequal", "wide and incomplete", "dealt into units"],
)
def test_false_alarms_are_exact(draw, sizes):
    rng = np.random.default_rng(0)
    found = [difference(draw(rng, sizes[0]), draw(rng, sizes[1])) for _ in range(200)]
    p_values = np.array([each.p_value for each in found])
    for level in (0.05, 0.3):
        assert stats.binomtest(int((p_values <= level).sum()), 200, level).pvalue > 0.002
    assert all(each.p_value <= 0.05 for each in found if each.changed)


def test_false_alarms_are_exact_among_groups_with_categories():
    rng = np.random.default_rng(0)
    frame, labels = mixed(rng, 90), np.repeat([0, 1, 2], [10, 30, 50])
    p_values = np.array([difference(frame, by=rng.permutation(labels)).p_value for _ in range(100)])
    assert stats.kstest(p_values, "uniform").pvalue > 0.002


def test_a_plain_change_has_a_tiny_p_value_that_is_still_true():
    rng = np.random.default_rng(0)
    apart = difference(rng.random((30, 1)), 2 + rng.random((30, 1))).p_value
    assert 2 / float(mpmath.binomial(60, 30)) <= apart < 1e-9
    assert difference(rng.normal(size=(300, 40)), rng.normal(0.2, size=(300, 40))).p_value < 1e-6


def test_a_few_rows_can_differ_plainly_from_many():
    A, B = np.split(related(np.random.default_rng(0), 306, 8), [300])
    B[:, 3] = np.nan
    found = difference(A, B)
    assert found.changed == [3]
    assert found.p_value < 1e-6


def test_nothing_depends_on_order_units_or_the_run():
    rng = np.random.default_rng(0)
    for rows in (100, 700):
        A, B = related(rng, rows).round(1), related(rng, rows + 20).round(1)
        p_value, order = difference(A, B).p_value, [3, 1, 4, 0, 2]
        assert difference(A, B).p_value == p_value
        A, B = (
            rng.permutation(X)[:, order] * [1e-9, 1, 1e9, 3, 5] + [0, 1e6, 0, 0, 0] for X in (A, B)
        )
        assert difference(A, B).p_value == pytest.approx(p_value, abs=0.0021)


def test_a_table_is_like_itself_in_any_type():
    X = related(np.random.default_rng(0), 300).round(1)
    assert difference(X, X.astype("float32")).p_value > 0.9
    same = difference(X, X)
    assert max(same.distance, same.kl, same.bhattacharyya, same.frechet) < 1e-12


CHANGES = {
    "level": lambda x, rng: x + 1,
    "spread": lambda x, rng: 1.6 * x,
    "stuck": lambda x, rng: np.where(rng.random(len(x)) < 0.15, 0.5, x),
    "missing": lambda x, rng: np.where(rng.random(len(x)) < 0.15, np.nan, x),
    "relation": lambda x, rng: rng.permutation(x),
    "distinct values": lambda x, rng: x.round(2),
}


@pytest.mark.parametrize("kind", CHANGES)
def test_the_changed_column_is_blamed_alone_and_described(kind):
    right = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        A, B = related(rng, 400), related(rng, 400)
        B[:, 2] = CHANGES[kind](B[:, 2], rng)
        found = difference(A, B)
        right += found.changed == [2] and found.ranking[0] == 2 and (kind, 2) in kinds(found)
    assert right >= 17


def test_findings_are_in_the_columns_own_units():
    rng = np.random.default_rng(0)
    A, B = rng.normal(50, 10, (2, 2000, 4))
    B = B[B[:, 3] < 60] + [5, 0, 0, 0]
    B[:, 1], B[:, 2] = 7.0, np.nan
    figures = {f.kind: f.figures for f in difference(A, B).findings}
    assert figures.keys() == {"level", "stuck", "missing", "lost tail"}
    assert figures["level"]["after"] == pytest.approx(B[:, 0].mean())
    assert figures["level"]["shift"] == pytest.approx(0.5, abs=0.1)
    assert figures["stuck"] == {"value": 7, "before": 0, "after": 1}
    assert figures["missing"] == {"before": 0, "after": 1}
    assert figures["lost tail"]["value"] == B[:, 3].max()
    assert figures["lost tail"]["before"] == pytest.approx(np.mean(A[:, 3] > B[:, 3].max()))


@pytest.mark.parametrize("rows", [500, 8000])
def test_a_column_that_follows_a_changed_one_is_not_blamed(rows):
    def table(rng, shift):
        cause, noise, other = rng.normal(size=(3, rows))
        return np.column_stack([np.exp(0.8 * (cause + shift) + 0.6 * noise), cause + shift, other])

    found = [difference(table(r, 0), table(r, 1)) for r in map(np.random.default_rng, range(10))]
    assert sum(each.changed == [1] and ("follower", 0) in kinds(each) for each in found) >= 9


def test_categories_and_columns_that_one_table_lacks():
    rng = np.random.default_rng(0)
    A, B = mixed(rng, 400), mixed(rng, 400)
    B.loc[:39, "town"] = "e"
    found = difference(A, pl.from_pandas(B.rename(columns={"rain": "snow"}).iloc[:, ::-1]))
    assert found.changed == ["town"]
    assert kinds(found)[:3] == [
        ("lost column", "rain"),
        ("new column", "snow"),
        ("new level", "town"),
    ]
    assert found.findings[2].figures["levels"] == ["e"]
    assert difference(A, A.drop(columns="age")).differs
    with pytest.warns(DataWarning, match="Left out column 'pay'"):
        assert ("type", "pay") in kinds(difference(A, A.assign(pay=A.pay.astype(str) + "$")))
    codes = rng.integers(5, size=(2, 300, 1))
    assert kinds(difference(codes[0], np.minimum(codes[1], 3), categories=[0])) == [("shares", 0)]


def test_repeated_rows_are_no_columns_fault():
    A, B = np.random.default_rng(0).normal(size=(2, 300, 3))
    found = difference(A, np.vstack([B, B[:60]]))
    assert found.changed == []
    assert found.findings[0].figures["shares"] == pytest.approx([0, 1 / 6])


def test_a_table_is_like_a_part_of_itself_under_a_retyped_header():
    rng = np.random.default_rng(0)
    A = pd.DataFrame(related(rng, 600, 3).round(3), columns=["a", "b", "c"])
    parts = [
        A.sample(size, random_state=size).rename(columns=str.upper) for size in range(40, 600, 30)
    ]
    assert sum(difference(A, part).differs for part in parts) <= 1
    assert difference(A, A.assign(b=np.where(A.index < 60, 0.5, A.b))).changed == ["b"]


def test_large_tables_stream_and_every_row_counts_for_the_means(monkeypatch):
    monkeypatch.setattr("mahalo.tasks.difference.samples._MOST_SAMPLED", 2000)
    A, B = np.random.default_rng(0).normal(size=(2, 200_000, 3))
    assert difference(A, B).p_value > 0.01
    B[:, 1] += 0.03
    whole = difference(A, B)
    assert whole.changed == [1]
    assert "negligible" in str(whole)
    chunked = difference(iter(np.array_split(A, 7)), da.from_array(B, chunks=(30_000, 3)))
    assert (chunked.p_value, chunked.kl) == pytest.approx((whole.p_value, whole.kl))
    grouped = difference(np.vstack([A, B]), by=np.repeat(["a", "b"], len(A)))
    assert grouped.counts == [200_000] * 2
    assert grouped.distance == pytest.approx(whole.distance)


def test_textbook_figures_follow_their_formulas():
    rng = np.random.default_rng(0)
    A, B = related(rng, 40, 3), related(rng, 25, 3) * [1, 2, 1] + 0.7
    found, step = difference(A, B), B.mean(axis=0) - A.mean(axis=0)
    old, new = np.cov(A.T, ddof=0), np.cov(B.T, ddof=0)
    squared = step @ np.linalg.solve((40 * old + 25 * new) / 63, step)
    assert found.distance == pytest.approx(squared**0.5)
    t2 = squared * 40 * 25 / 65
    assert found.hotelling == pytest.approx((t2, stats.f.sf(t2 * 61 / (63 * 3), 3, 61)))
    assert found.kl == pytest.approx(mahalo.fit(A).match(B))
    middle = (old + new) / 2
    volumes = np.linalg.det(middle) / np.sqrt(np.linalg.det(old) * np.linalg.det(new))
    bhattacharyya = step @ np.linalg.solve(middle, step) / 8 + np.log(volumes) / 2
    assert found.bhattacharyya == pytest.approx(bhattacharyya)
    for ddof in (0, 1):
        first, second = np.cov(A.T, ddof=ddof), np.cov(B.T, ddof=ddof)
        fid = step @ step + np.trace(first + second - 2 * linalg.sqrtm(first @ second))
        assert difference(A, B, ddof=ddof).frechet ** 2 == pytest.approx(fid)

    def figures(each):
        return each.distance, each.kl, each.frechet, each.bhattacharyya, *each.box_m

    for summary in (Moments.of, mahalo.fit):
        assert figures(difference(summary(A), summary(B))) == pytest.approx(figures(found))
    dependent = difference(*(np.column_stack([X, X.sum(axis=1), 0 * X[:, 0]]) for X in (A, B)))
    assert (dependent.distance, dependent.kl) == pytest.approx((found.distance, found.kl))
    assert pickle.loads(pickle.dumps(found)).kl == found.kl
    known = difference(Gaussian([0, 0], [4, 1]), Gaussian([2, 0], [4, 1]))
    assert (known.distance, known.kl, known.frechet) == pytest.approx((1, 0.5, 2))
    assert np.isnan([known.p_value, known.hotelling.p_value]).all()


def test_iris_gives_the_published_figures():
    X, y = load_iris(return_X_y=True)
    found = difference(X, by=y)
    # D² and Box's chi-squared of 140.94 on 20 degrees, as SAS's DISCRIM and R's boxM print them.
    squared = found.distances[[0, 0, 1], [1, 2, 2]] ** 2
    assert squared == pytest.approx([89.864, 179.385, 17.201], abs=1e-3)
    assert stats.chi2.isf(found.box_m.p_value, 20) == pytest.approx(140.94, abs=0.01)
    assert found.p_value < 1e-10
    with pytest.raises(DataError, match="See `distances`"):
        _ = found.kl


@pytest.mark.parametrize("true", [0.8, 200])
def test_the_interval_covers(true):
    rng, covered = np.random.default_rng(0), 0
    for _ in range(200):
        A, B = rng.normal(size=(30, 4)), rng.normal(size=(20, 4)) + true / 2
        low, high = difference(Moments.of(A), Moments.of(B)).interval(0.8)
        covered += low <= true <= high
    assert stats.binomtest(covered, 200, 0.8).pvalue > 0.002


def test_frechet_is_right_at_any_rank():
    rng = np.random.default_rng(0)
    A, B = rng.normal(size=(20, 150)), rng.normal(size=(30, 150)) * np.geomspace(1e-4, 3, 150)
    old, new = ((X - X.mean(axis=0)) / len(X) ** 0.5 for X in (A, B))
    spread = (old**2).sum() + (new**2).sum() - 2 * linalg.svdvals(old @ new.T).sum()
    found = difference(A, B)
    assert found.frechet**2 == pytest.approx(spread + ((A.mean(0) - B.mean(0)) ** 2).sum(), 1e-10)
    assert np.isnan([found.distance, found.kl, found.box_m.p_value]).all()
    near = difference(Moments.of(A), Moments.of(A * (1 + 1e-7))).frechet
    assert near == pytest.approx(1e-7 * np.sqrt((A**2).sum() / 20), 1e-4)


@pytest.mark.parametrize(
    ("A", "B"),
    [
        ([[1.0]], [[2.0]]),
        (np.ones((9, 2)), np.ones((9, 2))),
        (np.zeros((9, 2)), np.ones((9, 2))),
        (np.full((9, 2), np.nan), np.eye(9, 2)),
        (np.eye(9, 2) * 1e130, np.eye(9, 2) * 1e-130),
        (pd.DataFrame({"a": list("xyxyxyxy")}), pd.DataFrame({"a": [None] * 8})),
    ],
)
def test_degenerate_tables_give_an_answer(A, B):
    found = difference(A, B)
    assert 0 < found.p_value <= 1
    assert "p = " in str(found)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ([np.eye(3)], {}, "Pass two tables"),
        ([np.eye(3), np.eye(4)], {}, "3 columns, and the second 4"),
        ([np.eye(3), np.empty((0, 3))], {}, "The second table: .*no rows"),
        ([np.eye(3), np.full((3, 3), np.inf)], {}, "The second table: Row 0"),
        ([pd.DataFrame({"a": [1]}), pd.DataFrame({"b": [1]})], {}, "share no column"),
        ([np.eye(3)], {"by": [1, 1, 1]}, "two groups or more"),
        ([np.zeros((200, 1))], {"by": np.arange(200)}, "over 100 groups"),
        ([np.eye(3), np.eye(3)], {"alpha": 2}, "alpha"),
    ],
)
def test_bad_input_is_refused(arguments, options, message):
    with pytest.raises(DataError, match=message):
        difference(*arguments, **options)
