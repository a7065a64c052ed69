"""Text with columns, such as an order export. Every cell is text, so that 007 stays 007."""

import csv
import io
import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.csv

from fim_core.baskets.arrow import text_offsets
from fim_core.errors import InputError
from fim_core.parsing.units import some
from fim_core.reading.account import BLANK_ROWS, HEADING
from fim_core.reading.base import Context, TableFile
from fim_core.reading.layout import SAMPLE_BYTES, Layout
from fim_core.reading.parts import Part
from fim_core.reading.rows import Rows
from fim_core.reading.text import Text, cannot_read
from fim_core.reading.tokens import scan_rows

_LONGEST_ROW = 1 << 24
_MOST_THREADS = 8


@dataclass(frozen=True)
class _Block:
    """Whole rows."""

    text: memoryview
    lines_before: int


def numbered_rows(
    text: str, separator: str, lines_before: int = 0
) -> Iterator[tuple[int, list[str]]]:
    """Yield the line that each row starts on, and its cells."""
    csv.field_size_limit(_LONGEST_ROW)
    reader, line = csv.reader(io.StringIO(text, newline=""), delimiter=separator), 1
    for cells in reader:
        yield lines_before + line, cells
        line = reader.line_num + 1


class CsvFile(TableFile):
    def __init__(self, text: Text, layout: Layout, context: Context) -> None:
        super().__init__(text.name, context)
        self._text, self._layout = text, layout
        self._names = list(layout.columns)
        self.account.tally[HEADING] += max(0, layout.skipped_lines - 1)
        start = text.start[layout.skipped_bytes : layout.skipped_bytes + SAMPLE_BYTES]
        if len(start) == SAMPLE_BYTES:
            start = start[: self._last_row_end(start)[0] or None]
        first_rows = memoryview(start.decode(errors="replace").encode())
        # A footer must not be taken for a row, unless all rows are short.
        sample = self._parse(first_rows, None, False)[0] or self._parse(first_rows, None, True)[0]
        try:
            self._find_shape(sample, context.is_in_order)
        except InputError as error:
            if not layout.hint:
                raise
            raise InputError(f"{error}{layout.hint}", choices=error.choices) from None
        self._is_ragged = self.shape.form == "cells" and len(self.shape.items) > 1

    def parts(self) -> Iterator[Part]:
        threads = min(os.cpu_count() or 1, _MOST_THREADS)
        waiting: deque[tuple[_Block, Future[tuple[Rows, bool]]]] = deque()
        with ThreadPoolExecutor(threads) as pool:
            for block in self._blocks():
                before = waiting[-1][1] if waiting else None
                waiting.append((block, pool.submit(self._read, block, before)))
                if len(waiting) > threads:
                    yield self._finish(*waiting.popleft())
            while waiting:
                yield self._finish(*waiting.popleft())

    def _blocks(self) -> Iterator[_Block]:
        rest, lines = b"", self._layout.skipped_lines
        for block in self._text.blocks(self._layout.skipped_bytes):
            data = rest + block
            stop, line_ends = self._last_row_end(data, lines)
            if stop:
                yield _Block(memoryview(data)[:stop], lines)
            rest, lines = data[stop:], lines + line_ends
            if len(rest) > _LONGEST_ROW:
                raise self._error(lines, "the row has no end; a quote may not be closed")
        if rest:
            if self._last_row_end(rest + b"\n", lines)[0] <= len(rest):
                raise self._error(lines, "a quote is not closed")
            yield _Block(memoryview(rest), lines)

    def _last_row_end(self, data: bytes, lines_before: int | None = None) -> tuple[int, int]:
        """Return where the last whole row ends, and how many lines do up to there."""
        stop = len(data)
        while True:
            # A carriage return at the very end may be half of a line end.
            stop = data.rfind(b"\n", 0, stop) + 1 or data.rfind(b"\r", 0, max(0, stop - 1)) + 1
            opened, lines, is_stray = scan_rows(memoryview(data)[:stop], self._layout.separator)
            if opened < 0:
                return stop, lines
            if is_stray and lines_before is not None:
                line = lines_before + len(data[: opened + 1].splitlines()) - 1
                raise self._error(line, "a quote is not closed")
            stop = opened

    def _parse(
        self, text: memoryview, wanted: list[str] | None, pad: bool
    ) -> tuple[pa.Table, bool]:
        """Return the rows that have the right number of cells, and whether there are others."""
        if not text:
            return pa.schema([(name, pa.string()) for name in self._names]).empty_table(), False

        def parse(on_misfit: Callable[[object], str] | None) -> pa.Table:
            return pyarrow.csv.read_csv(
                pa.BufferReader(text),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(text) + 1, column_names=self._names
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self._layout.separator,
                    newlines_in_values=True,
                    invalid_row_handler=on_misfit,
                    pad_short_rows=pad,
                ),
                pyarrow.csv.ConvertOptions(
                    default_column_type=pa.string(),
                    include_columns=wanted,
                ),
            )

        try:
            return parse(None), False
        except pa.ArrowInvalid:
            return parse(lambda _: "skip"), True

    def _read(self, block: _Block, before: Future[tuple[Rows, bool]] | None) -> tuple[Rows, bool]:
        try:
            # Without keys, it takes all cells to tell a blank row from an empty basket.
            wanted = self.shape.columns if self.shape.keys else None
            table, has_misfits = self._parse(block.text, wanted, self._is_ragged)
        except pa.ArrowInvalid as error:
            raise InputError(f"cannot read {self.account.name}: {error}") from None
        is_blank = np.full(len(table), not self.shape.keys)
        for cells in table.columns:
            if is_blank.any():
                is_blank &= np.diff(text_offsets(cells.combine_chunks())) == 0
        try:
            rows = Rows(
                table,
                self.shape,
                self.options,
                lambda: before.result()[0] if before else None,
                is_blank,
            )
            return rows, has_misfits
        except InputError as error:
            raise cannot_read(self.account.name, error) from None

    def _finish(self, block: _Block, reading: Future[tuple[Rows, bool]]) -> Part:
        rows, has_misfits = reading.result()
        lines = cache(lambda: self._lines_of_rows(block))
        if has_misfits:
            lines()
        return self._accept(rows, lambda row: f"line {lines()[row]:,}")

    def _lines_of_rows(self, block: _Block) -> list[int]:
        """Return the line of each row that `_parse` gives, and account for the other rows."""
        text, lines, width = str(block.text, "utf-8", "replace"), [], len(self._names)
        for line, cells in numbered_rows(text, self._layout.separator, block.lines_before):
            if len(cells) == width or (self._is_ragged and 0 < len(cells) < width):
                lines.append(line)
            elif "".join(cells).strip():
                reason = f"it has {some(len(cells), 'cell')}, and the table {width:,} columns"
                self.account.rows += 1
                self.account.reject(f"line {line:,}", reason)
            elif cells:
                self.account.tally[BLANK_ROWS] += 1
        return lines

    def _error(self, lines_before: int, reason: str) -> InputError:
        return InputError(f"{self.account.name}, line {lines_before + 1:,}: {reason}")
