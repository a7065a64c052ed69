"""For an item that has hardly sold, the items that share its value in the catalogue stand in."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fim_core.baskets.arrow import string_array
from fim_core.io.catalog import Catalog
from fim_core.native.arrays import Floats, Int32s, Int64s
from fim_core.recommend.layout import MOST_SLOTS, RankingRules
from fim_core.recommend.model import Cart, Model

ENOUGH_SALES = 30
"""An item with fewer is rare, and a level with fewer says little."""


class StandIn(NamedTuple):
    rank: int
    """The lower, the more it says about the item."""
    level: str
    value: int


class _Level(NamedTuple):
    values: Int32s
    """By item."""
    names: pa.StringArray
    sales: Floats
    """By value, and then those of the items without one."""


class StandIns:
    """Any number of threads may use it."""

    def __init__(self, model: Model, catalog: Catalog) -> None:
        self._model, self._catalog = model, catalog
        self._sales = np.append(model.counts, 0)  # The last is for code -1.
        self._levels: dict[str, _Level] = {}

    def choose(self, items: Sequence[str], codes: Int64s, min_count: float) -> list[StandIn | None]:
        """Take each rare item's most specific level in which the others have sold enough.

        If there is none, one that could have a rule will do for an item that cannot.
        """
        chosen: list[StandIn | None] = [None] * len(items)
        names, own_sales = string_array(items), self._sales[codes]
        is_open, levels = own_sales < ENOUGH_SALES, self._catalog.levels_by_specificity
        tries = [
            (least, it) for least in (max(ENOUGH_SALES, min_count), min_count) for it in levels
        ]
        for rank, (least, level) in enumerate(tries):
            if rank == len(levels):
                is_open &= own_sales < min_count
            if not is_open.any():
                break
            values, _ = self._catalog.codes_at(level, names)
            others = self._level(level).sales[values] - own_sales
            rows = np.flatnonzero(is_open & (values >= 0) & (others >= max(least, 1)))
            for row, value in zip(rows.tolist(), values[rows].tolist(), strict=True):
                chosen[row] = StandIn(rank, level, value)
            is_open[rows] = False
        return chosen

    def cart(self, chosen: Sequence[StandIn | None], barred: Sequence[int]) -> Cart | None:
        """Return a slot for each of the best."""
        if not (found := sorted(set(filter(None, chosen)))):
            return None
        rank, level, _ = found[0]
        values = [it.value for it in found if it.rank == rank][:MOST_SLOTS]
        entries = (*chain.from_iterable(enumerate(values)), *barred)
        names = self._level(level).names
        return Cart(entries, tuple(names[value].as_py() for value in values), level)

    def rules_for(self, cart: Cart, rules: RankingRules) -> RankingRules:
        return rules._replace(values=self._level(cart.level).values) if cart.level else rules

    def _level(self, name: str) -> _Level:
        if name not in self._levels:
            values, names = self._catalog.codes_at(name, self._model.names)
            sales = np.bincount(values % (len(names) + 1), self._model.counts, len(names) + 1)
            self._levels[name] = _Level(values, names, sales.astype(np.float64))
        return self._levels[name]
