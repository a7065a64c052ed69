"""The order of results: by count, then fewest items, then name."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fim_core.native.arrays import Int32s, Int64s, kernel, writable

# Sorting this many needless rows costs less than telling them apart first.
_FEW_ROWS = 500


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
    return order.take(highest_first(values.take(order)))


def highest_first(values: NDArray[Any]) -> Int64s:
    """Return a stable, descending order. Two of NumPy's vectorised sorts beat its stable one."""
    if values.dtype.kind == "i" and values.max(initial=0) < 1 << 31:
        packed = -values.astype(np.int64) << 32 | np.arange(len(values))
    else:
        packed = np.argsort(-values)
        ordered = values.take(packed)
        packed[1:] |= np.cumsum(ordered[1:] != ordered[:-1]) << 32
    packed.sort()
    return packed & 0xFFFF_FFFF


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


def shortlist(
    starts: Int64s,
    sizes: Int32s,
    codes: Int32s,
    count: NDArray[Any],
    ranks: Callable[[], Int32s],
    wanted: int,
) -> Int64s:
    """Return the first `wanted` rows and few others, in no order, without sorting any.

    `ranks` gives each name's alphabetical place, and is called only if many rows tie.
    """
    if len(count) <= wanted + _FEW_ROWS:
        return np.arange(len(count))
    above, tied = top_and_ties(count, wanted)
    if len(tied) > wanted + _FEW_ROWS:
        best = np.full(wanted - len(above), np.iinfo(np.int64).max)
        keys = np.empty(len(tied), np.int64)
        table = writable(starts, np.int64), writable(sizes, np.int32), writable(codes, np.int32)
        kept = _break_ties(*table, ranks(), tied, keys, best)
        tied = tied[:kept][keys[:kept] <= best[0]]
    return np.concatenate([above, tied])


@kernel
def _break_ties(
    starts: Int64s,
    sizes: Int32s,
    codes: Int32s,
    ranks: Int32s,
    rows: Int64s,
    keys: Int64s,
    best: Int64s,
) -> int:
    """Keep the lowest keys in the max-heap `best`, and move the rows that came near to the front.

    A key is a set's size, its first name and the leading bits of its second.
    """
    spare = 0
    while len(ranks) >> spare >= 1 << 17:
        spare += 1
    kept = 0
    for row in rows:
        start, size = starts[np.uint64(row)], sizes[np.uint64(row)]
        key = np.int64(size) << 48
        if key > best[0]:
            continue
        first = second = len(ranks)
        for at in range(start, start + size):
            place = ranks[np.uint32(codes[np.uint64(at)])]
            first, second = min(first, place), min(second, max(first, place))
        key |= first << 17 | second >> spare
        if key > best[0]:
            continue
        rows[kept], keys[kept] = row, key
        kept += 1
        node = 0
        while 2 * node + 1 < len(best):
            child = 2 * node + 1
            if child + 1 < len(best) and best[child + 1] > best[child]:
                child += 1
            if best[child] <= key:
                break
            best[node], node = best[child], child
        best[node] = key
    return kept
