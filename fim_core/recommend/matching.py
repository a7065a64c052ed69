"""Finds the baskets that hold each slot of a cart, which is rows of (slot, code).

`held[0, slot]` is their bitmap. For a stand-in, `held[1, slot]` has those with two of its items.
"""

import math

from fim_core.native.arrays import Int32s, Int64s
from fim_core.native.intrinsics import count_bits, inlined, int64, lean_kernel
from fim_core.native.pointers import pointer
from fim_core.recommend.layout import (
    RankingRules,
    Sales,
    Scratch,
    bitmap_in,
    find_holders,
    holders_in,
    index_in,
    words_of,
)

COMMON = 20.0
"""Smooths the count by which a slot is weighted, so that no rare item dominates."""


@lean_kernel
def match(sales: Sales, rules: RankingRules, cart: Int32s, scratch: Scratch, held: Int64s) -> int:
    """Return the number of slots."""
    slots = int64(0)
    for entry in range(len(cart)):
        if cart[entry, 0] < 0:
            continue
        scratch.slot_codes[slots] = code = cart[entry, 1]
        held[0, slots] = 0
        if len(rules.values):
            held[1, slots] = 0
            _add_value(sales, rules.values, code, held[0, slots], held[1, slots])
        else:
            _add_item(sales, code, scratch.spans, held[0, slots])
        slots += 1
    scratch.any_slot[:], any_slot = 0, pointer(scratch.any_slot)
    for slot in range(slots):
        count, words = int64(0), pointer(held[0, slot])
        for at in range(len(scratch.any_slot)):
            count += count_bits(words[at])
            any_slot[at] |= words[at]
        scratch.slot_counts[slot] = count
        scratch.slot_rarities[slot] = 1 / math.sqrt(count + COMMON)
    return slots


@inlined
def _add_item(sales: Sales, item: int, spans: Int64s, held: Int64s) -> None:
    once = pointer(held)
    find_holders(sales.runs, item, spans)
    for run in range(len(sales.runs)):
        first, _ = words_of(sales.runs, run)
        bitmap, words = bitmap_in(sales.runs, run, item)
        for at in range(words):
            once[first + at] = bitmap[at]
        if not words:
            rows, length = holders_in(sales.runs, run, spans)
            for at in range(length):
                once[first + (rows[at] >> 6)] |= int64(1) << (rows[at] & 63)


@inlined
def _add_value(sales: Sales, values: Int32s, value: int, held: Int64s, held_twice: Int64s) -> None:
    once, twice = pointer(held), pointer(held_twice)
    for run in range(len(sales.runs)):
        (first, _), (items, starts, rows, length) = (
            words_of(sales.runs, run),
            index_in(sales.runs, run),
        )
        for place in range(length):
            if pointer(values)[items[place]] == value:
                for at in range(starts[place], starts[place + 1]):
                    word, bit = first + (rows[at] >> 6), int64(1) << (rows[at] & 63)
                    twice[word] |= once[word] & bit
                    once[word] |= bit


@inlined
def overlap_of(scratch: Scratch, held: Int64s, slots: int, basket: int) -> tuple[int, float]:
    """Return how many slots the basket holds, and the sum of their rarities."""
    shared, overlap, words, rarities = int64(0), 0.0, pointer(held), pointer(scratch.slot_rarities)
    for slot in range(slots):
        holds = words[slot * held.shape[2] + (basket >> 6)] >> (basket & 63) & 1
        shared += holds
        overlap += holds * rarities[slot]
    return shared, overlap
