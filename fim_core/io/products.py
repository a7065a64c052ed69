"""A table of products: each one's item, perhaps its display name, and other facts as levels."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from fim_core.errors import InputError
from fim_core.io.aliases import ALIASES, column_of, matching, plain
from fim_core.io.formats.whole import WholeTable, read_whole
from fim_core.limits import MAX_ITEM_BYTES

_THING = "(?:item|product|article|stock)"
# Where several fit, the earlier pattern wins.
_ITEM_HEADERS = (
    f"(?:variant)?sku|{_THING}(?:id|no|nr|num|number|code)",
    "item",
    "id|code",
    _THING,
    ALIASES["item_code"][4],
)
_NAME_HEADERS = (
    "label|displayname",
    f"{_THING}?(?:name|title|label)",
    f"{_THING}?description",
    _THING,
    *ALIASES["name"],
    *ALIASES["item_name"][4:],
)
# In a table with none of the first kind, the baskets' items are barcodes or names.
_LAST_RESORTS = ("barcode|ean|upc|gtin|plu|asin|isbn", *_NAME_HEADERS, f"{_THING}s|labels|names")
# What R and pandas write for an empty cell.
_MISSING = {"N/A", "NA", "NaN", "nan"}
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


def read_labels(source: Any, name_column: str | None = None) -> Names:
    """Return the display name of each item in a table, whatever its other columns hold."""
    return read_products(source, False, name_column).labels


def read_products(source: Any, with_levels: bool, name_column: str | None) -> Products:
    """Read a path or a data frame. Without a header, the item comes first and the name second."""

    def as_header(cells: list[str]) -> int:
        found = _item_and_name(cells, with_levels, name_column)
        return len(found) - found.count(None)

    try:
        return _products(read_whole(source, as_header), with_levels, name_column)
    except InputError as error:
        what = "the catalogue" if with_levels else "the labels"
        where = f" in {source}" if isinstance(source, str | os.PathLike) else ""
        raise error.within(f"cannot read {what}{where}") from None


def _products(table: WholeTable, with_levels: bool, name_column: str | None) -> Products:
    header, columns = table.header or [], [it.to_pylist() for it in table.columns] or [[], []]
    _refuse_broken(table, columns, with_levels)
    if name_column not in (None, "none"):
        column_of(str(name_column), header)
    item, name = _item_and_name(header, with_levels, name_column) if header else (0, 1)
    if item is None:
        raise InputError("no column is headed as the item; head one `item`")
    items, names = columns[item], [] if name is None else columns[name]
    if (long := _too_long(names)) is not None:
        raise InputError(f"{table.place(long)}: the name is over {MAX_ITEM_BYTES:,} bytes")
    labels = _by_item(table, items, names, "")
    if with_levels and not header and 0 < 2 * len(set(labels.values())) <= len(labels):
        raise InputError(
            "no header says whether its second column, whose values repeat, holds names or a "
            "level; start the file with a line such as item,category or item,name"
        )
    others = [at for at in range(len(header)) if at not in (item, name) and with_levels]
    levels = _levels(table, items, [(header[at], columns[at]) for at in others])
    if not labels and not any(levels.values()):
        what = "a name or a level" if with_levels else "a name"
        raise InputError(f"no row has an item and {what}, as in 85123A,White heart")
    distinct = list(dict.fromkeys(filter(None, items)))
    codes = Codes(distinct)
    return Products(distinct, codes, Names(labels, codes), levels)


def _refuse_broken(table: WholeTable, columns: list[list[str]], must_end: bool) -> None:
    if must_end and table.is_cut_short and columns[0]:
        raise InputError("it stops in the middle of its last line; if that is all, end the line")
    # A later quote, as in `12" pizza`, can close a stray one, with whole rows between them.
    row = re.compile(rf"\n(?:[^\n,;\t|]*[,;\t|]){{{max(1, len(columns) - 1)}}}.*\n")
    for cells in columns:
        for at in (at for at, cell in enumerate(cells) if "\n" in cell and row.search(cell)):
            raise InputError(f"{table.place(at)}: a quote is not closed")


def _levels(
    table: WholeTable, items: list[str], columns: list[tuple[str, list[str]]]
) -> dict[str, dict[str, str]]:
    levels: dict[str, dict[str, str]] = {}
    for level, cells in columns:
        if not level or _too_long(cells) is not None:
            continue
        if level.casefold() in map(str.casefold, levels):
            raise InputError(f"two columns are headed {level!r}")
        values = ("" if cell in _MISSING else cell.replace("\xa0", " ") for cell in cells)
        levels[level] = _by_item(table, items, values, f" in the column {level!r}")
    return levels


def _by_item(
    table: WholeTable, items: Iterable[str], cells: Iterable[str], where: str
) -> dict[str, str]:
    found: dict[str, str] = {}
    for row, (item, cell) in enumerate(zip(items, cells, strict=False)):
        if item and cell and found.setdefault(item, cell) != cell:
            both = f"{item!r} is both {found[item]!r} and {cell!r}{where}"
            raise InputError(f"{table.place(row)}: {both}")
    return found


def _too_long(cells: Iterable[str]) -> int | None:
    return next((at for at, cell in enumerate(cells) if len(cell.encode()) > MAX_ITEM_BYTES), None)


def _item_and_name(
    header: list[str], with_levels: bool, name_column: str | None
) -> tuple[int | None, int | None]:
    def found(patterns: Sequence[str]) -> list[int]:
        return [header.index(name) for each in patterns for name in matching(header, each)]

    items = found(_ITEM_HEADERS)
    names = found(_NAME_HEADERS if name_column is None else [re.escape(plain(name_column))])
    if with_levels and not items:
        items = found(_LAST_RESORTS)[:1]
        names = [] if items and items[0] in names else names
    alone = items[0] if items and with_levels else None
    return next(((item, name) for item in items for name in names if item != name), (alone, None))
