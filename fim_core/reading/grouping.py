"""Joining the parts of each order, wherever they lie, in bounded memory."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyarrow as pa

from fim_core.baskets import ragged
from fim_core.baskets.arrow import as_arrow, as_numpy, text_offsets
from fim_core.baskets.baskets import Baskets
from fim_core.native.arrays import Bytes, Int32s, Int64s, writable
from fim_core.native.intrinsics import lean_kernel, lowest_bit, prefetch
from fim_core.native.pointers import pointer
from fim_core.native.threads import Threads
from fim_core.reading.account import REPEATED_IDS, SPANNING, RemarkCounts
from fim_core.reading.parts import FILE_SHIFT, Part, Shelves
from fim_core.reading.reuse import STORE, Reuse
from fim_core.reading.shared_ids import SharedIds

_SHELF_BITS = 6
_DEEPEST = 3
_AHEAD = 16
_CHECKED_AT_ONCE = 1 << 17
_MIXER = 0x9E3779B97F4A7C15 - (1 << 64)


class Orders:
    """Makes one basket of all that have the same id, at the place and time of the first.

    Past `memory` they are dealt onto shelves by their id's hash, and each shelf is joined alone.
    With `SharedIds` to `watch`, the later ones' items are dropped, and it hears of them. `Reuse`
    checks that the parts are indeed one order.
    """

    def __init__(self, memory: float, watch: Reuse | SharedIds, depth: int = 0) -> None:
        self.tally: RemarkCounts = Counter()
        self._memory, self._watch, self._depth = memory, watch, depth
        self._held: list[Part] = []
        self._held_bytes = 0
        self._shelves: Shelves | None = None

    def add(self, part: Part) -> None:
        if len(part):
            self._held.append(part)
            self._held_bytes += part.nbytes
        if self._held_bytes > self._memory and self._depth < _DEEPEST:
            self._shelve()

    def joined(self) -> Iterator[Part]:
        if self._shelves is None:
            if self._held:
                yield self._join()
            return
        self._shelve()
        for shelf in self._shelves:
            orders = Orders(self._memory, self._watch, self._depth + 1)
            for part in shelf:
                orders.add(part)
            yield from orders.joined()
            self.tally += orders.tally

    def _shelve(self) -> None:
        if self._held:
            self._shelves = self._shelves or Shelves()
            part = self._join()
            hashes = _hashes(part.baskets.ids) >> _SHELF_BITS * self._depth
            self._shelves.deal(part, hashes & (1 << _SHELF_BITS) - 1)

    def _join(self) -> Part:
        parts, self._held, self._held_bytes = self._held, [], 0
        with ThreadPoolExecutor(1) as beside:
            items = beside.submit(Baskets.concat, [replace(p.baskets, ids=None) for p in parts])
            ids, owners, firsts = _number([part.baskets.ids for part in parts])
        starts = ragged.offsets_of(np.array(list(map(len, parts)))).tolist()
        chosen = np.split(firsts, firsts.searchsorted(starts[1:-1]))
        kept = [(part, rows - at) for part, rows, at in zip(parts, chosen, starts, strict=False)]
        places = np.concatenate([part.places[rows] for part, rows in kept])
        times = None
        if any(part.times is not None for part in parts):
            times = np.concatenate([part.times_or_blanks()[rows] for part, rows in kept])
        if isinstance(self._watch, SharedIds):
            self.tally[REPEATED_IDS] += len(owners) - len(firsts)
            # It takes two later messages to differ from each other.
            rows = np.flatnonzero(np.bincount(owners).take(owners) > 2)
            rows = rows[firsts[owners[rows]] != rows]
            dropped = ids.take(as_arrow(owners[rows])).to_pylist()
            for basket_id, basket in zip(
                dropped, items.result().take(rows).to_lists(), strict=True
            ):
                self._watch.add(basket_id, basket)
            return Part(replace(items.result().take(firsts), ids=ids), places, times)
        if parts[0].places.min() >> FILE_SHIFT != parts[-1].places.max() >> FILE_SHIFT:
            files = np.concatenate([part.places for part in parts]) ^ places.take(owners)
            self.tally[SPANNING] += len(np.unique(owners[files >> FILE_SHIFT != 0]))
        whole = Part(replace(regroup(items.result(), owners, len(firsts)), ids=ids), places, times)
        if len(firsts) < len(owners):
            if stores := items.result().segments.get(STORE):
                all_places = np.concatenate([part.places for part in parts])
                self._watch.check_stores(stores, all_places, owners, whole, ids)
            for part, at in zip(parts if times is not None else (), starts, strict=False):
                self._watch.check_times(part, owners[at : at + len(part)], whole, ids)
        return whole


def regroup(parts: Baskets, owners: Int32s | Int64s, baskets: int) -> Baskets:
    """Make `baskets` baskets, each with the items of the parts that it owns."""
    # With values, the items' places are dealt out in their stead, to fetch both by.
    dealt = parts.codes if parts.values is None else np.arange(len(parts.codes))
    bounds, moved = np.zeros(baskets + 2, np.int64), np.empty(len(dealt), np.int32)
    _scatter(parts.offsets, writable(dealt, np.int32), writable(owners, np.int32), bounds, moved)
    segments = {name: each.grouped(owners, baskets) for name, each in parts.segments.items()}
    joined = Baskets(bounds[:-1], moved, parts.names, segments=segments)
    if parts.values is not None:
        joined = replace(joined, codes=parts.codes.take(moved), values=parts.values.take(moved))
    return _distinct(joined)


def join_runs(parts: Baskets, bounds: Int64s) -> Baskets:
    """Make a basket of the parts between each two neighbouring `bounds`."""
    segments, baskets = {}, len(bounds) - 1
    if parts.segments:
        owners = np.repeat(np.arange(baskets), np.diff(bounds))
        segments = {name: each.grouped(owners, baskets) for name, each in parts.segments.items()}
    offsets, values = parts.offsets.take(bounds), parts.values
    return _distinct(Baskets(offsets, parts.codes, parts.names, segments=segments, values=values))


def warm_up() -> None:
    """Compile the kernels, or load them."""
    baskets = Baskets.from_lists([["tea"]])
    regroup(baskets, _number([baskets.names])[1], 1)


def _distinct(baskets: Baskets) -> Baskets:
    return baskets.recoded(np.arange(len(baskets.names), dtype=np.int32), baskets.names)


def _number(pieces: list[pa.StringArray]) -> tuple[pa.StringArray, Int32s, Int64s]:
    """Return the distinct ids, each id's number among them, and where each first appears.

    Numbering their hashes and then checking the text is several times faster than Arrow's way.
    """
    threads = Threads()
    hashes = np.concatenate(threads.map(_hashes, pieces))
    owners, firsts = np.empty(len(hashes), np.int32), np.empty(len(hashes), np.int64)
    table = np.zeros(2 << (len(hashes) * 2 // 3).bit_length(), np.int64)
    firsts = firsts[: _number_hashes(hashes, table, owners, firsts)]
    ids = pa.chunked_array(pieces).combine_chunks()
    distinct = ids.take(as_arrow(firsts))

    def is_right(at: int) -> bool:
        rows = slice(at, at + _CHECKED_AT_ONCE)
        return bool(distinct.take(as_arrow(owners[rows])).equals(ids[rows]))

    if all(threads.map(is_right, range(0, len(ids), _CHECKED_AT_ONCE))):
        return distinct, owners, firsts
    encoded = ids.dictionary_encode()  # Two ids have one hash.
    owners = as_numpy(encoded.indices)
    return encoded.dictionary, owners, np.unique(owners, return_index=True)[1]


def _hashes(ids: pa.StringArray) -> Int64s:
    hashes = np.empty(len(ids), np.int64)
    text = np.frombuffer(memoryview(ids.buffers()[2]).toreadonly(), np.uint8)
    _hash(writable(text_offsets(ids), np.int32), text, hashes)
    return hashes


@lean_kernel
def _hash(bounds: Int32s, text: Bytes, hashes: Int64s) -> None:
    for row in range(len(hashes)):
        mixed = _MIXER
        for at in range(bounds[row], bounds[row + 1]):
            mixed = (mixed ^ pointer(text)[at]) * _MIXER
        mixed = (mixed ^ mixed >> 32) * _MIXER
        hashes[row] = mixed ^ mixed >> 32 & 0xFFFF_FFFF


@lean_kernel
def _number_hashes(hashes: Int64s, table: Int64s, owners: Int32s, firsts: Int64s) -> int:
    """A hash's upper bits choose its slot, which holds its lower half and its number plus one."""
    slots, shift, last, distinct = pointer(table), 64 - lowest_bit(len(table)), len(table) - 1, 0
    for row in range(len(hashes)):
        prefetch(slots, hashes[min(row + _AHEAD, len(hashes) - 1)] >> shift & last)
        slot, mark = hashes[row] >> shift & last, hashes[row] << 32
        while slots[slot] and (slots[slot] ^ mark) >> 32:
            slot = slot + 1 & last
        if not slots[slot]:
            firsts[distinct] = row
            distinct += 1
            slots[slot] = mark | distinct
        owners[row] = (slots[slot] & 0xFFFF_FFFF) - 1
    return distinct


@lean_kernel
def _scatter(offsets: Int64s, codes: Int32s, owners: Int32s, bounds: Int64s, out: Int32s) -> None:
    """A counting sort. `bounds` has two more places than there are owners, and ends as offsets."""
    cursors = pointer(bounds)
    for part in range(len(owners)):
        cursors[owners[part] + 2] += offsets[part + 1] - offsets[part]
    for owner in range(2, len(bounds)):
        cursors[owner] += cursors[owner - 1]
    for part in range(len(owners)):
        prefetch(cursors, owners[min(part + 2 * _AHEAD, len(owners) - 1)] + 1)
        prefetch(pointer(out), cursors[owners[min(part + _AHEAD, len(owners) - 1)] + 1])
        for at in range(offsets[part], offsets[part + 1]):
            pointer(out)[cursors[owners[part] + 1]] = pointer(codes)[at]
            cursors[owners[part] + 1] += 1
