"""The baskets that share items with a cart vote for their other items.

docs/recommendations.md has the formulas.
"""

import math

import numpy as np

from fim_core.native.arrays import Int32s
from fim_core.native.intrinsics import (
    bytes_equal,
    count_bits,
    inlined,
    int64,
    lean_kernel,
    lowest_bit,
    prefetch,
)
from fim_core.native.pointers import pointer
from fim_core.recommend.explaining import ROUNDING
from fim_core.recommend.layout import (
    STAPLES,
    RankingRules,
    Records,
    Sales,
    Scratch,
    baskets_in,
    holders_in,
)
from fim_core.recommend.matching import pattern_of, staple_bit

VOTERS = 500
"""Of each item's baskets, so many of the latest vote."""
PRIOR_VOTERS = 5.0
"""An item's share of the votes is shrunk to its usual share, as if by so many more voters."""


@lean_kernel
def score_candidates(
    sales: Sales, rules: RankingRules, cart: Int32s, scratch: Scratch, patterns: Records
) -> int:
    """List the items that may have a rule, with their scores, and return how many."""
    total, squares, unheard, staples = _vote(sales, cart, scratch, patterns)
    candidates, scores = pointer(scratch.candidates), pointer(scratch.scores)
    counts, usual, scales = pointer(sales.counts), pointer(sales.usual), pointer(rules.scales)
    least, flags = max(rules.min_count * ROUNDING, 5e-324), pointer(scratch.is_voted_for)
    # Items with no votes are candidates too, if older baskets could give them a rule, or if they
    # are best sellers, which need no rule.
    unvoted_least = rules.rival_count
    if staples or unheard >= least:
        unvoted_least = min(least, unvoted_least)
    if unvoted_least < math.inf:
        for item in range(len(sales.counts)):
            flags[item] |= counts[item] >= unvoted_least
    voters = total * total / squares if squares else 0.0
    per_vote = voters / (voters + PRIOR_VOTERS) / total if squares else 0.0
    per_usual = PRIOR_VOTERS / (voters + PRIOR_VOTERS) - rules.discount
    kept = 0
    for at in range(_list_flagged(scratch)):
        item = candidates[at]
        tally, count = scratch.tallies[item], counts[item]
        candidates[kept] = item
        scores[kept] = (per_vote * tally.votes + per_usual * usual[item]) * scales[item]
        could_pass = max(tally.seen + unheard, _most_with(sales, staples, item)) >= least
        could_pass &= (count >= least) & (count * rules.min_lift * ROUNDING <= sales.weight)
        kept += could_pass | (count >= rules.rival_count)
        tally.votes = tally.seen = 0.0
    return kept


@lean_kernel
def _vote(
    sales: Sales, cart: Int32s, scratch: Scratch, patterns: Records
) -> tuple[float, float, float, int]:
    """Tally each item's votes, and the weight of the voters that hold it.

    Return the sum of the votes and of their squares, the most weight that any slot but a staple's
    has in baskets that did not vote, and the bits of the cart's staples.
    """
    weights, has_voted = pointer(sales.weights), pointer(scratch.has_voted)
    stamp, tallies, is_voted_for = scratch.stamp[0], scratch.tallies, pointer(scratch.is_voted_for)
    total, squares, unheard, slot_unheard, staples = 0.0, 0.0, 0.0, 0.0, int64(0)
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
            for at in range(length - taken, length):  # A rare item's baskets lie far apart.
                prefetch(codes, offsets[rows[at]])
                prefetch(codes, offsets[rows[at] + 1] - 1)
                prefetch(has_voted, first + rows[at])
            for at in range(length - 1, length - taken - 1, -1):
                row = int64(rows[at])
                weight = weights[first + row]
                heard += weight
                if has_voted[first + row] == stamp or not weight:
                    continue
                has_voted[first + row] = stamp
                pattern = patterns[pattern_of(sales, scratch, stamp, first + row)]
                shared = count_bits(pattern.slots)
                others = offsets[row + 1] - offsets[row] - shared
                say = math.sqrt(weight) * pattern.overlap * shared if others else 0.0
                total, squares, share = total + say, squares + say * say, say / max(others, 1)
                for place in range(offsets[row], offsets[row + 1]):
                    tally = tallies[np.uint32(codes[place])]
                    is_voted_for[codes[place]] = 1
                    tally.votes += share
                    tally.seen += weight
        if entry and cart[entry - 1, 0] != slot:
            slot_unheard = 0.0
        bit = staple_bit(sales, cart, entry)
        if not wanted and not bit:
            slot_unheard += sales.counts[item] - heard
        unheard, staples = max(unheard, slot_unheard), staples | bit
    return total, squares, unheard, staples


@inlined
def _most_with(sales: Sales, staples: int, item: int) -> float:
    most = 0.0
    while staples:
        most = max(most, pointer(sales.with_staples)[STAPLES * item + lowest_bit(staples)])
        staples &= staples - 1
    return most


@inlined
def _list_flagged(scratch: Scratch) -> int:
    """List the flagged items and clear the flags. Doing so while voting would serialise it."""
    flags, candidates, listed = pointer(scratch.is_voted_for), pointer(scratch.candidates), 0
    for start in range(0, len(scratch.is_voted_for), 64):
        bits = bytes_equal(flags, start, 1)
        while bits:
            item = start + lowest_bit(bits)
            candidates[listed], flags[item] = item, 0
            listed, bits = listed + 1, bits & (bits - 1)
    return listed
