"""What is drawn is checked against geometry and SciPy, not against the code that drew it."""

import io
import re

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.path import Path
from matplotlib.text import Text
from scipy import stats

import mahalo
from mahalo import plots

COVARIANCE = np.array([[4, 1.5, 0.5], [1.5, 1, 0.2], [0.5, 0.2, 9]])


@pytest.fixture
def rows(rng):
    return rng.multivariate_normal([10, -5, 3], COVARIANCE, size=4000)


def points(ax):
    return [line.get_xydata() for line in ax.lines if line.get_linestyle() == "None"]


def curves(ax):
    return [line.get_xydata() for line in ax.lines if line.get_linestyle() != "None"]


def labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def distances(vertices, rows):
    steps = vertices - rows.mean(axis=0)
    return np.sqrt(np.sum(steps @ np.linalg.inv(np.cov(rows.T, bias=True)) * steps, axis=1))


@pytest.mark.parametrize("width", [2, 3])
def test_ellipses_lie_at_their_distance_and_hold_what_their_labels_say(rows, ax, width):
    assert plots.ellipses(rows[:, :width] * [1e-9, 1e9, 1][:width], ax=ax) is ax
    (drawn,) = points(ax)
    for radius, curve, label in zip((1, 2, 3), curves(ax), labels(ax), strict=True):
        np.testing.assert_allclose(distances(curve, drawn), radius)
        mass, share = (float(number) / 100 for number in re.findall(r"([\d.]+)%", label))
        inside = Path(curve).contains_points(drawn).mean()
        assert mass == pytest.approx(stats.chi2.cdf(radius**2, 2), abs=0.005)
        assert share == pytest.approx(inside, abs=0.006)
        assert mass == pytest.approx(inside, abs=0.025)


def test_the_principal_plane_is_that_of_the_correlations(rows, ax):
    (drawn,) = points(plots.ellipses(rows, ax=ax))
    largest = np.linalg.eigvalsh(np.corrcoef(rows.T))[:0:-1]
    np.testing.assert_allclose(np.cov(drawn.T, bias=True), np.diag(largest), atol=1e-9)


def test_one_column_gets_a_density_and_intervals(rows, ax):
    column = rows[:, 0]
    density, interval = curves(plots.ellipses(rows, columns=[0], masses=0.9, ax=ax))
    law = stats.norm(column.mean(), column.std())
    np.testing.assert_allclose(density[:, 1], law.pdf(density[:, 0]))
    np.testing.assert_allclose(interval[[0, -1], 0], law.interval(0.9))


def test_three_columns_get_an_ellipsoid(rows):
    pyplot.switch_backend("agg")
    ax = plots.ellipses(rows, radii=[1])
    vertices = np.transpose(ax.lines[-1].get_data_3d())
    np.testing.assert_allclose(distances(vertices[~np.isnan(vertices[:, 0])], rows), 1)
    assert labels(ax)[0].startswith("D ≤ 1: 20%")
    pyplot.close(ax.figure)


def test_a_degenerate_ellipse_is_a_segment_with_the_mass_of_one_dimension(rows, ax):
    x = rows[:, 0]
    (segment,) = curves(plots.ellipses(np.column_stack([x, 3 - 2 * x]), radii=1, ax=ax))
    np.testing.assert_allclose(np.sort(segment[:, 0]), x.mean() + np.array([-1, 1]) * x.std())
    np.testing.assert_allclose(segment[:, 1], 3 - 2 * segment[:, 0])
    assert labels(ax)[0].startswith("D ≤ 1: 68%")


def test_many_rows_are_sampled_but_all_are_fitted(rng, ax):
    many = rng.normal(size=(60_000, 2)) @ [[1, 1], [0, 1]]
    plots.ellipses(np.array_split(many, 7), ax=ax)
    assert len(points(ax)[0]) == 10_000
    assert ax.texts[0].get_text() == "10,000 of 60,000 rows drawn"
    np.testing.assert_allclose(distances(curves(ax)[0], many), 1)


def test_pairs_shows_the_correlated_columns_of_a_wide_table(rng):
    wide = rng.normal(size=(300, 40))
    wide[:, [3, 11, 12, 30, 39]] += 2 * rng.normal(size=(300, 1))
    axes = plots.pairs(wide, ax=Figure().subplots(5, 5))
    assert [ax.get_xlabel() for ax in axes[-1]] == [f"column {i}" for i in (3, 11, 12, 30, 39)]
    np.testing.assert_array_equal(points(axes[3, 1])[0], wide[:, [11, 30]])
    radius = stats.chi(2).ppf(0.95)
    np.testing.assert_allclose(distances(curves(axes[3, 1])[1], wide[:, [11, 30]]), radius)


def test_rescalings_draw_a_basis_that_gives_back_the_rows(rows):
    rows = rows[:, :2]
    axes = plots.rescalings(rows, ["full", "diagonal", ("full", 0)], ax=Figure().subplots(2, 3))
    spread, mean = np.cov(rows.T, bias=True), rows.mean(axis=0)
    matches = [
        0,
        -0.5 * np.log(1 - np.corrcoef(rows.T)[0, 1] ** 2),
        0.5 * np.log1p(mean @ np.linalg.solve(spread, mean)),
    ]
    for (before, after), match in zip(axes.T, matches, strict=True):
        origin = np.array(before.texts[0].xyann)
        basis = np.array([arrow.xy - origin for arrow in before.texts[:2]])
        np.testing.assert_allclose(origin + points(after)[0] @ basis, rows, atol=1e-9)
        assert before.get_title().endswith(f"M = {match:.3g}")


def test_the_comparison_has_a_bar_for_each_cell(rows, ax):
    table = mahalo.compare(rows, ["mean", 0.5, 0])
    plots.comparison(table, ax=ax)
    assert [bar.get_width() for bar in ax.patches] == [cell.match for cell in table.matches]


def test_quantiles_follow_the_law_of_fitted_rows_and_not_chi_squared(rng, ax):
    few = rng.normal(size=(30, 10))
    expected, found = points(plots.quantiles(few, ax=ax))[0].T
    medians = stats.beta(np.arange(1, 31), np.arange(30, 0, -1)).median()
    np.testing.assert_allclose(expected**2, 29 * stats.beta(5, 9.5).ppf(medians), rtol=1e-3)
    np.testing.assert_allclose(found, np.sort(distances(few, few)))


def test_thinning_keeps_the_farthest_rows(rng, ax):
    many = rng.standard_t(5, size=(30_000, 2))
    found = points(plots.quantiles(many, ax=ax))[0][:, 1]
    assert len(found) < 3000
    np.testing.assert_allclose(found[-200:], np.sort(distances(many, many))[-200:])


def test_robust_distances_unmask_a_clump(rng, ax):
    rows = np.vstack([rng.normal(size=(200, 2)), rng.normal(8, 0.3, size=(40, 2))])
    plots.robust_distances(rows, ax=ax)
    hidden = [label.startswith("robust fit only") for label in labels(ax)].index(True)
    classical, robust = points(ax)[hidden].T
    assert (robust > 8).sum() == 40
    assert classical[robust > 8].max() < 3


def test_contributions_add_up_and_match_columns_by_name(rng, ax):
    frame = pd.DataFrame(rng.normal(size=(200, 15)), columns=list("abcdefghijklmno"))
    row = frame.iloc[0].copy()
    row["g"], row["b"] = 9, np.nan
    plots.contributions(mahalo.fit(frame), row[::-1], most=4, ax=ax)
    squared = distances(row.dropna().to_numpy()[None], frame.drop(columns="b").to_numpy()) ** 2
    rest = squared[0] - sum(bar.get_width() for bar in ax.patches)
    assert ax.texts[-1].get_text() == f"10 other columns add {rest:.1f}; 1 missing"
    assert ax.get_yticklabels()[0].get_text() == "g"


def test_regions_belong_to_the_most_probable_group(ax):
    laws = [stats.multivariate_normal([0, 0], 1), stats.multivariate_normal([3, 1], [4, 0.3])]
    mixture = mahalo.Mixture(["a", "b"], [0.8, 0.2], [mahalo.Gaussian(g.mean, g.cov) for g in laws])
    rows = np.vstack([law.rvs(100, random_state=0) for law in laws])
    (image,) = plots.groups(rows, mixture, ax=ax).images
    left, right, bottom, top = image.get_extent()
    tints = np.asarray(image.get_array())[..., :3]
    middles = (np.arange(len(tints)) + 0.5) / len(tints)
    places = np.dstack(
        np.meshgrid(left + (right - left) * middles, bottom + (top - bottom) * middles)
    )
    first = np.isclose(tints, matplotlib.colors.to_rgb(ax.lines[0].get_color())).all(axis=2)
    np.testing.assert_array_equal(first, 0.8 * laws[0].pdf(places) > 0.2 * laws[1].pdf(places))


def test_the_plane_of_groups_finds_a_gap_that_the_largest_spread_hides(rng, ax):
    y = np.repeat([0, 1], 300)
    rows = rng.normal(size=(600, 8)) + 50 * rng.normal(size=(600, 1))
    rows[:, 4] += 12 * y
    plots.groups(rows, mahalo.fit_classifier(rows, y, shrinkage=0), y, ax=ax)
    low, high = sorted((part[:, 0] for part in points(ax) if len(part) > 1), key=np.mean)
    assert low.max() < high.min()


def test_a_far_row_does_not_squeeze_the_groups_into_a_corner(rng, ax):
    mixture = mahalo.Mixture([0, 1], [0.5, 0.5], [mahalo.Gaussian([x, 0], 1.0) for x in (0, 4)])
    rows = np.vstack([rng.normal(size=(200, 2)), [[0, 500]]])
    plots.groups(rows, mixture, ax=ax)
    assert ax.get_ylim()[1] < 6 and ax.texts[0].get_text().endswith("; 1 row beyond the frame")
    assert sum(len(part) for part in points(ax) if len(part) > 1) == 200


def test_levels_that_came_are_drawn_beside_those_that_went(rng):
    old = pl.DataFrame({"site": [f"old {i % 10}" for i in range(300)], "x": rng.normal(size=300)})
    new = pl.DataFrame({"site": [f"new {i % 20}" for i in range(300)], "x": rng.normal(size=300)})
    panel = plots.changes(mahalo.difference(old, new), ax=Figure().subplots(squeeze=False))[0, 0]
    names = [label.get_text()[:3] for label in panel.get_yticklabels()]
    assert names.count("old") == names.count("new") == 4


def test_names_stay_text_and_settings_stay_as_they_were(rows):
    names = ["$x^$", "_$a$"]
    frame = pl.DataFrame(rows[:200, :2], schema=names, orient="row")
    y, settings = names * 100, dict(matplotlib.rcParams)
    figure = Figure()
    axes = figure.subplots(3, 3)
    plots.ellipses(frame, ax=axes[2, 0])
    plots.contributions(mahalo.fit(frame), frame[0], ax=axes[2, 1])
    plots.groups(frame, mahalo.fit_classifier(frame, y), y, ax=axes[2, 2])
    plots.pairs(frame, ax=axes[:2, :2])
    plots.rescalings(frame, ["full"], ax=axes[:2, 2])
    figure.savefig(io.BytesIO(), format="png")
    texts = [text for text in figure.findobj(Text) if text.get_text() in names]
    assert len(texts) >= 12
    assert not any(text.get_parse_math() for text in texts)
    assert dict(matplotlib.rcParams) == settings


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda X, ax: plots.ellipses(X, columns=["z"], ax=ax), "Cannot select"),
        (lambda X, ax: plots.ellipses(X, radii=1, masses=0.5, ax=ax), "not both"),
        (lambda X, ax: plots.ellipses(X, masses=95, ax=ax), "between 0 and 1"),
        (lambda X, ax: plots.ellipses(X * np.nan, ax=ax), "no complete row"),
        (lambda X, ax: plots.ellipses(X * np.inf, ax=ax), "infinity"),
        (lambda X, ax: plots.pairs(X, ax=ax), "3×3 axes"),
        (lambda X, ax: plots.rescalings(X, columns=[0, 1, 2], ax=ax), "one or two columns"),
        (lambda X, ax: plots.contributions(mahalo.fit(X), X, ax=ax), "one row"),
        (lambda X, ax: plots.groups(X, mahalo.fit(X), ax=ax), "Mixture or a Clustering"),
    ],
)
def test_bad_input_is_explained(rows, ax, draw, message):
    with pytest.raises(mahalo.DataError, match=message):
        draw(rows, ax)


def test_gaussian_rows_follow_the_line_also_under_a_robust_fit(rng, ax):
    found = mahalo.outliers(rng.normal(size=(600, 100)))
    expected, drawn = points(plots.quantiles(found, ax=ax))[0].T
    assert np.mean(np.abs(drawn / expected - 1)[-10:]) < 0.04
