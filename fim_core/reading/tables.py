"""A whole table that holds no baskets, such as a list of products, as columns of text."""

import csv
import os
import re
from collections.abc import Callable, Iterable
from contextlib import closing
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa

from fim_core.errors import InputError
from fim_core.parsing.spelling import normal
from fim_core.reading.csv_file import numbered_rows
from fim_core.reading.files import CHUNK_BYTES, PARQUET
from fim_core.reading.frame_columns import whole_table
from fim_core.reading.headings import HEADING_LINES
from fim_core.reading.layout import SAMPLE_BYTES, SAMPLE_LINES
from fim_core.reading.options import ReadingOptions
from fim_core.reading.text import Text, cell_text
from fim_core.reading.tokens import scan_rows

_Row = tuple[int, list[str]]
"""A line's number and its cells."""

_NOT_UTF8 = "it is not UTF-8 text; save it as CSV UTF-8"
# The reader's options are about the baskets' files, so its advice would not work here.
_ADVICE = {
    r"it is not \S+ text.*": _NOT_UTF8,
    ", since another `encoding=` .*": "",
    "name one of its sheets that has rows with `sheet=`": "save one of its sheets by itself",
}


class TextTable(NamedTuple):
    header: list[str] | None
    columns: list[tuple[str, ...]]
    """Trimmed text, which is empty for a missing cell."""
    lines: list[int]
    """Where each row is in the file, or which row of a data frame it is."""


def read_table(source: Any, as_header: Callable[[list[str]], int], must_end: bool) -> TextTable:
    """Read a file or a data frame. Rows with fewer than two filled cells are left out.

    Of the top rows, the first that scores best `as_header` names the columns. If all score 0, the
    table has no header. An error gives the cause alone, for the caller to say what it was for.
    With `must_end`, text that stops in the middle of a row is refused.
    """
    try:
        rows = _filled(_rows(source, must_end))
    except (InputError, csv.Error, msgspec.DecodeError) as error:
        why = str(error).removeprefix(f"cannot read {Path(str(source))}: ")
        for theirs, ours in _ADVICE.items():
            why = re.sub(theirs, ours, why)
        raise InputError(why) from None
    scores = [as_header(cells) for _, cells in rows[:HEADING_LINES]]
    if any(scores):
        at = scores.index(max(scores))
        header, margin = rows[at][1], 0
        rows = [row for row in rows[at + 1 :] if row[1] != header]
    else:
        header = None
        margin = min((next(at for at, c in enumerate(cells) if c) for _, cells in rows), default=0)
    width = len(header) if header else margin + 2
    for line, cells in rows:
        if any(cells[width:]) and (header or line != rows[0][0]):
            raise InputError(
                f"line {line} has more than {width} cells; put quotes around a name that holds "
                "the separator, or head two of the columns `item` and `name`"
            )
        if any(cells[width:]):
            raise InputError(
                f"line {line} has more than {width} cells, and no header says which is the item; "
                "head that column `item`, and any of display names `name`"
            )
    cut = zip_longest(range(margin, width), *(row[margin:width] for _, row in rows), fillvalue="")
    return TextTable(header, [column[1:] for column in cut], [line for line, _ in rows])  # type: ignore[misc]


def _rows(source: Any, must_end: bool) -> Iterable[_Row]:
    if not isinstance(source, str | os.PathLike):
        return _typed_rows(whole_table(source))
    path = Path(source)
    if path.suffix.lower() in PARQUET:
        from fim_core.reading.parquet import whole_file  # Text need not wait for the import.

        return _typed_rows(whole_file(path))
    with closing(Text(path, ReadingOptions(), CHUNK_BYTES)) as file:
        text = b"".join(file.blocks(0)).decode("utf-8-sig")
    if "\0" in text:
        raise InputError(_NOT_UTF8)
    if re.match(r'\s*(\[\s*)?\{\s*"', text):
        return _json_rows(text)
    return _csv_rows(text, file.separator, must_end)


def _typed_rows(table: pa.Table) -> Iterable[_Row]:
    flat = [at for at, field in enumerate(table.schema) if not pa.types.is_nested(field.type)]
    table = table.select(flat)
    cells = (map(cell_text, column.to_pylist()) for column in table.columns)
    return enumerate([table.column_names, *map(list, zip(*cells, strict=True))])


def _json_rows(text: str) -> Iterable[_Row]:
    if text.lstrip().startswith("["):
        objects = msgspec.json.decode(text, type=list[dict[str, Any]])
    else:
        objects = msgspec.json.Decoder(dict[str, Any]).decode_lines(text)
    flat = [{k: v for k, v in each.items() if not isinstance(v, list | dict)} for each in objects]
    header = list(dict.fromkeys(key for each in flat for key in each))
    return enumerate([header, *([cell_text(each.get(key)) for key in header] for each in flat)])


def _csv_rows(text: str, separator: str | None, must_end: bool) -> Iterable[_Row]:
    mark = separator or max("\t;|,", key=lambda each: _rows_with_two_cells(text, each))
    # People type a space before a quoted cell, where CSV would take the quote for text.
    text = re.sub(rf'(?<![^\r\n{mark}]) *("(?:[^"]|"")*+"?)', r"\1", re.sub("\r\n?", "\n", text))
    data = text.encode() + b"\n"
    if (opened := scan_rows(memoryview(data), mark)[0]) >= 0:
        raise InputError(f"line {len(data[: opened + 1].splitlines())}: a quote is not closed")
    line, widths = 0, []
    for line, cells in numbered_rows(text, mark):
        # A later quote, as in `12" pizza`, can close a stray one, with whole rows between them.
        within = (part for cell in cells if "\n" in cell for part in cell.split("\n")[1:-1])
        if any(part.count(mark) >= max(len(cells) - 1, 1) for part in within):
            raise InputError(f"line {line}: a quote is not closed")
        widths.append(len(cells))
        yield line, cells
    is_short = len(widths) > 1 and widths[-1] < widths[-2] == max(widths)
    if must_end and is_short and not text.endswith("\n") and any(map(str.strip, cells)):
        raise InputError(f"it stops in the middle of line {line}; if that is all, end the line")


def _filled(rows: Iterable[_Row]) -> list[_Row]:
    trimmed = ((line, [normal(cell.strip()) for cell in cells]) for line, cells in rows)
    return [row for row in trimmed if sum(map(bool, row[1])) >= 2 and row[1][0][:2] != "# "]


def _rows_with_two_cells(text: str, separator: str) -> int:
    return len(_filled(islice(numbered_rows(text[:SAMPLE_BYTES], separator), SAMPLE_LINES)))
