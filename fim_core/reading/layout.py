"""Working out, from the start of a file, whether its lines are baskets or a table's rows."""

import codecs
import csv
import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import dropwhile, groupby

from fim_core.errors import InputError
from fim_core.reading.options import SEPARATORS, ReadingOptions, parse_separator
from fim_core.reading.shapes import FLAGS, is_header

SAMPLE_BYTES = 1 << 16
SAMPLE_LINES = 200
# A title and a header lie within this many lines of the top.
HEADING_LINES = 5
_HEADER_LINES = 30

_JSON = re.compile(rb"""\s*(?:\[\s*(?:["'\[\]{]|[\d.]+\s*[,\]]|null)|\{\s*["'}])""")
_OTHER_FORMATS = {
    rb"PAR1": "it is Parquet, which needs a name that ends in .parquet",
    rb"PK\x03\x04": "it is a workbook or an archive, which needs a name that ends in .xlsx or .zip",
    rb"[^\0]*\0": "it is not text; if it is compressed, its name must end in .gz or the like",
    rb"\d+(?: \d+)+:[\d.]+:[\d. ]+[\r\n]": "it is SPMF's utility form; keep only the items",
    rb"(?i)\s*<(?:\?xml|!doctype|html)": "it is HTML or XML; save it as CSV",
    rb"(?:.*\n){0,5}? *(?:```|~~~)\w*\s*\n": "it is Markdown; keep only what is inside the fence",
    rb"(?:.*\n){1,5}? *(?=.*\|)[|: ]*---[-|: ]*\r?\n": "it is a Markdown table; save it as CSV",
    rb"(?i)(?:%.*\n|\s)*+@relation": "it is an ARFF table; save it as CSV",
}
_MARKUP = {
    r"[A-Za-z#_ -]{0,12}\d+ ?:\s.*": "a number before its items",
    r"\{[^{}]*\}|\[[^][]*\]|\([^()]*\)": "brackets around its items",
}
_SPMF_HEADING = re.compile(rb"(?:[#%@][^\r\n]*+|\s++)*+")
_SPMF_LABEL = re.compile(r"^@ITEM=(\d+)=([^\r\n]+)", re.MULTILINE)
_NUMBERS = re.compile(r"[-\d\s,;|]*")
_QUOTED = re.compile(r'(?:^|(?<=[\t;,| ]))"(?:[^"]|"")*+"')
_ITEM_COLUMN = re.compile(
    r"(?:item|itemset|product|article|sku|basket|cart|transaction|purchase|col|column)s?[ _#-]*\d*",
    re.IGNORECASE,
)
# Among so many baskets that share their items, a first line that shares none is suspect.
_LINES_TO_DOUBT_A_HEADER = 20
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d")
_ID = re.compile(r"[A-Za-z#_-]{0,8}\d+")


@dataclass(frozen=True)
class Layout:
    separator: str
    skipped_bytes: int = 0
    """Before the first basket: a byte-order mark, a title, a header."""
    skipped_lines: int = 0
    comments: bool = False
    """Whether lines that start with #, % or @ are comments, as SPMF has it."""
    markers: bool = False
    """Whether -1 and -2 end groups and lines, as in SPMF's sequence form."""
    wrapped: bool = False
    """Whether each whole line is one quoted cell, as a spreadsheet saves a single column."""
    labels: dict[str, str] = field(default_factory=dict)
    columns: list[str] = field(default_factory=list)
    """Their names, if the text is a table."""


def is_json(start: bytes) -> bool:
    return bool(_JSON.match(start.removeprefix(codecs.BOM_UTF8)[:1024]))


def detect_layout(
    start: bytes, is_csv: bool, options: ReadingOptions, separator: str | None = None
) -> Layout:
    """Return the layout of UTF-8 text that begins with `start`, given its separator if known."""
    if separator is None and options.separator is not None:
        separator = parse_separator(options.separator)
    has_columns = bool(options.basket_column or options.item_column)
    mark = len(codecs.BOM_UTF8) if start.startswith(codecs.BOM_UTF8) else 0
    for pattern, complaint in _OTHER_FORMATS.items():
        if re.match(pattern, start[mark : mark + 1024]):
            raise InputError(complaint)

    # Only among numbers is a line that starts with # surely a comment, and not a hashtag.
    heading = _SPMF_HEADING.match(start, mark)
    body = heading.end() if heading else mark
    lines = [line for line in _sample(start, body) if line.strip() and line[0] not in "#%@"]
    is_numbers = lines and re.fullmatch(r"[-\d\s]*", "".join(lines))
    if is_numbers and separator in (None, " ") and not has_columns:
        markers = lines[0].split()[-1] in ("-1", "-2")
        labels = dict(_SPMF_LABEL.findall(start[mark:body].decode(errors="replace")))
        return Layout(" ", mark, comments=True, markers=markers, labels=labels)

    lines = _sample(start, mark)
    declared = re.fullmatch(r"sep=([\t;,|])\s*", lines[0] if lines else "")
    skipped = 1 if declared else 0
    while skipped < len(lines) and re.match(r"# |\s*$", lines[skipped]):
        skipped += 1
    texts = [line.rstrip("\r\n") for line in lines[skipped:]]
    filled = [text for text in texts if text.strip()]
    wrapped = separator is None and _is_wrapped(filled)
    if wrapped:
        texts = [text.strip('"').replace('""', '"') for text in texts]
    chosen = separator or (declared[1] if declared else _find_separator(texts, is_csv))
    if not (options.basket_per_line or wrapped):
        between = "\t" if chosen == " " and "\t" in "".join(filled[-3:]) else chosen
        if table := _table_layout(lines, mark, skipped, between, options):
            return table
    rows = [_cells(text, chosen) for text in texts]
    if wrapped and is_header(rows[0], options) and not options.basket_per_line:
        raise InputError("each row of its table is one cell; split the cells into columns")
    heading_lines = _heading_lines(texts, rows)
    if not options.basket_per_line:
        _refuse_markup([text.strip() for text in texts[heading_lines:] if text.strip()])
        if not heading_lines and _may_have_header(rows, start):
            raise InputError(
                f"line {skipped + 1}, {texts[0][:40]!r}, may be a header, since nothing in it "
                "comes again: remove it, or pass --basket-per-line if it is a basket"
            )
    skipped += heading_lines
    size = len("".join(lines[:skipped]).encode(errors="surrogateescape"))
    markers = chosen == " " and any(row[-2:] == ["-1", "-2"] for row in rows[:HEADING_LINES])
    return Layout(chosen, mark + size, skipped, markers=markers, wrapped=wrapped)


def _sample(start: bytes, at: int) -> list[str]:
    lines = start[at : at + SAMPLE_BYTES].splitlines(keepends=True)
    if len(start) > at + SAMPLE_BYTES and len(lines) > 1:
        lines.pop()
    return [line.decode(errors="surrogateescape") for line in lines[:SAMPLE_LINES]]


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        return line.split()
    cells = next(csv.reader([line], delimiter=separator)) if '"' in line else line.split(separator)
    return list(map(str.strip, cells))


def _is_wrapped(lines: list[str]) -> bool:
    quoted = [line for line in lines if _QUOTED.fullmatch(line)]
    bare = "".join(line for line in lines if not _QUOTED.fullmatch(line))
    lists = sum(1 for line in quoted if re.search("[;,]", line))
    return lists > 0 and 2 * lists >= len(lines) and not re.search("[\t;,|]", bare)


def _find_separator(lines: list[str], is_csv: bool) -> str:
    unquoted = [_QUOTED.sub("x", line) if '"' in line else line for line in lines if line.strip()]
    uses = {mark: sum(mark in line for line in unquoted) for mark in SEPARATORS}
    spaced = sum(" " in line.strip() for line in unquoted)
    del uses[" "]
    best = max(uses, key=uses.__getitem__)
    if all(re.fullmatch(r"[-\d\s]*", line) for line in unquoted[HEADING_LINES:] or ["x"]):
        return best if 2 * uses[best] > len(unquoted) else " "
    if 5 * uses[best] >= spaced and (uses[best] or is_csv):
        return best if uses[best] else ","
    if not uses[best] and not is_csv:
        return " "
    other = SEPARATORS[best if uses[best] else ","]
    raise InputError(
        f"spaces could lie between its items or within them; pass --separator space or {other}"
    )


def _heading_lines(lines: list[str], rows: list[list[str]]) -> int:
    """Count the lines up to a header such as `Item 1,Item 2`, or those of a title."""
    for number, row in enumerate(rows[:HEADING_LINES], start=1):
        if _is_item_header(row) and not set(filter(None, row)) & set().union(*rows[number:]):
            return number
    # pandas numbers the columns from 0, and pads each row.
    if len(rows) > 1 and len(rows[0]) > 1 and rows[0] == list(map(str, range(len(rows[0])))):
        is_padded = all(len(row) == len(rows[0]) for row in rows if any(row))
        if is_padded and not _NUMBERS.fullmatch("".join(lines[1:3])):
            return 1
    # A title stands alone above the only gap, and is never bought.
    gap = next((number for number, row in enumerate(rows[:HEADING_LINES]) if not any(row)), 0)
    title = [cell for row in rows[:gap] for cell in row if cell]
    below = list(dropwhile(lambda row: not any(row), rows[gap:]))
    is_apart = len(title) == gap and len(below) >= 3 and all(map(any, below[:-1]))
    if gap and is_apart and " " in title[0] and not set(title) & set().union(*below):
        return gap
    worded = [number for number, line in enumerate(lines, 1) if not _NUMBERS.fullmatch(line)]
    if worded and worded[-1] <= HEADING_LINES and len(lines) >= 5 * worded[-1]:
        return worded[-1]
    return 0


def _refuse_markup(lines: list[str]) -> None:
    for pattern, what in _MARKUP.items():
        if len(lines) > 1 and all(re.fullmatch(pattern, line) for line in lines):
            raise InputError(
                f"each line has {what}, as in {lines[0][:40]!r}: remove that, or pass "
                "--basket-per-line if it is part of an item"
            )


def _may_have_header(rows: list[list[str]], start: bytes) -> bool:
    """Tell whether the first row is the only one that shares no item with another."""
    baskets = [items for row in rows if (items := set(filter(None, row)))]
    if len(baskets) <= _LINES_TO_DOUBT_A_HEADER:
        return False
    uses = Counter(item for items in baskets for item in items)
    are_alone = [all(uses[item] == 1 for item in items) for items in baskets]
    if not are_alone[0] or any(are_alone[1:]):
        return False
    unsampled = start.split(b"\n", len(rows))[len(rows) :]
    words = (re.escape(item.encode(errors="surrogateescape")) for item in baskets[0])
    return not re.search(rb"\b(?:%b)\b" % b"|".join(words), b"".join(unsampled)[:SAMPLE_BYTES])


def _is_item_header(row: list[str]) -> bool:
    numbers = [re.sub(r"\D", "", cell) for cell in row if cell]
    counting = [str(number) for number in range(len(numbers) + 1)]
    named = any(row) and all(_ITEM_COLUMN.fullmatch(cell) for cell in row if cell)
    return named and (
        numbers == [""] or (len(numbers) > 1 and numbers in (counting[1:], counting[:-1]))
    )


def _table_layout(
    lines: list[str], mark: int, skipped: int, separator: str, options: ReadingOptions
) -> Layout | None:
    """Return the layout, if the lines after the `skipped` ones are a table."""
    reader = csv.reader(lines[skipped:], delimiter=separator)
    cells = ((list(map(str.strip, row)), reader.line_num) for row in reader)
    filled = [(row, end) for row, end in cells if any(row)]
    if not filled:
        return None
    rows, given = [row for row, _ in filled], [*options.basket_column, options.item_column or ""]
    width = Counter(map(len, rows[len(rows) // 4 :])).most_common(1)[0][0]
    is_numbered = "".join(given).isdigit()
    usual = ReadingOptions() if is_numbered else options
    top = rows[: _HEADER_LINES if len(rows) > 1 or any(given) else 0]
    # Below a title, a header is as wide as its rows. Far down, a basket might look like one.
    narrow = max((at for at, row in enumerate(rows) if len(row) < width), default=-1)
    headers = [
        at
        for at, row in enumerate(top)
        if not HEADING_LINES <= at <= narrow and is_header(row, usual)
    ]
    if len(rows) == 1 and is_header(rows[0], usual):
        headers = [0]
    if not headers and not any(given) and not (len(rows) >= 2 and _is_table(rows, separator)):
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
    skipped += end
    size = len("".join(lines[:skipped]).encode(errors="surrogateescape"))
    names = [name.encode(errors="surrogateescape").decode(errors="replace") for name in names]
    names = [name or f"Unnamed: {number}" for number, name in enumerate(names, start=1)]
    return Layout(separator, mark + size, skipped, columns=names)


def _is_table(rows: list[list[str]], separator: str) -> bool:
    """Tell a table without the usual names by its cells: yes and no, dates, or order numbers."""
    body = rows[min(HEADING_LINES, max(1, len(rows) // 4)) :]
    width, even = Counter(map(len, body)).most_common(1)[0]
    is_even = width >= 2 and even >= max(2, 0.9 * len(body))
    values = {cell.lower() for row in body for cell in row[1:]}
    by_column = list(zip(*(map(str.lower, row) for row in body if len(row) == width), strict=True))
    flags = [cells for cells in by_column if any(cells) and FLAGS.issuperset(cells)]
    others = sum(not FLAGS.issuperset(cells) for cells in by_column)
    ticks = sum(cells.count("0") + cells.count("1") for cells in by_column)
    if is_even and (len(flags) >= max(2, 2 * others) or 3 * ticks > 2 * width * even):
        return True
    if sum(any(map(_DATE.match, row)) for row in body[:30]) >= max(2, 0.9 * len(body[:30])):
        return True

    firsts = [row[0] for row in body]
    if separator != " " and len(set(firsts)) >= 3 and all(map(_ID.fullmatch, firsts)):
        runs = sum(1 for _ in groupby(firsts))
        worded = 2 * sum(not _ID.fullmatch(value) for value in values) > len(values)
        if runs == len(set(firsts)) and (worded or (is_even and 10 <= runs < len(body))):
            return True
    return False
