"""The recommender's model: the baskets, and a few sums for each item. Nothing is trained."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, chain
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fim_core.baskets.arrow import as_arrow, as_numpy
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.dictionary import buffers_of
from fim_core.baskets.hashing import customer_key
from fim_core.baskets.inverted_index import MOST_BASKETS, InvertedIndex, words_for
from fim_core.native.arrays import Bools, Floats, Int32s, Int64s, writable
from fim_core.native.intrinsics import LANES
from fim_core.recommend.item_trends import item_trends
from fim_core.recommend.layout import (
    HABIT,
    MOST_SLOTS,
    SUGGESTION,
    RankingRules,
    Records,
    Run,
    Sales,
    Scratch,
    addresses,
)
from fim_core.recommend.options import RecommendOptions
from fim_core.recommend.ranking import suggest

BEST_SELLERS = 20
NO_CODES, NO_ORDERS = np.empty(0, np.int32), np.empty(0, np.int64)


class Cart(NamedTuple):
    entries: tuple[int, ...]
    """A slot and a code in turns, by slot. In place of a slot, `BARRED_ITEM` or `BARRED_GROUP`."""
    slots: tuple[str, ...]
    """What each slot is called, in order."""
    level: str | None = None
    """The catalogue's column, if the slots are its values and the codes theirs."""


class Model:
    """Never changes, so any number of threads may ask."""

    def __init__(self, runs: Sequence[Run], names: pa.StringArray) -> None:
        self.names, self.counts = names, np.zeros(len(names))
        for items, starts, *_ in (run.inverted_index for run in runs):
            self.counts[items] += np.diff(starts)
        self.baskets = sum(len(run.offsets) - 1 for run in runs)
        self.lines = sum(len(run.codes) for run in runs)
        self._runs = runs  # The kernels have only their addresses.
        self._words = sum(words_for(len(run.offsets) - 1) for run in runs)
        self._sales = Sales(
            addresses(runs), self.baskets, self.lines, self.counts, *buffers_of(names)
        )
        self._in_window, self._trends = item_trends(runs, self.counts, self.baskets)
        self._bounds, self._text = self._sales.name_offsets.data, self._sales.name_bytes.data
        self._spare: list[Scratch] = []

    @classmethod
    def of(cls, baskets: Baskets) -> Self:
        parts = (baskets[at : at + MOST_BASKETS] for at in range(0, len(baskets), MOST_BASKETS))
        runs = [run_of(it, InvertedIndex.of(it), it.weights_or_ones) for it in parts]
        return cls(runs, baskets.names)

    def name(self, code: int) -> str:
        """Return an item's name, several times faster than Arrow would."""
        return str(self._text[self._bounds[code] : self._bounds[code + 1]], "utf-8")

    @cached_property
    def best_sellers(self) -> Int32s:
        """Every item that has sold, by its count in the window, then in all, and then by name."""
        counts = {"now": as_arrow(self._in_window), "ever": as_arrow(self.counts)}
        keys = [*((name, "descending") for name in counts), ("name", "ascending")]
        order = pc.sort_indices(pa.table(counts | {"name": self.names}), keys)
        return as_numpy(order)[: np.count_nonzero(self.counts)].astype(np.int32)

    @property
    def has_customers(self) -> bool:
        return bool(self._customer_keys.any())

    def orders_of(self, customer: str) -> Int64s:
        """Return the numbers of the customer's baskets."""
        return np.flatnonzero(self._customer_keys == customer_key(customer))

    def rules(
        self, options: RecommendOptions, is_offered: Bools, excluded: Int32s, groups: Int32s
    ) -> RankingRules:
        """Return the rules for a plain cart of no customer."""
        is_likely = options.sort == "likely"
        return RankingRules(
            min(options.limit, len(self.names)),
            float(options.min_count),
            float(options.min_lift),
            is_offered,
            excluded,
            groups,
            *(self._likely if is_likely else self._distinctive),
            self.best_sellers if options.fill else NO_CODES,
            rivals=self.best_sellers[:BEST_SELLERS] if is_likely and options.fill else NO_CODES,
            orders=NO_ORDERS,
            repeat=True,
            values=NO_CODES,
        )

    def suggest(self, carts: Sequence[Cart], rules: RankingRules) -> Records:
        """Return a `SUGGESTION` for each row of each cart's list, in order."""
        starts = np.array([0, *accumulate(len(cart.entries) // 2 for cart in carts)], np.int64)
        entries = np.fromiter(chain.from_iterable(cart.entries for cart in carts), np.int32)
        slots = max((len(cart.slots) for cart in carts), default=0)
        held = np.empty((2, slots, self._words), np.int64)
        found = np.empty(len(carts) * rules.limit, SUGGESTION)
        try:
            scratch = self._spare.pop()
        except IndexError:
            scratch = self._new_scratch()
        length = suggest(self._sales, rules, starts, entries.reshape(-1, 2), scratch, held, found)
        self._spare.append(scratch)
        return found[:length]

    @cached_property
    def _customer_keys(self) -> Int64s:
        keys, first = np.zeros(64 * self._words, np.int64), 0
        for run in self._runs:
            if run.customer_keys is not None:
                keys[first : first + len(run.customer_keys)] = run.customer_keys
            first += 64 * words_for(len(run.offsets) - 1)
        return keys

    @cached_property
    def _usual(self) -> Floats:
        return self.counts / max(self.lines, 1)

    @cached_property
    def _support(self) -> Floats:
        return self.counts / max(self.baskets, 1)

    @cached_property
    def _likely(self) -> tuple[Floats, Floats]:
        # Common items also get votes from baskets that have little to do with the cart.
        discounts = 0.4 * self._usual / (1 + (5 * self._support) ** 2)
        return discounts, self._scaled(self._trends / (self.counts + 30) ** 0.2)

    @cached_property
    def _distinctive(self) -> tuple[Floats, Floats]:
        return self._usual, self._scaled(self._trends / np.sqrt(self._support + 0.01))

    def _scaled(self, factors: Floats) -> Floats:
        """Keep shares of the votes in proportion to habits. Sorted, a sum is the same each time."""
        return np.asarray(factors / (np.sort((factors * self._usual)[self.counts > 0]).sum() or 1))

    def _new_scratch(self) -> Scratch:
        items = len(self.names) + 1
        return Scratch(
            stamp=np.zeros(1, np.int64),
            any_slot=np.empty(self._words, np.int64),
            voters=np.empty(self._words, np.int64),
            shared=np.empty((2, self.baskets + 1), np.int64),
            rows=np.empty(MOST_BASKETS, np.int32),
            shares=np.empty(MOST_BASKETS),
            spans=np.empty((len(self._runs), 2), np.int64),
            votes=np.empty(items, np.float32),
            voter_counts=np.empty(items + -items % LANES, np.uint16),
            holder_counts=np.empty(items, np.int32),
            habits=np.zeros(items, HABIT),
            barred_at=np.zeros(items, np.int64),
            candidates=np.empty(items, np.int32),
            scores=np.empty(items),
            group_barred_at=np.zeros(items, np.int64),
            slot_codes=np.empty(MOST_SLOTS, np.int32),
            slot_counts=np.empty(MOST_SLOTS),
            slot_rarities=np.empty(MOST_SLOTS),
        )


def run_of(baskets: Baskets, inverted_index: InvertedIndex, weights: Floats) -> Run:
    offsets = np.ascontiguousarray(baskets.offsets, np.int64)
    codes = np.ascontiguousarray(baskets.codes, np.int32)
    return Run(offsets, codes, inverted_index, baskets.customer_keys, writable(weights, np.float64))
