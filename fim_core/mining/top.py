"""The top itemsets, by count, then fewest items, then name, when no threshold is known."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from math import isqrt

import numpy as np

from fim_core.choices import Kind
from fim_core.data import columns
from fim_core.data.baskets import Baskets
from fim_core.errors import InputError, TooLargeError
from fim_core.mining.eclat import NO_CAP, wanted_sets
from fim_core.mining.eclat.crew import Crew
from fim_core.mining.eclat.run import Wanted, find, item_counts
from fim_core.mining.eclat.weights import Units
from fim_core.native.arrays import Floats, Int64s
from fim_core.results.itemsets import Itemsets

Miner = Callable[[int, int | None], Itemsets]
"""Given `min_count` and `max_size`, returns the sets of the kind asked for, with whole counts."""

# Trying a higher threshold costs less than listing more needless sets than these.
_SPARE_SETS = 200_000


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
    guess: float = 0,
) -> Itemsets:
    """Return the first `n` sets that reach `min_count`, however many tie with the last of them.

    `guess` is a count a little below that of the last, which saves searching for one.

    Which sets are maximal depends on the threshold. Unless `min_count` sets one, it is lowered
    until there are `n` maximal sets.

    >>> top_itemsets(Baskets.from_lists([["a", "b", "c"], ["b", "c"]]), 4).to_dict()
    {('b',): 2, ('c',): 2, ('b', 'c'): 2, ('a',): 1}
    """
    if n < 1:
        raise InputError(f"the number of top sets must be at least 1, not {n}")
    wanted_sets(kind, min_size, max_size)  # Refuses bad options.
    units = Units(weights, len(baskets))
    floor = units.needed_for(min_count)
    miner = _InMemory(baskets, units.by_basket, n, threads, memory)

    def mine(count: int, cap: int | None) -> Itemsets:
        if cap == 1:
            return miner.single_items(count)
        return miner.find_few(
            count, wanted_sets(kind, cap if cap and kind == "all" else min_size, cap)
        )

    def ties(count: int, cap: int | None) -> Itemsets:
        *below_cap, at_cap = wanted_sets(kind, min_size, cap)
        return _joined([miner.find(count, below_cap), *miner.first_by_name(count, at_cap.max_size)])

    found = None
    if guess > min_count and kind == "all":
        with suppress(TooLargeError):
            found = miner.find_few(units.needed_for(guess), wanted_sets(kind, min_size, max_size))
    if found and len(found) >= n:
        found = found.top(n)
    elif kind == "maximal" and floor > 1:
        found = miner.find(floor, wanted_sets(kind, min_size, max_size)).top(n)
    else:
        if units.by_basket is not None:  # Saves lowering the threshold through empty octaves.
            floor = max(floor, int(units.by_basket[units.by_basket > 0].min(initial=1 << 62)))
        found = top_with(mine, n, floor, min_size, max_size, kind, ties)
    return replace(units.weigh(found), max_size=max_size, kind=kind)


def top_with(
    mine: Miner,
    n: int,
    min_count: int = 1,
    min_size: int = 1,
    max_size: int | None = None,
    kind: Kind = "all",
    ties: Miner | None = None,
) -> Itemsets:
    """Return the top `n` sets, by calling `mine` with the thresholds and caps that they need.

    If `mine` raises `TooLargeError`, a higher threshold is tried. Where the next one up gives too
    few, `ties` is asked: it is like `mine`, but of the sets at the cap it need return only the
    first `n` by name. Without it, the error stands.
    """
    singles = mine(min_count, 1)
    counts = np.sort(singles.count)[::-1]
    best = singles.filter(min_size=min_size).top(n)
    if len(counts) and max_size != 1:
        # About so many items make `n` pairs.
        guess = int(counts[: isqrt(2 * n) + 1][-1])
        search = _Thresholds(mine, ties, n, int(counts[0]) + 1)
        if kind != "all":
            best = search.leaders(guess, min_count, min_size, max_size)
            return replace(best, max_size=max_size, kind=kind)
        # A size at a time: a larger set must beat the last so far, so ties with that cost nothing.
        for size in range(max(2, min_size), max_size + 1 if max_size else NO_CAP):
            if len(best) == n:
                guess = min_count = int(best.count.min()) + 1
            best = _joined([best, search.leaders(guess, min_count, size, size)]).top(n)
            if size not in best.sizes:
                break
    return replace(best, max_size=max_size, kind=kind)


@dataclass
class _Thresholds:
    mine: Miner
    ties: Miner | None
    n: int
    above_all: int

    def leaders(self, guess: int, floor: int, min_size: int, cap: int | None) -> Itemsets:
        """Return the top sets: halve the threshold while they are too few, or bisect back up."""
        count, too_low, too_high = guess, 0, self.above_all
        few: list[Itemsets] = []
        while True:
            try:
                found = self.mine(count, cap).filter(min_size=min_size)
            except TooLargeError as error:
                too_low, refusal = count, error
            else:
                if len(found) >= self.n or count == floor:
                    return found.top(self.n)
                too_high, few = count, [found.filter(min_size=cap or NO_CAP)]
            if too_low and too_low + 1 >= too_high:
                break
            count = max(floor, (too_low + too_high) // 2)
        if not self.ties:
            raise refusal
        tied = self.ties(too_low, cap)
        tied = tied.take((tied.sizes != cap) | (tied.count == too_low))
        return _joined([tied, *few]).top(self.n)


@dataclass
class _InMemory:
    baskets: Baskets
    weights: Int64s | None
    n: int
    threads: int | None
    memory: int

    def single_items(self, count: int) -> Itemsets:
        counts = item_counts(self.baskets, self.weights)
        codes = np.flatnonzero(counts >= count).astype(np.int32)
        counts, names, labels = counts[codes], self.baskets.names, self.baskets.labels
        table = np.arange(len(codes)), np.ones_like(codes), codes, names
        return Itemsets(*table, counts, counts, len(self.baskets), labels=labels)

    def find(self, count: int, wanted: list[Wanted]) -> Itemsets:
        return find(self.baskets, self.weights, count, wanted, Crew(self.threads, self.memory))

    def find_few(self, count: int, wanted: list[Wanted]) -> Itemsets:
        crew = Crew(self.threads, self.memory, 2 * self.n + _SPARE_SETS)
        return find(self.baskets, self.weights, count, wanted, crew)

    def first_by_name(self, count: int, size: int) -> Iterator[Itemsets]:
        """Yield the first `n` frequent sets of this size by name, and perhaps some more."""
        if size == NO_CAP:
            return
        codes, names = columns.sort_by_name(
            self.baskets.offsets, self.baskets.codes, self.baskets.names
        )
        in_order = replace(self, baskets=Baskets(self.baskets.offsets, codes, names))
        missing, stack = self.n, [in_order._by_first_item([], size, count)]
        while stack and missing > 0:
            if not (branch := next(stack[-1], None)):
                stack.pop()
                continue
            prefix, rest = branch
            left = size - len(prefix)
            try:
                ends = (rest.find_few if left > 1 else rest.find)(
                    count, [Wanted("all", left, left)]
                )
            except TooLargeError:
                if left <= 1:
                    raise
                stack.append(rest._by_first_item(prefix, left, count))
                continue
            if len(ends):
                missing -= len(ends)
                yield _with_prefix(prefix, ends.top(self.n), size)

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
            rest = Baskets(*columns.gather(here + 1, following[here], codes), self.baskets.names)
            yield [*prefix, codes[here[0]]], replace(self, baskets=rest, weights=weights)


def _with_prefix(prefix: list[int], ends: Itemsets, size: int) -> Itemsets:
    codes = np.empty((len(ends), size), np.int32)
    codes[:, : len(prefix)] = prefix
    codes[:, len(prefix) :] = columns.gather(ends.starts, ends.sizes, ends.codes)[1].reshape(
        len(ends), -1
    )
    starts, sizes = np.arange(len(ends)) * size, np.full(len(ends), size, np.int32)
    return replace(ends, starts=starts, sizes=sizes, codes=codes.ravel())


def _joined(tables: list[Itemsets]) -> Itemsets:
    """Return the rows of all tables, whose names may differ, with the first one's other fields."""
    sets = Baskets.concat(
        [
            Baskets(*columns.gather(t.starts, t.sizes, t.codes), t.names, labels=t.labels)
            for t in tables
        ]
    )
    count = np.concatenate([table.count for table in tables])
    return replace(
        tables[0],
        starts=sets.offsets[:-1],
        sizes=sets.sizes.astype(np.int32),
        codes=sets.codes,
        names=sets.names,
        count=count,
        count_max=count,
        labels={**tables[0].labels, **sets.labels},
    )
