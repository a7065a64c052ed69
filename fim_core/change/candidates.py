"""The sets that are common enough on one side to be tested."""

import math
from typing import NamedTuple

import numpy as np

from fim_core.baskets.baskets import Baskets
from fim_core.change.finding import LEAST_BASKETS
from fim_core.change.sides import Pair, Part, Side, tempering, weight_of
from fim_core.change.tables import united
from fim_core.errors import TooLargeError
from fim_core.itemsets.itemsets import Itemsets
from fim_core.mining.eclat import eclat

# Each size has so many sets, or with very many baskets fewer, since each is counted in them all.
_MOST_SETS, _FEWEST_SETS, _MOST_WORK = 100_000, 5_000, 10**10
# Tempering also changes the sides' weights a little.
_SLACK = 0.8


class Candidates(NamedTuple):
    sets: Itemsets
    """With their subsets. Their counts are 0."""
    possible: int
    """About how many sets chance had to choose from."""
    why_partial: str | None


def find_candidates(
    pair: Pair, sign: int, usual: float, max_size: int, memory: int, threads: int | None
) -> Candidates:
    """Mine the side on which the sets of this direction are the commoner."""
    short, other = weight_of(pair.short), weight_of(pair.other)
    needed = _SLACK * LEAST_BASKETS * (1 if sign > 0 else other / short)
    (baskets, weights), stride = _sample(pair.short if sign > 0 else pair.other, usual, memory // 4)
    most = min(max(_MOST_WORK // math.ceil(short + other), _FEWEST_SETS), _MOST_SETS)
    least, tables = max(needed, 2 * stride), list[Itemsets]()
    raised = {1: least} if least > needed else {}
    while (size := len(tables) + 1) <= max_size:
        try:
            sets = eclat(
                baskets,
                least / stride,
                weights=weights,
                min_size=size,
                max_size=size,
                threads=threads,
                memory=memory,
                most_sets=most if size > 1 else math.inf,
            )
        except TooLargeError:
            if least > short + other:
                raise
            least = raised[size] = 1.5 * least
        else:
            tables.append(sets)
    found = united(tables)
    return Candidates(found, _possible(baskets, stride, max_size, len(found)), _why_partial(raised))


def _sample(side: Side, usual: float, memory: int) -> tuple[Part, int]:
    """Return every basket with its tempered weight, or every n-th if they do not fit; and n."""
    parts: list[Part] = []
    stride = 1
    for baskets, weights in side():
        bare = Baskets(baskets.offsets, baskets.codes, baskets.names)
        parts.append((bare[::stride], (weights * tempering(baskets, usual))[::stride]))
        if sum(it.nbytes for it, _ in parts) > memory:
            parts, stride = [(it[::2], its[::2]) for it, its in parts], 2 * stride
    kept, kept_weights = zip(*parts, strict=True)
    return (Baskets.concat(kept), np.concatenate(kept_weights)), stride


def _possible(baskets: Baskets, stride: int, max_size: int, listed: int) -> int:
    """Those that are listed are too few: they were picked for being common on this side."""
    items, sizes = int(np.count_nonzero(np.bincount(baskets.codes))), baskets.sizes
    pairs = stride * int((sizes * (sizes - 1) // 2).sum())
    every = sum(math.comb(items, size) for size in range(1, max_size + 1))
    return max(listed, min(every, items + pairs))


def _why_partial(raised: dict[int, float]) -> str | None:
    limits = ", ".join(f"{count:,.0f} at size {size}" for size, count in raised.items())
    return f"there were too many sets to try those that count under {limits}" if raised else None
