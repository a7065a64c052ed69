"""A shop's own messages, as a table of lines, by the paths and conditions of `MessageOptions`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fim_core.baskets import ragged
from fim_core.baskets.arrow import as_arrow, string_array
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.segments import Segment
from fim_core.errors import InputError, Question
from fim_core.io.cells import (
    Columns,
    NumberStyle,
    as_text,
    read_customers,
    read_segment,
    text_sizes,
    trimmed,
)
from fim_core.io.clean import TOO_LONG, Lines, clean, item_cells
from fim_core.io.dates import read_moments
from fim_core.io.merging import join_runs, side_by_side
from fim_core.io.messages.batch import RETURNED_LINES, RETURNS, WHERE, whole_message
from fim_core.io.messages.parsing import (
    Found,
    Messages,
    as_column,
    as_items,
    attribute_of,
    parse_messages,
    projection,
)
from fim_core.io.options import MessageOptions
from fim_core.io.row_filter import RowFilter, apply_where
from fim_core.io.schema import Money, TableSchema
from fim_core.io.values import TOO_MUCH
from fim_core.limits import MAX_ITEM_BYTES, MAX_LABEL, MAX_LINE_VALUE, MAX_SEGMENT_TEXT
from fim_core.native.arrays import Int64s
from fim_core.parsing.amounts import TWO_WAYS
from fim_core.parsing.conditions import by_column
from fim_core.parsing.paths import JsonPath, fields_of, kind_of
from fim_core.parsing.spelling import caseless
from fim_core.parsing.times import parse_time

MARK = JsonPath.parse("fim")
_NUMBERS = ("quantity_path", "price_path", "value_path", "discount_path")
_OF_LINES = ("label_path", *_NUMBERS, "currency_path")
_EXACT_FLOATS = 2**53
_ITEM_TYPES = (str, int, type(None))


class Mapped(NamedTuple):
    lines: Lines
    rows: RowFilter
    """Of the lines."""
    starts: Int64s
    """Each message's first line, and then the end."""
    orders: Baskets
    """Each message's own columns, with its attributes as its items."""
    values_seen: dict[str, list[str]]


class MessageMapping:
    def __init__(self, options: MessageOptions, others: Sequence[JsonPath] = ()) -> None:
        """`parse` finds the `others` too."""
        self.options = options
        defaults = {"items_path": "items", "id_path": "id", "time_path": "time"}
        if not options.items_path:  # A shop's own messages have an object there.
            defaults["customer_path"] = "customer"
        self._paths = {option: JsonPath.parse(text, option) for option, text in defaults.items()}
        for option in (*defaults, "customer_path", *_OF_LINES):
            for _, path in options.paths(option):
                self._paths[option] = path
        self._items = self._paths["items_path"]
        self._segments, self._attributes = map(options.paths, ("segment_path", "attribute_path"))
        self.keys = [path for _, path in options.paths("group_by")]
        conditions = (
            replace(it, column=JsonPath.parse(it.column, "where").text) for it in options.conditions
        )
        self._where = {JsonPath.parse(it.column, "where"): it for it in by_column(conditions)}
        self._style = NumberStyle(options.decimal_mark, options.day_first, learns=False)
        named_paths = (path for _, path in (*self._segments, *self._attributes))
        paths = [MARK, *self._paths.values(), *named_paths, *self.keys, *self._where, *others]
        self._decode, self._schema = projection(paths), self._schema_of_lines()
        self.time_path = self._paths["time_path"]
        self.amounts = [self._paths[option] for option in _NUMBERS if option in self._paths]
        self.paths = [path for path in dict.fromkeys(paths[1:]) if not path.lines]
        """Those that lead to one value."""

    def _schema_of_lines(self) -> TableSchema:
        """Its columns are named as the options are."""
        label, quantity, price, value, discount, currency = (
            option if option in self._paths else None for option in _OF_LINES
        )
        money, unit = None, self.options.discount_unit or "amount"
        if column := value or price:
            money = Money(column, bool(value), True, discount, unit, currency)
        items = ["items_path"]
        return TableSchema(
            "cells", items, label=label, quantity=quantity, money=money, style=self._style
        )

    def parse(self, raws: Sequence[bytes]) -> Messages:
        messages = parse_messages(raws, self._decode)
        if not self.options.items_path and list in set(map(type, messages.records)):
            record = self._decode(b"{}")
            for row, items in enumerate(messages.records):
                if type(items) is list:
                    messages.records[row] = type(record)(**{attribute_of("items"): items})
        return messages

    def read(
        self, messages: Messages, default_times: Int64s, keeps_returns: bool = False
    ) -> Mapped:
        """With `keeps_returns`, a message with only returns stands."""
        seen: dict[str, list[str]] = {}
        of_lines = [it for it in self._where if it.lines and it.lines == self._items.lines]
        for path in self._where:  # First, since other kinds of event on a topic have no items.
            if path not in of_lines:
                seen |= self._filter_messages(messages, path)
        items, column = self._find_items(messages)
        rows, cells = self._table_of_lines(messages, items, column, of_lines)
        for path in of_lines:
            apply_where(rows, self._where[path], self._style, self.options.zone)
            self._reject_lines(messages, rows, items.owners, cells)
            messages.drop(~items.have(rows.kept) & (items.sizes > 0), WHERE, path)
        passed = rows.kept.copy()
        lines = clean(rows, self._schema, self.options)
        self._reject_lines(messages, rows, items.owners, cells)
        if (returns := lines.is_return).any():
            messages.tally[RETURNED_LINES] += int(messages.stands[items.owners[returns]].sum())
            if not keeps_returns:
                messages.drop(items.have(returns) & ~items.have(passed & ~returns), RETURNS)
        labels = _labels(lines, rows.columns)
        orders = replace(self._orders(messages, default_times), labels=labels)
        return Mapped(lines, rows, ragged.offsets_of(items.sizes), orders, seen | rows.values_seen)

    def _table_of_lines(
        self, messages: Messages, items: Found, column: pa.Array, conditions: list[JsonPath]
    ) -> tuple[RowFilter, dict[str, list[Any]]]:
        """Return it, and the cells as the messages have them, to word a reason by."""
        cells, columns = {}, {"items_path": column}
        for option in filter(self._paths.__contains__, _OF_LINES):
            cells[option] = _beside(messages, self._paths[option], items.sizes)
            odd = None if option == "label_path" else "…"
            columns[option] = as_column(cells[option], option in _NUMBERS, odd)
            messages.count_missing(self._paths[option], columns[option], items.owners)
        for path in conditions:
            cells[path.text] = _beside(messages, path, items.sizes)
            columns[path.text] = as_column(cells[path.text], bool(self._where[path].comparisons))
        rows = RowFilter(columns)
        rows.kept &= messages.stands.take(items.owners)
        return rows, cells

    def _filter_messages(self, messages: Messages, path: JsonPath) -> dict[str, list[str]]:
        """A list passes if one of its values does, and none is unwanted. Return the values."""
        where, found = self._where[path], messages.find(path)
        empty = np.flatnonzero(found.sizes == 0)  # An empty list is judged as a missing value.
        cells = found.cells + [None] * len(empty)
        owners = np.append(found.owners, empty)
        rows = RowFilter({path.text: as_column(cells, bool(where.comparisons))})
        if "" not in where.wanted | where.unwanted:
            messages.count_missing(path, rows.columns[path.text][: len(found.cells)], owners)
        rows.kept &= messages.stands.take(owners)
        apply_where(rows, where, self._style, self.options.zone)
        self._reject_lines(messages, rows, owners, {path.text: cells})
        passes = np.bincount(owners[rows.kept], minlength=len(found.sizes)) > 0
        if where.unwanted and found.is_list.any():
            passes[owners[rows.where(path.text, lambda it: caseless(it) in where.unwanted)]] = False
        messages.drop(~passes, WHERE, path)
        return rows.values_seen

    def _find_items(self, messages: Messages) -> tuple[Found, pa.Array]:
        path, found = self._items, messages.find(self._items)
        (column, are_items), is_one_line = as_items(found.cells), bool(self.keys)
        is_suspect = np.zeros(len(found.sizes), np.bool_) if is_one_line else ~found.is_list
        if column.null_count or not are_items:
            is_odd = np.array([type(cell) not in (str, int) for cell in found.cells], np.bool_)
            is_suspect[found.owners[is_odd]] = True
        starts = ragged.offsets_of(found.sizes)
        for row in messages.standing(is_suspect):
            cells = found.cells[starts[row] : starts[row + 1]]
            is_fit = is_one_line or found.is_list[row]
            if why := self._why_no_items(messages.raws[row], cells, is_fit):
                messages.reject(row, f"no items at {path}: {why}")
        if path.lines or is_one_line:
            messages.count_missing(path, column, found.owners)
        return found, column

    def _why_no_items(self, raw: bytes, items: list[Any], is_fit: bool) -> str | None:
        path, odd = self._items, [item for item in items if type(item) not in _ITEM_TYPES]
        if is_fit and not odd and (any(items) or not (path.lines or self.keys)):
            return None
        message = whole_message(raw)
        if not is_fit:
            why = f"it is {kind_of(path.first_in(message))}, not a list"
            return (path.why_missing(message) or why) + self._other_shape(message)
        if not odd:
            return path.why_missing(message)
        reason = f"an item is {kind_of(odd[0])}, not text or a whole number"
        if isinstance(odd[0], dict):
            each = "" if path.lines else "[]"
            return f"{reason}; write {path.text}{each}.FIELD, with one of {fields_of(odd[0])}"
        return f"{reason}; put [] after each list in the path" if type(odd[0]) is list else reason

    def _other_shape(self, message: Any) -> str:
        """Name the option for a message that seems to hold less than a basket, or more."""
        if type(self._items.first_in(message)) in (str, int):
            return "; if each message is one line of an order, add `group_by='PATH'`"
        if type(message) is not dict or self.options.baskets_path:
            return ""
        for name, value in message.items():
            first = value[0] if type(value) is list and value else None
            has_lines = type(first) is dict and list in map(type, first.values())
            if has_lines and name.isidentifier() and name != self._items.steps[0]:
                return f"; if each of {name}[] is a basket, add `baskets_path='{name}[]'`"
        return ""

    def _reject_lines(
        self, messages: Messages, rows: RowFilter, owners: Int64s, cells: Mapping[str, list[Any]]
    ) -> None:
        for bad, column, why in rows.problems:
            rejected, firsts = np.unique(owners[bad], return_index=True)
            for row, line in zip(rejected.tolist(), bad[firsts].tolist(), strict=True):
                cell = cells[column][line] if column in cells else None
                messages.reject(row, _reason(self._paths.get(column, column), cell, why))
        rows.problems.clear()

    def _orders(self, messages: Messages, default_times: Int64s) -> Baskets:
        size = len(messages.raws)
        orders = Baskets(np.zeros(size + 1, np.int64), np.empty(0, np.int32), string_array([]))
        if self._attributes:
            orders = side_by_side([self._attribute(messages, *each) for each in self._attributes])
        ids = self._own(messages, "id_path")
        if ids is not None:
            ids = _ids(messages, self._paths["id_path"], ids)
        customers = self._own(messages, "customer_path", odd=None)
        return replace(
            orders,
            ids=ids,
            times=self._times(messages, default_times),
            customers=None if customers is None else read_customers(customers, "customer"),
            segments={name: _segment(messages, path) for name, path in self._segments},
        )

    def _own(self, messages: Messages, option: str, odd: str | None = "…") -> pa.Array | None:
        """Return a value of each message, unless none has one."""
        if not (path := self._paths.get(option)):
            return None
        column = as_column(messages.values(path), option == "time_path", odd)
        if getattr(self.options, option):
            messages.count_missing(path, column)
        return column if column.null_count < len(column) else None

    def _times(self, messages: Messages, default_times: Int64s) -> Int64s:
        if (column := self._own(messages, "time_path")) is None:
            return default_times.copy()
        read = read_moments(column, self._style, self.options.zone, np.positive)
        times = np.where(np.isnan(read.numbers), default_times, read.numbers).astype(np.int64)
        cells = messages.values(self._paths["time_path"])
        for why, bad in read.problems:
            for row in messages.standing(bad):
                try:  # A simulation may count its seconds from 0.
                    times[row] = parse_time(cells[row], self.options.zone)
                except InputError as error:
                    unclear = f"the time is not ISO 8601, and {str(cells[row])[:40]!r} {why}"
                    messages.reject(row, unclear if why.answers else str(error))
        return times

    def _attribute(self, messages: Messages, name: str, path: JsonPath) -> Baskets:
        found = messages.find(path)
        rows = RowFilter({name: as_column(found.cells, odd=None)})
        messages.count_missing(path, rows.columns[name], found.owners)
        cells = item_cells(rows, name, f"{name}=")
        self._reject_lines(messages, rows, found.owners, {})
        return join_runs(cells, ragged.offsets_of(found.sizes)[:-1])


def _ids(messages: Messages, path: JsonPath, column: pa.Array) -> pa.StringArray:
    """Return the ids at this path, and reject the messages with an unfit one."""
    cells = messages.values(path)
    for row in [row for row, cell in enumerate(cells) if type(cell) not in _ITEM_TYPES]:
        cell = cells[row]
        if not (type(cell) is float and cell.is_integer() and abs(cell) < _EXACT_FLOATS):
            messages.reject(row, f"the id is {kind_of(cell)}, not text or a whole number")
    texts = trimmed(column, path.text)
    for row in messages.standing(text_sizes(texts) > MAX_ITEM_BYTES):
        messages.reject(row, f"the id is longer than the limit of {MAX_ITEM_BYTES:,} bytes")
    return texts


def _beside(messages: Messages, path: JsonPath, sizes: Int64s) -> list[Any]:
    """Return a cell for each item. One sum of money is the order's, and must not be repeated."""
    found = messages.find(path)
    if np.array_equal(found.sizes, sizes):
        return found.cells
    cells: list[Any] = []
    is_money = path.option in ("price_path", "value_path", "discount_path")
    spans = pairwise(ragged.offsets_of(found.sizes).tolist())
    for row, (size, (start, stop)) in enumerate(zip(sizes.tolist(), spans, strict=True)):
        its = found.cells[start:stop]
        if not found.is_list[row] and (its == [None] or not is_money):
            its *= size
        if len(its) != size and size and path.option != "label_path":
            messages.reject(row, f"`{path.option}=` gives {len(its):,} values for {size:,} items")
        cells += its if len(its) == size else [None] * size
    return cells


def _reason(path: JsonPath | str, cell: Any, why: Question) -> str:
    """`path` is text for the field of a condition."""
    if why is TOO_LONG:
        return f"an item is longer than the limit of {MAX_ITEM_BYTES:,} bytes"
    if why is TOO_MUCH or (type(cell) is int and isinstance(path, JsonPath)):
        return f"a line's value is over the limit of {MAX_LINE_VALUE:,.0f}"
    shown = repr(cell[:40]) if type(cell) is str else kind_of(cell)
    if isinstance(path, str):
        return f"`where=`: {path} is {shown}, which {why}"
    if path.option == "quantity_path" and why is not TWO_WAYS:
        return f"the quantity {str(cell)[:40]!r} is not a number"
    if type(cell) is not str:
        return f"{path} is {shown}, not a number"
    return f"{path} is {shown}, which {why}"


def _segment(messages: Messages, path: JsonPath) -> Segment:
    column = as_text(as_column(messages.values(path), odd=None), path.text)
    messages.count_missing(path, column)
    for row in messages.standing(text_sizes(column) > MAX_SEGMENT_TEXT):
        if (size := len(column[row].as_py())) > MAX_SEGMENT_TEXT:
            messages.reject(row, f"{path} has {size:,} characters; the limit is {MAX_SEGMENT_TEXT}")
    return read_segment(column, path.text)


def _labels(lines: Lines, columns: Columns) -> dict[str, str]:
    """Keep each item's last label, cut to a length that no limit refuses."""
    if (texts := columns.get("label_path")) is None:
        return {}
    items = lines.items
    rows = np.flatnonzero(lines.is_titled & (text_sizes(texts := as_text(texts, "")) > 0))
    last = np.full(len(items.names), -1)
    last[items.codes.take(items.offsets.take(rows))] = rows
    codes = np.flatnonzero(last >= 0)
    texts = trimmed(texts.take(as_arrow(last[codes])), "")
    if text_sizes(texts).max(initial=0) > MAX_LABEL:
        texts = pc.utf8_slice_codeunits(texts, 0, MAX_LABEL)
    names = items.names.take(as_arrow(codes[text_sizes(texts) > 0]))
    return dict(zip(names.to_pylist(), texts.drop_null().to_pylist(), strict=True))
