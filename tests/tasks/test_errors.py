"""Errors that repeat are found and named, nothing gross passes, and no clean bulk is flagged."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mahalo

pytestmark = pytest.mark.filterwarnings("ignore::mahalo.DataWarning")


def draws(make, count):
    return [make(np.random.default_rng(seed)) for seed in range(count)]


def patients(rng, count=600):
    height = rng.normal(168, 9, count)
    weight = (height / 100) ** 2 * rng.lognormal(np.log(25), 0.12, count)
    waist = 30 + 0.75 * weight + rng.normal(0, 3, count)
    age = 18 + rng.gamma(4, 7, count)
    return pd.DataFrame({"height": height, "weight": weight, "waist": waist, "age": age}).round(1)


def spoilt(rng, change, share):
    clean = patients(rng)
    wrong = np.arange(len(clean)) < share * len(clean)
    return clean.mask(pd.Series(wrong), change(clean, rng), axis=0), wrong, clean


# How to spoil every row, and the kind, columns and words of the finding.
ERRORS = {
    "pounds": (lambda X, _: X.assign(weight=X.weight * 2.2046), "factor", "pounds for kilograms?"),
    "metres": (lambda X, _: X.assign(height=X.height / 100), "factor", "100 times too small"),
    "sign": (lambda X, _: X.assign(age=-X.age), "factor", "`age` are of the wrong sign"),
    "exchange": (lambda X, _: X.assign(height=X.waist, waist=X.height), "exchange", "exchanged"),
    "zero": (lambda X, _: X.assign(weight=0.0), "code", "`weight` are exactly 0"),
    "nines": (lambda X, _: X.assign(age=999.0), "code", "`age` are exactly 999"),
    "offset": (lambda X, _: X.assign(age=X.age + 1900), "displaced", "`age` are near 1,9"),
    "any cell": (
        lambda X, rng: (
            X + 400 * np.eye(4)[rng.integers(4, size=len(X))] * rng.normal(size=X.shape) ** -2
        ),
        "wild cells",
        "a wild cell",
    ),
}


@pytest.mark.parametrize("share", [0.03, 0.1])
@pytest.mark.parametrize("name", ERRORS)
def test_a_repeated_error_is_flagged_and_named(name, share):
    change, kind, words = ERRORS[name]

    def trial(rng):
        frame, wrong, _ = spoilt(rng, change, share)
        found = mahalo.outliers(frame)
        first = found.findings[0]
        named = first.kind == kind and words in str(first) and wrong[first.rows].mean() > 0.9
        return found.outlier[wrong].mean(), found.outlier[~wrong].mean(), named

    found, false_alarms, named = np.mean(draws(trial, 4), axis=0)
    assert found > 0.95 and false_alarms < 0.005 and named >= 0.75


def test_several_errors_at_once_are_each_named():
    def trial(rng):
        X = patients(rng, 1500)
        X.loc[:44, "weight"] *= 2.2046
        X.loc[100:129, "height"] /= 2.54
        X.loc[200:219, "age"] = -1
        X.loc[300:309, ["height", "weight"]] = X.loc[300:309, ["weight", "height"]].to_numpy()
        said = [(each.kind, set(each.columns)) for each in mahalo.outliers(X).findings[:4]]
        return said == [
            ("factor", {"weight"}),
            ("factor", {"height"}),
            ("code", {"age"}),
            ("exchange", {"height", "weight"}),
        ]

    assert np.mean(draws(trial, 6)) > 0.8


def test_no_mechanism_is_named_whose_undoing_gives_no_ordinary_value(rng):
    X = np.exp(rng.normal(size=(300, 1)) + 0.1 * rng.normal(size=(300, 2))) * [1, 5]
    X[0] = [1500, 300]  # The two would suit each other in the other's place, far beyond all rows.
    X[1:9, 1] *= -0.1
    found = mahalo.outliers(X)
    assert found.outlier[:9].all()
    assert not {each.kind for each in found.findings} & {"exchange", "factor"}


def test_a_displaced_column_is_told_with_what_was_expected(rng):
    frame, wrong, clean = spoilt(rng, ERRORS["offset"][0], 0.05)
    figures = mahalo.outliers(frame).findings[0].figures
    assert figures["centre"] == pytest.approx(frame.age[wrong].median(), abs=5)
    assert figures["expected"] == pytest.approx(clean.age.median(), abs=5)


@pytest.mark.parametrize("error", ["pounds", "exchange"])
def test_a_familiar_error_is_found_in_a_quarter_of_the_rows(error):
    def is_found(rng):
        frame, wrong, _ = spoilt(rng, ERRORS[error][0], 0.25)
        found = mahalo.outliers(frame)
        return found.outlier[wrong].mean() > 0.95 and found.findings[0].kind == ERRORS[error][1]

    assert np.mean(draws(is_found, 20)) >= 0.85


def test_an_error_in_bulk_hides_no_other(rng):
    frame, wrong, _ = spoilt(rng, ERRORS["pounds"][0], 0.25)
    frame.loc[580:, "age"] = 999.0
    found = mahalo.outliers(frame)
    assert [each.kind for each in found.findings[:2]] == ["factor", "code"]
    assert found.outlier[wrong].mean() > 0.95 and found.outlier[580:].all()


@pytest.mark.parametrize("factor", [0.65, 1.35])
def test_a_true_subgroup_does_not_hide_an_error(factor):
    def trial(rng):
        X = patients(rng, 1000).to_numpy().copy()
        X[800:] *= [0.7, 0.35, 0.6, 0.2] * rng.lognormal(0, 0.05, (200, 4))  # Children.
        X[:40, 0] *= factor
        flags = mahalo.outliers(X.round(1)).outlier
        return flags[:40].mean(), flags[40:].mean()

    found, false_alarms = np.mean(draws(trial, 6), axis=0)
    assert found > 0.8 and false_alarms < 0.005


def test_a_factor_is_estimated_and_not_taken_from_a_list(rng):
    frame, wrong, clean = spoilt(rng, lambda X, _: X.assign(height=X.height * 1.4), 0.05)
    found = mahalo.outliers(frame)
    assert found.findings[0].figures["factor"] == pytest.approx(1.4, rel=0.03)
    assert "?" not in str(found.findings[0])
    assert_allclose(found.expected[wrong], clean.height[wrong], rtol=0.03)


def test_a_saved_model_names_the_same_error_in_new_rows(rng, tmp_path):
    mahalo.save(
        mahalo.outliers(spoilt(rng, ERRORS["pounds"][0], 0.05)[0]).model, tmp_path / "m.npz"
    )
    frame, wrong, clean = spoilt(rng, ERRORS["pounds"][0], 0.02)
    found = mahalo.load(tmp_path / "m.npz").score(frame)
    assert_array_equal(found.findings[0].rows, np.flatnonzero(wrong))
    assert_allclose(found.expected[wrong], clean.weight[wrong], rtol=1e-4)


def test_an_error_is_found_among_missing_cells_and_within_groups(rng):
    frame, wrong, _ = spoilt(rng, ERRORS["pounds"][0], 0.05)
    frame = frame.mask(rng.random(frame.shape) < 0.08)
    groups = np.repeat(["a", "b"], 600)
    found = mahalo.outliers(pd.concat([patients(rng), frame]), groups=groups)
    assert str(found.findings[0]).startswith("In group b: ")
    assert found.outlier[600:][wrong & frame.weight.notna()].mean() > 0.9


def test_one_site_with_the_wrong_unit_is_no_excuse(rng):
    frame, wrong, _ = spoilt(rng, ERRORS["pounds"][0], 0.08)
    found = mahalo.outliers(frame.assign(site=np.where(wrong, "C", rng.choice(["A", "B"], 600))))
    assert found.outlier[wrong].mean() > 0.95
    assert "`site`" in str(found.findings[0])


def test_answers_at_random_are_found_in_a_fifth_of_the_rows(rng):
    answers = np.clip(
        (3.2 + 0.9 * rng.normal(size=(500, 1)) + 0.5 * rng.normal(size=(500, 30))).round(), 1, 5
    )
    answers[:100] = rng.integers(1, 6, (100, 30))
    found = mahalo.outliers(answers)
    assert found.findings[0].kind == "random rows"
    assert found.outlier[:100].mean() > 0.9 and found.outlier[100:].mean() < 0.01


def test_two_wrong_cells_in_a_row_do_not_spoil_what_is_expected(rng):
    X = 50 + rng.normal(size=(300, 1)) + 0.3 * rng.normal(size=(300, 8))
    X[5, [1, 3]] *= 10
    found = mahalo.outliers(X)
    assert found.driver[5] in (1, 3)
    assert found.expected[5] == pytest.approx(X[5, 0], abs=1.5)


def yes_no_with_codes(rng):
    X = rng.lognormal(size=(600, 4))
    X[:, 3] = rng.random(600) < 0.3
    X[:2, 3] = 99, 999
    return X, 2


def small_with_two_typos(rng):
    X = rng.lognormal(size=(30, 3))
    X[:2, 0] = 1e9, 2e9
    return X, 2


def just_above_two_rows_a_column(rng):
    X = rng.normal(size=(42, 20))
    X[:3, 4] += 1000, 2000, 3000
    return X, 3


def wide_with_a_constant(rng):
    X = rng.normal(size=(40, 100))
    X[:, 3] = rng.integers(2)
    X[0, 3] = 1e9
    return X, 1


def wide_with_a_few_far_cells_in_one_column(rng):
    X = rng.normal(size=(30, 2)) @ rng.normal(size=(2, 20)) + rng.normal(size=(30, 20))
    X[:3, 3] = X[:, 3].max() + np.ptp(X[:, 3]) * rng.uniform(2, 2.5, 3)
    return X, 3


def wild_beside_many_zeros(rng):
    X = rng.lognormal(size=(150, 6))
    X[:, 0] = (rng.random(150) < 0.25) * rng.integers(10, 96, 150)
    X[0, 0] = 560
    return X, 1


def far_too_small(rng):
    X = rng.lognormal(4, 0.5, (200, 4))
    X[: (count := rng.integers(1, 4)), 2] /= 100
    return X, count


def a_small_part_of_a_whole(rng):
    X = rng.lognormal([4, 3, 2, 0, -2], 0.5, (200, 5))
    X[:3, 4] /= 100
    return X / X.sum(axis=1, keepdims=True), 3


def a_wild_cell_in_a_third(rng):
    X = rng.normal(50, 1, (200, 10))
    X[np.arange(63), rng.integers(10, size=63)] += rng.choice([-1, 1], 63) * rng.uniform(10, 40, 63)
    return X, 63


def a_short_run_with_a_fault(rng):
    X = rng.normal(size=(54, 3)) @ rng.normal(size=(3, 19)) + rng.normal(size=(54, 19))
    X[:2, 7] += 16, 24
    return X, 2


@pytest.mark.parametrize(
    "make",
    [
        yes_no_with_codes,
        small_with_two_typos,
        just_above_two_rows_a_column,
        wide_with_a_constant,
        wide_with_a_few_far_cells_in_one_column,
        wild_beside_many_zeros,
        far_too_small,
        a_small_part_of_a_whole,
        a_wild_cell_in_a_third,
        a_short_run_with_a_fault,
        lambda _: (np.array([999, 999] + [1, 2, 3, 4, 5] * 3), 2),
    ],
)
def test_nothing_gross_passes(make):
    found = [mahalo.outliers(X).outlier[:count].all() for X, count in draws(make, 10)]
    assert np.mean(found) >= 0.9


def with_column(values):
    return lambda rng: np.column_stack([rng.normal(size=(500, 3)), values(rng)])


def yes_no_with_filled_cells(rng):
    X = 1.0 * (rng.normal(size=(300, 1)) + rng.normal(size=(300, 6)) < np.linspace(1, 2.5, 6))
    X[np.arange(6), np.arange(6)] = X.mean(axis=0)
    return X


def a_switch(rng):
    on = rng.random(500) < 0.1
    return np.column_stack([on, rng.normal(10 * on), rng.normal(size=(500, 2))])


def a_wage_and_its_logarithm(rng):
    wage = rng.lognormal(4.6, 0.4, 1000)
    return np.column_stack([wage, np.log(wage), rng.normal(size=(1000, 2))])


@pytest.mark.parametrize(
    "make",
    [
        with_column(lambda rng: rng.choice([1990, 1991, 1992, 1993, 2010], 500)),
        with_column(lambda rng: (rng.random(500) < 0.1) * rng.exponential(3, 500).round(1)),
        yes_no_with_filled_cells,
        lambda rng: (rng.random((1000, 4)) < 0.03) * rng.lognormal(0, 0.5, (1000, 4)),
        a_switch,
        a_wage_and_its_logarithm,
    ],
)
def test_nothing_clean_is_flagged_in_bulk(make):
    assert max(mahalo.outliers(X).outlier.mean() for X in draws(make, 5)) < 0.015


def test_a_row_off_the_curve_of_two_columns_is_flagged(rng):
    X = a_wage_and_its_logarithm(rng)
    X[:50, 0] = np.where(X[:50, 0] < 100, 1.5, 1 / 1.5) * X[:50, 0]
    found = mahalo.outliers(X)
    assert found.outlier[:50].mean() > 0.9 and found.outlier[50:].mean() < 0.01
    assert "are off the curve that ties column 0 to column 1" in str(found.findings[0])
    assert_array_equal(found.findings[0].rows, np.flatnonzero(found.outlier[:50]))


@pytest.mark.parametrize("change", [lambda X: X * [0, 1, 1, 1], lambda X: X[:, [2, 1, 0, 3]]])
def test_errors_that_repeat_do_not_bend_the_curve_of_two_columns(change):
    for X in draws(a_wage_and_its_logarithm, 4):
        X[:80] = change(X[:80])
        found = mahalo.outliers(X).outlier
        assert found[:80].mean() > 0.95 and found[80:].mean() < 0.015


@pytest.mark.parametrize(("levels", "code"), [(6, 9), (80, 99), (600, 999)])
def test_nines_just_beyond_a_column_that_nothing_predicts_are_a_code(levels, code):
    def trial(rng):
        X = np.column_stack([rng.lognormal(size=(500, 3)), rng.integers(1, levels + 1, 500)])
        X[:25, 3] = code
        found = mahalo.outliers(X)
        named = [(each.kind, len(each.rows)) for each in found.findings[:1]] == [("code", 25)]
        return named and found.outlier[25:].mean() < 0.015

    assert all(draws(trial, 4))


def test_sizes_of_many_orders_of_magnitude_are_not_flagged_in_bulk_beside_a_few_slips():
    def trial(rng):
        X = np.exp(rng.normal(8, 4, (600, 1)) + rng.normal(size=(600, 4)) / 2).round()
        X[:6, 0] *= 1000
        return mahalo.outliers(X).outlier[6:].mean()

    assert max(draws(trial, 6)) < 0.03


def invoices(rng, count=500):
    X = pd.DataFrame(rng.lognormal(3, 0.5, (count, 4)).round(), columns=[*"abcd"])
    return X.assign(total=X.a + X.b - X.c)


@pytest.mark.parametrize("count", [1, 8, 20])
def test_a_total_that_is_slightly_wrong_is_flagged_with_its_rule(count):
    def trial(rng):
        clean = invoices(rng)
        steps = rng.choice([-4, -3, 3, 4], 500) * (clean.index < count)
        found = mahalo.outliers(clean.assign(total=clean.total + steps))
        assert found.outlier[:count].all() and found.outlier[count:].mean() < 0.015
        (finding,) = (each for each in found.findings if each.kind == "broken relation")
        assert_array_equal(finding.rows, range(count))
        assert "the rule `total` = `a` + `b` - `c`," in str(finding)
        return np.isclose(found.expected, clean.total)[:count].mean()

    assert np.mean(draws(trial, 3)) > 0.9


def test_a_rule_holds_in_any_units_for_later_rows_and_for_cells(rng, tmp_path):
    X = invoices(rng)
    X.loc[:4, "total"] += 4
    X.loc[2:30, "d"] = X.loc[40:50, "a"] = np.nan
    found = mahalo.outliers(X)
    assert found.findings[0].rows.tolist() == [0, 1, 2, 3, 4]
    assert_array_equal(
        mahalo.outliers((X * [1e3, 1, 7, 1, 0.01]).iloc[:, ::-1]).outlier, found.outlier
    )
    mahalo.save(found.model, tmp_path / "model.npz")
    later = mahalo.load(tmp_path / "model.npz").score(X[:9])
    assert [(each.kind, each.count) for each in later.findings] == [("broken relation", 5)]
    checked = mahalo.check(X)
    assert checked.wrong[:5].any(axis=1).all()
    assert_array_equal(checked.repaired[:5], X[:5])  # Any part could be the wrong one.


def test_rounding_and_a_part_that_is_seldom_there_break_no_rule(rng):
    X = invoices(rng)
    rounded = X.assign(total=X.total + (X.index < 20))
    tip = rng.integers(3, 9, 500) * (X.index < 20)
    for each in rounded, X.assign(total=X.total + tip, tip=tip):
        assert all(found.kind != "broken relation" for found in mahalo.outliers(each).findings)


@pytest.mark.parametrize("name", ["pounds", "exchange", "nines"])
def test_the_errors_of_a_wide_table_are_named_too(name):
    change, kind, _ = ERRORS[name]

    def trial(rng):
        size = rng.normal(size=(60, 1))
        X = pd.DataFrame(np.r_[170, 70, 85, 40, [50] * 40] + 4 * size + rng.normal(0, 2, (60, 44)))
        X.columns = ["height", "weight", "waist", "age", *map(str, range(40))]
        X = X.mask(pd.Series(X.index < 6), change(X, rng), axis=0)
        found = mahalo.outliers(X)
        assert "principal component" in found.methods
        return [(each.kind, each.rows.tolist()) for each in found.findings] == [(kind, [*range(6)])]

    assert np.mean(draws(trial, 6)) > 0.8


def test_a_column_that_only_odd_rows_have_gives_no_warning(rng):
    X = rng.lognormal(size=(200, 4))
    X[:12, 0], X[12:, 3] = 999, np.nan
    assert mahalo.outliers(X).outlier[:12].all()


def test_small_skewed_tables_have_hardly_a_flag():
    tables = draws(lambda rng: rng.lognormal(size=(30, 2)), 80)
    assert np.mean([mahalo.outliers(X).outlier for X in tables]) < 0.01


def test_a_lone_value_among_zeros_lies_as_far_out_as_in_a_plain_fit(rng):
    X = np.column_stack([rng.normal(size=(120, 2)), np.eye(120)[0] / 5])
    assert mahalo.outliers(X).distance[0] == pytest.approx(120**0.5, rel=0.2)


@pytest.mark.parametrize("constant", [0, 5])
def test_a_model_of_clean_rows_sees_a_wild_value_in_a_constant(rng, constant):
    X = rng.lognormal(size=(300, 5))
    X[:, 0], X[:, 1] = constant, np.eye(300)[0]
    assert mahalo.outliers(X, novelty=True).model.score([[1e6, *X[1, 1:]]]).outlier[0]


@pytest.mark.parametrize("novelty", [False, True])
def test_p_values_fall_with_distance_in_many_columns(rng, novelty):
    spectra = rng.normal(size=(6, 100))
    X = rng.dirichlet(np.ones(6), 1000) @ spectra + 0.01 * rng.normal(size=(1000, 100))
    steps = np.linspace(0, 0.2, 200)[:, None] * rng.normal(size=100)
    found = mahalo.outliers(X, novelty=novelty).model.score(X.mean(axis=0) + steps)
    assert np.diff(found.log_p_value).max() < 0.01
    assert found.outlier[50:].all()


def test_clean_gaussian_rows_need_no_mixture(rng):
    X = rng.normal(size=(500, 4))
    new = rng.normal(size=(20, 4))
    exact = mahalo.outliers(X, robust=False).model.score(new)
    assert_allclose(mahalo.outliers(X, novelty=True).model.score(new).p_value, exact.p_value)


def test_the_methods_count_only_the_columns_that_were_used_or_warped(rng):
    X = np.column_stack([rng.lognormal(size=(500, 2)), rng.random((500, 2)) < 0.2, np.ones(500)])
    methods = mahalo.outliers(X).methods
    assert "on 4 variables" in methods and "with 2 columns corrected for skew" in methods
    assert "without 1 constant or dependent variable" in methods


def birds(rng, count=300):
    species = rng.choice(["a", "b", "c"], count, p=[0.45, 0.35, 0.2])
    means = pd.DataFrame({"a": [39, 18, 190], "b": [48, 15, 217], "c": [49, 18, 196]})
    sizes = means[species].to_numpy().T + rng.normal(size=(count, 3)) * [2.5, 0.8, 5]
    return pd.DataFrame(sizes, columns=["bill", "depth", "flipper"]).assign(species=species)


def test_numbers_are_judged_given_the_categories(rng, tmp_path):
    frame = birds(rng).assign(sex=rng.choice(["f", "m", None], 300))
    row = frame.index[frame.species == "a"][0]
    frame.loc[row, ["bill", "depth", "flipper", "species"]] = 39, 18, 190, "b"
    found = mahalo.outliers(frame)
    assert found.outlier[row] and found.outlier.sum() <= 3
    assert not mahalo.outliers(frame[["bill", "depth", "flipper"]]).outlier[row]
    mahalo.save(found.model, tmp_path / "m.npz")
    rows = frame.loc[[row] * 4].assign(species=["b", "a", "new", None])
    assert mahalo.load(tmp_path / "m.npz").score(rows).outlier.tolist() == [True] + [False] * 3


def test_a_rare_level_or_a_far_one_is_no_outlier(rng):
    frame = birds(rng, 500)
    frame.loc[:1, "species"] = "rare"
    frame.loc[2:21, "species"] = "giant"
    frame.loc[2:21, ["bill", "depth", "flipper"]] = rng.normal(
        [90, 30, 400], [2.5, 0.8, 5], (20, 3)
    )
    assert mahalo.outliers(frame).outlier[:22].sum() <= 1


def test_categories_that_say_nothing_change_nothing(rng):
    frame = patients(rng)
    found = mahalo.outliers(frame.assign(noise=rng.choice(list("abc"), 600)))
    assert_allclose(found.log_p_value, mahalo.outliers(frame).log_p_value)


def test_codes_are_named_as_categories_and_chunks_agree(rng):
    frame = birds(rng)
    expected = mahalo.outliers(frame).p_value
    coded = frame.assign(species=frame.species.map({"a": 7, "b": 1, "c": 30}))
    assert_allclose(mahalo.outliers(coded.to_numpy(), categories=[3]).p_value, expected)
    assert_allclose(mahalo.outliers([frame[:7], frame[7:]]).p_value, expected)
    with pytest.raises(mahalo.DataError, match="only categories"):
        mahalo.outliers(frame[["species"]])


def test_wild_values_that_are_a_population_do_not_vouch_for_a_lone_one():
    def is_found(rng):
        X = rng.normal(size=(30, 4))
        X[:6, 0] = 100 * rng.normal(size=6) + 300 * np.array([-1, 1] * 3)
        X[:6, 1] *= 8
        X[-1, 1:] = 0, 0, 25
        return mahalo.outliers(X).outlier[-1]

    assert np.mean(draws(is_found, 30)) > 0.95


@pytest.mark.parametrize("count", [6, 7, 8])
def test_a_gap_among_a_handful_of_gaussian_rows_is_seldom_an_error(count):
    def flags(rng):
        X = rng.normal(size=(count, 2))
        spoilt = X.copy()
        spoilt[0, 0] = 999
        return mahalo.outliers(X).outlier.any(), mahalo.outliers(spoilt).outlier[0]

    false_alarms, found = np.mean(draws(flags, 150), axis=0)
    assert false_alarms < 0.035 and found == 1
