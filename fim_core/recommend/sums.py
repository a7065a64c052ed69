"""What the recommender adds up over all baskets, once for each view."""

import numpy as np
import pyarrow as pa

from fim_core.baskets.dictionary import buffers_of
from fim_core.native.arrays import Floats, Int64s, writable
from fim_core.native.intrinsics import int64, lean_kernel
from fim_core.native.pointers import pointer
from fim_core.recommend.layout import CLASSES, STAPLES, Sales, baskets_in, holders_in

_BITS = (np.arange(CLASSES)[:, None] >> np.arange(STAPLES) & 1).astype(np.float64)


def add_up(
    runs: Int64s, names: pa.StringArray, weights: Floats, weight: float
) -> tuple[Sales, Floats]:
    """Return the sales, and each item's trend."""
    weights, sums = writable(weights, np.float64), np.zeros((len(names), 3))
    all_usual, all_lately = _sum_items(runs, weights, sums)
    counts, usual, lately = (column.copy() for column in sums.T)
    sales = Sales(
        runs,
        weights,
        weight,
        counts,
        usual / (all_usual or 1),
        np.zeros(len(names), np.uint8),
        np.zeros(len(weights), np.uint8),
        np.zeros(CLASSES),
        np.zeros((len(names), STAPLES)),
        *buffers_of(names),
    )
    _sum_staples(sales, _staples(counts, names))
    return sales, ((lately + 3) / (counts * all_lately / (weight or 1) + 3)) ** 0.3


def _staples(counts: Floats, names: pa.StringArray) -> Int64s:
    """Return the top items by name, so that rounding does not depend on the order of codes."""
    beyond = np.partition(counts, -STAPLES - 1)[-STAPLES - 1] if len(counts) > STAPLES else 0
    codes = np.flatnonzero(counts > beyond).tolist()
    return np.array(sorted(codes, key=lambda code: names[code].as_py()), np.int64)


@lean_kernel
def _sum_items(runs: Int64s, weights: Floats, sums: Floats) -> tuple[float, float]:
    """Sum each item's weight, its votes if all baskets voted, and its weight in a short window.

    Return the totals of the last two.
    """
    all_usual, all_lately, by_item = 0.0, 0.0, pointer(sums)
    for run in range(len(runs)):
        first, baskets, offsets, codes = baskets_in(runs, run)
        for row in range(baskets):
            weight, size = weights[first + row], offsets[row + 1] - offsets[row]
            usual, lately = weight / size if size > 1 else 0.0, weight**8
            all_usual, all_lately = all_usual + usual * size, all_lately + lately
            for at in range(offsets[row], offsets[row + 1]):
                by_item[3 * codes[at]] += weight
                by_item[3 * codes[at] + 1] += usual
                by_item[3 * codes[at] + 2] += lately
    return all_usual, all_lately


@lean_kernel
def _sum_staples(sales: Sales, staples: Int64s) -> None:
    """Give each staple its bit and each basket its class, and weigh the classes and the pairs."""
    classes, weights = pointer(sales.classes), pointer(sales.weights)
    pairs = pointer(sales.with_staples)
    for number, item in enumerate(staples):
        sales.staple_bits[item] = bit = 1 << number
        for run in range(len(sales.runs)):
            first, rows, length = holders_in(sales.runs, run, item)
            for at in range(length):
                classes[first + rows[at]] |= bit
    for run in range(len(sales.runs)):
        first, baskets, offsets, codes = baskets_in(sales.runs, run)
        for row in range(baskets):
            kind, weight = classes[first + row], weights[first + row]
            sales.class_weights[kind] += weight
            if not kind:
                continue
            held = _BITS[kind]
            for at in range(offsets[row], offsets[row + 1]):
                start = STAPLES * int64(codes[at])
                for number in range(STAPLES):
                    pairs[start + number] += weight * held[number]
