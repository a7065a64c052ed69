"""The measures of rules that need their baskets: they allow for basket sizes and for customers.

docs/findings.md has the formulas.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fim_core.baskets.source import BasketSource
from fim_core.itemsets.basket_sizes import SizeProfiles, size_profiles
from fim_core.itemsets.counted import CountedSets
from fim_core.itemsets.customers import crowds_of
from fim_core.itemsets.g_test import threshold, z_score
from fim_core.itemsets.splits import Splits, distinct_rows
from fim_core.native.arrays import Bools, Floats, Int32s, Int64s

_TINY = 1e-300
_FIRST_TRIED = 8
_RULES_A_PASS = 500_000
"""Each side of a rule takes over 300 bytes meanwhile."""
# The model of sizes is not exact, and in very many baskets its error would pass any test.
_LEAST_ADJUSTED_LIFT = 1.25


class AdjustedMeasures(NamedTuple):
    """Each is an array, by rule."""

    expected: Floats
    adjusted_lift: Floats
    affinity: Floats
    customers: Int64s | None
    significant: Bools

    def take(self, rules: NDArray[Any]) -> "AdjustedMeasures":
        columns: list[Any] = [None if it is None else it.take(rules) for it in self]
        return AdjustedMeasures(*columns)


def adjusted_measures(
    table: CountedSets, rules: Splits, source: BasketSource, best: int | None = None
) -> AdjustedMeasures:
    """Count the rules' sides and customers in the baskets.

    With `best`, only so many rules of the highest affinity are sure to have their true measures.
    """
    starts = range(0, len(rules.sets) or 1, _RULES_A_PASS)
    parts = [
        _measure(table, rules.part(slice(at, at + _RULES_A_PASS)), source, best) for at in starts
    ]
    columns: list[Any] = [
        None if it[0] is None else np.concatenate(it) for it in zip(*parts, strict=True)
    ]
    return AdjustedMeasures(*columns)


def _measure(
    table: CountedSets, rules: Splits, source: BasketSource, best: int | None
) -> AdjustedMeasures:
    sides, places = distinct_rows(np.concatenate(rules[1:]), len(table))
    (lefts, rights), profiles = places.reshape(2, -1), size_profiles(table.take(sides), source)
    count, customers = table.count.take(rules.sets).astype(float), None
    expected, affinity = plain_affinity(count, lefts, rights, profiles)
    if profiles.has_customers:
        customers = np.zeros(len(count), np.int64)
        for some in _possible_leaders(affinity, best):
            wholes, places = distinct_rows(rules.sets[some], len(table))
            crowds = crowds_of(table.take(wholes), source)
            affinity[some] /= np.sqrt(crowds.design_effect[places])
            customers[some] = crowds.customers[places]

    adjusted_lift, sizes = count / np.maximum(expected, _TINY), table.sizes.take(rules.sets)
    least = [_least_affinity(profiles, size) for size in range(sizes.max(initial=0) + 1)]
    significant = affinity >= np.take(least, sizes)
    most_expected = profiles.expected(lefts[significant], rights[significant], saturating=True)
    significant[significant] = count[significant] >= _LEAST_ADJUSTED_LIFT * most_expected
    return AdjustedMeasures(expected, adjusted_lift, affinity, customers, significant)


def plain_affinity(
    count: Floats, lefts: Int32s, rights: Int32s, profiles: SizeProfiles
) -> tuple[Floats, Floats]:
    """Return each rule's expected count, and its affinity if no customer came twice."""
    expected = profiles.expected(lefts, rights)
    trials = np.maximum(profiles.counts.sum(axis=1)[lefts], _TINY)
    return expected, z_score(count, trials, expected / trials, 1)


def _possible_leaders(affinity: Floats, best: int | None) -> Iterator[Int64s]:
    """Yield rules for the caller to correct in `affinity`, which only brings them nearer to 0."""
    if best is None or len(affinity) <= _FIRST_TRIED * best:
        yield np.arange(len(affinity))
        return
    others, first = np.split(
        np.argpartition(affinity, -_FIRST_TRIED * best), [-_FIRST_TRIED * best]
    )
    yield first
    bar = np.partition(affinity[first], -best)[-best]
    if len(rivals := others[np.maximum(affinity[others], 0) >= bar]):
        yield rivals


def _least_affinity(profiles: SizeProfiles, size: int) -> float:
    """Return what chance alone is unlikely to give any rule of so many items that a basket has."""
    sets = profiles.totals @ [float(math.comb(it, size)) for it in range(len(profiles.totals))]
    return threshold(size * float(sets))


def highest_affinity(count: Any, weight: float, size: int, max_consequent: int = 1) -> Any:
    """Bound the affinity of a rule of up to `size` items, if no customer came twice.

    Its own `c` baskets alone make `expected` at least c² / (weight · ways), where `ways` counts
    the choices of its right side among its items. So affinity² ≤ 2c · ln(ways · weight / c).
    """
    ways = math.comb(size, max(1, min(max_consequent, size // 2)))
    return np.sqrt(2 * count * np.log(np.maximum(ways * weight / np.maximum(count, _TINY), 1)))


def least_count(affinity: float, weight: float, size: int, max_consequent: int = 1) -> float:
    """Return how high a count, and how many customers, a rule needs for this affinity."""
    low, high = 0.0, weight / math.e  # Up to there, the bound grows.
    while affinity > 0 and high - low > 0.01:
        middle = (low + high) / 2
        if highest_affinity(middle, weight, size, max_consequent) < affinity:
            low = middle
        else:
            high = middle
    return low
