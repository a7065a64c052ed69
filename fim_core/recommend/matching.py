"""Sorts the baskets into patterns, by which slots of the cart they hold.

A cart is rows of (slot, code). A staple's baskets are too many to visit for each cart, so they are
sorted a class at a time: the baskets of a class hold the same staples. Then the baskets of the
other slots are marked one by one.
"""

from fim_core.native.arrays import Int32s
from fim_core.native.intrinsics import choose, inlined, int64, lean_kernel
from fim_core.native.pointers import at, pointer
from fim_core.recommend.layout import CLASSES, Records, Sales, Scratch, holders_in

COMMON = 20.0
"""Smooths the inverse count by which a slot is weighted, so that no rare item dominates."""


@inlined
def pattern_of(sales: Sales, scratch: Scratch, stamp: int, basket: int) -> int:
    own = at(scratch.patterns_of, basket) - stamp
    return int64(choose(own > 0, own, at(scratch.class_patterns, at(sales.classes, basket))))


@lean_kernel
def match(sales: Sales, cart: Int32s, scratch: Scratch, patterns: Records) -> tuple[int, int]:
    """Return how many patterns that makes, and how many baskets are marked."""
    weights, patterns_of = pointer(sales.weights), pointer(scratch.patterns_of)
    stamp, made, marked, root = scratch.stamp[0], int64(1), int64(0), patterns[0]
    root.slots, root.child, root.overlap, root.tally = 0, 0, 0.0, 0.0
    scratch.class_patterns[:], listed = 0, pointer(scratch.marked)
    for entry in range(len(cart)):
        bit = staple_bit(sales, cart, entry)
        if bit:
            first_new = made
            for kind in range(CLASSES):
                if kind & bit and sales.class_weights[kind]:
                    old = int64(scratch.class_patterns[kind])
                    new, made = _child(patterns, old, cart[entry, 0], first_new, made)
                    scratch.class_patterns[kind] = new
                    patterns[new].weight += sales.class_weights[kind]
            scratch.slot_counts[0, cart[entry, 0]] = _close_slot(patterns, first_new, made)
    first_new = made
    for entry in range(len(cart)):
        slot, item = cart[entry, 0], cart[entry, 1]
        if slot < 0 or staple_bit(sales, cart, entry):
            continue
        for run in range(len(sales.runs)):
            first, rows, length = holders_in(sales.runs, run, item)
            for place in range(length):
                basket = first + rows[place]
                old = pattern_of(sales, scratch, stamp, basket)
                if old < first_new:  # Or else it holds another item of this slot.
                    listed[marked] = basket
                    marked += patterns_of[basket] <= stamp
                    new, made = _child(patterns, old, slot, first_new, made)
                    patterns_of[basket] = stamp + new
                    patterns[new].weight += weights[basket]
        if _ends_slot(cart, entry):
            scratch.slot_counts[0, slot], first_new = _close_slot(patterns, first_new, made), made
    return made, marked


@inlined
def _ends_slot(cart: Int32s, entry: int) -> bool:
    return bool(entry + 1 == len(cart) or cart[entry + 1, 0] != cart[entry, 0])


@inlined
def staple_bit(sales: Sales, cart: Int32s, entry: int) -> int:
    """Return the item's bit if it is a staple that has a slot to itself."""
    is_alone = _ends_slot(cart, entry) and (entry == 0 or _ends_slot(cart, entry - 1))
    return int64(sales.staple_bits[cart[entry, 1]] if cart[entry, 0] >= 0 and is_alone else 0)


@inlined
def _child(patterns: Records, old: int, slot: int, first_new: int, made: int) -> tuple[int, int]:
    """Return the pattern that is `old` with this slot, and how many patterns there then are."""
    parent = patterns[old]
    if parent.child < first_new:
        new, parent.child = patterns[made], made
        new.slots, new.parent = parent.slots | int64(1) << slot, old
        new.child, new.weight, new.tally = 0, 0.0, 0.0
        made += 1
    return int64(parent.child), made


@inlined
def _close_slot(patterns: Records, first_new: int, made: int) -> float:
    """Take the new patterns' weight from their parents, and return its sum: the slot's count."""
    count = 0.0
    for new in range(first_new, made):
        count += patterns[new].weight
    for new in range(first_new, made):
        parent = patterns[patterns[new].parent]
        patterns[new].overlap = parent.overlap + 1 / (count + COMMON)
        parent.weight -= patterns[new].weight
    return count
