"""Baskets' weights as whole numbers, so that one set of kernels counts with and without them."""

import math
from dataclasses import replace

import numpy as np

from fim_core.errors import InputError
from fim_core.itemsets.itemsets import Itemsets
from fim_core.native.arrays import Floats, Int64s, writable

_BITS = 61


class FixedPointWeights:
    """Sums of integers do not depend on their order, so the same baskets give the same count.

    A unit is under 1e-18 of the total weight, far less than a float can tell from that total.
    """

    def __init__(self, weights: Floats | None, baskets: int) -> None:
        self.by_basket: Int64s | None = None
        self._total: float = baskets
        self._shift = 0
        if weights is None:
            return
        weights = writable(weights, np.float64)
        if weights.shape != (baskets,):
            raise InputError(f"there are {baskets:,} baskets but {weights.size:,} weights")
        with np.errstate(over="ignore", invalid="ignore"):
            self._total = float(weights.sum())
        if not (weights.min(initial=0) >= 0 and self._total < math.inf):
            raise InputError("weights must be numbers from 0 up")
        self._shift = _BITS - math.frexp(self._total)[1]
        scaled = np.ldexp(weights, self._shift)
        self.by_basket = np.ceil(scaled, out=scaled).astype(np.int64)

    def needed_for(self, min_count: float) -> int:
        """Return the fewest units, but at least 1, that read as `min_count` or more in a result."""
        scaled = math.ldexp(min(min_count, 2 * self._total), self._shift)
        halfway = (math.floor(math.nextafter(scaled, 0)) + math.ceil(scaled)) // 2
        return max(1, halfway if float(halfway) >= scaled else halfway + 1)

    def weigh(self, found: Itemsets) -> Itemsets:
        """Return the sets with their counts converted from units to weights, in place."""
        count = found.count
        if self.by_basket is not None:
            count = np.ldexp(count, -self._shift, out=count.view(np.float64))
        return replace(found, count=count, count_max=count, weight=self._total)
