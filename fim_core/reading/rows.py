"""Some rows of a table, to baskets. Neighbouring rows of one order are joined at once."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fim_core.data import columns
from fim_core.data.baskets import Baskets, clean_names
from fim_core.data.columns import as_arrow, as_numpy, string_array
from fim_core.data.segments import Segment
from fim_core.limits import MAX_ITEM_BYTES, MAX_LINE_VALUE
from fim_core.messages.amounts import is_missing
from fim_core.messages.conditions import Condition, by_column
from fim_core.native.arrays import Bools, Floats, Int64s
from fim_core.reading import account
from fim_core.reading.cells import (
    as_text,
    encoded,
    filled_rows,
    mask,
    read_amounts,
    read_moments,
    read_segment,
    rows_with,
    texts_of,
    trimmed,
)
from fim_core.reading.dates import UNREADABLE, read_times
from fim_core.reading.first_rows import spread
from fim_core.reading.grouping import join_runs, regroup
from fim_core.reading.one_hot import CROSS, FLAGS, TOTALS, YES
from fim_core.reading.options import ReadingOptions
from fim_core.reading.parts import Part
from fim_core.reading.reuse import ACROSS_FILES, STORE, time_gaps
from fim_core.reading.roles import refuse_rounded
from fim_core.reading.shape import Shape
from fim_core.results.export import join

_NUMBER = re.compile(r"[-−+(]?\s*[.,]?\d[\d.,'’\s]*(?:e[-+]?\d+)?\s*[-)]?", re.IGNORECASE)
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
        self.size, self.keyless = len(table), 0
        self.tally: account.RemarkCounts = Counter()
        self.bad: dict[int, str] = {}
        """Why each bad row is."""
        self.uncoded: list[str] = []
        self.values_seen: dict[str, list[str]] = {}
        """In each column that has conditions."""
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
        self._kept = np.ones(len(table), np.bool_)
        self._is_first = np.zeros(len(table), np.bool_)
        """The rows that start a run, even if the one before has the same number."""
        if is_blank is not None:
            self._drop(is_blank, account.BLANK_ROWS)
        self._filter()
        items = coded = self._items()
        if shape.is_long:
            items = self._lines(coded)
        stores = self._stores(shape.store) if shape.store else None
        rows, bounds, ids, times = self._timed_runs(items)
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
            is_ordered = filled_rows(self._table, shape.keys[0])
            self._drop(is_blank & ~is_ordered, account.BLANK_ROWS)
            if shape.label is not None:
                named = self._cells(shape.label, only=is_blank & self._kept)
                self.uncoded = named.names.to_pylist()
                self.tally[account.UNCODED] += len(named.codes) * shape.has_codes
                items = _side_by_side([items, named])
            self._drop(items.sizes == 0, account.ITEMLESS)
        if shape.details.money is not None:
            items = replace(items, values=self._values(shape.details.money)[items.sizes > 0])
        return items

    def _stores(self, name: str) -> Segment:
        values, codes = encoded(self._table[name])
        stores = Segment.from_codes(codes, map(str.casefold, texts_of(values, name)))
        rows = np.flatnonzero(self._kept & (stores.codes >= 0))
        self._is_first[rows[1:][np.diff(stores.codes.take(rows)) != 0]] = True
        return stores

    def _timed_runs(
        self, items: Baskets
    ) -> tuple[Int64s, Int64s, pa.StringArray | None, Int64s | None]:
        """Add each run's time to `_runs`. A last row at quite another time is a run of its own."""
        rows, bounds, ids = self._runs(items)
        if not self._shape.when:
            return rows, bounds, ids, None
        firsts, zone = rows.take(bounds[:-1]), self._options.zone
        cells = self._when(firsts)
        times = read_times(cells, zone)
        if self._shape.times:
            self._reject_times(firsts, times)
        if len(rows) > np.count_nonzero(self._kept):
            # A bad time takes the rows that follow it in its order along.
            self._kept[rows] = np.repeat(self._kept[firsts], np.diff(bounds))
            return self._timed_runs(items)
        if 2 * (len(rows) - len(firsts)) < len(firsts):  # Few runs have a second row.
            longer = np.flatnonzero(np.diff(bounds) > 1)
            cells = cells.take(as_arrow(longer))
        else:
            longer = np.arange(len(firsts))
        lasts = rows.take(bounds[1:].take(longer) - 1)
        last_cells = self._when(lasts)
        if not cells.equals(last_cells):
            changed = as_numpy(pc.indices_nonzero(pc.not_equal(cells, last_cells))).astype(np.int64)
            later = read_times(last_cells.take(as_arrow(changed)), zone)
            differing, gaps = time_gaps(times[longer[changed]], later)
            if len(far := lasts[changed[differing[gaps >= ACROSS_FILES]]]):
                self._is_first[far] = True
                rows, bounds, ids = self._runs(items)
                times = read_times(self._when(rows.take(bounds[:-1])), zone)
        return rows, bounds, ids, times

    def _drop(self, unwanted: Bools, remark: account.Remark) -> None:
        self.tally[remark] += int(np.count_nonzero(unwanted & self._kept))
        self._kept &= ~unwanted

    def _reject(self, rows: NDArray[Any], name: str, problem: str) -> None:
        """`problem` may have a gap for the cell."""
        rows = np.flatnonzero(rows) if rows.dtype == np.bool_ else rows
        rows = rows[self._kept[rows]]
        cells = self._table[name].take(as_arrow(rows)).to_pylist()
        for row, cell in zip(rows.tolist(), cells, strict=True):
            self.bad[row] = f"the column {name!r} " + problem.replace("{}", repr(str(cell)[:40]))
        self._kept[rows] = False

    def _judged(self, name: str, judge: Callable[[str], int]) -> NDArray[np.int8]:
        """Return `judge` of each cell, asking it once for each value, trimmed and in lower case."""
        values, codes = encoded(self._table[name])
        texts = [(text or "").strip().casefold() for text in as_text(values, name).to_pylist()]
        return np.array(list(map(judge, [*texts, ""])), np.int8).take(codes)

    def _filter(self) -> None:
        shape = self._shape
        first = shape.columns[0]
        if shape.keys and pa.types.is_string(self._table[first].type):
            repeated = rows_with(self._table[first], first)
            if repeated.any() and pa.types.is_string(self._table[shape.keys[0]].type):
                repeated &= rows_with(self._table[shape.keys[0]], shape.keys[0])
                self._drop(repeated, account.HEADERS)
        if shape.has_quantities and (label := (*shape.keys, *self._table.column_names)[0]):
            self._drop(self._judged(label, TOTALS.__contains__) > 0, account.TOTALS)
        for each in by_column(shape.conditions):
            if each.wanted or each.unwanted:
                values = trimmed(pc.unique(self._table[each.column]), each.column)
                self.values_seen[each.column] = values.drop_null().to_pylist()
                self._drop(self._judged(each.column, each.matches) == 0, account.FILTERED)
        for condition in shape.conditions:
            if condition.bound is not None:
                self._compare(condition)
        if shape.quantity is not None:
            signs = self._judged(shape.quantity, _sign)
            problem = "holds {}, which is no quantity; --keep-returns counts every row"
            self._reject(signs < 0, shape.quantity, problem)
            self._drop(signs == 0, account.RETURNS)
        if shape.void is not None:
            self._drop(self._judged(shape.void, YES.__contains__) > 0, account.VOIDS)

    def _compare(self, condition: Condition) -> None:
        name, cells = condition.column, self._table[condition.column]
        if condition.is_time:
            numbers, problems = read_moments(
                cells, self._options.day_first, condition.admits, condition.zone
            )
        else:
            numbers, problems = read_amounts(cells, name, self._options.decimal_mark)
        for problem, rows in problems.items():
            self._reject(rows, name, f"holds {{}} for --where, which {problem}")
        self._drop(~condition.admits(numbers), account.FILTERED)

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
                    self.tally[remark] += int(np.count_nonzero(rows & self._kept))
                else:
                    self._reject(rows, name, f"holds {{}}, which {problem}")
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
            self._drop(is_blank, account.BLANK_ROWS)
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
            cells = cells.take(columns.with_nulls(np.arange(len(only)), ~only))
        values, codes = encoded(cells)
        if name in self._shape.items:
            label = self._shape.label
            way_out = f"pass --item-column {shlex.quote(label)}" if label else ""
            refuse_rounded(values, name, way_out or "name another column with --item-column")
        if prefix:
            texts = [(text or "").strip() for text in as_text(values, name).to_pylist()]
            values = string_array(text and prefix + text for text in texts)
        if pa.types.is_string(values.type):
            is_long = np.append(np.diff(columns.text_offsets(values)) > MAX_ITEM_BYTES, False)
            if is_long.any():
                problem = f"holds an item over the limit of {MAX_ITEM_BYTES:,} bytes"
                self._reject(is_long[codes], name, problem)
                values = pc.if_else(pa.array(is_long[:-1]), "", values)
        names, new_codes = clean_names(values)
        return Baskets(*columns.recode_distinct(np.arange(len(codes) + 1), codes, new_codes), names)

    def _ticked(self, name: str, is_blank: Bools) -> NDArray[Any]:
        """Return the rows that have this item, and clear `is_blank` for those that say."""
        column = self._table[name]
        if is_blank.any():
            is_blank &= self._judged(name, bool) == 0
        if pa.types.is_boolean(column.type):
            return as_numpy(pc.indices_nonzero(column.combine_chunks()))
        ticks = self._judged(name, _count if self._shape.has_quantities else _tick)
        if (ticks < 0).any():
            problem = "among 0s and 1s; if its numbers are quantities, pass --pivot"
            problem = "which is no quantity" if self._shape.has_quantities else problem
            self._reject(ticks < 0, name, "holds {}, " + problem)
        return np.flatnonzero(ticks > 0)

    def _runs(self, items: Baskets) -> tuple[Int64s, Int64s, pa.StringArray | None]:
        """Return the rows that are kept, where each order's run of them starts, and its id."""
        rows, shape = np.flatnonzero(self._kept), self._shape
        if not shape.keys:
            ids = shape.id and trimmed(self._table[shape.id].take(as_arrow(rows)), shape.id)
            return rows, np.arange(len(rows) + 1), ids
        keys = [as_text(self._table[name], name) for name in shape.keys]
        if len(rows) < self.size:
            keys = [key.take(as_arrow(rows)) for key in keys]
        is_start = np.zeros(len(rows) + 1, np.bool_)
        is_start[[0, -1]] = True
        if self._is_first.any():
            is_start[:-1] |= self._is_first.take(rows)
        for key in keys:
            differs = pc.not_equal(key[1:], key[:-1])
            is_start[1:-1] |= mask(differs.fill_null(True) if differs.null_count else differs)
        bounds = np.flatnonzero(is_start)
        if len(bounds) <= len(rows):
            keys = [key.take(as_arrow(bounds[:-1])) for key in keys]
        keys = [trimmed(key, name) for key, name in zip(keys, shape.keys, strict=True)]
        for name, key in zip(shape.keys, keys, strict=True):
            cells = self._table[name]
            refuse_rounded(
                cells if pa.types.is_floating(cells.type) else key,
                name,
                "name another column with --basket-column",
            )
            if key.null_count:
                blank = np.zeros(self.size, np.bool_)
                blank[rows] = np.repeat(mask(key.is_null()), np.diff(bounds))
                keyless = blank & (items.sizes > 0)
                self.keyless += int(keyless.sum())
                problem = "is blank beside an item; if that is of the order above, pass --fill-down"
                self._reject(keyless, name, problem)
                self._drop(blank, account.BLANK_ROWS)
                return self._runs(items)
        if len(keys) > 1:
            keys = [pc.replace_substring_regex(key, r"([|\\])", r"\\\1") for key in keys]
            keys = [join(*[piece for key in keys for piece in ("|", key)][1:])]
        return rows, bounds, keys[0]

    def _when(self, rows: Int64s) -> pa.Array:
        names = self._shape.when
        cells = [self._table[name].take(as_arrow(rows)).combine_chunks() for name in names]
        if len(cells) > 1:
            day, clock = map(as_text, cells, names)
            day = pc.replace_substring_regex(day, r"[T ]00:00:00[.0]*$", "")
            cells = [join(day, " ", pc.coalesce(clock, string_array([""])[0]))]
        return cells[0]

    def _reject_times(self, rows: Int64s, times: Int64s) -> None:
        day_first, names = self._options.day_first, self._shape.times
        ways = times if day_first is None else times[:, [int(not day_first)] * 2]
        if (ways[:, 0] == UNREADABLE).any():
            order = {None: "", True: " with the day first", False: " with the month first"}
            problem = f"holds {{}}, which is no date{order[day_first]} from 1970 on"
            unreadable = rows[(ways == UNREADABLE).all(axis=1)]
            self._reject(unreadable, names[0], f"{problem}; --time-column none reads no times")


def from_ticks(names: Sequence[str], ticked: list[NDArray[Any]], rows: int) -> Baskets:
    """Make `rows` baskets, given those that hold each item."""
    distinct, new_codes = clean_names(string_array(names))
    codes = np.repeat(np.arange(len(names), dtype=np.int32), list(map(len, ticked)))
    ticks = Baskets(*columns.recode_distinct(np.arange(len(codes) + 1), codes, new_codes), distinct)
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
    return _sign(text) if (tick := _tick(text)) < 0 and not is_missing(text) else max(tick, 0)


def _sign(quantity: str) -> int:
    """Return 1 for a sale, 0 for a return and -1 for no number, however the digits are grouped."""
    if not _NUMBER.fullmatch(quantity):
        return 1 if is_missing(quantity) else -1
    digits = quantity.partition("e")[0]
    return bool(re.search("[1-9]", digits) and not re.search("[-−(]", digits))
