"""Tables with a column for each item, whose cells say yes or no, or how many were bought."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fim_core.errors import InputError
from fim_core.reading.cells import is_numeric, is_text, read_amounts
from fim_core.reading.column_names import listed, named
from fim_core.reading.roles import BASKET, ITEM, PERSON, QUANTITY, ROW_NUMBER, TIMES

YES = {"1", "1.0", "true", "t", "yes", "y"}
_NO = {"0", "0.0", "false", "f", "no", "n"}
FLAGS = YES | _NO | {"", "?"}
CROSS = "x"
TOTALS = {"all", "total", "totals", "grand total", "sum"}

_BESIDE_ITEMS = "|".join([BASKET, PERSON, *TIMES, ROW_NUMBER])
_SAMPLE_ROWS = 100_000


class ItemColumns(NamedTuple):
    items: list[str]
    orders: list[str]
    spells_no: bool
    has_quantities: bool


def is_flag(column: pa.Array | pa.ChunkedArray) -> bool:
    """Tell whether the column holds only yes and no: truth values, 0 and 1, or such words."""
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        values = pc.unique(column)
        return len(values) <= 5 and all(v in (0, 1, None) or v != v for v in values.to_pylist())
    if is_text(column.type):
        return _words(column) <= FLAGS or _words(column) == {CROSS, ""}
    return bool(pa.types.is_boolean(column.type))


def find_item_columns(
    table: pa.Table, free: list[str], insists: bool, may_count: bool
) -> ItemColumns | None:
    """Return them if the `free` columns are such a table. With `insists`, any numbers will do.

    Without `may_count`, numbers in the cells may as well be the items themselves.
    """
    cells = dict(zip(table.column_names, table.columns, strict=True))
    flags = [name for name in free if is_flag(cells[name])]
    rest = [name for name in free if name not in flags]
    unknown = [name for name in rest if not named([name], _BESIDE_ITEMS)]
    if not insists:
        if named(rest, ITEM) or (flags and named(flags, f"{ITEM}|{QUANTITY}") == flags):
            return None
        if named(flags, BASKET) and named(flags, ITEM):
            return None  # A tiny long table, whose numbers happen to be 0 and 1.
    countable = unknown if insists or may_count else []
    numbers = {name: its for name in countable if (its := _numbers(cells[name], name)) is not None}
    # Unlike a total or an age, a quantity is 0 in some row.
    counts = [
        n for n, its in numbers.items() if insists or ((its == 0).any() and not (its % 1).any())
    ]
    if odd := [name for name in unknown if name not in counts]:
        if not insists and len(flags + counts) < 2 * len(odd):
            return None
        ignore = " ".join(f"`ignore={name!r}`" for name in odd[:8])
        advice = f"if it is no item, pass {ignore}"
        if set(odd) <= numbers.keys():
            advice += "; if it is one, `pivot=True`"
        raise InputError(
            "a column an item must hold only 0 and 1, yes and no, or quantities with a 0 among "
            f"them, and {listed(odd)} does not: {advice}; if its cells are the items, name it "
            "with `item_column=`",
            choices=odd,
        )
    orders = named(free, BASKET)
    ignored = {*orders, *named(flags, f"id|{ROW_NUMBER}")}
    items = [name for name in free if name in {*flags, *counts} - ignored]
    if not (flags or len(counts) > 1 or (counts and insists)):
        return None
    if counts and len(items) == len(cells) and len(table) > 3:
        columns = [numbers[name] for name in counts]
        if len(columns) > 1 and all(its[-1] == its[:-1].sum() for its in columns):
            raise InputError("its last row holds the columns' totals: remove that")
    spells_no = any(is_text(cells[name].type) and _words(cells[name]) & _NO for name in items)
    return ItemColumns(items, orders, spells_no, bool(counts) or insists)


def _words(column: pa.Array | pa.ChunkedArray) -> set[str]:
    return {(text or "").strip().lower() for text in pc.unique(column)[:20].to_pylist()}


def _numbers(column: pa.ChunkedArray, name: str) -> np.ndarray | None:
    """Return the first cells, with 0 for a blank, if they are numbers."""
    if not (is_numeric(column.type) or is_text(column.type)):
        return None
    for rows in (20, _SAMPLE_ROWS):  # Most text shows at once.
        numbers, problems = read_amounts(column[:rows], name, None)
        if problems:
            return None
    return np.nan_to_num(numbers)
