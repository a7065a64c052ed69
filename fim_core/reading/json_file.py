"""JSON Lines, and JSON documents that are an array of messages."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import msgspec
import numpy as np

from fim_core.errors import InputError
from fim_core.limits import MAX_MESSAGE_BYTES
from fim_core.messages import mapping
from fim_core.messages.batches import to_baskets
from fim_core.messages.fields import MISSING, named_field
from fim_core.messages.messages import Message, MessageDecoder
from fim_core.messages.options import MessageOptions
from fim_core.reading.account import WHOLESALE, Remark
from fim_core.reading.base import MESSAGE_IDS, Context, File
from fim_core.reading.dates import BLANK
from fim_core.reading.parts import Part
from fim_core.reading.text import Text

_REMARKS = {
    mapping.WHERE: Remark("--where left out {}", "message"),
    mapping.RETURNS: Remark("dropped {} with only returns", "message"),
    mapping.RETURNED_LINES: Remark("dropped {} with a quantity of 0 or less", "line"),
    mapping.WHOLESALE: WHOLESALE,
}
_NOT_CHOOSING = {"labels", "label_path", "ignore", "decimal_mark"}
_NOT_CHOOSING |= {"segment_path", "price_path", "value_path"}
_split = msgspec.json.Decoder(msgspec.Raw).decode_lines
_elements = msgspec.json.Decoder(list[msgspec.Raw]).decode


class JsonFile(File):
    """Lines are streamed. A document that spans lines is held whole."""

    def __init__(self, text: Text, context: Context) -> None:
        super().__init__(text.name, context)
        self.refuse("_column", "_path", "JSON messages")
        self._text, self.key = text, MESSAGE_IDS
        self._mark = len(codecs.BOM_UTF8) * text.start.startswith(codecs.BOM_UTF8)
        self._decoder = MessageDecoder(self.options)
        start, items_path = text.start[self._mark :], self.options.items_path or "items"
        is_one_message = items_path.lstrip("$.").startswith("[")
        self._is_array = bool(re.match(rb"\s*\[\s*[\[{]", start)) and not is_one_message
        spans_lines = re.match(rb"\s*(?:[\[{]|[^\r\n]*[,\[{])[ \t]*[\r\n]", start)
        self._is_document = self._is_array or bool(spans_lines)
        self.account.how = f", from JSON messages with items at {items_path}"
        given = self.options.given()
        chosen = set(MessageOptions.__annotations__) - _NOT_CHOOSING
        self._asked = [named_field(text, "segment_path")[0] for text in self.options.segment_path]
        self.account.selection = repr([(name, given[name]) for name in sorted(chosen & set(given))])

    def parts(self) -> Iterator[Part]:
        messages: list[Message] = []
        held = before = 0
        for line, raw in self._document() if self._is_document else self._lines():
            try:
                if message := self._decoder.decode(raw, BLANK):
                    messages.append(message)
            except InputError as error:
                self.account.reject(f"line {line:,}", error)
            if (held := held + len(raw)) > self.context.chunk_bytes // 4:
                yield self._part(messages, before)
                messages, held, before = [], 0, before + len(messages)
        yield self._part(messages, before)

    def _part(self, messages: list[Message], before: int) -> Part:
        for key, count in self._decoder.tally.items():
            missing = Remark(f"{{}} lacked {key.removeprefix(MISSING)}", "message")
            self.account.tally[_REMARKS.get(key, missing)] += count
        self._decoder.tally.clear()
        census, times = self.context.census, None
        baskets = to_baskets(messages, census.names)
        if self.context.is_in_order:
            baskets = census.admit(baskets, self.account.name, self._asked)
        else:
            baskets = replace(baskets, segments={}, values=None)
        if self.context.is_in_order and baskets.times is not None:
            times = np.column_stack([baskets.times] * 2)
        return Part(replace(baskets, times=None), np.arange(len(baskets)) + before, times)

    def _lines(self) -> Iterator[tuple[int, bytes]]:
        rest, number = b"", 0
        for block in self._text.blocks(self._mark):
            *lines, rest = (rest + block).splitlines(keepends=True) or [b""]
            for line in lines:
                number += 1
                if not line.isspace():
                    yield number, line
            if len(rest) > 16 * MAX_MESSAGE_BYTES:
                reason = f"it is longer than a message's limit of {MAX_MESSAGE_BYTES:,} bytes"
                raise InputError(f"{self.account.name}, line {number + 1:,}: {reason}")
        if rest.strip():
            yield number + 1, rest

    def _document(self) -> Iterator[tuple[int, bytes]]:
        data = b"".join(self._text.blocks(self._mark))
        try:
            values = _split(data)
        except (msgspec.DecodeError, RecursionError) as error:
            byte = re.search(r"byte (\d+)", str(error))
            line = data.count(b"\n", 0, int(byte[1]) if byte else len(data)) + 1
            raise InputError(f"{self.account.name}, line {line:,}: not JSON: {error}") from None
        line, at = 1, 0
        for value in values:
            elements = [value]
            with suppress(msgspec.ValidationError):
                elements = _elements(value) if self._is_array else elements
            for raw in map(bytes, elements):
                start = data.index(raw, at)
                line += data.count(b"\n", at, start)
                yield line, raw
                line, at = line + raw.count(b"\n"), start + len(raw)
