"""What is rising and falling: the sets whose short count departs from their main count."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import msgspec
import numpy as np

from fim_core.data.baskets import find_codes
from fim_core.errors import InputError
from fim_core.native.arrays import Bools, Floats, Int64s
from fim_core.results.itemsets import Itemsets
from fim_core.sets.index import find_row
from fim_core.times import format_time
from fim_core.trends.causes import Movement, find_causes
from fim_core.trends.significance import Weights, threshold, z_score

Direction: TypeAlias = Literal["up", "down"]
DIRECTIONS: tuple[Direction, ...] = get_args(Direction)

_MOST_RELATED = 50
# A trend starts at this many baskets of the short window, seen or expected.
_LEAST_BASKETS = 5
# It goes on until it fails the same tests at this share of their levels.
_HOLD = 0.6
LEAST_COUNT = _HOLD * _LEAST_BASKETS
# The share of the threshold that shows an item to belong in a set: far fewer sets are tried.
_BELONGING = 0.75
_LEAST_OVERLAP = 0.05
_QUIET_WEIGHT = 50

_WARMING_UP = "warming up: there are too few earlier baskets to compare the latest with"
_TOO_QUIET = (
    "too little traffic for the short window, which weighs {:.1f} baskets: "
    "lengthen the window, or lower trend_ratio"
)


class Trend(msgspec.Struct, frozen=True):
    """One set that is rising or falling."""

    items: tuple[str, ...]
    z: float
    support_now: float
    support_before: float
    since_ms: int | None
    """The stream's clock at the first look that showed the trend, if baskets have times."""
    since_basket: int
    """The number of baskets counted by then."""
    related: tuple[str, ...]
    """Further items of the same craze."""


class Trends(msgspec.Struct, frozen=True):
    """What one look at the counter showed, the strongest first."""

    up: tuple[Trend, ...] = ()
    down: tuple[Trend, ...] = ()
    reason: str | None = "no baskets yet"
    """Why little or nothing can be found just now, if that is so."""
    threshold: float = threshold(0)
    """The size of z at which a trend starts."""
    labels: dict[str, str] = {}

    def going(self, direction: Direction) -> tuple[Trend, ...]:
        """Return the trends of one direction."""
        if direction not in DIRECTIONS:
            raise InputError(f"direction must be up or down, not {direction!r}")
        return self.up if direction == "up" else self.down

    def rows(self, direction: Direction = "up", limit: int | None = None) -> list[dict[str, Any]]:
        """Return a JSON-ready dict for each of the first `limit` trends."""
        if limit is not None and limit < 0:
            raise InputError(f"limit must not be negative, not {limit}")
        return [self.row(trend) for trend in self.going(direction)[:limit]]

    def row(self, trend: Trend) -> dict[str, Any]:
        """Return one of these trends as a JSON-ready dict."""
        return {
            **self._named("items", "labels", trend.items),
            "z": trend.z,
            "ratio": trend.support_now / trend.support_before,
            "support_now": trend.support_now,
            "support_before": trend.support_before,
            "since": None if trend.since_ms is None else format_time(trend.since_ms),
            "since_basket": trend.since_basket,
            **self._named("related", "related_labels", trend.related),
        }

    def _named(self, key: str, labels_key: str, items: tuple[str, ...]) -> dict[str, list[str]]:
        if not self.labels:
            return {key: list(items)}
        return {key: list(items), labels_key: [self.labels.get(item, item) for item in items]}

    def relabelled(self, labels: Mapping[str, str]) -> "Trends":
        """Return the same trends with these display names, where there are any."""
        items = (item for trend in self.up + self.down for item in trend.items + trend.related)
        named = {item: labels.get(item, item) for item in items} if labels else {}
        return msgspec.structs.replace(self, labels=named)

    def missing_from(self, other: "Trends") -> Iterator[tuple[Direction, Trend]]:
        """Yield the trends whose sets do not go the same way in `other`."""
        for direction in DIRECTIONS:
            there = {trend.items for trend in other.going(direction)}
            yield from ((direction, it) for it in self.going(direction) if it.items not in there)


class Look(NamedTuple):
    """The counter at one moment."""

    sets: Itemsets
    """The sets that are `worth_testing`, which include their subsets."""
    short: Floats
    weights: Weights
    tracked: int
    baskets: int
    clock_ms: int | None


def worth_testing(count: Floats, short: Floats, weights: Weights) -> Bools:
    """Tell which sets are common enough to be trending. None counts less than `LEAST_COUNT`."""
    return (short >= LEAST_COUNT) | (count * weights.short >= LEAST_COUNT * weights.main)


def find_trends(look: Look, earlier: Trends | None = None) -> Trends:
    """Return what is trending. The trends of an `earlier` look go on at a lower threshold."""
    if not look.baskets:
        return Trends()
    least_z, weights = threshold(look.tracked), look.weights
    if weights.overlap < _LEAST_OVERLAP:
        return Trends(reason=_WARMING_UP, threshold=least_z)
    up, down = (
        _going(look, sign, least_z, (earlier or Trends()).going(direction))
        for sign, direction in zip((1, -1), DIRECTIONS, strict=True)
    )
    reason = _TOO_QUIET.format(weights.short) if weights.short < _QUIET_WEIGHT else None
    return Trends(up, down, reason, least_z).relabelled(look.sets.labels)


def _going(look: Look, sign: int, least_z: float, earlier: tuple[Trend, ...]) -> tuple[Trend, ...]:
    sets, weights = look.sets, look.weights
    # What a set may have missed counts against its trend, or one tracked late would look new.
    now = look.short if sign > 0 else look.short + (sets.count_max - sets.count)
    before = (sets.count_max if sign > 0 else sets.count) / weights.main
    expected = before * weights.short
    baskets = now if sign > 0 else expected
    # G is at most twice Pearson's statistic, which needs no logarithm.
    least_gap = np.sqrt(expected * np.abs(1 - before) * (weights.overlap / 2)) * (_HOLD * least_z)
    rows = np.flatnonzero((sign * (now - expected) > least_gap) & (baskets >= LEAST_COUNT))
    z, leniency = np.zeros(len(sets)), np.ones(len(sets))
    z[rows] = sign * z_score(now[rows], weights.short, before[rows], weights.overlap)
    moving = rows[z[rows] >= _HOLD * least_z]
    held = _held(earlier, sets, moving)
    leniency[list(held)] = _HOLD
    is_trending = (z >= least_z * leniency) & (baskets >= _LEAST_BASKETS * leniency)
    if not is_trending.any():
        return ()
    movement = Movement(sets, look.short, weights, sign, z, leniency)
    trends = []
    for row, own, related in find_causes(movement, moving, is_trending, held, _BELONGING * least_z):
        items, others = (
            tuple(sorted(sets.names[code].as_py() for code in codes)) for codes in (own, related)
        )
        supports = float(look.short[row] / weights.short), float(sets.count[row] / weights.main)
        since = _since(items, earlier) or (look.clock_ms, look.baskets)
        trends.append(Trend(items, sign * float(z[row]), *supports, *since, others[:_MOST_RELATED]))
    return tuple(sorted(trends, key=lambda trend: (-abs(trend.z), trend.items)))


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


def _since(items: tuple[str, ...], earlier: tuple[Trend, ...]) -> tuple[int | None, int] | None:
    """Return when the trend began, though it may have gained or lost items since."""
    mine = set(items)
    kin = [it for it in earlier if it.items == items] or [
        it for it in earlier if mine.issuperset(it.items) or mine <= {*it.items, *it.related}
    ]
    first = min(kin, key=lambda trend: trend.since_basket, default=None)
    return (first.since_ms, first.since_basket) if first else None
