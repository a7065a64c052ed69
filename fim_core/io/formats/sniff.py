"""The stage that tells from a file's start whether its lines are baskets or a table's rows."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from fim_core.errors import Answer, InputError, ask
from fim_core.io.formats import headings
from fim_core.io.formats.header import find_header, is_header
from fim_core.io.formats.headings import HEADING_LINES, Cells
from fim_core.io.merging import have_multipliers
from fim_core.io.options import SEPARATORS, ReadingOptions, parse_separator

SAMPLE_BYTES = 1 << 16
SAMPLE_LINES = 200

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
    """Before the first basket: a title, a header."""
    skipped_lines: int = 0
    comments: bool = False
    """Whether lines that start with #, % or @ are comments, as SPMF has it."""
    markers: bool = False
    """Whether -1 and -2 end groups and lines, as in SPMF's sequence form."""
    wrapped: bool = False
    """Whether each whole line is one quoted cell, as a spreadsheet saves a single column."""
    numbered: bool = False
    """Whether each line's first cell is its number."""
    has_multipliers: bool = False
    """Whether items are written as `2 x Taco`."""
    labels: dict[str, str] = field(default_factory=dict)
    columns: list[str] = field(default_factory=list)
    """Their names, if the text is a table."""
    other_readings: Sequence[Answer] = ()
    """If the names are not the usual ones."""


def sniff(
    start: bytes, is_csv: bool, options: ReadingOptions, separator: str | None = None
) -> Layout:
    """Return the layout of UTF-8 text that begins with `start`, given its separator if known."""
    if separator is None and options.separator is not None:
        separator = parse_separator(options.separator, "separator")
    skipped = 0
    if options.skip_lines:
        skipped = sum(map(len, start.splitlines(keepends=True)[: options.skip_lines]))
        if not (start := start[skipped:]):
            raise InputError(f"`skip_lines={options.skip_lines!r}` skips all of its start")
    for pattern, complaint in _OTHER_FORMATS.items():
        if re.match(pattern, start[:1024]):
            raise InputError(complaint)
    layout = _of_numbers(start, options, separator) or _of_words(start, is_csv, options, separator)
    return replace(
        layout,
        skipped_bytes=skipped + layout.skipped_bytes,
        skipped_lines=options.skip_lines + layout.skipped_lines,
    )


def _of_numbers(start: bytes, options: ReadingOptions, separator: str | None) -> Layout | None:
    """Only among numbers is a line that starts with # surely a comment, and not a hashtag."""
    heading = _SPMF_HEADING.match(start)
    body = heading.end() if heading else 0
    lines = [line for line in sample_lines(start, body) if line.strip() and line[0] not in "#%@"]
    is_numbers = lines and re.fullmatch(r"[-\d\s]*", "".join(lines))
    if not is_numbers or separator not in (None, " ") or options.named_columns:
        return None
    markers = lines[0].split()[-1] in ("-1", "-2")
    labels = dict(_SPMF_LABEL.findall(start[:body].decode(errors="replace")))
    return Layout(" ", comments=True, markers=markers, numbered=options.row_numbers, labels=labels)


def _of_words(start: bytes, is_csv: bool, options: ReadingOptions, separator: str | None) -> Layout:
    lines = sample_lines(start)
    declared = re.fullmatch(r"sep=([\t;,|])\s*", lines[0] if lines else "")
    top = 1 if declared else 0
    while top < len(lines) and re.match(r"# |\s*$", lines[top]):
        top += 1
    texts = [line.rstrip("\r\n") for line in lines[top:]]
    if wrapped := separator is None and _is_wrapped(texts):
        texts = [text.strip('"').replace('""', '"') for text in texts]
    separator = separator or (declared[1] if declared else _find_separator(texts, is_csv))
    rows = [cells_of(text, separator) for text in texts]
    layout = Layout(separator, skipped_lines=top, wrapped=wrapped)
    later = start[_size(lines) :][:SAMPLE_BYTES]
    layout = _of_table(layout, lines[top:], rows, options) or _of_lines(
        layout, texts, rows, later, options
    )
    return replace(layout, skipped_bytes=_size(lines[: layout.skipped_lines]))


def _of_table(
    layout: Layout, lines: list[str], rows: Cells, options: ReadingOptions
) -> Layout | None:
    is_numbered = not options.named_columns and headings.numbered_heading(rows)
    if options.basket_per_line or options.row_numbers or is_numbered:
        return None
    if layout.wrapped:
        if is_header(rows[0], options):
            raise InputError("each row of its table is one cell; split the cells into columns")
        return None
    last_lines = "".join([line for line in lines if line.strip()][-3:])
    separator = "\t" if layout.separator == " " and "\t" in last_lines else layout.separator
    if not (header := find_header(lines, separator, options)):
        return None
    skipped = layout.skipped_lines + header.end
    return Layout(separator, 0, skipped, columns=header.names, other_readings=header.other_readings)


def _of_lines(
    layout: Layout, texts: list[str], rows: Cells, later: bytes, options: ReadingOptions
) -> Layout:
    heading = 0 if options.named_columns else headings.numbered_heading(rows)
    numbered = options.row_numbers or bool(heading)
    items = [row[1:] for row in rows] if numbered else rows
    heading = heading or headings.heading_lines(items)
    if not (options.basket_per_line or numbered):
        headings.refuse_markup([text.strip() for text in texts[heading:] if text.strip()])
        headings.ask_about_row_numbers(rows[heading:])
    if texts and not (options.basket_per_line or options.skip_lines or heading):
        line = layout.skipped_lines + 1
        headings.ask_about_header(items, line, texts[0], later, can_be_table=not numbered)
    ends = (row[-2:] for row in rows[:HEADING_LINES])
    return replace(
        layout,
        skipped_lines=layout.skipped_lines + heading,
        markers=layout.separator == " " and ["-1", "-2"] in ends,
        numbered=numbered,
        has_multipliers=have_multipliers(set(chain.from_iterable(items))),
    )


def _size(lines: list[str]) -> int:
    return len("".join(lines).encode(errors="surrogateescape"))


def sample_lines(start: bytes, at: int = 0) -> list[str]:
    lines = start[at : at + SAMPLE_BYTES].splitlines(keepends=True)
    if len(start) > at + SAMPLE_BYTES and len(lines) > 1:
        lines.pop()
    return [line.decode(errors="surrogateescape") for line in lines[:SAMPLE_LINES]]


def cells_of(line: str, separator: str) -> list[str]:
    if separator == " ":
        return line.split()
    cells = next(csv.reader([line], delimiter=separator)) if '"' in line else line.split(separator)
    return list(map(str.strip, cells))


def _is_wrapped(lines: list[str]) -> bool:
    lines = [line for line in lines if line.strip()]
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
    names = ["space", SEPARATORS[best if uses[best] else ","]]
    answers = (Answer({"separator": name}) for name in (names if uses[best] else names[::-1]))
    raise ask("spaces could lie between its items or within them", *answers, choices=names)
