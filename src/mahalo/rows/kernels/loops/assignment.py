"""The loop of optimal matching: shortest augmenting paths, with no matrix of all distances.

Each control has a price, which only rises. A treated row lists the controls that were cheapest for
it, price included, with a bound below which none of the others can be. A search measures a row
against all controls only when it reaches that bound, so the result is that of the dense problem.
"""

import numpy as np

from mahalo.rows.arrays import Floats, Indices
from mahalo.rows.kernels.loops.simd import kernel, step

# Paths that differ by less than this are equally short.
_TIE = 1e-10
# A node's place in the heap, when it has none.
_UNSEEN, _SETTLED = -1, -2


@kernel
def assign(
    waiting: Indices,
    rows: tuple[Floats, Floats, Floats, Floats, Floats],
    lists: tuple[Indices, Floats, Floats],
    slots: tuple[Indices, Floats, Indices, Floats],
    controls: tuple[Indices, Floats],
    search: tuple[Floats, Indices, Floats, Indices, Indices, Indices, Floats],
    tally: Indices,
    greedy: int,
) -> bool:
    """Fill some `waiting` slots in turn. `Paths` describes the arrays. `tally` counts the work."""
    candidates, costs, bounds = lists
    row_of, penalties, chosen, paid = slots
    owners, prices = controls
    lengths, sources, last_costs, places, heap, touched, values = search
    count = len(prices)
    for root in waiting:
        # The best end so far: a free control, or -1 for leaving the slot `last` empty.
        best, end, last, end_cost = np.inf, -1, root, 0.0
        slot, offset, now, size, seen, dense = root, 0.0, 0.0, 0, 0, False
        while True:
            row = row_of[slot]
            node, offered = count + row, 0
            if dense:
                _measure(rows, row, values)
                tally[0] += count
                offered = count
            else:
                if offset + penalties[slot] < best:
                    best, end, last = offset + penalties[slot], -1, slot
                # A row's other slots, and those of equal rows, have no shorter paths to offer.
                if places[node] == _UNSEEN:
                    touched[seen], sources[node], last_costs[node] = node, slot, offset
                    seen, size = (
                        seen + 1,
                        _push(heap, places, lengths, size, node, offset + bounds[row]),
                    )
                    offered = candidates.shape[1]
                    tally[0] += 4 * offered
            for place in range(offered):
                control = place if dense else candidates[row, place]
                cost = values[place] if dense else costs[row, place]
                length = offset + cost + prices[control]
                if not length < best:
                    continue
                if owners[control] < 0:
                    best, end, last, end_cost = length, control, slot, cost
                elif places[control] == _UNSEEN or (
                    places[control] >= 0 and length < lengths[control]
                ):
                    if places[control] == _UNSEEN:
                        touched[seen], seen = control, seen + 1
                    sources[control], last_costs[control] = slot, cost
                    size = _push(heap, places, lengths, size, control, length)
            if dense:
                _relist(lists, row, values, controls, places, lengths, now)
            if not size or not lengths[heap[0]] < best - _TIE:
                break
            node, size = _pop(heap, places, lengths, size), size - 1
            now, dense = lengths[node], node >= count
            slot = sources[node] if dense else owners[node]
            offset = last_costs[node] if dense else now - paid[slot] - prices[node]
        for node in touched[:seen]:
            if node < count and places[node] == _SETTLED:
                prices[node] += best - lengths[node]
            places[node] = _UNSEEN
        if greedy and end >= 0:
            prices[end] = np.inf
        while True:
            earlier, chosen[last], paid[last] = chosen[last], end, end_cost
            if end >= 0:
                owners[end] = last
            if last == root:
                break
            end, last, end_cost = earlier, sources[earlier], last_costs[earlier]
    return True


@step
def _measure(rows: tuple[Floats, Floats, Floats, Floats, Floats], row: int, out: Floats) -> None:
    """The distance to every control, or infinity beyond a caliper."""
    treated, controls, gated_treated, gated_controls, calipers = rows
    for control in range(len(out)):
        out[control] = 0.0
    for column in range(len(controls)):
        own, cells = treated[row, column], controls[column]
        for control in range(len(out)):
            out[control] += (cells[control] - own) * (cells[control] - own)
    longest = calipers[-1]
    for control in range(len(out)):
        distance = np.sqrt(out[control])
        out[control] = distance if distance <= longest else np.inf
    for column in range(len(gated_controls)):
        own, cells, width = gated_treated[row, column], gated_controls[column], calipers[column]
        for control in range(len(out)):
            out[control] = out[control] if abs(cells[control] - own) <= width else np.inf


@step
def _relist(
    lists: tuple[Indices, Floats, Floats],
    row: int,
    distances: Floats,
    controls: tuple[Indices, Floats],
    places: Indices,
    lengths: Floats,
    now: float,
) -> None:
    """List the cheapest controls, at the prices that this search will leave at the least."""
    candidates, totals, (owners, prices) = lists[0][row], lists[1][row], controls
    # The old candidates show that enough controls cost no more than this.
    highest = 0.0
    for place in range(len(totals)):
        control = candidates[place]
        rise = now - lengths[control] if places[control] == _SETTLED else 0.0
        highest = max(highest, totals[place] + prices[control] + rise + _TIE)
        candidates[place], totals[place] = 0, np.inf
    for control in range(len(prices)):
        total = distances[control] + prices[control]
        if not total < highest:
            continue
        total += now - lengths[control] if places[control] == _SETTLED else 0.0
        total += _TIE / 4 if owners[control] >= 0 else 0.0  # Of equals, a free one ends a search.
        if total < highest:
            place = len(totals) - 1
            while place and totals[place - 1] > total:
                candidates[place], totals[place] = candidates[place - 1], totals[place - 1]
                place -= 1
            candidates[place], totals[place] = control, total
            highest = min(highest, totals[-1])
    lists[2][row] = highest - _TIE / 4
    for place in range(len(totals)):
        if totals[place] < np.inf:
            totals[place] = distances[candidates[place]]


@step
def _push(heap: Indices, places: Indices, keys: Floats, size: int, node: int, key: float) -> int:
    """Add a node to a binary heap, or lower its key. Return the heap's size."""
    place, keys[node] = places[node], key
    if place < 0:
        place, size = size, size + 1
    while place and keys[heap[(place - 1) // 2]] > key:
        heap[place] = heap[(place - 1) // 2]
        places[heap[place]], place = place, (place - 1) // 2
    heap[place], places[node] = node, place
    return size


@step
def _pop(heap: Indices, places: Indices, keys: Floats, size: int) -> int:
    top, node, place, size = heap[0], heap[size - 1], 0, size - 1
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size and keys[heap[child + 1]] < keys[heap[child]]:
            child += 1
        if not keys[heap[child]] < keys[node]:
            break
        heap[place] = heap[child]
        places[heap[place]], place = place, child
    heap[place], places[node] = node, place
    places[top] = _SETTLED
    return int(top)
