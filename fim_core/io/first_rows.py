"""Exports that write an order's own fields only once, on its first row."""

import numpy as np
import pyarrow as pa

from fim_core.baskets.arrow import as_arrow
from fim_core.io.cells import Columns, encoded, is_filled, size_of, trimmed
from fim_core.io.runs import order_ids
from fim_core.io.schema import TableSchema
from fim_core.native.arrays import Bools, Int64s


def spread(columns: Columns, schema: TableSchema, row_before: Columns | None) -> Columns:
    """Give each order's cell in those columns to all its rows, and fill blank keys from above.

    `row_before` is the last that came out, in case an order goes on.
    """
    names = [*schema.on_first_rows, *(schema.keys if schema.fills_down else ())]
    if all(is_filled(columns[name]).all() for name in names):
        return columns
    size, changed = size_of(columns), {name: columns[name] for name in (*names, *schema.keys)}
    if row_before:
        changed = {name: pa.concat_arrays([row_before[name], it]) for name, it in changed.items()}
    if schema.fills_down:
        rows = np.arange(size_of(changed))
        is_used = np.ones(len(rows), np.bool_)
        is_used[-size:] = np.any(list(map(is_filled, columns.values())), axis=0)
        for key in schema.keys:
            above = np.maximum.accumulate(np.where(is_filled(changed[key]), rows, 0))
            changed[key] = changed[key].take(as_arrow(np.where(is_used, above, rows)))
    orders = _orders(order_ids([trimmed(changed[key], key) for key in schema.keys]))
    for name in schema.on_first_rows:
        if (sources := _sources(orders, is_filled(changed[name]))) is not None:
            changed[name] = changed[name].take(as_arrow(sources))
    return columns | {name: cells[-size:] for name, cells in changed.items()}


def _orders(ids: pa.StringArray) -> Int64s:
    """Number each row's order. A row without a key is an order of its own."""
    values, codes = encoded(ids)
    is_keyless = codes == len(values)
    return np.where(is_keyless, len(values) + np.cumsum(is_keyless) - 1, codes)


def _sources(orders: Int64s, has_cell: Bools) -> Int64s | None:
    """Return the row whose cell each row gets, or None if the column is about single rows."""
    filled, firsts = np.flatnonzero(has_cell), np.unique(orders, return_index=True)[1]
    sources = firsts.copy()
    sources[orders[filled]] = filled
    is_once = len(np.unique(orders[filled])) == len(filled)
    # Sorting the rows moves an order's first, but leaves each order with one.
    if is_once and ((sources == firsts).all() or len(filled) == len(firsts)):
        return sources.take(orders)
    return None
