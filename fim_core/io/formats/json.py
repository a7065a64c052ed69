"""Cutting JSON into its messages, and JSON whose objects are the rows of a table."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import msgspec
import pyarrow as pa

from fim_core.baskets.arrow import string_array
from fim_core.errors import InputError
from fim_core.io.formats.text import Text, cell_text
from fim_core.io.options import ReadingOptions
from fim_core.io.table import Chunk, Job, Request, Table
from fim_core.limits import MAX_JSON_DEPTH, MAX_MESSAGE_BYTES

_SAMPLE_BYTES = 1 << 20
_START = re.compile(rb"""\s*(?:\[\s*(?:["'\[\]{]|[\d.]+\s*[,\]]|null)|\{\s*["'}])""")
_TEXT = rb'"(?:[^"\\]|\\.)*+"'
_FLAT_OBJECT = re.compile(rb'\s*+(?:\[\s*+)?\{(?:%b|[^"\[\]{}])++\}' % _TEXT)
_split = msgspec.json.Decoder(msgspec.Raw).decode_lines
_elements = msgspec.json.Decoder(list[msgspec.Raw]).decode
_decode_row = msgspec.json.Decoder(dict[str, Any]).decode
UNDECODABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
TOO_DEEP = f"the JSON is nested deeper than the limit of {MAX_JSON_DEPTH} levels"
Numbered: TypeAlias = tuple[int, bytes]
"""A message, after its line's number."""


class JsonMessages(NamedTuple):
    text: Text
    messages: Iterator[Numbered]


def is_json(text: Text) -> bool:
    return bool(_START.match(text.start[:1024]))


def json_messages(text: Text, options: ReadingOptions) -> JsonMessages:
    """A document that spans lines is held whole."""
    start = text.start[:_SAMPLE_BYTES]
    if re.match(rb"\s*(?:```|//|#).*\s+[\[{][ \t]*[\r\n]", start):
        raise InputError("it starts with a Markdown fence or a comment; keep only the JSON")
    is_one_message = (options.baskets_path or options.items_path or "").lstrip("$.")[:1] == "["
    is_array = bool(re.match(rb"\s*\[\s*[\[{]", start)) and not is_one_message
    if is_array or re.match(rb"\s*(?:[\[{]|[^\r\n]*[,\[{])[ \t]*[\r\n]", start):
        return JsonMessages(text, _document(text, is_array))
    return JsonMessages(text, _lines(text, has_pages=bool(options.baskets_path)))


def refusal(error: Exception, wanted: str = "basket") -> str:
    """Say why JSON that raised one of `UNDECODABLE` is rejected."""
    if isinstance(error, msgspec.ValidationError):
        return f"not a {wanted}: {error}"
    return TOO_DEEP if isinstance(error, RecursionError) else f"not JSON: {error}"


def in_batches(messages: Iterator[Numbered], size: int) -> Iterator[list[Numbered]]:
    batch, room = [], size
    for message in messages:
        batch.append(message)
        if (room := room - len(message[1])) < 0:
            yield batch
            batch, room = [], size
    if batch:
        yield batch


def has_rows(text: Text, options: ReadingOptions) -> bool:
    """Options say so, or else the first object has no list or object, and none near has items."""
    start = text.start[:_SAMPLE_BYTES]
    if options.group_by or any(name.endswith("_path") for name in options.given()):
        return False
    if re.search(rb'"items"\s*:\s*\[', start):
        return False
    is_asked = options.basket_column or options.item_column
    return bool((is_asked and re.match(rb"[\s\[]*\{", start)) or _FLAT_OBJECT.match(start))


def json_table(opened: JsonMessages) -> Table:
    """Its columns are the fields in its first megabyte, but for lists and objects."""
    text, messages = opened
    first = next(in_batches(messages, _SAMPLE_BYTES), [])
    if not (sample := _chunk(first, None).columns):
        raise InputError(f"cannot read {text.name}: it has no JSON object that can be read")

    def jobs(request: Request) -> Iterator[Job]:
        for batch in in_batches(chain(first, messages), text.block_bytes // 4):
            yield partial(_chunk, batch, request.columns)

    return Table(text.name, pa.table(sample), jobs)


def _chunk(messages: list[Numbered], names: list[str] | None) -> Chunk:
    places, rows, bad = [], [], []
    for line, raw in messages:
        try:
            rows.append(_decode_row(raw))
            places.append(line)
        except UNDECODABLE as error:
            bad.append((f"line {line:,}", refusal(error, "row")))
    if names is None:
        nested = {name for row in rows for name, it in row.items() if isinstance(it, list | dict)}
        names = [name for name in dict.fromkeys(chain.from_iterable(rows)) if name not in nested]
    cells = {name: [row.get(name) for row in rows] for name in names}
    columns = {
        name: string_array([it if type(it) is str else cell_text(it) for it in its])
        for name, its in cells.items()
    }
    return Chunk(columns, lambda row: f"line {places[row]:,}", bad)


def _lines(text: Text, has_pages: bool) -> Iterator[Numbered]:
    rest, number = b"", 0
    for block in text.blocks():
        *lines, rest = (rest + block).splitlines(keepends=True) or [b""]
        for line in lines:
            number += 1
            if not line.isspace():
                yield number, line
        if len(rest) > 16 * MAX_MESSAGE_BYTES and not has_pages:
            reason = f"it is longer than a message's limit of {MAX_MESSAGE_BYTES:,} bytes"
            raise InputError(f"{text.name}, line {number + 1:,}: {reason}")
    if rest.strip():
        yield number + 1, rest


def _document(text: Text, is_array: bool) -> Iterator[Numbered]:
    data = b"".join(text.blocks())
    try:
        values = _split(data)
    except (msgspec.DecodeError, RecursionError) as error:
        byte = re.search(r"byte (\d+)", str(error))
        line = data.count(b"\n", 0, int(byte[1]) if byte else len(data)) + 1
        raise InputError(f"{text.name}, line {line:,}: not JSON: {error}") from None
    line, at = 1, 0
    for value in values:
        elements = [value]
        with suppress(msgspec.ValidationError):
            elements = _elements(value) if is_array else elements
        for raw in map(bytes, elements):
            start = data.index(raw, at)
            line += data.count(b"\n", at, start)
            yield line, raw
            line, at = line + raw.count(b"\n"), start + len(raw)
