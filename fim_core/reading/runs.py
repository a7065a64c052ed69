"""Neighbouring rows of one order, with their number and their time."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fim_core.baskets.arrow import as_arrow, as_numpy, string_array
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.segments import Segment
from fim_core.itemsets.export import join
from fim_core.native.arrays import Int64s
from fim_core.reading import account
from fim_core.reading.cells import (
    as_text,
    encoded,
    mask,
    texts_of,
    trimmed,
)
from fim_core.reading.dates import UNREADABLE, read_times
from fim_core.reading.options import ReadingOptions
from fim_core.reading.reuse import ACROSS_FILES, time_gaps
from fim_core.reading.roles import refuse_rounded
from fim_core.reading.shape import Shape
from fim_core.reading.sieve import Sieve


class Runs:
    def __init__(
        self, table: pa.Table, shape: Shape, options: ReadingOptions, sieve: Sieve
    ) -> None:
        self._table, self._shape, self._options, self._sieve = table, shape, options, sieve
        self.keyless = 0
        """The rows that have an item and no order."""
        self._is_first = np.zeros(len(table), np.bool_)
        """The rows that start a run, even if the one before has the same number."""

    def part_by_store(self, name: str) -> Segment:
        """Start a run wherever the store changes, and return each row's store."""
        values, codes = encoded(self._table[name])
        stores = Segment.from_codes(codes, map(str.casefold, texts_of(values, name)))
        rows = np.flatnonzero(self._sieve.kept & (stores.codes >= 0))
        self._is_first[rows[1:][np.diff(stores.codes.take(rows)) != 0]] = True
        return stores

    def find(self, items: Baskets) -> tuple[Int64s, Int64s, pa.StringArray | None, Int64s | None]:
        """Add each run's time to `_runs`. A last row at quite another time is a run of its own."""
        rows, bounds, ids = self._runs(items)
        if not self._shape.when:
            return rows, bounds, ids, None
        firsts, zone = rows.take(bounds[:-1]), self._options.zone
        cells = self._when(firsts)
        times = read_times(cells, zone)
        if self._shape.times:
            self._reject_times(firsts, times)
        if len(rows) > np.count_nonzero(self._sieve.kept):
            # A bad time takes the rows that follow it in its order along.
            self._sieve.kept[rows] = np.repeat(self._sieve.kept[firsts], np.diff(bounds))
            return self.find(items)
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

    def _runs(self, items: Baskets) -> tuple[Int64s, Int64s, pa.StringArray | None]:
        """Return the rows that are kept, where each order's run of them starts, and its id."""
        rows, shape = np.flatnonzero(self._sieve.kept), self._shape
        if not shape.keys:
            ids = shape.id and trimmed(self._table[shape.id].take(as_arrow(rows)), shape.id)
            return rows, np.arange(len(rows) + 1), ids
        keys = [as_text(self._table[name], name) for name in shape.keys]
        if len(rows) < len(self._table):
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
                "name another column with `basket_column=`",
            )
            if key.null_count:
                blank = np.zeros(len(self._table), np.bool_)
                blank[rows] = np.repeat(mask(key.is_null()), np.diff(bounds))
                keyless = blank & (items.sizes > 0)
                self.keyless += int(keyless.sum())
                problem = (
                    "is blank beside an item; if that is of the order above, pass `fill_down=True`"
                )
                self._sieve.reject(keyless, name, problem)
                self._sieve.drop(blank, account.BLANK_ROWS)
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
            self._sieve.reject(
                unreadable, names[0], f"{problem}; `time_column='none'` reads no times"
            )
