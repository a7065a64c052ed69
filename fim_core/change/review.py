"""Checks the counter's trends in the recent baskets, and dates them."""

from collections.abc import Sequence

from msgspec.structs import replace

from fim_core.baskets.baskets import Baskets
from fim_core.change.finding import WindowCounts, find_trends, suspects
from fim_core.change.onsets import dated
from fim_core.change.sides import Part, two_windows, usual_size, weight_of
from fim_core.change.trends import Trend, Trends
from fim_core.window.position import WindowPosition
from fim_core.window.recent import RecentSnapshot

# Older baskets are under a hundredth of a window, and leaving them out halves the work.
_LEAST_WEIGHT = 2.0**-7
# With less of the main window at hand than this, the counter knows better.
_LEAST_SHARE = 0.5


def review(
    window: WindowCounts, earlier: Trends | None, cut: RecentSnapshot, later: Sequence[Baskets] = ()
) -> Trends:
    """Find the trends of a look whose baskets end with those of `cut`, and then `later`."""
    narrow = suspects(window, earlier)
    if not len(narrow.counts.sets):
        return find_trends(narrow, earlier)
    position = cut.position._replace(end=window.baskets, clock=window.clock_ms)
    parts = _weighed([cut.baskets(), *later], position)
    pair = two_windows(parts, window.trend_ratio, _LEAST_WEIGHT)
    if weight_of(pair.other) < _LEAST_SHARE * window.counts.weights.main:
        return find_trends(window, earlier)
    usual, tempered = usual_size(pair.other), None
    if any(baskets.sizes.max() > usual for baskets, _ in pair.other()):
        tempered = pair.counts(narrow.counts.sets, usual)[1]
    trends = find_trends(narrow, earlier, tempered)
    undated = [trend for trend in trends.up + trends.down if trend.new is None]
    found = dated(undated, lambda: parts, usual, by_time=position.decay is None)
    by_items = {trend.items: trend for trend in found}

    def finished(trend: Trend) -> Trend:
        mine = by_items.get(trend.items, trend)
        # One that goes on from an earlier look keeps its start.
        return mine if trend.since_basket == window.baskets else replace(trend, new=mine.new)

    return replace(
        trends, up=tuple(map(finished, trends.up)), down=tuple(map(finished, trends.down))
    )


def _weighed(batches: Sequence[Baskets], position: WindowPosition) -> list[Part]:
    parts, end = [], position.end - sum(map(len, batches))
    for batch in batches:
        end += len(batch)
        bare = Baskets(batch.offsets, batch.codes, batch.names, batch.times)
        parts.append((bare, position.weights(batch, end)))
    return parts
