"""Each way to take items out of a set, as rows of a table that lists its sets' subsets."""

from __future__ import annotations

from math import comb
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fim_core.errors import InputError
from fim_core.itemsets.index import EMPTY, HALF, SetIndex, in_parts
from fim_core.native.arrays import Int32s, Int64s, UInt64s, kernel, writable
from fim_core.native.intrinsics import inlined

_TAKEN = -2


class Splits(NamedTuple):
    """For each rule, the rows of its set and of its two sides. One is -1 if a side is missing."""

    sets: Int32s
    antecedents: Int32s
    consequents: Int32s

    def take(self, rules: NDArray[Any]) -> Splits:
        return Splits(*(rows.take(rules) for rows in self))

    def part(self, rules: slice) -> Splits:
        return Splits(*(rows[rules] for rows in self))


def count_splits(sizes: NDArray[Any], most_taken: int) -> int:
    """Return in how many ways up to so many items, but not all, can be taken out of these sets."""
    if most_taken == 1:
        return int(sizes.sum()) - int(np.count_nonzero(sizes == 1))
    return sum(
        sets * comb(size, taken)
        for size, sets in enumerate(np.bincount(sizes).tolist())
        if sets
        for taken in range(1, min(size - 1, most_taken) + 1)
    )


def split(index: SetIndex, rows: NDArray[Any], most_taken: int = 1) -> Splits:
    """Return each way to take up to `most_taken` items, but not all, out of each of these rows."""
    if index.has_repeats:
        raise InputError("rules cannot be made from a table that lists a set twice")
    rows = writable(rows, np.int64)
    sizes = index.sizes.take(rows)
    of_one, total = count_splits(sizes, 1), count_splits(sizes, most_taken)
    padded = np.empty((3, total + 4), np.int32)
    _list_splits(index, rows, padded[0], padded[2])
    splits = Splits(*padded[:, :total])
    narrow, wide = splits.part(slice(of_one)), splits.part(slice(of_one, total))
    in_parts(of_one, lambda at: _find_antecedents(index, narrow.part(at)))
    if total > of_one:
        _list_wide(index, rows, min(most_taken, int(sizes.max())), wide)
    return splits


def with_subsets(index: SetIndex, rows: NDArray[Any]) -> Int64s:
    """Return these rows and the rows of all their subsets, ascending."""
    reached = np.zeros(len(index.sizes), np.bool_)
    reached[rows] = True
    frontier = np.flatnonzero(reached)
    while len(frontier):
        parents = split(index, frontier).antecedents
        before = reached.copy()
        reached[parents[parents >= 0]] = True
        frontier = np.flatnonzero(reached ^ before)
    return np.flatnonzero(reached)


def distinct_rows(rows: Int32s, table_rows: int) -> tuple[Int64s, Int32s]:
    """Return the distinct rows, and each row's place among them."""
    is_used = np.zeros(table_rows, np.bool_)
    is_used[rows] = True
    distinct = np.flatnonzero(is_used)
    places = np.empty(table_rows, np.int32)
    places[distinct] = np.arange(len(distinct), dtype=np.int32)
    return distinct, places.take(rows)


@kernel
def _list_splits(index: SetIndex, rows: Int64s, sets: Int32s, consequents: Int32s) -> None:
    starts, sizes, codes, item_rows = index.starts, index.sizes, index.codes, index.item_rows
    rule = 0
    for row in rows:
        start, last = starts[np.uint64(row)], sizes[np.uint64(row)] - 1
        for at in range(4):  # What is written past a small set, the next one overwrites.
            item_row = item_rows[np.uint32(codes[np.uint64(start + min(at, last))])]
            sets[np.uint64(rule + at)], consequents[np.uint64(rule + at)] = row, item_row
        for at in range(4, last + 1):
            sets[rule + at], consequents[rule + at] = row, item_rows[codes[start + at]]
        rule += (last + 1) * (last > 0)


@kernel
def _find_antecedents(index: SetIndex, splits: Splits) -> None:
    hashes, slots = index.hashes, index.slots
    sets, antecedents, consequents = splits
    mask = np.uint64(len(slots) - 1)
    # One of the first two slots is nearly always right, and without a branch cache misses overlap.
    for rule in range(len(sets)):
        wanted = hashes[np.uint32(sets[rule])] - hashes[np.uint32(max(consequents[rule], 0))]
        first, second = slots[wanted & mask], slots[(wanted + np.uint64(1)) & mask]
        row = np.int32(second) if second >> HALF == wanted >> HALF else _TAKEN
        antecedents[rule] = np.int32(first) if first >> HALF == wanted >> HALF else row
    for rule in range(len(sets)):
        if antecedents[rule] == _TAKEN:
            wanted = hashes[np.uint32(sets[rule])] - hashes[np.uint32(max(consequents[rule], 0))]
            antecedents[rule] = row_of_subset(slots, wanted)


@inlined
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
