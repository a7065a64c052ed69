"""Working out whether lines of text are a table, and which of them names its columns."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from fim_core.errors import Answer
from fim_core.io.aliases import ITEM, THING, USUAL, matching, named, plain
from fim_core.io.cells import FLAGS
from fim_core.io.formats.headings import HEADING_LINES, ID, Cells, have_own_ids
from fim_core.io.options import ReadingOptions

_HEADER_LINES = 30
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d")
_TYPED = re.compile(rf"{_DATE.pattern}|\W{{0,2}}\d+[.,]\d+\W{{0,2}}$")
_QUANTITY = re.compile(r"(?:-?\d+(?:[.,]\d+)?)?")
_ZERO = re.compile(r"0(?:[.,]0+)?")
# In Orange's files, the two rows below the header give each column's type and role.
_ORANGE = {"d", "c", "s", "discrete", "continuous", "string", "class", "meta", "ignore", ""}


class Header(NamedTuple):
    names: list[str]
    end: int
    """The number of lines before the first row."""
    other_readings: list[Answer]
    """If the names are not the usual ones."""


def is_header(row: Sequence[str], options: ReadingOptions) -> bool:
    """Tell whether these cells are the names of a table's columns."""
    given = options.named_columns
    if given and set(map(plain, given)) <= set(map(plain, row)):
        return True
    is_shopify = matching(row, "lineitemname") and matching(row, "name")
    if is_shopify or {"items", "count", "support"} <= set(row):
        return True
    usual, numbered = [*named(row, *USUAL), *matching(row, "id")], matching(row, f"{THING}[12]")
    is_order_line = named(usual, "order") and (named(usual, *ITEM) or numbered)
    if len(usual + numbered[:1]) < 2:
        return False
    return bool(is_order_line) or len(numbered) == 2 or 3 * len(usual) >= len(row)


def find_header(lines: list[str], separator: str, options: ReadingOptions) -> Header | None:
    """Return the columns, if the lines are a table."""
    rows, ends = _filled_rows(lines, separator)
    if not rows:
        return None
    width = Counter(map(len, rows[len(rows) // 4 :])).most_common(1)[0][0]
    given = options.named_columns
    is_numbered = "".join(given).isdigit()
    usual = _usual_header(rows, width, ReadingOptions() if is_numbered else options)
    if usual is None and not (given or options.pivot or _is_table(rows, separator)):
        return None
    at = _first_wide(rows, width) if usual is None else usual
    names, end = rows[at], ends[at]
    if is_numbered and usual is None and names != list(map(str, range(width))):
        names, end = [str(n + 1) for n in range(width)], ends[at - 1] if at else 0
    if not any(any(row[len(names) :]) for row in rows[at:]):  # Each row may end in a separator.
        names = names + [""] * (width - len(names))
    while len(names) > width and not names[-1]:
        names.pop()
    names = [name.encode(errors="surrogateescape").decode(errors="replace") for name in names]
    names = [name or f"Unnamed: {number}" for number, name in enumerate(names, start=1)]
    return Header(names, end, _other_readings(rows[at:]) if usual is None and not given else [])


def _filled_rows(lines: list[str], separator: str) -> tuple[Cells, list[int]]:
    """Return the rows that have a cell, and the number of lines up to the end of each."""
    reader = csv.reader(lines, delimiter=separator)
    rows: Cells = []
    ends: list[int] = []
    for row in ([cell.strip() for cell in cells] for cells in reader):
        is_about_types = _ORANGE.issuperset(row) and len(row) > max(2, len(set(row)))
        if is_about_types and any(row) and 0 < len(rows) < HEADING_LINES:
            ends[-1] = reader.line_num
        elif any(row):
            rows.append(row)
            ends.append(reader.line_num)
    return rows, ends


def _usual_header(rows: Cells, width: int, options: ReadingOptions) -> int | None:
    # Below a title, a header is as wide as its rows. Far down, a basket might look like one.
    narrow = max((at for at, row in enumerate(rows) if len(row) < width), default=-1)
    top = (at for at in range(min(_HEADER_LINES, len(rows))) if not HEADING_LINES <= at <= narrow)
    widest_first = sorted(top, key=lambda at: len(rows[at]) != width)
    return next((at for at in widest_first if is_header(rows[at], options)), None)


def _first_wide(rows: Cells, width: int) -> int:
    for at, row in enumerate(rows[:HEADING_LINES]):
        if len(row) >= width - 1 and sum(map(bool, row)) >= max(2, width / 2):
            return at
    return 0


def _other_readings(rows: Cells) -> list[Answer]:
    if _has_ticks(rows[1:]) or _has_typed_column(rows):
        return []
    if have_own_ids(rows[1:]):
        return [Answer({"row_numbers": True}, "if each line is a basket after its number")]
    return [
        Answer({"basket_per_line": True}, f"if every cell is an item, even {rows[0][0][:40]!r}")
    ]


def _is_table(rows: Cells, separator: str) -> bool:
    """Tell a table without the usual names by its cells: ticks, dates, prices or order numbers."""
    body = rows[min(HEADING_LINES, max(1, len(rows) // 4)) :]
    if not body:
        return False
    width, even = Counter(map(len, body)).most_common(1)[0]
    is_even = width >= 2 and even >= max(2, 0.9 * len(body))
    has_words = any(not _QUANTITY.fullmatch(cell) for row in rows[:-even] for cell in row[1:])
    full = [row for row in body if len(row) == width]
    if is_even and (_has_ticks(full) or _has_ticks(full[-max(3, even // 2) :])):
        return True
    if is_even and has_words and (_has_quantities(full) or _has_typed_column(rows)):
        return True
    if sum(any(map(_DATE.match, row)) for row in body[:30]) >= max(2, 0.9 * len(body[:30])):
        return True
    return separator != " " and _has_order_numbers(body, is_even)


def _has_typed_column(rows: Cells) -> bool:
    """Tell whether a column after the first has a name, and below it only dates or prices."""
    header, *body = rows[_first_wide(rows, len(rows[-1])) :]
    full = [row[1:] for row in body if len(row) == len(header)]
    for name, *cells in zip(header[1:], *full, strict=True):
        filled = list(filter(None, cells))
        if len(filled) > 1 and all(map(_TYPED.match, filled)) and name and not _TYPED.match(name):
            return True
    return False


def _has_order_numbers(rows: Cells, is_even: bool) -> bool:
    firsts, values = [row[0] for row in rows], {cell for row in rows for cell in row[1:]}
    if len(set(firsts)) < 3 or not all(map(ID.fullmatch, firsts)):
        return False
    runs = sum(1 for _ in groupby(firsts))
    if runs != len(set(firsts)) or not (is_even or runs < len(rows)):
        return False
    is_worded = 2 * sum(not ID.fullmatch(value) for value in values) > len(values)
    return is_worded or (is_even and 10 <= runs < len(rows))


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
