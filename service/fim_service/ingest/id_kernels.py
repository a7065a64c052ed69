"""The index over a ring of ids: a hash table with linear probing, at 4 bytes a slot.

An entry of the ring is an id's hash, and a key: the hash of the id with its store, or 0 for an id
that matches any store. An id's latest entry is filed under the id, and its earlier ones under their
keys. So a number that every store of a chain uses makes no long chain.
"""

import numpy as np
from numpy.typing import NDArray

from fim_core.baskets.hashing import mix
from fim_core.io.stores import NO_STORE
from fim_core.native.arrays import Bools, Int64s
from fim_core.native.intrinsics import inlined, int64, lean_kernel, prefetch
from fim_core.native.pointers import pointer

Slots = NDArray[np.uint32]

# A slot has an entry's place plus 1, then whether it is filed by its key, then 7 bits of the hash.
_PLACE = (1 << 24) - 1
_BY_KEY = 1 << 24
_TAG = 127 << 25
_AHEAD = 16


@inlined
def _find(ring: Int64s, table: Slots, value: int, column: int) -> int:
    """Return the slot of the entry that is filed under `value`, or the free one where it goes."""
    slots, entries, last = pointer(table), pointer(ring), len(table) - 1
    slot, label = value >> 32 & last, value & _TAG | column * _BY_KEY
    while slots[slot]:
        held = int64(slots[slot])
        if held & ~_PLACE == label and entries[2 * (held & _PLACE) - 2 + column] == value:
            break
        slot = (slot + 1) & last
    return slot


@inlined
def _file(ring: Int64s, table: Slots, slot: int, place: int) -> None:
    """Make this entry its id's latest, in the slot that `_find` gave for the id."""
    slots, entries = pointer(table), pointer(ring)
    earlier = slots[slot] & _PLACE
    if earlier:
        key = entries[2 * earlier - 1]
        slots[_find(ring, table, key, int64(1))] = key & _TAG | _BY_KEY | earlier
    slots[slot] = entries[2 * place] & _TAG | place + 1


@lean_kernel
def admit(
    ring: Int64s,
    table: Slots,
    hashes: Int64s,
    stores: Int64s,
    is_new: Bools,
    place: int,
    room: int,
) -> tuple[int, int]:
    """Clear `is_new` for the repeats, and add the others from `place` on until `room` is used up.

    Return the rows that are done and the entries added. With a room of -1 it only looks.
    """
    slots, entries, added = pointer(table), pointer(ring), 0
    for row in range(len(hashes)):
        prefetch(slots, hashes[min(row + _AHEAD, len(hashes) - 1)] >> 32 & len(table) - 1)
        if not is_new[row]:
            continue
        key = 0 if stores[row] == NO_STORE else mix(hashes[row] ^ mix(stores[row])) | 1
        slot = _find(ring, table, hashes[row], int64(0))
        latest = slots[slot] & _PLACE
        if latest:
            its_key = entries[2 * latest - 1]
            is_same = key == 0 or its_key == 0 or its_key == key
            if is_same or slots[_find(ring, table, key, int64(1))]:
                is_new[row] = False
                continue
        if added == room:
            return row, added
        if room > 0:
            entries[2 * (place + added)], entries[2 * (place + added) + 1] = hashes[row], key
            _file(ring, table, slot, place + added)
            added += 1
    return len(hashes), added


@lean_kernel
def refile(ring: Int64s, table: Slots, start: int, stop: int) -> None:
    """Index the entries at these places."""
    for place in range(start, stop):
        prefetch(pointer(table), ring[2 * min(place + _AHEAD, stop - 1)] >> 32 & len(table) - 1)
        _file(ring, table, _find(ring, table, ring[2 * place], int64(0)), place)


@lean_kernel
def forget(ring: Int64s, table: Slots, start: int, stop: int) -> None:
    """Take the entries at these places out of the index, and close the gaps that they leave."""
    slots, entries, last = pointer(table), pointer(ring), len(table) - 1
    for place in range(start, stop):
        prefetch(slots, entries[2 * min(place + _AHEAD, stop - 1)] >> 32 & last)
        gap = _find(ring, table, entries[2 * place], int64(0))
        if slots[gap] & _PLACE != place + 1:
            gap = _find(ring, table, entries[2 * place + 1], int64(1))
        slot = (gap + 1) & last
        while slots[slot]:
            held = int64(slots[slot])
            home = entries[2 * (held & _PLACE) - 2 + (held >> 24 & 1)] >> 32
            if (slot - home) & last >= (slot - gap) & last:
                slots[gap], gap = held, slot
            slot = (slot + 1) & last
        slots[gap] = 0
