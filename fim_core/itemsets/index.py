"""The hash index of a table of sets: it finds a row by its items."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fim_core.native.arrays import Bools, Int32s, Int64s, UInt64s, kernel, writable
from fim_core.native.threads import Threads

_THREADS = Threads()
_SEEDS = 4
_ROWS_A_TASK = 1 << 16
HALF = np.uint64(32)
EMPTY = np.uint64(0xFFFF_FFFF)  # Its row reads as -1.


class SetIndex(NamedTuple):
    """A table's rows by hash. A set's hash is the sum of its items', so no row needs sorting.

    The seed is chosen so that no two possible subsets in one probe sequence share the upper half of
    their hash. So `split` finds a listed subset without comparing items.
    """

    starts: Int64s
    sizes: Int32s
    codes: Int32s
    item_hashes: UInt64s
    item_rows: Int32s
    """By code: the row of the item on its own, or -1."""
    hashes: UInt64s
    slots: UInt64s
    """Open addressing: half a hash, then a row."""
    has_repeats: bool
    """Whether a set is listed twice, which `split` cannot tell from a clash of hashes."""


def in_parts(length: int, work: Callable[[slice], object]) -> None:
    """Call `work` on slices that cover `length` rows, on all cores if there are many."""
    if length <= _ROWS_A_TASK:
        work(slice(None))
    else:
        _THREADS.map(work, (slice(at, at + _ROWS_A_TASK) for at in range(0, length, _ROWS_A_TASK)))


def index_subsets(starts: Int64s, sizes: Int32s, codes: Int32s, items: int) -> SetIndex:
    """Index the rows that may be another's subset: all but the largest. Codes are below `items`."""
    runs = writable(starts, np.int64), writable(sizes, np.int32), writable(codes, np.int32)
    for seed in range(_SEEDS):
        item_hashes = random_hashes(items, seed)
        item_rows = np.full(items, -1, np.int32)
        slots = np.full(1 << (2 * len(starts)).bit_length(), EMPTY)
        index = SetIndex(*runs, item_hashes, item_rows, _hashes(*runs, item_hashes), slots, False)
        if _insert(index, int(sizes.max(initial=0)), False):
            return index
    return index._replace(has_repeats=True)


def with_largest(index: SetIndex) -> SetIndex:
    """Add the rows that `index_subsets` left out."""
    index = index._replace(slots=index.slots.copy())
    _insert(index, int(index.sizes.max(initial=0)), True)
    return index


def find_rows(index: SetIndex, offsets: Int64s, codes: Int32s) -> Int32s:
    """Return the row that holds exactly each run of distinct codes, or -1. No row holds code -1."""
    rows = np.empty(len(offsets) - 1, np.int32)
    _find_rows(index, offsets, codes, rows)
    return rows


def find_row(index: SetIndex, codes: Sequence[int]) -> int:
    """Return the row that holds exactly these distinct codes, or -1."""
    return int(find_rows(index, np.array([0, len(codes)]), np.array(codes, np.int32))[0])


def lists_a_set_twice(starts: Int64s, sizes: Int32s, codes: Int32s, items: int) -> bool:
    """Tell whether two rows have the same hash under every seed. It costs less than an index."""
    hashes = (_hashes(starts, sizes, codes, random_hashes(items, seed)) for seed in range(_SEEDS))
    return all(not np.diff(np.sort(each)).all() for each in hashes)


def _hashes(starts: Int64s, sizes: Int32s, codes: Int32s, item_hashes: UInt64s) -> UInt64s:
    hashes = np.empty(len(starts), np.uint64)
    in_parts(len(starts), lambda at: _hash(starts[at], sizes[at], codes, item_hashes, hashes[at]))
    return hashes


def random_hashes(items: int, seed: int) -> UInt64s:
    """Return 64 random bits for each item. An item keeps its own when there are more items."""
    return np.random.default_rng(seed).integers(0, 2**64, items, np.uint64)


@kernel
def _hash(
    starts: Int64s, sizes: Int32s, codes: Int32s, item_hashes: UInt64s, hashes: UInt64s
) -> None:
    for row in range(len(starts)):
        hashed = np.uint64(0)
        for at in range(starts[row], starts[row] + sizes[row]):
            hashed += item_hashes[np.uint32(codes[np.uint64(at)])]
        hashes[row] = hashed


@kernel
def _insert(index: SetIndex, largest: int, is_largest: bool) -> bool:
    """Add the largest rows or else the others, and tell whether no half-hash collided."""
    starts, sizes, codes, _, item_rows, hashes, slots, _ = index
    mask, all_differ = np.uint64(len(slots) - 1), True
    for row in range(len(starts)):
        if sizes[row] == 1:
            item_rows[codes[starts[row]]] = row
        if (sizes[row] == largest) == is_largest:
            slot, half = hashes[row] & mask, hashes[row] >> HALF
            while slots[slot] != EMPTY:
                all_differ &= slots[slot] >> HALF != half
                slot = (slot + np.uint64(1)) & mask
            slots[slot] = half << HALF | np.uint64(row)
    return all_differ


@kernel
def look_up(index: SetIndex, hashed: np.uint64, size: int, is_wanted: Bools) -> int:
    """Return the row of the `size` items that are wanted, whose hash is given, or -1."""
    starts, sizes, codes, _, _, _, slots, _ = index
    mask = np.uint64(len(slots) - 1)
    slot = hashed & mask
    while slots[slot] != EMPTY:
        row = np.int32(slots[slot])
        if slots[slot] >> HALF == hashed >> HALF and sizes[row] == size:
            same = 0
            while same < size and is_wanted[codes[starts[row] + same]]:
                same += 1
            if same == size:
                return int(row)
        slot = (slot + np.uint64(1)) & mask
    return -1


@kernel
def _find_rows(index: SetIndex, offsets: Int64s, codes: Int32s, rows: Int32s) -> None:
    is_wanted = np.zeros(len(index.item_hashes), np.bool_)
    for run in range(len(rows)):
        start, end, hashed = offsets[run], offsets[run + 1], np.uint64(0)
        for at in range(start, end):
            if codes[at] >= 0:
                is_wanted[codes[at]] = True
                hashed += index.item_hashes[codes[at]]
        rows[run] = look_up(index, hashed, end - start, is_wanted)
        for at in range(start, end):
            if codes[at] >= 0:
                is_wanted[codes[at]] = False
