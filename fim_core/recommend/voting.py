"""The baskets that share items with a cart vote for their other items.

docs/recommendations.md has the formulas.
"""

import math
from typing import NamedTuple

import numpy as np

from fim_core.native.arrays import Int64s
from fim_core.native.intrinsics import (
    count_bits,
    inlined,
    int64,
    lean_kernel,
    lowest_bit,
    prefetch,
)
from fim_core.native.pointers import pointer
from fim_core.recommend.layout import (
    NEEDS_NO_RULE,
    RankingRules,
    Sales,
    Scratch,
    baskets_in,
    weights_in,
    words_of,
)
from fim_core.recommend.matching import overlap_of

VOTERS = 500
"""Of each slot's baskets, so many of the latest vote."""
PRIOR_VOTERS = 25.0
"""An item's share of the votes is shrunk to its usual share, as if by so many more voters."""
_MORE_ITEMS = 2
"""A vote is split among so many more items than there are, or the smallest baskets would decide."""
_LEAST_WEIGHT = 1e-5
"""However old a basket is, it has a say."""
_ORDER_FADING, _PER_SHARED_ITEM = 0.97, 0.5


class Poll(NamedTuple):
    per_vote: float
    per_count: float
    """An item's share is its votes times the one, and its count times the other."""
    unheard: float
    """The most baskets of any slot that did not vote."""
    mean_others: float
    """How many items a voter has beside the cart's."""


@lean_kernel
def vote(sales: Sales, scratch: Scratch, held: Int64s, slots: int) -> Poll:
    """Fill `votes` and `voter_counts`."""
    unheard = _choose_voters(scratch, held, slots)
    scratch.votes[:], scratch.voter_counts[:] = 0, 0
    votes, voter_counts = pointer(scratch.votes), pointer(scratch.voter_counts)
    rows, shares = pointer(scratch.rows), pointer(scratch.shares)
    total, squares, voters, all_others = 0.0, 0.0, 0, 0
    for run in range(len(sales.runs)):
        first, _ = words_of(sales.runs, run)
        offsets, codes = baskets_in(sales.runs, run)
        weights, has_weights = weights_in(sales.runs, run)
        length = _list_rows(sales, scratch, scratch.voters, run)
        for at in range(length):
            start, stop = offsets[rows[at]], offsets[rows[at] + 1]
            for ahead in (0, 16, 32):
                prefetch(codes, min(start + ahead, stop - 1))
            prefetch(codes, stop - 1)
            shared, overlap = overlap_of(scratch, held, slots, 64 * first + rows[at])
            others = stop - start - shared
            weight = max(weights[rows[at]], _LEAST_WEIGHT) if has_weights else _LEAST_WEIGHT
            recency = math.sqrt(math.sqrt(math.sqrt(weight)))
            shares[at] = recency * overlap * shared / (others + _MORE_ITEMS) if others else 0.0
            say = shares[at] * others
            total, squares, all_others = total + say, squares + say * say, all_others + others
        for at in range(length):
            share = np.float32(shares[at])
            for place in range(offsets[rows[at]], offsets[rows[at] + 1]):
                item = codes[place]
                votes[item] += share
                voter_counts[item] += 1
        voters += length
    heard = total * total / squares if squares else 0.0
    per_vote = heard / (heard + PRIOR_VOTERS) / total if squares else 0.0
    per_count = PRIOR_VOTERS / (heard + PRIOR_VOTERS) / max(sales.lines, 1)
    return Poll(per_vote, per_count, unheard, all_others / max(voters, 1))


@lean_kernel
def count_holders(sales: Sales, scratch: Scratch) -> None:
    """Fill `holder_counts`, from all baskets that hold a slot."""
    scratch.holder_counts[:], counts = 0, pointer(scratch.holder_counts)
    for run in range(len(sales.runs)):
        offsets, codes = baskets_in(sales.runs, run)
        for row in scratch.rows[: _list_rows(sales, scratch, scratch.any_slot, run)]:
            for place in range(offsets[row], offsets[row + 1]):
                counts[codes[place]] += 1


@inlined
def _choose_voters(scratch: Scratch, held: Int64s, slots: int) -> float:
    """Fill `voters`, and return the most baskets that any slot has beyond its own."""
    scratch.voters[:], voters, unheard = 0, pointer(scratch.voters), 0.0
    for slot in range(slots):
        words, at, wanted = pointer(held[0, slot]), len(scratch.voters), int64(VOTERS)
        while at and wanted:
            at -= 1
            bits = words[at]
            for _ in range(count_bits(bits) - wanted):
                bits ^= int64(1) << lowest_bit(bits)
            voters[at] |= bits
            wanted -= count_bits(bits)
        unheard = max(unheard, scratch.slot_counts[slot] - VOTERS)
    return unheard


@inlined
def _list_rows(sales: Sales, scratch: Scratch, bitmap: Int64s, run: int) -> int:
    """Fill `rows`. A rare item's baskets lie far apart, so each is asked for early."""
    (first, words), (offsets, _) = words_of(sales.runs, run), baskets_in(sales.runs, run)
    rows, length = pointer(scratch.rows), 0
    for word in range(words):
        bits = pointer(bitmap)[first + word]
        while bits:
            rows[length] = row = 64 * word + lowest_bit(bits)
            prefetch(offsets, row)
            prefetch(weights_in(sales.runs, run)[0], row)
            bits ^= int64(1) << lowest_bit(bits)
            length += 1
    return length


@lean_kernel
def add_habits(
    sales: Sales, rules: RankingRules, scratch: Scratch, held: Int64s, slots: int
) -> float:
    """Let the customer's orders vote too. Return what to divide each item's strength by."""
    stamp, run, weight, total = scratch.stamp[0], len(sales.runs) - 1, 1.0, 0.0
    for basket in rules.orders[::-1]:
        while 64 * words_of(sales.runs, run)[0] > basket:
            run -= 1
        offsets, codes = baskets_in(sales.runs, run)
        row = basket - 64 * words_of(sales.runs, run)[0]
        say = weight * (1 + _PER_SHARED_ITEM * overlap_of(scratch, held, slots, basket)[0])
        for place in range(offsets[row], offsets[row + 1]):
            habit = scratch.habits[codes[place]]
            if habit.stamp != stamp:
                habit.stamp, habit.strength, habit.orders = stamp, 0.0, 0
            habit.strength += say
            habit.orders += 1
            scratch.voter_counts[codes[place]] |= NEEDS_NO_RULE
        weight, total = weight * _ORDER_FADING, total + say
    return math.sqrt(total + 1)


@inlined
def orders_with(rules: RankingRules, scratch: Scratch, item: int) -> int:
    """Return how many of the customer's orders hold the item."""
    if len(rules.orders) and scratch.habits[item].stamp == scratch.stamp[0]:
        return int64(scratch.habits[item].orders)
    return int64(0)
