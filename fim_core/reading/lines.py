"""Text with a basket a line, to baskets."""

import re
from dataclasses import replace
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from fim_core.baskets.arrow import string_array
from fim_core.baskets.baskets import Baskets
from fim_core.errors import InputError
from fim_core.reading import grouping
from fim_core.reading.encodings import NOT_UTF8
from fim_core.reading.layout import Layout
from fim_core.reading.tokens import scan_rows, split_lines

_LINE_END = re.compile(rb"\r\n?|\n")
_WRAPPED_LINE = re.compile(rb'(?<![^\r\n])"([^\r\n]*)"(?![^\r\n])')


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
        raise InputError(NOT_UTF8) from None
    if has_quotes := pc.any(pc.starts_with(names, '"')).as_py():
        names = string_array(map(_unquoted, names.to_pylist()))
    if layout.markers:
        names = pc.replace_substring_regex(names, "^-[12]$", "")
    baskets = Baskets.from_codes(offsets, codes, names, distinct=not has_quotes)
    return replace(baskets, labels=layout.labels)


def cut_at_lines(text: memoryview, parts: int) -> list[memoryview]:
    """Cut `text` into at most `parts` pieces of similar length, each of whole lines."""
    ends = (_LINE_END.search(text, len(text) * part // parts) for part in range(1, parts))
    cuts = sorted({0, len(text), *(end.end() for end in ends if end)})
    return [text[start:stop] for start, stop in pairwise(cuts)]


def warm_up() -> None:
    """Compile the reader's kernels, or load them."""
    parse_lines(memoryview(b"tea\n"), Layout(" "))
    scan_rows(memoryview(b"tea\n"), ",")
    grouping.warm_up()


def _unquoted(cell: str) -> str:
    is_quoted = cell.startswith('"') and cell.rstrip().endswith('"')
    return cell.rstrip()[1:-1].replace('""', '"') if is_quoted else cell
