"""Searching for the threshold of the top sets, with any miner and no first estimate."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import isqrt

import numpy as np

from fim_core.choices import Kind
from fim_core.errors import TooLargeError
from fim_core.itemsets.itemsets import Itemsets, joined
from fim_core.mining.eclat import NO_CAP

Miner = Callable[[int, int | None], Itemsets]
"""Given `min_count` and `max_size`, returns the sets of the kind asked for, with whole counts."""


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
            best = joined([best, search.leaders(guess, min_count, size, size)]).top(n)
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
        return joined([tied, *few]).top(self.n)
