"""The table of sets, seen from outside the kernels."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fim_core.native.arrays import Floats, Int32s
from fim_core.window.kernels import scanning
from fim_core.window.kernels.layout import (
    CHUNK,
    LARGEST_SIZE,
    SCAN,
    SET,
    STRIDE,
    Records,
    SetArrays,
    levels_of,
    zeros,
)
from fim_core.window.kernels.scanning import SetColumns

STRETCH = 1 << 16
# Of a bucket's ten slots, how many may ever be in use on average.
_MOST_A_BUCKET = 7.5
# How far the scan for free entries (the clock hand) may run past those in use.
_SPARE = CHUNK + 2 * SCAN


class SetHashTable:
    """The sets of two items or more, never more than `most` of them."""

    def __init__(self, most: int, state: Any) -> None:
        self._most, self._state = most, state
        self.arrays = SetArrays(*_directory(0, 0), zeros(0, SET), np.empty(_SPARE, np.int32))

    @property
    def _used(self) -> int:
        return int(max(self._state["written"], self._state["hand"]))

    @property
    def _capacity(self) -> float:
        return len(self.arrays.directory) // STRIDE * _MOST_A_BUCKET

    @property
    def sets(self) -> Records:
        """The entries that have been handed out. The system has given no memory to the rest."""
        return self.arrays.sets[: self._used]

    @property
    def nbytes(self) -> int:
        """The memory in use, slack included."""
        return self.arrays.directory.nbytes + self.sets.nbytes + self.arrays.free.nbytes

    def sweep(self, half: float) -> int:
        """Return the number of tracked sets."""
        return scanning.sweep(self.arrays, half)

    def make_room(self, tracked: int, more: int, half: float, reindex: bool) -> None:
        """Have entries for `more` sets, and fit the directory to all. A sweep comes first."""
        state = self._state
        state["written"], state["swept_below"] = self._used, half
        state["hand"] = state["free_entries"] = 0
        self._extend(tracked + more)
        needed = tracked + more
        if reindex or not needed <= self._capacity <= 8 * needed + 64:
            self.reindex(half, max(min(1.7 * needed, self._most), needed))

    def reserve(self, entries: int) -> None:
        """Allocate this many entries, for the caller to fill."""
        self._extend(entries)
        self._state["written"] = entries

    def _extend(self, entries: int) -> None:
        if entries + _SPARE > len(self.arrays.sets):
            # Pages cost nothing until written, and the last copy is made while it is still small.
            length = max(self._most, entries) if 64 * entries > self._most else 16 * entries
            sets = zeros(length + _SPARE, SET)
            sets.view(np.uint8)[: self.sets.nbytes] = self.sets.view(np.uint8)
            self.arrays = self.arrays._replace(sets=sets)

    def reindex(self, half: float, capacity: float | None = None) -> None:
        """Build the directory anew, from the entries."""
        directory = _directory(self._capacity if capacity is None else capacity, self._used)
        self.arrays = SetArrays(*directory, self.arrays.sets, self.arrays.free)
        for entries in self.stretches(half):
            scanning.index_sets(self.arrays, entries, int(levels_of(half)))

    def rescale(self, factor: float, short_factor: float) -> None:
        """Multiply the counts by their factors, after which the unit is at least 1."""
        for start in range(0, self._used, STRETCH // 4):  # Each block stays in the cache.
            block = self.sets[start : start + STRETCH // 4]
            block["count"] *= factor
            block["missed"] *= factor
            block["short"] *= short_factor
        self.reindex(0.5)

    def reaching(self, count: float | Floats, most: int) -> tuple[Int32s, Floats]:
        """Return up to `most` entries that reach `count`, or their size's, and their counts."""
        return _reaching(self.sets, count, most)

    def stretches(self, count: float) -> Iterator[Int32s]:
        """Yield the entries with at least this count, a few at a time, to keep memory low."""
        for start in range(0, self._used, STRETCH):
            block = self.sets[start : start + STRETCH]
            yield _reaching(block, count, len(block))[0] + np.int32(start)

    def read(
        self, entries: Int32s, code_of_item: Int32s, singles: int
    ) -> tuple[SetColumns, Int32s]:
        """Return these sets and their items' codes, after room for this many single items."""
        kinds = np.int64, np.int32, np.float64, np.float64
        rows = SetColumns._make(np.empty(singles + len(entries), kind) for kind in kinds)
        larger = SetColumns._make(column[singles:] for column in rows)
        scanning.read_sets(self.sets, entries, larger)
        codes = np.empty(singles + larger.sizes.sum(), np.int32)
        scanning.write_items(self.sets, larger.starts, code_of_item, codes, singles)
        return rows, codes


def _reaching(sets: Records, count: float | Floats, most: int) -> tuple[Int32s, Floats]:
    entries, counts = np.empty(most + 1, np.int32), np.empty(most + 1)
    listed = scanning.list_entries(sets, np.resize(count, LARGEST_SIZE + 1), entries, counts)
    return entries[:listed], counts[:listed]


def _directory(capacity: float, entries: int) -> tuple[NDArray[np.uint16], int]:
    """Return a directory for this many sets, and the tag bits that their entries leave over."""
    buckets = max(math.ceil(capacity / _MOST_A_BUCKET), 4)
    entries = max(entries, math.ceil(buckets * _MOST_A_BUCKET)) + _SPARE
    return zeros(STRIDE * buckets, np.dtype(np.uint16)), 32 - max(entries.bit_length(), 16)
