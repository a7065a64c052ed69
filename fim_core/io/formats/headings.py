"""Telling the baskets of a file with one a line from a heading above and numbers before them.

Only what is plainly a heading is skipped. What merely may be one raises a question.
"""

import re
from collections import Counter
from itertools import dropwhile, pairwise

from fim_core.errors import Answer, ask
from fim_core.io.aliases import ALIASES, BASKET, matching

Cells = list[list[str]]

# A title and a header lie within this many lines of the top.
HEADING_LINES = 5
ID = re.compile(r"[A-Za-z#_-]{0,8}\d{1,30}(?:\.0)?")

_NUMBERS_LINES = "|".join([BASKET, "id", *ALIASES["row_number"]])
_NUMBERS = re.compile(r"[-\d\s,;|]*")
_ITEM_COLUMN = re.compile(
    r"(?:item|itemset|product|article|sku|basket|cart|transaction|purchase|col|column)s?"
    r"(?:[ _]?list|[ _#-]*(\d*)|[ _-]([a-z]))",
    re.IGNORECASE,
)
_MARKUP = {
    r"[A-Za-z#_ -]{0,12}\d+ ?:\s.*": "a number before its items",
    r"\{[^{}]*\}|\[[^][]*\]|\([^()]*\)": "brackets around its items",
}
# So many lines show a pattern. If all are as wide as the first, fewer do.
_ENOUGH_LINES, _ENOUGH_EVEN_LINES = 10, 3
_FEW = 0.1


def heading_lines(rows: Cells) -> int:
    """Count the lines up to a header such as `Item 1,Item 2`, or those of a title."""
    for number, row in enumerate(rows[:HEADING_LINES], start=1):
        if _is_item_header(row) and _are_apart([row], rows[number:]):
            return number
    # pandas numbers the columns from 0, and pads each row.
    if len(rows) > 1 and len(rows[0]) > 1 and rows[0] == list(map(str, range(len(rows[0])))):
        is_padded = all(len(row) == len(rows[0]) for row in rows if any(row))
        if is_padded and not _are_numbers(rows[1:3]):
            return 1
    # A title is a few words that nobody buys, above the only gap or above nothing but numbers.
    gap = next((number for number, row in enumerate(rows[:HEADING_LINES]) if not any(row)), 0)
    title = [cell for row in rows[:gap] for cell in row if cell]
    below = list(dropwhile(lambda row: not any(row), rows[gap:]))
    is_above_gap = gap and len(title) == gap and len(below) >= 3 and all(map(any, below[:-1]))
    if is_above_gap and " " in title[0] and _are_apart(rows[:gap], below):
        return gap
    end = max((n for n, row in enumerate(rows, start=1) if not _are_numbers([row])), default=0)
    if 0 < end <= HEADING_LINES and len(rows) >= 5 * end:
        lines = [" ".join(row).strip() for row in rows[:end] if any(row)]
        is_prose = len(re.findall(r"(?<!\w)[^\W\d_]{2,}(?!\w)", " ".join(lines))) > 1
        if is_prose and not any(line[0].isdigit() for line in lines):
            return end
    return 0


def numbered_heading(rows: Cells) -> int:
    """Count the lines up to a header such as R's `,itemList`, below which items overflow it."""
    for number, row in enumerate(rows[:HEADING_LINES], start=1):
        if len(row) > 1 and matching(row[:1], _NUMBERS_LINES) and not any(row[2:]):
            body = [row for row in rows[number:] if any(row)]
            is_wider = 3 * sum(any(row[2:]) for row in body) > len(body)
            if _is_item_header(row[1:]) and is_wider and len({row[0] for row in body}) == len(body):
                return number
    return 0


def have_own_ids(rows: Cells) -> bool:
    """Tell whether each row starts with a number such as 17 or T17, and no two with the same."""
    firsts = [row[0] for row in rows]
    return len(set(firsts)) == len(firsts) > 1 and all(map(ID.fullmatch, firsts))


def refuse_markup(lines: list[str]) -> None:
    for pattern, what in _MARKUP.items():
        if len(lines) > 1 and all(re.fullmatch(pattern, line) for line in lines):
            answer = Answer({"basket_per_line": True}, "if it is part of an item")
            raise ask(f"each line has {what}, as in {lines[0][:40]!r}: remove that", answer)


def ask_about_row_numbers(rows: Cells) -> None:
    """Stop if the lines start with numbers that count up, or that stand before words."""
    body = [row for row in rows if any(row)]
    if body and not ID.fullmatch(body[0][0]):
        del body[0]
    if len(body) < _ENOUGH_EVEN_LINES or not have_own_ids(body):
        return
    rest = {cell for row in body for cell in row[1:] if cell}
    numbers = [int(re.sub(r"\.0$|\D", "", row[0])) for row in body]
    count_up = all(after == before + 1 for before, after in pairwise(numbers))
    are_worded = 2 * sum(not re.search(r"\d", cell) for cell in rest) > len(rest)
    come_again = not rest.isdisjoint(row[0] for row in body)
    enough = 2 * _ENOUGH_LINES if come_again else _ENOUGH_LINES
    are_shared = len(rest) < sum(len(row) - 1 for row in body)
    if are_worded or (count_up and are_shared and len(body) >= enough):
        raise ask(
            f"each line starts with a number of its own, such as {body[0][0]!r}",
            Answer({"row_numbers": True}, "if that numbers the basket"),
            Answer({"basket_per_line": True}, "if it is an item"),
        )


def ask_about_header(rows: Cells, line: int, text: str, later: bytes, can_be_table: bool) -> None:
    """Stop if the first line shares no item with any other, though nearly all the others do.

    It is the file's `line`, and reads `text`. `later` is some of what comes after the `rows`.
    """
    filled = [row for row in rows if any(row)]
    if len(filled) <= _ENOUGH_EVEN_LINES or _are_numbers(filled[:1]):
        return
    first, *others = filled
    is_even = len(first) > 1 and all(len(row) == len(first) for row in others)
    uses = Counter(item for row in filled for item in set(row))
    is_alone, *are_alone = (all(uses[item] == 1 for item in row if item) for row in filled)
    is_usual = sum(are_alone) > _FEW * len(others) and not _are_numbers(others)
    if not is_alone or is_usual or not (is_even or len(others) >= _ENOUGH_LINES):
        return
    words = (re.escape(item.encode(errors="surrogateescape")) for item in first if item)
    if re.search(rb"\b(?:%b)\b" % b"|".join(words), later):
        return
    answers = [
        Answer({"skip_lines": line}, "if it is one"),
        Answer({"basket_per_line": True}, "if it is a basket"),
    ]
    if can_be_table and is_even and all(first) and len(first) <= _ENOUGH_LINES:
        example = f"for items such as {first[0]}={others[0][0]}"
        answers.append(Answer({"attribute_column": first}, example))
    raise ask(
        f"line {line}, {text[:40]!r}, may be a header, since nothing in it comes again", *answers
    )


def _are_numbers(rows: Cells) -> bool:
    return all(_NUMBERS.fullmatch(cell) for row in rows for cell in row)


def _are_apart(top: Cells, below: Cells) -> bool:
    return not (set().union(*top) & set().union(*below)) - {""}


def _is_item_header(row: list[str]) -> bool:
    """Tell `Items`, `Item 1,Item 2` and `product_a,product_b` from `item7,item3`."""
    names = [_ITEM_COLUMN.fullmatch(cell) for cell in row if cell]
    marks = [(name[1] or name[2] or "").lower() for name in names if name]
    if not marks or len(marks) < len(names):
        return False
    counting = [str(number) for number in range(len(marks) + 1)]
    letters = [chr(ord("a") + number) for number in range(len(marks))]
    return marks == [""] or (len(marks) > 1 and marks in (counting[1:], counting[:-1], letters))
