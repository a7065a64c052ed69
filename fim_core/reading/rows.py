"""Some rows of a table, to baskets. Neighbouring rows of one order are joined at once."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fim_core.baskets import ragged
from fim_core.baskets.arrow import as_numpy, string_array, text_offsets, with_nulls
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.names import clean_names
from fim_core.limits import MAX_ITEM_BYTES, MAX_LINE_VALUE
from fim_core.native.arrays import Bools, Floats, Int64s
from fim_core.parsing.amounts import is_missing
from fim_core.reading import account
from fim_core.reading.cells import (
    as_text,
    encoded,
    filled_rows,
    read_amounts,
    read_segment,
)
from fim_core.reading.first_rows import spread
from fim_core.reading.grouping import join_runs, regroup
from fim_core.reading.one_hot import CROSS, FLAGS, TOTALS, YES
from fim_core.reading.options import ReadingOptions
from fim_core.reading.parts import Part
from fim_core.reading.reuse import STORE
from fim_core.reading.roles import refuse_rounded
from fim_core.reading.runs import Runs
from fim_core.reading.shape import Shape
from fim_core.reading.sieve import Sieve, sign_of

_WRITTEN_LIST = r"""^\s*[\[{]\s*['"]?|['"]?\s*[\]}]\s*$"""


class Rows:
    """All the work is done on creation, which may be on any thread. Rows count from 0.

    `before` gives the rows that came last, and is called only if an order may need them.
    """

    def __init__(
        self,
        table: pa.Table,
        shape: Shape,
        options: ReadingOptions,
        before: Callable[[], "Rows | None"],
        is_blank: Bools | None = None,
    ) -> None:
        self.size = len(table)
        self.uncoded: list[str] = []
        """The names that stood in for a blank code."""
        self.titles: tuple[Baskets, Int64s, pa.ChunkedArray] | None = None
        self._last_row: pa.Table | None = None
        if shape.keys and (shape.on_first_rows or options.fill_down):
            table = spread(
                table,
                shape.on_first_rows,
                shape.keys,
                options.fill_down,
                lambda: (rows := before()) and rows._last_row,
            )
            self._last_row = table[-1:]
        self._table, self._shape, self._options = table, shape, options
        self._sieve = sieve = Sieve(table, shape, options, is_blank)
        self.tally, self.bad, self.values_seen = sieve.tally, sieve.bad, sieve.values_seen
        items = coded = self._items()
        if shape.is_long:
            items = self._lines(coded)
        runs = Runs(table, shape, options, sieve)
        stores = runs.part_by_store(shape.store) if shape.store else None
        rows, bounds, ids, times = runs.find(items)
        self.keyless = runs.keyless
        if shape.label is not None:
            titled = rows[coded.sizes.take(rows) > 0] if self.uncoded else rows
            self.titles = coded, titled, table[shape.label]
        if shape.attributes:
            attributes = [self._cells(name, mark) for mark, name in shape.attributes]
            if items.values is not None:  # Nothing is paid for an attribute.
                attributes = [replace(it, values=np.zeros(len(it.codes))) for it in attributes]
            items = _side_by_side([items, *attributes])
        segments = {n: read_segment(table[col], col) for n, col in shape.details.segments.items()}
        items = replace(items, segments=segments | ({STORE: stores} if stores else {}))
        baskets = items if len(rows) == len(items) else items.take(rows)
        if len(bounds) <= len(rows):
            baskets = join_runs(baskets, bounds)
        segments = {name: segment.compact() for name, segment in baskets.segments.items()}
        self.stores = segments.pop(STORE, None)
        self.part = Part(
            replace(baskets, ids=ids, segments=segments), rows.take(bounds[:-1]), times
        )

    def _lines(self, items: Baskets) -> Baskets:
        """Complete the items of a table with one a row: a name for a blank code, and the values."""
        shape, is_blank = self._shape, items.sizes == 0
        if is_blank.any():
            is_loose = is_blank & ~filled_rows(self._table, shape.keys[0])
            if shape.label is not None:
                could_be_footer = is_blank if self._options.fill_down else is_loose
                if could_be_footer.any():
                    is_total = self._sieve.judged(shape.label, TOTALS.__contains__) > 0
                    self._sieve.drop(could_be_footer & is_total, account.TOTALS)
                named = self._cells(shape.label, only=is_blank & self._sieve.kept)
                self.uncoded = named.names.to_pylist()
                self.tally[account.UNCODED] += len(named.codes) * shape.has_codes
                items = _side_by_side([items, named])
            self._sieve.drop(is_loose & (items.sizes == 0), account.BLANK_ROWS)
            self._sieve.drop(items.sizes == 0, account.ITEMLESS)
        if shape.details.money is not None:
            items = replace(items, values=self._values(shape.details.money)[items.sizes > 0])
        return items

    def _values(self, money: str) -> Floats:
        """Return the money paid in each row."""
        details, values = self._shape.details, np.ones(self.size)
        for name in filter(None, (money, details.quantity)):
            numbers, problems = read_amounts(self._table[name], name, details.decimal_mark)
            with np.errstate(all="ignore"):
                values *= numbers
            problems[f"makes a value over {MAX_LINE_VALUE:,.0f}"] = np.abs(values) > MAX_LINE_VALUE
            for problem, rows in problems.items():
                values[rows] = np.nan
                if name in details.found:
                    remark = account.without_value(name, problem)
                    self.tally[remark] += int(np.count_nonzero(rows & self._sieve.kept))
                else:
                    self._sieve.reject(rows, name, f"holds {{}}, which {problem}")
        return values

    def _items(self) -> Baskets:
        """Return a basket for each row, the dropped ones too."""
        shape, table = self._shape, self._table
        if not shape.items:
            return from_ticks([], [], len(table))
        if shape.form == "cells":
            return _side_by_side([self._cells(name) for name in shape.items])
        if shape.form == "flags":
            is_blank = np.full(len(table), shape.spells_no)
            ticked = [self._ticked(name, is_blank) for name in shape.items]
            self._sieve.drop(is_blank, account.BLANK_ROWS)
            return from_ticks(shape.items, ticked, len(table))
        lists = table[shape.items[0]].combine_chunks()
        if shape.item_separator:
            texts = pc.replace_substring_regex(as_text(lists, shape.items[0]), _WRITTEN_LIST, "")
            mark = re.escape(shape.item_separator)
            lists = pc.split_pattern_regex(texts, rf"""['"]\s*{mark}\s*['"]|{mark}""")
        values = None if shape.details.money is None else table[shape.details.money]
        is_known = values is not None and values.null_count < len(values)
        return Baskets.from_arrow(lists, values=values if is_known else None)

    def _cells(self, name: str, prefix: str = "", only: Bools | None = None) -> Baskets:
        cells = self._table[name]
        if only is not None:
            cells = cells.take(with_nulls(np.arange(len(only)), ~only))
        values, codes = encoded(cells)
        if name in self._shape.items:
            label = self._shape.label
            way_out = f"pass `item_column={label!r}`" if label else ""
            refuse_rounded(values, name, way_out or "name another column with `item_column=`")
        if prefix:
            texts = [(text or "").strip() for text in as_text(values, name).to_pylist()]
            values = string_array(text and prefix + text for text in texts)
        if pa.types.is_string(values.type):
            is_long = np.append(np.diff(text_offsets(values)) > MAX_ITEM_BYTES, False)
            if is_long.any():
                problem = f"holds an item over the limit of {MAX_ITEM_BYTES:,} bytes"
                self._sieve.reject(is_long[codes], name, problem)
                values = pc.if_else(pa.array(is_long[:-1]), "", values)
        names, new_codes = clean_names(values)
        return Baskets(*ragged.recode_distinct(np.arange(len(codes) + 1), codes, new_codes), names)

    def _ticked(self, name: str, is_blank: Bools) -> NDArray[Any]:
        """Return the rows that have this item, and clear `is_blank` for those that say."""
        column = self._table[name]
        if is_blank.any():
            is_blank &= self._sieve.judged(name, bool) == 0
        if pa.types.is_boolean(column.type):
            return as_numpy(pc.indices_nonzero(column.combine_chunks()))
        ticks = self._sieve.judged(name, _count if self._shape.has_quantities else _tick)
        if (ticks < 0).any():
            problem = "among 0s and 1s; if its numbers are quantities, pass `pivot=True`"
            problem = "which is no quantity" if self._shape.has_quantities else problem
            self._sieve.reject(ticks < 0, name, "holds {}, " + problem)
        return np.flatnonzero(ticks > 0)


def from_ticks(names: Sequence[str], ticked: list[NDArray[Any]], rows: int) -> Baskets:
    """Make `rows` baskets, given those that hold each item."""
    distinct, new_codes = clean_names(string_array(names))
    codes = np.repeat(np.arange(len(names), dtype=np.int32), list(map(len, ticked)))
    ticks = Baskets(*ragged.recode_distinct(np.arange(len(codes) + 1), codes, new_codes), distinct)
    return regroup(
        ticks,
        np.concatenate([np.empty(0, np.int64), *ticked], dtype=np.int64, casting="unsafe"),
        rows,
    )


def _side_by_side(each: list[Baskets]) -> Baskets:
    rows = len(each[0])
    if len(each) == 1:
        return each[0]
    return regroup(Baskets.concat(each), np.tile(np.arange(rows), len(each)), rows)


def _tick(text: str) -> int:
    """Return 1 for yes, 0 for no and -1 for anything else."""
    return 1 if text in YES or text == CROSS else 0 if text in FLAGS or text == "nan" else -1


def _count(text: str) -> int:
    return sign_of(text) if (tick := _tick(text)) < 0 and not is_missing(text) else max(tick, 0)
