"""Finding sets in a table by their items: a hash index, and which rows lie inside which."""

from typing import NamedTuple

import numpy as np

from fim_core.data import columns
from fim_core.native.arrays import Bools, Floats, Int32s, Int64s, UInt64s, kernel, writable


class SetIndex(NamedTuple):
    """Row `i` is `codes[offsets[i]:offsets[i + 1]]`, ascending.

    A set's hash is the sum of its items' hashes, so leaving out an item is one subtraction.
    """

    offsets: Int64s
    codes: Int32s
    hashes: UInt64s
    slots: Int32s
    """Open addressing: a row, or -1."""


def build_index(starts: Int64s, sizes: Int32s, codes: Int32s) -> SetIndex:
    offsets, codes = columns.gather(starts, sizes, codes)
    columns.sort_runs(offsets, codes)
    slots = np.full(_table_size(len(starts)), -1, np.int32)
    index = SetIndex(offsets, codes, np.empty(len(starts), np.uint64), slots)
    _insert_rows(index)
    return index


def find_row(index: SetIndex, codes: list[int]) -> int:
    """Return the row that holds exactly these distinct codes, or -1."""
    return int(_find_row(index, np.array(sorted(codes), np.int32)))


def find_rows(index: SetIndex, wanted: SetIndex) -> Int32s:
    """Return the row in `index` of each row of `wanted`, whose codes mean the same, or -1."""
    rows = np.empty(len(wanted.hashes), np.int32)
    _find_rows(index, wanted, rows)
    return rows


def find_parents(index: SetIndex) -> Int32s:
    """For each entry of `index.codes`, return the row of its set without that item, or -1."""
    parents = np.empty(len(index.codes), np.int32)
    _find_parents(index, parents)
    return parents


def highest_above(index: SetIndex, values: Floats) -> Floats:
    """For each row, return the highest value among its proper supersets in the table, or -inf.

    Values flow down from each set to its parents. That reaches every subset in a table of frequent
    sets; where a filter has left gaps, the subsets beyond them are searched for.
    """
    highest = np.full(len(values), -np.inf)
    if not len(values):
        return highest
    sizes = np.diff(index.offsets)
    parents = find_parents(index)
    missing = np.add.reduceat(parents < 0, index.offsets[:-1], dtype=np.int32)
    has_gap = (missing >= 2) & (sizes >= sizes.min() + 2)
    prefixes = np.zeros(_table_size(len(index.codes)) if has_gap.any() else 1, np.uint64)
    if has_gap.any():
        _insert_prefixes(index, prefixes)
    largest_first = np.argsort(-sizes.astype(np.int16), kind="stable")
    _pass_down(
        index, parents, prefixes, has_gap, largest_first, writable(values, np.float64), highest
    )
    return highest


def _table_size(entries: int) -> int:
    return 1 << (2 * entries).bit_length()


@kernel
def _item_hash(code: np.int32) -> np.uint64:
    mixed = np.uint64(code + 1) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> np.uint64(31))


@kernel
def _first_slot(hashed: np.uint64, table_size: int) -> int:
    return np.int64(hashed >> np.uint64(1)) & (table_size - 1)  # type: ignore[return-value]


@kernel
def _insert_rows(index: SetIndex) -> None:
    offsets, codes, hashes, slots = index
    for row in range(len(hashes)):
        hashed = np.uint64(0)
        for at in range(offsets[row], offsets[row + 1]):
            hashed += _item_hash(codes[at])
        hashes[row] = hashed
    for row in range(len(hashes)):
        slot = _first_slot(hashes[row], len(slots))
        while slots[slot] >= 0:
            slot = (slot + 1) & (len(slots) - 1)
        slots[slot] = row


@kernel
def _look_up(index: SetIndex, hashed: np.uint64, wanted: Int32s, size: int) -> int:
    """Return the row that equals `wanted[:size]`, whose hash is given, or -1."""
    offsets, codes, hashes, slots = index
    slot = _first_slot(hashed, len(slots))
    while slots[slot] >= 0:
        row = slots[slot]
        if hashes[row] == hashed and offsets[row + 1] - offsets[row] == size:
            same = 0
            while same < size and codes[offsets[row] + same] == wanted[same]:
                same += 1
            if same == size:
                return int(row)
        slot = (slot + 1) & (len(slots) - 1)
    return -1


@kernel
def _find_row(index: SetIndex, wanted: Int32s) -> int:
    hashed = np.uint64(0)
    for code in wanted:
        hashed += _item_hash(code)
    return _look_up(index, hashed, wanted, len(wanted))


@kernel
def _find_rows(index: SetIndex, wanted: SetIndex, rows: Int32s) -> None:
    for row in range(len(rows)):
        codes = wanted.codes[wanted.offsets[row] : wanted.offsets[row + 1]]
        rows[row] = _look_up(index, wanted.hashes[row], codes, len(codes))


@kernel
def _find_parents(index: SetIndex, parents: Int32s) -> None:
    offsets, codes, hashes, _ = index
    rest = np.empty(len(codes), np.int32)
    for row in range(len(hashes)):
        start, size = offsets[row], offsets[row + 1] - offsets[row]
        for at in range(size - 1):
            rest[at] = codes[start + at + 1]
        for at in range(size):
            code = codes[start + at]
            parents[start + at] = _look_up(index, hashes[row] - _item_hash(code), rest, size - 1)
            rest[at] = code


@kernel
def _prefix_slot(prefixes: UInt64s, hashed: np.uint64) -> int:
    """Return the slot that holds `hashed`, or else the empty one where it belongs."""
    slot = _first_slot(hashed, len(prefixes))
    while prefixes[slot] != 0 and prefixes[slot] != hashed | np.uint64(1):
        slot = (slot + 1) & (len(prefixes) - 1)
    return slot


@kernel
def _insert_prefixes(index: SetIndex, prefixes: UInt64s) -> None:
    offsets, codes, hashes, _ = index
    for row in range(len(hashes)):
        hashed = np.uint64(0)
        for at in range(offsets[row], offsets[row + 1]):
            hashed += _item_hash(codes[at])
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
    offsets, codes, _, _ = index
    chosen = np.empty(len(codes), np.int32)
    chosen_at = np.empty(len(codes), np.int64)
    for row in largest_first:
        start, end = offsets[row], offsets[row + 1]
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
                longer = hashed + _item_hash(codes[at])
                if prefixes[_prefix_slot(prefixes, longer)] != 0:
                    chosen[size], chosen_at[size], hashed = codes[at], at, longer
                    size += 1
                    at += 1
                    subset = _look_up(index, hashed, chosen, size)
                    if subset >= 0 and subset != row:
                        highest[subset] = max(highest[subset], value)
                    continue
            elif size == 0:
                break
            else:
                size -= 1
                at = chosen_at[size]
                hashed -= _item_hash(codes[at])
            at = at + 1 if parents[at] < 0 else end
