"""What is rising and falling, as it is stored and shown."""

from collections.abc import Iterator, Mapping
from typing import Any, get_args

import msgspec

from fim_core.choices import Direction, Lack
from fim_core.errors import InputError
from fim_core.itemsets.g_test import change_threshold
from fim_core.parsing.times import format_time

DIRECTIONS: tuple[Direction, ...] = get_args(Direction)


class Trend(msgspec.Struct, frozen=True):
    """One set that is rising or falling."""

    items: tuple[str, ...]
    z: float
    support_now: float
    support_before: float
    since_ms: int | None
    """When it began, if baskets have times. The counter alone gives when it first saw it."""
    since_basket: int
    """The number of baskets counted when it was first found."""
    related: tuple[str, ...]
    """Further items of the same craze."""
    new: bool | None = None
    """Whether one of its items was not sold before. The counter alone cannot tell."""
    customers: int | None = None
    """Those who bought it since a rise began, or before a fall did."""
    price_change: float | None = None


class Trends(msgspec.Struct, frozen=True):
    """The trends at one moment, the strongest first."""

    up: tuple[Trend, ...] = ()
    down: tuple[Trend, ...] = ()
    reason: str | None = "no baskets yet"
    """Why little or nothing can be found just now, if that is so."""
    threshold: float = change_threshold(0)
    """The size of z at which a trend starts."""
    labels: dict[str, str] = {}
    trend_ratio: float = 10
    lacks: tuple[Lack, ...] = ()
    """What the baskets were found not to have."""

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
            **named("items", trend.items, self.labels),
            "z": trend.z,
            "ratio": trend.support_now / trend.support_before,
            "support_now": trend.support_now,
            "support_before": trend.support_before,
            "since": None if trend.since_ms is None else format_time(trend.since_ms),
            "since_basket": trend.since_basket,
            **named("related", trend.related, self.labels),
            "new": trend.new,
            **known(customers=trend.customers, price_change=trend.price_change),
        }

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


def named(key: str, items: tuple[str, ...], labels: Mapping[str, str]) -> dict[str, list[str]]:
    """Return a row's `items` or `related`, with their display names where any are known."""
    if not labels:
        return {key: list(items)}
    labels_key = "labels" if key == "items" else f"{key}_labels"
    return {key: list(items), labels_key: [labels.get(item, item) for item in items]}


def known(**fields: object) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value is not None}
