"""Working out, from a table's columns, how it holds baskets."""

from dataclasses import replace

import pyarrow as pa

from fim_core.errors import InputError
from fim_core.reading import roles
from fim_core.reading.cells import filled_rows, is_list
from fim_core.reading.column_names import column_of, given_or, named, only, renamed
from fim_core.reading.dates import read_times
from fim_core.reading.details import (
    check_listed_money,
    given_details,
    with_found_segments,
    with_money,
)
from fim_core.reading.one_hot import find_item_columns, is_flag
from fim_core.reading.options import SEPARATORS, ReadingOptions, parse_separator
from fim_core.reading.roles import BASKET, ITEM, QUANTITY, ROW_NUMBER, THING, USUAL
from fim_core.reading.shape import Shape

_NUMBERED = rf"(?:{THING}|column|v)?\d+"


def find_shape(table: pa.Table, options: ReadingOptions, with_times: bool = False) -> Shape:
    """Return the shape of a table, given all of it or its first rows."""
    names = table.column_names
    keys = [column_of(name, names) for name in options.basket_column]
    item = next(iter(given_or(options.item_column, names, [])), None)
    if item in keys:
        raise InputError(f"the column {item!r} cannot be both the basket and the item")
    attributes = [_attribute(text, names) for text in options.attribute_column]
    details = given_details(names, options)
    conditions = [
        replace(each, column=column_of(each.column, names)) for each in options.conditions
    ]
    others = (options.time_column, options.label_column, options.quantity_column)
    taken = [*keys, *(name for _, name in attributes), *(c.column for c in conditions), *others]
    taken += details.columns
    if item is None:
        taken += options.ignore  # A one-hot table's items are its columns.
    shape = _find_items(table, keys, item, [name for name in names if name not in taken], options)
    rest = [name for name in names if name not in (*shape.items, *shape.keys)]
    if shape.is_long:
        is_code = named(shape.items, roles.ITEM_CODE)
        titles = roles.name_columns(table, rest, shape.keys) if is_code else []
        if label := given_or(options.label_column, names, titles if len(titles) == 1 else []):
            has_codes = not len(table) or filled_rows(table, shape.items[0]).any()
            shape = replace(shape, label=label[0], has_codes=bool(has_codes))
    if shape.form != "flags" and not options.keep_returns:
        quantities = _quantities(names, rest, options)
        voids = [name for name in named(rest, roles.VOID) if is_flag(table[names.index(name)])]
        shape = replace(shape, quantity=only(quantities, "quantity", names) if quantities else None)
        # A condition on the column says what the user wants of it.
        shape = replace(shape, void=next((name for name in voids if name not in taken), None))
    if shape.form == "cells" and len(shape.items) == 1:
        shape = _with_item_separator(table, shape, options.item_separator)
    if with_times:
        times = given_or(options.time_column, names, []) or _find_times(table, shape, options)
        ids = [] if shape.keys else named(rest, f"{BASKET}|id")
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
        quantities = _quantities(names, free, options)
        details = with_money(details, table, free, quantities, options)
    else:
        has_lists = shape.form == "lists" and not shape.item_separator
        check_listed_money(details, table, has_lists, options.value_column is not None)
    return replace(shape, details=details)


def _quantities(names: list[str], free: list[str], options: ReadingOptions) -> list[str]:
    found = named(free, QUANTITY) or named(free, roles.SHOPS_QUANTITY)[:1]
    return given_or(options.quantity_column, names, found)


def _find_items(
    table: pa.Table, keys: list[str], item: str | None, free: list[str], options: ReadingOptions
) -> Shape:
    names = table.column_names
    lists = [each.name for each in table.schema if is_list(each.type)]
    if item is not None:
        return Shape("lists", [item], keys) if item in lists else _long(table, keys, item)
    if {"items", "count", "support"} <= set(names):
        raise InputError("the table holds itemsets that were mined, not baskets")
    item_like = named(free, ITEM)
    is_explained = not item_like and named(free, f"{USUAL}|{ROW_NUMBER}") == free
    if options.item_column == "none" and not options.attribute_column:
        raise InputError("`item_column='none'` needs `attribute_column=`")
    if options.item_column == "none" or (options.attribute_column and is_explained):
        return Shape("cells", [], keys or roles.order_columns(table, free)[:1])
    if chosen := [name for name in lists if name in item_like] or (not item_like and lists):
        return Shape("lists", [only(chosen, "item", names)], keys)
    cells = [name for name in free if not named([name], ROW_NUMBER)]
    # Beside Item 1 and Item 2, a column named Items is their number.
    numbered = named(free, rf"{THING}\d+")
    is_padded = len(numbered) > 1 and item_like == named(item_like, "items")
    is_all_padded = len(cells) > 2 and not keys and named(cells, _NUMBERED) == cells
    found = find_item_columns(
        table, free, options.pivot, may_count=not (is_padded or is_all_padded)
    )
    if found:
        shape = Shape("flags", found.items, keys or found.orders, spells_no=found.spells_no)
        return replace(shape, has_quantities=found.has_quantities)
    if is_all_padded:
        return Shape("cells", cells, has_only_items=True)
    if is_padded:
        return Shape("cells", numbered, keys or named(free, BASKET)[:1])
    return _long(table, keys, None)


def _long(table: pa.Table, keys: list[str], item: str | None) -> Shape:
    names = table.column_names
    skipped = (*keys, item, *named(names, f"{QUANTITY}|{ROW_NUMBER}"))
    free = [name for name in names if name not in skipped]
    orders = keys or roles.order_columns(table, free)
    free = [name for name in free if name not in orders]
    if item is None:
        found = roles.item_columns(table, free, orders)
        if blank := not found and named(free, ITEM):
            raise InputError(
                f"the column {blank[0]!r} is blank: name the one that holds the items with "
                "`item_column=`",
                choices=[name for name in free if name not in blank],
            )
        unexplained = [name for name in free if not named([name], USUAL)]
        alone = unexplained if orders and len(unexplained) == 1 else []
        item = only(found or alone, "item", names)
    if not keys:
        # Beside a date, say, a customer's rows may be one basket or many.
        rest = [name for name in free if name != item]
        if len(rest) <= 1 and not orders:
            orders = named(rest, roles.PERSON)
        if orders or not named([item], rf"{THING}s"):
            keys = [only(orders, "basket", names)]
    return Shape("cells", [item], keys)


def _with_item_separator(table: pa.Table, shape: Shape, given: str | None) -> Shape:
    """Find out whether each cell is a list, such as "tea,jam" or "['tea', 'jam']"."""
    (item,) = shape.items
    if given is None:
        rows = [row for row in table.select([item, *shape.keys])[:200].to_pylist() if row[item]]
        cells = [str(row[item]) for row in rows]
        is_plural = bool(named([item], rf"{THING}s|skus"))
        if shape.keys and len({str([row[key] for key in shape.keys]) for row in rows}) < len(rows):
            return shape
        uses = {mark: sum(mark in cell for cell in cells) for mark in ";|,"}
        best = max(uses, key=uses.__getitem__)
        are_many = 4 * uses[best] > len(cells)
        if is_plural and are_many:
            given = best
        elif (
            not shape.keys
            or (is_plural and uses[best])
            or (are_many and (uses[best] > 2 or best == "|"))
        ):
            between = SEPARATORS[best if uses[best] else " "]
            if_one = "`item_separator='none'`"
            if not shape.keys:
                if_one += " and `basket_column=`"
            raise InputError(
                f"cannot tell whether a cell of {item!r} is a whole basket: if so, pass "
                f"`item_separator={between!r}`; if it is one item, {if_one}",
                choices=[between, "none"],
            )
    if given in (None, "none"):
        return (
            shape if shape.keys else replace(shape, keys=[only([], "basket", table.column_names)])
        )
    separator = parse_separator(str(given), "item_separator")
    return replace(shape, form="lists", label=None, item_separator=separator)


def _find_times(table: pa.Table, shape: Shape, options: ReadingOptions) -> list[str]:
    days, clocks = time_columns(table, shape, options)
    return [only(days, "time", table.column_names), *clocks[:1]] if days else []


def time_columns(
    table: pa.Table, shape: Shape, options: ReadingOptions
) -> tuple[list[str], list[str]]:
    """Return the columns that could hold the dates, and those that could hold their clocks."""
    names = [name for name in table.column_names if name not in shape.items]
    found = next(filter(None, (named(names, pattern) for pattern in roles.TIMES)), [])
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
