"""Goes down the items by score, and keeps those that have a rule."""

import math
from typing import Any

from fim_core.native.arrays import Int32s, Int64s
from fim_core.native.intrinsics import inlined, int64, lean_kernel
from fim_core.native.pointers import pointer
from fim_core.recommend.explaining import explain
from fim_core.recommend.layout import (
    BARRED_GROUP,
    BARRED_ITEM,
    NEEDS_NO_RULE,
    RankingRules,
    Records,
    Sales,
    Scratch,
)
from fim_core.recommend.matching import match
from fim_core.recommend.scoring import score_leaders, score_others
from fim_core.recommend.voting import add_habits, orders_with, vote

CLEAR_LIFT = 1.5
"""A stand-in's rule needs so many times the lift that the size of its baskets explains."""


@lean_kernel
def suggest(
    sales: Sales,
    rules: RankingRules,
    starts: Int64s,
    carts: Int32s,
    scratch: Scratch,
    held: Int64s,
    found: Records,
) -> int:
    """Fill `found` for each cart, which is `carts[starts[i]:starts[i + 1]]`; return its length."""
    length = 0
    for number in range(len(starts) - 1):
        cart = carts[starts[number] : starts[number + 1]]
        rows = found[length : length + rules.limit]
        _begin(rules, cart, scratch)
        for at in range(_list_for(sales, rules, cart, scratch, held, rows)):
            rows[at].cart = number
            if at:
                rows[at].score = min(rows[at].score, rows[at - 1].score)
            length += 1
    return length


@inlined
def _list_for(
    sales: Sales, rules: RankingRules, cart: Int32s, scratch: Scratch, held: Int64s, rows: Records
) -> int:
    """Take the items that enough voters hold, then the others, and then best sellers."""
    slots = match(sales, rules, cart, scratch, held)
    poll = vote(sales, scratch, held, slots)
    lift = rules.min_lift
    if len(rules.values):
        lift = max(lift, CLEAR_LIFT * max(poll.mean_others * sales.baskets / sales.lines, 1.0))
    habit_scale = add_habits(sales, rules, scratch, held, slots)
    candidates = score_leaders(sales, rules, scratch, poll, habit_scale)
    length = _take_best(sales, rules, candidates, scratch, held, slots, lift, rows)
    if length < len(rows) and not len(rules.values):
        candidates = score_others(sales, rules, scratch, poll)
        length += _take_best(sales, rules, candidates, scratch, held, slots, lift, rows[length:])
    for item in rules.best_sellers:
        if length == len(rows):
            break
        is_open = rules.is_offered[item] and not orders_with(rules, scratch, item)
        if is_open and not _is_barred(rules, scratch, item):
            _write(sales, rules, scratch, rows[length], item, (int64(0), 0.0, 0.0), 0.0)
            length += 1
    return length


@inlined
def _begin(rules: RankingRules, cart: Int32s, scratch: Scratch) -> None:
    scratch.stamp[0] += 1
    for item in rules.excluded:
        scratch.barred_at[item] = scratch.stamp[0]
    for entry in range(len(cart)):
        slot, code = cart[entry, 0], cart[entry, 1]
        if slot == BARRED_ITEM:
            scratch.barred_at[code] = scratch.stamp[0]
        elif slot == BARRED_GROUP:
            scratch.group_barred_at[code] = scratch.stamp[0]


@inlined
def _is_barred(rules: RankingRules, scratch: Scratch, item: int) -> bool:
    if len(rules.groups) and scratch.group_barred_at[rules.groups[item]] == scratch.stamp[0]:
        return True
    return bool(scratch.barred_at[item] == scratch.stamp[0])


@lean_kernel
def _take_best(
    sales: Sales,
    rules: RankingRules,
    candidates: int,
    scratch: Scratch,
    held: Int64s,
    slots: int,
    min_lift: float,
    rows: Records,
) -> int:
    length, wanted = 0, 2 * len(rows) + 8
    while candidates and length < len(rows):
        # Most candidates are never looked at, so only the best few go into the heap.
        heap = size = _move_best_to_front(scratch, candidates, wanted)
        for at in range(heap // 2 - 1, -1, -1):
            _sift(sales, scratch, at, heap)
        while heap and length < len(rows):
            item, score, heap = scratch.candidates[0], scratch.scores[0], heap - 1
            _swap(scratch, int64(0), heap)
            _sift(sales, scratch, int64(0), heap)
            if _is_barred(rules, scratch, item):
                continue
            rule = explain(sales, rules, item, scratch, held, slots, min_lift)
            if rule[0] or scratch.voter_counts[item] & NEEDS_NO_RULE:
                _write(sales, rules, scratch, rows[length], item, rule, score)
                scratch.barred_at[item] = scratch.stamp[0]
                length += 1
        candidates, wanted = candidates - size, 8 * wanted
        for at in range(min(size, candidates)):
            _swap(scratch, at, candidates + size - 1 - at)
    return length


@inlined
def _move_best_to_front(scratch: Scratch, candidates: int, wanted: int) -> int:
    """Move at least the `wanted` best, and return how many moved."""
    if candidates < 4 * wanted:
        return candidates
    scores, floor, moved = pointer(scratch.scores), math.inf, 0
    for part in range(wanted):  # `wanted` candidates reach the lowest of the parts' maxima.
        best = -math.inf
        for at in range(part, candidates, wanted):
            best = max(best, scores[at])
        floor = min(floor, best)
    for at in range(candidates):
        if scores[at] >= floor:
            _swap(scratch, at, moved)
            moved += 1
    return moved


@lean_kernel
def _sift(sales: Sales, scratch: Scratch, at: int, heap: int) -> None:
    while 2 * at + 1 < heap:
        child = 2 * at + 1
        if child + 1 < heap and _is_before(sales, scratch, child + 1, child):
            child += 1
        if not _is_before(sales, scratch, child, at):
            return
        _swap(scratch, at, child)
        at = child


@inlined
def _is_before(sales: Sales, scratch: Scratch, one: int, other: int) -> bool:
    """Ties go by name, since codes depend on how the stream was batched."""
    if scratch.scores[one] != scratch.scores[other]:
        return bool(scratch.scores[one] > scratch.scores[other])
    bounds, text = sales.name_offsets, sales.name_bytes
    first, second = scratch.candidates[one], scratch.candidates[other]
    sizes = bounds[first + 1] - bounds[first], bounds[second + 1] - bounds[second]
    for at in range(min(sizes)):
        if text[bounds[first] + at] != text[bounds[second] + at]:
            return bool(text[bounds[first] + at] < text[bounds[second] + at])
    return bool(sizes[0] < sizes[1])


@inlined
def _swap(scratch: Scratch, one: int, other: int) -> None:
    items, scores = pointer(scratch.candidates), pointer(scratch.scores)
    items[one], items[other] = items[other], items[one]
    scores[one], scores[other] = scores[other], scores[one]


@inlined
def _write(
    sales: Sales,
    rules: RankingRules,
    scratch: Scratch,
    row: Any,
    item: int,
    rule: tuple[int, float, float],
    score: float,
) -> None:
    """An item without a rule has the numbers of the rule with nothing on its left."""
    row.item, row.score, support = item, score, sales.counts[item] / sales.baskets
    row.bought = orders_with(rules, scratch, item)
    row.because, row.count, left = rule
    if row.because:
        row.confidence = row.count / left
        row.lift = max(row.confidence / support, rules.min_lift)  # It may differ by rounding.
    else:
        row.count, row.confidence, row.lift = sales.counts[item], support, 1.0
