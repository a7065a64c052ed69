"""The top pairs of baskets in memory, from a table of all pairs of the commonest items.

No pair counts more than either item. So once the last top pair counts more than any item outside
the table, the table has them all.
"""

from itertools import pairwise
from math import isqrt

import numpy as np

from fim_core.baskets.baskets import Baskets
from fim_core.limits import MAX_BASKET_ITEMS
from fim_core.mining.levels import Level
from fim_core.native.arrays import Int32s, Int64s, writable
from fim_core.native.intrinsics import choose, lean_kernel, opaque
from fim_core.native.pointers import pointer
from fim_core.native.threads import Threads

_FIRST_ITEMS, _MOST_ITEMS = 128, 1024
# With more of the table's items in an average basket, Eclat's bitmaps are faster.
_MOST_A_BASKET = 24
_CODES_WORTH_A_THREAD = 1 << 19
_BLOCK_CODES = 1 << 12
# The first 60% of a full window's baskets have 0.4% of its weight.
_LIGHT_SHARE, _LIGHT_ONE_IN = 0.6, 200


def top_pairs(
    baskets: Baskets,
    weights: Int64s | None,
    item_counts: Int64s,
    n: int,
    floor: int,
    threads: Threads,
    memory: int,
) -> Level | None:
    """Return the top `n` pairs that reach `floor`, with their ties, or None if Eclat is faster."""
    total = len(baskets) if weights is None else int(weights.sum())
    needed = np.flatnonzero(item_counts >= floor)
    items, first = needed, max(_FIRST_ITEMS, 2 * isqrt(2 * n))
    if len(needed) > 2 * first:  # A small table tells how large a one is needed.
        items = needed[np.argpartition(-item_counts[needed], first)[:first]]
    while True:
        is_dense = item_counts[items].sum(dtype=float) > _MOST_A_BASKET * total
        if is_dense or len(items) > _MOST_ITEMS or 32 * threads.count * len(items) ** 2 > memory:
            return None
        table = _count_leading(baskets, weights, items, n, threads)
        floor = max(floor, _nth(table, n))
        needed = needed[item_counts[needed] >= floor]
        if len(needed) <= len(items):
            places, counts = _reaching(table, floor)
            return Level(items[places].astype(np.int32), counts)
        items = needed


def _count_leading(
    baskets: Baskets, weights: Int64s | None, items: Int64s, n: int, threads: Threads
) -> Int64s:
    """Return a table that is exact for the top `n` pairs, and may be too low for others.

    Most of a decaying window weighs so little that it can bring few pairs to the top. Only their
    items are counted there.
    """
    weights = np.ones(len(baskets), np.int64) if weights is None else weights
    split = int(_LIGHT_SHARE * len(weights))
    if _LIGHT_ONE_IN * (light := int(weights[:split].sum())) >= int(weights.sum()):
        return _count(baskets, weights, range(len(baskets)), items, threads)
    table = _count(baskets, weights, range(split, len(baskets)), items, threads)
    least = _nth(table, n) - light
    places = np.unique(_reaching(table, least).sets) if least > 0 else np.arange(len(items))
    table[np.ix_(places, places)] += _count(baskets, weights, range(split), items[places], threads)
    return table


def _nth(table: Int64s, n: int) -> int:
    """Return the count of the last top pair, or 0 if there are too few."""
    # A pair has two cells, so the top cells are those of enough pairs.
    least = np.partition(table, -2 * n, axis=None)[-2 * n] if table.size >= 2 * n else 0
    counts = _reaching(table, max(1, int(least))).counts
    return int(np.partition(counts, -n)[-n]) if len(counts) >= n else 0


def _reaching(table: Int64s, floor: int) -> Level:
    """Return the pairs of places whose two cells together reach `floor`."""
    ones, others = np.divmod(np.flatnonzero(table >= (floor + 1) // 2), max(len(table), 1))
    here, there = table[ones, others], table[others, ones]
    is_larger_cell = (here > there) | ((here == there) & (ones < others))
    kept = is_larger_cell & (here + there >= floor)
    return Level(np.stack([ones[kept], others[kept]], axis=1), (here + there)[kept])


def _count(
    baskets: Baskets, weights: Int64s, rows: range, items: Int64s, threads: Threads
) -> Int64s:
    offsets, codes = writable(baskets.offsets, np.int64), writable(baskets.codes, np.int32)
    numbers = np.full(len(baskets.names), -1, np.int32)
    numbers[items] = np.arange(len(items))
    start, size = offsets[rows.start], offsets[rows.stop] - offsets[rows.start]
    parts = max(1, min(threads.count, size // _CODES_WORTH_A_THREAD))
    middles = np.searchsorted(offsets, start + np.arange(1, parts) * size // parts)
    bounds = [rows.start, *middles, rows.stop]

    def count_part(part: tuple[int, int]) -> Int64s:
        table = np.zeros(len(items) ** 2, np.int64)
        scratch = np.zeros((5, _BLOCK_CODES + MAX_BASKET_ITEMS + 2), np.int32)
        first, end = map(int, part)
        _add_pairs(offsets, codes, weights, first, end, numbers, len(items), table, scratch)
        return table

    table, *others = threads.map(count_part, pairwise(bounds))
    return sum(others, table).reshape(len(items), len(items))


@lean_kernel
def _add_pairs(
    offsets: Int64s,
    all_codes: Int32s,
    all_weights: Int64s,
    first: int,
    end: int,
    all_numbers: Int32s,
    width: int,
    cells: Int64s,
    scratch: Int32s,
) -> None:
    """Add each pair to one of its two cells.

    A loop over a basket mispredicts its end. So the table's items, and the baskets with two of
    them, are first picked out of a whole block with no branch.
    """
    codes, numbers, weights = pointer(all_codes), pointer(all_numbers), pointer(all_weights)
    marks, items, owners = pointer(scratch[0]), pointer(scratch[1]), pointer(scratch[2])
    starts, ends, table = pointer(scratch[3]), pointer(scratch[4]), pointer(cells)
    while first < end:
        start, owner = offsets[first], first
        while first < end and offsets[first] - start < _BLOCK_CODES:
            marks[offsets[first] - start] = first  # Those of earlier blocks are smaller.
            first += 1
        kept = 0
        for at in range(offsets[first] - start):
            owner = choose(marks[at] > owner, marks[at], owner)
            item = numbers[codes[start + at]]
            items[kept], owners[kept] = item, owner
            kept += item >= 0
        owners[kept], runs, run_start = -1, 0, 0
        for place in range(1, kept + 1):
            is_new = owners[place] != owners[place - 1]
            starts[runs], ends[runs] = run_start, place
            runs += is_new & (place - run_start > 1)
            run_start = choose(is_new, place, run_start)
        for run in range(runs):
            run_start = starts[run]
            weight = weights[owners[run_start]]
            for place in range(run_start + 1, ends[run]):
                row, other = items[place] * width, run_start
                while other < place:
                    table[row + items[other]] += weight
                    other = opaque(other + 1)
