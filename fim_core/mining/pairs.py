"""Counting pairs of frequent items, by the triples method: only pairs that occur get a counter."""

import math

import numpy as np

from fim_core.errors import TooLargeError
from fim_core.mining.blocks import AHEAD, BasketBlock, Occurrences
from fim_core.mining.buckets import NO_BITMAPS, Bitmaps, in_frequent_buckets
from fim_core.mining.job import MiningJob
from fim_core.mining.levels import Level, dictionary_order, join, result_bytes
from fim_core.native.arrays import Int32s, Int64s
from fim_core.native.intrinsics import lean_kernel, prefetch
from fim_core.native.pointers import pointer

# A triple, before and after a block.
_BYTES_A_COUNTER = 24


class TooManyPairsError(TooLargeError):
    """The candidate pairs do not fit in one pass."""


class PairCounter:
    """Counts the pairs that start with one of `firsts` and lie in frequent buckets."""

    def __init__(self, job: MiningJob, firsts: range, bitmaps: Bitmaps = NO_BITMAPS) -> None:
        self._job, self._bitmaps = job, bitmaps
        settings, items, threads = job.settings, len(job.names), job.threads.count
        room = settings.counter_bytes // _BYTES_A_COUNTER // threads
        all_firsts = np.arange(firsts.start, firsts.stop, dtype=np.int32)
        self._firsts = [all_firsts[thread::threads].copy() for thread in range(threads)]
        # One item's pairs always fit, so that splitting comes to an end.
        rows = min(max(room, items), items * len(self._firsts[0]))
        self._buffers = [[np.empty((rows, 3), np.int32) for _ in range(2)] for _ in range(threads)]
        self._lengths = [0] * threads
        self.candidates = 0

    def add(self, block: BasketBlock) -> None:
        occurrences = block.occurrences
        min_count = self._job.min_count if block.is_last else 1

        def add_stripe(thread: int) -> tuple[int, int]:
            self._buffers[thread].reverse()
            after, before = self._buffers[thread]
            before, firsts = before[: self._lengths[thread]], self._firsts[thread]
            scratch = np.zeros((2, block.items + 1), np.int32)
            return _add_pairs(occurrences, firsts, self._bitmaps, before, min_count, after, scratch)

        results = self._job.threads.map(add_stripe, range(len(self._firsts)))
        self._lengths = [written for written, _ in results]
        self.candidates = sum(candidates for _, candidates in results)
        if min(self._lengths) < 0:
            raise TooManyPairsError(
                "the candidate pairs outgrow the memory limit", "raise `memory=`"
            )

    def _stripes(self) -> list[Int32s]:
        return [buffers[0][:end] for buffers, end in zip(self._buffers, self._lengths, strict=True)]

    def counts(self) -> list[Int32s]:
        """Return the counts of the frequent pairs, once the pass is over."""
        return [triples[:, 2] for triples in self._stripes()]

    def frequent(self) -> Level:
        """Return the pairs that reach the job's threshold, which may have risen since the pass."""
        least = self._job.min_count
        triples = np.concatenate(
            [rows.compress(rows[:, 2] >= least, 0) for rows in self._stripes()]
        )
        order = dictionary_order(triples[:, :2])
        return Level(triples[:, :2].take(order, 0), triples[:, 2].take(order).astype(np.int64))


def count_pairs(job: MiningJob, bitmaps: Bitmaps = NO_BITMAPS) -> Level:
    """Find the frequent pairs in one pass, or in several if their counters do not fit."""
    items = len(job.names)
    found = [Level(np.empty((0, 2), np.int32), np.empty(0, np.int64))]
    start, span = 0, items
    while start < items - 1 and job.settings.allows(2):
        counter = PairCounter(job, range(start, min(items, start + span)), bitmaps)
        try:
            job.scan("pairs", counter)
        except TooManyPairsError:
            span = -(-span // 2)
            job.record("pairs, given up for lack of memory", 0, 0)
        else:
            job.make_room(2, found, counter.counts())
            found.append(counter.frequent())
            job.record("pairs", counter.candidates, len(found[-1].counts))
            if not job.settings.sets_per_size:
                _refuse_sure_excess(job, found[-1].sets[:, 0], found[-1].counts)
            start += span
        del counter
    return join(found)


def _refuse_sure_excess(job: MiningJob, firsts: Int32s, counts: Int64s) -> None:
    """Fail early: an item is frequent with every subset of its perfect extensions."""
    extensions = int(np.bincount(firsts[counts == job.items.counts[firsts]]).max(initial=0))
    needed = 0
    for size in range(2, min(extensions + 1, job.settings.max_size or extensions + 1) + 1):
        needed += result_bytes(math.comb(extensions, size - 1), size)
        if needed > job.settings.memory:
            raise TooLargeError.for_result(job.settings.memory)


@lean_kernel
def _add_pairs(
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
            if at < counted_before or in_frequent_buckets(bitmaps, first, second):
                candidates += 1
                if count >= min_count:
                    if written == len(after):
                        return -1, 0
                    after[written, 0], after[written, 1], after[written, 2] = first, second, count
                    written += 1
    return written, candidates
