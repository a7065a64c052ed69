"""The baskets that share items with a cart vote for their other items.

A cart is rows of (slot, code). docs/recommendations.md has the formulas.
"""

import math

from fim_core.native.arrays import Int32s
from fim_core.native.intrinsics import count_bits, int64, lean_kernel
from fim_core.native.pointers import pointer
from fim_core.recommend.layout import Records, Sales, Scratch, baskets_in, holders_in

VOTERS = 500
"""Of each item's baskets, so many of the latest vote."""
COMMON = 20.0
"""Added to an item's count, so that one that has hardly sold does not drown the others."""


@lean_kernel
def match(sales: Sales, cart: Int32s, scratch: Scratch, patterns: Records) -> int:
    """Give each basket the pattern of the slots that it holds, and return how many there are."""
    weights, patterns_of = pointer(sales.weights), pointer(scratch.patterns_of)
    stamp, made, first_new = scratch.stamp[0], 1, 1
    root = patterns[0]
    root.slots, root.child, root.overlap, root.tally = 0, 0, 0.0, 0.0
    for entry in range(len(cart)):
        slot, item = cart[entry, 0], cart[entry, 1]
        for run in range(len(sales.runs) if slot >= 0 else 0):
            first, rows, length = holders_in(sales.runs, run, item)
            for at in range(length):
                basket = first + rows[at]
                old = max(patterns_of[basket] - stamp, 0)
                if old >= first_new:  # It holds another item of this slot.
                    continue
                parent = patterns[old]
                if parent.child < first_new:
                    new, parent.child = patterns[made], made
                    new.slots, new.parent = parent.slots | int64(1) << slot, old
                    new.child, new.weight, new.tally = 0, 0.0, 0.0
                    made += 1
                patterns_of[basket] = stamp + parent.child
                patterns[parent.child].weight += weights[basket]
        if slot >= 0 and (entry + 1 == len(cart) or cart[entry + 1, 0] != slot):
            count = 0.0
            for at in range(first_new, made):
                count += patterns[at].weight
            for at in range(first_new, made):
                parent = patterns[patterns[at].parent]
                patterns[at].overlap = parent.overlap + 1 / (count + COMMON)
                parent.weight -= patterns[at].weight
            scratch.slot_counts[0, slot], first_new = count, made
    return made


@lean_kernel
def vote(
    sales: Sales, cart: Int32s, scratch: Scratch, patterns: Records
) -> tuple[int, float, float, float]:
    """Tally each item's votes, and the weight of the voters that hold it.

    Return how many candidates that lists, the sum of the votes and of their squares, and the most
    weight that any slot has in baskets that did not vote.
    """
    weights, patterns_of = pointer(sales.weights), pointer(scratch.patterns_of)
    has_voted, candidates = pointer(scratch.has_voted), pointer(scratch.candidates)
    stamp, tallies = scratch.stamp[0], scratch.tallies
    listed, total, squares, unheard, slot_unheard = 0, 0.0, 0.0, 0.0, 0.0
    for entry in range(len(cart)):
        slot, item = cart[entry, 0], cart[entry, 1]
        if slot < 0:
            continue
        wanted, heard = VOTERS, 0.0
        for run in range(len(sales.runs) - 1, -1, -1):
            if not wanted:
                break
            first, rows, length = holders_in(sales.runs, run, item)
            _, _, offsets, codes = baskets_in(sales.runs, run)
            taken = min(length, wanted)
            wanted -= taken
            for at in range(length - 1, length - taken - 1, -1):
                row = int64(rows[at])
                weight, pattern = weights[first + row], patterns[patterns_of[first + row] - stamp]
                heard += weight
                shared = count_bits(pattern.slots)
                others = offsets[row + 1] - offsets[row] - shared
                if has_voted[first + row] == stamp or not weight:
                    continue
                has_voted[first + row] = stamp
                say = math.sqrt(weight) * pattern.overlap * shared if others else 0.0
                total, squares, share = total + say, squares + say * say, say / max(others, 1)
                for place in range(offsets[row], offsets[row + 1]):
                    code = codes[place]
                    tally = tallies[code & 0x7FFFFFFF]  # The mask spares a test for a negative.
                    candidates[listed] = code
                    listed += tally.seen == 0
                    tally.votes += share
                    tally.seen += weight
        if entry and cart[entry - 1, 0] != slot:
            slot_unheard = 0.0
        slot_unheard += 0.0 if wanted else sales.counts[item] - heard
        unheard = max(unheard, slot_unheard)
    return listed, total, squares, unheard
