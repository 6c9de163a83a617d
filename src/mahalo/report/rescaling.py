"""The parts on whether one Gaussian describes the numbers, and on what each rescaling costs."""

import numpy as np

from mahalo import plots
from mahalo.covariance import FAMILIES
from mahalo.display import counted
from mahalo.errors import quietly
from mahalo.fitting.normality import MARDIA_LEVEL, Mardia, mardia, testable_columns
from mahalo.model.findings import joined, named, rounded
from mahalo.report.commands import command, repair, unused
from mahalo.report.page import Part, p_value
from mahalo.report.study import Study
from mahalo.rows import Table
from mahalo.tasks.comparison import MEANING, origin_label
from mahalo.tasks.fit import fit

_MOST_NAMED, _WARPS_DRAWN = 5, 2
_ADVICE = {
    "full": "whiten the columns, as they are correlated",
    "low-rank": "whiten the columns along {axes}, which carry their correlations",
    "diagonal": "give each column its own scale, as correlations are too weak to matter",
    "spherical": "use one scale for all columns, as they are alike in spread",
}


def rescaling(study: Study, part: Part) -> None:
    if not study.is_tall:
        part.answer = f"{_too_few(study)} to compare rescalings."
        return
    found, origins = study.comparison.into(part), study.origins
    missing = ["--missing", study.estimator] if study.estimator else []
    flags = [word for origin in origins for word in ("--origin", str(origin))] * (len(origins) > 2)
    part.commands = [repair(study)] * study.is_corrected
    part.commands.append(command(study, "compare", *flags, *missing, corrected=True))
    best = "low-rank" if found._low_rank_is_best else found.recommended
    axes = f"{found.axes:,} {'axis' if found.axes == 1 else 'axes'}"
    advice = f"{_ADVICE[best].format(axes=axes)} (the {best} family)"
    if len(found.columns or ()) == 1:
        best, advice = "full", "scale the one column that varies; all families do that alike"
    warps = f"warp {counted(len(study.warps), 'skewed column')}, then " * bool(study.warps)
    part.answer = f"{(warps + advice)[0].upper()}{(warps + advice)[1:]}."
    part.say(
        "A warp is a shifted logarithm that pulls in a long tail. The warps, which are given"
        f" beside their columns above, save {study.warping.saving:.3g} nats per row."
        * bool(study.warps)
    )
    part.say(
        "The cost M is the information that a rescaling loses against full whitening about the",
        "mean, in nats per row: 0.69 is one bit.",
        f"The {best} family is best once each also pays for its parameters (BIC)."
        * (len(found.columns or ()) > 1),
        "The choice does not tell how accurate a model will be after the rescaling.",
        study.basis,
    )
    meanings = {"full": MEANING["full"]}
    meanings |= {"low-rank": f"{axes} and a remainder"} if found._low_rank else {}
    meanings |= {name: MEANING[name] for name in FAMILIES}
    part.tabulate(
        "The cost M of each rescaling" + ", before any warp" * bool(study.warps),
        [
            "family",
            "what it does",
            *(
                f"about\N{NO-BREAK SPACE}{origin_label(at)}".replace("mean", "the mean")
                for at in origins
            ),
        ],
        (
            [name, meaning, *(f"{round(found.match(name, at), 9):,.4g}" for at in origins)]
            for name, meaning in meanings.items()
        ),
        "wwnnn",
    )
    family = ["--family", best] * (best != "full")
    warp = ["--warp"] * bool(study.warps)
    flags = [*family, *warp, *missing, "-o", unused(study, "rescaled")]
    part.commands.append(command(study, "rescale", *flags, corrected=True))
    if study.warps:
        _draw_warps(study, part)


def _too_few(study: Study) -> str:
    rows = "There are" if study.is_whole else "The sample has"
    return f"{rows} too few different rows, for this many columns,"


def _draw_warps(study: Study, part: Part) -> None:
    with quietly():
        gaussian = fit(study.measurements, missing=study.estimator, warp=True)
    if bent := gaussian._warps:
        columns = bent.strongest(gaussian._covariance.deviations)[:_WARPS_DRAWN]
        part.draw(
            f"The {'columns that are' if len(columns) > 1 else 'column that is'} bent most, before "
            "and after, with the fitted density.",
            lambda axes: plots.warps(study.measurements, gaussian, columns=columns, ax=axes),
            (2, len(columns)),
            (4.6, 3.8),
        )


def normality(study: Study, part: Part) -> None:
    as_read = study.sample.select(study.numbers)
    values, names = as_read.to_host(), as_read.columns or ()
    kept = testable_columns(values)
    complete = ~np.isnan(values[:, kept]).any(axis=1)
    cells = values[complete][:, kept]
    if (test := mardia(cells)) is None:
        part.answer = f"{_too_few(study)} to tell."
        return
    tests, sound = {"as read": test}, complete & ~study.flagged
    if (sound != complete).any() and (without := mardia(values[sound][:, kept])):
        tests["without the flagged rows"] = without
    if warps := study.warping.warps:
        warped = mardia(warps.apply(as_read).to_host()[sound][:, kept])
        tests |= {"after the warps" + " too" * (len(tests) > 1): warped} if warped else {}
    part.answer = _verdict(study, tests)
    others = [named(names[column]) for column in np.flatnonzero(~kept)]
    others[_MOST_NAMED:] = [f"{len(others) - _MOST_NAMED:,} more"] * (len(others) > _MOST_NAMED)
    part.say(
        f"These are Mardia's tests, each at the level {MARDIA_LEVEL / 2:g}, on",
        f"{counted(test.rows, 'row' if complete.all() else 'complete row')}"
        + " of the sample" * (not study.is_whole),
        f"in {counted(test.rank, 'dimension')}.",
        f"They leave out {joined(others)}, which too many rows lack." * bool(others),
        "The answer matters to methods that assume a Gaussian, which the checks above do not.",
    )
    part.tabulate(
        "Mardia's skewness and kurtosis",
        ["rows", "measure", "statistic", "p-value"],
        (line for name, each in tests.items() for line in _lines(name, each)),
        "wwnn",
    )
    part.draw(
        "Each row's distance from the mean, in order. Rows of one Gaussian would follow the line.",
        lambda ax: plots.quantiles(Table(cells), ax=ax),
    )


def _lines(name: str, test: Mardia) -> list[list[str]]:
    def equal(symbol: str, value: float) -> str:
        return "\N{NO-BREAK SPACE}".join([symbol, "=", rounded(value)])

    skewness = equal("skewness b₁", test.skewness), equal(f"χ²({test.freedom})", test.chi_squared)
    kurtosis = equal("kurtosis b₂", test.kurtosis), equal("z", test.z)
    return [[name, *skewness, p_value(test.skewness_p)], ["", *kurtosis, p_value(test.kurtosis_p)]]


def _verdict(study: Study, tests: dict[str, Mardia]) -> str:
    """Passing the tests is no proof, so it never overrules what another part has found."""
    test = tests["as read"]
    figures = f"{_p(test.skewness_p)} for skewness and {_p(test.kurtosis_p)} for kurtosis"
    if test.rejects:
        steps = [name.removesuffix(" too") for name in tests]
        passed = next((at for at, each in enumerate(tests.values()) if not each.rejects), 0)
        after = f" They do not reject it {joined(steps[1 : passed + 1])}." * bool(passed)
        return f"No: Mardia's tests give {figures}.{after}"
    clustering = None if study.label else study.clustering.result
    scan = study.scan.result
    signs = {
        "skewed columns": bool(study.warps),
        "clusters": bool(clustering and clustering.n_clusters > 1),
        "rows that lie apart": bool(
            study.findings or (scan and scan.tally.exceeds_chance(scan.threshold))
        ),
    }
    if found := [sign for sign, seen in signs.items() if seen]:
        return f"Not quite: there are {joined(found)}, though Mardia's tests give {figures}."
    return f"It may: Mardia's tests give {figures}."


def _p(value: float) -> str:
    """As journals ask for it. The table has the digits."""
    return "p < 0.001" if value < 0.001 else f"p = {p_value(value)}"
