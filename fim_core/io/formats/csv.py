"""Text with columns, such as an order export. Every cell is text, so that 007 stays 007."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from fim_core.errors import InputError
from fim_core.io import remarks
from fim_core.io.cells import columns_of, text_sizes
from fim_core.io.formats.sniff import SAMPLE_BYTES, Layout, cells_of
from fim_core.io.formats.text import Text
from fim_core.io.formats.tokens import last_line_end, scan_rows
from fim_core.io.table import Chunk, Job, Request, Table, naming
from fim_core.parsing.units import some

_LONGEST_ROW = 1 << 24
_FOOTER_LINES, _FOOTER_BYTES = 6, 1 << 10
_PROSE = re.compile(r"(?i)[^\W\d]{3}.*[ :]|total|summe")


class _Block(NamedTuple):
    """Whole rows."""

    text: memoryview
    lines_before: int
    footer_lines: int = 0


def csv_table(text: Text, layout: Layout) -> Table:
    start = text.start[layout.skipped_bytes : layout.skipped_bytes + SAMPLE_BYTES]
    if len(text.start) > layout.skipped_bytes + SAMPLE_BYTES:
        start = start[: _last_row_end(start, len(start), layout)[0] or None]
    else:
        start = start[: _footer(start, layout)[0]]
    rows = memoryview(start.decode(errors="replace").encode())
    sample = _parse(rows, layout, None, False)[0] or _parse(rows, layout, None, True)[0]

    def jobs(request: Request) -> Iterator[Job]:
        for block in _blocks(text, layout, has_footer=not request.is_ragged):
            yield partial(_chunk, text.name, block, layout, request)

    heading = max(0, layout.skipped_lines - 1)
    return Table(text.name, sample, jobs, layout.separator, heading, layout.other_readings)


def numbered_rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the line that each row starts on, and its cells."""
    csv.field_size_limit(_LONGEST_ROW)
    reader, line = csv.reader(io.StringIO(text, newline=""), delimiter=separator), 1
    for cells in reader:
        yield line, cells
        line = reader.line_num + 1


def _blocks(text: Text, layout: Layout, has_footer: bool) -> Iterator[_Block]:
    def fault(lines_before: int, reason: str) -> InputError:
        return InputError(f"{text.name}, line {lines_before + 1:,}: {reason}")

    rest, lines = b"", layout.skipped_lines
    for block, following in pairwise(chain(text.blocks(layout.skipped_bytes), [None])):
        data = rest + (block or b"")
        end, footer = len(data) - min(_FOOTER_BYTES, text.block_bytes), 0
        if following is None:
            end, footer = _footer(data, layout) if has_footer else (len(data), 0)
            data = data[:end].rstrip(b"\r\n") + b"\n"
            end = len(data)
        stop, line_ends, stray = _last_row_end(data, max(end, 0), layout)
        if stray is not None:
            raise fault(lines + len(data[: stray + 1].splitlines()) - 1, "a quote is not closed")
        if stop:
            yield _Block(memoryview(data)[:stop], lines, footer)
        rest, lines = data[stop:], lines + line_ends
        if len(rest) > _LONGEST_ROW:
            raise fault(lines, "the row has no end; a quote may not be closed")
    if rest:
        raise fault(lines, "a quote is not closed")


def _last_row_end(data: bytes, stop: int, layout: Layout) -> tuple[int, int, int | None]:
    """Return where the last whole row ends, the lines up to there, and where a stray quote is."""
    stray = None
    while True:
        stop = last_line_end(data, stop)
        opened, lines, is_stray = scan_rows(memoryview(data)[:stop], layout.separator)
        if opened < 0:
            return stop, lines, stray
        stop, stray = opened, opened if is_stray else stray


def _footer(data: bytes, layout: Layout) -> tuple[int, int]:
    """Return where a report's footer starts, and its lines: a few words below the last row.

    It starts with a gap or a single cell, unlike a row that was cut short.
    """
    lines = data[-4 * _FOOTER_BYTES :].rstrip().splitlines(keepends=True)[1:]
    rows = [
        cells_of(line.decode(errors="replace").strip("\r\n"), layout.separator) for line in lines
    ]
    filled = [sum(map(bool, row)) for row in rows]
    count = 0
    for at in range(1, min(_FOOTER_LINES, len(rows)) + 1):
        row, is_sparse = rows[-at], 2 * filled[-at] <= max(filled)
        is_prose = any(map(_PROSE.search, row)) and lines[-at].count(b'"') % 2 == 0
        if filled[-at] and not (row[0] and is_sparse and is_prose):
            break
        if len(row) == 1 or not filled[-at]:
            count = at
    if not (footer := sum(map(bool, filled[len(rows) - count :]))):
        return len(data), 0
    return len(data.rstrip()) - sum(map(len, lines[-count:])), footer


def _parse(
    text: memoryview, layout: Layout, wanted: list[str] | None, pad: bool
) -> tuple[pa.Table, bool]:
    """Return the rows that have the right number of cells, and whether there are others."""
    if not text:
        return pa.schema([(name, pa.string()) for name in layout.columns]).empty_table(), False

    def parse(on_misfit: Callable[[object], str] | None) -> pa.Table:
        return pyarrow.csv.read_csv(
            pa.BufferReader(text),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(text) + 1, column_names=layout.columns
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator,
                newlines_in_values=True,
                invalid_row_handler=on_misfit,
                pad_short_rows=pad,
            ),
            pyarrow.csv.ConvertOptions(
                default_column_type=pa.string(), include_columns=wanted, check_utf8=False
            ),
        )

    try:
        return parse(None), False
    except pa.ArrowInvalid:
        return parse(lambda _: "skip"), True


def _chunk(name: str, block: _Block, layout: Layout, request: Request) -> Chunk:
    wanted = request.columns if request.has_keys else None
    with naming(name, pa.ArrowInvalid):
        table, has_misfits = _parse(block.text, layout, wanted, request.is_ragged)
    places = cache(partial(_places, block, layout, request.is_ragged))
    bad, blanks = places()[1:] if has_misfits else ([], 0)
    tally = {remarks.BLANK_ROWS: blanks, remarks.FOOTER: block.footer_lines}
    chunk = Chunk(columns_of(table), lambda row: places()[0][row], bad, tally)
    if request.has_keys:
        return chunk
    is_blank = ~np.any([text_sizes(cells) for cells in chunk.columns.values()], axis=0)
    return chunk.without(is_blank, remarks.BLANK_ROWS)


def _places(
    block: _Block, layout: Layout, is_ragged: bool
) -> tuple[list[str], list[tuple[str, str]], int]:
    """Return the line of each row that `_parse` gives, the bad rows, and the number of blanks."""
    places, bad, blanks, width = [], [], 0, len(layout.columns)
    for line, cells in numbered_rows(str(block.text, "utf-8", "replace"), layout.separator):
        place = f"line {block.lines_before + line:,}"
        if len(cells) == width or (is_ragged and 0 < len(cells) < width):
            places.append(place)
        elif "".join(cells).strip():
            bad.append(
                (place, f"it has {some(len(cells), 'cell')}, and the table {width:,} columns")
            )
        elif cells:
            blanks += 1
    return places, bad, blanks
