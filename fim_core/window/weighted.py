"""Baskets that each have a weight."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.names import find_codes
from fim_core.itemsets.counting import holds_all
from fim_core.native.arrays import Bools, Floats


@dataclass(frozen=True, eq=False)
class WeightedBaskets:
    baskets: Baskets
    weights: Floats
    weight: float
    """What support is a share of, whatever has been left out of `baskets`."""
    unread_weight: float = 0
    """At least the weight of the baskets that are too old to be here."""

    def take(self, rows: Bools) -> Self:
        return replace(self, baskets=self.baskets.take(rows), weights=self.weights[rows])

    def holding(self, items: Collection[str]) -> Self:
        """Return only the baskets that hold all of `items`."""
        codes = find_codes(self.baskets.names, items)
        return self.take(holds_all(self.baskets, codes)) if codes else self

    def without(self, items: Collection[str]) -> Self:
        return replace(self, baskets=self.baskets.without(items))


def exact_sum(weights: Floats) -> float:
    # Rounded once, like the miner's counts, so that an item in every basket has a support of 1.
    return float(weights.sum(dtype=np.longdouble))
