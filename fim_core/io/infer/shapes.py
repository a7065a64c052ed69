"""How a table holds its baskets: which columns are the items, and which the order."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby

from fim_core.baskets.arrow import string_array
from fim_core.errors import Answer, InputError, ask
from fim_core.io.aliases import (
    ALIASES,
    BASKET,
    ITEM,
    THING,
    USUAL,
    column_of,
    listed,
    matching,
    named,
    ranks,
    renamed,
)
from fim_core.io.cells import NumberStyle, encoded, is_filled, is_list
from fim_core.io.infer.one_hot import one_hot
from fim_core.io.infer.sample import Sample
from fim_core.io.options import SEPARATORS, join_answer, parse_separator
from fim_core.io.schema import TableSchema

_NUMBERED = rf"(?:{THING}|column|v)?\d+"
_PLURAL = rf"{THING}s|skus"
_PACKED = re.compile(r"(?i)\b(?:qty|quantity|price)['\"]? ?[:=] ?[^\s:]*\d")
_ENOUGH_ROWS = 10
_ANSWERS = 3


def named_columns(sample: Sample, schema: TableSchema) -> TableSchema:
    options, names = sample.options, sample.names
    keys = list(dict.fromkeys(column_of(name, names) for name in options.basket_column))
    items = sample.given("item_column") or []
    if set(items) & set(keys):
        raise InputError(f"the column {items[0]!r} cannot be both the basket and the item")
    attributes = []
    for text in options.attribute_column:
        name, column = renamed(text, names)
        as_typed = text if text in names else text.rpartition("=")[2]
        attributes.append((f"{name or as_typed}=", column))
    conditions = [replace(it, column=column_of(it.column, names)) for it in options.conditions]
    style = NumberStyle(
        options.decimal_mark, options.day_first, True, sample.table.separator != ";"
    )
    return TableSchema(
        "cells", items, keys, attributes=attributes, conditions=conditions, style=style
    )


def items_and_orders(sample: Sample, schema: TableSchema) -> TableSchema:
    """Among other files, a table that raises a question here may well be one to join."""
    try:
        return _shape(sample, schema)
    except InputError as error:
        keys = named(sample.names, "order", "customer", "item_code") or sample.names[:1]
        may_join = sample.settings.has_several_files and any(map(sample.is_unique, keys))
        if error.questions and may_join:
            answers = join_answer(sample.table.name), *error.questions[0].answers
            raise ask(error.cause, *answers, choices=error.choices) from None
        raise


def _shape(sample: Sample, schema: TableSchema) -> TableSchema:
    if schema.items and is_list(sample.columns[schema.items[0]].type):
        return replace(schema, form="lists")
    if not schema.items:
        if {"items", "count", "support"} <= set(sample.names):
            raise InputError("the table holds itemsets that were mined, not baskets")
        taken = {*sample.mentioned, *sample.options.ignore}  # A one-hot table's items are columns.
        free = [name for name in sample.free(schema) if name not in taken]
        for detect in (_attributes_alone, _lists, _one_hot_or_padded):
            if found := detect(sample, schema, free):
                return found
    return _row_an_item(sample, schema)


def _attributes_alone(sample: Sample, schema: TableSchema, free: list[str]) -> TableSchema | None:
    if sample.options.item_column == "none" and not schema.attributes:
        raise InputError("`item_column='none'` needs `attribute_column=`")
    is_explained = not named(free, *ITEM) and named(free, *USUAL, "row_number") == free
    if sample.options.item_column == "none" or (schema.attributes and is_explained):
        return replace(schema, keys=schema.keys or _order_columns(sample, free)[:1])
    return None


def _lists(sample: Sample, schema: TableSchema, free: list[str]) -> TableSchema | None:
    lists = [name for name in named(free, *ITEM) or free if is_list(sample.columns[name].type)]
    if len(lists) > 1:
        raise _which_item(sample, schema, lists)
    return replace(schema, form="lists", items=lists) if lists else None


def _one_hot_or_padded(sample: Sample, schema: TableSchema, free: list[str]) -> TableSchema | None:
    row_numbers, item_like = named(free, "row_number"), named(free, *ITEM)
    cells = [name for name in free if name not in row_numbers]
    # Beside Item 1 and Item 2, a column named Items is their number.
    numbered = matching(free, rf"{THING}\d+")
    is_padded = len(numbered) > 1 and item_like == matching(item_like, "items")
    is_all_padded = len(cells) > 2 and not schema.keys and matching(cells, _NUMBERED) == cells
    if found := one_hot(sample, schema, free, may_count=not (is_padded or is_all_padded)):
        return found
    if is_all_padded:
        return replace(schema, items=cells, has_only_items=True)
    if is_padded:
        return replace(schema, items=numbered, keys=schema.keys or matching(free, BASKET)[:1])
    return None


def _row_an_item(sample: Sample, schema: TableSchema) -> TableSchema:
    skipped = named(sample.names, "quantity", "row_number")
    free = [name for name in sample.free(schema) if name not in skipped]
    orders = schema.keys or _order_columns(sample, free)
    free = [name for name in free if name not in orders]
    if not schema.items:
        likely = replace(schema, keys=orders or _likely_orders(sample, free)[:1])
        items = _item_columns(sample, likely, free) or _only_one_left(sample, orders, free)
        if len(set(items)) != 1:
            raise _which_item(sample, likely, items)
        schema = replace(schema, items=items[:1])
    rest = [name for name in free if name not in schema.items]
    if not orders and len(rest) == 1:  # Beside a date, a customer's rows may be one basket or many.
        orders = named(rest, "customer") or matching(rest, "id")
    if schema.keys or len(set(orders)) == 1:
        return replace(schema, keys=schema.keys or orders[:1])
    if not orders and (matching(schema.items, _PLURAL) or sample.options.item_separator):
        return schema
    raise _which_order(sample, schema, orders)


def _order_columns(sample: Sample, free: list[str]) -> list[str]:
    """Return the columns that could number the orders. Several are a matter for the user."""
    found = sample.find(free, "order", lambda name: is_filled(sample.columns[name]).any())
    if not len(sample.table.sample):
        found = sample.find(free, "order")
    if matching(sample.names, "lineitemname"):
        found = [*matching(found, BASKET), *matching(free, "name")] or found  # Shopify's number.
    found = _best(found, lambda name: len(sample.filled(name)))
    found = matching(found, BASKET) or found
    found = _best(found, lambda name: len(set(sample.filled(name))) > 1)
    if not all(map(sample.is_unique, matching(found, "order.*"))):  # Others may number the lines.
        found = [name for name in found if not sample.is_unique(name)]
    # Beside an id, the number on the ticket may start again each day.
    if matching(found, "order.*") == found and len(ids := matching(found, "orderid")) == 1:
        return ids
    groupings = {tuple(encoded(string_array(sample.texts(name)))[1].tolist()) for name in found}
    are_alike = len(groupings) == 1 and len(set(*groupings)) > 1
    return (matching(found, "order.*") or found)[:1] if are_alike else found


def _name_columns(sample: Sample, schema: TableSchema, free: list[str]) -> list[str]:
    """Return the columns that are likeliest to hold the products' names."""
    # WooCommerce's `Item #` counts the lines of an order.
    plainly = [name for name in free if "#" not in name]
    found = sample.find(plainly, "item_name") or sample.find(free, "item_name")
    # A bare `name` is the customer's, unless it changes within orders.
    return found or sample.find(free, "name", lambda it: sample.changes_within_orders(it, schema))


def _item_columns(sample: Sample, schema: TableSchema, free: list[str]) -> list[str]:
    """Return the columns that could be the item. A code is preferred to a name."""
    titles = _name_columns(sample, schema, free)
    if len(titles) != 1:
        codes = _best(named(free, "item_code"), lambda name: len(sample.filled(name)))
        rivals = matching(codes, f"(?!lineitemid$)(?:{'|'.join(ALIASES['item_code'][:2])})")
        return list(filter(sample.is_filled, rivals)) or sample.find(codes, "item_code") or titles
    # The name stands in for a blank code, so that all files with this header agree.
    codes = next(ranks(free, "item_code"), [])
    names = sample.texts(titles[0])
    repeats = len(names) >= max(_ENOUGH_ROWS, 2 * len(set(names)))
    if len(codes) == 1 and repeats and sample.is_unique(codes[0]) and matching(codes, ".*itemid"):
        raise ask(
            f"{codes[0]!r} differs in every row, though {titles[0]!r} does not",
            Answer({"item_column": titles[0]}, "if it only numbers the rows"),
            Answer({"item_column": codes[0]}, "if it is the item"),
        )
    return codes or titles


def _only_one_left(sample: Sample, orders: Sequence[str], free: list[str]) -> list[str]:
    """A table of whole orders may well have one column of an unknown name, and no items."""
    unexplained = [name for name in free if not named([name], *USUAL)]
    if not orders or len(unexplained) != 1 or named(free, *ITEM):
        return []
    has_lists = len(sample.names) == 2 or sample.options.item_separator
    return unexplained if has_lists or not sample.is_unique(orders[0]) else []


def _which_item(sample: Sample, schema: TableSchema, found: list[str]) -> InputError:
    taken = {*sample.mentioned, *named(sample.names, "order", "row_number")}
    free = [name for name in sample.names if name not in taken and sample.is_filled(name)]
    for name in free:
        _refuse_packed(sample, name)

    def likeness(name: str) -> tuple[bool, ...]:
        orders = sample.by_order(name, replace(schema, fills_down=True))
        is_changing = any(len(set(texts) - {""}) > 1 for texts in orders)
        is_plain = not (sample.kind(name) or named([name], "time", "customer", "store", "status"))
        return is_plain, is_changing, not sample.is_unique(name), not sample.has_numbers(name)

    likely = sorted(found or free, key=likeness, reverse=True)
    answers = [Answer({"item_column": name}) for name in likely[:_ANSWERS]]
    if not found and 2 * sum(map(sample.has_numbers, free)) > len(free):
        pivot = Answer({"pivot": True}, "if each column is an item, with numbers in its cells")
        answers.insert(0 if all(map(sample.has_numbers, free[1:])) else len(answers), pivot)
    if not found and not any(map(sample.kind, free)):
        categories = {"item_column": "none", "attribute_column": free}
        answers.append(Answer(categories, "for items such as Sex=F"))
    return _which(sample, "holds the items", found, answers)


def _which_order(sample: Sample, schema: TableSchema, found: Sequence[str]) -> InputError:
    free = sample.free(schema)
    answers = [Answer({"basket_column": name}) for name in _likely_orders(sample, found or free)]
    customers, days = sample.find(free, "customer"), sample.find(free, "time", sample.has_dates)
    if customers and days and not found:
        visit = {"basket_column": [customers[0], days[0]]}
        answers.insert(0, Answer(visit, "for a basket each time that a customer comes"))
    return _which(sample, "numbers the orders", found, answers[:_ANSWERS])


def _likely_orders(sample: Sample, names: Sequence[str]) -> list[str]:
    """An order's rows lie together, and of two such columns it is the finer."""

    def likeness(name: str) -> tuple[int, ...]:
        runs = [text for text, _ in groupby(sample.filled(name))]
        is_plain = sample.kind(name) not in ("time", "money")
        has_runs = 1 < len(runs) < len(sample.texts(name))
        return is_plain, has_runs, has_runs and len(runs) == len(set(runs)), len(set(runs))

    return sorted(filter(sample.is_filled, names), key=likeness, reverse=True)


def _which(sample: Sample, does: str, found: Sequence[str], answers: list[Answer]) -> InputError:
    first, last = sample.table.other_readings, []
    if first and "basket_per_line" in first[0].options:
        first, last = [], first
    cause = f"cannot tell which column {does}, among {listed(found or sample.names)}"
    if sample.table.other_readings:
        cause += " (without a header, columns are numbered from 1)"
    return ask(cause, *first, *answers, *last, choices=found or sample.names)


def lists_in_cells(sample: Sample, schema: TableSchema) -> TableSchema:
    """Find out whether each cell is a list, such as "tea,jam" or "['tea', 'jam']"."""
    if not schema.is_long:
        return schema
    _refuse_packed(sample, schema.items[0])
    separator = sample.options.item_separator or _item_separator(sample, schema)
    if separator != "none":
        return replace(
            schema, form="lists", item_separator=parse_separator(separator, "item_separator")
        )
    if not schema.keys:
        raise _which_order(sample, schema, [])
    return schema


def _item_separator(sample: Sample, schema: TableSchema) -> str:
    (item,) = schema.items
    if any(sum(map(bool, texts)) > 1 for texts in sample.by_order(item, schema)):
        return "none"
    cells, is_plural = sample.filled(item), bool(matching([item], _PLURAL))
    uses = {mark: sum(mark in cell for cell in cells) for mark in ";|,"}
    best = max(uses, key=uses.__getitem__)
    are_many = 4 * uses[best] > len(cells)
    if is_plural and are_many:
        return best
    is_possible = uses[best] if is_plural else are_many and (uses[best] > 2 or best == "|")
    if schema.keys and not is_possible:
        return "none"
    answers = [
        Answer({"item_separator": SEPARATORS[best if uses[best] else " "]}, "if so"),
        Answer({"item_separator": "none"}, "if it is one item"),
    ]
    cause = f"cannot tell whether a cell of {item!r} is a whole basket"
    choices = [each.options["item_separator"] for each in answers]
    raise ask(cause, *(answers if uses[best] else answers[::-1]), choices=choices)


def _refuse_packed(sample: Sample, name: str) -> None:
    cells = sample.filled(name)
    if 2 * sum(bool(_PACKED.search(cell)) for cell in cells) > len(cells):
        raise InputError(
            f"each cell of {name!r} packs an order's lines with their quantities and prices, "
            "which cannot be read",
            "export the orders again, with a row for each line",
        )


def labels(sample: Sample, schema: TableSchema) -> TableSchema:
    """Find the items' display names, and what stands in for a blank code."""
    if not schema.is_long:
        return schema
    free, is_code = sample.free(schema), bool(named(schema.items, "item_code"))
    label = sample.given("label_column")
    if label is None:
        label = _name_columns(sample, schema, free) if is_code else []
    ids = sample.find(free, "stable_id") if matching(schema.items, ".*sku.*") else []
    stable_id = ids[0] if ids and not sample.options.item_column else None
    schema = replace(schema, label=label[0] if len(label) == 1 else None, stable_id=stable_id)
    has_stand_in = schema.label or schema.stable_id
    return replace(schema, has_codes=sample.is_filled(schema.items[0]) or not has_stand_in)


def _best(names: list[str], score: Callable[[str], int]) -> list[str]:
    scores = list(map(score, names))
    return [name for name, its in zip(names, scores, strict=True) if its == max(scores)]
