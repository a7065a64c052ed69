"""Working out, from the start of a file, whether its lines are baskets or a table's rows."""

import codecs
import csv
import re
from dataclasses import dataclass, field, replace

from fim_core.errors import InputError
from fim_core.reading import headings
from fim_core.reading.headings import HEADING_LINES
from fim_core.reading.options import SEPARATORS, ReadingOptions, parse_separator
from fim_core.reading.roles import is_header
from fim_core.reading.table_layout import find_header

SAMPLE_BYTES = 1 << 16
SAMPLE_LINES = 200

_JSON = re.compile(rb"""\s*(?:\[\s*(?:["'\[\]{]|[\d.]+\s*[,\]]|null)|\{\s*["'}])""")
_OTHER_FORMATS = {
    rb"PAR1": "it is Parquet, which needs a name that ends in .parquet",
    rb"PK\x03\x04": "it is a workbook or an archive, which needs a name that ends in .xlsx or .zip",
    rb"[^\0]*\0": "it is not text; if it is compressed, its name must end in .gz or the like",
    rb"\d+(?: \d+)+:[\d.]+:[\d. ]+[\r\n]": "it is SPMF's utility form; keep only the items",
    rb"(?i)\s*<(?:\?xml|!doctype|html)": "it is HTML or XML; save it as CSV",
    rb"(?:.*\n){0,5}? *(?:```|~~~)\w*\s*[\r\n]": "it is Markdown; keep only what the fence holds",
    rb"(?:.*\n){1,5}? *(?=.*\|)[|: ]*---[-|: ]*\r?\n": "it is a Markdown table; save it as CSV",
    rb"(?i)(?:%.*\n|\s)*+@relation": "it is an ARFF table; save it as CSV",
}
_SPMF_HEADING = re.compile(rb"(?:[#%@][^\r\n]*+|\s++)*+")
_SPMF_LABEL = re.compile(r"^@ITEM=(\d+)=([^\r\n]+)", re.MULTILINE)
_QUOTED = re.compile(r'(?:^|(?<=[\t;,| ]))"(?:[^"]|"")*+"')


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
    numbered: bool = False
    """Whether each line's first cell is its number."""
    labels: dict[str, str] = field(default_factory=dict)
    columns: list[str] = field(default_factory=list)
    """Their names, if the text is a table."""
    hint: str = ""
    """What to add to a complaint about the columns."""


def is_json(start: bytes) -> bool:
    return bool(_JSON.match(start.removeprefix(codecs.BOM_UTF8)[:1024]))


def detect_layout(
    start: bytes, is_csv: bool, options: ReadingOptions, separator: str | None = None
) -> Layout:
    """Return the layout of UTF-8 text that begins with `start`, given its separator if known."""
    if separator is None and options.separator is not None:
        separator = parse_separator(options.separator, "separator")
    mark = len(codecs.BOM_UTF8) if start.startswith(codecs.BOM_UTF8) else 0
    if options.skip_lines:
        mark += sum(map(len, start[mark:].splitlines(keepends=True)[: options.skip_lines]))
        if mark == len(start):
            raise InputError(f"`skip_lines={options.skip_lines!r}` skips all of its start")
    layout = _layout_from(start, mark, is_csv, options, separator)
    return replace(layout, skipped_lines=options.skip_lines + layout.skipped_lines)


def _layout_from(
    start: bytes, mark: int, is_csv: bool, options: ReadingOptions, separator: str | None
) -> Layout:
    is_told = options.basket_per_line or options.row_numbers
    for pattern, complaint in _OTHER_FORMATS.items():
        if re.match(pattern, start[mark : mark + 1024]):
            raise InputError(complaint)

    # Only among numbers is a line that starts with # surely a comment, and not a hashtag.
    heading = _SPMF_HEADING.match(start, mark)
    body = heading.end() if heading else mark
    lines = [line for line in _sample(start, body) if line.strip() and line[0] not in "#%@"]
    is_numbers = lines and re.fullmatch(r"[-\d\s]*", "".join(lines))
    if is_numbers and separator in (None, " ") and not options.named_columns:
        markers = lines[0].split()[-1] in ("-1", "-2")
        labels = dict(_SPMF_LABEL.findall(start[mark:body].decode(errors="replace")))
        numbered = options.row_numbers
        return Layout(" ", mark, comments=True, markers=markers, numbered=numbered, labels=labels)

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
    rows = [_cells(text, chosen) for text in texts]
    heading_lines = 0 if options.named_columns else headings.numbered_heading(rows)
    numbered = options.row_numbers or bool(heading_lines)
    if not (is_told or wrapped or numbered):
        between = "\t" if chosen == " " and "\t" in "".join(filled[-3:]) else chosen
        if header := find_header(lines[skipped:], between, options):
            skipped += header.end
            size = mark + _size(lines[:skipped])
            return Layout(between, size, skipped, columns=header.names, hint=header.hint)
    if wrapped and is_header(rows[0], options) and not is_told:
        raise InputError("each row of its table is one cell; split the cells into columns")
    items = [row[numbered:] for row in rows]
    heading_lines = heading_lines or headings.heading_lines(items)
    if not (options.basket_per_line or numbered):
        headings.refuse_markup([text.strip() for text in texts[heading_lines:] if text.strip()])
        headings.ask_about_row_numbers(rows[heading_lines:])
    if not (options.basket_per_line or options.skip_lines or heading_lines) and texts:
        later = start[mark + _size(lines) :][:SAMPLE_BYTES]
        headings.ask_about_header(items, skipped + 1, texts[0], later, can_be_table=not numbered)
    skipped += heading_lines
    markers = chosen == " " and any(row[-2:] == ["-1", "-2"] for row in rows[:HEADING_LINES])
    size = mark + _size(lines[:skipped])
    return Layout(chosen, size, skipped, markers=markers, wrapped=wrapped, numbered=numbered)


def _size(lines: list[str]) -> int:
    return len("".join(lines).encode(errors="surrogateescape"))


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
        "spaces could lie between its items or within them",
        f"pass `separator='space'` or {other}",
        choices=["space", other],
    )
