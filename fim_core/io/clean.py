"""The stage that gives rows their items, quantities and values, and drops those that are no sales.

A table's rows and a message's lines both come here, so the two read a cell alike.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fim_core.baskets import ragged
from fim_core.baskets.arrow import as_numpy, string_array, with_nulls
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.names import clean_names
from fim_core.errors import Answer, Question
from fim_core.io import remarks
from fim_core.io.aliases import plain
from fim_core.io.cells import (
    CROSS,
    FLAGS,
    NO,
    NO_NUMBER,
    YES,
    Numbers,
    encoded,
    is_filled,
    is_text,
    judged,
    read_amounts,
    text_sizes,
    texts_of,
    trimmed,
)
from fim_core.io.merging import from_ticks, side_by_side, without_multipliers
from fim_core.io.options import MessageOptions
from fim_core.io.row_filter import RowFilter, apply_where
from fim_core.io.schema import TableSchema
from fim_core.io.values import line_values
from fim_core.limits import MAX_ITEM_BYTES
from fim_core.native.arrays import Bools
from fim_core.parsing.amounts import is_missing, readings_of
from fim_core.parsing.conditions import by_column

PURCHASES = {"purchase", "purchased", "buy", "transaction", "order", "ordered", "sale"}
_BROWSING = re.compile(
    r".*(?:view|click|cart|wishlist|impression|search|detail).*|pv|fav|add|remove|begincheckout"
)
_CANCELLED = re.compile(
    r"(?:wc|order|payment)?(?:cancell?ed|failed|void|voided|declined|storniert|fehlgeschlagen"
    r"|annulee?|echouee?|(?:cancela|anula|falli)d[oa]|falhou|(?:annulla|falli)t[oa]|geannuleerd"
    r"|mislukt)"
)
# By a column's role, whether a cell marks a row as no sale. MySQL has a date of zeros for none.
_EXCLUDES: dict[str, Callable[[str], bool]] = {
    "event": lambda text: bool(_BROWSING.fullmatch(plain(text))),
    "status": lambda text: bool(_CANCELLED.fullmatch(plain(text))),
    "cancelled": lambda text: bool(text.strip("0-:. ?")) and not (text in NO or is_missing(text)),
}
_TOTALS = {"all", "total", "totals", "grand total", "sum"}
_WRITTEN_LIST = r"""^\s*[\[{]\s*['"]?|['"]?\s*[\]}]\s*$"""
TOO_LONG = Question(f"is over an item's limit of {MAX_ITEM_BYTES:,} bytes")


class Lines(NamedTuple):
    items: Baskets
    """A basket for each row, the dropped ones too."""
    is_return: Bools
    is_titled: Bools
    """Whether the row's label is that of its item, and not the item itself."""
    stand_ins: list[str]
    """The names and ids that stood in for a blank code."""


def clean(rows: RowFilter, schema: TableSchema, options: MessageOptions) -> Lines:
    for conditions in by_column(schema.conditions):
        apply_where(rows, conditions, schema.style, options.zone)
    for column, role in schema.exclusions.items():
        remark = remarks.BROWSING if role == "event" else remarks.CANCELLED
        rows.drop(rows.where(column, _EXCLUDES[role]), remark)
    quantities, is_return = _quantities(rows, schema, options)
    items, is_titled, stand_ins = _items(rows, schema), rows.kept, list[str]()
    if schema.is_long and len(items.codes) < len(items):
        items, is_titled, stand_ins = _with_stand_ins(rows, schema, items)
    if schema.has_multipliers:
        items = without_multipliers(items)
    if schema.is_long:
        items = _with_numbers(items, rows, schema, options, quantities)
    return Lines(items, is_return, is_titled & rows.kept, stand_ins)


def _with_numbers(
    items: Baskets,
    rows: RowFilter,
    schema: TableSchema,
    options: MessageOptions,
    quantities: Numbers | None,
) -> Baskets:
    """Give the items, of which each row has one or none, their quantities and values."""
    has_item = slice(None) if len(items.codes) == len(items) else items.sizes > 0
    if quantities:
        items = replace(items, quantities=quantities.numbers[has_item])
    elif items.quantities is not None:  # They were within the items' cells.
        quantities = Numbers(np.ones(len(items)), [])
        quantities.numbers[has_item] = items.quantities
    if schema.money:
        items = replace(items, values=line_values(rows, schema, options, quantities)[has_item])
    return items


def _quantities(
    rows: RowFilter, schema: TableSchema, options: MessageOptions
) -> tuple[Numbers | None, Bools]:
    """Drop the returns. Return the quantities, and which rows were dropped for theirs."""
    is_return = np.zeros(len(rows.kept), np.bool_)
    if schema.quantity is None:
        return None, is_return
    read = read_amounts(rows.columns[schema.quantity], schema.quantity, schema.style)
    if not options.keep_returns:
        is_return = rows.kept & (read.numbers <= 0)
        rows.drop(is_return, remarks.RETURNS)
    for why, bad in read.problems:
        read.numbers[bad] = np.nan
        if why is NO_NUMBER and not options.keep_returns:
            answer = Answer({"keep_returns": True}, "to count every row")
            rows.reject(bad, schema.quantity, Question("is no quantity", [answer]))
    return read, is_return


def _items(rows: RowFilter, schema: TableSchema) -> Baskets:
    if not schema.items:
        return from_ticks([], [], len(rows.kept))
    if schema.form == "flags":
        return _flags(rows, schema)
    if schema.form == "cells":
        return side_by_side([item_cells(rows, name) for name in schema.items])
    lists = rows.columns[schema.items[0]]
    if schema.item_separator:
        texts = pc.replace_substring_regex(trimmed(lists, schema.items[0]), _WRITTEN_LIST, "")
        mark = re.escape(schema.item_separator)
        lists = pc.split_pattern_regex(texts, rf"""['"]\s*{mark}\s*['"]|{mark}""")
    values = rows.columns[schema.money.column] if schema.money else None
    is_known = values is not None and values.null_count < len(values)
    return Baskets.from_arrow(lists, values=values if is_known else None)


def item_cells(rows: RowFilter, name: str, prefix: str = "", only: Bools | None = None) -> Baskets:
    """Return a basket of each cell, or of `only` some."""
    cells = rows.columns[name]
    if only is not None:
        cells = cells.take(with_nulls(np.arange(len(only)), ~only))
    distinct, codes = encoded(cells)
    values = distinct
    if prefix:
        values = string_array(text and prefix + text for text in texts_of(values, name))
    if is_text(values.type):
        values = trimmed(values, name)
        if (is_long := text_sizes(values) > MAX_ITEM_BYTES).any():
            rows.reject(np.append(is_long, False).take(codes), name, TOO_LONG)
            values = values.take(with_nulls(np.arange(len(values)), is_long))
    names, new_codes = clean_names(values, cells.type == pa.string() and values.equals(distinct))
    return Baskets(*ragged.recode_distinct(np.arange(len(codes) + 1), codes, new_codes), names)


def _with_stand_ins(
    rows: RowFilter, schema: TableSchema, items: Baskets
) -> tuple[Baskets, Bools, list[str]]:
    """Give a row without a code its product's id, or else its name, or else drop it."""
    is_loose, is_titled, stand_ins = np.zeros(len(items), np.bool_), rows.kept, []
    if schema.keys:
        is_loose = ~is_filled(rows.columns[schema.keys[0]])
    if schema.label and (is_loose.any() or schema.fills_down):
        is_total = (items.sizes == 0) & rows.where(schema.label, _TOTALS.__contains__)
        rows.drop(is_total if schema.fills_down else is_total & is_loose, remarks.TOTALS)
    for name in filter(None, (schema.stable_id, schema.label)):
        is_blank = items.sizes == 0
        others = item_cells(rows, name, only=is_blank)
        stand_ins += others.names.to_pylist()
        if schema.has_codes:
            rows.count(others.sizes > 0, remarks.UNCODED)
        items, is_titled = side_by_side([items, others]), ~is_blank
    rows.drop(is_loose & (items.sizes == 0), remarks.BLANK_ROWS)
    rows.drop(items.sizes == 0, remarks.ITEMLESS)
    return items, is_titled, stand_ins


def _flags(rows: RowFilter, schema: TableSchema) -> Baskets:
    if schema.has_counts:
        first = (*schema.keys, *rows.columns)[0]
        rows.drop(rows.where(first, _TOTALS.__contains__), remarks.TOTALS)
    is_blank, ticked = np.full(len(rows.kept), schema.spells_no), []
    pivot = Answer({"pivot": True}, "if its numbers are quantities")
    why = Question("is neither 0 nor 1", [pivot])
    if schema.has_counts:
        why = Question("is no quantity")
    for name in schema.items:
        cells = rows.columns[name]
        if is_blank.any():
            is_blank &= ~is_filled(cells)
        if pa.types.is_boolean(cells.type):
            ticked.append(as_numpy(pc.indices_nonzero(cells)))
            continue
        ticks = judged(cells, name, _count if schema.has_counts else _tick)
        rows.reject(ticks < 0, name, why)
        ticked.append(np.flatnonzero(ticks > 0))
    rows.drop(is_blank, remarks.BLANK_ROWS)
    return from_ticks(schema.items, ticked, len(rows.kept))


def _tick(text: str) -> int:
    """Return 1 for yes, 0 for no and -1 for anything else."""
    if text in YES or text == CROSS:
        return 1
    return 0 if text in FLAGS or is_missing(text) else -1


def _count(text: str) -> int:
    point, comma, _ = readings_of(text)
    number = comma if point is None else point
    return _tick(text) if number is None else number > 0
