"""Less weight for very large orders and very busy customers, so that few make no change."""

import math
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.source import BasketSource
from fim_core.itemsets.customers import keys_of
from fim_core.limits import MAX_BASKET_ITEMS
from fim_core.native.arrays import Floats, Int64s

# Nothing up to this is an outlier, or among tiny baskets those of a trend would be.
_NEVER_LARGE = 20


class Tempering(NamedTuple):
    usual_size: float
    has_customers: bool
    busy_customers: Int64s
    """Their keys, ascending."""
    busy_scales: Floats

    @classmethod
    def of(cls, usual_size: float, *sides: BasketSource) -> Self:
        """A customer has the lowest scale that any side gives them."""
        scales: dict[int, float] = {}
        has_customers = False
        for side in sides:
            keys, weights, of_guests = _weights_by_customer(side)
            if not len(keys):
                continue
            has_customers, usual = True, _usual_weight(weights, of_guests)
            is_busy = weights > usual
            for key, weight in zip(keys[is_busy].tolist(), weights[is_busy], strict=True):
                scales[key] = min(scales.get(key, 1), (usual / weight) ** 2)
        busy = sorted(scales)
        by_key = np.array([scales[key] for key in busy], float)
        return cls(usual_size, has_customers, np.array(busy, np.int64), by_key)

    def scales(self, baskets: Baskets) -> Floats:
        """An order's pairs together weigh no more than those of a usual one."""
        scales: Floats = (self.usual_size / np.maximum(baskets.sizes, self.usual_size)) ** 2
        if len(self.busy_customers):
            keys = keys_of(baskets)
            places = self.busy_customers[:-1].searchsorted(keys)
            scales *= np.where(self.busy_customers[places] == keys, self.busy_scales[places], 1)
        return scales

    def applied(self, baskets: Baskets) -> Baskets:
        weights = baskets.weights_or_ones * self.scales(baskets)
        return replace(baskets.select("customer_keys"), weights=weights)


def usual_size(*sources: BasketSource) -> float:
    """Return the size above which an order is very large."""
    by_size = np.zeros(MAX_BASKET_ITEMS + 1)
    for source in sources:
        for baskets in source:
            sizes = baskets.sizes.clip(max=MAX_BASKET_ITEMS)
            by_size += np.bincount(sizes, baskets.weights, len(by_size))
    up_to = by_size.cumsum()
    return _fence(*np.searchsorted(up_to, up_to[-1] * np.array([0.25, 0.75])).tolist())


def _usual_weight(weights: Floats, of_guests: float) -> float:
    """Return the weight above which a customer is very busy.

    One with the root of all weight can lower another item's share by one standard deviation.
    """
    everyone = np.append(weights, np.ones(min(round(of_guests), 4 * len(weights))))
    fence = _fence(*np.quantile(everyone, [0.25, 0.75]))
    return max(fence, math.sqrt(np.minimum(weights, fence).sum() + of_guests))


def _fence(lower_quartile: float, upper_quartile: float) -> float:
    """Tukey's, for outliers."""
    return float(max(upper_quartile + 1.5 * (upper_quartile - lower_quartile), _NEVER_LARGE))


def _weights_by_customer(source: BasketSource) -> tuple[Int64s, Floats, float]:
    """Return the known customers, the weight of each one's baskets, and that of all others."""
    keys, weights, of_guests = [np.empty(0, np.int64)], [np.empty(0)], 0.0
    for chunk in source:
        is_known = keys_of(chunk) != 0
        keys.append(keys_of(chunk)[is_known])
        weights.append(chunk.weights_or_ones[is_known])
        of_guests += chunk.weights_or_ones[~is_known].sum()
    customers, places = np.unique(np.concatenate(keys), return_inverse=True)
    return customers, np.bincount(places, np.concatenate(weights)).astype(float), of_guests
