"""When a trend began, whether it is of a new product, whose it is, and at what price."""

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from fim_core.baskets.source import BasketSource
from fim_core.change.prices import lines_with, price_change
from fim_core.change.tempering import Tempering
from fim_core.change.trends import Trend, Trends
from fim_core.choices import lacking
from fim_core.itemsets.customers import keys_of
from fim_core.native.arrays import Floats, Int64s


class _Timeline(NamedTuple):
    """Baskets in order."""

    times: Int64s
    customer_keys: Int64s
    weight_before: Floats
    """Cumulative weights: before each basket, and then the total."""
    sales: dict[str, Int64s]
    """The places of the baskets that hold each item, ascending."""
    paid_and_units: dict[str, Floats]
    """Beside `sales`."""

    def price_change(self, items: Sequence[str], start: int) -> float | None:
        now, before = [], []
        for item in items:
            sums, cut = self.paid_and_units[item], self.sales[item].searchsorted(start)
            now.append(sums[cut:].sum(axis=0))
            before.append(sums[:cut].sum(axis=0))
        return price_change(now, before)


def described(trends: Trends, main: BasketSource, tempering: Tempering, by_time: bool) -> Trends:
    """Add to the trends what only the baskets of the main window can tell."""
    items = sorted({item for trend in trends.up + trends.down for item in trend.items})
    line, has_customers = _timeline(items, main, tempering, by_time), tempering.has_customers

    def describe(trend: Trend) -> Trend:
        sales, is_up = [line.sales[item] for item in trend.items], trend.z > 0
        hits = reduce(partial(np.intersect1d, assume_unique=True), sales)
        start = _change_point(trend, hits, line.weight_before)
        keys = line.customer_keys[hits[(hits >= start) == is_up]]
        customers = len(np.unique(keys[keys != 0])) + int(np.count_nonzero(keys == 0))
        return replace(
            trend,
            since_ms=None if trend.since_ms is None else int(line.times[start]),
            new=is_up and any(_is_launch(it, start, len(line.times)) for it in sales),
            customers=customers if has_customers else None,
            price_change=line.price_change(trend.items, start),
        )

    up, down = (tuple(map(describe, going)) for going in (trends.up, trends.down))
    has_prices = any(it.values is not None and not np.isnan(it.values).all() for it in main)
    return replace(trends, up=up, down=down, lacks=lacking(has_customers, has_prices))


def _timeline(
    items: list[str], main: BasketSource, tempering: Tempering, by_time: bool
) -> _Timeline:
    of_baskets, of_lines, start = [], [], 0
    for baskets in main:
        times = np.zeros(len(baskets), np.int64) if baskets.times is None else baskets.times
        of_baskets.append((times, keys_of(baskets), tempering.applied(baskets).weights_or_ones))
        numbers, rows, sums = lines_with(baskets, items)
        of_lines.append((numbers, start + rows, sums))
        start += len(baskets)
    time, key, weight = map(np.concatenate, zip(*of_baskets, strict=True))
    item, place, sums = map(np.concatenate, zip(*of_lines, strict=True))
    if by_time:
        order = np.argsort(time, kind="stable")
        time, key, weight = time[order], key[order], weight[order]
        place = np.argsort(order, kind="stable")[place]
    ends = np.bincount(item, minlength=len(items)).cumsum()
    lines = dict(zip(items, np.split(np.lexsort((place, item)), ends[:-1]), strict=True))
    sales = {name: place[rows] for name, rows in lines.items()}
    paid = {name: sums[rows] for name, rows in lines.items()}
    return _Timeline(time, key, np.append(0, weight.cumsum()), sales, paid)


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
