"""Finds the sets that differ between two sides, among those that are common enough to test."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.source import BasketSource
from fim_core.change.finding import LEAST_BASKETS, Change, Counts, find_changes, lower_score
from fim_core.change.sides import Sides
from fim_core.change.tempering import Tempering
from fim_core.errors import TooLargeError
from fim_core.itemsets.g_test import change_threshold
from fim_core.itemsets.itemsets import Itemsets, joined, listed
from fim_core.limits import ResourceLimits
from fim_core.mining.eclat import eclat

# Each size gets `_MOST_WORK` / baskets sets, within these limits: each is counted in all baskets.
_MOST_SETS, _FEWEST_SETS, _MOST_WORK = 100_000, 5_000, 10**10
# Tempering also changes the sides' weights a little.
_SLACK = 0.8


class Comparison(NamedTuple):
    changes: list[Change]
    counts: Counts
    least_z: float
    why_partial: str | None


def compare_sides(
    sides: Sides,
    sign: int,
    tempering: Tempering,
    max_size: int,
    limits: ResourceLimits,
    keep: Callable[[Itemsets], Itemsets],
) -> Comparison | None:
    """Test the sets that `keep` leaves. None if the sides are too alike to be told apart."""
    if sides.counts(listed([]), tempering)[0].are_alike:
        return None
    baskets, stride = _sample(sides.commoner(sign).map(tempering.applied), limits.memory // 4)
    sets, raised = _common_sets(sides, sign, baskets, stride, max_size, limits)
    counts, tempered = sides.counts(keep(sets), tempering)
    hypotheses = max(len(sets), _possible_sets(baskets, stride, max_size))
    why_partial = None
    if raised:
        used = ", ".join(f"{count:,.0f} at size {size}" for size, count in raised.items())
        why_partial = f"there were too many sets to try those that count under {used}"
    changes = find_changes(counts, tempered, sign, hypotheses)
    return Comparison(changes, counts, change_threshold(hypotheses), why_partial)


def z_of(items: tuple[str, ...], sides: Sides, tempering: Tempering) -> float:
    """Return one set's z, however low. It is positive if the set is commoner on the short side."""
    counts, tempered = sides.counts(listed([items]), tempering)
    up, down = (lower_score(counts, tempered, sign, 0)[0].item() for sign in (1, -1))
    return up - down


def _common_sets(
    sides: Sides, sign: int, baskets: Baskets, stride: int, max_size: int, limits: ResourceLimits
) -> tuple[Itemsets, dict[int, float]]:
    """Mine the sample. Return its sets, and the threshold of each size that needed a higher one."""
    short, other = sides.short.total_weight(), sides.other.total_weight()
    needed = _SLACK * LEAST_BASKETS * (1 if sign > 0 else other / short)
    most = min(max(_MOST_WORK // math.ceil(short + other), _FEWEST_SETS), _MOST_SETS)
    least, tables = max(needed, 2 * stride), list[Itemsets]()
    raised = {1: least} if least > needed else {}
    while (size := len(tables) + 1) <= max_size:
        try:
            sets = eclat(
                baskets,
                least / stride,
                weights=baskets.weights,
                min_size=size,
                max_size=size,
                threads=limits.threads,
                memory=limits.memory,
                most_sets=most if size > 1 else math.inf,
            )
        except TooLargeError:
            if least > short + other:
                raise
            least = raised[size] = 1.5 * least
        else:
            tables.append(sets)
    return joined(tables), raised


def _sample(source: BasketSource, memory: int) -> tuple[Baskets, int]:
    """Return every basket with its weight, or every n-th if they do not fit; and n."""
    parts: list[Baskets] = []
    stride = 1
    for chunk in source:
        parts.append(chunk.select("weights")[::stride])
        if sum(part.nbytes for part in parts) > memory:
            parts, stride = [part[::2] for part in parts], 2 * stride
    return Baskets.concat(parts), stride


def _possible_sets(baskets: Baskets, stride: int, max_size: int) -> int:
    """The number of hypotheses. The tested sets understate it: they were picked as common."""
    items, sizes = int(np.count_nonzero(np.bincount(baskets.codes))), baskets.sizes
    pairs = stride * int((sizes * (sizes - 1) // 2).sum())
    every = sum(math.comb(items, size) for size in range(1, max_size + 1))
    return min(every, items + pairs)
