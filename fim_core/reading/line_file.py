"""A file with a basket a line. A line without items is skipped."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fim_core.baskets.baskets import Baskets
from fim_core.errors import InputError
from fim_core.limits import MAX_BASKET_ITEMS, MAX_ITEM_BYTES
from fim_core.native.threads import Threads
from fim_core.reading import identity
from fim_core.reading.account import BLANK_LINES, HEADING
from fim_core.reading.base import Context, File
from fim_core.reading.layout import Layout
from fim_core.reading.lines import cut_at_lines, parse_lines
from fim_core.reading.options import SEPARATORS
from fim_core.reading.parts import Part
from fim_core.reading.text import Text

_MAX_LINE_BYTES = MAX_BASKET_ITEMS * (MAX_ITEM_BYTES + len('"",'))
_BYTES_WORTH_A_THREAD = 1 << 17


class LineFile(File):
    def __init__(self, text: Text, layout: Layout, context: Context) -> None:
        super().__init__(text.name, context)
        self.refuse("_column _path where pivot fill_down", None, "a basket a line")
        self.text, self.layout, self.labels = text, layout, layout.labels
        self.account.how = f", one a line, with {SEPARATORS[layout.separator]}s between items"
        if layout.markers:
            self.account.how += "; -1 and -2 are SPMF's markers, not items"
        self.account.how += "; each line's first cell is its number" * layout.numbered
        self.account.selection = identity.of_lines(layout.separator, layout.markers)
        self.account.tally[HEADING] += layout.skipped_lines
        self._lines = layout.skipped_lines

    def parts(self) -> Iterator[Part]:
        for text in self._whole_lines(self.text.blocks(self.layout.skipped_bytes)):
            before = self._lines
            try:
                lines = _parse_on_all_cores(text, self.layout)
                self._lines += len(lines)
            except InputError:
                lines = Baskets.concat(list(self._good_lines(bytes(text).splitlines(True))))
            baskets = without_empty(lines)
            self.account.tally[BLANK_LINES] += len(lines) - len(baskets)
            yield Part(baskets, np.arange(before, before + len(baskets)))

    def _good_lines(self, lines: list[bytes]) -> Iterator[Baskets]:
        """Halve the lines until each bad one stands alone."""
        try:
            yield parse_lines(memoryview(b"".join(lines)), self.layout)
            self._lines += len(lines)
        except InputError as error:
            if len(lines) == 1:
                self._lines += 1
                self.account.reject(f"line {self._lines:,}", error)
            else:
                yield from self._good_lines(lines[: len(lines) // 2])
                yield from self._good_lines(lines[len(lines) // 2 :])

    def _whole_lines(self, blocks: Iterator[bytes]) -> Iterator[memoryview]:
        data = next(blocks, b"")
        for block in blocks:
            # A carriage return at the very end may be half of a line end.
            stop = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1
            if stop:
                yield memoryview(data)[:stop]
            if len(data) - stop > _MAX_LINE_BYTES:
                reason = f"it is longer than {MAX_BASKET_ITEMS:,} items can be"
                raise InputError(f"{self.account.name}, line {self._lines + 1:,}: {reason}")
            data = data[stop:] + block
        if data:
            yield memoryview(data)


def _parse_on_all_cores(text: memoryview, layout: Layout) -> Baskets:
    threads = Threads()
    pieces = cut_at_lines(text, min(threads.count, len(text) // _BYTES_WORTH_A_THREAD))
    return Baskets.concat(threads.map(lambda piece: parse_lines(piece, layout), pieces))


def without_empty(baskets: Baskets) -> Baskets:
    sizes = baskets.sizes
    if sizes.all():
        return baskets
    return replace(baskets, offsets=np.append(0, baskets.offsets[1:][sizes > 0]))
