"""What is known of a table's columns and cells, once they are fitted."""

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Self

import numpy as np

from mahalo.model.cells.faults import Faults
from mahalo.rows import Rows, Table, threads
from mahalo.rows.arrays import AnyArray, Floats, Indices
from mahalo.rows.schema import Schema
from mahalo.rows.sources.categories import as_rows_like
from mahalo.rows.types import Data
from mahalo.sketch import Profile
from mahalo.tasks.cells.spellings import intended
from mahalo.tasks.outliers import OutlierModel

# Smaller blocks fit the cache better, but their threads would wait for the interpreter.
_BLOCK_CELLS = 1 << 17


class FittedCells:
    """The parts of a `CellModel`."""

    def __init__(
        self,
        columns: tuple[str, ...] | None,
        schema: Schema,
        profile: Profile,
        usual: Floats,
        counts: Floats,
        used: tuple[Indices, ...],
        faults: tuple[Faults, ...],
        outliers: OutlierModel | None,
        checks: bool,
    ) -> None:
        # Each of the `faults` judges some `used` columns. Any other is empty, or nearly always has
        # its `usual` value. `counts` are those of each category's levels in turn. `checks` is the
        # job that it was fitted for.
        self._checks = checks
        self.columns, self._schema, self._profile, self._usual = columns, schema, profile, usual
        self._counts, self._used, self._faults, self._outliers = counts, used, faults, outliers

    @property
    def _width(self) -> int:
        return len(self._usual)

    @property
    def _names(self) -> tuple[str | int, ...]:
        return self.columns or tuple(range(self._width))

    def _rows(self, X: Data) -> Rows:
        return as_rows_like(X, self.columns, self._width, self._schema)

    def _with_levels(self, schema: Schema) -> Self:
        """The same model, for rows whose categories have further levels after its own."""
        model = copy.copy(self)
        model._schema, sizes = schema, {j: len(levels) for j, levels in schema.levels.items()}
        counts = (np.pad(own, (0, sizes[j] - len(own))) for j, own in self._level_counts.items())
        model._counts, model._known = np.concatenate([[], *counts]), self._known
        for name in ("_level_counts", "_intended"):
            vars(model).pop(name, None)
        return model

    @cached_property
    def _known(self) -> Schema:
        """The levels that the fitted table had."""
        return self._schema

    @cached_property
    def _level_counts(self) -> dict[int, Floats]:
        columns = self._schema.categories.tolist()
        ends = np.cumsum([len(self._schema.levels[column]) for column in columns], dtype=np.intp)
        return dict(zip(columns, np.split(self._counts, ends), strict=False))

    @cached_property
    def _intended(self) -> dict[int, Indices]:
        """For each category with a misspelt level, the code that each of its codes was meant as."""
        levels, counts = self._schema.levels, self._level_counts
        meant = {j: np.append(intended(levels[j], own), len(own)) for j, own in counts.items()}
        return {j: own for j, own in meant.items() if (own != np.arange(len(own))).any()}

    @property
    def _agreement(self) -> float:
        """The chance that two rows are equal, if the columns were independent."""
        quantiles, chance = self._profile.quantiles, 1.0
        for column, levels in enumerate(self._profile.levels.tolist()):
            counts = np.unique(quantiles[:, column], return_counts=True)[1] - 1
            seen = 1 - self._profile.missing[column]
            chance *= seen**2 * max(counts @ counts / 1e4, 1 / levels) + (1 - seen) ** 2
        return chance

    def _respelt(self, values: Floats) -> Floats:
        """Correct these rows' misspelt levels, in place."""
        for column, meant in self._intended.items():
            rows = ~np.isnan(values[:, column])
            values[rows, column] = meant[values[rows, column].astype(np.intp)]
        return values


def by_blocks(table: Table, fill: Callable[[Table, AnyArray], None], out: AnyArray) -> AnyArray:
    def of_span(span: slice) -> None:
        with np.errstate(all="ignore"):
            fill(table.block(span), out[span])

    table.refuse_infinity()
    workers = threads.thread_count() if table.count * table.width > _BLOCK_CELLS // 4 else 1
    spans = threads.balanced_spans(table.count, _BLOCK_CELLS // table.width, workers)
    threads.run(of_span, spans)
    return out
