"""A table's segments and line values: which columns hold them, and what those come to."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from fim_core.errors import InputError
from fim_core.limits import MAX_SEGMENTS
from fim_core.messages.segment_names import check_names, why_unfit
from fim_core.parsing.amounts import DecimalMark, find_decimal_mark
from fim_core.reading.cells import first_texts, is_list, is_numeric, is_text
from fim_core.reading.column_names import given_or, listed, named, only, renamed
from fim_core.reading.options import ReadingOptions

# These match a column's name in lower case, with only its letters and digits.
_SEGMENT = (
    r"(?:shipping|shipto|ship|billing|billto|delivery|sales|order|store|shop)?"
    r"(?:country|region|store|shop|branch|location|channel)(?:name|code|id|no|nr|number)?"
)
# Not `item-price`, which in Amazon's reports is the line's total.
_PRICE = r"(?:unit|lineitem|product)?price|price(?:each|perunit)"
# Where several fit, the earlier wins.
_TOTALS = (r"(?:line|lineitem|row)(?:total|amount|value)", "netsales", "grosssales")
_MAY_BE_QUANTITY = r".*(?:quantity|qty|units|pieces).*|count|amount|weight"
_FEW = 0.1


@dataclass(frozen=True)
class Details:
    segments: Mapping[str, str] = field(default_factory=dict)
    """Each one's column, by its name."""
    money: str | None = None
    """The column of unit prices or of lines' totals."""
    quantity: str | None = None
    """What `money` is multiplied by."""
    decimal_mark: DecimalMark | None = None
    found: frozenset[str] = frozenset()
    """The columns that nobody asked for. Nothing in them may stop the reading."""
    changing: Sequence[str] = ()
    """The columns that are named like a segment, but are about single rows."""

    @property
    def columns(self) -> list[str]:
        return [*self.segments.values(), *filter(None, (self.money, self.quantity))]

    def beside(self, stored: "Details") -> "Details":
        """Add a rotated file's own details, unless they are already there under some name."""
        taken = {text.casefold() for pair in self.segments.items() for text in pair}
        more = {name: name for name in stored.segments if name.casefold() not in taken}
        return replace(self, segments={**self.segments, **more}, money=self.money or stored.money)

    def describe(self) -> list[str]:
        factors = listed(list(filter(None, (self.money, self.quantity))), " × ")
        parts = [f"segments in {listed(list(self.segments.values()))}"] * bool(self.segments)
        if self.changing:
            parts.append(f"no segment in {listed(self.changing)} (it changes within orders)")
        return parts + [f"values in {factors}"] * bool(self.money)


def given_details(names: list[str], options: ReadingOptions) -> Details:
    """Return the segments and the column of money that the user has named."""
    wanted = [text for text in options.segment_column if text != "none" or text in names]
    segments = [(name or column, column) for name, column in (renamed(t, names) for t in wanted)]
    check_names((name for name, _ in segments), "write `segment_column='NAME=COLUMN'`")
    money = given_or(options.value_column or options.price_column, names, [])
    return Details(dict(segments), money[0] if money else None)


def with_found_segments(
    given: Details, table: pa.Table, free: list[str], keys: Sequence[str], options: ReadingOptions
) -> Details:
    """Add those of the `free` columns that are named like a segment and look like one."""
    if "none" in options.segment_column:
        return given
    segments, found, changing = dict(given.segments), set(), []
    for column in named(free, _SEGMENT):
        taken = {text.casefold() for pair in segments.items() for text in pair}
        is_new = column.casefold() not in taken and len(segments) < MAX_SEGMENTS
        if not is_new or why_unfit(column) or not _is_simple(table, column):
            continue
        if changes_within_orders(table, column, keys):
            changing.append(column)
        else:
            segments[column] = column
            found.add(column)
    return replace(given, segments=segments, found=given.found | found, changing=changing)


def with_money(
    given: Details,
    table: pa.Table,
    free: list[str],
    quantities: list[str],
    options: ReadingOptions,
) -> Details:
    """Complete how a table with a row an item gives each row's value."""
    money, is_total = given.money, options.value_column is not None
    if options.value_column is None and options.price_column is None:
        money, is_total = _find_money(table, free, quantities)
    if money is None:
        return given
    quantity = None
    if quantities and not is_total:
        quantity = only(quantities, "quantity", table.column_names)
    cells = [
        first_texts(table, name) for name in (money, quantity) if name and _is_written(table, name)
    ]
    mark = options.decimal_mark or find_decimal_mark({text for its in cells for text in its})
    found = given.found | set(filter(None, () if given.money else (money, quantity)))
    return replace(given, money=money, quantity=quantity, decimal_mark=mark, found=found)


def check_listed_money(given: Details, table: pa.Table, has_lists: bool, is_total: bool) -> None:
    """Where a row is a whole basket, only a list of totals can give its items' values."""
    if given.money and not (has_lists and is_total and is_list(table[given.money].type)):
        option = "value_column" if is_total else "price_column"
        raise InputError(f"`{option}=` needs a table with a row for each item")


def _find_money(table: pa.Table, free: list[str], quantities: list[str]) -> tuple[str | None, bool]:
    """Return the column, if it is plain which it is, and whether it holds lines' totals."""
    for pattern in _TOTALS:
        totals = [name for name in named(free, pattern) if _is_filled(table, name)]
        if len(totals) == 1:
            return totals[0], True
    prices = [name for name in named(free, _PRICE) if _is_filled(table, name)]
    if quantities:
        is_plain = len(quantities) == 1 and _is_filled(table, quantities[0])
    else:
        is_plain = not named(table.column_names, _MAY_BE_QUANTITY)
    return (prices[0] if len(prices) == 1 and is_plain else None), False


def _is_simple(table: pa.Table, name: str) -> bool:
    if table.column_names.count(name) > 1:
        return False
    return is_text(table[name].type) or is_numeric(table[name].type)


def _is_written(table: pa.Table, name: str) -> bool:
    return table.column_names.count(name) == 1 and is_text(table[name].type)


def _is_filled(table: pa.Table, name: str) -> bool:
    return _is_simple(table, name) and any(first_texts(table, name))


def changes_within_orders(table: pa.Table, name: str, keys: Sequence[str]) -> bool:
    """A product's country or shelf does. A single such order may be a typing slip."""
    orders: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    for text, *order in zip(*(first_texts(table, each) for each in (name, *keys)), strict=True):
        if keys and text:
            orders[tuple(order)].append(text.casefold())
    longer = [texts for texts in orders.values() if len(texts) > 1]
    return sum(len(set(texts)) > 1 for texts in longer) > max(1, _FEW * len(longer))
