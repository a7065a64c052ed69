"""Each way to take one item out of a set, as rows of a table that lists its sets' subsets."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fim_core.errors import InputError
from fim_core.itemsets.index import EMPTY, HALF, SetIndex, in_parts
from fim_core.native.arrays import Int32s, Int64s, kernel, writable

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


def split(index: SetIndex, rows: NDArray[Any]) -> Splits:
    """Return each way to take one item out of each of these rows that has several."""
    if index.has_repeats:
        raise InputError("rules cannot be made from a table that lists a set twice")
    rows = writable(rows, np.int64)
    total = _count_splits(index.sizes, rows)
    padded = np.empty((3, total + 4), np.int32)
    _list_splits(index, rows, padded[0], padded[2])
    splits = Splits(*padded[:, :total])
    in_parts(total, lambda at: _find_antecedents(index, splits.part(at)))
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


@kernel
def _count_splits(sizes: Int32s, rows: Int64s) -> int:
    total = 0
    for row in rows:
        size = sizes[np.uint64(row)]
        total += size * (size > 1)
    return total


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
            slot = wanted & mask
            while slots[slot] != EMPTY and slots[slot] >> HALF != wanted >> HALF:
                slot = (slot + np.uint64(1)) & mask
            antecedents[rule] = np.int32(slots[slot])
