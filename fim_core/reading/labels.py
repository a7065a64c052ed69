"""A file of items and their display names."""

import re

from fim_core.errors import InputError
from fim_core.limits import MAX_ITEM_BYTES
from fim_core.reading.options import ReadingOptions
from fim_core.reading.tables import TextTable, read_table
from fim_core.reading.text import FilePath

_THING = "(?:item|product|article|stock)"
# Header cells, without case or punctuation. Where several fit, the earlier pattern wins.
_ITEM_HEADERS = (f"(?:variant)?sku|{_THING}(?:id|no|nr|num|number|code)", "item", "id|code", _THING)
_NAME_HEADERS = (
    "label|displayname",
    f"{_THING}?(?:name|title|label)",
    f"{_THING}?description",
    _THING,
)


def read_labels(path: FilePath) -> dict[str, str]:
    """Return the display name of each item in a table. Rows that lack either are skipped.

    The item comes first and the name second, unless a header such as `name,price,sku` says
    otherwise.
    """
    options = ReadingOptions(encoding="utf-8")
    try:
        return _labels(read_table(path, lambda cells: bool(_item_and_name(cells)), options))
    except InputError as error:
        raise InputError(f"cannot read the labels in {path}: {error}") from None


def _labels(table: TextTable) -> dict[str, str]:
    places = _item_and_name(table.columns.column_names) or (0, 1)
    items, names = (table.columns[at].to_pylist() for at in places)
    labels: dict[str, str] = {}
    for line, item, name in zip(table.lines, items, names, strict=True):
        if len(name.encode()) > MAX_ITEM_BYTES:
            raise InputError(f"line {line}: the name is over {MAX_ITEM_BYTES:,} bytes")
        if item and name and labels.setdefault(item, name) != name:
            raise InputError(f"line {line}: {item!r} is both {labels[item]!r} and {name!r}")
    if not labels:
        raise InputError("no row has an item and a name, as in 85123A,White heart")
    return labels


def _item_and_name(header: list[str]) -> tuple[int, int] | None:
    words = [re.sub(r"[\W_]", "", cell.lower()) for cell in header]
    items, names = _matching(words, _ITEM_HEADERS), _matching(words, _NAME_HEADERS)
    return next(((item, name) for item in items for name in names if item != name), None)


def _matching(words: list[str], patterns: tuple[str, ...]) -> list[int]:
    return [at for each in patterns for at, word in enumerate(words) if re.fullmatch(each, word)]
