"""Lists the items that may be offered with a cart, each with its score."""

import math

from fim_core.native.intrinsics import (
    LANES,
    inlined,
    int64,
    lanes_at_least,
    lean_kernel,
    lowest_bit,
)
from fim_core.native.pointers import pointer
from fim_core.recommend.layout import NEEDS_NO_RULE, RankingRules, Sales, Scratch
from fim_core.recommend.voting import Poll, count_holders, orders_with

_FEW = 256
"""To look for the rules of more items would take longer than to read all of the cart's baskets."""
_DOUBT = 2.0
"""Votes count for less if they come from few baskets, as if so many more had given none."""
_HABIT, _HABIT_BOOST = 0.0055, 4.5


@lean_kernel
def score_leaders(
    sales: Sales, rules: RankingRules, scratch: Scratch, poll: Poll, habit_scale: float
) -> int:
    """Score the items that `min_count` voters hold, or that need no rule. Return how many."""
    candidates, scores, kept = pointer(scratch.candidates), pointer(scratch.scores), 0
    for item in rules.rivals:
        scratch.voter_counts[item] |= NEEDS_NO_RULE
    for at in range(_list_reaching(scratch, _least_voters(rules))):
        item = candidates[at]
        score, is_offered = (
            _score(sales, rules, scratch, poll, item),
            pointer(rules.is_offered)[item],
        )
        if orders_with(rules, scratch, item):
            strength = scratch.habits[item].strength / habit_scale
            score += strength * (_HABIT + _HABIT_BOOST * max(score, 0.0))
            is_offered &= rules.repeat
        candidates[kept], scores[kept] = item, score
        kept += is_offered
    return kept


@lean_kernel
def score_others(sales: Sales, rules: RankingRules, scratch: Scratch, poll: Poll) -> int:
    """Score the rest, if baskets that did not vote could give them a rule. Return how many."""
    least, kept, candidates = _least_voters(rules), 0, pointer(scratch.candidates)
    for item in range(len(sales.counts) if poll.unheard else 0):
        voters, count = pointer(scratch.voter_counts)[item], pointer(sales.counts)[item]
        may_pass = (voters < least) & (min(voters + poll.unheard, count) >= least)
        candidates[kept] = item
        kept += may_pass & pointer(rules.is_offered)[item]
    if kept > _FEW:
        count_holders(sales, scratch)
        listed, kept = kept, 0
        for at in range(listed):
            candidates[kept] = item = candidates[at]
            kept += pointer(scratch.holder_counts)[item] >= least
    for at in range(kept):
        scratch.scores[at] = _score(sales, rules, scratch, poll, candidates[at])
    return kept


@inlined
def _least_voters(rules: RankingRules) -> int:
    return int64(math.ceil(min(max(rules.min_count, 1.0), NEEDS_NO_RULE)))


@inlined
def _score(sales: Sales, rules: RankingRules, scratch: Scratch, poll: Poll, item: int) -> float:
    voters = pointer(scratch.voter_counts)[item] & NEEDS_NO_RULE - 1
    votes = pointer(scratch.votes)[item] * voters / (voters + _DOUBT)
    share = poll.per_vote * votes + poll.per_count * pointer(sales.counts)[item]
    return float((share - pointer(rules.discounts)[item]) * pointer(rules.scales)[item])


@inlined
def _list_reaching(scratch: Scratch, least: int) -> int:
    counts, candidates, listed = pointer(scratch.voter_counts), pointer(scratch.candidates), 0
    for start in range(0, len(scratch.voter_counts), LANES):
        bits = lanes_at_least(counts, start, least)
        while bits:
            candidates[listed] = start + lowest_bit(bits)
            listed, bits = listed + 1, bits & (bits - 1)
    return listed
