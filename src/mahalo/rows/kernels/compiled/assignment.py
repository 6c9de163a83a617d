"""The state of a large optimal matching, which a compiled loop advances."""

import numpy as np

from mahalo.rows.arrays import Floats, Indices
from mahalo.rows.kernels.compiled.loop import Loop

# Nothing portable is quick enough to stand in while this is compiled.
_assign = Loop("assignment.assign", waits=True)
_LISTED = 48


class Paths:
    """Distinct `treated` rows and the `controls`, in coordinates whose distance is Euclidean.

    `gated` holds both groups' cells in the columns that have `calipers`, of which the last is the
    distance's own. Each slot has a row, and a penalty for staying empty. `nearest` has the rows'
    first candidates, their distances (infinite if barred), and a bound on all others' distances.
    """

    def __init__(
        self,
        treated: Floats,
        controls: Floats,
        gated: tuple[Floats, Floats],
        calipers: Floats,
        row_of: Indices,
        penalties: Floats,
        nearest: tuple[Indices, Floats, Floats],
    ) -> None:
        count, nodes = len(controls), len(controls) + len(treated)
        parts = (treated, controls.T, gated[0], gated[1].T, calipers)
        self._rows = tuple(np.ascontiguousarray(part, float) for part in parts)
        room = ((0, 0), (0, max(_LISTED - nearest[0].shape[1], 0)))
        candidates = np.ascontiguousarray(np.pad(nearest[0].astype(np.intp), room))
        costs = np.ascontiguousarray(np.pad(nearest[1], room, constant_values=np.inf), float)
        self._lists = candidates, costs, np.array(nearest[2], float)
        self.chosen = np.full(len(row_of), -1, np.intp)
        """Each slot's control, or -1."""
        self._slots = row_of.astype(np.intp), penalties, self.chosen, np.zeros(len(row_of))
        self._controls = np.full(count, -1, np.intp), np.zeros(count)
        # For each control and row: a path's length, its last slot and step, and a heap's parts.
        whole = np.full((4, nodes), -1, np.intp)
        self._search = (np.zeros(nodes), whole[0], np.zeros(nodes), *whole[1:], np.zeros(count))
        self._tally, self._greedy = np.zeros(1, np.intp), False

    @property
    def work(self) -> int:
        """About how many distances have been measured."""
        return int(self._tally[0])

    def settle(self) -> None:
        """Let the pairs so far stand. Each later slot takes the nearest control that is free."""
        owners, prices = self._controls
        prices[owners >= 0], self._greedy = np.inf, True

    def fill(self, slots: Indices) -> None:
        state = (self._rows, self._lists, self._slots, self._controls, self._search, self._tally)
        _assign(np.ascontiguousarray(slots, np.intp), *state, int(self._greedy))
