"""Carry a state from each part of some rows to the next."""

from collections.abc import Callable
from typing import Generic, TypeVar

from mahalo.rows import Rows, Table, add
from mahalo.rows.sources.stream import Stream

State = TypeVar("State")
Step = TypeVar("Step")


class Walk(Generic[State, Step]):
    """For one pass over `rows`. `step` sums up a part by itself, and `after` applies that.

    Dask takes its partitions in any order, so there a pass beforehand finds each one's state.
    `state` ends as that after the last row.
    """

    def __init__(
        self,
        rows: Rows,
        state: State,
        step: Callable[[Table], Step],
        after: Callable[[State, Step], State],
    ) -> None:
        self.state, self._step, self._after = state, step, after
        self._known: dict[int, State] | None = None
        if not isinstance(rows, Table | Stream):
            self._known = {}
            for start, own in rows.reduce(self._numbered_step, add, numbered=True):
                self._known[start], self.state = self.state, after(self.state, own)

    def before(self, table: Table) -> State:
        if self._known is not None:
            return self._known.get(table.start, self.state)
        state, self.state = self.state, self._after(self.state, self._step(table))
        return state

    def _numbered_step(self, table: Table) -> list[tuple[int, Step]]:
        return [(table.start, self._step(table))] if table.count else []
