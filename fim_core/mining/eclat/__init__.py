"""Eclat: exact frequent itemsets of baskets that are in memory, found depth first.

Zaki, "Scalable algorithms for association mining" (2000). Occurrence lists and the test for closed
sets follow Uno, Kiyomi and Arimura, "LCM ver. 2" (2004).
"""

import math
from dataclasses import replace

import numpy as np

from fim_core.baskets.arrow import string_array
from fim_core.baskets.baskets import Baskets
from fim_core.choices import Kind
from fim_core.itemsets.itemsets import Itemsets
from fim_core.limits import MAX_BASKET_ITEMS
from fim_core.mining.eclat.run import SearchSpec, WorkerPool, find
from fim_core.mining.eclat.weights import FixedPointWeights
from fim_core.native.arrays import Floats

NO_CAP = MAX_BASKET_ITEMS + 1


def eclat(
    baskets: Baskets,
    min_count: float,
    *,
    weights: Floats | None = None,
    min_size: int = 1,
    max_size: int | None = None,
    kind: Kind = "all",
    threads: int | None = None,
    memory: int = 1 << 30,
    most_sets: float = math.inf,
) -> Itemsets:
    """Return the sets that occur and whose count is at least `min_count`.

    With `weights`, a count is the weight of the baskets that hold the set. Closed and maximal are
    relative to the sets of up to `max_size` items. Raises `TooLargeError` as soon as the result
    and the search for it are known to need more than `memory` bytes, or to give over `most_sets`.

    >>> eclat(Baskets.from_lists([["tea", "jam"], ["tea", "jam"], ["tea"]]), 2).to_dict()
    {('tea',): 3, ('jam',): 2, ('jam', 'tea'): 2}
    """
    specs = search_specs(kind, min_size, max_size)
    units = FixedPointWeights(weights, len(baskets))
    pool = WorkerPool(threads, memory, most_sets)
    found = find(baskets, units.by_basket, units.needed_for(min_count), specs, pool)
    return replace(units.weigh(found), max_size=max_size, kind=kind)


def search_specs(kind: Kind, min_size: int, max_size: int | None) -> list[SearchSpec]:
    """Return the searches that together find the sets of this kind, given a cap on their size."""
    cap = min(max_size or NO_CAP, NO_CAP)
    if kind == "all":
        return [SearchSpec(kind, min_size, cap)]
    # A set at the cap has no listed superset; a smaller one is tested as if there were no cap.
    return [SearchSpec(kind, min_size, cap - 1), SearchSpec("all", max(min_size, cap), cap)]


def warm_up() -> None:
    """Compile Eclat's kernels, or load them, so that no query waits."""
    numbers = np.arange(400, dtype=np.int32)
    names = string_array(map(str, numbers))
    # Sparse baskets take occurrence lists, and dense ones bitmaps.
    for offsets in (np.arange(0, 401, 2), np.array([0, 2])):
        eclat(Baskets(offsets, numbers[: offsets[-1]], names), 1, kind="maximal")
