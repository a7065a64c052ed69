"""Cutting JSON Lines, or a document that is an array, into its messages."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from fim_core.errors import InputError
from fim_core.limits import MAX_MESSAGE_BYTES
from fim_core.reading.options import ReadingOptions
from fim_core.reading.text import Text

_split = msgspec.json.Decoder(msgspec.Raw).decode_lines
_elements = msgspec.json.Decoder(list[msgspec.Raw]).decode


class JsonText:
    """Yields each message after its line's number. A document that spans lines is held whole."""

    def __init__(self, text: Text, options: ReadingOptions) -> None:
        self.name, self._text = text.name, text
        self._mark = len(codecs.BOM_UTF8) * text.start.startswith(codecs.BOM_UTF8)
        self.start = text.start[self._mark :]
        if re.match(rb"\s*(?:```|//|#).*\s+[\[{][ \t]*[\r\n]", self.start):
            raise InputError("it starts with a Markdown fence or a comment; keep only the JSON")
        self._has_pages = bool(options.baskets_path)
        is_one_message = (options.baskets_path or options.items_path or "").lstrip("$.")[:1] == "["
        self._is_array = bool(re.match(rb"\s*\[\s*[\[{]", self.start)) and not is_one_message
        spans_lines = re.match(rb"\s*(?:[\[{]|[^\r\n]*[,\[{])[ \t]*[\r\n]", self.start)
        self._is_document = self._is_array or bool(spans_lines)

    def __iter__(self) -> Iterator[tuple[int, bytes]]:
        return self._document() if self._is_document else self._lines()

    def _lines(self) -> Iterator[tuple[int, bytes]]:
        rest, number = b"", 0
        for block in self._text.blocks(self._mark):
            *lines, rest = (rest + block).splitlines(keepends=True) or [b""]
            for line in lines:
                number += 1
                if not line.isspace():
                    yield number, line
            if len(rest) > 16 * MAX_MESSAGE_BYTES and not self._has_pages:
                reason = f"it is longer than a message's limit of {MAX_MESSAGE_BYTES:,} bytes"
                raise InputError(f"{self.name}, line {number + 1:,}: {reason}")
        if rest.strip():
            yield number + 1, rest

    def _document(self) -> Iterator[tuple[int, bytes]]:
        data = b"".join(self._text.blocks(self._mark))
        try:
            values = _split(data)
        except (msgspec.DecodeError, RecursionError) as error:
            byte = re.search(r"byte (\d+)", str(error))
            line = data.count(b"\n", 0, int(byte[1]) if byte else len(data)) + 1
            raise InputError(f"{self.name}, line {line:,}: not JSON: {error}") from None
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
