"""A whole table that holds no baskets, such as a list of products, as columns of text."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fim_core.baskets import ragged
from fim_core.baskets.arrow import as_arrow, in_nfc, string_array
from fim_core.errors import InputError
from fim_core.io.cells import mask, size_of, text_sizes, trimmed
from fim_core.io.formats.csv import csv_table, numbered_rows
from fim_core.io.formats.files import CHUNK_BYTES, PARQUET
from fim_core.io.formats.frames import whole_frame
from fim_core.io.formats.headings import HEADING_LINES
from fim_core.io.formats.json import json_messages, json_table
from fim_core.io.formats.sniff import SAMPLE_BYTES, Layout, cells_of, sample_lines
from fim_core.io.formats.text import Text, open_text
from fim_core.io.options import ReadingOptions, ReadSettings
from fim_core.io.table import Chunk, Request, Table

# The reader's options are about the baskets' files, so their answers would not work here.
_ADVICE = {"encoding": "save it as CSV UTF-8", "sheet": "save one of its sheets by itself"}


class WholeTable(NamedTuple):
    header: list[str] | None
    columns: list[pa.StringArray]
    """Trimmed text in NFC, which is empty for a missing cell."""
    place: Callable[[int], str]
    is_cut_short: bool = False
    """Whether its text stops in the middle of the last row."""


def read_whole(
    source: Any,
    as_header: Callable[[list[str]], int],
    encoding: str | None = None,
    least_cells: int = 2,
) -> WholeTable:
    """Read a file or a data frame. Rows with fewer than `least_cells` filled are left out.

    Of the top rows, the first that scores best `as_header` names the columns. If all score 0, the
    table has no header. An error gives the cause alone, for the caller to say what it was for.
    """
    try:
        table = _read(source, encoding)
    except InputError as error:
        cause = error.cause.removeprefix(f"cannot read {source}: ").removeprefix(f"{source}, ")
        raise InputError(cause, _ADVICE.get(error.option or "", error.advice)) from None
    return _below_header(table, as_header, least_cells)


def _read(source: Any, encoding: str | None) -> WholeTable:
    """Return all rows, among them the names of the columns."""
    if not isinstance(source, str | os.PathLike):
        return _held(whole_frame(source))
    if Path(source).suffix.lower() in PARQUET:
        from fim_core.io.formats.parquet import open_parquet  # Text need not wait for the import.

        with open_parquet(Path(source), ReadSettings(ReadingOptions(), CHUNK_BYTES)) as table:
            return _held(table or whole_frame(pa.table({})))
    with open_text(source, CHUNK_BYTES, encoding) as text:
        if b"\0" in text.start:
            raise InputError("it is not UTF-8 text", _ADVICE["encoding"])
        if re.match(rb'\s*(\[\s*)?\{\s*"', text.start):
            return _held(json_table(json_messages(text, ReadingOptions())))
        return _read_csv(text)


def _read_csv(text: Text) -> WholeTable:
    lines, data = sample_lines(text.start), b"".join(text.blocks())
    rows = {mark: [cells_of(line.strip("\r\n"), mark) for line in lines] for mark in "\t;|,"}
    mark = text.separator or max(rows, key=lambda it: sum(sum(map(bool, r)) > 1 for r in rows[it]))
    if b' "' in text.start:  # People type a space before a quoted cell. CSV takes both for text.
        data = re.sub(rb'(?<![^\r\n%b]) *("(?:[^"]|"")*+"?)' % mark.encode(), rb"\1", data)
    width = max(map(len, rows[mark]), default=0)
    layout = Layout(mark, columns=list(map(str, range(width + 2))))  # A later row may be wider.
    table = _held(csv_table(replace(text, start=data), layout), has_names=False)
    if data.endswith((b"\n", b"\r")):
        return table
    tail = data[-SAMPLE_BYTES:].decode(errors="replace")
    widths = [len(cells) for _, cells in numbered_rows(tail, mark)]
    return table._replace(is_cut_short=len(widths) > 1 and widths[-1] < widths[-2] == width)


def _held(table: Table, has_names: bool = True) -> WholeTable:
    names = [it.name for it in table.sample.schema if not pa.types.is_nested(it.type)]
    chunks = [job() for job in table.jobs(Request(names, is_ragged=True))]
    for bad in chain.from_iterable(chunk.bad for chunk in chunks):
        raise InputError(": ".join(bad))
    if has_names:
        top = {name: string_array([name]) for name in names}
        chunks.insert(0, Chunk(top, lambda _: "its first row"))
    starts = ragged.offsets_of(np.array([size_of(chunk.columns) for chunk in chunks], np.int64))

    def place(row: int) -> str:
        at = int(starts.searchsorted(row, "right")) - 1
        return chunks[at].place(row - int(starts[at]))

    return WholeTable(None, [_texts(name, chunks) for name in names], place)


def _texts(name: str, chunks: list[Chunk]) -> pa.StringArray:
    cells = pa.chunked_array([trimmed(chunk.columns[name], name) for chunk in chunks], pa.string())
    return in_nfc(cells.combine_chunks().fill_null(string_array([""])[0]))


def _below_header(
    table: WholeTable, as_header: Callable[[list[str]], int], least_cells: int
) -> WholeTable:
    if not table.columns:
        return table
    is_filled = np.array([text_sizes(column) > 0 for column in table.columns])
    is_comment = mask(pc.starts_with(table.columns[0], "# "))
    cells = np.where(is_comment, 0, is_filled.sum(axis=0))
    rows, top_rows = (
        np.flatnonzero(cells >= least_cells),
        np.flatnonzero(cells >= 2)[:HEADING_LINES],
    )
    top = [[column[row].as_py() for column in table.columns] for row in top_rows]
    scores, header = list(map(as_header, top)), None
    if any(scores):
        at = scores.index(max(scores))
        pairs = zip(table.columns, string_array(top[at]), strict=True)
        is_header = np.all([mask(pc.equal(column, name)) for column, name in pairs], axis=0)
        margin, width = 0, int(np.flatnonzero(is_filled[:, top_rows[at]])[-1]) + 1
        header, rows = top[at][:width], rows[(rows > top_rows[at]) & ~is_header[rows]]
    else:
        margin = int(is_filled[:, rows].any(axis=1).argmax())
        width = margin + 2
    for row in rows[is_filled[width:, rows].any(axis=0)][:1]:
        cause = f"{table.place(row)} has more than {width} cells"
        if header or row != rows[0]:
            raise InputError(cause, "put quotes around a name that holds the separator")
        advice = "head that column `item`, and any of display names `name`"
        raise InputError(f"{cause}, and no header says which is the item", advice)
    columns = [column.take(as_arrow(rows)) for column in table.columns[margin:width]]
    return WholeTable(header, columns, lambda row: table.place(rows[row]), table.is_cut_short)
