"""Finds a rule from a part of the cart to an item, with its true counts."""

import numpy as np

from fim_core.itemsets.measures import least_confidence
from fim_core.native.intrinsics import inlined, int64, lean_kernel, lowest_bit
from fim_core.native.pointers import pointer
from fim_core.recommend.layout import CLASSES, RankingRules, Records, Sales, Scratch, holders_in
from fim_core.recommend.matching import pattern_of

LONGEST_BECAUSE = 3
ROUNDING = 1 - 1e-9
"""A count or a lift that misses its threshold only by rounding passes."""

_least_confidence = inlined(least_confidence)


@lean_kernel
def explain(
    sales: Sales,
    rules: RankingRules,
    item: int,
    scratch: Scratch,
    patterns: Records,
    matched: tuple[int, int],
) -> tuple[int, float, float]:
    """Return the slots of the left side, or 0 if no rule passes; the rule's count; the left's.

    It takes the slot that gives the surest rule, and adds others for as long as one makes it surer.
    """
    made, marked = matched
    _tally_patterns(sales, item, scratch, patterns, marked)
    least_count, least_share = rules.min_count * ROUNDING, rules.min_lift * ROUNDING
    least_share *= sales.counts[item] / sales.weight
    together, lefts = scratch.slot_counts[1], scratch.slot_counts[0]
    chosen, count, left, rank = int64(0), 0.0, 0.0, -1.0
    # With `across` the left side has one item, since two of the cart might share a group.
    longest = 1 if len(rules.groups) else LONGEST_BECAUSE
    for _ in range(longest):
        before, further = chosen, int64(0)
        for at in range(1, made):
            if patterns[at].tally:
                slots, tally = patterns[at].slots, patterns[at].tally
                further = _add_to_further(slots, tally, before, further, together)
        further = _reaching(further, together, least_count)
        if not further:
            break
        if before:
            lefts, known = scratch.slot_counts[2], int64(0)
            for at in range(made):
                slots = patterns[at].slots & (before | further)
                known = _add_to_further(slots, patterns[at].weight, before, known, lefts)
        while further:
            slot = lowest_bit(further)
            further &= further - 1
            carts = max(lefts[slot], together[slot])
            # Any rule with enough lift outranks those without.
            new = _least_confidence(together[slot], carts) + (together[slot] >= least_share * carts)
            if new * ROUNDING > rank:
                chosen, count, left, rank = before | int64(1) << slot, together[slot], carts, new
        if chosen == before:
            break
    for at in range(made):
        patterns[at].tally = 0.0
    return chosen if count >= least_share * left else int64(0), count, left


@inlined
def _tally_patterns(
    sales: Sales, item: int, scratch: Scratch, patterns: Records, marked: int
) -> None:
    """Weigh the item's baskets by pattern."""
    weights, classes = pointer(sales.weights), pointer(sales.classes)
    of_class = pointer(scratch.class_patterns)
    stamp, bit = scratch.stamp[0], sales.staple_bits[item]
    if not bit:
        for run in range(len(sales.runs)):
            first, rows, length = holders_in(sales.runs, run, item)
            for at in range(length):
                number = pattern_of(sales, scratch, stamp, first + rows[at])
                patterns[np.uint64(number)].tally += weights[first + rows[at]]
        return
    # Multiplying by the test avoids a branch that cannot be predicted.
    for kind in range(CLASSES):
        patterns[of_class[kind]].tally += sales.class_weights[kind] * (kind & bit != 0)
    for basket in scratch.marked[:marked]:  # These have left their class's pattern.
        weight = weights[basket] * (classes[basket] & bit != 0)
        patterns[np.uint64(of_class[classes[basket]])].tally -= weight
        patterns[np.uint64(pointer(scratch.patterns_of)[basket] - stamp)].tally += weight


@inlined
def _add_to_further(slots: int, weight: float, chosen: int, known: int, sums: Records) -> int:
    """If `slots` has all that are chosen, add `weight` to its others. `known` have a sum so far."""
    others = slots & ~chosen if slots & chosen == chosen else int64(0)
    while others:
        slot = lowest_bit(others)
        sums[slot] = weight + (sums[slot] if known >> slot & 1 else 0.0)
        known |= int64(1) << slot
        others &= others - 1
    return known


@inlined
def _reaching(slots: int, sums: Records, least: float) -> int:
    reaching = int64(0)
    while slots:
        slot = lowest_bit(slots)
        reaching |= int64(sums[slot] >= least and sums[slot] > 0) << slot
        slots &= slots - 1
    return reaching
