"""The latest orders that hold a set."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.names import find_codes
from fim_core.itemsets.counting import holds_all
from fim_core.parsing.periods import Period
from fim_core.parsing.times import format_time
from fim_core.query.answer import NO_BASKETS
from fim_core.query.path import QueryPath
from fim_core.query.scan_stats import ScanStats
from fim_core.query.slicer import Slice
from fim_service.history.chunks import read_chunks
from fim_service.history.folder import Folder
from fim_service.history.periods import StoredBaskets, StoredHistory, decoded
from fim_service.history.rotated import ROW_GROUP_BASKETS


def latest_orders(
    history: StoredHistory, path: QueryPath, wanted: Slice, items: Sequence[str], limit: int
) -> tuple[list[dict[str, Any]], str | None]:
    """Return the orders, the last to arrive first, and why some may be missing."""
    slicer, stats = path.slicer(wanted), ScanStats()
    items = items if wanted.level else path.finder.items(items)
    deadline = time.monotonic() + (path.means.seconds or float("inf"))
    orders: list[dict[str, Any]] = []
    for chunk in _backwards(history.baskets, slicer.period):
        chunk = chunk.without(path.ignored)
        in_slice = np.flatnonzero(slicer.rows(chunk, stats))
        shown = slicer.take(chunk.take(in_slice), np.ones(len(in_slice), np.bool_), stats)
        rows = in_slice[holds_all(shown, find_codes(shown.names, items))]
        found = chunk.take(rows[::-1][: limit - len(orders)])
        orders += _describe(path.catalog.labelled(found))
        if len(orders) == limit:
            return orders, None
        if time.monotonic() > deadline:
            return (
                orders,
                "older orders were not searched in time (--query-timeout): set from and to",
            )
    slicer.check(stats)
    why = slicer.why_empty(stats) or "no basket has these items together"
    why = why if path.view.window.baskets else NO_BASKETS
    reasons = None if orders else why, history.why_gone(slicer.period)
    return orders, "; ".join(filter(None, reasons)) or None


def _backwards(stored: StoredBaskets, period: Period) -> Iterator[Baskets]:
    yield from map(decoded, reversed(stored.tail))
    folder, (since, until) = Folder(stored.location), period
    for file in reversed(stored.files):
        for start in reversed(range(file.start, min(file.end, stored.end), ROW_GROUP_BASKETS)):
            end = min(start + ROW_GROUP_BASKETS, stored.end)
            chunks = read_chunks(folder, [file], since=since, until=until, start=start, end=end)
            yield from (baskets for _, baskets, _ in reversed(list(chunks)))


def _describe(baskets: Baskets) -> Iterator[dict[str, Any]]:
    assert baskets.times is not None
    ids = [None] * len(baskets) if baskets.ids is None else baskets.ids.to_pylist()
    values, segments = (
        baskets.value_lists(),
        {n: it.to_list() for n, it in baskets.segments.items()},
    )
    for row, items in enumerate(baskets.to_lists()):
        order = {"id": ids[row], "time": format_time(baskets.times[row]), "items": items}
        if baskets.labels:
            order["labels"] = [baskets.labels.get(item, item) for item in items]
        if values:
            order["values"] = [value and round(value, 6) for value in values[row]]
        yield order | {"segments": {name: it[row] for name, it in segments.items() if it[row]}}
