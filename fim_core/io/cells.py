"""A table's column as text, numbers or a segment, whatever its type."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fim_core.baskets.arrow import as_arrow, as_numpy, string_array, text_offsets, with_nulls
from fim_core.baskets.dictionary import Dictionary
from fim_core.baskets.names import fill_nulls
from fim_core.baskets.segments import Segment
from fim_core.errors import Answer, InputError, Question, ask
from fim_core.native.arrays import Bools, Floats, Int32s
from fim_core.parsing.amounts import (
    TWO_WAYS,
    DecimalMark,
    find_decimal_mark,
    parse_amount,
    readings_of,
)

Columns: TypeAlias = dict[str, pa.Array]
YES = {"1", "1.0", "true", "t", "yes", "y", "ja", "oui", "si", "sí", "sim"}
NO = {"0", "0.0", "false", "f", "no", "n", "nein", "non", "não", "nee"}
FLAGS = YES | NO | {"", "?"}
CROSS = "x"
# What databases and spreadsheets write for an empty cell. `NA` may be Namibia.
_MISSING = string_array(["NULL", "null", "\\N", "#N/A"])
# With three decimals, the point could lie between thousands.
_PLAIN_NUMBER = r"^-?\d{1,15}(?:\.(?:\d\d?|\d{4,20}))?$"
# A dictionary makes room for all that it is given at once.
_ENCODED_AT_ONCE = 1 << 14
_SPACE = ord(" ")


class NumberStyle(NamedTuple):
    """How to read numbers such as 1,234 and dates such as 01/02/2026."""

    mark: DecimalMark | None = None
    day_first: bool | None = None
    learns: bool = True
    """Whether other rows may show it. One message must not change how another is read."""
    trusts_point: bool = True
    """Whether a bare 1.234 is below 2. Beside semicolons, it may well be a thousand."""


class Numbers(NamedTuple):
    numbers: Floats
    """NaN for a cell that is blank or no number."""
    problems: list[tuple[Question, Bools]]
    """The rows that have each. Its cause goes on from "…, which"."""
    currencies: Segment | None = None
    """The signs or codes within the cells."""


def columns_of(table: pa.Table | pa.RecordBatch) -> Columns:
    """Of two columns with one name, the first is kept."""
    columns: Columns = {}
    for name, cells in zip(table.column_names, table.columns, strict=True):
        if isinstance(cells, pa.ChunkedArray):
            cells = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
        columns.setdefault(name, cells)
    return columns


def size_of(columns: Columns) -> int:
    return len(next(iter(columns.values()), ()))


def encoded(cells: pa.Array) -> tuple[pa.Array, Int32s]:
    """Return the distinct values, and each cell's place among them; null's is past the end."""
    if cells.type == pa.string() and len(cells) and not cells.null_count:
        known, starts = Dictionary(), range(0, len(cells), _ENCODED_AT_ONCE)
        codes = np.concatenate([known.encode(cells[at : at + _ENCODED_AT_ONCE]) for at in starts])
        return known.names(pa.string()), codes
    coded = cells.dictionary_encode()
    return coded.dictionary, fill_nulls(coded.indices, len(coded.dictionary))


def as_text(values: pa.Array, name: str) -> pa.StringArray:
    if values.type == pa.string():
        return values
    try:
        if pa.types.is_floating(values.type):  # Whole numbers, unless a gap made them floats.
            values = pc.if_else(pc.is_nan(values), None, values)
            if pc.all(pc.equal(pc.floor(values), values)).as_py():
                values = values.cast(pa.int64(), safe=False)
        return values.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise InputError(f"the column {name!r} holds {values.type}, not text or numbers") from None


def trimmed(values: pa.Array, name: str) -> pa.StringArray:
    """Return the values as trimmed text, with null for a blank and for words such as NULL."""
    texts = as_text(values, name)
    data = np.frombuffer(texts.buffers()[2] or b"", np.int8)
    if texts.null_count or data.min(initial=_SPACE + 1) <= _SPACE:  # Beyond ASCII is negative.
        texts = pc.utf8_trim_whitespace(texts)
    sizes = text_sizes(texts)
    is_blank = sizes == 0
    if len(short := np.flatnonzero((sizes == 2) | (sizes == 4))):
        is_blank[short] = mask(pc.is_in(texts.take(as_arrow(short)), _MISSING))
    return texts.take(with_nulls(np.arange(len(texts)), is_blank)) if is_blank.any() else texts


def text_sizes(texts: pa.StringArray) -> Int32s:
    bounds = text_offsets(texts)
    return bounds[1:] - bounds[:-1]


def texts_of(values: pa.Array, name: str) -> list[str]:
    """Return a few values as trimmed text, which is empty for a missing one."""
    return [text or "" for text in trimmed(values, name).to_pylist()]


def mask(flags: pa.BooleanArray) -> Bools:
    """Return what Arrow has just computed, where a null is false."""
    bits = np.frombuffer((flags.fill_null(False) if flags.null_count else flags).buffers()[1], "u1")
    return np.unpackbits(bits, count=len(flags), bitorder="little").view(np.bool_)


def is_filled(cells: pa.Array) -> Bools:
    if is_text(cells.type) or pa.types.is_floating(cells.type):
        return text_sizes(trimmed(cells, "")) > 0
    return mask(cells.is_valid())


def judged(cells: pa.Array, name: str, judge: Callable[[str], int]) -> NDArray[np.int8]:
    """Return `judge` of each cell, asking it once for each value, trimmed and in lower case."""
    values, codes = encoded(cells)
    texts = map(str.casefold, [*texts_of(values, name), ""])
    return np.array(list(map(judge, texts)), np.int8).take(codes)


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def is_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def read_segment(cells: pa.Array, name: str, spell: Callable[[str], str] = str) -> Segment:
    values, codes = encoded(cells)
    return Segment.from_codes(codes, map(spell, texts_of(values, name)))


def read_customers(cells: pa.Array, name: str) -> pa.StringArray:
    return without_point(trimmed(cells, name))


def without_point(texts: pa.StringArray) -> pa.StringArray:
    """Return 17 for 17.0: a gap in its column makes pandas write whole numbers as floats."""
    if pc.ends_with(texts, ".0").true_count:
        return pc.replace_substring_regex(texts, r"^(\d+)\.0$", r"\1")
    return texts


def read_amounts(cells: pa.Array, name: str, style: NumberStyle) -> Numbers:
    """Read numbers or sums of money. One that can be read in two ways has at least its sign."""
    if pa.types.is_integer(cells.type) or cells.type == pa.float64():
        floats = cells.cast(pa.float64(), safe=False)
        return Numbers(
            np.array(as_numpy(floats.fill_null(np.nan) if cells.null_count else floats)), []
        )
    values, codes = encoded(cells)
    numbers, is_plain = np.full(len(values) + 1, np.nan), np.zeros(len(values), np.bool_)
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        texts = values.cast(pa.string())  # As text, a 32-bit 1.95 stays 1.95.
        is_plain = mask(pc.match_substring_regex(texts, _PLAIN_NUMBER))
        plain = texts.take(as_arrow(np.flatnonzero(is_plain)))
        numbers[:-1][is_plain] = as_numpy(plain.cast(pa.float64()))
    if is_plain.all():
        return Numbers(numbers.take(codes), [])
    others = np.flatnonzero(~is_plain)
    written, mark = texts_of(values.take(as_arrow(others)), name), style.mark
    if not is_text(values.type):
        mark = "point"
    elif mark is None and style.learns:
        mark = find_decimal_mark([*written, "0.5" if (numbers % 1 > 0).any() else ""])
    problems, currencies = np.zeros(len(numbers), np.int8), [""] * len(values)
    for at, text in zip(others.tolist(), written, strict=True):
        numbers[at], problems[at], currencies[at] = _amount(text, mark, style.trusts_point)
    found = [
        (_PROBLEMS[kind], problems.take(codes) == kind) for kind in _PROBLEMS if kind in problems
    ]
    signs = Segment.from_codes(codes, currencies) if any(currencies) else None
    return Numbers(numbers.take(codes), found, signs)


NO_NUMBER = Question("is no number")
_PROBLEMS = {1: NO_NUMBER, 2: TWO_WAYS}


def _amount(text: str, mark: DecimalMark | None, trusts_point: bool) -> tuple[float, int, str]:
    """Return the number, its key in `_PROBLEMS` or 0, and its currency."""
    point, comma, currency = readings_of(text)
    try:
        number = parse_amount(text, mark)
    except InputError:
        return (np.nan, 1, "") if point is None else (point, 2, currency)
    is_unclear = not (mark or trusts_point) and None not in (point, comma) and point != comma
    return number, 2 if is_unclear else 0, currency


def refuse_rounded(values: pa.Array, name: str, *answers: Answer) -> None:
    """Stop at numbers such as 5.12346E+12, of which many different ones look the same."""
    found = None
    if pa.types.is_floating(values.type):
        numbers = [
            number for number in pc.unique(values)[:1000].to_pylist() if number and number == number
        ]
        are_short = all(abs(n) >= 1e11 and float(f"{n:.5e}") == n for n in numbers)
        rounded = numbers if are_short else [number for number in numbers if abs(number) > 2**53]
        found = f"{rounded[0]:.5E}" if rounded else None
    elif is_text(values.type):
        values = as_text(values, name)
        if (np.frombuffer(values.buffers()[2] or b"", np.uint8) == ord("+")).any():
            cells = pc.unique(values.filter(pc.match_substring(values, "+"))).to_pylist()
            found = next(filter(_lacks_digits, cells), None)
    if found:
        raise ask(
            f"the numbers in {name!r} have been rounded, as a spreadsheet does ({found}), so "
            "different ones look the same until they are exported again as text",
            *answers,
        )


def _lacks_digits(text: str) -> bool:
    number = re.fullmatch(r"\d(?:[.,](\d+))?[Ee]\+(\d\d)", text.strip())
    return bool(number and len(number[1] or "") < int(number[2]))
