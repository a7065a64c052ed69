"""Cutting lines into cells and giving equal cells one code.

Cells' ends are found 64 bytes at a time.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fim_core.baskets.dictionary import BATCH, Dictionary, NameIndex, enqueue, look_up
from fim_core.errors import InputError
from fim_core.native.arrays import Bytes, Int32s, Int64s
from fim_core.native.intrinsics import bytes_equal, count_bits, inlined, lean_kernel, lowest_bit
from fim_core.native.pointers import pointer

_TAB, _LF, _CR, _SPACE, _QUOTE = b'\t\n\r "'
_FIRST_NAMES = 5_000


class _Syntax(NamedTuple):
    separator: int
    also_separator: int
    is_special: Bytes
    """By a cell's first byte: whether it is padding, a quote or perhaps a comment."""


class _Cells(NamedTuple):
    offsets: Int64s
    codes: Int32s


def split_lines(
    text: memoryview, separator: str, comments: bool
) -> tuple[Int64s, Int32s, pa.BinaryArray]:
    """Return each line's offset among the cells, their codes, and the distinct cells.

    Empty cells are left out, and quoted ones keep their quotes. A space as `separator` includes
    tabs. With `comments`, a line that starts with #, % or @ has no cells.
    """
    data = np.frombuffer(text.toreadonly(), np.uint8)
    is_special = np.zeros(256, np.uint8)
    is_special[list(b'"#%@' if comments else b'"')] = True
    is_special[_SPACE] = separator != " "
    syntax = _Syntax(ord(separator), _TAB if separator == " " else ord(separator), is_special)
    cells = _Cells(np.empty(len(data) + 2, np.int64), np.empty(len(data) // 2 + 1, np.int32))
    cells.offsets[0] = at = lines = total = 0
    known = Dictionary()
    while at < len(data):
        more = max(_FIRST_NAMES, 3 * known.size)
        known.reserve(more + BATCH, len(data) - at)
        at, lines, total, known.size = _split(
            data, syntax, cells, known.index, at, lines, total, known.size, known.size + more
        )
        if at < 0:
            raise InputError("a quote is not closed, and an item cannot span lines")
    if len(data) and data[-1] not in (_LF, _CR):
        lines += 1
        cells.offsets[lines] = total
    return cells.offsets[: lines + 1], cells.codes[:total], known.names(pa.binary())


def last_line_end(data: bytes, stop: int) -> int:
    """Return where the last line before `stop` ends. A last carriage return may be half an end."""
    return data.rfind(b"\n", 0, stop) + 1 or data.rfind(b"\r", 0, max(0, stop - 1)) + 1


def scan_rows(text: memoryview, separator: str) -> tuple[int, int, bool]:
    """Follow the quotes of CSV text that ends with a line.

    Returns where a quoted cell opens that does not close, or else -1 and the number of lines. The
    last value says that the cell takes in later lines and ends in the middle of another.
    """
    return _scan(np.frombuffer(text.toreadonly(), np.uint8), ord(separator))


@inlined
def _ends_from(data: Bytes, at: int, syntax: _Syntax) -> int:
    """Return a bit for each of the next 64 bytes that ends a cell. All past the text do."""
    text, (one, other, _) = pointer(data), syntax
    if at + 64 <= len(data):
        ends: int = bytes_equal(text, at, one) | bytes_equal(text, at, other)
        ends |= bytes_equal(text, at, _LF) | bytes_equal(text, at, _CR)
        return int(ends)
    ends = -1
    for place in range(len(data) - 1, at - 1, -1):
        byte = text[place]
        ends = ends << 1 | (byte == one) | (byte == other) | (byte == _LF) | (byte == _CR)
    return ends


@lean_kernel
def _scan(data: Bytes, separator: int) -> tuple[int, int, bool]:
    text, size = pointer(data), len(data)
    opened, escaped, lines, lines_at_opening, after_return = -1, -1, 0, 0, 0
    for block in range(0, size, 64):
        quotes = feeds = returns = 0
        if block + 64 <= size:
            quotes, feeds = bytes_equal(text, block, _QUOTE), bytes_equal(text, block, _LF)
            returns = bytes_equal(text, block, _CR)
        else:
            for at in range(size - 1, block - 1, -1):
                quotes, feeds = quotes << 1 | (text[at] == _QUOTE), feeds << 1 | (text[at] == _LF)
                returns = returns << 1 | (text[at] == _CR)
        ends = returns | feeds & ~(returns << 1 | after_return)
        after_return = returns >> 63 & 1
        while quotes:
            at, line = block + lowest_bit(quotes), lines + count_bits(ends & (quotes ^ quotes - 1))
            quotes &= quotes - 1
            byte = text[at + 1 if opened >= 0 else max(at - 1, 0)]
            is_edge = byte == separator or byte in (_LF, _CR)
            if opened < 0:
                if is_edge or not at:
                    opened, lines_at_opening = at, line
            elif at != escaped:
                if byte == _QUOTE:
                    escaped = at + 1
                elif is_edge or line == lines_at_opening:
                    opened = -1
                else:
                    return opened, lines, True
        lines += count_bits(ends)
    return opened, lines, False


@lean_kernel
def _split(
    data: Bytes,
    syntax: _Syntax,
    cells: _Cells,
    index: NameIndex,
    start: int,
    lines: int,
    total: int,
    distinct: int,
    most: int,
) -> tuple[int, int, int, int]:
    """Go on until the text ends or `most` cells are distinct. An open quote makes `start` -1."""
    text, offsets = pointer(data), pointer(cells.offsets)
    while start < len(data) and distinct < most:
        waiting, block = 0, start
        ends = _ends_from(data, block, syntax)
        while waiting < BATCH and start < len(data):
            first = text[start]
            if pointer(syntax.is_special)[first]:
                if first == _SPACE:
                    start += 1
                    continue
                at, is_open = start, False
                is_comment = first != _QUOTE and (not at or text[at - 1] in (_LF, _CR))
                while at < len(data) and text[at] != _LF and text[at] != _CR:
                    if first == _QUOTE and text[at] == _QUOTE:
                        is_open = not is_open
                    elif not (is_open or is_comment):
                        break
                    at += 1
                if is_open:
                    return -1, lines, total, distinct
                start, block, ends = at if is_comment else start, at - 64, 0
            while not ends:
                block += 64
                ends = _ends_from(data, block, syntax)
            end = block + lowest_bit(ends)
            ends &= ends - 1

            enqueue(data, start, end - start, index, waiting)
            waiting += end > start
            if end < len(data):
                offsets[lines + 1] = total + waiting
                lines += (text[end] == _CR) | (text[end] == _LF) & (text[end - (end > 0)] != _CR)
            start = end + 1
        distinct = look_up(text, index, waiting, cells.codes, total, distinct)
        total += waiting
    return start, lines, total, distinct
