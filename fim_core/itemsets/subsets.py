"""Which rows of a table lie inside which, whatever rows it lacks."""

import numpy as np

from fim_core.baskets import ragged
from fim_core.itemsets.index import SetIndex, look_up
from fim_core.native.arrays import Bools, Floats, Int32s, Int64s, UInt64s, kernel, writable


def find_parents(index: SetIndex) -> tuple[SetIndex, Int32s]:
    """Lay the rows end to end, each ascending. For each code, find the row without it, or -1."""
    offsets, codes = ragged.gather(index.starts, index.sizes, index.codes)
    ragged.sort_runs(offsets, codes)
    index, parents = index._replace(starts=offsets[:-1], codes=codes), np.empty_like(codes)
    _find_parents(index, parents)
    return index, parents


def highest_above(index: SetIndex, values: Floats) -> Floats:
    """For each row, return the highest value among its proper supersets in the table, or -inf.

    Values flow down from each set to its parents. That reaches every subset in a table of frequent
    sets; where a filter has left gaps, the subsets beyond them are searched for.
    """
    highest = np.full(len(values), -np.inf)
    if not len(values):
        return highest
    index, parents = find_parents(index)
    sizes = index.sizes
    missing = np.add.reduceat(parents < 0, index.starts, dtype=np.int32)
    has_gap = (missing >= 2) & (sizes >= sizes.min() + 2)
    prefixes = np.zeros(1 << (2 * len(parents)).bit_length() if has_gap.any() else 1, np.uint64)
    if has_gap.any():
        _insert_prefixes(index, prefixes)
    largest_first = np.argsort(-sizes.astype(np.int16), kind="stable")
    _pass_down(
        index, parents, prefixes, has_gap, largest_first, writable(values, np.float64), highest
    )
    return highest


@kernel
def _find_parents(index: SetIndex, parents: Int32s) -> None:
    starts, sizes, codes, item_hashes, _, hashes, _, _ = index
    is_kept = np.zeros(len(item_hashes), np.bool_)
    for row in range(len(starts)):
        start, size = starts[row], sizes[row]
        for at in range(start, start + size):
            is_kept[codes[at]] = True
        for at in range(start, start + size):
            is_kept[codes[at]] = False
            parents[at] = look_up(index, hashes[row] - item_hashes[codes[at]], size - 1, is_kept)
            is_kept[codes[at]] = True
        for at in range(start, start + size):
            is_kept[codes[at]] = False


@kernel
def _prefix_slot(prefixes: UInt64s, hashed: np.uint64) -> int:
    """Return the slot that holds `hashed`, or else the empty one where it belongs."""
    slot = np.int64(hashed >> np.uint64(1)) & (len(prefixes) - 1)
    while prefixes[slot] != 0 and prefixes[slot] != hashed | np.uint64(1):
        slot = (slot + 1) & (len(prefixes) - 1)
    return int(slot)


@kernel
def _insert_prefixes(index: SetIndex, prefixes: UInt64s) -> None:
    for row, start in enumerate(index.starts):
        hashed = np.uint64(0)
        for at in range(start, start + index.sizes[row]):
            hashed += index.item_hashes[index.codes[at]]
            prefixes[_prefix_slot(prefixes, hashed)] = hashed | np.uint64(1)


@kernel
def _pass_down(
    index: SetIndex,
    parents: Int32s,
    prefixes: UInt64s,
    has_gap: Bools,
    largest_first: Int64s,
    values: Floats,
    highest: Floats,
) -> None:
    starts, sizes, codes, item_hashes = index.starts, index.sizes, index.codes, index.item_hashes
    is_chosen = np.zeros(len(item_hashes), np.bool_)
    chosen_at = np.empty(len(codes), np.int64)
    for row in largest_first:
        start, end = starts[row], starts[row] + sizes[row]
        value = max(values[row], highest[row])
        for at in range(start, end):
            if parents[at] >= 0:
                highest[parents[at]] = max(highest[parents[at]], value)
        if not has_gap[row]:
            continue
        # Depth first through the subsets that begin some row. One that lacks an item whose parent
        # is listed lies inside that parent, and gets the value from there.
        size, at, hashed = 0, start, np.uint64(0)
        while True:
            if at < end:
                longer = hashed + item_hashes[codes[at]]
                if prefixes[_prefix_slot(prefixes, longer)] != 0:
                    is_chosen[codes[at]], chosen_at[size], hashed = True, at, longer
                    size += 1
                    at += 1
                    subset = look_up(index, hashed, size, is_chosen)
                    if subset >= 0 and subset != row:
                        highest[subset] = max(highest[subset], value)
                    continue
            elif size == 0:
                break
            else:
                size -= 1
                at = chosen_at[size]
                is_chosen[codes[at]] = False
                hashed -= item_hashes[codes[at]]
            at = at + 1 if parents[at] < 0 else end
