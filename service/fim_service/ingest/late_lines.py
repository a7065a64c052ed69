"""Change events that come after their order has closed, and correct the stored basket."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import msgspec
import numpy as np

from fim_core.baskets.arrow import as_arrow, string_array, with_nulls
from fim_core.baskets.baskets import Baskets
from fim_core.io.messages.batch import Line
from fim_core.io.messages.groups import JoinedOrder, join_lines, to_baskets
from fim_core.io.segments import SegmentNames
from fim_core.io.stores import store_of, stores_of
from fim_core.limits import MAX_BASKET_ITEMS, MAX_GROUP_LINES
from fim_core.native.arrays import Int64s
from fim_service.ingest.order_keys import Keys, number_hashes
from fim_service.ingest.stored_orders import ANY_TIME, Candidates
from fim_service.ingest.versions import differ
from fim_service.store.chunk import NO_CHUNK, Chunk


class _SourceLine(NamedTuple):
    row: str | None
    item: str
    quantity: float | None
    value: float | None
    attributes: tuple[str, ...]

    def as_line(self) -> Line:
        return Line(group="", time=0, **self._asdict())


_decode = msgspec.json.Decoder(list[_SourceLine]).decode


def with_source_lines(baskets: Baskets, orders: Sequence[JoinedOrder]) -> Baskets:
    """Keep the rows of the orders that a later event may name."""
    if not any(line.can_correct for order in orders for line in order.lines):
        return baskets
    rows = (
        [(it.row, it.item, it.quantity, it.value, it.attributes) for it in o.lines] for o in orders
    )
    return replace(
        baskets, source_lines=string_array(msgspec.json.encode(it).decode() for it in rows)
    )


def keys_of_lines(lines: Sequence[Line]) -> tuple[Keys, Int64s]:
    """Return what `StoredOrders.find` needs."""
    hashes = number_hashes(string_array(line.group for line in lines))
    return Keys(hashes, np.arange(len(lines))), np.full(len(lines), ANY_TIME)


class Corrections(NamedTuple):
    versions: Chunk = NO_CHUNK
    changed: int = 0
    """How many of them differ in more than their rows."""
    unplaced: Sequence[int] = ()
    """The lines that no stored order takes."""


def correct(
    lines: Sequence[Line], found: Candidates, are_visits: bool, names: SegmentNames
) -> Corrections:
    _, firsts, which = np.unique(found.stored.numbers, return_index=True, return_inverse=True)
    stored = found.stored.take(firsts)
    before, stores = _lines_of(stored), stores_of(stored.baskets).to_list()
    ids = [] if stored.baskets.ids is None else stored.baskets.ids.to_pylist()
    candidates: defaultdict[int, list[int]] = defaultdict(list)
    events: defaultdict[int, list[Line]] = defaultdict(list)
    unplaced = []
    for row, order in zip(found.rows.tolist(), which.tolist(), strict=True):
        line, store = lines[row], store_of(lines[row].segments)
        is_named = are_visits or ids[order] == line.group
        if is_named and (not store or stores[order] in (None, store)):
            candidates[row].append(order)
    for row, line in enumerate(lines):
        holding = [it for it in candidates[row] if any(old.row == line.row for old in before[it])]
        if are_visits and not line.removes and row and line.op == "u":  # It follows its removal.
            holding = [it for it in candidates[row] if events.get(it, [None])[-1] is lines[row - 1]]
        choices = holding if holding or are_visits else candidates[row]
        if choices and len(before[choices[-1]]) + len(events[choices[-1]]) < MAX_GROUP_LINES:
            events[choices[-1]].append(line)
        else:
            unplaced.append(row)
    orders = {at: _corrected(before[at], its) for at, its in events.items() if its}
    orders = {at: it for at, it in orders.items() if len(it.items) <= MAX_BASKET_ITEMS}
    if not orders:
        return Corrections(unplaced=unplaced)
    stored, joined = stored.take(np.array(list(orders))), list(orders.values())
    own = with_source_lines(to_baskets(joined, names), joined)
    kept = {
        name: getattr(stored.baskets, name) for name in ("times", "ids", "segments", "customers")
    }
    versions = Chunk(stored.numbers, replace(own, **kept), stored.provenance)
    is_changed = differ(versions, stored)
    has_other_rows = np.array([_rows(it.lines) != _rows(before[at]) for at, it in orders.items()])
    return Corrections(versions.take(is_changed | has_other_rows), int(is_changed.sum()), unplaced)


def _rows(lines: Sequence[Line]) -> set[str | None]:
    return {line.row for line in lines}


def _corrected(before: list[Line], events: list[Line]) -> JoinedOrder:
    # Without its rows, a line that is read again could not be told from a second one.
    unnamed = {line.item for line in before if line.row is None}
    events = [line for line in events if line.is_change or line.item not in unnamed]
    return join_lines([*before, *events]) or JoinedOrder([], time=0)


def _lines_of(stored: Chunk) -> list[list[Line]]:
    """A basket that no events made has one line for each item."""
    baskets, found = stored.baskets, []
    items = baskets.names.take(as_arrow(baskets.codes)).to_pylist()
    quantities, values = (
        [None] * len(items) if it is None else with_nulls(it, np.isnan(it)).to_pylist()
        for it in (baskets.quantities, baskets.values)
    )
    texts = (
        [None] * len(stored) if baskets.source_lines is None else baskets.source_lines.to_pylist()
    )
    for text, (start, stop) in zip(texts, pairwise(baskets.offsets.tolist()), strict=True):
        if text:
            rows = _decode(text)
        else:
            places = range(start, stop)
            rows = [_SourceLine(None, items[at], quantities[at], values[at], ()) for at in places]
        found.append([row.as_line() for row in rows])
    return found
