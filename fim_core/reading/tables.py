"""A whole table that holds no baskets, such as a list of products, as columns of text."""

import csv
import re
from collections.abc import Callable, Iterable
from contextlib import closing
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from fim_core.data.columns import string_array
from fim_core.errors import InputError
from fim_core.reading.csv_file import numbered_rows
from fim_core.reading.files import CHUNK_BYTES, PARQUET
from fim_core.reading.layout import HEADING_LINES, SAMPLE_BYTES, SAMPLE_LINES
from fim_core.reading.options import ReadingOptions
from fim_core.reading.text import FilePath, Text
from fim_core.reading.tokens import scan_rows

_Row = tuple[int, list[str]]
"""A line's number and its cells."""


class TextTable(NamedTuple):
    columns: pa.Table
    """Trimmed text, which is empty for a missing cell."""
    lines: list[int]
    """Where each row is in the file."""


def read_table(
    path: FilePath, is_header: Callable[[list[str]], bool], options: ReadingOptions
) -> TextTable:
    """Read CSV, a workbook or Parquet. Rows with fewer than two filled cells are left out.

    The first of the top rows that `is_header` names the columns. Without one, there are two, named
    1 and 2. An error gives the cause alone, for the caller to say what the file was for.
    """
    try:
        rows = _filled(_rows(Path(path), options))
    except (InputError, csv.Error) as error:
        raise InputError(str(error).removeprefix(f"cannot read {Path(path)}: ")) from None
    names, margin = ["1", "2"], 0
    for at, (_, cells) in enumerate(rows[:HEADING_LINES]):
        if is_header(cells):
            names, rows = cells, [row for row in rows[at + 1 :] if row[1] != cells]
            break
    else:
        margin = min((next(at for at, c in enumerate(cells) if c) for _, cells in rows), default=0)
    width = margin + len(names)
    for line, cells in rows:
        if any(cells[width:]):
            raise InputError(
                f"line {line} has more than {width} cells; put quotes around a name that holds "
                "the separator, or head two of the columns `item` and `name`"
            )
    named = zip_longest(names, *(cells[margin:width] for _, cells in rows), fillvalue="")
    columns = [string_array(column[1:]) for column in named]
    return TextTable(pa.Table.from_arrays(columns, names), [line for line, _ in rows])


def _rows(path: Path, options: ReadingOptions) -> Iterable[_Row]:
    if path.suffix.lower() in PARQUET:
        from fim_core.reading.parquet import text_columns  # Text need not wait for the import.

        table = text_columns(path)
        cells = (column.fill_null("").to_pylist() for column in table.columns)
        return enumerate([table.column_names, *map(list, zip(*cells, strict=True))])
    with closing(Text(path, options, CHUNK_BYTES)) as file:
        try:
            text = b"".join(file.blocks(0)).decode("utf-8-sig")
        except UnicodeDecodeError:
            raise InputError("it is not UTF-8 text; save it as CSV UTF-8") from None
    mark = file.separator or max("\t;|,", key=lambda each: _rows_with_two_cells(text, each))
    # People type a space before a quoted cell, where CSV would take the quote for text.
    text = re.sub(rf'(?<![^\r\n{mark}]) *("(?:[^"]|"")*+"?)', r"\1", text)
    data = text.encode() + b"\n"
    if (opened := scan_rows(memoryview(data), mark)[0]) >= 0:
        raise InputError(f"line {len(data[: opened + 1].splitlines())}: a quote is not closed")
    return numbered_rows(text, mark)


def _filled(rows: Iterable[_Row]) -> list[_Row]:
    trimmed = ((line, [cell.strip() for cell in cells]) for line, cells in rows)
    return [row for row in trimmed if sum(map(bool, row[1])) >= 2 and row[1][0][:2] != "# "]


def _rows_with_two_cells(text: str, separator: str) -> int:
    return len(_filled(islice(numbered_rows(text[:SAMPLE_BYTES], separator), SAMPLE_LINES)))
