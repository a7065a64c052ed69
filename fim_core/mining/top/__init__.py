"""The top itemsets, by count, then fewest items, then name, when no threshold is known."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from fim_core.baskets import ragged
from fim_core.baskets.baskets import Baskets
from fim_core.choices import Kind
from fim_core.errors import TooLargeError
from fim_core.itemsets.counting import sum_sets
from fim_core.itemsets.itemsets import Itemsets, joined
from fim_core.mining.eclat import NO_CAP, search_specs
from fim_core.mining.eclat.run import SearchSpec, WorkerPool, find, item_counts
from fim_core.mining.eclat.weights import FixedPointWeights
from fim_core.mining.levels import Level, to_itemsets
from fim_core.mining.top.leading_pairs import top_pairs
from fim_core.mining.top.thresholds import top_with
from fim_core.native.arrays import Bools, Floats, Int64s
from fim_core.native.threads import Threads

# Trying a higher threshold costs less than listing more needless sets than these.
_SPARE_SETS = 200_000
_SAMPLED_ONE_IN, _LEAST_SAMPLE, _LEAST_SAMPLE_COUNT = 8, 500, 3


def top_itemsets(
    baskets: Baskets,
    n: int,
    *,
    min_count: float = 0,
    weights: Floats | None = None,
    min_size: int = 1,
    max_size: int | None = None,
    kind: Kind = "all",
    threads: int | None = None,
    memory: int = 1 << 30,
) -> Itemsets:
    """Return the first `n` sets that reach `min_count`, however many tie with the last of them.

    Which sets are maximal depends on the threshold. Unless `min_count` sets one, it is lowered
    until there are `n` maximal sets.

    >>> top_itemsets(Baskets.from_lists([["a", "b", "c"], ["b", "c"]]), 4).to_dict()
    {('b',): 2, ('c',): 2, ('b', 'c'): 2, ('a',): 1}
    """
    units = FixedPointWeights(weights, len(baskets))
    floor = units.needed_for(min_count)
    miner = _InMemory(baskets, units.by_basket, n, threads, memory)

    def mine(count: int, cap: int | None) -> Itemsets:
        if cap == 1:
            return miner.single_items(count)
        smallest = cap if cap and kind == "all" else min_size
        return miner.find_few(count, search_specs(kind, smallest, cap))

    def ties(count: int, cap: int | None) -> Itemsets:
        *below_cap, at_cap = search_specs(kind, min_size, cap)
        return joined([miner.find(count, below_cap), *miner.first_by_name(count, at_cap.max_size)])

    if kind == "maximal" and floor > 1:
        maximal = miner.find(floor, search_specs(kind, min_size, max_size)).top(n)
        return replace(units.weigh(maximal), max_size=max_size, kind=kind)
    if units.by_basket is not None:  # No set can count less than the lightest basket.
        floor = max(floor, _lightest(units.by_basket))
    found = None
    with suppress(TooLargeError):  # Too many sets tie, which the search below can deal with.
        if kind == "all" and min_size <= 2:
            found = miner.from_pairs(floor, min_size, max_size or NO_CAP)
        if found is None and kind != "maximal":
            found = miner.from_sample(floor, min_size, max_size, kind)
    if found is None:
        found = top_with(mine, n, floor, min_size, max_size, kind, ties)
    return replace(units.weigh(found), max_size=max_size, kind=kind)


@dataclass
class _InMemory:
    baskets: Baskets
    weights: Int64s | None
    n: int
    threads: int | None
    memory: int

    @cached_property
    def item_counts(self) -> Int64s:
        return item_counts(self.baskets, self.weights)

    def single_items(self, count: int) -> Itemsets:
        codes = np.flatnonzero(self.item_counts >= count).astype(np.int32)
        return self._table(Level(codes.reshape(-1, 1), self.item_counts[codes]))

    def find(self, count: int, specs: list[SearchSpec]) -> Itemsets:
        pool = WorkerPool(self.threads, self.memory)
        return find(self.baskets, self.weights, count, specs, pool, self.item_counts)

    def find_few(self, count: int, specs: list[SearchSpec], among: Bools | None = None) -> Itemsets:
        pool = WorkerPool(self.threads, self.memory, 2 * self.n + _SPARE_SETS)
        counts = self.item_counts if among is None else self.item_counts * among
        return find(self.baskets, self.weights, count, specs, pool, counts)

    def from_pairs(self, floor: int, min_size: int, cap: int) -> Itemsets | None:
        """Find the top items, then pairs, then larger sets, each of which must beat the last."""
        best = self.single_items(floor if min_size == 1 else 1 << 62).top(self.n)
        if cap < max(min_size, 2):
            return best
        floor, threads = self._to_beat(best, floor), Threads(self.threads)
        pairs = top_pairs(
            self.baskets, self.weights, self.item_counts, self.n, floor, threads, self.memory
        )
        if pairs is None:
            return None
        leaders = self._table(pairs)
        best = (joined([best, leaders]) if len(best) else leaders).top(self.n)
        floor = self._to_beat(best, floor)
        # Each item of a larger set is in two of its pairs or more.
        partners = np.bincount(
            pairs.sets[pairs.counts >= floor].ravel(), None, len(self.item_counts)
        )
        if cap == 2 or np.count_nonzero(partners > 1) < 3:
            return best
        larger = self.find_few(floor, [SearchSpec("all", 3, cap)], partners > 1)
        return joined([best, larger]).top(self.n)

    def from_sample(
        self, floor: int, min_size: int, cap: int | None, kind: Kind
    ) -> Itemsets | None:
        """Count a sample's top sets in all baskets. The true top sets count no less than those."""
        size = len(self.baskets) // _SAMPLED_ONE_IN
        weights = np.ones(len(self.baskets)) if self.weights is None else self.weights.astype(float)
        if size < _LEAST_SAMPLE or not (total := weights.sum()):
            return None
        points = (np.arange(size) + np.random.default_rng(0).random(size)) * (total / size)
        rows = np.searchsorted(weights.cumsum()[:-1], points)
        sample = self.baskets.select().take(rows)
        options: dict[str, Any] = {"min_size": min_size, "max_size": cap, "kind": kind}
        options |= {"threads": self.threads, "memory": self.memory}
        likely = top_itemsets(sample, 3 * self.n, min_count=_LEAST_SAMPLE_COUNT, **options)
        if len(likely) < self.n:
            return None
        counts = sum_sets(likely, [replace(self.baskets.select(), weights=weights)]).count
        floor = max(floor, int(np.partition(counts, -self.n)[-self.n] * (1 - 1e-9)))
        return self.find_few(floor, search_specs(kind, min_size, cap)).top(self.n)

    def _to_beat(self, best: Itemsets, floor: int) -> int:
        return int(best.count.min()) + 1 if len(best) == self.n else floor

    def _table(self, level: Level) -> Itemsets:
        found = to_itemsets([level], self.baskets.names, len(self.baskets))
        return replace(found, labels=self.baskets.labels)

    def first_by_name(self, count: int, size: int) -> Iterator[Itemsets]:
        """Yield the first `n` frequent sets of this size by name, and perhaps some more."""
        if size == NO_CAP:
            return
        in_order = replace(self, baskets=self.baskets.select().sorted_by_name())
        missing, stack = self.n, [in_order._by_first_item([], size, count)]
        while stack and missing > 0:
            if not (branch := next(stack[-1], None)):
                stack.pop()
                continue
            prefix, rest = branch
            left = size - len(prefix)
            search = rest.find_few if left > 1 else rest.find
            try:
                ends = search(count, [SearchSpec("all", left, left)])
            except TooLargeError:
                if left <= 1:
                    raise
                stack.append(rest._by_first_item(prefix, left, count))
                continue
            if len(ends):
                missing -= len(ends)
                ends = ends.top(self.n)
                _, suffixes = ragged.gather(ends.starts, ends.sizes, ends.codes)
                prefixes = np.full((len(ends), len(prefix)), prefix, np.int32)
                sets = np.hstack([prefixes, suffixes.reshape(-1, left)])
                yield rest._table(Level(sets, ends.count))

    def _by_first_item(
        self, prefix: list[int], size: int, count: int
    ) -> Iterator[tuple[list[int], "_InMemory"]]:
        """Yield the prefix with each next item, and what follows that item in its baskets."""
        offsets, codes = self.baskets.offsets, self.baskets.codes
        rows = np.repeat(np.arange(len(self.baskets)), self.baskets.sizes)
        following = offsets[rows + 1] - np.arange(1, len(codes) + 1)
        places = np.flatnonzero(following >= size - 1)
        places = places[np.argsort(codes[places], kind="stable")]
        bounds = np.flatnonzero(np.diff(codes[places], prepend=-1, append=-1))
        for start, stop in pairwise(bounds):
            here = places[start:stop]
            weights = None if self.weights is None else self.weights[rows[here]]
            if (len(here) if weights is None else weights.sum()) < count:
                continue
            rest = Baskets(*ragged.gather(here + 1, following[here], codes), self.baskets.names)
            yield [*prefix, codes[here[0]]], replace(self, baskets=rest, weights=weights)


def _lightest(weights: Int64s) -> int:
    return int(weights.min(initial=1 << 62) or weights[weights > 0].min(initial=1 << 62))
