"""The stage that gives rows their items, quantities and values, and drops those that are no sales.

A table's rows and a message's lines both come here, so the two read a cell alike.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import tzinfo
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fim_core.baskets import ragged
from fim_core.baskets.arrow import as_numpy, string_array, with_nulls
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.names import clean_names, find_codes
from fim_core.baskets.segments import Segment
from fim_core.errors import Answer, Question
from fim_core.io import remarks
from fim_core.io.aliases import plain
from fim_core.io.cells import (
    CROSS,
    FLAGS,
    NO,
    NO_NUMBER,
    YES,
    Columns,
    Numbers,
    NumberStyle,
    as_text,
    encoded,
    is_filled,
    is_text,
    judged,
    read_amounts,
    read_segment,
    refuse_rounded,
    size_of,
    text_sizes,
    texts_of,
    trimmed,
)
from fim_core.io.dates import read_moments
from fim_core.io.merging import from_ticks, side_by_side, without_multipliers
from fim_core.io.options import MessageOptions
from fim_core.io.remarks import Remark, Tally
from fim_core.io.schema import Money, TableSchema
from fim_core.limits import MAX_ITEM_BYTES, MAX_LINE_VALUE
from fim_core.native.arrays import Bools, Floats, Int64s
from fim_core.parsing.amounts import currency_code, is_missing, readings_of
from fim_core.parsing.conditions import ColumnFilter, by_column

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
_DISCOUNT_UNITS = Question(
    "may be money or a rate",
    [
        Answer({"discount_unit": "amount"}, "for money off the line"),
        Answer({"discount_unit": "percent"}, "if 10 is 10%"),
        Answer({"discount_unit": "share"}, "if 0.1 is"),
    ],
)
TOO_LONG = Question(f"is over an item's limit of {MAX_ITEM_BYTES:,} bytes")
TOO_MUCH = Question(f"makes a value over {MAX_LINE_VALUE:,.0f}")


class Problem(NamedTuple):
    """Bad rows, for a file or a message to word in its own way."""

    rows: Int64s
    column: str
    why: Question
    """Its cause goes on from "…, which"."""


class RowFilter:
    """Which rows of a chunk count, and why the others do not."""

    def __init__(self, columns: Columns) -> None:
        self.columns = columns
        self.kept = np.ones(size_of(columns), np.bool_)
        self.tally: Tally = Counter()
        self.problems: list[Problem] = []
        self.values_seen: dict[str, list[str]] = {}
        """In each column that has conditions."""
        self.currencies: dict[str, int] = {}

    def count(self, rows: Bools, remark: Remark) -> None:
        self.tally[remark] += int(np.count_nonzero(rows & self.kept))

    def drop(self, rows: Bools, remark: Remark) -> None:
        self.count(rows, remark)
        self.kept &= ~rows

    def reject(self, rows: Bools, column: str, why: Question) -> None:
        if len(found := np.flatnonzero(rows & self.kept)):
            self.problems.append(Problem(found, column, why))
            self.kept[found] = False

    def where(self, column: str, judge: Callable[[str], int]) -> Bools:
        return judged(self.columns[column], column, judge) > 0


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
        has_item = slice(None) if len(items.codes) == len(items) else items.sizes > 0
        if quantities:
            items = replace(items, quantities=quantities.numbers[has_item])
        elif items.quantities is not None:
            quantities = Numbers(np.ones(len(items)), [])
            quantities.numbers[has_item] = items.quantities
        if schema.money:
            items = replace(items, values=_values(rows, schema, options, quantities)[has_item])
    return Lines(items, is_return, is_titled & rows.kept, stand_ins)


def apply_where(rows: RowFilter, where: ColumnFilter, style: NumberStyle, zone: tzinfo) -> None:
    name, cells = where.column, rows.columns[where.column]
    if where.wanted or where.unwanted:
        values, codes = encoded(cells)
        rows.values_seen[name] = texts = texts_of(values, name)
        matches = np.array(list(map(where.matches, [*texts, ""])))
        rows.drop(~matches.take(codes), remarks.FILTERED)
    for condition in where.comparisons:
        if condition.is_time:
            read = read_moments(cells, style, zone, condition.admits)
        else:
            read = read_amounts(cells, name, style)
        for why, bad in read.problems:
            rows.reject(bad, name, why)
        rows.drop(~condition.admits(read.numbers), remarks.FILTERED)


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
        answers = [Answer({"item_column": schema.label})] if schema.label else []
        if not schema.style.learns:  # One message must not stop the others.
            return item_cells(rows, schema.items[0])
        return side_by_side([item_cells(rows, name, rounded=answers) for name in schema.items])
    lists = rows.columns[schema.items[0]]
    if schema.item_separator:
        texts = pc.replace_substring_regex(trimmed(lists, schema.items[0]), _WRITTEN_LIST, "")
        mark = re.escape(schema.item_separator)
        lists = pc.split_pattern_regex(texts, rf"""['"]\s*{mark}\s*['"]|{mark}""")
    values = rows.columns[schema.money.column] if schema.money else None
    is_known = values is not None and values.null_count < len(values)
    return Baskets.from_arrow(lists, values=values if is_known else None)


def item_cells(
    rows: RowFilter,
    name: str,
    prefix: str = "",
    only: Bools | None = None,
    rounded: Sequence[Answer] | None = None,
) -> Baskets:
    """Return a basket of each cell. With answers to it, `rounded` numbers raise a question."""
    cells = rows.columns[name]
    if only is not None:
        cells = cells.take(with_nulls(np.arange(len(only)), ~only))
    values, codes = encoded(cells)
    distinct = values
    if rounded is not None:
        refuse_rounded(values, name, *rounded)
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
    why = (
        Question("is no quantity") if schema.has_counts else Question("is neither 0 nor 1", [pivot])
    )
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


def _values(
    rows: RowFilter, schema: TableSchema, options: MessageOptions, quantities: Numbers | None
) -> Floats:
    """Return the money paid in each row. Only a column that the user named makes a row bad."""
    money = schema.money
    assert money
    paid = read_amounts(rows.columns[money.column], money.column, schema.style)
    values, problems = paid.numbers, [(money.column, *each) for each in paid.problems]
    with np.errstate(all="ignore"):
        if quantities and not money.is_total:
            values *= quantities.numbers
            problems += [(str(schema.quantity), *each) for each in quantities.problems]
        if money.discount:
            off = _discounts(rows.columns[money.discount], values, money, schema.style)
            values -= off.numbers
            problems += [(money.discount, *each) for each in off.problems]
    problems.append((money.column, TOO_MUCH, np.abs(values) > MAX_LINE_VALUE))
    for column, why, bad in problems:
        values[bad] = np.nan
        if money.is_named:
            rows.reject(bad, column, why)
        else:
            rows.count(bad, Remark(f"left {{}} without a value, as the cell in {column!r} {why}"))
    currencies = paid.currencies
    if money.currency:
        cells = read_segment(rows.columns[money.currency], money.currency)
        codes = np.where(cells.codes < 0, len(cells.values), cells.codes)
        currencies = Segment.from_codes(codes, map(currency_code, cells.values.to_pylist()))
    if currencies and options.currency:
        wanted = find_codes(currencies.values, [currency_code(options.currency)])
        is_foreign = (currencies.codes >= 0) & (currencies.codes != wanted[0])
        rows.count(is_foreign, remarks.FOREIGN)
        values[is_foreign] = np.nan
    elif currencies:
        rows.currencies = currencies[rows.kept].sums()
    return values


def _discounts(cells: pa.Array, values: Floats, money: Money, style: NumberStyle) -> Numbers:
    """Return the money to take off. Some exports write a discount as a negative number."""
    if is_text(cells.type):
        cells = pc.replace_substring(as_text(cells, ""), "%", "")
    numbers, problems, _ = read_amounts(cells, str(money.discount), style)
    off = np.abs(np.nan_to_num(numbers))
    if money.discount_unit is None:
        return Numbers(off, [*problems, (_DISCOUNT_UNITS, off > 0)])
    factors = {"amount": np.sign(values), "percent": values / 100, "share": values}
    return Numbers(off * factors[money.discount_unit], problems)
