"""Counts given sets in baskets."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fim_core.baskets.baskets import Baskets
from fim_core.itemsets.bitmaps import Scan, Scanner, fill, intersect
from fim_core.itemsets.counted import CountedSets
from fim_core.native.arrays import Floats, Int64s
from fim_core.native.intrinsics import count_bits, lean_kernel, lowest_bit


class Sums(NamedTuple):
    """For each set, over the baskets that hold it."""

    count: NDArray[Any]  # type: ignore[assignment]
    value: Floats
    """The money paid for its items, times each basket's weight."""


def sum_sets(sets: CountedSets, chunks: Iterable[Baskets]) -> Sums:
    """Without weights, counts are whole. Summing values takes longer, so drop any not wanted."""
    sums, is_whole = Sums(np.zeros(len(sets)), np.zeros(len(sets))), True
    scanner = Scanner(sets)
    for baskets in chunks:
        is_whole &= baskets.weights is None
        scan, rows = scanner.of(baskets), np.arange(len(baskets))
        add_counts(scan, rows, baskets.weights is None, sums.count)
        if baskets.values is not None:
            cells = np.empty((len(scan.bitmaps), 64 * len(scan.common)))
            _add_values(scan, rows, np.nan_to_num(baskets.values), cells, sums.value)
    # Sums of prices would otherwise end in such digits as 0.30000000000000004.
    return Sums(sums.count.astype(np.int64) if is_whole else sums.count, sums.value.round(6))


@lean_kernel
def add_counts(scan: Scan, rows: Int64s, all_weigh_one: bool, counts: Floats) -> None:
    """Add the weight of those of these baskets that hold each set."""
    step = 64 * len(scan.common)
    for first in range(0, len(rows), step):
        block = rows[first : first + step]
        fill(scan, block)
        for number in range(len(counts)):
            if not intersect(scan, number):
                continue
            hits, weight = 0, 0.0
            for word, bits in enumerate(scan.common):
                if all_weigh_one:
                    hits += count_bits(bits)
                    continue
                while bits:
                    weight += scan.weights[block[64 * word + lowest_bit(bits)]]
                    bits &= bits - 1
            counts[number] += hits + weight


@lean_kernel
def _add_values(scan: Scan, rows: Int64s, values: Floats, cells: Floats, sums: Floats) -> None:
    step = 64 * len(scan.common)
    for first in range(0, len(rows), step):
        block = rows[first : first + step]
        fill(scan, block)
        for place, row in enumerate(block):
            for at in range(scan.offsets[row], scan.offsets[row + 1]):
                cells[scan.slots[scan.codes[at]], place] = values[at] * scan.weights[row]
        for number in range(len(sums)):
            if not intersect(scan, number):
                continue
            slots = scan.set_slots[scan.set_offsets[number] : scan.set_offsets[number + 1]]
            for word, bits in enumerate(scan.common):
                while bits:
                    for slot in slots:
                        sums[number] += cells[slot, 64 * word + lowest_bit(bits)]
                    bits &= bits - 1
