"""Steps 2 and 3 of the rule for a block's candidates of one size: find, then start or update.

`floor` is the level of a count of 1/2 at the block's first basket. It stays fixed, so no slot comes
free in the middle of a block. See docs/counter-inside.md.
"""

from typing import Any

from fim_core.native.intrinsics import inlined, int64, lowest_bit, prefetch
from fim_core.native.pointers import at, pointer
from fim_core.window.kernels.block import AHEAD, PARENT_SHIFT, ROW_MASK, BlockArrays
from fim_core.window.kernels.candidates import basket_of, write_candidate
from fim_core.window.kernels.layout import (
    HASH_SHIFT,
    ITEM_BITS,
    ITEM_MASK,
    PARENT_MASK,
    SCAN,
    SPILL,
    STRIDE,
    Records,
    SetArrays,
    count_at,
    enter_set,
    entry_at,
    fill_slot,
    find_slot,
    free_slot,
    home_bucket,
    level_of,
    tagged_lanes,
    taken_lanes,
)

_SLOT_SHIFT = 20


@inlined
def list_candidate(
    table: SetArrays, block: BlockArrays, row: int, run: int, left: int
) -> tuple[int, int]:
    """Like `write_candidate`, and start loading the candidate's bucket."""
    following = write_candidate(block, row, run, left)
    bucket = home_bucket(table, at(block.candidates, row)["code"] >> HASH_SHIFT)
    prefetch(pointer(table.directory), bucket)
    return following


@inlined
def probe_home_buckets(
    table: SetArrays, block: BlockArrays, start: int, end: int, floor: int, run: int, left: int
) -> tuple[int, int, int]:
    """Sort candidates into absent and matched by their home buckets, and list as many more.

    Return the number matched, and where the listing has got to.
    """
    absent_rows, matched_rows, matched = pointer(block.absent), pointer(block.matched), 0
    for row in range(start, end):
        run, left = list_candidate(table, block, row + AHEAD, run, left)
        set_hash = at(block.candidates, row)["code"] >> HASH_SHIFT
        bucket = home_bucket(table, set_hash)
        taken = taken_lanes(table, bucket, floor)
        # `lane` is the first of these: a slot with the set's tag; the spill lane, if the set may be
        # in a later bucket; 32 plus a free slot; 32 plus the spill lane, if the bucket is full.
        lane = lowest_bit(
            (tagged_lanes(table, bucket, set_hash) | 1 << SPILL) & taken | ~taken << 32
        )
        found = bucket + (lane & 31) << _SLOT_SHIFT | row
        absent_rows[row - start - matched] = matched_rows[matched] = found
        matched += lane < 32
    for turn in range(min(matched, AHEAD)):
        prefetch(pointer(table.sets), entry_at(table, matched_rows[turn] >> _SLOT_SHIFT))
    return matched, run, left


@inlined
def gather_entries(state: Any, table: SetArrays, wanted: int, floor: int) -> None:
    """Fill `table.free` with this many free entries. The scan also brings them into the cache."""
    free, listed, hand = pointer(table.free), state["free_entries"], state["hand"]
    dead_below = max(state["swept_below"], count_at(floor))
    while listed < wanted:
        end = hand + SCAN
        is_fresh = hand >= state["written"]
        for number in range(hand, end):
            prefetch(pointer(table.sets), number + 4 * SCAN)
            free[listed] = number
            listed += is_fresh or at(table.sets, number)["count"] < dead_below
        hand = end
    state["free_entries"], state["hand"] = listed, hand


@inlined
def _key_of(parents: Records, candidate: Any) -> int:
    return int(
        at(parents, candidate["place"] >> PARENT_SHIFT)["key"] | candidate["code"] & ITEM_MASK
    )


@inlined
def _start(entry: Any, key: int, set_hash: int, step: Any) -> None:
    entry["key"], entry["hash"], entry["missed"] = key, set_hash << 1, step["missed"]
    entry["count"], entry["short"] = step["weight"], step["short_weight"]


@inlined
def start_sets(
    state: Any,
    table: SetArrays,
    block: BlockArrays,
    size: int,
    absent: int,
    matched: int,
    floor: int,
) -> int:
    """Start the absent candidates that may. Return the new length of `block.matched`."""
    absent_rows, matched_rows = pointer(block.absent), pointer(block.matched)
    parents, free = block.parents[~size & 1], state["free_entries"]
    for turn in range(absent):
        slot, row = absent_rows[turn] >> _SLOT_SHIFT, absent_rows[turn] & ROW_MASK
        candidate = at(block.candidates, row)
        # An earlier basket may have just started this very set here. So unless the slot is still
        # free, leave the candidate to `update_sets`, in the order of the baskets.
        if at(table.directory, slot) >= floor or slot & STRIDE - 1 == SPILL:
            position = matched
            while position and matched_rows[position - 1] & ROW_MASK > row:
                matched_rows[position] = matched_rows[position - 1]
                position -= 1
            matched_rows[position] = SPILL << _SLOT_SHIFT | row
            matched += 1
        elif candidate["place"] & 1:
            free -= 1
            number, set_hash = at(table.free, free), candidate["code"] >> HASH_SHIFT
            step, key = at(block.steps, basket_of(candidate["place"])), _key_of(parents, candidate)
            fill_slot(table, slot, set_hash, number, level_of(step["weight"]))
            _start(at(table.sets, number), key, set_hash, step)
    state["load"] += state["free_entries"] - free
    state["free_entries"] = free
    return matched


@inlined
def _search(state: Any, table: SetArrays, candidate: Any, key: int, step: Any, floor: int) -> int:
    """Probe past the home bucket. Return the slot, or -1 if the set starts now or is absent."""
    set_hash = candidate["code"] >> HASH_SHIFT
    slot = find_slot(table, set_hash, key, floor)
    number = entry_at(table, slot) if slot >= 0 else 0
    count = at(table.sets, number)["count"]
    if slot >= 0 and count >= step["half"]:
        enter_set(table, slot, set_hash, number, level_of(count + step["weight"]))
        return slot
    if candidate["place"] & 1:
        if slot < 0:
            state["free_entries"] -= 1
            slot, number = free_slot(table, set_hash, floor), at(table.free, state["free_entries"])
        _start(at(table.sets, number), key, set_hash, step)
        enter_set(table, slot, set_hash, number, level_of(step["weight"]))
        state["load"] += 1
    return -1


@inlined
def update_sets(
    state: Any,
    records: Records,
    table: SetArrays,
    block: BlockArrays,
    size: int,
    matched: int,
    floor: int,
    may_cut: int,
    tracked: int,
) -> int:
    """Count the matched candidates that are tracked, and add the fertile ones to `block.tracked`.

    With `may_cut` all are added, since all count towards a cut. Return the list's new length.
    """
    directory, matched_rows = pointer(table.directory), pointer(block.matched)
    parents = block.parents[~size & 1]
    entries, tracked_rows = pointer(block.entries), pointer(block.tracked)
    for turn in range(min(matched, AHEAD)):
        entries[turn] = entry_at(table, matched_rows[turn] >> _SLOT_SHIFT)
    for turn in range(matched):
        if turn + AHEAD < matched:
            coming = entry_at(table, matched_rows[turn + AHEAD] >> _SLOT_SHIFT)
            entries[turn + AHEAD] = coming
            prefetch(pointer(table.sets), coming)
        slot, row = matched_rows[turn] >> _SLOT_SHIFT, matched_rows[turn] & ROW_MASK
        number = entries[turn]
        candidate, in_doubt = at(block.candidates, row), slot & STRIDE - 1 == SPILL
        entry = at(table.sets, 0 if in_doubt else number)  # The spill lane has no entry.
        step, key = at(block.steps, basket_of(candidate["place"])), _key_of(parents, candidate)
        if in_doubt or entry["key"] != key or entry["count"] < step["half"]:
            slot = _search(state, table, candidate, key, step, floor)
            if slot < 0:
                continue
            number = entry_at(table, slot)
            entry = at(table.sets, number)
        is_open, count = int64(entry["count"] >= step["gate"]), entry["count"] + step["weight"]
        entry["count"], entry["short"] = count, entry["short"] + step["short_weight"]
        entry["hash"] = flagged = int64(entry["hash"]) | is_open
        directory[slot] = level_of(count)
        tracked_rows[tracked] = number << 32 | row << 2 | (flagged & 1) << 1 | is_open
        tracked += (flagged | may_cut) & 1
        if size == 2:
            for item in (key >> ITEM_BITS & PARENT_MASK, key & ITEM_MASK):
                at(records, item)["reach"] = max(at(records, item)["reach"], count)
    return tracked
