"""When a trend began, and whether it is that of a new product."""

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from fim_core.baskets.arrow import string_array
from fim_core.baskets.names import codes_among
from fim_core.baskets.source import BasketSource
from fim_core.change.sides import tempering
from fim_core.change.trends import Trend
from fim_core.native.arrays import Floats, Int64s


class _Timeline(NamedTuple):
    """Baskets in order."""

    times: Int64s
    weight_before: Floats
    """Cumulative weights: before each basket, and then the total."""
    sales: dict[str, Int64s]
    """The places of the baskets that hold each item, ascending."""


def dated(trends: Sequence[Trend], main: BasketSource, usual: float, by_time: bool) -> list[Trend]:
    """Return the trends with their `since_ms` and `new`, from the baskets of the main window."""
    if not trends:
        return []
    line = _timeline(sorted({it for trend in trends for it in trend.items}), main, usual, by_time)
    found = []
    for trend in trends:
        sales = [line.sales[item] for item in trend.items]
        hits = reduce(partial(np.intersect1d, assume_unique=True), sales)
        start = _change_point(trend, hits, line.weight_before)
        is_new = trend.z > 0 and any(_is_launch(it, start, len(line.times)) for it in sales)
        since = None if trend.since_ms is None else int(line.times[start])
        found.append(replace(trend, since_ms=since, new=is_new))
    return found


def _timeline(items: list[str], main: BasketSource, usual: float, by_time: bool) -> _Timeline:
    wanted, start = string_array(items), 0
    times, weights, places, sold = [], [], [], []
    for baskets in main:
        times.append(np.zeros(len(baskets), np.int64) if baskets.times is None else baskets.times)
        weights.append(baskets.weights_or_ones * tempering(baskets, usual))
        numbers = codes_among(baskets.names, wanted)
        lines = np.flatnonzero((numbers >= 0)[baskets.codes])
        places.append(start + np.searchsorted(baskets.offsets, lines, side="right") - 1)
        sold.append(numbers[baskets.codes[lines]])
        start += len(baskets)
    time, weight = np.concatenate(times), np.concatenate(weights)
    place, item = np.concatenate(places), np.concatenate(sold)
    if by_time:
        order = np.argsort(time, kind="stable")
        time, weight, place = time[order], weight[order], np.argsort(order, kind="stable")[place]
    ends = np.bincount(item, minlength=len(items)).cumsum()
    sales = np.split(place[np.lexsort((place, item))], ends[:-1])
    return _Timeline(time, np.append(0, weight.cumsum()), dict(zip(items, sales, strict=True)))


def _change_point(trend: Trend, hits: Int64s, weight_before: Floats) -> int:
    """Return the place from which on the baskets most favour the new support: Page's CUSUM."""
    last = len(weight_before) - 2
    if not len(hits):
        return last
    before, now = trend.support_before, max(trend.support_now, trend.support_before / 100)
    between = (now - before) / math.log(now / before)  # The logarithmic mean: CUSUM's reference.
    own = weight_before[hits + 1] - weight_before[hits]
    if trend.z > 0:
        return int(hits[np.argmin(own.cumsum() - own - between * weight_before[hits])])
    return min(int(hits[np.argmax(own.cumsum() - between * weight_before[hits + 1])]) + 1, last)


def _is_launch(sales: Int64s, start: int, baskets: int) -> bool:
    """Tell whether the item's first sale is shortly before the trend's `start`.

    A launch may be slow, so that gap may be up to twice the trend's length so far. It must also be
    shorter than the time without any sale.
    """
    first = int(sales[0]) if len(sales) else 0
    return start - first < min(2 * (baskets - start), first)
