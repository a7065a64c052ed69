"""Which rules say nothing that a shorter one does not."""

import numpy as np

from fim_core.native.arrays import Bools, Floats, Int32s, Int64s, kernel, writable
from fim_core.sets.counted import CountedSets
from fim_core.sets.index import SetIndex
from fim_core.sets.splits import Splits, with_subsets
from fim_core.sets.subsets import find_parents


def find_redundant(table: CountedSets, rules: Splits) -> Bools:
    """For each rule, tell whether one with a part of its antecedent is at least as confident."""
    rows = with_subsets(table.subset_index, rules.sets)
    below = table.take(rows)
    places = np.empty(len(table), np.int32)
    places[rows] = np.arange(len(rows), dtype=np.int32)
    marks = np.empty(len(rules.sets), np.bool_)
    _mark_redundant(
        *find_parents(below.subset_index),
        writable(below.count, np.float64),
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
    counts: Floats,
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
                confidence = min(counts[row] / counts[parents[at]], 1.0)
                matched[at] = best[at] >= confidence
                best[at] = max(best[at], confidence)
    for rule in range(len(marks)):
        at = starts[rule_sets[rule]]
        while codes[at] != rule_items[rule]:
            at += 1
        marks[rule] = matched[at]
