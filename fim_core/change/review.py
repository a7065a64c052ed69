"""Checks the counter's trends in the recent baskets, and dates them."""

from collections.abc import Callable, Collection

from msgspec.structs import replace

from fim_core.baskets.source import BasketSource
from fim_core.change.finding import WindowCounts, find_trends, suspects
from fim_core.change.onsets import described
from fim_core.change.sides import two_windows
from fim_core.change.tempering import usual_size
from fim_core.change.trends import DIRECTIONS, Trend, Trends

# Older baskets are under a hundredth of a window, and leaving them out halves the work.
_LEAST_WEIGHT = 2.0**-7
# With less of the main window at hand than this, use the counter's counts alone.
_LEAST_SHARE = 0.5


def review(
    window: WindowCounts,
    earlier: Trends | None,
    read: Callable[[Collection[str]], BasketSource],
    by_time: bool,
) -> Trends:
    """Find a window's trends. `read` gives its baskets, with their weights and these columns."""
    narrow = suspects(window, earlier)
    if not len(narrow.counts.sets):
        return find_trends(narrow, earlier)
    sides = two_windows(read(["customer_keys"]), window.trend_ratio, _LEAST_WEIGHT)
    if sides.other.total_weight() < _LEAST_SHARE * window.counts.weights.main:
        return find_trends(window, earlier)
    tempering, tempered = sides.tempering(usual_size(sides.other)), None
    has_large = any(it.sizes.max(initial=0) > tempering.usual_size for it in sides.other)
    if has_large or tempering.has_customers:
        tempered = sides.counts(narrow.counts.sets, tempering)[1]
    trends = find_trends(narrow, earlier, tempered)
    if not (trends.up or trends.down):
        return trends
    priced = read(["customer_keys", "values", "quantities"])
    found = described(trends, priced, tempering, by_time)

    def carried_on(plain: Trend, trend: Trend) -> Trend:
        """One that goes on from an earlier view keeps its start, and whether it was a launch."""
        if plain.since_basket == window.baskets and plain.new is None:
            return trend
        is_new = trend.new if plain.new is None else plain.new
        return replace(trend, since_ms=plain.since_ms, new=is_new)

    up, down = (tuple(map(carried_on, trends.going(it), found.going(it))) for it in DIRECTIONS)
    return replace(found, up=up, down=down)
