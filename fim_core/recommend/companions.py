"""How alike two items are in what they are bought with, which needs no customers.

A pair counts 1 / size in a basket. An item's profile has, for each other item, their pair's count
less that of independence, over the root of the other's total. Similarity is the profiles' cosine.
"""

from functools import cached_property

import numpy as np

from fim_core.baskets.baskets import Baskets
from fim_core.native.arrays import Floats, Int32s, Int64s, kernel, writable

LARGEST_BASKET = 100
"""A larger one says little of any pair, and its pairs would take most of the time."""
_DOUBT = 30.0
"""Is added to each total, so that a rare companion decides nothing."""


class Companions:
    def __init__(self, baskets: Baskets) -> None:
        usual = baskets.select().take(baskets.sizes <= LARGEST_BASKET)
        self._runs = writable(usual.offsets, np.int64), writable(usual.codes, np.int32)
        self._totals = self._pair_sums(np.ones(len(baskets.names)))
        self._shares = self._totals / (self._totals.sum() or 1)
        self._weights = 1 / (self._totals + _DOUBT)

    def similarities(self, item: int) -> Floats:
        totals, shares = self._totals, self._shares
        only_it = np.zeros(len(totals))
        only_it[item] = 1
        profile = self._weights * (self._pair_sums(only_it) - totals * shares[item])
        profile[item] = 0
        products = self._pair_sums(profile) - shares * (profile @ totals - profile * totals)
        norms = self._norms * self._norms[item]
        return np.asarray(products / np.where(norms > 0, norms, np.inf))

    def _pair_sums(self, factors: Floats) -> Floats:
        """Return, for each item, the sum over the others of their factor times the pair's count."""
        sums = np.zeros(len(factors))
        _add_pair_sums(*self._runs, factors, sums)
        return sums

    @cached_property
    def _norms(self) -> Floats:
        totals, shares, weights = self._totals, self._shares, self._weights
        squares = _squared_pair_sums(*self._runs, weights)
        squares -= 2 * shares * self._pair_sums(weights * totals)
        squares += shares**2 * (weights @ totals**2 - weights * totals**2)
        return np.sqrt(np.where(squares > 1e-12, squares, 0))


@kernel
def _add_pair_sums(offsets: Int64s, codes: Int32s, factors: Floats, sums: Floats) -> None:
    for row in range(len(offsets) - 1):
        basket, total = codes[offsets[row] : offsets[row + 1]], 0.0
        for item in basket:
            total += factors[np.uint32(item)]
        share = 1 / len(basket)
        for item in basket:
            sums[np.uint32(item)] += share * (total - factors[np.uint32(item)])


@kernel
def _squared_pair_sums(offsets: Int64s, codes: Int32s, factors: Floats) -> Floats:
    """As `_pair_sums`, with the square of each pair's count."""
    # Each item's lines, as a linked list.
    last, before = np.full(len(factors), -1), np.empty(len(codes), np.int64)
    rows = np.empty(len(codes), np.int64)
    for row in range(len(offsets) - 1):
        for at in range(offsets[row], offsets[row + 1]):
            rows[at], before[at] = row, last[codes[at]]
            last[codes[at]] = at
    sums, counts = np.zeros(len(factors)), np.zeros(len(factors))
    counted_for = np.full(len(factors), -1)
    for item in range(len(factors)):
        line = last[item]
        while line >= 0:
            basket = codes[offsets[rows[line]] : offsets[rows[line] + 1]]
            share = 1 / len(basket)
            for other in basket:
                count = counts[other] if counted_for[other] == item else 0.0
                if other != item:
                    sums[item] += factors[other] * share * (2 * count + share)
                counts[other], counted_for[other] = count + share, item
            line = before[line]
    return sums
