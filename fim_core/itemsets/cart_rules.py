"""What to offer with a cart: the items that its rules make more likely than they usually are."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from fim_core.baskets.names import find_codes
from fim_core.errors import InputError
from fim_core.itemsets.counted import CountedSets
from fim_core.itemsets.measures import least_confidence
from fim_core.itemsets.rule_generation import rules_of
from fim_core.native.arrays import Floats, Int32s, Int64s, UInt64s, kernel, writable
from fim_core.parsing.spelling import Item, item_name


class Advice(NamedTuple):
    rows: list[dict[str, Any]]
    unknown: list[str]
    """The cart's items that the table does not know."""
    reason: str | None = None
    """Why there are no rows."""


class _Sets(NamedTuple):
    starts: Int64s
    sizes: Int32s
    codes: Int32s
    counts: Floats
    rule_counts: Floats
    """`counts`, or -1 for a set that is listed only as a side of other sets' rules."""
    weight: float


class _Best(NamedTuple):
    """By item: the score of its best rule, and the rows of that rule's set and two sides."""

    score: Floats
    whole: Int32s
    left: Int32s
    right: Int32s


def recommend(
    sets: CountedSets,
    cart: Iterable[Item] | Item,
    limit: int,
    min_count: float,
    min_lift: float,
    exclude: Iterable[Item],
) -> Advice:
    """Return the best `limit` items outside the cart, each with its best rule."""
    if limit < 0:
        raise InputError(f"limit must not be negative, not {limit}")
    if not 0 <= min_lift < math.inf:
        raise InputError(f"min_lift must be a number from 0 up, not {min_lift}")
    items = sorted(set(map(item_name, [cart] if isinstance(cart, str | int) else cart)))
    code_of = dict(zip(items, find_codes(sets.names, items), strict=True))
    in_cart = [code for code in code_of.values() if code >= 0]
    tests = in_cart, sets.threshold(min_count=min_count), float(min_lift)
    table = sets
    best, has_all_sides = _best_rules(table, table.count, *tests)
    if sets.kind != "all" or not has_all_sides:
        rules = rules_of(sets)
        table, rule_count = rules.table, np.full(len(rules.table), -1.0)
        rule_count[rules.splits.sets] = table.count[rules.splits.sets]
        best, _ = _best_rules(table, rule_count, *tests)
    best.score[[code for code in find_codes(table.names, exclude) if code >= 0]] = -np.inf
    codes = np.flatnonzero(best.score > -np.inf)
    if len(codes) > limit:
        scores = best.score[codes]
        codes = codes[scores >= np.partition(scores, -limit)[-limit]]
    rows = [_describe(table, best, code) for code in (codes.tolist() if limit else ())]
    rows.sort(key=lambda row: (-row["score"], row["item"]))
    return Advice(rows[:limit], [item for item in items if code_of[item] < 0])


def _best_rules(
    table: CountedSets, rule_count: Floats, in_cart: list[int], min_count: float, min_lift: float
) -> tuple[_Best, bool]:
    """Return each item's best rule, and whether the table lists both sides of every rule."""
    items = len(table.names)
    marks = np.zeros(items, np.uint64)
    marks[in_cart] = np.random.default_rng(0).integers(1, 2**64, len(in_cart), np.uint64)
    sets = _Sets(
        writable(table.starts, np.int64),
        writable(table.sizes, np.int32),
        writable(table.codes, np.int32),
        writable(table.count, np.float64),
        writable(rule_count, np.float64),
        float(table.weight),
    )
    best = _Best(np.full(items, -np.inf), *np.full((3, items), -1, np.int32))
    return best, _find_best(sets, marks, min_count, min_lift, best)


def _describe(table: CountedSets, best: _Best, code: int) -> dict[str, Any]:
    whole, left, right = (table.count[rows[code]].item() for rows in best[1:])
    start, size = table.starts[best.left[code]], table.sizes[best.left[code]]
    item = table.names[code].as_py()
    because = sorted(table.names[at].as_py() for at in table.codes[start : start + size].tolist())
    row = {
        "item": item,
        "count": whole,
        "confidence": min(whole / left, 1.0),
        "lift": whole * table.weight / (left * right),
        "score": float(best.score[code]),
        "because": because,
    }
    if labels := table.labels:
        row["label"] = labels.get(item, item)
        row["because_labels"] = [labels.get(name, name) for name in because]
    return row


@kernel
def _score(together: float, carts: float, usual: float) -> float:
    """Return `p·ln(p / usual)`, with `p` Wilson's lower bound on the confidence.

    The confidence alone would favour what is popular, and the lift what was seen a few times.
    """
    least = least_confidence(together, carts)
    # Below `usual` that curve turns up again, so its tangent takes over.
    return least * math.log(least / usual) if least > usual else least - usual


@kernel
def _list_near(sets: _Sets, marks: UInt64s, min_count: float, rows: Int32s) -> int:
    """List the rows that reach `min_count` and have at most one item outside the cart."""
    starts, sizes, codes, count, _, _ = sets
    frequent = near = 0
    for row in range(len(count)):
        rows[np.uint64(frequent)] = row
        frequent += count[row] >= min_count
    for row in rows[:frequent]:
        start, last, lacking = starts[np.uint32(row)], sizes[np.uint32(row)] - 1, 0
        # Always four steps for a small set: guessing wrongly where it ends costs more.
        for at in range(4):
            mark = marks[np.uint32(codes[np.uint64(start + min(at, last))])]
            lacking += (mark == 0) & (at <= last)
        for at in range(4, last + 1):
            lacking += marks[codes[start + at]] == 0
        rows[np.uint64(near)] = row
        near += lacking <= 1
    return near


@kernel
def _find_best(sets: _Sets, marks: UInt64s, min_count: float, min_lift: float, best: _Best) -> bool:
    """Fill in `best`, and tell whether all sides were found.

    The cart's items have random marks and all others 0, so a rule's set and its left side have the
    same sum of marks.
    """
    starts, sizes, codes, count, rule_count, weight = sets
    rows = np.empty(len(count) + 1, np.int32)
    near = _list_near(sets, marks, min_count, rows)
    sums, offered = np.zeros(near, np.uint64), np.full(near, -1, np.int32)
    lefts, slots = 0, 1
    for at in range(near):
        start, total, item = starts[np.uint32(rows[at])], np.uint64(0), -1
        for place in range(start, start + sizes[np.uint32(rows[at])]):
            code = codes[np.uint64(place)]
            total += marks[np.uint32(code)]
            item += (code + 1) * (marks[np.uint32(code)] == 0)
        sums[at], offered[at] = total, item
        lefts += item < 0
    while slots <= 4 * lefts:
        slots *= 2
    left_by_sum, mask = np.full(slots, -1, np.int32), np.uint64(slots - 1)
    for at in range(near):
        if offered[at] < 0:
            slot = sums[at] & mask
            while left_by_sum[slot] >= 0:
                slot = (slot + np.uint64(1)) & mask
            left_by_sum[slot] = at
        elif sizes[rows[at]] == 1:
            best.right[offered[at]] = rows[at]
    has_all_sides, best_sums = True, np.zeros(len(marks), np.uint64)
    for at in range(near):
        whole, item = rows[at], offered[at]
        if item < 0 or sizes[whole] == 1 or rule_count[whole] < 0:
            continue
        slot = sums[at] & mask
        while left_by_sum[slot] >= 0 and sums[left_by_sum[slot]] != sums[at]:
            slot = (slot + np.uint64(1)) & mask
        if left_by_sum[slot] < 0 or best.right[item] < 0:
            has_all_sides = False
            continue
        left, alone = rows[left_by_sum[slot]], count[best.right[item]]
        if count[whole] * weight >= min_lift * count[left] * alone:
            score = _score(count[whole], count[left], alone / weight)
            # Of equals the shortest rule wins, and then the marks decide, not the order of rows.
            known = best.score[item], -sizes[max(best.whole[item], 0)], best_sums[item]
            if (score, -sizes[whole], sums[at]) > known:
                best.score[item], best_sums[item] = score, sums[at]
                best.whole[item], best.left[item] = whole, left
    return has_all_sides
