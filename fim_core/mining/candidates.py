"""Candidate sets, and counting them in a block of baskets."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fim_core.mining.blocks import AHEAD, BasketBlock, Occurrences
from fim_core.mining.levels import Level
from fim_core.native.arrays import Int32s, Int64s
from fim_core.native.intrinsics import count_bits, inlined, lean_kernel, prefetch
from fim_core.native.pointers import pointer
from fim_core.native.threads import Threads

# Bitmaps of this many words in all stay in the second-level cache.
_SCRATCH_WORDS = 1 << 16
_LISTED_A_PART = 1 << 12


class CandidateSets(NamedTuple):
    """Each row `i` of `prefixes`, followed by one of `lasts[offsets[i]:offsets[i + 1]]`.

    The sets are in dictionary order, and have at least two items.
    """

    prefixes: Int32s
    offsets: Int32s
    lasts: Int32s
    counts: Int32s


class CandidateCounter:
    """Counts candidates of any sizes in one pass. Each part is a task for a thread."""

    def __init__(self, parts: list[CandidateSets], threads: Threads) -> None:
        self.parts, self._threads = parts, threads

    def __len__(self) -> int:
        return sum(len(part.lasts) for part in self.parts)

    def add(self, block: BasketBlock) -> None:
        occurrences = block.occurrences

        def count_part(part: CandidateSets) -> None:
            bits = np.empty(max(_SCRATCH_WORDS, 4 * block.items + 4), np.int64)
            _count(occurrences, part, np.zeros((3, block.items + 1), np.int64), bits)

        self._threads.map(count_part, self.parts)

    def frequent(self, size: int, min_count: int) -> Level:
        """Return the candidates of this size that reached the count."""
        parts = [part for part in self.parts if part.prefixes.shape[1] == size - 1]
        bounds = np.cumsum([0, *(np.count_nonzero(part.counts >= min_count) for part in parts)])
        level = Level(np.empty((bounds[-1], size), np.int32), np.empty(bounds[-1], np.int64))

        def write_part(number: int) -> None:
            rows = slice(bounds[number], bounds[number + 1])
            _write_frequent(parts[number], min_count, level.sets[rows], level.counts[rows])

        self._threads.map(write_part, range(len(parts)))
        return level


def listed(sets: Int32s, threads: int) -> Iterator[CandidateSets]:
    """Yield these sets, which are in dictionary order, as parts for so many threads."""
    parts = min(4 * threads, len(sets) // _LISTED_A_PART + 1)
    for start, stop in pairwise(len(sets) * part // parts for part in range(parts + 1)):
        prefixes, lasts = sets[start:stop, :-1].copy(), sets[start:stop, -1].copy()
        offsets = np.arange(len(lasts) + 1, dtype=np.int32)
        yield CandidateSets(prefixes, offsets, lasts, np.zeros(len(lasts), np.int32))


@lean_kernel
def _count(block: Occurrences, candidates: CandidateSets, scratch: Int64s, bits: Int64s) -> None:
    """Count the candidates that share a first item within that item's baskets alone.

    Each other item of theirs gets a bitmap over those baskets, numbered from 1, and a count is that
    of the bits that a candidate's items have in common.
    """
    prefixes, offsets, lasts, _ = candidates
    codes, places, words = pointer(block.codes), pointer(block.places), pointer(bits)
    bitmap_of, mapped, next_word = pointer(scratch[0]), pointer(scratch[1]), pointer(scratch[2])
    size = prefixes.shape[1]
    stop = 0
    while stop < len(prefixes):
        start, first, bitmaps = stop, prefixes[stop, 0], 1
        while stop < len(prefixes) and prefixes[stop, 0] == first:
            if offsets[stop] < offsets[stop + 1]:
                for at in range(1, size):
                    bitmaps = _give_bitmap(prefixes[stop, at], bitmap_of, mapped, bitmaps)
                for at in range(offsets[stop], offsets[stop + 1]):
                    bitmaps = _give_bitmap(lasts[at], bitmap_of, mapped, bitmaps)
            stop += 1
        for bitmap in range(1, bitmaps):
            next_word[mapped[bitmap]] = 0
        done, end = block.starts[first], block.starts[first + 1]
        while done < end and bitmaps > 1:
            width = min((end - done + 63) >> 6, len(bits) // (bitmaps + size))
            for word in range(width):
                for basket in range(min(64, end - done)):
                    prefetch(codes, places[done + AHEAD])
                    at = places[done] + 1
                    while codes[at] >= 0:
                        next_word[codes[at]] |= 1 << basket
                        at += 1
                    done += 1
                for bitmap in range(1, bitmaps):
                    words[bitmap * width + word] = next_word[mapped[bitmap]]
                    next_word[mapped[bitmap]] = 0
            _intersect(candidates, start, stop, bitmap_of, words, bitmaps * width, width)
        for bitmap in range(1, bitmaps):
            bitmap_of[mapped[bitmap]] = 0


@inlined
def _give_bitmap(item: int, bitmap_of: Int64s, mapped: Int64s, bitmaps: int) -> int:
    if bitmap_of[item]:
        return bitmaps
    bitmap_of[item], mapped[bitmaps] = bitmaps, item
    return bitmaps + 1


@inlined
def _intersect(
    candidates: CandidateSets,
    start: int,
    stop: int,
    bitmap_of: Int64s,
    words: Int64s,
    stack: int,
    width: int,
) -> None:
    """From `words[stack]` on lies a bitmap for each start of the prefix, which the next reuses."""
    prefixes, offsets, lasts, counts = candidates
    size = prefixes.shape[1]
    for word in range(width):
        words[stack + word] = -1
    previous = -1
    for row in range(start, stop):
        if offsets[row] == offsets[row + 1]:
            continue
        shared = 1
        while (
            previous >= 0 and shared < size and prefixes[row, shared] == prefixes[previous, shared]
        ):
            shared += 1
        previous = row
        for depth in range(shared, size):
            longer, item = stack + depth * width, bitmap_of[prefixes[row, depth]] * width
            for word in range(width):
                words[longer + word] = words[longer - width + word] & words[item + word]
        prefix = stack + (size - 1) * width
        for at in range(offsets[row], offsets[row + 1]):
            item, count = bitmap_of[lasts[at]] * width, 0
            for word in range(width):
                count += count_bits(words[prefix + word] & words[item + word])
            counts[at] += count


@lean_kernel
def _write_frequent(candidates: CandidateSets, min_count: int, sets: Int32s, found: Int64s) -> None:
    prefixes, offsets, lasts, counts = candidates
    size, written = prefixes.shape[1], 0
    for row in range(len(prefixes)):
        for at in range(offsets[row], offsets[row + 1]):
            if counts[at] >= min_count:
                for item in range(size):
                    sets[written, item] = prefixes[row, item]
                sets[written, size], found[written] = lasts[at], counts[at]
                written += 1
