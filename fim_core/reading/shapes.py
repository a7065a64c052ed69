"""Working out, from a table's columns, how it holds baskets."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from fim_core.errors import InputError
from fim_core.messages.conditions import Condition
from fim_core.reading.cells import is_list
from fim_core.reading.column_names import column_of, given_or, listed, named, only, plain, renamed
from fim_core.reading.dates import read_times
from fim_core.reading.details import (
    Details,
    check_listed_money,
    given_details,
    with_found_segments,
    with_money,
)
from fim_core.reading.options import SEPARATORS, ReadingOptions, parse_separator

YES = {"1", "1.0", "true", "t", "yes", "y"}
_NO = {"0", "0.0", "false", "f", "no", "n"}
FLAGS = YES | _NO | {"", "?"}

# These match a column's name in lower case, with only its letters and digits.
_KEY = r"(?:id|no|nr|num|number|key|code)"
_SALE = r"(?:order|invoice|transaction|trans|txn|basket|cart|receipt|bill|session)"
_BASKET = rf"{_SALE}{_KEY}?|tid"
_PERSON = rf"(?:customer|member|user|client){_KEY}?|id"
_THING = r"(?:line)?(?:item|product|article|stock)"
_ITEM_CODE = rf"{_THING}{_KEY}|{_THING}?sku{_KEY}?|barcode|ean|upc"
_ITEM_NAME = rf"{_THING}s?(?:name|description|title)?|description|skus"
_ITEM = f"{_ITEM_CODE}|{_ITEM_NAME}"
_QUANTITY = rf"{_THING}?(?:quantity|qty)(?:ordered|sold)?"
_WHEN = r"(?:date|time|datetime|timestamp)"
# Where several fit, the earlier wins.
_TIMES = (rf"(?:{_SALE}|purchase|sale)+{_WHEN}", "(?:created|ordered)at|datetime|timestamp", _WHEN)
_USUAL = "|".join([_BASKET, _PERSON, _ITEM, _QUANTITY, *_TIMES, "(?:unit)?price"])
_ROW_NUMBER = r"|index|unnamed\d+|indexlevel\d+"
_NUMBERED = rf"(?:{_THING}|column|v)?\d+"


@dataclass(frozen=True)
class Shape:
    """Where a table's items are. Rows with the same `keys` are one basket; with none, each is."""

    form: Literal["lists", "cells", "flags"]
    items: Sequence[str]
    keys: Sequence[str] = ()
    label: str | None = None
    quantity: str | None = None
    times: Sequence[str] = ()
    """One column, or a date's and a clock's."""
    day: str | None = None
    """Where no times are read: the column that shows whether far rows mean the same order."""
    id: str | None = None
    """Names the basket of each row, where there are no keys."""
    spells_no: bool = False
    """Whether flags are text that says no as well as yes. A row of blanks is then no basket."""
    item_separator: str | None = None
    attributes: Sequence[tuple[str, str]] = ()
    """What each one's items start with, and its column."""
    conditions: Sequence[Condition] = ()
    details: Details = field(default_factory=Details, repr=False)
    """They do not decide the baskets, so they stay out of `selection`."""

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.needed_columns, *self.details.columns]))

    @property
    def needed_columns(self) -> list[str]:
        """The columns without those that are only details."""
        others = [
            name for name in (self.label, self.quantity, self.day, self.id) if name is not None
        ]
        others += [name for _, name in self.attributes] + [c.column for c in self.conditions]
        return list(dict.fromkeys([*self.items, *self.keys, *self.times, *others]))

    @property
    def is_long(self) -> bool:
        """Whether a row is one item."""
        return self.form == "cells" and len(self.items) == 1 and bool(self.keys)

    def selection(self) -> str:
        """Say all that decides the baskets. Published files are known by it: it must not change."""
        conditions = {
            (c.column, c.value.casefold(), c.operator == "=" if c.bound is None else c.operator)
            for c in self.conditions
        }
        in_order: Any = sorted(conditions, key=lambda each: tuple(map(str, each)))
        return repr(replace(self, label=None, day=None, conditions=in_order))

    def describe(self) -> str:
        if self.form == "flags":
            parts = [f"a column for each of {len(self.items):,} items"]
        else:
            parts = [f"items in {listed(self.items)}"]
        parts.append(
            f"a basket for each {listed(self.keys, ' + ')}" if self.keys else "a basket a row"
        )
        if self.item_separator:
            parts[0] += f" with {SEPARATORS[self.item_separator]}s between them"
        parts += [f"labels in {self.label!r}"] * (self.label is not None)
        parts += [f"times in {listed(self.times, ' + ')}"] * bool(self.times)
        return ", ".join(parts + self.details.describe())


def find_shape(table: pa.Table, options: ReadingOptions, with_times: bool = False) -> Shape:
    """Return the shape of a table, given all of it or its first rows."""
    names = table.column_names
    keys = [column_of(name, names) for name in options.basket_column]
    item = None if options.item_column is None else column_of(options.item_column, names)
    if item in keys:
        raise InputError(f"the column {item!r} cannot be both the basket and the item")
    attributes = [_attribute(text, names) for text in options.attribute_column]
    details = given_details(names, options)
    conditions = [
        replace(each, column=column_of(each.column, names)) for each in options.conditions
    ]
    roles = (options.time_column, options.label_column, options.quantity_column)
    taken = [*keys, *(name for _, name in attributes), *(c.column for c in conditions), *roles]
    taken += details.columns
    if item is None:
        taken += options.ignore  # A one-hot table's items are its columns.
    shape = _find_items(table, keys, item, [name for name in names if name not in taken])
    rest = [name for name in names if name not in (*shape.items, *shape.keys)]
    if shape.is_long:
        titles = named(rest, _ITEM_NAME) if named(shape.items, _ITEM_CODE) else []
        label = given_or(options.label_column, names, titles if len(titles) == 1 else [])
        shape = replace(shape, label=label[0] if label else None)
    if shape.form != "flags" and not options.keep_returns:
        quantities = given_or(options.quantity_column, names, named(rest, _QUANTITY))
        shape = replace(shape, quantity=only(quantities, "quantity", names) if quantities else None)
    if shape.form == "cells" and len(shape.items) == 1:
        shape = _with_item_separator(table, shape, options.item_separator)
    if with_times:
        times = given_or(options.time_column, names, []) or _find_times(table, shape, options)
        ids = [] if shape.keys else named(rest, f"{_BASKET}|id")
        shape = replace(shape, times=times, id=ids[0] if len(ids) == 1 else None)
    shape = replace(shape, attributes=attributes, conditions=conditions)
    used = shape.columns + details.columns
    for name in {name for name in names if names.count(name) > 1}.intersection(used):
        raise InputError(f"the table has two columns named {name!r}")
    return shape


def with_details(table: pa.Table, shape: Shape, options: ReadingOptions) -> Shape:
    """Add the columns that give each basket's segments and each item's value."""
    names = table.column_names
    free = [name for name in names if name not in (*shape.items, *options.ignore)]
    details = with_found_segments(given_details(names, options), table, free, shape.keys, options)
    if shape.is_long:
        quantities = given_or(options.quantity_column, names, named(free, _QUANTITY))
        details = with_money(details, table, free, quantities, options)
    else:
        has_lists = shape.form == "lists" and not shape.item_separator
        check_listed_money(details, table, has_lists, options.value_column is not None)
    return replace(shape, details=details)


def with_day(table: pa.Table, shape: Shape, options: ReadingOptions) -> Shape:
    """Add a column of dates to a shape that has keys and no times, if the table has one."""
    if shape.times or not shape.keys:
        return shape
    given = given_or(options.time_column, table.column_names, [])
    days = given or _time_columns(table, shape, options)[0]
    is_usable = days and days[0] not in shape.keys and table.column_names.count(days[0]) == 1
    return replace(shape, day=days[0]) if is_usable else shape


def is_header(row: Sequence[str], options: ReadingOptions) -> bool:
    """Tell whether these cells are the names of a table's columns."""
    given = [*options.basket_column, *filter(None, [options.item_column])]
    if given and {plain(name) for name in given} <= set(map(plain, row)):
        return True
    usual = named(row, _USUAL)
    is_result = {"items", "count", "support"} <= set(row)
    is_order_line = named(usual, _BASKET) and (named(usual, _ITEM) or named(row, rf"{_THING}1"))
    is_padded = len(named(row, rf"{_THING}[12]")) == 2
    return is_result or (
        len(usual + named(row, rf"{_THING}1")) >= 2
        and (bool(is_order_line) or (is_padded and bool(usual)) or 3 * len(usual) >= len(row))
    )


def could_use(column: str, options: ReadingOptions) -> bool:
    """Tell whether a column of this name could be the basket or the item."""
    given = (*options.basket_column, options.item_column, options.time_column)
    return bool(named([column], f"{_BASKET}|{_ITEM}")) or column in given


def is_flag(column: pa.Array | pa.ChunkedArray) -> bool:
    """Tell whether the column holds only yes and no: truth values, 0 and 1, or such words."""
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        values = pc.unique(column)
        return len(values) <= 5 and all(v in (0, 1, None) or v != v for v in values.to_pylist())
    if pa.types.is_string(column.type):
        values = pc.unique(column).drop_null()
        return len(values) < 20 and {v.strip().lower() for v in values.to_pylist()} <= FLAGS
    return bool(pa.types.is_boolean(column.type))


def _find_items(table: pa.Table, keys: list[str], item: str | None, free: list[str]) -> Shape:
    names = table.column_names
    lists = [each.name for each in table.schema if is_list(each.type)]
    if item is not None:
        return Shape("lists", [item], keys) if item in lists else _long(names, keys, item)
    if {"items", "count", "support"} <= set(names):
        raise InputError("the table holds itemsets that were mined, not baskets")
    item_like = named(free, _ITEM)
    if chosen := [name for name in lists if name in item_like] or (not item_like and lists):
        return Shape("lists", [only(chosen, "item", names)], keys)
    if flags := _one_hot(table, free, keys):
        return flags
    cells = [name for name in free if not named([name], _ROW_NUMBER)]
    if len(cells) > 2 and not keys and named(cells, _NUMBERED) == cells:
        return Shape("cells", cells)
    # Beside Item 1 and Item 2, a column named Items is their number.
    if len(numbered := named(free, rf"{_THING}\d+")) > 1 and item_like == named(item_like, "items"):
        return Shape("cells", numbered, keys or named(free, _BASKET)[:1])
    return _long(names, keys, None)


def _one_hot(table: pa.Table, free: list[str], keys: list[str]) -> Shape | None:
    others = {
        name
        for name, column in zip(table.column_names, table.columns, strict=True)
        if not is_flag(column)
    }
    flags = [name for name in free if name not in others]
    rest = [name for name in free if name in others]
    if not flags or named(rest, _ITEM) or named(flags, f"{_ITEM}|{_QUANTITY}") == flags:
        return None
    if named(flags, _BASKET) and named(flags, _ITEM):
        return None  # A tiny long table, whose numbers happen to be 0 and 1.
    known = named(rest, "|".join([_BASKET, _PERSON, *_TIMES, _ROW_NUMBER]))
    if unknown := [name for name in rest if name not in known]:
        if len(flags) < 2 * len(unknown):
            return None
        raise InputError(
            f"a column an item must hold only 0 and 1, or yes and no, and {listed(unknown)} does "
            "not: leave it out with --ignore, or name the column of items with --item-column"
        )
    orders = named(free, _BASKET)
    ignored = {*orders, *named(flags, f"id|{_ROW_NUMBER}")}
    items = [name for name in flags if name not in ignored]
    texts = (
        text
        for name, column in zip(table.column_names, table.columns, strict=True)
        if pa.types.is_string(column.type) and name in items
        for text in pc.unique(column).drop_null().to_pylist()
    )
    spells_no = any(text.strip().lower() in _NO for text in texts)
    return Shape("flags", items, keys or orders, spells_no=spells_no)


def _long(names: list[str], keys: list[str], item: str | None) -> Shape:
    skipped = (*keys, item, *named(names, f"{_QUANTITY}|{_ROW_NUMBER}"))
    free = [name for name in names if name not in skipped]
    orders = named(free, _BASKET)
    if not orders and named(names, "lineitemname"):
        orders = named(free, "name")  # As Shopify calls an order's number.
    if item is None:
        unexplained = [name for name in free if not named([name], _USUAL)]
        alone = unexplained if (keys or orders) and len(unexplained) == 1 else []
        item = only(named(free, _ITEM_CODE) or named(free, _ITEM_NAME) or alone, "item", names)
    if not keys:
        # Beside a date, say, a customer's rows may be one basket or many.
        rest = [name for name in free if name != item]
        if len(rest) <= 1 and not orders:
            orders = named(rest, _PERSON)
        if orders or not named([item], rf"{_THING}s"):
            keys = [only(orders, "basket", names)]
    return Shape("cells", [item], keys)


def _with_item_separator(table: pa.Table, shape: Shape, given: str | None) -> Shape:
    """Find out whether each cell is a list, such as "tea,jam" or "['tea', 'jam']"."""
    (item,) = shape.items
    if given is None:
        rows = [row for row in table.select([item, *shape.keys])[:200].to_pylist() if row[item]]
        cells = [str(row[item]) for row in rows]
        is_plural = bool(named([item], rf"{_THING}s|skus"))
        if shape.keys and len({str([row[key] for key in shape.keys]) for row in rows}) < len(rows):
            return shape
        uses = {mark: sum(mark in cell for cell in cells) for mark in ";|,"}
        best = max(uses, key=uses.__getitem__)
        are_many = 4 * uses[best] > len(cells)
        if is_plural and are_many:
            given = best
        elif not shape.keys or (is_plural and uses[best]) or (are_many and uses[best] > 2):
            raise InputError(
                f"cannot tell whether a cell of {item!r} is a whole basket: if so, pass "
                "--item-separator, such as comma; if it is one item, --item-separator none"
                + " and --basket-column"
                * (not shape.keys)
            )
    if given in (None, "none"):
        return (
            shape if shape.keys else replace(shape, keys=[only([], "basket", table.column_names)])
        )
    return replace(shape, form="lists", label=None, item_separator=parse_separator(str(given)))


def _find_times(table: pa.Table, shape: Shape, options: ReadingOptions) -> list[str]:
    days, clocks = _time_columns(table, shape, options)
    return [only(days, "time", table.column_names), *clocks[:1]] if days else []


def _time_columns(
    table: pa.Table, shape: Shape, options: ReadingOptions
) -> tuple[list[str], list[str]]:
    """Return the columns that could hold the dates, and those that could hold their clocks."""
    names = [name for name in table.column_names if name not in shape.items]
    found = next(filter(None, (named(names, pattern) for pattern in _TIMES)), [])
    if options.time_column is not None or not found:
        return [], []
    days = [
        name
        for name in dict.fromkeys(found)
        if (read_times(table[table.column_names.index(name)][:200].combine_chunks()) >= 0).any()
    ]
    return days, [name for name in named(found, ".*time") if name not in days]


def _attribute(text: str, names: list[str]) -> tuple[str, str]:
    name, column = renamed(text, names)
    return f"{name or (text if text in names else text.rpartition('=')[2])}=", column
