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
    RankingRules,
    Records,
    Sales,
    Scratch,
)
from fim_core.recommend.matching import match
from fim_core.recommend.voting import score_candidates

_LAST_STAMP = 1 << 30


@lean_kernel
def suggest(
    sales: Sales,
    rules: RankingRules,
    starts: Int64s,
    carts: Int32s,
    scratch: Scratch,
    patterns: Records,
    found: Records,
) -> int:
    """Fill `found` for each cart, which is `carts[starts[i]:starts[i + 1]]`; return its length."""
    length = 0
    for number in range(len(starts) - 1):
        cart, start = carts[starts[number] : starts[number + 1]], length
        _begin(rules, cart, scratch)
        matched = match(sales, cart, scratch, patterns)
        candidates = score_candidates(sales, rules, cart, scratch, patterns)
        length += _take_best(sales, rules, candidates, scratch, patterns, matched, found[length:])
        for item in rules.best_sellers:
            if length - start == rules.limit:
                break
            if not _is_barred(rules, scratch, item):
                last = min(found[length - 1].score, 0.0) if length > start else 0.0
                _write(sales, rules, found[length], item, (int64(0), 0.0, 0.0), last)
                length += 1
        for at in range(start, length):
            found[at].cart = number
        scratch.stamp[0] += matched[0]
    return length


@inlined
def _begin(rules: RankingRules, cart: Int32s, scratch: Scratch) -> None:
    if scratch.stamp[0] > _LAST_STAMP:
        scratch.stamp[0] = 1
        scratch.patterns_of[:] = scratch.has_voted[:] = 0
        scratch.is_barred[:] = scratch.is_barred_group[:] = 0
    for item in rules.excluded:
        scratch.is_barred[item] = scratch.stamp[0]
    for entry in range(len(cart)):
        if cart[entry, 0] == BARRED_ITEM:
            scratch.is_barred[cart[entry, 1]] = scratch.stamp[0]
        elif cart[entry, 0] == BARRED_GROUP:
            scratch.is_barred_group[cart[entry, 1]] = scratch.stamp[0]


@inlined
def _is_barred(rules: RankingRules, scratch: Scratch, item: int) -> bool:
    if len(rules.groups) and scratch.is_barred_group[rules.groups[item]] == scratch.stamp[0]:
        return True
    return bool(scratch.is_barred[item] == scratch.stamp[0])


@lean_kernel
def _take_best(
    sales: Sales,
    rules: RankingRules,
    candidates: int,
    scratch: Scratch,
    patterns: Records,
    matched: tuple[int, int],
    found: Records,
) -> int:
    length, wanted = 0, 2 * rules.limit + 8
    while candidates and length < rules.limit:
        # Most candidates are never looked at, so only the best few go into the heap.
        heap = size = _move_best_to_front(scratch, candidates, wanted)
        for at in range(heap // 2 - 1, -1, -1):
            _sift(sales, scratch, at, heap)
        while heap and length < rules.limit:
            item, score, heap = scratch.candidates[0], scratch.scores[0], heap - 1
            _swap(scratch, int64(0), heap)
            _sift(sales, scratch, int64(0), heap)
            if _is_barred(rules, scratch, item):
                continue
            rule = explain(sales, rules, item, scratch, patterns, matched)
            if rule[0] or sales.counts[item] >= rules.rival_count:
                _write(sales, rules, found[length], item, rule, score)
                scratch.is_barred[item] = scratch.stamp[0]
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
    row: Any,
    item: int,
    rule: tuple[int, float, float],
    score: float,
) -> None:
    """A best seller has the numbers of the rule with nothing on its left."""
    row.item, row.score, support = item, score, min(sales.counts[item] / sales.weight, 1.0)
    row.because, row.count, left = rule
    if row.because:
        row.confidence = row.count / left
        row.lift = max(row.confidence / support, rules.min_lift)  # It may differ by rounding.
    else:
        row.count, row.confidence, row.lift = sales.counts[item], support, 1.0
