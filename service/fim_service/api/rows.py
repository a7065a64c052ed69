"""A page's rows as JSON or CSV. A large page is rendered in parts, and mostly without the GIL."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TypeAlias
from weakref import WeakKeyDictionary

import pyarrow as pa
from msgspec import Raw, json

from fim_core.itemsets.export import to_csv, to_jsonl
from fim_core.itemsets.itemsets import Itemsets
from fim_core.itemsets.rules import Rules
from fim_service.api.problems import bad_parameter

# Python's objects are quicker for a few rows, but hold up every other thread while they are made.
_FEW_ROWS = 500
_PART_ROWS = 4096
_MOST_BYTES = 256 << 20

Page: TypeAlias = Itemsets | Rules | pa.Table

# Equal queries on one view get the same page.
_encoded: WeakKeyDictionary[Itemsets | Rules, Raw] = WeakKeyDictionary()


def json_rows(page: Page) -> object:
    """Return what msgspec encodes as an array, with an object for each row."""
    if len(page) <= _FEW_ROWS:
        if isinstance(page, pa.Table):
            return page.to_pylist()
        if (rows := _encoded.get(page)) is None:
            rows = _encoded[page] = Raw(json.encode(page.to_rows()))
        return rows
    lines = (to_jsonl(part)[:-1].replace(b"\n", b",") for part in _parts(page))
    return Raw(b"[%b]" % b",".join(_within_limit(lines)))


def csv_rows(page: Page) -> bytes:
    if isinstance(page, Rules):  # The columns must not depend on where an answer came from.
        page = replace(page, shows_bounds=False)
    parts = (to_csv(part, header=not number) for number, part in enumerate(_parts(page)))
    return b"".join(_within_limit(parts))


def _parts(page: Page) -> Iterable[pa.Table]:
    if isinstance(page, pa.Table):
        return (page.slice(start, _PART_ROWS) for start in range(0, len(page) or 1, _PART_ROWS))
    return page.batches(_PART_ROWS)


def _within_limit(parts: Iterable[bytes]) -> Iterator[bytes]:
    size = 0
    for part in parts:
        if (size := size + len(part)) > _MOST_BYTES:
            raise bad_parameter("limit", f"the page would pass {_MOST_BYTES:,} bytes; ask for less")
        yield part
