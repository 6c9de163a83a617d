"""The methods' results that several parts share, each computed once."""

from collections.abc import Iterable
from functools import cached_property

from mahalo.files.read.table import InputTable
from mahalo.model.mixture import Mixture
from mahalo.report.page import Attempt
from mahalo.report.separation import is_plain
from mahalo.rows import Table, as_rows
from mahalo.rows.sampling import Sample
from mahalo.tasks.classify import ClassifierOptions
from mahalo.tasks.classify.validation import Validation, cross_validate
from mahalo.tasks.cluster import Clustering, cluster
from mahalo.tasks.outliers import Outliers, outliers

MOST_ROWS, MOST_CELLS = 100_000, 1 << 22


class Study:
    """`chunks` are the rows of `table`, with their labels, and can be read any number of times."""

    def __init__(
        self, table: InputTable, chunks: Iterable[Table], missing: str | None, ordered: bool = False
    ) -> None:
        self.ordered = ordered
        self.table, self.chunks, self.missing = table, chunks, missing
        self.label = table.label
        self.width = len(table.columns)
        size = max(min(MOST_ROWS, MOST_CELLS // self.width), 200)
        sample = Sample.of(as_rows(chunks), size)
        self.rows = Table(sample.values.astype(table.dtype, copy=False), table.columns)
        self.labelled = self.rows.with_labels(sample.labels)
        self.is_whole = sample.total <= size
        # EM estimates one plain Gaussian. Where there are several, it is all complete rows or none.
        self.drop = missing and "drop"

    @property
    def title(self) -> str:
        first, *others = self.table.paths
        name = "standard input" if str(first) == "-" else first.name
        return name + f" and {len(others):,} more" * bool(others)

    @property
    def sampling(self) -> str:
        """A sentence if the rows in memory are not all of them."""
        return (
            f"This uses an even sample of {self.rows.count:,} of the {self.table.rows:,} rows; "
            "the command below uses all."
        ) * (not self.is_whole)

    @property
    def has_plain_classes(self) -> bool:
        return self.label is not None and (self.grouping or [None])[0] == "classes"

    @cached_property
    def clustering(self) -> Attempt[Clustering]:
        return Attempt.of(lambda: cluster(self.rows))

    @cached_property
    def validation(self) -> Attempt[Validation]:
        return Attempt.of(
            lambda: cross_validate(self.labelled, ClassifierOptions(missing=self.drop))
        )

    @cached_property
    def one_gaussian(self) -> Attempt[Outliers]:
        """The sample's distances from the textbook robust fit."""
        return Attempt.of(lambda: outliers(self.rows, adapt=False, missing=self.missing))

    @cached_property
    def grouping(self) -> tuple[str, Mixture] | None:
        """The "classes" or else the "clusters", if the rows are plainly several groups."""
        validation = self.validation.result if self.label else None
        if validation and is_plain(validation.model):
            return "classes", validation.model
        clustering = self.clustering.result
        if clustering and is_plain(clustering.model):
            return "clusters", clustering.model
        return None
