"""Decodes messages that are one line of an order each, such as Debezium's change events."""

import re
from collections import Counter
from dataclasses import fields as fields_of
from typing import Any

import msgspec
from xxhash import xxh3_64_hexdigest

from fim_core.errors import InputError
from fim_core.limits import MAX_ITEM_BYTES, MAX_MESSAGE_BYTES
from fim_core.messages.decoding import (
    SURELY_SHORT,
    UNDECODABLE,
    Decoder,
    check_lengths,
    refusal,
    too_large,
)
from fim_core.messages.fields import Field, text_of
from fim_core.messages.groups import Line
from fim_core.messages.mapping import RETURNED_LINES, WHERE, Mapping, quantity_of
from fim_core.messages.nesting import TOO_DEEP, is_too_deep
from fim_core.messages.options import MessageOptions
from fim_core.messages.paths import Path, Projection, kind_of
from fim_core.parsing.spelling import item_name
from fim_core.parsing.times import parse_time

TOMBSTONES, REMOVALS, OTHER_EVENTS = "tombstones", "removals", "other_events"
"""The tally's keys for null messages, deletes, and change events about no row."""

_NULL_BYTES = len(b" null\r\n")
_ROW = re.compile(r"(payload\.)?after\.")
_CREATE, _READ, _UPDATE, _DELETE = b'"c"', b'"r"', b'"u"', b'"d"'


class _Reading:
    """Finds lines by one set of paths."""

    def __init__(self, options: MessageOptions, tally: Counter[str]) -> None:
        self._keys = [Field(text, "group_by") for text in options.group_by]
        quantity = None if options.keep_returns else options.quantity_path
        self._quantity = Field(quantity, "quantity_path") if quantity else None
        # A field called `id` may well be the order's, so only `id_path` names a line.
        self._has_row = options.id_path not in (None, *options.group_by)
        self._zone = options.zone
        fields = [*self._keys, *filter(None, [self._quantity])]
        # `options` may be the service's settings, of which only a part is about messages.
        plain = {each.name: getattr(options, each.name) for each in fields_of(MessageOptions)}
        self.mapping = Mapping(MessageOptions.of(plain | {"keep_returns": True}), tally, fields)
        for key in self._keys:
            if key.is_list:
                raise InputError("`group_by=` must lead to one value, so it cannot have []")

    def lines(self, raw: bytes, time: int, row: str | None) -> list[Line] | str:
        """Return a line for each item, or the tally's key for dropping the message."""
        values = self.mapping.values(raw)
        if isinstance(found := self.mapping.read(values, raw), str):
            return found
        items, named, when, labels, attributes, (size, keep) = found
        group = self._group(values, raw)
        time = time if when is None else parse_time(when, self._zone)
        row = (self._has_row and text_of(named)) or row
        segments = paid = None
        if self.mapping.has_details:
            segments, paid = self.mapping.details(values, (size, keep))
        if attributes or len(raw) > MAX_ITEM_BYTES:
            check_lengths("an item", [*items, *attributes])
        lines, attributes = [], tuple(attributes)
        for item in items:
            name = str(item) if type(item) is int else item_name(item)
            lines.append(Line(group, name, time, None, None, None, segments, attributes, row))
        if not (self._quantity or paid or labels):
            return lines
        quantities = self._quantity and self.mapping.beside(size, self._quantity, values)
        if quantities and keep:
            quantities = [each for each, is_kept in zip(quantities, keep, strict=True) if is_kept]
        for at, line in enumerate(lines):
            if quantities:
                line.quantity = quantity_of(quantities[at])
            if paid and paid[at] == paid[at]:
                line.value = paid[at]
            if labels and type(label := labels.get(items[at])) in (str, int):
                line.label = str(label)
        return lines

    def _group(self, values: list[Any], raw: bytes) -> str:
        texts = []
        for key in self._keys:
            value = values[key.at]
            if type(value) is int:
                text = str(value)
            elif type(value) not in (str, float) or not (text := text_of(value)):
                kind = "empty" if type(value) is str else kind_of(value)
                why = key.path.why_missing(msgspec.json.decode(raw)) or f"it is {kind}"
                raise InputError(f"no order at {key.path.text} (`group_by=`): {why}")
            texts.append(text)
        if len(texts) > 1:  # As a table's several basket columns are written.
            texts = ["|".join(re.sub(r"([|\\])", r"\\\1", text) for text in texts)]
        if len(texts[0]) > SURELY_SHORT:
            check_lengths("the order (`group_by=`)", texts)
        return texts[0]


class LineDecoder(Decoder[list[Line]]):
    """Reads messages by `options`, which have `group_by`. `join_lines` makes the baskets.

    Where the items are under `after`, the messages are change events: a delete takes its line
    back, an update replaces it, and a row that comes again, as in a new snapshot, counts once.

    >>> decoder = LineDecoder(MessageOptions(items_path="sku", group_by=("order",)))
    >>> [(line.group, line.item) for line in decoder.decode(b'{"order": 7, "sku": "tea"}', 0)]
    [('7', 'tea')]
    """

    def __init__(self, options: MessageOptions, limit_pages: bool = True) -> None:
        super().__init__(options, limit_pages)
        self._full = _Reading(options, self.tally)
        self.values_seen = self._full.mapping.values_seen
        self._event = None
        if row := _ROW.match(Path.parse(options.items_path or "items", "items_path").text):
            envelope = self._envelope = row[1] or ""
            self._event = _raw_fields(*(envelope + name for name in ("op", "before", "after")))
            self._before, self._after = (
                _Reading(_to_find_row(options, row[0], envelope + side), Counter())
                for side in ("before.", "after.")
            )
        self._flat_event = _raw_fields("__op", "__deleted")

    def decode(self, raw: bytes, default_time: int) -> list[Line]:
        """Return the message's lines, if any count. InputError says why to reject it."""
        if len(raw) > MAX_MESSAGE_BYTES:
            raise too_large(raw)
        if len(raw) <= _NULL_BYTES and raw.strip() == b"null":
            self.tally[TOMBSTONES] += 1
            return []
        try:
            if self._event:
                lines = self._changes(raw, default_time, *self._event.values(raw))
            else:
                lines = self._added(raw, default_time, None)
                if b'"__' in raw:
                    lines = self._flat_changes(raw, lines)
            if is_too_deep(raw):
                raise InputError(TOO_DEEP)
        except UNDECODABLE as error:
            raise refusal(error) from None
        return lines

    def _added(self, raw: bytes, time: int, row: str | None) -> list[Line]:
        lines = self._full.lines(raw, time, row)
        if isinstance(lines, str):
            self.tally[lines] += 1
            return []
        for line in lines:
            if line.quantity is not None and line.quantity <= 0:
                self.tally[RETURNED_LINES] += 1
        return lines

    def _changes(self, raw: bytes, time: int, *fields: msgspec.Raw | None) -> list[Line]:
        op, before, after = bytes(fields[0] or _CREATE), _digest(fields[1]), _digest(fields[2])
        if op not in (_CREATE, _READ, _UPDATE, _DELETE):
            self.tally[OTHER_EVENTS] += 1
            return []
        if op == _DELETE:
            removed = self._deleted(raw, time, before)
            self.tally[REMOVALS if removed else WHERE] += 1
            return removed
        lines = self._added(raw, time, after)
        if not lines and after:  # It holds the row's place, so that its delete takes no other.
            lines = [_with(line, quantity=0.0) for line in _found(self._after, raw, time, after)]
        if op != _UPDATE:
            return lines
        # Unless the database logs whole rows, only the new one says what is replaced.
        old = _found(self._before, raw, time, before) if before else []
        return [*(_with(line, removes=True) for line in old or lines), *lines]

    def _deleted(self, raw: bytes, time: int, row: str | None) -> list[Line]:
        try:
            lines = self._before.lines(raw, time, row)
            if isinstance(lines, str):
                return []
            if _are_logged(lines):
                return [_with(line, removes=True) for line in lines]
        except InputError:
            pass
        raise InputError(
            "a delete does not say its order and item. Have the database log whole rows (in "
            "Postgres, REPLICA IDENTITY FULL), or let deleted lines count with "
            f"`where={self._envelope + 'op!=d'!r}`"
        )

    def _flat_changes(self, raw: bytes, lines: list[Line]) -> list[Line]:
        """Debezium's transform that flattens events marks them with these fields."""
        op, deleted = (bytes(each or b"") for each in self._flat_event.values(raw))
        removed = [_with(line, removes=True) for line in lines]
        if op == _DELETE or deleted in (b"true", b'"true"'):
            self.tally[REMOVALS] += len(removed)
            return removed
        return [*removed, *lines] if op == _UPDATE else lines


def _digest(row: msgspec.Raw | None) -> str | None:
    return None if not row or (text := bytes(row)) == b"null" else xxh3_64_hexdigest(text)


def _raw_fields(*paths: str) -> Projection:
    return Projection([Path.parse(path, "") for path in paths], msgspec.Raw)


def _with(line: Line, **changes: Any) -> Line:
    return msgspec.structs.replace(line, **changes)


def _found(reading: _Reading, raw: bytes, time: int, row: str | None) -> list[Line]:
    try:
        lines = reading.lines(raw, time, row)
    except InputError:
        return []
    return [] if isinstance(lines, str) or not _are_logged(lines) else lines


def _are_logged(lines: list[Line]) -> bool:
    """Postgres gives a column that it did not log as null, 0 or empty."""
    return all(line.item and (line.group, line.item) != ("0", "0") for line in lines)


def _to_find_row(options: MessageOptions, after: str, side: str) -> MessageOptions:
    """Return the options that tell which line one side of an event is, whatever else it holds."""

    def moved(path: str) -> str:
        text = Path.parse(path, "").text
        return side + text.removeprefix(after) if text.startswith(after) else text

    return MessageOptions(
        items_path=moved(options.items_path or ""),
        id_path=options.id_path and moved(options.id_path),
        time_path=options.time_path and moved(options.time_path),
        timezone=options.timezone,
        group_by=tuple(map(moved, options.group_by)),
        where=tuple(
            str(each)
            for each in options.conditions
            if not Path.parse(each.column, "where").text.startswith(after)
        ),
    )
