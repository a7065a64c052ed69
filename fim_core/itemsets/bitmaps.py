"""Finds the baskets that hold each of some sets, a block at a time, with a bitmap an item."""

from typing import NamedTuple

import numpy as np

from fim_core.baskets import ragged
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.names import codes_among
from fim_core.itemsets.counted import CountedSets
from fim_core.native.arrays import Floats, Int32s, Int64s, writable
from fim_core.native.intrinsics import inlined, int64, prefetch
from fim_core.native.pointers import pointer

# The bitmaps of so many words' baskets at a time stay in the cache.
_MOST_WORDS = 16
_MOST_VALUE_CELLS = 1 << 23
_AHEAD = 8


class Scan(NamedTuple):
    """Baskets, and the sets to look for in them."""

    offsets: Int64s
    codes: Int32s
    weights: Floats
    slots: Int32s
    """Each code's row among the bitmaps. Those that no set has share the last."""
    set_offsets: Int64s
    set_slots: Int32s
    bitmaps: Int64s
    """The last row has all of the block's baskets."""
    common: Int64s
    """The block's baskets that hold one set."""


class Scanner:
    """Prepares some sets once, for any number of chunks."""

    def __init__(self, sets: CountedSets) -> None:
        self._set_offsets, codes = ragged.gather(sets.starts, sets.sizes, sets.codes)
        self._set_slots, self._items = ragged.drop_unused(codes, sets.names)
        self._last: tuple[Baskets, Scan] | None = None

    def of(self, baskets: Baskets) -> Scan:
        if self._last and self._last[0] is baskets:
            return self._last[1]
        if self._last and self._last[0].names is baskets.names:
            slots = self._last[1].slots
        else:
            slots = codes_among(baskets.names, self._items)
            slots = np.where(slots < 0, len(self._items), slots).astype(np.int32)
        words, items = _MOST_WORDS, len(self._items)
        if baskets.values is not None:
            words = max(1, min(words, _MOST_VALUE_CELLS // (64 * items + 1)))
        scan = Scan(
            writable(baskets.offsets, np.int64),
            writable(baskets.codes, np.int32),
            writable(baskets.weights_or_ones, np.float64),
            slots,
            self._set_offsets,
            self._set_slots,
            bitmaps=np.empty((items + 1, words), np.int64),
            common=np.empty(words, np.int64),
        )
        self._last = baskets, scan
        return scan


@inlined
def fill(scan: Scan, rows: Int64s) -> None:
    """Make the bitmaps of a block. Bit `i` is the basket `rows[i]`."""
    scan.bitmaps[:] = 0
    words, cells, everything = len(scan.common), pointer(scan.bitmaps), len(scan.bitmaps) - 1
    offsets, codes, slots = pointer(scan.offsets), pointer(scan.codes), pointer(scan.slots)
    for place, row in enumerate(rows):
        prefetch(codes, offsets[rows[min(place + _AHEAD, len(rows) - 1)]])
        word, bit = place >> 6, int64(1) << (place & 63)
        cells[everything * words + word] |= bit
        for at in range(offsets[row], offsets[row + 1]):
            cells[slots[codes[at]] * words + word] |= bit


@inlined
def intersect(scan: Scan, number: int) -> bool:
    """Fill `common` for this set, unless it is plain that no basket holds it, and tell which."""
    words, cells, common = len(scan.common), pointer(scan.bitmaps), pointer(scan.common)
    start, end = pointer(scan.set_offsets)[number], pointer(scan.set_offsets)[number + 1]
    slots, everything, found = pointer(scan.set_slots), len(scan.bitmaps) - 1, 0
    first = words * (int64(slots[start]) if start < end else everything)
    last = words * (int64(slots[end - 1]) if start < end else everything)
    for word in range(words):
        found |= cells[first + word] & cells[last + word]
    if not found:  # As for most sets, in most blocks.
        return False
    for word in range(words):
        common[word] = cells[first + word] & cells[last + word]
    for at in range(start + 1, end - 1):
        middle = words * slots[at]
        for word in range(words):
            common[word] &= cells[middle + word]
    return True
