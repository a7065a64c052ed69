"""Baskets to the rows that Eclat's search starts from, which `search.py` describes."""

import numpy as np
from numpy import uint64

from fim_core.native.arrays import Int32s, Int64s
from fim_core.native.intrinsics import LANES, count_bits, lanes_below, lean_kernel, lowest_bit
from fim_core.native.pointers import pointer

_MIXER = uint64(0x9E3779B97F4A7C15)


@lean_kernel
def count_items(offsets: Int64s, codes: Int32s, weights: Int64s, counts: Int64s) -> None:
    """Add up each item's weight. Without `weights`, a basket weighs 1."""
    if not len(weights):
        for at in range(offsets[0], offsets[-1]):
            counts[np.uint32(codes[uint64(at)])] += 1
    for basket in range(len(weights)):
        for at in range(offsets[basket], offsets[basket + 1]):
            counts[np.uint32(codes[uint64(at)])] += weights[basket]


@lean_kernel
def write_rows(
    offsets: Int64s,
    codes: Int32s,
    numbers: Int32s,
    first_head: int,
    weights: Int64s,
    cells: Int32s,
    recent: Int64s,
    last_seen: Int32s,
) -> tuple[int, int]:
    """Write the baskets that hold a pair of numbered items. Return the cells and the longest row.

    A row that equals one in the hash table `recent` only adds its weight to that one. The table
    keeps half of a row's hash, and where its items begin; a row may take either of two slots.
    """
    stop = longest = 0
    for basket in range(len(offsets) - 1):
        end, hashed = stop + 1, uint64(0)
        for at in range(offsets[basket], offsets[basket + 1]):
            item = numbers[np.uint32(codes[uint64(at)])]
            cells[uint64(end)] = item
            end += item >= 0
            mixed = uint64(item + 1) * _MIXER
            hashed += mixed ^ (mixed >> uint64(29))
        size = end - stop - 1
        if size < 2 or not weights[basket]:
            continue
        cells[stop] = first_head + basket
        hashed *= _MIXER
        slot, check = (hashed >> uint64(40)) & uint64(len(recent) - 1), np.int64(hashed) << 32
        slot ^= uint64(recent[slot] != 0 and not 0 < recent[slot] ^ check <= stop)
        twin = recent[slot] ^ check
        if 0 < twin <= stop:
            for at in range(stop + 1, end):
                last_seen[np.uint32(cells[uint64(at)])] = basket
            at = twin
            while cells[at] < len(last_seen) and last_seen[np.uint32(cells[at])] == basket:
                at += 1
            if at - twin == size and cells[at] >= len(last_seen):
                weights[cells[twin - 1] - first_head] += weights[basket]
                continue
        recent[slot] = check | stop + 1
        stop, longest = end, max(longest, size)
    return stop, longest


@lean_kernel
def sort_rows(rows: Int32s, stop: int, items: int, scratch: Int32s) -> None:
    """Put each item at the place given by the number of smaller ones, which needs no branches.

    That is quadratic, as is counting the row's pairs. The rows end at `stop`, with a head. Both
    they and the longest row in `scratch` have `LANES` cells to spare.
    """
    cells, row = pointer(rows), pointer(scratch)
    start = 1
    while start < stop:
        size = whole = 0
        while size == whole:
            for lane in range(LANES):
                row[whole + lane] = cells[start + whole + lane]
            size += lowest_bit(~lanes_below(cells, start + whole, items))
            whole += LANES
        whole -= LANES
        tail = ~(-1 << (size - whole))
        for at in range(size):
            smaller, block = count_bits(lanes_below(row, whole, row[at]) & tail), 0
            while block < whole:
                smaller += count_bits(lanes_below(row, block, row[at]))
                block += LANES
            cells[start + smaller] = row[at]
        start += size + 1
