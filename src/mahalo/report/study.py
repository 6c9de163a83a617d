"""The facts that the page words. Each is found once, so that no two parts can disagree."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from mahalo.errors import DataError
from mahalo.files.layout.columns import TEXT, split_names
from mahalo.files.read.table import InputTable
from mahalo.files.source import Source
from mahalo.fitting.estimate import estimator_for
from mahalo.fitting.warping import Choice, choose_warps
from mahalo.model.findings import Finding
from mahalo.model.mixture import Mixture
from mahalo.moments.sums import PairSums
from mahalo.plots.canvas import short
from mahalo.report.page import Attempt
from mahalo.rows import Rows, Table
from mahalo.rows.arrays import AnyArray, Floats, Indices, Mask
from mahalo.rows.sampling import Sample
from mahalo.rows.sources.categories import as_mixed_rows
from mahalo.tasks.cells.filling import Filler
from mahalo.tasks.cells.judge import Judge
from mahalo.tasks.cells.judging import REPAIRED, WRONG, Reason
from mahalo.tasks.cells.log import CellLog
from mahalo.tasks.cells.model import fit_model
from mahalo.tasks.classify import ClassifierOptions
from mahalo.tasks.classify.validation import Validation, cross_validate
from mahalo.tasks.cluster import Clustering, cluster
from mahalo.tasks.comparison import Comparison
from mahalo.tasks.difference import Difference
from mahalo.tasks.outliers import OutlierModel, OutlierOptions
from mahalo.tasks.outliers.scan import Scan

# So many cells are checked in about three seconds.
MOST_ROWS, MOST_CELLS, _FEWEST_ROWS = 100_000, 600_000, 1000
# Up to this width, the sample also has rows enough for a full covariance.
_WIDEST_COMPARED = 2000
LISTED, MOST_MAPPED, MOST_FINDINGS = 12, 20, 25


class Extents(NamedTuple):
    """Of every row: each column's range and missing cells, and how many rows have any."""

    low: Floats
    high: Floats
    missing: Indices
    incomplete: int

    @classmethod
    def of(cls, table: Table) -> "Extents":
        values = table.to_host()
        holes = np.isnan(values)
        ends = (pick.reduce(values, initial=np.nan) for pick in (np.fmin, np.fmax))
        return cls(next(ends), next(ends), holes.sum(axis=0), int(holes.any(axis=1).sum()))

    def joined(self, other: "Extents") -> "Extents":
        ends = np.fmin(self.low, other.low), np.fmax(self.high, other.high)
        return Extents(*ends, self.missing + other.missing, self.incomplete + other.incomplete)


class Cells(NamedTuple):
    """The check of the sample, with a record for each of its rows."""

    judge: Judge
    log: CellLog
    records: AnyArray

    def doubtful(self) -> Indices:
        """The rows with a cell that seems wrong, the likeliest first."""
        chances = self.records["probability"].max(axis=1)
        return np.argsort(-chances, kind="stable")[: np.count_nonzero(chances > WRONG)]


class Baseline(NamedTuple):
    """An earlier table, and how to find the difference from it."""

    path: Path
    compare: Callable[[], Difference]


@dataclass
class Study:
    """`chunks` are the rows of `table`, and can be read any number of times.

    `label` names columns of classes. They are among the table's categories or, for rows that are
    `ordered`, its labels.
    """

    table: InputTable
    chunks: Iterable[Table]
    label: str | None = None
    missing: str | None = None
    ordered: bool = False
    baseline: Baseline | None = None
    _places: dict[int, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        table = self.table
        self.width, self.numbers = len(table.columns), table.schema.numbers(len(table.columns))
        categories = [table.columns[column] for column in table.schema.categories]
        self.rows: Rows = as_mixed_rows(self.chunks, categories).repeatable()
        fewest = max(_FEWEST_ROWS, 2 * self.width * (self.width <= _WIDEST_COMPARED))
        drawn = Sample.of(self.rows, max(min(MOST_ROWS, MOST_CELLS // self.width), fewest))
        self.sample, self.positions = drawn.table(table.columns), drawn.positions
        self.is_whole = len(drawn.values) == drawn.total
        if self.is_whole:
            self.rows, self.chunks = self.sample, [self.sample]
        self.extents = self.rows.reduce(Extents.of, Extents.joined)

    @property
    def title(self) -> str:
        first, *others = self.table.paths
        return file_name(first) + f" and {len(others):,} more" * bool(others)

    @property
    def basis(self) -> str:
        """What `corrected` is, if it is not simply the table."""
        repaired = "This is after the repairs above, which the first command makes."
        return f"{repaired * self.is_corrected} {self.sampling}".strip()

    @property
    def sampling(self) -> str:
        """A sentence if the sample is not all of the rows."""
        return (
            f"This is from an even sample of {self.sample.count:,} of the {self.table.rows:,} "
            "rows; the command below uses all."
        ) * (not self.is_whole)

    @cached_property
    def measurements(self) -> Table:
        """The columns of numbers of `corrected`."""
        return self.corrected.select(self.numbers).with_labels(None)

    @cached_property
    def namer(self) -> str | None:
        """The column that names the rows: the identifier, or text that differs in nearly all."""
        source, identifier = self.table.sources[0], self.table.identifier
        sample = source.sample
        if sample is None or (identifier and not _counts_lines(sample[identifier], source)):
            return identifier
        texts = (name for name, reason in self.table.left_out.items() if reason == TEXT)
        return next((name for name in texts if sample[name].n_unique() > 0.9 * len(sample)), None)

    def places(self, rows: list[int]) -> list[str]:
        """Such as "line 7 (Smith)". That takes a pass, so the first finds all the likely rows."""
        wanted = rows if self._places else [*rows, *self._notable_rows()]
        if new := [row for row in wanted if row not in self._places]:
            for row, (place, name) in zip(new, self.table.locate(new, self.namer), strict=True):
                place = place.rpartition(", ")[2] if len(self.table.sources) == 1 else place
                if name and self.namer:
                    place += f" ({f'{self.namer} ' * name.isdigit()}{short(name, 30)})"
                self._places[row] = place
        return [self._places[row] for row in rows]

    def _notable_rows(self) -> list[int]:
        sampled = [int(each.rows[0]) for each in self.sampled_findings if len(each.rows)]
        if cells := self.cells.result:
            sampled += [*(cell.row for cell in cells.log.worst), *cells.doubtful()[:MOST_MAPPED]]
        scan = self.scan.result
        return [*self.positions[sampled].tolist(), *(scan.worst()[0] if scan else ())]

    @cached_property
    def cells(self) -> Attempt[Cells]:
        def check() -> Cells:
            judge = Judge(*fit_model(self.rows, check=True), fitted=True)
            log, records = CellLog(judge.model, LISTED, keeps_rows=True), judge(self.sample)
            log.add(records)
            return Cells(judge, log, records)

        return Attempt.of(check)

    @cached_property
    def scan(self) -> Attempt[Scan]:
        """Every row's verdict, by the model that the check of cells holds, if it has one."""

        def scan() -> Scan:
            cells = self.cells.result
            model: OutlierModel | None = cells.judge.model._outliers if cells else None
            found = Scan(model or OutlierOptions().fit(self.rows), (), True, LISTED)
            for chunk in self.chunks:
                found.add(chunk)
            return found

        return Attempt.of(scan)

    @cached_property
    def findings(self) -> list[Finding]:
        """The outlier test's, counted in every row."""
        return self.scan.result.findings() if self.scan.result else []

    @cached_property
    def sampled_findings(self) -> list[Finding]:
        """The same in the sample, with their rows; and any spellings and duplicates."""
        return self.cells.result.log.findings() if self.cells.result else []

    @property
    def cell_findings(self) -> list[Finding]:
        """Those that only the check of cells gives."""
        kinds = {each.kind for each in self.findings}
        return [each for each in self.sampled_findings if each.kind not in kinds]

    def rows_of(self, finding: Finding) -> Indices:
        """Its rows in the sample."""
        twins = (each for each in self.sampled_findings if _identity(each) == _identity(finding))
        return next(twins, finding).rows

    def may_be_true(self, finding: Finding) -> bool:
        """Whether it names codes or wild cells that the check of cells does not take as errors."""
        if finding.kind not in ("code", "wild cells") or not (cells := self.cells.result):
            return False
        own = cells.records[self.rows_of(finding)]
        suspect = own["probability"] > WRONG
        if finding.kind == "code":
            # Zeros are judged one by one, and may be true unless every one is suspect.
            column = self.table.columns.index(str(finding.columns[0]))
            suspect = (own["reason"] == Reason.REPEATED) | suspect[:, column].all()
        return bool(len(own)) and not suspect.any()

    @cached_property
    def flagged(self) -> Mask:
        """Which rows of the sample the outlier test flags."""
        if not (scan := self.scan.result) or not scan.tally.flagged:
            return np.zeros(self.sample.count, bool)
        return np.asarray(scan.model._judge(self.sample, True, explain=False).outlier)

    @cached_property
    def corrected(self) -> Table:
        """The sample, repaired as by `check` if a finding names an error that it undoes.

        Rows in the wrong unit would otherwise be a cluster, and make their column seem skewed.
        """
        cells = self.cells.result
        if self.ordered or not cells:
            return self.sample
        if not (
            cells.records["probability"][cells.records["reason"] == Reason.REPEATED] > REPAIRED
        ).any():
            return self.sample
        return self._repaired(np.ones(self.sample.count, bool))

    @property
    def is_corrected(self) -> bool:
        return self.corrected is not self.sample

    def _repaired(self, rows: Mask) -> Table:
        cells = self.cells.result
        assert cells
        new, old = cells.judge.replacements(cells.records), self.sample.to_host()
        # A column of whole numbers stays one when it is written.
        values = np.where((old % 1 > 0).any(axis=0), new.values, np.round(new.values))
        return self.sample.with_values(np.where(new.chosen & rows[:, None], values, old))

    @cached_property
    def clustering(self) -> Attempt[Clustering]:
        """As in the command, categories only describe clusters, unless there is nothing else."""
        columns = self.numbers.tolist() or None
        return Attempt.of(lambda: cluster(self.corrected.with_labels(None), columns=columns))

    def drawable(self, wild: Mask, clusters: Mixture | None = None) -> Table:
        """`corrected`, with its gaps filled and the `wild` rows repaired, so that all rows show.

        Any `clusters` fill the gaps, as another model would put a row beside its own cluster.
        """
        if not (cells := self.cells.result):
            return self.corrected
        rows = self.corrected if self.is_corrected or not wild.any() else self._repaired(wild)
        if not self.extents.incomplete:
            return rows
        if clusters:
            values = np.array(rows.to_host())
            own = values[:, self.numbers]
            values[:, self.numbers] = np.where(np.isnan(own), clusters.conditional(own), own)
            return rows.with_values(values)
        new = Filler(cells.judge.model).expected(rows)
        return rows.with_values(np.where(new.chosen, new.values, rows.to_host()))

    def labelled(self, rows: Table) -> Table:
        """Rows of the sample, with its classes as labels and no longer as columns."""
        if self.table.label:
            return rows
        names = split_names([self.label or ""], self.table.sources[0])
        if strangers := [name for name in names if name not in self.table.columns]:
            raise DataError(f"Column {strangers[0]!r} has too many values, or none, to be classes.")
        own = [self.table.columns.index(name) for name in names]
        if len(own) == self.width:
            raise DataError("There is no other column from which to tell the classes.")
        labels = np.array(list(self._class_names(own)), object)
        return rows.select(np.setdiff1d(np.arange(self.width), own)).with_labels(labels)

    def _class_names(self, columns: list[int]) -> Iterator[str | None]:
        levels = [self.sample.schema.levels[column] for column in columns]
        for codes in self.sample.to_host()[:, columns].tolist():
            pairs = zip(levels, codes, strict=True)
            names = [str(own[int(code)]) for own, code in pairs if code < len(own)]
            yield " / ".join(names) if len(names) == len(columns) else None

    @cached_property
    def validation(self) -> Attempt[Validation]:
        options = ClassifierOptions()
        return Attempt.of(lambda: cross_validate(self.labelled(self.corrected), options))

    @property
    def estimator(self) -> str | None:
        """How the rescalings treat missing cells: by default, every observed one counts."""
        return self.missing or ("em" if self.extents.missing[self.numbers].any() else None)

    @property
    def origins(self) -> list[str | float]:
        """Images are often centred on mid-grey."""
        return ["mean", 0.5, 0] if self.table.sources[0].unit == "patch" else ["mean", 0]

    @property
    def is_tall(self) -> bool:
        """Whether the numbers have a full covariance that rows could determine."""
        return 0 < len(self.numbers) < self.sample.count

    @cached_property
    def warping(self) -> Choice:
        return choose_warps(self.measurements) if self.is_tall else Choice(None, 0.0)

    @cached_property
    def warps(self) -> dict[str | int, str]:
        warps = self.warping.warps
        return warps.descriptions(self.measurements.columns) if warps else {}

    @cached_property
    def comparison(self) -> Attempt[Comparison]:
        estimate = estimator_for(PairSums, self.estimator).estimate
        return Attempt.of(
            lambda: Comparison(estimate(self.measurements), self.origins, self.warping)
        )

    @cached_property
    def difference(self) -> Attempt[Difference]:
        return Attempt.of(self.baseline.compare) if self.baseline else Attempt()


def _counts_lines(column: pl.Series, source: Source) -> bool:
    """Whether it is the row number that R and pandas write, which adds nothing to the line's."""
    numbers = column.cast(pl.String).cast(pl.Int64, strict=False).to_numpy()
    is_index = column.name in source.unnamed | {"rownames", "Unnamed: 0", "index"}
    return is_index and bool((np.diff(numbers) == 1).all())


def _identity(finding: Finding) -> str:
    """What a finding says, whichever rows it is counted in."""
    return str(replace(finding, count=0, figures={**finding.figures, "share": 0.0}))


def file_name(path: Path) -> str:
    return "standard input" if str(path) == "-" else path.name
