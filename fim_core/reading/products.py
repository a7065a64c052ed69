"""A table of products: each one's item, perhaps its display name, and other facts as levels."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from fim_core.errors import InputError
from fim_core.limits import MAX_ITEM_BYTES
from fim_core.reading.tables import TextTable, read_table

_THING = "(?:item|product|article|stock)"
# Header cells, without case or punctuation. Where several fit, the earlier pattern wins.
_ITEM_HEADERS = (f"(?:variant)?sku|{_THING}(?:id|no|nr|num|number|code)", "item", "id|code", _THING)
_NAME_HEADERS = (
    "label|displayname",
    f"{_THING}?(?:name|title|label)",
    f"{_THING}?description",
    _THING,
)
# In a table with none of the first kind, the baskets' items are barcodes or names.
_LAST_RESORTS = ("barcode|ean|upc|gtin|plu|asin|isbn", *_NAME_HEADERS, f"{_THING}s|labels|names")
# What spreadsheets, databases and R write for an empty cell.
_MISSING = {"#N/A", "N/A", "NA", "NULL", "null", "NaN", "nan", "\\N"}
_NUMBER = re.compile(r"0*([0-9]+)(?:\.0)?")


class Codes:
    """Matches items to a table's codes, though one side may have saved 007 as 7, or 7 as 7.0."""

    def __init__(self, codes: Iterable[str]) -> None:
        spelt: dict[str, list[str]] = {}
        self.lost_zeros = True
        """Whether no code starts with a zero, so that the table's 7 may be the baskets' 007."""
        for code in codes:
            if number := _NUMBER.fullmatch(code):
                spelt.setdefault(number[1], []).append(code)
                self.lost_zeros &= not number.start(1)
        self.by_number = {number: found[0] for number, found in spelt.items() if len(found) == 1}

    def standing_for(self, item: str) -> str | None:
        """Return the code that is another spelling of this item's number."""
        return self.by_number.get(item.lstrip("0") if self.lost_zeros else item)


class Names(Mapping[str, str]):
    """Display names by item."""

    def __init__(self, by_code: dict[str, str], codes: Codes) -> None:
        self._by_code, self._codes = by_code, codes

    def __getitem__(self, item: str) -> str:
        return self._by_code.get(item) or self._by_code[self._codes.standing_for(item) or item]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_code)

    def __len__(self) -> int:
        return len(self._by_code)


class Products(NamedTuple):
    items: list[str]
    codes: Codes
    labels: Names
    levels: dict[str, dict[str, str]]
    """For each level, the value of each item that has one."""


def read_labels(source: Any) -> Names:
    """Return the display name of each item in a table, whatever its other columns hold."""
    return read_products(source, with_levels=False).labels


def read_products(source: Any, with_levels: bool = True) -> Products:
    """Read a path or a data frame. Without a header, the item comes first and the name second."""

    def as_header(cells: list[str]) -> int:
        item, name = _item_and_name(cells, with_levels)
        return (item is not None) + (name is not None)

    try:
        return _products(read_table(source, as_header, must_end=with_levels), with_levels)
    except InputError as error:
        what = "the catalogue" if with_levels else "the labels"
        where = f" in {source}" if isinstance(source, str | os.PathLike) else ""
        raise InputError(f"cannot read {what}{where}: {error}") from None


def _products(table: TextTable, with_levels: bool) -> Products:
    item, name = _item_and_name(table.header, with_levels) if table.header else (0, 1)
    assert item is not None
    items = table.columns[item]
    names = table.columns[name] if name is not None else ()
    if (long := _too_long(names)) is not None:
        raise InputError(f"line {table.lines[long]}: the name is over {MAX_ITEM_BYTES:,} bytes")
    labels = _by_item(table.lines, items, names, "")
    if with_levels and not table.header and 0 < 2 * len(set(labels.values())) <= len(labels):
        raise InputError(
            "no header says whether its second column, whose values repeat, holds names or a "
            "level; start the file with a line such as item,category or item,name"
        )
    levels: dict[str, dict[str, str]] = {}
    for at, level in enumerate(table.header or () if with_levels else ()):
        cells = table.columns[at]
        if at in (item, name) or not level or _too_long(cells) is not None:
            continue
        if level.casefold() in map(str.casefold, levels):
            raise InputError(f"two columns are headed {level!r}")
        values = ("" if cell in _MISSING else cell.replace("\xa0", " ") for cell in cells)
        levels[level] = _by_item(table.lines, items, values, f" in the column {level!r}")
    if not labels and not any(levels.values()):
        raise InputError(
            f"no row has an item and a name{' or a level' * with_levels}, as in 85123A,White heart"
        )
    distinct = list(dict.fromkeys(filter(None, items)))
    codes = Codes(distinct)
    return Products(distinct, codes, Names(labels, codes), levels)


def _by_item(
    lines: list[int], items: Iterable[str], cells: Iterable[str], where: str
) -> dict[str, str]:
    found: dict[str, str] = {}
    for line, item, cell in zip(lines, items, cells, strict=False):
        if item and cell and found.setdefault(item, cell) != cell:
            raise InputError(f"line {line}: {item!r} is both {found[item]!r} and {cell!r}{where}")
    return found


def _too_long(cells: Iterable[str]) -> int | None:
    return next((at for at, cell in enumerate(cells) if len(cell.encode()) > MAX_ITEM_BYTES), None)


def _item_and_name(header: list[str], with_levels: bool) -> tuple[int | None, int | None]:
    words = [re.sub(r"[\W_]", "", cell.lower()) for cell in header]
    items = _matching(words, _ITEM_HEADERS)
    names = _matching(words, _NAME_HEADERS)
    if with_levels and not items:
        items = _matching(words, _LAST_RESORTS)[:1]
        names = [] if items and items[0] in names else names
    alone = items[0] if items and with_levels else None
    return next(((item, name) for item in items for name in names if item != name), (alone, None))


def _matching(words: list[str], patterns: tuple[str, ...]) -> list[int]:
    return [at for each in patterns for at, word in enumerate(words) if re.fullmatch(each, word)]
