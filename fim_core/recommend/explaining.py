"""Finds a rule from a part of the cart to an item, with its true counts."""

from fim_core.itemsets.measures import least_confidence
from fim_core.native.arrays import Int64s
from fim_core.native.intrinsics import count_bits, inlined, int64, lean_kernel
from fim_core.native.pointers import pointer
from fim_core.recommend.layout import (
    RankingRules,
    Sales,
    Scratch,
    bitmap_in,
    find_holders,
    holders_in,
    words_of,
)

LONGEST_BECAUSE = 3
_ROUNDING = 1 - 1e-9
"""A lift that misses its threshold only by rounding passes."""

_least_confidence = inlined(least_confidence)


@lean_kernel
def explain(
    sales: Sales,
    rules: RankingRules,
    item: int,
    scratch: Scratch,
    held: Int64s,
    slots: int,
    min_lift: float,
) -> tuple[int, float, float]:
    """Return the slots of the left side, or 0 if no rule passes; the rule's count; the left's.

    It takes the slot that gives the surest rule, and adds others for as long as one makes it surer.
    """
    length = _list_shared(sales, item, scratch)
    least_share = min_lift * _ROUNDING * sales.counts[item] / sales.baskets
    chosen, count, left, rank = int64(0), 0.0, 0.0, -1.0
    first = second = best = int64(0)
    # Two items of the cart might share a group, and two stand-ins say little more than one.
    longest = 1 if len(rules.groups) or len(rules.values) else LONGEST_BECAUSE
    for size in range(min(longest, slots)):
        before = chosen
        for slot in range(slots):
            # An item goes with its own slot only where a basket has another item of that.
            is_own = int64(len(rules.values) and rules.values[item] == scratch.slot_codes[slot])
            together = _count_shared(scratch, length, held[is_own, slot])
            if before >> slot & 1 or together < max(rules.min_count, 1):
                continue
            if (_least_confidence(together, together) + 1) * _ROUNDING <= rank:
                continue
            carts = scratch.slot_counts[slot] - is_own * (sales.counts[item] - together)
            if size:
                carts = _count_all(held[0, first], held[0, second], held[0, slot])
            # Any rule with enough lift outranks those without.
            new = _least_confidence(together, carts) + (together >= least_share * carts)
            if new * _ROUNDING > rank:
                chosen, best = before | int64(1) << slot, slot
                count, left, rank = together, carts, new
        if chosen == before:
            break
        first, second = first if size else best, best
        length = _narrow(scratch, length, held[0, best])
    return chosen if count >= least_share * left else int64(0), count, left


@inlined
def _list_shared(sales: Sales, item: int, scratch: Scratch) -> int:
    """Fill `shared` with the baskets that hold the item and any slot. Return its length."""
    find_holders(sales.runs, item, scratch.spans)
    any_slot, length = pointer(scratch.any_slot), 0
    places, bits = pointer(scratch.shared[0]), pointer(scratch.shared[1])
    for run in range(len(sales.runs)):
        first, _ = words_of(sales.runs, run)
        bitmap, words = bitmap_in(sales.runs, run, item)
        for at in range(words):
            places[length], bits[length] = first + at, bitmap[at] & any_slot[first + at]
            length += bits[length] != 0
        if words:
            continue
        rows, holders = holders_in(sales.runs, run, scratch.spans)
        for at in range(holders):
            word = first + (rows[at] >> 6)
            places[length], bits[length] = word, any_slot[word] & int64(1) << (rows[at] & 63)
            length += bits[length] != 0
    return length


@inlined
def _count_shared(scratch: Scratch, length: int, bitmap: Int64s) -> float:
    places, bits, count = pointer(scratch.shared[0]), pointer(scratch.shared[1]), 0
    for at in range(length):
        count += count_bits(bits[at] & pointer(bitmap)[places[at]])
    return float(count)


@inlined
def _narrow(scratch: Scratch, length: int, bitmap: Int64s) -> int:
    places, bits, kept = pointer(scratch.shared[0]), pointer(scratch.shared[1]), 0
    for at in range(length):
        places[kept], bits[kept] = places[at], bits[at] & pointer(bitmap)[places[at]]
        kept += bits[kept] != 0
    return kept


@inlined
def _count_all(first: Int64s, second: Int64s, third: Int64s) -> float:
    count = 0
    for at in range(len(first)):
        count += count_bits(pointer(first)[at] & pointer(second)[at] & pointer(third)[at])
    return float(count)
