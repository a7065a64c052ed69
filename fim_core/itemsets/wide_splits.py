"""Each way to take several items out of a set, as rows of a table that lists its sets' subsets."""

from math import comb
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fim_core.itemsets.index import EMPTY, HALF, SetIndex
from fim_core.itemsets.splits import Splits, split
from fim_core.native.arrays import Int64s, UInt64s, kernel, writable


def count_splits(sizes: NDArray[Any], most_taken: int) -> int:
    """Return in how many ways up to so many items, but not all, can be taken out of these sets."""
    if most_taken == 1:
        return int(sizes.sum()) - int(np.count_nonzero(sizes == 1))
    return sum(
        sets * comb(size, taken)
        for size, sets in enumerate(np.bincount(sizes).tolist())
        for taken in range(1, min(size - 1, most_taken) + 1 if sets else 0)
    )


def split_up_to(index: SetIndex, rows: NDArray[Any], most_taken: int) -> Splits:
    """Like `split`, with consequents of up to `most_taken` items."""
    narrow = split(index, rows)
    if most_taken == 1:
        return narrow
    sizes, first = index.sizes.take(rows), len(narrow.sets)
    found = np.empty((3, count_splits(sizes, most_taken)), np.int32)
    found[:, :first] = narrow
    most_taken = min(most_taken, int(sizes.max(initial=1)))
    _list_wide(index, writable(rows, np.int64), most_taken, Splits(*found[:, first:]))
    return Splits(*found)


@kernel
def row_of_subset(slots: UInt64s, hashed: np.uint64) -> int:
    """Return the row with this hash, or -1. It must be a proper subset of a listed set."""
    mask = np.uint64(len(slots) - 1)
    slot = hashed & mask
    while slots[slot] != EMPTY and slots[slot] >> HALF != hashed >> HALF:
        slot = (slot + np.uint64(1)) & mask
    return int(np.int32(slots[slot]))


@kernel
def _list_wide(index: SetIndex, rows: Int64s, most_taken: int, splits: Splits) -> None:
    starts, sizes, codes, item_hashes, _, hashes, slots, _ = index
    sets, antecedents, consequents = splits
    places = np.empty(most_taken, np.int64)
    rule = 0
    for row in rows:
        start, size = starts[row], sizes[row]
        for taken in range(2, min(size - 1, most_taken) + 1):
            for at in range(taken):
                places[at] = at
            while True:
                right = np.uint64(0)
                for at in range(taken):
                    right += item_hashes[codes[start + places[at]]]
                sets[rule] = row
                antecedents[rule] = row_of_subset(slots, hashes[row] - right)
                consequents[rule] = row_of_subset(slots, right)
                rule += 1
                # The next combination moves the last place that has room, and resets those after.
                moved = taken - 1
                while moved >= 0 and places[moved] == size - taken + moved:
                    moved -= 1
                if moved < 0:
                    break
                places[moved] += 1
                for at in range(moved + 1, taken):
                    places[at] = places[at - 1] + 1
