"""Kernels that pass over the whole counter: to sweep, grow, evict and list."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fim_core.native.arrays import Bytes, Floats, Int32s, Int64s
from fim_core.native.intrinsics import (
    choose,
    count_bits,
    inlined,
    int64,
    lean_kernel,
    lowest_bit,
    prefetch,
)
from fim_core.native.pointers import at, pointer
from fim_core.window.kernels.layout import (
    HASH_SHIFT,
    ITEM_BITS,
    ITEM_MASK,
    PARENT_MASK,
    SIZE_SHIFT,
    SLOT_LANES,
    STRIDE,
    Records,
    SetArrays,
    enter_set,
    entry_at,
    find_slot,
    free_slot,
    hash_name,
    home_bucket,
    level_of,
    make_key,
    tagged_lanes,
    taken_lanes,
)

_AHEAD = 32


class SetColumns(NamedTuple):
    """Sets as columns. Until `write_items`, `starts` holds each set's key."""

    starts: Int64s
    sizes: Int32s
    counts: Floats
    missed: Floats


@lean_kernel
def sweep(table: SetArrays, half: float) -> int:
    """Return the number of tracked sets, and make the levels alone tell which they are."""
    directory, floor, tracked = pointer(table.directory), level_of(half), 0
    for bucket in range(0, len(table.directory), STRIDE):
        prefetch(directory, bucket + STRIDE * _AHEAD)
        taken = taken_lanes(table, bucket, floor) & SLOT_LANES
        doubtful = taken & ~taken_lanes(table, bucket, floor + 1)
        tracked += count_bits(taken)
        while doubtful:
            slot = bucket + lowest_bit(doubtful)
            doubtful &= doubtful - 1
            if at(table.sets, entry_at(table, slot))["count"] < half:
                directory[slot] = 0
                tracked -= 1
    return tracked


@lean_kernel
def list_entries(sets: Records, least: Floats, entries: Int32s, counts: Floats) -> int:
    """List the entries that reach their size's `least`, in space for one more. Return how many."""
    entry_out, count_out, listed = pointer(entries), pointer(counts), 0
    for number in range(len(sets)):
        prefetch(pointer(sets), number + 8 * _AHEAD)
        size, count = at(sets, number)["key"] >> SIZE_SHIFT, at(sets, number)["count"]
        entry_out[listed], count_out[listed] = number, count
        listed = min(listed + (count >= at(least, size)), len(entries) - 1)
    return listed


@lean_kernel
def count_by_level(sets: Records, half: float, top: int, histogram: Int32s, most: Floats) -> None:
    """Count the tracked sets by size and by levels under `top`, and note the most each can be."""
    cells, highest, depths = pointer(histogram), pointer(most), histogram.shape[1]
    for number in range(len(sets)):
        prefetch(pointer(sets), number + 8 * _AHEAD)
        entry = at(sets, number)
        cell = (entry["key"] >> SIZE_SHIFT) * depths + top - level_of(entry["count"])
        cell = choose(entry["count"] >= half, cell, 0)  # Row 0 takes what is not tracked.
        cells[cell] += 1
        highest[cell] = max(highest[cell], entry["count"] + entry["missed"])


@lean_kernel
def index_sets(table: SetArrays, entries: Int32s, floor: int) -> None:
    """Enter these sets in the directory."""
    for row in range(len(entries)):
        prefetch(pointer(table.sets), at(entries, min(row + 2 * _AHEAD, len(entries) - 1)))
        coming = at(table.sets, at(entries, min(row + _AHEAD, len(entries) - 1)))["hash"] >> 1
        prefetch(pointer(table.directory), home_bucket(table, coming))
        entry = at(table.sets, at(entries, row))
        set_hash, level = entry["hash"] >> 1, level_of(entry["count"])
        enter_set(table, free_slot(table, set_hash, floor), set_hash, at(entries, row), level)


@lean_kernel
def read_sets(sets: Records, entries: Int32s, rows: SetColumns) -> None:
    """Copy these sets to `rows`."""
    for row in range(len(entries)):
        prefetch(pointer(sets), entries[min(row + _AHEAD, len(entries) - 1)])
        entry = sets[entries[row]]
        rows.starts[row], rows.sizes[row] = entry["key"], entry["key"] >> SIZE_SHIFT
        rows.counts[row], rows.missed[row] = entry["count"], entry["missed"]


@lean_kernel
def write_items(sets: Records, keys: Int64s, code_of_item: Int32s, codes: Int32s, end: int) -> None:
    """Write each key's items to `codes` from `end` on, and replace the key by where they start."""
    for row in range(len(keys)):
        coming = keys[min(row + _AHEAD, len(keys) - 1)]
        prefetch(pointer(sets), coming >> ITEM_BITS & PARENT_MASK & -(coming >> SIZE_SHIFT > 2))
        key, keys[row] = keys[row], end
        size = key >> SIZE_SHIFT
        for position in range(size - 1, 1, -1):
            codes[end + position] = code_of_item[key & ITEM_MASK]
            key = sets[key >> ITEM_BITS & PARENT_MASK]["key"]
        codes[end + 1] = code_of_item[key & ITEM_MASK]
        codes[end] = code_of_item[key >> ITEM_BITS & PARENT_MASK]
        end += size


@lean_kernel
def find_set(table: SetArrays, records: Records, members: Int32s, skipped: int, floor: int) -> int:
    """Return the entry of the set of these ordered items, without the one at `skipped`, or -1."""
    size = set_hash = found = 0
    for position in range(len(members)):
        if position != skipped:
            item = members[position] + 0
            size += 1
            set_hash += records[item]["hash"] >> HASH_SHIFT
            if size == 1:
                found = item
                continue
            slot = find_slot(table, set_hash, make_key(size, found, item), floor)
            if slot < 0:
                return -1
            found = entry_at(table, slot)
    return found


@inlined
def _hash_of(records: Records, members: Int32s) -> int:
    set_hash = 0
    for item in members:
        set_hash += at(records, item)["hash"] >> HASH_SHIFT
    return set_hash


@lean_kernel
def weakest_subsets(
    table: SetArrays,
    records: Records,
    rows: SetColumns,
    codes: Int32s,
    floor: int,
    out: NDArray[np.uint16],
) -> None:
    """Give each set the lowest level among its subsets."""
    for row in range(len(out)):
        coming = min(row + _AHEAD // 4, len(out) - 1)
        if rows.sizes[coming] > 2:
            members = codes[rows.starts[coming] : rows.starts[coming] + rows.sizes[coming]]
            set_hash = _hash_of(records, members)
            for item in members:
                subset_hash = set_hash - (records[item]["hash"] >> HASH_SHIFT)
                prefetch(pointer(table.directory), home_bucket(table, subset_hash))
        members = codes[rows.starts[row] : rows.starts[row] + rows.sizes[row]]
        if len(members) == 2:
            out[row] = level_of(min(records[members[0]]["count"], records[members[1]]["count"]))
            continue
        set_hash, weakest = _hash_of(records, members), 0xFFFF
        for skipped in range(len(members)):
            subset_hash = set_hash - (records[members[skipped]]["hash"] >> HASH_SHIFT)
            bucket = home_bucket(table, subset_hash)
            taken = taken_lanes(table, bucket, floor)
            matches = tagged_lanes(table, bucket, subset_hash) & taken
            # The subset is tracked, so a lone tag in a bucket with no spill must be its own.
            if count_bits(matches) == 1 and taken <= SLOT_LANES:
                weakest = min(weakest, table.directory[bucket + lowest_bit(matches)])
            else:
                found = find_set(table, records, members, skipped, floor)
                weakest = min(weakest, level_of(table.sets[found]["count"]) if found >= 0 else 0)
        out[row] = weakest


@lean_kernel
def hash_names(offsets: Int32s, text: Bytes, hashes: Int64s) -> None:
    """Write the hash of each name."""
    for row in range(len(hashes)):
        hashes[row] = hash_name(text, int64(offsets[row]), offsets[row + 1] - offsets[row])
