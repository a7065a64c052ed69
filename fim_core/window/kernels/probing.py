"""Steps 2 and 3 of the rule for a block's candidates of one size: find, then start or update.

A slot is taken if it was at the block's first basket (`floor`), so none comes free within a block.
A set that starts at a glance thus does so before all the mentions of it that are left to update.
"""

from typing import Any

from fim_core.native.intrinsics import (
    at,
    inlined,
    int64,
    lowest_bit,
    pointer,
    prefetch,
)
from fim_core.window.kernels.block import AHEAD, PARENT_SHIFT, ROW_MASK, Block
from fim_core.window.kernels.candidates import basket_of, spell_out
from fim_core.window.kernels.layout import (
    HASH_SHIFT,
    ITEM_BITS,
    ITEM_MASK,
    PARENT_MASK,
    SCAN,
    SPILL,
    STRIDE,
    Records,
    Table,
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
def list_candidate(table: Table, block: Block, row: int, run: int, left: int) -> tuple[int, int]:
    """Like `spell_out`, and start loading the candidate's bucket."""
    following = spell_out(block, row, run, left)
    bucket = home_bucket(table, at(block.candidates, row)["code"] >> HASH_SHIFT)
    prefetch(pointer(table.directory), bucket)
    return following


@inlined
def glance(
    table: Table, block: Block, start: int, end: int, floor: int, run: int, left: int
) -> tuple[int, int, int]:
    """Sort candidates into absent and known by their home buckets, and list as many more.

    Return the number known, and where the listing has got to.
    """
    absent_rows, known_rows, known = pointer(block.absent), pointer(block.known), 0
    for row in range(start, end):
        run, left = list_candidate(table, block, row + AHEAD, run, left)
        set_hash = at(block.candidates, row)["code"] >> HASH_SHIFT
        bucket = home_bucket(table, set_hash)
        taken = taken_lanes(table, bucket, floor)
        # The first match; or the spill lane, if the set may have spilled; or else, counted from 32,
        # the first free lane, which in a full bucket is the spill lane too.
        lane = lowest_bit(
            (tagged_lanes(table, bucket, set_hash) | 1 << SPILL) & taken | ~taken << 32
        )
        found = bucket + (lane & 31) << _SLOT_SHIFT | row
        absent_rows[row - start - known] = known_rows[known] = found
        known += lane < 32
    for turn in range(min(known, AHEAD)):
        prefetch(pointer(table.sets), entry_at(table, known_rows[turn] >> _SLOT_SHIFT))
    return known, run, left


@inlined
def gather_entries(state: Any, table: Table, wanted: int, floor: int) -> None:
    """Have this many entries in `table.free`. Looking them over brings them into the cache."""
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
    state: Any, table: Table, block: Block, size: int, absent: int, known: int, floor: int
) -> int:
    """Start the absent candidates that may. Return the number known, with any now in doubt."""
    absent_rows, known_rows = pointer(block.absent), pointer(block.known)
    parents, free = block.parents[~size & 1], state["free_entries"]
    for turn in range(absent):
        slot, row = absent_rows[turn] >> _SLOT_SHIFT, absent_rows[turn] & ROW_MASK
        candidate = at(block.candidates, row)
        # The slot may have been taken since the glance, perhaps by this very set.
        if at(table.directory, slot) >= floor or slot & STRIDE - 1 == SPILL:
            position = known
            while position and known_rows[position - 1] & ROW_MASK > row:
                known_rows[position] = known_rows[position - 1]
                position -= 1
            known_rows[position] = SPILL << _SLOT_SHIFT | row
            known += 1
        elif candidate["place"] & 1:
            free -= 1
            number, set_hash = at(table.free, free), candidate["code"] >> HASH_SHIFT
            step, key = at(block.steps, basket_of(candidate["place"])), _key_of(parents, candidate)
            fill_slot(table, slot, set_hash, number, level_of(step["weight"]))
            _start(at(table.sets, number), key, set_hash, step)
    state["load"] += state["free_entries"] - free
    state["free_entries"] = free
    return known


@inlined
def _search(state: Any, table: Table, candidate: Any, key: int, step: Any, floor: int) -> int:
    """Return the slot of a set that a glance did not find, or -1 if it starts now or is absent."""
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
    table: Table,
    block: Block,
    size: int,
    known: int,
    floor: int,
    may_cut: int,
    tracked: int,
) -> int:
    """Count the known candidates that are tracked, and add the fertile ones to `block.tracked`.

    The others are added too if they may count towards a cut. Return the list's new length.
    """
    directory, known_rows, parents = (
        pointer(table.directory),
        pointer(block.known),
        block.parents[~size & 1],
    )
    entries, tracked_rows = pointer(block.entries), pointer(block.tracked)
    for turn in range(min(known, AHEAD)):
        entries[turn] = entry_at(table, known_rows[turn] >> _SLOT_SHIFT)
    for turn in range(known):
        if turn + AHEAD < known:
            entries[turn + AHEAD] = coming = entry_at(
                table, known_rows[turn + AHEAD] >> _SLOT_SHIFT
            )
            prefetch(pointer(table.sets), coming)
        slot, row, number = (
            known_rows[turn] >> _SLOT_SHIFT,
            known_rows[turn] & ROW_MASK,
            entries[turn],
        )
        candidate, entry = at(block.candidates, row), at(table.sets, number)
        step, key = at(block.steps, basket_of(candidate["place"])), _key_of(parents, candidate)
        if slot & STRIDE - 1 == SPILL or entry["key"] != key or entry["count"] < step["half"]:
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
