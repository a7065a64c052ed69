"""The order of results: by count, then fewest items, then name."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fim_core.native.arrays import Int32s, Int64s


def rank(offsets: Int64s, codes: Int32s, count: NDArray[Any]) -> Int64s:
    """Return all rows in order, given runs and codes from `ragged.sort_by_name`."""
    return reordered(by_size_and_name(offsets, codes), count)


def by_size_and_name(offsets: Int64s, codes: Int32s) -> Int64s:
    sizes = offsets[1:] - offsets[:-1]
    narrow = codes.astype(np.min_scalar_type(codes.max(initial=0)))  # 16 bits sort by radix.
    groups = [np.empty(0, np.int64)]
    for size in np.flatnonzero(np.bincount(sizes)):
        rows = np.flatnonzero(sizes == size)
        last_item_first = narrow.take(offsets.take(rows) + np.arange(size)[::-1, None])
        groups.append(rows.take(np.lexsort(last_item_first)))
    return np.concatenate(groups)


def reordered(order: Int64s, values: NDArray[Any]) -> Int64s:
    """Return the rows with the highest values first, and equal ones as they are in `order`."""
    values = values.take(order)
    # Two of NumPy's vectorised sorts beat its stable one.
    if values.dtype.kind == "i" and values.max(initial=0) < 1 << 31:
        packed = -values.astype(np.int64) << 32 | np.arange(len(values))
    else:
        packed = np.argsort(-values)
        ordered = values.take(packed)
        packed[1:] |= np.cumsum(ordered[1:] != ordered[:-1]) << 32
    packed.sort()
    return order.take(packed & 0xFFFF_FFFF)


def top_and_ties(values: NDArray[Any], wanted: int) -> tuple[Int64s, Int64s]:
    """Return the rows above the `wanted`-th highest value, and those that equal it."""
    # The best of a sample bound that value from below, so that only rows above it are partitioned.
    sample = values[:: max(1, int((len(values) / wanted) ** 0.5))]
    least = np.partition(sample, -wanted)[-wanted]
    above = np.flatnonzero(values > least)
    if len(above) < wanted:
        return above, np.flatnonzero(values == least)
    highest = values.take(above)
    least = np.partition(highest, -wanted)[-wanted]
    return above[highest > least], above[highest == least]
