"""Which column is the order, and which the item: judged by its name and by what it holds."""

import re
from collections.abc import Sequence
from itertools import compress

import pyarrow as pa

from fim_core.errors import InputError
from fim_core.reading.cells import filled_rows, first_texts
from fim_core.reading.column_names import named, plain
from fim_core.reading.details import changes_within_orders
from fim_core.reading.options import ReadingOptions

# These match a column's name in lower case, with only its letters and digits.
_KEY = r"(?:id|no|nr|num|number|key|code)"
_SALE = r"(?:order|invoice|transaction|trans|txn|basket|cart|receipt|bill|session)"
BASKET = rf"{_SALE}{_KEY}?|tid"
_SHOPS_ORDER = r"amazonorderid|(?:order)?incrementid"  # The second is Magento's.
PERSON = rf"(?:customer|member|user|client){_KEY}?|id"
THING = r"(?:line)?(?:item|product|article|stock)"
# In each of these, where several columns fit, the earlier pattern wins.
_CODES = (rf"{THING}?sku{_KEY}?", rf"(?!item){THING}{_KEY}", THING + _KEY, "barcode|ean|upc")
_NAMES = (rf"{THING}s?(?:name|title)", rf"{THING}s?|skus", rf"(?:{THING}s?)?description")
_WHEN = r"(?:date|time|datetime|timestamp)"
TIMES = (rf"(?:{_SALE}|purchase|sale)+{_WHEN}", "(?:created|ordered)at|datetime|timestamp", _WHEN)

ITEM_CODE = "|".join(_CODES)
ITEM = "|".join([*_CODES, *_NAMES, "menuitem"])
QUANTITY = rf"{THING}?(?:quantity|qty)(?:ordered|sold)?"
SHOPS_QUANTITY = r"quantity(?:refund|purchased|shipped)"  # WooCommerce's and Amazon's.
VOID = "void(?:ed)?"
USUAL = "|".join([BASKET, _SHOPS_ORDER, PERSON, ITEM, QUANTITY, *TIMES, "(?:unit)?price"])
ROW_NUMBER = r"|index|unnamed\d+|indexlevel\d+"

_ENOUGH_ROWS = 10


def is_header(row: Sequence[str], options: ReadingOptions) -> bool:
    """Tell whether these cells are the names of a table's columns."""
    given = options.named_columns
    if given and {plain(name) for name in given} <= set(map(plain, row)):
        return True
    usual, first_item = named(row, USUAL), named(row, rf"{THING}1")
    is_result = {"items", "count", "support"} <= set(row)
    is_order_line = named(usual, f"{BASKET}|{_SHOPS_ORDER}") and (named(usual, ITEM) or first_item)
    is_padded = len(named(row, rf"{THING}[12]")) == 2
    is_shopify = named(row, "lineitemname") and named(row, "name")
    return bool(is_result or is_shopify) or (
        len(usual + first_item) >= 2
        and (bool(is_order_line) or (is_padded and bool(usual)) or 3 * len(usual) >= len(row))
    )


def could_use(column: str, options: ReadingOptions) -> bool:
    """Tell whether a column of this name could be the basket or the item."""
    given = (*options.basket_column, options.item_column, options.time_column)
    return bool(named([column], f"{BASKET}|{_SHOPS_ORDER}|{ITEM}")) or column in given


def order_columns(table: pa.Table, free: list[str]) -> list[str]:
    """Return the columns that could number the orders. Several are a matter for the user."""
    found = named(free, BASKET) + named(free, _SHOPS_ORDER)
    if named(table.column_names, "lineitemname"):
        found += named(free, "name")  # As Shopify calls an order's number.
    counts = [int(filled_rows(table, name).sum()) for name in found]
    if found and len(table) and not any(counts):
        raise InputError(
            f"the column {found[0]!r} is blank: name the one that numbers the orders with "
            "`basket_column=`",
            choices=[name for name in free if name not in found],
        )
    fullest = [name for name, count in zip(found, counts, strict=True) if count == max(counts)]
    fullest = named(fullest, BASKET) or fullest
    # Beside an id, the number on the ticket may start again each day.
    if named(fullest, f"order{_KEY}?") == fullest and len(ids := named(fullest, "orderid")) == 1:
        return ids
    groupings = {_grouping(first_texts(table, name)) for name in fullest}
    are_alike = len(groupings) == 1 and len(set(*groupings)) > 1
    return (named(fullest, "order.*") or fullest)[:1] if are_alike else fullest


def name_columns(table: pa.Table, free: list[str], keys: Sequence[str]) -> list[str]:
    """Return the columns that are likeliest to hold the products' names."""
    filled = _filled(table, named(free, f"{ITEM}|name|title"))
    # WooCommerce's `Item #` counts the lines of an order.
    plainly = [name for name in filled if "#" not in name]
    found = _first_named(plainly, (*_NAMES, "menuitem")) or _first_named(filled, _NAMES)
    # A bare `name` is the customer's, unless it changes within orders.
    bare = named(filled, "name|title")
    return found or [name for name in bare if changes_within_orders(table, name, keys)]


def item_columns(table: pa.Table, free: list[str], keys: Sequence[str]) -> list[str]:
    """Return the columns that could be the item. A code is preferred to a name."""
    codes, names = named(free, ITEM_CODE), name_columns(table, free, keys)
    if len(names) != 1:
        counts = [int(filled_rows(table, name).sum()) for name in codes]
        fullest = [name for name, n in zip(codes, counts, strict=True) if n == max(counts)]
        return _first_named(_filled(table, fullest), ["|".join(_CODES[:2]), *_CODES[2:]]) or names
    # The name stands in for a blank code, so that all files with this header agree.
    codes = _first_named(codes, _CODES)
    if len(codes) == 1:
        _refuse_line_numbers(table, codes[0], names[0])
    return codes or names


def refuse_rounded(values: pa.Array, name: str, way_out: str) -> None:
    """Stop at numbers such as 5.12346E+12, of which many different ones look the same."""
    found = None
    if pa.types.is_floating(values.type):
        numbers = [number for number in values[:1000].to_pylist() if number and number == number]
        are_short = all(abs(n) >= 1e11 and float(f"{n:.5e}") == n for n in numbers)
        rounded = numbers if are_short else [number for number in numbers if abs(number) > 2**53]
        found = f"{rounded[0]:.5E}" if rounded else None
    elif pa.types.is_string(values.type) and b"+" in (data := bytes(values.buffers()[2] or b"")):
        cells = values.to_pylist() if re.search(rb"\d[Ee]\+\d\d", data) else ()
        found = next(filter(_lacks_digits, filter(None, cells)), None)
    if found:
        raise InputError(
            f"the numbers in {name!r} have been rounded, as a spreadsheet does ({found}), so "
            f"different ones look the same: export them again as text, or {way_out}"
        )


def _lacks_digits(text: str) -> bool:
    number = re.fullmatch(r"\d(?:[.,](\d+))?[Ee]\+(\d\d)", text.strip())
    return bool(number and len(number[1] or "") < int(number[2]))


def _refuse_line_numbers(table: pa.Table, code: str, name: str) -> None:
    codes, names = first_texts(table, code), first_texts(table, name)
    is_new_each_time = _ENOUGH_ROWS <= len(set(codes)) == len(codes)
    if is_new_each_time and 2 * len(set(names)) <= len(names) and plain(code).endswith("itemid"):
        raise InputError(
            f"{code!r} differs in every row, though {name!r} does not. If it only numbers the "
            f"rows, pass `item_column={name!r}`; if it is the item, "
            f"`item_column={code!r}`",
            choices=[name, code],
        )


def _first_named(names: list[str], patterns: Sequence[str]) -> list[str]:
    return next(filter(None, (named(names, pattern) for pattern in patterns)), [])


def _filled(table: pa.Table, names: list[str]) -> list[str]:
    return list(compress(names, (not len(table) or filled_rows(table, n).any() for n in names)))


def _grouping(texts: list[str]) -> tuple[int, ...]:
    numbers: dict[str, int] = {}
    return tuple(numbers.setdefault(text, len(numbers)) for text in texts)
