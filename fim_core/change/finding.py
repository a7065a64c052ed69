"""Finds the sets whose short count departs from their main count by more than chance explains."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from msgspec.structs import replace

from fim_core.baskets.names import find_codes
from fim_core.change.causes import Movement, find_causes
from fim_core.change.trends import DIRECTIONS, Trend, Trends
from fim_core.change.weights import Weights
from fim_core.choices import Direction
from fim_core.itemsets.g_test import change_threshold, threshold, z_score
from fim_core.itemsets.index import find_row
from fim_core.itemsets.itemsets import Itemsets
from fim_core.itemsets.splits import with_subsets
from fim_core.native.arrays import Bools, Floats, Int64s

SIGNS: dict[Direction, int] = {"up": 1, "down": -1}
LEAST_BASKETS = 5
"""A trend starts at this many baskets of the short window, seen or expected."""
# Hysteresis: a trend goes on until it fails the same tests at this share of their thresholds.
_HOLD = 0.6
LEAST_COUNT = _HOLD * LEAST_BASKETS
# The test that an item belongs in a set has far fewer hypotheses, so a lower z is enough.
_BELONGING = 0.75
_MOST_RELATED = 50
_MOST_SUSPECTS = 10_000
_LEAST_OVERLAP = 0.05
QUIET_WEIGHT = 50

_WARMING_UP = "warming up: there are too few earlier baskets to compare the latest with"
_TOO_QUIET = (
    "too little traffic for the short window, which weighs {:.1f} baskets: "
    "lengthen the window, or lower trend_ratio"
)


class Counts(NamedTuple):
    """Sets and their subsets, counted in a main window and in a short one within it."""

    sets: Itemsets
    short: Floats
    weights: Weights
    is_pooled: bool = False
    """Whether the main window is the sum of the short one and another, which is tested too."""
    design_effects: Callable[[Itemsets, int], Floats] | None = None
    """For sets that move with this sign: how many times each of their customers counts."""

    @property
    def are_alike(self) -> bool:
        """Whether the two windows hold too nearly the same baskets to be compared."""
        return self.weights.overlap < _LEAST_OVERLAP

    def take(self, rows: Int64s) -> "Counts":
        return self._replace(sets=self.sets.take(rows), short=self.short[rows])

    def score(self, sign: int, least_z: float) -> tuple[Floats, Floats]:
        """Return each set's z in this direction, or 0 if it is low, and the baskets behind it."""
        sets, weights = self.sets, self.weights
        # Use the bound that is least in favour of a trend, or a set tracked late would look new.
        now = self.short if sign > 0 else self.short + (sets.count_max - sets.count)
        before = (sets.count_max if sign > 0 else sets.count) / weights.main
        expected = before * weights.short
        baskets = now if sign > 0 else expected
        # G is at most twice Pearson's statistic, which needs no logarithm.
        least_gap = np.sqrt(expected * np.abs(1 - before) * (weights.overlap / 2)) * _HOLD * least_z
        is_common = baskets >= (LEAST_COUNT if least_z else 0)
        rows = np.flatnonzero((sign * (now - expected) > least_gap) & is_common)
        z = np.zeros(len(sets))
        z[rows] = sign * z_score(now[rows], weights.short, before[rows], weights.overlap)
        if self.is_pooled:
            others, weight = np.maximum(sets.count - now, 0), weights.main - weights.short
            theirs = z_score(others[rows], weight, before[rows], weights.overlap)
            z[rows] = np.hypot(z[rows], theirs) * np.sqrt(weight / weights.main)
        if self.design_effects and len(rows := np.flatnonzero(z > _HOLD * least_z)):
            effects = np.ones(len(sets))
            effects[rows] = self.design_effects(sets.take(rows), sign)
            return z / np.sqrt(effects), baskets / effects
        return z, baskets


class WindowCounts(NamedTuple):
    """A stream at one moment."""

    counts: Counts
    tracked: int
    baskets: int
    clock_ms: int | None
    trend_ratio: float


class Change(NamedTuple):
    row: int
    items: tuple[str, ...]
    related: tuple[str, ...]
    z: float


TrendDetector: TypeAlias = Callable[[WindowCounts, Trends | None], Trends]


def worth_testing(count: Floats, short: Floats, weights: Weights) -> Bools:
    """Tell which sets are common enough to be trending. None counts less than `LEAST_COUNT`."""
    return (short >= LEAST_COUNT) | (count * weights.short >= LEAST_COUNT * weights.main)


def find_trends(
    window: WindowCounts, earlier: Trends | None = None, tempered: Counts | None = None
) -> Trends:
    """Return what is trending. The `earlier` trends go on at a lower threshold."""
    if not window.baskets:
        return Trends(trend_ratio=window.trend_ratio)
    least_z, counts = change_threshold(window.tracked), window.counts
    if counts.are_alike:
        return Trends(reason=_WARMING_UP, threshold=least_z, trend_ratio=window.trend_ratio)
    going = []
    for direction in DIRECTIONS:
        known = (earlier or Trends()).going(direction)
        changes = find_changes(counts, tempered, SIGNS[direction], window.tracked, known)
        going.append(
            tuple(
                _carried_on(as_trend(change, counts, window.clock_ms, window.baskets), known)
                for change in changes
            )
        )
    weight = counts.weights.short
    reason = _TOO_QUIET.format(weight) if weight < QUIET_WEIGHT else None
    trends = Trends(going[0], going[1], reason, least_z, trend_ratio=window.trend_ratio)
    return trends.relabelled(counts.sets.labels)


def suspects(window: WindowCounts, earlier: Trends | None) -> WindowCounts:
    """Keep the sets that move, with their subsets; or none, if none can be trending."""
    counts, least_z = window.counts, change_threshold(window.tracked)
    rows = [np.empty(0, np.int64)]
    if not window.baskets or counts.are_alike:
        return window._replace(counts=counts.take(rows[0]))
    for direction in DIRECTIONS:
        z, baskets = counts.score(SIGNS[direction], least_z)
        moving = np.flatnonzero(z >= _HOLD * least_z)
        held = list(_held((earlier or Trends()).going(direction), counts.sets, moving))
        if held or np.any((z[moving] >= least_z) & (baskets[moving] >= LEAST_BASKETS)):
            # If there are too many, keep the smallest: larger ones mostly follow from them.
            order = np.lexsort((-z[moving], counts.sets.sizes[moving]))
            rows += [moving[order[:_MOST_SUSPECTS]], np.array(held, np.int64)]
    kept = np.concatenate(rows)
    kept = with_subsets(counts.sets.subset_index, kept) if len(kept) else kept
    return window._replace(counts=counts.take(kept))


def lower_score(
    counts: Counts, tempered: Counts | None, sign: int, least_z: float
) -> tuple[Floats, Floats, Counts]:
    """As `Counts.score`, where sets must pass when tempered too; and the counts to go on with."""
    z, baskets = counts.score(sign, least_z)
    if tempered is None or (tempered.are_alike and not tempered.design_effects):
        return z, baskets, counts
    if tempered.are_alike:  # One customer fills the short window.
        return np.zeros(len(z)), baskets, counts
    its_z, its_baskets = tempered.score(sign, least_z)
    return np.minimum(z, its_z), np.minimum(baskets, its_baskets), tempered


def find_changes(
    counts: Counts,
    tempered: Counts | None,
    sign: int,
    hypotheses: int,
    earlier: tuple[Trend, ...] = (),
) -> list[Change]:
    """Return one set a cause, the strongest first."""
    least_z = change_threshold(hypotheses)
    belonging = _BELONGING * max(3, threshold(hypotheses / 100))
    z, baskets, (sets, short, weights, *_) = lower_score(counts, tempered, sign, least_z)
    moving = np.flatnonzero(z >= _HOLD * least_z)
    held, leniency = _held(earlier, sets, moving), np.ones(len(sets))
    leniency[list(held)] = _HOLD
    is_trending = (z >= least_z * leniency) & (baskets >= LEAST_BASKETS * leniency)
    if not is_trending.any():
        return []
    movement = Movement(sets, short, weights, sign, z, leniency)
    changes = []
    for row, own, related in find_causes(movement, moving, is_trending, held, belonging):
        items, others = (
            tuple(sorted(sets.names[code].as_py() for code in codes)) for codes in (own, related)
        )
        changes.append(Change(row, items, others[:_MOST_RELATED], sign * float(z[row])))
    return sorted(changes, key=lambda change: (-abs(change.z), change.items))


def as_trend(change: Change, counts: Counts, clock_ms: int | None, baskets: int) -> Trend:
    (row, items, related, z), (sets, short, weights, *_) = change, counts
    supports = float(short[row] / weights.short), float(sets.count[row] / weights.main)
    return Trend(items, z, *supports, clock_ms, baskets, related)


def _carried_on(trend: Trend, earlier: tuple[Trend, ...]) -> Trend:
    """Keep the start of an earlier trend, though it may have gained or lost items since."""
    mine, same = set(trend.items), [it for it in earlier if it.items == trend.items]
    kin = same or [
        it for it in earlier if mine.issuperset(it.items) or mine <= {*it.items, *it.related}
    ]
    first = min(kin, key=lambda it: it.since_basket, default=trend)
    is_new = first.new if same else None
    return replace(trend, since_ms=first.since_ms, since_basket=first.since_basket, new=is_new)


def _held(earlier: tuple[Trend, ...], sets: Itemsets, moving: Int64s) -> dict[int, set[int]]:
    """Return the codes of the related items of each earlier trend that still moves, by its row."""
    if not earlier or not len(moving):
        return {}
    names = sorted({item for trend in earlier for item in trend.items + trend.related})
    code_of = dict(zip(names, find_codes(sets.names, names), strict=True))
    index, held = sets.take(moving).index, {}
    for trend in earlier:
        codes = [code_of[item] for item in trend.items]
        if (place := find_row(index, codes)) >= 0:
            held[int(moving[place])] = {code_of[item] for item in trend.related} - {-1}
    return held
