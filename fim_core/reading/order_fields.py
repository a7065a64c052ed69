"""Finding the columns that are about whole orders: their store, their time, their status."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from fim_core.reading.cells import filled_rows, first_texts, is_list
from fim_core.reading.column_names import given_or, named
from fim_core.reading.dates import read_times
from fim_core.reading.first_rows import may_be_on_first_rows
from fim_core.reading.options import ReadingOptions
from fim_core.reading.shape import Shape
from fim_core.reading.shapes import time_columns

_STORE = r"(?:store|shop|branch|outlet|location)(?:name|code|id|no|nr|number)?"
_SAMPLE_ROWS = 1_000
_DAY_MILLISECONDS = 86_400_000


def with_checks(
    table: pa.Table, shape: Shape, options: ReadingOptions, watches_times: bool
) -> Shape:
    """Add the columns that show when rows with one number are different orders."""
    if not shape.keys:
        return shape
    names = table.column_names
    free = [name for name in names if name not in (*shape.items, *shape.keys)]
    free = [name for name in free if names.count(name) == 1 and not is_list(table[name].type)]
    if watches_times and not shape.times:
        days, clocks = time_columns(table, shape, options)
        day = given_or(options.time_column, names, days[:1] + clocks[:1] if days else [])
        shape = replace(shape, day=day if set(day) <= set(free) else ())
    if shape.when:
        times = read_times(table[shape.when[0]][:_SAMPLE_ROWS].combine_chunks())
        clocks_seen = np.unique(times[times >= 0] % _DAY_MILLISECONDS)
        shape = replace(shape, has_clock=len(shape.when) > 1 or len(clocks_seen) > 2)
    stores = [name for name in named(free, _STORE) if not _is_shelf(table, name, shape.keys)]
    return replace(shape, store=stores[0] if stores else None)


def with_first_rows(table: pa.Table, shape: Shape) -> Shape:
    """Note the columns that an order must not lose along with its first row."""
    if not shape.keys:
        return shape
    first = table[:_SAMPLE_ROWS]
    kept = [*(name for _, name in shape.attributes), *shape.details.segments.values(), *shape.when]
    names = [name for name in kept if name in first.column_names]
    names = [name for name in names if not filled_rows(first, name).all()]
    names += [condition.column for condition in shape.conditions]
    own = (*shape.items, *shape.keys, shape.label, shape.quantity, shape.details.money)
    names = [name for name in dict.fromkeys(names) if name not in own]
    return replace(
        shape, on_first_rows=[it for it in names if may_be_on_first_rows(first, it, shape.keys)]
    )


def _is_shelf(table: pa.Table, name: str, keys: Sequence[str]) -> bool:
    """A location that changes with most of an order's rows is a place within the store."""
    if not named([name], "location.*"):
        return False
    rows = pairwise(zip(*(first_texts(table, each) for each in (name, *keys)), strict=True))
    changes = [a[0] != b[0] for a, b in rows if a[1:] == b[1:] and a[0] and b[0]]
    return 2 * sum(changes) > len(changes)
