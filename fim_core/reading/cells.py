"""A table's column as text, numbers or times, whatever its type."""

from collections.abc import Callable
from contextlib import suppress
from datetime import tzinfo
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fim_core.baskets.arrow import as_arrow, as_numpy, string_array, text_offsets, with_nulls
from fim_core.baskets.segments import Segment
from fim_core.errors import InputError
from fim_core.native.arrays import Bools, Floats, Int32s, writable
from fim_core.parsing.amounts import DecimalMark, find_decimal_mark, parse_amount
from fim_core.reading.dates import UNREADABLE, read_times

# With three decimals, the point could lie between thousands.
_PLAIN_NUMBER = r"^-?\d{1,15}(?:\.(?:\d\d?|\d{4,20}))?$"
_SAMPLE_ROWS = 1_000


class Numbers(NamedTuple):
    numbers: Floats
    """NaN for a cell that is blank or has a problem."""
    problems: dict[str, Bools]
    """The rows that have each, in words that go on from "…, which"."""


def encoded(column: pa.ChunkedArray) -> tuple[pa.Array, Int32s]:
    """Return the distinct values, and each cell's place among them; null's is past the end."""
    coded = column.dictionary_encode().combine_chunks()
    codes = coded.indices
    if codes.null_count:
        codes = codes.cast(pa.int32()).fill_null(len(coded.dictionary))
    return coded.dictionary, writable(as_numpy(codes), np.int32)


def as_text(values: pa.Array | pa.ChunkedArray, name: str) -> pa.StringArray:
    try:
        if pa.types.is_floating(values.type):  # Whole numbers, unless a gap made them floats.
            values = pc.if_else(pc.is_nan(values), None, values)
            if pc.all(pc.equal(pc.floor(values), values)).as_py():
                values = values.cast(pa.int64(), safe=False)
        texts = values.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise InputError(f"the column {name!r} holds {values.type}, not text or numbers") from None
    return texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts


def trimmed(values: pa.Array | pa.ChunkedArray, name: str) -> pa.StringArray:
    """Return the values as trimmed text, with null for a blank."""
    texts = pc.utf8_trim_whitespace(as_text(values, name))
    is_blank = np.diff(text_offsets(texts)) == 0
    return texts.take(with_nulls(np.arange(len(texts)), is_blank)) if is_blank.any() else texts


def mask(flags: pa.BooleanArray) -> Bools:
    bits = np.frombuffer(flags.buffers()[1] or b"", np.uint8)
    return np.unpackbits(bits, count=len(flags), bitorder="little").view(np.bool_)


def rows_with(column: pa.ChunkedArray, text: str) -> Bools:
    equal = pc.equal(column.combine_chunks(), string_array([text])[0])
    return mask(equal.fill_null(False) if equal.null_count else equal).copy()


def texts_of(values: pa.Array, name: str) -> list[str]:
    """Return a few values as text."""
    return [text or "" for text in as_text(values, name).to_pylist()]


def filled_rows(table: pa.Table, name: str) -> Bools:
    """Tell which rows have something in the first column of this name."""
    cells = table[table.column_names.index(name)].combine_chunks()
    is_simple = is_text(cells.type) or pa.types.is_floating(cells.type)
    return mask((trimmed(cells, name) if is_simple else cells).is_valid())


def first_texts(table: pa.Table, name: str) -> list[str]:
    """Return the trimmed cells of the first rows, in the first column of this name."""
    cells = table[table.column_names.index(name)][:_SAMPLE_ROWS].combine_chunks()
    return [text.strip() for text in texts_of(cells, name)]


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def is_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_numeric(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def read_amounts(cells: pa.ChunkedArray, name: str, mark: DecimalMark | None) -> Numbers:
    """Read numbers or sums of money. Without a decimal mark, the cells may show which it is."""
    values, codes = encoded(cells)
    numbers = np.full(len(values) + 1, np.nan)
    problems: dict[str, Bools] = {}
    is_plain = np.zeros(len(values), np.bool_)
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        texts = values.cast(pa.string())  # As text, a 32-bit 1.95 stays 1.95.
        is_plain = mask(pc.match_substring_regex(texts, _PLAIN_NUMBER))
        plain = texts.take(as_arrow(np.flatnonzero(is_plain)))
        numbers[:-1][is_plain] = as_numpy(plain.cast(pa.float64()))
    others = np.flatnonzero(~is_plain)
    written = texts_of(values.take(as_arrow(others)), name)
    if is_numeric(values.type):
        mark = "point"
    elif mark is None:
        mark = find_decimal_mark([*written, "0.5" if (numbers % 1 > 0).any() else ""])
    for place, text in zip(others.tolist(), written, strict=True):
        try:
            numbers[place] = parse_amount(text, mark)
        except InputError as error:
            problems.setdefault(str(error), np.zeros(len(numbers), np.bool_))[place] = True
    return Numbers(numbers.take(codes), {why: its.take(codes) for why, its in problems.items()})


def read_segment(cells: pa.ChunkedArray, name: str) -> Segment:
    values, codes = encoded(cells)
    return Segment.from_codes(codes, texts_of(values, name))


def read_moments(
    cells: pa.ChunkedArray, day_first: bool | None, judge: Callable[[Floats], Any], zone: tzinfo
) -> Numbers:
    """Read times for `judge`. The order of day and month may stay open if it does not matter."""
    times = read_times(cells.combine_chunks(), zone)
    is_unreadable = times == UNREADABLE
    if day_first is None and len(set(fits := is_unreadable.sum(axis=0).tolist())) > 1:
        day_first = fits[0] < fits[1]
    ways = np.where(times < 0, np.nan, times)
    way = int(day_first is False)
    problems = {"is no time from 1970 on": is_unreadable[:, way]}
    if day_first is None:
        unclear = (
            "could have the day or the month first: pass `day_first=True` or `day_first=False`"
        )
        problems[unclear] = judge(ways[:, 0]) != judge(ways[:, 1])
    return Numbers(ways[:, way], problems)
