"""Hash tables that count pairs by the bucket, for PCY and its refinements."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fim_core.itemsets.index import random_hashes
from fim_core.limits import MAX_BASKET_ITEMS
from fim_core.mining import blocks
from fim_core.mining.job import MiningJob
from fim_core.native.arrays import Bytes, Int32s, Int64s, UInt64s
from fim_core.native.intrinsics import inlined, lean_kernel
from fim_core.native.pointers import pointer

_FULL_BUCKET = 2**31 - 1

# An average bucket then holds a quarter of the threshold. More would only miss the cache.
_BUCKETS_A_THRESHOLD = 4
_FEWEST_BUCKETS, _MOST_BUCKETS = 1 << 12, 1 << 30
_CHUNKS_IF_UNKNOWN = 16


class Bitmaps(NamedTuple):
    """For each of some hash tables, a row of item keys and a row of bits: a bucket is frequent."""

    keys: UInt64s
    bits: Bytes
    buckets: int


NO_BITMAPS = Bitmaps(np.empty((0, 0), np.uint64), np.empty((0, 0), np.uint8), 0)


class Buckets:
    """Independent tables that share the memory for counters. Each thread fills its own copy.

    Given `earlier` bitmaps, they count only the pairs that pass those, with new hash functions.
    """

    def __init__(self, job: MiningJob, tables: int = 1, earlier: Bitmaps = NO_BITMAPS) -> None:
        self._job, self._earlier = job, earlier
        self._functions = range(len(earlier.keys), len(earlier.keys) + tables)
        self._counts = np.zeros((job.threads.count, tables, earlier.buckets), np.uint32)
        self._keys = np.empty((tables, 0), np.uint64)

    def add_unsorted(self, codes: Int32s, items: int) -> None:
        """Count a block of the first pass, whose items are numbered as they were first seen."""
        if not self._counts.size:
            self._counts = np.zeros((*self._counts.shape[:2], self._size(codes)), np.uint32)
        if items > self._keys.shape[1]:
            self._keys = self._hash_keys(np.arange(max(items, 2 * self._keys.shape[1])))
        self._count(codes)

    def add(self, block: blocks.BasketBlock) -> None:
        """Count a block of a later pass."""
        if not self._keys.size:
            self._keys = self._hash_keys(self._job.first_numbers)
        self._count(block.codes)

    def to_bitmaps(self) -> Bitmaps:
        """Return a bit for each bucket, set if it is frequent, and free the counts."""
        total, *others = self._counts
        self._counts = np.zeros((0, 0, 0), np.uint32)
        for counts in others:
            np.minimum(np.add(total, counts, out=total), _FULL_BUCKET, out=total)
        bits = np.packbits(total >= min(self._job.min_count, _FULL_BUCKET), 1, bitorder="little")
        keys = self._hash_keys(self._job.first_numbers)
        if len(self._earlier.keys):
            keys = np.vstack([self._earlier.keys, keys])
            bits = np.vstack([self._earlier.bits, bits])
        return Bitmaps(keys, bits, total.shape[1])

    def _count(self, codes: Int32s) -> None:
        parts = blocks.split(codes, self._job.threads.count)

        def count_part(part: int) -> None:
            scratch = np.empty(MAX_BASKET_ITEMS, np.uint64)
            for keys, table in zip(self._keys, self._counts[part], strict=True):
                _hash_pairs(parts[part], keys, self._earlier, table, scratch)

        self._job.threads.map(count_part, range(len(parts)))

    def _size(self, codes: Int32s) -> int:
        """Work out the buckets of one table, taking the first block as typical."""
        settings, (threads, tables, _) = self._job.settings, self._counts.shape
        sizes = np.diff(blocks.basket_ends(codes), prepend=0) - 1
        nbytes = getattr(self._job.source, "nbytes", _CHUNKS_IF_UNKNOWN * settings.chunk_bytes)
        chunks = max(1, nbytes / settings.chunk_bytes)
        pairs = int((sizes * (sizes - 1)).sum() / 2 * chunks)
        wanted = _BUCKETS_A_THRESHOLD * pairs // settings.threshold(int(len(sizes) * chunks))
        room = settings.counter_bytes // (4 * threads * tables)
        return int(max(1, min(max(wanted, _FEWEST_BUCKETS), room, _MOST_BUCKETS)))

    def _hash_keys(self, numbers: Int64s) -> UInt64s:
        items = int(numbers.max(initial=0)) + 1
        return np.vstack([random_hashes(items, seed)[numbers] | 1 for seed in self._functions])


@inlined
def _bucket(key: np.uint64, other_key: np.uint64, buckets: int) -> int:
    """The product of two random odd numbers has random high bits, whichever comes first."""
    return np.int64((key * other_key) >> np.uint64(32)) * buckets >> 32  # type: ignore[return-value]


@inlined
def in_frequent_buckets(bitmaps: Bitmaps, item: int, other: int) -> bool:
    keys, bits, buckets = bitmaps
    for table in range(len(keys)):
        bucket = _bucket(keys[table, item], keys[table, other], buckets)
        if not bits[table, bucket >> 3] >> (bucket & 7) & 1:
            return False
    return True


@lean_kernel
def _hash_pairs(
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
                if in_frequent_buckets(earlier, items[at], items[at - size + other]):
                    bucket = _bucket(key, basket[other], len(table))
                    counts[bucket] += counts[bucket] < _FULL_BUCKET
        else:
            for other in range(size):
                bucket = _bucket(key, basket[other], len(table))
                counts[bucket] += counts[bucket] < _FULL_BUCKET
        size += 1
