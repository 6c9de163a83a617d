"""The outlier test for wide tables: the distance along a few axes (T²), and off them (Q).

With more columns than rows, a row lies far nearer to axes that it helped to fit than a new row
does. So every row is measured by a fit without it, and the laws come from those distances.
"""

import hashlib
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property

import numpy as np

from mahalo.covariance import LowRank
from mahalo.display import counted
from mahalo.errors import name_columns, warn
from mahalo.fitting.cross_fitting import cross_fit
from mahalo.fitting.estimate.robust import TooFewRows
from mahalo.model.coordinates import Coordinates
from mahalo.model.gaussian import Gaussian
from mahalo.model.laws import NewRow
from mahalo.persistence import saved_as
from mahalo.rows import Rows, Table, threads
from mahalo.rows.arrays import Floats, Indices, Mask
from mahalo.rows.kernels.maps import by_parts
from mahalo.sketch import Sketch
from mahalo.tasks.outliers import verdicts as codes
from mahalo.tasks.outliers.base import OutlierTest
from mahalo.tasks.outliers.explanation import record_drivers
from mahalo.tasks.outliers.subspaces import (
    TRIMMED,
    Parts,
    ResidualLaw,
    Subspace,
    far_together,
    outlyingness,
    score_law,
)
from mahalo.tasks.outliers.verdicts import Verdicts, unjudged

FEWEST_ROWS = 10
_SAMPLE_CELLS, _SAMPLE_ROWS = 1 << 23, (200, 1000)
_TRUSTED_SHARE = 0.75
# Rows that could hide each other are only taken back above this p-value.
_ORDINARY = 0.01
_MOST_ROUNDS, _FILLING_ROUNDS = 6, 8
# Each of a few rows is left out by itself, and more of them in no fewer folds than this.
_FEWEST_FOLDS, _FOLDED_ROWS = 10, 1600

# What is found for each row. `off` is Q as it is tested, and `squared` is T² plus the plain Q.
MEASURES = np.dtype([(name, float) for name in ("squared", "along", "off", "log_along", "log_off")])
# Q is shifted down by at most this part of this low quantile, so that it keeps a logarithm.
_MOST_SHIFT, _LOW = 0.8, 0.05


@saved_as(
    "subspace test: test[d]",
    gaussian="gaussian[u]",
    used="index[d][u]",
    rows="float",
    along="new_row",
    off="residual_law",
    seen="float",
    alpha="float",
)
@dataclass(frozen=True, eq=False)
class SubspaceTest(OutlierTest):
    """`gaussian` is of the low-rank family. `along` and `off` are the laws of T² and Q.

    `seen` is the share of its cells that a fitted row had on average. `alpha` only decides whether
    a flagged row is said to fail both tests. `held_out` has the measures of the rows that took
    part, under a digest of their cells, and is not saved.
    """

    gaussian: Gaussian
    used: Indices
    rows: float
    along: NewRow
    off: ResidualLaw
    seen: float
    alpha: float
    _: KW_ONLY
    held_out: dict[bytes, np.void] = field(default_factory=dict)
    has_reasons = True

    @property
    def description(self) -> str:  # type: ignore[override]
        return f"a robust fit of {counted(self.subspace.rank, 'principal component')}"

    @cached_property
    def subspace(self) -> Subspace:
        covariance = self.gaussian._covariance
        assert isinstance(covariance, LowRank)
        return Subspace(self.gaussian.mean, covariance)

    def calibration(self, fitted: bool) -> str:
        return "the cross-validated distances along those components (T²) and off them (Q)"

    def distance_tail(self, squared: Floats, rank: float, fitted: bool) -> None:
        return None

    def verdicts(self, table: Table, fitted: bool, off_support: str, explain: bool) -> Verdicts:
        table.refuse_infinity()
        out = unjudged(table.count)

        def fill(block: Table, _: object) -> None:
            for _, part in by_parts(block):
                first = part.start - table.start
                self._judge(part, fitted, explain, out[first : first + part.count])

        table.fill(fill, 0)
        return out

    def measures(self, table: Table, fitted: bool) -> Verdicts:
        """T² and Q of each row, with the logarithms of their p-values."""
        cells = table.to_host()
        measures = self._measured(self.subspace.parts(cells[:, self.used]))
        for row, key in enumerate(map(_digest, cells) if fitted else ()):
            measures[row] = self.held_out.get(key, measures[row])
        return measures

    def limits(self, p_value: float) -> tuple[float, float]:
        """The T² and the Q past either of which a new row has at most this p-value."""
        each = self._level_of_each(p_value)
        rank = self.subspace.rank
        along = self.along.radius(np.array(1 - each), rank) ** 2 if rank else np.inf
        return float(along), self.off.at(each)

    def _level_of_each(self, p_value: float) -> float:
        return float(1 - np.sqrt(1 - p_value)) if self.subspace.rank else p_value

    def _measured(self, parts: Parts) -> Verdicts:
        measures = np.zeros(len(parts.off), MEASURES)
        measures["squared"], measures["along"] = parts.along + parts.off, parts.along
        measures["off"] = off = _tested_off(parts, self.gaussian.count or 1.0)
        if self.subspace.rank:
            measures["log_along"] = self.along.log_p_value(parts.along, self.subspace.rank)
        measures["log_off"] = self.off.log_p_values(off, self._trust(parts.seen))
        return measures

    def _trust(self, seen: Floats) -> Floats:
        """A Q that is scaled up from fewer cells varies more."""
        return np.asarray(np.sqrt(np.minimum(seen / self.seen, 1.0)))

    def _log_p_values(self, measures: Verdicts) -> Floats:
        """Of the smaller of two independent p-values."""
        logs = np.minimum(measures["log_along"], measures["log_off"])
        return np.asarray(logs + np.log(2 - np.exp(logs)) if self.subspace.rank else logs)

    def _judge(self, table: Table, fitted: bool, explain: bool, out: Verdicts) -> None:
        measures, values = self.measures(table, fitted), table.to_host()[:, self.used]
        missing, covariance = np.isnan(values), self.subspace.covariance
        out["df"] = len(self.used) - missing.sum(axis=1)
        out["squared"] = np.where(out["df"] > 0, measures["squared"], np.nan)
        out["log_p_value"] = logs = self._log_p_values(measures)
        out["p_value"] = np.exp(logs)
        along, off = measures["log_along"], measures["log_off"]
        both = np.maximum(along, off) <= np.log(self._level_of_each(self.alpha))
        either = np.where(along < off, codes.ALONG_AXES, codes.OFF_AXES)
        out["reason"] = np.where(both, codes.ALONG_AND_OFF_AXES, either)
        if explain:
            variances = covariance.conditional_variances
            gaps = covariance.solve(self.subspace.deviations(values)) * variances
            drivers = np.where(missing, -1, gaps**2 / variances).argmax(axis=1)
            cells = np.arange(len(values)), drivers
            record_drivers(values, drivers, values[cells] - gaps[cells], self.used, out)


def fit_subspace_test(rows: Rows, alpha: float = 0.001) -> SubspaceTest:
    """Start from the rows that stand out least, and take back all that then pass the test."""
    sketch = Sketch.of(rows, int(np.clip(_SAMPLE_CELLS // rows.width, *_SAMPLE_ROWS)))
    usable, columns = _usable(sketch)
    values, precision = usable.values[:, columns], sketch.precision[columns]
    weights = usable.weights
    holes = np.isnan(values)
    filled = np.where(holes, np.nanmedian(values, axis=0), values) if holes.any() else values
    with threads.single_threaded_blas(), np.errstate(all="ignore"):
        filled = _refilled(values, filled, weights, precision, np.ones(len(values), bool))
        standing = outlyingness(filled, weights, precision)
        apart = far_together(filled)
        clean = (standing <= np.quantile(standing, _TRUSTED_SHARE, method="higher")) & ~apart
        least = np.log(np.where(apart, _ORDINARY, TRIMMED))
        for _ in range(_MOST_ROUNDS):
            filled = _refilled(values, filled, weights, precision, clean)
            test, measures = _cross_validated(values, filled, weights, precision, clean, alpha)
            took_part, clean = clean, test._log_p_values(measures) > least
            if (clean == took_part).all() or clean.sum() < max(len(clean) / 2, FEWEST_ROWS - 2):
                break
    used = columns[test.used]
    if len(unused := np.setdiff1d(np.arange(rows.width), used)):
        warn(
            f"Left out {name_columns(unused, rows.columns)}: constant in the usual rows, or "
            "missing in most. Only a wild value is flagged there."
        )
    names = rows.columns and tuple(rows.columns[column] for column in used)
    return replace(
        test,
        gaussian=test.gaussian._with(replace(test.gaussian._coordinates, columns=names)),
        used=used,
        rows=float(round(sketch.total)),
        held_out={_digest(usable.values[row]): measures[row] for row in np.flatnonzero(took_part)},
    )


def _usable(sketch: Sketch) -> tuple[Sketch, Indices]:
    """The rows and the columns that have at least half as many cells as the fullest."""
    observed = ~np.isnan(sketch.values)
    counts = observed.sum(axis=0)
    columns = np.flatnonzero(counts >= max(counts.max(initial=0) / 2, 1))
    cells = observed[:, columns].sum(axis=1)
    rows = cells >= max(cells.max(initial=0) / 2, 1)
    if rows.sum() < FEWEST_ROWS:
        raise TooFewRows(
            f"A test of {counted(len(counts), 'column')} needs {FEWEST_ROWS} different rows, but "
            f"there are {rows.sum():,}."
        )
    return sketch.take(rows), columns[observed[np.ix_(rows, columns)].any(axis=0)]


def _digest(row: Floats) -> bytes:
    return hashlib.blake2b(np.nan_to_num(row, nan=np.inf).tobytes(), digest_size=16).digest()


def _refilled(
    values: Floats, filled: Floats, weights: Floats, precision: Floats, clean: Mask
) -> Floats:
    """With better guesses in the missing cells, from the axes of the clean rows."""
    for _ in range(_FILLING_ROUNDS if np.isnan(values).any() else 0):
        fit = Subspace.of(filled[clean], weights[clean], precision)
        filled = fit.filled(values)
    return filled


def _tested_off(parts: Parts, count: float) -> Floats:
    """Q as if the row were complete, less what the axes' own error adds far along them."""
    return parts.off / parts.seen / (1 + parts.along / count)


def _cross_validated(
    values: Floats, filled: Floats, weights: Floats, precision: Floats, clean: Mask, alpha: float
) -> tuple[SubspaceTest, Verdicts]:
    """The test that the clean rows give, and each row's measures by a fit without it.

    The test keeps one fold's fit, as one of all rows would be nearer to new rows than its laws say.
    """
    members = np.flatnonzero(clean)
    whole = Subspace.of(filled[members], weights[members], precision)
    if not whole.covariance.rank:
        raise TooFewRows("Most rows are the same in every column, so none can be tested.")
    count = min(len(members), max(_FEWEST_FOLDS, _FOLDED_ROWS // len(members)))
    # Sorted, so that the order of the rows does not matter and the middle fold is a typical one.
    order = members[np.argsort(whole.covariance.squared_norms(filled[members] - whole.mean))]

    fits: dict[int, Subspace] = {}

    def without(fold: int, held_out: Mask) -> Floats:
        others = order[~held_out]
        fit = Subspace.of(filled[others], weights[others], precision, whole)
        # The guesses for missing cells came from all rows, the held-out ones too.
        for _ in range(2 if np.isnan(cells := values[others]).any() else 0):
            fit = Subspace.of(fit.filled(cells), weights[others], precision, whole)
        if fold == count // 2:
            fits[fold] = fit
        return np.column_stack(fit.parts(values[order[held_out]]))

    held = cross_fit(without, np.arange(len(order)) % count, threaded=True)
    fit = fits[count // 2]
    parts = fit.parts(values)
    for part, entries in zip(parts, held.T, strict=True):
        part[order] = entries
    kept = weights[np.setdiff1d(members, order[count // 2 :: count])]
    trained = max(float(kept.sum() ** 2 / (kept @ kept)), fit.rank + 4.0)
    members = members[parts.seen[members] > 0]
    off = _tested_off(parts, trained)[members]
    shift = max(whole.shift(filled[clean]) * np.median(off), -_MOST_SHIFT * np.quantile(off, _LOW))
    off_law, in_off = ResidualLaw.of(off, weights[members], float(shift))
    along_law = score_law(parts.along[members], weights[members], fit.rank, trained)
    used = fit.covariance.kept
    gaussian = Gaussian._restore(
        Coordinates(fit.mean[used], fit.covariance.marginal(used)), trained
    )
    seen = float(parts.seen[members].mean())
    test = SubspaceTest(gaussian, used, len(values), along_law, off_law, seen, alpha)
    measures = test._measured(parts)
    inside = members[in_off]
    trust = test._trust(parts.seen[inside])
    measures["log_off"][inside] = off_law.log_p_values(off[in_off], trust, among=True)
    return test, measures
