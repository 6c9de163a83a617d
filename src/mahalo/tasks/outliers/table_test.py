"""The default test of a whole table: its numbers given its categories, and its errors."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass

import numpy as np

from mahalo.fitting.errors import ErrorModel
from mahalo.fitting.errors.base import Names
from mahalo.fitting.errors.mechanisms import RandomRows
from mahalo.model.findings import Finding
from mahalo.persistence import saved_as
from mahalo.rows import Table, threads
from mahalo.rows.arrays import Floats, Indices, Mask, any_in_row, one_in_each_row
from mahalo.sketch.curves import Curves
from mahalo.sketch.profile import WILD_GAP, Profile
from mahalo.sketch.relations import Relations
from mahalo.tasks.outliers.base import OutlierTest, Repair
from mahalo.tasks.outliers.categories import Effects
from mahalo.tasks.outliers.explanation import record_drivers
from mahalo.tasks.outliers.verdicts import (
    OFF_A_CURVE,
    OFF_A_RELATION,
    TOO_SMALL,
    VERDICT,
    Verdicts,
    unjudged,
)

# Rows under this p-value are searched for more than one wrong cell.
_EXPLAINED = 0.002
# An error lowers no p-value below this, so that beyond it the p-value only falls with distance.
_LOG_LEAST_RAISED = np.log(3e-4)
# The p-value of a row that just fails a check outside the distance, and the power that it falls as.
_LOG_AT_FENCE, _POWER = np.log(1e-4), 8
_BLOCK_CELLS = 1 << 19


@saved_as(
    "table test: test[d]",
    numbers="index[d][u]",
    plain="test[u]",
    profile="profile[d]",
    measured="index[d][m]",
    errors="error_model[m] | None",
    effects="effects[d, m] | None",
    given="test[m] | None",
    guarded="index[d][g]",
    reaches="float[g]",
    suspect="float",
    set_aside="float",
    curves="curves[m] | None",
    relations="relations[d] | None",
    fenced="index[d][w] | None",
)
@dataclass(frozen=True, eq=False)
class TableTest(OutlierTest):
    """`plain` judges the `numbers` alone.

    The `errors`, which may be none, come with a density of the `measured` columns. `given` judges
    that density's points less the categories' `effects`. The `guarded` columns stay out of every
    distance, and are only checked for a value beyond their `reaches`. The `fenced` ones are
    checked for wild values too. Rows with a p-value over
    `suspect` have no error, unless one marks them. `set_aside` is the share of the fitted rows
    that shaped no density. `facts` are the findings with what the fitted rows showed of them: first
    the populations, and then the errors. Those of the `curves` and the `relations` follow them.
    """

    numbers: Indices
    plain: OutlierTest
    profile: Profile
    measured: Indices
    errors: ErrorModel | None
    effects: Effects | None
    given: OutlierTest | None
    guarded: Indices
    reaches: Floats
    suspect: float
    set_aside: float
    curves: Curves | None = None
    relations: Relations | None = None
    fenced: Indices | None = None
    _: KW_ONLY
    facts: tuple[Finding, ...] | None = None

    def __post_init__(self) -> None:
        plain = self.plain
        vars(self).update(gaussian=plain.gaussian, used=self.numbers[plain.used], rows=plain.rows)
        vars(self).update(
            description=(self.given or plain).description, has_reasons=plain.has_reasons
        )

    @property
    def categories(self) -> Indices:  # type: ignore[override]
        return self.effects.columns if self.effects else np.empty(0, np.intp)

    def findings(self, names: Names) -> tuple[Finding, ...]:
        own = [names[column] for column in self.measured]
        errors = self.errors.errors if self.errors else ()
        found = list(self.facts or (error.finding(own) for error in errors))
        for pair in np.sort(self.measured[self.curves.pairs]) if self.curves else ():
            found.append(Finding("broken curve", tuple(names[column] for column in pair)))
        for columns, factors, constant in self.relations.formulas(names) if self.relations else ():
            figures = {"factors": factors, "constant": constant}
            found.append(Finding("broken relation", columns, figures=figures))
        return tuple(found)

    def calibration(self, fitted: bool) -> str | None:
        return (self.given or self.plain).calibration(fitted)

    def distance_tail(self, squared: Floats, rank: float, fitted: bool) -> Floats | None:
        return (self.given or self.plain).distance_tail(squared, rank, fitted)

    @property
    def of_numbers(self) -> OutlierTest:
        return self.plain

    def verdicts(self, table: Table, fitted: bool, off_support: str, explain: bool) -> Verdicts:
        if self.given:
            out = self._given_categories(table.on_host(), fitted, off_support, explain)
        else:
            out = self._by_numbers(table, fitted, off_support, explain)

        def screen(block: Table, part: Verdicts) -> None:
            cells = block.select(self.measured)
            self._check_rules(block, part)
            if len(rows := self._suspects(cells, part, explain)):
                suspects.append(rows + (block.start - table.start))

        def examine(rows: Indices) -> None:
            cells, part = table.take(rows).select(self.measured).on_host(), out[rows]
            with np.errstate(all="ignore"):
                self._check_smallness(cells, part, explain)
                self._explain(cells, part, explain)
            out[rows] = part

        if self.fenced is not None:
            self._fence(table.select(self.fenced).to_host(), out)
        suspects: list[Indices] = []
        if self.errors:
            table.visit(screen, out)
        if suspects:
            # The few of each block would not repay the steps that they take.
            rows = np.sort(np.concatenate(suspects))
            batches = threads.spans(len(rows), _BLOCK_CELLS // (8 * len(self.measured)))
            threads.run(examine, [rows[span] for span in batches], table.xp is np)
        if len(self.guarded) and off_support != "ignore":
            self._guard(table.select(self.guarded).to_host(), out)
        return out

    def wrong_cells(self, table: Table) -> list[list[tuple[int, float, float]]]:
        if not self.errors or self.given:
            return super().wrong_cells(table)
        cells = table.select(self.measured).to_host()
        wrong, expected = self._corrected(cells, causes := self.errors.causes(cells)[0])
        # One cell is enough to break a rule, and the density would only blame its partners.
        self._check_rules(table, out := unjudged(table.count))
        wrong[(out["finding"] > 0) & (causes < 0)] = False
        return [
            [(int(self.measured[j]), cells[i, j], expected[i, j]) for j in np.flatnonzero(row)]
            for i, row in enumerate(wrong)
        ]

    def repairs(self, table: Table, causes: Indices) -> Iterator[Repair]:
        if not self.errors:
            return
        for finding, error in enumerate(self.errors.errors, self._populations + 1):
            rows, own = np.flatnonzero(causes == finding), list(error.columns)
            if own and len(rows) and not error.may_be_true(self.profile.select(self.measured)):
                cells = table.take(rows).select(self.measured).to_host()
                undone, log_clean = error.undo(cells), self.errors.causes(cells)[1]
                values = (np.nan * cells if undone is None else undone)[:, own]
                yield Repair(rows, self.measured[own], -np.expm1(log_clean), values)

    def _by_numbers(self, table: Table, fitted: bool, off_support: str, explain: bool) -> Verdicts:
        out = self.plain.verdicts(table.select(self.numbers), fitted, off_support, explain)
        if len(self.numbers) < table.width:
            out["driver"] = np.append(self.numbers, -1)[out["driver"]]
        return out

    def _given_categories(
        self, table: Table, fitted: bool, off_support: str, explain: bool
    ) -> Verdicts:
        """A row with a new or rare level gets the milder of its two verdicts."""
        assert self.given and self.effects and self.errors
        given, effects, density = self.given, self.effects, self.errors.density
        shrinkage, unknown = 1.0 if fitted else effects.shrinkage, np.zeros(table.count, bool)

        def fill(block: Table, out: Verdicts) -> None:
            cells = block.select(self.measured).to_host()
            if len(self.measured) < len(self.numbers) or np.count_nonzero(np.isinf(cells)):
                block.refuse_infinity()
            points, span = density.points(cells), slice(block.start - table.start, None)
            shifts, unknown[span][: block.count] = effects.of_rows(block, points)
            points -= shifts
            residuals = Table(points if fitted else points * shrinkage, start=block.start)
            out[...] = given.verdicts(residuals, fitted, "ignore", explain)
            if explain:
                drivers = np.maximum(out["driver"], 0, dtype=np.intp)
                moved = one_in_each_row(shifts, drivers) + out["expected"] / shrinkage
                record_drivers(
                    cells, drivers, density.cell_values(drivers, moved), self.measured, out
                )

        table.visit(fill, out := np.empty(table.count, VERDICT), 5 * table.width)
        # Populations and exact relations are those of the numbers alone.
        every = self.gaussian._covariance.support or self._populations
        if len(rows := np.arange(table.count) if every else unknown.nonzero()[0]):
            plain = self._by_numbers(table.take(rows), fitted, off_support, explain)
            milder = unknown[rows] & (plain["log_p_value"] > out["log_p_value"][rows])
            taken = milder | np.isinf(plain["squared"])
            out[rows[taken]], out["finding"][rows] = plain[taken], plain["finding"]
        return out

    @property
    def _populations(self) -> int:
        return len(self.facts) - len(self.errors.errors) if self.facts and self.errors else 0

    def _check_rules(self, block: Table, out: Verdicts) -> None:
        """Flag the rows that leave a curve or break a relation."""
        assert self.errors
        finding = self._populations + len(self.errors.errors)
        for rules, reason in (self.curves, OFF_A_CURVE), (self.relations, OFF_A_RELATION):
            if rules is None:
                continue
            columns = rules.columns if isinstance(rules, Relations) else self.measured
            cells = block.select(columns).to_host()
            for steps, drivers, expected in rules.strays(cells):
                _overrule(cells, steps, drivers, expected, columns, reason, out)
                out["finding"][steps > 1] = (finding := finding + 1)

    def _suspects(self, block: Table, out: Verdicts, explain: bool) -> Indices:
        """The rows that a closer look may change."""
        assert self.errors
        suspect = self._are_doubtful(block, out, explain)
        if near := self.errors.density.near_zero:
            suspect[near.unusual(block)] = True
        return suspect.nonzero()[0]

    def _are_doubtful(self, block: Table, out: Verdicts, explain: bool) -> Mask:
        assert self.errors
        doubtful: Mask = out["p_value"] <= max(self.suspect, _EXPLAINED if explain else -1)
        for error in self.errors.errors:
            doubtful |= error.marks(block)
        return doubtful

    def _check_smallness(self, block: Table, out: Verdicts, explain: bool) -> None:
        """A cell that is far too near 0 gives its row's verdict, if that is then the worse."""
        assert self.errors
        density = self.errors.density
        if not (near := density.near_zero) or not len(rows := near.unusual(block)):
            return
        cells = block.take(rows).to_host()
        squares = near.squares(cells)
        logs = near.log_p_values(squares.max(axis=1))
        worse = logs < out["log_p_value"][rows]
        cells, squares, part = cells[worse], squares[worse], out[rows[worse]]
        part["log_p_value"], part["p_value"] = logs[worse], np.exp(logs[worse])
        part["squared"] = np.maximum(part["squared"], squares.max(axis=1))
        part["reason"] = TOO_SMALL
        if explain and len(cells):
            drivers = near.columns[squares.argmax(axis=1)]
            expected = density.expected(cells)[np.arange(len(cells)), drivers]
            record_drivers(cells, drivers, expected, self.measured, part)
        out[rows[worse]] = part

    def _explain(self, block: Table, out: Verdicts, explain: bool) -> None:
        """Weigh the errors against the rows' being clean, and predict odd cells from sound ones."""
        assert self.errors
        rows = np.flatnonzero(self._are_doubtful(block, out, explain) & np.isfinite(out["squared"]))
        if not len(rows):
            return
        cells, part = block.take(rows).to_host(), out[rows]
        causes, log_clean = self.errors.causes(cells)
        logs = part["log_p_value"]
        # The hundredth keeps the rows' order.
        raised = np.maximum(logs + log_clean, _LOG_LEAST_RAISED + logs / 100)
        part["log_p_value"] = logs = np.minimum(logs, raised)
        part["p_value"] = np.exp(logs)
        # A row that is odd mostly for breaking a relation was not answered at random.
        vague = np.array([*(isinstance(each, RandomRows) for each in self.errors.errors), False])
        causes[vague[causes] & (part["reason"] == OFF_A_RELATION)] = -1
        part["finding"] = np.where(causes < 0, part["finding"], self._populations + causes + 1)
        # The components know no categories, smallness or curves, so such verdicts stand.
        unexplained = (part["reason"] == 0) & (self.given is None)
        odd = (part["p_value"] <= _EXPLAINED) & ((causes >= 0) | unexplained)
        if explain and odd.any():
            part[odd] = self._with_drivers(cells[odd], causes[odd], part[odd])
        out[rows] = part

    def _with_drivers(self, cells: Floats, causes: Indices, out: Verdicts) -> Verdicts:
        """The driver stays if it is among the wrong cells, and is else the farthest of those."""
        wrong, expected = self._corrected(cells, causes)
        gaps = np.nan_to_num(np.abs(cells - expected)) / self.profile.scale[self.measured] + 1
        gaps[self.measured == out["driver"][:, None]] = np.inf
        drivers = np.where(wrong, gaps, 0).argmax(axis=1)
        expected = expected[np.arange(len(cells)), drivers]
        record_drivers(cells, drivers, expected, self.measured, out)
        return out

    def _corrected(self, cells: Floats, causes: Indices) -> tuple[Mask, Floats]:
        """The wrong cells and their expected values. An error may know both."""
        assert self.errors
        wrong, expected = self.errors.density.wrong_cells(cells)
        for place, error in enumerate(self.errors.errors):
            if error.columns and len(own := cells[rows := causes == place]):
                wrong[rows], undone = np.isin(range(cells.shape[1]), error.columns), error.undo(own)
                expected[rows] = self.errors.density.expected(own) if undone is None else undone
        return wrong, expected

    def _fence(self, cells: Floats, out: Verdicts) -> None:
        """A wild value is flagged, if only just, even where a warp or a heavy tail allows it."""
        assert self.fenced is not None
        low, high = self.profile.fences[:, self.fenced]
        if not np.count_nonzero(wild := (cells < low) | (cells > high)):
            return
        rows = np.flatnonzero(any_in_row(wild) & (out["p_value"] >= 0))
        middles = self.profile.quantiles[50, self.fenced]
        steps, part = cells[rows] - middles, out[rows]
        steps = np.nan_to_num(np.maximum(steps / (high - middles), steps / (low - middles)))
        drivers, steps = steps.argmax(axis=1), steps.max(axis=1) ** (1 / _POWER)
        _overrule(cells[rows], steps, drivers, middles[drivers], self.fenced, 0, part)
        out[rows] = part

    def _guard(self, cells: Floats, out: Verdicts) -> None:
        middles = self.profile.quantiles[50, self.guarded]
        steps = np.nan_to_num(np.abs(cells - middles) / self.reaches)
        drivers = steps.argmax(axis=1)
        _overrule(cells, steps.max(axis=1), drivers, middles[drivers], self.guarded, 0, out)


def _overrule(
    cells: Floats,
    steps: Floats,
    drivers: Indices,
    expected: Floats,
    columns: Indices,
    reason: int,
    out: Verdicts,
) -> None:
    """Flag the rows that a check outside the distance puts over 1 of its `steps` out."""
    if not len(rows := (steps > 1).nonzero()[0]):
        return
    logs = _LOG_AT_FENCE - _POWER * np.log(steps[rows])
    worse = ~(out["log_p_value"][rows] <= logs)
    part = out[rows := rows[worse]]
    part["squared"] += (WILD_GAP * steps[rows]) ** 2
    part["log_p_value"], part["p_value"], part["reason"] = logs[worse], np.exp(logs[worse]), reason
    record_drivers(cells[rows], drivers[rows], expected[rows], columns, part)
    out[rows] = part
