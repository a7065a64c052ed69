"""Exports that write an order's own fields only once, on its first row."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from fim_core.baskets.arrow import as_arrow
from fim_core.native.arrays import Bools, Int64s
from fim_core.reading.cells import encoded, filled_rows, trimmed


def may_be_on_first_rows(table: pa.Table, name: str, keys: Sequence[str]) -> bool:
    """Tell whether these rows leave it open that the column is about whole orders."""
    return _sources(_orders(table, keys), filled_rows(table, name)) is not None


def spread(
    table: pa.Table,
    names: Sequence[str],
    keys: Sequence[str],
    fills_down: bool,
    row_before: Callable[[], pa.Table | None],
) -> pa.Table:
    """Give each order's cell in these columns to all its rows.

    With `fills_down`, a blank key is first taken from above. `row_before` gives the last row that
    came out before, in case an order goes on.
    """
    if all(filled_rows(table, name).all() for name in (*names, *(keys if fills_down else ()))):
        return table
    before, size = row_before(), len(table)
    table = table if before is None else pa.concat_tables([before, table])
    if fills_down:
        is_used = np.any([filled_rows(table, name) for name in table.column_names], axis=0)
        rows = np.arange(len(table))
        for key in keys:
            above = np.maximum.accumulate(np.where(filled_rows(table, key), rows, 0))
            table = _taken(table, key, np.where(is_used, above, rows))
    orders = _orders(table, keys)
    for name in names:
        if (sources := _sources(orders, filled_rows(table, name))) is not None:
            table = _taken(table, name, sources)
    return table[len(table) - size :]


def _orders(table: pa.Table, keys: Sequence[str]) -> Int64s:
    """Number each row's order. A row without a key is an order of its own."""
    orders = np.zeros(len(table), np.int64)
    for key in keys:
        values, codes = encoded(pa.chunked_array([trimmed(table[key], key)]))
        codes = np.where(codes == len(values), len(values) + np.arange(len(table)), codes)
        orders = np.unique(orders * 2 * (len(table) + 1) + codes, return_inverse=True)[1]
    return orders


def _sources(orders: Int64s, is_filled: Bools) -> Int64s | None:
    """Return the row whose cell each row gets, or None if the column is about single rows."""
    filled, firsts = np.flatnonzero(is_filled), np.unique(orders, return_index=True)[1]
    sources = firsts.copy()
    sources[orders[filled]] = filled
    is_once = len(np.unique(orders[filled])) == len(filled)
    # Sorting the rows moves an order's first, but leaves each order with one.
    if is_once and ((sources == firsts).all() or len(filled) == len(firsts)):
        return sources.take(orders)
    return None


def _taken(table: pa.Table, name: str, rows: Int64s) -> pa.Table:
    at = table.column_names.index(name)
    return table.set_column(at, table.field(at), table[at].take(as_arrow(rows)))
