"""Baskets as the counting kernels take them: item numbers in a row, with -1 after each basket."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.spool import Spool
from fim_core.limits import MAX_BASKET_ITEMS
from fim_core.native.arrays import Bools, Int32s, Int64s, writable
from fim_core.native.intrinsics import lean_kernel
from fim_core.native.pointers import pointer
from fim_core.native.threads import Threads

_CODES_WORTH_A_THREAD = 1 << 15
AHEAD = 12
"""Kernels prefetch this many occurrences ahead, so `places` is padded by as many."""


class Occurrences(NamedTuple):
    """Item `i` lies at `codes[places[starts[i]:starts[i + 1]]]`."""

    codes: Int32s
    starts: Int64s
    places: Int32s


class BasketBlock:
    """Some baskets during one pass, each with its items in ascending order."""

    def __init__(self, codes: Int32s, items: int, is_last: bool) -> None:
        self.codes, self.items, self.is_last = codes, items, is_last

    @cached_property
    def occurrences(self) -> Occurrences:
        starts = np.zeros(self.items + 3, np.int64)
        places = np.empty(len(self.codes) + AHEAD, np.int32)
        _find_occurrences(self.codes, starts, places)
        return Occurrences(self.codes, starts[1:-1], places)


class BlockStore:
    """Blocks kept for later passes: in memory while they fit, and then in a temporary file."""

    def __init__(self, memory: int) -> None:
        self._memory = memory
        self._held: list[Int32s] = []
        self._spilled = Spool()
        self.nbytes = 0

    def append(self, codes: Int32s) -> None:
        self.nbytes += codes.nbytes
        if self.nbytes <= self._memory:
            self._held.append(codes)
        else:
            self._spilled.append(codes.data)

    def __iter__(self) -> Iterator[Int32s]:
        yield from self._held
        for record in self._spilled:
            yield record.view(np.int32)


class CodedBaskets:
    """The baskets of a job. Each pass leaves behind only what later passes can use."""

    def __init__(self, blocks: Iterable[Int32s], memory: int, block_bytes: int, threads: Threads):
        self._blocks = blocks
        self._memory, self._block_bytes, self._threads = memory, block_bytes, threads
        self._new_codes: Int32s | None = None
        self._min_items = 0

    def renumber(self, new_codes: Int32s) -> None:
        """From now on map each item through `new_codes`, and drop those that become -1."""
        self._new_codes = new_codes

    def keep(self, items: Bools, min_items: int) -> None:
        """From now on drop all other items, and the baskets that are left with too few."""
        kept = np.where(items, np.arange(len(items)), -1).astype(np.int32)
        if self._new_codes is not None:
            kept = np.append(kept, np.int32(-1))[self._new_codes]
        self._new_codes, self._min_items = kept, min_items

    def __iter__(self) -> Iterator[Int32s]:
        if self._new_codes is None:
            yield from self._blocks
            return
        new_codes, store = self._new_codes, BlockStore(self._memory)
        parts = (
            part
            for codes in self._blocks
            for part in trim(codes, new_codes, self._min_items, self._threads)
        )
        for codes in _joined(parts, self._block_bytes):
            store.append(codes)
            yield codes
        self._blocks, self._new_codes = store, None


def flatten(baskets: Baskets, new_codes: Int32s, counts: Int64s | None = None) -> Int32s:
    """Return the baskets as a block, without the items that map to -1, and add to their counts."""
    codes = np.empty(len(baskets.codes) + len(baskets), np.int32)
    counts = np.zeros(int(new_codes.max(initial=0)) + 1, np.int64) if counts is None else counts
    given = writable(baskets.offsets, np.int64), writable(baskets.codes, np.int32)
    return codes[: _flatten(*given, writable(new_codes, np.int32), counts, codes)]


def to_baskets(blocks: Iterable[Int32s], names: pa.StringArray) -> Baskets:
    """Undo `flatten`."""
    codes = np.concatenate([np.empty(0, np.int32), *blocks])
    offsets = np.zeros(np.count_nonzero(codes < 0) + 1, np.int64)
    _unflatten(codes, offsets)
    return Baskets(offsets, codes[: offsets[-1]], names)


def basket_ends(codes: Int32s) -> Int64s:
    """Return where each basket of a block stops, after its -1."""
    return np.flatnonzero(codes < 0) + 1


def in_chunks(blocks: Iterable[Int32s], baskets: int, chunks: int) -> Iterator[list[Int32s]]:
    """Deal the blocks, which hold so many baskets, into chunks of nearly the same number."""
    chunk: list[Int32s] = []
    number = 1
    passed = 0
    for codes in blocks:
        ends, start = basket_ends(codes), 0
        while number < chunks and (last := baskets * number // chunks - passed) <= len(ends):
            stop = ends[last - 1] if last else 0
            chunk.append(codes[start:stop])
            yield chunk
            chunk, start, number = [], stop, number + 1
        chunk.append(codes[start:])
        passed += len(ends)
    if chunk:
        yield chunk


def split(codes: Int32s, parts: int) -> list[Int32s]:
    """Split a block between baskets, into at most this many parts that are worth a thread each."""
    parts = min(parts, len(codes) // _CODES_WORTH_A_THREAD)
    near = (len(codes) * part // parts for part in range(1, parts))
    bounds = [at + int(codes[at : at + MAX_BASKET_ITEMS + 1].argmin()) + 1 for at in near]
    return [codes[start:stop] for start, stop in pairwise([0, *bounds, len(codes)])]


def trim(codes: Int32s, new_codes: Int32s, min_items: int, threads: Threads) -> list[Int32s]:
    """Renumber and sort the items of each basket, and drop short baskets. Returns some parts."""

    def trim_part(part: Int32s) -> Int32s:
        kept = np.empty(len(part) + 1, np.int32)
        kept[0] = -1  # Stops the first basket's insertion sort.
        return kept[1 : _trim(part, new_codes, min_items, kept)]

    return threads.map(trim_part, split(codes, threads.count))


def _joined(parts: Iterable[Int32s], block_bytes: int) -> Iterator[Int32s]:
    """Join small parts, since a pass goes through its candidates once for each block."""
    waiting: list[Int32s] = []
    size = 0
    for part in parts:
        if size and size + part.nbytes > block_bytes:
            yield np.concatenate(waiting)
            waiting, size = [], 0
        waiting.append(part)
        size += part.nbytes
    if size:
        yield np.concatenate(waiting)


@lean_kernel
def _flatten(
    offsets: Int64s, codes: Int32s, new_codes: Int32s, counts: Int64s, flat: Int32s
) -> int:
    old, new, tally, out = pointer(codes), pointer(new_codes), pointer(counts), pointer(flat)
    size = 0
    for basket in range(len(offsets) - 1):
        for at in range(offsets[basket], offsets[basket + 1]):
            item = new[old[at]]
            if item >= 0:
                tally[item] += 1
                out[size] = item
                size += 1
        out[size] = -1
        size += 1
    return size


@lean_kernel
def _unflatten(block: Int32s, offsets: Int64s) -> None:
    """Close the gaps in place."""
    codes, ends = pointer(block), pointer(offsets)
    size, basket = 0, 1
    for at in range(len(block)):
        item = codes[size] = codes[at]
        ends[basket] = size
        size += item >= 0
        basket += item < 0


@lean_kernel
def _trim(codes: Int32s, new_codes: Int32s, min_items: int, kept: Int32s) -> int:
    old, new, out = pointer(codes), pointer(new_codes), pointer(kept)
    start = size = 1
    for at in range(len(codes)):
        if old[at] >= 0:
            item = out[size] = new[old[at]]
            size += item >= 0
        elif size - start < min_items:
            size = start
        else:
            for unsorted in range(start + 1, size):
                item, place = out[unsorted], unsorted
                while out[place - 1] > item:
                    out[place] = out[place - 1]
                    place -= 1
                out[place] = item
            out[size] = -1
            start = size = size + 1
    return size


@lean_kernel
def _find_occurrences(codes: Int32s, starts: Int64s, places: Int32s) -> None:
    """A counting sort of positions by item. Sorting the -1s too spares a branch."""
    bounds, out = pointer(starts), pointer(places)
    for item in codes:
        bounds[item + 3] += 1
    for at in range(1, len(starts)):
        bounds[at] += bounds[at - 1]
    for at in range(len(codes)):
        slot = codes[at] + 2
        out[bounds[slot]] = at
        bounds[slot] += 1
