"""Checks the counter's trends in the recent baskets, and dates them."""

from collections.abc import Callable

from msgspec.structs import replace

from fim_core.baskets.source import BasketSource
from fim_core.change.finding import WindowCounts, find_trends, suspects
from fim_core.change.onsets import dated
from fim_core.change.sides import two_windows, usual_size
from fim_core.change.trends import Trend, Trends

# Older baskets are under a hundredth of a window, and leaving them out halves the work.
_LEAST_WEIGHT = 2.0**-7
# With less of the main window at hand than this, use the counter's counts alone.
_LEAST_SHARE = 0.5


def review(
    window: WindowCounts, earlier: Trends | None, read: Callable[[], BasketSource], by_time: bool
) -> Trends:
    """Find a window's trends. `read` gives its baskets with their weights, if they are needed."""
    narrow = suspects(window, earlier)
    if not len(narrow.counts.sets):
        return find_trends(narrow, earlier)
    source = read()
    sides = two_windows(source, window.trend_ratio, _LEAST_WEIGHT)
    if sides.other.total_weight() < _LEAST_SHARE * window.counts.weights.main:
        return find_trends(window, earlier)
    usual, tempered = usual_size(sides.other), None
    if any(baskets.sizes.max(initial=0) > usual for baskets in sides.other):
        tempered = sides.counts(narrow.counts.sets, usual)[1]
    trends = find_trends(narrow, earlier, tempered)
    undated = [trend for trend in trends.up + trends.down if trend.new is None]
    by_items = {trend.items: trend for trend in dated(undated, source, usual, by_time)}

    def finished(trend: Trend) -> Trend:
        mine = by_items.get(trend.items, trend)
        # One that goes on from an earlier view keeps its start.
        return mine if trend.since_basket == window.baskets else replace(trend, new=mine.new)

    return replace(
        trends, up=tuple(map(finished, trends.up)), down=tuple(map(finished, trends.down))
    )
