"""When a file's rows were recorded, by its time column if it has one."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from mahalo.errors import warn
from mahalo.files.layout.columns import DATES
from mahalo.files.read.table import InputTable
from mahalo.files.spelling import as_text
from mahalo.rows.labels import group_rows
from mahalo.tasks.outliers import Episode, OutlierModel

_TIME_NAME = re.compile(r"(?i)^t$|(\b|_)(time|year|month|week|day|hour|minute|second)s?(\b|_)")


class Times:
    """The first column of dates or times that the model does not measure.

    Failing that, it is one that is named as a time, or else the identifier.
    """

    def __init__(self, table: InputTable, model: OutlierModel) -> None:
        names = model.columns or table.columns
        used = {names[index] for test in model._tests.values() for index in test.used}
        clocks = [name for name in table.measured if name in table.columns and name not in used]
        others = [name for name in table.left_out if name not in table.labels]
        dates = [name for name in others if table.left_out[name] == DATES]
        choices = [*dates, *filter(_TIME_NAME.search, clocks + others), *clocks]
        self.column, self._table = next(iter(choices), table.identifier), table

    def of(self, rows: Sequence[int]) -> list[tuple[str, str | None]]:
        """For rows of the whole table, each one's place ("a.csv, line 7") and its time."""
        table, wanted, found = self._table, np.unique(np.array(rows, int)), {}
        for batch in table if len(wanted) else ():
            here = wanted[(wanted >= batch.start) & (wanted < batch.start + len(batch.values))]
            here -= batch.start
            times: Sequence[str | None] = [None] * len(here)
            if self.column in table.columns:
                times = [f"{t:.15g}" for t in batch.values[here, table.columns.index(self.column)]]
            elif self.column:
                times = batch.text(self.column)[here].tolist()
            for at, time in zip(here.tolist(), times, strict=True):
                found[batch.start + at] = (batch.where(at), time)
        return [found[row] for row in rows]

    def dated(self, episodes: list[Episode]) -> list[dict[str, object]]:
        """Each episode's fields, with the place where it starts, and its first and last times."""
        ends = self.of([row for one in episodes for row in (one.start, one.end)])
        return [
            {**one._asdict(), "place": place, "start_time": start, "end_time": end}
            for one, (place, start), (_, end) in zip(episodes, ends[::2], ends[1::2], strict=True)
        ]

    def tabulate(self, episodes: list[Episode]) -> tuple[list[str], list[list[object]]]:
        """A header, and a line for each episode."""
        titles = {"place": "where"}
        titles |= {"start_time": f"from {self.column}", "end_time": "to"} if self.column else {}
        titles |= {"group": "group"} if episodes[0].group is not None else {}
        titles |= {"length": "rows", "flagged": "flagged", "peak": "peak", "columns": "drivers"}
        lines = [
            fields | {"peak": f"{one.peak:.3g}", "columns": ", ".join(map(str, one.columns))}
            for one, fields in zip(episodes, self.dated(episodes), strict=True)
        ]
        return list(titles.values()), [[line[key] for key in titles] for line in lines]

    def check_order(self) -> None:
        """Warn if the days run backwards, where they are written year first and so leave no doubt.

        Hours are not compared, as clocks are put back each autumn.
        """
        table, column = self._table, self.column
        if column is None or table.left_out.get(column) != DATES:
            return
        latest: dict[object, pl.Series] = {}
        for batch in table:
            stamps = as_text(batch.others[column]).str.extract(r"^\s*(\d{4}-\d\d-\d\d)")
            labels = batch.joined_text(table.labels) if table.labels else np.zeros(len(stamps), int)
            for label, rows in group_rows(labels):
                days = pl.concat([latest.get(label, stamps.clear(1)), stamps.gather(rows)])
                days = days.fill_null(strategy="forward")
                if len(back := (days.tail(-1) < days.head(-1)).arg_true()):
                    warn(
                        f"{batch.where(rows[back[0]])}: column {column!r} goes back in time. Rows "
                        "are taken in the order given, so sort them, and the files, oldest first."
                    )
                    return
                latest[label] = days.tail(1)
