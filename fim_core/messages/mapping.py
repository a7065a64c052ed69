"""Finds the basket in a shop's own message, by the paths and conditions of MessageOptions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import msgspec

from fim_core.errors import InputError
from fim_core.limits import MAX_ITEM_BYTES
from fim_core.messages.fields import Field, MoneyFields, SegmentFields, named_field, text_of
from fim_core.messages.options import MessageOptions
from fim_core.messages.paths import Path, Projection, fields_of, kind_of
from fim_core.parsing.amounts import DecimalMark
from fim_core.parsing.conditions import ColumnFilter, by_column
from fim_core.parsing.spelling import caseless

WHERE, RETURNS, WHOLESALE = "where", "returns", "max_basket_items"
"""The tally's keys for whole messages that were dropped."""
RETURNED_LINES = "returned_lines"

MARK = 0
"""Where the value of `fim` is in what `Mapping.values` returns."""

_VALUES_SEEN = 2_000
_PRESENT_TYPES = {str, int}
_ITEM_TYPES = {str, int, type(None)}


Found = tuple[list[Any], Any, Any, dict[Any, Any] | None, Sequence[str], "Kept"]
"""A message's items, id, time and labels as it has them, its attributes as items, and `Kept`."""
Kept = tuple[int, list[bool] | None]
"""The number of a message's lines, and which of them count, unless all do."""


class _Condition:
    """All that `where` says of one field."""

    def __init__(self, column: ColumnFilter, mark: DecimalMark | None) -> None:
        self.field = Field(column.column, "where")
        self.seen: set[str] = set()
        """Some of its values, and among them all that a condition names and a message had."""
        self.enough: set[str] = set()
        """Text that passes with no further look."""
        self.expects_none = "" in column.wanted | column.unwanted
        self._column, self._mark = column, mark

    def holds(self, value: object) -> bool:
        text, column = text_of(value), self._column
        if text not in self.seen:
            self._see(text)
        try:
            return column.holds(text, self._mark if type(value) is str else None)
        except InputError as error:
            shown = repr(value[:40]) if type(value) is str else kind_of(value)
            raise InputError(
                f"`where=`: {self.field.path.text} is {shown}, which {error}"
            ) from None

    def _see(self, text: str) -> None:
        column, folded = self._column, caseless(text)
        is_named = folded in column.wanted or folded in column.unwanted
        if len(self.seen) < _VALUES_SEEN * (1 + is_named) and len(text) <= MAX_ITEM_BYTES:
            self.seen.add(text)
            if is_named and not (column.unwanted or column.comparisons):
                self.enough.add(text)

    def holds_in(self, values: list[Any]) -> bool:
        """A list passes if one of its values does, and none is unwanted."""
        values = values or [None]
        for text in set(map(text_of, values)) - self.seen:
            self._see(text)
        texts = (caseless(text_of(value)) for value in values)
        return self._column.unwanted.isdisjoint(texts) and any(map(self.holds, values))


def _conditions(options: MessageOptions) -> list[_Condition]:
    plain = (replace(c, column=Path.parse(c.column, "where").text) for c in options.conditions)
    return [_Condition(column, options.decimal_mark) for column in by_column(plain)]


class Mapping:
    def __init__(
        self, options: MessageOptions, tally: Counter[str], others: Sequence[Field] = ()
    ) -> None:
        """`values` gives the `others` too."""

        def field(name: str, default: str = "") -> Any:
            text = getattr(options, name) or default
            return Field(text, name) if text else None

        self._options = options
        self._tally = tally
        self._items: Field = field("items_path", "items")
        self._id: Field = field("id_path", "id")
        self._time: Field = field("time_path", "time")
        self._label: Field | None = field("label_path")
        self._quantity: Field | None = None if options.keep_returns else field("quantity_path")
        self._attributes = [named_field(text, "attribute_path") for text in options.attribute_path]
        self._segments = SegmentFields(options, tally)
        has_money = options.price_path or options.value_path
        self._money = MoneyFields(options, tally) if has_money else None
        self.has_details = bool(options.segment_path or has_money)
        conditions = _conditions(options)
        self.values_seen = {each.field.path.text: each.seen for each in conditions}
        """For each field that has conditions."""
        lines = self._items.path.lines
        self._on_lines = [each for each in conditions if lines and each.field.path.lines == lines]
        self._on_message = [each for each in conditions if each not in self._on_lines]
        self._failed: _Condition | None = None
        for single in (self._id, self._time, *self._segments.fields):
            if single.is_list:
                raise InputError(f"`{single.option}=` must lead to one value, so it cannot have []")
        fields = [Field("fim", ""), self._items, self._id, self._time]
        fields += filter(None, (self._label, self._quantity, *others))
        fields += [each for _, each in self._attributes] + [each.field for each in conditions]
        fields += self._segments.fields + (self._money.fields if self._money else [])
        for at, each in enumerate(fields):
            each.at = at
        self.values = Projection([each.path for each in fields]).values

    def read(self, values: list[Any], raw: bytes) -> Found | str:
        """Return the basket in the `values` of `raw`, or the tally's key for dropping it."""
        # First, since other kinds of event on a topic have no items.
        for condition in self._on_message:
            value = values[condition.field.at]
            if type(value) is str and value in condition.enough:
                continue
            if value is None and not condition.expects_none:
                self._tally[condition.field.missing] += 1
            if not (condition.holds_in(value) if type(value) is list else condition.holds(value)):
                self._failed = condition
                return WHERE
        items = values[self._items.at]
        if self._options.group_by and type(items) is not list:
            items = self._one_item(items, raw)
        if type(items) is not list or not {*map(type, items)} <= _PRESENT_TYPES:
            items = self._odd_items(items, raw)
        labels = None
        if self._label:
            names = values[self._label.at]
            if type(names) is not list or len(names) != len(items) or not all(names):
                names = self.beside(len(items), self._label, values)
            labels = dict(zip(items, names)) if names else None  # noqa: B905
        may_have_returns = self._quantity and not _are_bought(items, values[self._quantity.at])
        lines, keep = len(items), None
        if lines and (may_have_returns or self._on_lines):
            if isinstance(passing := self._keep_lines(items, values), str):
                return passing
            keep = passing
            items = items if keep is None else list(compress(items, keep))
        order, time = values[self._id.at], values[self._time.at]
        if order is None and self._options.id_path:
            self._tally[self._id.missing] += 1
        if time is None and self._options.time_path:
            self._tally[self._time.missing] += 1
        attributes = self._attributes_of(values) if self._attributes else ()
        return items, order, time, labels, attributes, (lines, keep)

    def details(self, values: list[Any], kept: Kept) -> tuple[dict[str, Any], list[Any] | None]:
        """Return the segments and the line values of a message that `read` has kept."""
        return self._segments.read(values), self._money.read(values, *kept) if self._money else None

    def why_filtered(self, raw: bytes) -> str:
        """Say which condition the last message to fail one, `raw`, failed."""
        assert self._failed
        path, message = self._failed.field.path, msgspec.json.decode(raw)
        value = msgspec.json.encode(path.first_in(message)).decode()[:80]
        return f"`where=` on {path.text}: {path.why_missing(message) or f'it is {value}'}"

    def _one_item(self, item: Any, raw: bytes) -> list[Any]:
        if item is None:
            if why := self._items.path.why_missing(msgspec.json.decode(raw)):
                raise self._no_items(why)
            self._tally[self._items.missing] += 1
        return [item]

    def _odd_items(self, items: Any, raw: bytes) -> Any:
        """Return items among which some are null, or say why they are none."""
        path = self._items.path
        if type(items) is not list:
            message = msgspec.json.decode(raw)
            if type(message) is not list or self._options.items_path:
                kind = kind_of(path.first_in(message))
                reason = path.why_missing(message) or f"it is {kind}, not a list"
                raise self._no_items(reason + self._other_shape(message))
            items = message
        types = set(map(type, items))
        if not types <= _ITEM_TYPES:
            odd = next(item for item in items if type(item) not in _ITEM_TYPES)
            reason = f"an item is {kind_of(odd)}, not text or a whole number"
            if isinstance(odd, dict):
                each = "" if path.steps[-1] is None or self._items.is_list else "[]"
                reason += f"; write {path.text}{each}.FIELD, with one of {fields_of(odd)}"
            elif isinstance(odd, list):
                reason += "; put [] after each list in the path"
            raise self._no_items(reason)
        if type(None) in types and self._items.is_list:
            if not any(items) and (why := path.why_missing(msgspec.json.decode(raw))):
                raise self._no_items(why)
            self._tally[self._items.missing] += 1
        return items

    def _other_shape(self, message: Any) -> str:
        """Name the option for a message that seems to hold less than a basket, or more."""
        path = self._items.path
        if type(path.first_in(message)) in _PRESENT_TYPES:
            return "; if each message is one line of an order, add `group_by='PATH'`"
        if type(message) is not dict or self._options.baskets_path:
            return ""
        for name, value in message.items():
            first = value[0] if type(value) is list and value else None
            has_lines = type(first) is dict and list in map(type, first.values())
            if has_lines and name.isidentifier() and name != path.steps[0]:
                return f"; if each of {name}[] is a basket, add `baskets_path='{name}[]'`"
        return ""

    def _no_items(self, reason: str) -> InputError:
        return InputError(f"no items at {self._items.path.text} (`items_path=`): {reason}")

    def beside(self, items: int, field: Field, values: list[Any]) -> list[Any] | None:
        """Return the field's value for each item."""
        found = values[field.at]
        if type(found) is not list:
            found = [found] * items
        if len(found) != items:
            if field is not self._label:
                raise InputError(
                    f"`{field.option}=` gives {len(found):,} values for {items:,} items"
                )
            found = [None]
        if None in found:
            self._tally[field.missing] += 1
            if found.count(None) == len(found):
                return None
        return found

    def _keep_lines(self, items: list[Any], values: list[Any]) -> list[bool] | str | None:
        """Tell which lines pass `where` and are no returns, or why none does."""
        keep: list[bool] | None = None
        for condition in self._on_lines:
            holding = list(map(condition.holds, values[condition.field.at]))
            keep = holding if keep is None else list(map(min, keep, holding))
            if not any(keep):
                self._failed = condition
                return WHERE
        if self._quantity and (quantities := self.beside(len(items), self._quantity, values)):
            before = keep or [True] * len(items)
            keep = [was and _is_bought(n) for was, n in zip(before, quantities, strict=True)]
            if returned := sum(before) - sum(keep):
                self._tally[RETURNED_LINES] += returned
            if not any(keep):
                return RETURNS
        return keep

    def _attributes_of(self, values: list[Any]) -> list[str]:
        attributes = []
        for name, field in self._attributes:
            found = values[field.at]
            if type(found) is str and (text := found.strip()):
                attributes.append(f"{name}={text}")
                continue
            listed = found if type(found) is list else [found]
            texts = [text_of(each) for each in listed if isinstance(each, str | int | float)]
            if listed and not texts:
                self._tally[field.missing] += 1
            attributes += [f"{name}={text}" for text in texts if text]
        return attributes


def _are_bought(items: list[Any], quantities: Any) -> bool:
    """Tell quickly that each item has a positive number."""
    try:
        return len(quantities) == len(items) and min(quantities) > 0
    except (TypeError, ValueError):
        return False


def _is_bought(quantity: Any) -> bool:
    return (number := quantity_of(quantity)) is None or number > 0


def quantity_of(quantity: Any) -> float | None:
    try:
        return None if quantity in (None, "") else float(quantity)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"the quantity {str(quantity)[:40]!r} is not a number") from None
