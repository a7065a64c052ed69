"""The loops over the pairs in each basket: into hash buckets, and into counters of their own."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fim_core.mining.blocks import AHEAD, Occurrences
from fim_core.native.arrays import Bytes, Int32s, UInt64s
from fim_core.native.intrinsics import inlined, lean_kernel, prefetch
from fim_core.native.pointers import pointer

FULL_BUCKET = 2**31 - 1


class Bitmaps(NamedTuple):
    """For each of some hash tables, a row of item keys and a row of bits: a bucket is frequent."""

    keys: UInt64s
    bits: Bytes
    buckets: int


@inlined
def _bucket(key: np.uint64, other_key: np.uint64, buckets: int) -> int:
    """The product of two random odd numbers has random high bits, whichever comes first."""
    return np.int64((key * other_key) >> np.uint64(32)) * buckets >> 32  # type: ignore[return-value]


@inlined
def _in_frequent_buckets(bitmaps: Bitmaps, item: int, other: int) -> bool:
    keys, bits, buckets = bitmaps
    for table in range(len(keys)):
        bucket = _bucket(keys[table, item], keys[table, other], buckets)
        if not bits[table, bucket >> 3] >> (bucket & 7) & 1:
            return False
    return True


@lean_kernel
def hash_pairs(
    codes: Int32s, keys: UInt64s, earlier: Bitmaps, table: NDArray[np.uint32], scratch: UInt64s
) -> None:
    """Add each pair that passes the earlier bitmaps to its bucket."""
    items, counts, basket = pointer(codes), pointer(table), pointer(scratch)
    size = 0
    for at in range(len(codes)):
        if items[at] < 0:
            size = 0
            continue
        key = basket[size] = keys[items[at]]
        if len(earlier.keys):
            for other in range(size):
                if _in_frequent_buckets(earlier, items[at], items[at - size + other]):
                    bucket = _bucket(key, basket[other], len(table))
                    counts[bucket] += counts[bucket] < FULL_BUCKET
        else:
            for other in range(size):
                bucket = _bucket(key, basket[other], len(table))
                counts[bucket] += counts[bucket] < FULL_BUCKET
        size += 1


@lean_kernel
def add_pairs(
    block: Occurrences,
    firsts: Int32s,
    bitmaps: Bitmaps,
    before: Int32s,
    min_count: int,
    after: Int32s,
    scratch: Int32s,
) -> tuple[int, int]:
    """Add a block's candidate pairs to the triples (first item, second item, count) `before`.

    Those that reach `min_count` go to `after`. Returns how many did, or -1 if they do not fit,
    and how many there were. One first item is done at a time, so its counters stay in the cache.
    """
    codes, places = pointer(block.codes), pointer(block.places)
    counts, seconds = pointer(scratch[0]), pointer(scratch[1])
    read = written = candidates = 0
    for first in firsts:
        seen = 0
        while read < len(before) and before[read, 0] == first:
            seconds[seen] = before[read, 1]
            counts[before[read, 1]] = before[read, 2]
            seen += 1
            read += 1
        counted_before = seen
        for occurrence in range(block.starts[first], block.starts[first + 1]):
            prefetch(codes, places[occurrence + AHEAD])
            at = places[occurrence] + 1
            while codes[at] >= 0:
                second = seconds[seen] = codes[at]
                seen += counts[second] == 0
                counts[second] += 1
                at += 1
        for at in range(seen):
            second = seconds[at]
            count, counts[second] = counts[second], 0
            if at < counted_before or _in_frequent_buckets(bitmaps, first, second):
                candidates += 1
                if count >= min_count:
                    if written == len(after):
                        return -1, 0
                    after[written, 0], after[written, 1], after[written, 2] = first, second, count
                    written += 1
    return written, candidates
