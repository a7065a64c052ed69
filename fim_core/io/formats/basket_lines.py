"""Text with a basket a line. A line without items is skipped."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fim_core.baskets.arrow import string_array
from fim_core.baskets.baskets import Baskets
from fim_core.errors import InputError, Question
from fim_core.io import identity, remarks
from fim_core.io.formats.sniff import Layout
from fim_core.io.formats.text import Text
from fim_core.io.formats.tokens import last_line_end, split_lines
from fim_core.io.merging import without_multipliers
from fim_core.io.options import SEPARATORS
from fim_core.io.parts import Part
from fim_core.io.report import FileReport, ReadReport
from fim_core.limits import MAX_BASKET_ITEMS, MAX_ITEM_BYTES
from fim_core.native.threads import Threads

_MAX_LINE_BYTES = MAX_BASKET_ITEMS * (MAX_ITEM_BYTES + len('"",'))
_BYTES_WORTH_A_THREAD = 1 << 17
_LINE_END = re.compile(rb"\r\n?|\n")
_WRAPPED_LINE = re.compile(rb'(?<![^\r\n])"([^\r\n]*)"(?![^\r\n])')


class BasketLines(NamedTuple):
    text: Text
    layout: Layout


def read_basket_lines(opened: BasketLines, report: ReadReport) -> Iterator[Part]:
    (text, layout), file = opened, report.files[-1]
    file.how = f", one a line, with {SEPARATORS[layout.separator]}s between items{file.how}"
    if layout.markers:
        file.how += "; -1 and -2 are SPMF's markers, not items"
    if layout.numbered:
        file.how += "; each line's first cell is its number"
    file.selections = [identity.of_lines(layout.separator, layout.markers)]
    file.rows = file.tally[remarks.HEADING] = layout.skipped_lines
    report.titles.labels.update(layout.labels)
    for block in report.to_read(_whole_lines(text.blocks(layout.skipped_bytes), file)):
        before = file.rows
        try:
            lines = _parse_on_all_cores(block, layout)
            file.rows += len(lines)
        except InputError:
            lines = Baskets.concat(list(_good_lines(bytes(block).splitlines(True), layout, file)))
        baskets = without_empty(lines)
        file.tally[remarks.BLANK_LINES] += len(lines) - len(baskets)
        yield Part(baskets, np.arange(before, before + len(baskets)))


def parse_lines(text: memoryview, layout: Layout) -> Baskets:
    """Return a basket for each line, blank ones too."""
    if layout.wrapped:
        text = memoryview(_WRAPPED_LINE.sub(lambda line: line[1].replace(b'""', b'"'), text))
    if layout.numbered:
        ends = b" \t" if layout.separator == " " else re.escape(layout.separator).encode()
        # An empty cell stays, so that a line of only a number is still a line.
        text = memoryview(re.sub(rb"(?<![^\r\n]) *[^%b\r\n]+" % ends, b" ", text))
    offsets, codes, cells = split_lines(text, layout.separator, layout.comments)
    try:
        names = cells.cast(pa.string())
    except pa.ArrowInvalid:
        raise InputError("it is not UTF-8 text") from None
    if has_quotes := pc.any(pc.starts_with(names, '"')).as_py():
        names = string_array(map(_unquoted, names.to_pylist()))
    if layout.markers:
        names = pc.replace_substring_regex(names, "^-[12]$", "")
    baskets = Baskets.from_codes(offsets, codes, names, distinct=not has_quotes)
    if layout.has_multipliers:
        baskets = without_multipliers(baskets).select()
    return replace(baskets, labels=layout.labels)


def without_empty(baskets: Baskets) -> Baskets:
    sizes = baskets.sizes
    if sizes.all():
        return baskets
    return replace(baskets, offsets=np.append(0, baskets.offsets[1:][sizes > 0]))


def _good_lines(lines: list[bytes], layout: Layout, file: FileReport) -> Iterator[Baskets]:
    """Halve the lines until each bad one stands alone."""
    try:
        yield parse_lines(memoryview(b"".join(lines)), layout)
        file.rows += len(lines)
    except InputError as error:
        if len(lines) == 1:
            file.rows += 1
            file.reject(f"line {file.rows:,}", Question(str(error)))
        else:
            yield from _good_lines(lines[: len(lines) // 2], layout, file)
            yield from _good_lines(lines[len(lines) // 2 :], layout, file)


def _whole_lines(blocks: Iterator[bytes], file: FileReport) -> Iterator[memoryview]:
    data = next(blocks, b"")
    for block in blocks:
        if stop := last_line_end(data, len(data)):
            yield memoryview(data)[:stop]
        if len(data) - stop > _MAX_LINE_BYTES:
            reason = f"it is longer than {MAX_BASKET_ITEMS:,} items can be"
            raise InputError(f"{file.name}, line {file.rows + 1:,}: {reason}")
        data = data[stop:] + block
    if data:
        yield memoryview(data)


def _parse_on_all_cores(text: memoryview, layout: Layout) -> Baskets:
    threads = Threads()
    count = min(threads.count, len(text) // _BYTES_WORTH_A_THREAD)
    ends = (_LINE_END.search(text, len(text) * piece // count) for piece in range(1, count))
    cuts = sorted({0, len(text), *(end.end() for end in ends if end)})
    return Baskets.concat(
        threads.map(lambda cut: parse_lines(text[slice(*cut)], layout), pairwise(cuts))
    )


def _unquoted(cell: str) -> str:
    is_quoted = cell.startswith('"') and cell.rstrip().endswith('"')
    return cell.rstrip()[1:-1].replace('""', '"') if is_quoted else cell
