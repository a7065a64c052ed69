"""What would sell in an item's place. docs/findings.md has the formulas."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fim_core.baskets import ragged
from fim_core.baskets.baskets import Baskets
from fim_core.itemsets.customers import keys_of
from fim_core.itemsets.g_test import threshold
from fim_core.native.arrays import Bools, Floats, Int32s, Int64s
from fim_core.recommend.companions import Companions

_TINY = 1e-9
LEAST_SHARED = 3
"""Fewer customers, or baskets, show nothing."""
_DOUBT = 5
"""Shrinks the score of an item that has hardly sold, so that it does not lead by chance."""
_MOST_EXPLAINED = 0.5
"""Among few items, a customer's number of them would otherwise explain all."""


class Scores(NamedTuple):
    """By item. One that is no substitute has a score of 0 or less."""

    scores: Floats
    customers: Int64s | None = None
    """Those who have bought both, if the scores are by customers."""
    significant: Bools | None = None


class Substitutes:
    """Any number of threads may ask. Every basket weighs 1."""

    def __init__(self, baskets: Baskets) -> None:
        self.baskets = baskets.select("customer_keys")
        self.counts = np.bincount(baskets.codes, minlength=len(baskets.names))

    @property
    def has_customers(self) -> bool:
        return len(self._purchases) > 0

    def scores(self, item: int) -> Scores:
        """Go by customers if enough, and not all, have bought the item."""
        buyers = self._buyers[item]
        if LEAST_SHARED <= buyers < len(self._purchases):
            found = self._by_customers(item)
        else:
            similarities = self._companions.similarities(item)
            similarities *= self.counts / (self.counts + _DOUBT)
            found = Scores(np.where(self.counts >= LEAST_SHARED, similarities, 0))
        # What is bought with it does not take its place.
        together = _counts_beside(self.baskets, item)
        apart = 1 - together / np.maximum(np.minimum(self.counts, self.counts[item]), 1)
        return found._replace(scores=found.scores * apart)

    def _by_customers(self, item: int) -> Scores:
        """The correlation, φ, of "has ever bought", less what follows from buying a lot."""
        both, total = _counts_beside(self._purchases, item), len(self._purchases)
        buyers, (with_breadth, variances) = self._buyers, self._breadth
        covariances = both - buyers * (buyers[item] / total) - with_breadth * with_breadth[item]
        phi = covariances / np.sqrt((variances + _DOUBT) * max(variances[item], _TINY))
        phi[both < LEAST_SHARED] = 0
        least_z = threshold(int(np.count_nonzero(buyers)))
        return Scores(phi, both, phi * np.sqrt(total) >= least_z)

    @cached_property
    def _breadth(self) -> tuple[Floats, Floats]:
        """Regress "has ever bought" on the number of a customer's different items.

        Return, by item, the root of the sum of squares that this explains, and the sum left.
        """
        sizes, buyers = self._purchases.sizes, self._buyers
        breadth = sizes - sizes.mean()
        breadth /= np.linalg.norm(breadth) or 1
        explained = np.bincount(self._purchases.codes, breadth.repeat(sizes), len(buyers))
        squares = buyers * (1 - buyers / len(sizes))
        most = np.sqrt(_MOST_EXPLAINED * squares)
        explained = explained.clip(-most, most)
        return explained.astype(float), squares - explained**2

    @cached_property
    def _purchases(self) -> Baskets:
        """A basket for each known customer, of all that they have bought."""
        keys, names = keys_of(self.baskets), self.baskets.names
        rows = np.flatnonzero(keys)
        rows = rows[np.argsort(keys[rows])]
        in_order = self.baskets.select().take(rows)
        firsts = np.unique(keys[rows], return_index=True)[1]
        offsets = in_order.offsets[np.append(firsts, len(rows))]
        same: Int32s = np.arange(len(names), dtype=np.int32)
        return Baskets(*ragged.recode_distinct(offsets, in_order.codes, same), names)

    @cached_property
    def _buyers(self) -> Int64s:
        return np.bincount(self._purchases.codes, minlength=len(self.counts))

    @cached_property
    def _companions(self) -> Companions:
        return Companions(self.baskets)


def _counts_beside(baskets: Baskets, item: int) -> Int64s:
    """Count each item in the baskets that hold this one."""
    holds = ragged.holds_all(baskets.offsets, baskets.codes, len(baskets.names), [item])
    return np.bincount(baskets.select().take(holds).codes, minlength=len(baskets.names))
