import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats

import mahalo
from mahalo.model.cells.committee import _FREEDOM, SCALES, _density, _mass
from mahalo.tasks.cells import model
from mahalo.tasks.cells.spellings import intended


def people(seed, count=400):
    rng = np.random.default_rng(seed)
    male = rng.random(count) < 0.5
    height = 164 + 14 * male + rng.normal(0, 6, count)
    weight = np.exp(4.2 + (height - 170) / 70 + rng.normal(0, 0.08, count))
    return pd.DataFrame(
        {
            "sex": np.where(male, "male", "female"),
            "height": height.round(),
            "weight": weight.round(1),
            "reported": (weight + rng.normal(0, 1, count)).round(1),
            "mood": rng.integers(1, 7, count),
            "cigarettes": rng.integers(1, 30, count) * (rng.random(count) < 0.3),
        }
    )


def factors(seed, count=300, width=5):
    rng = np.random.default_rng(seed)
    return 20 + 2 * rng.normal(size=(count, 1)) + rng.normal(size=(count, width))


def holed(X, seed=0, share=0.15):
    hidden = np.random.default_rng(seed).random(X.shape) < share
    return X.mask(hidden) if isinstance(X, pd.DataFrame) else np.where(hidden, np.nan, X)


@pytest.fixture(scope="module")
def messy():
    clean = people(0)
    dirty = clean.copy()
    dirty.loc[1, "weight"] *= 10
    dirty.loc[2, ["height", "weight"]] = [clean.weight[2], clean.height[2]]
    dirty.loc[3, "mood"], dirty.loc[4, "cigarettes"] = 9, -9
    dirty.loc[5, "sex"] = clean.sex[5].title()
    dirty.loc[6, ["height", "reported"]] = 400, 7000.5
    dirty.loc[7, ["weight", "sex"]] = np.nan, None
    dirty.loc[399] = dirty.loc[398]
    dirty.insert(0, "name", [f"p{row}" for row in range(400)])
    with pytest.warns(mahalo.DataWarning, match="'name'"):
        return clean, dirty, mahalo.check(dirty)


def test_what_a_person_sees_at_once_is_found_and_undone(messy):
    clean, dirty, checked = messy
    assert checked.columns == tuple(clean)
    wrong = {(row, checked.columns[j]) for row, j in np.argwhere(checked.probability[:8] > 0.8)}
    assert wrong == {
        *[(1, "weight"), (2, "height"), (2, "weight"), (3, "mood"), (4, "cigarettes")],
        *[(5, "sex"), (6, "height"), (6, "reported")],
    }
    repaired = checked.repaired
    assert repaired.loc[[1, 2, 5], list(clean)].equals(clean.loc[[1, 2, 5]])
    assert repaired.mood[3] in range(1, 7)
    assert repaired.cigarettes[4] >= 0
    assert abs(repaired.reported[6] - clean.reported[6]) < 4
    assert repaired.height[6] % 1 == 0
    assert abs(repaired.height[6] - clean.height[6]) < 12
    assert repaired.dtypes.equals(dirty.dtypes)
    changed = (repaired != dirty) & dirty.notna()
    assert not (changed[list(clean)] & ~(checked.probability > 0.5)).any(axis=None)
    assert repaired.isna().equals(dirty.isna())
    assert repaired.name.equals(dirty.name)
    assert dirty.mood[3] == 9


def test_findings_and_reasons(messy):
    checked = messy[2]
    rows = {each.kind: each.rows.tolist() for each in checked.findings}
    assert (rows["spelling"], rows["duplicates"]) == ([5], [399])
    reasons = {(cell.row, cell.column): cell.reason for cell in checked.worst(20)}
    assert reasons[1, "weight"] == "10 times too large"
    assert reasons[2, "height"] == "exchanged with `weight`"
    assert "usual spelling" in str(checked)
    assert abs(checked.suggested.reported - messy[0].weight)[10:].median() < 1


def test_a_repeated_unit_is_found_as_outliers_finds_it_and_undone_exactly():
    clean = people(1, 600)
    dirty = clean.assign(
        weight=clean.weight.mask(clean.index < 40, (clean.weight / 0.45359237).round(1))
    )
    checked = mahalo.check(dirty)
    found = [str(each) for each in checked.findings if each.kind != "duplicates"]
    assert found == list(map(str, mahalo.outliers(dirty).findings))
    assert checked.findings[0].kind == "factor"
    assert checked.repaired.weight[:40].equals(clean.weight[:40])


def test_probabilities_can_be_believed_and_clean_tables_are_left_alone():
    chances, truth, flagged = [], [], []
    for seed in range(4):
        X, rng = factors(seed, 500), np.random.default_rng(seed + 100)
        flagged.append(mahalo.check(X).wrong.mean())
        wrong = rng.random(X.shape) < 0.02
        others = np.where(
            rng.random(X.shape) < 0.5, rng.permuted(X, axis=0), rng.normal(20, 8, X.shape)
        )
        chances.append(mahalo.check(np.where(wrong, others, X)).probability)
        truth.append(wrong)
    chances, truth = np.ravel(chances), np.ravel(truth)
    assert np.mean(flagged) < 0.003
    assert truth[chances > 0.9].mean() > 0.93
    assert truth[(chances > 0.25) & (chances < 0.75)].mean() > 0.4
    assert truth[chances < 0.05].mean() < 0.02


@pytest.mark.parametrize("count", [4, 12, 30])
def test_few_rows_are_not_flagged_in_bulk(count):
    shares = [mahalo.check(np.exp(factors(seed, count) / 4)).wrong.mean() for seed in range(8)]
    assert np.mean(shares) < 0.02


def test_rare_values_that_nothing_predicts_are_not_repaired(rng):
    frame = pd.DataFrame(factors(0, 600, 2))
    frame["frost"] = np.ceil(rng.exponential(8, 600)) * (rng.random(600) < 0.07)
    frame["party"] = np.where(frame[0] > 20, "left", "right")
    frame.loc[[frame[0].idxmin(), frame[0].idxmax()], "party"] = "none"
    assert mahalo.check(frame).probability[:, 2:].max() < 0.5


@pytest.mark.parametrize("count", [300, 2000])
@pytest.mark.parametrize("scale", [False, True])
def test_rare_answers_are_not_taken_for_errors(rng, count, scale):
    def answers():
        X = 0.6 * rng.normal(size=(count, 1)) + rng.normal(size=(count, 11))
        return np.digitize(X, [1, 1.7, 2.3, 2.8]) if scale else 1 * (np.linspace(0.8, 2.2, 11) < X)

    checked, later = mahalo.check(X := answers()), answers()
    assert checked.wrong.mean() < 0.005 and (checked.repaired != X).mean() < 0.002
    assert (checked.model.check(later).repaired != later).mean() < 0.005
    # Nor beside numbers that do have errors.
    numbers = factors(0, count, 8) * np.where(rng.random((count, 8)) < 0.04, 10, 1)
    assert (mahalo.check(np.hstack([X, numbers])).repaired[:, :11] != X).mean() < 0.005


@pytest.mark.parametrize("count", [200, 600, 1500])
def test_a_few_amounts_among_zeros_are_not_erased_but_a_negative_one_is_found(rng, count):
    amounts = (rng.random((count, 6)) < 0.04) * rng.lognormal(3, 0.7, (count, 6)).round(2)
    X = np.hstack([amounts, factors(0, count, 3)])
    X[0, 0] = -900
    changed = mahalo.check(X).repaired != X
    assert changed[0, 0] and changed[1:].sum() < 0.1 * np.count_nonzero(amounts)


def test_a_long_table_of_several_quantities_is_no_error_and_is_filled_by_its_quantity(rng):
    size, quantity = np.repeat(rng.normal(0, 0.3, 200), 3), np.tile(np.arange(3), 200)
    value = np.exp(size + rng.normal(0, 0.05, 600)) * np.array([60, 70, 3e6])[quantity]
    frame = pd.DataFrame({"size": size, "quantity": np.array([*"abc"])[quantity], "value": value})
    assert mahalo.outliers(frame).outlier.mean() < 0.02
    assert mahalo.check(frame).wrong.mean() < 0.01
    filled = mahalo.impute(frame.assign(value=frame.value.mask(frame.index < 60))).filled
    misses = np.abs(np.log(filled.value / value))[:60]
    assert misses.groupby(quantity[:60]).median().max() < np.log(1.5)


def test_an_amount_that_few_rows_have_is_no_scale():
    X = factors(0, 60, 2)
    X = np.column_stack([X, np.r_[5, 5, 23, 23, 7, 15, 16, 18, 19, 20, 24, np.zeros(49)]])
    X = np.column_stack([X, X[:, 2] > 0])
    X[[8, 9], 2] = np.nan
    found = mahalo.impute(X, categories=[3])
    drawn = {value for seed in range(5) for value in found.draw(seed)[[8, 9], 2]}
    assert len(drawn - {0, 5, 23}) > 3


def test_suggestions_drop_the_noise_of_single_precision():
    X = factors(0).round(1)
    dirty = X.copy()
    dirty[0, 0], dirty[1, 1] = 10 * X[0, 0], 61.3
    repaired = mahalo.check(dirty.astype(np.float32).astype(float)).repaired
    assert repaired[0, 0] == X[0, 0]
    assert repaired[1, 1] == repaired[1, 1].round(1) != 61.3


@pytest.mark.parametrize("count", [3, 6, 12])
def test_many_far_cells_of_a_row_do_not_excuse_each_other(count):
    X = factors(0, width=12)
    X[0, :count] += 60
    checked = mahalo.check(X)
    assert checked.wrong[0].tolist() == [column < count for column in range(12)]
    assert np.abs(checked.repaired[0] - 20).max() < 8


def test_order_and_units_change_nothing(rng):
    frame = holed(people(2, 200)[["sex", "height", "weight", "reported"]], share=0.05)
    rows, units = rng.permutation(200), {"height": 1e-4, "weight": 1e3, "reported": 1.0}
    other = frame.iloc[rows, ::-1]
    np.testing.assert_allclose(
        mahalo.check(other).probability[:, ::-1], mahalo.check(frame).probability[rows], atol=1e-6
    )
    filled = mahalo.impute(frame).filled
    again = mahalo.impute(
        other.assign(**{name: other[name] * units[name] for name in units})
    ).filled
    assert again.sex.sort_index().equals(filled.sex)
    for name, unit in units.items():
        np.testing.assert_allclose(again[name].sort_index() / unit, filled[name], rtol=1e-6)


def test_chunks_and_dask_give_the_same_cells(monkeypatch):
    monkeypatch.setattr(model, "_SAMPLE_ROWS", 150)
    X = holed(factors(3))
    X[[5, 250], 1] = 900
    checked, filled = mahalo.check(X), mahalo.impute(X).filled
    assert checked.wrong[[5, 250], 1].all()
    for other in ([X[:70], X[70:]], da.from_array(X, chunks=(170, 3))):
        again = mahalo.check(other)
        tables = again.repaired, mahalo.impute(other).filled
        tables = [np.vstack(each) if isinstance(each, list) else each.compute() for each in tables]
        np.testing.assert_allclose(again.probability, checked.probability, atol=1e-9)
        np.testing.assert_allclose(tables, [checked.repaired, filled])
        assert [cell[:2] for cell in again.worst(2)] == [cell[:2] for cell in checked.worst(2)]


def test_a_trusted_model_checks_later_rows_also_when_saved(tmp_path):
    mahalo.save(mahalo.check(people(4)).model, tmp_path / "m.npz")
    later = people(5, 50)
    later["weight"] *= 10
    later.loc[:1, "sex"] = ["femlae", "other"]
    checked = mahalo.load(tmp_path / "m.npz").check(later)
    assert checked.repaired.weight.equals(people(5, 50).weight)
    assert checked.repaired.sex[:2].tolist() == ["female", "other"]
    assert checked.wrong[:2, 0].all()
    assert {"spelling", "unseen level"} <= {each.kind for each in checked.findings}
    assert pickle.loads(pickle.dumps(checked.model)).check(later).repaired.equals(checked.repaired)


@pytest.mark.parametrize(
    ("counts", "meant"),
    [
        ({"male": 50, "female": 50, "Male": 30, "femal": 1, "male.": 2}, [0, 1, 0, 1, 0]),
        ({"AA": 60, "Aa": 30, "aa": 4}, [0, 1, 2]),
        ({"Iran": 90, "Iraq": 1, "Type A": 90, "Type B": 1, "site10": 90, "site1": 1}, range(6)),
        ({"New York": 90, "newyork": 1, "Boston": 90, "Bostn": 20}, [0, 0, 2, 3]),
    ],
)
def test_spellings(counts, meant):
    assert intended(tuple(counts), np.array([*counts.values()])).tolist() == list(meant)


def test_rows_that_are_equal_by_chance_are_no_finding_and_categories_alone_work(rng):
    first = rng.choice(["a", "b", "c"], 600)
    frame = pd.DataFrame({"x": first, "y": first, "z": first, "coin": rng.random(600) < 0.5})
    frame.loc[0, "y"] = "b" if first[0] == "a" else "a"
    checked = mahalo.check(frame)
    assert not checked.findings
    assert np.argwhere(checked.wrong).tolist() == [[0, 1]]
    assert checked.repaired.y.tolist() == first.tolist()


def test_filled_numbers_are_near_the_best_possible_and_their_intervals_cover():
    errors, covered = [], []
    covariance = 4 + np.eye(5)
    for seed in range(4):
        X = factors(seed)
        found = mahalo.impute(Y := holed(X, seed))
        (low, high), gone, best = found.interval(0.9), np.isnan(Y), X.copy()
        for row, holes in zip(best, gone, strict=True):
            slopes = np.linalg.solve(covariance[~holes][:, ~holes], covariance[~holes][:, holes])
            row[holes] = 20 + (row[~holes] - 20) @ slopes
        errors.append(np.linalg.norm(found.filled - X) / np.linalg.norm(best - X))
        covered.append(((low <= X) & (high >= X))[gone].mean())
        assert all(np.array_equal(table[~gone], X[~gone]) for table in (found.filled, low, high))
    assert np.mean(errors) < 1.05
    assert 0.87 < np.mean(covered) < 0.93


def test_a_wrong_cell_does_not_spoil_its_neighbours():
    X = factors(0)
    X[:20, 0] = np.nan
    dirty = X.copy()
    dirty[:10, 1] *= 10
    dirty[100:105, 0] = -999
    assert np.abs(mahalo.impute(dirty).filled - mahalo.impute(X).filled)[:20, 0].max() < 1


def test_rubins_rules_cover_a_mean_and_a_slope_when_missingness_depends_on_another_column():
    scores, draws = [], 4
    for seed in range(24):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=150)
        y = np.where(rng.random(150) < stats.norm.cdf(x - 0.3), np.nan, x + rng.normal(size=150))
        found = mahalo.impute(np.column_stack([x, y]))
        tables = [found.draw(rng)[:, 1] for _ in range(draws)]
        lines = [stats.linregress(x, each) for each in tables]
        estimates = np.array([np.mean(tables, axis=1), [line.slope - 1 for line in lines]])
        within = np.var(tables, axis=1).mean() / 150, np.mean([line.stderr**2 for line in lines])
        between = (1 + 1 / draws) * estimates.var(axis=1, ddof=1)
        freedom = (draws - 1) * (1 + within / between) ** 2
        scores.append(stats.t.cdf(estimates.mean(axis=1) / np.sqrt(within + between), freedom))
    assert ((np.abs(np.array(scores) - 0.5) < 0.475).mean(axis=0) >= 0.85).all()
    assert (np.abs(np.mean(scores, axis=0) - 0.5) < 0.2).all()


def test_draws_keep_levels_digits_signs_and_relations():
    frame = people(6)
    found = mahalo.impute(incomplete := holed(frame, share=0.3))
    drawn = found.draw(1)
    assert drawn.equals(found.draw(1))
    assert not drawn.equals(found.draw(2))
    assert drawn.where(incomplete.notna()).equals(incomplete)
    assert set(drawn.mood) == set(range(1, 7))
    assert (drawn.cigarettes % 1 == 0).all()
    assert drawn.cigarettes.min() == 0
    both = incomplete.weight.isna() & incomplete.reported.isna()
    assert (drawn.weight - drawn.reported)[both].std() < 3


@pytest.mark.parametrize("kind", ["pandas", "polars", "lazy", "arrow", "dask", "records"])
def test_a_frame_keeps_its_kind_and_types(kind):
    frame = people(7, 120).assign(tall=lambda each: each.height > 170)
    types = {"sex": "category", "height": "Int16", "weight": "float32", "tall": "boolean"}
    frame = holed(frame.astype(types).set_axis(range(500, 620)), share=0.1)
    given = {
        "pandas": lambda: frame,
        "polars": lambda: pl.from_pandas(frame),
        "lazy": lambda: pl.from_pandas(frame).lazy(),
        "arrow": lambda: pa.Table.from_pandas(frame, preserve_index=False),
        "dask": lambda: dd.from_pandas(frame, 2),
        "records": lambda: pl.from_pandas(frame).to_dicts(),
    }[kind]()
    filled = mahalo.impute(given).filled
    assert type(filled) is type(given)
    filled = filled.compute() if kind == "dask" else filled.collect() if kind == "lazy" else filled
    table = pl.DataFrame(filled)
    assert not table.null_count().sum_horizontal().item()
    assert kind == "records" or table.schema == pl.from_pandas(frame).schema
    assert (table["tall"] == (table["height"] > 170)).mean() > 0.95
    assert frame.isna().any(axis=None)


def test_a_wide_table_is_fitted_in_groups_that_keep_related_columns_together(rng):
    X = np.tile(rng.normal(size=(200, 12)), 5) + rng.normal(0, 0.1, (200, 60))
    X[:, 0] = X[:, 0] > 0
    found = mahalo.impute(Y := holed(X, share=0.03), categories=[0])
    assert len(found.model._used) == 2
    assert np.abs(found.filled - X)[np.isnan(Y)].mean() < 0.15


def test_empty_and_constant_columns():
    X = np.column_stack([factors(0, 60), np.full(60, np.nan), np.full(60, 7.0)])
    X[0, [0, 6]], X[1, 6], X[2] = np.nan, 7e6, np.nan
    with pytest.warns(mahalo.DataWarning, match="column 5, with no values"):
        filled, checked = mahalo.impute(X).filled, mahalo.check(X)
    assert np.isnan(filled).sum(axis=0).tolist() == [0, 0, 0, 0, 0, 60, 0]
    assert (filled[0, 6], checked.repaired[1, 6]) == (7, 7)
    assert not checked.probability[2].any()


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.full((5, 2), np.nan), "no cells with a value"),
        (np.ones((5, 301)), "up to 300 columns"),
        (np.array([[1, 2], [3, np.inf]]), "infinity"),
        (iter([np.ones((5, 2))]), "more than once"),
    ],
)
def test_refusals(X, message):
    with pytest.raises(mahalo.DataError, match=message):
        mahalo.impute(X)


def test_the_compiled_loop_gives_each_members_conditional_moments(rng):
    X = np.exp(factors(1, 200, 4) / 4 + 2 * (rng.random((200, 1)) < 0.5))
    committee = mahalo.impute(X).model._faults[0].committee
    row = np.array([*np.median(X, axis=0)[:3], np.nan])
    said, freedom = committee.opinions(row[None], np.zeros(1, np.intp)), _FREEDOM
    for member, column in [(0, 3), (2, 1), (7, 0), (7, 3)]:
        x, others = committee.gauge(row)[SCALES[member]], np.setdiff1d(range(3), column)
        parts, dimensions = [], freedom + len(others)
        components = committee.means, committee.covariances, committee.shares
        for mean, S, share in zip(*(each[0, ..., member] for each in components), strict=True):
            steps, known = (x - mean)[others], S[np.ix_(others, others)]
            slopes = np.linalg.solve(known, S[others, column])
            spread = freedom + steps @ np.linalg.solve(known, steps)
            variance = (S[column, column] - slopes @ S[others, column]) * spread / (dimensions - 2)
            weight = share / np.sqrt(np.linalg.det(known)) / spread ** (dimensions // 2)
            parts.append((weight, mean[column] + slopes @ steps, variance))
        weights, centres, variances = np.array(parts).T
        centre = np.average(centres, weights=weights)
        variance = np.average(variances + (centres - centre) ** 2, weights=weights)
        found = said.centres[column, 0, member], said.variances[column, 0, member]
        np.testing.assert_allclose(found, [centre, variance], rtol=1e-7)
    assert np.count_nonzero(weights > 0.01 * weights.max()) > 1


def test_the_closed_forms_are_students_law():
    steps, law = np.linspace(-9, 9, 7), stats.t(10, scale=np.sqrt(2 * 8 / 10))
    np.testing.assert_allclose(
        [_density(steps**2, 2.0), _mass(steps, 2.0)], [law.pdf(steps), law.cdf(steps)]
    )


def test_a_category_with_too_many_levels_is_named_and_passed_through(rng):
    codes = rng.integers(120, size=1500)
    frame = pd.DataFrame(rng.normal(size=(1500, 2)) + codes[:, None], columns=["x", "y"])
    frame["shop"] = pd.Categorical([f"shop {code}" for code in codes])
    frame = frame.mask(rng.random(frame.shape) < 0.1)
    with pytest.warns(mahalo.DataWarning, match="'shop', with too many levels"):
        filled = mahalo.impute(frame).filled
    assert filled.shop.equals(frame.shop) and filled[["x", "y"]].notna().all(axis=None)
