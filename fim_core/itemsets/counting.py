"""Counts given sets in baskets, with a bitmap of baskets for each item."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fim_core.baskets import ragged
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.names import codes_among
from fim_core.itemsets.counted import CountedSets
from fim_core.native.arrays import Floats, Int32s, Int64s, kernel, writable
from fim_core.native.intrinsics import lowest_bit

# The bitmaps of so many words' baskets at a time stay in the cache.
_MOST_WORDS = 16
_MOST_VALUE_CELLS = 1 << 23


class Sums(NamedTuple):
    """For each set, over the baskets that hold it."""

    count: NDArray[Any]  # type: ignore[assignment]
    value: Floats
    """The money paid for its items, times each basket's weight."""


class _Lines(NamedTuple):
    offsets: Int64s
    codes: Int32s
    weights: Floats
    values: Floats
    """Empty if they are unknown."""
    slots: Int32s
    """Each code's row among the bitmaps, or -1."""


def sum_sets(sets: CountedSets, chunks: Iterable[Baskets]) -> Sums:
    """Without weights, counts are whole. Summing values takes longer, so drop any not wanted."""
    offsets, codes = ragged.gather(sets.starts, sets.sizes, sets.codes)
    codes, names = ragged.drop_unused(codes, sets.names)
    sums, is_whole = Sums(np.zeros(len(sets)), np.zeros(len(sets))), True
    for baskets in chunks:
        is_whole &= baskets.weights is None
        words, cells = _MOST_WORDS, np.empty((0, 0))
        if baskets.values is not None:
            words = max(1, min(words, _MOST_VALUE_CELLS // (64 * len(names) + 1)))
            cells = np.empty((len(names), 64 * words))
        bitmaps = np.zeros((len(names), words), np.uint64)
        lines = _Lines(
            writable(baskets.offsets, np.int64),
            writable(baskets.codes, np.int32),
            writable(baskets.weights_or_ones, np.float64),
            np.nan_to_num([] if baskets.values is None else baskets.values),
            codes_among(baskets.names, names),
        )
        _add_sums(lines, offsets, codes, bitmaps, cells, *sums)
    # Sums of prices would otherwise end in such digits as 0.30000000000000004.
    return Sums(sums.count.astype(np.int64) if is_whole else sums.count, sums.value.round(6))


@kernel
def _add_sums(
    lines: _Lines,
    set_offsets: Int64s,
    set_slots: Int32s,
    bitmaps: NDArray[np.uint64],
    cells: Floats,
    counts: Floats,
    worth: Floats,
) -> None:
    offsets, codes, weights, values, slots = lines
    words = bitmaps.shape[1]
    present, common = np.empty(words, np.uint64), np.empty(words, np.uint64)
    for first in range(0, len(weights), 64 * words):
        bitmaps[:] = 0
        present[:] = 0
        for row in range(min(64 * words, len(weights) - first)):
            bit = np.uint64(1) << np.uint64(row & 63)
            present[row >> 6] |= bit
            for at in range(offsets[first + row], offsets[first + row + 1]):
                slot = slots[np.uint32(codes[np.uint64(at)])]
                if slot >= 0:
                    bitmaps[slot, row >> 6] |= bit
                    if len(values):
                        cells[slot, row] = values[at] * weights[first + row]
        for number in range(len(counts)):
            start, end = set_offsets[number], set_offsets[number + 1]
            for word in range(words):
                common[word] = present[word]
            for at in range(start, end):
                bitmap = bitmaps[np.uint32(set_slots[at])]
                for word in range(words):
                    common[word] &= bitmap[word]
            count = 0.0
            for word in range(words):
                bits = np.int64(common[word])
                while bits:
                    hit = 64 * word + lowest_bit(bits)
                    count += weights[np.uint64(first + hit)]
                    if len(values):
                        for at in range(start, end):
                            worth[number] += cells[set_slots[at], hit]
                    bits &= bits - 1
            counts[number] += count
