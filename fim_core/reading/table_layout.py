"""Working out whether lines of text are a table, and which of them names its columns."""

import csv
import re
from collections import Counter
from itertools import groupby, pairwise
from typing import NamedTuple

from fim_core.reading.headings import HEADING_LINES, ID, Cells, have_own_ids
from fim_core.reading.one_hot import FLAGS
from fim_core.reading.options import ReadingOptions
from fim_core.reading.roles import is_header

_HEADER_LINES = 30
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d")
_QUANTITY = re.compile(r"(?:-?\d+(?:[.,]\d+)?)?")
_ZERO = re.compile(r"0(?:[.,]0+)?")
# In Orange's files, the two rows below the header give each column's type and role.
_ORANGE = {"d", "c", "s", "discrete", "continuous", "string", "class", "meta", "ignore", ""}


class Header(NamedTuple):
    names: list[str]
    end: int
    """The number of lines before the first row."""
    hint: str
    """What to add to a complaint about the columns, if their names are not the usual ones."""


def find_header(lines: list[str], separator: str, options: ReadingOptions) -> Header | None:
    """Return the columns, if the lines are a table."""
    reader = csv.reader(lines, delimiter=separator)
    cells = ((list(map(str.strip, row)), reader.line_num) for row in reader)
    filled = [(row, end) for row, end in cells if any(row)]
    for at in reversed(range(1, min(HEADING_LINES, len(filled) - 1))):
        if _is_about_types(filled[at][0]):
            filled[at - 1 : at + 1] = [(filled[at - 1][0], filled[at][1])]
    if not filled:
        return None
    rows, given = [row for row, _ in filled], options.named_columns
    width = Counter(map(len, rows[len(rows) // 4 :])).most_common(1)[0][0]
    is_numbered = "".join(given).isdigit()
    usual = ReadingOptions() if is_numbered else options
    top = rows[: _HEADER_LINES if len(rows) > 1 or given else 1]
    # Below a title, a header is as wide as its rows. Far down, a basket might look like one.
    narrow = max((at for at, row in enumerate(rows) if len(row) < width), default=-1)
    headers = [
        at
        for at, row in enumerate(top)
        if not HEADING_LINES <= at <= narrow and is_header(row, usual)
    ]
    if not (headers or given or options.pivot or (len(rows) >= 2 and _is_table(rows, separator))):
        return None
    wide = (
        at
        for at, row in enumerate(rows[:HEADING_LINES])
        if len(row) >= width - 1 and sum(map(bool, row)) >= max(2, width / 2)
    )
    at = max(headers, key=lambda at: len(rows[at]) == width) if headers else next(wide, 0)
    names, end = filled[at]
    if is_numbered and not headers and names != list(map(str, range(width))):
        names, end = [str(n + 1) for n in range(width)], filled[at - 1][1] if at else 0
    if not any(any(row[len(names) :]) for row in rows[at:]):  # Each row may end in a separator.
        names = names + [""] * (width - len(names))
    while len(names) > width and not names[-1]:
        names.pop()
    names = [name.encode(errors="surrogateescape").decode(errors="replace") for name in names]
    names = [name or f"Unnamed: {number}" for number, name in enumerate(names, start=1)]
    return Header(names, end, "" if headers or given else _hint(rows[at:]))


def _is_about_types(row: list[str]) -> bool:
    return _ORANGE.issuperset(row) and len(row) > max(2, len(set(row)))


def _hint(rows: Cells) -> str:
    hint = ". Without a header, columns are numbered from 1"
    if _has_ticks(rows[1:]):
        return ""
    if have_own_ids(rows[1:]):
        return f"{hint}; if each line is a basket after its number, pass `row_numbers=True`"
    return (
        f"{hint}; if every cell is an item, even {rows[0][0][:40]!r}, pass `basket_per_line=True`"
    )


def _is_table(rows: Cells, separator: str) -> bool:
    """Tell a table without the usual names by its cells: ticks, dates, or order numbers."""
    body = rows[min(HEADING_LINES, max(1, len(rows) // 4)) :]
    width, even = Counter(map(len, body)).most_common(1)[0]
    is_even = width >= 2 and even >= max(2, 0.9 * len(body))
    has_words = any(not _QUANTITY.fullmatch(cell) for row in rows[:-even] for cell in row[1:])
    full = [row for row in body if len(row) == width]
    if is_even and (
        _has_ticks(full)
        or _has_ticks(full[-max(3, even // 2) :])
        or (has_words and _has_quantities(full))
    ):
        return True
    if sum(any(map(_DATE.match, row)) for row in body[:30]) >= max(2, 0.9 * len(body[:30])):
        return True
    firsts, values = [row[0] for row in body], {cell for row in body for cell in row[1:]}
    if separator == " " or len(set(firsts)) < 3 or not all(map(ID.fullmatch, firsts)):
        return False
    runs = sum(1 for _ in groupby(firsts))
    if runs != len(set(firsts)) or not (is_even or runs < len(body)):
        return False
    is_worded = 2 * sum(not ID.fullmatch(value) for value in values) > len(values)
    return is_worded or (is_even and 10 <= runs < len(body))


def _has_ticks(rows: Cells) -> bool:
    """Tell whether most columns say yes or no. A basket would not name one item again and again."""
    by_column = list(zip(*(map(str.lower, row) for row in rows), strict=False))
    flags = sum(any(cells) and FLAGS.issuperset(cells) for cells in by_column)
    others = sum(not FLAGS.issuperset(cells) for cells in by_column)
    ticks = sum(cells.count("0") + cells.count("1") for cells in by_column)
    crosses = sum(set(cells) == {"x", ""} for cells in by_column)
    is_full = 3 * ticks > 2 * len(by_column) * len(rows)
    return is_full or flags + crosses >= max(2, 2 * (others - crosses))


def _has_quantities(rows: Cells) -> bool:
    """Tell whether the cells after the first are numbers, with many a 0 or a gap between them."""
    cells = [cell for row in rows for cell in row[1:]]
    zeros = sum(1 for cell in cells if _ZERO.fullmatch(cell))
    gaps = sum(not before and bool(after) for row in rows for before, after in pairwise(row[1:]))
    return all(map(_QUANTITY.fullmatch, cells)) and (5 * zeros > len(cells) or 4 * gaps > len(rows))
