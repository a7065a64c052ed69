"""How the counter lies in memory, and the look-ups that all its kernels share.

docs/counter-inside.md explains the words that the kernels use, and follows a block through them.
"""

import mmap
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fim_core.baskets.dictionary import NameIndex
from fim_core.native.arrays import Bytes, Floats, Int32s
from fim_core.native.intrinsics import (
    float_bits,
    inlined,
    int64,
    lanes_at_least,
    lanes_matching,
    lowest_bit,
)
from fim_core.native.pointers import at, pointer

Records: TypeAlias = NDArray[Any]

# A set of 21 items has 352,716 subsets of 10, more than a basket may have candidates.
LARGEST_SIZE = 20
MAX_CANDIDATES = 250_000
LEAST_STARTING_WEIGHT = 0.75
NO_CLOCK = -(2**63)

# A bucket's lanes, and where among them the spill level, the tags and the entries are.
STRIDE, SPILL, _TAGS, _ENTRIES = 32, 10, 11, 21
SLOT_LANES = (1 << SPILL) - 1
LEVELS = 1 << 16
# Candidates are probed so many at a time that their buckets stay in the cache, and entries are
# looked over for free ones so many at a time.
CHUNK, SCAN = 512, 32
_LEVEL_SHIFT, _LEVEL_OF_QUARTER = 42, 1021 << 10

# A set's key is its size, its parent (the entry of the set without its last item, or for a pair
# the first item) and its last item.
ITEM_BITS, SIZE_SHIFT = 28, 58
ITEM_MASK, PARENT_MASK = (1 << ITEM_BITS) - 1, (1 << SIZE_SHIFT - ITEM_BITS) - 1

# A set's hash is the sum of its items' hashes from this bit up. `hash` holds 31 bits of it, and a
# last bit which says that the set is fertile.
HASH_SHIFT = 33
SET = np.dtype(
    [("key", "i8"), ("count", "f8"), ("short", "f8"), ("missed", "f4"), ("hash", "u4")], align=True
)
# `reach` is at least the count of every pair that holds the item. `name` is a code.
ITEM = np.dtype(
    [(name, "f8") for name in ("count", "short", "missed", "reach")]
    + [(name, "i8") for name in ("hash", "name", "length", "padding")],
    align=True,
)

MAIN_SUMS = ("weight", "raised_gate", "highest_gate", "lost")
INTEGERS = ("baskets", "late_baskets", "cut_baskets", "clock", "origin", "load", "next_sweep")
AMOUNTS = (*MAIN_SUMS, "short_weight", "q_ff", "q_fs", "q_ss", "phase", "unit", "short_unit")
# `excess` is the sets of a size that have started, less those that `max_work` has allowed.
_BY_SIZE = ("cut", "work_gate", "excess")
_UPKEEP = ("room", "reserve", "hand", "written", "free_entries", "names")
STATE = np.dtype(
    [(name, "i8") for name in (*INTEGERS, "checked_at", "next_check", *_UPKEEP)]
    + [(name, "f8") for name in (*AMOUNTS, "swept_below")]
    + [(name, "f8", (LARGEST_SIZE + 1,)) for name in _BY_SIZE],
    align=True,
)
SETTINGS = np.dtype(
    [(name, "i8") for name in ("by_time", "max_size", "max_load")]
    + [(name, "f8") for name in ("half_life", "trend_ratio", "gate_share", "oldest_age")],
    align=True,
)
_CACHE_LINE, _HUGE_PAGE = 64, 2 << 20


class SetArrays(NamedTuple):
    """The sets of two items or more."""

    directory: NDArray[np.uint16]
    tag_bits: int
    sets: Records
    free: Int32s
    """A few entries to start sets in."""


class ItemArrays(NamedTuple):
    """The single items."""

    records: Records
    names: NameIndex
    item_of_name: Int32s
    """For each code of `names`, its item. Past the codes in use: the items that are free."""


def zeros(length: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Return zeros that begin at a cache line."""
    size = length * dtype.itemsize
    if size < _HUGE_PAGE // 8:
        block = np.zeros(size + _CACHE_LINE, np.uint8)
        return block[-block.ctypes.data % _CACHE_LINE :][:size].view(dtype)
    # Mapped pages go back to the system when dropped, where malloc might keep an outgrown table.
    pages = mmap.mmap(-1, -(-size // _HUGE_PAGE) * _HUGE_PAGE, access=mmap.ACCESS_COPY)
    if size >= _HUGE_PAGE // 2 and hasattr(mmap, "MADV_HUGEPAGE"):
        with suppress(OSError):  # A kernel without huge pages refuses the hint.
            pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, dtype, length)


def levels_of(counts: Any) -> Any:
    """Return the level of each count, outside a kernel."""
    return (np.asarray(counts, np.float64).view(np.int64) >> _LEVEL_SHIFT) - _LEVEL_OF_QUARTER


def least_count(level: int) -> float:
    """Return the least count that has this level."""
    return float(np.int64(level + _LEVEL_OF_QUARTER << _LEVEL_SHIFT).view(np.float64))


count_at = inlined(least_count)


@inlined
def level_of(count: float) -> int:
    """Return the level of a count of at least 1/4."""
    return int(float_bits(count) >> _LEVEL_SHIFT) - _LEVEL_OF_QUARTER


@inlined
def home_bucket(table: SetArrays, set_hash: int) -> int:
    """Return the first slot of the bucket where the search for a set starts."""
    return ((set_hash & 0x7FFFFFFF) * (len(table.directory) >> 5) >> 31) * STRIDE


@inlined
def _next_bucket(table: SetArrays, bucket: int) -> int:
    return bucket + STRIDE if bucket + STRIDE < len(table.directory) else 0


@inlined
def taken_lanes(table: SetArrays, bucket: int, floor: int) -> int:
    """Return a bit for each slot with a level of at least `floor`, and one for such a spill."""
    return int(lanes_at_least(pointer(table.directory), bucket, floor) & 2 * SLOT_LANES + 1)


@inlined
def tagged_lanes(table: SetArrays, bucket: int, set_hash: int) -> int:
    """Return a bit for each slot with this set's tag. The bits above those mean nothing."""
    tag_mask = (1 << table.tag_bits) - 1
    return int(lanes_matching(pointer(table.directory), bucket + _TAGS, set_hash, tag_mask))


@inlined
def entry_at(table: SetArrays, slot: int) -> int:
    high, low = at(table.directory, slot + _TAGS), at(table.directory, slot + _ENTRIES)
    return int(int64(high) >> table.tag_bits << 16 | int64(low))


@inlined
def fill_slot(table: SetArrays, slot: int, set_hash: int, entry: int, level: int) -> None:
    directory, tag = pointer(table.directory), set_hash & (1 << table.tag_bits) - 1
    directory[slot], directory[slot + _ENTRIES] = level, entry
    directory[slot + _TAGS] = entry >> 16 << table.tag_bits | tag


@inlined
def make_key(size: int, parent: int, item: int) -> int:
    return size << SIZE_SHIFT | parent << ITEM_BITS | item


@inlined
def item_load(length: int) -> int:
    """Return how many sets' worth of the budget an item takes, with a name of this length."""
    return 4 + (length >> 4)


@inlined
def item_rank(item_hash: int, item: int) -> int:
    """Return the item's place in the order of a set's items, which its name decides."""
    return item_hash & ~ITEM_MASK | item


@inlined
def find_slot(table: SetArrays, set_hash: int, key: int, floor: int) -> int:
    """Return the slot of this key among those with a level of at least `floor`, or -1."""
    bucket = home_bucket(table, set_hash)
    for _ in range(len(table.directory) // STRIDE):
        taken = taken_lanes(table, bucket, floor)
        matches = tagged_lanes(table, bucket, set_hash) & taken & SLOT_LANES
        while matches:
            slot: int = bucket + lowest_bit(matches)
            if at(table.sets, entry_at(table, slot))["key"] == key:
                return slot
            matches &= matches - 1
        if taken <= SLOT_LANES:
            break
        bucket = _next_bucket(table, bucket)
    return -1


@inlined
def free_slot(table: SetArrays, set_hash: int, floor: int) -> int:
    """Return the first free slot from the set's home on. The table is never full."""
    bucket = home_bucket(table, set_hash)
    while True:
        free = ~taken_lanes(table, bucket, floor) & SLOT_LANES
        if free:
            return int(bucket + lowest_bit(free))
        bucket = _next_bucket(table, bucket)


@inlined
def enter_set(table: SetArrays, slot: int, set_hash: int, entry: int, level: int) -> None:
    """Fill a slot, and raise the spill level of each bucket that the set has passed to reach it."""
    fill_slot(table, slot, set_hash, entry, level)
    directory, bucket = pointer(table.directory), home_bucket(table, set_hash)
    while bucket != slot & -STRIDE:
        directory[bucket + SPILL] = max(directory[bucket + SPILL], level)
        bucket = _next_bucket(table, bucket)


@inlined
def most_missed(sums: Any, work_gate: Floats, by_time: int, size: int) -> float:
    """Bound what a set missed before it was tracked, given the state or a basket's step."""
    missed = (size + 0.5 * by_time) * sums["unit"] + sums["lost"]
    for reached in range(2, size + 1):
        missed += max(sums["highest_gate"], work_gate[reached])
    return float(missed)


@inlined
def hash_name(text: Bytes, start: int, length: int) -> int:
    """Return an item's hash. It orders the items of saved sets, so it must never change."""
    mixed = np.uint64(0xCBF29CE484222325)
    for byte in range(start, start + length):
        mixed = (mixed ^ np.uint64(at(text, byte))) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
    mixed *= np.uint64(0xBF58476D1CE4E5B9)
    return int64(mixed ^ mixed >> np.uint64(32))
