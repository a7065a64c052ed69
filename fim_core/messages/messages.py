"""Decodes JSON messages: the one way for Kafka records, POSTs and JSON files."""

from collections.abc import Sequence, Set
from contextlib import suppress
from datetime import tzinfo
from typing import Annotated, Any, Literal

import msgspec

from fim_core.errors import InputError
from fim_core.limits import (
    MAX_BASKET_ITEMS,
    MAX_ITEM_BYTES,
    MAX_LABEL,
    MAX_LINE_VALUE,
    MAX_MESSAGE_BYTES,
    MAX_SEGMENT_TEXT,
)
from fim_core.messages.decoding import (
    SURELY_SHORT,
    UNDECODABLE,
    Decoder,
    Outcomes,
    check_lengths,
    refusal,
    too_large,
)
from fim_core.messages.mapping import MARK, RETURNS, WHERE, WHOLESALE, Mapping
from fim_core.messages.nesting import TOO_DEEP, is_too_deep
from fim_core.messages.options import MessageOptions
from fim_core.messages.paths import kind_of
from fim_core.messages.segment_names import check_names
from fim_core.parsing.spelling import item_name
from fim_core.parsing.times import parse_time

Items = list[str | int | None]
_SegmentText = Annotated[str, msgspec.Meta(max_length=MAX_SEGMENT_TEXT)]
_LineValue = Annotated[float, msgspec.Meta(ge=-MAX_LINE_VALUE, le=MAX_LINE_VALUE)]

_EXACT_FLOATS = 2**53
_LIST = ord("[")
_PUBLISHED = b'{"fim":1,'


class Message(msgspec.Struct, gc=False):
    """One valid message. `file` and `n` say which basket of which published file it is."""

    items: Items
    time: int
    id: str | None = None
    file: str | None = None
    n: int = 0
    labels: dict[Any, Any] | None = None
    """As the message has them; `to_baskets` tidies them."""
    last: bool = False
    """Whether the file ends with it."""
    segments: dict[str, str | None] | None = None
    values: list[float | None] | None = None
    """The money paid for each of `items`."""
    name: str | None = None
    """The file's name."""
    mark: int | None = None
    """Stands for the time in telling orders with one id apart, where the file has no times."""
    by_mark: bool = False
    """Whether it is a repeat only if the time or the mark is the same too."""


class _Plain(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    """With no other fields, it cannot be too deep."""

    items: Items
    id: str | int | None = None
    time: str | float | None = None


class _Object(_Plain, gc=False, forbid_unknown_fields=False):
    fim: Any = None


class _Marked(_Object, gc=False):
    """The fields that mean something only in a message marked by `fim publish`."""

    file: Annotated[str, msgspec.Meta(max_length=64)] | None = None
    n: Annotated[int, msgspec.Meta(ge=0, lt=2**62)] = 0
    labels: dict[str, str] | None = None
    last: bool = False
    segments: dict[str, _SegmentText | None] | None = None
    values: list[_LineValue | None] | None = None
    name: Annotated[str, msgspec.Meta(max_length=MAX_LABEL)] | None = None
    mark: Annotated[int, msgspec.Meta(ge=0, lt=2**62)] | None = None
    by_mark: bool = False
    attributes: Annotated[int, msgspec.Meta(ge=0, le=MAX_BASKET_ITEMS)] = 0
    """So many of the items are attributes."""


class _Published(_Marked, gc=False, kw_only=True, forbid_unknown_fields=True):
    """With no other fields, it cannot be too deep."""

    fim: Literal[1]


_decode_list = msgspec.json.Decoder(Items).decode
_decode_plain = msgspec.json.Decoder(_Plain).decode
_decode_object = msgspec.json.Decoder(_Object).decode
_decode_published = msgspec.json.Decoder(_Published).decode
_decode_marked = msgspec.json.Decoder(_Marked).decode


class MessageDecoder(Decoder[Message | None]):
    """Reads messages by `options`, but for `ignore` and `labels`, which apply to the baskets.

    >>> decoder = MessageDecoder(MessageOptions(items_path="lines[].sku", where=("paid=true",)))
    >>> decoder.decode(b'{"paid": true, "lines": [{"sku": "tea"}, {"sku": "jam"}]}', 0).items
    ['tea', 'jam']
    >>> decoder.decode(b'{"paid": false}', 0), decoder.tally
    (None, Counter({'where': 1}))
    """

    def __init__(self, options: MessageOptions | None = None, limit_pages: bool = True) -> None:
        options = options or MessageOptions()
        super().__init__(options, limit_pages)
        assert not options.group_by
        self._zone = options.zone
        self._mapping = Mapping(options, self.tally)
        self.values_seen = self._mapping.values_seen
        self._most_items = options.max_basket_items
        self._dropped_by = WHERE
        paths = (options.items_path, options.id_path, options.time_path, options.label_path)
        self._is_mapped = self._mapping.has_details or any(
            (*paths, options.quantity_path, options.attribute_path, options.where)
        )
        self._fit_names: Set[str] = frozenset()

    def decode(self, raw: bytes, default_time: int) -> Message | None:
        """Return the message, or None if the options drop it. InputError says why to reject it."""
        size, attributes = len(raw), 0
        if size > MAX_MESSAGE_BYTES:
            raise too_large(raw)
        # The usual forms go the short way. Whatever they refuse gets its reason on the long.
        try:
            if size and raw[0] == _LIST and not self._is_mapped:
                message = Message(_decode_list(raw), default_time)
            elif raw[:9] == _PUBLISHED:
                marked = _decode_published(raw)
                message, attributes = self._marked(marked, default_time), marked.attributes
            elif self._is_mapped or (value := _decode_object(raw)).fim or is_too_deep(raw):
                return self._decode_any(raw, default_time)
            else:
                message = _message(value.items, value.id, value.time, default_time, self._zone)
        except UNDECODABLE:
            return self._decode_any(raw, default_time)
        # A message shorter than the longest item can break no limit.
        if size > MAX_ITEM_BYTES or self._most_items:
            return self._checked(message, included=attributes)
        return message

    def read_all(
        self, raws: Sequence[bytes], default_times: Sequence[int]
    ) -> Outcomes[Message | None]:
        may_be_usual = raws and (raws[0].startswith(_PUBLISHED) or not self._is_mapped)
        if may_be_usual and not (self.pages or self._most_items):
            with suppress(InputError, *UNDECODABLE):  # Then each is read by itself.
                return Outcomes(range(len(raws)), raws, self._all_usual(raws, default_times))
        return super().read_all(raws, default_times)

    def _all_usual(self, raws: Sequence[bytes], default_times: Sequence[int]) -> list[Any]:
        if (longest := max(map(len, raws))) > MAX_MESSAGE_BYTES:
            raise too_large(max(raws, key=len))
        if raws[0].startswith(_PUBLISHED):
            messages = list(map(self._marked, map(_decode_published, raws), default_times))
        else:
            messages = [
                _message(each.items, each.id, each.time, default_time, self._zone)
                for each, default_time in zip(map(_decode_plain, raws), default_times, strict=True)
            ]
        if longest > MAX_ITEM_BYTES:
            for raw, message in zip(raws, messages, strict=True):
                if len(raw) > MAX_ITEM_BYTES:
                    self._checked(message)
        return messages

    def why_dropped(self, raw: bytes) -> str:
        """Say why `decode` returns None for `raw`."""
        tally = self.take_tally()
        self.decode(raw, 0)
        self.tally.clear()
        self.tally.update(tally)
        if self._dropped_by == WHERE:
            return f"left out by {self._mapping.why_filtered(raw)}"
        if self._dropped_by == RETURNS:
            return "left out as a return: no quantity is above 0 (see `keep_returns=True`)"
        return f"left out by `max_basket_items={self._most_items!r}`"

    def _decode_any(self, raw: bytes, default_time: int) -> Message | None:
        try:
            values = self._mapping.values(raw)
            if is_too_deep(raw):
                raise InputError(TOO_DEEP)
            if values[MARK] == 1:
                its = _decode_marked(raw)
                return self._checked(self._marked(its, default_time), included=its.attributes)
            found = self._mapping.read(values, raw)
        except UNDECODABLE as error:
            raise refusal(error) from None
        if isinstance(found, str):
            return self._drop(found)
        items, order, time, labels, attributes, kept = found
        message = _message(items, order, time, default_time, self._zone, labels)
        if self._mapping.has_details:
            message.segments, message.values = self._mapping.details(values, kept)
        return self._checked(message, attributes)

    def _marked(self, value: _Marked, default_time: int) -> Message:
        time = default_time if value.time is None else parse_time(value.time, self._zone)
        order = None if value.id is None else str(value.id).strip() or None
        items, segments, values = value.items, value.segments, value.values
        if segments and segments.keys() != self._fit_names:
            check_names(segments)
            self._fit_names = segments.keys()
        if values is not None and len(values) != len(items):
            raise InputError(f"there are {len(values):,} values for {len(items):,} items")
        return Message(
            items,
            time,
            order,
            value.file,
            value.n,
            value.labels,
            value.last,
            segments,
            values,
            value.name,
            value.mark,
            value.by_mark,
        )

    def _checked(
        self, message: Message, attributes: Sequence[str] = (), included: int = 0
    ) -> Message | None:
        """Add `attributes`. Neither they nor those `included` count towards the most items."""
        items, most = message.items, self._most_items and self._most_items + included
        if most and len(items) > most and len(set(map(item_name, items)) - {""}) > most:
            return self._drop(WHOLESALE)
        if attributes:
            message.items = items = [*items, *attributes]
            if message.values:
                message.values += [0.0] * len(attributes)
        if len(items) > MAX_BASKET_ITEMS:
            raise InputError(
                f"the basket has {len(items):,} items; the limit is {MAX_BASKET_ITEMS:,}"
            )
        check_lengths("an item", items)
        if message.id and len(message.id) > SURELY_SHORT:
            check_lengths("the id", [message.id])
        return message

    def _drop(self, key: str) -> Message | None:
        self._dropped_by = key
        self.tally[key] += 1
        return None


def _message(
    items: Items, order: Any, time: Any, default_time: int, zone: tzinfo, labels: Any = None
) -> Message:
    if order is not None:
        if type(order) is str:
            order = order.strip() or None
        elif type(order) is int:
            order = str(order)
        elif type(order) is float and order.is_integer() and abs(order) < _EXACT_FLOATS:
            order = str(int(order))
        else:
            raise InputError(f"the id is {kind_of(order)}, not text or a whole number")
    return Message(
        items, default_time if time is None else parse_time(time, zone), order, None, 0, labels
    )
