"""Counts given sets in weighted baskets, with a bitmap of baskets for each item."""

import numpy as np

from fim_core.data import columns
from fim_core.data.baskets import Baskets, codes_among
from fim_core.native.arrays import Bools, Floats, Int32s, Int64s, kernel, writable
from fim_core.native.intrinsics import lowest_bit
from fim_core.sets.counted import CountedSets

# The bitmaps of so many words' baskets at a time stay in the cache.
_WORDS = 16


def weigh_sets(sets: CountedSets, baskets: Baskets, weights: Floats) -> Floats:
    """Return the weight of the baskets that hold each set."""
    offsets, codes = columns.gather(sets.starts, sets.sizes, sets.codes)
    codes, names = columns.drop_unused(codes, sets.names)
    bitmaps, counts = np.zeros((len(names), _WORDS), np.uint64), np.zeros(len(sets))
    runs = writable(baskets.offsets, np.int64), writable(baskets.codes, np.int32)
    slots = codes_among(baskets.names, names)
    _weigh_sets(*runs, writable(weights, np.float64), slots, offsets, codes, bitmaps, counts)
    return counts


def holds_all(baskets: Baskets, codes: list[int]) -> Bools:
    """Tell which baskets hold each of these distinct codes. None holds -1."""
    is_wanted, holds = np.zeros(len(baskets.names) + 1, np.int8), np.empty(len(baskets), np.bool_)
    is_wanted[codes] = 1
    runs = writable(baskets.offsets, np.int64), writable(baskets.codes, np.int32)
    _holds_all(*runs, is_wanted, len(codes), holds)
    return holds


@kernel
def _holds_all(
    offsets: Int64s, codes: Int32s, is_wanted: np.ndarray, wanted: int, holds: Bools
) -> None:
    for basket in range(len(holds)):
        found = 0
        for at in range(offsets[basket], offsets[basket + 1]):
            found += is_wanted[np.uint32(codes[np.uint64(at)])]
        holds[basket] = found == wanted


@kernel
def _weigh_sets(
    offsets: Int64s,
    codes: Int32s,
    weights: Floats,
    slots: Int32s,
    set_offsets: Int64s,
    set_slots: Int32s,
    bitmaps: np.ndarray,
    counts: Floats,
) -> None:
    common = np.empty(_WORDS, np.uint64)
    for first in range(0, len(weights), 64 * _WORDS):
        bitmaps[:] = 0
        for row in range(min(64 * _WORDS, len(weights) - first)):
            for at in range(offsets[first + row], offsets[first + row + 1]):
                slot = slots[np.uint32(codes[np.uint64(at)])]
                if slot >= 0:
                    bitmaps[slot, row >> 6] |= np.uint64(1) << np.uint64(row & 63)
        for number in range(len(counts)):
            for word in range(_WORDS):
                common[word] = ~np.uint64(0)
            for at in range(set_offsets[number], set_offsets[number + 1]):
                bitmap = bitmaps[np.uint32(set_slots[at])]
                for word in range(_WORDS):
                    common[word] &= bitmap[word]
            count = 0.0
            for word in range(_WORDS):
                bits = np.int64(common[word])
                while bits:
                    count += weights[np.uint64(first + 64 * word + lowest_bit(bits))]
                    bits &= bits - 1
            counts[number] += count
