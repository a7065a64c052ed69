"""Of the many sets that one change in the baskets moves, picks the set that names the change."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fim_core.change.weights import Weights
from fim_core.itemsets.g_test import z_score
from fim_core.itemsets.itemsets import Itemsets
from fim_core.itemsets.splits import Splits, split
from fim_core.native.arrays import Bools, Floats, Int32s, Int64s

MOST_CAUSES = 200
# The share of a subset's change that a set must account for, to stand for that subset.
_MOST_OF_IT = 0.55
# The share of an item's baskets that a falling set must have had, to explain the item's fall.
_TIED = 0.4
# A set that has moved by this many times more baskets than a craze has a cause of its own.
_FAR_MORE = 3
_MOST_MOVING = 5000
_MOST_CONSIDERED = 1000


class Cause(NamedTuple):
    row: int
    codes: frozenset[int]
    related: set[int]
    """The codes of further items that move with the whole set."""


@dataclass(frozen=True)
class Movement:
    """A table that lists its sets' subsets, seen in one direction."""

    sets: Itemsets
    short: Floats
    weights: Weights
    sign: int
    z: Floats
    """Positive for a set that moves in this direction."""
    leniency: Floats
    """Scales every test of a set: below 1 for one that is trending already."""

    def excess(self, rows: Int32s | Int64s) -> Floats:
        """Return by how many baskets of the short window these sets have moved."""
        expected = self.sets.count[rows] * (self.weights.short / self.weights.main)
        excess: Floats = self.sign * (self.short[rows] - expected)
        return excess

    def codes(self, row: int) -> frozenset[int]:
        start = self.sets.starts[row]
        return frozenset(self.sets.codes[start : start + self.sets.sizes[row]].tolist())


class _Evidence(NamedTuple):
    """For each item of each set: the signs that it is part of the set's change."""

    lift_has_moved: Bools
    follows: Bools
    """It goes with the rest, and the set makes most of the rest's change, or of the item's own."""
    is_taken_along: Bools
    """If the set is falling: it held a good part of the item's baskets."""


def find_causes(
    movement: Movement,
    moving: Int64s,
    is_trending: Bools,
    held: Mapping[int, set[int]],
    least_z: float,
) -> list[Cause]:
    """Return the trending rows that follow from no others.

    `moving` lists the trending rows and those that nearly are. `held` has the `related` of each
    row that was a cause in the earlier trends. `least_z` shows that an item belongs in a set.
    """
    sets, is_held = movement.sets, movement.leniency < 1
    if len(moving) > _MOST_MOVING:  # Keep earlier trends, then the smallest sets, by z.
        rank = 1 / (1 + movement.z[moving]) + np.where(is_held[moving], 0, sets.sizes[moving])
        moving = moving[np.argpartition(rank, _MOST_MOVING)[:_MOST_MOVING]]
    splits = split(sets.subset_index, moving)
    splits = splits.take(np.flatnonzero(np.minimum(splits.antecedents, splits.consequents) >= 0))
    wholes, rests, _ = splits
    evidence = _weigh(movement, splits, least_z)
    # A set stays the cause of its trend while that lasts, unless a larger set takes over.
    is_coherent = _coherent(sets, moving, splits, evidence) | is_held
    is_cause = is_coherent & is_trending
    carried = np.where(is_cause[wholes], movement.excess(wholes) / movement.leniency[wholes], 0)
    rows = np.flatnonzero(is_cause)
    by_supersets = np.bincount(rests, carried, len(sets))[rows]
    rows = rows[by_supersets < _MOST_OF_IT * movement.excess(rows)]
    # Those that are trending already go first, so that near ties do not flap between views.
    rows = rows[np.lexsort((-movement.z[rows], ~is_held[rows]))[:_MOST_CONSIDERED]]
    pairs = wholes[(sets.sizes[wholes] == 2) & (is_coherent[wholes] | evidence.follows)]
    return _merge_crazes(movement, rows, _partners(sets, pairs), held)


def _weigh(movement: Movement, splits: Splits, least_z: float) -> _Evidence:
    wholes, rests, items = splits
    sets, short, weights, sign = movement.sets, movement.short, movement.weights, movement.sign
    count, leniency = sets.count, movement.leniency[wholes]
    needed, most_of_it = least_z * leniency, _MOST_OF_IT * leniency
    item_now, item_before = short[items] / weights.short, count[items] / weights.main
    if sign > 0:
        expected = sets.count_max[wholes] / count[rests] * np.maximum(item_now / item_before, 1)
        tie = z_score(short[wholes], short[rests], item_now, weights.short_squared / weights.short)
    else:
        expected = count[wholes] / count[rests] * np.minimum(item_now / item_before, 1)
        tie = z_score(count[wholes], count[rests], item_before, weights.main_squared / weights.main)
    excess = movement.excess(wholes)
    # A common item is in its usual share of any set's extra baskets, so discount that share.
    carries = excess >= (item_before + (1 - item_before) * most_of_it) * movement.excess(rests)
    carries |= (movement.z[items] >= needed) & (excess >= most_of_it * movement.excess(items))
    return _Evidence(
        sign * z_score(short[wholes], short[rests], expected, weights.overlap) >= needed,
        carries & (tie >= needed),
        # A product that vanishes takes its usual companions' sets along, and is still the cause.
        (sign > 0) | (count[wholes] >= _TIED * leniency * count[items]),
    )


def _coherent(sets: Itemsets, moving: Int64s, splits: Splits, evidence: _Evidence) -> Bools:
    """Tell which sets are moving, and hold no item that merely comes along with the others."""
    wholes, rests, _ = splits
    follows = evidence.follows & evidence.is_taken_along
    is_mixed, sizes = np.zeros(len(sets), np.bool_), sets.sizes[wholes]
    for size in range(2, int(sizes.max(initial=0)) + 1):
        # Joined to an unrelated common set, a trend passes `follows`, but a subset of it fails.
        belongs = evidence.lift_has_moved | (follows & ~is_mixed[rests])
        is_mixed[wholes[(sizes == size) & ~belongs]] = True
    is_coherent = np.zeros(len(sets), np.bool_)
    is_coherent[moving] = ~is_mixed[moving]
    return is_coherent


def _partners(sets: Itemsets, pairs: Int32s) -> defaultdict[int, set[int]]:
    firsts, seconds = (sets.codes[sets.starts[pairs] + at].tolist() for at in (0, 1))
    partners = defaultdict(set)
    for first, second in zip(firsts + seconds, seconds + firsts, strict=True):
        partners[first].add(second)
    return partners


def _merge_crazes(
    movement: Movement, rows: Int64s, partners: Mapping[int, set[int]], held: Mapping[int, set[int]]
) -> list[Cause]:
    """Keep the first of the sets of each craze, which may have more items than any counted set."""
    crazes: list[tuple[Cause, set[int], float]] = []
    for row, excess in zip(rows.tolist(), movement.excess(rows).tolist(), strict=True):
        codes = movement.codes(row)
        for cause, reach, its_excess in crazes:
            if codes <= reach and excess <= _FAR_MORE * its_excess:
                cause.related.update(codes - cause.codes)
                break
        else:
            if len(crazes) < MOST_CAUSES:
                related = set(held.get(row, ()))
                shared = set.intersection(*(partners[code] for code in codes))
                crazes.append((Cause(row, codes, related), shared | codes | related, excess))
    return [cause for cause, _, _ in crazes]
