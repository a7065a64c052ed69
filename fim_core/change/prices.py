"""How the price of a set's items has changed."""

from collections.abc import Sequence

import numpy as np

from fim_core.baskets.arrow import string_array
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.names import codes_among
from fim_core.baskets.source import BasketSource
from fim_core.native.arrays import Floats, Int32s, Int64s


def lines_with(baskets: Baskets, items: Sequence[str]) -> tuple[Int32s, Int64s, Floats]:
    """Return each line of these items: its item's number, its basket, and its money and units."""
    numbers = codes_among(baskets.names, string_array(items))
    lines = np.flatnonzero((numbers >= 0)[baskets.codes])
    rows = np.searchsorted(baskets.offsets, lines, side="right") - 1
    return numbers[baskets.codes[lines]], rows, _paid_and_units(baskets, lines, rows)


def _paid_and_units(baskets: Baskets, lines: Int64s, rows: Int64s) -> Floats:
    """Return a row of the two for each line, times its weight. A line with no price has zeros."""
    if baskets.values is None:
        return np.zeros((len(lines), 2))
    paid, units = baskets.values[lines], np.ones(len(lines))
    if baskets.quantities is not None:
        units = np.nan_to_num(baskets.quantities[lines], nan=1)
    weighted = np.column_stack([paid, units]) * baskets.weights_or_ones[rows, None]
    return np.where(((paid >= 0) & (units > 0))[:, None], weighted, 0)


def item_totals(items: Sequence[str], source: BasketSource) -> dict[str, Floats]:
    """Return the money paid for each item, and its units."""
    totals = np.zeros((len(items), 2))
    for baskets in source:
        numbers, _, sums = lines_with(baskets, items)
        for column in range(2):
            totals[:, column] += np.bincount(numbers, sums[:, column], len(items))
    return dict(zip(items, totals, strict=True))


def price_change(now: Sequence[Floats], before: Sequence[Floats]) -> float | None:
    """Compare the cost of one unit of each item, given each one's money and units at both times.

    >>> price_change([np.array([6.0, 4.0])], [np.array([2.0, 1.0])])
    -0.25
    """
    paid, units = np.array([now, before]).T
    if not (units.all() and paid[:, 1].any()):
        return None
    cost_now, cost_before = (paid / units).sum(axis=0)
    # An unchanged price would otherwise be such a number as -1e-16.
    return round(float(cost_now / cost_before - 1), 9) + 0.0
