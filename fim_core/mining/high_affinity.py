"""The sets that may give a rule of high affinity."""

from collections.abc import Sequence

import numpy as np

from fim_core.baskets import ragged
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.names import find_codes
from fim_core.baskets.source import MemorySource
from fim_core.itemsets.affinity import highest_affinity, least_count, plain_affinity
from fim_core.itemsets.basket_sizes import SizeProfiles, size_profiles
from fim_core.itemsets.itemsets import Itemsets
from fim_core.mining.by_customers import Found, Occurrences, Search
from fim_core.native.arrays import Floats, Int32s, Int64s
from fim_core.native.threads import Threads

_MOST_LISTED, _MOST_SETS = 400_000, 60_000
_MOST_STEPS, _MOST_TIMES_THE_PAIRS = 50_000_000, 10
_TRIAL_ITEMS, _TRIAL_SHARE = 500, 0.15
_ROUNDING = 1e-9


class HighAffinitySets:
    """Each set holds all the `given` items and none that is `excluded`, nor two of one group."""

    def __init__(
        self,
        baskets: Baskets,
        given: Sequence[str],
        excluded: Sequence[str],
        groups: Int32s | None,
        threads: Threads,
    ) -> None:
        self._baskets, self._threads = baskets, threads
        self._given = find_codes(baskets.names, given)
        names, own = len(baskets.names), baskets
        groups = np.arange(names, dtype=np.int32) if groups is None else groups
        is_open = np.ones(names, np.bool_)
        is_open[[code for code in find_codes(baskets.names, excluded) if code >= 0]] = False
        is_possible = -1 not in self._given and is_open[self._given].all()
        if not is_possible or len(set(groups[self._given])) < len(given):
            own, self._given = baskets[:0], []
        elif given:
            own = baskets.take(ragged.holds_all(baskets.offsets, baskets.codes, names, self._given))
            is_open &= ~np.isin(groups, groups[self._given])
        weights = None if own.weights is None else own.weights.repeat(own.sizes)
        counts = np.bincount(own.codes, weights, names) * is_open
        self._codes = np.argsort(-counts)[: np.count_nonzero(counts)]
        self._counts, self._count_of_given = counts[self._codes], own.weight
        self._data = Occurrences.of(own, self._codes, groups)
        self._profiles: SizeProfiles | None = None

    def guess(self, rank: int) -> float:
        """Estimate the affinity of the rule at this rank, from the pairs of the commonest items."""
        steps, size = self._data.steps.cumsum(), 2 - len(self._given)
        if size < 1 or not len(steps):
            return float(highest_affinity(self._count_of_given, self._baskets.weight, 2)) / 2
        items = int(steps.searchsorted(_TRIAL_SHARE * steps[-1]))
        items = min(max(items, _TRIAL_ITEMS), len(steps))
        found = self._find(items, self._counts[items - 1] / 6, 0, 2)
        if found is None or not len(found.sets):
            return 0
        best = np.sort(self._of_pairs(found), axis=None)[::-1]
        # Larger sets may well do better than the pairs.
        return float(max(best[:rank][-1], best[0] / 2))

    def reaching(self, affinity: float, max_size: int, max_consequent: int) -> Itemsets | None:
        """Return all sets that may give a rule of this affinity, or None if they are too many."""
        weight, given, affinity = self._baskets.weight, len(self._given), affinity - _ROUNDING
        sets, counts = np.empty((0, max(max_size, given)), np.int32), np.empty(0)
        if given < max_size:
            least = least_count(affinity, weight, max_size, max_consequent)
            bar = affinity if max_consequent == 1 else 0
            if (found := self._find(self._items_from(least), least, bar, max_size)) is None:
                return None
            highest = highest_affinity(found.counts, weight, max_size, max_consequent)
            highest /= np.sqrt(found.design_effects)
            is_pair = (found.sets >= 0).sum(axis=1) == 2
            highest[is_pair] = self._of_pairs(found.take(is_pair)).max(axis=0)
            sets, counts, _ = found.take(highest >= affinity)
        if 2 <= given <= max_size and self._count_of_given:
            sets = np.vstack([sets, self._with_given(np.full((1, max_size - given), -1))])
            counts = np.append(counts, self._count_of_given)
        return self._table(sets, counts) if len(sets) <= _MOST_SETS else None

    def _find(self, items: int, least: float, affinity: float, max_size: int) -> Found | None:
        given = len(self._given)
        if self._profiles is None or len(self._profiles.counts) < given + items:
            singles = np.arange(given + items, dtype=np.int32).reshape(-1, 1)
            table = self._table(singles, np.zeros(len(singles)))
            self._profiles = size_profiles(table, MemorySource(self._baskets))
        sizes, shares = (max(2 - given, 1), max_size - given), self._profiles.shares()
        steps = max(_MOST_STEPS, _MOST_TIMES_THE_PAIRS * int(self._data.steps.sum()))
        search = Search(float(least), *sizes, steps, float(affinity), shares, given)
        found = self._data.find(items, search, _MOST_LISTED, self._threads)
        return None if found is None else found._replace(sets=self._with_given(found.sets))

    def _of_pairs(self, pairs: Found) -> Floats:
        """Return the affinity of each pair's rule one way, and in a second row, the other way."""
        assert self._profiles
        ways = (pairs.sets[:, 0], pairs.sets[:, 1]), (pairs.sets[:, 1], pairs.sets[:, 0])
        plain = [plain_affinity(pairs.counts, *sides, self._profiles)[1] for sides in ways]
        return np.asarray(plain / np.sqrt(pairs.design_effects))

    def _items_from(self, least: float) -> int:
        return int(np.count_nonzero(self._counts >= least))

    def _with_given(self, sets: Int32s) -> Int32s:
        """Number the given items first, and add them."""
        given = np.tile(np.arange(len(self._given), dtype=np.int32), (len(sets), 1))
        return np.hstack([given, np.where(sets < 0, -1, sets + len(self._given))])

    def _table(self, sets: Int32s, counts: Floats) -> Itemsets:
        by_number: Int64s = np.append(np.array(self._given, np.int64), self._codes)
        sizes, codes = (sets >= 0).sum(axis=1, dtype=np.int32), by_number[sets[sets >= 0]]
        if self._baskets.weights is None:
            counts = counts.astype(np.int64)
        runs = ragged.offsets_of(sizes)[:-1], sizes, codes.astype(np.int32)
        return Itemsets(*runs, self._baskets.names, counts, counts, self._baskets.weight)
