"""Which rules say nothing that a shorter one does not."""

import numpy as np

from fim_core.itemsets.counted import CountedSets
from fim_core.itemsets.index import SetIndex
from fim_core.itemsets.splits import Splits, row_of_subset
from fim_core.itemsets.subsets import find_parents
from fim_core.native.arrays import Bools, Floats, Int32s, Int64s, kernel, writable


def find_redundant(table: CountedSets, rules: Splits, surely: bool) -> Bools:
    """For each rule, tell whether one with a part of its antecedent is at least as confident.

    Where counts have bounds, it must be so for all counts between them, or else for some.
    """
    low, high = writable(table.count, np.float64), writable(table.count_or_max, np.float64)
    if not surely:
        low, high = high, low
    marks = np.empty(len(rules.sets), np.bool_)
    searched = np.arange(len(marks))
    # A sweep of the whole table is several times faster a rule, but needs one item on the right.
    if 2 * len(marks) >= len(table):
        is_wide = table.sizes.take(rules.consequents) > 1
        searched = np.flatnonzero(is_wide)
        narrow = rules.take(np.flatnonzero(~is_wide)) if len(searched) else rules
        marks[~is_wide] = _sweep(table, low, high, narrow)
    if len(searched):
        by_consequent = searched.take(np.argsort(rules.consequents.take(searched)))
        _mark_by_search(table.subset_index, low, high, rules, by_consequent, marks)
    return marks


def _sweep(table: CountedSets, low: Floats, high: Floats, rules: Splits) -> Bools:
    index, parents = find_parents(table.subset_index)
    smallest_first = np.argsort(table.sizes.astype(np.int16), kind="stable")
    items = index.codes.take(index.starts.take(rules.consequents))
    marks = np.empty(len(items), np.bool_)
    _mark_by_sweep(index, parents, low, high, smallest_first, rules.sets, items, marks)
    return marks


@kernel
def _mark_by_sweep(
    index: SetIndex,
    parents: Int32s,
    low: Floats,
    high: Floats,
    smallest_first: Int64s,
    rule_sets: Int32s,
    rule_items: Int32s,
    marks: Bools,
) -> None:
    starts, sizes, codes = index.starts, index.sizes, index.codes
    # An entry of `codes` is the rule from the rest of its row to it. `best` is the highest
    # confidence among that rule and those with a part of its antecedent.
    best = np.full(len(codes), -1.0)
    matched = np.zeros(len(codes), np.bool_)
    for row in smallest_first:
        start, size = starts[row], sizes[row]
        for gone in range(size):
            if parents[start + gone] >= 0:
                parent = starts[parents[start + gone]]
                for at in range(size - 1):
                    entry = np.uint64(start + at + (at >= gone))
                    best[entry] = max(best[entry], best[np.uint64(parent + at)])
        for at in range(start, start + size):
            if parents[at] >= 0:
                matched[at] = best[at] >= min(high[row] / low[parents[at]], 1.0)
                best[at] = max(best[at], min(low[row] / high[parents[at]], 1.0))
    for rule in range(len(marks)):
        at = starts[rule_sets[rule]]
        while codes[at] != rule_items[rule]:
            at += 1
        marks[rule] = matched[at]


@kernel
def _mark_by_search(
    index: SetIndex, low: Floats, high: Floats, rules: Splits, by_consequent: Int64s, marks: Bools
) -> None:
    starts, sizes, codes, item_hashes, _, hashes, slots, _ = index
    sets, antecedents, consequents = rules
    # `below[row]` is the highest confidence from a part of that row to the row `computed_for[row]`.
    below, computed_for = np.empty(len(sizes)), np.full(len(sizes), -1, np.int32)
    path = np.empty(sizes.max(), np.int32)
    for rule in by_consequent:
        left, right = antecedents[rule], consequents[rule]
        path[0], depth = left, 0
        while computed_for[left] != right:
            row, best, uncomputed = path[depth], -1.0, -1
            for at in range(sizes[row] if sizes[row] > 1 else 0):
                hashed = hashes[row] - item_hashes[codes[starts[row] + at]]
                part = row_of_subset(slots, hashed)
                if part < 0:
                    continue
                if computed_for[part] != right:
                    uncomputed = part
                    break
                best, both = max(best, below[part]), row_of_subset(slots, hashed + hashes[right])
                if both >= 0:
                    best = max(best, min(low[both] / high[part], 1.0))
            if uncomputed >= 0:
                depth += 1
                path[depth] = uncomputed
            else:
                below[row], computed_for[row] = best, right
                depth -= 1
        marks[rule] = below[left] >= min(high[sets[rule]] / low[left], 1.0)
