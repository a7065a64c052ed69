"""Neighbouring rows of one order, to a basket with their number, time, customer and segments."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fim_core.baskets.arrow import as_arrow
from fim_core.baskets.baskets import Baskets
from fim_core.errors import Answer, Question
from fim_core.io import remarks
from fim_core.io.cells import (
    Columns,
    as_text,
    is_filled,
    mask,
    read_customers,
    read_segment,
    refuse_rounded,
    size_of,
    trimmed,
)
from fim_core.io.clean import item_cells
from fim_core.io.dates import UNREADABLE, read_times, with_clock, zone_named
from fim_core.io.merging import join_runs, with_attributes
from fim_core.io.options import ReadSettings
from fim_core.io.parts import Part
from fim_core.io.report import keyless_answers
from fim_core.io.row_filter import RowFilter
from fim_core.io.schema import TableSchema
from fim_core.io.segments import OUTLET
from fim_core.itemsets.export import join
from fim_core.native.arrays import Bools, Int64s

KEYLESS = "is blank beside an item"


def join_neighbours(
    rows: RowFilter, items: Baskets, schema: TableSchema, settings: ReadSettings
) -> Part:
    """`items` has a basket for each row. The part's places are rows of the chunk."""
    columns = rows.columns
    bounds = _run_bounds(columns, schema)
    firsts, sizes = as_arrow(bounds[:-1]), np.diff(bounds)
    ids = _ids(rows, items, schema, firsts, sizes)
    times = _times(rows, schema, settings, firsts, sizes) if schema.times else None
    if schema.attributes:
        attributes = [item_cells(rows, name, prefix) for prefix, name in schema.attributes]
        items = with_attributes(items, attributes)
    starts, has_rows = _first_of(rows.kept, bounds)
    runs = np.flatnonzero(has_rows)
    starts, longer = starts.take(runs), as_arrow(np.flatnonzero(sizes.take(runs) > 1))

    def first_filled(name: str) -> pa.Array:
        cells = columns[name].take(as_arrow(starts))
        if is_filled(cells.take(longer)).all():
            return cells
        found, is_found = _first_of(rows.kept & is_filled(columns[name]), bounds)
        return columns[name].take(as_arrow(np.where(is_found[runs], found[runs], starts)))

    segments = {name: read_segment(first_filled(it), it) for name, it in schema.segments.items()}
    for name in schema.outlets:
        outlets = columns[name].take(as_arrow(starts))
        segments[OUTLET + name] = read_segment(outlets, name, str.casefold)
    baskets = replace(join_runs(items, starts, rows.kept), segments=segments)
    if ids is not None:
        baskets = replace(baskets, ids=ids.take(as_arrow(runs)))
    if schema.customer:
        customers = read_customers(first_filled(schema.customer), schema.customer)
        baskets = replace(baskets, customers=customers)
    return Part(baskets, starts, None if times is None else times.take(runs, axis=0))


def order_ids(keys: Sequence[pa.StringArray]) -> pa.StringArray:
    """Return one id for the trimmed cells of several columns."""
    if len(keys) == 1:
        return keys[0]
    escaped = [pc.replace_substring_regex(key, r"([|\\])", r"\\\1") for key in keys]
    return join(*[piece for key in escaped for piece in ("|", key)][1:])


def _run_bounds(columns: Columns, schema: TableSchema) -> Int64s:
    """A run also ends where the time or the store changes, so that grouping can check them."""
    if not schema.keys:
        return np.arange(size_of(columns) + 1)
    is_start = np.zeros(size_of(columns) + 1, np.bool_)
    is_start[[0, -1]] = True
    for name in (*schema.keys, *schema.times, *schema.outlets):
        cells = columns[name]
        if pa.types.is_dictionary(cells.type) or cells.type in (pa.null(), pa.string_view()):
            cells = as_text(cells, name)
        is_start[1:-1] |= ~mask(pc.equal(cells[1:], cells[:-1]))
    return np.flatnonzero(is_start)


def _first_of(is_wanted: Bools, bounds: Int64s) -> tuple[Int64s, Bools]:
    """Return the first wanted row from each run's start on, and whether it is in that run."""
    firsts, wanted = bounds[:-1].copy(), np.append(np.flatnonzero(is_wanted), len(is_wanted))
    later = np.flatnonzero(~is_wanted.take(firsts))
    firsts[later] = wanted.take(wanted.searchsorted(firsts[later]))
    return firsts, firsts < bounds[1:]


def _ids(
    rows: RowFilter, items: Baskets, schema: TableSchema, firsts: pa.Array, sizes: Int64s
) -> pa.StringArray | None:
    """Return each run's id, and leave out the runs that lack a key."""
    if not schema.keys:
        return trimmed(rows.columns[schema.id], schema.id) if schema.id else None
    keys = []
    for name in schema.keys:
        cells = rows.columns[name].take(firsts)
        refuse_rounded(cells, name)
        keys.append(key := trimmed(cells, name))
        if key.null_count:
            is_blank = np.repeat(mask(key.is_null()), sizes)
            why = Question(KEYLESS, keyless_answers(schema, name))
            rows.reject(is_blank & (items.sizes > 0), name, why)
            rows.drop(is_blank, remarks.BLANK_ROWS)
    return order_ids(keys)


def _times(
    rows: RowFilter, schema: TableSchema, settings: ReadSettings, firsts: pa.Array, sizes: Int64s
) -> Int64s:
    """Return each run's time, as `read_times` does, and reject the runs with a bad one."""
    cells = with_clock(*(rows.columns[name].take(firsts) for name in schema.times))
    times = read_times(cells, settings.options.zone)
    if schema.zone:
        zones = read_segment(rows.columns[schema.zone].take(firsts), schema.zone)
        times = times.copy()
        for code, name in enumerate(zones.values.to_pylist()):
            runs = np.flatnonzero(zones.codes == code)
            if zone := zone_named(name):
                times[runs] = read_times(cells.take(as_arrow(runs)), zone)
            else:
                rows.count(np.repeat(zones.codes == code, sizes), remarks.UNKNOWN_ZONE)
    day_first, is_bad = settings.options.day_first, times == UNREADABLE
    if settings.with_times and is_bad.any():
        day, answers = schema.times[0], [Answer({"time_column": "none"}, "to read no times")]
        for clock in schema.times[1:]:
            has_day = (read_times(rows.columns[day].take(firsts)) >= 0).any(axis=1)
            why = Question("is no time of day", answers)
            rows.reject(np.repeat(has_day & is_bad.all(axis=1), sizes), clock, why)
        order = {None: "", True: " with the day first", False: " with the month first"}[day_first]
        is_bad = is_bad.all(axis=1) if day_first is None else is_bad[:, 0 if day_first else 1]
        why = Question(f"is no date{order} from 1970 on", answers)
        rows.reject(np.repeat(is_bad, sizes), day, why)
    return times
