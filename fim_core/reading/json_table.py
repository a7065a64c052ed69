"""JSON whose objects are the rows of a table, as pandas and databases export one."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import msgspec
import pyarrow as pa

from fim_core.baskets.arrow import string_array
from fim_core.errors import InputError
from fim_core.messages.decoding import UNDECODABLE, refusal
from fim_core.reading.base import Context, TableFile
from fim_core.reading.json_text import JsonText
from fim_core.reading.options import ReadingOptions
from fim_core.reading.parts import Part
from fim_core.reading.text import cell_text

_Row = dict[str, Any]
_SAMPLE_BYTES = 1 << 20
_TEXT = rb'"(?:[^"\\]|\\.)*+"'
_FLAT_OBJECT = re.compile(rb'\s*+(?:\[\s*+)?\{(?:%b|[^"\[\]{}])++\}' % _TEXT)
_decode_row = msgspec.json.Decoder(_Row).decode


def is_table(text: JsonText, options: ReadingOptions) -> bool:
    """Options say so, or else the first object has no list or object, and none near has items."""
    given = options.given()
    if options.group_by or any(name.endswith("_path") for name in given):
        return False
    if re.search(rb'"items"\s*:\s*\[', text.start[:_SAMPLE_BYTES]):
        return False
    is_asked = (options.basket_column or options.item_column) and re.match(
        rb"[\s\[]*\{", text.start
    )
    return bool(is_asked or _FLAT_OBJECT.match(text.start))


class JsonTable(TableFile):
    """Its columns are the fields in its first megabyte, but for lists and objects."""

    def __init__(self, text: JsonText, context: Context) -> None:
        super().__init__(text.name, context)
        self._messages = iter(text)
        self._bad: list[tuple[str, InputError]] = []
        self._first = lines, rows = self._read(_SAMPLE_BYTES)
        nested = {name for row in rows for name, it in row.items() if isinstance(it, list | dict)}
        self._names = [n for n in dict.fromkeys(chain.from_iterable(rows)) if n not in nested]
        if not lines:
            raise InputError("it has no JSON object that can be read")
        self._find_shape(self._table(rows), context.is_in_order)

    def parts(self) -> Iterator[Part]:
        lines, rows = self._first
        while lines or self._bad:
            for place, reason in self._bad:
                self.account.reject(place, reason)
            self._bad.clear()
            if lines:
                read = self._next_rows(self._table(rows))
                yield self._accept(read, [f"line {line:,}" for line in lines].__getitem__)
            lines, rows = self._read(self.context.chunk_bytes // 4)

    def _read(self, size: int) -> tuple[list[int], list[_Row]]:
        lines, rows = [], []
        for line, raw in self._messages:
            try:
                rows.append(_decode_row(raw))
            except UNDECODABLE as error:
                self._bad.append((f"line {line:,}", refusal(error, "row")))
            else:
                lines.append(line)
            if (size := size - len(raw)) < 0:
                break
        return lines, rows

    def _table(self, rows: list[_Row]) -> pa.Table:
        cells = [string_array([_text(row.get(name)) for row in rows]) for name in self._names]
        return pa.Table.from_arrays(cells, self._names)


def _text(value: object) -> str:
    return value if type(value) is str else cell_text(value)
