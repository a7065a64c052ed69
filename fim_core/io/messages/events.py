"""Messages that are one line of an order each, such as Debezium's change events."""

import re
from collections.abc import Sequence
from itertools import repeat
from typing import Any, TypeAlias

import msgspec
import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_hexdigest

from fim_core.baskets.arrow import as_arrow, with_nulls
from fim_core.baskets.baskets import Baskets
from fim_core.io.cells import text_sizes, trimmed
from fim_core.io.messages.batch import (
    DIGEST,
    OTHER_EVENTS,
    REMOVALS,
    TOMBSTONES,
    WHERE,
    Batch,
    Line,
    whole_message,
)
from fim_core.io.messages.connect import read_days, read_decimals
from fim_core.io.messages.mapping import Mapped, MessageMapping
from fim_core.io.messages.parsing import Messages, as_column, parse_messages, projection
from fim_core.io.options import MessageOptions
from fim_core.io.runs import order_ids
from fim_core.io.stores import store_segments
from fim_core.limits import MAX_ITEM_BYTES
from fim_core.native.arrays import Floats, Int64s
from fim_core.parsing.paths import JsonPath, kind_of

_ROW = re.compile(r"(?:payload\.)?after\.")
_DAY_NAME = re.compile(r"(?i)date$|day$|_on$")
_OPS = ("c", "r", "u", "d")
_NOT_LOGGED = (
    "a delete does not say its order and item. Have the database log whole rows (in Postgres, "
    "REPLICA IDENTITY FULL)"
)
_LinesByRow: TypeAlias = dict[int, list[Line]]


class LineEvents:
    """Reads messages by options that have `group_by`. `join_lines` makes the baskets.

    Where the items are under `after`, the messages are change events: a delete takes its line
    back, an update replaces it, and a row that comes again, as in a new snapshot, counts once.
    """

    def __init__(self, options: MessageOptions) -> None:
        items = JsonPath.parse(options.items_path or "items").text
        self._row = _ROW.match(items)
        envelope = "payload." if items.startswith("payload.") else ""
        # Debezium's transform that flattens events marks them with these fields.
        self._flat = [JsonPath.parse(envelope + it) for it in ("__op", "__deleted")]
        self._op, *self._sides = (JsonPath.parse(envelope + it) for it in ("op", "before", "after"))
        self._decode_sides = projection(self._sides, msgspec.Raw)
        self.mapping = MessageMapping(options, [self._op, *self._flat])
        if self._row:
            self._before, self._after = (
                MessageMapping(_to_find_row(options, self._row[0], f"{side.text}."))
                for side in self._sides
            )

    def read(self, messages: Messages, times: Int64s) -> Batch:
        messages.drop(np.array([record is None for record in messages.records]), TOMBSTONES)
        read = self._changes if self._row else self._flat_changes
        found, mapped = read(messages, times)
        rows = sorted(found)
        return Batch(
            lines=[line for row in rows for line in found[row]],
            line_rows=np.repeat(np.array(rows, np.int64), [len(found[row]) for row in rows]),
            misses=[miss for miss in messages.in_order() if not found.get(miss.row)],
            tally=messages.tally,
            values_seen=mapped.values_seen,
            currencies=mapped.rows.currencies,
        )

    def _flat_changes(self, messages: Messages, times: Int64s) -> tuple[_LinesByRow, Mapped]:
        ops, deleted = map(messages.values, self._flat)
        _read_encoded(self.mapping, messages, are_events=any(ops) or any(deleted))
        found, mapped = _lines(self.mapping, messages, times)
        for row, lines in found.items():
            if ops[row] == "d" or deleted[row] in (True, "true"):
                if not _is_logged(lines):
                    messages.reject(row, _NOT_LOGGED)
                    lines = []
                found[row] = _changed(lines, removes=True, op="d")
                messages.tally[REMOVALS] += len(lines)
            elif ops[row] == "u":
                found[row] = _updated(lines, lines)
            elif ops[row] in _OPS:
                found[row] = _changed(lines, op=ops[row])
        return found, mapped

    def _changes(self, messages: Messages, times: Int64s) -> tuple[_LinesByRow, Mapped]:
        ops = messages.values(self._op)
        messages.drop(np.array([op not in (None, *_OPS) for op in ops]), OTHER_EVENTS)
        sides = parse_messages(messages.raws, self._decode_sides)
        before, after = (list(map(_digest, sides.values(side))) for side in self._sides)
        deletes = messages.standing(np.array([op == "d" for op in ops]))
        messages.stands[deletes] = False
        _read_encoded(self.mapping, messages, are_events=True)
        found, mapped = _lines(self.mapping, messages, times, after)
        # A row that is left out holds its place, so that its delete takes no other.
        left_out = [row for row, it in messages.misses.items() if it.reason == WHERE and after[row]]
        for row, lines in _logged(self._after, messages, left_out, times, after).items():
            found[row] = _changed(lines, quantity=0.0)
        # Unless the database logs whole rows, only the new one says what is replaced.
        updates = [row for row in found if ops[row] == "u"]
        old = _logged(self._before, messages, [*updates, *deletes], times, before)
        for row, lines in found.items():
            if ops[row] == "u":
                found[row] = _updated(old.get(row) or lines, lines)
            else:
                for line in lines:
                    line.op = ops[row] or "c"
        messages.stands[deletes] = True
        for row in deletes:
            if row not in old:
                let_count = f"`where={self._op.text + '!=d'!r}`"
                messages.reject(row, f"{_NOT_LOGGED}, or let deleted lines count with {let_count}")
            found[row] = _changed(old.get(row, []), removes=True, op="d")
            messages.tally[REMOVALS] += bool(found[row])
        messages.drop(np.array([found.get(row) == [] for row in range(len(ops))]), WHERE)
        return found, mapped


def _read_encoded(mapping: MessageMapping, messages: Messages, are_events: bool) -> None:
    read_decimals(messages, mapping.paths, mapping.amounts)
    # Other messages may count their seconds from 0.
    if are_events or _DAY_NAME.search(mapping.time_path.text):
        read_days(messages, mapping.time_path)


def _lines(
    mapping: MessageMapping, messages: Messages, times: Int64s, digests: Sequence[str | None] = ()
) -> tuple[_LinesByRow, Mapped]:
    """Return the lines of each message that stands. `digests` name the rows that have no id."""
    mapped = mapping.read(messages, times, keeps_returns=True)
    shared = _shared_fields(mapping, messages, mapped.orders, digests)
    items, labels = mapped.lines.items, mapped.orders.labels
    owners = np.repeat(np.arange(len(shared)), np.diff(mapped.starts))
    counts = (mapped.rows.kept | mapped.lines.is_return) & messages.stands.take(owners)
    rows = np.flatnonzero(counts & (items.sizes > 0))
    items = items.take(rows)
    names = items.names.take(as_arrow(items.codes)).to_pylist()
    quantities = _numbers(None if mapping.options.keep_returns else items.quantities, len(names))
    found: _LinesByRow = {row: [] for row in messages.standing(messages.stands)}
    columns = owners.take(rows).tolist(), names, quantities, _numbers(items.values, len(names))
    for row, name, quantity, value in zip(*columns, strict=True):
        group, time, rest = shared[row]
        line = Line(group, name, time, quantity, value, labels.get(name), *rest)
        if line.row and found[row]:  # The message has a list of items.
            line.row += f"#{len(found[row])}"
        found[row].append(line)
    for row, lines in found.items():
        if not lines:  # It still keeps its group open.
            group, time, rest = shared[row]
            lines.append(Line(group, "", time, None, None, None, *rest))
    return found, mapped


def _shared_fields(
    mapping: MessageMapping, messages: Messages, orders: Baskets, digests: Sequence[str | None]
) -> list[tuple[str, int, tuple[Any, ...]]]:
    """Return each message's group and time, and the fields of `Line` from `segments` on."""
    assert orders.times is not None
    nothing: list[Any] = [None] * len(orders)
    rows, segments = digests or nothing, nothing
    # A field called `id` may well be the order's, so only `id_path` names a line.
    if orders.ids is not None and mapping.options.id_path not in (None, *mapping.options.group_by):
        rows = [named or row for named, row in zip(orders.ids.to_pylist(), rows, strict=True)]
    if orders.segments:
        texts = zip(*(segment.to_list() for segment in orders.segments.values()), strict=True)
        segments = [dict(zip(orders.segments, its, strict=True)) for its in texts]
    attributes = map(tuple, orders.to_lists()) if len(orders.codes) else repeat(())
    customers = nothing if orders.customers is None else orders.customers.to_pylist()
    rest = zip(segments, attributes, rows, repeat(False), customers, strict=False)
    return list(
        zip(_groups(mapping, messages).to_pylist(), orders.times.tolist(), rest, strict=True)
    )


def _groups(mapping: MessageMapping, messages: Messages) -> pa.StringArray:
    keys = []
    for path in mapping.keys:
        cells = messages.values(path)
        keys.append(key := trimmed(as_column(cells, odd=None), path.text))
        for row in messages.standing(text_sizes(key) == 0):
            kind = "empty" if type(cells[row]) is str else kind_of(cells[row])
            why = path.why_missing(whole_message(messages.raws[row])) or f"it is {kind}"
            messages.reject(row, f"no order at {path}: {why}")
    groups = order_ids(keys)
    for row in messages.standing(text_sizes(groups) > MAX_ITEM_BYTES):
        limit = f"the limit of {MAX_ITEM_BYTES:,} bytes"
        messages.reject(row, f"the order (`group_by=`) is longer than {limit}")
    return groups


def _numbers(numbers: Floats | None, size: int) -> list[float | None]:
    if numbers is None:
        return [None] * size
    return list(with_nulls(numbers, np.isnan(numbers)).to_pylist())


def _logged(
    mapping: MessageMapping,
    messages: Messages,
    rows: list[int],
    times: Int64s,
    digests: list[str | None],
) -> _LinesByRow:
    """Return the lines on one side of these events, if it says them, or none if `where` fails."""
    if not rows:
        return {}
    side = mapping.parse([messages.raws[row] for row in rows])
    _read_encoded(mapping, side, are_events=True)
    found, _ = _lines(mapping, side, times[rows], [digests[row] for row in rows])
    logged: _LinesByRow = {rows[at]: [] for at, miss in side.misses.items() if not miss.is_rejected}
    return logged | {rows[at]: lines for at, lines in found.items() if _is_logged(lines)}


def _is_logged(lines: list[Line]) -> bool:
    """Postgres gives a column that it did not log as null, 0 or empty. A line's id will do."""
    return all(
        line.item not in ("", "0") or (line.is_named and line.group != "0") for line in lines
    )


def _updated(old: list[Line], new: list[Line]) -> list[Line]:
    return [*_changed(old, removes=True, op="u"), *_changed(new, op="u")]


def _changed(lines: list[Line], **changes: Any) -> list[Line]:
    return [msgspec.structs.replace(line, **changes) for line in lines]


def _digest(row: msgspec.Raw | None) -> str | None:
    return None if not row or (text := bytes(row)) == b"null" else DIGEST + xxh3_64_hexdigest(text)


def _to_find_row(options: MessageOptions, after: str, side: str) -> MessageOptions:
    """Return the options that tell which line one side of an event is, whatever else it holds."""

    def moved(path: str) -> str:
        text = JsonPath.parse(path).text
        return side + text.removeprefix(after) if text.startswith(after) else text

    segments = {name: path.text for name, path in options.paths("segment_path")}
    return MessageOptions(
        items_path=moved(options.items_path or ""),
        id_path=options.id_path and moved(options.id_path),
        time_path=options.time_path and moved(options.time_path),
        segment_path=tuple(
            f"{name}={moved(segments[name])}" for name in store_segments(tuple(segments))
        ),
        customer_path=options.customer_path and moved(options.customer_path),
        timezone=options.timezone,
        day_first=options.day_first,
        group_by=tuple(map(moved, options.group_by)),
        where=tuple(
            str(each)
            for each in options.conditions
            if not JsonPath.parse(each.column, "where").text.startswith(after)
        ),
    )
