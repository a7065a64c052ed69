"""Which rules say nothing that a shorter one does not."""

import numpy as np

from fim_core.native.arrays import Bools, Floats, Int32s, Int64s, kernel, writable
from fim_core.sets.counted import CountedSets
from fim_core.sets.index import SetIndex
from fim_core.sets.splits import Splits, with_subsets
from fim_core.sets.subsets import find_parents


def find_redundant(table: CountedSets, rules: Splits, surely: bool) -> Bools:
    """For each rule, tell whether one with a part of its antecedent is at least as confident.

    Where counts have bounds, it must be so for all counts between them, or else for some.
    """
    rows = with_subsets(table.subset_index, rules.sets)
    below = table.take(rows)
    places = np.empty(len(table), np.int32)
    places[rows] = np.arange(len(rows), dtype=np.int32)
    low, high = writable(below.count, np.float64), writable(below.count_or_max, np.float64)
    marks = np.empty(len(rules.sets), np.bool_)
    _mark_redundant(
        *find_parents(below.subset_index),
        *((low, high) if surely else (high, low)),
        np.argsort(below.sizes.astype(np.int16), kind="stable"),
        places.take(rules.sets),
        table.subset_index.codes.take(table.starts.take(rules.consequents)),
        marks,
    )
    return marks


@kernel
def _mark_redundant(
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
