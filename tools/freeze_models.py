"""Save every kind of model in `tests/saved`, with probe rows and its answers to them.

Run it once for each format, before the release that first writes that format. It replaces no file.
A kind of model is one line of `models`. The last lines printed are the saved classes and optional
fields that no model held.
"""

import datetime
import json
import subprocess
import sys
import tempfile
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

import mahalo
from mahalo.files.saved import FORMAT_VERSION
from mahalo.persistence import STATEMENTS

TESTS = Path(__file__).parents[1] / "tests"
sys.path.insert(0, str(TESTS))
import frozen  # noqa: E402

RNG = np.random.default_rng(0)


def frame(values):
    return pd.DataFrame(values, columns=["a", "größe", "c d", "e", "f"][: values.shape[1]])


def normal(count, width=4):
    mixing = np.eye(width) + np.random.default_rng(width).normal(size=(width, width)) / 3
    return RNG.normal(size=(count, width)) @ mixing


def factors(count, width):
    loadings = np.random.default_rng(width).normal(size=(3, width))
    return RNG.normal(size=(count, 3)) @ loadings + RNG.normal(size=(count, width)) / 2


def spoilt(rows):
    """The name of each kind of error, and the rows with it in their first few."""
    wrong = pd.Series(np.arange(len(rows)) < 30)
    for name, changed in {
        "factor": rows * [2.2, 1, 1, 1],
        "exchange": rows.assign(a=rows["größe"], größe=rows["a"]),
        "code": rows.assign(a=-99.0),
        "displaced": rows.assign(a=rows["a"] + 1900),
        "wild-cells": rows + np.eye(4)[RNG.integers(4, size=600)] * RNG.uniform(20, 900, (600, 1)),
    }.items():
        yield name, rows.mask(wrong, changed, axis=0)
    answers = (3 + 1.2 * RNG.normal(size=(600, 1)) + RNG.normal(size=(600, 12)) / 3).round()
    answers[:60] = RNG.integers(1, 6, (60, 12))
    yield "random-rows", answers.clip(1, 5)


def command(rows, name, *flags):
    """A function that saves a model as a command does, from a file that needs options to read."""

    def save(path):
        with tempfile.TemporaryDirectory() as folder:
            rows.to_csv(file := Path(folder, "rows.csv"), sep=";", decimal=",", index=False)
            arguments = [name, file, "--decimal", ",", "--na", "-99", "--save", path, *flags]
            main = "from mahalo.cli import main; main()"
            subprocess.run([sys.executable, "-c", main, *arguments], check=True, cwd=folder)

    return save


def models():
    """Yield a name, a model, rows like those it was fitted to and, if it needs them, groups."""
    fit, outliers, classifier = mahalo.fit, mahalo.outliers, mahalo.fit_classifier
    plain, kinds = frame(normal(300)), np.arange(300) % 3
    names = np.array(["x", "y", "z"])[kinds]
    skewed = frame(np.exp(normal(300) * [1, 0.1, 0.7, 0.1]))
    heavy = frame(normal(300) / np.sqrt(RNG.chisquare(3, (300, 1)) / 3))
    apart = plain * (1 + kinds[:, None]) + 12 * np.eye(4)[kinds]
    bent = skewed * (1 + 2 * np.eye(4)[kinds])
    flat = plain.assign(e=7.0, f=plain["a"] - 2 * plain["größe"])
    tied = plain.assign(f=(RNG.random(300) < 0.4) * 1.0)
    holed = plain.mask(RNG.random(plain.shape) < 0.05)
    islands = frame(normal(600) + np.repeat([0, 40, 300], [350, 230, 20])[:, None])
    series = frame(pd.DataFrame(normal(600)).ewm(alpha=0.3).mean().to_numpy())
    wide, wide_kinds = factors(36, 48), np.arange(36) % 3
    wide_apart = wide + 3 * np.eye(48)[wide_kinds]
    many = factors(400, 24) + 4 * np.eye(24)[np.arange(400) % 20]
    stacked = normal(120, 3).reshape(4, 30, 3)
    days = np.array([datetime.date(2020, 1, day) for day in (1, 2, 3)])[kinds]
    hours = np.array([datetime.datetime(2020, 1, 1, hour) for hour in (1, 2, 3)])[kinds]
    times = np.array([datetime.time(hour) for hour in (1, 2, 3)])[kinds]

    yield "full", fit(plain, rotation="pca-cor"), plain
    yield "unnamed", fit(plain.to_numpy(np.float32), origin=0, rotation="cholesky"), plain
    yield "diagonal", fit(flat, "diagonal"), flat
    yield "spherical", fit(plain, "spherical"), plain
    yield "low-rank", fit(wide[:, :12], "low-rank", rank=3), wide[:, :12]
    yield "degenerate", fit(flat), flat
    yield "degenerate-origin", fit(flat, origin=0), flat
    yield "shrunk", fit(holed, shrinkage=0.2, missing="drop"), plain
    yield "warped", fit(skewed, warp=True), skewed
    yield "reduced", fit(plain).with_rotation("pca", n_components=2, power=0.5), plain
    yield "basis", mahalo.Gaussian.from_basis([1, 2], [[1, 2], [3, 4]]), normal(9, 2)
    yield "moments", mahalo.Moments.of(holed), plain
    far = plain + 1e6 * (np.arange(300) == 299)[:, None]
    yield "far-row", fit(far, rotation="cholesky"), plain
    yield "moments-far-row", mahalo.Moments.of(far), plain
    yield "variances", mahalo.Moments.of(holed, variances_only=True), plain
    yield "stack-shrunk", mahalo.fit_stack(stacked, shrinkage=0.1, ridge=0.01), stacked[:, 0]
    for family in ("full", "diagonal", "spherical"):
        yield f"stack-{family}", mahalo.fit_stack(stacked, family), stacked[:, 0]

    yield "outliers-gaussian", outliers(plain).model, plain
    yield "outliers-classical", outliers(flat, robust=False, ddof=1).model, flat
    yield "outliers-robust", outliers(tied, adapt=False, fdr=True).model, tied
    yield "outliers-em", outliers(holed, robust=False, missing="em").model, plain
    yield "outliers-held-out", outliers(heavy, 0.01, calibration="held-out").model, heavy
    yield "outliers-skewed", outliers(skewed).model, skewed
    yield "outliers-heavy", outliers(heavy.assign(e=7.0)).model, heavy.assign(e=7.0)
    yield "outliers-mixture", outliers(apart).model, apart
    yield "outliers-novelty", outliers(bent, novelty=True).model, bent
    yield "outliers-populations", outliers(islands).model, islands[::70]
    yield "outliers-far-group", outliers(islands.drop(range(350, 580))).model, islands[::70]
    yield "outliers-subspace", outliers(wide).model, wide
    yield "outliers-shrunk", outliers(wide, robust=False).model, wide
    yield "outliers-ordered", outliers(series, ordered=True).model, series
    yield "outliers-smoothed", outliers(series, ordered=True, smoothing=0.3).model, series
    yield "outliers-grouped", outliers(bent.assign(kind=names), groups="kind").model, bent, names
    yield "outliers-dates", outliers(apart, robust=False, groups=days).model, apart, days
    halves = np.arange(600) % 2
    yield "outliers-series", outliers(series, ordered=True, groups=halves).model, series, halves

    yield "classifier", classifier(apart, names), apart
    yield "classifier-skewed", classifier(bent, kinds), bent
    yield "classifier-heavy", classifier(heavy + 3 * np.eye(4)[kinds], kinds == 1), heavy
    yield "classifier-parts", classifier(apart, kinds == 1), apart
    yield "classifier-pooled", classifier(apart, days, pooled=True, shrinkage=0), apart
    yield "classifier-diagonal", classifier(apart, hours, "diagonal"), apart
    yield "classifier-spherical", classifier(apart, times, "spherical"), apart
    yield "classifier-degenerate", classifier(flat, days.astype("datetime64[D]")), flat
    yield "classifier-wide", classifier(wide_apart, wide_kinds), wide_apart
    yield "classifier-many", classifier(many, np.arange(400) % 20, pooled=True), many
    yield "clusters", mahalo.cluster(apart).model, apart
    yield "clusters-skewed", mahalo.cluster(bent + 30 * np.eye(4)[kinds], 3).model, bent
    yield "clusters-plain", mahalo.cluster(apart, 3, "full").model, apart
    yield "mixture", mahalo.Mixture(["p", "q"], [0.3, 0.7], [fit(plain), fit(heavy)]), plain

    mixed = bent.assign(kind=kinds, f=tied["f"])
    yield "cells-checked", mahalo.check(mixed, categories="kind").model, mixed
    yield "cells-filled", mahalo.impute(holed).model, holed

    yield "classifier-exact", classifier(plain[:45], kinds[:45], shrinkage=0), plain
    sizes = frame(np.exp(normal(300) / 2 + 4 * np.eye(4)[kinds]))
    yield "clusters-warped", mahalo.cluster(sizes).model, sizes
    yield "clusters-wide", mahalo.cluster(wide_apart + 9 * np.eye(48)[wide_kinds]).model, wide_apart

    for name, rows in spoilt(frame(normal(600) + 20 * 2 ** np.arange(4))):
        yield f"outliers-{name}", outliers(rows).model, rows
    curved = skewed.assign(e=np.log(skewed["a"]))
    yield "outliers-curve", outliers(curved).model, curved
    pounds = plain + 20 + np.outer(np.arange(300) < 15, [24, 0, 0, 0])
    yield "cells-errors", mahalo.check(pounds).model, pounds
    totals = skewed.assign(f=skewed["a"] + skewed["e"] + 0.2 * (np.arange(300) < 3))
    yield "outliers-relation", outliers(totals).model, totals
    slipped = (wide + 20) * np.where((np.arange(36) < 3)[:, None] & (np.arange(48) == 0), 100, 1)
    yield "outliers-wide-errors", outliers(slipped).model, slipped
    answers = 1.0 * (RNG.normal(size=(300, 1)) / 2 + RNG.normal(size=(300, 8)) > 1.3)
    yield "cells-answers", mahalo.check(answers).model, answers
    yield (
        "outliers-ordered-skewed",
        outliers(np.exp(3 * series), ordered=True).model,
        np.exp(series),
    )
    coded = apart.assign(kind=kinds, f=tied["f"])
    texts = coded.assign(kind=names, f=tied["f"] > 0)
    yield "outliers-codes", outliers(coded, categories="kind").model, coded
    yield "outliers-texts", outliers(texts).model, texts
    yield "classifier-texts", classifier(texts, RNG.random(300) < 0.2 + 0.3 * kinds), texts
    steps = frame(RNG.random((1500, 3)).round(2))
    yield "classifier-corrected", classifier(steps, (steps["a"] * 5).astype(int) % 2), steps
    yield "clusters-texts", mahalo.cluster(texts).model, texts
    yield "cells-texts", mahalo.check(texts).model, texts

    labelled = apart.assign(kind=names)
    yield "command-rescale", command(labelled, "rescale", "-o", "white.csv"), apart
    yield "command-outliers", command(labelled, "outliers", "--by", "kind"), apart, names
    yield "command-classify", command(labelled, "classify", "--label", "kind"), apart


def probe(model, like, groups=None):
    """Ordinary rows, two with gaps, one with a wild cell, and one that is far in every column."""
    texts = like.select_dtypes(exclude="number") if isinstance(like, pd.DataFrame) else {}
    rows = np.array(like.drop(columns=list(texts)) if len(texts) else like, float)[:8].round(12)
    if not isinstance(model, mahalo.GaussianStack):
        rows[4, 0] = rows[5, 1:3] = np.nan
        rows[6, 1] += 30 * np.nanstd(rows[:, 1])
        rows[7] = -50 * rows[7] - 1
    return {
        "rows": rows.tolist(),
        "columns": frozen.plain(getattr(model, "columns", None)),
        "texts": {name: [*texts[name][:7], None] for name in texts},
        "groups": None if groups is None else frozen.plain(groups[:8]),
    }


def main():
    warnings.simplefilter("ignore", mahalo.DataWarning)
    records, held = {}, defaultdict(lambda: defaultdict(bool))
    for name, model, *rows in models():
        path = TESTS / "saved" / f"format{FORMAT_VERSION}-{name}.npz"
        if path.exists():
            sys.exit(f"{path} is frozen already.")
        model(path) if callable(model) else mahalo.save(model, path)
        loaded = mahalo.load(path)
        record = probe(loaded, *rows)
        header = json.loads(np.load(path)["header"].tobytes())
        records[name] = {**record, "answers": frozen.answers(loaded, record)}
        for part in header["parts"]:
            fields = held[part["class"]]
            for field, value in part["fields"].items():
                fields[field] |= value not in (None, [], {"pairs": []})
    lines = (f"{json.dumps(name)}: {json.dumps(record)}" for name, record in records.items())
    (TESTS / "saved" / f"format{FORMAT_VERSION}.json").write_text(
        "{\n" + ",\n".join(lines) + "\n}\n"
    )
    print("Classes that no model held:", sorted(set(STATEMENTS) - set(held)))
    print("Fields:", [(name, f) for name in held for f, seen in held[name].items() if not seen])


if __name__ == "__main__":
    main()
